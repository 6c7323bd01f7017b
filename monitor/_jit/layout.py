"""The struct through which the rule finds a monitor's numbers and its room to work in."""

import numba
from numba import types

from .._format import codes
from .memory import FLOATS, INTEGERS, SHORTS, record

OUTPUT, LOGITS, FIRST_TAP = range(3)  # in the plan's sources
AUTOENCODER, DECODER, NOVELTY, MATCHER, FIRST_HEAD = range(5)  # in its linear maps, where each head has two

PLAN = record(
    *("score", "classes", "groups", "values", "probabilities", "taps"),
    *("sources", "linears", "adaptation", "fuse", "bind", "result"),
    **dict.fromkeys(("order", "prototypes"), SHORTS),
    **dict.fromkeys(("starts", "seen"), INTEGERS),
    **dict.fromkeys(("coefficients", "templates", "offsets"), FLOATS),
    **dict.fromkeys(("features", "by_class", "embeddings", "signals", "levels"), FLOATS),
    **dict.fromkeys(("outputs", "others", "reading"), FLOATS),  # the parts of the record that follow `result`
    threshold=types.float32,
)
RESULT = numba.from_dtype(codes.RESULT)
