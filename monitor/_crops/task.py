"""A classifier's task: one verdict for each crop, from the logits and the taps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .._backend.base import Backend
from .._format.codes import BAD_INPUT, PACKED_HEAD
from .._format.preprocessing import shortened
from .._format.tensor import Tensor
from .._image.frame import emptiness
from .._jit.linear import NATIVE_TYPES
from .._task import Judge, Task
from .._verdict import FrameResult, Problem, Verdict
from . import section, validation
from .contents import CropFile, CropRule
from .plan import Plan, buffer_for
from .self_test import passes_self_tests
from .steps import JUDGE_ARRAYS
from .verdict import CropVerdict

_head_of = PACKED_HEAD.unpack_from
_allocate = object.__new__  # a verdict's constructor would add a tenth to a check


def _conformed(tensor: Tensor, given: Any) -> NDArray[Any]:
    """Whatever a runtime calls one frame's tensor, as flat raw values. Floats count as real values."""
    values = np.asarray(given)
    if tensor.single:  # judged as two logits, of which the first is 0
        if values.size != 1:
            raise ValueError(f"{tensor.name!r} has the shape {values.shape}, not (1,)")
        values = np.append(values.dtype.type(0 if values.dtype.kind == "f" else tensor.zero_point), values)
    tensor.require_shape(values)
    quantised = np.dtype(tensor.dtype).kind != "f"
    if values.dtype.kind not in "fiu":
        raise ValueError(f"{tensor.name!r} holds {values.dtype}, not numbers")
    if quantised and values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise ValueError(f"{tensor.name!r} holds NaN or infinity")
        return tensor.encode(values.ravel())
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow makes infinity, which the kernel rejects
        raw = values.astype(tensor.dtype if quantised else np.float32).ravel()
    if quantised and (raw != values.ravel()).any():
        raise ValueError(f"{tensor.name!r} holds values that are not {tensor.dtype}")
    return raw


class _Workspace(Plan):
    """The plan of one check at a time."""

    def __init__(self, contents: CropFile) -> None:
        self._tensors = contents.tensors
        self._buffers = [buffer_for(tensor) for tensor in contents.tensors]
        super().__init__(contents, self._buffers)
        # From a tuple of the logits and the taps to their record, which is empty unless they are plain arrays.
        self.judge_arrays: Callable[[tuple[Any, ...]], bytes] = self._bound(JUDGE_ARRAYS.function)

    def copy_in(self, arrays: Sequence[Any]) -> None:
        """Copies arrays of another type, shape or stride, which the kernel cannot read where they lie."""
        for tensor, buffer, given in zip(self._tensors, self._buffers, arrays, strict=True):
            buffer[:] = _conformed(tensor, given)


