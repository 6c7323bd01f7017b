import numpy as np
import pytest
import toy
from review_logs import accepted, boxes, look, rejected, reviewed, written
from toy_logs import GOLDEN, monitor

from plausi.monitor import InputError
from plausi.monitor._attached import Classifier
from plausi.monitor._crops.batch import unit_length
from plausi.review import _clusters, _database
from plausi.review import _clusters as _look_alikes
from plausi.review._clusters import LookAlikes


def tracks_by_cluster(data):
    found = {}
    for event in sorted(data["events"], key=lambda event: -(event["oddness"] or 0)):
        found.setdefault(event["cluster"], []).append(int(event["track"]))
    return [found[cluster] for cluster in sorted(found, key=lambda cluster: data["clusters"][cluster]["place"])]


def numbered(records):
    return [record | {"track": str(track)} for track, record in enumerate(records)]


@pytest.mark.parametrize("block", [3000, 4])
def test_look_alikes_share_a_group_whatever_was_predicted_and_in_any_block(tmp_path, monkeypatch, block):
    monkeypatch.setattr(_clusters, "BLOCK", block)
    monkeypatch.setattr(_database, "_BATCH_BYTES", 50 * block)  # groups are stored while embeddings are still read
    kinds = [(1, 0), (2, 0), (1, 0.1), (3, 0), (1, 0), (2, 0), (1, 0.6), (4, 0)]
    records = [rejected(class_id=at % 6, embedding=look(*kind)) for at, kind in enumerate(kinds)]
    written(tmp_path, numbered([*records, accepted(embedding=look(4)), accepted(embedding=look(5))]))
    summary, data = reviewed(tmp_path)
    groups = tracks_by_cluster(data)
    assert (list(map(sorted, groups)), groups[0][0]) == ([[0, 2, 4, 6], [1, 5], [7, 8], [3], [9]], 6)
    tops = [(top["signs"], top["sampled_accepts"], top["predictions"]) for top in summary["clusters"]]
    assert (tops[:2], len(tops), summary["without_embedding"]["events"]) == ([(4, 0, 3), (2, 0, 2)], 4, 0)


def test_memory_does_not_grow_with_the_blocks_and_a_common_kind_stays_one_group(monkeypatch):
    monkeypatch.setattr(_look_alikes, "_MAX_OPEN", 30)
    random = np.random.default_rng(0)
    blocks = unit_length(random.normal(size=(10, 50, 64)) + 5 * (np.arange(50) < 5)[:, None])
    look_alikes = LookAlikes(blocks[0])
    groups = np.array([look_alikes.place(block).groups for block in blocks])
    assert (len(np.unique(groups[:, :5])), len(np.unique(groups)), len(look_alikes._sums)) == (1, 451, 30)


def test_each_hint_of_an_error_raises_an_accepts_doubt(tmp_path):
    plain = accepted(class_id=0, score=-9, embedding=look(1))
    hinted = [plain | {"class_id": 1}, plain | {"score": -8}, plain | {"embedding": look(2)}]
    written(tmp_path, numbered([*[plain] * 5, *hinted, rejected(class_id=0, embedding=look(2))]))
    doubts = {int(event["track"]): event["doubt"] for event in reviewed(tmp_path)[1]["events"]}
    assert min(doubts[5], doubts[6], doubts[7]) > doubts[0] + 0.1


@pytest.mark.parametrize("path", [toy.monitor, toy.distance_monitor])
def test_the_toys_classes_are_kept_apart_with_or_without_heads(tmp_path, path):
    random, kinds = np.random.default_rng(0), ["red disc", "blue ring", "green bar"]
    with Classifier(toy.model, path, log=tmp_path, live=False) as classifier:
        for track in range(18):
            classifier(toy.draw(kinds[track % 3], random), track=track)
    groups = tracks_by_cluster(reviewed(tmp_path)[1])
    assert sorted(map(sorted, groups)) == [list(range(kind, 18, 3)) for kind in range(3)]


def test_two_monitors_embeddings_are_not_compared(tmp_path):
    for names in (), ("other",):
        written(tmp_path, [rejected(embedding=look(1))], names)
    assert len(reviewed(tmp_path)[0]["clusters"]) == 2


def test_a_log_without_embeddings_is_grouped_from_its_crops_as_if_it_had_them(tmp_path):
    random = np.random.default_rng(0)
    with Classifier(toy.model, monitor(), log=tmp_path / "new", live=False) as classifier:
        images = [toy.draw(name, random) for name in ["green ring", "blue bar", "green disc"] * 4]
        verdicts = [classifier(image, track=track) for track, image in enumerate(images)]
    judged = enumerate(zip(images, verdicts, strict=True))
    written(
        tmp_path / "old",
        [{"track": str(at), "accepted": bool(verdict), "real": (image, verdict)} for at, (image, verdict) in judged],
    )
    logged, computed = reviewed(tmp_path / "new")[1], reviewed(tmp_path / "old", None, toy.model)[1]
    assert tracks_by_cluster(computed) == tracks_by_cluster(logged)
    assert 1 < len(logged["clusters"]) < len(logged["events"])


def test_a_released_log_asks_for_its_model_and_refuses_another(tmp_path, plausi):
    review = "review", GOLDEN, "-o", tmp_path / "report.html"
    assert "grouped by prediction, not by look. Give --model" in plausi(*review).out
    assert "not by look" not in plausi(*review, "--model", toy.model).out
    status, _, err = plausi(*review, "--model", toy.tflite)
    assert (status, "is not the model" in err) == (2, True)


@pytest.mark.parametrize("embedding", ["no base64", "AAAA", "é"])
def test_an_embedding_that_plausi_did_not_write_is_refused(tmp_path, embedding):
    written(tmp_path, [rejected(embedding=look(1)), rejected(embedding=embedding)])
    with pytest.raises(InputError, match="not as plausi writes it"):
        reviewed(tmp_path)


def test_a_detectors_boxes_stay_apart_and_unmonitored_ones_are_not_rejections(tmp_path):
    boxes(tmp_path)
    summary, data = reviewed(tmp_path)
    assert (summary["rejected"], summary["reject_rate"]) == (2, pytest.approx(2 / 3))
    assert [(top["finding"], top["signs"]) for top in summary["clusters"]] == [("looks like background", 2)]
    assert sorted(event["sequence"] for event in data["events"]) == [0, 1, 2]
