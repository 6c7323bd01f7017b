"""Runs numba in a process of its own, which ends when it has been idle for a moment.

So a node never holds numba's memory, and the node's own settings for numba change no kernel.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import IO, cast

from .._format.errors import InputError

_START = "import sys; sys.path[:] = sys.argv[2:]; __import__(sys.argv[1], fromlist=['serve']).serve()"


def has_numba() -> bool:
    try:
        found = find_spec("numba")
    except ImportError:
        return False
    # A cache folder of that name passes for a package, but has no origin. A frozen program has no Python to start.
    return bool(found and found.origin) and not getattr(sys, "frozen", False)


class _Compiler:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def ask(self, request: tuple[str, str]) -> bytes | str:
        """Gives the sealed code, or what went wrong."""
        with self._lock:
            for _ in range(2):  # it may end just as the request comes
                try:
                    return self._exchange(request)
                except (OSError, EOFError, pickle.UnpicklingError) as error:
                    cause = f"its process could not start or was ended: {error}"
                    self.stop()
                except BaseException:  # after an interrupt, its answer would meet the next request
                    self.stop()
                    raise
            return cause

    def _exchange(self, request: tuple[str, str]) -> bytes | str:
        if self._child is None or self._child.poll() is not None:
            self.stop()
            # numba would optimise for this very processor. `kernel/compile.py` does it for the target instead.
            environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, f"{__package__}.kernel.compile", *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment | {"NUMBA_OPT": "0", "NUMBA_DISABLE_INTEL_SVML": "1"},
                start_new_session=True,  # Ctrl-C is for the parent
            )
        requests, answers = cast(tuple[IO[bytes], IO[bytes]], (self._child.stdin, self._child.stdout))
        pickle.dump(request, requests)
        requests.flush()
        answer: bytes | str = pickle.load(answers)
        return answer

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()

    def forked(self) -> None:
        """Lets go of the parent's compiler, which runs on. Pipes that one of its threads was using must stay open."""
        if not self._lock.locked():
            self.stop()
        self._lock, self._child = threading.Lock(), None


_compiler = _Compiler()
atexit.register(_compiler.stop)
os.register_at_fork(after_in_child=_compiler.forked)


def compiled(name: str, target: str) -> bytes:
    """Gives the file for a step. Raises InputError if it cannot be compiled."""
    if isinstance(answer := _compiler.ask((name, target)), str):
        raise InputError(f"numba cannot compile {name} ({answer}): check the memory, or reinstall numba")
    return answer
