"""`attach`: a classifier that judges its own predictions."""

import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._backend import Provider
from ._errors import InputError
from ._monitor import Monitor
from ._session import Session
from ._verdict import Verdict


class Classifier:
    """A model with its monitor. Threads may share it; their frames take turns."""

    def __init__(self, session: Session, monitor: Monitor) -> None:
        """Private: use `attach`."""
        self._session = session
        self._monitor = monitor
        self._lock = threading.Lock()
        self._closed = False

    def __call__(self, crop: NDArray[np.uint8]) -> Verdict:
        """Classifies and judges one H x W x 3 crop of any size. No crop makes it raise."""
        with self._lock:
            if self._closed:
                raise ValueError("the classifier is closed")
            return self._session(crop)

    def batch(self, crops: Iterable[NDArray[np.uint8]]) -> list[Verdict]:
        """One verdict for each crop, in order."""
        return [self(crop) for crop in crops]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._session.backend.close()

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def attach(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    *,
    channels: str = "rgb",
    threads: int = 1,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
) -> Classifier:
    """Loads an ONNX or TFLite model with its monitor. Raises InputError if either cannot be trusted.

    `channels` is the order in your crops, whatever the model wants: "rgb", or "bgr" as OpenCV has it.
    `providers` are onnxruntime's and `delegates` are TFLite's.
    """
    if str(channels).lower() not in ("rgb", "bgr"):
        raise InputError(f"channels is {channels!r}: give 'rgb' or 'bgr'")
    loaded = monitor if isinstance(monitor, Monitor) else Monitor.load(monitor)
    session = Session(
        Path(model),
        loaded._contents,
        frames_are_bgr=channels.lower() == "bgr",
        threads=threads,
        providers=providers,
        delegates=delegates,
    )
    return Classifier(session, loaded)
