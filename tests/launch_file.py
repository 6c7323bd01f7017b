"""The command that the shipped launch file starts."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import plausi.monitor

SHIPPED = Path(plausi.monitor.__file__).parent / "ros"
FILE = SHIPPED / "plausi.launch.xml"
VARIABLE = r"\$\(var (\w+)\)"


def by_launch(**values):
    """Needs ros2/launch, which comes with ROS and is not on PyPI."""
    from launch import LaunchContext
    from launch.frontend import Parser
    from launch.utilities import perform_substitutions

    root, parser = Parser.load(str(FILE))
    context = LaunchContext()
    context.launch_configurations.update(values)
    return [perform_substitutions(context, word) for word in parser.parse_description(root).entities[-1].cmd]


def by_its_rule(**values):
    """launch splits each piece of text between two variables on its own, and fills in the values afterwards."""
    launch = ElementTree.parse(FILE)
    assert {argument.get("name") for argument in launch.iter("arg")} == set(values)
    command = launch.find("executable").get("cmd")
    for piece in re.split(VARIABLE, command)[::2]:
        assert shlex.split(piece) == piece.split()
    return [word.format(**values) for word in re.sub(VARIABLE, r"{\1}", command).split()]
