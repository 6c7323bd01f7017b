"""From a monitor file's bytes to its contents and its task, and back. The runtime asks for the kind only here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._boxes.contents import BoxRule
from ._boxes.task import BoxTask
from ._crops.contents import CropRule
from ._crops.task import CropTask
from ._format.codes import MAX_FILE_BYTES
from ._format.contents import MonitorFile
from ._format.errors import InputError
from ._format.fields import Sections, Writer, join_sections
from ._task import Task

_TASKS: dict[type, type[Task[Any]]] = {CropRule: CropTask, BoxRule: BoxTask}


def task_of(contents: MonitorFile[Any]) -> Task[Any]:
    return _TASKS[type(contents.rule)](contents)


def encode(contents: MonitorFile[Any]) -> bytes:
    task = task_of(contents)
    out = {tag: Writer() for tag in task.tags}
    task.write(out, contents)
    return join_sections({tag: bytes(section.data) for tag, section in out.items() if section.data}, contents.extra)


def decode(data: bytes, name: str) -> MonitorFile[Any]:
    """Raises InputError unless the bytes are a sound monitor. `name` stands for them in the message."""
    try:
        if len(data) > MAX_FILE_BYTES:
            raise InputError("is past the limit of 64 MiB for a monitor file: give one that `plausi export` wrote")
        found = Sections(data, CropTask.tags + BoxTask.tags)
        task: type[Task[Any]] = BoxTask if found.get(b"BOXS") or found.get(b"DETC") else CropTask
        contents = task.read(sections := Sections(data, task.tags))
        sections.finish()
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    task.validate(contents, name)
    return contents


def read_monitor_bytes(path: Path) -> bytes:
    """Reads at most one byte past the limit, which `decode` then refuses."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size or MAX_FILE_BYTES, MAX_FILE_BYTES) + 1)
    except OSError as error:
        raise InputError(f"cannot read the monitor {path}: {error.strerror}; check the path") from None


def refuse_other_options(kind: str, options: Mapping[str, object]) -> None:
    """Refuses an option that only another kind of model takes."""
    for other in (task for task in _TASKS.values() if task.kind != kind):
        for name in other.given_options(options):
            flag, advice = f"--{name.replace('_', '-')}", other.options[name]
            raise InputError(f"{flag} is for a {other.kind}, and this model is a {kind}: leave out {flag}{advice}")
