"""`plausi knowledge learn`: a whole knowledge base, from nothing or from a part of one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....data._datasets.dataset import Dataset, open_dataset
from ....data._messages import warn
from ....data._table import fold, whole_number
from ....monitor._format.contents import Doubles
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import Knowledge
from ..._knowledge.sheet import ClassRow, Sheet, as_csv, as_knowledge, problems
from ..._options import Options
from ..binding import bind_model, graph_for
from ..labels import examples_of, labels_of, without_labels
from .classes import classes_for
from .learn import Survey, learn_attributes, like, survey

_TRUSTED = 0.8  # of a group's written cells must agree with the most similar class, for empty ones to be copied


def learn(model: Path, data_path: Path, sheet: Sheet | None, options: Options) -> tuple[Knowledge, bytes]:
    """The knowledge base and its CSV file. All that `sheet` holds is kept."""
    sheet = sheet or Sheet(Path(), (), ())
    if problem := next(problems(sheet, partial=True), None):
        raise InputError(problem)
    dataset = open_dataset(data_path, options.track_pattern)
    graph = graph_for(model, dataset, None, options)
    if len(sheet.rows) < graph.output.size:
        known, outside = classes_for(model, graph, dataset, None, options.overrides)
        dataset = without_labels(dataset, outside)
        sheet = _with_every_class(sheet, known, dataset)
    sheet = replace(sheet, rows=tuple(sorted(sheet.rows, key=lambda row: whole_number(row.id) or 0)))
    classes = as_knowledge(sheet)
    data = examples_of(dataset, classes)
    extractor, order = bind_model(model, graph, data, classes, options.overrides, may_guess=True)
    found = survey(extractor, graph.taps, data, order)
    if unseen := [name for name, count in zip(classes.names, found.images, strict=True) if not count]:
        warn(f"{len(unseen):,} of the classes have no images, such as {unseen[0]!r}: their learned values mean nothing")
    sheet = filled(sheet, found)
    knowledge = learn_attributes(as_knowledge(sheet), found)
    return knowledge, as_csv(knowledge, sheet.notes, [row.notes for row in sheet.rows])


def _with_every_class(sheet: Sheet, classes: Knowledge, dataset: Dataset) -> Sheet:
    """Adds an empty row for each class that only the data has."""
    numbered = all(whole_number(str(label)) is not None for label in set(labels_of(dataset)))
    ids, names = {whole_number(row.id) for row in sheet.rows}, {fold(row.name) for row in sheet.rows}
    new = [
        ClassRow(0, str(class_id), name, ("",) * len(sheet.groups), ("",) * len(sheet.notes))
        for class_id, name in zip(classes.ids, classes.names, strict=True)
        if class_id not in ids and (numbered or fold(name) not in names)
    ]
    whole = replace(sheet, rows=(*sheet.rows, *new))
    if len(whole.rows) != len(classes.ids) or any(problems(whole, partial=True)):
        raise InputError(
            f"{sheet.path} has {len(sheet.rows):,} of the model's {len(classes.ids):,} classes, and its ids and names "
            f"do not show which of {dataset.path} are missing: add a row with the class and name of each"
        )
    return whole


def filled(sheet: Sheet, found: Survey) -> Sheet:
    """Gives the sheet a value in every cell, and a note on each row that got one."""
    gaps = [[group for group, cell in zip(sheet.groups, row.values, strict=True) if not cell] for row in sheet.rows]
    if not any(gaps):
        return sheet
    warn(f"filled {sum(map(len, gaps)):,} empty cells: check the rows whose note says so")
    names, likeness = [row.name for row in sheet.rows], found.looks @ found.looks.T
    columns = [_filled_group(cells, names, likeness) for cells in zip(*(r.values for r in sheet.rows), strict=True)]
    rows = []
    for row, groups, values in zip(sheet.rows, gaps, zip(*columns, strict=True), strict=True):
        note, *others = row.notes or [""]
        if groups:
            note += f"{'; ' if note else ''}filled in by plausi: {', '.join(groups)}"
        rows.append(row._replace(values=values, notes=(note, *others)))
    return replace(sheet, rows=tuple(rows), notes=sheet.notes or ("note",))


def _filled_group(cells: Sequence[str], names: Sequence[str], likeness: Doubles) -> list[str]:
    """Lookalikes share a shape but not a number. In a group like the latter, a class gets a value of its own."""
    empty = np.array([not cell for cell in cells])
    written, nearest = np.flatnonzero(~empty), np.where(empty | np.eye(len(cells), dtype=bool), -2, likeness).argmax(1)
    agreeing = sum(fold(cells[nearest[row]]) == fold(cells[row]) for row in written.tolist())
    trusted = len(written) > 2 and agreeing >= _TRUSTED * len(written)
    return [
        cell or (cells[nearest[row]] if trusted and likeness[row, nearest[row]] > 0 else like([names[row]]))
        for row, cell in enumerate(cells)
    ]
