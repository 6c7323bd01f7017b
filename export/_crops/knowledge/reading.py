"""How a knowledge base fares on a classifier: what can be read from its features, and which errors it explains."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ....data._datasets.dataset import open_dataset
from ....data._table import whole_number
from ....monitor._format.contents import Doubles, Indices
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import Knowledge
from ..._calibration.request import Request
from ..._examples import NO_ROW
from ..._knowledge.check import Finding, finding
from ..._knowledge.sheet import ClassRow, Sheet, as_knowledge
from ..._options import Options
from ..binding import bind_model, graph_for
from ..fit.features import pooled
from ..fit.gram import Gram, solve_autoencoder
from ..labels import examples_of
from ..split import split_crops
from .learn import directions

PROJECTIONS = ("ridge", "autoencoder")
_RIDGE = 0.01  # of the mean variance
_WELL_READ = 0.9
_ENOUGH = 10  # images of a value, to call it poorly read


class Reading(NamedTuple):
    knowledge: Knowledge
    images: Indices
    """Held-out images with each value."""
    right: dict[str, Indices]
    """For each projection, those of them in which it read the value."""
    confusions: Indices
    """True class x predicted class, over all images."""


def read_attributes(model: Path, data_path: Path, sheet: Sheet, options: Options) -> Reading:
    """Fits both projections on most tracks, and tries them on the others."""
    if not sheet.groups:
        raise InputError(f"{sheet.path} has no attribute groups to try: add some, or run `plausi knowledge learn`")
    knowledge, dataset = as_knowledge(sheet), open_dataset(data_path, options.track_pattern)
    graph, data = graph_for(model, dataset, len(knowledge.ids), options), examples_of(dataset, knowledge)
    if not len(data := data.where(data.labels != NO_ROW)):
        raise InputError(f"{data_path} has no image of a known class: check its labels")
    fitting, held_out = split_crops(data, None, Request().rate)
    extractor, order = bind_model(model, graph, fitting, knowledge, options.overrides, may_guess=True)
    tap, prototypes = pooled(graph.taps[0]), knowledge.prototypes()
    plain, unit = (Gram(tap.width, len(order)) for _ in range(2))
    confusions = np.zeros((len(order), len(order)), np.int64)
    for block in extractor.blocks(fitting.samples("fitting"), [tap]):
        plain.add(block.features[0], block.labels)
        unit.add(directions(block.features[0].astype(np.float64)), block.labels)
        np.add.at(confusions, (block.labels, order[block.chosen]), 1)
    if not plain.counts.any():
        raise InputError(f"the tap {tap.tensor.name!r} is all zeros, or not finite, for every image: check the model")
    maps = _ridge(unit, prototypes.astype(np.float64)), (solve_autoencoder(plain, prototypes).T, np.zeros(1))

    images, *right = np.zeros((1 + len(maps), knowledge.offsets[-1]), np.int64)
    truths = np.add(knowledge.choices, knowledge.offsets[:-1])
    for block in extractor.blocks(held_out.samples("reading"), [tap]):
        np.add.at(confusions, (block.labels, order[block.chosen]), 1)
        features, truth = directions(block.features[0].astype(np.float64)), truths[block.labels]
        np.add.at(images, truth, 1)
        for counts, (weights, bias) in zip(right, maps, strict=True):
            groups = np.split(features @ weights + bias, knowledge.offsets[1:-1], axis=1)
            seen = np.column_stack([group.argmax(axis=1) for group in groups]) + knowledge.offsets[:-1]
            np.add.at(counts, truth[seen == truth], 1)
    return Reading(knowledge, images, dict(zip(PROJECTIONS, right, strict=True)), confusions)


def _ridge(gram: Gram, prototypes: Doubles) -> tuple[Doubles, Doubles]:
    mean, scatter, sums = gram.scatter()
    scatter[np.diag_indices_from(scatter)] += _RIDGE * scatter.diagonal().mean() + 1e-9
    weights = linalg.cho_solve(linalg.cho_factor(scatter), sums.T @ prototypes)
    return weights, gram.counts @ prototypes / gram.counts.sum() - mean @ weights


def attribute_report(reading: Reading) -> list[dict[str, Any]]:
    """Gives the share of held-out images that each projection reads right, by group and by value."""

    def shares(start: int, end: int) -> dict[str, Any]:
        images = int(reading.images[start:end].sum())
        right = {name: int(counts[start:end].sum()) for name, counts in reading.right.items()}
        return {"images": images} | {name: count / images if images else None for name, count in right.items()}

    knowledge = reading.knowledge
    return [
        {"group": group}
        | shares(start, start + len(values))
        | {"values": [{"value": value} | shares(at, at + 1) for at, value in enumerate(values, start)]}
        for group, values, start in zip(knowledge.groups, knowledge.values, knowledge.offsets, strict=False)
    ]


def confusion_report(reading: Reading) -> list[dict[str, Any]]:
    """The classifier's errors, the commonest first, each with the groups that tell its two classes apart."""
    knowledge, counts = reading.knowledge, reading.confusions
    pairs = sorted(((a, b) for a, b in np.argwhere(counts).tolist() if a != b), key=lambda pair: -counts[pair])
    return [
        {
            "true_id": knowledge.ids[true],
            "true_label": knowledge.names[true],
            "class_id": knowledge.ids[predicted],
            "label": knowledge.names[predicted],
            "count": int(counts[true, predicted]),
            "told_apart_by": [
                group
                for group, a, b in zip(
                    knowledge.groups, knowledge.choices[true], knowledge.choices[predicted], strict=True
                )
                if a != b
            ],
        }
        for true, predicted in pairs
    ]


