"""One problem of `compare`, on which each solver is run, timed and judged."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from lrcheck.bench.runners import Knob, Runner, SolverFailure
from lrcheck.fitting import Fit, judge, run_method
from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_choice
from lrcheck.model.problem import Problem, make_problem
from lrcheck.reference.optimum import Optimum
from lrcheck.results import InputError
from lrcheck.solvers.registry import METHODS
from lrcheck.solvers.run import SolverRun, Status, Unsupported, progress

if TYPE_CHECKING:
    from lrcheck.bench.entrants import Entrant

QUICK_SECONDS, QUICK_RUNS = 0.02, 3  # a shorter run is mostly noise, so it is timed by the best of several
LEAST_CURVE_SECONDS, MOST_CURVE_SECONDS = 0.3, 60.0
CURVE_COST = 4  # in runs at the solver's own settings

Answer = TypeVar("Answer")


class Finish(NamedTuple):
    fit: Fit
    seconds: float
    ran_out: bool = False


class Progress(NamedTuple):
    setting: float | None  # the budget or the tolerance
    seconds: float
    loss: float


def named_solvers(methods: Any, layout: Mapping[str, Any] | None) -> list[tuple[str, str | Entrant]]:
    """Each solver under a name of its own, and either as one of our methods or as an entrant."""
    if isinstance(methods, Mapping):
        given = [(str(name), solver) for name, solver in methods.items()]
    else:
        is_one = isinstance(methods, str) or hasattr(methods, "fit") or not np.iterable(methods)
        solvers = METHODS if methods is None else [methods] if is_one else methods
        given = [(name_of(solver), solver) for solver in solvers]
    if not given:
        raise InputError(f"methods is empty; choose from {', '.join(METHODS)}, or pass a solver of your own.")
    named, uses = [], Counter[str]()
    for name, solver in given:
        uses[name] += 1
        name += f" ({uses[name]})" if uses[name] > 1 else ""
        named.append((name, checked_solver(name, solver, layout)))
    return named


def name_of(solver: Any) -> str:
    solver = getattr(solver, "func", solver)  # of a partial
    for name in (solver, getattr(solver, "__name__", None), getattr(solver, "name", None)):
        if isinstance(name, str):
            return name
    return type(solver).__name__


def checked_solver(name: str, solver: Any, layout: Mapping[str, Any] | None) -> str | Entrant:
    if isinstance(solver, str):
        require_choice("method", solver, METHODS)
        return solver
    from lrcheck.bench.entrants import Entrant, as_layout  # only other people's code needs the checker

    return replace(solver, name=name) if isinstance(solver, Entrant) else Entrant(name, solver, as_layout(layout))


@dataclass(frozen=True, eq=False)
class Contest:
    problem: Problem
    best: Optimum
    solvers: Mapping[str, str | Entrant]
    sample_weight: Array | None  # without the class weights, which are the solver's own business
    tol: float | None
    max_iter: int | None
    seconds: float  # allowed for each solver

    def finish(self, name: str) -> Finish:
        """The solver's run at its own settings."""
        solver = self.solvers[name]
        return self._finish_method(solver) if isinstance(solver, str) else self._finish_entrant(solver)

    def curve(self, name: str, own_seconds: float) -> list[Progress]:
        progress.info("running %s with growing budgets", name)
        solver, curve = self.solvers[name], list[Progress]()
        left = min(max(CURVE_COST * own_seconds, LEAST_CURVE_SECONDS), self.seconds, MOST_CURVE_SECONDS)
        with suppress(SolverFailure, Unsupported):
            runner = self._method_runner(solver) if isinstance(solver, str) else self._entrant_runner(solver)
            for attempt in runner.attempts() if runner.knob else ():
                _, seconds = _quickest(attempt[1:], lambda: runner.attempt(attempt.setting)[1:])  # noqa: B023
                loss = float(self.problem.objective.loss(self._own_form(attempt.weights))) / self.problem.divisor
                curve.append(Progress(attempt.setting, seconds, loss))
                if (left := left - seconds) < seconds:
                    break
        return curve

    def _finish_method(self, method: str) -> Finish:
        # A first call loads the method's library, which is no part of its time.
        tiny = make_problem([[0.0], [0.0], [1.0], [1.0]], [0, 1, 0, 1], multiclass=self.problem.multiclass)
        run_method(tiny, method, None, None, 1, {})

        def timed() -> tuple[SolverRun, float]:
            began = time.perf_counter()
            return self._run(method, self.max_iter), time.perf_counter() - began

        run, seconds = _quickest(timed(), timed)
        return Finish(judge(self.problem, method, run, self.best), seconds, run.claim == Status.OUT_OF_TIME)

    def _run(self, method: str, max_iter: Any) -> SolverRun:
        return run_method(self.problem, method, None, self.tol, max_iter, {}, time.monotonic() + self.seconds)[0]

    def _method_runner(self, method: str) -> Runner:
        def ready(budget: float | None) -> Callable[[], Array]:
            return lambda: self.problem.shown(self._run(method, budget).w)

        return Runner(ready, Knob.BUDGET)

    def _finish_entrant(self, entrant: Entrant) -> Finish:
        runner = self._entrant_runner(entrant)
        weights, seconds = _quickest(runner.attempt()[1:], lambda: runner.attempt()[1:])
        w = self._own_form(weights)
        run = SolverRun(w, Status.CONVERGED, 0, 0, 0, [float(self.problem.objective.loss(w))])
        fit = judge(self.problem, entrant.name, run, self.best)
        if self.best.status == Status.CONVERGED:
            fit = replace(fit, message=self._verdict(entrant, fit))
        return Finish(fit, seconds)

    def _entrant_runner(self, entrant: Entrant) -> Runner:
        problem, objective = self.problem, self.problem.objective
        y = np.argmax(objective.family.members(objective.design), axis=0)
        classes = len(problem.classes) if problem.multiclass else None
        return entrant.runner(
            objective.design.X,
            y,
            self.sample_weight,
            intercept=problem.intercept,
            classes=classes,
            seconds=self.seconds,
        )

    def _own_form(self, weights: Array) -> Array:
        return self.problem.objective.design.reduce(weights)

    def _verdict(self, entrant: Entrant, fit: Fit) -> str:
        if fit.converged:
            return f"{entrant.name} reached the unique optimum."
        if fit.status == Status.DIVERGED:
            return f"{entrant.name} is not ranked: its weights are infinite or NaN. lrcheck check can tell why."
        verdict = f"{entrant.name} is not ranked: it ends {fit.distance:.2g} standard errors from the optimum."
        if entrant.chosen_settings:
            verdict += f" It has no default for some settings, so it ran with {entrant.chosen_settings}."
        if self.problem.multiclass or self.problem.l1:
            return verdict
        return (
            f"{verdict} {entrant.hint(self.problem.l2, self.problem.penalize_intercept, self.problem.objective.rows)}"
        )


def _quickest(first: tuple[Answer, float], again: Callable[[], tuple[Answer, float]]) -> tuple[Answer, float]:
    answer, seconds = first
    for _ in range(QUICK_RUNS - 1 if seconds < QUICK_SECONDS else 0):
        seconds = min(seconds, again()[1])
    return answer, seconds
