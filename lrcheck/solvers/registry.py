"""Every method by name: how to run it to a budget, and what it promises."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_choice, require_count, require_number
from lrcheck.model.objective import Objective
from lrcheck.model.problem import Problem
from lrcheck.results import InputError
from lrcheck.solvers import descent, newton, peers
from lrcheck.solvers.minimize import minimize
from lrcheck.solvers.run import Course, SolverRun, Unsupported


class Promise(Enum):
    CERTIFIED = auto()  # its run is the reference's own first attempt
    OPTIMUM = auto()  # to its tolerance
    UPDATES = auto()  # of a fixed step, wherever they lead
    NEIGHBOURHOOD = auto()  # of the optimum, with noise


class Task(NamedTuple):
    """One call of a solver, checked."""

    problem: Problem
    start: Array | None
    tol: float
    max_iter: int
    options: Mapping[str, Any]
    deadline: float

    @property
    def compact_start(self) -> tuple[Objective, Array]:
        """For methods that make many cheap passes, from zero by default."""
        objective = self.problem.objective
        return objective.compact(), np.zeros(objective.size) if self.start is None else self.start

    @property
    def step(self) -> float | None:
        """On the summed gradient."""
        step = self.options.get("step")
        return None if step is None else require_number("step", step) / self.problem.divisor


class Method(NamedTuple):
    run: Callable[[Task], SolverRun]
    promise: Promise
    max_iter: int | Callable[[Objective], int]
    tol: float = 1e-8
    options: tuple[str, ...] = ()
    takes_start: bool = True
    takes_l1: bool = False


def _newton(task: Task) -> SolverRun:
    """No deadline binds it, since every answer is judged by this one."""
    return newton.first_attempt(task.problem.objective, task.start, task.tol, task.max_iter)


def _descent(task: Task) -> SolverRun:
    objective, w = task.compact_start
    step = task.step or 1 / (descent.lipschitz(objective) or 1.0)
    rule = descent.Descent(**{**task.options, "tol": task.tol, "step": step})
    run = descent.descend(objective, w, rule, task.max_iter, task.deadline)
    return run._replace(repels=rule.repels) if task.step and objective.penalty.is_smooth else run


def _stochastic_descent(task: Task) -> SolverRun:
    batch_size, seed = task.options.get("batch_size", 32), task.options.get("seed", 0)
    course = Course(task.max_iter, task.deadline, ("stochastic gradient descent", "epoch"))
    return descent.stochastic_descent(*task.compact_start, task.step, batch_size, seed, task.tol, course)


def _scipy(method: str, task: Task) -> SolverRun:
    return minimize(*task.compact_start, method, task.tol, task.max_iter, task.deadline)


def _library(solve: Callable[[Problem, float, int, float], SolverRun], task: Task) -> SolverRun:
    return solve(task.problem, task.tol, task.max_iter, task.deadline)


SOLVERS = {
    "newton": Method(_newton, Promise.CERTIFIED, newton.MAX_ITER, newton.TOL, takes_l1=True),
    "gd": Method(
        _descent,
        Promise.UPDATES,
        descent.default_budget,
        options=("step", "momentum", "nesterov", "stop", "stop_on_rise"),
        takes_l1=True,
    ),
    "sgd": Method(
        _stochastic_descent, Promise.NEIGHBOURHOOD, descent.default_epochs, options=("step", "batch_size", "seed")
    ),
    "powell": Method(partial(_scipy, "powell"), Promise.OPTIMUM, 200),
    "cg": Method(partial(_scipy, "cg"), Promise.OPTIMUM, 5000),
    "bfgs": Method(partial(_scipy, "bfgs"), Promise.OPTIMUM, 5000),
    "lbfgs": Method(partial(_scipy, "lbfgs"), Promise.OPTIMUM, 5000),
    "sklearn": Method(
        partial(_library, peers.scikit_learn),
        Promise.OPTIMUM,
        peers.scikit_learn_budget,
        1e-12,
        takes_start=False,
        takes_l1=True,
    ),
    "statsmodels": Method(partial(_library, peers.statsmodels), Promise.OPTIMUM, 100, takes_start=False),
}
METHODS = tuple(SOLVERS)
OPTIONS = {name for method in SOLVERS.values() for name in method.options}


def make_task(
    problem: Problem,
    method: str,
    start: Any,
    tol: float | None,
    max_iter: int | None,
    options: Mapping[str, Any],
    deadline: float = math.inf,
) -> Task:
    """Check a call, and fill in the method's defaults."""
    require_choice("method", method, METHODS)
    solver = SOLVERS[method]
    for name in options.keys() - solver.options:
        owners = " or ".join(repr(owner) for owner, other in SOLVERS.items() if name in other.options)
        raise InputError(f"{name} is an option of method {owners} only.")
    if not (solver.takes_l1 or problem.objective.penalty.is_smooth):
        able = ", ".join(name for name, other in SOLVERS.items() if other.takes_l1)
        raise Unsupported(f"{method} cannot reach the exact zeros of an L1 penalty; use one of {able}.")
    w = None if start is None else problem.start(start)
    if w is not None and not solver.takes_start:
        raise InputError(f"Method {method!r} chooses its own start; leave start out.")
    if max_iter is not None:
        budget = require_count("max_iter", max_iter)
    else:
        budget = solver.max_iter(problem.objective) if callable(solver.max_iter) else solver.max_iter
    return Task(
        problem, w, solver.tol if tol is None else require_number("tol", tol, zero=True), budget, options, deadline
    )
