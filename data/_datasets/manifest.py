"""A CSV manifest with an image or a box on each row, as GTSRB's own files are, or a plain list of paths."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...monitor._format.errors import InputError
from .._annotations.annotated import TRACK_COLUMNS, Annotated
from .._annotations.table import box_columns, read_boxes
from .._annotations.yolo import find_listed
from .._images import IMAGE_SUFFIXES
from .._messages import warn
from .._splits import Purpose
from .._table import (
    NoHeaderError,
    Row,
    Table,
    column_key,
    fold,
    is_missing,
    read_table,
    real_number,
    text_lines,
    whole_number,
)
from .._walk import has_any
from .listing import ImageFiles, Listing

_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
# The path ends at an image's suffix, so both it and the label may hold spaces.
_LINE = re.compile(rf'"?(?P<path>.*?(?:{_SUFFIX}))"?(?:(?P<gap> *[,;\t]\s*|\s+)(?P<label>.*))?', re.IGNORECASE)
_SEPARATOR = re.compile("[,;\t]")
_TITLE_LINES = 100
MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
GTSRB_TEST_LABELS = "GT-final_test.csv"

_PATH = ("path", "file", "file name", "file path", "image", "image path")
_OTHER_PATH = ("image name", "image file", "img", "img name", "img path", "image id", "frame")
_LABEL = ("label", "class", "class id")
_NAME = ("class name", "label name", "sign name")
_OTHER_LABEL = ("annotation tag", "category", "category name")
_MARKS = {"": 0, "0": 0, "1": 1, "false": 0, "true": 1}
_NO_CLASSES = (*TRACK_COLUMNS, "prediction", "weight")


def read_list(path: Path) -> Table | None:
    """None for a file that is no such list, such as a table whose header is unknown."""
    rows: list[Row] = []
    header_like = False
    for number, line in enumerate(text_lines(path), 1):
        text = line.strip().rstrip(",;\t ")
        if not text or text.startswith("#"):
            continue
        if (match := _LINE.fullmatch(text)) is None:
            if rows:
                raise InputError(f"{path}, row {number}: {text[:60]!r} does not start with the path of an image")
            if number > _TITLE_LINES:
                return None
            header_like = bool(_SEPARATOR.search(text))
            continue
        label, is_table = match["label"] or "", bool(_SEPARATOR.search(match["gap"] or ""))
        quoted = re.fullmatch(r'"([^"]*)"', label)
        if sum(real_number(word) is not None for word in re.split(r"[\s,;]+", label)) >= 4:
            raise InputError(
                f"{path}, row {number}: the numbers after the path may be a box, but no header says which is which; "
                "add one, such as path,xmin,ymin,xmax,ymax,label"
            )
        if is_table and (header_like or (not quoted and _SEPARATOR.search(label))):
            return None
        rows.append(Row(number, (match["path"], quoted[1].strip() if quoted else label)))
    return Table(path, ("path", "label"), tuple(rows)) if rows else None


def list_manifest(path: Path, purpose: Purpose = "fit") -> Listing | Annotated:
    table, column = _read(path)
    if not table.rows:
        raise InputError(f"{path} lists no images: add a row for each under the header")
    _require_filled(table, column)
    table.numbers([index for index, name in enumerate(table.header) if name in ("weight", "weights")])  # or refuses
    files = tuple(row.cells[column].replace("\\", "/") for row in table.rows)
    if boxes := box_columns(table):
        labels = _labels(table) or ("",) * len(files)
        annotated = read_boxes(table, boxes, files, labels, _columns(table, (column, *boxes.columns)))
        return replace(annotated, names=_names(table))
    found = _labels(table) or _one_hot(table, column)
    is_list = found is None and path.suffix.lower() == ".txt"
    if is_list and (listed := find_listed(path, files, purpose)):
        return listed
    images, columns = ImageFiles(_image_folder(table, files), files), _columns(table, (column,))
    return Listing(path, images, found, _filled_column(table, table.column(TRACK_COLUMNS)), _names(table), columns)


def _read(path: Path) -> tuple[Table, int]:
    """The table and its column of paths. The rarer names count only where the usual ones are absent."""
    try:
        table = read_table(path, _PATH + _OTHER_PATH)
    except NoHeaderError:
        if (listed := read_list(path)) is None:
            raise
        return listed, 0
    columns = [table.column(_PATH), *(table.column((name,)) for name in _OTHER_PATH)]
    return table, next(column for column in columns if column is not None)


def _columns(table: Table, used: Collection[int]) -> dict[str, tuple[str, ...]]:
    others = [column for column in range(len(table.header)) if column not in used]
    return {table.header[column]: tuple(row.cells[column] for row in table.rows) for column in others}


def _labels(table: Table) -> tuple[str, ...] | None:
    """Gaps are kept, since only the commands that need labels refuse them."""
    columns = (table.column(names) for names in (_LABEL, _NAME, _OTHER_LABEL))
    column = next((column for column in columns if column is not None), None)
    labels = () if column is None else tuple(row.cells[column] for row in table.rows)
    return labels if any(labels) else None


def _one_hot(table: Table, path_column: int) -> tuple[str, ...] | None:
    """Roboflow's `_classes.csv` has a column of 0 and 1 for each class. Other columns, such as notes, may be added."""
    known, half = set(map(column_key, _NO_CLASSES)), len(table.rows) / 2
    classes = {}
    for column, name in enumerate(table.spelled):
        if column != path_column and column_key(name) not in known:
            marks = [_mark(row.cells[column]) for row in table.rows]
            if marks.count(0) + marks.count(1) >= half and any(row.cells[column] for row in table.rows):
                classes["" if fold(name) == "unlabeled" else name] = marks
    rows = list(zip(*classes.values(), strict=True))
    clear = [row.count(1) == 1 and row.count(0) == len(row) - 1 for row in rows]
    if len(classes) < 2 or sum(clear) < half:
        return None
    if unclear := [row.number for row, is_clear in zip(table.rows, clear, strict=True) if not is_clear]:
        warn(f"{table.path}: {len(unclear):,} rows do not mark exactly one class with 1, such as row {unclear[0]}")
    names = list(classes)
    return tuple(names[row.index(1)] if is_clear else "" for row, is_clear in zip(rows, clear, strict=True))


