"""The export of a detector from end to end: from a model and frames with boxes to a monitor's contents."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data._datasets.frames import Frames
from ...data._messages import say, warn
from ...monitor._backend.loader import open_backend
from ...monitor._backend.model_file import model_digest
from ...monitor._boxes.contents import Decoder, Decoding, DetectorContents, Label
from ...monitor._boxes.decoding import fingerprint
from ...monitor._boxes.judge import BoxJudge, sketch_maps
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Calibration, Floats, Indices, Model
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.limits import MAX_TAPS
from ...monitor._format.tensor import Tensor
from ...monitor._image.prepare import probe_input
from .._crops.fit.linear import as_int8, linear
from .._model.model import leaves_size_free
from .._options import Options
from .calibrate import rate_of, uncalibrated, with_limits
from .classes import numbered_by_model, read_classes
from .fit import fit_rule
from .gather import Binding, gather
from .graph import DetectorGraph, candidate_maps, custom_reading, harmless_maps, read_detector_graph
from .judging import drives_of, frames_at, judge_frames
from .matching import Match, match_labels
from .search import find_way
from .selection import choose_maps
from .table import Table

_MOST_FRAMES = 3000  # to fit on
_HELD_OUT = 0.3  # of the drives
_FEWEST_PHANTOMS = 20
_SELF_TEST_BOXES = ((0.1, 0.2, 0.3, 0.5), (0.52, 0.47, 0.03, 0.05), (-0.1, 0.7, 0.4, 0.4), (0.0, 0.0, 1.0, 1.0))


@dataclass(frozen=True)
class BoxOptions:
    """What only a detector's export takes."""

    match: Match = ()
    confidence: float | None = None
    nms_iou: float | None = None
    geometry: bool = True
    decode: Decoder | None = None


def _readings(
    path: Path, graph: DetectorGraph, knowledge: Knowledge, wanted: BoxOptions
) -> list[tuple[Decoding, Knowledge]]:
    """Each way to decode the outputs that fits the knowledge base's number of classes."""
    for flag, share in ("--confidence", wanted.confidence), ("--nms-iou", wanted.nms_iou):
        if share is not None and not 0 < share <= 1:
            raise InputError(f"{flag} is {share!r}: give a number above 0 and up to 1")
    offered = [custom_reading(path, graph)] if wanted.decode else graph.readings
    if not offered:
        shapes = ", ".join(str(list(output.shape)) for output in graph.outputs)
        raise InputError(
            f"plausi does not know how to decode the outputs of {path} ({shapes}): give your own function, "
            "as --decode FILE.py:FUNCTION"
        )
    readings = []
    for decoding, classes in offered:
        if wanted.decode:
            decoding = decoding._replace(function=wanted.decode, fingerprint=fingerprint(wanted.decode, graph.outputs))
        confidence, nms_iou = wanted.confidence or decoding.confidence, wanted.nms_iou or decoding.nms_iou
        if (numbered := numbered_by_model(knowledge, classes)) is not None:
            readings.append((decoding._replace(confidence=confidence, nms_iou=nms_iou), numbered))
    if not readings:
        raise InputError(
            f"{path} has {offered[0].classes:,} classes and the knowledge base has {len(knowledge.ids):,}: "
            "give it one row for each of the model's classes"
        )
    return readings


def _split(frames: Frames, options: Options) -> tuple[Indices, Frames, Indices]:
    """The rows to fit on, and the frames and rows to calibrate with. No drive is on both sides."""
    drives, rng = drives_of(frames), np.random.default_rng(0)
    if options.calibration is None:
        order = drives[np.sort(np.unique(drives, return_index=True)[1])]
        held = np.isin(drives, rng.permutation(order)[: max(round(_HELD_OUT * len(order)), 1)])
        fitting, others, rows = np.flatnonzero(~held), frames, np.flatnonzero(held)
    else:
        others = frames_at(options.calibration, options.track_pattern)
        fitting, rows = np.arange(len(frames)), np.arange(len(others))
        sources = set(map(frames.images.source, fitting.tolist()))
        if shared := sum(others.images.source(row) in sources for row in rows.tolist()):
            warn(f"{shared:,} calibration frames are also fitted on, so the guarantee does not hold: use other drives")
    if len(np.unique(drives[fitting])) < 2:
        raise InputError(f"{frames.images.path} has too few drives: the fit needs two, and the calibration a third")
    if len(fitting) > _MOST_FRAMES:
        fitting = np.sort(rng.permutation(fitting)[:_MOST_FRAMES])
    say(f"{len(fitting):,} frames of {frames.images.path} fit the monitor, and {len(rows):,} others calibrate it")
    return fitting, others, rows


def _probe(binding: Binding, maps: list[Tensor]) -> Floats:
    preprocessing = binding.model.preprocessing
    with closing(open_backend(binding.path, preprocessing.input, binding.model.batch, maps)) as backend:
        backend.input[...] = probe_input(preprocessing)
        backend.run()
        return sketch_maps(maps, backend.tensors)


def _with_self_tests(contents: DetectorContents) -> DetectorContents:
    _, height, width = contents.model.preprocessing.input.extent
    classes = [i for i, label in zip(contents.knowledge.ids, contents.label_of, strict=True) if label != NO_CLASS]
    boxes = np.multiply(_SELF_TEST_BOXES, [width, height] * 2)
    rows = np.column_stack([boxes, np.linspace(0.2, 0.9, len(boxes)), np.resize(classes, len(boxes))]).astype("f4")
    return replace(contents, self_tests=np.column_stack([rows, BoxJudge(contents).self_test(rows)]))


