"""Feedback: how a run reports progress and messages to its caller, and how the caller cancels it."""

from __future__ import annotations

import copy
import logging
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from .errors import Cancelled, ThematicaWarning, check_type

Item = TypeVar("Item")
_LOG = logging.getLogger("thematica")


def _warn(message: str) -> None:
    warnings.warn(message, ThematicaWarning, stacklevel=2)


class Feedback:
    """Receives the progress and messages of a run, and can cancel it. Pass it to a function as `feedback`.

    `on_progress` is called with the fraction done, from 0 to 1. `on_info` is called with each log message, and by
    default writes it to the logger "thematica". `on_warning` is called with each warning, and by default issues a
    `ThematicaWarning`. `is_cancelled` is called often; when it returns True, the run raises `Cancelled`.

    The callbacks are only called in the thread that started the run. Worker threads may call the methods.
    """

    def __init__(
        self,
        on_progress: Callable[[float], object] = lambda fraction: None,
        on_info: Callable[[str], object] = _LOG.info,
        on_warning: Callable[[str], object] = _warn,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self._on_progress, self._on_info, self._on_warning = on_progress, on_info, on_warning
        self._is_cancelled = is_cancelled
        self._start, self._span = 0.0, 1.0
        self._quiet = self._running = False
        self._reset()

    def _reset(self) -> None:
        self.warnings: list[str] = []
        self._logged: dict[str, object] = {}
        self._starting_thread = threading.get_ident()
        self._stopped = threading.Event()
        self._undelivered: deque[tuple[Callable[[str], object], str]] = deque()

    def part(self, start: float, end: float) -> Feedback:
        """The feedback for one step. Its progress from 0 to 1 is reported as `start` to `end` of this feedback."""
        step = copy.copy(self)
        step._start, step._span = self._start + start * self._span, (end - start) * self._span
        return step

    def parts(self, weights: Sequence[float]) -> list[Feedback]:
        """The feedback for each of several steps. Each gets a part of the progress in proportion to its weight."""
        ends = (np.cumsum([0.0, *weights]) / sum(weights)).tolist()
        return [self.part(start, end) for start, end in zip(ends, ends[1:])]

    def quiet(self) -> Feedback:
        """The same feedback without messages, for trial runs such as a validation fold."""
        trial = copy.copy(self)
        trial._quiet = True
        return trial

    def progress(self, fraction: float) -> None:
        """Report the fraction done, and raise `Cancelled` if the run should stop."""
        if self._in_starting_thread():
            self._on_progress(self._start + fraction * self._span)
        self.check()

    def try_progress(self, fraction: float, *_: object) -> bool:
        """A progress callback for GDAL, which cannot pass on exceptions. Returns False if the run should stop."""
        try:
            self.progress(fraction)
        except Cancelled:
            return False
        return True

    def check(self) -> None:
        """Raise `Cancelled` if the run should stop. Long loops call this or `progress` often."""
        self._deliver()
        if self._in_starting_thread() and self._is_cancelled():
            self._stopped.set()
        if self._stopped.is_set():
            raise Cancelled

    def info(self, message: str) -> None:
        if not self._quiet:
            self._undelivered.append((self._on_info, message))
            self._deliver()

    def info_once(self, message: str) -> None:
        """Log a message, unless this method has already logged it in this run."""
        mark = object()
        if not self._quiet and self._logged.setdefault(message, mark) is mark:  # atomic among threads
            self.info(message)

    def warn(self, message: str) -> None:
        """Give a warning, unless it was already given in this run."""
        if not self._quiet and message not in self.warnings:
            self.warnings.append(message)
            self._undelivered.append((self._on_warning, message))
            self._deliver()

    def _in_starting_thread(self) -> bool:
        return threading.get_ident() == self._starting_thread

    def _deliver(self) -> None:
        while self._undelivered and self._in_starting_thread():
            callback, message = self._undelivered.popleft()
            callback(message)


def cancellable(items: Iterable[Item], feedback: Feedback | None, every: int = 1024) -> Iterator[Item]:
    """Yield the items, and check for cancellation once per `every` items."""
    for done, item in enumerate(items):
        if feedback and done % every == 0:
            feedback.check()
        yield item


@contextmanager
def running(feedback: Feedback | None) -> Iterator[Feedback]:
    """Start a run. Every public function uses this; one that is called by another continues the caller's run."""
    feedback = Feedback() if feedback is None else feedback
    check_type(feedback, Feedback, "feedback")
    if not feedback._running:
        feedback = copy.copy(feedback)
        feedback._running = True
        feedback._reset()
    # The calling program may have set numpy to raise errors, but underflow is normal in probabilities.
    with np.errstate(all="ignore"):
        yield feedback
