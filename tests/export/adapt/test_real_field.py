from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import plausi.bench
from plausi.export import adapt
from plausi.monitor import attach

REFERENCE = Path(plausi.bench.__file__).parent / "reference"


@pytest.mark.slow
def test_200_belgian_tracks_teach_the_reference_monitor(real):
    data, model = dict(np.load(real / "data/field/belgium.npz")), REFERENCE / "signs.onnx"
    names = np.char.add("kind ", data["source_class"].astype(str))
    labels = np.where(data["labels"] < 0, np.char.add("new:", names), data["labels"].astype(str))
    tracks = np.random.default_rng(0).permutation(np.unique(data["tracks"]))
    labelled, judged = np.isin(data["tracks"], tracks[:200]), np.isin(data["tracks"], tracks[len(tracks) // 2 :])
    field = {"images": data["images"][labelled], "labels": labels[labelled], "tracks": data["tracks"][labelled]}
    adapted = adapt(model, REFERENCE / "signs.plausi", field, train=real / "data/gtsrb/train.npz")
    missed = []
    for monitor in REFERENCE / "signs.plausi", adapted:
        with attach(model, monitor) as classifier:
            verdicts = [classifier(image) for image in data["images"][judged]]
        wrong = np.array([verdict.class_id for verdict in verdicts]) != data["labels"][judged]
        missed.append(1 - roc_auc_score(wrong, [verdict.score for verdict in verdicts]))
    accepted, subjects = np.array([v.accepted for v in verdicts]), np.array([v.subject for v in verdicts])
    assert missed[1] < 0.15 * missed[0]
    assert accepted[~wrong].mean() > 0.94
    assert accepted[wrong].mean() < 0.04
    assert (subjects == names[judged])[data["labels"][judged] < 0].mean() > 0.75
