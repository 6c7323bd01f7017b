"""A detector's task: one verdict for each box of a frame, from the feature maps."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._backend.base import Backend
from .._format.codes import BAD_INPUT
from .._format.contents import Floats
from .._format.preprocessing import Function
from .._format.tensor import Tensor
from .._image.frame import Frame, emptiness, size_of, warm_up, why_no_frame
from .._image.placement import Surroundings, in_frame, view_of
from .._image.prepare import BatchFill
from .._task import Decoder, Judge, Task
from .._verdict import FrameResult, Problem
from . import section
from .contents import BoxFile, BoxRule
from .decoding import NO_ROWS, Found, finder_of, stacked, weak_ones, with_decoder
from .forms import PLAIN, BoxForm
from .judge import BoxJudge, Maps, all_rejected, readable, whole_view
from .trial import Trial
from .verdict import BoxVerdict, failed_frame

_NOT_FINITE = Problem("the model's feature maps hold NaN or infinity", in_model=True)
_OTHER_SIZE = (
    "for frames of %d x %d, the detector's own project would use an input of %dx%d. This monitor needs %dx%d, so the "
    "boxes may differ: export one with frames of this camera"
)


class FrameJudge:
    """Judges what a backend's latest run left. Its two stages are public so that the benchmark can time each."""

    def __init__(self, task: "BoxTask", backend: Backend) -> None:
        self._contents = contents = task.contents
        self._kernel = task.kernel
        self._tensors, self._count = backend.tensors, len(task.outputs)
        self.arrays = backend.tensors[self._count :]
        self._maps, network = Maps(contents.tensors, self.arrays), contents.rule.probability
        self._find = finder_of(contents, network.lowest if network else 1.0)
        self._view_of = lru_cache(64)(self._new_view)

    def _new_view(self, height: int, width: int) -> Floats:
        preprocessing = self._contents.model.preprocessing
        _, rows, columns = preprocessing.input.extent
        own = preprocessing.geometry.padded_size(max(rows, columns), height, width)
        if preprocessing.geometry.stride and own != (rows, columns):
            logging.getLogger("plausi").warning(_OTHER_SIZE, width, height, *own, rows, columns)
        return view_of(preprocessing, height, width)

    def decode(self, frame: Any) -> Found:
        return self._find(self._tensors[: self._count], self._view_of(*size_of(frame)))

    def check(self, found: Found, frame: Any) -> FrameResult[BoxVerdict]:
        maps = Maps(self._contents.tensors, self.arrays) if self._maps.copied else self._maps
        return self._kernel.frame(maps, found.boxes, self._view_of(*size_of(frame)), True, found.candidates)

    def __call__(self, frames: Sequence[Any]) -> FrameResult[BoxVerdict]:
        return self.check(self.decode(frames[0]), frames[0])


