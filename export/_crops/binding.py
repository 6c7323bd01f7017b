"""Binds a model to labelled images: its graph, its preprocessing and the order of its classes."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ...data._datasets.dataset import Dataset
from ...data._messages import say
from ...monitor._backend.loader import open_backend
from ...monitor._backend.model_file import model_digest
from ...monitor._format.contents import Indices, Model
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._image.prepare import shrunk
from .._examples import NO_ROW, Examples, Sample
from .._model.heads import SeveralHeadsError
from .._model.model import Graph, read_graph
from .._options import Options
from .._preprocessing.conventions import Overrides, class_order
from .._preprocessing.search import find_convention
from .._preprocessing.trials import KnownImages, Trials
from .deployed import Mismatch, deployed_predictions, mismatches, refusal
from .fit.features import Extractor
from .labels import label_groups
from .votes import agreement, search_pixels

_SEARCH_IMAGES = 600
_RETRIES = 2  # of the search, each with the images that the one before got wrong
_HEAD_LEAD = 0.2  # in the share of images whose label a head tells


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
    except SeveralHeadsError as error:
        data = Examples(dataset, np.arange(len(dataset)), groups, None)
        graphs = [open_graph(model, options.size, name) for name in error.names]
        *_, (second, _), (best, index) = sorted(
            (agreement(model, g, data, options.overrides), i) for i, g in enumerate(graphs)
        )
        if best < second + _HEAD_LEAD:
            raise
        graph = graphs[index]
    if len(graph.heads) > 1 and options.head is None:
        say(f"the output {graph.heads[0]!r} is taken for the class scores: --head chooses another")
    return graph


def _samples(data: Examples, most_pixels: int) -> list[Sample]:
    """Reads some images in random order, and leaves out blank ones."""
    read = data.some(_SEARCH_IMAGES).samples("reading")
    samples = [Sample(shrunk(s.image, most_pixels), s.label) for s in read if (s.image != s.image[0, 0]).any()]
    if not samples:
        raise InputError(f"{data.dataset.path} has no readable image of a known class: check its files and labels")
    return [samples[i] for i in np.random.default_rng(0).permutation(len(samples))]


def bind_model(
    path: Path,
    graph: Graph,
    data: Examples,
    knowledge: Knowledge,
    overrides: Overrides,
    others: Sequence[Examples] = (),
) -> tuple[Extractor, Indices]:
    """Works out how the model wants its input, and which row of the knowledge base each output is.

    Where `data` or `others` hold the deployed node's predictions, the result gives every one of them.
    """
    if graph.output.size != len(knowledge.ids):
        or_head = ", or choose another output with --head" if len(graph.heads) > 1 else ""
        raise InputError(
            f"{path} has {graph.output.size:,} classes and the knowledge base has {len(knowledge.ids):,}: "
            f"give it one row for each of the model's outputs{or_head}"
        )
    base, digest = overrides.start(graph.input), model_digest(path, graph.external)
    deployed = [some for part in (data, *others) if (some := deployed_predictions(part, knowledge))]
    known = max(deployed, key=len) if deployed else data.where(data.labels != NO_ROW)
    samples, missed = _samples(known, search_pixels(graph.input)), list[Mismatch]()
    with closing(open_backend(path, graph.input, graph.batch, [graph.output, graph.logits])) as backend:
        for _ in range(1 + _RETRIES):
            samples = [miss.sample for miss in missed if miss.sample] + samples
            evidence = KnownImages([s.image for s in samples], np.array([s.label for s in samples]), bool(deployed))
            trials = Trials(backend, base, graph.logits, evidence, knowledge)
            found = find_convention(trials, graph.input, knowledge, overrides)
            preprocessing, order = trials.preprocessing(found), class_order(found.class_order, knowledge)
            missed = mismatches(backend, preprocessing, order, deployed)
            if not missed or not trials.right(found).all():
                break
    if missed:
        raise refusal(missed, sum(map(len, deployed)), preprocessing, knowledge)
    if deployed:
        say(f"all {sum(map(len, deployed)):,} predictions of the deployed node are matched")
    model = Model(digest, graph.format, graph.external, graph.batch, preprocessing, graph.output)
    return Extractor(path, model, graph.logits), order
