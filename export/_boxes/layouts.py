"""Finds the rows of the table of families that fit a model's outputs, by what its file says and by their shapes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from ...monitor._boxes.layout import Columns, Decoding, Grid, Level, Nms, Output, pyramid
from .families import FAMILIES, Family

_FEWEST_CANDIDATES = 16  # with a score for every class. Fewer are no detector's.
_STRIDES = (4, 8, 16, 32, 64, 128)
_VARYING = -1  # candidates
_WIDTHS = {"box": 4, "objectness": 1, "confidence": 1, "class": 1, "batch": 1}
_SELECTING = {"end2end", "TopK", "NonMaxSuppression", "TOPK_V2", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"}


class Clues(NamedTuple):
    """What a model's file says of its outputs."""

    outputs: Sequence[Output]
    size: tuple[int, int]
    """The input's height and width."""
    stated: Collection[str] = ()
    """Signs from the metadata. They rule out every family without them."""
    seen: Collection[str] = ()
    """Signs from the graph. They decide between families that read the same columns."""
    extras: Sequence[int] = (0,)
    """How many mask weights or keypoint values may end a row."""

    @property
    def suppresses(self) -> bool:
        """Whether the graph itself thins out its candidates."""
        return not _SELECTING.isdisjoint({*self.stated, *self.seen})


class Layout(NamedTuple):
    """One way to decode the outputs."""

    family: Family
    decoding: Decoding
    classes: int | None
    """None where the outputs do not tell."""
    signed: bool = False

    @property
    def is_rare(self) -> bool:
        usual = self.family.strides
        return not self.signed and usual is not None and len(self.decoding.grids) not in usual

    @property
    def is_wide(self) -> bool:
        """Whether it has more classes than candidates, as an output has that is read the wrong way round."""
        return (self.classes or 0) > sum(self.decoding.rows_of(level.box) for level in self.decoding.levels)

    @property
    def reading(self) -> Decoding:
        """What is the same for all projects that read the same boxes from the same columns."""
        return self.decoding._replace(family="", nms=Nms())


class _Table(NamedTuple):
    """An output, taken as a row for each candidate."""

    output: int
    width: int
    step: int = 1
    by_anchor: bool = False
    planar: bool = False


class _LevelFit(NamedTuple):
    level: Level
    by_anchor: bool
    planar: tuple[bool, ...]
    """For each of its outputs: whether a column's values lie together."""


