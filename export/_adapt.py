"""`adapt`, as a script or the command calls it. It chooses the fit for the kind of model."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data._datasets.dataset import Data
from ..data._messages import showing_progress
from ..monitor._file import refuse_other_options
from ..monitor._format.preprocessing import Function
from ..monitor._monitor import Monitor, as_monitor
from ..monitor._session import checked_model
from ..monitor._task import Decoder
from ._adapted import Adapted
from ._boxes.adapt import adapt_detector
from ._calibration.request import Request
from ._crops.adapt.api import adapt_classifier
from ._options import Options, as_sources
from ._preprocessing.conventions import Overrides
from ._settings import settings_of

_ADAPTERS: dict[str, Callable[..., Adapted]] = {"classifier": adapt_classifier, "detector": adapt_detector}


def adapt_and_compare(
    model: Path, monitor: Monitor, field: Data, train: Data | Sequence[Data], flags: Mapping[str, Any]
) -> Adapted:
    """`flags` are the other keywords of `adapt`. One that is left out counts as None."""
    kind, settings, flag = monitor._task.kind, settings_of(monitor._contents) or {}, flags.get
    refuse_other_options(kind, flags)
    checked_model(model, monitor._contents.model)
    options = Options(
        calibration=flag("calibration"),
        request=Request.checked(flag("false_reject"), flag("max_risk")),
        overrides=Overrides(function=flag("preprocess")),
        track_pattern=flag("track_pattern"),
        match=settings.get("match", ()),
        decode=flag("decode"),
        topic=flag("topic") or settings.get("topic"),
        extra=monitor._contents.extra,
        inherited=("match",) if flag("topic") else ("match", "topic"),
    )
    return _ADAPTERS[kind](model, monitor, field, as_sources(train), options, flag("knowledge"))


def adapt(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    field: Data,
    *,
    train: Data | Sequence[Data],
    knowledge: str | os.PathLike[str] | None = None,
    calibration: Data | None = None,
    false_reject: float | None = None,
    max_risk: float | None = None,
    track_pattern: str | None = None,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
    topic: str | None = None,
    progress: bool = False,
) -> Monitor:
    """A copy of the monitor that has learned from the field's labels. The keywords are those of `plausi adapt`.

    `train` is the data of the export. The figures before and after, and the doubtful labels, go to the logger `plausi`.
    Raises InputError for input that cannot be used.
    """
    flags = dict(locals()) | {"model": None, "train": None}
    with showing_progress(progress):
        return adapt_and_compare(Path(model), as_monitor(monitor), field, train, flags).logged()
