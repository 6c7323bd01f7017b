"""An .npz data set, streamed from its zip. `numpy.load` would hold all the images in memory."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ...monitor._format.codes import MAX_PIXELS
from ...monitor._format.errors import InputError
from .arrays import KEYS, as_column, as_texts, as_tracks
from .listing import Columns

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class NpzImages:
    path: Path
    shape: tuple[int, ...]  # N, H, W, 3
    start: int  # bytes of header before the first pixel

    def __len__(self) -> int:
        return self.shape[0]

    def source(self, row: int) -> str:
        return f"{self.path}[{row}]"

    def read(self, rows: Iterable[int]) -> Iterator[NDArray[np.uint8]]:
        size = math.prod(self.shape[1:])
        with _archive(self.path) as archive, archive.open("images.npy") as member:
            position = 0
            for row in rows:
                offset = self.start + row * size
                _skip(member, offset - position)
                yield np.frombuffer(member.read(size), np.uint8).reshape(self.shape[1:]).copy()
                position = offset + size


def open_npz(path: Path) -> tuple[NpzImages, tuple[int | str, ...] | None, NDArray[np.int64] | None, Columns]:
    """Returns the images, labels, tracks and further columns."""
    with _archive(path) as archive:
        images = _images(path, archive)
        labels = _per_image(archive, "labels", images)
        tracks = _per_image(archive, "tracks", images)
        columns = dict(_further(archive, len(images)))
    return images, None if labels is None else tuple(labels.tolist()), as_tracks(tracks), columns


def _further(archive: zipfile.ZipFile, count: int) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The other arrays that have one number or text for each image."""
    for file in archive.namelist():
        if file.endswith(".npy") and (name := file.removesuffix(".npy")) not in KEYS:
            with archive.open(file) as member:
                shape, _, dtype = _header(member)
                if shape in ((count,), (count, 1)) and dtype.kind in "biufUS":
                    yield name, as_texts(np.frombuffer(member.read(), dtype).reshape(count))


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (InputError, PermissionError):
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0] or "cut short"
        raise InputError(f"{path} is damaged or not an .npz ({cause}): write it again with numpy.savez") from None


def _skip(member: IO[bytes], count: int) -> None:
    for done in range(0, count, _CHUNK_BYTES):
        member.read(min(_CHUNK_BYTES, count - done))


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The array's shape, whether it is in Fortran order, and its dtype."""
    major, _ = npy.read_magic(member)
    return npy.read_array_header_1_0(member) if major == 1 else npy.read_array_header_2_0(member)


def _images(path: Path, archive: zipfile.ZipFile) -> NpzImages:
    if "images.npy" not in archive.namelist():
        found = ", ".join(repr(name.removesuffix(".npy")) for name in archive.namelist()[:8]) or "nothing"
        raise InputError(f"{path} holds {found} but no 'images': write it with numpy.savez(images=..., labels=...)")
    with archive.open("images.npy") as member:
        shape, fortran_order, dtype = _header(member)
        if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3:
            raise InputError(f"{path}: 'images' is {dtype} {shape}; store uint8 (N, H, W, 3), RGB from 0 to 255")
        if min(shape) < 1:
            raise InputError(f"{path}: 'images' is empty, with shape {shape}; store at least one image")
        if shape[1] * shape[2] > MAX_PIXELS:
            raise InputError(f"{path}: each image has more than {MAX_PIXELS // 10**6} megapixels; scale them down")
        if fortran_order:
            raise InputError(f"{path}: 'images' is in Fortran order; store numpy.ascontiguousarray(images)")
        start = member.tell()
        if archive.getinfo("images.npy").file_size != start + math.prod(shape):
            raise zipfile.BadZipFile("the size of 'images' does not match its shape")
        # zipfile checks the CRC on reaching the end, which would be after damaged pixels had been used.
        _skip(member, math.prod(shape))
    return NpzImages(path, shape, start)


def _per_image(archive: zipfile.ZipFile, name: str, images: NpzImages) -> NDArray[Any] | None:
    """An optional array with one entry for each image, as int64 or text."""
    if f"{name}.npy" not in archive.namelist():
        return None
    count = len(images)
    with archive.open(f"{name}.npy") as member:
        shape, _, dtype = _header(member)
        if shape not in ((count,), (count, 1)) or dtype.kind not in "biufUS":
            raise InputError(
                f"{images.path}: {name!r} is {dtype} {shape}; store one integer or string for each image, ({count},)"
            )
        values = np.frombuffer(member.read(), dtype).reshape(count)
    return as_column(values, f"{images.path}: {name}")
