"""The ROS 2 node. One thread only receives, so that it sees and counts what the other has no time to judge."""

import copy
import signal
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image

from ..data._recordings.encodings import ImageDecoder
from ..data._recordings.messages import Pair, Pairing, captured
from ..monitor._attached import Attached, Classifier, Detector, attach_any
from ..monitor._backend.onnx import parse_provider
from ..monitor._boxes.verdict import BoxVerdict
from ..monitor._capture import Numbering, Outcome, judge
from ..monitor._file import refuse_other_options
from ..monitor._format.errors import InputError
from ..monitor._format.preprocessing import Function
from ..monitor._log import Log
from ..monitor._monitor import Monitor
from ..monitor._task import Decoder
from ..monitor._tracking.health import Health
from ..monitor._verdict import Verdict
from . import _policy as policy

try:
    import vision_msgs.msg as vision
except ModuleNotFoundError:  # it is no part of a base install
    vision = None

_DEPTH = 64  # messages that DDS keeps. The usual 5 would lose, uncounted, some crops of one frame.


class Settings(NamedTuple):
    """The node's parameters, with their defaults."""

    topic: str = "image"
    compressed: bool = False
    channels: str = ""
    boxes: str = ""
    ignore_ids: bool = False
    track_rule: str = "steady"
    probability: bool = False
    shadow: bool = False
    queue: int = 16
    threads: int = 1
    provider: str = ""
    log: str = ""
    log_crops: bool = True
    log_max_bytes: int = 0


def _status(level: bytes, name: str, message: str, fields: Mapping[str, Any]) -> Any:
    values = [KeyValue(key=key, value=value) for key, value in policy.as_texts(fields).items()]
    return DiagnosticStatus(level=level, name=name, message=message, values=values)


def _boxes_publisher(node: Any, topic: str = "~/detections") -> Any:
    if not hasattr(vision, "Point2D"):
        raise InputError("boxes need vision_msgs 4 or later: install ros-$ROS_DISTRO-vision-msgs")
    return node.create_publisher(vision.Detection2DArray, topic, _DEPTH)


class _ClassResults:
    """Publishes what a classifier's crops are, or UNKNOWN."""

    def __init__(self, node: Any, settings: Settings, monitor: Monitor) -> None:
        if settings.probability:
            raise InputError(
                "the parameter probability is for a detector, and this model is a classifier: leave it out"
            )
        self._shadow = settings.shadow
        if settings.boxes:
            self._publisher = _boxes_publisher(node)
        elif vision:
            self._publisher = node.create_publisher(vision.Classification, "~/classification", _DEPTH)
        else:
            node.get_logger().warning("vision_msgs is not installed, so results appear on ~/verdicts alone")

    def status(self, verdict: Verdict) -> tuple[bytes, str, str]:
        reason = policy.reason(verdict)
        return policy.OK if reason == "ok" else policy.WARN, policy.result(verdict, self._shadow), reason

    def publish(self, pair: Pair, outcome: Outcome, health: Health) -> None:
        if not vision or policy.withholds(outcome.result, outcome, health, self._shadow):
            return
        names = [policy.result(verdict, self._shadow) for verdict in outcome.result]
        # A monitor's score is no probability, so a hypothesis only says yes or no.
        hypotheses = [vision.ObjectHypothesis(class_id=name, score=float(name != policy.UNKNOWN)) for name in names]
        if pair.boxes is None:
            self._publisher.publish(vision.Classification(header=pair.header, results=hypotheses))
            return
        for detection, hypothesis in zip(pair.boxes.detections, hypotheses, strict=True):
            first = detection.results[0] if detection.results else vision.ObjectHypothesisWithPose()  # keeps its pose
            first.hypothesis = hypothesis
            detection.results = [first]
        self._publisher.publish(pair.boxes)


def _detections(header: Any, boxes: Sequence[BoxVerdict], by_probability: bool) -> Any:
    found = vision.Detection2DArray(header=header)
    for verdict in boxes:
        detection, scored = vision.Detection2D(header=header), vision.ObjectHypothesisWithPose()
        scored.hypothesis.class_id = policy.own_class(verdict)
        scored.hypothesis.score = (verdict.probability if by_probability else verdict.confidence) or 0.0
        detection.results = [scored]
        box, (x, y, width, height) = detection.bbox, verdict.box or (0.0,) * 4
        box.center.position.x, box.center.position.y = x + width / 2, y + height / 2
        box.size_x, box.size_y = width, height
        found.detections.append(detection)
    return found


