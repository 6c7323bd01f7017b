"""Adapts a classifier's monitor, from end to end."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....data._datasets.dataset import Data
from ....data._messages import listed, warn
from ....monitor._crops.batch import adapted_scores
from ....monitor._crops.contents import Adaptation, CropFile, Fusion, Marked
from ....monitor._crops.self_test import run_self_tests
from ....monitor._format.contents import Calibration, Doubles, Mask
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import Knowledge
from ....monitor._monitor import Monitor, new_monitor
from ..._adapted import Adapted, Doubtful
from ..._calibration.bounds import CONFIDENCE
from ..._calibration.request import Effect, Request, with_health_of
from ..._calibration.thresholds import false_reject_bound
from ..._examples import NO_ROW, Examples
from ..._held_out import after_the_fit, come_in_runs, refuse_reviewed
from ..._knowledge.sheet import read_sheet
from ..._options import Options
from ..._settings import with_settings
from ..._used import with_used
from ..calibrate import HeldOut, judge, require_possible, with_guarantee
from ..fit.features import Extractor
from ..fit.head import without_added_outputs
from ..labels import open_examples
from .crops import Crops, Home, Observer, observe_field, observe_home
from .field import Field, read_field, subjects_of
from .fit import USED_SIGNALS, Fitted, fit, signals_from
from .matcher import Matcher
from .threshold import FEWEST_TRACKS, Choice, Evidence, as_requested, by_default, mark_errors, no_more_errors

_LEAST_MATCH = 0.25  # that a subject needs in order to be named
_PLACES = {"field": "in the field", "home_degraded": "at home", "calibration": "on the calibration data"}


def _fusion(contents: CropFile) -> Fusion:
    if contents.rule.score != "fused" or contents.rule.fusion is None:
        raise InputError(
            f"the monitor has the {contents.rule.score} score, and only a classifier's fused score can be adapted"
        )
    return contents.rule.fusion


def _as_exported(fusion: Fusion) -> Fusion:
    if not fusion.adaptation:
        return fusion
    heads = tuple(without_added_outputs(head, keep_last=bool(fusion.novelty)) for head in fusion.heads)
    return fusion._replace(heads=heads, adaptation=None)


def _require_a_baseline(contents: CropFile, request: Request) -> None:
    """Adapting starts from the exported threshold and health's expectation, which some adapted monitors have lost."""
    made = contents.calibration
    kept_threshold = made.cross_validated and not made.confidence
    learned_health = made.cross_validated and made.guarantee != "none"  # as earlier releases did
    if _fusion(contents).adaptation and (learned_health or not (kept_threshold or any(request))):
        raise InputError(
            "the monitor is adapted and no longer has its exported threshold, so plausi cannot keep it from accepting "
            "more errors: adapt the exported monitor, with the crops of all drives"
        )


def _offsets(contents: CropFile, crops: Crops) -> Doubles:
    return np.take(contents.rule.offsets or np.zeros(len(contents.rule.order)), crops.predicted)


def _scores(contents: CropFile, crops: Crops, signals: Doubles | None = None) -> Doubles:
    """Gives the kernel's scores, apart from the stored errors. `signals` stand in for the monitor's own."""
    fusion, scores = _fusion(contents), crops.exported
    if adaptation := fusion.adaptation:
        if signals is None:
            signals = signals_from(Matcher(fusion.heads, adaptation.matcher), crops, len(contents.rule.order))
        scores = adapted_scores(adaptation.coefficients, adaptation.signals, signals)
    return scores + _offsets(contents, crops)


def _with_adaptation(contents: CropFile, fitted: Fitted, marked: Marked | None = None) -> CropFile:
    heads, matcher = fitted.matcher
    marked = marked or Marked(
        np.empty(0, np.int64), np.empty(0, np.float32), np.empty((0, len(matcher.bias)), np.float32)
    )
    adaptation = Adaptation(matcher, USED_SIGNALS, fitted.coefficients, _LEAST_MATCH, marked)
    return contents.with_rule(fusion=_fusion(contents)._replace(heads=heads, adaptation=adaptation))


