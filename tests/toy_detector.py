"""A detector of coloured squares, built by hand, and drives of frames for it.

Red squares are cars, green ones persons, and blue ones dogs, which no frame labels. The head reads one colour at a
time, so it also takes orange lamps for cars and teal bins for persons. The hidden maps can tell those apart.
"""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

SIDE, STRIDE, OBJECT = 64, 8, 16  # in the input's pixels
CELLS = SIDE // STRIDE
HEIGHT, WIDTH = 96, 128  # of a frame, which a letterbox halves
NAMES = ("car", "person", "dog")
COLOURS = {"vehicle": (1, 0, 0), "person": (0, 1, 0), "dog": (0, 0, 1), "lamp": (1, 0.4, 0), "bin": (0, 1, 0.4)}
KNOWLEDGE = "class,name,kind,legs\n0,car,vehicle,none\n1,person,person,two\n2,dog,animal,four\n"
LAYOUTS = ("yolov8", "yolov8-unit", "yolov5", "yolox", "end-to-end", "custom")


def _constant(name, values, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def _layout(layout, classes=3):
    """Nodes and constants from `scores`, which is 1 x classes x 8 x 8, to `boxes`."""
    node, count = helper.make_node, CELLS**2
    if layout == "custom":
        return [node("Identity", ["scores"], ["boxes"])], [], [1, 3, CELLS, CELLS]
    centres = (np.mgrid[:CELLS, :CELLS][::-1].reshape(2, -1) + 0.5) * STRIDE
    sides, ones = np.full((2, count), OBJECT), np.ones((1, count))
    places = {
        "yolov8": np.r_[centres, sides],
        "yolov8-unit": np.r_[centres, sides] / SIDE,
        "yolov5": np.r_[centres, sides, ones],
        "yolox": np.r_[ones / 2, ones / 2, np.log(sides / STRIDE), ones],
        "end-to-end": np.r_[centres - OBJECT / 2, centres + OBJECT / 2],
    }[layout]
    nodes, parts = [node("Reshape", ["scores", "shape"], ["flat"])], ["flat"]
    if layout == "end-to-end":
        nodes += [node("ReduceMax", ["flat"], ["best"], axes=[1]), node("ArgMax", ["flat"], ["which"], axis=1)]
        nodes, parts = [*nodes, node("Cast", ["which"], ["class"], to=TensorProto.FLOAT)], ["best", "class"]
    nodes.append(node("Concat", ["places", *parts], ["columns"], axis=1))
    rows, by_row = len(places) + (2 if layout == "end-to-end" else classes), not layout.startswith("yolov8")
    nodes.append(node("Transpose", ["columns"], ["boxes"], perm=[0, 2, 1] if by_row else [0, 1, 2]))
    constants = [_constant("shape", [1, classes, count], np.int64), _constant("places", places[None])]
    return nodes, constants, [1, count, rows] if by_row else [1, rows, count]


def write_model(path, layout="yolov8", bgr=False, divisor=255, coco=False):
    """With `coco`, its three classes have their places among COCO's 80, and the others are never found."""
    rng, node = np.random.default_rng(0), helper.make_node
    colours = np.r_[np.eye(3), rng.normal(0, 1, (9, 3))][:, :: -1 if bgr else 1] * divisor / 255
    first = np.broadcast_to(colours[..., None, None], (12, 3, STRIDE, STRIDE)) / STRIDE**2
    second = np.r_[np.eye(3, 12), rng.normal(0, 0.5, (13, 12))][..., None, None]
    head = np.pad(np.eye(3) * 13 - 1, ((0, 0), (0, 13)))[..., None, None]
    if coco:
        head, own = np.zeros((80, 16, 1, 1)), head
        head[[2, 0, 16]] = own
    nodes = [
        node("Conv", ["image", "first", "first_bias"], ["a"], strides=[STRIDE] * 2),
        node("Relu", ["a"], ["shallow"]),
        node("Conv", ["shallow", "second", "second_bias"], ["b"]),
        node("Relu", ["b"], ["deep"]),
        node("Conv", ["deep", "head", "head_bias"], ["logits"]),
        node("Sigmoid", ["logits"], ["scores"]),
    ]
    arrays = {"first": first, "first_bias": np.r_[0, 0, 0, np.full(9, 0.3)], "second": second, "head": head}
    arrays |= {"second_bias": np.r_[0, 0, 0, np.full(13, 0.3)], "head_bias": np.full(len(head), -9.5)}
    more, constants, shape = _layout(layout, len(head))
    graph = helper.make_graph(
        nodes + more,
        "toy",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("boxes", TensorProto.FLOAT, shape)],
        [*(_constant(name, values) for name, values in arrays.items()), *constants],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def decode(scores):
    """The user's own function, for the layout `custom`."""
    rows, columns = np.mgrid[:CELLS, :CELLS].reshape(2, -1)
    corners = (np.c_[columns, rows] + 0.5) * STRIDE - OBJECT / 2
    flat = scores[0].reshape(3, -1)
    return np.c_[corners, np.full((CELLS**2, 2), OBJECT)], flat.max(axis=0), flat.argmax(axis=0)


def letterbox(frame):
    """The input for an RGB frame of the usual size, without plausi."""
    halved = np.floor(frame.reshape(HEIGHT // 2, 2, WIDTH // 2, 2, 3).mean(axis=(1, 3)) + 0.5)
    padded = np.pad(halved, ((8, 8), (0, 0), (0, 0)), constant_values=114)
    return (padded.transpose(2, 0, 1)[None] / 255).astype(np.float32)


def scene(seed, kinds=None):
    """A frame, and the kind and box of each of its squares."""
    rng = np.random.default_rng(seed)
    frame, found = rng.uniform(10, 50, (HEIGHT, WIDTH, 3)), []
    kinds = rng.choice(list(COLOURS), 4, p=[0.3, 0.3, 0.1, 0.15, 0.15]) if kinds is None else kinds
    for slot, kind in enumerate(kinds):
        x, y = 8 + 64 * (slot % 2) + 16 * int(rng.integers(2)), 8 + 48 * (slot // 2)
        frame[y : y + 32, x : x + 32] = np.multiply(COLOURS[kind], rng.uniform(190, 240)) + rng.uniform(0, 15, 3)
        found.append((str(kind), [x, y, 32, 32]))
    return frame.astype(np.uint8), found


def dusk(seed, kinds=None):
    """Like `scene`, but the squares on the right are so dim that the detector's confidence is 0.02 to 0.08."""
    frame, found = scene(seed, kinds)
    for _, (x, y, width, height) in found[1::2]:
        square = frame[y : y + height, x : x + width]
        others = (int(square[0, 0].sum()) - int(square.max())) / int(square.max())
        square[...] = square * (255 * 6.5 / (12 - others) / square.max())
    return frame, found


def write_drives(folder, name, drives, frames_each=4, scene=scene):
    """A COCO file. `drives` are numbers, which seed the frames."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, annotations, labels = [], [], ["vehicle", "person"]
    for drive in drives:
        for index in range(frames_each):
            frame, found = scene([drive, index])
            file = f"images/drive{drive}_{index}.png"
            Image.fromarray(frame).save(folder / file)
            images.append({"id": len(images), "file_name": file, "width": WIDTH, "height": HEIGHT, "video_id": drive})
            images[-1]["weather"] = "rain" if drive % 2 else "sun"
            for kind, box in found:
                if kind in labels:
                    ids = {"id": len(annotations), "image_id": len(images) - 1, "category_id": labels.index(kind) + 1}
                    annotations.append(ids | {"bbox": box})
    categories = [{"id": index + 1, "name": label} for index, label in enumerate(labels)]
    path = folder / f"{name}.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path
