"""The files of export/c are real translation units, although users get most of them joined."""

import re
import subprocess

from c_driver import RUNTIME, TARGETS

from plausi.export._c_folder import runtime_sources

PARTS = [path for path in sorted(RUNTIME.glob("*.c")) if "example" not in path.name]


def test_no_file_includes_a_source_file_and_none_is_left_out():
    assert [path.name for path in RUNTIME.iterdir() if re.search(r'#include ".*\.c"', path.read_text())] == []
    exported = runtime_sources("detector")
    assert [p.name for p in PARTS if p.name not in exported and f"= {p.name} =" not in exported["plausi.c"]] == []
    assert "= boxes_load.c =" not in runtime_sources("classifier")["plausi.c"]


def test_each_part_compiles_alone_and_neither_kind_needs_the_other(tmp_path):
    TARGETS["host"].compile("-fPIC", "-c", *PARTS, folder=tmp_path)
    for other in ("crops", "boxes"):
        objects = [path for path in tmp_path.glob("*.o") if not path.name.startswith(other)]
        subprocess.run(["cc", "-shared", "-Wl,--no-undefined", *objects, "-lm"], cwd=tmp_path, check=True)
