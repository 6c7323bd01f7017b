"""A tiny task with its classifiers and monitors. The monitors are the golden files of format version 1."""

from pathlib import Path

import numpy as np

GOLDEN = Path(__file__).parent / "golden"
SIDE = 12
NAMES = ["red disc", "red ring", "red bar", "blue disc", "blue ring", "green bar"]

model, monitor = GOLDEN / "toy.onnx", GOLDEN / "v1-fused.plausi"
distance_monitor, attributes_monitor = GOLDEN / "v1-distance.plausi", GOLDEN / "v1-attributes.plausi"
tflite, tflite_monitor = GOLDEN / "toy.tflite", GOLDEN / "v1-tflite.plausi"
knowledge = GOLDEN / "toy.csv"


def draw(name, random, side=SIDE):
    """Any colour with any shape, so also things of no class."""
    colour, shape = name.split()
    y, x = (np.mgrid[:side, :side] + 0.5) / side * 2 - 1 + random.uniform(-0.15, 0.15, (2, 1, 1))
    radius = np.hypot(y, x) / random.uniform(0.6, 0.85)
    inside = {"disc": radius < 1, "ring": abs(radius - 0.8) < 0.25, "bar": (abs(y) < 0.25) & (abs(x) < 0.8)}[shape]
    ink = 30 + random.uniform(90, 220) * np.eye(3)[["red", "green", "blue"].index(colour)]
    scene = np.where(inside[..., None], ink, random.uniform(30, 110)) + random.normal(0, 12, (side, side, 3))
    return scene.clip(0, 255).astype(np.uint8)


def images(count, seed=0, side=SIDE):
    """Images, labels and tracks. A track is three frames of one class."""
    random, tracks = np.random.default_rng(seed), np.arange(count) // 3
    labels = tracks % len(NAMES)
    return np.stack([draw(NAMES[label], random, side) for label in labels]), labels, tracks


def save(path, count, seed=0, **replaced):
    """As an .npz. An array replaced by None is left out."""
    arrays = dict(zip(["images", "labels", "tracks"], images(count, seed), strict=True)) | replaced
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def weights():
    """Random layers under a head that is fitted by least squares."""
    import toy_models

    layers = toy_models.random_weights(1, side=SIDE, filters=8, units=48, classes=len(NAMES))
    pixels, labels, _ = images(1200, seed=99)
    hidden = np.column_stack([toy_models.forward(layers, pixels / 255)["hidden"], np.ones(len(labels))])
    head = np.linalg.solve(hidden.T @ hidden + 0.1 * np.eye(49), hidden.T @ np.eye(len(NAMES))[labels] * 8)
    return layers._replace(head=head[:-1].T.astype(np.float32), head_bias=head[-1].astype(np.float32))
