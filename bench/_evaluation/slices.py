"""Breaks the figures down by class, size, brightness and the data's own columns, and finds the worst slices."""

import difflib
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...data._messages import listed
from ...data._table import fold, is_missing, real_numbers, tidy, whole_number
from ...data._walk import natural_order
from ...export._calibration.bounds import CONFIDENCE
from ...export._examples import NO_ROW
from ...monitor._format.contents import Doubles, Indices
from ...monitor._format.errors import InputError
from .judged import Classes, Judged, Report
from .measures import measure

CLASS, PREDICTED, SIZE = "class", "predicted", "size"
SLICED = ("errors_accepted", "false_rejects")
_STEPS = {SIZE: (0, 16, 24, 32, 48, 64, 96, 128, 256), "brightness": (0, 32, 64, 96, 128, 192)}
_EMPTY = "(empty)"
_FEW_VALUES = 20  # a column with no more is sliced unasked
_COUNTERS = ("id", "frame", "frame id")  # but not these, which only number the images
_MOST_VALUES = 500
_RANGES = 5  # that a column of many numbers is cut into
_WORST = 5
_STANDS_OUT = 1.5  # times the overall share
_FEWEST_EVENTS = 3

Where = Sequence[tuple[str, str]]  # columns, each with a value or *


class Slice(NamedTuple):
    column: str
    value: str
    rows: Indices
    class_id: int | None = None
    outer: "Slice | None" = None
    """The slice of another column that this one lies in."""

    @property
    def values(self) -> str:
        return f"{self.outer.values}, {self.value}" if self.outer else self.value

    def __str__(self) -> str:
        return (f"{self.outer}, " if self.outer else "") + f"{self.column}={self.value}"


def _combined(outer: Sequence[Slice], inner: Sequence[Slice]) -> list[Slice]:
    if (count := len(outer) * len(inner)) > 10 * _MOST_VALUES:
        raise InputError(f"these columns make {count:,} slices together: combine columns with fewer values")
    return [b._replace(rows=np.intersect1d(a.rows, b.rows, assume_unique=True), outer=a) for a in outer for b in inner]


def _grouped(index: Indices, groups: int) -> list[Indices]:
    return np.split(np.argsort(index, kind="stable"), np.bincount(index, minlength=groups).cumsum()[:-1])


def _by_class(column: str, known: Classes, no_class: str, places: Indices) -> list[Slice]:
    classes = [*known, (NO_ROW, no_class)]
    groups = _grouped(np.where(places == NO_ROW, len(classes) - 1, places), len(classes))
    return [Slice(column, name, rows, class_id) for (class_id, name), rows in zip(classes, groups, strict=True)]


def _by_range(column: str, numbers: Doubles, starts: Sequence[float], names: Sequence[str]) -> list[Slice]:
    index = np.where(np.isnan(numbers), len(names), np.searchsorted(starts, numbers, "right") - 1)
    *groups, empty = _grouped(index, len(names) + 1)
    slices = [Slice(column, name, rows) for name, rows in zip(names, groups, strict=True)]
    return [*slices, Slice(column, _EMPTY, empty)] if len(empty) else slices


def by_steps(column: str, numbers: Doubles) -> list[Slice]:
    starts = _STEPS[column]
    names = [*(f"{start}-{end - 1}" for start, end in pairwise(starts)), f"{starts[-1]}+"]
    return _by_range(column, numbers, starts, names)


def _quantities(cells: Sequence[str]) -> Doubles | None:
    """The column as numbers, if it holds a quantity and not ids."""
    distinct = {cell for cell in set(cells) if cell and not is_missing(cell)}
    whole = all(whole_number(cell) is not None for cell in distinct)
    if len(distinct) <= (_MOST_VALUES if whole else _FEW_VALUES):
        return None
    numbers = real_numbers(distinct)
    return None if len(numbers) < len(distinct) else np.array([numbers.get(cell, math.nan) for cell in cells])


