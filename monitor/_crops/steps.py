"""What Python shares with the kernel for crops: the structs, and the names of the steps."""

from .._jit.steps import FLOATS, INTEGERS, SHORTS, Step, Struct

OUTPUT, LOGITS, FIRST_TAP = range(3)  # in the plan's sources
AUTOENCODER, DECODER, NOVELTY, MATCHER, FIRST_HEAD = range(5)  # in its linear maps, where each head has two

PLAN = Struct(  # through which the rule finds a monitor's numbers and its room to work in
    *("score", "classes", "groups", "values", "probabilities", "taps", "rows"),
    *("sources", "linears", "adaptation", "decide", "fuse", "result", "result_bytes"),
    **dict.fromkeys(("order", "prototypes"), SHORTS),
    **dict.fromkeys(("starts", "seen"), INTEGERS),
    **dict.fromkeys(("coefficients", "templates", "offsets"), FLOATS),
    **dict.fromkeys(("features", "by_class", "embeddings", "signals", "levels"), FLOATS),
    **dict.fromkeys(("outputs", "others", "reading"), FLOATS),  # the parts of the record that follow `result`
    threshold="float32",
)
ADAPTATION = Struct(
    *("score", "classes", "subjects", "used", "marked"),
    "subject",  # the result: the number of the named subject that matches best of all, and well enough, or NO_CLASS
    **dict.fromkeys(("ids", "marked_rows"), INTEGERS),
    **dict.fromkeys(("signals", "coefficients", "marked_reaches", "marked_matches"), FLOATS),
    matches=FLOATS,  # with each class, each named subject, unnamed subjects, and the field
    gaps=FLOATS,
    least_match="float32",
)

JUDGE_ROWS = Step(__package__, "entries.judge_rows")
JUDGE_ARRAYS = Step(__package__, "entries.judge_arrays")
DECIDE = Step(__package__, "rule.decide")
FUSE = Step(__package__, "fused.fuse")
ADAPT = Step(__package__, "adapted.adapt")
