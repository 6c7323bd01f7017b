"""The export from end to end: from a model, labelled images and a knowledge base to a monitor's contents."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..data._dataset import open_dataset
from ..data._messages import say, warn
from ..monitor._backend.loader import open_backend
from ..monitor._backend.model_file import model_digest
from ..monitor._format.contents import Calibration, Contents, Floats, Linear, Model, Pooling
from ..monitor._format.errors import InputError
from ..monitor._format.knowledge import Knowledge
from ..monitor._format.limits import MAX_TAPS
from ..monitor._format.probe import probe_image, run_self_tests, sketch
from ..monitor._format.tensor import Tensor
from ..monitor._image.prepare import Preprocessing
from ._calibration.calibrate import Request, calibrate
from ._fit.autoencoder import solve_autoencoder
from ._fit.features import Extractor, Indices, Sample, pooled
from ._fit.fusion import candidates, fit_fusion, observe
from ._fit.gram import Gram
from ._fit.linear import as_int8, linear
from ._graph.model import Graph, read_graph
from ._knowledge.classes import find_classes
from ._knowledge.learn import learn_attributes
from ._knowledge.survey import survey
from ._labelled import Labelled, fingerprint, labelled, open_labelled
from ._labels import NO_CLASS
from ._preprocessing_search import Overrides, class_order, find_convention
from ._split import folds_of, hold_out, lone_classes

_SEARCH_IMAGES = 600
_KEPT_BYTES = 100 << 20  # of resized images, to make degraded copies from
_KEPT_IMAGES = 40_000
_SELF_TEST_SEEDS = (10, 20, 30, 40)


@dataclass(frozen=True)
class Options:
    score: str = "fused"
    calibration: Path | None = None
    request: Request = field(default_factory=Request)
    taps: Sequence[str] = ()
    overrides: Overrides = field(default_factory=Overrides)
    size: tuple[int, int] | None = None
    track_pattern: str | None = None
    int8: bool = True


def open_graph(model: Path, size: tuple[int, int] | None) -> Graph:
    graph = read_graph(model, size)
    if not graph.input.size:
        raise InputError(f"{model} leaves the image's size free: give the one that it was trained at, as --size 32x32")
    return graph


def _chosen_taps(graph: Graph, options: Options) -> list[Tensor]:
    """The autoencoder's tap, then the candidates for further opinions."""
    named = [graph.tap(name) for name in dict.fromkeys(options.taps)]
    if len(named) > (most := MAX_TAPS if options.score == "fused" else 1):
        raise InputError(f"--score {options.score} takes at most {most} --tap, not {len(named)}")
    if len(named) > 1:
        return named
    first = named[0] if named else graph.taps[0]
    others = [tap for tap in graph.taps if tap.name != first.name] if options.score == "fused" else []
    return [first, *candidates(others)]


def split(data: Labelled, request: Request) -> tuple[Labelled, Labelled]:
    """The images to fit on, and those to set the threshold with."""
    wanted = math.ceil(6 / request.rate)  # twice what a flawless classifier would need
    held = hold_out(data.labels, data.tracks, wanted)
    calibrating = (data.labels[held] != NO_CLASS).any()
    if not calibrating and data.tracks is not None:
        warn("each class has a single track, so the tracks are ignored")
        return split(replace(data, tracks=None), request)
    if not calibrating:
        raise InputError(f"{data.dataset.path} has one image a class, so none can be held out: add more")
    return data.where(~held), data.where(held)


def _some(data: Labelled, most: int) -> Labelled:
    return data.where(np.sort(np.random.default_rng(0).permutation(len(data))[:most]))


def bind_model(
    path: Path, graph: Graph, data: Labelled, knowledge: Knowledge, overrides: Overrides
) -> tuple[Extractor, Indices]:
    """Works out how the model wants its input, and which row of the knowledge base each output is."""
    if graph.output.size != len(knowledge.ids):
        raise InputError(
            f"{path} has {graph.output.size:,} classes and the knowledge base has {len(knowledge.ids):,}: "
            "give it one row for each of the model's outputs"
        )
    known, samples, room = _some(data.where(data.labels != NO_CLASS), _SEARCH_IMAGES), [], _KEPT_BYTES // _SEARCH_IMAGES
    shrink = Preprocessing(graph.input).resizer()
    for position, image in known.images("reading"):
        if (image != image[0, 0]).any():
            samples.append((shrink(image) if image.size > room else image, known.labels[position]))
    if not samples:
        raise InputError(f"{data.dataset.path} has no readable image of a known class: check its files and labels")
    images, labels = zip(*(samples[i] for i in np.random.default_rng(0).permutation(len(samples))), strict=True)
    with closing(open_backend(path, graph.input, graph.batch, [graph.output, graph.logits])) as backend:
        found = find_convention(backend, graph.input, graph.logits, images, np.array(labels), knowledge, overrides)
    digest, preprocessing = model_digest(path, graph.external), found.preprocessing(graph.input)
    model = Model(digest, graph.format, graph.external, graph.batch, preprocessing, graph.output)
    return Extractor(path, model, graph.logits), class_order(found.class_order, knowledge)


