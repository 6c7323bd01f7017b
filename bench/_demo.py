"""The demo: the reference classifier and its monitor, on a drive of drawn signs."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from PIL import Image

from ..monitor import Verdict, attach
from ..monitor._errors import InputError
from ..monitor._files import write_atomically
from ._drive import Frame, drive

REFERENCE = Path(__file__).parent / "reference"
MODEL, MONITOR, FRAMES, MANIFEST = "signs.onnx", "signs.plausi", "frames", "frames.csv"
_MARK = "DRAWN.txt"


def _lay_out(folder: Path, frames: Sequence[Frame]) -> None:
    """Overwrites only what an earlier demo wrote."""
    taken = [name for name in (MODEL, MONITOR, FRAMES, MANIFEST, "NOTICE") if (folder / name).exists()]
    if taken and not (folder / FRAMES / _MARK).exists():
        raise InputError(f"{folder} already holds {taken[0]}, which the demo would overwrite: give another --out")
    (folder / FRAMES).mkdir(parents=True, exist_ok=True)
    (folder / FRAMES / _MARK).write_text("plausi drew these signs for its demo. They are not photographs.\n")
    for name in (MODEL, MONITOR, "NOTICE"):
        write_atomically(folder / name, (REFERENCE / name).read_bytes())
    manifest = io.StringIO()
    table = csv.writer(manifest)
    table.writerow(["path", "label", "track", "drawn as", "condition"])
    for number, frame in enumerate(frames):
        path = f"{FRAMES}/drawn-{number:03}.png"
        Image.fromarray(frame.image).save(folder / path)
        table.writerow([path, frame.label, frame.track, frame.name, frame.condition])
    write_atomically(folder / MANIFEST, manifest.getvalue().encode())


def _account(judged: Sequence[tuple[Frame, Verdict]]) -> Iterator[str]:
    yield "A drive of drawn signs, not photographs. One telling frame of each sign is explained."
    for _, frames in groupby(judged, key=lambda pair: pair[0].track):
        track = list(frames)
        wrong = [pair for pair in track if pair[1].class_id != pair[0].label]
        frame, verdict = (wrong or track)[-1]
        accepted = sum(verdict.accepted for _, verdict in track)
        yield f"\n{frame.name} ({frame.condition}): {len(wrong)} of {len(track)} predictions wrong, {accepted} accepted"
        yield f"    {verdict.explain()}" + ("  <- a missed error" if wrong and verdict else "")
    tally = Counter((verdict.class_id == frame.label, verdict.accepted) for frame, verdict in judged)
    yield (
        f"\nThe monitor rejected {tally[False, False]} of {tally[False, False] + tally[False, True]} wrong predictions,"
        f" and accepted {tally[True, True]} of {tally[True, True] + tally[True, False]} right ones."
    )


def run_demo(folder: Path) -> list[str]:
    """Leaves the model, the monitor and the frames in `folder`, and returns the lines to print."""
    frames = drive()
    _lay_out(folder, frames)
    with attach(folder / MODEL, folder / MONITOR) as classifier:
        return list(
            _account([(frame, classifier(frame.image, track=frame.track, stamp=frame.stamp)) for frame in frames])
        )
