"""The onnxruntime backend: the session reads and writes the caller's buffers in place."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.errors import InputError
from .._format.tensor import Tensor
from .._jit.arena import aligned
from .base import Backend, buffers_for, fed_shape, import_runtime, refusing
from .held import held_input
from .model_file import ModelFile, with_outputs
from .protobuf import fields
from .qdq_branch import with_branches

Provider = str | tuple[str, Mapping[str, Any]]

_CPU = "CPUExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_FATAL_ONLY = 4  # Every error is raised as well as logged.
_PREFIX_OPTION, _PREFIX_VARIABLE = "trt_engine_cache_prefix", "ORT_TENSORRT_CACHE_PREFIX"
_ENVIRONMENT = threading.Lock()
_WEIGHT_FILE_KEY = re.compile(rb"\x0a\x08location(?=\x12)")  # in a tensor's `external_data`, before the file's name


def parse_provider(text: str) -> tuple[str, dict[str, str]]:
    """Turns `NAME` or `NAME:key=value,key=value` into onnxruntime's name and options."""
    name, colon, listed = (part.strip() for part in text.partition(":"))
    options: dict[str, str] = {}
    for item in listed.split(",") if colon else ():
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise InputError(f"the provider {text!r} has the option {item!r}; write NAME:key=value,key=value")
        if key in options:
            raise InputError(f"the provider {text!r} has the option {key!r} twice; give it once")
        options[key] = value
    return name, options


def open_session(
    path: Path,
    model: bytes,
    *,
    threads: int = 1,
    providers: Sequence[Provider] = (),
    optimise: bool = True,
    profile: Path | None = None,
) -> Any:
    """A session for `model`, which finds its external weights beside `path`. `profile` is a folder to profile into."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.
    if not (onnxruntime := import_runtime("onnxruntime")):
        raise InputError(
            f"{path} needs onnxruntime; run: pip install onnxruntime, or on a Jetson install NVIDIA's build"
        )
    onnxruntime.disable_telemetry_events()

    names = _names(providers)
    _require(names, onnxruntime.get_available_providers(), "is not in this onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.absolute().parent)
    )
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile / "profile")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # In this order a Shape runs as soon as it can, so the trace's Shape nodes keep no tensor alive.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    knows_folder = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 21)
    with nullcontext(model) if knows_folder else _beside_weights(path, model) as source:
        session = onnxruntime.InferenceSession(source, options, providers=list(providers) or [_CPU], enable_fallback=0)
    # A provider whose libraries are missing is dropped with only a warning.
    _require(names, session.get_providers(), "did not start")
    session.disable_fallback()
    return session


def dtype_of(argument: Any) -> str:
    """The NumPy name for a session's input or output. What is no tensor keeps onnxruntime's name, with brackets."""
    name = argument.type[len("tensor(") : -1] if argument.type.startswith("tensor(") else argument.type
    return str({"float": "float32", "double": "float64"}.get(name, name))


def blank_feed(path: Path, session: Any, input: Tensor, batch: int) -> dict[str, NDArray[Any]]:
    """All that the session takes: images of zeros, and the held inputs."""
    return {
        item.name: np.zeros(fed_shape(input, batch, item.shape), input.dtype)
        if item.name == input.name
        else held_input(path, input, batch, item.name, item.shape, dtype_of(item))
        for item in session.get_inputs()
    }


def _names(providers: Sequence[Provider]) -> list[str]:
    return [provider if isinstance(provider, str) else provider[0] for provider in providers]


def _require(names: Sequence[str], usable: Sequence[str], problem: str) -> None:
    for name in names:
        if name not in usable:
            raise InputError(f"the provider {name!r} {problem}; install it, or use one of: {', '.join(usable)}")


@contextmanager
def _temporary_folder(purpose: str) -> Iterator[Path]:
    from tempfile import TemporaryDirectory  # which most starts do not need

    try:
        with TemporaryDirectory(prefix="plausi-") as name:
            yield Path(name)
    except OSError as error:
        raise InputError(
            f"cannot {purpose}: {error.strerror}; set TMPDIR to a folder that can be written and has room"
        ) from error


def _require_nodes(session: Any, provider: str, path: Path) -> None:
    """Ends the profile of a session that has run. Only the profile names each node's provider in every release."""
    events = json.loads(Path(session.end_profiling()).read_bytes().decode(errors="replace"), strict=False)
    if not any(event.get("args", {}).get("provider") == provider for event in events):
        raise InputError(
            f"the provider {provider!r} takes no node of {path}, so the model would run without it: "
            "check the provider's options and libraries, or leave it out"
        )


@contextmanager
def _private_weights(file: ModelFile) -> Iterator[Path]:
    """The path beside which the session is to find the weights.

    onnxruntime maps weight files, so a later write to one would change the running model. It gets copies, which have
    no name left once it has loaded them.
    """
    if not file.weights:
        yield file.path
        return
    with _temporary_folder(f"make a private copy of the weights of {file.path}") as folder:
        for name, data in file.weights.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        yield folder / file.path.name


@contextmanager
def _beside_weights(path: Path, model: bytes) -> Iterator[bytes | str]:
    """What onnxruntime 1.20 can load. It finds external weights only beside a file, so it gets one, and links."""
    named: set[str] = set()
    for key in _WEIGHT_FILE_KEY.finditer(model):
        _, name = next(fields(model, slice(key.end(), len(model))))
        named.update(PurePath(os.fsdecode(model[name])).parts[:1])
    if not named:
        yield model
        return
    with _temporary_folder(f"load the weights of {path}") as folder:
        (folder / path.name).write_bytes(model)
        for entry in path.absolute().parent.iterdir():
            if entry.name in named:
                (folder / entry.name).symlink_to(entry)
        yield str(folder / path.name)


