"""Works out what a model expects of its input, by trying the usual conventions on labelled images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data._messages import progress, say, warn
from ..monitor._backend.loader import Backend
from ..monitor._format.errors import InputError
from ..monitor._format.knowledge import Knowledge
from ..monitor._format.tensor import Tensor
from ..monitor._image.prepare import RESIZES, Preprocessing, Triple
from ._augment.degrade import Pixels

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Scaling(NamedTuple):
    name: str
    divisor: float
    mean: Triple = (0.0, 0.0, 0.0)  # red, green, blue
    deviation: Triple = (1.0, 1.0, 1.0)


# The most usual first: a tie goes to the earlier one.
SCALINGS = {
    scaling.name: scaling
    for scaling in (
        Scaling("0-1", 255),
        Scaling("0-255", 1),
        Scaling("signed", 127.5, (1, 1, 1)),
        Scaling("imagenet", 255, *_IMAGENET),
        Scaling("centred", 255, (0.5, 0.5, 0.5)),
        Scaling("caffe", 1, (123.68, 116.779, 103.939)),
        Scaling("int8", 1, (128, 128, 128)),
    )
}
CLASS_ORDERS = ("id", "text", "name")
_FIRST_LOOK = 64  # images that every convention is tried on; the few that do well see the rest
_FINALISTS = 4
_SATURATED_GAP = 60  # between the two highest logits. Training stops long before; input that is too large gets there.


def scaling_from(name: str | None, mean: Triple | None, deviation: Triple | None) -> Scaling | None:
    """What --scale, --mean and --std ask for."""
    if mean is None and deviation is None:
        return SCALINGS[name] if name else None
    if name not in (None, "0-1", "0-255"):
        raise InputError(f"--scale {name} has its own mean and deviation: use 0-1 or 0-255 with --mean and --std")
    if deviation and min(deviation) <= 0:
        raise InputError("--std must be above 0")
    base = SCALINGS[name or "0-1"]
    return Scaling(f"{base.name} with your mean and std", base.divisor, mean or base.mean, deviation or base.deviation)


class Convention(NamedTuple):
    channels: str
    scaling: Scaling
    class_order: str
    resize: str

    def __str__(self) -> str:
        return f"{self.channels}, scale {self.scaling.name}, classes by {self.class_order}, {self.resize} resize"

    def preprocessing(self, input: Tensor) -> Preprocessing:
        _, divisor, mean, deviation = self.scaling
        if bgr := self.channels == "bgr":
            mean, deviation = mean[::-1], deviation[::-1]
        return Preprocessing(input, self.resize, bgr, divisor, mean, deviation)


class Overrides(NamedTuple):
    """What the user has fixed with flags."""

    channels: str | None = None
    scaling: Scaling | None = None
    class_order: str | None = None
    resize: str | None = None

    def allow(self, convention: Convention) -> bool:
        return all(fixed in (None, tried) for fixed, tried in zip(self, convention, strict=True))


def class_order(name: str, knowledge: Knowledge) -> NDArray[np.int64]:
    """The knowledge base's row for each output of the model."""
    keys: Sequence[int] | Sequence[str] = (
        knowledge.ids if name == "id" else list(map(str, knowledge.ids)) if name == "text" else knowledge.names
    )
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


