"""Fuzzes the loader for $PLAUSI_FUZZ_SECONDS on one core. Needs clang with libFuzzer; .ci/c runs it."""

import os
import subprocess

from c_driver import PROGRAMS, TARGETS, in_c, write_runtime
from conformance import VECTORS, in_python, resealed

LONGEST = 8192


def test_the_loader_survives_and_python_agrees_on_what_was_found(tmp_path):
    corpus, seconds = tmp_path / "corpus", os.environ["PLAUSI_FUZZ_SECONDS"]
    corpus.mkdir()
    for number, make in enumerate(VECTORS.values()):
        if len(file := make().file) <= LONGEST:
            (corpus / f"seed-{number}").write_bytes(file)
    flags = "-O1 -g -mavx2 -mfma -fsanitize=fuzzer,address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    joined, *others = write_runtime(tmp_path)
    (tmp_path / "target.c").write_text(joined.read_text() + (PROGRAMS / "fuzz.c").read_text())
    subprocess.run(["clang", *flags.split(), "target.c", *others, "-o", "fuzz"], cwd=tmp_path, check=True)
    options = [f"-max_total_time={seconds}", f"-max_len={LONGEST}", "-timeout=20", "-seed=1"]
    ran = subprocess.run([tmp_path / "fuzz", *options, corpus], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-5000:]
    print("", *(line for line in ran.stderr.splitlines() if "DONE" in line or "Done" in line), sep="\n")

    found = {path.name: path.read_bytes() for path in corpus.iterdir()}
    files = {name: resealed(data) if len(data) >= 32 else data for name, data in found.items()}
    results = in_c(TARGETS["host"].build(tmp_path, PROGRAMS / "driver.c"), [(file, []) for file in files.values()])
    statuses = {name: status for name, (status, _) in zip(files, results, strict=True)}
    assert statuses == {name: in_python(file)[0] for name, file in files.items()}
    print(f"Python gives the same status for all {len(files)} files of the corpus")
