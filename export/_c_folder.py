"""Writes a monitor and the C runtime into a folder.

No name from the monitor enters the C text. Names travel inside the array of bytes, where none can become code.
"""

from importlib.resources import files
from pathlib import Path
from string import Template

from ..monitor import Monitor
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_writable, write_atomically

_RUNTIME = ("plausi.h", "plausi.c")
_STARTERS = ("example.c", "CMakeLists.txt")  # a user may edit these, or have files of the same names
_ROW = 24  # bytes on a line


def _shipped(name: str) -> str:
    return (files("plausi.export") / "c" / name).read_text(encoding="ascii")


def _sources(monitor: Monitor) -> dict[str, str]:
    contents, data = monitor._contents, monitor._bytes
    tensors = (
        f" *   {index}: {'tap' if index else 'logits'}, {' x '.join(map(str, t.shape))} ({t.layout}), {t.dtype}"
        for index, t in enumerate(contents.tensors)
    )
    rows = (f"0x{data[at : at + _ROW].hex(',').replace(',', ',0x')}," for at in range(0, len(data), _ROW))
    fields = {
        "size": len(data),
        "classes": len(contents.knowledge.ids),
        "values": contents.knowledge.offsets[-1],
        "tensors": "\n".join(tensors),
        "rows": "\n".join(rows),
    }
    made = {name: Template(_shipped(f"{name}.in")).substitute(fields) for name in ("plausi_file.h", "plausi_file.c")}
    return {name: _shipped(name) for name in _RUNTIME} | made | {name: _shipped(name) for name in _STARTERS}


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