@dataclass
class _Trials:
    """Runs each way of preparing the images once, however often it is asked about."""

    backend: Backend  # with the output, then the logits
    input: Tensor
    logits: Tensor
    images: Sequence[Pixels]
    labels: NDArray[np.int64]
    knowledge: Knowledge

    def __post_init__(self) -> None:
        self._seen: dict[Preprocessing, list[tuple[int, float]]] = {}

    def _run(self, convention: Convention, count: int) -> NDArray[np.float64]:
        preprocessing = convention.preprocessing(self.input)
        seen = self._seen.setdefault(preprocessing, [])
        if len(seen) < min(count, len(self.images)):
            fill = preprocessing.filler(self.backend.input)
            for image in self.images[len(seen) : count]:
                fill(image)
                self.backend.run()
                second, first = np.sort(self.logits.decode(self.backend.tensors[1]))[-2:].tolist()
                seen.append((int(self.backend.tensors[0].argmax()), first - second))
        return np.array(seen[:count])

    def right(self, convention: Convention, count: int) -> NDArray[np.bool_]:
        outputs = self._run(convention, count)[:, 0].astype(int)
        return np.asarray(class_order(convention.class_order, self.knowledge)[outputs] == self.labels[:count])

    def ranked(self, conventions: Sequence[Convention], count: int) -> list[Convention]:
        def merit(convention: Convention) -> float:
            saturated = not np.median(self._run(convention, count)[:, 1]) < _SATURATED_GAP
            return float(self.right(convention, count).mean()) - 0.03 * saturated

        merits = {convention: merit(convention) for convention in progress(conventions, "trying inputs", "way")}
        return sorted(merits, key=lambda convention: -merits[convention])

    def clearly_better(self, challenger: Convention, holder: Convention) -> bool:
        """A sign test on the images that only one of the two gets right."""
        first, second = (self.right(convention, len(self.images)) for convention in (challenger, holder))
        return bool(first.sum() - second.sum() > 2.5 * math.sqrt((first != second).sum()))


def _conventions(input: Tensor, knowledge: Knowledge, fixed: Overrides) -> Iterator[Convention]:
    channels = ("rgb", "bgr") if input.extent[0] == 3 else ("grey",)
    if fixed.channels not in (None, *channels):
        raise InputError("the model takes grey images: leave out --channels")
    orders = {class_order(name, knowledge).tobytes(): name for name in (*CLASS_ORDERS[::-1], fixed.class_order) if name}
    scalings = dict.fromkeys([*SCALINGS.values(), fixed.scaling or SCALINGS["0-1"]])
    for scaling, channel, order in product(scalings, channels, sorted(orders.values(), key=CLASS_ORDERS.index)):
        yield Convention(channel, scaling, order, fixed.resize or RESIZES[0])


def find_convention(
    backend: Backend,
    input: Tensor,
    logits: Tensor,
    images: Sequence[Pixels],
    labels: NDArray[np.int64],
    knowledge: Knowledge,
    fixed: Overrides,
) -> Convention:
    """`images` are of known classes, in random order."""
    trials, count = _Trials(backend, input, logits, images, labels, knowledge), len(images)
    first_look = trials.ranked(list(_conventions(input, knowledge, fixed)), _FIRST_LOOK)
    allowed = [convention for convention in first_look if fixed.allow(convention)]
    finalists = trials.ranked(list(dict.fromkeys(first_look[:_FINALISTS] + allowed[:2])), count)
    chosen = next(convention for convention in finalists if fixed.allow(convention))

    resized = [chosen._replace(resize=resize) for resize in RESIZES[:2] if resize != chosen.resize]
    if any(image.shape[:2] != input.extent[1:] for image in images):
        finalists = trials.ranked(finalists + resized, count)
        # The kernels differ little, so the default yields only to clear evidence.
        chosen = next((c for c in resized if fixed.allow(c) and trials.clearly_better(c, chosen)), chosen)

    def described(convention: Convention) -> str:
        return f"{convention} ({trials.right(convention, count).mean():.1%} right)"

    rival = next(convention for convention in finalists if convention != chosen)
    say(f"input: {described(chosen)}, on {count:,} images")
    say(f"runner-up: {described(rival)}")
    if trials.clearly_better(rival, chosen):
        warn(f"{described(rival)} is clearly better than what the flags ask for: check them")
    if _near_chance(trials.right(chosen, count), labels, len(knowledge.ids)):
        raise InputError(
            f"the model does little better than chance with {described(chosen)}: check that the labels and the "
            "knowledge base are this model's, and set --channels, --scale or --mean and --std, and --class-order"
        )
    return chosen


def _near_chance(right: NDArray[np.bool_], labels: NDArray[np.int64], classes: int) -> bool:
    """By the mean over classes, so that always naming the commonest class earns nothing."""
    recalls = [right[labels == label].mean() for label in np.unique(labels)]
    chance = 1 / (len(recalls) if len(recalls) > 1 else classes)
    return bool(np.mean(recalls) < chance + 0.25 * (1 - chance))
