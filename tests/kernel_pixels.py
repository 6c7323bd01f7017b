"""What the image kernels make of fixed noise, to compare two processors.

OpenCV cannot be the oracle on ARM, where its linear resize rounds in another way than on x86.
"""

from itertools import product

from plausi.monitor import Frame
from plausi.monitor._format.preprocessing import EQUALISE_ORDERS, RESIZES, Preprocessing
from plausi.monitor._format.probe import noise
from plausi.monitor._format.tensor import Tensor
from plausi.monitor._image.prepare import prepared


def made():
    found, shapes = {}, {"chw": (3, 30, 20), "hwc": (30, 20, 3)}
    ways = [
        Preprocessing(Tensor("", shape, layout, dtype), resize, bgr, divisor=1 if dtype == "uint8" else 255)
        for (layout, shape), dtype, resize, bgr in product(shapes.items(), ("float32", "uint8"), RESIZES, (False, True))
    ]
    grey = Tensor("", (30, 20, 1), "hwc", "float16")
    ways += [Preprocessing(grey, "linear", equalise=order) for order in (0, *EQUALISE_ORDERS.values())]
    for (index, way), (tall, wide) in product(enumerate(ways), [(9, 7), (30, 20), (97, 131)]):
        found[f"{index} {way.resize} {tall}"] = prepared(way, noise(1, tall * wide * 3).reshape(tall, wide, 3))
    for (format, rows), colours in product({"nv12": 72, "i420": 72, "uyvy": 96}.items(), ("bt601", "bt709-full")):
        frame = Frame(noise(2, rows * 70), format, 70, 48, colours=colours)
        found |= {f"{format} {colours} {wide}": frame.cut((3, 5, wide, 20)) for wide in (9, 50)}
    return found
