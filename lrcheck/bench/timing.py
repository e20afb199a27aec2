"""Clocks: a typical time, and a fixed piece of work to measure times by."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from lrcheck.model.arrays import Array

Clock = Callable[[], float]

FEWEST_CALLS, MOST_CALLS, ENOUGH_SECONDS = 3, 2000, 0.3
PAUSE = 0.2  # seconds, in which other libraries' threads go to sleep


def once(call: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    began = clock()
    call()
    return clock() - began


def typical(measure: Callable[[], float]) -> float:
    """The median of several measurements in seconds."""
    time.sleep(PAUSE)
    times: list[float] = []
    while len(times) < FEWEST_CALLS or (sum(times) < ENOUGH_SECONDS and len(times) < MOST_CALLS):
        times.append(measure())
    return float(np.median(times))


def seconds(call: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    return typical(lambda: once(call, clock))


def in_yardsticks(measure: Callable[[], float]) -> float:
    """A time over that of the yardstick just after it, which cancels most of the machine's speed."""
    return typical(measure) / seconds(_yardstick)


def _yardstick() -> None:
    """Plain NumPy descent, half of it bound by arithmetic and half by the interpreter.

    Every stored ratio depends on it, so it must never change.
    """
    X, y = _yardstick_data()
    for rows, updates in ((len(y), 10), (100, 1000)):
        w = np.zeros(X.shape[1])
        for _ in range(updates):
            w -= (1 / (1 + np.exp(-X[:rows] @ w)) - y[:rows]) @ X[:rows] / rows


@cache
def _yardstick_data() -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return rng.normal(size=(50_000, 20)), 1.0 * (rng.random(50_000) < 0.5)
