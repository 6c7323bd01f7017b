"""Runs a detector over labelled frames, on a few cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Protocol, TypeVar

from ...data._datasets.frames import Frames
from ...data._messages import progress
from ...monitor._backend.loader import Backend
from .._workers import worker_count


class Worker(Protocol):
    backend: Backend


AnyWorker = TypeVar("AnyWorker", bound=Worker)
Result = TypeVar("Result")


def over_frames(
    frames: Frames,
    rows: Sequence[int],
    task: str,
    hire: Callable[[], AnyWorker],
    work: Callable[[AnyWorker, int, object], Result],
) -> Iterator[Result]:
    """`work(worker, row, frame)` for each row, in order. Each worker runs the model on one thread, as a board does."""
    count = worker_count()
    idle: SimpleQueue[AnyWorker] = SimpleQueue()

    def run(row: int, frame: object) -> Result:
        worker = idle.get()
        try:
            return work(worker, row, frame)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(worker := hire())
            stack.enter_context(closing(worker.backend))
        pool = stack.enter_context(ThreadPoolExecutor(count))
        waiting: deque[Future[Result]] = deque()
        for row, frame in zip(rows, progress(frames.read(rows), task, "frame", len(rows)), strict=True):
            waiting.append(pool.submit(run, row, frame))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
