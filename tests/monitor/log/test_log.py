import base64
import errno
import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from PIL import Image
from toy_logs import good, messages, monitor, send, strange, writer

from plausi.monitor import InputError, Log, attach
from plausi.monitor._log import files as _log_files
from plausi.monitor._log import writer as _log
from plausi.monitor._tracking.tracker import as_id


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(_log, "_PERIOD", 0.01)
    monkeypatch.setattr(_log, "_LATE_NS", 10**12)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def settle(log):
    until(lambda: log._written + log.dropped == log._sent)


def accounted(folder):
    """The sequence numbers that the log has as written, and as dropped."""
    found = messages(folder)
    dropped = [n for d in found["dropped"] for n in range(d["first_sequence"], d["first_sequence"] + d["count"])]
    return [verdict["sequence"] for verdict in found["verdict"]], dropped


def pixels(crop):
    return np.array(Image.open(io.BytesIO(base64.b64decode(crop["data"]))))


def test_a_file_starts_with_what_ran_and_holds_the_monitor(tmp_path, toy):
    writer(tmp_path / "new/folder").close()
    [start] = messages(tmp_path / "new/folder")["start"]
    assert start["model"] == {"name": "toy.onnx", "sha256": hashlib.sha256(toy.model.read_bytes()).hexdigest()}
    assert start["monitor_sha256"] == hashlib.sha256(toy.monitor.read_bytes()).hexdigest()
    assert (start["threshold"], start["versions"]["numpy"]) == (monitor().threshold, np.__version__)
    with next((tmp_path / "new/folder").iterdir()).open("rb") as file:
        assert [attachment.data for attachment in make_reader(file).iter_attachments()] == [toy.monitor.read_bytes()]


def test_a_record_holds_the_verdict_and_its_metadata(tmp_path, toy):
    image, _ = strange()
    before = time.time()
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        verdict = classifier(image, track=np.int64(17), stamp=np.float32(1.5), camera="front", box=np.arange(4))
    [record] = messages(tmp_path)["verdict"]
    for name in ("accepted", "reason", "class_id", "label", "score", "distance", "consistent"):
        assert record[name] == getattr(verdict, name)
    assert record["attributes"] == list(verdict.attributes.values())
    assert record["clarity"] == pytest.approx(list(verdict.clarity.values()), abs=1e-3)
    assert [record[name] for name in ("track", "stamp", "camera", "box")] == ["17", 1.5, "front", [0, 1, 2, 3]]
    assert before - 1e-3 <= record["wall_us"] / 1e6 <= time.time()
    assert record["latency_ns"] > 0


@pytest.mark.parametrize("bgr", [False, True])
def test_the_caller_may_overwrite_crop_and_box_and_crops_are_stored_as_rgb(tmp_path, bgr):
    image, verdict = strange()
    crop, box, log = image[:, :, :: -1 if bgr else 1].copy(order="F"), [1, 2, 3, 4], writer(tmp_path, bgr)
    send(log, (crop, verdict), box=box)
    crop[:], box[0] = 0, 9
    log.close()
    found = messages(tmp_path)
    np.testing.assert_array_equal(pixels(found["crop"][0]), image)
    assert found["verdict"][0]["box"] == [1, 2, 3, 4]


def test_no_metadata_raises_or_costs_the_record(tmp_path):
    class Hostile:
        def __str__(self):
            raise RuntimeError

        __float__ = __iter__ = __bool__ = __str__

    oddities = [Hostile(), float("nan"), float("inf"), 10**5000, -1, "\ud800" * 10**4, b"x", [], np.ones((2, 2)), {}]
    oddities += [(1, 2, 3, float("nan")), (1, 2), np.zeros(5, np.uint8), np.zeros((0, 4, 3), np.uint8)]
    log = writer(tmp_path)
    for odd in oddities:
        ids = dict.fromkeys(["track", "camera"], as_id(odd))
        send(log, strange(), **ids, **dict.fromkeys(["crop", "stamp", "box", "latency_ns"], odd))
        send(log, strange(), crop=None, track_state=odd)
    log.close()
    found = messages(tmp_path)
    assert (len(found["verdict"]), log.dropped, found["crop"]) == (2 * len(oddities), 0, [])
    assert not any("box" in record or "latency_ns" in record for record in found["verdict"])
    assert found["verdict"][10]["camera"] == "?" * 256


