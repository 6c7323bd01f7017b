"""What later releases must keep. Add to these lists; never change or remove an entry."""

import argparse
import ast
import inspect
from pathlib import Path

import pytest

import plausi.monitor
from plausi.cli._main import _COMMANDS, _parser_for

ROOT = Path(__file__).parents[1]
MEMBERS = {
    "Classifier": "batch close health",
    "Health": "dropped explain reject_rate state",
    "InputError": "",
    "Log": "crops folder max_bytes",
    "Monitor": "check load probe taps threshold verify",
    "TrackVerdict": "class_id label state",
    "Tracker": "update",
    "Verdict": "accepted attributes clarity class_id consistent distance explain label reason score track",
    "attach": "",
}
SIGNATURES = {
    "attach": "(model, monitor, *, channels='rgb', threads=1, log=None, providers=None, delegates=None)",
    "Classifier.__call__": "(self, crop, *, track=None, stamp=None, camera=None, box=None)",
    "Classifier.batch": "(self, crops, *, tracks=None, stamp=None, camera=None, boxes=None)",
    "Log": "(folder, *, crops=True, max_bytes=None)",
    "Monitor.load": "(path)",
    "Monitor.check": "(self, logits, *features)",
    "Monitor.verify": "(self, logits, *features)",
    "Tracker": "(*, forget_after=2.0)",
    "Tracker.update": "(self, track, verdict, *, stamp=None)",
}
CONVENTIONS = "--track-pattern --channels --scale --mean --std --class-order --resize --size"
ARGUMENTS = {
    "demo": "--out",
    "inspect": "file --json --size",
    "export": "model data -k --knowledge -o --output --calibration --score --false-reject --max-risk --tap --weights "
    + CONVENTIONS,
    "calibrate": "model monitor data -o --output --false-reject --max-risk --track-pattern",
    "knowledge check": f"knowledge model data --json {CONVENTIONS}",
    "knowledge learn": f"model data -k --knowledge -o --output {CONVENTIONS}",
    "evaluate": "model monitor data --json --out --train --degrade --track-pattern",
    "run": "model monitor input --json --log --topic --boxes --track-pattern --threads",
    "ros": "model monitor --topic --boxes --shadow --log --ros-args",
    "bench": "model monitor --data --crops --frames --rate --log --soak --cold --threads --cpus --provider --delegate "
    "--budget-ms --against --plot --json",
    "review": "logs -o --output --severity --json",
    "log replay": "logs --threshold --model --monitor --json",
    "log table": "logs -o --output --csv --scheduler",
    "log dataset": "logs --marks -o --output",
    "tap": "model monitor -o --output",
    "export-c": "monitor -o --output",
}
MAY_IMPORT = {
    "monitor": set(),
    "data": {"monitor"},
    "ros": {"data", "monitor"},
    "export": {"data", "monitor"},
    "bench": {"data", "export", "monitor"},
    "review": {"data", "monitor"},
    "cli": {"bench", "data", "export", "monitor", "review", "ros"},
}


def test_the_public_names_are_the_listed_ones():
    def public(thing):
        names = [*vars(thing), *getattr(thing, "__dataclass_fields__", ())]
        return " ".join(sorted({name for name in names if not name.startswith("_")}))

    assert public(plausi.monitor).split() == sorted(plausi.monitor.__all__)
    assert {name: public(getattr(plausi.monitor, name)) for name in plausi.monitor.__all__} == MEMBERS
    assert {path.name[0] for folder in MAY_IMPORT for path in (ROOT / folder).glob("*.py")} == {"_"}


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_defaults(name):
    thing = plausi.monitor
    for part in name.split("."):
        thing = getattr(thing, part)
    bare = [given.replace(annotation=given.empty) for given in inspect.signature(thing).parameters.values()]
    assert str(inspect.Signature(bare)) == SIGNATURES[name]


def test_taps_keep_their_fields(toy):
    tap = plausi.monitor.Monitor.load(toy.monitor).taps[0]
    assert tap._fields == ("name", "shape", "layout", "dtype", "scale", "zero_point")


def commands_of(parser):
    nested = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return nested[0] if nested else {}


def test_the_commands_keep_their_arguments():
    found = {}
    for name in _COMMANDS:
        command = commands_of(_parser_for([name]))[name]
        for parser in commands_of(command).values() or [command]:
            words = [word for action in parser._actions[1:] for word in action.option_strings or [action.dest]]
            found[parser.prog.removeprefix("plausi ")] = " ".join(words)
    assert found == ARGUMENTS


@pytest.mark.parametrize("command", ["", "knowledge", "log", *ARGUMENTS])
def test_each_help_has_an_example(plausi, command):
    outcome = plausi(*command.split(), "--help")
    assert outcome.status == 0
    assert f"plausi {command}" in outcome.out.partition("example")[2]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    imported = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(path.relative_to(ROOT).parts):
                imported |= {node.module.partition(".")[0]} if node.module else {name.name for name in node.names}
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert "plausi" not in ast.unparse(node), f"{path} should import relatively"
    assert imported == MAY_IMPORT[folder]
