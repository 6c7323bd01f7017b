"""The shortest use of plausi: attach, and judge one crop."""

import sys

import numpy as np

from plausi.monitor import attach

verdict = attach(sys.argv[1], sys.argv[2])(np.arange(48 * 48 * 3).astype(np.uint8).reshape(48, 48, 3))
print("failed" if verdict.score is None else "ready", flush=True)
