"""What a guard remembers from frame to frame: each camera's tracks and health. Does no I/O and reads no clock."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._format.codes import OK, UNMONITORED
from .._task import Task
from .._verdict import FrameResult
from .following import Follower, Trackers
from .health import FROZEN, SILENCE, STATES, USUAL_STEP, Fault, Health, Repeats, Window, tolerance
from .rule import Evidence, rule_named
from .sight import Sight
from .tracker import PLAIN_IDS, Misuse, Tracks

MOST_CAMERAS = 1024
_TOO_MANY_CAMERAS = (
    f"there are more than {MOST_CAMERAS:,} cameras, and the further ones get no tracks and no health: "
    "give each camera one name that stays the same"
)
_UNFAMILIAR = " (the scene is unlike the fit, so verdicts lean on the detector's confidence)"
_LONGEST_STEP = SILENCE / 2  # of the drive's time, so that setting one camera's clock silences no other


class Camera:
    def __init__(self, name: Hashable, tracks: Tracks, window: Window, sight: Sight) -> None:
        self.name, self.tracks, self.window, self.repeats = name, tracks, window, Repeats()
        self.sight, self.follower = sight, Follower(name, tracks.misuse)
        self.source: str | None = None
        self.last_input = 0.0  # on the machine's clock
        self.last_input_in_drive = 0.0  # in seconds of the drive, which the stamps of all cameras move on


def of_camera(name: Hashable, text: str) -> str:
    return text if name is None else f"camera {name}: {text}"


def _rank(finding: tuple[str, str]) -> int:
    return STATES.index(finding[0])


class Watch:
    def __init__(self, task: Task[Any], track_rule: str = "steady", trackers: Trackers | None = None) -> None:
        calibration = task.contents.calibration
        self._expected, self._tolerance = calibration.reject_rate, tolerance(calibration)
        self._task, self._rule, self._trackers = task, rule_named(track_rule), trackers
        self._cameras: dict[Hashable, Camera] = {}
        self._misuse = Misuse()
        self._drive = 0.0  # seconds
        self._fault: Fault | None = None

    def add(self, result: FrameResult[Any], ids: Sequence[Any], now: float, frame: Any = None) -> list[Evidence | None]:
        """Takes one frame, or some of its crops, and sets each verdict's `track`. Gives each one's evidence."""
        self._misuse.calls += 1
        camera = self._cameras.get(result.camera) or self._new(result)
        if camera is None:
            return [None] * len(result)
        stamp, tracks, window, trackers = result.stamp, camera.tracks, camera.window, self._trackers
        seconds = self._record_input(camera, stamp, now)
        if frame is not None or result._sight is not None or result.familiarity is not None:
            step = seconds if stamp is not None and seconds > 0 else max(seconds, USUAL_STEP)
            self._look(camera, result, frame, step)
        if trackers is not None:
            ids = self._follow(camera, result, trackers)
        elif len(ids) != 1 or type(ids[0]) not in PLAIN_IDS:
            ids = tracks.distinct(ids)
        signatures = [] if result._pixel_sample is None else [result._pixel_sample]
        found: list[Evidence | None] = []
        failure, is_empty = None, True
        for verdict in result:
            reason, track, evidence = verdict._reason, ids[len(found)], None
            if track is not None:
                if stamp is not None and not tracks.stamps_name_frames:
                    tracks.notice_second_object(track, verdict, stamp)
                if evidence := tracks.add(track, verdict, stamp):
                    verdict._track, verdict._track_id = evidence.verdict, track
            found.append(evidence)
            if reason == OK:
                # A tracker leaves out most phantoms. To cap its tracks' accepted boxes too would inflate their share.
                window.add(evidence if trackers is None else None, False)
                signatures.append(verdict._signature())
            elif reason == UNMONITORED:  # which says nothing about the camera or the model
                continue
            elif (cause := verdict._cause) and cause.in_model:  # which says nothing about the camera
                failure = cause.text
            else:
                window.add(evidence, True)
                signatures.append(verdict._signature())
            is_empty = False
        if is_empty and result.problem:
            window.add(None, True)
            signatures.append(result.problem.encode())
        elif is_empty:
            window.add_empty(seconds)
        camera.repeats.add(signatures, stamp)
        if failure is not None:
            self._fault = Fault(failure, camera.name, stamp, now)
        elif self._fault and self._fault.is_over_after(result, self._task.whole_frames, camera.name, now):
            self._fault = None
        return found

    def _follow(self, camera: Camera, result: FrameResult[Any], trackers: Trackers) -> Sequence[Hashable]:
        """Gives the verdicts' ids, and adds the overlooked boxes to their tracks. Health does not count those."""
        followers = (other.follower for other in self._cameras.values())
        ids = camera.tracks.distinct(camera.follower.ids(result, trackers, followers))
        for verdict, track in zip(result.overlooked, ids[len(result) :], strict=True):
            if evidence := camera.tracks.add(track, verdict, result.stamp):
                verdict._track, verdict._track_id = evidence.verdict, track
        return ids

    def _look(self, camera: Camera, result: FrameResult[Any], frame: Any, seconds: float) -> None:
        if result._origin and result._origin.source != camera.source:  # another drive
            camera.source, camera.sight = result._origin.source, Sight(self._task.named_from)
        was_blind = camera.sight.blind
        camera.sight.add(result, frame, seconds)
        if was_blind and not camera.sight.blind:  # the rejections of a blind stretch say nothing of the clear view
            camera.window.start_afresh()

    def _record_input(self, camera: Camera, stamp: float | None, now: float) -> float:
        """Moves the camera's clocks on. Returns the seconds since its last input, but at most _LONGEST_STEP."""
        seconds = camera.tracks.advance(stamp, now)
        if seconds > _LONGEST_STEP:
            seconds = _LONGEST_STEP
        if stamp is not None and camera.last_input_in_drive + seconds > self._drive:
            self._drive = camera.last_input_in_drive + seconds
        camera.last_input, camera.last_input_in_drive = now, self._drive
        return seconds

    def _only_camera(self) -> Camera | None:
        return next(iter(self._cameras.values())) if len(self._cameras) == 1 else None

    def _new(self, result: FrameResult[Any]) -> Camera | None:
        """An empty frame with no name is no camera of its own: it stands for the only one, if there is one."""
        cameras, name = self._cameras, result.camera
        if name is None and not result and cameras:
            return self._only_camera()
        if len(cameras) == MOST_CAMERAS:
            self._misuse.report(_TOO_MANY_CAMERAS)
            return None
        if None in cameras and cameras[None].window.is_unused:
            del cameras[None]
        window, sight = Window(self._expected, self._tolerance), Sight(self._task.named_from)
        camera = cameras[name] = Camera(name, Tracks(self._rule), window, sight)
        return camera

    def _rates(self, camera: Camera) -> str:
        rate = camera.window.reject_rate or 0
        text = f"{rate:.0%} of recent {self._task.items} are rejected, against {self._expected:.0%} in calibration"
        text += _UNFAMILIAR if camera.sight.is_unfamiliar else ""
        return f"{sight}, and {text}" if not camera.sight.blind and (sight := camera.sight.in_words()) else text

    def _findings(self, camera: Camera, now: float) -> list[tuple[str, str]]:
        """Each state that applies to a camera, with its explanation."""
        found = []
        if (silence := max(now - camera.last_input, self._drive - camera.last_input_in_drive)) > SILENCE:
            found.append(("silent", f"no input for {silence:.0f} s"))
        if camera.sight.blind:
            found.append(("blind", f"blind, since {camera.sight.in_words()}"))
        if camera.window.implausible:
            found.append(("implausible", f"{self._rates(camera)}: check the lens, the channel order and the detector"))
        if (count := camera.repeats.count) >= FROZEN:
            found.append(("frozen", f"the same picture, or none that can be judged, for {count} frames"))
        return found + [("misused", text) for text in camera.tracks.misuse.recent]

    def condition(self, name: Hashable, now: float, known: Sequence[tuple[str, str]] = ()) -> tuple[str, str | None]:
        """The state of one camera and of the model, with the explanation of that state unless it is `ok`."""
        findings = [*known, *self._shared_findings()]
        if camera := self._cameras.get(name) or (name is None and self._only_camera()):
            findings += self._findings(camera, now)
        return min(findings, key=_rank) if findings else ("ok", None)

    def _shared_findings(self) -> list[tuple[str, str]]:
        misused = [("misused", text) for text in self._misuse.recent]
        return [*misused, ("fault", fault.problem)] if (fault := self._fault) else misused

    def health(self, now: float, dropped: int, known: Sequence[tuple[str, str]] = ()) -> Health:
        """The condition now, with the states that are `known` elsewhere. Another thread may `add` meanwhile."""
        cameras, troubled = list(self._cameras.copy().values()), {}
        findings = [*known, *self._shared_findings()]
        if not cameras:
            findings.append(("silent", "no input yet"))
        for camera in cameras:
            if found := self._findings(camera, now):
                troubled[camera.name] = found[0][0]
                findings += [(state, of_camera(camera.name, text)) for state, text in found]
        worst = max(cameras, key=lambda camera: camera.window.reject_rate or 0, default=None)
        if worst and not findings:
            findings.append(("ok", of_camera(worst.name, self._rates(worst))))
        findings.sort(key=_rank)
        explanation = "; ".join(text for _, text in findings)
        return Health(findings[0][0], worst.window.reject_rate if worst else None, dropped, explanation, troubled)
