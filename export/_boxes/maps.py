"""The feature maps of a detector that are worth trying as taps, and the choice among them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ...monitor._boxes.contents import MAX_CHANNELS, MAX_SIGHT_CHANNELS
from ...monitor._boxes.layout import Decoding
from ...monitor._format.codes import MAX_MAP_VALUES, MAX_TAPS
from ...monitor._format.contents import Floats
from ...monitor._format.errors import InputError
from ...monitor._format.probe import probe_image
from ...monitor._format.tensor import Tensor
from .._examples import FOLDS
from .._fitting.linear import auroc
from .._model.flow import Flow, Role, makers_of
from .._model.model import harmless_taps
from .._model.taps import usable_tensors
from .table import BoxTable

_LEAST_STRIDE, _MOST_STRIDE = 6, 70  # the pyramid's levels are 8 to 64, give or take the rounding of odd sizes
_BEST_STRIDE = 16
_MOST_TRIED = 5000  # channels, of all candidates together
_MOST_CHANNELS = 640  # a box's time grows with these
_MOST_INPUTS = 2  # the maps' values, in model inputs. A frame's time grows with these, since the runtime copies them.
_LEAST_VALUES = 500_000
_MOST_ROWS = 24_000
_SHORTLIST = 20
_RIDGE = 6.0
_MOST_LOSS = 0.005  # of the error. The network gains from a map that adds nothing to a linear regression.


def _convolved(flow: Flow) -> list[Tensor]:
    """What the convolutions read, from before any padding, dequantising or dynamic quantising."""
    tensors, makers = usable_tensors(flow), makers_of(flow.nodes)
    found = {}
    for name in (node.inputs[0] for node in flow.nodes if node.role is Role.CONVOLUTION):
        source = name
        if (maker := makers.get(name)) and maker.operator == "DynamicQuantizeLinear":  # its scale is not fixed
            source = maker.inputs[0]
        while (maker := makers.get(source)) and maker.inputs[0] in tensors:
            if maker.role is not Role.PAD and maker.operator != "DequantizeLinear":
                break
            source = maker.inputs[0]
        tensor = tensors.get(source)
        if tensor and tensor.layout != "flat" and tensor.extent[0] <= MAX_CHANNELS and tensor.size <= MAX_MAP_VALUES:
            found[source] = tensor
    return list(found.values())


def candidate_maps(path: Path, flow: Flow, named: Sequence[str]) -> list[Tensor]:
    """Those that the user names, or else maps from all over the pyramid."""
    if named:
        maps = {name: tensor for name, tensor in usable_tensors(flow).items() if tensor.layout != "flat"}
        if unknown := [name for name in named if name not in maps]:
            raise InputError(f"{path} has no feature map {unknown[0]!r}: name a tensor with a height and a width")
        return [maps[name] for name in dict.fromkeys(named)]
    _, height, width = flow.input.extent
    spatial = [t for t in _convolved(flow) if 0.7 < (height / t.extent[1]) / (width / t.extent[2]) < 1.4]
    pyramid = [t for t in spatial if _LEAST_STRIDE <= width / t.extent[2] <= _MOST_STRIDE] or spatial
    if not pyramid:
        raise InputError(f"{path} has no feature map to tap: use a detector with convolutions")
    count = len(pyramid) * _MOST_TRIED // sum(tensor.extent[0] for tensor in pyramid)
    spread = np.linspace(len(pyramid) - 1, 0, min(max(count, 1), len(pyramid))).round().astype(int)
    return [pyramid[index] for index in spread[::-1]]


def for_visibility(maps: Mapping[int, Tensor], input: Tensor) -> list[int]:
    """Sorts the keys of maps in the model's order by how well each shows what a frame lets the detector see.

    The best is the backbone's last at stride 16. Earlier ones know too little of objects. Those past the backbone,
    where the maps grow again, take an empty road for blindness.
    """
    keys, widths = list(maps), np.array([tensor.extent[2] for tensor in maps.values()])
    past_backbone = np.maximum.accumulate(np.diff(widths, prepend=widths[0]) > 1)

    def rank(place: int) -> tuple[bool, int, int, int]:
        stride, channels = input.extent[2] / widths[place], maps[keys[place]].extent[0]
        octaves = abs(round(math.log2(stride / _BEST_STRIDE))), abs(round(math.log2(channels / MAX_SIGHT_CHANNELS)))
        return past_backbone[place], *octaves, -place

    return [keys[place] for place in sorted(range(len(keys)), key=rank)]


def harmless_maps(path: Path, flow: Flow, decoding: Decoding, maps: Sequence[Tensor]) -> list[Tensor]:
    """Leaves out each map that would change the model's outputs, by splitting a fused operator."""
    input, outputs = flow.input, [output.tensor for output in decoding.outputs]
    pixels = probe_image(*input.extent[1:])[..., : input.extent[0]]
    pixels = pixels.transpose(2, 0, 1) if input.layout == "chw" else pixels
    if not (kept := harmless_taps(path, flow, [pixels, input.encode(pixels / 255)], outputs, maps)):
        raise InputError(f"reading any of these feature maps would change what {path} predicts: name others with --tap")
    return kept


