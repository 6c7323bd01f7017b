"""Replays safety logs, converts them to tables, or turns their marks into a data set.
The exit status is 1 if the logs are incomplete or damaged. What can be read is used all the same.

example: plausi log replay drive/ --threshold -2.5
"""

import argparse
import json
from collections.abc import Callable
from inspect import cleandoc
from pathlib import Path

from ..data._messages import counted, one_line
from ..monitor._format.errors import InputError
from ..review._integrity import Integrity
from ..review._replay import Replay, change_in_words
from . import _arguments as shared


def add_logs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", type=Path, nargs="+", metavar="LOG", help="a log file, or a folder that holds some")


def _add_marks(parser: argparse.ArgumentParser, required: bool) -> None:
    text = "marks that the review page saved; may be repeated"
    parser.add_argument("--marks", type=Path, action="append", required=required, metavar="JSON", help=text)


def _replay(given: argparse.Namespace) -> Integrity:
    """Lists the verdicts that change under another threshold, or under another model and monitor on the stored images.
    With marks, it says which changes are fixes and which are regressions.

    example: plausi log replay drive/ --model new.onnx --monitor new.plausi
    """
    chosen = [option is not None for option in (given.threshold, given.model, given.monitor)]
    if chosen not in ([True, False, False], [False, True, True]):
        raise InputError("replay needs one thing to change: give either --threshold, or --model with --monitor")
    replay = Replay(given.logs, given.marks or ())
    if given.model:
        changes = replay.by_model(given.model, given.monitor, given.preprocess, given.decode)
    else:
        changes = replay.by_threshold(given.threshold)
    if given.json:  # piece by piece, since the changes may be millions
        print('{"changes": [', end="")
        for index, change in enumerate(changes):
            print("," if index else "", json.dumps(change, allow_nan=False), sep="\n", end="")
        print("\n],", json.dumps({**replay.counts, "complete": replay.integrity.complete})[1:])
    else:
        for change in changes:
            print(change_in_words(change))
        print(replay.counts_in_words())
    return replay.integrity


def _table(given: argparse.Namespace) -> Integrity:
    """Converts logs to Parquet or CSV, in a folder for each day. It is safe to repeat.

    example: plausi log table fleet/ -o verdicts/
    """
    from ..review._table import write_table

    integrity = write_table(given.logs, given.output, given.csv, given.scheduler)
    print(f"wrote {integrity.read:,} verdicts to {given.output}")
    return integrity


def _dataset(given: argparse.Namespace) -> Integrity:
    """Writes what was marked as a data set for `adapt`: a classifier's crops, or a detector's frames and boxes as COCO.

    example: plausi log dataset drive/ --marks marks.json -o reviewed/
    """
    from ..review._dataset import write_dataset

    written = write_dataset(given.logs, given.marks, given.output)
    extent = f"{counted(written.images, 'image')} of {counted(written.tracks, 'object')}"
    print(f"wrote {extent}, listed in {written.manifest}")
    if written.names:
        print(one_line(f"new names: {', '.join(written.names)}"))
    return written.integrity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add(action: Callable[[argparse.Namespace], Integrity], summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(action.__name__[1:], help=summary, allow_abbrev=False)
        command.description, command.formatter_class = cleandoc(action.__doc__ or ""), parser.formatter_class
        command.set_defaults(action=action)
        add_logs(command)
        return command

    replay = add(_replay, "show which verdicts would change")
    replay.add_argument("--threshold", type=float, help="the highest score to accept")
    replay.add_argument("--model", type=Path, help="another model, or the same one")
    replay.add_argument("--monitor", type=Path, help="a monitor that was exported for it")
    shared.add_preprocess(replay)
    shared.add_decode(replay)
    _add_marks(replay, required=False)
    shared.add_json(replay)

    table = add(_table, "convert logs to Parquet or CSV")
    shared.add_output(table, "DIR", "the folder to write")
    table.add_argument("--csv", action="store_true", help="write CSV")
    table.add_argument("--scheduler", metavar="ADDRESS", help="convert on this Dask cluster")

    dataset = add(_dataset, "turn marked events into a data set")
    _add_marks(dataset, required=True)
    shared.add_output(dataset, "DIR", "a new folder to write")


def run(given: argparse.Namespace) -> int:
    integrity: Integrity = given.action(given)
    integrity.warn()
    return int(not integrity.complete)
