"""The linear map Z from weights to scores: the ones, the labels' signs, blocks and a change of basis.

Row i of Z is (1, x_i) times its label's sign, so the intercept comes first and a score is a margin.
Large data are read in blocks of rows and never copied. Arrays of scores have the rows on their last axis.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from lrcheck.model.arrays import Array, accurate_product

BLOCK_CELLS = 2**20  # data up to this size are one block
CACHED_CELLS = 2**19  # a block of larger data: each thread's stays in cache between the two products of a pass
SMALL_CELLS = 2**17  # below this, the number of NumPy calls matters more than a copy
FEWEST_ROWS, FEWEST_COLUMNS = 256, 32  # that a block is reckoned to have


@dataclass(eq=False)
class Design:
    X: Array
    sign: Array | None = None
    intercept: bool = False  # whether a column of ones is implied before X
    basis: Array | None = None  # if set, the rows are Z @ basis, and must be `folded` before use

    @property
    def rows(self) -> int:
        return len(self.X)

    @property
    def width(self) -> int:
        """The number of columns, the ones included."""
        return int(self.X.shape[-1] + self.intercept)

    @property
    def sets(self) -> int:
        """How many weights each column has."""
        return 1

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.sets * self.width if self.basis is None else int(self.basis.shape[1])

    @property
    def block_rows(self) -> int:
        columns, cells = self.X.shape[-1], BLOCK_CELLS if self.basis is None else BLOCK_CELLS // 16
        rows = cells // max(columns, FEWEST_COLUMNS)
        if len(self.X) > rows:
            rows = min(rows, CACHED_CELLS // max(columns, 1))
        return max(rows, FEWEST_ROWS)

    @property
    def is_mixed(self) -> bool:
        """Whether a change of basis has parted the weights from the columns of X."""
        return self.basis is not None

    @property
    def is_one_block(self) -> bool:
        return self.basis is None and (len(self.X) <= FEWEST_ROWS or len(self.X) <= self.block_rows)

    @property
    def is_worth_folding(self) -> bool:
        return self.X.size <= (SMALL_CELLS if self.basis is None else 8 * BLOCK_CELLS)

    def expand(self, w: Array) -> Array:
        """The weights as users know them."""
        return w

    def reduce(self, weights: Array) -> Array:
        """The reverse."""
        return weights.ravel()

    def expanded(self) -> Design:
        """The design of the expanded weights."""
        return self

    def shifts(self, among: Array) -> Array:
        """The columns whose weights are all among these, and can all move together without effect."""
        return np.zeros(self.width, bool)

    def times(self, w: Array) -> Array:
        """Z w, for one vector of weights or for each row of a matrix."""
        scores: Array = w[..., int(self.intercept) :] @ self.X.T
        if self.intercept:
            scores += w[..., :1]
        if self.sign is not None:
            scores *= self.sign
        return scores

    def pull(self, values: Array) -> Array:
        """Z' values."""
        if self.sign is not None:
            values = values * self.sign
        # `@` keeps other threads waiting when its result is small, but `dot` would copy a slice.
        pull: Array = values.dot(self.X) if self.X.flags.forc else values @ self.X
        return np.concatenate([values.sum(-1, keepdims=True), pull], axis=-1) if self.intercept else pull

    def gram(self, factors: Array, single: bool = False) -> Array:
        """Z' diag(factors) Z. `single` multiplies in single precision: twice as fast, and enough to steer by."""
        roots = np.sqrt(factors)
        if single:
            roots, scaled = roots.astype(np.float32), self.X.astype(np.float32)
            scaled *= roots[:, None]
        else:
            scaled = self.X * roots[:, None]
        if not self.intercept:
            return scaled.T.dot(scaled)  # type: ignore[no-any-return]
        gram = np.empty((self.width, self.width))
        gram[0, 0] = roots @ roots
        gram[0, 1:] = gram[1:, 0] = roots.dot(scaled)
        gram[1:, 1:] = scaled.T.dot(scaled)
        return gram

    def gram_root(self, factors: Array) -> Array:
        """A tall matrix A whose A'A is the Gram matrix."""
        root: Array = self.written() * np.sqrt(factors)[:, None]
        return root

    def bend(self, factors: Array, scores: Array) -> Array:
        """The middle of the Gram matrix, applied to scores."""
        bent: Array = factors * scores
        return bent

    def squared_norms(self) -> Array:
        """Of each row, with its one."""
        norms: Array = np.einsum("ij,ij->i", self.X, self.X) + self.intercept
        return norms

    def squared_columns(self, weight: Array | None = None) -> Array:
        """Each column's sum of squares, the ones included."""
        X = self.X
        squares: Array = np.einsum("ij,ij->j", X, X) if weight is None else np.einsum("ij,ij,i->j", X, X, weight)
        return np.concatenate([[self.rows if weight is None else weight.sum()], squares]) if self.intercept else squares

    def take(self, rows: Array | slice) -> Self:
        return type(self)(
            self._rows_of_X(rows), None if self.sign is None else self.sign[rows], self.intercept, self.basis
        )

    def _rows_of_X(self, rows: Array | slice) -> Array:
        """`take` is twice as quick as an index, but would first copy all of an X in another order."""
        by_number = isinstance(rows, np.ndarray) and rows.dtype != bool
        return self.X.take(rows, 0) if by_number and self.X.flags.c_contiguous else self.X[rows]  # type: ignore[arg-type]

    def ones(self) -> Design:
        """The design of an intercept alone."""
        return replace(self, X=self.X[:, :0], intercept=True)

    def written(self) -> Array:
        return self.folded().X

    def folded(self) -> Design:
        """The same map with Z written out as X: a copy, but fewer operations a call."""
        Z = self._with_ones("F" if self.is_one_block else "C")
        if self.sign is not None:
            Z *= self.sign[:, None]
        return Folded(Z if self.basis is None else accurate_product(Z, self.basis))

    def _with_ones(self, order: Literal["C", "F"]) -> Array:
        Z = np.ones((self.rows, self.width), order=order)
        Z[:, int(self.intercept) :] = self.X
        return Z


class Folded(Design):
    """X is Z itself, and ours: `dot` is quicker to call than `@`, but would copy a slice of a caller's X."""

    def times(self, w: Array) -> Array:
        return w.dot(self.X.T)  # type: ignore[no-any-return]

    def pull(self, values: Array) -> Array:
        return values.dot(self.X)  # type: ignore[no-any-return]

    def folded(self) -> Design:
        return self if self.basis is None else super().folded()
