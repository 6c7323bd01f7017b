"""The node itself is tested in tests/ros, on real rclpy."""

import sys


def test_without_ros_it_says_how_to_get_it(plausi, toy, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    outcome = plausi("ros", toy.model, toy.monitor, "--shadow", "--ros-args", "-r", "image:=/crops", "--ros-args")
    assert outcome.status == 2
    assert "source its setup.bash" in outcome.err
