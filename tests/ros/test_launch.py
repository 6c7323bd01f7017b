import launch_file
import pytest


@pytest.mark.parametrize("parse", [launch_file.by_its_rule, launch_file.by_launch])
def test_the_launch_file_loads_and_keeps_paths_with_spaces_whole(parse):
    if parse is launch_file.by_launch:
        pytest.importorskip("launch_xml", reason="needs a sourced ROS 2 install")
    command = parse(model="my signs.onnx", monitor="it's.plausi", params="my node.yaml", name="front")
    assert command[:4] == ["plausi", "ros", "my signs.onnx", "it's.plausi"]
    assert command[4:] == ["--ros-args", "-r", "__node:=front", "--params-file", "my node.yaml"]