def _marked(contents: CropFile, fitted: Fitted, field: Crops, home: Home) -> Marked:
    crops = field.joined(home.plain)
    errors = ~crops.right & (np.arange(len(crops.labels)) < len(field.labels))
    scores, matches = _scores(contents, crops), fitted.matcher(crops)
    return mark_errors(scores, matches, crops.predicted, crops.right, errors, contents.threshold)


def _doubtful(fitted: Fitted, field: Field, contents: CropFile) -> list[Doubtful]:
    names = [*contents.knowledge.names, *(f"new:{name}" for name in field.names), "none of the classes"]
    return [
        Doubtful(field.data.dataset.source(origin), names[field.data.labels[origin]], names[other], left_out)
        for origin, other, left_out in fitted.doubts
    ]


def _classes_only(data: Examples, classes: int) -> Examples:
    return replace(data, labels=np.where(data.labels < classes, data.labels, NO_ROW))


def _by_default(before: CropFile, fitted: Fitted, field: Field, crops: Crops, home: Crops, independent: bool) -> Choice:
    """`crops` include the copies. Crops that are not `independent` count as no evidence."""

    def evidence(crops: Crops, signals: Doubles, weights: Doubles, rows: Mask) -> Evidence:
        return Evidence(signals[rows], _offsets(before, crops)[rows], weights[rows])

    trusted, at_home = fitted.weights > 0, signals_from(fitted.matcher, home, len(before.rule.order))
    errors = evidence(crops, fitted.unmet_signals, fitted.weights, trusted & ~crops.right)
    correct = evidence(crops, fitted.signals, fitted.weights * field.weights[crops.origins], trusted & crops.right)
    home_errors = evidence(home, at_home, np.ones(len(at_home)), ~home.right)
    leads = np.bincount(field.tracks[crops.origins], fitted.weights * np.where(crops.right, 1, -1))
    tracks = min(np.count_nonzero(leads > 0), np.count_nonzero(leads < 0)) if independent else 0
    return by_default(fitted.coefficients, before.threshold, errors, correct, home_errors, int(tracks))


def _calibrated(before: CropFile, after: CropFile, old: HeldOut, new: HeldOut, request: Request) -> CropFile:
    """Without a request, the data can only lower the threshold, and the guarantee is the one that then holds."""
    if any(request):
        return with_guarantee(after, new, request)
    accepted = old.scores[~old.right] <= before.threshold
    threshold = no_more_errors(new.scores[~new.right].astype(np.float64), accepted, after.threshold, caught=1)
    bound = false_reject_bound(new.scores[new.right] > threshold, new.tracks_of(new.right))
    made = with_guarantee(after, new, Request(false_reject=bound)).calibration
    return replace(after, threshold=threshold, calibration=with_health_of(before.calibration, made))


def _cautions(effects: dict[str, dict[str, Effect]], is_cautious: bool, requested: bool) -> list[str]:
    if is_cautious:
        return [
            "the field does not show that accepting more is safe, so the monitor still rejects all that the "
            f"exported one does, and also the errors that it has learned. To lose fewer correct predictions, label "
            f"about 200 tracks, with at least {FEWEST_TRACKS} correct ones and {FEWEST_TRACKS} errors"
        ]
    if not requested:
        return []
    changes = []
    for place in filter(effects.get, _PLACES):
        before, after = (effect.errors_accepted.crops for effect in effects[place].values())
        changes.append(f"{after:,} instead of {before:,} {_PLACES[place]}")
    return [
        "--false-reject and --max-risk set the threshold for home too, and may accept more errors than before. "
        f"Errors accepted: {', '.join(changes)}"
    ]


