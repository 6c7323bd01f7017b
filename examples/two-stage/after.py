"""A node that finds signs, follows them with ByteTrack, and reads each with a classifier. Its argument is a video."""

import sys

import cv2
from trackers import ByteTrackTracker

from plausi.monitor import attach, attach_detector


class Node:
    def __init__(self):
        self.tracker = ByteTrackTracker(track_activation_threshold=0.4, high_conf_det_threshold=0.4)
        self.detector = attach_detector("finder.onnx", "finder.plausi", channels="bgr", log="log", tracker=self.tracker)
        self.classifier = attach("signs.onnx", "signs.plausi", channels="bgr", log="log")

    def on_frame(self, frame, stamp):
        """Gives the class of each track, which is None until it is confirmed. Gives None if it cannot see."""
        result = self.detector(frame, stamp=stamp)
        found = [verdict for verdict in (*result, *result.overlooked) if verdict.track_id is not None]
        ids, boxes = [verdict.track_id for verdict in found], [verdict.box for verdict in found]
        classes = [sign.track.class_id for sign in self.classifier.frame(frame, boxes, tracks=ids, stamp=stamp)]
        if result.problem or self.detector.health.state == "blind":
            return None
        return dict(zip(ids, classes, strict=True))


if __name__ == "__main__":
    node, video = Node(), cv2.VideoCapture(sys.argv[1])
    while (frame := video.read()[1]) is not None:
        print(node.on_frame(frame, video.get(cv2.CAP_PROP_POS_MSEC) / 1000))
