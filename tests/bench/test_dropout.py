from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow  # torch takes seconds to load


@pytest.fixture
def torch(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_passes_through_the_export_vary_as_those_through_the_network_do(torch, tmp_path):
    from _dropout import MonteCarloDropout
    from _network import network, save_onnx

    torch.manual_seed(0)
    model, images = network(5, hidden=64), torch.rand(8, 3, 32, 32)
    with torch.no_grad():
        for _ in range(20):  # gives batch normalisation something to fold
            model(images)
        save_onnx(model.eval(), tmp_path / "model.onnx")
        plain = model(images[:1])[0].numpy()
        for layer in model:
            layer.train(isinstance(layer, torch.nn.Dropout))
        due = model(images[:1].expand(400, -1, -1, -1))
    dropout = MonteCarloDropout(tmp_path / "model.onnx")
    first, *passes = dropout.logits(images[0].numpy(), 400)
    assert first == pytest.approx(plain, abs=1e-4)
    assert np.std(passes, axis=0) == pytest.approx(due.std(dim=0).numpy(), rel=0.15)
    variance = float(due.softmax(dim=1)[:, plain.argmax()].var())
    assert dropout.variance(images[0].numpy(), 400) == pytest.approx(variance, rel=0.3)


def test_another_architecture_is_refused(torch, toy):
    from _dropout import MonteCarloDropout

    from plausi.monitor._format.errors import InputError

    with pytest.raises(InputError, match="three blocks"):
        MonteCarloDropout(toy.model)