class BoxTask(Task[BoxRule]):
    kind, image, items, entry, whole_frames = "detector", "frame", "boxes", "Guard.boxes", True
    options: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("confidence", "nms_iou", "no_geometry"), ", or give --decode if it is a detector"),
        "decode": "",
        "topic": "",
    }
    tags = section.TAGS
    read, write = staticmethod(section.read), staticmethod(section.write)
    validate, _readable = staticmethod(section.validate), staticmethod(readable)

    def guarantee(self) -> str:
        rule, made = self.contents.rule, self.contents.calibration
        if why := made.why_no_guarantee:
            return f"none: {why}"
        labels = [rule.labels[own] for own in rule.monitored]
        bounds = ", ".join(f"{label.bound:.1%} for {label.name}" for label in labels if label.bound < 1) or "100%"
        lacking = "".join(f"; none for {label.name}" for label in labels if label.bound == 1)
        unit, sure = "drive" if made.tracks else "frame", f"each at {made.confidence:.0%} confidence"
        sure += "" if made.tracks else ", if the calibration frames are independent"
        return f"the share of rejected right boxes, on average over {unit}s, is at most {bounds}, {sure}{lacking}"

    @property
    def caveat(self) -> str | None:
        if self.contents.rule.model_labelled or self.contents.calibration.model_labelled:
            return "the monitor's labels came from the model, so it may miss errors that the model always makes"
        return None

    def _covered(self, label: int) -> list[str]:
        """The names of a label's classes."""
        classes = zip(self.contents.knowledge.names, self.contents.rule.label_of, strict=True)
        return [name for name, own in classes if own == label]

    def _facts(self) -> dict[str, Any]:
        rule, decoding, knowledge = self.contents.rule, self.contents.rule.decoding, self.contents.knowledge
        return {
            "task": self.kind,
            "decoding": {
                "family": decoding.family,
                "order": decoding.order,
                "in_pixels": decoding.in_pixels,
                "confidence": round(decoding.confidence, 6),
                "nms_iou": round(decoding.nms.iou, 6),
                "nms_groups": decoding.nms.groups,
            },
            "classes": [{"id": id, "name": name} for id, name in zip(knowledge.ids, knowledge.names, strict=True)],
            "labels": [rule.labels[own]._asdict() | {"classes": self._covered(own)} for own in rule.monitored],
            "model_labelled": rule.model_labelled,
            "geometry": rule.uses_geometry,
            "taps": [{"name": t.name, "width": t.size, "features": t.extent[0]} for t in rule.tensors],
            "weights": rule.hidden.weights.dtype.name,
            "probability": rule.probability
            and {
                "candidates_from": round(rule.probability.lowest, 6),
                "overlooked_from": round(rule.probability.least, 6),
            },
            "visibility": rule.visibility
            and {
                "tap": rule.tensors[rule.visibility.tap].name,
                "mean_error": round(rule.visibility.error, 3),
                "causes": rule.visibility.causes,
            },
        }

    def _rows(self) -> list[tuple[str, str]]:
        rule, made = self.contents.rule, self.contents.calibration
        evidence = "confidence, appearance, size and place" if rule.uses_geometry else "confidence and appearance"
        basis = f"{made.tracks:,} drives" if made.tracks else "no drives, so frames are assumed independent"
        measured = f"{made.frames:,} boxes ({basis}); {made.reject_rate:.1%} were rejected, phantoms included"
        return [
            ("output", rule.decoding.in_words()),
            *(("label", f"{rule.labels[own].name}: {', '.join(self._covered(own))}") for own in rule.monitored),
            *([("labels", self.caveat)] if self.caveat else []),
            *(("tap", "{} ({} channels, {} x {})".format(tensor.name, *tensor.extent)) for tensor in rule.tensors),
            ("score", f"from {evidence}; 0 at each label's own limit; accepted up to {self.contents.threshold:.4g}"),
            ("probability", self._probability_in_words()),
            ("visibility", self._visibility_in_words()),
            ("guarantee", self.guarantee()),
            *([("calibration", measured)] if made.frames else []),
        ]

    def _probability_in_words(self) -> str:
        if not (network := self.contents.rule.probability):
            return "not estimated, so it is the detector's confidence, and no box is overlooked: export again"
        return f"a candidate from confidence {network.lowest:.3g} is overlooked from probability {network.least:.3g}"

    def _visibility_in_words(self) -> str:
        if not (network := self.contents.rule.visibility):
            return "not estimated, so health notices only a picture with nothing in it"
        causes = ", ".join(network.causes) or "no cause"
        return f"mean error {network.error:.2f} on degraded calibration frames; health can name {causes}"

    @property
    def named_from(self) -> Floats | None:
        return self.contents.rule.visibility.named_from if self.contents.rule.visibility else None

    @cached_property
    def kernel(self) -> BoxJudge:
        return BoxJudge(self.contents)

    def passes_self_tests(self) -> bool:
        return self.kernel.passes_self_tests()

    def warm_up(self) -> None:
        warm_up()

    def _wanted(self, names: str) -> str:
        return f"{len(self.taps)} feature maps ({names})"

    def view(self, frame: Any) -> Floats:
        """The kernel's `view` of a frame, or of the whole input if that is no frame."""
        return self._view_of(*size_of(frame))

    @cached_property
    def _view_of(self) -> Callable[[int, int], Floats]:
        preprocessing = self.contents.model.preprocessing

        @lru_cache(64)
        def view(height: int, width: int) -> Floats:
            return view_of(preprocessing, height, width) if height and width else whole_view(preprocessing.input)

        return view

    def judge(
        self,
        frame: Any,
        found: tuple[Any, Any, Any],
        arrays: tuple[Any, ...],
        form: BoxForm = PLAIN,
        trial: Trial | None = None,
        candidates: tuple[Any, Any, Any] | None = None,
    ) -> FrameResult[BoxVerdict]:
        """Judges a node's own boxes, confidences and classes on its own maps, whatever they are."""
        try:
            rows = stacked(*found)
        except Exception as error:  # whatever the arrays are, or raise when they are read
            return failed_frame(BAD_INPUT, self.contents, Problem(str(error), in_model=True))
        self.require_count(arrays)
        result = self._judge_rows(frame, rows, candidates, arrays, form)
        result._boxes_in_input = form.box_space == "input"
        if trial and not result.problem:
            trial.add(rows, self.view(frame), partial(self.kernel.results, arrays))
        return result

    def _weak_ones(self, candidates: Any) -> Floats:
        network, deployed = self.contents.rule.probability, self.contents.rule.decoding.confidence
        return weak_ones(stacked(*candidates), network.lowest, deployed) if network else NO_ROWS

    def _judge_rows(
        self, frame: Any, rows: Floats, candidates: Any, arrays: tuple[Any, ...], form: BoxForm
    ) -> FrameResult[BoxVerdict]:
        def rejected(problem: Problem) -> FrameResult[BoxVerdict]:
            return all_rejected(form.in_pixels(rows, self.view(frame)), self.contents, problem)

        if problem := emptiness(frame, self.image):
            return rejected(Problem(problem))
        if form.box_space == "frame" and (problem := why_no_frame(frame)):
            return rejected(Problem(f"box_space='frame' needs frame=, and {problem}"))
        view = self.view(frame)
        try:
            weak = NO_ROWS if candidates is None else self._weak_ones(candidates)
        except Exception as error:  # whatever the arrays are, or raise when they are read
            return rejected(Problem(f"the candidates cannot be read: {error}", in_model=True))
        placed = rows if form == PLAIN else form.in_input(rows, view)
        weak = weak if form == PLAIN or weak is NO_ROWS else form.in_input(weak, view)
        try:
            result = self.kernel.frame(arrays, placed, view, form.box_space == "frame", weak)
        except Exception as error:  # whatever the arrays are, or raise when they are read
            return rejected(Problem(str(error), in_model=True))
        # The kernel reads the maps only under boxes, and a node's threshold lets no box with NaN through.
        if not len(rows) and not all(np.isfinite(np.asarray(array)).all() for array in arrays):
            return failed_frame(BAD_INPUT, self.contents, _NOT_FINITE)
        return result

    def with_functions(self, preprocess: Function | None, decode: Decoder | None = None) -> BoxFile:
        return with_decoder(super().with_functions(preprocess, decode), decode)

    @property
    def outputs(self) -> list[Tensor]:
        return [output.tensor for output in self.contents.rule.decoding.outputs]

    def filler(self, inputs: NDArray[Any], bgr: bool) -> BatchFill:
        """It takes a `Frame` too."""
        fill, order = super().filler(inputs, bgr), -1 if bgr else 1
        return lambda frames: fill([frames[0].cut()[..., ::order]] if isinstance(frames[0], Frame) else frames)

    def judge_for(self, backend: Backend) -> Judge:
        """A detector runs on one frame at a time."""
        return FrameJudge(self, backend)

    def rejection(self, reason: int, problem: Problem) -> FrameResult[BoxVerdict]:
        return failed_frame(reason, self.contents, problem)

    def for_log(
        self, result: FrameResult[BoxVerdict], images: Sequence[Any], boxes: Sequence[Any], bgr: bool
    ) -> Iterator[tuple[Any, Any, str | None]]:
        """The boxes are in the frame's pixels wherever the frame is known."""
        (frame,), found = images, [verdict.box for verdict in result]
        if not all(size := size_of(frame)):
            return ((None, box, box and ("input" if result._boxes_in_input else "frame")) for box in found)
        if result._boxes_in_input:
            given = np.array([box or (0, 0, 0, 0) for box in found], np.float32)
            with np.errstate(over="ignore"):
                placed = in_frame(given, view_of(self.contents.model.preprocessing, *size)).tolist()
            found = [box and tuple(moved) for box, moved in zip(found, placed, strict=True)]
        return ((box and Surroundings(frame, box, bgr), box, box and "frame") for box in found)
