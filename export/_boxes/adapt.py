"""Fits a detector's monitor again, with a reviewer's marks beside the data of its export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data._datasets.dataset import Data, Frames
from ...data._messages import warn
from ...data._table import fold
from ...monitor._boxes.contents import BoxFile
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.errors import InputError
from ...monitor._monitor import Monitor, new_monitor
from .._adapted import Adapted
from .._calibration.request import Effect, Request
from .._match import Match, read_match
from .._options import Options
from .._settings import request_of, settings_of, with_settings
from .calibrate import effect_of, with_self_tests
from .export import Fitted, fit_and_calibrate
from .gather import Binding
from .judging import frames_at, judge_frames
from .matching import JOINT, Matching
from .sources import calibration_of, open_sources, parts_of


def _matching(before: BoxFile, match: Match, data: Sequence[Frames]) -> Matching:
    """Reads the data's labels as the export did, by its --match. What the monitor has no label for is left out."""
    own, stated = Matching.of(before.rule), read_match(match)
    label_of, aliases = dict(zip(map(fold, before.knowledge.names), own.label_of, strict=True)), {}
    for name in dict.fromkeys(label for frames in data for label in frames.labels if fold(label) not in own.known):
        classes = stated.get(fold(name), name.split(JOINT))
        found = {label_of.get(fold(one), NO_CLASS) for one in classes} - {NO_CLASS}
        aliases[fold(name)] = found.pop() if len(found) == 1 else NO_CLASS
        if classes and aliases[fold(name)] == NO_CLASS:
            warn(f"the monitor has no label for {name!r}, so those boxes are left out: export again to add one")
    return own._replace(aliases=aliases)


def _on_marks(fitted: Fitted) -> Effect:
    rows = fitted.rows
    clear = rows["marked"] & (rows["right"] | rows["phantom"])
    limits = np.array([label.limit for label in fitted.contents.rule.labels])
    return Effect.of(rows["right"][clear], (fitted.odds <= limits[rows["label"]])[clear])


def adapt_detector(
    model: Path, monitor: Monitor, field: Data, train: Sequence[Data], options: Options, knowledge: object
) -> Adapted:
    """It keeps the taps, the labels and the visibility, so that a node needs no change."""
    if knowledge is not None:
        raise InputError("-k describes a classifier's new subjects, and a detector's monitor learns none: leave it out")
    before = monitor._task.with_functions(options.overrides.function, options.decode)
    rule, settings = before.rule, settings_of(before) or {}
    request = Request(options.request.false_reject or settings.get("false_reject"))
    if settings.get("marks"):
        warn("this fit replaces the monitor's earlier marks: make sure that the field has the marks of all drives")
    given = frames_at(field, options.track_pattern)
    if not any(given.boxes + given.phantoms):
        raise InputError(f"{given.images.path} has no box to learn from: give what `plausi log dataset` wrote")
    binding, network = Binding.of(model, before), rule.probability or rule.visibility
    sight = network.tap if network else 0
    options = replace(options, request=request, geometry=rule.uses_geometry, int8=rule.hidden.weights.dtype == np.int8)
    with open_sources([*train, field], options) as frames:
        others = calibration_of(options)
        matching = _matching(before, options.match, [frames, *([others] if others else [])])
        parts = parts_of(frames, others, matching).taught(binding, before.knowledge)
        fitted = fit_and_calibrate(binding, before.knowledge, [*rule.tensors], parts, options, sight)
    after = with_settings(with_self_tests(fitted.contents.with_rule(visibility=rule.visibility)), request_of(request))
    effects = {}
    if fitted.rows["marked"].any():
        marked = judge_frames(model, before, matching.examples(given))
        effects["marks"] = {"before": effect_of(before, marked), "after": _on_marks(fitted)}
    if options.calibration is not None and not after.calibration.model_labelled:
        monitors = {"before": before, "after": after}
        judged = {when: (own, judge_frames(model, own, parts.held_out)) for when, own in monitors.items()}
        effects["calibration"] = {when: effect_of(*pair) for when, pair in judged.items()}
    return Adapted(new_monitor(after), effects)
