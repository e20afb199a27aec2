"""One input that a property is tried on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.checks import containers
from lrcheck.model.arrays import Array
from lrcheck.model.class_design import ClassDesign
from lrcheck.model.family import curvature
from lrcheck.model.objective import Objective
from lrcheck.model.softmax import Softmax
from lrcheck.usercode.classes import Classes, softmax


class Unjudged(Exception):
    """This case says nothing about this property."""


class Moot(Unjudged):
    """The property does not apply to this code, so judging no case is no failure."""


@dataclass(frozen=True, eq=False)
class Case:
    """`rows` has the column of ones first. Each row may stand for many, so large cases stay readable."""

    rows: Array
    labels: Array
    w: Array
    repeats: Array | None = None
    step: float = 0.25
    classes: Classes | None = None  # for softmax, whose labels count from 0
    sample_weight: Array | None = None
    container: str = containers.USUAL  # the type in which the code gets X

    @cached_property
    def X(self) -> Array:
        return self._repeated(self.rows)

    @cached_property
    def y(self) -> Array:
        return self._repeated(self.labels)

    @property
    def row_weights(self) -> Array:
        """One for each row of X."""
        return np.ones(self.n) if self.sample_weight is None else self._repeated(self.sample_weight)

    def _repeated(self, values: Array) -> Array:
        return values if self.repeats is None else np.repeat(values, self.repeats, axis=0)

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def total(self) -> float:
        """The number of rows that the weights amount to."""
        return self.likelihood.total_weight

    @property
    def columns(self) -> int:
        return int(self.rows.shape[1])

    @property
    def sets(self) -> int:
        """How many weights each column has."""
        return self.classes.sets if self.classes else 1

    @property
    def slopes(self) -> Array:
        """Which of the weights are not intercepts."""
        return np.arange(len(self.w)) % self.columns > 0

    @property
    def class_count(self) -> int:
        return self.classes.number if self.classes else 2

    @cached_property
    def class_totals(self) -> Array:
        return np.bincount(self.labels.astype(int), self.likelihood.row_weights, self.class_count)

    @cached_property
    def likelihood(self) -> Objective:
        weight = self.repeats
        if self.sample_weight is not None:
            weight = self.sample_weight if weight is None else weight * self.sample_weight
        if self.classes is None:
            return Objective.binary(self.rows * (2 * self.labels - 1)[:, None], None, weight)
        design = ClassDesign(self.rows, coding=self.classes.coding)
        return Objective(design, Softmax(self.labels.astype(int), self.classes.number), weight=weight)

    @property
    def logits(self) -> Array:
        """One for each of `rows`; under softmax, for each class too."""
        return self.classes.logits(self.rows, self.w) if self.classes else self.rows @ self.w

    @property
    def curvatures(self) -> Array:
        """The most that each row's probabilities change with a logit."""
        if self.classes is None:
            return curvature(self.logits)
        p = softmax(self.logits)
        return np.asarray((p * (1 - p)).max(1))

    @property
    def column_sizes(self) -> Array:
        sizes: Array = np.abs(self.rows).max(0) + ~self.rows.any(0)
        return sizes

    @cached_property
    def spreads(self) -> Array:
        """Each column's standard deviation."""
        weights = self.likelihood.row_weights
        return np.sqrt(np.average((self.rows - np.average(self.rows, 0, weights)) ** 2, 0, weights))

    def in_units(self, units: Array | list[float] | float) -> Case:
        """The same logits, with the features multiplied by `units`."""
        factors = np.r_[1.0, np.ones(self.columns - 1) * units]
        return replace(self, rows=self.rows * factors, w=self.w / np.tile(factors, self.sets))

    def take(self, rows: Array) -> Case:
        repeats, weights = (None if each is None else each[rows] for each in (self.repeats, self.sample_weight))
        return replace(self, rows=self.rows[rows], labels=self.labels[rows], repeats=repeats, sample_weight=weights)

    def expanded(self) -> Case:
        return replace(self.take(self._repeated(np.arange(len(self.rows)))), repeats=None)

    def with_class_factors(self, factors: Array) -> Case:
        weights = factors[self.labels.astype(int)]
        return replace(self, sample_weight=weights if self.sample_weight is None else weights * self.sample_weight)

    def with_columns(self, columns: int | None) -> Case:
        """Cut down or padded with mild features, for code that takes only so many weights."""
        if columns is None or columns == self.columns or self.classes:
            return self
        extra = max(columns - self.columns, 0)
        padding = np.round(np.random.default_rng(columns).normal(size=(len(self.rows), extra)), 1)
        rows, w = np.c_[self.rows, padding], np.r_[self.w, np.full(extra, 0.25 / max(extra, 1)) * self.w.any()]
        return replace(self, rows=rows[:, :columns], w=w[:columns])

    def with_classes(self, classes: Classes | None) -> Case:
        """For softmax: the rows of class 1 are shared out among the further classes, and every class occurs."""
        if classes is None or self.classes:
            return self
        generator = np.random.default_rng([*self.rows.shape, *np.frombuffer(self.w.tobytes(), np.uint32)])
        count = max(len(self.rows), classes.number + 1)
        case = self.take(np.arange(count) % len(self.rows))
        scores = case.rows[:, -1] / case.column_sizes[-1] + generator.normal(size=count) / 2
        labels = case.labels * (1 + scores.argsort().argsort() * (classes.number - 1) // count)
        if len(np.unique(labels)) < classes.number:
            labels[-classes.number :] = np.arange(classes.number)
        if not self.w.any():  # it is to be fitted, so some rows occur with every label, and an optimum exists
            case = case.take(np.r_[:count, np.repeat(np.arange(self.columns) % count, classes.number)])
            labels = np.r_[labels, np.tile(np.arange(classes.number), self.columns)]
        mixing = generator.choice([-1, -0.75, -0.5, -0.25, 0.25, 0.5], (classes.sets - 1, self.columns))
        return replace(case, labels=labels, w=np.r_[self.w, np.ravel(mixing * self.w)], classes=classes)
