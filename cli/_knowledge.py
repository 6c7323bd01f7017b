"""Checks a knowledge base, or learns one from a classifier.

example: plausi knowledge check signs.csv
"""

import argparse
from collections import Counter
from collections.abc import Callable
from inspect import cleandoc
from pathlib import Path
from typing import Any

from ..data._messages import counted, warn
from ..export._crops.knowledge.extend import learn
from ..export._crops.knowledge.reading import (
    attribute_report,
    check_reading,
    confusion_report,
    read_attributes,
    reading_lines,
)
from ..export._knowledge.check import check_sheet
from ..export._knowledge.sheet import read_sheet
from ..export._options import Options, overrides_from
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_distinct, require_writable, write_atomically
from . import _arguments as shared
from ._export import add_model_conventions


def _options(given: argparse.Namespace) -> Options:
    overrides = overrides_from(vars(given))
    return Options(overrides=overrides, size=given.size, track_pattern=given.track_pattern, head=given.head)


def _check(given: argparse.Namespace) -> int:
    """Lists the mistakes and weak spots of a knowledge base, by row. With a model and data, also how well each
    attribute is read and which confusions no attribute explains. The exit status is 1 if an export would refuse it.

    example: plausi knowledge check signs.csv signs.onnx images/
    """
    if given.model and not given.data:
        raise InputError("MODEL needs DATA after it: add labelled images, or give the knowledge base alone")
    sheet, reading = read_sheet(given.knowledge), None
    findings = list(check_sheet(sheet))
    failed = any(finding.level == "error" for finding in findings)
    if given.model and failed:
        warn("the model is not tried until the errors are mended")
    elif given.model:
        reading = read_attributes(given.model, given.data, sheet, _options(given))
        findings += check_reading(sheet, reading)
    levels = ("error", "warning", "note")
    findings.sort(key=lambda finding: levels.index(finding.level))
    if given.json:
        report: dict[str, Any] = {"classes": len(sheet.rows), "groups": sheet.groups}
        report["findings"] = [finding._asdict() for finding in findings]
        report["attributes"] = reading and attribute_report(reading)
        report["confusions"] = reading and confusion_report(reading)
        shared.print_json(report)
    else:
        counts = Counter(finding.level for finding in findings)
        tally = ", ".join(counted(counts[level], level) for level in levels)
        lines = [f"{finding.level}: {finding.message}" for finding in findings]
        print(*lines, *(reading_lines(reading) if reading else ()), f"{len(sheet.rows):,} classes: {tally}", sep="\n")
    return int(failed)


def _learn(given: argparse.Namespace) -> int:
    """Derives attribute groups from a classifier's features and confusions, and writes them as a CSV file to edit.

    example: plausi knowledge learn signs.onnx images/ -o signs.csv
    """
    require_writable(given.output)
    sheet = None if given.knowledge is None else read_sheet(given.knowledge)
    require_distinct(given.output, given.model, given.data, sheet.path if sheet else None)
    knowledge, content = learn(given.model, given.data, sheet, _options(given))
    write_atomically(given.output, content)
    groups = (f"{group} ({len(values):,})" for group, values in zip(knowledge.groups, knowledge.values, strict=True))
    print(f"wrote {given.output}: {len(knowledge.ids):,} classes, with values in {', '.join(groups)}")
    return 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(action: Callable[[argparse.Namespace], int], summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(action.__name__[1:], help=summary, allow_abbrev=False)
        command.description, command.formatter_class = cleandoc(action.__doc__ or ""), parser.formatter_class
        command.set_defaults(action=action)
        return command

    check = add(_check, "find mistakes and weak spots")
    check.add_argument("knowledge", metavar="KNOWLEDGE", help="a CSV file of each class's attributes, or gtsrb")
    check.add_argument("model", type=Path, nargs="?", metavar="MODEL", help="a classifier to try it on")
    check.add_argument("data", type=Path, nargs="?", metavar="DATA", help=shared.DATA_HELP)
    shared.add_json(check)
    add_model_conventions(check)

    learner = add(_learn, "write a knowledge base, or complete one")
    shared.add_model(learner, "a classifier")
    learner.add_argument("data", type=Path, metavar="DATA", help=shared.DATA_HELP)
    learner.add_argument("-k", "--knowledge", help="a part of one to extend: it may lack groups, rows and values")
    shared.add_output(learner, "CSV", "the knowledge base to write")
    add_model_conventions(learner)


def run(given: argparse.Namespace) -> int:
    return int(given.action(given))
