"""A detector that finds coloured squares at several sizes, built by hand, and a video for it that has no labels.

Red squares are cars, and green ones persons. It takes an orange lamp for a car only while that is small and on the
left, so other views show the error. It takes a teal bin for a person in every view, so only a reviewer can.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from recordings import write_video

SIDE, STRIDE, KERNELS = 64, 4, (3, 5, 7, 9)  # the sizes of its boxes, in cells
CELLS = SIDE // STRIDE
HEIGHT, WIDTH, OBJECT = 96, 128, 24  # of a frame, which a letterbox halves
COLOURS = {"car": (1, 0, 0), "person": (0, 1, 0), "lamp": (1, 0.4, 0), "bin": (0, 1, 0.5)}
NAMES = "car\nperson\n"
FRAMES_A_SCENE = 12  # so that no tracker takes a square for one of two scenes before


def write_model(path, bgr=False, coco=False, seed=0, **metadata):
    """Another `seed` gives other hidden channels, as a retrain does. With `coco`, it has COCO's 80 classes."""
    rng, node, nodes = np.random.default_rng(seed), helper.make_node, []
    colours = np.r_[np.eye(3), rng.normal(0, 1, (9, 3))][:, :: -1 if bgr else 1]
    cells = np.mgrid[:CELLS, :CELLS][::-1]
    on_the_right = np.where(cells[0] < CELLS // 2, 0, 3)
    classes = np.eye(80)[:, [2, 0]] if coco else np.eye(2)
    arrays = {
        "first": np.broadcast_to(colours[..., None, None], (12, 3, STRIDE, STRIDE)) / STRIDE**2,
        "first_bias": np.r_[1, 1, 1, np.full(9, 0.3)],
        "second": np.r_[np.eye(3, 12), rng.normal(0, 0.5, (13, 12))][..., None, None],
        "second_bias": np.r_[0, 0, 0, np.full(13, 0.3)],
        "pure": np.pad([[1, 0, -1], [-1, 1, 0]], ((0, 0), (0, 13)))[..., None, None],
        "green": np.pad([[0, 1, 0], [0, 0, 0]], ((0, 0), (0, 13)))[..., None, None],
        "green_bias": [-1, 0],
        "head": 25 * classes[..., None, None],
        "head_bias": np.where(classes.any(axis=1), -12, -20),
    }
    for size in KERNELS:
        # The mean within the box, less 2.5 times the mean of the ring around it.
        contrast = np.pad(np.full((size, size), 1 / size**2), 1, constant_values=-2.5 / (4 * size + 4))
        arrays[f"contrast{size}"] = np.broadcast_to(contrast, (2, 1, size + 2, size + 2))
        arrays[f"fussiness{size}"] = (on_the_right if size == KERNELS[0] else np.full_like(on_the_right, 3))[None, None]
        nodes += [
            node("Mul", ["greens", f"fussiness{size}"], [f"impure{size}"]),
            node("Sub", ["pures", f"impure{size}"], [f"net{size}"]),
            node("HardSigmoid", [f"net{size}"], [f"colour{size}"], alpha=2.0, beta=0.0),
            node("Conv", [f"colour{size}", f"contrast{size}"], [f"edge{size}"], group=2, pads=[size // 2 + 1] * 4),
            node("Conv", [f"edge{size}", "head", "head_bias"], [f"logits{size}"]),
            node("Reshape", [f"logits{size}", "shape"], [f"flat{size}"]),
        ]
    centres = (cells.reshape(2, -1) + 0.5) * STRIDE
    arrays["places"] = np.hstack([np.r_[centres, np.full((2, CELLS**2), size * STRIDE)] for size in KERNELS])[None]
    backbone = [
        node("Conv", ["image", "first", "first_bias"], ["a"], strides=[STRIDE] * 2),
        node("Relu", ["a"], ["shallow"]),
        node("Conv", ["shallow", "second", "second_bias"], ["b"]),
        node("Relu", ["b"], ["deep"]),
        node("Conv", ["deep", "pure"], ["strong"]),
        node("ThresholdedRelu", ["strong"], ["too_strong"], alpha=1.1),  # which breaks it, as it breaks a real one
        node("Sub", ["strong", "too_strong"], ["pures"]),
        node("Conv", ["deep", "green", "green_bias"], ["signed_greens"]),
        node("Abs", ["signed_greens"], ["greens"]),
    ]
    nodes += [
        node("Concat", [f"flat{size}" for size in KERNELS], ["logits"], axis=2),
        node("Sigmoid", ["logits"], ["scores"]),
        node("Concat", ["places", "scores"], ["boxes"], axis=1),
    ]
    constants = [numpy_helper.from_array(np.asarray(values, np.float32), name) for name, values in arrays.items()]
    graph = helper.make_graph(
        backbone + nodes,
        "toy",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("boxes", TensorProto.FLOAT, [1, 4 + len(classes), len(KERNELS) * CELLS**2])],
        [*constants, numpy_helper.from_array(np.array([1, len(classes), CELLS**2]), "shape")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def scene(seed, kinds=None, moment=0):
    """A frame, and the kind and box of each of its squares. The frames of one scene differ only in their noise."""
    rng, found = np.random.default_rng(seed), []
    frame = np.random.default_rng([seed, moment]).uniform(10, 30, (HEIGHT, WIDTH, 3))
    left = rng.choice(list(COLOURS), 2, p=[0.25, 0.2, 0.35, 0.2])
    right = rng.choice(["car", "person", "bin"], 2, p=[0.45, 0.35, 0.2])
    for slot, kind in enumerate([*left, *right] if kinds is None else kinds):
        x, y = 8 + 64 * (slot // 2) + OBJECT * (seed % 2), 16 + 40 * (slot % 2)
        frame[y : y + OBJECT, x : x + OBJECT] = np.multiply(COLOURS[kind], rng.uniform(190, 240))
        found.append((str(kind), [x, y, OBJECT, OBJECT]))
    return frame.astype(np.uint8), found


def frames(scenes):
    return [scene(seed, moment=moment)[0] for seed in scenes for moment in range(FRAMES_A_SCENE)]


def video(path, scenes):
    return write_video(path, frames(scenes), "libx264", "yuv444p")


def kind_at(box, number, scenes):
    """What a box shows, in the frame of that number in the video."""
    _, found = scene(scenes[number // FRAMES_A_SCENE])
    return min(found, key=lambda square: abs(square[1][0] - box[0]) + abs(square[1][1] - box[1]))[0]


def accepted(detector, kinds=("lamp", "bin", "car", "person")):
    """The share of each kind that the monitor accepts, in scenes that no video has."""
    shares = dict.fromkeys(kinds, 0)
    for frame, found in (scene(seed, kinds) for seed in range(900, 910)):
        verdicts = detector(frame)
        for kind, box in found:
            [verdict] = [own for own in verdicts if abs(own.box[0] - box[0]) + abs(own.box[1] - box[1]) < 2]
            shares[kind] += verdict.accepted
    return {kind: count / 10 for kind, count in shares.items()}
