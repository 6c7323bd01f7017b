"""`plausi ros` in a process of its own, over real DDS. Only .ci/ros runs this file, inside a network namespace."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import launch_file
import numpy as np
import pytest
import rclpy
import toy_detector
import toy_logs
import yaml
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from mcap.reader import make_reader
from PIL import Image as Pillow
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Classification, Detection2D, Detection2DArray, ObjectHypothesisWithPose

from plausi.bench._demo.drive import drive
from plausi.monitor import attach, attach_detector
from plausi.ros import _node as _ros_node

REFERENCE = Path(__file__).parents[2] / "bench/reference"
PLAUSI = [sys.executable, "-m", "plausi.cli"]
OVERLOOKING = [sys.executable, Path(__file__).with_name("overlooking.py")]
SENSOR = QoSProfile(depth=64, reliability=ReliabilityPolicy.BEST_EFFORT)


class Peer:
    """The rest of the vehicle."""

    def __init__(self):
        self.node, self.process, self._links = rclpy.create_node("peer"), None, []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)

    def sender(self, kind, topic):
        publisher = self.node.create_publisher(kind, topic, SENSOR)
        self._links.append(publisher.get_subscription_count)
        return publisher.publish

    def inbox(self, kind, topic):
        messages = []
        self._links.append(self.node.create_subscription(kind, topic, messages.append, 400).get_publisher_count)
        return messages

    def start(self, *arguments, command=PLAUSI, **environment):
        self.diagnostics = self.inbox(DiagnosticArray, "/diagnostics")
        self.process = subprocess.Popen([*command, *map(str, arguments)], env=os.environ | environment)
        self.wait(lambda: all(count() for count in self._links) and len(self.diagnostics) > 1)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def wait(self, condition):
        end = time.monotonic() + 60
        while not condition():
            assert self.process.poll() is None, "the node ended"
            assert time.monotonic() < end
            self._executor.spin_once(0.05)

    def health(self):
        """From a report that was begun after this call."""
        seen = len(self.diagnostics)
        self.wait(lambda: len(self.diagnostics) > seen + 1)
        return self.diagnostics[-1].status[0]

    def stop(self, number):
        self.process.send_signal(number)
        return self.process.wait(30)


@pytest.fixture
def peer():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "DDS would announce itself on a real network"
    rclpy.init()
    peer = Peer()
    yield peer
    if peer.process and peer.process.poll() is None:
        peer.stop(signal.SIGKILL)
    peer.node.destroy_node()
    rclpy.shutdown()


def header(tick):
    made = Header(frame_id="front")
    made.stamp.sec, made.stamp.nanosec = divmod(1_700_000_000 * 10**9 + tick * 33_333_333, 10**9)
    return made


def bgr8(pixels, tick):
    height, width, _ = pixels.shape
    rows = np.pad(pixels[..., ::-1].reshape(height, -1), ((0, 0), (0, 4)))
    return Image(
        header=header(tick), height=height, width=width, encoding="bgr8", step=3 * width + 4, data=rows.tobytes()
    )


def png(pixels, tick):
    file = io.BytesIO()
    Pillow.fromarray(pixels).save(file, "PNG")
    return CompressedImage(header=header(tick), format="png", data=file.getvalue())


def boxes(tick, *places):
    message = Detection2DArray(header=header(tick))
    for track, x, y in places:
        detection = Detection2D(header=header(tick), id=track, results=[ObjectHypothesisWithPose()])
        detection.results[0].pose.pose.position.z = 25.0
        box = detection.bbox
        box.center.position.x, box.center.position.y, box.size_x, box.size_y = x + 6.0, y + 6.0, 12.0, 12.0
        message.detections.append(detection)
    return message


def values(status):
    return {pair.key: pair.value for pair in status.values}


def signs():
    """300 crops for the reference classifier: photographs where PLAUSI_DATA has them, or else the demo's drawings."""
    if data := os.environ.get("PLAUSI_DATA"):
        return np.load(Path(data) / "data/gtsrb/calibration.npz")["images"][::19][:300]
    return ([frame.image for frame in drive()] * 2)[:300]


