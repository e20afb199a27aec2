"""Several classes: a row's loss is log(sum_k exp(score_k - its own class's score))."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.design import Design
from lrcheck.model.family import LARGEST_EXPONENT, Family

MOST_CURVATURE = 0.5  # the bound on a row's Hessian, which two equally likely classes reach


@dataclass(eq=False)
class Softmax(Family):
    """Scores are indexed by class, then row."""

    labels: Array  # each row's class, from 0
    classes: int
    beaten: Array | None = None  # by class and row: the rivals that have no chance, in the limit of a separation

    @property
    def loss_at_zero(self) -> float:
        return math.log(self.classes)

    def loss(self, scores: Array, /) -> Array:
        odds, shift = self._rivals_odds(scores)
        losses: Array = np.log1p(odds.sum(-2)) + shift
        return losses

    def residual(self, scores: Array, /) -> Array:
        odds, _ = self._rivals_odds(scores)
        return self._residual(odds, odds.sum(0))

    def loss_and_residual(self, scores: Array) -> tuple[Array, Array]:
        odds, shift = self._rivals_odds(scores)
        against = odds.sum(0)
        return np.log1p(against) + shift, self._residual(odds, against)

    def curvature(self, scores: Array, /) -> Array:
        """The probabilities, which `ClassDesign` reads as their covariance."""
        odds, _ = self._rivals_odds(scores)
        odds.ravel()[self._own] = 1.0
        odds /= odds.sum(0)
        return odds

    def curvature_within(self, scores: Array, radii: Array | float) -> Array:
        # Within the radius, no difference of two scores moves by more than sqrt(2) times it.
        grown = self.curvature(scores) * np.exp(np.minimum(math.sqrt(2) * radii, LARGEST_EXPONENT))
        return np.where(grown.sum(0) < self.classes * MOST_CURVATURE, grown, MOST_CURVATURE)

    def secant_curvature(self, scores: Array) -> Array:
        return np.full(scores.shape, MOST_CURVATURE)

    def members(self, design: Design) -> list[Array]:
        return [self.labels == label for label in range(self.classes)]

    def take(self, rows: Array | slice) -> Family:
        return Softmax(self.labels[rows], self.classes, None if self.beaten is None else self.beaten[:, rows])

    def contests(self, rows: Array) -> Array:
        rivals = np.tile(rows, self.classes)
        rivals[self._own] = False
        return rivals if self.beaten is None else rivals & ~self.beaten.ravel()

    def margins(self, scores: Array) -> Array:
        return np.reshape(self._own_scores(scores) - scores, (*scores.shape[:-2], -1))

    def credit(self, values: Array) -> Array:
        credit = -values.reshape(self.classes, -1)
        credit.ravel()[self._own] -= credit.sum(0)
        return credit

    def without(self, contests: Array) -> tuple[Family, Array]:
        return replace(self, beaten=contests.reshape(self.classes, -1)), np.ones(len(self.labels))

    @cached_property
    def _own(self) -> Array:
        """Where each row's own class is among the flattened scores."""
        rows = len(self.labels)
        places: Array = self.labels.astype(np.intp) * rows + np.arange(rows)
        return places

    def _own_scores(self, scores: Array) -> Array:
        return scores.reshape(*scores.shape[:-2], 1, -1).take(self._own, axis=-1)

    def _rivals_odds(self, scores: Array) -> tuple[Array, Array | float]:
        """Each other class's odds against the row's own, over exp(shift); and that shift, which is rarely needed."""
        odds = np.subtract(scores, self._own_scores(scores), order="C")
        shift: Array | float = 0.0
        if self.beaten is not None:
            odds[..., self.beaten] = -np.inf
        if odds.max() > LARGEST_EXPONENT:
            shift = np.maximum(odds.max(-2) - LARGEST_EXPONENT, 0.0)
            odds = np.minimum(odds - np.expand_dims(shift, -2), LARGEST_EXPONENT)  # rounding may leave more
        np.exp(odds, out=odds)
        odds.reshape(*odds.shape[:-2], -1)[..., self._own] = 0.0
        return odds, shift

    def _residual(self, odds: Array, against: Array) -> Array:
        odds.ravel()[self._own] = -against
        odds *= -1 / (1 + against)
        return odds
