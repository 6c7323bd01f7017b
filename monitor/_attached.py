"""What a classifier and a detector share: plausi runs the model, and a guard watches it."""

from typing import Any, TypeVar

from ._backend.base import Backend
from ._guard import Guard
from ._tracking.health import Health

Self = TypeVar("Self", bound="Attached")


class Attached:
    def __init__(self, backend: Backend, guard: Guard) -> None:
        self._backend, self._guard = backend, guard
        self._monitor, self._log = guard._monitor, guard._log

    @property
    def health(self) -> Health:
        """The condition now. It never waits for a frame, so a watchdog may ask while the model hangs."""
        return self._guard.health

    def close(self) -> None:
        """Writes what is left of the log, and frees the model. A signal handler may call it."""
        self._guard._close(self._backend.close)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