def test_crops_at_30_hz_get_the_verdicts_of_attach_and_malformed_ones_are_rejected(peer, tmp_path):
    files, crops = (REFERENCE / "signs.onnx", REFERENCE / "signs.plausi"), signs()
    with attach(*files) as classifier:
        due = classifier.batch(crops)
    assert len(due) == 300
    assert 0 < sum(map(bool, due)) < 300
    inputs = [bgr8(crop, tick) for tick, crop in enumerate(crops)]
    malformed = [
        Image(header=header(300)),
        Image(header=header(301), height=4, width=4, encoding="32FC1", step=16, data=bytes(64)),
        Image(header=header(302), height=4, width=4, encoding="rgb8", step=12, data=bytes(47)),
        Image(header=header(303), height=2**32 - 1, width=2**32 - 1, encoding="rgb8"),
    ]
    inputs = inputs[:150] + malformed + inputs[150:]
    send = peer.sender(Image, "/crops")
    verdicts, results = (
        peer.inbox(DiagnosticArray, "/plausi/verdicts"),
        peer.inbox(Classification, "/plausi/classification"),
    )
    peer.start("ros", *files, "--log", tmp_path, "--ros-args", "-r", "image:=/crops")
    assert peer.diagnostics[-1].status[0].level == DiagnosticStatus.STALE
    for message in inputs:
        send(message)
        peer.pause(1 / 30)
    peer.wait(lambda: len(verdicts) == len(results) == len(inputs))

    assert [m.header for m in verdicts] == [m.header for m in results] == [m.header for m in inputs]
    statuses, classes = [m.status[0] for m in verdicts], [m.results[0].class_id for m in results]
    assert [(status.name, status.message) for status in statuses[150:154]] == [("UNKNOWN", "bad_input")] * 4
    assert "'32FC1'" in values(statuses[151])["explanation"]
    assert classes == [status.name for status in statuses]
    for status, verdict in zip(statuses[:150] + statuses[154:], due, strict=True):
        assert (status.name, status.message) == (str(verdict.class_id) if verdict else "UNKNOWN", verdict.reason)
        fields = values(status)
        assert (json.loads(fields["score"]), json.loads(fields["attributes"])) == (verdict.score, verdict.attributes)

    counts = values(peer.health())
    assert (counts["frames"], counts["dropped_frames"], counts["dropped_log_records"]) == ("304", "0", "0")
    assert (
        np.median(np.diff([m.header.stamp.sec + m.header.stamp.nanosec / 1e9 for m in peer.diagnostics])).round() == 1
    )
    assert peer.stop(signal.SIGTERM) == 0
    (log,) = tmp_path.glob("*.mcap")
    with log.open("rb") as stream:  # this reader needs the footer, which only closing writes
        assert sum("verdict" in channel.topic for _, channel, _ in make_reader(stream).iter_messages()) == 304


