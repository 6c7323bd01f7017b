"""Writing a file so that a reader finds the old one or the whole new one, and so that no input is lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

_LISTS = (".csv", ".tsv", ".txt", ".json")  # files that name a data set's images
_LABELS = (".txt", ".xml")  # files that lie among them


def _target(path: Path) -> Path:
    """A link stays a link: the file that it points to is written."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def require_writable(path: Path) -> None:
    """Refuses a bad output path before the long work that would fill it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file to write")
    target = _target(path)
    if (path.exists() and not path.is_file()) or target.is_symlink():
        raise InputError(f"{path} is a pipe, a device or a loop of links: name an ordinary file to write")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: create the folder {target.parent} first")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")


def _belongs_to(file: Path, data: Path) -> bool:
    """Whether the file is an image or a label file of a data set's folder, or an image that its list names."""
    import mimetypes  # which no node needs at its start

    is_image = str(mimetypes.guess_type(file.name, strict=False)[0]).startswith("image/")
    if data.is_dir():
        inside = any(folder.samefile(data) for folder in (*file.absolute().parents, *file.resolve().parents))
        return inside and (is_image or file.suffix.lower() in _LABELS)
    if not (is_image and data.is_file() and data.suffix.lower() in _LISTS):
        return False
    with data.open("rb") as listing:
        return any(os.fsencode(file.name) in line for line in iter(lambda: listing.readline(1 << 26), b""))


def require_distinct(output: Path, *inputs: object) -> None:
    """Refuses to overwrite an input, or a part of one. Inputs that are no paths are passed over."""
    for path in (Path(given) for given in inputs if isinstance(given, str | os.PathLike)):
        if not (path.exists() and output.exists()):
            continue
        if output.samefile(path) or _belongs_to(output, path) or _belongs_to(_target(output), path):
            raise InputError(f"{output} is an input, and would be overwritten: name another file to write")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path to write, which becomes `path` if the block ends without an error."""
    require_writable(path)
    target = _target(path)
    scratch = target.with_name(f".{os.urandom(16).hex()}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)
