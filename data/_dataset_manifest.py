"""A CSV manifest: one image a row. GTSRB's own CSV files are manifests too."""

import os
from pathlib import Path

from ..monitor._format.errors import InputError
from ._dataset_listing import ImageFiles, Listing
from ._table import Table, fold, is_failed_formula, read_table, whole_number

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
GTSRB_TEST_LABELS = "GT-final_test.csv"

_PATH = ("path", "file", "file name", "file path", "image", "image path")
_LABEL = ("label", "class", "class id")
_NAME = ("class name", "label name", "sign name")
_TRACK = ("track", "track id")
_MISSING = {"na", "n/a", "nan", "none", "null"}  # as R, pandas and databases write an empty cell


def list_manifest(path: Path) -> Listing:
    table = read_table(path, _PATH)
    if not table.rows:
        raise InputError(f"{path} lists no images: add a row for each under the header")
    column = table.required_column(_PATH)
    _require_filled(table, column)
    files = tuple(row.cells[column].replace("\\", "/") for row in table.rows)
    tracks = _filled_column(table, table.column(_TRACK))
    return Listing(ImageFiles(_image_folder(table, files), files), _labels(table), tracks, _names(table))


def _labels(table: Table) -> tuple[str, ...] | None:
    """Gaps are kept, since only the commands that need labels refuse them."""
    column = table.column(_LABEL)
    column = table.column(_NAME) if column is None else column
    labels = () if column is None else tuple(row.cells[column] for row in table.rows)
    return labels if any(labels) else None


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


def _is_missing(cell: str) -> bool:
    return not cell or cell.lower() in _MISSING or is_failed_formula(cell)


def _filled_column(table: Table, column: int | None) -> tuple[str, ...] | None:
    if column is None or all(_is_missing(row.cells[column]) for row in table.rows):
        return None
    _require_filled(table, column)
    return tuple(row.cells[column] for row in table.rows)


def _require_filled(table: Table, column: int) -> None:
    for row in table.rows:
        if _is_missing(cell := row.cells[column]):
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
        # Path.is_file would raise on a cell that is too long to be a file name.
        if any(os.path.isfile(folder / file) for file in files):  # noqa: PTH113
            return folder
    raise InputError(
        f"{table.path}, row {table.rows[0].number}: {here / files[0]} does not exist, nor does any other image listed; "
        "give paths that are absolute or relative to the manifest's folder"
    )