def test_the_launch_files_command_follows_boxes_by_track(peer, toy, tmp_path):
    parameters = yaml.safe_load((launch_file.SHIPPED / "plausi.yaml").read_text())
    assert parameters["/**"]["ros__parameters"] == _ros_node.Settings()._asdict()
    parameters["/**"]["ros__parameters"] |= {"topic": "/camera", "boxes": "/boxes"}
    (tmp_path / "my node.yaml").write_text(yaml.safe_dump(parameters))
    files = {"model": str(toy.model), "monitor": str(toy.monitor), "params": str(tmp_path / "my node.yaml")}
    command = launch_file.by_its_rule(**files, name="signs")
    send_image, send_boxes = peer.sender(Image, "/camera"), peer.sender(Detection2DArray, "/boxes")
    results, verdicts = (
        peer.inbox(Detection2DArray, "/signs/detections"),
        peer.inbox(DiagnosticArray, "/signs/verdicts"),
    )
    peer.start(*command[1:])

    frame = np.zeros((120, 160, 3), np.uint8)
    frame[50:62, 100:112] = toy.images(6)[0][3]
    inputs = [boxes(tick, ("sign", 100, 50), ("outside", 500, 50)) for tick in range(12)] + [boxes(12)]
    for tick, message in enumerate(inputs):
        for send, each in [(send_image, bgr8(frame, tick)), (send_boxes, message)][:: (-1) ** tick]:
            send(each)
            peer.pause(1 / 60)
    inputs.append(boxes(13, ("no image", 100, 50)))
    send_boxes(inputs[-1])
    peer.wait(lambda: len(results) == len(verdicts) == len(inputs))

    assert [m.header for m in results] == [m.header for m in inputs]
    classes = [[detection.results[0].hypothesis.class_id for detection in m.detections] for m in results]
    assert (classes[0], *classes[-3:]) == (["UNKNOWN"] * 2, ["1", "UNKNOWN"], [], ["UNKNOWN"])
    reasons = [[status.message for status in m.status] for m in verdicts]
    assert (reasons[0], reasons[11]) == (["track_pending"] * 2, ["ok", "track_rejected"])
    sign = results[11].detections[0]
    assert (sign.id, sign.bbox, sign.results[0].pose.pose.position.z) == ("sign", inputs[11].detections[0].bbox, 25)
    assert values(peer.health())["unmatched_boxes"] == "1"
    assert peer.stop(signal.SIGINT) == 0


@pytest.mark.parametrize(("ids", "parameters"), [("aa", []), ("ab", ["-p", "ignore_ids:=true"])])
def test_ids_that_are_no_tracks_give_each_box_its_own_class(peer, toy, ids, parameters):
    send_image, send_boxes = peer.sender(Image, "/image"), peer.sender(Detection2DArray, "/boxes")
    results = peer.inbox(Detection2DArray, "/plausi/detections")
    peer.start("ros", toy.model, toy.monitor, "--boxes", "/boxes", "--ros-args", "-p", "channels:=bgr", *parameters)
    images = toy.images(6)[0]
    for tick in range(8):
        image = bgr8(np.hstack(images[[0, 3]]), tick)
        image.encoding = "8UC3"
        send_image(image)
        send_boxes(boxes(tick, (ids[0], 0, 0), (ids[1], 12, 0)))
        peer.pause(1 / 30)
    peer.wait(lambda: len(results) == 8)
    assert [[each.results[0].hypothesis.class_id for each in m.detections] for m in results] == [["0", "1"]] * 8


def test_a_light_that_changes_is_never_published_in_its_old_state(peer, toy):
    send_image, send_boxes = peer.sender(Image, "/image"), peer.sender(Detection2DArray, "/boxes")
    results = peer.inbox(Detection2DArray, "/plausi/detections")
    peer.start("ros", toy.model, toy.monitor, "--boxes", "/boxes", "--track-rule", "changing")
    for tick, crop in enumerate(toy.images(6)[0][[0] * 10 + [3] * 10]):
        send_image(bgr8(crop, tick))
        send_boxes(boxes(tick, ("light", 0, 0)))
        peer.pause(1 / 30)
    peer.wait(lambda: len(results) == 20)
    classes = [m.detections[0].results[0].hypothesis.class_id for m in results]
    assert (classes[9], classes[-1]) == ("0", "1")
    assert "0" not in classes[10:]


def test_diagnostics_name_a_dead_camera_while_another_lives(peer, toy):
    send = peer.sender(Image, "/image")
    peer.start("ros", toy.model, toy.monitor)
    for tick, crop in enumerate(toy.images(120)[0]):
        image = bgr8(crop, tick)
        image.header.frame_id = "rear" if tick < 10 and tick % 2 else "front"
        send(image)
        peer.pause(1 / 30)
    status = peer.diagnostics[-1].status[0]
    assert (status.level, json.loads(values(status)["cameras"])) == (DiagnosticStatus.STALE, {"rear": "silent"})
    assert "rear" in status.message


