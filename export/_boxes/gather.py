"""One pass over the frames to fit on, plain and augmented, which samples every candidate feature map at every box."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from ...data._messages import warn
from ...monitor._backend.loader import open_backend
from ...monitor._boxes.contents import APART, MAX_CANDIDATES, BoxFile
from ...monitor._boxes.decoding import box_finder, survivors
from ...monitor._boxes.judge import Maps, describe, describe_scene
from ...monitor._boxes.layout import Decoding
from ...monitor._boxes.overlap import overlaps, shared_areas
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Indices, Model, Pixels
from ...monitor._format.tensor import Tensor
from ...monitor._image.placement import in_frame, view_of
from ...monitor._image.prepare import filler
from .._calibration.bounds import numbered
from .._examples import FOLDS, Examples
from .._fitting.workers import in_parallel
from .judging import numbered_frames
from .matching import Matching, labels_of
from .probability import LOWEST, Scenes
from .table import ROW, BoxTable, Reservoir
from .truth import NO_MARKS, Objects, chances_by_model, compare

_GREY = (114, 114, 114)
_WEAKER = 0.25  # of the confidence threshold: the score is fitted on boxes down to this
_MOST_BOXES = 300  # of one frame


def _clipped(rows: Floats, view: Floats) -> Floats:
    near, far = rows[:, :2].clip(0, view[:2]), (rows[:, :2] + rows[:, 2:4]).clip(0, view[:2])
    return np.hstack([near, far - near])


def chosen(rows: Floats, labels: Indices, reported: int, view: Floats) -> Indices:
    """The first `reported` rows, which are the model's boxes, and the later ones that overlap none that is chosen."""
    boxes, groups = _clipped(rows, view), labels.astype(np.float64)
    is_taken = ((overlaps(boxes, boxes[:reported]) > APART) & (labels[:, None] == labels[:reported])).any(axis=1)
    free = reported + np.flatnonzero(~is_taken[reported:])
    return np.append(np.arange(reported), free[survivors(boxes[free], groups[free], APART)][:MAX_CANDIDATES])


def neighbours(rows: Floats, labels: Indices, reported: int, view: Floats) -> Floats:
    """For rows in the order of their confidence: the most that the model's earlier boxes overlap each, in four ways."""
    boxes = _clipped(rows, view)
    (iou, inside), rivals = shared_areas(boxes, boxes), np.tri(len(rows), k=-1) * (labels[:, None] == labels)
    ways = np.stack([iou, inside, inside.T, iou * rows[:, 4]]) * rivals
    return np.asarray(ways[..., :reported].max(axis=2, initial=0).T, np.float32)


def _recoloured(image: Image.Image, rng: Generator) -> Image.Image:
    """Faded colours, haze, another exposure and white balance, and a soft lens."""
    if rng.random() < 0.5:
        image = Image.blend(image, image.convert("L").convert("RGB"), rng.random())
    clear = rng.uniform(0.3, 0.9) if rng.random() < 0.6 else 1.0
    hazy = np.linspace(0, 1, 256) * clear + (1 - clear) * rng.uniform(0.35, 0.9)
    levels = 255 * hazy ** np.exp(rng.uniform(-0.4, 0.4)) * rng.uniform(0.9, 1.1, (3, 1))
    image = image.point(levels.clip(0, 255).astype(int).ravel().tolist())
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2))) if rng.random() < 0.3 else image


def augmented(frame: Pixels, objects: Objects, longest: int, rng: Generator) -> tuple[Pixels, Objects]:
    """Zoomed, stretched, shifted and perhaps mirrored. No side of the result is over `longest`."""
    size = np.array(frame.shape[1::-1])
    canvas = np.maximum(np.round(size * min(longest / size.max(), 1)), 1).astype(int)
    zoom = np.exp(rng.uniform(np.log(0.8), np.log(2.2)) + np.array([0, rng.uniform(-0.4, 0.1)]))
    shift = (rng.uniform((0, 0.2), (1, 0.8)) * (1 - zoom) * canvas).round().astype(int)
    scaled = np.maximum(np.round(zoom * canvas), 1).astype(int)
    near, far = np.maximum(shift, 0), np.minimum(shift + scaled, canvas)
    source = (np.concatenate([near - shift, far - shift]) * np.tile(size, 2) / np.tile(scaled, 2)).tolist()
    seen = Image.fromarray(frame).resize(tuple((far - near).tolist()), Image.Resampling.BILINEAR, tuple(source))
    image = Image.new("RGB", tuple(canvas.tolist()), _GREY)
    image.paste(_recoloured(seen, rng), tuple(near.tolist()))

    mirrored = rng.random() < 0.5

    def moved(boxes: Floats) -> Floats:
        low, high = (np.stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) * scaled / size + shift).clip(0, canvas)
        return np.column_stack([canvas[0] - high[:, 0] if mirrored else low[:, 0], low[:, 1], high - low]).astype("f4")

    marks = objects.marks and objects.marks._replace(boxes=moved(objects.marks.boxes))
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image
    return np.asarray(image), replace(objects, boxes=moved(objects.boxes), marks=marks)


class Binding(NamedTuple):
    """A detector, with all that it takes to run it and to compare its boxes with the labels."""

    path: Path
    model: Model
    decoding: Decoding
    ids: tuple[int, ...]
    matching: Matching

    @classmethod
    def of(cls, path: Path, contents: BoxFile) -> "Binding":
        return cls(path, contents.model, contents.rule.decoding, contents.knowledge.ids, Matching.of(contents.rule))


