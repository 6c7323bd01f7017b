import launch_file


def test_the_launch_file_keeps_paths_with_spaces_whole():
    command = launch_file.by_its_rule(model="my signs.onnx", monitor="it's.plausi", params="my node.yaml", name="front")
    assert command[:4] == ["plausi", "ros", "my signs.onnx", "it's.plausi"]
    assert command[4:] == ["--ros-args", "-r", "__node:=front", "--params-file", "my node.yaml"]
