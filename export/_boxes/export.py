"""The export of a detector from end to end: from a model and frames with boxes to a monitor's contents."""

from dataclasses import replace

import numpy as np

from ...data._annotations.exif import WAY_OUT
from ...data._messages import say, warn
from ...monitor._backend.model_file import model_digest
from ...monitor._boxes.contents import BoxFile, BoxRule, Label
from ...monitor._format.codes import MAX_TAPS, NO_CLASS
from ...monitor._format.contents import Calibration, Floats, Indices, Model, MonitorFile
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.tensor import Tensor
from .._examples import Examples, split
from .._fitting.linear import as_int8, linear
from .._held_out import beside_the_fit, fingerprints_of
from .._model.model import leaves_size_free
from .._model.tapped import probe_of
from .._options import Options
from .._used import with_used
from .calibrate import uncalibrated, with_limits, with_self_tests
from .classes import read_classes
from .fit import fit_rule
from .gather import Binding, gather
from .graph import DetectorGraph, read_detector_graph
from .judging import frames_at, judge_frames
from .maps import candidate_maps, for_visibility, harmless_maps
from .matching import match_labels
from .probability import Scenes, fit_probability
from .readings import free_size, readings_of
from .search import find_decoding
from .selection import choose_maps
from .table import BoxTable
from .visibility import learn_visibility

_MOST_FRAMES = 3000  # to fit on
_HELD_OUT = 0.3  # of the drives
_STRETCHES = 10  # stand in for drives, where those are too few
_MOST_TURNED = 200  # frames with an EXIF orientation, on which the model checks the labels
_FEWEST_PHANTOMS = 20


def _held_out(frames: Examples) -> Indices:
    drives = int(frames.units.max()) + 1
    return np.random.default_rng(0).permutation(drives)[: max(round(_HELD_OUT * drives), 1)]


def _split(frames: Examples, calibration: Examples | None) -> tuple[Examples, Examples]:
    stretches = np.arange(len(frames)) * _STRETCHES // len(frames)
    if calibration is None and frames.tracks is not None and frames.units.max() < 2:
        doubt = f"{frames.dataset.path} has under three drives, so parts of one fit and calibrate: give --calibration"
        frames = replace(frames, tracks=stretches, doubt=doubt)
    elif calibration is not None and frames.units.max() < 1:  # the fit's folds need several
        frames = replace(frames, tracks=stretches)
    fitting, held_out = split(frames, calibration, _held_out)
    if len(np.unique(fitting.units)) < 2:
        raise InputError(f"{frames.dataset.path} has too few frames: the fit needs two, and the calibration a third")
    fitting = fitting.some(_MOST_FRAMES)
    say(f"{len(fitting):,} frames of {frames.dataset.path} fit the monitor, and {len(held_out):,} others calibrate it")
    return fitting, held_out


def _usable(table: BoxTable, maps: list[Tensor]) -> dict[int, Tensor]:
    """The maps that can be read at nearly every box. Where they cannot, their features become zeros."""
    shares = [np.isnan(features).any(axis=1).mean() for features in table.maps]
    for features in table.maps:
        np.nan_to_num(features, copy=False)
    if not (usable := {index: tensor for index, tensor in enumerate(maps) if shares[index] <= 1e-3}):
        raise InputError("every feature map holds NaN or only zeros at some boxes: name others with --tap")
    return usable


def _fitted(
    binding: Binding, knowledge: Knowledge, maps: list[Tensor], table: BoxTable, scenes: list[Scenes], options: Options
) -> tuple[BoxFile, list[Floats], int]:
    """Gives the rule without limits, the cross-validated log-odds of each label's right boxes, and visibility's tap."""
    confident, labels = table.rows[table.rows["confident"]], binding.matching.names
    if not confident["right"].any():
        raise InputError("the model finds none of the labelled objects: check --match and --confidence")
    if (phantoms := int((table.rows["phantom"] & ~table.rows["faint"]).sum())) < _FEWEST_PHANTOMS:
        warn(f"the model makes only {phantoms} phantoms in these frames, so the monitor learns little: add frames")
    usable, input = _usable(table, maps), binding.model.preprocessing.input
    ranked = for_visibility(usable, input)
    chosen = list(usable) if options.taps else choose_maps(table, usable, input, ranked[0])
    say(f"{len(table.rows):,} boxes of the frames and their augmentations chose {len(chosen)} of {len(maps)} taps")
    features, taps = table.features(chosen), [maps[index] for index in chosen]
    sight, strong = min(chosen, key=ranked.index), ~table.rows["faint"]
    rows, centre = table.rows[strong], features[strong].mean(axis=0)
    fit = fit_rule(features[strong], rows, len(labels), geometry=options.geometry)
    chance = fit_probability(
        features, table.rows, len(labels), chosen.index(sight), scenes[sight], geometry=options.geometry
    )
    hidden = linear(*fit.hidden)
    if options.int8:
        hidden, chance = as_int8(hidden, centre), chance._replace(hidden=as_int8(chance.hidden, centre))
    real = rows["right"] & rows["confident"] & ~rows["augmented"]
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
    )
    probe = probe_of(binding.path, binding.model, taps, rule.first_tap)
    contents = MonitorFile(knowledge, binding.model, rule, 0.0, Calibration(), probe)
    odds = [fit.held_out[real & (rows["label"] == label)] for label in range(len(labels))]
    return contents, odds, chance.tap


