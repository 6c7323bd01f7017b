"""Fits and calibrates monitors, on a workstation. Needs the `export` extra."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from ._adapt import adapt
    from ._api import export
    from ._calibrate import calibrate

__all__ = ["adapt", "calibrate", "export"]

# Imported on first use, since a plain install lacks what they need and still uses other parts of this package.
_MODULES = {"adapt": "._adapt", "calibrate": "._calibrate", "export": "._api"}


def __getattr__(name: str) -> _typing.Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