def _gather(
    extractor: Extractor, tap: Pooling, data: Labelled, knowledge: Knowledge, keep: int
) -> tuple[Gram, list[Sample], set[int]]:
    """One pass over the images. Also returns `keep` of them at the model's size, and fingerprints of some."""
    resize, folds = extractor.model.preprocessing.resizer(), folds_of(data.labels, data.tracks)
    kept_rows, marked_rows = (set(_some(data, most).rows.tolist()) for most in (keep, _KEPT_IMAGES))
    kept: list[Sample] = []
    marks: set[int] = set()

    def samples() -> Iterator[Sample]:
        for position, image in data.images("fitting"):
            row, label = data.rows[position], int(data.labels[position])
            if row in marked_rows:
                marks.add(fingerprint(image))
            if row in kept_rows:
                kept.append(Sample(resize(image), label, int(folds[position])))
            if label != NO_CLASS:
                yield Sample(image, label)

    gram = Gram(tap.width, len(knowledge.ids))
    for block in extractor.blocks(samples(), [tap]):
        gram.add(block.features[0], block.labels)
    if not gram.counts.sum():
        raise InputError(f"the tap {tap.tensor.name!r} is all zeros, or not finite, for every image: use another --tap")
    if missing := [name for name, count in zip(knowledge.names, gram.counts, strict=True) if not count]:
        listed = ", ".join(map(repr, missing[:5])) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
        warn(f"there are no images to fit of {listed}: such predictions will mostly be rejected")
    return gram, kept, marks


def _fit_autoencoder(gram: Gram, tap: Pooling, knowledge: Knowledge) -> Linear:
    if (alive := np.count_nonzero(gram.products.diagonal())) < knowledge.offsets[-1]:
        warn(
            f"the tap {tap.tensor.name!r} has {alive} live features for {knowledge.offsets[-1]} attribute values, "
            "so the distance is coarse"
        )
    return linear(solve_autoencoder(gram, knowledge.prototypes()).T)


def _probe(extractor: Extractor, taps: Sequence[Tensor]) -> Floats:
    preprocessing, tensors = extractor.model.preprocessing, [extractor.logits, *taps]
    with closing(open_backend(extractor.path, preprocessing.input, extractor.model.batch, tensors)) as backend:
        preprocessing.filler(backend.input)(probe_image(*preprocessing.input.extent[1:]))
        backend.run()
        return np.nan_to_num(sketch(tensors, backend.tensors))


def export(model: Path, data_path: Path, knowledge: Knowledge | None, options: Options) -> Contents:
    """Without `knowledge`, the classes come from the data and their attributes are learned."""
    graph = open_graph(model, options.size)
    taps = _chosen_taps(graph, options)
    dataset = open_dataset(data_path, options.track_pattern)
    knowledge = knowledge or find_classes(model, graph, dataset, options.overrides)
    data = labelled(dataset, knowledge)
    if options.calibration:
        fitting, held_out = data, open_labelled(options.calibration, knowledge, options.track_pattern)
    else:
        fitting, held_out = split(data, options.request)
    options.request.check(options.score, held_out)
    say(f"{len(fitting):,} images of {data.dataset.path} fit the monitor, and {len(held_out):,} others calibrate it")
    extractor, order = bind_model(model, graph, fitting, knowledge, options.overrides)
    if not knowledge.groups:
        knowledge = learn_attributes(knowledge, survey(extractor, graph.taps, fitting, order))
        say(f"learned {knowledge.offsets[-1]} attribute values: `plausi knowledge learn` writes such a file to edit")

    poolings, fusion, fused = [pooled(taps[0])], None, options.score == "fused"
    keep = min(_KEPT_IMAGES, max(_KEPT_BYTES // (3 * math.prod(graph.input.extent[1:])), 4 * len(order))) * fused
    gram, originals, marks = _gather(extractor, poolings[0], fitting, knowledge, keep)
    autoencoder = _fit_autoencoder(gram, poolings[0], knowledge)
    del gram  # up to 256 MiB
    scores = _probe(extractor, [])
    probabilities = bool(scores.min() >= 0 and abs(scores.sum() - 1) < 0.05)
    if fused:
        offered, table = observe(extractor, originals, taps, order, probabilities)
        lone = lone_classes(fitting.labels, fitting.tracks)
        chosen, fusion = fit_fusion(
            table, autoencoder, knowledge, lone, keep_every_tap=len(options.taps) > 1, int8=options.int8
        )
        poolings = [offered[tap] for tap in chosen]
    contents = Contents(
        knowledge=knowledge,
        model=extractor.model,
        logits=graph.logits,
        probabilities=probabilities,
        order=tuple(order.tolist()),
        taps=tuple(poolings),
        autoencoder=as_int8(autoencoder) if options.int8 else autoencoder,
        score=options.score,
        fusion=fusion,
        threshold=0.0,
        calibration=Calibration(),
        probe=_probe(extractor, [tap.tensor for tap in poolings]),
        self_tests=(),
    )
    contents = replace(contents, self_tests=run_self_tests(contents, _SELF_TEST_SEEDS))
    return calibrate(model, contents, held_out, options.request, marks)
