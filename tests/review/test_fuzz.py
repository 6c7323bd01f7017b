"""Logs whose checksums hold and whose content does not. PLAUSI_FUZZ sets the number of cases."""

import json
import os
import random
import zlib

import pytest
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk, Message
from mcap.stream_reader import breakup_chunk
from toy_logs import GOLDEN, chunk_spans

from plausi.review._mcap import chunk_at

CASES = int(os.environ.get("PLAUSI_FUZZ", 12))
ODD = [None, True, -1, 2**70, 2**62, 1e300, float("nan"), "", "x", "\ud800", [], [None], [1.5], ["x"], {}, {"a": []}]


def rewritten(change, chunk, log=GOLDEN):
    """The golden log, with one chunk's records changed and its checksum made to fit."""
    data, span = log.read_bytes(), chunk_spans(log)[chunk]
    records, builder = change(chunk_at(data, span.start)[0].records), RecordBuilder()
    Chunk("zstd", zstandard.compress(records), 0, 0, zlib.crc32(records), len(records)).write(builder)
    return data[: span.start] + builder.end() + data[span.stop :]


def on_messages(change):
    def changed(records):
        parts, builder = breakup_chunk(Chunk("", records, 0, 0, 0, len(records))), RecordBuilder()
        change([part for part in parts if isinstance(part, Message)])
        for part in parts:
            part.write(builder)
        return builder.end()

    return changed


def mutated(chance):
    def bytes_(records):
        at = chance.randrange(len(records))
        return records[:at] + chance.randbytes(chance.randrange(4)) + records[at + chance.choice([1, 3, 10**6]) :]

    def field(messages):
        message = chance.choice(messages)
        fields = json.loads(message.data)
        fields[name := chance.choice(sorted(fields))] = chance.choice(ODD)
        if chance.random() < 0.2:
            del fields[name]
        message.data = json.dumps(fields).encode()

    def channel(messages):
        chance.choice(messages).channel_id = chance.randrange(7)

    change = chance.choice([bytes_, on_messages(channel), *[on_messages(field)] * 4])
    return rewritten(change, chance.randrange(len(chunk_spans(GOLDEN))))


@pytest.fixture
def commands(plausi, toy, tmp_path):
    """Every command's outcome for a log's bytes."""
    marks = {"plausi_marks": 1, "marks": [{"run": "0123456789abcdef", "sequence": 0, "mark": "new_sign"}]}
    (tmp_path / "marks.json").write_text(json.dumps(marks))

    def run(data):
        (log := tmp_path / "log.mcap").write_bytes(data)
        return [
            plausi("review", log, "-o", tmp_path / "report.html", "--json"),
            plausi("log", "replay", log, "--threshold", "0.1", "--json"),
            plausi("log", "replay", log, "--model", toy.model, "--monitor", toy.monitor),
            plausi("log", "table", log, "-o", tmp_path / "table", "--csv"),
            plausi("log", "dataset", log, "--marks", tmp_path / "marks.json", "-o", tmp_path / "data"),
        ]

    return run


@pytest.mark.parametrize("seed", range(CASES))
def test_no_content_crashes_a_command(commands, seed):
    for status, _, err in commands(mutated(random.Random(seed))):
        assert status == 1 or (status, err.splitlines()[-1][:8]) == (2, "plausi: ")


def with_field(name, value, log=GOLDEN):
    def change(messages):
        messages[0].data = json.dumps(json.loads(messages[0].data) | {name: value}).encode()

    return rewritten(on_messages(change), 1, log)


@pytest.mark.parametrize(("name", "value"), [("accepted", None), ("score", float("nan")), ("clarity", "x")])
def test_a_verdict_that_breaks_the_schema_is_refused_by_every_command(commands, name, value):
    assert {(status, "not as plausi writes" in err) for status, _, err in commands(with_field(name, value))} == {
        (2, True)
    }


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("health", None),
        ("visibility", float("nan")),
        ("width", None),
        ("overlooked", [{"box": [1, 2, 3]}]),
        ("overlooked", [{"probability": float("nan")}]),
    ],
)
def test_a_frame_that_breaks_the_schema_is_refused(plausi, tmp_path, name, value):
    (log := tmp_path / "log.mcap").write_bytes(with_field(name, value, GOLDEN.with_name("v1-log-frames.mcap")))
    status, _, err = plausi("review", log, "-o", tmp_path / "report.html")
    assert (status, "not as plausi writes" in err) == (2, True)


def test_a_field_of_a_later_release_is_passed_over(commands):
    outcomes = commands(with_field("weather", {"fog": [1]}))
    assert ([outcome.status for outcome in outcomes], json.loads(outcomes[0].out)["frames"]) == ([1] * 5, 20)
