"""Runs copies of a model on a few cores. The runtimes let go of the interpreter lock, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle
from typing import Protocol, TypeVar

from ...monitor._backend.base import Backend

_MOST = 4


class Worker(Protocol):
    backend: Backend


AnyWorker = TypeVar("AnyWorker", bound=Worker)
Job = TypeVar("Job")
Result = TypeVar("Result")


def worker_count() -> int:
    """One for each core that this process may use, up to a few."""
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST)


def in_parallel(
    new_worker: Callable[[], AnyWorker], work: Callable[[AnyWorker, Job], Result], jobs: Iterable[Job]
) -> Iterator[Result]:
    """`work(worker, job)` for each job, in order. Each worker runs its model on one thread, as a board does."""
    with ExitStack() as stack:
        workers = []
        for _ in range(worker_count()):
            workers.append(worker := new_worker())
            stack.enter_context(closing(worker.backend))
        threads = stack.enter_context(ThreadPoolExecutor(len(workers)))
        running: deque[Future[Result]] = deque()
        for worker, job in zip(cycle(workers), jobs):
            if len(running) == len(workers):  # the oldest job is this worker's
                yield running.popleft().result()
            running.append(threads.submit(work, worker, job))
        for future in running:
            yield future.result()
