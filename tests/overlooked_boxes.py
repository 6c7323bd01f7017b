"""Verdicts with a chosen probability, for the tests of what lies behind the kernel."""

import numpy as np

from plausi.monitor._boxes.contents import BOX_RESULT
from plausi.monitor._boxes.verdict import BoxVerdict
from plausi.monitor._format.codes import OVERLOOKED
from plausi.monitor._session import Session


def overlooked(contents, box, class_id, probability, confidence=0.03):
    record = np.zeros((), BOX_RESULT)
    record["reason"], record["predicted"] = OVERLOOKED, contents.knowledge.ids.index(class_id)
    record["x"], record["y"], record["width"], record["height"] = box
    record["confidence"], record["probability"] = confidence, probability
    return BoxVerdict(record.tobytes(), contents)


def overlook_in_every_frame(monkeypatch, box):
    """Makes every attached detector overlook one object of class 0, with a probability of 0.25."""
    judge = Session.judge

    def with_overlooked(session, images):
        result = judge(session, images)
        result.overlooked = [overlooked(session.task.contents, box, 0, 0.25)]
        return result

    monkeypatch.setattr(Session, "judge", with_overlooked)