def test_a_detector_publishes_every_box_unchanged_with_the_verdicts_beside_them(peer, toy):
    files = toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi"
    frames = [toy_detector.scene(1, kinds)[0] for kinds in (["vehicle", "lamp", "dog"], [])]
    with attach_detector(*files) as detector:
        due = detector(frames[0])
    assert {"ok", "unmonitored"} < {verdict.reason for verdict in due}
    send = peer.sender(Image, "/image")
    results, verdicts = (
        peer.inbox(Detection2DArray, "/plausi/detections"),
        peer.inbox(DiagnosticArray, "/plausi/verdicts"),
    )
    peer.start("ros", *files)
    for message in bgr8(frames[0], 0), Image(header=header(1)), bgr8(frames[1], 2):
        send(message)
        peer.pause(1 / 30)
    peer.wait(lambda: len(verdicts) == 3 and results and results[-1].header == header(2))

    assert [(m.header, len(m.detections)) for m in results] == [(header(0), len(due)), (header(2), 0)]
    for detection, status, verdict in zip(results[0].detections, verdicts[0].status, due, strict=True):
        (result,), box, centre = detection.results, detection.bbox, detection.bbox.center.position
        assert (result.hypothesis.class_id, result.hypothesis.score) == (str(verdict.class_id), verdict.confidence)
        assert (centre.x - box.size_x / 2, centre.y - box.size_y / 2, box.size_x, box.size_y) == pytest.approx(
            verdict.box
        )
        assert (status.name, status.message) == (str(verdict.class_id), verdict.reason)
        assert (status.level == DiagnosticStatus.OK) == verdict.accepted
    assert [(status.name, status.message) for status in verdicts[1].status] == [("UNKNOWN", "bad_input")]
    assert peer.node.count_publishers("/plausi/overlooked") == 0  # this monitor cannot look for them


def scores(message):
    return [detection.results[0].hypothesis.score for detection in message.detections]


@pytest.mark.parametrize(("probability", "shadow"), [(False, False), (True, False), (True, True)])
def test_the_probability_is_the_score_only_on_request_and_shadow_mode_changes_nothing(peer, probability, shadow):
    frame, due = toy_logs.seen("vehicle", "lamp")
    send, results = peer.sender(Image, "/image"), peer.inbox(Detection2DArray, "/plausi/detections")
    parameters = ["-p", f"probability:={probability}", "-p", f"shadow:={shadow}"]
    peer.start("ros", *toy_logs.DETECTOR, "--ros-args", *parameters, command=OVERLOOKING)
    send(bgr8(frame, 0))
    peer.wait(lambda: results)
    assert scores(results[0]) == [verdict.confidence / (2 if probability and not shadow else 1) for verdict in due]
    assert peer.node.count_publishers("/plausi/overlooked") == (not shadow)


def test_overlooked_boxes_have_their_own_topic_which_is_empty_only_for_a_camera_that_sees(peer):
    send, frames = peer.sender(Image, "/image"), peer.inbox(DiagnosticArray, "/plausi/health")
    results, overlooked = (peer.inbox(Detection2DArray, f"/plausi/{name}") for name in ("detections", "overlooked"))
    peer.start("ros", *toy_logs.DETECTOR, command=OVERLOOKING)
    clear = [toy_detector.scene(seed, [])[0] for seed in range(10)]
    covered = np.random.default_rng(0).integers(0, 6, (91, *clear[0].shape), np.uint8)
    for tick, frame in enumerate([*clear, *covered]):
        send(Image(header=header(tick)) if tick == 2 else bgr8(frame, tick))
        peer.pause(1 / 30)
    peer.wait(lambda: len(frames) == 101 and overlooked and overlooked[-1].header == header(100))

    blind = [m.status[0].message == "blind" for m in frames]
    assert (blind[9], blind[99]) == (False, True)
    due = [(header(tick), 0 if tick % 2 else 2) for tick in range(101) if tick != 2 and not (blind[tick] and tick % 2)]
    assert [(m.header, len(m.detections)) for m in overlooked] == due
    box = overlooked[0].detections[0].bbox
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (24, 52, 8, 24)
    assert scores(overlooked[0]) == pytest.approx([0.015] * 2)
    assert {len(m.detections) for m in results} == {0}


