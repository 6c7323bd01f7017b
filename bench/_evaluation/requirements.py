"""Reading requirements, such as `errors_accepted[weather=rain] <= 5%`."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...data._table import fold, text_lines
from ...monitor._format.errors import InputError
from .against import CHANGES
from .measures import HIGHER_IS_BETTER, MEASURES, MISSED, OF_SYSTEM, PHANTOMS, RANKING, RATES
from .slices import CLASS, Where, suggestion

RANKINGS = ("auroc", "missed_area")
NAMES = (*MEASURES, *RANKINGS, *CHANGES, *OF_SYSTEM)
_FORM = re.compile(r"(?P<name>[\w -]+)(?:\[(?P<slice>.*)\] ?)?(?P<sign><=|>=|≤|≥)(?P<limit>[^<>=\]]*)")
_LIMIT = re.compile(r"(?P<number>(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE]-\d{1,3})?) ?(?P<percent>%?)", re.ASCII)
_COMMENT = re.compile(r"^#.*|(?<=[\d%])\s+#(?!.*\] ?(?:[<>]=|[≤≥])).*")  # but a class may have a # in its name
_AND = re.compile(r",(?=[^,=]+=)")  # but a class may have a comma in its name
_LONGEST = 1000  # characters of a line
_MOST_LINES = 10_000


class Requirement(NamedTuple):
    text: str
    name: str
    limit: float
    where: Where = ()

    def refusal(self, cause: InputError) -> InputError:
        return InputError(f"cannot check the requirement {self.text!r}: {cause}")


def _limit(text: str, name: str) -> float:
    if not (match := _LIMIT.fullmatch(text.strip())):
        raise InputError(f"{text.strip()!r} is no limit: write it as 0.05 or 5%")
    limit = float(match["number"].replace(",", ".")) / (100 if match["percent"] else 1)
    if limit > (1e6 if name in ("missed_area", RANKING, *RATES) else 1):
        raise InputError(f"{text.strip()} is more than {name} can be: write 5% as 0.05 or 5%")
    return limit


def _parse(text: str) -> Requirement:
    if not (match := _FORM.fullmatch(text)):
        raise InputError("write NAME<=VALUE, such as false_rejects<=0.05 or errors_accepted[weather=rain]<=10%")
    if (name := fold(match["name"].replace("-", " ")).replace(" ", "_")) not in NAMES:
        raise InputError(f"{match['name'].strip()!r} is no measure: {suggestion(match['name'], NAMES)}")
    if (match["sign"] in (">=", "≥")) != (higher := name in HIGHER_IS_BETTER):
        raise InputError(f"a higher {name} is better: use >=" if higher else f"a lower {name} is better: use <=")
    requirement = Requirement(text, name, _limit(match["limit"], name))
    if match["slice"] is None:
        return requirement
    if name not in (*MEASURES, *RANKINGS, MISSED, PHANTOMS):
        raise InputError(f"{name} holds for the whole data: remove the brackets")
    parts = (part.partition("=") for part in _AND.split(match["slice"]))
    where = ((column.strip(), value.strip()) if equals else (CLASS, column.strip()) for column, equals, value in parts)
    return requirement._replace(where=tuple(where))


def parse(text: str, where: str = "") -> Requirement:
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise InputError(f"{where}a requirement is one short line of text, such as 'false_rejects<=0.05'")
    text = " ".join(unicodedata.normalize("NFC", text).split())
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{where}cannot read the requirement {text!r}: {error}") from None


def _read(path: Path) -> list[Requirement]:
    found = []
    for number, line in enumerate(text_lines(path), 1):
        if number > _MOST_LINES:
            raise InputError(f"{path} has over {_MOST_LINES:,} lines: give a text file with one requirement a line")
        if text := _COMMENT.sub("", line.strip()[: _LONGEST + 1]):
            found.append(parse(text, f"{path}, line {number}: "))
    if not found:
        raise InputError(f"{path} holds no requirement: add a line such as false_rejects<=0.05")
    return found


def gather(given: Sequence[str], files: Sequence[Path], *, compared: bool) -> list[Requirement]:
    """`compared` says whether there is an earlier result."""
    requirements = [*(found for file in files for found in _read(file)), *map(parse, given)]
    for requirement in requirements:
        if requirement.name in CHANGES and not compared:
            raise InputError(f"{requirement.text!r} needs an earlier result: give one with --against")
    return list(dict.fromkeys(requirements))
