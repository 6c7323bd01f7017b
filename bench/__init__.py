"""Evaluates monitors, on a workstation. Needs the `export` extra."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from ._evaluate import evaluate

__all__ = ["evaluate"]

# Imported on first use, since a plain install lacks what they need and still uses other parts of this package.
_MODULES = {"evaluate": "._evaluate"}


def __getattr__(name: str) -> _typing.Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
