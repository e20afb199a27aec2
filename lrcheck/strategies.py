"""Hypothesis strategies for logistic regression. Each kind of problem is built, never filtered for.

Hypothesis draws the shape and a seed, and NumPy fills a grid of halves, so examples are quick to make
and easy to read. Every draw is a number below 100: Hypothesis mixes larger constants from the caller's
own modules into its draws, and then a fixed seed would not fix the examples.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st

from lrcheck.model.arrays import Array
from lrcheck.model.family import residual


@dataclass(frozen=True, eq=False)
class Data:
    """A problem to fit with an intercept. X has no column of ones, and y numbers the classes from 0.0."""

    X: Array
    y: Array
    sample_weight: Array | None = None

    def __repr__(self) -> str:
        weights = "" if self.sample_weight is None else f", sample_weight={self.sample_weight.tolist()}"
        return f"Data(X={self.X.tolist()}, y={self.y.tolist()}{weights})"


def generators() -> st.SearchStrategy[np.random.Generator]:
    return st.tuples(*[st.integers(0, 99)] * 3).map(np.random.default_rng)


def grid(generator: np.random.Generator, *shape: int, spread: float = 1.0) -> Array:
    """Normal values, rounded to halves."""
    return np.round(2 * spread * generator.normal(size=shape)) / 2 + 0.0


@st.composite
def well_posed(draw: st.DrawFn, max_rows: int = 40, max_features: int = 4, offset: float = 0.0) -> Data:
    """A unique optimum exists: a simplex of points carries both labels. `offset` shifts the true logits."""
    features = draw(st.integers(1, max_features))
    rows = draw(st.integers(0, 99)) * max(max_rows - 2 * features - 2, 0) // 99
    generator = draw(generators())
    X = grid(generator, rows, features)
    logits = X @ grid(generator, features) + grid(generator, 1) + offset
    y = generator.random(rows) < residual(-logits)
    simplex = grid(generator, features, spread=0.5) + np.vstack([np.zeros(features), np.eye(features)])
    order = generator.permutation(rows + 2 * len(simplex))
    labels = np.r_[y, np.zeros(len(simplex)), np.ones(len(simplex))]
    return Data(np.vstack([X, simplex, simplex])[order], labels[order])


@st.composite
def badly_scaled(draw: st.DrawFn, decades: int = 6) -> Data:
    """Columns in units up to 10**decades apart from 1, some with a mean far from zero."""
    data = draw(well_posed())
    units = [10.0 ** draw(st.integers(-decades, decades)) for _ in data.X.T]
    means = [draw(st.sampled_from([0, 3, 100])) for _ in data.X.T]
    return replace(data, X=(data.X + means) * units)


@st.composite
def correlated(draw: st.DrawFn, digits: int = 3) -> Data:
    """Every column equals the first to as many as `digits` digits."""
    data = draw(well_posed().filter(lambda data: data.X.shape[1] > 1))
    X = data.X[:, :1] + data.X * 10.0 ** -draw(st.integers(1, digits))
    return replace(data, X=np.c_[data.X[:, 0], X[:, 1:]])


def unbalanced() -> st.SearchStrategy[Data]:
    """Few positive rows."""
    return well_posed(max_rows=300, max_features=3, offset=-6.0)


@st.composite
def weighted(draw: st.DrawFn) -> Data:
    """Whole-number sample weights, with zeros on extra rows that must be ignored."""
    data, generator = draw(well_posed()), draw(generators())
    ignored = draw(st.integers(0, 2))
    X = np.vstack([data.X, grid(generator, ignored, data.X.shape[1], spread=3)])
    weights = np.r_[generator.integers(1, 5, len(data.y)), np.zeros(ignored)]
    return Data(X, np.r_[data.y, np.ones(ignored)], weights)


@st.composite
def separated(draw: st.DrawFn) -> Data:
    """A plane lies strictly between the classes, and both occur."""
    X, generator = draw(well_posed()).X, draw(generators())
    scores = X @ generator.choice([-2.0, -1.0, 1.0, 2.0], X.shape[1])
    levels = np.unique(scores)
    return Data(X, 1.0 * (scores > generator.choice(levels[:-1])))


@st.composite
def quasi_separated(draw: st.DrawFn) -> Data:
    """The last column is zero except on some rows of one class, so its weight is infinite."""
    data, generator = draw(well_posed()), draw(generators())
    count, label = draw(st.integers(1, 5)), draw(st.integers(0, 1))
    extra = np.c_[grid(generator, count, data.X.shape[1]), generator.integers(1, 4, count)]
    return Data(np.vstack([np.c_[data.X, np.zeros(len(data.y))], extra]), np.r_[data.y, np.full(count, label)])


@st.composite
def rank_deficient(draw: st.DrawFn) -> Data:
    """The last column is a combination of the intercept and the others."""
    data = draw(well_posed())
    shares = [draw(st.integers(-2, 2)) for _ in range(data.X.shape[1] + 1)]
    return replace(data, X=np.c_[data.X, shares[0] + data.X @ shares[1:]])


@st.composite
def multiclass(draw: st.DrawFn, max_rows: int = 40, max_features: int = 3, max_classes: int = 5) -> Data:
    """A softmax problem with a unique optimum: a simplex of points carries every label. It may exceed `max_rows`."""
    classes, features = draw(st.integers(3, max_classes)), draw(st.integers(1, max_features))
    rows = draw(st.integers(0, 99)) * max(max_rows - classes * (features + 1), 0) // 99
    generator = draw(generators())
    X = grid(generator, rows, features)
    logits = X @ grid(generator, features, classes) + grid(generator, classes)
    y = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    simplex = grid(generator, features, spread=0.5) + np.vstack([np.zeros(features), np.eye(features)])
    labels = np.r_[y, np.repeat(np.arange(classes, dtype=float), len(simplex))]
    order = generator.permutation(len(labels))
    return Data(np.vstack([X, np.tile(simplex, (classes, 1))])[order], labels[order])


@st.composite
def multiclass_separated(draw: st.DrawFn) -> Data:
    """The last class lies beyond a plane across the first column. The others overlap."""
    data, generator = draw(multiclass(max_classes=4)), draw(generators())
    beyond = grid(generator, draw(st.integers(1, 5)), data.X.shape[1])
    beyond[:, 0] = data.X[:, 0].max() + 0.5 + np.abs(beyond[:, 0])
    return Data(np.vstack([data.X, beyond]), np.r_[data.y, np.full(len(beyond), data.y.max() + 1)])


@st.composite
def wide(draw: st.DrawFn, max_features: int = 30) -> Data:
    """More columns than rows, of which few matter, so only a penalty gives an optimum. Both classes occur."""
    features, generator = draw(st.integers(4, max_features)), draw(generators())
    X = grid(generator, draw(st.integers(2, features - 1)), features)
    scores = X[:, :2] @ grid(generator, 2, spread=2) + generator.logistic(size=len(X))
    return Data(X, 1.0 * (scores > np.median(scores)))


def solvable() -> st.SearchStrategy[Data]:
    """Any kind with two classes that has a unique optimum."""
    return st.one_of(well_posed(), badly_scaled(), correlated(), unbalanced(), weighted())


def problems() -> st.SearchStrategy[Data]:
    """Any kind with two classes and more rows than columns."""
    return st.one_of(solvable(), separated(), quasi_separated(), rank_deficient())
