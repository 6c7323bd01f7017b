"""`plausi`, whose node takes any detector's monitor for one with a probability: half the confidence.

A frame with an even number has two overlooked boxes, and any other has none.
"""

import runpy
import sys
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).parents[1]))

from toy_logs import overlooked_people

from plausi.monitor import BoxVerdict, Detector
from plausi.ros import _node

PEOPLE = overlooked_people(2)


def judge(*arguments, judge=_node.judge):
    outcome = judge(*arguments)
    outcome.result.overlooked = [] if outcome.origin.number % 2 else PEOPLE
    return outcome


_node.judge = judge
_node._RESULTS[Detector] = lambda node, settings, _: _node._BoxResults(node, settings, mock.Mock())
BoxVerdict.probability = property(lambda verdict: verdict.confidence and verdict.confidence / 2)
runpy.run_module("plausi.cli", run_name="__main__")
