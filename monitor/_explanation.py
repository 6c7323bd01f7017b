"""The words of an explanation."""

from collections.abc import Sequence

from ._kernel_rule import INVALID_ATTRIBUTES, LOW_CONFIDENCE, OK
from ._knowledge import Knowledge

UNCLEAR = 0.3  # a clarity below this names no value


def _phrase(group: str, value: str, clarity: float, expected: bool) -> str:
    """Yes, no and none say nothing without their group, and an absence is news only where it was not expected."""
    if clarity < UNCLEAR:
        return f"{group} unclear"
    if value.lower() == "yes":
        return group
    if value.lower() in ("no", "none"):
        return "" if expected else f"not {group}" if value.lower() == "no" else f"no {group}"
    return value


def explain(knowledge: Knowledge, reason: int, predicted: int, other: int, seen: Sequence[tuple[int, float]]) -> str:
    """`seen` holds each group's choice and clarity."""
    groups = zip(knowledge.groups, knowledge.values, knowledge.choices[predicted], seen, strict=True)
    phrases = (_phrase(group, values[got], clarity, got == due) for group, values, due, (got, clarity) in groups)
    sight = "seen as " + (", ".join(filter(None, phrases)) or "having none of the attributes")
    label = knowledge.names[predicted]
    if reason == OK:
        return f"{label} accepted: {sight}"
    if reason == LOW_CONFIDENCE:
        return f"{label} rejected: {sight}; that fits, but the evidence is too weak"
    if reason == INVALID_ATTRIBUTES:
        return f"{label} rejected: {sight}; no class has these attributes"
    return f"{label} rejected: {sight}; that fits {knowledge.names[other]} better"