def test_no_image_is_stored_when_crops_are_off(tmp_path):
    log = writer(Log(tmp_path, crops=False))
    send(log, strange())
    send(log, good())
    log.close()
    found = messages(tmp_path)
    assert (len(found["verdict"]), found["crop"], found["start"][0]["crops"]) == (2, [], False)


def test_each_chunk_is_synced_without_waiting_for_more(tmp_path, monkeypatch):
    synced, log = [], writer(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_size))
    send(log, good())
    settle(log)
    assert next(tmp_path.iterdir()).stat().st_size in synced
    assert accounted(tmp_path) == ([0], [])
    log.close()


@pytest.mark.parametrize("seconds", [-1, 0, 1e-7, 1e-6])
def test_the_writer_wakes_again_when_a_chunk_has_left_it_hardly_any_rest(seconds):
    wakeup, woken = _log.Wakeup(), []

    def rest():
        for _ in range(10_000):  # the deadline seldom passes at the worst moment
            wakeup.set()
            wakeup.set()
            woken.append((wakeup.wait(seconds), wakeup.wait(seconds)))

    thread = threading.Thread(target=rest, daemon=True)
    thread.start()
    thread.join(30)
    assert (len(woken), set(woken)) == (10_000, {(True, False)})


def test_a_stalled_disk_blocks_no_frame_and_every_drop_is_counted(tmp_path, monkeypatch):
    stalled, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (stalled.set(), freed.wait(30)))
    monkeypatch.setattr(_log, "_MAX_RECORDS", 50)
    log = writer(tmp_path)
    stalled.wait(30)
    for _ in range(200):
        send(log, strange())
    assert log.dropped == 150
    freed.set()
    settle(log)
    send(log, good())
    log.close()
    assert accounted(tmp_path) == ([*range(50), 200], list(range(50, 200)))
    assert log.dropped == 150


def test_crops_waiting_for_a_stalled_disk_are_bounded(tmp_path, monkeypatch):
    stalled, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (stalled.set(), freed.wait(30)))
    monkeypatch.setattr(_log, "_MAX_CROP_BYTES", 3 * strange()[0].size)
    log = writer(tmp_path)
    stalled.wait(30)
    for _ in range(10):
        send(log, strange())
    freed.set()
    log.close()
    assert [len(messages(tmp_path)[topic]) for topic in ("verdict", "crop")] == [10, 3]


def test_a_late_writer_leaves_out_crops_and_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(_log, "_LATE_NS", -1)
    log = writer(tmp_path)
    send(log, strange())
    log.close()
    found = messages(tmp_path)
    assert ("crop" in found["verdict"][0], found["crop"]) == (False, [])


def test_close_gives_up_on_a_stalled_disk_and_counts_what_is_left(tmp_path, monkeypatch):
    freed = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: freed.wait(30))
    monkeypatch.setattr(_log, "_CLOSE_TIMEOUT", 0.01)
    log = writer(tmp_path)
    for _ in range(7):
        send(log, good())
    log.close()
    send(log, good())
    assert log.dropped == 8
    freed.set()
    log._thread.join()


@pytest.mark.parametrize("call", ["write", "fsync"])
def test_a_full_disk_drops_records_and_the_log_says_so_once_it_can(tmp_path, monkeypatch, caplog, call):
    real = getattr(os, call)

    def full(descriptor, *data):
        if threading.current_thread() is not log._thread:
            return real(descriptor, *data)
        real(descriptor, *(part[:-1] for part in data))  # so that the chunk is whole, and must be taken back
        raise OSError(errno.ENOSPC, "No space left on device")

    log = writer(tmp_path)
    send(log, good())
    settle(log)
    monkeypatch.setattr(os, call, full)
    for _ in range(3):
        send(log, good())
        settle(log)
    assert log.dropped == 3
    monkeypatch.setattr(os, call, real)
    until(lambda: log._files._synced_next == 4)
    send(log, good())
    log.close()
    assert accounted(tmp_path) == ([0, 4], [1, 2, 3])
    assert caplog.text.count("No space left") == 1


def test_a_deleted_folder_is_noticed_and_made_again(tmp_path):
    log = writer(tmp_path / "log")
    send(log, good())
    settle(log)
    next((tmp_path / "log").iterdir()).unlink()
    (tmp_path / "log").rmdir()
    for _ in range(2):
        send(log, good())
        settle(log)
    log.close()
    assert (accounted(tmp_path / "log"), log.dropped) == (([2], [1]), 1)


