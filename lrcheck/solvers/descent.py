"""Fixed-step gradient descent with momentum, and mini-batch SGD."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import EPS, Array
from lrcheck.model.inputs import require_choice, require_count, require_number
from lrcheck.model.objective import Objective
from lrcheck.results import InputError
from lrcheck.solvers.run import ESCAPED_LOSS, Course, SolverRun, Stage, Status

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

    def repels(self, curvature: float) -> bool:
        """Whether a run cannot settle at an optimum that curves this much."""
        return self.step * curvature >= self.stable_below

    def update(self, objective: Objective, w: Array, velocity: Array) -> tuple[Array, Array]:
        """The next move, and minus the gradient that made it."""
        if not self.momentum:
            return self.step * (downhill := objective.downhill(w)), downhill
        velocity = self.momentum * velocity
        downhill = objective.downhill(w + velocity if self.nesterov else w)
        return velocity + self.step * downhill, downhill

    def proximal_update(self, objective: Objective, w: Array, velocity: Array) -> tuple[Array, Array]:
        """The same under a penalty with corners, and what then stands for minus the gradient."""
        move = objective.penalty.proximal(w + self.update(objective, w, velocity)[0], self.step) - w
        return move, (move - self.momentum * velocity) / self.step

    def advance(self, objective: Objective, w: Array, velocity: Array, count: int) -> Stretch:
        iterates, slopes = [w], []
        update = self.update if objective.penalty.is_smooth else self.proximal_update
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
    """L, the most curvature anywhere."""
    return top_curvature(objective, _most_curvatures(objective))


def _most_curvatures(objective: Objective) -> Array:
    return objective.curvatures_within(np.zeros(objective.size), np.inf)


def default_budget(objective: Objective) -> int:
    return int(np.clip(2e10 // (objective.rows * objective.size), 1000, 1_000_000))


def default_epochs(objective: Objective) -> int:
    return int(np.clip(2e6 // objective.rows, 3, 100))


def descend(objective: Objective, w: Array, descent: Descent, max_iter: int, deadline: float = math.inf) -> SolverRun:
    return Course(max_iter, deadline, ("gradient descent", "update")).follow(
        _stretches(objective, w, descent, max_iter)
    )


def _stretches(objective: Objective, w: Array, descent: Descent, max_iter: int) -> Iterator[Stage]:
    velocity, done = np.zeros_like(w), 0
    yield Stage(w, [float(objective.loss(w))], 1, 0)
    while True:
        stretch = descent.advance(objective, w, velocity, min(stretch_length(objective, done), max_iter - done))
        endings: list[tuple[Array, Status]] = [
            (rises(stretch.losses) if descent.stop_on_rise else np.zeros(0), Status.LOSS_ROSE),
            (descent.fires(objective, stretch), Status.CONVERGED),
            (np.flatnonzero(~(stretch.losses[1:] < ESCAPED_LOSS)), Status.DIVERGED),
        ]
        reached = [(int(updates[0]), claim) for updates, claim in endings if len(updates)]
        count, claim = min(reached, key=lambda ending: ending[0], default=(len(stretch.iterates) - 1, None))
        w, velocity, done = stretch.iterates[count], stretch.velocity, done + count
        gradients = done + (claim == Status.CONVERGED and descent.stop == "gradient")
        yield Stage(w.copy(), stretch.losses[1 : count + 1].tolist(), done + 1, gradients, claim)


def stochastic_descent(
    objective: Objective, w: Array, step: float | None, batch_size: int, seed: int, tol: float, course: Course
) -> SolverRun:
    """Each epoch visits the rows in a new order, with a smaller step, and answers with its mean iterate.

    This is a plain loop and no generator, so that `check` can watch it as it does a user's.
    """
    batch_size = min(require_count("batch_size", batch_size), objective.rows)
    generator = np.random.default_rng(require_count("seed", seed, least=0))
    batches = -(-objective.rows // batch_size)
    if step is None:
        steepest_row = (_most_curvatures(objective) * objective.design.squared_norms()).max()
        step = 1 / ((lipschitz(objective) + batches * steepest_row) or 1.0)
    run, epoch = course.ends_at(Stage(w, [float(objective.loss(w))], 1, 0)), 0
    while run is None:
        order, rate, mean = generator.permutation(objective.rows), step / (1 + epoch * batches / 100), 0 * w
        for first in range(0, objective.rows, batch_size):
            batch = objective.take(order[first : first + batch_size])
            w = w + rate * (batches * batch.rows_downhill(w) - objective.penalty.gradient(w))
            mean += w / batches
        point, claim, epoch = objective.evaluate(mean), None, epoch + 1
        if not point.loss < ESCAPED_LOSS:
            claim = Status.DIVERGED
        elif np.linalg.norm(point.gradient) <= tol * objective.total_weight:
            claim = Status.CONVERGED
        run = course.ends_at(Stage(mean, [point.loss], epoch + 1, epoch * (batches + 1), claim))
    return run
