"""The words of an explanation."""

from collections.abc import Sequence

from ._format.knowledge import Knowledge
from ._kernel.rule import INVALID_ATTRIBUTES, LOW_CONFIDENCE, OK

UNCLEAR = 0.3  # a clarity below this names no value
LEARNED = "learned "  # begins the name of a group that no person wrote


def _phrase(group: str, value: str, clarity: float, expected: bool, groups: Sequence[str]) -> str:
    """Yes, no and none say nothing without their group, and an absence is news only where it was not expected.

    A value that names a group, as the pictogram "number" does, leaves the word to that group.
    """
    if clarity < UNCLEAR:
        return f"{group} unclear"
    if value.lower() == "yes":
        return group
    if value.lower() in ("no", "none"):
        return "" if expected else f"not {group}" if value.lower() == "no" else f"no {group}"
    return "" if value in groups else value


def explain(knowledge: Knowledge, reason: int, predicted: int, other: int, seen: Sequence[tuple[int, float]]) -> str:
    """`seen` holds each group's choice and clarity."""
    groups = zip(knowledge.groups, knowledge.values, knowledge.choices[predicted], seen, strict=True)
    phrases = (
        _phrase(group, values[got], clarity, got == due, knowledge.groups)
        for group, values, due, (got, clarity) in groups
    )
    sight = "seen as " + (", ".join(filter(None, phrases)) or "having none of the attributes")
    if any(group.startswith(LEARNED) for group in knowledge.groups):
        sight += " (learned attributes)"
    label = knowledge.names[predicted]
    if reason == OK:
        return f"{label} accepted: {sight}"
    if reason == LOW_CONFIDENCE:
        return f"{label} rejected: {sight}; that fits, but the evidence is too weak"
    if reason == INVALID_ATTRIBUTES:
        return f"{label} rejected: {sight}; no class has these attributes"
    return f"{label} rejected: {sight}; that fits {knowledge.names[other]} better"
