"""Hypothesis strategies for logistic regression. Each kind of problem is built, never filtered for.

Every cell is drawn on its own, from a grid of halves, so Hypothesis can steer and shrink it. Every draw is a number
below 100: Hypothesis mixes larger constants from the caller's own modules into its draws, and then a fixed seed would
not fix the examples.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from hypothesis import strategies as st

from lrcheck.model.arrays import Array

LARGEST_CELL, LARGEST_WEIGHT = 3.0, 1.5
_THINNEST_SIMPLEX = 0.7  # its least singular value, which bounds how flat the loss can be


@dataclass(frozen=True, eq=False)
class Data:
    """A problem to fit with an intercept. X has no column of ones, and y numbers the classes from 0.0."""

    X: Array
    y: Array
    sample_weight: Array | None = None

    def __repr__(self) -> str:
        weights = "" if self.sample_weight is None else f", sample_weight={self.sample_weight.tolist()}"
        return f"Data(X={self.X.tolist()}, y={self.y.tolist()}{weights})"


@cache
def vectors(size: int, largest: float = LARGEST_CELL) -> st.SearchStrategy[Array]:
    """Of halves."""
    halves = st.integers(-round(2 * largest), round(2 * largest))
    return st.tuples(*[halves] * size).map(lambda drawn: np.array(drawn) / 2)


@cache
def tables(columns: int, min_rows: int, max_rows: int) -> st.SearchStrategy[Array]:
    """Hypothesis favours short lists, so the least length is drawn too."""
    max_rows = max(min_rows, max_rows)
    least = [min_rows + quarters * (max_rows - min_rows) // 4 for quarters in range(4)]
    lists = [st.lists(vectors(columns), min_size=size, max_size=max_rows) for size in least]
    return st.one_of(lists).map(lambda rows: np.reshape(rows, (len(rows), columns)))


@cache
def some_of(columns: int) -> st.SearchStrategy[list[int]]:
    """Which columns of a table to keep. Hypothesis can then drop any one, and leave the other cells as they are."""
    return st.tuples(*[st.booleans()] * columns).map(lambda kept: np.flatnonzero(kept).tolist() or [0])


def _with_a_simplex(X: Array) -> Array:
    """With its first rows moved apart if they do not span the space."""
    features = X.shape[1]
    if np.linalg.norm(X[1 : features + 1] - X[0], -2) >= _THINNEST_SIMPLEX:
        return X
    return np.vstack([X[0], X[0] + np.eye(features), X[features + 1 :]])


def _with_every_label(X: Array, y: Array, classes: int, turn: int) -> Data:
    """The simplex occurs with each label, so no plane separates anything. `turn` moves it from the top."""
    corners = X.shape[1] + 1
    X = np.vstack([np.tile(X[:corners], (classes, 1)), X[corners:]])
    y = np.r_[np.repeat(np.arange(classes, dtype=float), corners), y[corners:]]
    return Data(np.roll(X, turn, 0), np.roll(y, turn))


@st.composite
def well_posed(
    draw: st.DrawFn, max_rows: int = 40, max_features: int = 4, offset: float = 0.0, min_rows: int = 0
) -> Data:
    """A unique optimum exists: a simplex of points carries both labels. `offset` shifts the true logits."""
    kept = draw(some_of(max_features))
    corners = len(kept) + 1
    table = draw(tables(max_features + 1, max(corners, min_rows - corners), max_rows - corners))
    X, noise = _with_a_simplex(table[:, kept]), table[:, -1]
    w = draw(vectors(max_features + 1, LARGEST_WEIGHT))
    return _with_every_label(X, X @ w[kept] + w[-1] + offset + noise > 0, 2, draw(st.integers(0, 9)))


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


@st.composite
def unbalanced(draw: st.DrawFn) -> Data:
    """Few positive rows: the negative ones occur many times."""
    data = draw(well_posed(max_features=3, offset=-3.0))
    copies = np.where(data.y == 0, draw(st.integers(3, 7)), 1)
    return Data(np.repeat(data.X, copies, 0), np.repeat(data.y, copies))


@st.composite
def weighted(draw: st.DrawFn) -> Data:
    """Whole-number sample weights, with zeros on extra rows that must be ignored."""
    data = draw(well_posed())
    ignored = 3 * draw(tables(data.X.shape[1], 0, 2))
    weights = np.r_[[draw(st.integers(1, 4)) for _ in data.y], np.zeros(len(ignored))]
    return Data(np.vstack([data.X, ignored]), np.r_[data.y, np.ones(len(ignored))], weights)


@st.composite
def separated(draw: st.DrawFn) -> Data:
    """A plane lies strictly between the classes, and both occur."""
    X = draw(well_posed()).X
    scores = X @ [draw(st.sampled_from([1.0, -1.0, 2.0, -2.0])) for _ in X.T]
    return Data(X, 1.0 * (scores > draw(st.sampled_from(np.unique(scores)[:-1].tolist()))))


@st.composite
def quasi_separated(draw: st.DrawFn) -> Data:
    """The last column is zero except on some rows of one class, so its weight is infinite."""
    data, label = draw(well_posed()), draw(st.integers(0, 1))
    extra = draw(tables(data.X.shape[1], 1, 5))
    extra = np.c_[extra, [draw(st.integers(1, 3)) for _ in extra]]
    return Data(np.vstack([np.c_[data.X, np.zeros(len(data.y))], extra]), np.r_[data.y, np.full(len(extra), label)])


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
    corners = features + 1
    table = draw(tables(features + classes, corners, max_rows - (classes - 1) * corners))
    X, noise = _with_a_simplex(table[:, :features]), table[:, features:]
    W = draw(vectors(corners * classes, LARGEST_WEIGHT)).reshape(corners, classes)
    return _with_every_label(X, (X @ W[1:] + W[0] + noise).argmax(1), classes, draw(st.integers(0, 9)))


@st.composite
def multiclass_separated(draw: st.DrawFn) -> Data:
    """The last class lies beyond a plane across the first column. The others overlap."""
    data = draw(multiclass(max_classes=4))
    beyond = draw(tables(data.X.shape[1], 1, 5))
    beyond[:, 0] = data.X[:, 0].max() + 0.5 + np.abs(beyond[:, 0])
    return Data(np.vstack([data.X, beyond]), np.r_[data.y, np.full(len(beyond), data.y.max() + 1)])


@st.composite
def wide(draw: st.DrawFn, max_features: int = 30) -> Data:
    """More columns than rows, of which few matter, so only a penalty gives an optimum. Both classes occur."""
    features = draw(st.integers(4, max_features))
    table = draw(tables(features + 1, 2, features - 1))
    scores = table[:, :2] @ draw(vectors(2)) + table[:, -1]
    return Data(table[:, :-1], 1.0 * (np.argsort(np.argsort(scores, kind="stable")) >= len(scores) / 2))


def solvable() -> st.SearchStrategy[Data]:
    """Any kind with two classes that has a unique optimum."""
    return st.one_of(well_posed(), badly_scaled(), correlated(), unbalanced(), weighted())


def problems() -> st.SearchStrategy[Data]:
    """Any kind with two classes and more rows than columns."""
    return st.one_of(solvable(), separated(), quasi_separated(), rank_deficient())
