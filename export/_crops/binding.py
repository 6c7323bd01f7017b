"""Binds a model to labelled images: its graph, its preprocessing and the order of its classes.

Where the data has a `prediction` column, the result is held to what the deployed node predicted.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data._datasets.dataset import Dataset
from ...data._messages import say, warn
from ...monitor._backend.loader import Backend, open_backend
from ...monitor._backend.model_file import model_digest
from ...monitor._format.contents import Indices, Model
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Preprocessing
from ...monitor._image.prepare import filler, shrunk
from .._examples import NO_ROW, Examples, Sample
from .._model.model import Graph, read_graph
from .._model.taps import SeveralHeadsError
from .._options import Options
from .._preprocessing.conventions import Overrides, class_order
from .._preprocessing.search import find_convention
from .._preprocessing.trials import KnownImages, Trials
from .fit.features import Extractor
from .labels import class_indices, label_groups
from .votes import agreement, search_pixels

_NAMED = 10  # images in the _mismatch_refusal
_KEPT = 32  # images for another search
_SEARCH_IMAGES = 600
_CLOSE_CALL_PIXELS = 120_000_000  # of the images that decide a close call. That is about 2,000 small crops.
_RETRIES = 2  # of the search, each with the images that the one before got wrong
_HEAD_LEAD = 0.2  # in the share of images whose label a head tells


class Mismatch(NamedTuple):
    source: str
    deployed: int
    """Like `ours`, a row of the knowledge base."""
    ours: int
    sample: Sample | None


def deployed_predictions(data: Examples, knowledge: Knowledge) -> Examples | None:
    """The images that have a prediction, labelled with it."""
    cells = data.dataset.column("prediction")
    if cells is None:
        return None
    try:
        predicted = class_indices(replace(data.dataset, labels=tuple(cell or "-1" for cell in cells)), knowledge)
    except InputError as error:
        raise InputError(f"in the column 'prediction', {error}") from None
    data = replace(data, labels=predicted[data.rows])
    if lacking := int((data.labels == NO_ROW).sum()):
        warn(f"{lacking:,} of {len(data):,} images of {data.dataset.path} have no class as their prediction to match")
    return data.where(data.labels != NO_ROW) if lacking < len(data) else None


def mismatches(backend: Backend, way: Preprocessing, order: Indices, deployed: Sequence[Examples]) -> list[Mismatch]:
    """The backend's first tensor is the model's output, and `order` gives each output's class."""
    fill, missed = filler(way, backend.input), list[Mismatch]()
    for data in deployed:
        for position, image in data.images("comparing predictions"):
            if fill(image):
                continue
            backend.run()
            if (ours := int(order[np.argmax(backend.tensors[0])])) != (theirs := int(data.labels[position])):
                sample = Sample(image, theirs) if len(missed) < _KEPT else None
                missed.append(Mismatch(data.source(position), theirs, ours, sample))
    return missed


def _mismatch_refusal(missed: Sequence[Mismatch], total: int, way: Preprocessing, knowledge: Knowledge) -> InputError:
    names = knowledge.names
    listed = [f"{m.source} (node {names[m.deployed]!r}, plausi {names[m.ours]!r})" for m in missed[:_NAMED]]
    listed += [f"and {len(missed) - _NAMED:,} more"] if len(missed) > _NAMED else []
    fix = "Check the function and the model" if way.function else "Give your node's own function with --preprocess"
    return InputError(
        f"{len(missed):,} of {total:,} predictions differ from the column 'prediction', even with the closest input "
        f"({way.in_words()}): {', '.join(listed)}. {fix}, or empty the cells that you know to be near ties"
    )


def open_graph(model: Path, size: tuple[int, int] | None, head: str | None = None, classes: int | None = None) -> Graph:
    graph = read_graph(model, size, head, classes)
    if not graph.input.size:
        raise InputError(f"{model} leaves the image's size free: give the one that it was trained at, as --size 32x32")
    return graph