class _BoxResults:
    """Publishes every box of a detector with the model's own class, and apart from them those that it overlooked."""

    status = staticmethod(policy.advice)

    def __init__(self, node: Any, settings: Settings, monitor: Monitor) -> None:
        self._shadow, self._publisher = settings.shadow, _boxes_publisher(node)
        has_probability = monitor._task.contents.rule.has_probability
        if settings.probability and not has_probability:
            raise InputError("this monitor has no probability: export it again, or leave out the parameter probability")
        self._by_probability = settings.probability and not settings.shadow
        # From a monitor that cannot look, an empty array would say that nothing is overlooked.
        self._overlooked = _boxes_publisher(node, "~/overlooked") if has_probability and not settings.shadow else None

    def publish(self, pair: Pair, outcome: Outcome, health: Health) -> None:
        result = outcome.result
        if self._overlooked and not policy.withholds(result.overlooked, outcome, health, self._shadow):
            self._overlooked.publish(_detections(pair.header, result.overlooked, by_probability=True))
        if not policy.withholds(result, outcome, health, self._shadow):
            self._publisher.publish(_detections(pair.header, result, self._by_probability))


_RESULTS: dict[type, type[_ClassResults | _BoxResults]] = {Classifier: _ClassResults, Detector: _BoxResults}


class _Wiring:
    def __init__(self, node: Any, model: Attached, monitor: Monitor, settings: Settings) -> None:
        self._node, self._model, self._settings = node, model, settings
        self._decode = ImageDecoder(settings.channels.lower() or None)
        self._matcher, self._backlog = Pairing(), policy.Backlog(settings.queue)
        self._judged, self._image_came, self._losses, self._state = 0, False, (0, 0), "silent"
        self._visibility: dict[str, float] = {}  # the latest of each camera, since the last diagnosis
        self._frames = node.create_publisher(DiagnosticArray, "~/health", _DEPTH)
        self._verdicts = node.create_publisher(DiagnosticArray, "~/verdicts", _DEPTH)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        qos = copy.copy(qos_profile_sensor_data)
        qos.depth = _DEPTH
        self._results = _RESULTS[type(model)](node, settings, monitor)
        if settings.boxes:
            node.create_subscription(vision.Detection2DArray, settings.boxes, self._on_boxes, qos)
        self._topic = topic = node.resolve_topic_name(settings.topic)
        kind = CompressedImage if settings.compressed or topic.endswith("/compressed") else Image
        node.create_subscription(kind, settings.topic, self._on_image, qos)
        node.create_timer(1.0, self._diagnose)
        if caveat := monitor._task.caveat:
            node.get_logger().warning(caveat)
        node.get_logger().info(f"waiting for {kind.__name__} on {topic}{', in shadow mode' if settings.shadow else ''}")

    def _on_image(self, image: Any) -> None:
        self._image_came = True
        self._backlog.put(self._matcher.add_image(image) if self._settings.boxes else [Pair(image)])

    def _on_boxes(self, boxes: Any) -> None:
        self._backlog.put(self._matcher.add_boxes(boxes))

    def judge(self) -> None:
        """The second thread's loop."""
        numbering = Numbering()
        for pair in self._backlog:
            capture = numbering.numbered(captured(pair, self._decode), self._topic)
            outcome = judge(self._model, capture, self._settings.ignore_ids)
            frame = _status(*policy.frame_status(outcome), outcome.fields())
            self._frames.publish(DiagnosticArray(header=pair.header, status=[frame]))
            if outcome.result.visibility is not None:
                self._visibility[frame.name] = outcome.result.visibility
            statuses = [_status(*self._results.status(seen.verdict), seen.fields()) for seen in outcome.sightings]
            self._results.publish(pair, outcome, self._model.health)
            self._verdicts.publish(DiagnosticArray(header=pair.header, status=statuses))
            self._judged += 1

    def end(self) -> None:
        self._backlog.put(self._matcher.flush())
        self._backlog.end()

    def _diagnose(self) -> None:
        if not self._image_came:
            self._backlog.put(self._matcher.flush())
        self._image_came = False
        health, (frames, records) = self._model.health, self._losses
        self._losses = self._backlog.dropped, health.dropped
        level, message = policy.diagnosis(
            health, self._losses[0] > frames, self._losses[1] > records, self._settings.shadow
        )
        if health.state != self._state and health.state not in ("ok", "silent"):
            self._node.get_logger().warning(message)
        self._state = health.state
        visibility, self._visibility = self._visibility.copy(), {}
        fields = {
            "state": health.state,
            "cameras": {"" if camera is None else str(camera): state for camera, state in health.cameras.items()},
            "visibility": visibility,
            "reject_rate": health.reject_rate,
            "frames": self._judged,
            "dropped_frames": self._backlog.dropped,
            "unmatched_boxes": self._matcher.unmatched,
            "dropped_log_records": health.dropped,
            "shadow": self._settings.shadow,
        }
        status = _status(level, f"{self._node.get_fully_qualified_name()[1:]}: health", message, fields)
        status.hardware_id = self._topic
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(report)


