"""The fixed cases from which code is read, and the makings of generated ones."""

from dataclasses import replace
from functools import cache

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.model.arrays import Array
from lrcheck.model.family import residual
from lrcheck.usercode.classes import Classes

FEW_ROWS, MORE_ROWS = 7, 12  # two sizes tell a sum from a mean
FEW_COLUMNS, USUAL_COLUMNS = 3, 5
ORDINARY_LOGIT = 4


def moderate(X: Array, w: Array) -> Array:
    """The weights, halved until the logits are ordinary."""
    while np.abs(X @ w).max() > ORDINARY_LOGIT:
        w = w / 2
    return w


def point(generator: np.random.Generator, rows: int, columns: int) -> Case:
    X = generator.normal(0.3, 1.0, (rows, columns))
    X[:, 0] = 1.0
    w = moderate(X, generator.normal(size=columns))
    return Case(X, 1.0 * (generator.random(rows) < 0.5), w)


@cache
def probes(rows: int, columns: int, count: int, classes: Classes | None = None) -> list[Case]:
    """Fixed points in general position, with both labels in unequal numbers."""
    generator = np.random.default_rng([rows, columns])
    return [
        replace(
            point(generator, rows, columns), labels=generator.permutation(1.0 * (np.arange(rows) < 2 + i % 4))
        ).with_classes(classes)
        for i in range(count)
    ]


def with_logits(case: Case, size: float) -> Case:
    """The same weights on features stretched so that the largest logit is near `size`."""
    stretch = size / (np.abs(case.rows[:, 1:] @ case.w[1:]).max() or 1.0)
    return replace(case, rows=np.c_[case.rows[:, 0], case.rows[:, 1:] * float(f"{stretch:.1e}")])


def spread_over(case: Case, rows: int) -> Case:
    count = len(case.rows)
    return replace(case, repeats=rows // count + (np.arange(count) < rows % count))


def extremes(sizes: tuple[float, ...] = (1000, 50), columns: int | None = None) -> list[Case]:
    """One row with a large logit, of either sign and with either label, beside three mild rows."""
    return [
        Case(
            np.array([[1, sign * size], [1, 1], [1, -0.5], [1, 0.5]]),
            np.array([label, 1.0, 0.0, 0.0]),
            np.array([0.0, 1.0]),
        ).with_columns(columns)
        for size in sizes
        for sign, label in [(1, 0), (-1, 1), (1, 1), (-1, 0)]
    ]


def to_fit(X: Array, y: Array) -> Case:
    return Case(np.c_[np.ones(len(y)), X], y, np.zeros(X.shape[1] + 1))


def gentle(generator: np.random.Generator, rows: int, features: int) -> Case:
    """Overlapping classes with a clear signal, a clear intercept and columns of unequal spread."""
    X = np.round(generator.normal(size=(rows, features)) * np.linspace(1.4, 0.7, features) + 0.4, 1)
    logits = X @ generator.choice([-1.0, 0.7, 1.2], features) + 0.8
    y = generator.random(rows) < residual(-logits)
    twins = features + 1  # rows that occur with both labels, so that an optimum exists
    return to_fit(np.vstack([X, X[:twins]]), 1.0 * np.r_[y, ~y[:twins]])


@cache
def fit_probes(columns: int | None = None, classes: Classes | None = None) -> list[Case]:
    return [
        gentle(np.random.default_rng(seed), rows, features if columns is None else columns - 1).with_classes(classes)
        for seed, rows, features in [(12, 20, 3), (15, 56, 3), (45, 30, 4)]
    ]


@cache
def training_probe(rows: int, columns: int | None, classes: Classes | None = None) -> Case:
    """Distinct rows, columns that are not standardised, and a start at which no two formulas agree."""
    features = (columns or USUAL_COLUMNS) - 1
    generator = np.random.default_rng([rows, features])
    X = generator.normal(0.3, 1.0, (rows, features)) * np.linspace(1.3, 0.7, features) * min(1, 2 / features**0.5)
    scores = X @ generator.normal(size=features) + 1.5 * generator.normal(size=rows)
    y = 1.0 * (scores > np.quantile(scores, 0.36))
    w = generator.choice([-1, 1], features + 1) * generator.uniform(0.15, 0.5, features + 1)
    return Case(np.c_[np.ones(rows), np.round(X, 3)], y, np.round(w, 2)).with_classes(classes)
