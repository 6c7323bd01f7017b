"""The stated limits. Input past one of them is refused before any work is done on it."""

MAX_CLASSES = 4096
MAX_VALUES = 4096
MAX_FEATURES = 65_536
MAX_TAPS = 8
MAX_SUBJECTS = 1000
MAX_MARKED = 4096
MAX_FILE_BYTES = 64 << 20
MAX_PIXELS = 64_000_000
