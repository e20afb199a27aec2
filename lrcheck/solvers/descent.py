"""Fixed-step gradient descent with momentum, and mini-batch SGD."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lrcheck.objective import EPS, Array, Objective
from lrcheck.problem import require_choice, require_count, require_number
from lrcheck.results import InputError
from lrcheck.solvers.run import Run, Status, report_progress

STOPS = ("gradient", "loss_change")


class Stretch(NamedTuple):
    """Consecutive iterates, from the one that it started at."""

    iterates: Array
    losses: Array
    gradient_norms: Array  # at each iterate but the last; for Nesterov, at its look-ahead point
    velocity: Array


@dataclass(frozen=True)
class Descent:
    """v = momentum * v - step * gradient, then w = w + v. The step multiplies the summed gradient."""

    step: float
    momentum: float = 0.0
    nesterov: bool = False
    stop: str = "gradient"
    tol: float = 1e-8
    stop_on_rise: bool = False

    def __post_init__(self) -> None:
        require_choice("stop", self.stop, STOPS)
        for name in ("step", "tol", "momentum"):
            object.__setattr__(self, name, require_number(name, getattr(self, name), zero=True))
        for name in ("nesterov", "stop_on_rise"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        if self.momentum >= 1:
            raise InputError(f"momentum must be below 1, not {self.momentum!r}.")

    @property
    def stable_below(self) -> float:
        """A direction of curvature c is stable while step * c is below this."""
        return 2 * (1 + self.momentum) / (1 + 2 * self.momentum * self.nesterov)

    def update(self, objective: Objective, w: Array, velocity: Array) -> tuple[Array, Array]:
        """The next move, and minus the gradient that made it."""
        if not self.momentum:
            return self.step * (downhill := objective.downhill(w)), downhill
        velocity = self.momentum * velocity
        downhill = objective.downhill(w + velocity if self.nesterov else w)
        return velocity + self.step * downhill, downhill

    def advance(self, objective: Objective, w: Array, velocity: Array, count: int) -> Stretch:
        iterates, slopes, update = [w], [], self.update
        for _ in range(count):
            velocity, slope = update(objective, w, velocity)
            iterates.append(w := w + velocity)
            slopes.append(slope)
        path = np.array(iterates)
        return Stretch(path, objective.loss(path), np.linalg.norm(slopes, axis=1), velocity)

    def fires(self, objective: Objective, stretch: Stretch) -> Array:
        """The numbers of updates into the stretch at which the stopping rule holds."""
        limit = self.tol * objective.total_weight
        if self.stop == "gradient":
            return np.flatnonzero(stretch.gradient_norms <= limit)
        return np.flatnonzero(np.abs(np.diff(stretch.losses)) <= limit) + 1


def rises(losses: Array) -> Array:
    """The numbers of the updates that raised the loss by more than rounding."""
    return np.flatnonzero(losses[1:] > losses[:-1] * (1 + 64 * EPS)) + 1


def stretch_length(objective: Objective, done: int) -> int:
    """Long enough to share the cost of the losses, short enough to waste little past the stop."""
    cells = objective.rows * objective.size
    return max(4, min(max(done // 8, 16_000 // cells), 512, max(16, 2**15 // objective.rows)))


def top_curvature(objective: Objective, factors: Array) -> float:
    """The largest eigenvalue of Z' diag(factors) Z + R."""
    if objective.size < 500:
        return float(np.linalg.eigvalsh(objective.gram_of(factors))[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh

    times = partial(objective.gram_times, factors)
    start = np.random.default_rng(0).normal(size=objective.size)
    return float(eigsh(LinearOperator((objective.size,) * 2, times, dtype=float), 1, v0=start, tol=1e-10)[0][0])


def lipschitz(objective: Objective) -> float:
    """L, the most curvature anywhere. No row curves more than at margin zero."""
    return top_curvature(objective, objective.curvatures(np.zeros(objective.size)))


def default_budget(objective: Objective) -> int:
    return int(np.clip(2e10 // (objective.rows * objective.size), 1000, 1_000_000))


def descend(objective: Objective, w: Array, descent: Descent, max_iter: int, deadline: float = math.inf) -> Run:
    velocity, done, history = np.zeros_like(w), 0, [np.atleast_1d(objective.loss(w))]
    while True:
        stretch = descent.advance(objective, w, velocity, min(stretch_length(objective, done), max_iter - done))
        count = len(stretch.iterates) - 1
        endings = [
            (rises(stretch.losses) if descent.stop_on_rise else [], Status.LOSS_ROSE),
            (descent.fires(objective, stretch), Status.CONVERGED),
            (np.flatnonzero(~(stretch.losses[1:] < 1e200)), Status.DIVERGED),
            ([count] if done + count == max_iter else [], Status.MAX_ITER),
            ([count] if time.monotonic() > deadline else [], Status.OUT_OF_TIME),
        ]
        reached = [(int(updates[0]), claim) for updates, claim in endings if len(updates)]
        count, claim = min(reached, key=lambda ending: ending[0], default=(count, None))
        history.append(stretch.losses[1 : count + 1])
        w, velocity, done = stretch.iterates[count], stretch.velocity, done + count
        if claim is not None:
            gradients = done + (claim == Status.CONVERGED and descent.stop == "gradient")
            return Run(w.copy(), claim, done, done + 1, gradients, np.concatenate(history))
        report_progress("gradient descent", "update", done, max_iter)


def stochastic_descent(
    objective: Objective,
    w: Array,
    step: float | None,
    batch_size: int,
    seed: int,
    tol: float,
    epochs: int,
    deadline: float,
) -> Run:
    """Each epoch visits the rows in a new order, with a smaller step, and answers with its mean iterate."""
    batch_size = min(require_count("batch_size", batch_size), objective.rows)
    generator = np.random.default_rng(require_count("seed", seed, least=0))
    batches = -(-objective.rows // batch_size)
    if step is None:
        steepest_row = objective.weighted(np.einsum("ij,ij->i", objective.X, objective.X) + objective.intercept).max()
        step = 1 / ((lipschitz(objective) + batches * steepest_row / 4) or 1.0)
    history, claim = [float(objective.loss(w))], Status.MAX_ITER
    for epoch in range(epochs):
        order, rate, mean = generator.permutation(objective.rows), step / (1 + epoch * batches / 100), 0 * w
        for first in range(0, objective.rows, batch_size):
            rows = order[first : first + batch_size]
            weight = None if objective.weight is None else objective.weight[rows]
            sign = None if objective.sign is None else objective.sign[rows]
            batch = Objective(objective.X[rows], sign, weight, objective.intercept)
            w = w + rate * (batches * batch.downhill(w) - objective.penalty_gradient(w))
            mean += w / batches
        point = objective.evaluate(mean)
        history.append(point.loss)
        report_progress("stochastic gradient descent", "epoch", epoch + 1, epochs)
        if not point.loss < 1e200 or np.linalg.norm(point.gradient) <= tol * objective.total_weight:
            claim = Status.CONVERGED if point.loss < 1e200 else Status.DIVERGED
            break
        if epoch + 1 < epochs and time.monotonic() > deadline:
            claim = Status.OUT_OF_TIME
            break
    done = len(history) - 1
    return Run(point.w, claim, done, done + 1, done * (batches + 1), history)
