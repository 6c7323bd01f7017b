"""`plausi bench` on the toy model, under a clock that only the model and sleeping move."""

import json
from itertools import count

import numpy as np
import pytest
import toy_detector
from recordings import write_video

from plausi.bench import _measure as _latency
from plausi.bench._latency.against import TOLERANCE, Recorded, compare_verdicts
from plausi.bench._latency.start import measure_start
from plausi.bench._latency.timing import Clock
from plausi.monitor import Classifier, InputError
from plausi.monitor._backend.onnx import OnnxBackend
from plausi.monitor._log.writer import LogWriter

MS = 1_000_000
START = {"import_s": 1.0, "compile_s": 0, "load_s": 0.5, "first_frame_us": 900.0, "peak_memory_mib": 60.0}
START |= {"cpu_s": 0.3, "bare": {"cpu_s": 0.2, "peak_memory_mib": 50.0}}


class World:
    """A run of the monitored model takes 1 ms, and a reading of the clock 1 ns."""

    ns = 0

    def now(self):
        self.ns += 1
        return self.ns

    def sleep(self, seconds):
        self.ns += round(seconds * 1e9)


@pytest.fixture
def slow(monkeypatch):
    """Makes a method take time, given as a function of its arguments."""
    world = World()
    monkeypatch.setattr(_latency, "Clock", lambda: Clock(world.now, world.sleep))
    monkeypatch.setattr(_latency, "measure_start", lambda *_: START)
    monkeypatch.setattr(_latency, "measure_bare_start", lambda *_: START["bare"])

    def add_cost(kind, name, cost):
        method = getattr(kind, name)

        def slowed(*arguments, **keywords):
            world.ns += cost(**keywords)
            return method(*arguments, **keywords)

        monkeypatch.setattr(kind, name, slowed)

    add_cost(OnnxBackend, "run", lambda: MS)
    return add_cost


@pytest.fixture
def bench(plausi, toy, tmp_path, slow):
    images = toy.images(24)[0]
    images[:4] = np.random.default_rng(0).integers(0, 256, images[:4].shape)
    images[4] = 0
    data = toy.save(tmp_path / "crops.npz", 24, images=images)
    return lambda *flags: plausi("bench", toy.model, toy.monitor, "--data", data, "--frames", 30, *flags)


def stall_live_frame(slow, number, ms):
    numbers = count()
    slow(Classifier, "batch", lambda camera=None, **_: ms * MS * bool(camera and next(numbers) == number))


def test_stages_and_whole_frames_are_timed_apart(bench, slow):
    result = json.loads(bench("--crops", 3, "--json").out)
    stages = result["stages"]
    assert result["frame"]["monitored"]["p50"] == pytest.approx(1000, abs=1), "one run for three crops"
    assert result["frame"]["bare"]["p50"] < 1
    assert {name for name, row in stages.items() if row["max"] > 1} == {"classifier"}
    assert stages["preprocess"]["count"] == 90 > stages["classifier"]["count"], "a blank crop stops early"
    assert stages["check, accepted"]["count"] > stages["check, rejected"]["count"] > 0
    assert result["frame"]["monitored"]["p99"] is None


def test_the_paced_mode_reports_an_injected_stall(bench, slow):
    stall_live_frame(slow, 10, ms=100)
    outcome = bench("--rate", 100, "--budget-ms", 10, "--json")
    result = json.loads(outcome.out)
    assert outcome.status == 1
    assert result["paced"]["monitored"]["max"] == pytest.approx(101_000, abs=1)
    assert result["paced"]["late start"]["max"] == pytest.approx(91_000, abs=1)
    assert result["budget"] == {"ms": 10, "frames": 30, "misses": 11}, "the stalled frame, and ten behind it"
    assert result["histogram"]["counts"][-1] > 0


@pytest.mark.parametrize("pacing", [(), ("--rate", 100)])
@pytest.mark.parametrize(("budget", "status", "words"), [(1.01, 0, "Within budget: 0 of 30"), (0.99, 1, "OVER BUDGET")])
def test_the_budget_sets_the_exit_status(bench, pacing, budget, status, words):
    outcome = bench("--budget-ms", budget, *pacing)
    assert outcome.status == status
    assert words in outcome.out
    assert "p99 needs 299" in outcome.out


