"""The table of frames, and what the reader says where their records are lost."""

import io

import pytest
import toy
from PIL import Image
from toy_logs import GOLDEN, chunk_spans, filmed, foggy_drive, good, monitor

from plausi.monitor import attach
from plausi.monitor._log import files as _log_files
from plausi.review._database import load_events, scratch_database
from plausi.review._logs import open_logs
from plausi.review._reading import Place, pictures_at


def read(paths, *queries):
    with scratch_database() as database:
        integrity = load_events(database, open_logs(paths))
        return integrity, *(database.connection.execute(query).fetchall() for query in queries)


def test_frames_lead_to_their_verdicts_and_add_up_to_the_blind_time_of_each_source(tmp_path):
    filmed(tmp_path, foggy_drive() + foggy_drive(source="other.mp4")[:35])
    filmed(tmp_path, foggy_drive(source="third.mp4")[-3:])
    integrity, totals, linked = read(
        [tmp_path],
        """SELECT source, count(*), sum(verdicts), round(sum(seconds), 3),
            round(sum(seconds) FILTER (health = 'blind'), 3)
        FROM frames GROUP BY ALL ORDER BY ALL""",
        """SELECT count(*), bool_and(frames.stamp = verdicts.stamp)
        FROM frames JOIN frame_of USING (id) JOIN verdicts ON verdicts.rowid = verdict""",
    )
    assert totals == [("drive.mp4", 60, 100, 6, 2), ("other.mp4", 35, 90, 3.5, 0.5), ("third.mp4", 3, 3, 0.3, None)]
    assert (integrity.complete, integrity.frames, linked) == (True, 98, [(193, True)])


def test_the_latency_of_a_frame_whose_crops_came_one_by_one_is_their_sum(tmp_path):
    crop = good()[0]
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        for _ in range(3):
            classifier(crop, stamp=1.0)
    _, frames, verdicts = read([tmp_path], *(f"SELECT sum(latency_ns) FROM {name}" for name in ("frames", "verdicts")))
    assert frames == verdicts


@pytest.mark.parametrize("loss", ["first file", "last chunk"])
def test_lost_frames_are_missing_though_no_verdict_is(tmp_path, monkeypatch, loss):
    monkeypatch.setattr(_log_files, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(_log_files, "_FILE_CHUNKS", 3)
    first, *others = filmed(tmp_path, [{}] * 30)
    if loss == "last chunk":
        data, span = first.read_bytes(), chunk_spans(first)[-1]
        first.write_bytes(data[: span.start] + data[span.stop :])
    [integrity] = read(others if loss == "first file" else [first, *others])
    assert (integrity.complete, integrity.missing) == (False, 0)
    assert 0 < integrity.frames_missing == 30 - integrity.frames
    assert any(problem.kind == "gap" and "frame" in problem.text for problem in integrity.problems)


def test_the_golden_log_with_frames_keeps_its_meaning():
    log = GOLDEN.with_name("v1-log-frames.mcap")
    integrity, rows, places = read(
        [log],
        "SELECT number, path, visibility, health, explanation, picture, verdicts, rejected FROM frames",
        "SELECT file, chunk, frame FROM frames WHERE picture IS NOT NULL",
    )
    assert rows == [
        (0, "street/0.png", 0.9, "ok", None, "random", 2, 2),
        (1, "street/1.png", 0.875, "ok", None, "doubtful", 2, 2),
        (2, "street/2.png", 0.5, "ok", None, None, 0, 0),
        (4, "street/4.png", 0.25, "blind", "visibility is 25%", "health", 0, 0),
        (5, "street/5.png", None, "blind", None, None, 1, 1),
    ]
    assert [problem.text for problem in integrity.problems] == ["the writer dropped frame 3 of run 9ce02d2ef902bb03"]
    pictures = pictures_at(open_logs([log]), [Place(*place) for place in places])
    assert [Image.open(io.BytesIO(jpeg)).size for _, jpeg in pictures] == [(128, 96)] * 3


def test_a_released_log_has_no_frames_and_lacks_none():
    integrity, frames = read([GOLDEN.with_name("v1-log-boxes.mcap")], "FROM frames")
    assert (integrity.complete, frames) == (True, [])
