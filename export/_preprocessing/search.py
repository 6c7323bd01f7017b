"""Works out what a model expects of its input, by trying the usual conventions on images of known classes."""

from collections.abc import Sequence

import numpy as np

from ...data._messages import say, warn
from ...monitor._format.contents import Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.tensor import Tensor
from .conventions import GEOMETRIES, SCALINGS, Convention, Overrides, distinct_orders, geometries_for, usual_conventions
from .trials import Trials

_REFINEMENTS = 2
_NAMED_RIVALS = 3


def search(trials: Trials, input: Tensor, knowledge: Knowledge, fixed: Overrides) -> list[list[Convention]]:
    """Conventions that the flags allow, the best first: those that saw every image, and those that dropped out."""
    images, orders = trials.evidence.images, distinct_orders(knowledge)
    if fixed.function:
        return list(trials.race(fixed.allowed(Convention("", SCALINGS["0-1"], order, "") for order in orders)))
    geometries = GEOMETRIES if trials.evidence.exact else geometries_for(input, images)
    finalists, out = trials.race(fixed.allowed(usual_conventions(input, orders, geometries)))
    sizes = {image.shape[:2] for image in images}
    if sizes == {input.extent[1:]} and finalists[0].geometry.crop_share == 1:
        return [finalists, out]
    # Crops of one size were resized before. That resize hides the model's own, so only accuracy may overrule the usual.
    cautious = len(sizes) == 1 and not trials.evidence.exact
    for _ in range(_REFINEMENTS):
        leader = finalists[0]
        close, more = trials.race([leader, *map(fixed.imposed_on, leader.variants())], detail=True)
        if cautious and not trials.is_less_accurate(leader, close[0]):
            close = [leader, *close]
        finalists, out = list(dict.fromkeys([*close, *finalists])), more + out
        if finalists[0] == leader:
            break
    return [finalists, out]


def find_convention(trials: Trials, input: Tensor, knowledge: Knowledge, fixed: Overrides) -> Convention:
    """The best that the flags allow. Says how sure that is, and raises InputError if the model seems to guess."""
    (chosen, *close), out = search(trials, input, knowledge, fixed)
    verb = "as deployed" if trials.evidence.exact else "right"

    def described(convention: Convention) -> str:
        words = f"your own function, classes by {convention.class_order}" if fixed.function else convention
        return f"{words} ({trials.right(convention).mean():.1%} {verb})"

    say(f"input: {described(chosen)}, on {len(trials):,} images")
    free = Overrides(function=fixed.function)
    others = [] if fixed == free else [way for ways in search(trials, input, knowledge, free) for way in ways]
    if rival := next((way for way in [*others[:1], *close, *out, *others] if way != chosen), None):
        say(f"runner-up: {described(rival)}")
    if others and trials.is_less_accurate(chosen, others[0]):
        warn(f"{described(others[0])} is clearly better than what the flags ask for: check them")
    if trials.evidence.exact:
        if equal := [_flags_for(way, chosen) for way in close if trials.right(way).all()]:
            say(f"these match every prediction too, and more rows may tell: {'; '.join(equal[:_NAMED_RIVALS])}")
        return chosen
    if _near_chance(trials.right(chosen), trials.evidence.classes, len(knowledge.ids)):
        advice = "your function" if fixed.function else "--channels, --scale or --mean and --std, --fit or --preprocess"
        raise InputError(
            f"the model does little better than chance with {described(chosen)}: check that the labels and the "
            f"knowledge base are this model's, and check {advice}, and --class-order"
        )
    _warn_of_rivals(trials, chosen, close)
    if not (fixed.function or fixed.geometry) and len(geometries_for(input, trials.evidence.images)) == 1:
        _note_unseen_geometry(trials, chosen)
    return chosen


def _note_unseen_geometry(trials: Trials, chosen: Convention) -> None:
    """A tighter crop may also help a model that was never trained with one, so it is only pointed out."""
    say("the images have the input's proportions and show no geometry: give --fit unless your node stretches")
    tighter = chosen._replace(geometry=next(geometry for geometry in GEOMETRIES if geometry.crop_share < 1))
    if trials.race([chosen, tighter])[0][0] == tighter and trials.is_less_accurate(chosen, tighter):
        warn(f"the model does clearly better with {_flags_for(tighter, chosen)}: give that if your node crops so")


def _flags_for(rival: Convention, chosen: Convention) -> str:
    return " ".join(flag for flag in rival.flags() if flag not in chosen.flags())


def _warn_of_rivals(trials: Trials, chosen: Convention, close: Sequence[Convention]) -> None:
    doubts = []
    for rival in close:
        differing = int((trials.predicted(rival) != trials.predicted(chosen)).sum())
        settled = trials.is_worse(rival, chosen) and trials.right(rival).sum() < trials.right(chosen).sum()
        if differing and not settled and not trials.is_less_accurate(rival, chosen):
            doubts.append(f"{_flags_for(rival, chosen)} (differs on {differing:,} of {len(trials):,} images)")
    if doubts:
        warn(
            "the data cannot tell the chosen preprocessing from others that predict differently: "
            f"{'; '.join(doubts[:_NAMED_RIVALS])}. Compare it with your training code and fix it with flags or "
            "--preprocess, or add a `prediction` column from your node"
        )


def _near_chance(right: Mask, labels: Indices, classes: int) -> bool:
    """Judges by the mean over classes, so that always naming the commonest class earns nothing."""
    recalls = [right[labels == label].mean() for label in np.unique(labels)]
    chance = 1 / (len(recalls) if len(recalls) > 1 else classes)
    return bool(np.mean(recalls) < chance + 0.25 * (1 - chance))