def test_a_soak_shows_drift_and_its_misses_count(bench, slow):
    numbers = count()
    slow(Classifier, "batch", lambda camera=None, **_: next(numbers) * MS // 20 if camera else 0)
    outcome = bench("--soak", 0.02, "--budget-ms", 5, "--json")
    windows, budget = (json.loads(outcome.out)[key] for key in ("soak", "budget"))
    medians = [window["p50"] for window in windows]
    assert len(windows) == 10
    assert medians == sorted(set(medians))
    assert windows[-1]["seconds"] == pytest.approx(1.2, abs=0.02)
    assert (outcome.status, windows[0]["misses"]) == (1, 0)
    assert budget["misses"] == sum(window["misses"] for window in windows) > 0


def test_the_log_is_timed_beside_a_control_and_leaves_no_file(bench, slow, tmp_path):
    slow(LogWriter, "write", lambda: MS // 2)
    (disk := tmp_path / "disk").mkdir()
    result = json.loads(bench("--log", disk, "--crops", 2, "--json").out)
    assert (result["settings"]["rate"], result["dropped_records"]) == (30, 0)
    assert result["stages"]["log"]["p50"] == pytest.approx(500, abs=1)
    assert result["ratios"]["logged / monitored"]["p50"] == pytest.approx(2, abs=0.01)
    assert result["ratios"]["control / monitored"]["p50"] == pytest.approx(1, abs=0.01)
    assert not list(disk.iterdir())


def test_against_compares_times_and_verdicts(bench, slow, tmp_path):
    result, earlier = json.loads(bench("--json").out), tmp_path / "earlier.json"
    earlier.write_text(json.dumps(result), "utf-16")  # as PowerShell's > does
    slow(OnnxBackend, "run", lambda: MS)
    outcome = bench("--against", earlier, "--json")
    against = json.loads(outcome.out)["against"]
    assert outcome.status == 0
    assert against["ratios"]["classifier"]["p50"] == pytest.approx(2, abs=0.01)
    assert against["verdicts"] == {"compared": 24, "borderline": 0, "different": 0, "largest_score_gap": 0}

    next(iter(result["verdicts"].values()))[0] = 99
    earlier.write_text(json.dumps(result))
    outcome = bench("--against", earlier, "--crops", 2)
    assert outcome.status == 1
    assert "verdicts DIFFER: of 24 compared, 1 differ" in outcome.out
    assert "other settings: crops 1" in outcome.out

    earlier.write_text(json.dumps(result | {"verdicts": {}}))
    assert "no crop was in both runs" in bench("--against", earlier).out
    earlier.write_text(json.dumps(result | {"monitor": {"sha256": "0"}}))
    assert "another model or monitor" in bench("--against", earlier).out


@pytest.mark.parametrize(
    ("theirs", "kind"),
    [
        (Recorded(1, False, 2 + 0.9 * TOLERANCE), "borderline"),
        (Recorded(1, False, 2 + 1.1 * TOLERANCE), "different"),
        (Recorded(1, False, None), "different"),
        (Recorded(7, True, 2.0), "different"),
    ],
)
def test_only_a_flip_at_the_threshold_is_excused(theirs, kind):
    found = compare_verdicts({"crop": Recorded(1, True, 2.0)}, {"crop": theirs}, threshold=2.0)
    assert (found[kind], found["borderline"] + found["different"]) == (1, 1)


@pytest.mark.parametrize("text", ["", "[]", '{"format": "plausi bench 1"}', "files     signs.onnx"])
def test_against_refuses_what_is_no_result(bench, tmp_path, text):
    (tmp_path / "earlier.json").write_text(text)
    outcome = bench("--against", tmp_path / "earlier.json")
    assert (outcome.status, outcome.out) == (2, "")
    assert "--json" in outcome.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--rate", 0), "not between"),
        (("--budget-ms", "nan"), "not between"),
        (("--cpus", "3-1"), "list of CPUs"),
        (("--cpus", "9999"), "no CPU 9999"),
        (("--frames", 10**7 + 1), "at most 10,000,000"),
        (("--crops", 1025), "at most 1,024"),
        (("--log", "no/such/folder"), "not a folder"),
        (("--against", "no/such.json"), "cannot read"),
        (("--provider", "Abacus"), "Abacus"),
        (("--decode", f"{toy_detector.__file__}:decode"), "leave out --decode"),
        (("--preprocess", f"{toy_detector.__file__}:decode"), "your preprocessing fails"),
    ],
)
def test_bad_options_are_refused_in_one_line(bench, flags, words):
    outcome = bench(*flags)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert words in outcome.err


