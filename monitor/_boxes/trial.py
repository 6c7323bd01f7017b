"""Tells from a camera's first boxes whether a node gives them in the form that it says.

Each box is also judged under every other usual reading of its numbers. Under the true reading, the feature maps at the
box look like its label far more often than under any other.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.codes import BAD_INPUT, OK
from .._format.contents import Floats
from .contents import BOX_RESULT
from .forms import FORMATS, SPACES, BoxForm
from .steps import IN_MODEL

# A reading gains the confidence of each box that looks like its label, and loses more for one that is impossible.
_PENALTY = 3
_OVERHANG = 0.15  # of the input's side, by which a true box may reach past the edge
DOUBT, MISUSE = 3, 12  # points by which another reading leads, beyond _MARGIN times those of the node's own
_MARGIN = 1.25
SETTLED = 30  # points, with which the node's own reading ends the trial if it leads by _MARGIN
_LONGEST = 300  # points, with which it ends the trial anyway, since two readings may be nearly the same
PATIENCE = 50  # boxes, of which one must be accepted
_MOST_BOXES = 8  # of a frame, the most confident
_MOST_SHARE = 2  # a normalised box may reach past the edge
# Each is a form, and the id of the first class. The plainest comes first, and wins a tie.
_READINGS = [
    (BoxForm(format, space, normalised), first)
    for first, normalised, space, format in product((0, 1), (False, True), SPACES, FORMATS)
]
_IMPOSSIBLE = (
    "many boxes lie outside the picture, or have an impossible size, class or confidence: "
    "check box_format, box_space, normalised and the class ids, and give frame="
)
_NONE_ACCEPTED = (
    "no box has been judged and accepted yet, so their form and class ids may be wrong: give verify() your decoding"
)


class Trial:
    def __init__(self, form: BoxForm) -> None:
        self.form, self._own = form, _READINGS.index((form, 0))
        self._best, self._lead = self._own, 0.0
        self._points = np.zeros(len(_READINGS))
        self._boxes, self._any_accepted = 0, False
        self.is_over = False

    def add(self, rows: Floats, view: Floats, judge: Callable[[Floats], NDArray[Any]]) -> None:
        """Takes a frame's rows as the node gave them. `judge` gives the records for rows in the input's pixels."""
        rows = rows[np.isfinite(rows).all(axis=1)]
        if not len(rows := rows[np.argsort(-rows[:, 4])[:_MOST_BOXES]]):
            return
        normalised, frame_is_known = bool(np.abs(rows[:, :4]).max() <= _MOST_SHARE), bool(view[6])
        tried = [
            index
            for index, (form, _) in enumerate(_READINGS)
            if index == self._own or (form.normalised == normalised and (frame_is_known or form.box_space == "input"))
        ]
        placed = {form: form.in_input(rows, view) for form in {_READINGS[index][0] for index in tried}}
        read = np.stack([placed[_READINGS[index][0]] for index in tried])
        read[..., 5] -= [[_READINGS[index][1]] for index in tried]
        results = judge(read.reshape(-1, 6)).view(BOX_RESULT).reshape(len(tried), -1)
        is_speck = (read[..., 2:4] < _MOST_SHARE).all(axis=2)  # as a normalised box is, read as pixels
        overhangs = (read[..., :2] > (1 + _OVERHANG) * view[:2] - read[..., 2:4]).any(axis=2)
        is_refused = (results["reason"] == BAD_INPUT) & ~np.isin(results["problem"], IN_MODEL)
        fits, impossible = (results["consistent"] > 0) & ~is_speck, is_speck | overhangs | is_refused
        self._points[tried] += np.where(fits, 1, -_PENALTY * impossible) @ rows[:, 4].clip(0, 1)
        self._boxes += len(rows)
        self._any_accepted |= bool((results["reason"][tried.index(self._own)] == OK).any())
        self._conclude()

    def _conclude(self) -> None:
        points, own = self._points, float(self._points[self._own])
        rival = float(np.delete(points, self._own).max())  # at least 0, which a reading has that was never tried
        self._best, self._lead = int(points.argmax()), rival - max(own, _MARGIN * own)
        self.is_over = own >= max(SETTLED, _MARGIN * rival) or (own >= _LONGEST and self._lead < DOUBT)
        if self._lead > 2 * MISUSE:  # so that a long run of odd boxes is soon outweighed
            points *= 2 * MISUSE / self._lead

    def finding(self, decoding_is_verified: bool) -> tuple[str, str] | None:
        """Gives a state of health with its explanation, unless all is well."""
        (form, first), advice = _READINGS[self._best], _IMPOSSIBLE
        if self._points[self._best] >= DOUBT and self._best != self._own:
            advice = f"the boxes fit the feature maps better in another form, such as {form}"
            advice += ", with 1 taken off each class id" if first else ""
        if self._lead >= MISUSE:
            return "misused", advice
        if decoding_is_verified:
            return None
        if self._lead >= DOUBT:
            return "unverified", advice
        return ("unverified", _NONE_ACCEPTED) if self._boxes >= PATIENCE and not self._any_accepted else None