def _by_value(column: str, cells: Sequence[str], others: Sequence[str]) -> list[Slice]:
    """Each of the `others` is a slice too, even if it is empty. A model may find nothing at night."""
    if (numbers := _quantities(cells)) is not None:
        starts = np.unique(np.nanquantile(numbers, np.arange(_RANGES) / _RANGES, method="lower")).tolist()
        ends = [*starts[1:], np.nanmax(numbers)]
        return _by_range(column, numbers, starts, [f"{a:.10g} to {b:.10g}" for a, b in zip(starts, ends, strict=True)])
    keys = {cell: fold(cell) for cell in dict.fromkeys([*cells, *others])}
    spellings = {key: tidy(cell) or _EMPTY for cell, key in reversed(keys.items())}
    if len(spellings) > _MOST_VALUES:
        raise InputError(f"{column!r} has {len(spellings):,} values: slice by a column with at most {_MOST_VALUES}")
    places = {key: place for place, key in enumerate(sorted(spellings, key=natural_order))}
    groups = _grouped(np.array([places[keys[cell]] for cell in cells], np.int64), len(places))
    return [Slice(column, spellings[key], rows) for key, rows in zip(places, groups, strict=True)]


def suggestion(given: str, choices: Collection[str]) -> str:
    """The end of a message about a misspelt name."""
    by_key = {fold(choice): choice for choice in choices}
    if close := difflib.get_close_matches(fold(given), by_key, 1):
        return f"did you mean {by_key[close[0]]!r}?"
    return f"use one of {listed(choices, 12)}"


def _column(given: str, names: Collection[str]) -> str:
    by_key = {fold(name): name for name in names}
    if fold(given) not in by_key:
        raise InputError(f"the data has no column {given!r}: {suggestion(given, by_key.values())}")
    return by_key[fold(given)]


def _columns(given: str, names: Collection[str]) -> list[str]:
    """One column, or several with commas between them."""
    return [_column(part, names) for part in ([given] if fold(given) in map(fold, names) else given.split(","))]


def _named(slices: Sequence[Slice], column: str, value: str) -> Slice:
    number = whole_number(value)
    found = [s for s in slices if fold(s.value) == fold(value) or (number is not None and s.class_id == number)]
    if not found:
        raise InputError(f"there is no {column} {value!r}: {suggestion(value, [s.value for s in slices])}")
    if len(found) > 1:
        choices = " or ".join(f"{s.value!r} (id {s.class_id})" for s in found[:2])
        raise InputError(f"{value!r} could be {choices}: give a name or an id that only one class has")
    return found[0]


class Names(NamedTuple):
    """What is known of the slices before the model has run."""

    classes: Classes
    no_class: str
    columns: Sequence[str]
    """Besides the class, the size and the brightness."""
    aliases: Collection[str] = ()

    def require(self, by: Sequence[str] = (), where: Where = ()) -> None:
        """Refuses a misspelt column or class. The values of other columns are checked by `Slices.find`."""
        names = [CLASS, *_STEPS, *self.columns]
        for given in by:
            _columns(given, names)
        for column, value in where:
            if fold(_column(column, names)) == CLASS and value != "*" and fold(value) not in self.aliases:
                _named(_by_class(CLASS, self.classes, self.no_class, np.zeros(0, int)), column, value)


