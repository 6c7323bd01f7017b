"""`evaluate`, as a script or the command calls it."""

import hashlib
import inspect
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data._datasets.dataset import Data
from ..data._messages import showing_progress
from ..export._crops.augment.degrade import KINDS
from ..export._match import Match, read_match
from ..export._used import knows_its_data
from ..monitor._file import refuse_other_options
from ..monitor._format.errors import InputError
from ..monitor._format.files import require_distinct
from ..monitor._format.preprocessing import Function
from ..monitor._monitor import Monitor, as_monitor
from ..monitor._task import Decoder
from ._boxes import evaluation as boxes
from ._crops import evaluation as crops
from ._evaluation.against import read_earlier
from ._evaluation.files import prepare_folder, write_files
from ._evaluation.report import Findings, Questions, Tested, assess, read_latency
from ._evaluation.requirements import gather

File = str | os.PathLike[str]

_EXAMINERS: dict[str, Callable[..., Findings]] = {"classifier": crops.examine, "detector": boxes.examine}


def _listed(given: Any) -> list[Any]:
    """A keyword for a flag that may be repeated takes one value or several."""
    return [] if given is None else [given] if isinstance(given, str | os.PathLike) else list(given)


def _kinds(given: str | Sequence[str]) -> list[str]:
    named = [name.strip().lower().replace("_", "-") for name in (given.split(",") if isinstance(given, str) else given)]
    for name in named:
        if name not in (*KINDS, "all"):
            raise InputError(f"{name!r} is no kind of degradation: use all, or {', '.join(KINDS)}")
    return list(KINDS if "all" in named else dict.fromkeys(named))


def _tested(monitor: Monitor) -> Tested:
    contents, made = monitor._contents, monitor._task.summary()["calibration"]
    if contents.calibration.why_no_guarantee:  # an older monitor may have recorded one all the same
        made |= {"promise": "none", "bound": 0.0}
    return Tested(
        model_sha256=contents.model.digest.hex(),
        monitor_sha256=hashlib.sha256(monitor._bytes).hexdigest(),
        score=contents.rule.score,
        threshold=contents.threshold,
        guarantee=monitor._task.guarantee(),
        calibration=made,
        knows_its_data=knows_its_data(contents),
    )


def _command(inputs: Sequence[object], flags: Mapping[str, object]) -> str:
    """The command that repeats this evaluation. What was given in memory stands there by its type."""

    def word(value: object) -> str:
        if isinstance(value, str | os.PathLike):
            return shlex.quote(os.fspath(value))
        if inspect.isfunction(value):
            return shlex.quote(f"{inspect.getfile(value)}:{value.__name__}")
        return f"<{type(value).__name__}>"

    words = ["plausi", "evaluate", *map(word, inputs)]
    for name, given in flags.items():
        values = [] if given is None else given if isinstance(given, list) else [given]
        words += [f"--{name} {word(value)}" for value in values]
    return " ".join(words)


def evaluate(
    model: File,
    monitor: File | Monitor,
    data: Data,
    *,
    out: File | None = None,
    require: str | Sequence[str] = (),
    require_file: File | Sequence[File] = (),
    against: File | None = None,
    by: str | Sequence[str] = (),
    bench: File | None = None,
    train: Data | None = None,
    degrade: str | Sequence[str] = (),
    track_pattern: str | None = None,
    match: Match | None = None,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """The figures that `plausi evaluate --json` prints. The keywords are that command's flags.

    An unmet requirement raises nothing: `figures["gate"]["passed"]` is then False.
    """
    kinds, loaded = _kinds(degrade), as_monitor(monitor)
    tested, files = _tested(loaded), [*map(Path, _listed(require_file))]
    questions = Questions(
        by=_listed(by),
        requirements=gather(_listed(require), files, compared=against is not None),
        earlier=None if against is None else read_earlier(Path(against)),
        latency=None if bench is None else read_latency(Path(bench), tested.model_sha256, tested.monitor_sha256),
    )
    for output in () if out is None else prepare_folder(Path(out)):
        require_distinct(output, model, monitor, data, train, against, bench, *files)
    with showing_progress(progress):
        task, given = loaded._task, {"train": train, "degrade": kinds or None}
        refuse_other_options(task.kind, given | {"preprocess": preprocess, "decode": decode})
        contents, own = task.with_functions(preprocess, decode), {k: v for k, v in given.items() if v is not None}
        findings = _EXAMINERS[task.kind](Path(model), contents, data, questions, track_pattern, match, **own)
        report = assess(os.fspath(model), tested, findings, questions)
    if out is not None:
        flags: dict[str, object] = {
            "require": _listed(require),
            "require-file": files,
            "against": against,
            "by": _listed(by),
        }
        flags |= {"bench": bench, "degrade": ",".join(kinds) or None, "track-pattern": track_pattern, "out": out}
        flags |= {"train": train, "preprocess": preprocess, "decode": decode}
        flags["match"] = [f"{label}={','.join(names)}" for label, names in read_match(match).items()]
        write_files(Path(out), report, findings, _command((model, monitor, data), flags))
    return report
