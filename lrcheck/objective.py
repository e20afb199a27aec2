"""The loss, gradient and Hessian, written once.

    f(w) = sum_i weight_i * log(1 + exp(-m_i)) + w.R.w / 2        m = Z w, the margins

Row i of Z is (1, x_i) times the label's sign, so the intercept comes first. This is always the summed
objective; callers divide for the mean. Large data are read in blocks of rows and never copied.
Margins past 709 overflow harmlessly, so callers run under `np.errstate`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

EPS = float(np.finfo(float).eps)
BLOCK_CELLS = 2**20  # a block stays in cache between the two products of a pass
SMALL_CELLS = 2**17  # below this, the number of NumPy calls matters more than a copy


def row_loss(margins: Array) -> Array:
    losses: Array = np.log1p(np.exp(-np.abs(margins)))
    losses -= np.minimum(margins, 0.0)
    return losses


def residual(margins: Array) -> Array:
    """The probability given to the wrong label: minus the slope of `row_loss`. Overflow gives 0."""
    odds: Array = np.exp(margins)
    odds += 1.0
    np.reciprocal(odds, odds)
    return odds


def curvature(margins: Array) -> Array:
    """The second derivative of `row_loss`, p (1 - p). Overflow gives 0."""
    bends: Array = np.cosh(margins)
    bends += 1.0
    np.divide(0.5, bends, bends)
    return bends


class Point(NamedTuple):
    w: Array
    loss: float
    gradient: Array


@dataclass(frozen=True, eq=False)
class Objective:
    X: Array
    sign: Array | None = None  # None once the signs and the ones are folded into X
    weight: Array | None = None
    intercept: bool = False  # whether a column of ones is implied before X
    ridge: Array | None = None  # R, or its diagonal
    basis: Array | None = None  # if set, the rows are Z @ basis

    @property
    def rows(self) -> int:
        return len(self.X)

    @property
    def size(self) -> int:
        return int(self.X.shape[1] + self.intercept if self.basis is None else self.basis.shape[1])

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows if self.weight is None else self.weight.sum())

    def evaluate(self, w: Array) -> Point:
        """The loss and the gradient in one pass."""
        gradient = self.penalty_gradient(w)
        loss = 0.0 if self.ridge is None else w.dot(gradient) / 2
        for block in self.blocks():
            margins = block._times(w)
            loss += block._loss(margins)
            gradient -= block._downhill(margins)
        return Point(w, float(loss), gradient)

    def downhill(self, w: Array) -> Array:
        """Minus the gradient, alone: the inner loop of gradient descent."""
        if self._whole:
            downhill = self._downhill(self._times(w))
            return downhill if self.ridge is None else downhill - self.penalty_gradient(w)
        return sum((block._downhill(block._times(w)) for block in self.blocks()), -self.penalty_gradient(w))

    def loss(self, w: Array) -> Array:
        """The loss at one point, or at each row of a matrix of points."""
        penalty: Array = (w * self.penalty_gradient(w)).sum(-1) / 2
        return sum((block._loss(block._times(w)) for block in self.blocks()), penalty)

    def hessian(self, w: Array, single: bool = False) -> Array:
        return self.gram(lambda block: block.curvatures(w), single=single)

    def curvatures(self, w: Array) -> Array:
        return self.weighted(curvature(self.margins(w)))

    def margins(self, w: Array) -> Array:
        if self._whole:
            return self._times(w)
        return np.concatenate([block._times(w) for block in self.blocks()], axis=-1)

    def pull(self, values: Array) -> Array:
        """Z' values."""
        blocks = zip(self.blocks(), self._cuts)
        return sum((block._pull(values[cut]) for block, cut in blocks), np.zeros(self.size))

    def gram(self, factors: Callable[[Objective], Array], ridge_times: float = 1.0, single: bool = False) -> Array:
        """Z' diag(c) Z + ridge_times * R, where `factors` gives c for one block of rows.

        `single` multiplies in single precision, which is twice as fast and enough to steer by.
        """
        gram = np.zeros((self.size, self.size)) if self.ridge is None else ridge_times * self.ridge_matrix
        for block in self.blocks():
            roots = np.sqrt(factors(block))
            if single:
                roots, scaled = roots.astype(np.float32), block.X.astype(np.float32)
                scaled *= roots[:, None]
            else:
                scaled = block.X * roots[:, None]
            if block.intercept:
                gram[0, 0] += roots @ roots
                gram[0, 1:] += roots @ scaled
                gram[1:, 0] = gram[0, 1:]
                gram[1:, 1:] += scaled.T @ scaled
            else:
                gram += scaled.T.dot(scaled)
        return gram

    def gram_of(self, factors: Array) -> Array:
        cuts = iter(self._cuts)
        return self.gram(lambda block: factors[next(cuts)])

    def gram_times(self, factors: Array, v: Array) -> Array:
        """(Z' diag(factors) Z + R) v, without the matrix."""
        image: Array = self.pull(factors * self.margins(v)) + self.penalty_gradient(v)
        return image

    def penalty_gradient(self, w: Array) -> Array:
        if self.ridge is None:
            return np.zeros(w.shape)
        gradient: Array = w * self.ridge if self.ridge.ndim == 1 else w @ self.ridge
        return gradient

    @property
    def ridge_matrix(self) -> Array:
        ridge = np.zeros(self.size) if self.ridge is None else self.ridge
        return np.diag(ridge) if ridge.ndim == 1 else ridge

    @property
    def row_weights(self) -> Array:
        return np.ones(self.rows) if self.weight is None else self.weight

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight

    def take(self, rows: Array | slice) -> Objective:
        sign, weight = (None if values is None else values[rows] for values in (self.sign, self.weight))
        return Objective(self.X[rows], sign, weight, self.intercept, self.ridge, self.basis)

    def folded(self) -> Objective:
        """The same objective with Z written out as X: a copy, but fewer operations a call."""
        if self.sign is None and self.basis is None:
            return self
        Z = np.ones((self.rows, self.X.shape[1] + self.intercept), order="F" if self._whole else "C")
        Z[:, int(self.intercept) :] = self.X
        if self.sign is not None:
            Z *= self.sign[:, None]
        if self.basis is not None:
            Z = _accurate_product(Z, self.basis)
        return Objective(Z, None, self.weight, False, self.ridge)

    def compact(self) -> Objective:
        """Folded, where the copy is small enough to pay."""
        limit = SMALL_CELLS if self.basis is None else 8 * BLOCK_CELLS
        if self.X.size > limit:
            return self
        if self._whole:
            return self.folded()
        Z = np.concatenate([block.folded().X for block in self.blocks()])
        return Objective(Z, None, self.weight, False, self.ridge)

    def rebased(self, basis: Array) -> Objective:
        """The objective as a function of u, where w = basis @ u."""
        ridge = None if self.ridge is None else self.penalty_gradient(basis.T) @ basis
        return replace(self, basis=basis, ridge=ridge).compact()

    def blocks(self) -> Iterable[Objective]:
        if self._whole:
            return (self,)
        return self._views if self.basis is None else (self.take(cut).folded() for cut in self._cuts)

    @cached_property
    def _cuts(self) -> list[slice]:
        cells = BLOCK_CELLS if self.basis is None else BLOCK_CELLS // 16
        count = -(-self.rows // max(cells // max(self.X.shape[1], 32), 256))
        length = -(-self.rows // count)
        return [slice(start, start + length) for start in range(0, self.rows, length)]

    @cached_property
    def _views(self) -> list[Objective]:
        return [self.take(cut) for cut in self._cuts]

    @cached_property
    def _whole(self) -> bool:
        return self.basis is None and (self.rows <= 256 or self.rows * max(self.X.shape[1], 32) <= BLOCK_CELLS)

    def _times(self, w: Array) -> Array:
        if self.sign is None:  # dot is quicker to call than @, but would copy a slice of the caller's X
            return w.dot(self.X.T)  # type: ignore[no-any-return]
        margins: Array = w[..., int(self.intercept) :] @ self.X.T
        if self.intercept:
            margins += w[..., :1]
        margins *= self.sign
        return margins

    def _pull(self, values: Array) -> Array:
        if self.sign is None:
            return values.dot(self.X)  # type: ignore[no-any-return]
        values = values * self.sign
        pull: Array = values @ self.X
        return np.concatenate([[values.sum()], pull]) if self.intercept else pull

    def _downhill(self, margins: Array) -> Array:
        return self._pull(self.weighted(residual(margins)))

    def _loss(self, margins: Array) -> Array:
        total: Array = np.add.reduce(self.weighted(row_loss(margins)), -1)
        return total


def _accurate_product(Z: Array, basis: Array) -> Array:
    """Z @ basis with six more digits: the leading 20 bits of the two multiply without rounding."""

    def power_of_two(values: Array, axis: int) -> Array:
        power: Array = np.ldexp(1.0, np.frexp(np.abs(values).max(axis, keepdims=True, initial=0.0))[1])
        return power

    def leading(values: Array, axis: int) -> Array:
        unit = power_of_two(values, axis) * 2.0**-20
        rounded: Array = np.rint(values / unit) * unit
        return rounded

    units = power_of_two(basis, 1)
    Z, basis = Z * (units * basis.any(1, keepdims=True)).T, basis / units
    Z_high, basis_high = leading(Z, 1), leading(basis, 0)
    product: Array = Z_high @ basis_high + (Z_high @ (basis - basis_high) + (Z - Z_high) @ basis)
    return product
