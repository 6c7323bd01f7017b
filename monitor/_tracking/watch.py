"""What a classifier remembers from frame to frame: each camera's tracks and health. Does no I/O."""

import math
from collections.abc import Hashable

from .._format.contents import Calibration
from .._kernel.rule import FAULT, OK
from .._verdict import Verdict
from .health import SILENCE, TRACK, Health, Window, tolerance
from .rule import TrackVerdict
from .tracker import Tracker

MOST_CAMERAS = 32


class Watch:
    def __init__(self, calibration: Calibration) -> None:
        self.heard = -math.inf  # when input last came, in seconds of the monotonic clock
        self._expected, self._tolerance = calibration.reject_rate, tolerance(calibration)
        self._cameras: dict[Hashable, tuple[Tracker, Window]] = {}
        self._fault = ""
        self._fault_lasts = 0  # frames

    def add(self, verdict: Verdict, track: Hashable, stamp: float, camera: Hashable) -> TrackVerdict | None:
        tracker, window = self._cameras.get(camera) or self._new(camera)
        evidence = None if track is None else tracker._evidence(track, stamp)
        reason = verdict._record[0]
        if reason == FAULT:  # says nothing about the camera
            self._fault, self._fault_lasts = verdict._problem, TRACK
        else:
            window.add(evidence, reason != OK)
            if self._fault_lasts:
                self._fault_lasts -= 1
        return None if evidence is None else evidence.add(verdict)

    def _new(self, camera: Hashable) -> tuple[Tracker, Window]:
        if len(self._cameras) == MOST_CAMERAS:
            del self._cameras[next(iter(self._cameras))]
        return self._cameras.setdefault(camera, (Tracker(), Window(self._expected, self._tolerance)))

    def health(self, now: float, dropped: int) -> Health:
        """Safe beside another thread's `add`: it reads a copy, and each value once."""
        cameras = [(w.implausible, w.reject_rate, camera) for camera, (_, w) in self._cameras.copy().items()]
        implausible, rate, camera = max(cameras, key=lambda c: (c[0], c[1] or 0), default=(False, None, None))
        rates = f"{rate or 0:.0%} of recent frames are rejected, against {self._expected:.0%} in calibration"
        if camera is not None:
            rates = f"camera {camera}: {rates}"
        findings = {}
        if self._fault_lasts:
            findings["fault"] = self._fault
        if implausible:
            findings["implausible"] = f"{rates}: check the lens, the channel order and the detector"
        if self.heard == -math.inf:
            findings["silent"] = "no input yet"
        elif now - self.heard > SILENCE:
            findings["silent"] = f"no input for {now - self.heard:.0f} s"
        return Health(next(iter(findings), "ok"), rate, dropped, "; ".join(findings.values()) or rates)
