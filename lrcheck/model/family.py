"""A row's loss, residual and curvature, as functions of its scores.

Margins past 709 overflow harmlessly, so callers run under `np.errstate`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.design import Design

LARGEST_EXPONENT = 600.0  # a sum of such powers does not overflow, and 1 is nothing beside one
FACTORS, FEWEST_FOR_PRODUCTS = 32, 4000  # rows
SMALLEST_MEAN_LOSS = 1e-3  # below this, adding 1 to the odds would cost the loss its last digits


class Family(ABC):
    """Curvatures are the factors of the design's Gram matrix. They scale with a row's weight."""

    @property
    @abstractmethod
    def loss_at_zero(self) -> float:
        """Of one row."""

    @abstractmethod
    def loss(self, scores: Array, /) -> Array: ...

    @abstractmethod
    def residual(self, scores: Array, /) -> Array:
        """Minus the slope of the loss."""

    def loss_and_residual(self, scores: Array) -> tuple[Array, Array]:
        return self.loss(scores), self.residual(scores)

    def total_and_residual(self, scores: Array) -> tuple[float, Array]:
        """The same with the losses summed."""
        losses, residuals = self.loss_and_residual(scores)
        return np.add.reduce(losses), residuals

    @abstractmethod
    def curvature(self, scores: Array, /) -> Array: ...

    @abstractmethod
    def curvature_within(self, scores: Array, radii: Array | float) -> Array:
        """A bound on the curvature wherever each row's scores are within its radius of these."""

    @abstractmethod
    def secant_curvature(self, scores: Array) -> Array:
        """A bound on the mean curvature along any line that ends at these scores."""

    @abstractmethod
    def members(self, design: Design) -> list[Array]:
        """For each class, which rows belong to it."""

    @abstractmethod
    def take(self, rows: Array | slice) -> Family: ...

    # A contest sets a row's own class against one other. They are numbered so that contest % rows is the row.

    @abstractmethod
    def contests(self, rows: Array) -> Array:
        """Which contests the marked rows have."""

    @abstractmethod
    def margins(self, scores: Array) -> Array:
        """By how much the row's own class leads in each contest."""

    @abstractmethod
    def credit(self, values: Array) -> Array:
        """The transpose of `margins`."""

    @abstractmethod
    def without(self, contests: Array) -> tuple[Family, Array]:
        """Once these contests are won by an infinite margin: the family, and which rows still count."""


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


class Binary(Family):
    """Two classes. The design holds the labels, as signs, so a row's one score is its margin."""

    loss_at_zero = math.log(2)
    loss = staticmethod(row_loss)
    residual = staticmethod(residual)
    curvature = staticmethod(curvature)

    def loss_and_residual(self, scores: Array) -> tuple[Array, Array]:
        """From one `exp`, unless that would overflow."""
        if not np.minimum.reduce(scores) > -LARGEST_EXPONENT:
            return super().loss_and_residual(scores)
        odds = np.negative(scores)
        np.exp(odds, odds)
        losses = np.log1p(odds)
        odds /= odds + 1.0
        return losses, odds

    def total_and_residual(self, scores: Array) -> tuple[float, Array]:
        """The logarithm of a product spares one for each row, unless the product overflows or is nearly 1."""
        if len(scores) >= FEWEST_FOR_PRODUCTS:
            odds = np.negative(scores)
            np.exp(odds, odds)
            factors, spare = odds + 1.0, len(scores) % FACTORS
            products = np.multiply.reduce(factors[spare:].reshape(FACTORS, -1))
            total = np.add.reduce(np.log(np.concatenate([factors[:spare], products])))
            if SMALLEST_MEAN_LOSS * len(scores) < total < math.inf:
                odds /= factors
                return total, odds
        return super().total_and_residual(scores)

    def curvature_within(self, scores: Array, radii: Array | float) -> Array:
        return curvature(np.maximum(np.abs(scores) - radii, 0))

    def secant_curvature(self, scores: Array) -> Array:
        knots = np.r_[0.0, np.geomspace(0.05, 1e4, 80)]
        others = np.linspace(-12, 0, 400)[:-1, None]
        slopes = ((residual(others) - residual(knots)) / (knots - others)).max(0)
        # The slope falls as the margin grows, so the knot below is a bound; 0.1% covers the grid.
        bounds: Array = np.minimum(1.001 * slopes, 0.25)[np.searchsorted(knots, np.abs(scores), "right") - 1]
        return bounds

    def members(self, design: Design) -> list[Array]:
        positive = (design.X[:, 0] if design.sign is None else design.sign) > 0  # folded, the ones are the signs
        return [~positive, positive]

    def take(self, rows: Array | slice) -> Family:
        return self

    def contests(self, rows: Array) -> Array:
        return rows

    def margins(self, scores: Array) -> Array:
        return scores

    def credit(self, values: Array) -> Array:
        return values

    def without(self, contests: Array) -> tuple[Family, Array]:
        return self, 1.0 * ~contests