def _usable(table: Table, maps: list[Tensor]) -> dict[int, Tensor]:
    """The maps that can be read at nearly every box. Where they cannot, their features become zeros."""
    shares = [np.isnan(features).any(axis=1).mean() for features in table.maps]
    for features in table.maps:
        np.nan_to_num(features, copy=False)
    if not (usable := {index: tensor for index, tensor in enumerate(maps) if shares[index] <= 1e-3}):
        raise InputError("every feature map holds NaN or only zeros at some boxes: name others with --tap")
    return usable


def _fitted(
    binding: Binding, knowledge: Knowledge, maps: list[Tensor], table: Table, options: Options, geometry: bool
) -> tuple[DetectorContents, list[Floats]]:
    """With no limits yet. Also returns the cross-validated log-odds of each label's right boxes."""
    confident, labels = table.rows[table.rows["confident"]], binding.matching.names
    if not confident["right"].any():
        raise InputError("the model finds none of the labelled objects: check --match and --confidence")
    if (phantoms := int(table.rows["phantom"].sum())) < _FEWEST_PHANTOMS:
        warn(f"the model makes only {phantoms} phantoms in these frames, so the monitor learns little: add frames")
    usable = _usable(table, maps)
    chosen = list(usable) if options.taps else choose_maps(table, usable, binding.model.preprocessing.input)
    say(f"{len(table.rows):,} boxes of the frames and their augmentations chose {len(chosen)} of {len(maps)} taps")
    features, taps = table.features(chosen), [maps[index] for index in chosen]
    fit = fit_rule(features, table.rows, len(labels), geometry=geometry)
    hidden = linear(*fit.hidden)
    real = table.rows["right"] & table.rows["confident"] & ~table.rows["augmented"]
    contents = DetectorContents(
        knowledge=knowledge,
        model=binding.model,
        decoding=binding.decoding,
        tensors=tuple(taps),
        labels=tuple(map(Label, labels)),
        label_of=binding.matching.label_of,
        hidden=as_int8(hidden, features.mean(axis=0)) if options.int8 else hidden,
        heads=linear(*fit.heads),
        odds=fit.odds,
        plain_odds=fit.plain_odds,
        threshold=0.0,
        calibration=Calibration(),
        probe=_probe(binding, taps),
        self_tests=np.zeros((1, 7), np.float32),
    )
    return contents, [fit.held_out[real & (table.rows["label"] == label)] for label in range(len(labels))]


def _has_boxes(source: object) -> bool:
    try:
        frames_at(source, None)
    except InputError:
        return False
    return True


def detector_graph(path: Path, source: object, options: Options, wanted: BoxOptions) -> DetectorGraph | None:
    """None for a model that is to be exported as a classifier."""
    graph, asked = read_detector_graph(path, options.size), wanted != BoxOptions()
    if graph.is_classifier and not wanted.decode:
        if asked:
            raise InputError(
                f"{path} is a classifier: leave out --match, --confidence, --nms-iou and --no-geometry, "
                "or give --decode if it is a detector"
            )
        return None
    if not (asked or _has_boxes(source)):
        return None
    if options.size is None and leaves_size_free(path):
        raise InputError(f"{path} leaves the image's size free: give the one that you deploy, as --size 640x640")
    return graph


def fit_detector(
    path: Path, graph: DetectorGraph, source: object, names: str | None, options: Options, wanted: BoxOptions
) -> DetectorContents:
    """`names` is what -k gives."""
    if options.score != "fused" or options.head:
        raise InputError("a detector has one score and no head to choose: leave out --score and --head")
    if options.budget:
        raise InputError("--budget is for classifiers: for a smaller monitor of a detector, give fewer maps with --tap")
    knowledge = read_classes(path, names)
    rate, readings = rate_of(options.request), _readings(path, graph, knowledge, wanted)
    if len(options.taps) > MAX_TAPS:
        raise InputError(f"a monitor takes at most {MAX_TAPS} --tap, not {len(options.taps)}")
    maps, frames = candidate_maps(path, graph, options.taps), frames_at(source, options.track_pattern)
    matching = match_labels(frames, readings[0][1], wanted.match)
    fitting, held_out, rows = _split(frames, options)
    way, preprocessing = find_way(path, graph, readings, frames, fitting, matching, options.overrides)
    digest, output = model_digest(path, graph.external), way.decoding.outputs[0].tensor
    model = Model(digest, graph.format, graph.external, graph.flow.batch, preprocessing, output)
    binding = Binding(path, model, way.decoding, way.knowledge.ids, matching)
    maps = harmless_maps(path, graph, way.decoding, maps)
    table = gather(binding, maps, frames, fitting, drives_of(frames))
    contents, fitted_odds = _fitted(binding, way.knowledge, maps, table, options, wanted.geometry)
    del table  # up to 400 MiB

    boxes = judge_frames(path, contents, held_out, rows.tolist())
    missing = uncalibrated(boxes, contents)
    if len(missing) == len(contents.labels):
        raise InputError(f"the model gets no calibration box of {held_out.images.path} right: check its labels")
    for label in missing:
        warn(f"no calibration box of {matching.names[label]!r} is right, so that label stays unmonitored: add frames")
    label_of = tuple(NO_CLASS if label in missing else label for label in contents.label_of)
    boxes = boxes.where(~np.isin(boxes.label, missing))
    return _with_self_tests(with_limits(replace(contents, label_of=label_of), boxes, held_out, rate, fitted_odds))
