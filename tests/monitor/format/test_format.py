import os
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conformance import resealed, with_word
from hypothesis import given, settings
from hypothesis import strategies as st
from monitors import file_of, random_contents, random_frame, with_fields

from plausi.monitor import InputError, Monitor
from plausi.monitor._crops.section import TAGS
from plausi.monitor._file import decode, encode, read_monitor_bytes
from plausi.monitor._format.contents import Calibration
from plausi.monitor._format.fields import Reader, join_sections, split_sections

CONTENTS = random_contents(width=5)


@pytest.fixture(scope="module")
def data():
    return file_of(CONTENTS)


def refusal(data):
    with pytest.raises(InputError) as caught:
        Monitor(bytes(data), "m.plausi")
    assert str(caught.value).startswith("m.plausi ")
    return str(caught.value)


@pytest.mark.parametrize("score", ["fused", "distance", "attributes"])
@pytest.mark.parametrize("int8", [True, False])
def test_reading_and_writing_keeps_every_byte(score, int8):
    made = Calibration("max-risk", 0.5, 0.75, 9, 3, 1, 0.125, True)
    written = file_of(random_contents(score=score, int8=int8), calibration=made)
    assert encode(decode(written, "")) == written
    assert decode(written, "").calibration == made


@pytest.mark.parametrize("flip", [0x01, 0x80, 0xFF])
def test_any_changed_byte_is_refused(data, flip):
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= flip
        refusal(changed)


def test_any_cut_and_any_addition_is_refused(data):
    for length in range(len(data)):
        assert ("damaged" if length else "not a monitor") in refusal(data[:length])
    assert "instead of" in refusal(data + b"\0")


def test_a_newer_version_is_refused_by_name(data):
    assert "format version 2" in refusal(data[:8] + struct.pack("<I", 2) + data[12:])


def test_an_unknown_section_is_skipped_only_if_optional(data):
    sections = split_sections(data, TAGS)
    extra = ((b"note", b"hello".ljust(16, b"\0")), (b"LOUD", bytes(range(32))), (b"void", b""))
    annotated = join_sections(sections, extra)
    assert decode(annotated, "").extra == extra
    assert encode(decode(annotated, "")) == annotated
    assert encode(replace(decode(annotated, ""), extra=())) == data
    assert "needs the section 'NEXT'" in refusal(join_sections(sections | {b"NEXT": b""}))


@pytest.mark.parametrize("tag", TAGS[:7])
def test_a_section_that_is_missing_short_or_long_is_refused(data, tag):
    sections = split_sections(data, TAGS)
    assert "past the end" in refusal(join_sections(sections | {tag: sections[tag][:-16]}))
    assert "stray bytes" in refusal(join_sections(sections | {tag: sections[tag] + bytes(16)}))
    del sections[tag]
    assert "damaged" in refusal(join_sections(sections))


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(20, 65, "bad header"), (24, 1, "bad header"), (28, 1, "bad header"), (36, 2, "table"), (40, 0, "table")],
)
def test_a_bad_header_is_refused_despite_its_checksum(data, offset, value, cause):
    assert cause in refusal(with_word(data, offset, value))


def test_a_section_past_the_end_is_refused(data):
    length_of_last = 32 + 16 * len(split_sections(data, TAGS)) - 4
    assert "table" in refusal(with_word(data, length_of_last, 1024))


def test_a_bare_header_is_not_mistaken_for_a_cut_one():
    assert "no section KNOW" in refusal(join_sections({}))


def test_64_sections_are_the_most(data):
    sections = split_sections(data, TAGS)
    sections |= {b"n%03d" % n: b"" for n in range(64 - len(sections))}
    full = decode(join_sections(sections), "")
    assert encode(full) == join_sections(sections)
    with pytest.raises(InputError, match="65 sections, past the limit"):
        encode(full.with_rule(offsets=(1.0,) * 7))


def test_padding_must_be_zero():
    assert Reader(b"\1\0\0\0a\0\0\0", b"KNOW").text() == "a"
    with pytest.raises(InputError, match="stray bytes"):
        Reader(b"\1\0\0\0a\0\0x", b"KNOW").text()


def test_a_choice_past_the_last_is_refused():
    with pytest.raises(InputError, match="the number 2, outside 0 to 1"):
        Reader(b"\2\0\0\0", b"RULE").flag()


def test_bytes_outside_every_section_are_refused(data):
    assert "outside" in refusal(with_word(data + bytes(16), 16, len(data) + 16))


KNOWLEDGE, (HIDDEN, MAP), MODEL = CONTENTS.knowledge, CONTENTS.rule.taps, CONTENTS.model
INPUT = MODEL.preprocessing.input


