"""Times a detector: bare, monitored, and stage by stage."""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, cast

from ...data._messages import warn
from ...monitor import Detector, Verdict
from ...monitor._boxes.contents import BoxFile
from ...monitor._boxes.decoding import finder_of
from ...monitor._boxes.task import FrameJudge
from ...monitor._format.contents import Floats, Pixels
from ...monitor._image.placement import in_frame, view_of
from .._latency.bare import open_bare, padded
from .._latency.bare_input import preparer
from .._latency.crops import drawn_frames, read_crops
from .._latency.rig import EXPLAIN, Rig, checksum, outcome
from .._latency.timing import WARM_UP, Clock, Lane, frames_from

_STAGES = "preprocess", "detector", "decode", "check"


def bare_detector(path: Path, contents: BoxFile, **runtime: Any) -> Callable[[Sequence[Pixels]], Floats]:
    """A function from a list of one frame to its boxes. Both sides decode with the same code."""
    model, preprocessing = contents.model, contents.model.preprocessing
    run, batch, *_ = open_bare(
        path, model, [output.tensor for output in contents.rule.decoding.outputs], model.batch, **runtime
    )
    find, prepare = finder_of(contents), preparer(preprocessing)

    def detect(frame: Sequence[Pixels]) -> Floats:
        inputs = prepare(frame)
        outputs = run(inputs if batch == 1 else padded(inputs, batch))
        view = view_of(preprocessing, *frame[0].shape[:2])
        return in_frame(find([values.reshape(batch, -1)[0] for values in outputs], view).boxes, view)

    return detect


class DetectorRig(Rig):
    first_size = 720, 1280

    def images(self, data: Path | None) -> list[Pixels]:
        if data:
            return read_crops(data, whole_frames=True)
        warn("drawn frames hold few boxes or none, so the check has little to do: give --data real frames")
        return drawn_frames()

    def bare(self) -> Lane:
        return bare_detector(self._model, self._contents, **self._runtime)

    def monitored(self, attached: Detector) -> Lane:
        return lambda frame: attached(frame[0], stamp=time.monotonic())

    def live(self, attached: Detector) -> Lane:
        return lambda frame: attached(frame[0], stamp=time.monotonic(), camera="bench")

    def judged(self, attached: Detector, images: list[Pixels]) -> Iterator[tuple[str, Verdict]]:
        """A box is known by its place and its class, because another machine may find the boxes in another order."""
        for image in images:
            pixels = checksum(image)
            for verdict in attached(image):
                place = ",".join(str(round(side)) for side in verdict.box or ())
                yield f"{pixels}-{place}-{verdict.class_id}", verdict

    def stages(self, attached: Detector, images: list[Pixels], count: int, clock: Clock) -> dict[str, Sequence[int]]:
        """`check` and `log` are for all the boxes of a frame, and `explain` is for one."""
        session, log, now = attached._session, attached._pipeline.log, clock.now
        judge = cast(FrameJudge, session.check)
        samples = {name: array("q") for name in (*_STAGES, *EXPLAIN, *(["log"] if log else []))}
        for frame in islice(frames_from(images, -WARM_UP), WARM_UP):
            session.judge([frame])
        for frame in islice(frames_from(images, 0), count):
            start = now()
            problem = session.fill([frame])
            filled = now()
            samples["preprocess"].append(filled - start)
            if problem:
                continue
            start = now()
            session.backend.run()
            ran = now()
            found = judge.decode(frame)
            decoded = now()
            verdicts = judge.check(found, frame)
            checked = now()
            if log:
                verdicts.stamp, verdicts.camera, no_tracks = start / 1e9, "bench", [None] * len(verdicts)
                before = now()
                attached._pipeline.hand_over(log, verdicts, (frame,), (), frame, no_tracks, checked - start)
                samples["log"].append(now() - before)
            for name, took in ("detector", ran - start), ("decode", decoded - ran), ("check", checked - decoded):
                samples[name].append(took)
            for verdict in verdicts:
                before = now()
                verdict.explain()
                explained = now()
                samples[f"explain, {outcome(verdict)}"].append(explained - before)
        return dict(samples)
