"""Times the stages of single crops, through the very objects that `attach` made."""

from array import array
from collections.abc import Sequence
from itertools import islice

from ...monitor import Classifier
from .bare import Crop
from .timing import WARM_UP, Clock, frames_from

_STAGES = "preprocess", "classifier", "check, accepted", "check, rejected", "explain, accepted", "explain, rejected"


def time_stages(classifier: Classifier, crops: Sequence[Crop], count: int, clock: Clock) -> dict[str, Sequence[int]]:
    """The stages run in their real order, so each finds the caches as the one before leaves them."""
    session, log, now = classifier._session, classifier._log, clock.now
    fill, run, check = session.fill, session.backend.run, session.check
    samples = {name: array("q") for name in (*_STAGES, *(["log"] if log else []))}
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
        outcome = "accepted" if verdict else "rejected"
        samples["classifier"].append(ran - start)
        samples[f"check, {outcome}"].append(checked - ran)
        samples[f"explain, {outcome}"].append(explained - before)
    return dict(samples)
