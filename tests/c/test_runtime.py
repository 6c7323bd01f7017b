"""Runs on this machine, or on the targets of c_driver.py that $PLAUSI_C_TARGETS names."""

import struct
import subprocess
from functools import cache

import numpy as np
import pytest
from c_driver import CHOSEN, PROGRAMS, TARGETS, in_c
from conformance import VECTORS, assert_conforms, every_section, in_python, with_word
from monitors import file_of, random_contents

from plausi.monitor._format.contents import Linear
from plausi.monitor._format.knowledge import Knowledge


@pytest.fixture(scope="module", params=CHOSEN)
def target(request):
    return TARGETS[request.param]


@pytest.fixture(scope="module")
def driver(target, tmp_path_factory):
    return target.build(tmp_path_factory.mktemp("driver"), PROGRAMS / "driver.c")


@cache
def vectors():
    return {name: make() for name, make in VECTORS.items()}


@pytest.fixture(scope="module")
def results(driver):
    jobs = [(vector.file, [frame for frame, _ in vector.frames]) for vector in vectors().values()]
    return dict(zip(VECTORS, in_c(driver, jobs), strict=True))


@pytest.mark.parametrize("name", VECTORS)
def test_c_conforms(results, name):
    assert_conforms(vectors()[name], *results[name])


@cache
def edited_files():
    """Each word of a small file in turn: one less, one more, zero, all ones, and with its top bit flipped."""
    data = file_of(every_section())
    files = {}
    for offset in range(16, len(data), 4):
        (word,) = struct.unpack_from("<I", data, offset)
        for value in {(word - 1) % 2**32, (word + 1) % 2**32, 0, 2**32 - 1, word ^ 2**31}:
            files[offset, value] = with_word(data, offset, value)
    return files, {edit: in_python(file)[0] for edit, file in files.items()}


@pytest.mark.slow
def test_c_refuses_the_very_files_that_python_refuses(driver):
    files, due = edited_files()
    statuses = [status for status, _ in in_c(driver, [(file, []) for file in files.values()])]
    assert dict(zip(files, statuses, strict=True)) == due
    assert {"loaded", "damaged file", "unknown required section", "failed self-test"} <= set(statuses)


def test_misuse_of_the_interface_fails_closed(target, plausi, tmp_path):
    knowledge = Knowledge((0, 1), ("Straße", "b"), ("sign",), (("🛑", "other"),), ((0,), (1,)))
    identity = Linear(np.eye(2, dtype=np.float32), np.ones(2, np.float32), np.zeros(2, np.float32))
    contents = random_contents(score="distance", classes=2, sizes=(2,), width=2, dtype="uint8")
    (tmp_path / "m").write_bytes(
        file_of(contents, knowledge=knowledge, autoencoder=identity, order=(0, 1), threshold=0.5)
    )
    assert plausi("export-c", tmp_path / "m", "-o", tmp_path).status == 0
    program = target.build(tmp_path, PROGRAMS / "api.c", tmp_path / "plausi_file.c", f"-I{tmp_path}")
    ran = subprocess.run(program, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, ""), ran.stderr
