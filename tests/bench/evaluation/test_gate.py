import numpy as np
import pytest
from scipy import stats
from toy_evaluation import judged, report

from plausi.bench._evaluation.gate import decide, decision
from plausi.bench._evaluation.requirements import parse
from plausi.bench._evaluation.slices import Slices
from plausi.monitor import InputError


def results(items, requirement):
    return decide(items, Slices(items), [parse(requirement)], None, None)["results"]


def errors(accepted, tracks=None):
    return judged(np.ones(len(accepted)), accepted, tracks)


def test_no_accepted_error_passes_only_with_enough_tracks():
    [enough] = results(errors(np.zeros(59)), "errors_accepted<=5%")
    [short] = results(errors(np.zeros(58 * 30), np.arange(58).repeat(30)), "errors_accepted<=5%")
    assert (enough["status"], enough["bound"]) == ("passed", pytest.approx(1 - 0.05 ** (1 / 59)))
    assert (short["status"], short["tracks_needed"]) == ("not enough data", 59)
    assert "needs about 59 tracks with wrong predictions, and has 58" in short["cause"]


def test_data_without_errors_shows_nothing_about_them():
    [result] = results(judged(np.zeros(500), np.ones(500)), "errors_accepted<=10%")
    assert (result["status"], result["tracks_needed"], result["bound"]) == ("not enough data", 29, None)


def test_a_limit_of_zero_is_never_shown():
    [result] = results(errors(np.zeros(500)), "errors_accepted<=0")
    assert result["status"] == "failed"
    assert "No amount" in result["cause"]


def test_the_amount_that_is_asked_for_passes():
    def status(tens):
        return results(errors(np.arange(10 * tens) % 10 == 0), "errors_accepted<=0.15")[0]

    needed = status(2)["tracks_needed"]
    assert [status(needed // 10 + more)["status"] for more in (-1, 1)] == ["not enough data", "passed"]


def test_short_tracks_do_not_hide_long_bad_ones():
    tracks = np.r_[np.arange(200), np.arange(200, 205).repeat(40)]
    [result] = results(errors(tracks >= 200, tracks), "errors_accepted<=10%")
    assert (result["status"], result["bound"] < 0.1) == ("failed", True)
    assert "200 of 400 wrong predictions are accepted: 50.0%, or 2.4% by track" in result["cause"]


def test_each_measure_counts_what_its_name_says():
    # Track 0 is correct and accepted throughout. Track 1 has one of each outcome.
    measures = report(judged([0, 0, 0, 0, 1, 1], [1, 1, 1, 0, 1, 0], [0, 0, 1, 1, 1, 1]))["measures"]
    assert {name: (of["count"], of["of"], of["by_track"]) for name, of in measures.items()} == {
        "errors_accepted": (1, 2, 0.5),
        "false_rejects": (1, 4, 0.25),
        "risk": (1, 4, pytest.approx(0.25 / 1.5)),
        "rejects": (2, 6, 0.25),
        "model_errors": (2, 6, 0.25),
    }


# For each track: its length, and the chance that an error of it is accepted. The mean chance is always 5%.
WORLDS = {
    "rare tracks are long and fail whole": lambda u: (np.where(u < 0.05, 90, 5), u < 0.05),
    "rare tracks are short and fail whole": lambda u: (np.where(u < 0.05, 1, 30), u < 0.05),
    "length and chance grow together": lambda u: (1 + (40 * u**4).astype(int), 0.25 * u**4),
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize(
    ("tracks", "trials"), [(20, 60), *(pytest.param(n, 1000, marks=pytest.mark.slow) for n in (20, 60, 200))]
)
def test_the_bound_keeps_its_confidence_with_uneven_tracks_and_with_no_accepted_error(world, tracks, trials):
    random, found = np.random.default_rng(0), []
    for _ in range(trials):
        lengths, chances = WORLDS[world](random.random(tracks))
        track = np.arange(tracks).repeat(lengths)
        found += results(errors(random.random(len(track)) < chances[track], track), "errors_accepted<=1")
    bounds, values = np.array([(result["bound"], result["value"]) for result in found]).T
    assert stats.binom.sf((bounds < 0.05).sum() - 1, trials, 0.05) > 0.05
    assert np.median(bounds) < 0.05 + 0.8 / np.sqrt(tracks)
    if tracks == 20 and world.endswith("whole"):
        assert (values == 0).mean() > 0.2


def test_brackets_choose_a_class_or_a_slice():
    truth, rain = np.arange(400) // 200, np.arange(400) % 2 == 1
    columns = {"Weather": np.where(rain, "Rain", "dry").tolist()}
    items = judged(np.zeros(400), ~(rain & (truth == 1)), truth=truth, predicted=truth, columns=columns)
    for choice, expected in {
        "STOP": [("class=stop", "passed")],
        "class=13": [("class=yield", "failed")],
        "predicted=a=b [30]": [("predicted=a=b [30]", "not enough data")],
        "class=*": [("class=stop", "passed"), ("class=yield", "failed"), ("class=a=b [30]", "not enough data")],
        "weather=*": [("Weather=dry", "passed"), ("Weather=Rain", "failed")],
        "size=*": [("size=32-47", "failed")],
        "brightness=0-31": [("brightness=0-31", "not enough data")],
    }.items():
        assert [(r["slice"], r["status"]) for r in results(items, f"false_rejects[{choice}]<=5%")] == expected
    for choice, cause in {
        "stpo": "mean 'stop'",
        "wether=dry": "mean 'Weather'",
        "weather=snow": "one of 'dry'",
    }.items():
        with pytest.raises(InputError, match=cause):
            results(items, f"false_rejects[{choice}]<=5%")


def test_a_ranking_is_judged_by_the_worse_end_of_its_interval():
    random, wrong = np.random.default_rng(0), np.arange(400) < 100
    scores = {"monitor": 2 * wrong + random.normal(size=400), "softmax": wrong + random.normal(size=400)}
    items = judged(wrong, ~wrong, scores=scores)
    figures = report(items)["overall"]["scores"]["monitor"]
    for name, sign, end in ("auroc", ">=", 0), ("missed_area", "<=", 1):
        value, bound = figures[name]["value"], figures[name]["interval"][end]
        limits = bound, (value + bound) / 2, value
        found = [results(items, f"{name}{sign}{limit}")[0] for limit in limits]
        assert [result["status"] for result in found] == ["passed", "not enough data", "failed"]
        assert found[1]["tracks_needed"] == pytest.approx(400, abs=1)
    few = judged(wrong, ~wrong, np.arange(400) // 10, scores=scores)
    assert results(few, "auroc>=0.5")[0]["tracks_needed"] == 30


def test_nothing_ships_without_a_stated_limit():
    items = judged(np.zeros(100), np.ones(100))
    gates = [report(items, *stated)["gate"] for stated in ([], ["risk<=5%"], ["risk<=5%", "risk<=1%"])]
    assert [gate["passed"] for gate in gates] == [None, True, False]
    assert [decision(gate)[0] for gate in gates] == ["No decision", "Ready to ship", "Do not ship"]


@pytest.mark.parametrize(("emulated", "passed"), [(False, True), (True, False)])
def test_an_emulated_board_does_not_meet_a_budget(emulated, passed):
    latency = {"machine": "board", "emulated": emulated, "budget": {"ms": 20, "frames": 3000, "misses": 0}}
    assert report(judged(np.zeros(50), np.ones(50)), "rejects<=50%", latency=latency)["gate"]["passed"] is passed
