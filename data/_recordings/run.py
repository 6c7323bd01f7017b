"""`plausi run`: a model and its monitor on a recording."""

from collections.abc import Generator
from pathlib import Path

from ...monitor._boxes.contents import Decoder
from ...monitor._capture import Judged, judge, refuse_unused
from ...monitor._classifier import Preprocess, attach_recorded
from ...monitor._detector import attach_detector_recorded
from ...monitor._monitor import as_monitor
from .._messages import say, warn
from .opening import open_recording
from .tally import Tally


def run_recording(
    model: Path,
    monitor: Path,
    path: Path,
    *,
    topic: str | None = None,
    boxes: str | None = None,
    channels: str | None = None,
    track_pattern: str | None = None,
    track_rule: str = "steady",
    ignore_ids: bool = False,
    preprocess: Preprocess | None = None,
    decode: Decoder | None = None,
    threads: int = 1,
    log: Path | None = None,
) -> Generator[Judged, None, None]:
    """Yields every verdict in order, and reports a summary at the end."""
    loaded = as_monitor(monitor)
    detects, changing = loaded._boxes is not None, track_rule != "steady"
    refuse_unused(loaded, boxes=boxes, track_rule=changing, ignore_ids=ignore_ids, preprocess=preprocess, decode=decode)
    recording = open_recording(
        path, whole_frames=detects, topic=topic, boxes=boxes, channels=channels, track_pattern=track_pattern
    )
    tally = Tally(detects)
    with (
        attach_detector_recorded(model, loaded, threads=threads, log=log, decode=decode)
        if detects
        else attach_recorded(model, loaded, threads=threads, log=log, track_rule=track_rule, preprocess=preprocess)
    ) as attached:
        for capture in recording:
            verdicts = judge(attached, capture, ignore_ids)
            tally.add(verdicts, attached.health)
            yield from verdicts
    say(tally.summary())
    if dropped := attached.health.dropped:
        warn(f"the log in {log} lacks {dropped:,} verdicts: check the disk")