def preprocessed(**changes):
    return {"model": MODEL._replace(preprocessing=MODEL.preprocessing._replace(**changes))}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"threshold": np.nan}, "NaN or infinity in RULE"),
        ({"threshold": np.inf}, "NaN or infinity in RULE"),
        ({"calibration": Calibration(bound=1.5)}, "a share outside"),
        ({"calibration": Calibration(reject_rate=-0.5)}, "a share outside"),
        ({"order": (0, 0, 2, 3, 4, 5, 6)}, "misses a class"),
        ({"score": "distance"}, "do not fit the distance score"),
        ({"score": "distance", "fusion": None}, "do not fit the distance score"),
        ({"knowledge": replace(KNOWLEDGE, ids=(0, 1, 1, 3, 4, 5, 6))}, "ids out of order"),
        ({"knowledge": replace(KNOWLEDGE, ids=(-1, 1, 2, 3, 4, 5, 6))}, "ids out of order"),
        ({"knowledge": replace(KNOWLEDGE, choices=((0, 2, 0),) * 7)}, "outside its group"),
        ({"knowledge": replace(KNOWLEDGE, groups=("a\0", "b", "c"))}, "not UTF-8"),
        ({"knowledge": replace(KNOWLEDGE, values=(("",) * 4090, ("",) * 3, ("",) * 4))}, "too many values"),
        ({"taps": (HIDDEN, MAP._replace(corners=MAP.corners * 0 + 137))}, "outside its tap"),
        ({"taps": (HIDDEN, MAP._replace(window=MAP.window[:0]))}, "bad cells"),
        ({"taps": (HIDDEN._replace(tensor=HIDDEN.tensor._replace(shape=(6,))), MAP)}, "in PROJ"),
        ({"taps": (HIDDEN._replace(tensor=HIDDEN.tensor._replace(shape=(65537,))), MAP)}, "in TAPS"),
        ({"taps": (HIDDEN,) * 9}, "outside 1 to 8"),
        ({"logits": CONTENTS.rule.logits._replace(shape=(6,))}, "one score for each class"),
        ({"logits": CONTENTS.rule.logits._replace(scale=0)}, "a bad tensor"),
        (preprocessed(divisor=0), "not positive"),
        (preprocessed(deviation=(1, 0, 1)), "not positive"),
        (preprocessed(input=INPUT._replace(shape=(2, 8, 8))), "no image"),
        (preprocessed(input=INPUT._replace(shape=(3,), layout="flat")), "no image"),
        ({"self_tests": ()}, "in TEST"),
    ],
)
def test_contents_that_no_export_makes_are_refused(data, changes, cause):
    assert cause in refusal(encode(with_fields(decode(data, ""), **changes)))


def test_a_cell_may_end_on_the_last_value():
    assert (
        decode(file_of(CONTENTS, taps=(HIDDEN, MAP._replace(corners=MAP.corners * 0 + 136))), "").rule.taps[1].width
        == 20
    )


@pytest.mark.parametrize("field", ["predicted", "score", "distance"])
def test_a_failed_self_test_is_refused(data, field):
    contents = decode(data, "")
    first, last = contents.rule.self_tests
    wrong = last._replace(**{field: getattr(last, field) + (1 if field == "predicted" else 0.05)})
    assert "fails its self-test" in refusal(encode(with_fields(contents, self_tests=(first, wrong))))


@settings(max_examples=300)
@given(edits=st.lists(st.tuples(st.integers(16, 1 << 16), st.integers(0, 255)), min_size=1, max_size=3))
def test_resealed_damage_is_refused_or_harmless(data, edits):
    changed = bytearray(data)
    for position, value in edits:
        changed[16 + position % (len(data) - 16)] = value
    with suppress(InputError):
        verdict = Monitor(resealed(changed), "").check(*random_frame(CONTENTS, np.random.default_rng(0)))
        assert verdict.explain()


def test_a_file_may_reach_the_limit_but_none_is_written_past_it(data, tmp_path):
    sections, room = split_sections(data, TAGS), (64 << 20) - len(data) - 16
    (tmp_path / "full.plausi").write_bytes(join_sections(sections | {b"fill": bytes(room)}))
    assert (tmp_path / "full.plausi").stat().st_size == 64 << 20
    assert encode(replace(Monitor.load(tmp_path / "full.plausi")._contents, extra=())) == data
    with pytest.raises(InputError, match="would take 67,108,880 bytes"):
        join_sections(sections | {b"fill": bytes(room + 1)})


def test_a_pipe_is_read_whole_and_an_endless_file_only_to_the_limit(data):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb") as pipe:
        pipe.write(data)
        pipe.close()
        assert read_monitor_bytes(Path(f"/dev/fd/{reading}")) == data
    assert len(read_monitor_bytes(Path("/dev/zero"))) == (64 << 20) + 1


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read the monitor"):
        Monitor.load(tmp_path / "none.plausi")
    with (tmp_path / "big.plausi").open("wb") as file:
        file.truncate(100 << 20)
    assert len(read_monitor_bytes(tmp_path / "big.plausi")) == (64 << 20) + 1
    with pytest.raises(InputError, match="64 MiB"):
        Monitor.load(tmp_path / "big.plausi")
