"""What the benchmarks of the C runtime share: the runtime as a library, and the graded models' tensors."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plausi.export._c_folder import runtime_sources
from plausi.monitor import Monitor
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._image.prepare import filler
from plausi.monitor._jit.linear import NATIVE_TYPES

ROOT = Path(os.environ["PLAUSI_DATA"])
MODELS = ("cnn.onnx", "mobile.onnx", "keras-batchnorm.onnx", "keras-uint8.tflite")

Frame = Sequence[NDArray[Any]]


class Input(ctypes.Structure):
    _fields_ = (("values", ctypes.c_void_p), ("count", ctypes.c_size_t), ("type", ctypes.c_int))


class Verdict(ctypes.Structure):
    _fields_ = (
        *(("accepted", ctypes.c_bool), ("consistent", ctypes.c_bool), ("reason", ctypes.c_int)),
        *(("class_id", ctypes.c_int32), ("score", ctypes.c_float), ("distance", ctypes.c_float)),
    )


def inputs_of(frame: Frame) -> ctypes.Array[Input]:
    return (Input * len(frame))(*((raw.ctypes.data, raw.size, NATIVE_TYPES.index(raw.dtype.name)) for raw in frame))


def library(flags: str, *more: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "plausi.so"
        for name, text in runtime_sources("classifier").items():
            Path(folder, name).write_text(text)
        command = [os.environ.get("CC", "cc"), *flags.split(), "-shared", "-fPIC", f"-I{folder}"]
        subprocess.run([*command, Path(folder, "plausi.c"), *more, "-lm", "-o", built], check=True)
        loaded = ctypes.CDLL(str(built))
    loaded.plausi_check.restype, loaded.plausi_reason_name.restype = Verdict, ctypes.c_char_p
    return loaded


class CMonitor:
    def __init__(self, runtime: ctypes.CDLL, monitor: Monitor) -> None:
        self.runtime, self.state = runtime, (ctypes.c_uint64 * 1024)()
        self._file, self._scratch = monitor._bytes, (ctypes.c_float * 16384)()
        size, floats = ctypes.c_size_t(len(self._file)), ctypes.c_size_t(len(self._scratch))
        if status := runtime.plausi_load(self.state, self._file, size, self._scratch, floats):
            raise RuntimeError(f"plausi_load returned {status}")

    def check(self, frame: Frame) -> tuple[Verdict, str, str]:
        """The verdict, the name of its reason, and its explanation."""
        verdict = self.runtime.plausi_check(self.state, inputs_of(frame), ctypes.c_size_t(len(frame)))
        text = ctypes.create_string_buffer(4096)
        self.runtime.plausi_explain(self.state, text, ctypes.c_size_t(len(text)))
        return verdict, self.runtime.plausi_reason_name(verdict.reason).decode(), text.value.decode()


def frames_of(model: str, monitor: Monitor, step: int = 1) -> Iterator[Frame]:
    """The raw tensors for the images of test.npz. The next frame overwrites them."""
    contents = monitor._contents
    preprocessing = contents.model.preprocessing
    backend = open_backend(ROOT / "models" / model, preprocessing.input, contents.model.batch, contents.tensors)
    with closing(backend):
        fill = filler(preprocessing, backend.input)
        for image in np.load(ROOT / "data/gtsrb/test.npz")["images"][::step]:
            if problem := fill(image):
                raise ValueError(problem)
            backend.run()
            yield backend.tensors
