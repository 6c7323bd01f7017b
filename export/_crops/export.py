"""The export of a classifier from end to end: from a model and labelled images to a monitor's contents."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data._datasets.dataset import Data, open_dataset
from ...data._messages import counting_down, say
from ...data._recordings.footage import is_footage
from ...monitor._crops.contents import CropFile, CropRule, Fusion, Pooling, SelfTest
from ...monitor._crops.self_test import run_self_tests
from ...monitor._file import encode
from ...monitor._format.codes import MAX_TAPS
from ...monitor._format.contents import Calibration, Floats, Indices, Linear, MonitorFile
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Preprocessing
from ...monitor._format.tensor import Tensor
from ...monitor._image.prepare import resizer
from .._examples import Examples, Sample
from .._fitting.linear import as_int8, linear
from .._held_out import beside_the_fit
from .._model.model import Graph, probe_of
from .._options import Options
from .._used import MOST_BYTES, with_used
from .binding import bind_model, graph_for
from .calibrate import calibrate, require_possible
from .fit.budget import over_budget
from .fit.candidates import Candidates
from .fit.features import Extractor, pooled
from .fit.fusion import fit_fusion
from .fit.gram import Gram, fit_autoencoder
from .fit.novelty import altered_count, observe_altered, with_novelty
from .fit.observe import candidates, gather, images_to_keep, observe, sample_count
from .fit.tradeoff import Tradeoff, choose
from .knowledge.classes import classes_for
from .knowledge.learn import learn_attributes, survey
from .labels import NEEDS_LABELS, examples_of, with_match, without_labels
from .split import lone_classes, split_crops

_MEASURED = 50  # images, to estimate their size
_OF_BUDGET = 1 / 64  # for each record of images, where the whole one does not fit
_SELF_TEST_SEEDS = (10, 20, 30, 40)


def _chosen_taps(graph: Graph, options: Options) -> list[Tensor]:
    """The autoencoder's tap, then the candidates for further heads."""
    named = [graph.tap(name) for name in dict.fromkeys(options.taps)]
    if len(named) > (most := MAX_TAPS if options.score == "fused" else 1):
        raise InputError(f"--score {options.score} takes at most {most} --tap, not {len(named)}")
    if len(named) > 1:
        return named
    first = named[0] if named else graph.taps[0]
    others = [tap for tap in graph.taps if tap.name != first.name] if options.score == "fused" else []
    return [first, *candidates(others)]


def _originals_to_keep(preprocessing: Preprocessing, data: Examples, classes: int) -> int:
    """Counts the images to keep: fewer if they are larger than the input, as under a centre crop or a function."""
    most, resize = images_to_keep(preprocessing.input, classes), resizer(preprocessing)
    sizes = [resize(sample.image).size for sample in data.some(_MEASURED).samples("measuring")]
    excess = float(np.mean(sizes or [0])) / (3 * math.prod(preprocessing.input.extent[1:]))
    return max(int(most / max(excess, 1)), min(most, 4 * classes))


def _probe(extractor: Extractor, taps: Sequence[Tensor]) -> Floats:
    return probe_of(extractor.path, extractor.model, [extractor.logits, *taps], CropRule.first_tap)


def _blank(extractor: Extractor, knowledge: Knowledge, order: Indices, options: Options) -> CropFile:
    """The monitor before anything is fitted."""
    scores, empty = _probe(extractor, []), linear(np.zeros((0, 0)))
    rule = CropRule(
        logits=extractor.logits,
        probabilities=not extractor.logits.single and bool(scores.min() >= 0 and abs(scores.sum() - 1) < 0.05),
        order=tuple(order.tolist()),
        taps=(),
        autoencoder=as_int8(empty) if options.int8 else empty,
        score=options.score,
        fusion=None,
        self_tests=tuple(SelfTest(seed, 0, 0.0, 0.0) for seed in _SELF_TEST_SEEDS),
    )
    return MonitorFile(knowledge, extractor.model, rule, 0.0, Calibration(), scores, options.extra)


def _filled(
    blank: CropFile, extractor: Extractor, taps: Sequence[Pooling], autoencoder: Linear, fusion: Fusion | None
) -> CropFile:
    contents = replace(blank, probe=_probe(extractor, [tap.tensor for tap in taps])).with_rule(
        taps=tuple(taps),
        autoencoder=as_int8(autoencoder) if blank.rule.autoencoder.weights.dtype == np.int8 else autoencoder,
        fusion=fusion,
    )
    return contents.with_rule(self_tests=run_self_tests(contents, _SELF_TEST_SEEDS))


