"""The record in a monitor of the images that made it, so that nothing is tested or calibrated on them again.

It is one Bloom filter for each role, in the optional section `used`, which no runtime reads. See docs/format.md.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..monitor._format.contents import AnyRule, Mask, MonitorFile
from ..monitor._format.errors import InputError
from ..monitor._format.fields import Reader, Writer

Role = Literal["fit", "calibration", "field", "home"]  # the last two are adapt's FIELD and its --train
ROLES: tuple[Role, ...] = get_args(Role)
FITTED: tuple[Role, ...] = ("fit", "field", "home")
MOST_BYTES = 4096  # of one filter
NEGLIGIBLE = 0.01  # the share of repeated images that any two data sets may have

_TAG = b"used"
_VERBS = {"fit": "fitted", "calibration": "calibrated", "field": "adapted", "home": "adapted"}
_BITS_AN_IMAGE, _MOST_PROBES = 32, 7
_BY_CHANCE = 1e-6  # that new data is refused


def _words(fingerprints: Collection[int]) -> NDArray[np.uint32]:
    """Gives eight numbers for each different image."""
    return np.frombuffer(b"".join(mark.to_bytes(32, "little") for mark in set(fingerprints)), "<u4").reshape(-1, 8)


class _Filter(NamedTuple):
    """Of many images it holds only a sample, so that at most half of its bits are set."""

    probes: int
    sampled_up_to: int
    bits: Mask

    @classmethod
    def of(cls, fingerprints: Collection[int], most_bytes: int) -> "_Filter":
        words = _words(fingerprints)
        size = _BITS_AN_IMAGE * max(min(len(words), 8 * most_bytes // _BITS_AN_IMAGE), 1)
        room = size * math.log(2) / max(len(words), 1)
        made = cls(min(max(int(room), 1), _MOST_PROBES), int(min(room, 1) * (2**32 - 1)), np.zeros(size, np.bool_))
        made.bits[made._places(words)] = True
        return made

    def _places(self, words: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return words[words[:, -1] <= self.sampled_up_to, : self.probes] % np.uint32(len(self.bits))

    def share_of(self, fingerprints: Collection[int]) -> float:
        """Estimates the share of these images that it holds. It is 0 where chance explains the matches."""
        found = np.asarray(self.bits[self._places(_words(fingerprints))].all(axis=1))
        chance = self.bits.mean() ** self.probes
        if not found.any() or special.bdtrc(found.sum() - 1, len(found), chance) > _BY_CHANCE:
            return 0.0
        return float((found.mean() - chance) / (1 - chance))


def _read(contents: MonitorFile[Any]) -> dict[Role, _Filter]:
    if (body := dict(contents.extra).get(_TAG)) is None:
        return {}
    data, filters = Reader(body, _TAG), {}
    try:
        for _ in range(data.number(1, len(ROLES))):
            role, probes, sampled_up_to = data.choice(ROLES), data.number(1, _MOST_PROBES), data.number()
            bits = np.unpackbits(data.array("u1", data.number(1)), bitorder="little").astype(np.bool_)
            filters[role] = _Filter(probes, sampled_up_to, bits)
        data.finish()
    except InputError as error:
        raise InputError(f"the monitor {error}") from None
    return filters


def with_used(
    contents: MonitorFile[AnyRule], role: Role, fingerprints: Collection[int], most_bytes: int = MOST_BYTES
) -> MonitorFile[AnyRule]:
    """Records the images that had this role, in place of any that had it before."""
    filters, out = _read(contents), Writer()
    filters[role] = _Filter.of(fingerprints, most_bytes)
    out.numbers(len(filters))
    for own, (probes, sampled_up_to, bits) in filters.items():
        out.numbers(ROLES.index(own), probes, sampled_up_to, len(bits) // 8)
        out.array(np.packbits(bits, bitorder="little"), "u1")
    return replace(contents, extra=tuple((dict(contents.extra) | {_TAG: bytes(out.data)}).items()))


def knows_its_data(contents: MonitorFile[Any]) -> bool:
    """False for a monitor that was exported before plausi kept this record."""
    return "fit" in _read(contents)


def refuse_used(
    contents: MonitorFile[Any], fingerprints: Collection[int], source: object, roles: Collection[Role] = ROLES
) -> None:
    """Raises InputError if the images of `source` had one of these roles. By default every role counts."""
    for role, held in _read(contents).items():
        if role in roles and (share := held.share_of(fingerprints)) > NEGLIGIBLE:
            raise InputError(
                f"the monitor was {_VERBS[role]} on about {share:.0%} of the images of {source}, so it does better on "
                "them than on new ones: give images of other tracks or drives"
            )
