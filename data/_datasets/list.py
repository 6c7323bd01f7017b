"""A list with no header: a path on each line, and maybe a label after it."""

import re
from pathlib import Path

from ...monitor._format.errors import InputError
from .._images import IMAGE_SUFFIXES
from .._table import Row, Table, real_number, text_lines

_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
# The path ends at an image's suffix, so both it and the label may hold spaces.
_LINE = re.compile(rf'"?(?P<path>.*?(?:{_SUFFIX}))"?(?:(?P<gap> *[,;\t]\s*|\s+)(?P<label>.*))?', re.IGNORECASE)
_SEPARATOR = re.compile("[,;\t]")
_TITLE_LINES = 100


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
