import pytest
from conformance import VECTORS, assert_conforms, in_python


@pytest.mark.parametrize("name", VECTORS)
def test_numba_conforms(name):
    vector = VECTORS[name]()
    assert_conforms(vector, *in_python(vector.file, [frame for frame, _ in vector.frames]))


def test_the_vectors_give_every_reason_under_the_fused_score():
    fused = [make() for name, make in VECTORS.items() if "fused" in name]
    reasons = {due.reason for vector in fused for _, due in vector.frames}
    assert reasons == {"ok", "invalid_attributes", "other_class", "low_confidence", "bad_input"}
