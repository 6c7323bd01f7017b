"""One crop with what is known about it, as every source of frames hands it to a classifier."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._classifier import Box, Classifier
from ._format.errors import InputError
from ._verdict import Verdict


class Sighting(NamedTuple):
    crop: NDArray[np.uint8] | InputError
    """RGB, or why there is none."""
    track: Hashable = None
    stamp: float | None = None
    camera: str | None = None
    box: Box | None = None

    def judged_by(self, classifier: Classifier) -> Verdict:
        crop: Any = self.crop
        return classifier(crop, track=self.track, stamp=self.stamp, camera=self.camera, box=self.box)

    def report(self, verdict: Verdict) -> dict[str, Any]:
        """The verdict and its context, ready for JSON."""
        whole = verdict.track
        return verdict._fields() | {
            "stamp": self.stamp,
            "camera": self.camera,
            "box": self.box,
            "track": self.track,
            "track_state": None if whole is None else whole.state,
            "track_class_id": None if whole is None else whole.class_id,
            "track_label": None if whole is None else whole.label,
        }