SIZE_LIMITED = """
import resource, sys, time, toy_logs as logs
sys.modules["plausi.monitor._log.writer"]._FILE_PERIODS = 1
frame, log = logs.strange(), logs.writer(sys.argv[1], wait=True)
resource.setrlimit(resource.RLIMIT_FSIZE, (len(logs.monitor()._bytes) + 30_000, -1))
for number in range(4000):
    logs.send(log, frame, crop=frame[0] if sys.argv[2] == "True" else None)
    while number % 200 == 0 and log._written + log.dropped <= number:  # so no machine makes larger chunks
        time.sleep(0.001)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
logs.send(log, frame)
"""


@pytest.mark.slow
@pytest.mark.parametrize("crops", [True, False])
def test_written_plus_dropped_is_sent_under_a_file_size_limit_and_exit_closes_the_log(tmp_path, crops):
    command = [sys.executable, "-c", SIZE_LIMITED, tmp_path, str(crops)]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    written, dropped = accounted(tmp_path)
    assert written
    assert len(list(tmp_path.iterdir())) > 1  # so the limit was met
    assert bool(dropped) != crops  # a chunk with crops is written again without them
    assert sorted(written + dropped) == list(range(4001))
    assert messages(tmp_path)["end"][-1] == {"next_sequence": 4001, "next_frame": 0, "last": True}


def test_with_wait_nothing_is_dropped_and_every_rejection_keeps_its_crop(tmp_path, monkeypatch):
    monkeypatch.setattr(_log, "_MAX_RECORDS", 20)
    monkeypatch.setattr(_log, "_BACKLOG", 10)
    log = writer(tmp_path, wait=True)
    for _ in range(250):
        send(log, strange(), track=1)
    log.close()
    assert [len(messages(tmp_path)[topic]) for topic in ("verdict", "crop")] == [250, 250]


def test_accepts_are_sampled_from_every_place_in_a_batch(tmp_path):
    log = writer(tmp_path)
    for _ in range(8 * 19):
        send(log, good())
    log.close()
    assert sorted(crop["sequence"] % 8 for crop in messages(tmp_path)["crop"]) == list(range(8))


def test_rejections_keep_their_crops_again_once_the_allowance_is_renewed(tmp_path, monkeypatch):
    now = [10**12]
    monkeypatch.setattr(_log, "monotonic_ns", lambda: now[0])
    log = writer(tmp_path)
    for sequence in range(260):
        now[0] += 10**9 * (sequence == 259)
        send(log, strange())
    log.close()
    *burst, last = (crop["sequence"] for crop in messages(tmp_path)["crop"])
    assert (len(burst), last) == (pytest.approx(200, abs=1), 259)


