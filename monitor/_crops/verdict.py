"""The words of an explanation."""

from collections.abc import Sequence

from .._format.codes import INVALID_ATTRIBUTES, LOW_CONFIDENCE, OK, UNKNOWN_SUBJECT
from .._format.knowledge import Knowledge

UNCLEAR = 0.3  # a clarity below this names no value
LEARNED = "learned "  # begins the name of a group that no person wrote
OTHER = "other"  # the value seen in a group where none of its own values fits


def _phrase(group: str, value: str | None, clarity: float, expected: bool, groups: Sequence[str]) -> str:
    """Yes, no and none say nothing without their group, and an absence is news only where it was not expected.

    A value that names a group, as the pictogram "number" does, leaves the word to that group. None is OTHER.
    """
    if clarity < UNCLEAR:
        return f"{group} unclear"
    if value is None:
        return f"another {group}"
    if value.lower() == "yes":
        return group
    if value.lower() in ("no", "none"):
        return "" if expected else f"not {group}" if value.lower() == "no" else f"no {group}"
    return "" if value in groups else value


def describe(groups: Sequence[str], values: Sequence[str]) -> str:
    """A named subject's attributes. A value is empty where it is not known."""
    pairs = zip(groups, values, strict=True)
    return ", ".join(filter(None, (_phrase(group, value, 1, True, groups) for group, value in pairs)))


def explain(knowledge: Knowledge, reason: int, predicted: int, other: int, seen: Sequence[tuple[int, float]]) -> str:
    """`seen` holds each group's choice and clarity. A choice past the group's values is OTHER."""
    label = knowledge.names[predicted]
    if reason == UNKNOWN_SUBJECT:
        name, description, _ = knowledge.subjects[other]
        known = f" ({description})" if description else ""
        return f"{label} rejected: this is '{name}', which the model does not know{known}"
    groups = zip(knowledge.groups, knowledge.values, knowledge.choices[predicted], seen, strict=True)
    phrases = (
        _phrase(group, values[got] if got < len(values) else None, clarity, got == due, knowledge.groups)
        for group, values, due, (got, clarity) in groups
    )
    sight = "seen as " + (", ".join(filter(None, phrases)) or "having none of the attributes")
    if any(group.startswith(LEARNED) for group in knowledge.groups):
        sight += " (learned attributes)"
    if reason == OK:
        return f"{label} accepted: {sight}"
    if reason == LOW_CONFIDENCE:
        return f"{label} rejected: {sight}; that fits, but the evidence is too weak"
    if any(got == len(values) for values, (got, _) in zip(knowledge.values, seen, strict=True)):
        return f"{label} rejected: {sight}; that is like nothing that the model knows"
    if reason == INVALID_ATTRIBUTES:
        return f"{label} rejected: {sight}; no class has these attributes"
    return f"{label} rejected: {sight}; that fits {knowledge.names[other]} better"
