"""Works out what a model expects of its input, by trying the usual conventions on images of known classes."""

from collections.abc import Callable, Sequence

import numpy as np

from ...data._messages import say, warn
from ...monitor._format.contents import Indices, Mask, Pixels
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.tensor import Tensor
from .conventions import (
    GEOMETRIES,
    MOST_DIFFERING,
    SCALINGS,
    Convention,
    Overrides,
    distinct_orders,
    geometries_for,
    undecided,
    usual_conventions,
)
from .trials import Trials

_REFINEMENTS = 2
_ENOUGH_ALIKE = 3 / MOST_DIFFERING  # predictions with no difference, which show that the share is below that limit
_SHRUNK = 1.25  # times the input's sides, up to which images of one size count as resized for a model already
_TIGHTER = next(geometry for geometry in GEOMETRIES if geometry.crop_share < 1)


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


def find_convention(
    trials: Trials, input: Tensor, knowledge: Knowledge, fixed: Overrides, more: Callable[[], Trials] | None
) -> Convention:
    """The best that the flags allow. Raises InputError if the model seems to guess, or if the choice would be a guess.

    `more` gives trials on more labelled images, for a close call. Without it, a close call goes to the leader.
    """
    (chosen, *close), out = search(trials, input, knowledge, fixed)
    exact, images = trials.evidence.exact, trials.evidence.images

    def described(convention: Convention) -> str:
        words = f"your own function, classes by {convention.class_order}" if fixed.function else convention
        return f"{words} ({trials.right(convention).mean():.1%} {'as deployed' if exact else 'right'})"

    if not exact and _near_chance(trials.right(chosen), trials.evidence.classes, len(knowledge.ids)):
        advice = "your function" if fixed.function else "--channels, --scale or --mean and --std, --fit or --preprocess"
        raise InputError(
            f"the model does little better than chance with {described(chosen)}: check that the labels and the "
            f"knowledge base are this model's, and check {advice}, and --class-order"
        )
    assumes_stretch = not (fixed.function or fixed.geometry) and len(geometries_for(input, images)) == 1
    hides_filter = not exact and _were_shrunk(images, input)
    # A prediction that is missed stops the export in any case, with the name of its image.
    if more and (not exact or trials.right(chosen).all()):
        rivals = [way for way in close if not (hides_filter and way._replace(resize=chosen.resize) == chosen)]
        rivals += _tighter_crop(trials, input, chosen) if assumes_stretch and not exact else []
        chosen = _settled(trials, more, input, chosen, rivals)

    say(f"input: {described(chosen)}, on {len(trials):,} images")
    free = Overrides(function=fixed.function)
    others = [] if fixed == free else [way for ways in search(trials, input, knowledge, free) for way in ways]
    if rival := next((way for way in [*others[:1], *close, *out, *others] if way != chosen), None):
        say(f"runner-up: {described(rival)}")
    if others and trials.is_less_accurate(chosen, others[0]):
        warn(f"{described(others[0])} is clearly better than what the flags ask for: check them")
    if assumes_stretch and chosen.geometry.fit == "stretch":
        say("the images have the input's proportions and show no geometry: give --fit unless your node stretches")
    filters = [way for way in close if hides_filter and way._replace(resize=chosen.resize) == chosen]
    shares = [trials.differing(way, chosen) for way in filters if not trials.is_ruled_out(way, chosen)]
    if (share := max(shares, default=0)) > MOST_DIFFERING:
        warn(
            f"the images were resized before, which hides the model's own filter. Another filter changes up to "
            f"{share:.1%} of the predictions: give --resize unless your node uses {chosen.resize}"
        )
    return chosen


def _were_shrunk(images: Sequence[Pixels], input: Tensor) -> bool:
    """On such images the sharpest filter does best, whichever the model was trained with."""
    sizes = {image.shape[:2] for image in images}
    return len(sizes) == 1 and bool(np.all(np.divide(sizes.pop(), input.extent[1:]) <= _SHRUNK))


def _tighter_crop(trials: Trials, input: Tensor, chosen: Convention) -> list[Convention]:
    """The rival that images in the input's proportions leave. Those of its very size have mostly been cropped."""
    tighter = chosen._replace(geometry=_TIGHTER)
    if tighter not in trials.race([chosen, tighter])[0]:
        return []
    prepared = all(image.shape[:2] == input.extent[1:] for image in trials.evidence.images)
    return [] if prepared and not trials.is_less_accurate(chosen, tighter) else [tighter]


def _settled(
    trials: Trials, more: Callable[[], Trials], input: Tensor, leader: Convention, rivals: Sequence[Convention]
) -> Convention:
    """The convention that rules out every other one that predicts differently. Raises InputError if there is none."""
    rivals = [way for way in rivals if not trials.is_ruled_out(way, leader)]
    rivals = [way for way in rivals if len(trials) < _ENOUGH_ALIKE or trials.differing(way, leader)]
    if not rivals:
        return leader
    trials = more()
    ways = list(dict.fromkeys([leader, *trials.race([leader, *rivals])[0]]))

    def doubts(chosen: Convention) -> list[Convention]:
        differing = [way for way in ways if trials.differing(way, chosen) > MOST_DIFFERING]
        return [way for way in differing if not trials.is_ruled_out(way, chosen)]

    if not doubts(leader):
        return leader
    # On images that were cut or resized before, a tighter crop or a sharper filter may help any model.
    images = trials.evidence.images
    untouched = len(geometries_for(input, images)) > 1 and not _were_shrunk(images, input)
    for way in doubts(leader):
        if (untouched or (way.geometry, way.resize) == (leader.geometry, leader.resize)) and not doubts(way):
            return way

    listed = [leader, *doubts(leader)]
    ordered = any(way.class_order != "id" for way in listed)

    def choice(way: Convention) -> str:
        flags = [way.flags()] if way.channels else []  # The user's own function has none.
        flags += [f"--class-order {way.class_order}"] if ordered else []
        differing = "" if way == leader else f", differs on {trials.differing(way, leader):.1%}"
        return f"{' '.join(flags)} ({trials.right(way).mean():.1%} right{differing})"

    raise undecided(list(map(choice, listed)), "More images may tell, or a `prediction` column from your node. ")


def _near_chance(right: Mask, labels: Indices, classes: int) -> bool:
    """Judges by the mean over classes, so that always naming the commonest class earns nothing."""
    recalls = [right[labels == label].mean() for label in np.unique(labels)]
    chance = 1 / (len(recalls) if len(recalls) > 1 else classes)
    return bool(np.mean(recalls) < chance + 0.25 * (1 - chance))
