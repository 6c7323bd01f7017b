import json

import numpy as np
import pytest
from scipy import stats
from toy_evaluation import judged, report

from plausi.bench._evaluation.against import chance_of, read_earlier
from plausi.bench._evaluation.judged import Identity
from plausi.monitor import InputError

PLACE = np.arange(600)
TRACKS, WRONG = PLACE // 3, PLACE >= 300


@pytest.fixture
def compared(tmp_path):
    def run(then, now, *requirements, **replaced):
        (tmp_path / "then.json").write_text(json.dumps(report(then) | replaced))
        return report(now, *requirements, earlier=read_earlier(tmp_path / "then.json"))

    return run


def unmet(result):
    return [r["requirement"].partition(":")[0] for r in result["gate"]["results"] if r["status"] != "passed"]


def test_the_chance_is_that_of_flipping_signs():
    assert chance_of(np.r_[np.ones(12), -np.ones(5), np.zeros(99)]) == pytest.approx(stats.binom.sf(11, 17, 0.5), 0.1)
    assert chance_of(np.array([1, 0.1, -0.3])) == pytest.approx(3 / 8, abs=0.01)


def test_a_loss_on_many_tracks_fails_and_the_same_loss_on_three_does_not(compared):
    then = judged(WRONG, ~WRONG, TRACKS)
    spread, bunched = (judged(WRONG, ~WRONG | np.isin(PLACE, 300 + step * np.arange(9)), TRACKS) for step in (3, 1))
    result = compared(then, spread)
    assert (unmet(result), unmet(compared(then, bunched)), unmet(compared(spread, then))) == (["added_errors"], [], [])
    change, [worse], crops = (result["against"][key] for key in ("changes", "classes", "crops"))
    assert [change["added_errors"][key] for key in ("before", "after", "tracks_worse", "tracks_better")] == [0, 9, 9, 0]
    assert (worse["label"], worse["added_errors"]["after"], crops["count"]) == ("stop", 9, 9)
    assert [crop["source"] for crop in crops["first"]] == [f"{300 + 3 * n}.png" for n in range(9)]
    assert (crops["first"][0]["before"], crops["first"][0]["after"]) == ("wrong and rejected", "wrong and accepted")


def test_an_error_that_became_a_false_reject_is_no_loss(compared):
    result = compared(judged(WRONG, ~WRONG, TRACKS), judged(WRONG & False, ~WRONG, TRACKS))
    assert (unmet(result), result["against"]["classes"], result["against"]["crops"]["count"]) == ([], [], 0)


def test_a_stated_limit_replaces_the_test(compared):
    then, now = judged(WRONG, ~WRONG, TRACKS), judged(WRONG, ~WRONG & (PLACE % 10 > 0), TRACKS)  # loses 5%
    assert unmet(compared(then, now)) == ["lost_correct"]
    for limit, status in {"10%": "passed", "6%": "not enough data", "4%": "failed"}.items():
        results = compared(then, now, f"lost_correct<={limit}")["gate"]["results"]
        assert [result["status"] for result in results] == [status, "passed", "passed"]


def test_boxes_are_paired_by_drive_although_they_differ(compared):
    identity = Identity.of([b"%d" % frame for frame in range(20)], np.arange(20) // 2)

    def boxes(phantoms):
        frames = np.arange(20).repeat(3 + phantoms)
        wrong = np.arange(len(frames)) % (3 + phantoms) >= 3
        return judged(wrong, np.ones(len(frames)), frames // 2, images=frames, identity=identity)

    result = compared(boxes(0), boxes(1))
    assert unmet(result) == ["added_errors", "added_model_errors"]
    assert ([c["label"] for c in result["against"]["classes"]], result["against"]["crops"]) == (["yield"], None)


@pytest.mark.parametrize(
    ("replaced", "cause"),
    [
        ({"format": "plausi bench 1"}, "not a whole result"),
        ({"tested": None}, "not a whole result"),
        ({"outcomes": {"codes": "0 x"}}, "not a whole result"),
        ({"outcomes": {"codes": "0"}}, "damaged"),
        ({"outcomes": {"codes": "0 4"}}, "damaged"),
        ({"outcomes": {}}, "damaged"),
    ],
)
def test_a_damaged_result_is_refused(compared, replaced, cause):
    with pytest.raises(InputError, match=cause):
        compared(judged([0, 1], [1, 0]), judged([0, 1], [1, 0]), **replaced)
