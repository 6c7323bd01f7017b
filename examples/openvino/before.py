"""A node that classifies traffic signs with OpenVINO. Its arguments are the crops of one sign, in order."""

import sys

import cv2
import numpy as np
import openvino


def preprocess(crop):
    rgb = cv2.cvtColor(cv2.resize(crop, (32, 32)), cv2.COLOR_BGR2RGB)
    return rgb.transpose(2, 0, 1)[None].astype(np.float32) / 255


class Node:
    def __init__(self):
        self.model = openvino.compile_model("signs.onnx", "CPU")
        self.outputs = ["logits"]

    def run(self, batch):
        results = self.model(batch)
        return [results[name] for name in self.outputs]

    def on_crop(self, crop, track, stamp):
        tensors = self.run(preprocess(crop))
        return int(tensors[0].argmax())


if __name__ == "__main__":
    node = Node()
    for number, path in enumerate(sys.argv[1:]):
        print(node.on_crop(cv2.imread(path), track=1, stamp=number / 30))
