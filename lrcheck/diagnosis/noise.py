"""Descent on mini-batches, as many seeded runs that advance together as one matrix.

A run that is too long to simulate is picked up near its end: on the path of full-batch descent, with the scatter that
the linearised updates would have built up by then.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lrcheck.diagnosis.orbit import DescentPlan
from lrcheck.model.arrays import Array
from lrcheck.solvers.run import progress

FEWEST_RUNS, MOST_RUNS = 24, 200
ENSEMBLE_CELLS, ORDER_CELLS = 200_000, 4_000_000  # in all the runs' batches, and in their orders of the rows
# The budget, in cells read. An update and a row also cost something of their own.
MOST_CELLS, CELLS_AN_UPDATE, CELLS_A_ROW = 6e8, 5000, 6
LOSS_CELLS, FEWEST_LOOKS, MOST_LOOKS = 3e7, 4, 80
SETTLING_TIMES, FEWEST_SETTLING_UPDATES = 5, 300
BAND = (0.1, 0.5, 0.9)


class Spread(NamedTuple):
    """Of the excess loss over runs: four in five lie between `low` and `high`."""

    low: float
    median: float
    high: float


class NoisyCurve(NamedTuple):
    updates: Array
    excesses: Array  # the mean loss above the best possible: a row for each of those updates, a column for each run
    weights: Array  # of each run, at the end
    is_exact: bool  # whether nothing was skipped


def spread(excesses: Array) -> Spread:
    return Spread(*map(float, np.quantile(np.nan_to_num(excesses, nan=np.inf), BAND, method="nearest")))


class Ensemble:
    def __init__(self, plan: DescentPlan) -> None:
        assert plan.batches is not None
        self.plan, (self.size, self.sampling) = plan, plan.batches
        self.objective = objective = plan.land.objective
        self.epoch = math.ceil(objective.rows / self.size)  # in updates
        room = min(ENSEMBLE_CELLS // (self.size * objective.size), ORDER_CELLS // objective.rows)
        self.runs = 1 if self.sampling == "in_order" else int(np.clip(room, FEWEST_RUNS, MOST_RUNS))
        cost = CELLS_AN_UPDATE + self.runs * self.size * (objective.size + CELLS_A_ROW)
        self.budget = max(int(plan.effort * MOST_CELLS / cost), 2)
        self._Z = np.ascontiguousarray(objective.design.X)
        self._generator = np.random.default_rng(0)

    def course(self, last: int, path: Callable[[int], Array | None]) -> NoisyCurve:
        """From the start to an update. `path` gives full-batch descent's weights."""
        first = max(last - self.budget, 0)
        if self.budget > 2 * self.epoch:
            first += -first % self.epoch
        centre = path(first) if first else self.plan.start
        if centre is None:
            return NoisyCurve(
                np.array([last]), np.full((1, 1), np.nan), np.full((1, self.objective.size), np.nan), False
            )
        looks = np.geomspace(first + 1, last, self._looks if not first else FEWEST_LOOKS)
        if last - first > 4 * self.epoch:  # the ends of epochs are what a loop prints
            looks = np.where(looks > self.epoch, looks - looks % self.epoch, looks)
        return self._follow(self._scattered(centre, first), first, {*np.rint(looks), last}, is_exact=not first)

    def settled(self) -> NoisyCurve:
        """Long after the start, at the ends of epochs."""
        optimum = self.plan.land.nearest_optimum(self.plan.start)
        rates = self._rates(optimum)[0]
        slowest = rates[rates > 1e-12 * rates.max()].min()
        wanted = max(SETTLING_TIMES / slowest, FEWEST_SETTLING_UPDATES, 2 * self.epoch)
        count = int(min(2 * wanted, self.budget))
        stride = self.epoch if count >= self.epoch else 1
        looks = np.ceil(np.linspace(count / 2, count, self._looks) / stride) * stride
        return self._follow(self._scattered(optimum, math.inf), 0, set(looks), is_exact=count > wanted / 2)

    def decayed(self, weights: Array, count: int) -> Spread:
        """After so many more updates, over which the step falls evenly to zero."""
        *_, last = self._advance(weights, 0, count, decays=True)
        return spread(self._excesses(last))

    def averaged(self, weights: Array, count: int) -> Spread:
        """For the mean of the weights over so many more updates."""
        return spread(self._excesses(sum(self._advance(weights, 0, count), 0 * weights) / count))

    @property
    def _looks(self) -> int:
        return int(np.clip(LOSS_CELLS / (self.runs * self.objective.rows), FEWEST_LOOKS, MOST_LOOKS))

    def _follow(self, weights: Array, first: int, looks: set[float], is_exact: bool) -> NoisyCurve:
        updates, excesses = [first], [self._excesses(weights)]
        for update, weights in enumerate(self._advance(weights, first, int(max(looks))), first + 1):  # noqa: B020
            if update in looks:
                updates.append(update)
                excesses.append(self._excesses(weights))
                progress.info("%s: simulating batches, now at update %s", self.plan.task, f"{update:,}")
        return NoisyCurve(np.array(updates), np.array(excesses), weights, is_exact)

    def _excesses(self, weights: Array) -> Array:
        gaps: Array = np.maximum(self.objective.loss(weights) - self.plan.land.best_loss, 0.0)
        return gaps / self.objective.total_weight

    def _advance(self, w: Array, first: int, last: int, decays: bool = False) -> Iterator[Array]:
        objective, descent = self.objective, self.plan.descent
        velocity = np.zeros_like(w)
        for update, rows in zip(range(first, last), self._batches(first)):
            velocity = descent.momentum * velocity
            at, Z = w + velocity if descent.nesterov else w, self._Z.take(rows, axis=0)
            residuals = objective.family.residual(np.vecdot(Z, at[:, None]))
            if objective.weight is not None:
                residuals = residuals * objective.weight[rows]
            downhill = (residuals[:, None] @ Z)[:, 0] * (objective.rows / rows.shape[1])
            if objective.penalty.ridge is not None:
                downhill -= objective.penalty.gradient(at)
            step = descent.step * (1 - update / last if decays else 1)
            if self.plan.land.problem.reduction == "sum":  # a short last batch then takes a short step
                step *= rows.shape[1] / self.size
            velocity = velocity + step * downhill
            yield (w := w + velocity)

    def _batches(self, first: int) -> Iterator[Array]:
        """Each update's rows, for each run."""
        rows, skipped = self.objective.rows, first % self.epoch
        order = np.tile(np.arange(rows), (self.runs, 1))
        while True:
            if self.sampling == "replace":
                order = self._generator.integers(rows, size=(self.runs, self.epoch * self.size))
            elif self.sampling == "shuffle":
                order = self._generator.permuted(order, axis=1)
            yield from (order[:, at : at + self.size] for at in range(skipped * self.size, rows, self.size))
            skipped = 0

    def _rates(self, w: Array) -> tuple[Array, Array, float]:
        """The share of its distance that each direction covers in one update; the directions; the step that acts."""
        step = self.plan.descent.step / (1 - self.plan.descent.momentum)
        curvatures, directions = np.linalg.eigh(self.objective.hessian(w))
        return np.clip(step * curvatures, 1e-300, 1.0), directions, step

    def _scattered(self, centre: Array, updates: float) -> Array:
        """Runs around a point, as they would lie at the end of an epoch after so many updates near it."""
        if not updates or self.runs == 1:
            return np.tile(centre, (self.runs, 1))
        objective, (rates, directions, step) = self.objective, self._rates(centre)
        pulls = objective.weighted(objective.family.residual(self._Z @ centre))[:, None] * (self._Z @ directions)
        kicks = np.atleast_2d(np.cov(pulls.T)) * (step * objective.rows) ** 2 / self.size
        fading = np.log1p(-np.minimum(rates, 1 - 1e-9))
        joint = np.add.outer(fading, fading)
        memory = _geometric_sum(joint, self.epoch)
        if self.sampling == "shuffle":  # an epoch's kicks sum to zero
            alone = _geometric_sum(fading, self.epoch)
            memory = memory - np.outer(alone, alone) / self.epoch
        covariance = kicks * memory * _geometric_sum(joint * self.epoch, updates / self.epoch)
        is_flat = rates <= 1e-12 * rates.max()  # dependent columns, along which nothing moves
        covariance[is_flat], covariance[:, is_flat] = 0.0, 0.0
        variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
        draws = self._generator.normal(size=(self.runs, len(centre))) * np.sqrt(np.maximum(variances, 0))
        scattered: Array = centre + draws @ (directions @ axes).T
        return scattered


def _geometric_sum(logarithms: Array, terms: float) -> Array:
    sums: Array = np.expm1(logarithms * terms) / np.expm1(logarithms)
    return sums
