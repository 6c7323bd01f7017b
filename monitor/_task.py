"""`Task`: all that differs between watching a classifier and watching a detector. It is chosen once, at load."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Protocol

import numpy as np
from numpy.typing import NDArray

from ._backend.base import Backend
from ._format.contents import AnyRule, Floats, MonitorFile
from ._format.errors import InputError
from ._format.fields import VERSION, Sections, Writer
from ._format.preprocessing import Function, shortened
from ._format.probe import differing_tensor
from ._format.tensor import Tensor
from ._image.function import bound
from ._image.prepare import BatchFill, batch_filler
from ._verdict import FrameResult, Problem

Judge = Callable[[Sequence[Any]], FrameResult[Any]]  # from the images that the model has just run on to its verdicts
Decoder = Callable[..., Any]  # the user's own decoding of a detector's outputs


class Task(ABC, Generic[AnyRule]):
    """Making one loads no kernel. Any number of threads may use it."""

    kind: ClassVar[str]
    """`classifier` or `detector`."""
    image: ClassVar[str]
    """What the model runs on: `crop` or `frame`."""
    items: ClassVar[str]
    """What gets the verdicts: `crops` or `boxes`."""
    entry: ClassVar[str]
    """The method that takes the tensors from a node."""
    whole_frames: ClassVar[bool]
    """Whether the model runs on every whole frame, and not on boxes that are cut from it."""
    options: ClassVar[Mapping[str, str]]
    """The keywords and flags that no other kind of model takes, each with any advice for one who gave it in vain."""
    tags: ClassVar[tuple[bytes, ...]]
    """The sections that its file may have, in their order."""

    def __init__(self, contents: MonitorFile[AnyRule]) -> None:
        self.contents = contents

    @property
    def named_from(self) -> Floats | None:
        """The chance from which health may name each cause of a low visibility. None where there is no estimate."""
        return None

    @property
    def caveat(self) -> str | None:
        """What every report on this monitor must say of it."""
        return None

    @classmethod
    def given_options(cls, options: Mapping[str, object]) -> list[str]:
        """The names of its own among `options`. One that was not given is None or False."""
        given = (name for name, value in options.items() if value is not None and value is not False)
        return [name for name in given if name in cls.options]

    # The file

    @staticmethod
    @abstractmethod
    def read(sections: Sections) -> MonitorFile[AnyRule]: ...

    @staticmethod
    @abstractmethod
    def write(out: Mapping[bytes, Writer], contents: MonitorFile[AnyRule], /) -> None: ...

    @staticmethod
    @abstractmethod
    def validate(contents: MonitorFile[AnyRule], name: str) -> None: ...

    @abstractmethod
    def guarantee(self) -> str:
        """What the threshold promises, for a person."""

    @abstractmethod
    def _facts(self) -> dict[str, Any]: ...

    @abstractmethod
    def _rows(self) -> list[tuple[str, str]]: ...

    def summary(self) -> dict[str, Any]:
        """What the monitor is, for JSON."""
        model, knowledge, made = self.contents.model, self.contents.knowledge, self.contents.calibration
        figures = {name: shortened(v) if isinstance(v, float) else v for name, v in made._asdict().items()}
        return {
            "format_version": VERSION,
            "model": {"format": model.format, "sha256": model.digest.hex()},
            "input": model.preprocessing.facts(),
            "attributes": dict(zip(knowledge.groups, map(list, knowledge.values), strict=True)),
            **self._facts(),
            "score": self.contents.rule.score,
            "threshold": self.contents.threshold,
            "calibration": {
                "promise": figures.pop("guarantee"),
                **figures,
                "frames_assumed_independent": not made.tracks,
            },
        }

    def summary_lines(self) -> list[str]:
        model = self.contents.model
        rows = [
            ("model", f"{model.format}, SHA-256 {model.digest.hex()[:12]}"),
            ("input", model.preprocessing.in_words()),
        ]
        return [f"{name:<12}{text}" for name, text in rows + self._rows()]

    # Tensors from a node's own session

    @abstractmethod
    def passes_self_tests(self) -> bool: ...

    @abstractmethod
    def warm_up(self) -> None:
        """Loads what judging a node's own tensors needs, so that no frame has to."""

    @abstractmethod
    def _wanted(self, names: str) -> str:
        """Words for the tensors that a node must give, where `names` lists the taps."""

    @staticmethod
    @abstractmethod
    def _readable(tensor: Tensor, given: Any) -> NDArray[Any]:
        """One frame's values as the kernel reads them. Raises ValueError if they are not this tensor's."""

    @property
    def taps(self) -> tuple[Tensor, ...]:
        return self.contents.tensors[self.contents.rule.first_tap :]

    def require_count(self, arrays: Sequence[Any]) -> None:
        if len(arrays) != len(self.contents.tensors):
            wanted = self._wanted(", ".join(repr(tap.name) for tap in self.taps))
            raise TypeError(f"this monitor takes {wanted}: give {len(self.contents.tensors)} arrays, not {len(arrays)}")

    def verify(self, arrays: Sequence[Any]) -> None:
        """Raises InputError unless these are what the monitor's own model makes of the probe."""
        self.require_count(arrays)
        batch, advice = self.contents.model.batch, f"pass {self._wanted('those that `taps` lists')}"
        try:
            firsts = [array[0] if array.shape[:1] == (batch,) else array for array in map(np.asarray, arrays)]
            readable = list(map(self._readable, self.contents.tensors, firsts))
        except ValueError as error:
            raise InputError(f"{error}: {advice}") from None
        if tensor := differing_tensor(self.contents, readable):
            raise InputError(
                f"{tensor.name!r} differs from what the monitor's model makes of the probe: "
                f"run that model, and {advice} in that order and layout"
            )

    # A session of plausi's own

    def with_functions(self, preprocess: Function | None, decode: Decoder | None = None) -> MonitorFile[AnyRule]:
        """The contents with the user's own functions. Raises InputError if one is wrong or lacking."""
        model = self.contents.model
        return replace(self.contents, model=model._replace(preprocessing=bound(model.preprocessing, preprocess)))

    @property
    @abstractmethod
    def outputs(self) -> list[Tensor]:
        """The model's own outputs. A session fetches them before the rule's tensors."""

    def filler(self, inputs: NDArray[Any], bgr: bool) -> BatchFill:
        return batch_filler(self.contents.model.preprocessing, inputs, bgr, self.image)

    @abstractmethod
    def judge_for(self, backend: Backend) -> Judge:
        """Gives a function that judges what the backend's latest run made of some images."""

    @abstractmethod
    def rejection(self, reason: int, problem: Problem) -> FrameResult[Any]:
        """The result for an image that never reached the kernel."""

    @abstractmethod
    def for_log(
        self, result: FrameResult[Any], images: Sequence[Any], boxes: Sequence[Any], bgr: bool
    ) -> Iterator[tuple[Any, Any, str | None]]:
        """Gives each verdict's picture, its box, and the space that the box is in where plausi knows it."""


class Loaded(Protocol):
    """A `Monitor`, as the folders below it know one."""

    _bytes: bytes
    _task: Task[Any]