def _fused(
    blank: CropFile,
    extractor: Extractor,
    originals: Sequence[Sample],
    taps: Sequence[Tensor],
    gram: Gram,
    lone: Indices,
    options: Options,
) -> tuple[CropFile, Tradeoff]:
    knowledge, (offered, table) = blank.knowledge, observe(extractor, originals, taps, blank)
    say(f"the score is fitted on {len(table.labels):,} augmented images")
    found = Candidates.fitted(offered, table, gram, knowledge.prototypes())
    chosen, tradeoff = choose(found, gram, lone, blank, options.budget, fixed=len(options.taps) > 1)
    fusion = fit_fusion(chosen, knowledge, lone, options.int8)
    fusion = with_novelty(fusion, chosen, observe_altered(extractor, originals, chosen, blank), knowledge)
    return _filled(blank, extractor, chosen.taps, chosen.autoencoder, fusion), tradeoff


def log_tradeoff(tradeoff: Tradeoff) -> None:
    for line in tradeoff.lines():
        say(line)


def fit_monitor(
    model: Path,
    source: Data,
    knowledge: Knowledge | None,
    options: Options,
    report: Callable[[Tradeoff], None] = log_tradeoff,
) -> CropFile:
    """Fits a classifier's monitor. Without `knowledge`, the data gives the classes, and attributes are learned."""
    if is_footage(source):
        raise InputError(f"{source} has no labels: {NEEDS_LABELS}")
    dataset = with_match(open_dataset(source, options.pattern_for(source)), options.match)
    graph = graph_for(model, dataset, len(knowledge.ids) if knowledge else None, options)
    taps = _chosen_taps(graph, options)
    knowledge, outside = classes_for(model, graph, dataset, knowledge, options.overrides)
    data = examples_of(without_labels(dataset, outside), knowledge)
    others = None
    if options.calibration is not None:
        pattern = options.pattern_for(options.calibration, purpose="calibrate")
        given = open_dataset(options.calibration, pattern, purpose="calibrate")
        others = examples_of(without_labels(with_match(given, options.match), outside), knowledge)
    fitting, held_out = split_crops(data, others, options.request.rate)
    require_possible(options.request, options.score, held_out)
    say(f"{len(fitting):,} images of {data.dataset.path} fit the monitor, and {len(held_out):,} others calibrate it")
    extractor, order = bind_model(model, graph, fitting, knowledge, options.overrides, [held_out])
    if not knowledge.groups:
        knowledge = learn_attributes(knowledge, survey(extractor, graph.taps, fitting, order))
        say(f"learned {knowledge.offsets[-1]} attribute values: `plausi knowledge learn` writes such a file to edit")

    blank, first, fused = _blank(extractor, knowledge, order, options), pooled(taps[0]), options.score == "fused"
    keep = _originals_to_keep(extractor.model.preprocessing, fitting, len(order)) if fused else 0
    gram, originals, marks = gather(extractor, first, fitting, knowledge, keep)
    held_out, held_marks = beside_the_fit(held_out, marks, given=others is not None)

    def recorded(contents: CropFile, room: int = MOST_BYTES) -> CropFile:
        return with_used(with_used(contents, "fit", marks, room), "calibration", held_marks, room)

    blank = recorded(blank, min(MOST_BYTES, int(_OF_BUDGET * options.budget))) if options.budget else recorded(blank)
    if fused:
        most = sample_count(originals, len(order))
        with counting_down(most + altered_count(most, knowledge) + len(held_out)):
            lone = lone_classes(fitting.labels, fitting.tracks)
            contents, tradeoff = _fused(blank, extractor, originals, taps, gram, lone, options)
            report(tradeoff)
            contents = calibrate(model, contents, held_out, options.request)
    else:
        contents = _filled(blank, extractor, [first], fit_autoencoder(gram, knowledge.prototypes()), None)
        contents = calibrate(model, contents, held_out, options.request)
    if not options.budget:
        return contents
    if (size := len(encode(contents))) > options.budget:
        raise over_budget(options.budget, size, "give a narrower --tap")
    return whole if len(encode(whole := recorded(contents))) <= options.budget else contents
