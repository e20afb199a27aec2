"""`benchmark_suite`: any solver under asv, on the problems of the race."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import lrcheck
from lrcheck.bench import answers, timing
from lrcheck.bench.problems import HEADLINE, Spec
from lrcheck.bench.runners import Runner
from lrcheck.results import InputError

if TYPE_CHECKING:
    from lrcheck.bench.entrants import Entrant
    from lrcheck.model.arrays import Array

ERROR_FLOOR = 1e-6  # so that rounding is no regression
YARDSTICKS = "yardsticks"

# asv drops a benchmark's history when its source changes, unless it has a version.
SETTINGS = {"version": "1", "timeout": 300, "rounds": 2, "repeat": (3, 10, 2.0), "sample_time": 0.02}


def titled(title: str, unit: str | None = None) -> Callable[[Any], Any]:
    """What the dashboard calls a benchmark, and what its numbers count."""

    def decorate(benchmark: Any) -> Any:
        benchmark.pretty_name = title
        if unit:
            benchmark.unit = unit
        return benchmark

    return decorate


def tracked(suite: type) -> type:
    """Give an asv class a version, and for each of its times the same in yardsticks."""
    for name, value in SETTINGS.items():
        setattr(suite, name, getattr(suite, name, value))
    for name, benchmark in list(vars(suite).items()):
        if name.startswith("time_"):
            setattr(suite, f"track_{name.removeprefix('time_')}_{YARDSTICKS}", _in_yardsticks(benchmark))
    return suite


def _in_yardsticks(benchmark: Any) -> Any:
    @titled(f"{benchmark.pretty_name}, in {YARDSTICKS}", YARDSTICKS)
    def track(self: Any, *params: Any) -> float:
        def measure() -> float:
            if renew := getattr(self, "renew", None):
                renew()
            return timing.once(lambda: benchmark(self, *params))

        return timing.in_yardsticks(measure)

    return track


class _NamedByItsVariable(type):
    """asv names a benchmark after its class, and would take two suites of one name for the same."""

    _variables: dict[str, Any]  # of the module that made it

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return next((name for name, value in cls._variables.items() if value is cls), cls.__qualname__)


def benchmark_suite(
    solver: Any,
    *,
    problems: str | Iterable[str] = HEADLINE,
    l2: float = 0.0,
    fit_tol: float = 1e-5,
    name: str | None = None,
    **layout: str | bool,
) -> type:
    """An asv class that tracks a solver's time, peak memory and accuracy, and fails on a wrong answer.

    `solver` is a function of (X, y) or an estimator, called as `check` calls it, or the name of one of our methods.
    An answer is wrong if its loss is more than `fit_tol` a row above the optimum's, under the ridge `l2`.
    """
    chosen = [problems] if isinstance(problems, str) else list(problems)
    if not chosen or any(spec.classes or spec.l1_share for spec in map(Spec.named, chosen)):
        raise InputError(f"problems must name some problems of two classes without L1, such as {HEADLINE[0]!r}.")
    entrant = None if isinstance(solver, str) and not layout else _entrant(solver, name, l2, fit_tol, layout)
    title = entrant.name if entrant else name or solver

    variables = sys._getframe(1).f_globals

    @lru_cache(maxsize=1)  # asv sets up again before each call that it times
    def prepared(problem: str) -> tuple[Runner, answers.Truth]:
        X, y, _ = Spec.named(problem).build()
        truth = answers.of_two_classes(X, y, l2)
        if entrant:
            return entrant.runner(X, y), truth
        return Runner(lambda _: lambda: lrcheck.fit(X, y, solver, l2=l2).weights), truth

    @tracked
    class Suite(metaclass=_NamedByItsVariable):
        __qualname__, _variables = f"Suite_{re.sub('[^A-Za-z0-9]', '_', title)}", variables
        params, param_names, number = tuple(chosen), ("problem",), 1

        def setup(self, problem: str) -> None:
            self.runner, self.truth = prepared(problem)
            self.renew()

        def renew(self) -> None:
            """Fresh arguments, made outside the timed call."""
            self.calls = []  # the old ones go first, or both would count in the peak memory
            with self.runner.surroundings():
                self.calls.append(self.runner.ready(None))

        def solve(self, problem: str) -> Array:
            if not self.calls:
                self.renew()
            weights: Array = self.calls.pop()()
            if not (excess := self.truth.excess(weights)) <= fit_tol:
                hint = entrant.hint(l2, False, Spec.named(problem).rows) if entrant else ""
                raise AssertionError(
                    f"wrong answer: on {problem}, {title} ends {excess:.2g} a row above the optimal loss, and "
                    f"fit_tol is {fit_tol:g}. {hint}".strip()
                )
            return weights

        @titled(f"{title}: time")
        def time_fit(self, problem: str) -> None:
            self.solve(problem)

        @titled(f"{title}: peak memory")
        def peakmem_fit(self, problem: str) -> None:
            self.solve(problem)

        @titled(f"{title}: error", "weight x standard deviation")
        def track_error(self, problem: str) -> float:
            return max(self.truth.error(self.solve(problem)), ERROR_FLOOR)

    return Suite


def _entrant(solver: Any, name: str | None, l2: float, fit_tol: float, layout: dict[str, Any]) -> Entrant:
    from lrcheck.bench.contest import name_of
    from lrcheck.bench.entrants import Entrant, as_layout
    from lrcheck.model.inputs import require_number

    require_number("l2", l2, zero=True)
    require_number("fit_tol", fit_tol)
    return Entrant(name or name_of(solver), solver, as_layout(layout))
