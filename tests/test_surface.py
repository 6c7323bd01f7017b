"""What the manual of a release showed, which later releases must keep. Each release adds to these lists."""

import argparse
import configparser
import inspect
import runpy
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

from plausi.cli._main import _COMMANDS, _parser_for

ROOT = Path(__file__).parents[1]
MEMBERS = {
    "Classifier": "batch close health",
    "Health": "dropped explain reject_rate state",
    "InputError": "",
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

MEMBERS_1_1 = {
    "Classifier": "frame",
    "Detector": "close health",
    "Guard": "batch boxes close health outputs verify",
    "Health": "cameras",
    "Monitor": "save",
    "Verdict": "subject",
}
SIGNATURES_1_1 = {
    "attach": "(model, monitor, *, preprocess=None, track_rule='steady')",
    "attach_detector": "(model, monitor, *, channels='rgb', threads=1, log=None, providers=None, delegates=None, "
    "decode=None)",
    "Classifier.frame": "(self, image, boxes, *, tracks=None, stamp=None, camera=None)",
    "Detector.__call__": "(self, frame, *, stamp=None, camera=None)",
    "Frame": "(buffer, format, width, height, stride=None, *, offsets=None, colours='bt601')",
    "Guard": "(monitor, *, channels='rgb', log=None, track_rule='steady')",
    "Guard.__call__": "(self, logits, *features, crop=None, track=None, stamp=None, camera=None, box=None)",
    "Guard.batch": "(self, logits=(), *features, crops=None, tracks=None, stamp=None, camera=None, boxes=None)",
    "Guard.boxes": "(self, boxes, confidences, classes, *feature_maps, frame=None, tracks=None, stamp=None, "
    "camera=None)",
    "Guard.verify": "(self, preprocess, run)",
    "Monitor.save": "(self, path)",
    "Tracker": "(*, track_rule='steady')",
    "export.export": "(model, data, *, knowledge=None, calibration=None, score='fused', false_reject=None, "
    "max_risk=None, tap=None, weights='int8', budget=None, track_pattern=None, channels=None, scale=None, mean=None, "
    "std=None, class_order=None, resize=None, fit=None, crop_share=None, cut_first=None, align=None, rounding=None, "
    "pad_value=None, equalise=None, equalise_order=None, preprocess=None, head=None, size=None, match=None, "
    "confidence=None, nms_iou=None, geometry=True, decode=None, progress=False)",
    "export.calibrate": "(model, monitor, data=None, *, false_reject=None, max_risk=None, threshold=None, costs=None, "
    "track_pattern=None, preprocess=None, decode=None, progress=False)",
    "export.adapt": "(model, monitor, field, *, train, knowledge=None, calibration=None, false_reject=None, "
    "max_risk=None, track_pattern=None, preprocess=None, progress=False)",
    "bench.evaluate": "(model, monitor, data, *, out=None, require=(), require_file=(), against=None, by=(), "
    "bench=None, train=None, degrade=(), track_pattern=None, preprocess=None, decode=None, progress=False)",
}
GEOMETRY = (
    "--fit --crop-share --cut-first --no-cut-first --align --pad-value --rounding --equalise --no-equalise "
    "--equalise-order --preprocess --head"
)
ADDED_ARGUMENTS_1_1 = {
    "inspect": "--head",
    "export": f"--budget --json --match --confidence --nms-iou --no-geometry --decode {GEOMETRY}",
    "calibrate": "--threshold --costs --preprocess --decode --json",
    "adapt": "model monitor field --train -o --output -k --knowledge --calibration --false-reject --max-risk "
    "--track-pattern --preprocess --json",
    "knowledge check": GEOMETRY,
    "knowledge learn": GEOMETRY,
    "evaluate": "--preprocess --decode --require --require-file --against --by --bench",
    "run": "--channels --track-rule --ignore-ids --preprocess --decode",
    "ros": "--channels --track-rule --ignore-ids --preprocess --decode",
    "bench": "--preprocess --decode",
    "review": "--model --preprocess",
    "log replay": "--preprocess --marks",
    "compile": "--for --out -o",
}
ARGUMENTS_1_1 = {command: f"{ARGUMENTS.get(command, '')} {added}" for command, added in ADDED_ARGUMENTS_1_1.items()}

MEMBERS_1_2 = {
    "BoxVerdict": "box confidence evidence looks_like",
    "FrameResult": "camera problem stamp",
    "Tap": "dtype layout name scale shape zero_point",
}
SIGNATURES_1_2 = {
    "attach_detector": "(model, monitor, *, preprocess=None)",
    "Guard.boxes": "(self, boxes, confidences, classes, *feature_maps, box_format='xywh', box_space='input', "
    "normalised=False)",
    "Guard.verify": "(self, preprocess, run, *, decode=None, frame=None, box_format='xywh', box_space='input', "
    "normalised=False)",
    "export.calibrate": "(model, monitor, data=None, *, match=None)",
    "bench.evaluate": "(model, monitor, data, *, match=None)",
    "export.export": "(model, data, *, topic=None, like=None)",
    "export.adapt": "(model, monitor, field, *, train, decode=None, topic=None)",
}
ARGUMENTS_1_2 = {command: f"{ARGUMENTS_1_1[command]} --match" for command in ("calibrate", "evaluate")}
ARGUMENTS_1_2 |= {
    command: f"{ARGUMENTS_1_1[command]} {added}"
    for command, added in {"export": "--like --topic", "adapt": "--decode --topic", "log replay": "--decode"}.items()
}

PACKAGES = ("monitor", "data", "ros", "export", "bench", "review", "cli")


def each_entry(*releases):
    entries = [entry for release in releases for entry in release.items()]
    return pytest.mark.parametrize(("name", "released"), entries, ids=[name for name, _ in entries])


def public(thing):
    names = [*vars(thing), *getattr(thing, "__dataclass_fields__", ()), *getattr(thing, "__all__", ())]
    return {name for name in names if not name.startswith("_")}


def named(path):
    package, *parts = path.split(".") if path.partition(".")[0] in PACKAGES else ["monitor", *path.split(".")]
    return reduce(getattr, parts, import_module(f"plausi.{package}"))


@each_entry(MEMBERS, MEMBERS_1_1, MEMBERS_1_2)
def test_the_released_names_are_among_todays(name, released):
    members = set(dir(named(name))) | public(named(name))
    assert set(released.split()) <= members


@pytest.mark.parametrize("package", PACKAGES)
def test_all_else_is_private(package):
    module = import_module(f"plausi.{package}")
    assert public(module) == set(getattr(module, "__all__", ()))
    paths = [path.relative_to(ROOT / package) for path in (ROOT / package).rglob("*.py")]
    assert [path for path in paths if not path.parts[0].startswith("_")] == []


def parameters_of(function):
    return [given.replace(annotation=given.empty) for given in inspect.signature(function).parameters.values()]


@each_entry(SIGNATURES, SIGNATURES_1_1, SIGNATURES_1_2)
def test_arguments_keep_their_names_order_and_defaults(name, released):
    released = parameters_of(eval(f"lambda {released[1:-1]}: None"))
    today = parameters_of(named(name))
    added = [given for given in today if given.name not in {old.name for old in released}]
    assert [given for given in today if given not in added] == released
    assert all(given.kind is given.KEYWORD_ONLY and given.default is not given.empty for given in added)


def commands_of(parser):
    nested = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return nested[0] if nested else {}


def parser_of(command):
    words = command.split()
    return reduce(lambda parser, word: commands_of(parser)[word], words, _parser_for(words))


@each_entry(ARGUMENTS, ARGUMENTS_1_1, ARGUMENTS_1_2)
def test_the_commands_keep_their_arguments(name, released):
    released, actions = released.split(), parser_of(name)._actions
    positional = [action.dest for action in actions if not action.option_strings]
    assert positional == [word for word in released if not word.startswith("-")]
    assert set(released) <= {*positional, *(flag for action in actions for flag in action.option_strings)}
    assert not [
        action for action in actions if action.required and not {action.dest, *action.option_strings} & {*released}
    ]


@pytest.mark.parametrize("function", ["export.export", "export.calibrate", "export.adapt", "bench.evaluate"])
def test_keywords_mirror_the_flags(function):
    flags = {action.dest for action in parser_of(function.partition(".")[2])._actions if action.option_strings}
    keywords = {given.name for given in parameters_of(named(function)) if given.kind is given.KEYWORD_ONLY}
    assert flags - {"help", "json", "output"} == keywords - {"progress"}


@pytest.mark.parametrize("command", dict.fromkeys(["", *_COMMANDS, *ARGUMENTS]))
def test_each_help_has_an_example(plausi, command):
    outcome = plausi(*command.split(), "--help")
    assert outcome.status == 0
    assert f"plausi {command}" in outcome.out.partition("example")[2]


def test_the_help_and_the_package_speak_of_both_kinds_of_model(plausi):
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    for text in plausi("--help").out.partition("positional")[0], setup["metadata"]["description"]:
        assert "classifier" in text
        assert "detector" in text


def test_a_program_written_for_the_first_release_runs_unchanged(toy, tmp_path, capsys):
    program = toy.GOLDEN / "v1-program.py"
    runpy.run_path(str(program))["main"](toy.GOLDEN, tmp_path, toy.images(12)[0])
    assert capsys.readouterr().out == program.with_suffix(".txt").read_text(encoding="utf-8")
