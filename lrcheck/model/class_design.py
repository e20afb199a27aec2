"""The design of a model with one score for each class.

Adding one vector to every class's weights changes no probability. So the weights are `coding @ U`, and w is U, row
by row. With orthonormal contrasts as the coding, that freedom is gone, and a ridge and a gradient step on U are
exactly those on the classes' weights. An L1 penalty needs the classes' own weights, so its coding is the identity.

The factors q of a row, one for each class, stand for the matrix diag(q) - q q' / sum(q). That is the row's Hessian
if q is its probabilities; it grows with each q_k, and scales with q.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import numpy as np

from lrcheck.model.arrays import Array, accurate_product, even_cuts
from lrcheck.model.design import BLOCK_CELLS, FEWEST_COLUMNS, FEWEST_ROWS, SMALL_CELLS, Design

SCORE_CELLS = 2**16  # a block's scores stay in cache through all the operations on them
MOST_FOLDED_CELLS = 2**25


@cache
def contrasts(classes: int) -> Array:
    """Orthonormal columns that sum to zero.

    They are in general position. With a contrast that set one class against the rest, the separation of that
    class would leave only rounding on the Hessian's diagonal, which rescaling takes for curvature.
    """
    columns = np.random.default_rng(0).normal(size=(classes, classes))
    columns[:, 0] = 1.0
    return np.ascontiguousarray(np.linalg.qr(columns)[0][:, 1:])


@dataclass(eq=False)
class ClassDesign(Design):
    coding: Array = field(kw_only=True)

    @property
    def sets(self) -> int:
        return int(self.coding.shape[1])

    @property
    def block_rows(self) -> int:
        if self.is_mixed:
            return max(BLOCK_CELLS // (len(self.coding) * self.size), 1)
        in_cache = min(BLOCK_CELLS // max(self.width, FEWEST_COLUMNS), SCORE_CELLS // len(self.coding))
        return max(in_cache, FEWEST_ROWS)

    @property
    def is_worth_folding(self) -> bool:
        if self.basis is None:
            return self.X.size <= SMALL_CELLS
        return self.rows * len(self.coding) * self.size <= MOST_FOLDED_CELLS

    def expand(self, w: Array) -> Array:
        weights: Array = self.coding @ w.reshape(*w.shape[:-1], self.sets, self.width)
        return weights

    def reduce(self, weights: Array) -> Array:
        return np.ravel(self.coding.T @ weights.reshape(len(self.coding), self.width))

    def expanded(self) -> Design:
        return replace(self, coding=np.eye(len(self.coding)))

    def shifts(self, among: Array) -> Array:
        return np.asarray(among.reshape(self.sets, self.width).all(0) & (self.sets == len(self.coding)))

    def times(self, w: Array) -> Array:
        return super().times(self.expand(w))

    def pull(self, values: Array) -> Array:
        return self.reduce(super().pull(values))

    def gram(self, factors: Array, single: bool = False) -> Array:
        classes, width, kind = len(self.coding), self.width, np.float32 if single else np.float64
        roots: Array = (factors / np.sqrt(_totals(factors))).astype(kind)
        columns: Array = self._with_ones("F").T.astype(kind, copy=False)
        gram = np.zeros((classes * width, classes * width))
        for cut in even_cuts(self.rows, max(BLOCK_CELLS // 4 // len(gram), 4 * FEWEST_ROWS)):
            scaled = (roots[:, None, cut] * columns[:, cut]).reshape(len(gram), -1)
            gram -= scaled @ scaled.T
        # A class's own block is minus the sum of its others. Unlike q - q^2, that keeps its digits near q = 1.
        blocks, own = gram.reshape(classes, width, classes, width), np.arange(classes)
        blocks[own, :, own] = 0.0
        blocks[own, :, own] = -blocks.sum(2)
        coded = (self.coding.T @ gram.reshape(classes, -1)).reshape(-1, classes, width)
        return np.reshape(self.coding.T @ coded, (self.sets * width, -1))

    def gram_root(self, factors: Array) -> Array:
        Z = self.written()
        centred = Z - (factors / _totals(factors)).T[:, None] @ Z
        centred *= np.sqrt(factors).T[..., None]
        return np.reshape(centred, (-1, self.size))

    def bend(self, factors: Array, scores: Array) -> Array:
        bent: Array = factors * (scores - (factors * scores).sum(0) / _totals(factors))
        return bent

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.X[rows], None, self.intercept, self.basis, coding=self.coding)

    def written(self) -> Array:
        """Indexed by row, class and weight."""
        Z = self._with_ones("C")
        if self.basis is None:
            return np.reshape(Z[:, None, None] * self.coding[..., None], (self.rows, len(self.coding), -1))
        return np.stack([accurate_product(Z, each) for each in self.expand(self.basis.T).transpose(1, 2, 0)], axis=1)

    def folded(self) -> Design:
        if self.basis is None:
            return replace(self, X=self._with_ones("F"), intercept=False)
        return MixedClasses(self.written(), coding=self.coding)


class MixedClasses(ClassDesign):
    """After a change of basis every weight acts on every class, so X is Z as `written` gives it."""

    @property
    def sets(self) -> int:
        return 1

    @property
    def is_mixed(self) -> bool:
        return True

    def times(self, w: Array) -> Array:
        scores = w @ self.X.reshape(-1, self.size).T
        return np.ascontiguousarray(scores.reshape(*w.shape[:-1], self.rows, -1).swapaxes(-1, -2))

    def pull(self, values: Array) -> Array:
        pull: Array = values.T.ravel() @ self.X.reshape(-1, self.size)
        return pull

    def gram(self, factors: Array, single: bool = False) -> Array:
        root: Array = self.gram_root(factors).astype(np.float32 if single else np.float64, copy=False)
        gram: Array = root.T @ root
        return gram

    def squared_norms(self) -> Array:
        norms: Array = np.square(self.X).sum((1, 2))
        return norms

    def written(self) -> Array:
        return self.X

    def folded(self) -> Design:
        return self


def _totals(factors: Array) -> Array:
    """Each row's sum, as a divisor."""
    totals = factors.sum(0)
    return np.where(totals > 0, totals, 1.0)