def _mark(cell: str) -> int | None:
    return _MARKS[cell.lower()] if cell.lower() in _MARKS else whole_number(cell)


def _names(table: Table) -> dict[int, str]:
    labels, names = table.column(_LABEL), table.column(_NAME)
    found: dict[int, str] = {}
    if labels is None or names is None:
        return found
    for number, cells in table.rows:
        if (class_id := whole_number(cells[labels])) is not None and class_id >= 0 and (name := cells[names]):
            if fold(other := found.get(class_id, name)) != fold(name):
                raise InputError(
                    f"{table.path}, row {number}: class {class_id} is called {name!r} here and {other!r} above; "
                    "give it one name"
                )
            found[class_id] = max(name, other)  # whatever the order of the rows; lower case wins
    return found


def _filled_column(table: Table, column: int | None) -> tuple[str, ...] | None:
    if column is None or all(is_missing(row.cells[column]) for row in table.rows):
        return None
    _require_filled(table, column)
    return tuple(row.cells[column] for row in table.rows)


def _require_filled(table: Table, column: int) -> None:
    for row in table.rows:
        if is_missing(cell := row.cells[column]):
            raise InputError(
                f"{table.path}, row {row.number}: {table.header[column]!r} is {repr(cell) if cell else 'empty'}; "
                "fill it in or remove the row"
            )


def _image_folder(table: Table, files: tuple[str, ...]) -> Path:
    here = table.path.parent
    folders = [here]
    if table.path.name == GTSRB_TEST_LABELS:  # a download of its own, which people unpack at any level
        folders += [here / "Images", here / "Final_Test/Images", here / "GTSRB/Final_Test/Images"]
    for folder in folders:
        if has_any(folder, files):
            return folder
    raise InputError(
        f"{table.path}, row {table.rows[0].number}: {here / files[0]} does not exist, nor does any other image listed; "
        "give paths that are absolute or relative to the manifest's folder"
    )
