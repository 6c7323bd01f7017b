"""A monitor's record of how its data was read holds only for new data that it suits."""

import json

import pytest
import toy_detector
from recordings import bgr8, write_bag

from plausi.export import adapt
from plausi.export._boxes import export as detector_export
from plausi.export._boxes.matching import Matching
from plausi.export._settings import with_settings
from plausi.monitor import InputError, Monitor
from plausi.monitor._format.codes import NO_CLASS
from plausi.monitor._monitor import new_monitor


def recorded(road, **settings):
    return new_monitor(with_settings(Monitor.load(road.monitor)._contents, settings))


def like(road, monitor, **flags):
    return road.export(like=monitor, match=None, **flags)


def labels(monitor):
    return [label.name for label in monitor._contents.rule.labels]


@pytest.fixture
def bag(tmp_path):
    """Two cameras, of which the front one has six frames and the rear one nine."""
    topics = ["/front"] * 6 + ["/rear"] * 9
    return write_bag(tmp_path / "bag", [(topic, bgr8(toy_detector.scene(n)[0])) for n, topic in enumerate(topics)])


class Opened(Exception):
    pass


@pytest.fixture
def frames_read(monkeypatch):
    """Runs an export until it has opened its frames, and gives their number."""

    def stop(graph, knowledge, frames, *others):
        raise Opened(len(frames))

    def count(*arguments, **flags):
        with pytest.raises(Opened) as opened:
            like(*arguments, **flags)
        return opened.value.args[0]

    monkeypatch.setattr(detector_export, "_bound", stop)
    return count


def test_a_topic_does_not_hold_for_data_with_no_bag(road, caplog):
    earlier = recorded(road, topic="/front")
    assert like(road, earlier)._contents.rule.labels == earlier._contents.rule.labels
    assert labels(adapt(road.model, earlier, road.test, train=road.train)) == labels(earlier)
    assert caplog.text.count("the earlier monitor's --topic /front is not used") == 2


def test_a_topic_that_is_given_is_still_refused_there(road):
    earlier = recorded(road, topic="/front")
    with pytest.raises(InputError, match="leave out --topic"):
        like(road, earlier, topic="/front")
    with pytest.raises(InputError, match="leave out --topic"):
        adapt(road.model, earlier, road.test, train=road.train, topic="/front")


def test_a_topic_holds_for_a_bag_and_no_other_camera_takes_its_place(road, bag, frames_read):
    assert frames_read(road, recorded(road, topic="/front"), data=bag) == 6
    assert frames_read(road, recorded(road, topic="/front"), data=bag, topic="/rear") == 9
    with pytest.raises(InputError, match="give --topic with one of /front, /rear"):
        like(road, recorded(road, topic="/left"), data=bag)


def test_a_match_does_not_hold_for_a_label_that_the_data_lacks(road, caplog):
    match = {"vehicle": ["car"], "cyclist": [], "animal": ["dog"]}
    assert labels(like(road, recorded(road, match=match))) == ["vehicle", "person"]
    assert "--match 'animal=dog' is not used" in caplog.text
    with pytest.raises(InputError, match="not a label of the data"):
        road.export(like=road.monitor, match=match)


def test_a_track_pattern_holds_for_the_files_that_it_suits(road, tmp_path, caplog):
    """The pattern finds the number of a frame, and so makes four drives of the calibration data's eight."""
    document = json.loads(road.train.read_text())
    for image in document["images"]:
        (tmp_path / f"{image['id']}.png").write_bytes((road.train.parent / image["file_name"]).read_bytes())
        image["file_name"] = f"{image['id']}.png"
    (renamed := tmp_path / "train.json").write_text(json.dumps(document))
    monitor = like(road, recorded(road, track_pattern=r"_(\d+)"), data=renamed)
    assert monitor._contents.calibration.tracks == 4
    assert f"is not used, since it finds no track in {renamed}" in caplog.text


def test_a_track_pattern_is_no_obstacle_to_a_bag(road, bag, frames_read):
    assert frames_read(road, recorded(road, topic="/front", track_pattern=r"_(\d+)"), data=bag) == 6


def test_adapt_reads_further_labels_by_the_recorded_match(road, caplog):
    contents = Monitor.load(road.monitor)._contents
    given, match = ["van", "car or dog", "cone", "dog", "car or person"], {"van": ["car"], "cone": []}
    aliases = Matching.of(contents.rule).with_others(given, match, contents.knowledge).aliases
    assert aliases == {"van": 0, "car or dog": 0, "cone": NO_CLASS, "dog": NO_CLASS, "car or person": NO_CLASS}
    assert [label for label in given if f"no label for {label!r}" in caplog.text] == ["dog", "car or person"]