def _predicted(inputs: Floats, targets: Floats, blocks: Sequence[Sequence[slice]]) -> Floats:
    """A ridge regression for each label, which predicts each fold from the others."""
    predicted, penalty = np.zeros_like(targets), _RIDGE * np.eye(inputs.shape[1])
    for folds in blocks:
        grams = np.array([inputs[fold].T @ inputs[fold] for fold in folds], np.float64)
        sums = np.array([inputs[fold].T @ targets[fold] for fold in folds], np.float64)
        for fold, gram, own in zip(folds, grams.sum(axis=0) - grams, sums.sum(axis=0) - sums, strict=True):
            predicted[fold] = inputs[fold] @ linalg.lu_solve(linalg.lu_factor(gram + penalty), own).astype(np.float32)
    return predicted


def _in_blocks(rows: NDArray[Any]) -> tuple[NDArray[np.int64], list[list[slice]]]:
    """Some rows, sorted by label and fold, and where each fold of each label lies among them."""
    some = np.random.default_rng(0).permutation(np.flatnonzero(~rows["faint"]))[:_MOST_ROWS]
    keys = (FOLDS * rows["label"] + rows["fold"])[some]
    edges = [np.searchsorted(np.sort(keys), FOLDS * label + np.arange(FOLDS + 1)) for label in np.unique(rows["label"])]
    return some[np.argsort(keys)], [list(map(slice, cuts, cuts[1:])) for cuts in edges]


def choose_maps(table: BoxTable, candidates: dict[int, Tensor], input: Tensor, wanted: int) -> list[int]:
    """Picks maps one at a time, each for what it adds on drives that its regression has not seen.

    `candidates` are by their index in the table. The `wanted` one is taken if it leaves room for others.
    """
    order, blocks = _in_blocks(table.rows)
    rows = table.rows[order]
    targets = np.column_stack([rows["phantom"], rows["overlap"]]).astype(np.float32)
    terms = (rows["terms"] - rows["terms"].mean(axis=0)) / (rows["terms"].std(axis=0) + 1e-3)
    terms[:, 0] = 10  # so large that the penalty spares the constant
    right = rows["right"] & rows["confident"]
    phantoms = [rows["phantom"] & (rows["confident"] == confident) for confident in (True, False)]

    def tried(maps: Sequence[int], *more: Floats) -> tuple[float, Floats]:
        """1 - AUROC for the confident phantoms and for the weak ones, and the predictions behind it."""
        predicted = _predicted(np.hstack([table.features(maps, order), terms, *more]), targets, blocks)
        scores = predicted[:, 0] - predicted[:, 1]
        errors = (1 - auroc(scores[right | wrong], wrong[right | wrong]) for wrong in phantoms if wrong.any())
        return sum(errors) if right.any() else 0.0, predicted

    def affordable(maps: Sequence[int]) -> bool:
        channels, values = np.sum([(candidates[index].extent[0], candidates[index].size) for index in maps], axis=0)
        return bool(channels <= _MOST_CHANNELS and values <= max(_MOST_INPUTS * input.size, _LEAST_VALUES))

    if affordable([wanted]) and 3 * candidates[wanted].extent[0] <= 2 * _MOST_CHANNELS:
        chosen = [wanted]
    else:  # where none is within the limits on time, the best still has to do
        chosen = [min([i for i in candidates if affordable([i])] or candidates, key=lambda index: tried([index])[0])]
    left = [index for index in candidates if index not in chosen]
    error, predicted = tried(chosen)
    while len(chosen) < MAX_TAPS and (left := [index for index in left if affordable([*chosen, index])]):
        # A candidate is tried beside the prediction so far, which costs far less than beside all its features.
        left = sorted(left, key=lambda index: tried([index], predicted)[0])[:_SHORTLIST]
        trials = {index: tried([*chosen, index]) for index in left[:3]}
        best = min(trials, key=lambda index: trials[index][0])
        if trials[best][0] > (1 + _MOST_LOSS) * error:
            break
        error, predicted = min(error, trials[best][0]), trials[best][1]
        chosen.append(best)
        left.remove(best)
    return sorted(chosen)
