"""Share the blocks of a pass among the threads that the caller allows BLAS, while BLAS itself is held to one.

BLAS would share only the products, and leave all that lies between them to one core. How the work is cut never
depends on the number of threads, so neither does the answer.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

MOST_THREADS = 8  # more would only queue for the interpreter
FEWEST_BLOCKS = 6  # with fewer, waking the helpers costs more than they save

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class _Blas:
    """Its number of threads belongs to the process, so the first caller lowers it and the last restores it."""

    def __init__(self) -> None:
        self.callers, self.threads = 0, 1
        self._lock, self._limit = threading.Lock(), ExitStack()

    @contextmanager
    def held_to_one(self) -> Iterator[None]:
        with self._lock:
            if not self.callers:
                allowed = [pool.num_threads for pool in _pools().lib_controllers] or [1]
                self.threads = min(allowed)
                if max(allowed) > 1:
                    self._limit.enter_context(_pools().limit(limits=1))
            self.callers += 1
        try:
            yield
        finally:
            with self._lock:
                self.callers -= 1
                if not self.callers:
                    self._limit.close()


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas, _local = _Blas(), threading.local()


@contextmanager
def sharing() -> Iterator[ThreadPoolExecutor]:
    """Around several passes, this keeps the helpers alive, and BLAS's own threads from waking to compete."""
    if helpers := getattr(_local, "helpers", None):
        yield helpers
        return
    with _blas.held_to_one(), ThreadPoolExecutor(MOST_THREADS - 1, "lrcheck") as helpers:
        _local.helpers = helpers
        try:
            yield helpers
        finally:
            _local.helpers = None


def mapped(function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """Each thread takes the next item when it is free, so a core that is busy elsewhere holds up little."""
    if len(items) < FEWEST_BLOCKS:
        return [function(item) for item in items]
    answers: dict[int, Answer] = {}
    waiting, errors = list(reversed(range(len(items)))), np.geterr()

    def work() -> None:
        with np.errstate(**errors):
            while True:
                try:
                    place = waiting.pop()
                except IndexError:
                    return
                answers[place] = function(items[place])

    with sharing() as helpers:
        threads = min(_blas.threads // _blas.callers, MOST_THREADS, len(items) // 2)  # parallel callers divide them
        jobs = []
        try:
            with suppress(RuntimeError):  # no thread can start, as when the main thread has ended
                for _ in range(threads - 1):
                    jobs.append(helpers.submit(work))
            work()
        finally:
            waiting.clear()
            for job in jobs:
                if not job.cancel():
                    job.result()
    return [answers[place] for place in range(len(items))]
