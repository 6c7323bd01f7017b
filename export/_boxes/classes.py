"""A detector's classes: from a knowledge base, a label file or the model's metadata, numbered as the model does."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._knowledge.label_file import distinct_names, may_be_heading
from .._knowledge.sheet import as_knowledge, problems, read_sheet
from .._model.metadata import class_names

# The numbers that COCO's 91 categories, counted from 0, leave out of its 80 classes.
_UNUSED_IN_COCO = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82)
_NO_OBJECT = ("???", "background", "__background__", "unlabeled")


def _named(ids: tuple[int, ...], names: tuple[str, ...]) -> Knowledge:
    """A monitor file needs one group of attributes."""
    return Knowledge(ids, names, ("kind",), (("object",),), ((0,),) * len(ids))


def read_classes(model: Path, source: str | Knowledge | None) -> Knowledge:
    if isinstance(source, Knowledge):  # of a monitor, which gave a model of one class a second
        count = 1 if source.names[1:] == (BACKGROUND_NAME,) else None
        return replace(source, ids=source.ids[:count], names=source.names[:count], choices=source.choices[:count])
    if source is None:
        if not (names := class_names(model)):
            raise InputError(f"{model} does not name its classes: give -k coco, or a file with one name a line")
        return _named(tuple(range(len(names))), tuple(distinct_names(names)))
    sheet = read_sheet(source)
    for problem in problems(sheet, partial=len(sheet.rows) == 1):
        raise InputError(problem)
    knowledge = as_knowledge(sheet)
    return knowledge if knowledge.groups else _named(knowledge.ids, knowledge.names)


def _with_ids(knowledge: Knowledge, ids: Iterable[int]) -> Knowledge:
    if len(own := tuple(ids)) > 1:
        return replace(knowledge, ids=own)
    # A monitor file needs two classes. The model never gives the second.
    return replace(
        knowledge, ids=(*own, own[0] + 1), names=(*knowledge.names, BACKGROUND_NAME), choices=knowledge.choices * 2
    )


def numberings(knowledge: Knowledge, classes: int | None) -> list[Knowledge]:
    """Each way in which a model of so many classes may number them, as the knowledge base's ids.

    Where `classes` is None, only the data can tell whether the model counts from 0 or from 1.
    """
    ids, count = knowledge.ids, len(knowledge.ids)
    if classes == count:
        return [_with_ids(knowledge, range(count))]
    found = [_with_ids(knowledge, ids)] if classes is None else []
    if count > 1 and (knowledge.names[0].casefold().startswith(_NO_OBJECT) or may_be_heading(knowledge.names[0])):
        knowledge = replace(knowledge, ids=ids[1:], names=knowledge.names[1:], choices=knowledge.choices[1:])
    from_0 = [id - knowledge.ids[0] for id in knowledge.ids]
    has_gaps = from_0[-1] >= len(from_0)
    with_gaps = [id for id in range(90) if id not in _UNUSED_IN_COCO] if from_0 == list(range(80)) else from_0
    ways = [from_0, [id + 1 for id in with_gaps]]
    if classes is not None:
        # A column before the first class is allowed only where others are unused too: else a name is missing.
        ways = [way for way in (from_0, with_gaps, ways[1]) if way[-1] == classes - 1]
        ways = [way for way in ways if not way[0] or has_gaps or (with_gaps != from_0 and classes == 91)][:1]
    return list({own.ids: own for own in [*found, *(_with_ids(knowledge, way) for way in ways)]}.values())