def test_a_failing_model_is_not_passed_off_as_a_fast_one(bench, slow):
    runs = count()
    slow(OnnxBackend, "run", lambda: 1 // (next(runs) < 5))
    outcome = bench()
    assert outcome.status == 2
    assert "ZeroDivisionError" in outcome.err


def test_the_start_and_the_memory_stand_beside_the_bare_nodes(bench):
    rows = [" ".join(line.split()) for line in bench().out.splitlines()]
    assert {"CPU to the first result, s 0.20 0.30 1.50", "peak memory, MiB 50 60 1.20"} <= set(rows)


def test_an_emulated_run_says_so(bench, monkeypatch):
    monkeypatch.setattr("plausi.bench._latency.board.is_emulated", lambda *_: True)
    assert "EMULATED: these times say nothing about a real board" in bench().out


@pytest.mark.slow
def test_the_plot_shows_every_run(bench, tmp_path):
    assert bench("--plot", tmp_path / "latency.txt").status == 2
    assert bench("--rate", 100, "--soak", 0.01, "--budget-ms", 5, "--plot", tmp_path / "latency.svg").status == 0
    drawing = (tmp_path / "latency.svg").read_text()
    assert all(words in drawing for words in ("back to back", "check, rejected", "paced at 100 Hz", "soak", "budget"))


def test_it_runs_with_no_data_and_the_real_clock(plausi, toy):
    result = json.loads(plausi("bench", toy.tflite, toy.tflite_monitor, "--frames", 30, "--json").out)
    assert result["start"].keys() == START.keys()
    assert result["start"]["bare"].keys() == START["bare"].keys()
    assert [row["count"] for row in result["frame"].values()] == [30, 30, 30]
    assert len(result["verdicts"]) == sum(result["reasons"].values()) > 100


@pytest.mark.slow
def test_a_cold_start_compiles_and_a_warm_one_does_not(toy):
    assert measure_start(toy.model, toy.monitor, {}, cold=True, size=(48, 48))["compile_s"] > 0
    measure_start(toy.model, toy.monitor, {}, cold=False, size=(48, 48))
    assert measure_start(toy.model, toy.monitor, {}, cold=False, size=(48, 48))["compile_s"] == 0


@pytest.mark.slow
def test_a_refusal_at_the_start_reaches_the_user(toy):
    with pytest.raises(InputError, match="not the model that the monitor was fitted on"):
        measure_start(toy.tflite, toy.monitor, {}, cold=False, size=(48, 48))


OWN = """
import numpy as np
from PIL import Image

def own(crop):
    return np.asarray(Image.fromarray(crop).resize((12, 12), Image.Resampling.BILINEAR)).transpose(2, 0, 1) / 255
"""


def test_the_users_preprocessing_is_timed_on_both_sides(bench, tmp_path):
    (tmp_path / "node.py").write_text(OWN)
    assert "resized by your function" in bench("--preprocess", tmp_path / "node.py:own", "--crops", 2).out


@pytest.mark.slow
def test_the_users_functions_reach_the_process_that_times_the_start(plausi, tmp_path):
    model = toy_detector.write_model(tmp_path / "custom.onnx", "custom")
    data, monitor = toy_detector.write_drives(tmp_path, "drives", range(40)), tmp_path / "custom.plausi"
    (knowledge := tmp_path / "classes.csv").write_text(toy_detector.KNOWLEDGE)
    decode = "--decode", f"{toy_detector.__file__}:decode"
    exported = plausi("export", model, data, "-k", knowledge, "--match", "vehicle=car", "-o", monitor, *decode)
    assert exported.status == 0, exported.err
    assert "give it again, with --decode" in plausi("bench", model, monitor).err
    result = json.loads(plausi("bench", model, monitor, "--data", data, "--frames", 30, "--json", *decode).out)
    assert result["start"]["first_frame_us"] > 0
    assert result["reasons"]["ok"] > 0


@pytest.fixture
def bench_detector(plausi, toy, slow):
    model = toy.GOLDEN / "v1-detector.onnx"
    return lambda *flags: plausi("bench", model, model.with_suffix(".plausi"), "--frames", 30, *flags)


def test_a_detector_is_timed_on_whole_frames(bench_detector, tmp_path):
    data, earlier = toy_detector.write_drives(tmp_path, "drives", range(2)), tmp_path / "earlier.json"
    earlier.write_text(bench_detector("--data", data, "--log", tmp_path, "--soak", 0.01, "--json").out)
    result = json.loads(earlier.read_text())
    assert result["frame"]["monitored"]["p50"] == pytest.approx(1000, abs=1)
    assert {name for name, row in result["stages"].items() if row["max"] > 1} == {"detector"}
    assert result["stages"]["explain, accepted"]["count"] > result["stages"]["log"]["count"] == 30
    assert (result["paced"]["logged"]["count"], len(result["soak"])) == (30, 10)
    boxes = sum(result["reasons"].values())
    assert boxes > 3 * 8
    assert f"verdicts agree: of {boxes} compared" in bench_detector("--data", data, "--against", earlier).out


def test_a_video_is_timed_for_either_kind_of_model(bench, bench_detector, toy, tmp_path):
    frames = [toy_detector.scene(seed, ["vehicle", "person"])[0] for seed in range(3)]
    result = json.loads(bench_detector("--data", write_video(tmp_path / "drive.mkv", frames), "--json").out)
    assert sum(result["reasons"].values()) == 6
    result = json.loads(bench("--data", write_video(tmp_path / "crops.mkv", toy.images(5)[0]), "--json").out)
    assert sum(result["reasons"].values()) == 5


def test_a_detector_without_data_warns_and_takes_no_crops(bench_detector):
    outcome = bench_detector()
    assert (outcome.status, "give --data real frames" in outcome.err) == (0, True)
    assert "stages of one frame" in outcome.out
    assert "leave out --crops" in bench_detector("--crops", 2).err


def test_a_detectors_budget_needs_real_frames(bench_detector):
    outcome = bench_detector("--budget-ms", 1000)
    assert (outcome.status, "give --data" in outcome.err) == (2, True)


def test_a_comparison_of_no_verdicts_does_not_pass(bench, toy, tmp_path):
    (earlier := tmp_path / "earlier.json").write_text(bench("--json").out)
    outcome = bench("--data", toy.save(tmp_path / "other.npz", 6, seed=1), "--against", earlier)
    assert (outcome.status, "no crop was in both runs" in outcome.out) == (1, True)