class Reading(NamedTuple):
    """What the detector makes of one frame. Its maps hold until the next."""

    boxes: Floats
    """Those of the classes that have a label, in the input's pixels. Any candidates follow the model's boxes."""
    labels: Indices
    maps: Maps
    view: Floats


class Sampler:
    def __init__(self, binding: Binding, maps: Sequence[Tensor], lowest: float = 1.0) -> None:
        """It also takes the candidates from the `lowest` confidence on."""
        path, model, decoding, _, _ = self._binding = binding
        outputs, self.input = [output.tensor for output in decoding.outputs], model.preprocessing.input
        self.backend = open_backend(path, self.input, model.batch, [*outputs, *maps])
        self._outputs, self.maps, self.confidence = len(outputs), maps, decoding.confidence
        self._fill = filler(model.preprocessing, self.backend.input)
        self._find = box_finder(decoding, *self.input.extent[1:], lowest=lowest)

    def view_of(self, frame: Pixels) -> Floats:
        return view_of(self._binding.model.preprocessing, *frame.shape[:2])

    def boxes(self, frame: Any) -> tuple[Floats, Indices, Floats] | None:
        """Gives the boxes and all candidates that have a label, those labels, and the view. None for bad input."""
        if self._fill(frame):
            return None
        self.backend.run()
        view = self.view_of(frame)
        boxes = np.vstack(self._find(self.backend.tensors[: self._outputs], view))
        labels = labels_of(boxes[:, 5], self._binding.ids, self._binding.matching.label_of)
        near, far = np.maximum(boxes[:, :2], view[2:4]), np.minimum(boxes[:, :2] + boxes[:, 2:4], view[4:6])
        usable = np.isfinite(boxes).all(axis=1) & ((boxes[:, 4] >= self.confidence) | (near < far).all(axis=1))
        kept = (labels != NO_CLASS) & usable
        return boxes[kept], labels[kept], view

    def read(self, frame: Any) -> Reading | None:
        """Gives None for a frame that is bad input."""
        if (found := self.boxes(frame)) is None:
            return None
        boxes, labels, view = found
        kept = chosen(boxes, labels, int((boxes[:, 4] >= self.confidence).sum()), view)[:_MOST_BOXES]
        return Reading(boxes[kept], labels[kept], Maps(self.maps, self.backend.tensors[self._outputs :]), view)

    def sample(self, reading: Reading, objects: Objects) -> tuple[NDArray[Any], Floats]:
        """Rows for the table, and their features."""
        boxes, labels, maps, view = reading
        rows = np.zeros(len(boxes), ROW)
        features, rows["terms"] = describe(boxes, maps, view)
        placed = in_frame(boxes, view)
        for name, values in compare(placed, labels, objects)._asdict().items():
            rows[name] = values
        rows["marked"] = (objects.marks or NO_MARKS).cover(placed, labels).any(axis=1)
        rows["label"], rows["confident"] = labels, boxes[:, 4] >= self.confidence
        rows["faint"], rows["chance"] = boxes[:, 4] < _WEAKER * self.confidence, rows["matched"]
        rows["neighbours"] = neighbours(boxes, labels, int(rows["confident"].sum()), view)
        # The fit also learns from loose boxes, as not right. Nobody knows that of those in a region.
        known = rows["right"] | ~rows["ignored"]
        if objects.by_model:  # then the probability learns from those too
            rows["chance"] = chances_by_model(placed, boxes[:, 4], labels, objects) * ~(
                rows["marked"] & rows["phantom"]
            )
            rows["faint"], rows["by_model"] = rows["faint"] | ~known, True
        known = (known | objects.by_model) & np.isfinite(rows["terms"]).all(axis=1)
        return rows[known], features[known]


def gather(binding: Binding, maps: Sequence[Tensor], frames: Examples) -> tuple[BoxTable, list[Scenes]]:
    """Each frame is seen as it is and once augmented. The scenes are those of each map, and of no augmented frame."""
    longest = max(binding.model.preprocessing.input.extent[1:])
    folds = numbered(frames.tracks, len(frames)) % FOLDS

    def work(sampler: Sampler, job: tuple[int, Any]) -> tuple[list[tuple[NDArray[Any], Floats]], list[Floats]]:
        (position, frame), objects = job, frames.labels[job[0]]
        if not (reading := sampler.read(frame)):
            return [], []
        samples, scene = [sampler.sample(reading, objects)], describe_scene(maps, reading.maps)
        frame, objects = augmented(frame, objects, longest, np.random.default_rng(frames.rows[position]))
        if reading := sampler.read(frame):
            samples.append(sampler.sample(reading, objects))
        return samples, scene

    reservoir, scenes = Reservoir([tensor.extent[0] for tensor in maps]), {}
    results = in_parallel(partial(Sampler, binding, maps, LOWEST), work, numbered_frames(frames, "fitting"))
    for position, (samples, scene) in enumerate(results):
        if samples:
            scenes[position] = scene
        for copy, (boxes, features) in enumerate(samples):
            boxes["fold"], boxes["augmented"] = folds[position], copy
            reservoir.add(boxes, features)
    if skipped := [position for position in range(len(frames)) if position not in scenes]:
        warn(f"{len(skipped):,} frames are left out as unreadable or blank, such as {frames.source(skipped[0])}")
    by_map = zip(*scenes.values(), strict=True)
    return reservoir.table(), [Scenes(np.array(means), folds[list(scenes)]) for means in by_map]
