"""`fit`: run one method, then judge its answer without taking its word."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.family import residual
from lrcheck.model.inputs import as_matrix, require_finite
from lrcheck.model.labels import ClassWeight
from lrcheck.model.objective import Objective
from lrcheck.model.problem import Problem, make_problem
from lrcheck.reference import inference, optimum
from lrcheck.reference.certificate import NEAR
from lrcheck.reference.optimum import Optimum, find_optimum
from lrcheck.results import InputError, Result, counted, listing, paragraph, printable, table
from lrcheck.solvers.descent import top_curvature
from lrcheck.solvers.registry import OPTIONS, SOLVERS, Promise, make_task
from lrcheck.solvers.run import SolverRun, Status

MOST_ERRORS_SHOWN = 2000  # past this many weights, printing a fit would take longer than making it


class ConvergenceWarning(UserWarning):
    """A fit did not end at a unique optimum."""


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    method: str
    status: Status
    message: str
    weights: Array  # the intercept, if any, then coef; for softmax, one such row for each class
    loss: float
    distance: float  # from the optimum, in standard errors; NaN if there is no unique one
    iterations: int
    evaluations: int  # of the loss
    gradient_evaluations: int
    history: Array
    infinite: dict[str, str]
    dependent: tuple[str, ...]
    _problem: Problem = field(kw_only=True)
    _own_errors: Array | None = field(kw_only=True)
    _undetermined: frozenset[str] = field(kw_only=True)

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def coef(self) -> Array:
        return self.weights[..., int(self._problem.intercept) :]

    @property
    def intercept(self) -> float | Array:
        intercepts = self.weights[..., 0] if self._problem.intercept else np.zeros(self.weights.shape[:-1])
        return intercepts if intercepts.ndim else float(intercepts)

    @property
    def features(self) -> tuple[str, ...]:
        return self._problem.features

    @property
    def classes(self) -> Array:
        return self._problem.classes

    @cached_property
    def standard_errors(self) -> Array:
        """In the order of `weights`; NaN unless the fit converged, and under L1. Computed on first use."""
        if not self.converged or self._problem.l1:
            return np.full(self.weights.shape, np.nan)
        if self._own_errors is not None:
            return self._own_errors
        objective = self._problem.objective
        self._problem.require_same_data("Read standard_errors first, or fit a copy of X.")
        with np.errstate(all="ignore"):
            return inference.standard_errors(objective, objective.design.reduce(self.weights))

    @property
    def z_values(self) -> Array:
        """Each weight over its standard error. NaN under a ridge, which biases the weights."""
        return self._wald.z_values

    @property
    def p_values(self) -> Array:
        """Two-sided, from `z_values`."""
        return self._wald.p_values

    @property
    def confidence_intervals(self) -> Array:
        """For each weight, the two ends of its 95% Wald interval. NaN under a ridge."""
        return self._wald.confidence_intervals

    @cached_property
    def _wald(self) -> inference.Wald:
        errors = np.full(self.weights.shape, np.nan) if self._problem.l2 else self.standard_errors
        return inference.wald(self.weights, errors)

    def decision_function(self, X: Any) -> Array:
        matrix, names = as_matrix(X)
        require_finite(matrix, "X", names)
        if len(names) != len(self.features):
            raise InputError(f"X has {counted(len(names), 'column')}, but the fit used {len(self.features)}.")
        if hasattr(X, "columns") and self._problem.named and names != self.features:
            raise InputError(f"X must have the columns of the fit, in order: {', '.join(self.features)}.")
        logits: Array = matrix @ self.coef.T + self.intercept
        return logits

    def predict_proba(self, X: Any) -> Array:
        """One column for each of `classes`."""
        return probabilities(self.decision_function(X))

    def predict(self, X: Any) -> Array:
        return self.classes.take(winners(self.decision_function(X)))

    @property
    def _shows_errors(self) -> bool:
        return self.converged and not self._problem.l1 and self.weights.size <= MOST_ERRORS_SHOWN

    @property
    def _shows_tests(self) -> bool:
        return self._shows_errors and not self._problem.l2

    def _fields(self) -> dict[str, Any]:
        names = ("method", "status", "converged", "message", "intercept", "loss", "distance", "iterations",
                 "evaluations", "gradient_evaluations", "infinite", "dependent", "classes")  # fmt: skip
        shown = {"standard_errors": self._shows_errors} | dict.fromkeys(inference.Wald._fields, self._shows_tests)
        return {
            **{name: getattr(self, name) for name in names},
            "coef": self._named(self.coef, self.features),
            **{
                name: self._named(getattr(self, name), self._problem.columns) if shown[name] else None for name in shown
            },
            **self._problem.options,
        }

    def _named(self, values: Array, columns: tuple[str, ...]) -> dict[Any, Any]:
        if self._problem.multiclass:
            return {label: dict(zip(columns, row)) for label, row in zip(self.classes.tolist(), values)}
        return dict(zip(columns, values))

    def _text(self) -> str:
        rows = [["", "weight"]]
        for name, column, value in zip(self._problem.names, cycle(self._problem.columns), self.weights.flat):
            if name in self.infinite:
                rows.append([name, f"{self.infinite[name]}infinity"])
            else:
                rows.append([name, "not determined" if column in self._undetermined else f"{value:.7g}"])
        if self._shows_errors:
            rows[0].append("standard error")
            for row, error in zip(rows[1:], self.standard_errors.flat):
                row.append(f"{error:.4g}")
        if self._shows_tests:
            rows[0] += ["z", "p", "95% interval"]
            zs, ps, intervals = self._wald
            for row, z, p, interval in zip(rows[1:], zs.flat, ps.flat, intervals.reshape(-1, 2)):
                row += inference.wald_cells(z, p, interval)
        loss = f"{self._problem.reduction.capitalize()} of the rows' losses"
        extras = {"class weights": self._problem.class_weight, "the ridge": self._problem.l2, "L1": self._problem.l1}
        if used := [name for name, value in extras.items() if value]:
            loss += f", with {listing(used)}"
        headline = paragraph(f"{self.status}: {self.message}")
        return f"{headline}\n{loss}: {self.loss:.8g}\n\n{table(rows)}"


def probabilities(logits: Array) -> Array:
    """From one logit for each row, or one for each row and class."""
    if logits.ndim == 2:
        odds: Array = np.exp(logits - logits.max(1, keepdims=True))
        odds /= odds.sum(1, keepdims=True)
        return odds
    with np.errstate(over="ignore"):
        return residual(np.c_[logits, -logits])


def winners(logits: Array) -> Array:
    """Each row's most probable class, by its place."""
    return logits.argmax(1) if logits.ndim == 2 else logits > 0


