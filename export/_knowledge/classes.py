"""The classes of a model that has no knowledge base, from the labels of its data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...data._dataset import Dataset
from ...data._messages import progress, say
from ...data._table import fold, whole_number
from ...monitor._backend.loader import Backend, open_backend
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.limits import MAX_CLASSES
from ...monitor._image.prepare import RESIZES, Preprocessing
from .._fit.features import Indices, Sample
from .._fit.gram import Doubles
from .._graph.model import Graph
from .._labelled import Labelled, labelled
from .._labels import NO_CLASS_NAMES, labels_of
from .._preprocessing_search import SCALINGS, Convention, Overrides
from .sheet import MAX_ID, plain, text_problems

_FIRST_LOOK = 160  # images that every way of preparing them is tried on
_FIRST_LOOK_CLASSES = 20
_VOTERS = 40  # images of a class, at most
_ALL_VOTERS = 6000
_HABIT = 1.5  # votes for a name's place in sorted order, so that no single image can overturn it


def find_classes(model: Path, graph: Graph, dataset: Dataset, fixed: Overrides) -> Knowledge:
    """A knowledge base with no groups. Labels that are numbers are the ids; names get their output's index as id."""
    outputs = graph.output.size
    if not 2 <= outputs <= MAX_CLASSES:
        raise InputError(f"{model} has {outputs:,} outputs: give a classifier with 2 to {MAX_CLASSES:,} classes")
    counts = Counter(map(str, labels_of(dataset)))
    labels = [label for label in sorted(counts, key=lambda label: (-counts[label], label)) if whole_number(label) != -1]
    known = [label for label in labels if fold(label) not in NO_CLASS_NAMES]
    ids = {number for label in known if (number := whole_number(label)) is not None}
    if not known:
        raise InputError(f"{dataset.path} has no image of a known class: label each with its class's name or number")
    if all(whole_number(label) is not None for label in known):
        return _numbered(dataset, ids, outputs)
    # "unknown" is a class only if the model has an output to spare for it.
    spellings = known if len({fold(plain(label)) for label in known}) >= outputs else labels
    names = sorted({fold(plain(label)): label for label in reversed(spellings)}.values())  # each in its commonest
    if not outputs / 2 <= len(names) <= outputs:
        raise InputError(_miscounted(dataset, names, outputs))
    in_order = _classes(dataset, dict(enumerate(names)), len(names))
    if fixed.class_order and len(names) == outputs:
        return in_order
    places = _outputs_of(model, graph, labelled(dataset, in_order), fixed)
    classes = _classes(dataset, dict(zip(places.tolist(), in_order.names, strict=True)), outputs)
    if classes != in_order:
        say(f"by what the model predicts, its outputs are {_listed(list(classes.names))}")
    return classes


def _numbered(dataset: Dataset, ids: set[int], outputs: int) -> Knowledge:
    if not 0 <= min(ids) <= max(ids) <= MAX_ID:
        raise InputError(f"{dataset.path} has labels from {min(ids)} to {max(ids)}: use 0 to {MAX_ID}, or -1 for none")
    if len(ids) != outputs and max(ids) >= outputs:
        raise InputError(_miscounted(dataset, list(map(str, sorted(ids))), outputs))
    numbers = sorted(ids) if len(ids) == outputs else range(outputs)
    return _classes(dataset, {number: dataset.names.get(number, f"class {number}") for number in numbers}, 0)


def _classes(dataset: Dataset, names: Mapping[int, str], outputs: int) -> Knowledge:
    """Of the first `outputs` ids, those that have no name get a stand-in."""
    names = {number: f"class {number}" for number in range(outputs)} | {i: plain(name) for i, name in names.items()}
    for name, count in Counter(map(fold, names.values())).items():
        for problem in text_problems("a class's name", name):
            raise InputError(f"{dataset.path}: {problem}")
        if count > 1:
            raise InputError(f"{dataset.path}: {count} classes would be called {name!r}; give each its own name")
    ids = tuple(sorted(names))
    return Knowledge(ids, tuple(names[number] for number in ids), (), (), ((),) * len(ids))


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")


def _miscounted(dataset: Dataset, names: list[str], outputs: int) -> str:
    fix = "label images of no class -1" if len(names) > outputs else "add the others, or list them all with -k"
    return f"the model has {outputs:,} classes and {dataset.path} has {len(names):,} ({_listed(names)}): {fix}"


def _outputs_of(model: Path, graph: Graph, data: Labelled, fixed: Overrides) -> Indices:
    """Each class's output, by the votes of its images under the preprocessing that makes them agree best."""
    classes = int(data.labels.max()) + 1
    some = np.random.default_rng(0).permutation(classes)[:_FIRST_LOOK_CLASSES]
    few = data.where(np.isin(data.labels, some)).of_each_class(_FIRST_LOOK // len(some))
    shrink = Preprocessing(graph.input, fixed.resize or RESIZES[0]).resizer()
    images = [Sample(shrink(sample.image), sample.label) for sample in _readable(few)]
    habit = np.eye(classes, graph.output.size) * _HABIT * (classes == graph.output.size)

    def best(votes: Doubles) -> tuple[float, Indices]:
        rows, places = linear_sum_assignment(votes + habit, maximize=True)
        return float((votes + habit)[rows, places].sum()), places

    with closing(open_backend(model, graph.input, graph.batch, [graph.output])) as backend:
        ways = list(_ways(graph, fixed))
        merits = [best(_votes(backend, way, images, habit.shape))[0] for way in ways]
        # Exchanged channels may only exchange classes, so a less usual way has to be clearly better.
        way = next(way for way, merit in zip(ways, merits, strict=True) if merit >= max(merits) - 0.04 * len(few))
        voters = data.of_each_class(min(_VOTERS, max(_ALL_VOTERS // classes, 4)))
        return best(_votes(backend, way, _readable(voters), habit.shape))[1]


def _ways(graph: Graph, fixed: Overrides) -> Iterator[Preprocessing]:
    channels = ("grey",) if graph.input.extent[0] == 1 else (fixed.channels,) if fixed.channels else ("rgb", "bgr")
    for scaling, channel in product([fixed.scaling] if fixed.scaling else SCALINGS.values(), channels):
        yield Convention(channel, scaling, "id", fixed.resize or RESIZES[0]).preprocessing(graph.input)


def _readable(data: Labelled) -> Iterator[Sample]:
    """The export names the other images itself."""
    images = progress(data.dataset.read(data.rows), "matching classes", "image", len(data))
    for image, label in zip(images, data.labels.tolist(), strict=True):
        if not isinstance(image, InputError):
            yield Sample(image, label)


def _votes(backend: Backend, way: Preprocessing, samples: Iterable[Sample], shape: tuple[int, ...]) -> Doubles:
    """Classes x outputs."""
    fill, votes = way.filler(backend.input), np.zeros(shape)
    for sample in samples:
        if not fill(sample.image):
            backend.run()
            votes[sample.label, backend.tensors[0].argmax()] += 1
    return votes
