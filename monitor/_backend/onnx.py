"""The onnxruntime backend: the session reads and writes the caller's buffers in place."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._format.errors import InputError
from .._format.tensor import Tensor
from .base import Backend, buffer_for, refusing
from .model_file import with_outputs
from .qdq_branch import with_relays

Provider = str | tuple[str, Mapping[str, Any]]

_CPU = "CPUExecutionProvider"
_FATAL_ONLY = 4  # Every error is raised as well as logged.


def open_session(
    path: Path, model: bytes, *, threads: int = 1, providers: Sequence[Provider] = (), optimise: bool = True
) -> Any:
    """A session for `model`, which finds its external weights beside `path`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(f"{path} needs onnxruntime ({error}); run: pip install onnxruntime") from error
    onnxruntime.disable_telemetry_events()

    names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
    _require(names, onnxruntime.get_available_providers(), "is not in this onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.absolute().parent)
    )
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=list(providers) or [_CPU], enable_fallback=0)
    # A provider whose libraries are missing is dropped with only a warning.
    _require(names, session.get_providers(), "did not start")
    session.disable_fallback()
    return session


def _require(names: Sequence[str], usable: Sequence[str], problem: str) -> None:
    for name in names:
        if name not in usable:
            raise InputError(f"the provider {name!r} {problem}; install it, or use one of: {', '.join(usable)}")


class OnnxBackend(Backend):
    def __init__(
        self,
        path: Path,
        model: bytes,
        input: Tensor,
        batch: int,
        tensors: Sequence[Tensor],
        threads: int,
        providers: Sequence[Provider],
    ) -> None:
        frames = np.zeros((batch, *input.shape), input.dtype)
        with refusing(path, "onnxruntime"):
            model, tensors = with_relays(model, tensors)
            model = with_outputs(model, "onnx", tensors)
            distinct = {tensor.name: tensor for tensor in tensors}
            session = open_session(path, model, threads=threads, providers=providers)
            has_channel_axis = len(session.get_inputs()[0].shape) != 3
            feed = frames if has_channel_axis else frames[..., 0]
            samples = dict(zip(distinct, session.run(list(distinct), {input.name: feed}), strict=True))
            buffers = {name: buffer_for(tensor, batch, samples[name]) for name, tensor in distinct.items()}
            self._feed = (input.name, "cpu", 0, feed.dtype.type, feed.shape, feed.ctypes.data)
            self._binding = session.io_binding()
            self._binding.bind_input(*self._feed)
            for name, buffer in buffers.items():
                self._binding.bind_output(name, "cpu", 0, buffer.dtype.type, buffer.shape, buffer.ctypes.data)
            self._session = session
            self._off_cpu = session.get_providers() != [_CPU]
            self._bound = (frames, buffers)  # The binding holds only their addresses.
            self.input = frames[0]
            self.tensors = [buffers[tensor.name].reshape(-1)[: tensor.size] for tensor in tensors]
            self.run()

    def run(self) -> None:
        if self._off_cpu:
            # An input is copied to a device when it is bound, not when the model runs.
            self._binding.bind_input(*self._feed)
        self._session.run_with_iobinding(self._binding)

    def close(self) -> None:
        self._binding = None  # First, as it refers to the session.
        self._session = None
