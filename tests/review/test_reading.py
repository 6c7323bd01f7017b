import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from toy_logs import GOLDEN, chunk_spans, good, monitor, scripted

from plausi.data._images import read_image
from plausi.monitor import InputError
from plausi.monitor._log import files as _log_files
from plausi.monitor._log import records as _log_records
from plausi.review import _mcap as _file_bytes
from plausi.review._integrity import audit
from plausi.review._logs import open_logs
from plausi.review._reading import Coverage, batches, image_of


def read(*paths):
    coverages = [Coverage(file) for file in open_logs(paths).files]
    verdicts = [json.loads(text) for part in coverages for batch in batches(part) for text in batch.verdicts]
    return verdicts, audit(coverages)


def kinds(integrity):
    return [problem.kind for problem in integrity.problems]


def frames(count):
    return [(None, good()[1], {"stamp": float(index)}) for index in range(count)]


@pytest.fixture
def log(tmp_path):
    """After the start, four chunks of five verdicts, and the end."""
    return scripted(tmp_path, frames(20))[0]


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """Ten verdicts in each of three files, and the end in a fourth."""
    monkeypatch.setattr(_log_files, "_FILE_CHUNKS", 1)
    return scripted(tmp_path, frames(30))


def test_a_cut_file_is_read_up_to_the_cut(log):
    whole, spans, (verdicts, integrity) = log.read_bytes(), chunk_spans(log)[1:5], read(log)
    assert (len(verdicts), integrity.complete) == (20, True)
    edges = [span.stop + step for span in spans for step in (-1, 0, 1)]
    for size in [0, 3, 8, 40, len(whole) - 1, *edges, *range(0, len(whole), 397)]:
        log.write_bytes(whole[:size])
        found, integrity = read(log)
        assert found == verdicts[: 5 * sum(span.stop <= size for span in spans)]
        assert kinds(integrity) == ["cut"]


