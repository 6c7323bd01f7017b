"""Which of a model's outputs the images of each label go to, before it is known which output is which class."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...data._messages import progress
from ...monitor._backend.loader import Backend, open_backend
from ...monitor._format.contents import Doubles
from ...monitor._format.preprocessing import Geometry, Preprocessing
from ...monitor._format.tensor import Tensor
from ...monitor._image.prepare import Unreadable, filler, shrunk
from .._examples import Examples, Sample
from .._model.model import Graph
from .._preprocessing.conventions import Convention, Overrides, geometries_for, usual_conventions

_FIRST_LOOK = 160  # images that every way of preparing them is tried on
_FIRST_LOOK_CLASSES = 20
_VOTERS = 40  # images of a class, at most
_ALL_VOTERS = 6000
_SEARCH_PIXELS = 240 * 240


def search_pixels(input: Tensor) -> int:
    """The most that a search keeps of one image, which bounds its memory."""
    return max(_SEARCH_PIXELS, 2 * math.prod(input.extent[1:]))


def count_votes(model: Path, graph: Graph, data: Examples, fixed: Overrides) -> Doubles:
    """Labels x outputs, under the preprocessing that sends each label's images most clearly to an output of its own."""
    shape, present = (int(data.labels.max()) + 1, graph.output.size), np.unique(data.labels[data.labels >= 0])
    some = np.random.default_rng(0).permutation(present)[:_FIRST_LOOK_CLASSES]
    few = data.where(np.isin(data.labels, some)).of_each_class(_FIRST_LOOK // max(len(some), 1))
    samples = [Sample(shrunk(image, search_pixels(graph.input)), label) for image, label, _ in _readable(few)]
    way = fixed.start(graph.input)
    with closing(open_backend(model, graph.input, graph.batch, [graph.output])) as backend:

        def best(conventions: Sequence[Convention]) -> Convention:
            merits = [_matched(_votes(backend, c.preprocessing(graph.input), samples, shape)) for c in conventions]
            # Exchanged channels may only exchange classes, so a less usual way has to be clearly better.
            return next(c for c, merit in zip(conventions, merits, strict=True) if merit >= max(merits) - 0.04)

        if samples and not way.function:
            found = best(fixed.allowed(usual_conventions(graph.input, ["id"], [Geometry()])))
            geometries = geometries_for(graph.input, [sample.image for sample in samples])
            found = best(fixed.allowed(found._replace(geometry=geometry) for geometry in geometries))
            way = found.preprocessing(graph.input)
        voters = data.of_each_class(min(_VOTERS, max(_ALL_VOTERS // max(len(present), 1), 4)))
        return _votes(backend, way, _readable(voters), shape)


def agreement(model: Path, graph: Graph, data: Examples, fixed: Overrides) -> float:
    """The share of images whose label the model tells, if each label may take the output that suits it."""
    return _matched(count_votes(model, graph, data, fixed))


def _matched(votes: Doubles) -> float:
    return float(votes[linear_sum_assignment(votes, maximize=True)].sum() / max(votes.sum(), 1))


def _readable(data: Examples) -> Iterator[Sample]:
    """The export names the other images itself."""
    images = progress(data.dataset.read(data.rows), "matching classes", "image", len(data))
    for image, label in zip(images, data.labels.tolist(), strict=True):
        if not isinstance(image, Unreadable):
            yield Sample(image, label)


def _votes(backend: Backend, way: Preprocessing, samples: Iterable[Sample], shape: tuple[int, int]) -> Doubles:
    fill, votes = filler(way, backend.input), np.zeros(shape)
    for sample in samples:
        if not fill(sample.image):
            backend.run()
            votes[sample.label, backend.tensors[0].argmax()] += 1
    return votes