def _tables(outputs: Sequence[Output], anchors: int, maps: bool) -> dict[int, list[_Table]]:
    """Each way to take each output, by its number of candidates. A map has so many anchors a cell."""
    tables = defaultdict(list)
    for index, (tensor, shape) in enumerate(outputs):
        if tensor.varies:
            tables[_VARYING].append(_Table(index, tensor.size))
            continue
        if not maps and sum(side > 1 for side in shape) > 2:
            continue
        ways = [_Table(index, shape[-1] if len(shape) > 1 else 1, by_anchor=len(shape) == 4)]
        if len(shape) == 2:
            ways.append(_Table(index, shape[0], shape[1], planar=True))
        elif len(shape) == 3:
            ways = [_Table(index, shape[2] // anchors)] if shape[2] % anchors == 0 else []
            ways += (
                [_Table(index, shape[0] // anchors, shape[1] * shape[2], True, True)] if shape[0] % anchors == 0 else []
            )
        for table in ways:
            tables[tensor.size // table.width].append(table)
    return tables


def _columns(table: _Table, roles: Sequence[str], widths: Mapping[str, int]) -> dict[str, Columns] | None:
    """Shares the table's columns among the roles. The scores take what the others leave."""
    left = table.width - sum(widths.get(role, 0) for role in roles)
    if not (left > 0 if "scores" in roles else left == 0):
        return None
    found, first = {}, 0
    for role in roles:
        found[role] = Columns(*table[:3], first, widths.get(role, left))
        first += found[role].length
    return found


def _levels(family: Family, tables: Sequence[_Table], widths: Mapping[str, int]) -> list[_LevelFit]:
    """Each way in which some of the tables, which have the same candidates, make the family's outputs."""
    fitting = [
        [(table, columns) for table in tables if (columns := _columns(table, roles.split(), widths))]
        for roles in family.outputs.split("|")
    ]
    levels = []
    for choice in product(*fitting):
        if len({table.output for table, _ in choice}) == len(choice):
            roles = {role: own for _, columns in choice for role, own in columns.items()}
            box, scores = roles.get("box") or roles["bins"], roles.get("scores") or roles["confidence"]
            level = Level(box, scores, roles.get("objectness"), roles.get("class"))
            levels.append(_LevelFit(level, choice[0][0].by_anchor, tuple(table.planar for table, _ in choice)))
    return levels


def _with_anchors(family: Family, grids: Sequence[Grid], by_anchor: bool, width: int) -> tuple[Grid, ...]:
    """Gives the grids with the family's anchors, or none if those are for other strides."""
    if not family.anchors:
        return tuple(grids)
    if [grid.stride for grid in grids] != list(_STRIDES[1:][: len(family.anchors)]):
        return ()
    if family.coding == "anchors":
        return tuple(g._replace(anchors=a, by_anchor=by_anchor) for g, a in zip(grids, family.anchors, strict=True))
    # These are in strides, and a stride is stretched so that whole cells cover the input.
    return tuple(
        grid._replace(stride=stride, anchors=tuple((w * stride, h * stride) for w, h in anchors), by_anchor=by_anchor)
        for grid, anchors in zip(grids, family.anchors, strict=True)
        for stride in [width / grid.columns]
    )


def _cut(
    family: Family, found: Mapping[int, Sequence[_LevelFit]], size: tuple[int, int], each: int
) -> Iterator[tuple[tuple[Level, ...], tuple[Grid, ...]]]:
    """Gives the levels and grids of a head that has outputs for each of several strides."""
    # Only the other strides can tell the order of the axes in a map of 80 x 80 x 80.
    alike: dict[object, dict[Grid, list[_LevelFit]]] = defaultdict(lambda: defaultdict(list))
    for stride in _STRIDES:
        grid = Grid(math.ceil(size[0] / stride), math.ceil(size[1] / stride), stride, ((stride, stride),))
        for one in found.get(each * grid.size, ()):
            alike[one.level.scores.length, one.planar][grid].append(one)
    for strides in (own for own in alike.values() if len(own) == max(map(len, alike.values()))):
        # Where two outputs of a stride are equally wide, every stride lists them in the same order.
        for choice in zip(*strides.values(), strict=False) if len(strides) > 1 else ():
            distinct = len({one.level.box.output for one in choice}) == len(choice)
            if distinct and (grids := _with_anchors(family, list(strides), choice[0].by_anchor, size[1])):
                yield tuple(one.level for one in choice), grids


def _per_cell(size: tuple[int, int], candidates: int) -> int:
    return next((each for each in (1, 3) if candidates % each == 0 and pyramid(*size, candidates // each)), 0)


def _placed(
    family: Family, clues: Clues, widths: Mapping[str, int], signed: bool
) -> Iterator[tuple[tuple[Level, ...], tuple[Grid, ...]]]:
    each = len(family.anchors[0]) if family.anchors else 1
    tables = _tables(clues.outputs, each, maps=family.coding != "direct")
    found = {count: _levels(family, alike, widths) for count, alike in tables.items()}
    cuts = [] if family.coding == "direct" else list(_cut(family, found, clues.size, each))
    yield from cuts if signed or family.per_cell else ()
    for count in (count for count in found if not cuts and (signed or _per_cell(clues.size, count) in family.per_cell)):
        for level, by_anchor, _ in found[count]:
            if not (level.box.step == 1 and count != 1 if level.classes else count >= _FEWEST_CANDIDATES):
                continue
            grids = _with_anchors(family, pyramid(*clues.size, count // each), by_anchor, clues.size[1])
            if family.coding == "direct":
                yield (level,), ()
            elif sum(grid.size for grid in grids) == count:
                yield (level,), grids


def _decoding(family: Family, clues: Clues, levels: Sequence[Level], grids: tuple[Grid, ...]) -> Decoding:
    """It has only the outputs that it reads."""
    nms, (first, *_) = family.project.nms, levels
    if first.classes:
        tensor = clues.outputs[first.box.output].tensor
        rows = _VARYING if tensor.varies else tensor.size // first.box.width
        # A list with a row for every cell, which nothing in the graph thins out, still needs the project's NMS.
        if clues.suppresses or not _per_cell(clues.size, rows):
            nms = Nms()
        counts = [index for index, (own, _) in enumerate(clues.outputs) if own.size == 1 and not own.varies]
        levels = [first._replace(filled=Columns(counts[0], 1, 1, 0, 1))] if counts and not tensor.varies else levels
    used = sorted({columns.output for level in levels for columns in level if columns})
    levels = [Level._make(own and own._replace(output=used.index(own.output)) for own in level) for level in levels]
    outputs, offset = tuple(clues.outputs[index] for index in used), family.offset if grids else 0
    return Decoding(family.name, outputs, tuple(levels), family.order, True, family.coding, grids, offset, nms=nms)


def _layouts_of(family: Family, clues: Clues) -> Iterator[Layout]:
    signed = not {*clues.stated, *clues.seen}.isdisjoint(family.signs)
    for bins, extra in product(family.bins or (0,), clues.extras if "..." in family.outputs else (0,)):
        for levels, grids in _placed(family, clues, _WIDTHS | {"bins": 4 * bins, "...": extra}, signed):
            decoding, is_list = _decoding(family, clues, levels, grids), levels[0].classes is not None
            for in_pixels, logits in product(family.in_pixels, (False,) if is_list else (False, True)):
                way = decoding._replace(in_pixels=in_pixels, logits=logits)
                yield Layout(family, way, None if is_list else levels[0].scores.length, signed)


def find_layouts(clues: Clues) -> list[Layout]:
    """The likeliest comes first. Only the outputs' values can tell the rest apart."""
    found = [layout for family in FAMILIES for layout in _layouts_of(family, clues)]
    found = [layout for layout in found if not set(clues.stated).isdisjoint(layout.family.signs)] or found
    marked = {layout.reading for layout in found if layout.signed}
    kept = [layout for layout in found if layout.signed or layout.reading not in marked]
    return sorted(kept, key=lambda layout: (not layout.signed, layout.is_wide))
