"""Any solver on one problem, behind one way to run it harder and harder."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lrcheck.bench.timing import Clock
from lrcheck.results import InputError

if TYPE_CHECKING:
    from lrcheck.model.arrays import Array

TOLERANCES = tuple(10.0**-digits for digits in range(1, 15))
BUDGET_GROWTH = 1.5
IDLE_TOLERANCE = 1e-8  # past this, the same answer twice means that the solver has no more to give
SAME = 1e-13  # the relative difference between answers that only rounding parts


class SolverFailure(InputError):
    """A solver gave no answer. The message names it, and says why."""


class OutOfTime(SolverFailure):
    """It was stopped."""


class Knob(Enum):
    BUDGET = auto()
    TOLERANCE = auto()


class Attempt(NamedTuple):
    setting: float | None  # of the knob; None for the solver's own
    weights: Array  # the intercept first
    seconds: float


@dataclass(frozen=True)
class Runner:
    ready: Callable[[float | None], Callable[[], Array]]  # from a setting to a call; only the call is timed
    knob: Knob | None = None
    surroundings: Callable[[], AbstractContextManager[object]] = nullcontext

    def attempt(self, setting: float | None = None, clock: Clock = time.perf_counter) -> Attempt:
        with self.surroundings():
            call = self.ready(setting)
            began = clock()
            weights = call()
            return Attempt(setting, weights, clock() - began)

    def attempts(self, clock: Clock = time.perf_counter) -> Iterator[Attempt]:
        """With a growing budget or a tighter tolerance, until the answer stops changing or the solver fails."""
        previous = None
        for setting in self._settings():
            try:
                attempt = self.attempt(setting, clock)
            except SolverFailure:
                if previous is not None:
                    return
                if self.knob == Knob.BUDGET and setting and setting < 100:  # it may need a few updates to end well
                    continue
                raise
            if previous is not None and np.allclose(attempt.weights, previous, rtol=SAME, atol=0, equal_nan=True):
                if self.knob == Knob.BUDGET and attempt.weights.any():
                    return
                if self.knob == Knob.TOLERANCE and setting and setting < IDLE_TOLERANCE:
                    return
            previous = attempt.weights
            yield attempt

    def _settings(self) -> Iterator[float | None]:
        if self.knob != Knob.BUDGET:
            yield from TOLERANCES if self.knob else [None]
            return
        budget = 1
        while budget < 10**9:
            yield budget
            budget = math.ceil(budget * BUDGET_GROWTH)
