"""Opens a model in its runtime, with its taps added in memory."""

from collections.abc import Sequence
from pathlib import Path

from .._format.errors import InputError
from .._format.tensor import Tensor
from .base import Backend
from .model_file import model_format
from .onnx import OnnxBackend, Provider
from .tflite import TfliteBackend

__all__ = ["Backend", "Provider", "open_backend"]


def open_backend(
    path: str | Path,
    input: Tensor,
    batch: int,
    tensors: Sequence[Tensor],
    *,
    threads: int = 1,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
) -> Backend:
    """Loads the model and runs it once, so that whatever can fail at load does.

    A model with a fixed `batch` gets the frame first and zeros after it. `providers` are onnxruntime's, by name or as
    (name, options). `delegates` are TFLite's: the paths of their libraries, or what `load_delegate` returned.
    """
    path = Path(path)
    format = model_format(path)
    if threads < 1:
        raise InputError(f"threads is {threads}; give 1 or more")
    if not input.size:
        raise InputError(f"{path} leaves the image's size free; give a height and a width")
    if isinstance(providers, str) or isinstance(delegates, str | Path):
        raise InputError("providers and delegates are lists; put the name in brackets")
    if format == "onnx" and delegates:
        raise InputError(f"{path} is an ONNX model, which takes no delegates; give providers instead")
    if format == "tflite" and providers:
        raise InputError(f"{path} is a TFLite model, which takes no providers; give delegates instead")
    model = path.read_bytes()
    if format == "onnx":
        return OnnxBackend(path, model, input, batch, tensors, threads, providers or ())
    return TfliteBackend(path, model, input, batch, tensors, threads, delegates or ())
