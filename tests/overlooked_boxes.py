"""Verdicts with a chosen probability, for the tests of what lies behind the kernel."""

import numpy as np

from plausi.monitor._boxes.contents import BOX_RESULT
from plausi.monitor._boxes.verdict import BoxVerdict
from plausi.monitor._format.codes import OVERLOOKED


def overlooked(contents, box, class_id, probability, confidence=0.03):
    record = np.zeros((), BOX_RESULT)
    record["reason"], record["predicted"] = OVERLOOKED, contents.knowledge.ids.index(class_id)
    record["x"], record["y"], record["width"], record["height"] = box
    record["confidence"], record["probability"] = confidence, probability
    return BoxVerdict(record.tobytes(), contents)
