"""The codes and the record that the file, the kernels and a verdict share. docs/format.md defines them."""

import struct

import numpy as np

SCORES = ("fused", "distance", "attributes")  # by code
FUSED, DISTANCE, ATTRIBUTES = range(len(SCORES))
REASONS = (  # by code. The last three are for a detector's boxes.
    *("ok", "invalid_attributes", "other_class", "low_confidence", "bad_input", "fault", "unknown_subject"),
    *("background", "implausible_size", "unmonitored"),
)
OK, INVALID_ATTRIBUTES, OTHER_CLASS, LOW_CONFIDENCE, BAD_INPUT, FAULT, UNKNOWN_SUBJECT = range(7)
BACKGROUND, IMPLAUSIBLE_SIZE, UNMONITORED = range(7, len(REASONS))
UNJUDGED = (BAD_INPUT, FAULT, UNMONITORED)  # the reasons that come with no score
NO_CLASS = 0xFFFF

SOFTMAX_SIGNAL, DISTANCE_SIGNAL, FIRST_SIGNAL = range(3)  # the heads' signals follow those two
# Of each head: the cosine distances to the predicted class and to its rival, the feature norm, the outlier score and
# the class-mean similarity.
SIGNALS = 5
# The ids of the signals that an adapted score may use.
EXPORTED_SCORE, OWN_MATCH, OTHER_MATCHES, UNKNOWN_MATCH, FIELD_MATCH, FIELD_SIGNALS = range(6)
MARKED_SCORE = 1000.0  # of a crop that a reviewer marked as an error
FLOOR = 1e-4  # keeps a logarithm finite
LEAST_PROBABILITY = 1e-30
SKETCH = 32  # numbers that stand for a tap in the probe's result

# The start of a verdict's record. `other` is the row of the class that fits better, or the number of a named subject.
# Three runs of float32 follow: the heads' outputs, the value "other" of each group, and the decoded attribute values.
RESULT = np.dtype(
    [
        ("reason", "u2"),
        ("consistent", "u2"),
        ("predicted", "u2"),
        ("other", "u2"),
        ("score", "f4"),
        ("distance", "f4"),
    ]
)
RESULT_FIELDS = RESULT.names or ()
PACKED_RESULT = struct.Struct("<" + "".join(RESULT[name].char for name in RESULT_FIELDS))
PACKED_SCORE = struct.Struct(f"<{dict(RESULT.fields or {})['score'][1]}xf")  # quicker where only the score is wanted
