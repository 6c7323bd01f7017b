"""Compares written, learned, random and one-hot attributes on the graded models of $PLAUSI_DATA.

Each monitor is an ordinary export, but the passes through the model are made once and shared by the four.

example: python benchmarks/attributes.py mobile.onnx
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any
from unittest.mock import patch

import numpy as np
from graded import GTSRB, MODELS, ROOT

from plausi.export._crops import export as _export
from plausi.export._crops.augment.degrade import KINDS, degrade
from plausi.export._crops.labels import open_examples
from plausi.export._examples import NO_ROW, Sample
from plausi.export._fitting.linear import auroc
from plausi.export._knowledge.sheet import read_knowledge
from plausi.export._options import Options
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._crops.batch import as_logits, log_odds
from plausi.monitor._crops.contents import CropFile
from plausi.monitor._crops.plan import Plan
from plausi.monitor._crops.verdict import CropVerdict, _phrase
from plausi.monitor._file import encode
from plausi.monitor._format.knowledge import UNCLEAR, Knowledge
from plausi.monitor._image.prepare import filler

WRITTEN = read_knowledge("gtsrb")
HEADER = "Model", "Attributes", "GTSRB test", "Degraded", "Belgium", "Distance alone", "File", "True value named"


def knowledge_bases() -> dict[str, Knowledge]:
    rng, classes = np.random.default_rng(0), range(len(WRITTEN.ids))
    shuffles = (tuple(map(tuple, rng.permuted(WRITTEN.choices, axis=0).tolist())) for _ in count())
    return {
        "written": WRITTEN,
        "learned": replace(WRITTEN, groups=(), values=(), choices=((),) * len(classes)),
        "random": replace(WRITTEN, choices=next(rows for rows in shuffles if len(set(rows)) == len(classes))),
        "one-hot": replace(WRITTEN, groups=("kind",), values=(WRITTEN.names,), choices=tuple((i,) for i in classes)),
    }


def once(function: Callable[..., Any]) -> Callable[..., Any]:
    results = []

    def first_result(*arguments: Any, **keywords: Any) -> Any:
        if not results:
            results.append(function(*arguments, **keywords))
        return results[0]

    return first_result


def export_all(model: Path) -> dict[str, CropFile]:
    """Without thresholds, which no column depends on."""
    shared = {name: once(getattr(_export, name)) for name in ("bind_model", "gather", "observe")}
    train, options = GTSRB / "train.npz", Options(calibration=GTSRB / "calibration.npz")
    with patch.multiple(_export, calibrate=lambda model, contents, *_: contents, **shared):
        return {kind: _export.fit_monitor(model, train, base, options) for kind, base in knowledge_bases().items()}


def judge(model: Path, monitors: list[CropFile], samples: Iterable[Sample]) -> tuple[Any, Any, list[list[CropVerdict]]]:
    """The true classes, softmax's scores, and each monitor's verdicts. Blank frames are left out."""
    bound, logits = monitors[0].model, monitors[0].rule.logits
    tensors = [bound.output, *dict.fromkeys(tensor for contents in monitors for tensor in contents.tensors)]
    truth, softmax, verdicts = [], [], [[] for _ in monitors]
    with closing(open_backend(model, bound.preprocessing.input, bound.batch, tensors)) as backend:
        fill, buffers = filler(bound.preprocessing, backend.input), dict(zip(tensors, backend.tensors, strict=True))
        plans = [Plan(contents, [buffers[t] for t in contents.tensors], backend.tensors[0]) for contents in monitors]
        for sample in samples:
            if fill(sample.image):
                continue
            backend.run()
            truth.append(sample.label)
            scores = logits.decode(buffers[logits])[None]
            scores = as_logits(scores, monitors[0].rule.probabilities)
            softmax.append(-log_odds(scores, backend.tensors[0].argmax()[None])[0])
            for contents, plan, made in zip(monitors, plans, verdicts, strict=True):
                made.append(CropVerdict(plan.judge(), contents.knowledge))
    return np.array(truth), np.array(softmax), verdicts


def names_true_value(verdict: CropVerdict, true: int, knowledge: Knowledge) -> bool:
    """Whether the explanation has a value that the true class has and the predicted class has not."""
    right, predicted = knowledge.choices[true], knowledge.choices[verdict.class_id]
    return any(
        _phrase(knowledge.groups[group], knowledge.values[group][seen], clarity, False, knowledge.groups)
        for group, (seen, clarity) in enumerate(verdict._seen())
        if seen == right[group] != predicted[group] and clarity >= UNCLEAR
    )


def degraded(samples: Iterable[Sample]) -> Iterator[Sample]:
    rng = np.random.default_rng(0)
    for sample, kind in zip(samples, cycle(KINDS)):
        yield Sample(degrade(sample.image, kind, rng), sample.label)


def figures(model: Path) -> dict[str, list[float]]:
    monitors = export_all(model)
    test, belgium = (open_examples(ROOT / "data" / name, WRITTEN) for name in ("gtsrb/test.npz", "field/belgium.npz"))
    sets = test.samples("test"), degraded(test.samples("degraded")), belgium.samples("Belgium")
    runs = [judge(model, list(monitors.values()), samples) for samples in sets]
    rows = {}
    for index, (kind, contents) in enumerate(monitors.items()):
        areas, named = {"score": [], "distance": []}, []
        for truth, softmax, verdicts in runs:
            ours = verdicts[index]
            wrong = np.array([verdict.class_id for verdict in ours]) != truth
            for field, found in areas.items():
                scores = np.nan_to_num(np.array([getattr(verdict, field) for verdict in ours], float), nan=np.inf)
                found.append((1 - auroc(scores, wrong)) / (1 - auroc(softmax, wrong)))
            errors = np.flatnonzero(wrong & (truth != NO_ROW) & [verdict.score is not None for verdict in ours])
            named.append([names_true_value(ours[i], truth[i], contents.knowledge) for i in errors])
        rows[kind] = [*areas["score"], areas["distance"][0], len(encode(contents)) / 1024, mean(named[0] + named[2])]
    return rows


def print_rows(model: str, rows: dict[str, list[float]]) -> None:
    for index, (kind, (*areas, size, named)) in enumerate(rows.items()):
        cells = "" if index else model, kind, *(f"{area:.2f}" for area in areas), f"{size:.0f} KiB", f"{named:.0%}"
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    print("|", " | ".join(HEADER), "|\n" + "|---" * len(HEADER) + "|")
    results = []
    for name in sys.argv[1:] or MODELS:
        results.append(figures(ROOT / "models" / name))
        print_rows(f"`{name}`", results[-1])
    columns = {kind: zip(*(rows[kind] for rows in results), strict=True) for kind in results[0]}
    print_rows("**Geometric mean**", {kind: list(map(geometric_mean, cells)) for kind, cells in columns.items()})
