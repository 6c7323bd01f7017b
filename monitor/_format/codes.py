"""The codes, the limits and the record that the file, the kernels and a verdict share. See docs/format.md."""

import struct

import numpy as np

SCORES = ("fused", "distance", "attributes")  # by code
FUSED, DISTANCE, ATTRIBUTES = range(len(SCORES))
REASONS = (  # by code. The last four are for a detector's boxes.
    *("ok", "invalid_attributes", "other_class", "low_confidence", "bad_input", "fault", "unknown_subject"),
    *("background", "implausible_size", "unmonitored", "overlooked"),
)
OK, INVALID_ATTRIBUTES, OTHER_CLASS, LOW_CONFIDENCE, BAD_INPUT, FAULT, UNKNOWN_SUBJECT = range(7)
BACKGROUND, IMPLAUSIBLE_SIZE, UNMONITORED, OVERLOOKED = range(7, len(REASONS))
UNJUDGED = (BAD_INPUT, FAULT, UNMONITORED, OVERLOOKED)  # the reasons that come with no score
NO_CLASS = 0xFFFF  # where a file or a record has no row to give
CAUSES = ("dark", "fog", "blur", "blocked", "swapped")  # of a low visibility, by code
GRID = 4  # regions along each side of a frame, each with a visibility of its own

# Input past one of these limits is refused before any work is done on it.
MAX_CLASSES = 4096
MAX_VALUES = 4096
MAX_FEATURES = 65_536
MAX_TAPS = 8
MAX_SUBJECTS = 1000
MAX_MARKED = 4096
MAX_FILE_BYTES = 64 << 20
MAX_PIXELS = 64_000_000
MAX_MAP_VALUES = 1 << 26

SKETCH = 32  # numbers that stand for a tap in the probe's result

# The start of a verdict's record. `other` is the row of the class that fits better, or the number of a named subject.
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
# Quicker where only the score is wanted, or only `reason` and `predicted`.
PACKED_SCORE, PACKED_HEAD = struct.Struct("<8xf"), struct.Struct("<H2xH")
