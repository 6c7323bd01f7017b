"""Choosing among the splits of a data set. Only a fit takes the training split without being told to."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from ..monitor._format.errors import InputError
from ._messages import listed, say

Purpose = Literal["fit", "calibrate", "evaluate"]

# The last two start at opposite ends, so that they share a split only where there is no other.
PREFERRED = {"fit": ("train",), "calibrate": ("calibration", "val", "test"), "evaluate": ("test", "val")}
_NAME = re.compile(
    r"(?:(?:gtsrb_)?final_)?(?:(?P<train>train(?:ing|val)?)|(?P<val>val(?:id|idation)?)|(?P<test>test(?:ing)?)"
    r"|(?P<calibration>calibration))(?:_images|[-_]?\d+)?",
    re.IGNORECASE,
)


def split_kind(name: str) -> str | None:
    """Gives train, val, test or calibration, for names such as `Training`, `val2017` and GTSRB's `Final_Test`."""
    return match.lastgroup if (match := _NAME.fullmatch(name.strip())) else None


def file_kind(file: str) -> str | None:
    """Gives the kind of split for a file such as `instances_val2017.json`."""
    kinds = [kind for word in re.split(r"[\W_]+", Path(file).stem) if (kind := split_kind(word))]
    return "train" if "train" in kinds else next(iter(kinds), None)


def choose_split(
    source: Path, names: Iterable[str], purpose: Purpose, kind_of: Callable[[str], str | None] = split_kind
) -> str | None:
    """Gives None if none of the names is a split, or if a fit has no single training split."""
    # Where both Train and train exist, the spelling of Kaggle's GTSRB wins.
    splits = sorted({name.lower(): name for name in sorted(names, reverse=True) if kind_of(name)}.values())
    choices = ([name for name in splits if kind_of(name) == kind] for kind in PREFERRED[purpose])
    found = next(filter(None, choices), [])
    if len(found) == 1:
        say(f"{source}: reading the split {found[0]!r}; for another, name its own folder or file")
        return found[0]
    if purpose == "fit" or not splits:
        return None
    if found:
        raise InputError(f"{source} has several splits to {purpose} on ({listed(found)}): name the one to read")
    raise no_held_out_split(source, splits, purpose)


def no_held_out_split(source: Path, splits: Iterable[str], purpose: Purpose) -> InputError:
    return InputError(
        f"{source} has no held-out split to {purpose} on, only {listed(splits)}: add a 'val' or 'test' split, or name "
        "the folder or file of images that the model was not trained on"
    )