def fit(
    X: Any,
    y: Any,
    method: str = "newton",
    *,
    intercept: bool = True,
    l1: float = 0.0,
    l2: float = 0.0,
    penalize_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    multiclass: bool = False,
    reduction: str = "sum",
    start: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    step: float | None = None,
    momentum: float | None = None,
    nesterov: bool | None = None,
    stop: str | None = None,
    stop_on_rise: bool | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
) -> Fit:
    """Fit a logistic regression, and verify the answer.

    `l1` adds l1 * |w|_1, and `multiclass` makes the model softmax. `class_weight` is a dict or "balanced".
    step, momentum, nesterov, stop and stop_on_rise are for "gd", and step, batch_size and seed for "sgd".
    A fit that is not at a unique optimum says why in `status`, and warns.
    """
    options = {name: value for name, value in locals().items() if name in OPTIONS and value is not None}
    problem = make_problem(
        X,
        y,
        intercept,
        l2,
        penalize_intercept,
        sample_weight,
        reduction,
        l1=l1,
        class_weight=class_weight,
        multiclass=multiclass,
    )
    with np.errstate(all="ignore"):
        run, best = run_method(problem, method, start, tol, max_iter, options)
        result = judge(problem, method, run, best or find_optimum(problem.objective))
    if not result.converged:
        warnings.warn(printable(f"{result.status}: {result.message}"), ConvergenceWarning, stacklevel=2)
    return result


def run_method(
    problem: Problem,
    method: str,
    start: Any,
    tol: float | None,
    max_iter: int | None,
    options: dict[str, Any],
    deadline: float = math.inf,
) -> tuple[SolverRun, Optimum | None]:
    """The method's run and, where the method has proved it on the way, the truth about the optimum."""
    task = make_task(problem, method, start, tol, max_iter, options, deadline)
    if SOLVERS[method].promise != Promise.CERTIFIED:
        return SOLVERS[method].run(task), None
    with problem.objective.sharing_threads():
        best = optimum.settle(problem.objective, SOLVERS[method].run(task), task.max_iter)
    return best.run, None if best.status == Status.MAX_ITER and max_iter else best


def _is_repelled(objective: Objective, run: SolverRun, best: Array) -> bool:
    if run.repels is None or run.claim not in (Status.CONVERGED, Status.MAX_ITER):
        return False
    return run.repels(top_curvature(objective, objective.curvatures(best)))


def judge(problem: Problem, method: str, run: SolverRun, best: Optimum) -> Fit:
    status, distance, steps = best.status, math.nan, counted(run.iterations, "iteration")
    has_step = method in SOLVERS and SOLVERS[method].promise in (Promise.UPDATES, Promise.NEIGHBOURHOOD)
    if best.status == Status.CONVERGED:
        distance = 0.0 if run is best.run else optimum.distance(problem.objective, run.w, best.run.w)
        status = Status.STALLED if run.claim == Status.CONVERGED else run.claim
        if _is_repelled(problem.objective, run, best.run.w):
            status = Status.DIVERGED
        status = Status.CONVERGED if distance <= NEAR else status if distance < math.inf else Status.DIVERGED
        away = f"{distance:.2g} standard errors from the optimum"
        message = {
            Status.CONVERGED: f"{method} reached the unique optimum in {steps}.",
            Status.MAX_ITER: f"{method} ran out after {steps}, {away}. Raise max_iter, or use newton.",
            Status.OUT_OF_TIME: f"{method} ran out of time after {steps}, {away}.",
            Status.LOSS_ROSE: f"{method} stopped at a rise in the loss after {steps}, {away}. "
            "lrcheck.diagnose tells whether the rise was harmless.",
            Status.DIVERGED: f"{method} does not settle at the optimum (stopped after {steps})."
            + (" The step is too large; lrcheck.diagnose gives the limit." if has_step else ""),
        }.get(status, f"{method} stopped after {steps}, {away}. Lower tol, standardise the columns, or use newton.")
    else:
        message = best.obstacle(problem) or f"Newton's method found no optimum in {steps}."
        curable = best.status in (Status.SEPARATED, Status.RANK_DEFICIENT) and not problem.objective.lacks_a_class
        if curable and not problem.l2:
            message += " A ridge (l2) or fewer columns would give a unique optimum."
    weights, history = problem.shown(run.w), np.asarray(run.history) / problem.divisor
    weights.flags.writeable = history.flags.writeable = False
    return Fit(
        method, status, message, weights, float(history[-1]), distance, run.iterations, run.evaluations,
        run.gradient_evaluations, history, best.infinite(problem), best.dependent(problem),
        _problem=problem, _own_errors=run.standard_errors,
        _undetermined=frozenset(best.undetermined(problem)),
    )  # fmt: skip
