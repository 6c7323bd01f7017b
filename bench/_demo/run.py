"""The demo: the reference classifier and its monitor, on a drive of drawn signs."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ...monitor import Verdict
from ...monitor._attached import Classifier
from ...monitor._format.errors import InputError
from ...monitor._format.files import write_atomically
from .drive import DrawnCrop, drive

REFERENCE = Path(__file__).parents[1] / "reference"
MODEL, MONITOR, FRAMES, MANIFEST = "signs.onnx", "signs.plausi", "frames", "frames.csv"
LOG, REPORT, MARKS, ADAPTED = "log", "report.html", "demo-marks.json", "adapted.plausi"
TEST, _TEST_SEED = "test.csv", 1000  # other drawings of the same signs
_MARK = "DRAWN.txt"


class Demo(NamedTuple):
    lines: list[str]
    judged: list[tuple[DrawnCrop, Verdict]]
    logs: list[Path]
    """The files of this drive, and not those of an earlier one."""


def _lay_out(folder: Path) -> None:
    """Overwrites only what an earlier demo wrote."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: give a folder as --out")
    taken = [
        name
        for name in (MODEL, MONITOR, FRAMES, MANIFEST, TEST, REPORT, MARKS, ADAPTED, "NOTICE")
        if (folder / name).exists()
    ]
    if taken and not (folder / FRAMES / _MARK).exists():
        raise InputError(f"{folder} already holds {taken[0]}, which the demo would overwrite: give another --out")
    (folder / FRAMES).mkdir(parents=True, exist_ok=True)
    (folder / FRAMES / _MARK).write_text("plausi drew these signs for its demo. They are not photographs.\n")
    for name in (MODEL, MONITOR, "NOTICE"):
        write_atomically(folder / name, (REFERENCE / name).read_bytes())


def _write_drive(
    folder: Path, manifest: str, stem: str, frames: Sequence[DrawnCrop], **columns: Sequence[object]
) -> None:
    table = csv.writer(text := io.StringIO())
    table.writerow(["path", "label", "track", "drawn as", "condition", *columns])
    for number, (frame, *cells) in enumerate(zip(frames, *columns.values(), strict=True)):
        path, png = f"{FRAMES}/{stem}-{number:03}.png", io.BytesIO()
        Image.fromarray(frame.image).save(png, "PNG")
        write_atomically(folder / path, png.getvalue())
        table.writerow([path, frame.label, frame.track, frame.name, frame.condition, *cells])
    write_atomically(folder / manifest, text.getvalue().encode())


def _account(judged: Sequence[tuple[DrawnCrop, Verdict]]) -> Iterator[str]:
    yield "A drive of drawn signs, not photographs. One telling crop of each sign is explained."
    for _, frames in groupby(judged, key=lambda pair: pair[0].track):
        track = list(frames)
        wrong = [verdict for frame, verdict in track if verdict.class_id != frame.label]
        frame, last = track[-1]
        missed = [verdict for verdict in wrong if verdict]
        accepted = sum(verdict.accepted for _, verdict in track)
        counts = f"{len(wrong)} of {len(track)} predictions wrong, {accepted} accepted"
        assert last.track is not None
        outcome = f"confirmed as {last.track.label}" if last.track else last.track.state
        yield f"\n{frame.name} ({frame.condition}): {counts}; the sign ends {outcome}"
        yield f"    {(missed or wrong or [last])[-1].explain()}" + ("  <- a missed error" if missed else "")
    tally = Counter((verdict.class_id == frame.label, verdict.accepted) for frame, verdict in judged)
    yield (
        f"\nThe monitor rejected {tally[False, False]} of {tally[False, False] + tally[False, True]} wrong predictions,"
        f" and accepted {tally[True, True]} of {tally[True, True] + tally[True, False]} right ones."
    )


def run_demo(folder: Path) -> Demo:
    """Leaves the model, the monitor, the frames and a safety log in `folder`."""
    frames = drive()
    _lay_out(folder)
    earlier = set((folder / LOG).glob("*.mcap"))
    with Classifier(folder / MODEL, folder / MONITOR, log=folder / LOG, live=False) as classifier:
        judged = [(frame, classifier(frame.image, track=frame.track, stamp=frame.stamp)) for frame in frames]
    if classifier.health.dropped:
        raise InputError(f"cannot write the log in {folder / LOG}: free some disk space, or give another --out")
    # The predictions let an export find the preprocessing, which so few labels do not show.
    _write_drive(folder, MANIFEST, "drawn", frames, prediction=[verdict.class_id for _, verdict in judged])
    _write_drive(folder, TEST, "test", drive(seed=_TEST_SEED))
    return Demo(list(_account(judged)), judged, sorted(set((folder / LOG).glob("*.mcap")) - earlier))
