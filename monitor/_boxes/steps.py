"""What Python shares with the kernel for boxes: the structs, the problems of a box, and the names of the steps."""

from itertools import product

from .._jit.linear import BINDING, LANES
from .._jit.steps import FLOATS, INTEGERS, Step, Struct
from .contents import MAX_BOXES, MAX_SIGHT_CHANNELS, MAX_UNITS, REGIONS

MAP_TYPES = ("float32", "int8", "uint8", "float16")
MAP = Struct(
    *("average", "sums", "zero_point", "channels", "height", "width"),
    "is_real",  # or else its values still need the tensor's scale
    *BINDING,
)
RULE = Struct(
    *("classes", "labels", "maps", "features", "units", "scratch"),  # how many
    *("hidden", "sample", "normalise"),  # a LINEAR, and two steps
    "network",  # a NETWORK for the visibility, or 0
    "probability",  # a PROBABILITY, or 0
    ids="float64*",  # ascending
    label_of=INTEGERS,
    heads=FLOATS,  # for each head: its weights, then its bias
    odds=FLOATS,  # TERMS for each label
    limits=FLOATS,
    confidences=FLOATS,  # CONFIDENCES
    threshold="float32",
)
PROBABILITY = Struct(
    *("tap", "channels", "units"),
    *("means", "familiarity", "estimate"),  # steps
    *("hidden", "context"),  # each a LINEAR
    **dict.fromkeys(("usual", "gains", "starts", "out", "plain"), FLOATS),
    scale="float32",  # of the map
    least="float32",
)
NETWORK = Struct(
    *("tap", "channels", "units"),
    *("read", "estimate"),  # steps
    *("local", "overall", "mix", "kept"),  # each a LINEAR
    places=FLOATS,
    shares=FLOATS,
    scale="float32",  # of the map
)
# The visibility's scratch space, in floats: the regions' features, then rows of units, then two rows of the map.
REGION_FEATURES = REGIONS * 2 * MAX_SIGHT_CHANNELS + LANES
UNITS_ROW = 2 * MAX_UNITS + LANES  # has room for the inputs or the outputs of any layer but the first
MAP_ROWS_AT = REGION_FEATURES + (REGIONS + 4) * UNITS_ROW

# What can be wrong with a box, by code.
PROBLEMS = (
    "",
    "its box or its confidence holds NaN or infinity",
    "its confidence is outside 0 to 1",
    "its class is not one of the model's",
    "its box is empty or lies outside the frame",
    "the model's feature maps hold NaN, infinity or only zeros at its place",
    f"the frame has more than {MAX_BOXES:,} boxes, and the rest are not judged",
    "there is no memory left to judge it",
)
FINE, NOT_FINITE, NO_CONFIDENCE, NO_SUCH_CLASS, OUTSIDE, BAD_MAPS, TOO_MANY, NO_MEMORY = range(len(PROBLEMS))
IN_MODEL = (NOT_FINITE, BAD_MAPS)  # the problems that show a failure of the model

JUDGE, SUPPRESS = Step(__package__, "rule.judge"), Step(__package__, "overlap.suppress")
SAMPLE, NORMALISE = Step(__package__, "sampling.sample"), Step(__package__, "sampling.normalise")
AVERAGE = Step(__package__, "sampling.averager", product(MAP_TYPES, ("chw", "hwc")))
SUMS = Step(__package__, "sampling.summer", product(MAP_TYPES, ("chw", "hwc")))
# By the fields of their structs that hold them.
PROBABILITY_STEPS = {name: Step(__package__, f"probability.{name}") for name in ("means", "familiarity", "estimate")}
NETWORK_STEPS = {name: Step(__package__, f"visibility.{name}") for name in ("read", "estimate")}
# These give the fit what the rule sees.
DESCRIBE_BOXES, DESCRIBE_SCENE, DESCRIBE_REGIONS = (
    Step(__package__, f"{module}.describe") for module in ("rule", "probability", "visibility")
)
