"""Times a classifier: bare, monitored, and stage by stage."""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import count as count_up
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...monitor import Classifier, FrameResult, Verdict
from ...monitor._crops.contents import CropFile
from ...monitor._format.contents import Model, Pixels
from .._latency.bare import Bare, open_bare, padded
from .._latency.bare_input import preparer
from .._latency.crops import drawn_crops, read_crops
from .._latency.rig import EXPLAIN, Rig, checksum, outcome
from .._latency.timing import WARM_UP, Clock, Lane, frames_from

_TRACK_FRAMES = 10
_STAGES = "preprocess", "classifier", "check, accepted", "check, rejected"


def _open_widest(path: Path, model: Model, crops: int, runtime: dict[str, Any]) -> Bare:
    """Opens the model for all the crops in one run, if it allows that."""
    if model.batch == 1 < crops:
        input = model.preprocessing.input
        try:
            bare = open_bare(path, model, [model.output], crops, **runtime)
            if len(bare.run(np.zeros((crops, *input.shape), input.dtype))[0]) == crops:
                return bare
        except Exception:  # the batch axis is not free, which each runtime says in its own way
            pass
    return open_bare(path, model, [model.output], model.batch, **runtime)


def bare_classifier(path: Path, contents: CropFile, crops: int, **runtime: Any) -> Callable[[Sequence[Pixels]], Any]:
    """A function from a frame of so many crops to the index of each one's highest score.

    A model that has no such scores among its outputs has decided already, and its first output is given as it is.
    """
    model = contents.model
    prepare, (run, batch, has_scores, _) = preparer(model.preprocessing), _open_widest(path, model, crops, runtime)
    decided = model.output.single or not has_scores

    def classify(frame: Sequence[Pixels]) -> Any:
        inputs = prepare(frame)
        output = run(inputs if len(frame) == batch else padded(inputs, batch))[0]
        if decided:
            return output.reshape(batch, -1)
        return [output.argmax()] if batch == 1 else output.reshape(batch, -1).argmax(axis=1)

    if crops == batch:
        return classify
    return lambda frame: [top for at in range(0, crops, batch) for top in classify(frame[at : at + batch])][:crops]


class ClassifierRig(Rig):
    first_size = 48, 48

    def images(self, data: Path | None) -> list[Pixels]:
        return read_crops(data) if data else drawn_crops()

    def bare(self) -> Lane:
        return bare_classifier(self._model, self._contents, self.crops, **self._runtime)

    def _tracks(self) -> Iterator[range]:
        for first in count_up(0, self.crops):
            yield from [range(first, first + self.crops)] * _TRACK_FRAMES

    def monitored(self, attached: Classifier) -> Lane:
        tracks, stamps = self._tracks(), count_up(time.monotonic(), 1e-6)
        if self.crops == 1:
            return lambda frame: attached(frame[0], track=next(tracks).start, stamp=next(stamps))
        return lambda frame: attached.batch(frame, tracks=next(tracks), stamp=next(stamps))

    def live(self, attached: Classifier) -> Lane:
        tracks = self._tracks()

        def lane(frame: list[Pixels]) -> object:
            boxes = [(0, 0, crop.shape[1], crop.shape[0]) for crop in frame]
            return attached.batch(frame, tracks=next(tracks), stamp=time.monotonic(), camera="bench", boxes=boxes)

        return lane

    def judged(self, attached: Classifier, images: list[Pixels]) -> Iterator[tuple[str, Verdict]]:
        return zip(map(checksum, images), attached.batch(images), strict=True)

    def stages(self, attached: Classifier, images: list[Pixels], count: int, clock: Clock) -> dict[str, Sequence[int]]:
        session, log, now = attached._session, attached._pipeline.log, clock.now
        fill, run, check = session.fill, session.backend.run, session.check
        samples = {name: array("q") for name in (*_STAGES, *EXPLAIN, *(["log"] if log else []))}
        for crop in islice(frames_from(images, -WARM_UP), WARM_UP):
            session.judge([crop])
        for number, crop in enumerate(islice(frames_from(images, 0), count * self.crops)):
            start = now()
            problem = fill([crop])
            filled = now()
            samples["preprocess"].append(filled - start)
            if problem:
                continue
            start = now()
            run()
            ran = now()
            (verdict,) = check([crop])
            checked = now()
            if log:
                result, boxes = FrameResult([verdict]), [(0, 0, *crop.shape[1::-1])]
                result.stamp, result.camera, result._pixel_sample = number // self.crops / 30, "bench", None
                found = attached._pipeline._watch.add(result, [number % self.crops], 0.0)
                before = now()
                attached._pipeline.hand_over(log, result, (crop,), boxes, None, found, checked - start)
                samples["log"].append(now() - before)
            before = now()
            verdict.explain()
            explained = now()
            samples["classifier"].append(ran - start)
            samples[f"check, {outcome(verdict)}"].append(checked - ran)
            samples[f"explain, {outcome(verdict)}"].append(explained - before)
        return dict(samples)