def check_reading(sheet: Sheet, reading: Reading) -> Iterator[Finding]:
    knowledge = reading.knowledge
    rows: dict[int | None, ClassRow] = {whole_number(row.id): row for row in sheet.rows}
    for group, column in zip(attribute_report(reading), np.transpose(knowledge.choices), strict=True):
        for choice, value in enumerate(group["values"]):
            if value["images"] >= _ENOUGH and value["ridge"] < _WELL_READ:
                members = (rows[knowledge.ids[row]] for row in np.flatnonzero(column == choice))
                text = f"{value['value']!r} in {group['group']!r} is read in only {value['ridge']:.0%} of its"
                yield finding("warning", "poorly_read", sheet, members, f"{text} {value['images']:,} held-out images")
    for error in confusion_report(reading):
        if not error["told_apart_by"]:
            text = (
                f"the classifier takes {error['true_label']!r} for {error['label']!r} in {error['count']:,} of the "
                "images, and no group tells them apart: add one"
            )
            yield finding("warning", "confused", sheet, (rows[error["true_id"]], rows[error["class_id"]]), text)


def reading_lines(reading: Reading) -> Iterator[str]:
    groups, errors = attribute_report(reading), confusion_report(reading)
    width = max(len(name) for name in ("group", *reading.knowledge.groups))
    yield f"Read correctly from the last hidden layer, in {groups[0]['images']:,} held-out images:"
    yield f"  {'group':<{width}}  {PROJECTIONS[0]:>6}  {PROJECTIONS[1]}  worst value"
    for group in groups if groups[0]["images"] else ():
        worst = min((value for value in group["values"] if value["images"]), key=lambda value: value["ridge"])
        shares = f"{group['ridge']:6.1%}  {group['autoencoder']:11.1%}"
        yield f"  {group['group']:<{width}}  {shares}  {worst['value']} ({worst['ridge']:.0%})"
    total, hidden = (sum(e["count"] for e in errors if every or not e["told_apart_by"]) for every in (True, False))
    yield (
        f"The classifier gets {total:,} of {reading.confusions.sum():,} images wrong. "
        f"The attributes cannot tell apart the classes of {hidden:,} of those."
    )
    for error in errors[:10]:
        by = ", ".join(error["told_apart_by"]) or "nothing"
        yield f"  {error['count']:>5,}  {error['true_label']} taken for {error['label']}: told apart by {by}"
