"""The command that the shipped launch file starts."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import plausi.monitor

SHIPPED = Path(plausi.monitor.__file__).parent / "ros"
FILE = SHIPPED / "plausi.launch.xml"
VARIABLE = r"\$\(var (\w+)\)"


def by_its_rule(**values):
    """launch splits each piece of text between two variables on its own, and fills in the values afterwards."""
    launch = ElementTree.parse(FILE)
    assert {argument.get("name") for argument in launch.iter("arg")} == set(values)
    command = launch.find("executable").get("cmd")
    for piece in re.split(VARIABLE, command)[::2]:
        assert shlex.split(piece) == piece.split()
    return [word.format(**values) for word in re.sub(VARIABLE, r"{\1}", command).split()]
