"""What is added to the rows' losses."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from lrcheck.model.arrays import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """The ridge w.R.w / 2, or nothing."""

    ridge: Array | None = None  # R, or its diagonal
    is_smooth = True

    @property
    def is_zero(self) -> bool:
        return self.ridge is None

    def acts_on(self, size: int) -> Array:
        """Which of the weights are penalised."""
        return (self.diagonal(size) > 0) | (self.corners(size) > 0)

    def diagonal(self, size: int) -> Array:
        """Of R."""
        if self.ridge is None:
            return np.zeros(size)
        return self.ridge if self.ridge.ndim == 1 else self.ridge.diagonal()

    def corners(self, size: int) -> Array:
        """For each weight, half the jump in the slope at zero."""
        return np.zeros(size)

    def value(self, w: Array) -> Array | float:
        """At one point, or at each row of a matrix of points."""
        return 0.0 if self.ridge is None else np.vecdot(w, self.gradient(w)) / 2

    def gradient(self, w: Array) -> Array:
        """Of the smooth part."""
        if self.ridge is None:
            return np.zeros(w.shape)
        gradient: Array = w * self.ridge if self.ridge.ndim == 1 else w @ self.ridge
        return gradient

    def hessian(self, size: int) -> Array:
        if self.ridge is None:
            return np.zeros((size, size))
        return np.diag(self.ridge) if self.ridge.ndim == 1 else self.ridge

    def among(self, kept: Array) -> Penalty:
        """On some of the weights, the others being zero."""
        return self if self.ridge is None else Penalty(self.ridge[kept])

    def rebased(self, basis: Array) -> Penalty:
        """As a function of u, where w = basis @ u."""
        return self if self.ridge is None else Penalty(self.gradient(basis.T) @ basis)

    def proximal(self, w: Array, step: float) -> Array:
        """What the part that is not smooth does to w, after a gradient step on the rest."""
        return w

    def least_slope(self, w: Array, gradient: Array) -> Array:
        """The smallest subgradient, given the gradient of all that is smooth. It is zero just at an optimum."""
        return gradient

    def corner_cost(self, w: Array, optimum: Array, gradient: Array) -> float:
        """What the corners between the optimum and w add to the loss, given the smooth gradient at the optimum."""
        return 0.0


@dataclass(frozen=True, eq=False)
class ElasticNet(Penalty):
    """l1.|w|, and any ridge."""

    l1: Array = field(kw_only=True)
    is_smooth = False

    @property
    def is_zero(self) -> bool:
        return False

    def corners(self, size: int) -> Array:
        return self.l1

    def value(self, w: Array) -> Array | float:
        value: Array = super().value(w) + np.abs(w) @ self.l1
        return value

    def among(self, kept: Array) -> Penalty:
        return ElasticNet(super().among(kept).ridge, l1=self.l1[kept])

    def rebased(self, basis: Array) -> Penalty:
        raise TypeError("an L1 penalty holds only in its own basis")

    def proximal(self, w: Array, step: float) -> Array:
        return _shrunk(w, step * self.l1)

    def least_slope(self, w: Array, gradient: Array) -> Array:
        return np.where(w != 0, gradient + self.l1 * np.sign(w), _shrunk(gradient, self.l1))

    def corner_cost(self, w: Array, optimum: Array, gradient: Array) -> float:
        slopes = np.where(optimum != 0, self.l1 * np.sign(optimum), np.clip(-gradient, -self.l1, self.l1))
        return float((self.l1 * np.abs(w) - slopes * w).sum())


def _shrunk(values: Array, by: Array) -> Array:
    shrunk: Array = values - np.clip(values, -by, by)
    return shrunk


NO_PENALTY = Penalty()
