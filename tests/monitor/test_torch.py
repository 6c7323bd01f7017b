"""The recipe of docs/runtimes.md."""

import numpy as np
import pytest

from plausi.monitor import InputError, Monitor, attach


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_hooks_on_a_torch_model_give_the_verdicts_of_attach(plausi, toy, tmp_path):
    torch = pytest.importorskip("torch")
    nn, weights = torch.nn, toy.weights()
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(288, 48)
    model = nn.Sequential(*layers, nn.ReLU(True), nn.Linear(48, 6)).eval()
    conv, hidden = weights.conv.transpose(0, 3, 1, 2), weights.hidden.reshape(48, 6, 6, 8).transpose(0, 3, 1, 2)
    arrays = conv, weights.conv_bias, hidden.reshape(48, -1), weights.hidden_bias, weights.head, weights.head_bias
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, arrays), strict=True)))
    files = tmp_path / "model.onnx", tmp_path / "model.plausi"
    torch.onnx.export(model, torch.zeros(1, 3, toy.SIDE, toy.SIDE), files[0], dynamo=False)
    data = toy.save(tmp_path / "data.npz", 180)
    assert plausi("export", files[0], data, "-k", toy.knowledge, "--score", "distance", "-o", files[1]).status == 0

    monitor, seen = Monitor.load(files[1]), {}
    layers = [model.get_submodule(tap.name.split("/")[1]) for tap in monitor.taps]
    for layer in layers:
        layer.register_forward_hook(lambda layer, _, output: seen.update({layer: output.clone()}))

    @torch.inference_mode()
    def run(batch):
        logits = model(torch.from_numpy(batch))
        return [tensor.float().cpu().numpy() for tensor in (logits, *(seen[layer] for layer in layers))]

    monitor.verify(*run(monitor.probe()))
    with attach(*files) as classifier:
        for image in toy.images(30, seed=1)[0]:
            verdict, due = monitor.check(*run(image.transpose(2, 0, 1)[None] / np.float32(255))), classifier(image)
            assert (verdict.class_id, verdict.reason) == (due.class_id, due.reason)
            assert verdict.score == pytest.approx(due.score, abs=1e-4)
    model[4].weight.data *= -1
    with pytest.raises(InputError):
        monitor.verify(*run(monitor.probe()))
