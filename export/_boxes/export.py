"""The export of a detector from end to end: from a model and frames to a monitor's contents."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ...data._annotations.exif import WAY_OUT
from ...data._datasets.dataset import Frames
from ...data._messages import say, warn
from ...monitor._backend.model_file import model_digest
from ...monitor._boxes.contents import BoxFile, BoxRule, Label, Probability
from ...monitor._format.codes import MAX_TAPS, NO_CLASS
from ...monitor._format.contents import Calibration, Floats, Model, MonitorFile
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.tensor import Tensor
from .._examples import Examples
from .._fitting.linear import as_int8, linear
from .._model.model import leaves_size_free, probe_of
from .._options import Options
from .._settings import with_settings
from .._used import with_used
from .calibrate import uncalibrated, with_limits, with_self_tests
from .classes import read_classes
from .fit import fit_rule
from .gather import Binding, gather
from .graph import DetectorGraph, read_detector_graph
from .judging import Boxes, judge_frames
from .maps import candidate_maps, choose_maps, for_visibility, harmless_maps
from .matching import match_labels
from .probability import fit_probability
from .search import find_decoding, free_size, readings_of
from .sources import Parts, calibration_of, open_sources, parts_of, with_common_labels
from .table import BoxTable
from .teacher import overruled
from .visibility import learn_visibility

_MOST_TURNED = 200  # frames with an EXIF orientation, on which the model checks the labels
_FEWEST_PHANTOMS = 20


def _usable(table: BoxTable, maps: list[Tensor]) -> dict[int, Tensor]:
    """The maps that can be read at nearly every box. Where they cannot, their features become zeros."""
    shares = [np.isnan(features).any(axis=1).mean() for features in table.maps]
    for features in table.maps:
        np.nan_to_num(features, copy=False)
    if not (usable := {index: tensor for index, tensor in enumerate(maps) if shares[index] <= 1e-3}):
        raise InputError("every feature map holds NaN or only zeros at some boxes: name others with --tap")
    return usable


class Fitted(NamedTuple):
    contents: BoxFile
    rows: NDArray[Any]
    """The model's own boxes in the frames of the fit."""
    odds: Floats
    """Their log-odds, each from a network that was not trained on its drive."""
    held_out: Boxes
    """The boxes that set the limits."""


def _fitted(
    binding: Binding, knowledge: Knowledge, maps: list[Tensor], frames: Examples, options: Options, sight: int | None
) -> tuple[BoxFile, NDArray[Any], Floats]:
    """Gives the rule without limits, and the `rows` and `odds` of `Fitted`.

    With `sight`, the index of the tap that shows the scene, it keeps every map.
    """
    table, scenes = gather(binding, maps, frames)
    confident, labels = table.rows[table.rows["confident"]], binding.matching.names
    if not confident["right"].any():
        raise InputError("the model finds none of the labelled objects: check --match and --confidence")
    if (phantoms := int((table.rows["phantom"] & ~table.rows["faint"]).sum())) < _FEWEST_PHANTOMS:
        warn(f"the model makes only {phantoms} phantoms in these frames, so the monitor learns little: add frames")
    usable, input, chosen = _usable(table, maps), binding.model.preprocessing.input, list(range(len(maps)))
    if sight is None:
        ranked = for_visibility(usable, input)
        chosen = list(usable) if options.taps else choose_maps(table, usable, input, ranked[0])
        sight = min(chosen, key=ranked.index)
        say(f"{len(table.rows):,} boxes of the frames and their augmentations chose {len(chosen)} of {len(maps)} taps")
    features, every, taps = table.features(chosen), table.rows, [maps[index] for index in chosen]
    del table  # up to 560 MiB
    if (dropped := overruled(features, every)).any():
        say(f"the marks overrule the model's own labels of {dropped.sum():,} boxes that look like marked ones")
        features, every = features[~dropped], every[~dropped]
    strong = ~every["faint"]
    rows, centre = every[strong], features[strong].mean(axis=0)
    fit = fit_rule(features[strong], rows, len(labels), geometry=options.geometry)
    chance = fit_probability(
        features, every, len(labels), chosen.index(sight), scenes[sight], geometry=options.geometry
    )
    hidden = linear(*fit.hidden)
    if options.int8:
        hidden, chance = as_int8(hidden, centre), chance._replace(hidden=as_int8(chance.hidden, centre))
    rule = BoxRule(
        decoding=binding.decoding,
        tensors=tuple(taps),
        labels=tuple(map(Label, labels)),
        label_of=binding.matching.label_of,
        hidden=hidden,
        heads=linear(*fit.heads),
        odds=fit.odds,
        plain_odds=fit.plain_odds,
        self_tests=np.zeros((1, 7), np.float32),
        probability=chance,
        model_labelled=any(objects.by_model for objects in frames.labels),
    )
    probe = probe_of(binding.path, binding.model, taps, rule.first_tap)
    own = rows["confident"] & ~rows["augmented"]
    contents = MonitorFile(knowledge, binding.model, rule, 0.0, Calibration(), probe, options.extra)
    return contents, rows[own], fit.held_out[own]


