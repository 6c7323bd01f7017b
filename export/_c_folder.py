"""Writes a monitor and the C runtime into a folder.

No name from the monitor enters the C text. Names travel inside the array of bytes, where none can become code.
"""

import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ..monitor import Monitor
from ..monitor._crops.contents import CropFile
from ..monitor._format.contents import MonitorFile
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_writable, write_atomically

_STARTERS = ("example.c", "CMakeLists.txt")  # a user may edit these, or have files of the same names
_ROW = 24  # bytes on a line


def _shipped(name: str) -> str:
    return (files("plausi.export") / "c" / name).read_text(encoding="ascii")


def _scratch(contents: CropFile) -> str:
    knowledge = contents.knowledge
    sizes = f"{len(knowledge.ids)}U, {knowledge.offsets[-1]}U"
    if contents.rule.fusion and contents.rule.fusion.adaptation:
        return f"PLAUSI_ADAPTED_SCRATCH_FLOATS({sizes}, {len(knowledge.subjects)}U)"
    return f"PLAUSI_SCRATCH_FLOATS({sizes})"


def _for_classifier(contents: MonitorFile[Any], fields: dict[str, object]) -> dict[str, str]:
    tensors = (
        f" *   {index}: {'tap' if index else 'logits'}, {' x '.join(map(str, t.shape))} ({t.layout}), {t.dtype}"
        + (". The model gives one logit z: pass zero and z" if t.single else "")
        for index, t in enumerate(contents.tensors)
    )
    header = Template(_shipped("plausi_file.h.in"))
    return {"plausi_file.h": header.substitute(fields, scratch=_scratch(contents), tensors="\n".join(tensors))}


def _for_detector(contents: MonitorFile[Any], fields: dict[str, object]) -> dict[str, str]:
    """The runtime stays one file, so the same build commands serve both kinds of monitor."""
    tensors = (
        f" *   {index}: {' x '.join(map(str, t.shape))} ({t.layout}), {t.dtype}"
        for index, t in enumerate(contents.tensors)
    )
    before, _, after = re.split('(#include "plausi.c".*)', _shipped("plausi_boxes.c"))
    return {
        "plausi.c": before + _shipped("plausi.c") + after,
        "plausi_boxes.h": _shipped("plausi_boxes.h"),
        "plausi_file.h": Template(_shipped("plausi_boxes_file.h.in")).substitute(fields, tensors="\n".join(tensors)),
        "example.c": _shipped("plausi_boxes_example.c"),
    }


def _sources(monitor: Monitor) -> dict[str, str]:
    contents, data = monitor._contents, monitor._bytes
    rows = (f"0x{data[at : at + _ROW].hex(',').replace(',', ',0x')}," for at in range(0, len(data), _ROW))
    fields = {"size": len(data), "input": contents.model.preprocessing.in_words(), "rows": "\n".join(rows)}
    shared = {name: _shipped(name) for name in ("plausi.h", "plausi.c", *_STARTERS)}
    shared["plausi_file.c"] = Template(_shipped("plausi_file.c.in")).substitute(fields)
    exporter = {"classifier": _for_classifier, "detector": _for_detector}[monitor._task.kind]
    return shared | exporter(contents, fields)


def write_c_folder(path: Path, folder: Path) -> list[str]:
    """`path` is the monitor's. Returns the names of the starter files that were there, differ, and were kept."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder to write into")
    sources = {folder / name: text.encode() for name, text in _sources(Monitor.load(path)).items()}
    folder.mkdir(parents=True, exist_ok=True)
    for target in sources:
        require_writable(target)
        if target.exists() and target.samefile(path):
            raise InputError(f"{target} is the monitor, and would be overwritten: name another folder")
    kept = []
    for target, text in sources.items():
        if target.exists() and target.read_bytes() == text:
            continue  # so that a build does not see a change
        if target.exists() and target.name in _STARTERS:
            kept.append(target.name)
        else:
            write_atomically(target, text)
    return kept