def test_no_flipped_bit_costs_more_than_its_chunk_or_goes_unreported_if_it_costs_one(log):
    whole, spans, (verdicts, _) = log.read_bytes(), chunk_spans(log)[1:5], read(log)
    losses = 0
    for at in [*range(0, len(whole), 211), *range(spans[1].start - 110, spans[1].start + 64)]:
        log.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        found, integrity = read(log)
        if found != verdicts:
            assert found == [v for v in verdicts if at not in spans[v["sequence"] // 5]]
            assert (kinds(integrity), integrity.missing) == (["damaged", "gap"], 5)
            losses += 1
    assert losses > 40


def test_zeros_at_the_end_are_damage(log):
    log.write_bytes(log.read_bytes()[: chunk_spans(log)[3].start] + bytes(4096))
    verdicts, integrity = read(log)
    assert (len(verdicts), kinds(integrity)) == (10, ["damaged", "cut"])


def test_a_file_with_a_damaged_start_and_monitor_is_read_with_its_runs_others(parts):
    first = chunk_spans(parts[1])[1].start
    parts[1].write_bytes(bytes(first) + parts[1].read_bytes()[first:])
    logs, (verdicts, integrity) = open_logs(parts), read(*parts)
    assert (len(verdicts), set(kinds(integrity))) == (30, {"damaged"})
    assert logs.groups(logs.files[1]) == ["colour", "shape"]


@pytest.mark.parametrize(
    ("lost", "kind", "missing", "words"),
    [(0, "gap", 10, "(0 to 9): an earlier file"), (1, "gap", 10, "(10 to 19)"), (3, "unclosed", 0, "goes on past")],
)
def test_a_missing_file_is_reported(parts, lost, kind, missing, words):
    assert read(*parts)[1].complete
    parts.pop(lost)
    _, integrity = read(*parts)
    assert (kinds(integrity), integrity.missing) == ([kind], missing)
    assert words in integrity.problems[0].text


def test_drops_are_told_apart_from_gaps(tmp_path):
    _, integrity = read(*scripted(tmp_path, [None, None, *frames(4), None, *frames(2)]))
    assert (integrity[:3], kinds(integrity)) == ((6, 3, 0), ["dropped", "dropped"])


def test_sequence_numbers_go_on_past_32_bits(tmp_path):
    start = _log_records.start_fields(monitor(), tmp_path, crops=False, live=True)
    files = _log_files.LogFiles(tmp_path, start, b"", None)
    for sequence in range(2**32 - 2, 2**32 + 2):
        fields = {"sequence": sequence, "wall_us": 0, "monotonic_us": 0, "accepted": True, "reason": "ok"}
        files.add(sequence, json.dumps(fields).encode(), None, 0)
    files.commit(last=True)
    assert read(tmp_path)[1][:3] == (4, 2**32 - 2, 0)


def test_copies_count_once_whatever_their_names_and_the_longest_is_read(log, tmp_path):
    (tmp_path / "below").mkdir()
    shutil.copy(log, tmp_path / "below/RENAMED.MCAP")
    log.write_bytes(log.read_bytes()[:-900])
    (tmp_path / "bag.mcap").write_bytes(b"\x89MCAP0\r\n of another program")
    verdicts, integrity = read(tmp_path, log)
    assert (len(verdicts), integrity.complete) == (20, True)


def test_a_newer_version_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(_log_records, "VERSION", 2)
    with pytest.raises(InputError, match=r"version 2.*upgrade"):
        open_logs(scripted(tmp_path, frames(1)))


def test_what_is_no_log_is_refused(tmp_path, toy):
    for path, words in (tmp_path, "holds no plausi logs"), (tmp_path / "x", "no file"), (toy.model, "not a plausi log"):
        with pytest.raises(InputError, match=words):
            open_logs([path])


def test_the_golden_log_of_version_1_keeps_its_values(toy):
    logs, (verdicts, integrity) = open_logs([GOLDEN]), read(GOLDEN)
    [file] = logs.files
    assert (file.run, file.started, file.start["model"]["name"]) == ("0123456789abcdef", "20231114T221320Z", "toy.onnx")
    assert logs.monitors[file.monitor].knowledge.names == tuple(toy.NAMES)
    assert (integrity[:3], kinds(integrity)) == ((20, 2, 0), ["dropped"])
    assert verdicts[0] == {
        "sequence": 0,
        "wall_us": 1700000000000000,
        "monotonic_us": 0,
        "accepted": False,
        "reason": "invalid_attributes",
        "stamp": 12.5,
        "camera": "front",
        "track": "1",
        "track_state": "rejected",
        "box": [100.0, 50.0, 12.0, 12.0],
        "latency_ns": 1000000,
        "class_id": 1,
        "label": "red ring",
        "score": 0.4495103359222412,
        "distance": 0.4495103359222412,
        "consistent": False,
        "crop": "whole",
        "attributes": ["green", "ring"],
        "clarity": [0.389, 0.105],
    }
    assert verdicts[-1] == {
        "sequence": 21,
        "wall_us": 1700000000210000,
        "monotonic_us": 210000,
        "accepted": False,
        "reason": "bad_input",
        "latency_ns": 20000000,
        "problem": "the crop is blank",
        "crop": "whole",
    }
    crops = next(batch.crops for batch in batches(Coverage(file)) if batch.crops)
    image = read_image(io.BytesIO(image_of(crops, 0, GOLDEN)))
    assert (image.shape, np.sum(image, axis=(0, 1)).tolist()) == ((12, 12, 3), [5062, 11269, 5001])


def test_a_log_that_is_cut_while_it_is_read_is_refused(tmp_path):
    """In a process of its own, since a memory map would end it with SIGBUS."""
    [log] = scripted(tmp_path, frames(200))
    program = """if True:
        import sys, pathlib
        from plausi.review import _logs, _reading
        log = pathlib.Path(sys.argv[1])
        for batch in _reading.batches(_reading.Coverage(_logs.open_logs([log]).files[0])):
            log.write_bytes(b"")
    """
    ended = subprocess.run([sys.executable, "-c", program, log], capture_output=True, text=True)
    assert (ended.returncode, "changed while it was read" in ended.stderr) == (1, True)


def test_a_log_that_another_replaces_while_it_is_read_is_refused_and_one_that_grows_is_not(log, tmp_path):
    whole, [other] = log.read_bytes(), scripted(tmp_path / "other", frames(40))
    log.write_bytes(whole[: chunk_spans(log)[2].stop])
    [file] = open_logs([log]).files
    log.write_bytes(whole)
    assert sum(len(batch.verdicts) for batch in batches(Coverage(file))) == 20
    log.write_bytes(other.read_bytes())
    with pytest.raises(InputError, match="changed while it was read"):
        list(batches(Coverage(file)))


def test_a_chunk_is_found_wherever_the_window_of_the_search_ends(log, monkeypatch):
    verdicts = read(log)[0]
    for window in range(20, 30):
        monkeypatch.setattr(_file_bytes, "_WINDOW", window)
        assert read(log)[0] == verdicts
