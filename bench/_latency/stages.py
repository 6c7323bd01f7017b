"""Times the stages of single crops, or of a detector's frames, through the very objects that `attach` made."""

from array import array
from collections.abc import Sequence
from itertools import islice

from ...monitor import Classifier, Detector, Verdict
from ...monitor._image.placement import Surroundings
from .bare_input import Crop
from .timing import WARM_UP, Clock, frames_from

_CLASSIFIER = "preprocess", "classifier", "check, accepted", "check, rejected"
_DETECTOR = "preprocess", "detector", "decode", "check"
_EXPLAIN = "explain, accepted", "explain, rejected"


def _outcome(verdict: Verdict) -> str:
    return "accepted" if verdict else "rejected"


def classifier_stages(
    classifier: Classifier, crops: Sequence[Crop], count: int, clock: Clock
) -> dict[str, Sequence[int]]:
    """The stages run in their real order, so each finds the caches as the one before leaves them."""
    session, log, now = classifier._session, classifier._log, clock.now
    fill, run, check = session.fill, session.backend.run, session.check
    samples = {name: array("q") for name in (*_CLASSIFIER, *_EXPLAIN, *(["log"] if log else []))}
    for crop in islice(frames_from(crops, -WARM_UP), WARM_UP):
        session(crop)
    for number, crop in enumerate(islice(frames_from(crops, 0), count)):
        start = now()
        problem = fill(crop)
        filled = now()
        samples["preprocess"].append(filled - start)
        if problem:
            continue
        start = now()
        run()
        ran = now()
        verdict = check()
        checked = now()
        if log:
            track, stamp, box, latency = number // 10, start / 1e9, (0, 0, *crop.shape[1::-1]), checked - start
            before = now()
            log.write(verdict, crop, track, stamp, "bench", box, latency, "pending")
            samples["log"].append(now() - before)
        before = now()
        verdict.explain()
        explained = now()
        samples["classifier"].append(ran - start)
        samples[f"check, {_outcome(verdict)}"].append(checked - ran)
        samples[f"explain, {_outcome(verdict)}"].append(explained - before)
    return dict(samples)


def detector_stages(detector: Detector, frames: Sequence[Crop], count: int, clock: Clock) -> dict[str, Sequence[int]]:
    """`check` and `log` are for all the boxes of a frame, and `explain` is for one."""
    session, log, now = detector._session, detector._log, clock.now
    samples = {name: array("q") for name in (*_DETECTOR, *_EXPLAIN, *(["log"] if log else []))}
    for frame in islice(frames_from(frames, -WARM_UP), WARM_UP):
        session(frame)
    for frame in islice(frames_from(frames, 0), count):
        start = now()
        problem = session.fill(frame)
        filled = now()
        samples["preprocess"].append(filled - start)
        if problem:
            continue
        start = now()
        session.backend.run()
        ran = now()
        rows = session.decode()
        decoded = now()
        verdicts = session.check(rows)
        checked = now()
        if log:
            for verdict in verdicts:
                box = verdict.box
                log.write(
                    verdict, box and Surroundings(frame, box), None, start / 1e9, "bench", box, checked - start, None
                )
            samples["log"].append(now() - checked)
        for name, took in ("detector", ran - start), ("decode", decoded - ran), ("check", checked - decoded):
            samples[name].append(took)
        for verdict in verdicts:
            before = now()
            verdict.explain()
            explained = now()
            samples[f"explain, {_outcome(verdict)}"].append(explained - before)
    return dict(samples)
