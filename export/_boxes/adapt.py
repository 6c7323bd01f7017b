"""Fits a detector's monitor again, with a reviewer's marks beside the data of its export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data._datasets.dataset import Data
from ...data._messages import warn
from ...monitor._format.errors import InputError
from ...monitor._monitor import Monitor, new_monitor
from .._adapted import Adapted
from .._calibration.request import Effect, Request
from .._options import Options
from .._settings import request_of, settings_of, with_settings
from .calibrate import effect_of, with_self_tests
from .export import Fitted, fit_and_calibrate
from .gather import Binding
from .judging import frames_at, judge_frames
from .sources import calibration_of, open_sources, parts_of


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
        labels = [*frames.labels, *(others.labels if others else ())]
        matching = binding.matching.with_others(labels, options.match, before.knowledge)
        parts = parts_of(frames, others, matching).taught(binding, before.knowledge)
        fitted = fit_and_calibrate(binding, before.knowledge, [*rule.tensors], parts, options, sight)
    after = with_settings(with_self_tests(fitted.contents.with_rule(visibility=rule.visibility)), request_of(request))
    effects = {}
    if fitted.rows["marked"].any():
        marked = judge_frames(model, before, matching.examples(given))
        effects["marks"] = {"before": effect_of(before, marked), "after": _on_marks(fitted)}
    if options.calibration is not None and not after.calibration.model_labelled:
        earlier = judge_frames(model, before, parts.held_out)
        effects["calibration"] = {"before": effect_of(before, earlier), "after": effect_of(after, fitted.held_out)}
    return Adapted(new_monitor(after), effects)