def graph_for(model: Path, dataset: Dataset, classes: int | None, options: Options) -> Graph:
    """Opens the graph with the head that fits so many `classes`, or else the data's labels."""
    groups = label_groups(dataset)
    try:
        graph = open_graph(model, options.size, options.head, classes or int(groups.max()) + 1)
        # A name or a softmax is no evidence against another head of the same size, such as an auxiliary one.
        graphs = [graph, *(open_graph(model, options.size, name) for name in graph.twins if options.head is None)]
    except SeveralHeadsError as error:
        graphs = [open_graph(model, options.size, name) for name in error.names]
    graph = graphs[0]
    if len(graphs) > 1:
        data = Examples(dataset, np.arange(len(dataset)), groups, None)
        *_, (second, _), (best, index) = sorted(
            (agreement(model, g, data, options.overrides), i) for i, g in enumerate(graphs)
        )
        if best < second + _HEAD_LEAD:
            raise SeveralHeadsError(model, [g.heads[0] for g in graphs])
        graph = graphs[index]
    if len(graph.heads) > 1 and options.head is None:
        say(f"the output {graph.heads[0]!r} is taken for the class scores: --head chooses another")
    return graph


def _samples(parts: Sequence[Examples], most: int, most_pixels: int) -> list[Sample]:
    """Reads at most so many images of known classes in random order, and leaves out blank ones."""
    samples = list[Sample]()
    for left, part in zip(range(len(parts), 0, -1), parts, strict=True):
        read = part.where(part.labels != NO_ROW).some((most - len(samples)) // left).samples("reading")
        samples += [Sample(shrunk(s.image, most_pixels), s.label) for s in read if (s.image != s.image[0, 0]).any()]
    if not samples:
        path = parts[-1].dataset.path
        raise InputError(f"{path} has no readable image of a known class: check its files and labels")
    return [samples[i] for i in np.random.default_rng(0).permutation(len(samples))]


def bind_model(
    path: Path,
    graph: Graph,
    data: Examples,
    knowledge: Knowledge,
    overrides: Overrides,
    others: Sequence[Examples] = (),
    *,
    may_guess: bool = False,
) -> tuple[Extractor, Indices]:
    """Works out how the model wants its input, and which row of the knowledge base each output is.

    Where `data` or `others` hold the deployed node's predictions, the result gives every one of them. Work that
    makes no monitor `may_guess` between preprocessings that the data cannot tell apart.
    """
    if graph.output.size != len(knowledge.ids):
        or_head = ", or choose another output with --head" if len(graph.heads) > 1 else ""
        raise InputError(
            f"{path} has {graph.output.size:,} classes and the knowledge base has {len(knowledge.ids):,}: "
            f"give it one row for each of the model's outputs{or_head}"
        )
    base, digest = overrides.start(graph.input), model_digest(path, graph.external)
    deployed = [some for part in (data, *others) if (some := deployed_predictions(part, knowledge))]
    pixels, missed = search_pixels(graph.input), list[Mismatch]()
    samples = _samples([max(deployed, key=len) if deployed else data], _SEARCH_IMAGES, pixels)
    with closing(open_backend(path, graph.input, graph.batch, [graph.output, graph.logits])) as backend:

        def trials_on(samples: Sequence[Sample], exact: bool) -> Trials:
            evidence = KnownImages([s.image for s in samples], np.array([s.label for s in samples]), exact)
            return Trials(backend, base, graph.logits, evidence, knowledge)

        def more() -> Trials:
            """Held-out images count too, since conventions differ more on images that are new to the model."""
            most = max(_CLOSE_CALL_PIXELS // pixels, _SEARCH_IMAGES)
            return trials_on(_samples([*others, data], most, pixels), exact=False)

        for _ in range(1 + _RETRIES):
            samples = [miss.sample for miss in missed if miss.sample] + samples
            trials = trials_on(samples, exact=bool(deployed))
            found = find_convention(trials, graph.input, knowledge, overrides, None if may_guess else more)
            preprocessing, order = trials.preprocessing(found), class_order(found.class_order, knowledge)
            missed = mismatches(backend, preprocessing, order, deployed)
            if not missed or not trials.right(found).all():
                break
    if missed:
        raise _mismatch_refusal(missed, sum(map(len, deployed)), preprocessing, knowledge)
    if deployed:
        say(f"all {sum(map(len, deployed)):,} predictions of the deployed node are matched")
    model = Model(digest, graph.format, graph.external, graph.batch, preprocessing, graph.output)
    return Extractor(path, model, graph.logits), order