def _settings(node: Any) -> Settings:
    fixed = ParameterDescriptor(read_only=True)
    defaults = Settings()._asdict().items()
    settings = Settings(*(node.declare_parameter(name, value, copy.copy(fixed)).value for name, value in defaults))
    if settings.queue < 1:
        raise InputError(f"the parameter queue is {settings.queue}: give 1 or more")
    return settings


def _start_ros(stack: ExitStack, flags: Mapping[str, Any], ros_args: Sequence[str]) -> Any:
    # rclpy's own signal handlers would end the context while results are still being published.
    rclpy.init(args=["plausi", "--ros-args", *ros_args], signal_handler_options=SignalHandlerOptions.NO)
    stack.callback(rclpy.try_shutdown)
    overrides = [Parameter(name, value=str(v) if isinstance(v, Path) else v) for name, v in flags.items()]
    node = rclpy.create_node("plausi", parameter_overrides=overrides)
    stack.callback(node.destroy_node)
    return node


def _attach(
    model: Path, monitor: Monitor, settings: Settings, preprocess: Function | None, decode: Decoder | None
) -> Attached:
    functions = {"preprocess": preprocess, "decode": decode}
    given = {"boxes": settings.boxes or None, "ignore_ids": settings.ignore_ids}
    refuse_other_options(monitor._task.kind, {**given, "track_rule": settings.track_rule != "steady", **functions})
    log = (
        Log(settings.log, crops=settings.log_crops, max_bytes=settings.log_max_bytes or None) if settings.log else None
    )
    providers = [parse_provider(settings.provider)] if settings.provider else None
    runtime = {"threads": settings.threads, "providers": providers}
    return attach_any(model, monitor, log=log, track_rule=settings.track_rule, **runtime, **functions)


def serve(
    model: Path,
    monitor: Path,
    flags: Mapping[str, Any],
    ros_args: Sequence[str],
    *,
    preprocess: Function | None = None,
    decode: Decoder | None = None,
) -> None:
    """Runs until SIGINT or SIGTERM, then judges what is waiting and closes the log. `flags` override parameters."""
    with ExitStack() as stack:
        try:
            node = _start_ros(stack, flags, ros_args)
            settings = _settings(node)
            loaded = Monitor.load(monitor)
            attached = _attach(model, loaded, settings, preprocess, decode)
            stack.callback(attached.close)
            wiring = _Wiring(node, attached, loaded, settings)
        except (InputError, OSError):
            raise
        except Exception as error:  # rclpy's errors share no base class
            raise InputError(f"ROS refuses to start the node ({error}): check the topics and --ros-args") from None
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        receiver = SingleThreadedExecutor()
        receiver.add_node(node)
        with ThreadPoolExecutor(1, "plausi judge") as pool:
            judging = pool.submit(wiring.judge)
            try:
                while not (stop.is_set() or judging.done()):
                    receiver.spin_once(timeout_sec=0.1)
            finally:
                wiring.end()
            judging.result()
