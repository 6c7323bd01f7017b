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

_HEADERS = {"classifier": "plausi.h", "detector": "plausi_boxes.h"}
_COPIED = (*_HEADERS.values(), "plausi_values.h", "plausi_probe.c", "plausi_track.c")
_CROPS = ("crops_linear.c", "crops_features.c", "crops_rule.c", "crops_load.c", "crops_words.c")
_BOXES = (
    *("boxes_features.c", "boxes_probability.c", "boxes_rule.c", "boxes_visibility.c"),
    *("boxes_load.c", "boxes_words.c"),
)
# A detector's plausi.c serves a second stage's classifier too.
_JOINED = {"classifier": ("reader.c", "words.c", *_CROPS), "detector": ("reader.c", "words.c", *_CROPS, *_BOXES)}


def _shipped(name: str) -> str:
    return (files("plausi.export") / "c" / name).read_text(encoding="ascii")


def runtime_sources(kind: str) -> dict[str, str]:
    """The runtime's files for a "classifier" or a "detector".

    All that gives verdicts is joined into plausi.c. So a build names one file, whatever parts a release has, and
    the compiler inlines across the parts.
    """
    included = set(_HEADERS.values())

    def once(name: str) -> str:
        """The file with its private headers in place, or nothing if it has come before."""
        if name in included:
            return ""
        included.add(name)
        text = re.sub(r'(?m)^#include "(.*)"\n', lambda line: once(line[1]), _shipped(name))
        return f"/* ======== {name} ======== */\n{text}"

    parts = "\n".join(map(once, _JOINED[kind])).rstrip()
    joined = Template(_shipped("plausi.c.in")).substitute(header=_HEADERS[kind], parts=parts)
    return {"plausi.c": joined} | {name: _shipped(name) for name in _COPIED}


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
    return {
        "plausi_file.h": header.substitute(fields, scratch=_scratch(contents), tensors="\n".join(tensors)),
        "example.c": _shipped("example.c"),
    }


def _for_detector(contents: MonitorFile[Any], fields: dict[str, object]) -> dict[str, str]:
    tensors = (
        f" *   {index}: {' x '.join(map(str, t.shape))} ({t.layout}), {t.dtype}"
        for index, t in enumerate(contents.tensors)
    )
    return {
        "plausi_file.h": Template(_shipped("plausi_boxes_file.h.in")).substitute(fields, tensors="\n".join(tensors)),
        "example.c": _shipped("plausi_boxes_example.c"),
    }


def _sources(monitor: Monitor) -> dict[str, str]:
    contents, data, kind = monitor._contents, monitor._bytes, monitor._task.kind
    rows = (f"0x{data[at : at + _ROW].hex(',').replace(',', ',0x')}," for at in range(0, len(data), _ROW))
    fields = {"size": len(data), "input": contents.model.preprocessing.in_words(), "rows": "\n".join(rows)}
    return {
        **runtime_sources(kind),
        "CMakeLists.txt": _shipped("CMakeLists.txt"),
        "plausi_file.c": Template(_shipped("plausi_file.c.in")).substitute(fields),
        **{"classifier": _for_classifier, "detector": _for_detector}[kind](contents, fields),
    }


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