def _turned(frames: Examples) -> Examples:
    return frames.where(np.array([objects.otherwise is not None for objects in frames.labels], np.bool_))


def fit_and_calibrate(
    binding: Binding, knowledge: Knowledge, maps: list[Tensor], parts: Parts, options: Options, sight: int | None = None
) -> Fitted:
    """Makes all of a monitor but its visibility. `sight` is for adapting, which keeps the taps and that one's role."""
    contents, rows, odds = _fitted(binding, knowledge, maps, parts.fitting, options, sight)
    contents = with_used(with_used(contents, "fit", parts.fitted), "calibration", parts.held)
    contents = with_settings(contents, {"marks": parts.fitting.dataset.is_from_a_review})
    if len(turned := _turned(parts.fitting)):
        judge_frames(binding.path, contents, turned.some(_MOST_TURNED))  # refuses labels that fit the other way round
    boxes, labels = judge_frames(binding.path, contents, parts.held_out), contents.rule.labels
    missing = uncalibrated(boxes, contents)
    if len(missing) == len(contents.rule.monitored):
        raise InputError(f"the model gets no calibration box of {parts.held_out.dataset.path} right: check its labels")
    for label in missing:
        warn(f"no calibration box of {labels[label].name!r} is right, so that label stays unmonitored: add frames")
    contents = contents.with_rule(label_of=tuple(NO_CLASS if own in missing else own for own in contents.rule.label_of))
    of_right = [odds[rows["right"] & (rows["label"] == label)] for label in range(len(labels))]
    boxes = boxes.where(~np.isin(boxes.label, missing))
    return Fitted(with_limits(contents, boxes, parts.held_out, options.request.rate, of_right), rows, odds, boxes)


def _bound(
    graph: DetectorGraph, knowledge: Knowledge, frames: Frames, others: Frames | None, options: Options
) -> tuple[Binding, Knowledge, list[Tensor], Parts]:
    """Works out how to run the model and how to read its boxes. Gives the candidates for taps too."""
    path, stride = graph.path, 0
    if options.size is None and leaves_size_free(path):
        size, stride = free_size(graph, frames.images)
        graph = read_detector_graph(path, size)
    readings, maps = readings_of(graph, knowledge, options), candidate_maps(path, graph.flow, options.taps)
    matching = match_labels(frames, knowledge, options, others)
    parts = parts_of(frames, others, matching)
    label_by_name = dict(zip(knowledge.names, matching.label_of, strict=True))
    evidence = parts.fully_labelled or parts.fitting
    try:
        setup, preprocessing = find_decoding(graph, readings, evidence, label_by_name, options.overrides)
    except InputError as error:
        if 2 * len(_turned(evidence)) <= len(evidence):
            raise
        raise InputError(f"{error}. Or the labels do not follow the photos' EXIF orientation: {WAY_OUT}") from None
    if preprocessing.geometry.fit == "letterbox":
        preprocessing = preprocessing._replace(geometry=preprocessing.geometry._replace(stride=stride))
    matching = matching._replace(label_of=setup.label_of(label_by_name))
    digest, output = model_digest(path, graph.external), setup.decoding.outputs[0].tensor
    model = Model(digest, graph.format, graph.external, graph.flow.batch, preprocessing, output._replace(varies=False))
    binding = Binding(path, model, setup.decoding, setup.knowledge.ids, matching)
    return binding, setup.knowledge, harmless_maps(path, graph.flow, setup.decoding, maps), parts


def fit_detector(
    graph: DetectorGraph, sources: Sequence[object], classes: str | Knowledge | None, options: Options
) -> BoxFile:
    """`classes` is what -k gives, or the knowledge base of an earlier monitor."""
    with open_sources(sources, options) as frames:
        options.require_marks(frames.images.is_from_a_review)
        if not (graph.layouts or options.decode or (options.size is None and leaves_size_free(graph.path))):
            raise graph.unknown_outputs()
        knowledge = read_classes(graph.path, classes)
        if len(options.taps) > MAX_TAPS:
            raise InputError(f"a monitor takes at most {MAX_TAPS} --tap, not {len(options.taps)}")
        binding, knowledge, maps, parts = _bound(graph, knowledge, frames, calibration_of(options), options)
        parts, matching = with_common_labels(parts.taught(binding, knowledge), binding.matching)
        contents = fit_and_calibrate(binding._replace(matching=matching), knowledge, maps, parts, options).contents
        binding, network = Binding.of(graph.path, contents), cast(Probability, contents.rule.probability)
        visibility = learn_visibility(binding, contents.tensors, network.tap, parts.fitting, parts.held_out)
    return with_self_tests(contents.with_rule(visibility=visibility))
