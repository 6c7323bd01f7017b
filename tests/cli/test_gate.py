import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import toy_evaluation
import toy_models
from PIL import Image

from plausi.bench import evaluate
from plausi.bench._crops.scoring import Scorer
from plausi.bench._evaluation import metrics
from plausi.export import calibrate, export
from plausi.monitor import InputError

MANUAL = (Path(__file__).parents[2] / "docs/gate.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 20)


@pytest.fixture(scope="module")
def field():
    return toy_evaluation.field(40, seed=1)


@pytest.fixture
def earlier(toy, field, tmp_path):
    (tmp_path / "earlier.json").write_text(json.dumps(evaluate(toy.model, toy.monitor, field)))
    return tmp_path / "earlier.json"


@pytest.mark.slow
def test_the_manuals_recipe_passes_a_sound_monitor_and_fails_a_lax_one_and_a_worse_model(
    plausi, toy, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    [limits] = re.findall(r"```text\n(.*?)```", MANUAL, re.DOTALL)
    baseline, gate = (shlex.split(b.replace("\\\n", ""))[1:] for b in re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL))
    Path("release.txt").write_text(limits)
    np.savez("test.npz", **toy_evaluation.field(1000, seed=1))
    train, held_out = toy.save(tmp_path / "train.npz", 108), toy.save(tmp_path / "held-out.npz", 600, seed=2)

    def trained(name, weights):
        toy_models.onnx_classifier(tmp_path / f"{name}.onnx", weights)
        monitor = export(f"{name}.onnx", train, knowledge=toy.knowledge, calibration=held_out, scale="0-1")
        monitor.save(f"{name}.plausi")

    def ending():
        outcome = plausi(*gate)
        page = Path("results/evaluation.html").read_text(encoding="utf-8")
        assert outcome.out.splitlines()[-1].partition(":")[0] in page
        return outcome.status, outcome.out.rpartition("\n\n")[2]

    weights = toy.weights()
    trained("released", weights)
    Path(baseline[-1]).write_text(plausi(*baseline[:-2]).out)
    Path("candidate.onnx").write_bytes(Path("released.onnx").read_bytes())
    Path("candidate.plausi").write_bytes(Path("released.plausi").read_bytes())
    status, text = ending()
    assert (status, text.splitlines()[-1]) == (0, "Ready to ship: 6 of 6 requirements met"), text

    calibrate("released.onnx", "released.plausi", threshold=20).save("candidate.plausi")
    status, text = ending()
    assert status == 1
    assert "passed: false_rejects" in text
    assert re.search(r"FAILED: errors_accepted.*weather=rain\)\n  (\d+) of \1 wrong predictions are accepted", text)
    assert "FAILED: added_errors" in text

    trained("candidate", weights._replace(head_bias=weights.head_bias - np.float32([0, 0, 6, 0, 0, 0])))
    status, text = ending()
    assert status == 1
    assert "FAILED: added_model_errors: no worse than before\n  Wrong predictions of the model went from" in text
    assert json.loads(Path("results/evaluation.json").read_text())["against"]["classes"][0]["label"] == "red bar"


def test_the_exit_status_follows_the_gate_and_json_stays_clean(plausi, toy, field, tmp_path):
    np.savez(tmp_path / "data.npz", **field)
    for limit, status, words in ("90%", 0, "Ready to ship"), ("0.1%", 1, "Do not ship"):
        stated = f"false_rejects[weather=dry]<={limit}"
        outcome = plausi("evaluate", toy.model, toy.monitor, tmp_path / "data.npz", "--require", stated, "--json")
        assert (outcome.status, json.loads(outcome.out)["gate"]["passed"]) == (status, not status)
        assert words in outcome.err.splitlines()[-1]
    same = evaluate(toy.model, toy.monitor, tmp_path / "data.npz", require=stated)
    assert same | {"cost_us": None} == json.loads(outcome.out) | {"cost_us": None}


def test_the_same_data_in_another_form_and_order_is_compared(plausi, toy, field, earlier, tmp_path):
    rows = ["path,label,track,Weather"]
    for row in np.random.default_rng(0).permutation(120):
        Image.fromarray(field["images"][row]).save(tmp_path / f"{row}.png")
        rows.append(f"{row}.png,{field['labels'][row]},t{99 - field['tracks'][row]},{field['weather'][row]}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    outcome = plausi("evaluate", toy.model, toy.monitor, tmp_path / "list.csv", "--against", earlier, "--by", "weather")
    assert outcome.status == 0
    assert "the same model and monitor" in outcome.out
    assert "got worse" not in outcome.out
    assert re.search(r"By weather\n.*\n  dry +96 .*\n  rain +24 ", outcome.out)


@pytest.mark.parametrize("key", ["images", "labels", "tracks"])
def test_a_comparison_across_different_data_is_refused(plausi, toy, field, earlier, tmp_path, key):
    changed = field[key].copy()
    changed.flat[0] ^= 1
    np.savez(tmp_path / "other.npz", **field | {key: changed})
    outcome = plausi("evaluate", toy.model, toy.monitor, tmp_path / "other.npz", "--against", earlier)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "different data" in outcome.err


def test_bad_questions_get_one_line(plausi, toy, field, earlier, tmp_path):
    np.savez(tmp_path / "data.npz", **field)
    (tmp_path / "evaluation.json").write_bytes(earlier.read_bytes())
    for flags, cause in [
        (("--require", "errors_acepted<=0.1"), "did you mean 'errors_accepted'"),
        (("--require", "risk[red dsic]<=0.1"), "did you mean 'red disc'"),
        (("--require-file", tmp_path / "none.txt"), "cannot read"),
        (("--by", "whether"), "did you mean 'weather'"),
        (("--against", toy.monitor), "not a whole result"),
        (("--bench", earlier), "not a whole result"),
        (("--against", tmp_path / "evaluation.json", "--out", tmp_path), "would be overwritten"),
    ]:
        outcome = plausi("evaluate", toy.model, toy.monitor, tmp_path / "data.npz", *flags)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert cause in outcome.err


@pytest.mark.parametrize("question", [{"by": "whether"}, {"require": "risk[red dsic]<=0.1"}])
def test_a_misspelt_column_or_class_is_refused_before_the_model_runs(toy, field, monkeypatch, question):
    monkeypatch.setattr(Scorer, "score", lambda *_: pytest.fail("the model ran"))
    with pytest.raises(InputError, match="did you mean"):
        evaluate(toy.model, toy.monitor, field, **question)


@pytest.mark.slow
def test_a_bench_result_is_shown_and_its_budget_counts(plausi, toy, tmp_path):
    bench, data = tmp_path / "bench.json", toy.save(tmp_path / "data.npz", 30)
    bench.write_text(plausi("bench", toy.model, toy.monitor, "--frames", 60, "--budget-ms", 0.001, "--json").out)
    outcome = plausi("evaluate", toy.model, toy.monitor, data, "--bench", bench, "--out", tmp_path)
    assert outcome.status == 1
    assert "FAILED: a frame within 0.001 ms\n  60 of 60 frames took longer" in outcome.out
    median = json.loads(bench.read_text())["frame"]["monitored"]["p50"]
    assert f"<td>monitored</td><td>{median:,.0f}</td>" in (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert "timed another monitor" in plausi("evaluate", toy.model, toy.distance_monitor, data, "--bench", bench).err
