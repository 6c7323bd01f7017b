"""A node that finds signs, follows them with ByteTrack, and reads each with a classifier. Its argument is a video."""

import sys

import cv2
import numpy as np
import onnxruntime
import supervision
from trackers import ByteTrackTracker


def run(session, image):
    (given,) = session.get_inputs()
    return session.run(None, {given.name: cv2.dnn.blobFromImage(image, 1 / 255, given.shape[:1:-1], swapRB=True)})[0][0]


def detect(session, frame):
    side = max(frame.shape[:2])
    top, left = (side - frame.shape[0]) // 2, (side - frame.shape[1]) // 2
    square = cv2.copyMakeBorder(frame, top, top, left, left, cv2.BORDER_CONSTANT, value=(114, 114, 114))
    rows = run(session, square).T  # as YOLOv8 has them: the centre, the size, and a score for each class
    places = rows[:, :4] * side / session.get_inputs()[0].shape[-1] - (left, top, 0, 0)
    xyxy = supervision.clip_boxes(supervision.xcycwh_to_xyxy(places), frame.shape[1::-1])
    found = supervision.Detections(xyxy, confidence=rows[:, 4:].max(axis=1), class_id=rows[:, 4:].argmax(axis=1))
    return found[found.confidence >= 0.1].with_nms(0.7)


class Node:
    def __init__(self):
        self.tracker = ByteTrackTracker(track_activation_threshold=0.4, high_conf_det_threshold=0.4)
        self.detector = onnxruntime.InferenceSession("finder.onnx")
        self.classifier = onnxruntime.InferenceSession("signs.onnx")

    def on_frame(self, frame, stamp):
        """Gives the class of each track."""
        found = self.tracker.update(detect(self.detector, frame), timestamp=stamp)
        found = found[found.tracker_id >= 0]
        ids, crops = found.tracker_id.tolist(), [supervision.crop_image(frame, box) for box in found.xyxy]
        classes = [int(np.argmax(run(self.classifier, crop))) for crop in crops]
        return dict(zip(ids, classes, strict=True))


if __name__ == "__main__":
    node, video = Node(), cv2.VideoCapture(sys.argv[1])
    while (frame := video.read()[1]) is not None:
        print(node.on_frame(frame, video.get(cv2.CAP_PROP_POS_MSEC) / 1000))