@contextmanager
def _own_engine_cache(providers: Sequence[Provider], file: ModelFile, tapped: bytes) -> Iterator[Sequence[Provider]]:
    """The providers for a session that starts inside this block, with the model's digest in the name of its engines.

    TensorRT names a cached engine after the graph and not its weights, so it would run an older model's engine.
    """
    if _TENSORRT not in (names := _names(providers)):
        yield providers
        return
    key = f"{file.digest().hex()[:16]}_{hashlib.sha256(tapped).hexdigest()[:8]}"
    at = names.index(_TENSORRT)
    if not isinstance(provider := providers[at], str) and (options := provider[1]):
        keyed = _TENSORRT, {**options, _PREFIX_OPTION: options.get(_PREFIX_OPTION, "") + key}
        yield [*providers[:at], keyed, *providers[at + 1 :]]
        return
    # With no options it reads all its settings from the environment. One option would make it ignore them.
    with _ENVIRONMENT:
        before = os.environ.get(_PREFIX_VARIABLE)
        os.environ[_PREFIX_VARIABLE] = (before or "") + key
        try:
            yield providers
        finally:
            if before is None:
                del os.environ[_PREFIX_VARIABLE]
            else:
                os.environ[_PREFIX_VARIABLE] = before


def _widened(array: NDArray[Any], count: int) -> tuple[int, ...]:
    """The shape for `count` crops, from the array for one. A Squeeze may have taken its batch axis away."""
    return array.shape if count == 1 else (count, *array.shape[array.shape[:1] == (1,) :])


class OnnxBackend(Backend):
    """Each number of crops has its own binding to the same buffers, so that no frame has to bind outputs."""

    def __init__(
        self,
        file: ModelFile,
        input: Tensor,
        batch: int,
        most: int,
        tensors: Sequence[Tensor],
        threads: int,
        providers: Sequence[Provider],
    ) -> None:
        with refusing(file.path, "onnxruntime"):
            model, tensors = with_branches(file.data, tensors)
            model = with_outputs(model, "onnx", tensors)
            distinct = {tensor.name: tensor for tensor in tensors}
            # Those after it are there for what it leaves, which may be nothing.
            preferred = next((name for name in _names(providers) if name != _CPU), None)
            with _temporary_folder("check the provider") if preferred else nullcontext() as profile:
                with _private_weights(file) as path, _own_engine_cache(providers, file, model) as keyed:
                    session = open_session(path, model, threads=threads, providers=keyed, profile=profile)
                held = blank_feed(file.path, session, input, batch)
                samples = dict(zip(distinct, session.run(list(distinct), held), strict=True))
                if preferred:
                    _require_nodes(session, preferred, file.path)
            feed = held.pop(input.name)
            declared = next(item.shape for item in session.get_inputs() if item.name == input.name)
            free = batch == len(feed) == 1 and not isinstance(next(iter(declared), None), int) and not held
            rows = most if free else batch
            buffers = {name: buffers_for(tensor, batch, samples[name], rows) for name, tensor in distinct.items()}
            self.inputs = aligned(rows * input.size, input.dtype).reshape(rows, *input.shape)
            self.batches = [buffers[tensor.name][0] for tensor in tensors]
            self.input, self.tensors = self.inputs[0], [buffers[tensor.name][1] for tensor in tensors]

            def bound(count: int) -> tuple[Any, ...]:
                binding = session.io_binding()
                fed = input.name, "cpu", 0, feed.dtype.type, _widened(feed, count), self.inputs.ctypes.data
                binding.bind_input(*fed)
                for name, value in held.items():
                    binding.bind_input(name, "cpu", 0, value.dtype.type, value.shape, value.ctypes.data)
                for name, (buffer, _) in buffers.items():
                    if distinct[name].varies:
                        binding.bind_output(name, "cpu")
                    else:
                        shape = _widened(samples[name], count)
                        binding.bind_output(name, "cpu", 0, buffer.dtype.type, shape, buffer.ctypes.data)
                return binding, fed

            self._session = session
            self._bindings: Any = [bound(count) for count in range(1, rows + 1)] if free else [bound(1)] * rows
            self._off_cpu = session.get_providers() != [_CPU]
            self.prepares_each_shape = self._off_cpu and free
            self._varying = [(at, t.name, list(distinct).index(t.name)) for at, t in enumerate(tensors) if t.varies]
            self._bound = self.inputs, buffers, held  # The bindings hold only their addresses.
            self.run()

    def run(self, count: int = 1) -> None:
        binding, fed = self._bindings[count - 1]
        if self._off_cpu:
            # An input is copied to a device when it is bound, not when the model runs.
            binding.bind_input(*fed)
        if self._varying:
            self._run_varying(binding)
        else:
            self._session.run_with_iobinding(binding)

    def _run_varying(self, binding: Any) -> None:
        for _, name, _ in self._varying:
            binding.bind_output(name, "cpu")  # Or the run would have to fill the shape of the run before.
        self._session.run_with_iobinding(binding)
        outputs = binding.get_outputs()
        for at, _, output in self._varying:
            self.tensors[at] = outputs[output].numpy().flatten()

    def close(self) -> None:
        self._bindings = None  # First, as they refer to the session.
        self._session = None
