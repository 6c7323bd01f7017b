"""`export`, as a training script or the command calls it. It chooses the exporter for the kind of model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data._annotations.annotated import Annotated
from ..data._datasets.dataset import Data, list_data
from ..data._messages import showing_progress
from ..data._recordings.footage import is_footage
from ..monitor import Monitor
from ..monitor._boxes.task import BoxTask
from ..monitor._file import refuse_other_options
from ..monitor._format.codes import SCORES
from ..monitor._format.errors import InputError
from ..monitor._format.preprocessing import Function
from ..monitor._monitor import as_monitor, new_monitor
from ..monitor._task import Decoder
from ._boxes.export import fit_detector
from ._boxes.graph import describe_detector, read_detector_graph
from ._calibration.request import Request
from ._crops.adapt.api import adapt_classifier
from ._crops.export import fit_monitor, log_tradeoff
from ._crops.fit.tradeoff import Tradeoff
from ._knowledge.sheet import read_knowledge
from ._like import Earlier
from ._match import Match
from ._model.identity import identity_of
from ._model.model import describe_classifier, read_graph
from ._options import WEIGHTS, Numbers, Options, as_size, as_sources, budget_bytes, one_of, overrides_from
from ._settings import flags_of, section_of


def export(
    model: str | os.PathLike[str],
    data: Data | Sequence[Data],
    *,
    knowledge: str | os.PathLike[str] | None = None,
    calibration: Data | None = None,
    score: str = "fused",
    false_reject: float | None = None,
    max_risk: float | None = None,
    tap: str | Sequence[str] | None = None,
    weights: str = "int8",
    budget: float | None = None,
    track_pattern: str | None = None,
    channels: str | None = None,
    scale: str | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    class_order: str | None = None,
    resize: str | None = None,
    fit: str | None = None,
    crop_share: float | None = None,
    cut_first: bool | None = None,
    align: str | None = None,
    rounding: str | None = None,
    pad_value: int | None = None,
    equalise: bool | None = None,
    equalise_order: str | None = None,
    preprocess: Function | None = None,
    head: str | None = None,
    size: int | tuple[int, int] | str | None = None,
    match: Match | None = None,
    confidence: float | None = None,
    nms_iou: float | None = None,
    geometry: bool = True,
    decode: Decoder | None = None,
    topic: str | None = None,
    like: str | os.PathLike[str] | Monitor | None = None,
    progress: bool = False,
) -> Monitor:
    """Fits a monitor to an ONNX or TFLite model. The keywords are the flags of `plausi export`.

    `data` and `calibration` are paths, or mappings with `images`, `labels` and, where known, `tracks`. `data` may
    be a list of several. Findings and warnings go to the logger `plausi`. Raises InputError for input that cannot be
    used.
    """
    flags = dict(locals())
    with showing_progress(progress):
        return export_reporting(Path(model), data, flags, log_tradeoff)


def _options(flags: Mapping[str, Any]) -> Options:
    tap, size = flags["tap"], flags["size"]
    return Options(
        score=one_of("score", flags["score"], SCORES),
        calibration=flags["calibration"],
        request=Request.checked(flags["false_reject"], flags["max_risk"]),
        taps=[tap] if isinstance(tap, str) else tuple(tap or ()),
        overrides=overrides_from(flags),
        size=None if size is None else as_size(size),
        track_pattern=flags["track_pattern"],
        int8=one_of("weights", flags["weights"], WEIGHTS) == "int8",
        head=flags["head"],
        budget=budget_bytes(flags["budget"]),
        match=flags["match"] or (),
        confidence=flags["confidence"],
        nms_iou=flags["nms_iou"],
        geometry=bool(flags["geometry"]),
        decode=flags["decode"],
        topic=flags["topic"],
    )


def _given(flags: Mapping[str, Any]) -> list[str]:
    """Names the keywords of `export` that are not at their defaults."""
    own = {name: usual for name, usual in (export.__kwdefaults__ or {}).items() if name not in ("like", "progress")}
    return [name for name, usual in own.items() if flags[name] is not None and (usual is None or flags[name] != usual)]


def export_reporting(
    model: Path, data: Data | Sequence[Data], flags: Mapping[str, Any], report: Callable[[Tradeoff], None]
) -> Monitor:
    """`flags` are the keywords of `export`. `report` gets what the taps of a fused score buy."""
    sources, like = as_sources(data), flags["like"]
    earlier = None if like is None else Earlier.of(as_monitor(like, checks=False)._contents)
    if not sources:
        if earlier is None:
            raise InputError("give DATA to fit on: labelled images, or for a detector also a video")
        return new_monitor(earlier.rebound(model, _given(flags)))
    inherited = earlier.flags(_given(flags)) if earlier else {}
    flags = {**flags, **inherited}
    if earlier and flags["track_pattern"] == "":  # which clears the earlier monitor's
        flags["track_pattern"] = None
    options, names = replace(_options(flags), inherited=inherited.keys()), flags["knowledge"]
    names = os.fspath(names) if isinstance(names, os.PathLike) else names
    graph = read_detector_graph(model, options.size)
    record = flags_of(options) | identity_of(model, graph.external)
    options = replace(options, extra=(section_of(record),))
    if earlier:
        names = earlier.knowledge(record["names"]) if names is None else names
        overrides = earlier.overrides(options.overrides, graph.flow.input)
        options = replace(options, overrides=overrides, needs_marks=bool(earlier.settings.get("marks")))
    given = {**flags, "model": None}
    given |= {"score": options.score != "fused", "no_geometry": not options.geometry}
    meant_as_detector = graph.layouts or BoxTask.given_options(given)
    if options.decode or (not graph.is_classifier and (meant_as_detector or _has_frames(sources[0]))):
        refuse_other_options("detector", given)
        return new_monitor(fit_detector(graph, sources, names, options))
    refuse_other_options("classifier", given)
    train, *fields = sources
    if len(fields) > 1:
        raise InputError("a classifier takes its training images, and then at most a field: join them in a manifest")
    options.require_marks(bool(fields))
    knowledge = read_knowledge(names) if isinstance(names, str) else names
    monitor = new_monitor(fit_monitor(model, train, knowledge, options, report))
    if not fields:
        return monitor
    options, subjects = (earlier.for_adapting(options), earlier.contents.knowledge) if earlier else (options, None)
    return adapt_classifier(model, monitor, fields[0], [train], options, subjects).logged()


def _has_frames(source: Data) -> bool:
    return is_footage(source) or isinstance(list_data(source, "fit"), Annotated)


def describe_model(path: Path, size: tuple[int, int] | None, head: str | None) -> tuple[dict[str, Any], list[str]]:
    """What the export would see in a model, for JSON and for a person."""
    graph = read_detector_graph(path, size)
    if graph.layouts and not graph.is_classifier:
        return describe_detector(graph)
    return describe_classifier(read_graph(path, size, head))