def adapt_classifier(
    model: Path,
    monitor: Monitor,
    source: Data,
    train: Sequence[Data],
    options: Options,
    knowledge: str | os.PathLike[str] | Knowledge | None,
) -> Adapted:
    """`knowledge` describes new subjects: a knowledge base, or that of an earlier monitor which had them."""
    if len(train) != 1:
        raise InputError("a classifier takes one --train: list all its images in one manifest")
    request, calibration = options.request, options.calibration
    exported = _as_exported(_fusion(monitor._crop_task.contents))
    _require_a_baseline(monitor._crop_task.contents, request)
    before = monitor._crop_task.with_functions(options.overrides.function)
    base, classes = before.knowledge, len(before.rule.order)
    field = read_field(source, base, options.pattern_for(source))
    sheet = read_sheet(os.fspath(knowledge)) if isinstance(knowledge, str | os.PathLike) else None
    subjects = subjects_of(field.names, knowledge if isinstance(knowledge, Knowledge) else base, sheet)
    training, held_out = open_examples(train[0], base, options.pattern_for(train[0]), match=options.match), None
    if calibration is not None:
        pattern = options.pattern_for(calibration, purpose="calibrate")
        held_out = open_examples(calibration, base, pattern, "calibrate", options.match)
        refuse_reviewed(held_out)
    if held_out or any(request):
        require_possible(request, before.rule.score, held_out or _classes_only(field.data, classes))

    observe = Observer(Extractor(model, before.model, before.rule.logits), before, exported)
    crops, copies, fingerprints = observe_field(observe, field.data, field.objects)
    home = observe_home(observe, training)
    if missing := sorted(set(range(classes)) - {*home.fitting.labels.tolist(), *crops.labels.tolist()}):
        names = listed(base.names[row] for row in missing)
        warn(f"there are no images to fit of {names}: in the field, such predictions may be rejected")
    fitted = fit(exported, home, crops, copies, field.tracks, field.objects, classes + len(subjects))
    independent = field.data.tracks is not None or not come_in_runs(crops.exported, crops.labels)
    if not independent:
        warn(f"neighbouring crops of {field.data.dataset.path} are alike, as those of one object are: give tracks")

    threshold, is_cautious, own = before.threshold, False, slice(len(crops.labels))
    if not any(request):
        coefficients, threshold, is_cautious = _by_default(
            before, fitted, field, crops.joined(copies), home.held_out, independent
        )
        fitted = fitted._replace(coefficients=coefficients)
    after = _with_adaptation(replace(before, knowledge=replace(base, subjects=subjects)), fitted)
    after = with_used(with_used(after, "field", fingerprints), "home", home.fingerprints)
    adapted = request._asdict() | {"calibration": held_out is not None}
    after = with_settings(after, {"marks": True, "adapted": adapted})
    scores, weights = _scores(after, crops, fitted.signals[own]), field.weights[crops.origins]
    kept = fitted.weights[own] > 0
    tracks = None if field.data.tracks is None else field.tracks[crops.origins][kept]
    if any(request) and not held_out:
        if not crops.right[kept].any():
            raise InputError("the model gets no crop of the field right, so no threshold can be set: label such too")
        threshold = as_requested(request, scores[kept], crops.right[kept], tracks, weights[kept])
    # A reviewer may have chosen the field's crops, so they give no guarantee, and health does not learn from them.
    made = Calibration(
        confidence=CONFIDENCE if any(request) else 0.0,
        frames=int(kept.sum()),
        tracks=0 if tracks is None else len(np.unique(tracks)),
        cross_validated=True,
    )
    after, on_calibration = (
        replace(after, threshold=threshold, calibration=with_health_of(before.calibration, made)),
        {},
    )
    if held_out:
        after, held_out = after_the_fit(after, held_out)
        old, new = (judge(model, contents, held_out) for contents in (before, after))
        after = _calibrated(before, after, old, new, request)
        on_calibration = {"calibration": {"before": old.effect(before.threshold), "after": new.effect(after.threshold)}}
    marked = _marked(after, fitted, crops, home)
    after = _with_adaptation(after, fitted, marked)
    after = after.with_rule(self_tests=run_self_tests(after, [test.seed for test in before.rule.self_tests]))

    def effects(crops: Crops, new: Doubles, weights: Doubles | None = None) -> dict[str, Effect]:
        accepted = {"before": _scores(before, crops) <= before.threshold, "after": new.astype("f4") <= after.threshold}
        return {when: Effect.of(crops.right, mask, weights) for when, mask in accepted.items()}

    degraded = home.degraded.where(home.degraded.labels != NO_ROW)
    compared = {
        **({"field": effects(crops, scores, weights)} if independent else {}),
        "home": effects(home.plain, _scores(after, home.plain)),
        "home_degraded": effects(degraded, _scores(after, degraded)),
    }
    doubtful, compared = _doubtful(fitted, field, after), compared | on_calibration
    cautions = _cautions(compared, is_cautious, any(request))
    return Adapted(new_monitor(after), compared, doubtful, len(marked.rows), is_cautious, cautions)
