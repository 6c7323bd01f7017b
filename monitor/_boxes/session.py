"""A detector, its preprocessing, its decoding and its monitor, wired together through fixed buffers."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .._backend.base import refusing
from .._backend.loader import Provider, open_backend
from .._format.codes import BAD_INPUT, FAULT
from .._format.contents import Doubles, Floats
from .._image.frame import Frame, warm_up
from .._image.placement import view_of
from .._image.prepare import filler
from .._session import checked_model, failure, require_same_probe
from .contents import Decoder, DetectorContents
from .decoding import box_finder, with_decoder
from .judge import BoxJudge, Maps, describe, differing_map, verdicts_of
from .verdict import BoxVerdict, unjudged_frame


class DetectorSession:
    """Called with a frame, it gives a verdict for each box. One thread at a time.

    The four stages, `fill`, `backend.run`, `decode` and `check`, are public so that the benchmark can time each.
    """

    def __init__(
        self,
        path: Path,
        contents: DetectorContents,
        *,
        frames_are_bgr: bool = False,
        decode: Decoder | None = None,
        threads: int = 1,
        providers: Sequence[Provider] | None = None,
        delegates: Sequence[object] | None = None,
    ) -> None:
        self._contents = contents = with_decoder(contents, decode)
        model, outputs = contents.model, [output.tensor for output in contents.decoding.outputs]
        preprocessing, file = model.preprocessing, checked_model(path, model)
        self.backend = open_backend(
            file,
            preprocessing.input,
            model.batch,
            [*outputs, *contents.tensors],
            threads=threads,
            providers=providers,
            delegates=delegates,
        )
        self._outputs, self._arrays = self.backend.tensors[: len(outputs)], self.backend.tensors[len(outputs) :]
        self._fill, self._bgr = filler(preprocessing, self.backend.input, frames_are_bgr), frames_are_bgr
        size = preprocessing.input.extent[1:]
        self._find = box_finder(contents.decoding, *size, contents.knowledge.ids, contents.label_of)
        self._judge, self._maps = BoxJudge(contents), Maps(contents.tensors, self._arrays)
        self._view_of = lru_cache(64)(lambda shape: view_of(preprocessing, *shape))
        self.view = self._view_of(size)
        require_same_probe(path, self.backend, preprocessing, lambda: differing_map(contents, self._arrays))
        # So that the first frame is as quick as the rest.
        with refusing(path, "the decoding"):
            self.check(self.decode())
        warm_up()

    def fill(self, frame: Any) -> str | None:
        """Writes the frame into the model's input, or else returns what is wrong with it."""
        pixels = frame.cut()[..., :: -1 if self._bgr else 1] if isinstance(frame, Frame) else frame
        if problem := self._fill(pixels):
            return problem.replace("the crop", "the frame")
        self.view = self._view_of(pixels.shape[:2])
        return None

    def decode(self) -> Floats:
        return self._find(self._outputs)

    def check(self, rows: Floats) -> list[BoxVerdict]:
        maps = Maps(self._contents.tensors, self._arrays) if self._maps.copied else self._maps
        return verdicts_of(self._judge.results(rows, maps, self.view), self._contents)

    def plain_odds(self) -> Doubles:
        """For each box of the latest frame, the log-odds without the feature maps. The evaluation compares with it."""
        contents, rows = self._contents, self.decode()
        _, terms = describe(rows, self._maps, self.view)
        labels = np.take(contents.label_of, np.searchsorted(contents.knowledge.ids, rows[:, 5]), mode="clip")
        return np.asarray((terms * contents.plain_odds.take(labels, axis=0, mode="clip")).sum(axis=1), np.float64)

    def __call__(self, frame: Any) -> list[BoxVerdict]:
        try:
            if problem := self.fill(frame):
                return [unjudged_frame(BAD_INPUT, self._contents, problem)]
            self.backend.run()
            return self.check(self.decode())
        except Exception as error:
            return [unjudged_frame(FAULT, self._contents, failure(error))]
