"""The race to equal accuracy: each solver is timed at the loosest setting that gets it there."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

import lrcheck
from lrcheck.bench import answers, peers, timing
from lrcheck.bench.problems import Spec
from lrcheck.bench.runners import Knob, Runner

if TYPE_CHECKING:
    from lrcheck.bench.entrants import Entrant
    from lrcheck.model.arrays import Array

ACCURACIES = (1e-6, 1e-3)  # of each weight times its column's standard deviation
PATIENCE = 3  # a solver is dropped once it takes this many times as long as the best peer, and is still not accurate
LEAST_PATIENCE = 0.5  # seconds
OURS = "lrcheck"

Times = dict[str, list[float]]  # for each solver, its seconds to each accuracy; infinite if it does not get there


class Race:
    def __init__(self, name: str) -> None:
        self.X, self.y, self.model = Spec.named(name).build()

    @cached_property
    def truth(self) -> answers.Truth:
        if "multiclass" in self.model:
            return answers.of_softmax(self.X, self.y)
        if "l1" in self.model:
            return answers.under_l1(self.X, self.y, self.model["l1"], self.fit().weights)
        return answers.of_two_classes(self.X, self.y)

    def fit(self) -> lrcheck.Fit:
        return lrcheck.fit(self.X, self.y, **self.model)

    def require_accurate(self, fit: lrcheck.Fit) -> None:
        error = self.truth.error(fit.weights)
        if not (fit.converged and error <= min(ACCURACIES)):
            raise AssertionError(f"wrong answer: {f'off by {error:.2g}' if fit.converged else fit.message}")

    def run(
        self, entrants: Mapping[str, Entrant], accuracies: Sequence[float], clock: timing.Clock = time.perf_counter
    ) -> Times:
        """lrcheck runs at its default, with its checks and its proof, whatever the accuracy."""
        with warnings.catch_warnings(action="ignore"):
            self.require_accurate(self.fit())
        with threadpool_limits(None if clock is time.perf_counter else 1):
            times = {OURS: [timing.seconds(self.fit, clock)] * len(accuracies)}
        runners = {
            name: self._peer(peer) for name, peer in peers.peers(**self.model).items() if peers.is_installed(name)
        }
        classes = int(self.y.max()) + 1 if "multiclass" in self.model else None
        runners |= {name: each.runner(self.X, self.y, classes=classes) for name, each in entrants.items()}
        best = math.inf
        with warnings.catch_warnings(action="ignore"):
            for name, runner in runners.items():
                settings = self._loosest(runner, accuracies, max(PATIENCE * best, LEAST_PATIENCE), clock)
                taken = {setting: _seconds(runner, setting, clock) for setting in set(settings.values())}
                times[name] = [taken[settings[each]] if each in settings else math.inf for each in accuracies]
                best = min(best, max(times[name]))
        return times

    def _peer(self, peer: peers.Peer) -> Runner:
        def ready(tol: Any) -> partial[Array]:
            return partial(peer, self.X, self.y, tol)

        return Runner(ready, Knob.TOLERANCE)

    def _loosest(
        self, runner: Runner, accuracies: Sequence[float], patience: float, clock: timing.Clock
    ) -> dict[float, float | None]:
        """For each accuracy that the solver reaches, the first setting at which it does."""
        settings: dict[float, float | None] = {}
        for number, attempt in enumerate(runner.attempts(clock)):
            error = self.truth.error(attempt.weights)
            settings = {each: attempt.setting for each in accuracies if error <= each} | settings
            is_late = number > 0 and attempt.seconds > patience  # a first call may load or compile the solver
            if len(settings) == len(accuracies) or is_late:
                break
        return settings


def _seconds(runner: Runner, setting: float | None, clock: timing.Clock) -> float:
    """With the better of one thread and all."""
    times = []
    for threads in (1, None) if clock is time.perf_counter else (1,):
        with threadpool_limits(threads):
            times.append(timing.typical(lambda: runner.attempt(setting, clock).seconds))
    return min(times)
