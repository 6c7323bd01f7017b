"""What a guard remembers from frame to frame: each camera's tracks and health. Does no I/O and reads no clock."""

from collections.abc import Hashable, Sequence

from .._format.codes import UNMONITORED
from .._format.contents import Calibration
from .._verdict import Verdict
from .camera import Camera
from .health import SILENCE, STATES, TRACK, Health, Window, tolerance
from .misuse import Misuse
from .rule import Evidence, model_failed, rule_named
from .tracker import Tracker

MOST_CAMERAS = 1024
_TOO_MANY_CAMERAS = (
    f"there are more than {MOST_CAMERAS:,} cameras, and the further ones get no tracks and no health: "
    "give each camera one name that stays the same"
)
_TELLING_BYTES = 48  # the start of a record, with its exact score, tells two crops apart
_LONGEST_STEP = SILENCE / 2  # of the drive's time, so that setting one camera's clock silences no other


class Watch:
    def __init__(self, calibration: Calibration, track_rule: str = "steady") -> None:
        self._expected, self._tolerance = calibration.reject_rate, tolerance(calibration)
        self._rule, self.rule_name = rule_named(track_rule), track_rule.lower()
        self._cameras: dict[Hashable, Camera] = {}
        self._misuse = Misuse()
        self._drive = 0.0  # seconds
        self._fault = ""
        self._fault_lasts = 0  # judged crops

    def add(
        self,
        verdicts: Sequence[Verdict],
        tracks: Sequence[Hashable],
        stamp: float | None,
        name: Hashable,
        now: float,
        glance: bytes | None = None,
    ) -> list[Evidence | None]:
        """Takes the crops of one frame, or some of them, and sets each verdict's `track`.

        `glance` is a sample of the whole frame's pixels. The result has the evidence of each crop's track.
        """
        camera = self._hear(name, stamp, now, heartbeat=not verdicts)
        if camera is None:
            return [None] * len(verdicts)
        shown = [] if glance is None else [glance]
        crops = zip(verdicts, camera.tracker._distinct(tracks), strict=True)
        found = [self._count(camera, verdict, track, stamp, shown) for verdict, track in crops]
        camera.repeats.add(shown, stamp)
        return found

    def add_one(
        self, verdict: Verdict, track: Hashable, stamp: float | None, name: Hashable, now: float
    ) -> Evidence | None:
        """`add` for a single crop, without the cost of its lists."""
        camera = self._hear(name, stamp, now, False)
        if camera is None:
            return None
        shown: list[bytes] = []
        evidence = self._count(camera, verdict, track, stamp, shown)
        camera.repeats.add(shown, stamp)
        return evidence

    def _hear(self, name: Hashable, stamp: float | None, now: float, heartbeat: bool) -> Camera | None:
        self._misuse.calls += 1
        camera = self._cameras.get(name) or self._new(name, heartbeat)
        if camera is not None:
            step = camera.tracker._advance(stamp, now)
            if stamp is not None and step > 0:
                drive = camera.heard_in_drive + (step if step < _LONGEST_STEP else _LONGEST_STEP)
                if drive > self._drive:
                    self._drive = drive
            camera.heard, camera.heard_in_drive = now, self._drive
        return camera

    def _count(
        self, camera: Camera, verdict: Verdict, track: Hashable, stamp: float | None, shown: list[bytes]
    ) -> Evidence | None:
        """Appends to `shown` what stands for the crop's pixels."""
        record, evidence = verdict._record, None
        reason = record[0]
        if reason == UNMONITORED:  # neither a rejection nor evidence for a track
            return None
        if track is not None:
            tracker = camera.tracker
            if stamp is not None and not tracker._stamps_name_frames:
                tracker._notice_second_object(track, verdict, stamp)
            evidence = tracker._evidence(track, stamp)
            if evidence is not None:
                verdict._track = evidence.add(verdict, self._rule)
        if reason and model_failed(verdict):  # which says nothing about the camera
            self._fault, self._fault_lasts = verdict.explain().partition(" rejected: ")[2], TRACK
        else:
            camera.window.add(evidence, reason != 0)
            shown.append(record[:_TELLING_BYTES])
            if self._fault_lasts and verdict._judged:
                self._fault_lasts -= 1
        return evidence

    def _new(self, name: Hashable, heartbeat: bool) -> Camera | None:
        """A frame with no crops and no name is no camera of its own: it stands for the only one, if there is one."""
        cameras = self._cameras
        if name is None and heartbeat and cameras:
            return next(iter(cameras.values())) if len(cameras) == 1 else None
        if len(cameras) == MOST_CAMERAS:
            self._misuse.report(_TOO_MANY_CAMERAS)
            return None
        camera = Camera(name, Tracker(track_rule=self.rule_name), Window(self._expected, self._tolerance))
        if None in cameras and cameras[None].window.reject_rate is None:
            del cameras[None]
        cameras[name] = camera
        return camera

    def health(self, now: float, dropped: int) -> Health:
        """Safe beside another thread's `add`: it reads copies."""
        cameras, troubled = list(self._cameras.copy().values()), {}
        findings = [("misused", text) for text in self._misuse.recent]
        if self._fault_lasts:
            findings.append(("fault", self._fault))
        if not cameras:
            findings.append(("silent", "no input yet"))
        for camera in cameras:
            silence = max(now - camera.heard, self._drive - camera.heard_in_drive)
            if found := camera.findings(silence if silence > SILENCE else None, self._expected):
                troubled[camera.name] = found[0][0]
                findings += [(state, camera.named(text)) for state, text in found]
        worst = max(cameras, key=lambda camera: camera.window.reject_rate or 0, default=None)
        if worst and not findings:
            findings.append(("ok", worst.named(worst.rates(self._expected))))
        findings.sort(key=lambda finding: STATES.index(finding[0]))
        explanation = "; ".join(text for _, text in findings)
        return Health(findings[0][0], worst.window.reject_rate if worst else None, dropped, explanation, troubled)