class CropTask(Task[CropRule]):
    kind, image, items, entry, whole_frames = "classifier", "crop", "crops", "Monitor.check", False
    options: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("class_order", "head", "score", "costs", "train", "degrade"), ""),
        **dict.fromkeys(("crops", "boxes", "ignore_ids", "track_rule"), ""),
        "max_risk": ", and use --false-reject",
        "budget": ", and give fewer maps with --tap",
        "model": ", since its log holds the embeddings",
    }
    tags = section.TAGS
    read, write = staticmethod(section.read), staticmethod(section.write)
    validate, _readable = staticmethod(validation.validate), staticmethod(_conformed)

    def __init__(self, contents: CropFile) -> None:
        super().__init__(contents)
        self._workspaces: list[_Workspace] = []  # a list, because taking and returning an item is atomic

    def guarantee(self) -> str:
        made, score = self.contents.calibration, self.contents.rule.score
        if score == "attributes":
            return "none: the attributes must match the prediction"
        if why := made.why_no_guarantee:
            return f"none: {why}"
        by_track = made.by_track and made.tracks
        if made.guarantee == "max-risk":
            claim = "accepted predictions are wrong" + (", with each track weighing the same" if by_track else "")
        elif by_track:
            claim = "a track's correct predictions are rejected, on average over tracks"
        else:
            claim = "correct predictions are rejected"
        words = f"at most {100 * made.bound:.3g}% of {claim}, at {made.confidence:.0%} confidence"
        return words if made.tracks else f"{words}, if the calibration crops are independent"

    def _facts(self) -> dict[str, Any]:
        knowledge, rule = self.contents.knowledge, self.contents.rule
        return {
            "classes": [{"id": knowledge.ids[row], "name": knowledge.names[row]} for row in rule.order],
            "logits": rule.logits.name,
            "taps": [{"name": t.tensor.name, "width": t.tensor.size, "features": t.width} for t in rule.taps],
            "weights": rule.autoencoder.weights.dtype.name,
            "adapted": bool(rule.fusion and rule.fusion.adaptation),
            "subjects": [subject.name for subject in knowledge.subjects],
            "offsets": {knowledge.names[row]: shortened(offset) for row, offset in enumerate(rule.offsets) if offset},
        }

    def _rows(self) -> list[tuple[str, str]]:
        contents, facts, made = self.contents, self._facts(), self.contents.calibration
        score = f"{contents.rule.score} and adapted" if facts["adapted"] else contents.rule.score
        basis = f"{made.tracks:,} tracks" if made.tracks else "no tracks, so assumed independent"
        expected = f"{made.reject_rate:.1%} of all crops of known classes are rejected, wrong predictions included"
        return [
            ("classes", f"{len(contents.rule.order):,}, described by {', '.join(contents.knowledge.groups)}"),
            *(("tap", "{name} ({features:,} features from {width:,} values)".format(**tap)) for tap in facts["taps"]),
            *([("subjects", ", ".join(map(repr, facts["subjects"])))] if facts["subjects"] else []),
            ("score", f"{score}, accepted up to {contents.threshold:.4g}"),
            *([("offsets", f"on the scores of {len(facts['offsets']):,} classes")] if facts["offsets"] else []),
            ("guarantee", self.guarantee()),
            ("calibration", f"{made.frames:,} crops ({basis})"),
            ("expected", f"{expected}; health compares with this"),
        ]

    def passes_self_tests(self) -> bool:
        return passes_self_tests(self.contents)

    def warm_up(self) -> None:
        self._workspaces.append(_Workspace(self.contents))

    def _wanted(self, names: str) -> str:
        return f"the logits and {len(self.taps)} more arrays ({names})"

    def check(self, arrays: tuple[Any, ...]) -> Verdict:
        """Judges one crop from a node's own logits and taps, whatever they are."""
        try:
            workspace = self._workspaces.pop()
        except IndexError:  # every workspace is in another thread's use
            workspace = _Workspace(self.contents)
        try:
            if not (record := workspace.judge_arrays(arrays)):
                self.require_count(arrays)
                try:
                    workspace.copy_in(arrays)
                except Exception as error:  # whatever the arrays are, or raise when they are read
                    return CropVerdict.unjudged(BAD_INPUT, self.contents.knowledge, Problem(str(error), in_model=True))
                record = workspace.judge()
            verdict = _allocate(CropVerdict)
            verdict._record, (verdict._reason, verdict._row) = record, _head_of(record)
            verdict._knowledge, verdict._problem = self.contents.knowledge, None
            return verdict
        finally:
            self._workspaces.append(workspace)

    def judge(self, crop: Any, *arrays: Any) -> Verdict:
        """Rejects an empty or blank crop, for which a model has an answer too, and checks any other."""
        if problem := emptiness(crop, self.image):
            return CropVerdict.unjudged(BAD_INPUT, self.contents.knowledge, Problem(problem))
        return self.check(arrays)

    @property
    def outputs(self) -> list[Tensor]:
        return [self.contents.model.output]

    def judge_for(self, backend: Backend) -> Judge:
        knowledge, buffers, copies = self.contents.knowledge, list(backend.batches), []
        for index, tensor in enumerate([*self.outputs, *self.contents.tensors]):
            # The kernel reads a copy of a tensor of another type, and of a single logit, which it needs behind a 0.
            if tensor.dtype not in NATIVE_TYPES or tensor.single:
                raw = buffers[index]
                buffers[index] = copy = buffer_for(tensor, len(raw)).reshape(len(raw), -1)
                copy[:, 0] = tensor.zero_point
                copies.append((copy[:, int(tensor.single) :], raw))
        judge_rows = Plan(self.contents, buffers[1:], buffers[0]).judge_rows

        def judge(crops: Sequence[Any]) -> FrameResult[Verdict]:
            count = len(crops)
            result: FrameResult[Verdict] = FrameResult()
            for copy, raw in copies:
                copy[:count] = raw[:count]
            for record in judge_rows(count):
                verdict = _allocate(CropVerdict)
                verdict._record, (verdict._reason, verdict._row) = record, _head_of(record)
                verdict._knowledge, verdict._problem = knowledge, None
                result.append(verdict)
            return result

        return judge

    def rejection(self, reason: int, problem: Problem) -> FrameResult[Verdict]:
        return FrameResult([CropVerdict.unjudged(reason, self.contents.knowledge, problem)])

    def for_log(
        self, result: FrameResult[Any], images: Sequence[Any], boxes: Sequence[Any], bgr: bool
    ) -> Iterator[tuple[Any, Any, None]]:
        return zip(images, boxes, repeat(None))