class Columns:
    """The ways to slice some rows. A column of the data wins over `size` and `brightness`, but not over a class."""

    def __init__(
        self,
        made: Mapping[str, list[Slice]],
        cells: Mapping[str, Sequence[str]],
        others: Mapping[str, Sequence[str]],
        aliases: Mapping[str, Slice],
    ) -> None:
        """`others` are values that no row need have. `aliases` are further classes, by their folded names."""
        self._made = {name: parts for name, parts in made.items() if name not in _STEPS or name not in map(fold, cells)}
        self._cells = {name: column for name, column in cells.items() if fold(name) not in self._made}
        self._names, self._others, self._aliases = [*self._made, *self._cells], others, aliases

    def has(self, columns: str) -> bool:
        with suppress(InputError):
            return bool(self.name(columns))
        return False

    def name(self, columns: str) -> str:
        return ", ".join(_columns(columns, self._names))

    def of(self, columns: str) -> list[Slice]:
        names = _columns(columns, self._names)
        for name in set(names) - self._made.keys():
            self._made[name] = _by_value(name, self._cells[name], self._others.get(name, ()))
        return reduce(_combined, (self._made[name] for name in names))

    def find(self, where: Where) -> list[Slice]:
        """A value is a name, a class's id, or * for each slice of the column."""
        return reduce(_combined, (self._find(_column(column, self._names), value) for column, value in where))

    def _find(self, column: str, value: str) -> list[Slice]:
        parts, steps = self.of(column), column not in (*self._cells, CLASS, PREDICTED)
        if value == "*":
            return [s for s in parts if s.class_id != NO_ROW and (len(s.rows) or not steps)]
        if steps and value in (starts := [f"{start}+" for start in _STEPS[column]]):
            rows = np.concatenate([s.rows for s in parts[starts.index(value) : len(starts)]])
            return [Slice(column, value, np.unique(rows))]
        if column == CLASS and fold(value) in self._aliases.keys() - {fold(s.value) for s in parts}:
            return [self._aliases[fold(value)]]
        return [_named(parts, column, value)]


class Slices(Columns):
    """The slices of what was judged."""

    def __init__(self, judged: Judged) -> None:
        self._judged, no_class = judged, judged.words.no_class
        made = {CLASS: _by_class(CLASS, judged.classes, no_class, judged.counted_under)}
        if judged.paired:  # or else an item's class is already the predicted one
            made[PREDICTED] = _by_class(PREDICTED, judged.classes, no_class, judged.predicted)[:-1]
        made |= {SIZE: by_steps(SIZE, judged.sizes), "brightness": by_steps("brightness", judged.brightness)}
        aliases = {name: made[CLASS][place] for name, place in judged.aliases.items()}
        super().__init__(made, judged.columns, judged.image_columns, aliases)
        few = (name for name, cells in self._cells.items() if 1 < len(set(cells)) <= _FEW_VALUES)
        self._unasked = [*self._made, *(name for name in few if fold(name) not in _COUNTERS)]

    def figures(self, asked: Sequence[str], overall: Mapping[str, Report]) -> Report:
        """The keys `slices` and `worst` of a report."""
        tables: dict[str, list[Report]] = {}
        suspects: dict[str, list[tuple[float, Report]]] = {name: [] for name in SLICED}
        columns = {name: [s for s in self.of(name) if len(s.rows)] for name in (*map(self.name, asked), *self._unasked)}
        # Among many slices, some stand out by chance alone.
        confidence = 1 - (1 - CONFIDENCE) / sum(map(len, columns.values()))
        for column, parts in columns.items():
            for part in parts:
                row: Report = {"value": part.values, "frames": len(part.rows)}
                row["tracks"] = len(np.unique(self._judged.units[part.rows]))
                for name in SLICED:
                    measured, usual = measure(self._judged, name, part.rows), overall[name]
                    row[name] = measured.as_json()
                    repeats_class = (column, name) == (PREDICTED, "false_rejects")
                    if measured.events >= _FEWEST_EVENTS and not repeats_class:
                        certain = measured.shares.lower(confidence) > usual["by_track"]
                        if certain or row[name]["share"] >= _STANDS_OUT * usual["share"]:
                            entry = {"measure": name, "column": column, "value": part.values, "slice": str(part)}
                            entry["certain"] = certain
                            suspects[name].append((measured.shares.lower(), entry | row[name]))
                tables.setdefault(column, []).append(row)
        ranked = (sorted(found, key=lambda suspect: -suspect[0])[:_WORST] for found in suspects.values())
        return {"slices": tables, "worst": [entry for found in ranked for _, entry in found]}