def test_threads_may_share_a_classifier_with_a_log(tmp_path, toy, switching):
    with attach(toy.model, monitor(), log=tmp_path) as classifier:
        threads = [threading.Thread(target=classifier.batch, args=([good()[0]] * 300,)) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert accounted(tmp_path) == (list(range(1200)), [])


def test_files_rotate_and_each_stands_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(_log_files, "_FILE_CHUNKS", 2)
    log = writer(tmp_path)
    for _ in range(8):
        send(log, good())
        settle(log)
    log.close()
    found = messages(tmp_path)
    assert accounted(tmp_path) == (list(range(8)), [])
    assert [start["part"] for start in found["start"]] == list(range(len(list(tmp_path.iterdir()))))
    assert [start["first_sequence"] for start in found["start"][1:]] == [e["next_sequence"] for e in found["end"][:-1]]
    assert [end["last"] for end in found["end"]][-3:] == [False, False, True]


def test_writers_share_a_folder_and_a_restart_overwrites_nothing(tmp_path):
    logs = [writer(tmp_path), writer(tmp_path)]
    for camera, log in zip("ab", logs, strict=True):
        send(log, good(), camera=camera)
    for log in logs:
        log.close()
    writer(tmp_path).close()
    found = messages(tmp_path)
    assert len({start["run"] for start in found["start"]}) == 3
    assert sorted(verdict["camera"] for verdict in found["verdict"]) == ["a", "b"]


def fill(log, crops):
    random = np.random.default_rng(0)
    for _ in range(crops):
        send(log, strange(), crop=random.integers(0, 256, (64, 64, 3), np.uint8))
    log.close()


def test_the_cap_deletes_only_the_oldest_of_plausis_closed_logs(tmp_path):
    cap, name = 400_000, "plausi-20200101T000000Z-0123456789abcdef-0000{}.mcap"
    writer(tmp_path).close()
    [old] = tmp_path.iterdir()
    (tmp_path / "kept.mcap").write_bytes(old.read_bytes())
    (tmp_path / name.format(0)).write_bytes(b"named like a log, but none")
    (tmp_path / name.format(1)).symlink_to("kept.mcap")
    other = writer(tmp_path)
    send(other, good())
    settle(other)
    kept = set(tmp_path.iterdir()) - {old}
    log = writer(Log(tmp_path, max_bytes=cap), wait=True)
    fill(log, 80)
    logs = [path for path in tmp_path.glob("plausi-*") if not path.is_symlink()]
    assert cap / 2 < sum(path.stat().st_size for path in logs) <= cap
    assert (kept <= set(tmp_path.iterdir()), old.exists(), log.dropped) == (True, False, 0)
    other.close()
    for path in kept:
        path.unlink()
    written, _ = accounted(tmp_path)
    assert written == list(range(written[0], 80))


def test_nothing_is_deleted_without_a_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(_log_files, "_FILE_BYTES", 30_000)
    fill(writer(tmp_path, wait=True), 40)
    assert accounted(tmp_path) == (list(range(40)), [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folder": ""}, "give a path"),
        ({"folder": True}, "give a path"),
        ({"folder": __file__}, "cannot log to"),
        ({"folder": f"{__file__}/below"}, "cannot log to"),
        ({"crops": "no"}, "True or False"),
        *(({"max_bytes": cap}, "give at least") for cap in (0, 1000, "1G", float("nan"))),
    ],
)
def test_unusable_options_are_refused_at_the_start(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        writer(Log(**{"folder": tmp_path} | options))


def test_a_grey_crop_is_stored_as_grey(tmp_path, toy):
    grey = strange()[0][..., 1]
    with attach(toy.model, monitor(), channels="bgr", log=tmp_path) as classifier:
        assert not any(classifier.batch([grey, grey[..., None]]))
    np.testing.assert_array_equal([pixels(crop) for crop in messages(tmp_path)["crop"]], [grey, grey])


def test_after_the_clock_is_set_back_the_cap_still_deletes_the_oldest_drive(tmp_path):
    def drive(crops):
        before = set(tmp_path.iterdir())
        fill(writer(Log(tmp_path, max_bytes=1_000_000), wait=True), crops)
        return set(tmp_path.iterdir()) - before

    oldest = drive(40)
    for path in oldest:
        os.utime(path, (0, path.stat().st_mtime + 10**7))  # as a clock that was then far ahead dated them
    later = drive(20) | drive(35)
    left = set(tmp_path.iterdir())
    assert later <= left
    assert not oldest <= left
    assert accounted(tmp_path)[0].count(0) == 2


def test_a_small_cap_leaves_out_crops_and_no_verdict(tmp_path, caplog):
    log = writer(Log(tmp_path, max_bytes=400_000), wait=True)
    for _ in range(5):
        send(log, strange(), crop=np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8))
    log.close()
    assert (accounted(tmp_path), log.dropped) == ((list(range(5)), []), 0)
    assert not any("crop" in record for record in messages(tmp_path)["verdict"])
    assert caplog.text.count("leaving pictures out") == 1


def test_a_disk_with_room_for_the_verdicts_alone_gets_them(tmp_path, monkeypatch, caplog):
    def nearly_full(descriptor, data, write=os.write):
        if len(data) > 60_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", nearly_full)
    log = writer(tmp_path, wait=True)
    for _ in range(5):
        send(log, strange(), crop=np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    log.close()
    assert (accounted(tmp_path), log.dropped) == ((list(range(5)), []), 0)
    assert "no room for them" in caplog.text


def test_every_schema_has_what_foxgloves_parser_needs(tmp_path):
    """It lists the properties of every object, and knows no array of arrays."""

    def check(schema):
        if schema["type"] == "array":
            assert schema["items"]["type"] != "array"
            check(schema["items"])
        elif schema["type"] == "object":
            assert schema["properties"]
            list(map(check, schema["properties"].values()))
        else:
            assert schema["type"] in ("string", "number", "integer", "boolean")

    writer(tmp_path).close()
    with next(tmp_path.iterdir()).open("rb") as file:
        schemas = [json.loads(schema.data) for schema in make_reader(file).get_summary().schemas.values()]
    assert len(schemas) == 8
    list(map(check, schemas))
