from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import plausi.bench
from plausi.export import adapt
from plausi.export._crops.adapt import api
from plausi.monitor import Monitor, attach
from plausi.monitor._session import Session

MODEL, EXPORTED = (Path(plausi.bench.__file__).parent / "reference" / name for name in ("signs.onnx", "signs.plausi"))


def judged(monitors, images):
    """The verdicts of each monitor, from one run of the model."""
    session, rows = Session(MODEL, monitors[0]._contents), []
    for image in images:
        session.judge([image])
        pairs = zip(session.backend.tensors[1:], monitors[0]._contents.tensors, strict=True)
        tensors = [raw.reshape(tensor.shape) for raw, tensor in pairs]
        rows.append([monitor.check(*tensors) for monitor in monitors])
    session.backend.close()
    return list(zip(*rows, strict=True))


def column(verdicts, name):
    return np.array([[getattr(verdict, name) for verdict in row] for row in verdicts])


@pytest.mark.slow
def test_belgian_tracks_teach_the_reference_monitor_and_let_no_more_errors_pass(real):
    data, home = (dict(np.load(real / "data" / name)) for name in ("field/belgium.npz", "gtsrb/test.npz"))
    names = np.char.add("kind ", data["source_class"].astype(str))
    labels = np.where(data["labels"] < 0, np.char.add("new:", names), data["labels"].astype(str))
    pool, others = np.array_split(np.random.default_rng(0).permutation(np.unique(data["tracks"])), 2)
    monitors, looked_at = [Monitor.load(EXPORTED)], np.isin(data["tracks"], pool[:200])
    [accepted] = column(judged(monitors, data["images"][looked_at]), "accepted")
    rejected = pool[:200][~np.isin(pool[:200], data["tracks"][looked_at][accepted])]
    homes, observe_home = [], api.observe_home

    def once(*arguments):
        homes.append(homes[0] if homes else observe_home(*arguments))
        return homes[0]

    with mock.patch.object(api, "observe_home", once):
        for tracks in pool[:200], rejected[:50]:
            rows = np.isin(data["tracks"], tracks)
            field = {"images": data["images"][rows], "labels": labels[rows], "tracks": data["tracks"][rows]}
            monitors.append(adapt(MODEL, EXPORTED, field, train=real / "data/gtsrb/train.npz"))

    rows = np.isin(data["tracks"], others[:600])
    verdicts = judged(monitors, data["images"][rows])
    accepted, wrong = column(verdicts, "accepted"), column(verdicts, "class_id")[0] != data["labels"][rows]
    before, after = (1 - roc_auc_score(wrong, scores) for scores in column(verdicts, "score")[:2])
    assert after < 0.15 * before
    assert accepted[1, ~wrong].mean() > accepted[0, ~wrong].mean() + 0.03
    assert accepted[:, wrong].sum(axis=1).max() == accepted[0, wrong].sum()
    assert (column(verdicts, "subject")[1] == names[rows])[data["labels"][rows] < 0].mean() > 0.75

    verdicts = judged(monitors, home["images"][::10])
    accepted, wrong = column(verdicts, "accepted"), column(verdicts, "class_id")[0] != home["labels"][::10]
    assert accepted[:, wrong].sum(axis=1).max() == accepted[0, wrong].sum()
    assert accepted[:, ~wrong].mean(axis=1).min() > accepted[0, ~wrong].mean() - 0.02
    for monitor in monitors[1:]:  # with red and blue swapped
        with attach(MODEL, monitor) as classifier:
            for image in home["images"][:600]:
                classifier(image[..., ::-1])
                if classifier.health.state == "implausible":
                    break
            assert classifier.health.state == "implausible"
