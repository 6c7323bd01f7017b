"""A detector's classes: from a knowledge base, a label file or the model's metadata, numbered as the model does."""

from dataclasses import replace
from pathlib import Path

from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._knowledge.label_file import distinct_names
from .._knowledge.sheet import as_knowledge, problems, read_sheet
from .._model.metadata import class_names

# The numbers that COCO's 91 categories, counted from 0, leave out of its 80 classes.
_UNUSED_IN_COCO = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82)
_NO_OBJECT = ("???", "background", "__background__", "unlabeled")


def _named(ids: tuple[int, ...], names: tuple[str, ...]) -> Knowledge:
    """A monitor file needs one group of attributes."""
    return Knowledge(ids, names, ("kind",), (("object",),), ((0,),) * len(ids))


def read_classes(model: Path, source: str | None) -> Knowledge:
    if source is None:
        if not (names := class_names(model)):
            raise InputError(f"{model} does not name its classes: give -k coco, or a file with one name a line")
        return _named(tuple(range(len(names))), tuple(distinct_names(names)))
    sheet = read_sheet(source)
    for problem in problems(sheet, partial=len(sheet.rows) == 1):
        raise InputError(problem)
    knowledge = as_knowledge(sheet)
    return knowledge if knowledge.groups else _named(knowledge.ids, knowledge.names)


def numbered_by_model(knowledge: Knowledge, classes: int | None) -> Knowledge | None:
    """Gives the knowledge base the model's own class indices as ids. None if it is not for so many classes."""
    count = len(knowledge.ids)
    if classes == count - 1 and knowledge.names[0].casefold().startswith(_NO_OBJECT):
        knowledge = replace(knowledge, names=knowledge.names[1:], choices=knowledge.choices[1:])
    elif (classes, count) == (90, 80) and knowledge.ids[-1] == 79:
        return replace(knowledge, ids=tuple(index for index in range(90) if index not in _UNUSED_IN_COCO))
    elif (classes, count) == (90, 80) and knowledge.ids[-1] in (89, 90):
        return replace(knowledge, ids=tuple(index - knowledge.ids[0] for index in knowledge.ids))
    elif classes not in (None, count):
        return None
    ids = knowledge.ids if classes is None else tuple(range(classes))
    if len(ids) > 1:
        return replace(knowledge, ids=ids)
    # A monitor file needs two classes. The model never gives the second.
    return replace(
        knowledge, ids=(*ids, ids[0] + 1), names=(*knowledge.names, BACKGROUND_NAME), choices=knowledge.choices * 2
    )
