"""Chooses the output that holds the class scores, where a model has several."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ...monitor._format.errors import InputError
from .flow import Flow
from .taps import ScoreOutput

_CLASS_WORDS = re.compile("class|cls|logit|prob|label", re.IGNORECASE)


class SeveralHeadsError(InputError):
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        listed = ", ".join(map(repr, names))
        super().__init__(f"{path} has several outputs that could be class scores ({listed}); choose one with --head")
        self.names = names


def distinct_heads(heads: Sequence[ScoreOutput]) -> list[ScoreOutput]:
    """One for each last layer. An output that a further layer reads is an embedding, and no head."""
    forms = {head.layer: head for head in reversed(heads)}
    return [h for h in heads if forms[h.layer] is h and not any(h.layer in other.body for other in heads)]


def choose_head(
    path: Path, flow: Flow, heads: Sequence[ScoreOutput], name: str | None, classes: int | None
) -> ScoreOutput:
    """The one called `name`, or else the only one that looks like scores for so many `classes`."""
    if not heads:
        shapes = ", ".join(str(list(flow.values[name].shape)) for name in flow.outputs if name in flow.values)
        raise InputError(
            f"{path} is not a classifier: no output ({shapes}) is a row of class scores from a dense or convolutional"
            " layer; use a model that gives one score for each class"
        )
    if name is not None:
        if named := [head for head in heads if name in (head.name, head.output.name, head.logits.name)]:
            return named[0]
        listed = ", ".join(repr(head.name) for head in heads)
        raise InputError(f"{path} has no output {name!r} that could be class scores; give --head one of: {listed}")
    # A sigmoid is no clue, since box heads end in one too.
    clues: list[Callable[[ScoreOutput], bool]] = [
        lambda head: head.output.size == classes,
        lambda head: any(other.softmax for other in heads if other.layer == head.layer),
        lambda head: not head.output.single,
        lambda head: bool(_CLASS_WORDS.search(head.name)),
    ]
    left = distinct_heads(heads)
    for clue in clues:
        left = [head for head in left if clue(head)] or left
    if len(left) > 1:
        raise SeveralHeadsError(path, [head.name for head in left])
    return left[0]
