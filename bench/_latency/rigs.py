"""What differs between timing a classifier and timing a detector. For either, a frame is a list of images."""

import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count as count_up
from pathlib import Path
from typing import Any

from ...data._messages import warn
from ...monitor import Classifier, Detector, InputError, Monitor, Verdict, attach, attach_detector
from ...monitor._boxes.contents import Decoder, DetectorContents
from ...monitor._boxes.decoding import with_decoder
from ...monitor._format.preprocessing import Function, Preprocessing
from ...monitor._session import with_function
from .bare import bare_classifier, bare_detector
from .bare_input import Crop
from .crops import drawn_crops, drawn_frames, read_crops
from .stages import classifier_stages, detector_stages
from .timing import Clock, Lane

Attached = Classifier | Detector

_TRACK_FRAMES = 10


def _checksum(image: Crop) -> str:
    return f"{image.shape[0]}x{image.shape[1]}-{zlib.crc32(image.tobytes()):08x}"


class Rig(ABC):
    kind: str
    preprocessing: Preprocessing

    @abstractmethod
    def images(self, data: Path | None) -> list[Crop]: ...

    @abstractmethod
    def open(self, log: str | None = None) -> Attached: ...

    @abstractmethod
    def bare(self) -> Lane: ...

    @abstractmethod
    def monitored(self, attached: Any) -> Lane:
        """With a stamp, and with tracks where there are any, as a node has them."""

    @abstractmethod
    def live(self, attached: Any) -> Lane:
        """Also with a camera and with boxes, for the log."""

    @abstractmethod
    def judged(self, attached: Any, images: list[Crop]) -> Iterator[tuple[str, Verdict]]:
        """Each verdict with a key, which is the same on two machines only for the very same pixels."""

    @abstractmethod
    def stages(self, attached: Any, images: list[Crop], count: int, clock: Clock) -> dict[str, Sequence[int]]: ...


class ClassifierRig(Rig):
    kind = "classifier"

    def __init__(self, model: Path, monitor: Monitor, crops: int, preprocess: Function | None, **runtime: Any) -> None:
        self._model, self._monitor, self._crops, self._runtime = model, monitor, crops, runtime
        self._contents = with_function(monitor._contents, preprocess)
        self.preprocessing = self._contents.model.preprocessing

    def images(self, data: Path | None) -> list[Crop]:
        return read_crops(data) if data else drawn_crops()

    def open(self, log: str | None = None) -> Classifier:
        return attach(self._model, self._monitor, log=log, preprocess=self.preprocessing.function, **self._runtime)

    def bare(self) -> Lane:
        return bare_classifier(self._model, self._contents, self._crops, **self._runtime)

    def _tracks(self) -> Iterator[range]:
        for first in count_up(0, self._crops):
            yield from [range(first, first + self._crops)] * _TRACK_FRAMES

    def monitored(self, attached: Classifier) -> Lane:
        tracks, stamps = self._tracks(), count_up(time.monotonic(), 1e-6)
        if self._crops == 1:
            return lambda frame: attached(frame[0], track=next(tracks).start, stamp=next(stamps))
        return lambda frame: attached.batch(frame, tracks=next(tracks), stamp=next(stamps))

    def live(self, attached: Classifier) -> Lane:
        tracks = self._tracks()

        def lane(frame: list[Crop]) -> object:
            boxes = [(0, 0, crop.shape[1], crop.shape[0]) for crop in frame]
            return attached.batch(frame, tracks=next(tracks), stamp=time.monotonic(), camera="bench", boxes=boxes)

        return lane

    def judged(self, attached: Classifier, images: list[Crop]) -> Iterator[tuple[str, Verdict]]:
        return zip(map(_checksum, images), attached.batch(images), strict=True)

    def stages(self, attached: Classifier, images: list[Crop], count: int, clock: Clock) -> dict[str, Sequence[int]]:
        return classifier_stages(attached, images, count * self._crops, clock)


class DetectorRig(Rig):
    kind = "detector"

    def __init__(self, model: Path, monitor: Monitor, decode: Decoder | None, **runtime: Any) -> None:
        self._model, self._monitor, self._decode, self._runtime = model, monitor, decode, runtime
        self._contents = with_decoder(monitor._box_judge.contents, decode)
        self.preprocessing = self._contents.model.preprocessing

    def images(self, data: Path | None) -> list[Crop]:
        if data:
            return read_crops(data, whole_frames=True)
        warn("drawn frames hold few boxes or none, so the check has little to do: give --data real frames")
        return drawn_frames()

    def open(self, log: str | None = None) -> Detector:
        return attach_detector(self._model, self._monitor, log=log, decode=self._decode, **self._runtime)

    def bare(self) -> Lane:
        return bare_detector(self._model, self._contents, **self._runtime)

    def monitored(self, attached: Detector) -> Lane:
        return lambda frame: attached(frame[0], stamp=time.monotonic())

    def live(self, attached: Detector) -> Lane:
        return lambda frame: attached(frame[0], stamp=time.monotonic(), camera="bench")

    def judged(self, attached: Detector, images: list[Crop]) -> Iterator[tuple[str, Verdict]]:
        """A box is known by its place and its class, because another machine may find the boxes in another order."""
        for image in images:
            checksum = _checksum(image)
            for verdict in attached(image):
                yield (
                    f"{checksum}-{','.join(str(round(side)) for side in verdict.box or ())}-{verdict.class_id}",
                    verdict,
                )

    def stages(self, attached: Detector, images: list[Crop], count: int, clock: Clock) -> dict[str, Sequence[int]]:
        return detector_stages(attached, images, count, clock)


def rig_for(
    model: Path,
    monitor: Monitor,
    crops: int = 1,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
    **runtime: Any,
) -> Rig:
    """`crops` are those of one frame. `runtime` holds further keywords of `attach`."""
    if not isinstance(monitor._any, DetectorContents):
        if decode:
            raise InputError(f"{monitor._name} is a classifier's monitor, which has no boxes: leave out --decode")
        return ClassifierRig(model, monitor, crops, preprocess, **runtime)
    for flag, given in ("--crops", crops != 1), ("--preprocess", preprocess):
        if given:
            raise InputError(f"{monitor._name} is a detector's monitor, which takes whole frames: leave out {flag}")
    return DetectorRig(model, monitor, decode, **runtime)
