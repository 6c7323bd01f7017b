"""A data set of arrays: an .npz file, or a mapping with its keys, whose images may differ in size.

The file is streamed from its zip, since `numpy.load` would hold all the images in memory.
"""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ...monitor._format.codes import MAX_PIXELS
from ...monitor._format.contents import Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.frame import is_picture
from .listing import Columns

_KEYS = ("images", "labels", "tracks")
IN_MEMORY = Path("<arrays>")  # stands for a path in messages
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ArrayImages:
    images: Sequence[Any]

    def __len__(self) -> int:
        return len(self.images)

    def source(self, row: int) -> str:
        return f"images[{row}]"

    def read(self, rows: Iterable[int]) -> Iterator[Pixels]:
        """The images may be loaded on demand, so each is checked when it is read."""
        for row in rows:
            image = np.asarray(self.images[row])
            if image.dtype != np.uint8 or not is_picture(image) or not image.size:
                raise InputError(
                    f"{self.source(row)} is {image.dtype} {image.shape}: give uint8 (H, W, 3), RGB from 0 to 255"
                )
            height, width = image.shape[:2]
            if height * width > MAX_PIXELS:
                raise InputError(f"{self.source(row)} has more than {MAX_PIXELS // 10**6} megapixels: scale it down")
            yield np.array(np.broadcast_to(image.reshape(height, width, -1), (height, width, 3)), order="C")


class Arrays(NamedTuple):
    images: "ArrayImages | NpzImages"
    labels: NDArray[Any] | None  # int64 or text, as the tracks are
    tracks: NDArray[Any] | None
    columns: Columns


def open_arrays(arrays: Mapping[str, Any]) -> Arrays:
    given = arrays.get("images")
    if given is None or not hasattr(given, "__len__") or not len(given):
        keys = ", ".join(map(repr, arrays)) or "no keys"
        raise InputError(f"the data ({keys}) has no list or array of 'images': give {{'images': ..., 'labels': ...}}")
    images = ArrayImages(given)
    next(images.read([0]))
    labels, tracks = (_per_image(arrays.get(name), name, len(images)) for name in ("labels", "tracks"))
    further = {str(name): _plain(arrays[name], len(images)) for name in arrays if name not in _KEYS}
    columns = {name: _as_texts(values) for name, values in further.items() if values is not None}
    return Arrays(images, labels, tracks, columns)


def _plain(given: Any, count: int) -> list[Any] | None:
    """The values, if there is one number or text for each image."""
    if getattr(given, "shape", (count,)) not in ((count,), (count, 1)):
        return None
    if not hasattr(given, "shape") and not (isinstance(given, list | tuple | range) and len(given) == count):
        return None
    values = list(np.ravel(given) if hasattr(given, "shape") else given)
    return values if all(value is None or np.isscalar(value) for value in values) else None


def _per_image(given: Any, name: str, count: int) -> NDArray[Any] | None:
    if given is None:
        return None
    values = np.asarray(given, object)
    if values.shape in ((count,), (count, 1)) and not any(np.ndim(value) for value in values.flat):
        values = np.array(values.ravel().tolist())
    if values.shape != (count,) or values.dtype.kind not in "biufUS":
        raise InputError(
            f"{name!r} is {values.dtype} {values.shape}: give one integer or string for each of {count:,} images"
        )
    return _as_column(values, name)


def _as_column(values: NDArray[Any], name: str) -> NDArray[Any]:
    """Converts an array to int64 or text. `name` stands for it in an error."""
    if values.dtype.kind in "US":
        return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    wrong = np.flatnonzero(integers != values)
    if wrong.size:
        raise InputError(f"{name}[{wrong[0]}] is {values[wrong[0]]}; store whole numbers that fit int64")
    return integers


def _as_texts(values: Iterable[Any]) -> tuple[str, ...]:
    """Converts the values to the texts that a manifest would hold."""
    texts = (value.decode("utf-8", "replace") if isinstance(value, bytes) else value for value in values)
    return tuple("" if text is None else str(text) for text in texts)


@dataclass(frozen=True)
class NpzImages:
    path: Path
    shape: tuple[int, ...]  # N, H, W, 3
    start: int  # bytes of header before the first pixel

    def __len__(self) -> int:
        return self.shape[0]

    def source(self, row: int) -> str:
        return f"{self.path}[{row}]"

    def read(self, rows: Iterable[int]) -> Iterator[Pixels]:
        size = math.prod(self.shape[1:])
        with _archive(self.path) as archive, archive.open("images.npy") as member:
            position = 0
            for row in rows:
                offset = self.start + row * size
                _skip(member, offset - position)
                yield np.frombuffer(member.read(size), np.uint8).reshape(self.shape[1:]).copy()
                position = offset + size


def open_npz(path: Path) -> Arrays:
    with _archive(path) as archive:
        images = _npz_images(path, archive)
        labels, tracks = (_stored(archive, name, images) for name in ("labels", "tracks"))
        return Arrays(images, labels, tracks, dict(_further(archive, len(images))))


def _further(archive: zipfile.ZipFile, count: int) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The other arrays that have one number or text for each image."""
    for file in archive.namelist():
        if file.endswith(".npy") and (name := file.removesuffix(".npy")) not in _KEYS:
            with archive.open(file) as member:
                shape, _, dtype = _header(member)
                if shape in ((count,), (count, 1)) and dtype.kind in "biufUS":
                    yield name, _as_texts(np.frombuffer(member.read(), dtype).reshape(count))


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


def _npz_images(path: Path, archive: zipfile.ZipFile) -> NpzImages:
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


def _stored(archive: zipfile.ZipFile, name: str, images: NpzImages) -> NDArray[Any] | None:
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
    return _as_column(values, f"{images.path}: {name}")