def fit_detector(graph: DetectorGraph, source: object, names: str | None, options: Options) -> BoxFile:
    """`names` is what -k gives."""
    path, is_free = graph.path, options.size is None and leaves_size_free(graph.path)
    frames, stride = frames_at(source, options.track_pattern), 0
    if not (graph.layouts or options.decode or is_free):
        raise graph.unknown_outputs()
    knowledge = read_classes(path, names)
    if len(options.taps) > MAX_TAPS:
        raise InputError(f"a monitor takes at most {MAX_TAPS} --tap, not {len(options.taps)}")
    if is_free:
        size, stride = free_size(graph, frames.images)
        graph = read_detector_graph(path, size)
    readings, maps = readings_of(graph, knowledge, options), candidate_maps(path, graph.flow, options.taps)
    others = None if options.calibration is None else frames_at(options.calibration, options.track_pattern, "calibrate")
    matching = match_labels(frames, knowledge, options.match, others)
    fitting, held_out = _split(matching.examples(frames), None if others is None else matching.examples(others))
    marks = set(fingerprints_of(fitting))
    held_out, held_marks = beside_the_fit(held_out, marks, given=others is not None)
    label_by_name = dict(zip(knowledge.names, matching.label_of, strict=True))
    turned = fitting.where(np.array([objects.otherwise is not None for objects in fitting.labels]))
    try:
        setup, preprocessing = find_decoding(graph, readings, fitting, label_by_name, options.overrides)
    except InputError as error:
        if 2 * len(turned) <= len(fitting):
            raise
        raise InputError(f"{error}. Or the labels do not follow the photos' EXIF orientation: {WAY_OUT}") from None
    if preprocessing.geometry.fit == "letterbox":
        preprocessing = preprocessing._replace(geometry=preprocessing.geometry._replace(stride=stride))
    matching = matching._replace(label_of=setup.label_of(label_by_name))
    digest, output = model_digest(path, graph.external), setup.decoding.outputs[0].tensor
    model = Model(digest, graph.format, graph.external, graph.flow.batch, preprocessing, output._replace(varies=False))
    binding = Binding(path, model, setup.decoding, setup.knowledge.ids, matching)
    maps = harmless_maps(path, graph.flow, setup.decoding, maps)
    table, scenes = gather(binding, maps, fitting)
    contents, fitted_odds, sight_tap = _fitted(binding, setup.knowledge, maps, table, scenes, options)
    del table  # up to 560 MiB
    contents = with_used(with_used(contents, "fit", marks), "calibration", held_marks)

    if len(turned):
        judge_frames(path, contents, turned.some(_MOST_TURNED))  # refuses labels that fit the other way round
    boxes = judge_frames(path, contents, held_out)
    missing = uncalibrated(boxes, contents)
    if len(missing) == len(contents.rule.labels):
        raise InputError(f"the model gets no calibration box of {held_out.dataset.path} right: check its labels")
    for label in missing:
        warn(f"no calibration box of {matching.names[label]!r} is right, so that label stays unmonitored: add frames")
    label_of = tuple(NO_CLASS if label in missing else label for label in contents.rule.label_of)
    boxes = boxes.where(~np.isin(boxes.label, missing))
    contents = with_limits(contents.with_rule(label_of=label_of), boxes, held_out, options.request.rate, fitted_odds)
    binding = binding._replace(matching=matching._replace(label_of=label_of))
    visibility = learn_visibility(binding, contents.tensors, sight_tap, fitting, held_out)
    return with_self_tests(contents.with_rule(visibility=visibility))