def test_the_probability_of_a_monitor_that_has_none_is_refused(peer):
    command = [*PLAUSI, "ros", *toy_logs.DETECTOR, "--ros-args", "-p", "probability:=true"]
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (outcome.returncode, "has no probability" in outcome.stderr) == (2, True)


def test_a_covered_lens_is_an_error_and_its_empty_frames_are_no_clear_road(peer, toy):
    send, results = peer.sender(Image, "/image"), peer.inbox(Detection2DArray, "/plausi/detections")
    frames = peer.inbox(DiagnosticArray, "/plausi/health")
    peer.start("ros", toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi")
    clear = [toy_detector.scene(seed, [])[0] for seed in range(10)]
    covered = np.random.default_rng(0).integers(0, 6, (90, *clear[0].shape), np.uint8)
    for tick, frame in enumerate([*clear, *covered]):
        send(bgr8(frame, tick))
        peer.pause(1 / 30)
    peer.wait(lambda: len(frames) == 100)

    assert [m.header for m in frames] == [header(tick) for tick in range(100)]
    first, last = frames[0].status[0], frames[-1].status[0]
    assert (first.level, first.name, first.message) == (DiagnosticStatus.OK, "front", "ok")
    assert (last.level, last.message, values(last)["number"]) == (DiagnosticStatus.ERROR, "blind", "99")
    assert values(last)["visibility"] == "null"  # this monitor was exported without it
    assert [m.header for m in results] == [m.header for m in frames if m.status[0].message != "blind"]
    report = peer.diagnostics[-1].status[0]
    assert (report.level, json.loads(values(report)["cameras"])) == (DiagnosticStatus.ERROR, {"front": "blind"})


def test_shadow_mode_publishes_every_prediction_even_without_vision_msgs(peer, toy, tmp_path):
    (tmp_path / "vision_msgs.py").write_text("raise ModuleNotFoundError")
    send, verdicts = peer.sender(CompressedImage, "/crops/compressed"), peer.inbox(DiagnosticArray, "/plausi/verdicts")
    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    peer.start("ros", toy.model, toy.monitor, "--shadow", "--topic", "/crops/compressed", PYTHONPATH=path)
    strange, due = toy_logs.strange()
    send(png(strange, 0))
    peer.wait(lambda: verdicts)
    assert (verdicts[0].status[0].name, verdicts[0].status[0].message) == (str(due.class_id), due.reason)
    assert {m.status[0].level for m in peer.diagnostics} == {DiagnosticStatus.OK}


def test_overload_drops_the_oldest_frames_and_counts_them(peer, toy):
    send, verdicts = peer.sender(CompressedImage, "/image"), peer.inbox(DiagnosticArray, "/plausi/verdicts")
    peer.start("ros", toy.model, toy.monitor, "--ros-args", "-p", "queue:=2", "-p", "compressed:=true")
    slow = png(np.zeros((2000, 2000, 3), np.uint8), 0)  # small to send and slow to decode
    for tick in range(30):
        slow.header = header(tick)
        send(slow)
        peer.pause(0.002)
    peer.wait(lambda: verdicts and verdicts[-1].header == header(29))
    assert int(values(peer.health())["dropped_frames"]) == 30 - len(verdicts) > 0
    assert any("overloaded" in m.status[0].message for m in peer.diagnostics)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--topic", "no spaces"], "topic name"),
        (["--ros-args", "-p", "shadow:=7"], "shadow"),
        (["--ros-args", "-p", "probability:=true"], "is for a detector"),
        (["--ros-args", "-p", "track_rule:=fast"], "fast"),
        (["--ros-args", "-p", "provider:=CPUExecutionProvider:fp16"], "key=value"),
        (["--ros-args", "-p", "provider:=Abacus:beads=10,rows=2"], "'Abacus' is not in this onnxruntime"),
    ],
)
def test_a_bad_setting_is_refused_in_one_line(peer, toy, arguments, cause):
    outcome = subprocess.run(
        [*PLAUSI, "ros", toy.model, toy.monitor, *arguments], capture_output=True, text=True, timeout=60
    )
    assert (outcome.returncode, len(outcome.stderr.splitlines())) == (2, 1), outcome.stderr
    assert cause in outcome.stderr
