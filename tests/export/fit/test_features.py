"""The export's runs of the model."""

from pathlib import Path

import numpy as np
import pytest
from toy_models import Onnx

from plausi.export._crops.fit.features import Extractor, pooled
from plausi.export._examples import Sample
from plausi.export._model.model import read_graph
from plausi.monitor._backend.onnx import OnnxBackend
from plausi.monitor._format.contents import Model
from plausi.monitor._format.preprocessing import Preprocessing

RANDOM = np.random.default_rng(0)
SAMPLES = [Sample(RANDOM.integers(1, 30 + n, (8, 8, 3), np.uint8), n) for n in range(150)]


def extracted(path: Path, samples):
    graph = read_graph(path, None)
    model = Model(b"", "onnx", (), graph.batch, Preprocessing(graph.input), graph.output)
    blocks = list(Extractor(path, model, graph.logits).blocks(samples, [pooled(graph.taps[0])]))
    return np.concatenate([b.labels for b in blocks]), np.vstack([b.features[0] for b in blocks])


def classifier(path, batch="n", dynamic=False):
    g = Onnx((batch, 3, 8, 8))
    x = g.Flatten(g.GlobalAveragePool("image"))
    if dynamic:
        x = g.DequantizeLinear(*g.DynamicQuantizeLinear(x, out=["levels", "scale", "zero"]))
    return g.save(path, g.MatMul(g.Relu(g.MatMul(x, np.eye(3, 6, dtype="f"))), np.eye(6, 3, dtype="f")))


@pytest.mark.parametrize(("batch", "dynamic", "runs"), [("n", False, 16), (4, False, 4), ("n", True, 1), (4, True, 1)])
def test_crops_run_together_only_where_they_leave_each_other_alone(tmp_path, monkeypatch, batch, dynamic, runs):
    model, counts, run = classifier(tmp_path / "m.onnx", batch, dynamic), [], OnnxBackend.run
    alone = np.vstack([extracted(model, [sample])[1] for sample in SAMPLES[::30]])
    monkeypatch.setattr(OnnxBackend, "run", lambda self, count=1: (counts.append(count), run(self, count)))
    labels, together = extracted(model, SAMPLES[:128])
    assert labels.tolist() == list(range(128))
    np.testing.assert_allclose(together[::30], alone, rtol=1e-6)
    assert set(counts[-8:]) == {runs}


def test_the_number_of_cores_changes_nothing(tmp_path, monkeypatch):
    model, results = classifier(tmp_path / "m.onnx"), []
    for cores in 1, 3:
        monkeypatch.setattr("plausi.export._fitting.workers.worker_count", lambda cores=cores: cores)
        results.append(extracted(model, SAMPLES))
    np.testing.assert_equal(*results)
