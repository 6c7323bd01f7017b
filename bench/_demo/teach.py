"""The demo's second part: it marks the drive as a reviewer would, adapts the monitor, and drives again."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ... import export
from ...monitor import Monitor, Verdict, attach
from ...monitor._format.files import write_atomically
from ...monitor._log.format import FILE_NAME
from .drawing import KNOWN, draw_sign
from .drive import SECOND_ROUTE, DrawnCrop, drive
from .run import ADAPTED, MARKS, MODEL, MONITOR, Demo

SUBJECT = "speed limit 40"
_SECOND_SEED, _TRAINING_SEED = 100, 1000  # so that no scene comes twice
_TRAINING_IMAGES = 10  # of each class


def _mark(frame: DrawnCrop, verdict: Verdict) -> dict[str, Any]:
    if frame.label < 0:
        return {"mark": "new_sign", "name": SUBJECT if frame.name == SUBJECT else None}
    wrong, right = ("missed_error", "correct_accept") if verdict else ("correct_reject", "false_reject")
    return {"mark": right if verdict.class_id == frame.label else wrong, "true_class": frame.label}


def write_marks(folder: Path, demo: Demo) -> Path:
    """The file that the review page would save. It marks each track by its first crop, which the log always keeps."""
    name = FILE_NAME.fullmatch(demo.logs[0].name)
    assert name
    firsts = (next(track) for _, track in groupby(enumerate(demo.judged), key=lambda item: item[1][0].track))
    marks = [{"run": name["run"], "sequence": sequence} | _mark(*pair) for sequence, pair in firsts]
    write_atomically(folder / MARKS, json.dumps({"plausi_marks": 2, "marks": marks}, indent=1).encode())
    return folder / MARKS


def _training_data() -> dict[str, Any]:
    """Drawings stand in for the classifier's photographs, which plausi does not ship."""
    names, rng = list(KNOWN) * _TRAINING_IMAGES, np.random.default_rng(_TRAINING_SEED)
    images = [draw_sign(name, rng, int(rng.integers(30, 76))) for name in names]
    return {"images": images, "labels": [KNOWN[name] for name in names], "tracks": np.arange(len(names))}


@contextmanager
def _without_advice() -> Iterator[None]:
    """`adapt` rightly warns that so few tracks only make the monitor stricter. The demo says that in its own words."""
    logger = logging.getLogger("plausi")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _second_drive(folder: Path, adapted: Monitor) -> Iterator[str]:
    frames = drive(SECOND_ROUTE, _SECOND_SEED)
    new, known = ([frame for frame in frames if (frame.name == SUBJECT) == is_new] for is_new in (True, False))
    for title, monitor in ("Before", Monitor.load(folder / MONITOR)), ("After", adapted):
        with attach(folder / MODEL, monitor, threads=1) as classifier:
            of_new, of_known = (classifier.batch([frame.image for frame in part]) for part in (new, known))
        named, passed = sum(verdict.subject == SUBJECT for verdict in of_new), sum(map(bool, of_new))
        yield (
            f"\n{title}: of {len(new)} crops of '{SUBJECT}', {named} are named and {passed} wrongly accepted."
            f" Of {len(known)} crops of other speed limits, {sum(map(bool, of_known))} are accepted."
        )
        yield f"    {of_new[-1].explain()}"


def teach(folder: Path, field: Path) -> list[str]:
    """Adapts the demo's monitor to the labelled crops in `field`, and leaves the result in `folder`."""
    with _without_advice():
        adapted = export.adapt(folder / MODEL, folder / MONITOR, field, train=_training_data())
    adapted.save(folder / ADAPTED)
    return ["A second drive, of other drawings, with the same model:", *_second_drive(folder, adapted)]
