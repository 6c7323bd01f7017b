"""Whole frames with their boxes, for detectors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.errors import InputError
from .._annotations.annotated import Annotated, Annotation
from .._images import Unreadable
from .boxes import list_frames
from .dataset import Data, Dataset, dataset_of, list_data


@dataclass(frozen=True, eq=False)
class Frames:
    images: Dataset  # one row for each frame, also for those with no box; its `columns` are the frames' fields
    boxes: tuple[tuple[Annotation, ...], ...]  # of each frame
    labels: tuple[str, ...]  # those that the files declare, in their order, and then the others that boxes have

    def __len__(self) -> int:
        return len(self.images)

    @property
    def drives(self) -> NDArray[np.int64] | None:
        return self.images.tracks

    def read(self, rows: Iterable[SupportsIndex] | None = None) -> Iterator[NDArray[np.uint8] | Unreadable]:
        return self.images.read(rows)


def open_frames(data: Data, track_pattern: str | None = None) -> Frames:
    """`track_pattern` finds a frame's drive in the name of its file."""
    annotated = list_data(data)
    if not isinstance(annotated, Annotated):
        raise InputError(f"{annotated.path} has no boxes: give frames with COCO, YOLO, VOC or CSV annotations")
    images = dataset_of(list_frames(annotated), track_pattern)
    boxes: list[list[Annotation]] = [[] for _ in annotated.frames]
    for annotation in annotated.annotations:
        if not annotation.label:
            raise InputError(f"a box in {images.source(annotation.frame)} has no label: give it one, or remove it")
        boxes[annotation.frame].append(annotation)
    labels = dict.fromkeys([*annotated.declared, *sorted({annotation.label for annotation in annotated.annotations})])
    return Frames(images, tuple(map(tuple, boxes)), tuple(labels))
