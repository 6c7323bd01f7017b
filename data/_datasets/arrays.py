"""A data set that lies in memory: a mapping with the keys of an .npz file, whose images may differ in size."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.codes import MAX_PIXELS
from ...monitor._format.contents import Indices, Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.frame import is_picture
from .listing import Columns, number_tracks

KEYS = ("images", "labels", "tracks")
IN_MEMORY = Path("<arrays>")  # stands for a path in messages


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


def open_arrays(arrays: Mapping[str, Any]) -> tuple[ArrayImages, tuple[int | str, ...] | None, Indices | None, Columns]:
    """Returns the images, labels, tracks and further columns."""
    given = arrays.get("images")
    if given is None or not hasattr(given, "__len__") or not len(given):
        keys = ", ".join(map(repr, arrays)) or "no keys"
        raise InputError(f"the data ({keys}) has no list or array of 'images': give {{'images': ..., 'labels': ...}}")
    images = ArrayImages(given)
    next(images.read([0]))
    labels, tracks = (_per_image(arrays.get(name), name, len(images)) for name in ("labels", "tracks"))
    further = {str(name): _plain(arrays[name], len(images)) for name in arrays if name not in KEYS}
    columns = {name: as_texts(values) for name, values in further.items() if values is not None}
    return images, None if labels is None else tuple(labels.tolist()), as_tracks(tracks), columns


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
    return as_column(values, name)


def as_column(values: NDArray[Any], name: str) -> NDArray[Any]:
    """Converts an array to int64 or text. `name` stands for it in an error."""
    if values.dtype.kind in "US":
        return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    wrong = np.flatnonzero(integers != values)
    if wrong.size:
        raise InputError(f"{name}[{wrong[0]}] is {values[wrong[0]]}; store whole numbers that fit int64")
    return integers


def as_texts(values: Iterable[Any]) -> tuple[str, ...]:
    """Converts the values to the texts that a manifest would hold."""
    texts = (value.decode("utf-8", "replace") if isinstance(value, bytes) else value for value in values)
    return tuple("" if text is None else str(text) for text in texts)


def as_tracks(column: NDArray[Any] | None) -> Indices | None:
    return number_tracks(column.tolist()) if column is not None and column.dtype.kind == "U" else column
