import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from monitors import loaded, loading_nothing, random_contents, random_frame

from plausi.monitor import InputError, Monitor
from plausi.monitor._backend.loader import open_backend

CONTENTS = random_contents()


@pytest.fixture(scope="module")
def lenient():
    """Accepts whatever it can score."""
    return loaded(CONTENTS, threshold=1e30)


@pytest.fixture
def frame():
    return random_frame(CONTENTS, np.random.default_rng(0))


def assert_bad_input(verdict):
    assert (verdict.reason, verdict.accepted, bool(verdict)) == ("bad_input", False, False)
    assert verdict.score is verdict.distance is verdict.attributes is verdict.consistent is verdict.clarity is None
    assert "rejected" in verdict.explain()


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_one_bad_value_anywhere_is_rejected(lenient, frame, poison):
    assert lenient.check(*frame)
    for index, array in enumerate(frame):
        for position in range(array.size):
            kept, array.flat[position] = array.flat[position], poison
            verdict = lenient.check(*frame)
            array.flat[position] = kept
            assert_bad_input(verdict)
            assert (verdict.class_id is None) == (index == 0)


@pytest.mark.parametrize("score", ["fused", "distance", "attributes"])
@pytest.mark.parametrize("value", [0, 1e38, np.nan])
def test_zeros_and_overflow_are_rejected_under_every_score(score, value):
    contents = random_contents(score=score)
    for index in range(1, len(contents.tensors)):
        frame = random_frame(contents, np.random.default_rng(0))
        frame[index][...] = value
        assert_bad_input(loaded(contents, threshold=1e30).check(*frame))


def test_quantised_features_at_their_zero_point_are_rejected():
    contents = random_contents(dtype="int8")
    logits, hidden, earlier = random_frame(contents, np.random.default_rng(0))
    monitor = loaded(contents, threshold=1e30)
    assert_bad_input(monitor.check(logits, np.full_like(hidden, -100), earlier))
    assert_bad_input(monitor.check(logits, np.full(hidden.shape, np.nan), earlier))
    assert_bad_input(monitor.check(logits, np.full(hidden.shape, 300), earlier))


WRONG = {
    "short": lambda a: a.ravel()[:-1],
    "long": lambda a: np.append(a, a.flat[0]),
    "empty": lambda a: a[:0],
    "two frames": lambda a: np.stack([a, a]),
    "scalar": lambda a: 1.0,
    "none": lambda a: None,
    "text": lambda a: a.astype(str),
    "complex": lambda a: a.astype(complex),
    "ragged": lambda a: [[1], [1, 2]],
}


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("spoil", WRONG)
def test_a_wrong_array_is_rejected(lenient, frame, index, spoil):
    frame[index] = WRONG[spoil](frame[index])
    assert_bad_input(lenient.check(*frame))


def test_another_layout_is_rejected_by_name(lenient, frame):
    verdict = lenient.check(*frame[:2], frame[2].transpose(1, 2, 0).copy())
    assert "'map' has the shape (6, 6, 4), not (4, 6, 6)" in verdict.explain()


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_wrong_number_of_arrays_raises(lenient, frame, count):
    with pytest.raises(TypeError, match="2 more arrays"):
        lenient.check(*(frame * 2)[:count])


FORMS = {
    "batch axis": lambda a: a[None],
    "flat": lambda a: a.ravel(),
    "float64": lambda a: a.astype(float),
    "big-endian": lambda a: a.astype(">f4"),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "fortran": np.asfortranarray,
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "list": lambda a: a.tolist(),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "subclass": np.ma.masked_array,
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
    "buffer": memoryview,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_array_gives_the_same_verdict_and_compiles_nothing(lenient, frame, form):
    with loading_nothing():
        assert lenient.check(*map(FORMS[form], frame)) == lenient.check(*frame)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("form", [np.asarray, FORMS["batch axis"], FORMS["read-only"]])
def test_plain_arrays_are_read_where_they_lie(dtype, form):
    contents = random_contents(dtype=dtype)
    monitor, frame = loaded(contents), random_frame(contents, np.random.default_rng(0))
    verdict = monitor.check(*map(form, frame))
    assert not any(buffer.any() for buffer in monitor._task._workspaces[0]._buffers)
    assert verdict == monitor.check(*(array.tolist() for array in frame))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_floats_given_for_a_quantised_tap_are_real_values(dtype):
    contents = random_contents(dtype=dtype)
    monitor, frame = loaded(contents), random_frame(contents, np.random.default_rng(0))
    real = [tensor.decode(raw) for tensor, raw in zip(contents.tensors, frame, strict=True)]
    assert monitor.check(*real) == monitor.check(*frame)


def test_a_verdict_is_immutable_and_outlives_later_frames(lenient, frame):
    verdict = lenient.check(*frame)
    before = verdict._fields()
    lenient.check(*random_frame(CONTENTS, np.random.default_rng(5)))
    verdict.attributes.clear()
    assert verdict._fields() == pickle.loads(pickle.dumps(verdict))._fields() == before
    with pytest.raises(AttributeError):
        verdict.accepted = False


def test_threads_get_the_verdicts_of_one(lenient, switching):
    random = np.random.default_rng(0)
    frames = [random_frame(CONTENTS, random) for _ in range(1000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda f: lenient.check(*f).score, frames)) == [lenient.check(*f).score for f in frames]


def test_taps_describe_what_to_pass(lenient):
    described = [(tap.name, tap.shape, tap.layout, tap.dtype) for tap in lenient.taps]
    assert described == [("hidden", (70,), "flat", "float32"), ("map", (4, 6, 6), "chw", "float32")]


def test_verify_knows_its_own_model(toy):
    monitor = Monitor.load(toy.monitor)
    contents = monitor._contents
    backend = open_backend(toy.model, contents.model.preprocessing.input, 1, contents.tensors)
    backend.input[...] = monitor.probe()[0]
    backend.run()
    logits, hidden, pool = backend.tensors
    monitor.verify(logits[None], hidden.astype(np.float16), pool)
    shuffled = pool.reshape(monitor.taps[1].shape).transpose(1, 2, 0).ravel()
    for tensors, culprit in [
        ((logits[::-1], hidden, pool), "logits"),
        ((logits, hidden * np.nan, pool), "hidden"),
        ((logits, hidden, shuffled), "pool"),
        ((logits, pool, hidden), "hidden"),
    ]:
        with pytest.raises(InputError, match=culprit):
            monitor.verify(*tensors)
