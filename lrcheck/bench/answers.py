"""The optimum of a benchmark problem, by plain means that share no code with the solvers under test."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lrcheck.results import InputError

if TYPE_CHECKING:
    from lrcheck.model.arrays import Array

BLOCK_ROWS = 2048
EXACT = 1e-10  # a last Newton step, in each weight times its column's standard deviation


class Truth(NamedTuple):
    weights: Array  # the intercept first; for softmax, one such row for each class
    spread: Array  # each column's standard deviation, and 1 for the intercept
    mean_hessian: Array | None = None

    def error(self, weights: Array) -> float:
        """The worst error of a weight times its column's standard deviation. Softmax weights are centred first."""
        gap = np.atleast_2d(weights - self.weights)
        if len(gap) > 1:
            gap = gap - gap.mean(0)
        return float(np.nan_to_num(np.abs(gap * self.spread).max(), nan=np.inf))

    def excess(self, weights: Array) -> float:
        """The loss above the optimum, per row, to second order: that takes no pass over the data."""
        gap = weights - self.weights
        return float(np.nan_to_num(gap @ self.mean_hessian @ gap / 2, nan=np.inf))


def of_two_classes(X: Array, y: Array, l2: float = 0.0) -> Truth:
    """Full Newton steps. The benchmark problems are tame enough for that."""
    w, spread = np.zeros(X.shape[1] + 1), _spread(X)
    ridge = np.r_[0.0, np.full(X.shape[1], l2)]
    for _ in range(50):
        gradient, hessian = _derivatives(X, y, w)
        hessian += np.diag(ridge)
        try:
            step = np.linalg.solve(hessian, gradient + ridge * w)
        except np.linalg.LinAlgError:
            break
        w -= step
        if np.abs(step * spread).max() < EXACT:
            return Truth(w, spread, hessian / len(y))
    raise InputError(f"This problem of {len(y):,} rows has no unique optimum. Use more rows.")


def of_softmax(X: Array, y: Array) -> Truth:
    """scikit-learn's Newton solver, on standardised columns and far past the accuracy that is asked."""
    from sklearn.linear_model import LogisticRegression

    mean, spread = X.mean(0), X.std(0)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit((X - mean) / spread, y)
    return Truth(np.c_[model.intercept_ - model.coef_ @ (mean / spread), model.coef_ / spread], _spread(X))


def under_l1(X: Array, y: Array, l1: float, guess: Array) -> Truth:
    """Newton steps with the guess's zeros and signs. The optimality conditions then prove those right."""
    w, signs, spread = guess.copy(), np.r_[0, np.sign(guess[1:])], _spread(X)
    used = np.r_[True, guess[1:] != 0]
    for _ in range(3):
        gradient, hessian = _derivatives(X[:, used[1:]], y, w[used])
        step = np.linalg.solve(hessian, gradient + l1 * signs[used])
        w[used] -= step
    pulls = _residuals(X, y, w) @ X
    same_signs = (np.sign(w[1:]) == signs[1:]).all()
    if np.abs(step * spread[used]).max() > EXACT or not same_signs or (np.abs(pulls[~used[1:]]) > l1).any():
        raise AssertionError("wrong answer: the zeros or signs are not the optimum's")
    return Truth(w, spread)


def _residuals(X: Array, y: Array, w: Array) -> Array:
    residuals: Array = (1 + np.tanh((X @ w[1:] + w[0]) / 2)) / 2 - y
    return residuals


def _derivatives(X: Array, y: Array, w: Array) -> tuple[Array, Array]:
    """A block at a time, so that the solver under test sets the peak memory."""
    gradient, hessian = np.zeros(len(w)), np.zeros((len(w), len(w)))
    for first in range(0, len(y), BLOCK_ROWS):
        rows, labels = X[first : first + BLOCK_ROWS], y[first : first + BLOCK_ROWS]
        Z, residuals = np.c_[np.ones(len(rows)), rows], _residuals(rows, labels, w)
        gradient += residuals @ Z
        Z *= np.sqrt(np.abs(residuals) * (1 - np.abs(residuals)))[:, None]
        hessian += Z.T @ Z
    return gradient, hessian


def _spread(X: Array) -> Array:
    spread: Array = np.r_[1.0, np.sqrt(np.einsum("ij,ij->j", X, X) / len(X) - X.mean(0) ** 2)]
    return spread
