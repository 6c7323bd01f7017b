"""Tells which source a piece of machine code was compiled from."""

import hashlib
from functools import cache
from pathlib import Path

# The kernels, and every file that they take a constant from. A test keeps this list whole.
SOURCES = "*/kernel/*.py", "*/steps.py", "*/contents.py", "_format/codes.py", "_jit/cache.py", "_jit/linear.py"
# Their digest, for an install that has only .pyc files. A test keeps it up to date.
RELEASED = "0711750dd397df153a631ec3723fde916b996aab7f699460adb17c4aad056076"


@cache
def source_stamp() -> str:
    package = Path(__file__).parents[1]
    sources = [path.read_bytes() for pattern in SOURCES for path in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(sources)).hexdigest() if sources else RELEASED
