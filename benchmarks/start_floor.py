"""The least that any numba monitor could take to start: one trivial cached function, and the bare model run once."""

import sys

import numba
import numpy as np
import onnxruntime


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def increment(x: int) -> int:
    return x + 1


increment(1)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 1, 3
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
(image,) = session.get_inputs()
session.run(None, {image.name: np.zeros([side if isinstance(side, int) else 1 for side in image.shape], np.float32)})
print("ready", flush=True)
