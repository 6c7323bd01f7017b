"""The two sections that only some models need: PREP and SIGM. See docs/format.md."""

from collections.abc import Mapping

from .contents import Model
from .fields import Reader, Writer
from .preprocessing import (
    ALIGNMENTS,
    EQUALISE_ORDERS,
    FINGERPRINT,
    FITS,
    LEAST_SHARE,
    ROUNDINGS,
    Geometry,
    Preprocessing,
)
from .tensor import Tensor


def write_preprocessing(out: Writer, preprocessing: Preprocessing) -> None:
    """Nothing for a plain one, which every release can then read."""
    if preprocessing.is_plain:
        return
    geometry = preprocessing.geometry
    out.numbers(FITS.index(geometry.fit), geometry.cut_first, ALIGNMENTS.index(geometry.align))
    out.numbers(ROUNDINGS.index(geometry.rounding), geometry.pad_value, preprocessing.equalise)
    out.floats(geometry.crop_share)
    out.numbers(len(preprocessing.fingerprint))
    out.floats(*preprocessing.fingerprint)


def read_preprocessing(data: Reader, plain: Preprocessing) -> Preprocessing:
    fit, cut_first, align = data.choice(FITS), data.flag(), data.choice(ALIGNMENTS)
    rounding, pad_value, equalise = data.choice(ROUNDINGS), data.number(0, 255), data.number(0, len(EQUALISE_ORDERS))
    share, count = data.real(), data.number()
    data.require(LEAST_SHARE <= share <= 1, "a crop's share outside 0.1 to 1")
    data.require(count in (0, FINGERPRINT), "a fingerprint of the wrong length")
    data.require(not equalise or plain.input.extent[0] == 1, "equalisation of colour")
    geometry, fingerprint = Geometry(fit, share, cut_first, align, rounding, pad_value), data.array("<f4", count)
    return plain._replace(geometry=geometry, equalise=equalise, fingerprint=tuple(fingerprint.tolist()))


def write_single_logit(out: Writer, logits: Tensor) -> None:
    if logits.single:
        out.numbers(1)


def read_binding(readers: Mapping[bytes, Reader], model: Model, logits: Tensor) -> tuple[Model, Tensor]:
    """`model` and `logits`, with what the two sections add to them."""
    if data := readers.get(b"PREP"):
        model = model._replace(preprocessing=read_preprocessing(data, model.preprocessing))
    if data := readers.get(b"SIGM"):
        data.number(1, 1)
        data.require(logits.size == 2 and model.output == logits, "one logit that does not stand for two classes")
        logits = logits._replace(single=True)
        model = model._replace(output=logits)
    return model, logits
