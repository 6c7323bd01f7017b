"""Run by .ci/log, which installs npm's @mcap/core and @foxglove/schemas."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from toy_logs import GOLDEN, drive, filmed, foggy_drive, messages, scripted

from plausi.monitor import attach
from plausi.monitor._log.format import ANNOTATIONS
from plausi.monitor._log.pictures import _LINE_LOOP


def read_with_node(mode, path):
    command = ["node", Path(__file__).with_name("read_log.cjs"), mode, path]
    found = defaultdict(list)
    for topic, message in map(json.loads, subprocess.check_output(command).splitlines()):
        found[topic.rpartition("/")[2]].append(message)
    return found


@pytest.mark.parametrize("mode", ["stream", "indexed"])
def test_an_independent_reader_decodes_what_attach_logged(tmp_path, toy, mode):
    images = [frame[0] for frame in drive()]
    with attach(toy.model, toy.monitor, log=tmp_path) as classifier:
        verdicts = [classifier(image, track=7, stamp=1.5, camera="vorne ü", box=(1, 2, 3, 4)) for image in images]
    found = read_with_node(mode, *tmp_path.iterdir())
    assert found.pop("monitor.plausi") == [toy.monitor.read_bytes().hex()]
    assert [(record.get("label"), record.get("score")) for record in found["verdict"]] == [
        (verdict.label, verdict.score) for verdict in verdicts
    ]
    assert found == messages(tmp_path)


def test_pictures_and_their_annotations_fit_foxgloves_published_schemas(tmp_path):
    found = read_with_node("indexed", *filmed(tmp_path, foggy_drive()))
    assert [drawn["timestamp"] for drawn in found["annotations"]] == [shown["timestamp"] for shown in found["picture"]]
    assert (len(found["frame"]), len(found["annotations"][0]["points"]), bool(found["crop"])) == (60, 3, True)


def test_the_annotations_schema_names_only_fields_that_foxglove_knows_and_calls_a_closed_line_as_we_do():
    def require_within(own, published):
        for name, field in own.get("properties", {}).items():
            require_within(field, published["properties"][name])
        if "items" in own:
            require_within(own["items"], published["items"])

    script = 'console.log(JSON.stringify(require("@foxglove/schemas/jsonschema").ImageAnnotations))'
    published = json.loads(subprocess.check_output(["node", "-e", script]))
    require_within(json.loads(ANNOTATIONS.schema()), published)
    kinds = published["properties"]["points"]["items"]["properties"]["type"]["oneOf"]
    assert {kind["title"]: kind["const"] for kind in kinds}["LINE_LOOP"] == _LINE_LOOP


def test_it_reads_the_golden_log():
    found = read_with_node("indexed", GOLDEN)
    assert (len(found["verdict"]), len(found["crop"])) == (20, 20)
    assert found["dropped"] == [{"first_sequence": 9, "count": 2}]


def test_it_streams_a_log_that_was_never_closed(tmp_path):
    assert len(read_with_node("stream", *scripted(tmp_path, drive(), last=False))["verdict"]) == 20


def test_overlooked_boxes_fit_the_logs_schemas_and_foxgloves(tmp_path):
    found = read_with_node("indexed", *filmed(tmp_path, [{"overlooked": 9}]))
    assert (len(found["frame"][0]["overlooked"]), len(found["annotations"][0]["points"])) == (8, 9)
