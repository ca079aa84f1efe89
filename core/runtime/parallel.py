"""Running tasks on all CPU cores.

This uses threads: numpy and GDAL release the GIL, and a new process would start another QGIS.
"""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

import numpy as np

from .feedback import Feedback

Result = TypeVar("Result")
POLL_SECONDS = 0.05


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def slices(count: int, step: int) -> list[slice]:
    """Divide `count` items into consecutive slices of at most `step` items."""
    return [slice(start, start + step) for start in range(0, count, step)]


def equal_slices(count: int, maximum: int, multiple: int = 1) -> list[slice]:
    """The fewest slices of about `maximum` items at most. They have about the same size, a multiple of `multiple`."""
    parts = math.ceil(count / maximum) or 1
    return slices(count, math.ceil(count / parts / multiple) * multiple or 1)


def run_tasks(
    tasks: Iterable[Callable[[], Result]], count: int, feedback: Feedback, threads: int | None = None
) -> Generator[Result, None, None]:
    """Yield the results of `count` tasks in order, and report progress. Only a few results are in memory at a time.

    A long task should call `feedback.check()` regularly, so that it can be cancelled.
    """
    threads = threads or core_count()
    waiting = iter(tasks)
    with ThreadPoolExecutor(threads, thread_name_prefix="thematica") as pool:
        pending: deque[Future[Result]] = deque()
        try:
            pending.extend(pool.submit(_run, task) for task in islice(waiting, 2 * threads))
            for done in range(1, count + 1):
                result = result_of(pending[0], feedback)
                pending.popleft()
                pending.extend(pool.submit(_run, task) for task in islice(waiting, 1))
                feedback.progress(done / count)
                yield result
        finally:
            for future in pending:
                future.cancel()


def run_abandonable(task: Callable[[], Result], feedback: Feedback) -> Result:
    """For a long library call that cannot be stopped. After cancelling, it ends by itself, so it must use no file."""
    return result_of(started(task), feedback)


def started(task: Callable[[], Result]) -> Future[Result]:
    """Start a task in a thread of its own, which nothing waits for."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="thematica")
    future = pool.submit(_run, task)
    pool.shutdown(wait=False)
    return future


def result_of(future: Future[Result], feedback: Feedback) -> Result:
    """Wait for a task, unless the run is cancelled."""
    while not wait([future], POLL_SECONDS).done:
        feedback.check()
    return future.result()


def _run(task: Callable[[], Result]) -> Result:
    with np.errstate(all="ignore"):
        return task()
