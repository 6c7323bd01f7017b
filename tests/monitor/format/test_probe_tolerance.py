"""On real 8-bit models, the probe check passes kernels that round otherwise, and refuses each kind of mistake.

LiteRT without XNNPACK stands for tflite-runtime 2.14, whose results for integer models lie as far from XNNPACK's.
"""

from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tflite

from plausi.export._boxes.maps import candidate_maps
from plausi.export._model.model import read_graph, trace_model
from plausi.monitor._backend import tflite as backend
from plausi.monitor._backend.loader import open_backend
from plausi.monitor._format.preprocessing import Preprocessing
from plausi.monitor._format.probe import differing_tensor, sketch
from plausi.monitor._image.prepare import probe_input

pytestmark = pytest.mark.slow
# The most that any tensor's record moves without XNNPACK, as a share of its length.
DISTANCES = {
    "keras-uint8.tflite": 0.11,
    "cifar-int8.tflite": 0.03,
    "imagenet-uint8.tflite": 0.04,
    "detectors/ssd-mobilenet-uint8.tflite": 0.03,
    "detectors/yolo26n.tflite": 0.13,  # 8-bit weights, and float tensors
    "detectors/yolov8n-int8.tflite": 0.16,
}


def with_noisy_weights(path, copy):
    data, random = bytearray(path.read_bytes()), np.random.default_rng(0)
    model = tflite.Model.GetRootAs(data)
    for tensor in map(model.Subgraphs(0).Tensors, range(model.Subgraphs(0).TensorsLength())):
        buffer, signed = model.Buffers(tensor.Buffer()), tensor.Type() == tflite.TensorType.INT8
        if (signed or tensor.Type() == tflite.TensorType.UINT8) and tensor.ShapeLength() > 1 and buffer.DataLength():
            weights = buffer.DataAsNumpy().view(np.int8 if signed else np.uint8)
            weights[:] = random.normal(weights, 0.3 * weights.std()).round().clip(*(-127, 127) if signed else (0, 255))
    copy.write_bytes(data)
    return copy


@pytest.mark.parametrize("name", DISTANCES)
def test_other_kernels_pass_and_mistakes_do_not(real, tmp_path, monkeypatch, name):
    path, first_tap = real / "models" / name, int("detectors" not in name)
    graph = read_graph(path) if first_tap else trace_model(path)[1]
    tensors, input = [graph.logits, *graph.taps] if first_tap else candidate_maps(path, graph, []), graph.input
    lowest = 0 if input.dtype == "float32" else np.iinfo(input.dtype).min - input.zero_point
    divisor = 255 if input.dtype == "float32" else 1 / input.scale
    probe = probe_input(Preprocessing(input, divisor=divisor, mean=(-lowest * input.scale,) * 3))

    def run(values=probe, model=path):
        with closing(open_backend(model, input, 1, tensors)) as opened:
            opened.input[...] = values
            opened.run()
            return [raw.reshape(tensor.shape).copy() for tensor, raw in zip(tensors, opened.tensors, strict=True)]

    arrays = run()
    record, rule = sketch(tensors, arrays, first_tap), SimpleNamespace(first_tap=first_tap)
    contents = SimpleNamespace(tensors=tensors, probe=record, rule=rule, model=SimpleNamespace(format="tflite"))
    assert differing_tensor(contents, run(probe[..., ::-1]))
    assert differing_tensor(contents, run(model=with_noisy_weights(path, tmp_path / "other.tflite")))
    for at, (tensor, raw) in enumerate(zip(tensors, arrays, strict=True)):
        others = [(t, other) for t, other in zip(tensors, arrays, strict=True) if t is not tensor]
        wrong = [raw[..., ::-1], *(t.decode(other) for t, other in others if t.shape == tensor.shape)]
        wrong += [raw.transpose(2, 0, 1)] if raw.ndim == 3 and raw[..., 0].size > 1 else []
        for values in wrong:
            assert differing_tensor(contents, [*arrays[:at], values, *arrays[at + 1 :]]) is tensor

    monkeypatch.setattr(backend, "open_interpreter", partial(backend.open_interpreter, optimise=False))
    plain = run()
    assert differing_tensor(contents, plain) is None
    pairs = [
        [sketch([tensor], [values], int(at < first_tap)) for values in (arrays[at], plain[at])]
        for at, tensor in enumerate(tensors)
    ]
    farthest = max(np.linalg.norm(got - due) / np.linalg.norm(due) for due, got in pairs)
    assert farthest == pytest.approx(DISTANCES[name], abs=0.04)  # XNNPACK's kernels depend on the processor
