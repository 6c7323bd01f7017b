"""Measures the probability beside the confidence. Loose boxes and duplicates count as wrong."""

from collections.abc import Iterator

import numpy as np

from ...export._boxes.judging import Boxes
from ...monitor._format.contents import Indices
from .._evaluation.gate import judge_resampled, not_measured
from .._evaluation.judged import NO_PROBABILITY, Report
from .._evaluation.measures import CALIBRATION, RANKING
from .._evaluation.metrics import calibration_error, compare
from .._evaluation.requirements import Requirement


class Probability:
    def __init__(self, boxes: Boxes, units: Indices, has_probability: bool) -> None:
        """`units` has a value for each box."""
        scores = {name: boxes.results[name].astype(np.float64) for name in ("confidence", "probability")}
        kept = ~boxes.ignored & np.isfinite(scores["confidence"] + scores["probability"])
        self._wrong, self._units = wrong, units = ~boxes.matched[kept], units[kept]
        self.figures: Report | None = None
        if has_probability and kept.any():
            ranked = compare({name: -values[kept] for name, values in scores.items()}, {}, wrong, units, "confidence")
            self.figures = {"right": int((~wrong).sum()), "wrong": int(wrong.sum())}
            for name, values in scores.items():
                areas = {"auroc": ranked[name]["auroc"], RANKING: ranked[name]["missed_area"]}
                self.figures[name] = areas | {CALIBRATION: calibration_error(values[kept], ~wrong, units)}

    def answer(self, requirement: Requirement, track: str) -> Iterator[Report]:
        if self.figures is None:
            result = not_measured(NO_PROBABILITY)
        else:
            estimate = self.figures["probability"][requirement.name]
            result = judge_resampled(requirement, lambda: estimate, self._wrong, self._units, track)
        yield {"slice": None} | result
