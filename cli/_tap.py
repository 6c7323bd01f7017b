"""Writes a model with its monitor's tensors as further outputs, for a runtime such as TensorRT.

It prints the outputs to pass to a Guard or a Monitor. To export or calibrate, use the original model.

example: plausi tap signs.onnx signs.plausi -o signs-tapped.onnx
"""

import argparse

from ..export._model.tapped import tapped_model
from ..monitor import Monitor
from ..monitor._format.files import require_distinct, require_writable, write_atomically
from . import _arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_model_and_monitor(parser)
    shared.add_output(parser, "MODEL", "the model file to write")


def run(given: argparse.Namespace) -> None:
    require_writable(given.output)
    task = Monitor.load(given.monitor)._task
    contents = task.contents
    weights = (given.model.parent / name for name in contents.model.external)
    require_distinct(given.output, given.model, given.monitor, *weights)
    write_atomically(given.output, tapped_model(given.model, contents))
    print(f"wrote {given.output}; pass these outputs to {task.entry}, in this order:")
    for tensor in contents.tensors:
        index = f", tensor {tensor.slot}" if contents.model.format == "tflite" else ""
        print(f"  {tensor.name}  ({' x '.join(map(str, tensor.shape))} {tensor.dtype}{index})")
