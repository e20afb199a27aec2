"""The loss, gradient and Hessian, written once.

    f(w) = sum_i weight_i * family.loss(scores_i) + penalty.value(w)        scores = design.times(w)

This is always the summed objective; callers divide for the mean. An objective and its parts are never changed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from lrcheck.model import threads
from lrcheck.model.arrays import Array, even_cuts, spread_among, spread_rows
from lrcheck.model.design import Design, Folded
from lrcheck.model.family import Binary, Family
from lrcheck.model.penalty import NO_PENALTY, Penalty

RARE_SHARE = 0.4  # of an even share of the rows, below which a class is sampled on its own
RARE_ROWS = 4000  # the most that a small sample takes of each class, if one is rare
SHARES = 32  # the most runs of blocks that threads divide among them
LARGE_MATRIX = 500  # weights, from which BLAS shares the work on a matrix better than we can


class Point(NamedTuple):
    w: Array
    loss: float
    gradient: Array


@dataclass(eq=False)
class Objective:
    design: Design
    family: Family
    penalty: Penalty = NO_PENALTY
    weight: Array | None = None
    cut: slice | None = None  # a block's place among all the rows

    def __post_init__(self) -> None:
        self.rows, self.size = self.design.rows, self.design.size
        self._whole = self.design.is_one_block

    @staticmethod
    def binary(
        X: Array,
        sign: Array | None = None,
        weight: Array | None = None,
        intercept: bool = False,
        ridge: Array | None = None,
    ) -> Objective:
        """Two classes. Without `sign`, the signs and any ones are already folded into X."""
        return Objective(Folded(X) if sign is None else Design(X, sign, intercept), Binary(), Penalty(ridge), weight)

    @cached_property
    def total_weight(self) -> float:
        return float(self.rows if self.weight is None else self.weight.sum())

    @property
    def heft(self) -> float:
        """Light rows shrink every length in standard errors by this factor, and would make anything near."""
        return math.sqrt(min(self.total_weight / self.rows, 1.0))

    @property
    def row_weights(self) -> Array:
        return np.ones(self.rows) if self.weight is None else self.weight

    @property
    def live_contests(self) -> Array:
        return self.family.contests(self.row_weights > 0)

    @property
    def cells(self) -> int:
        """The products in one reading of the data."""
        return self.design.X.size * self.design.sets

    @property
    def lacks_a_class(self) -> bool:
        return not all(self.weighted(members).any() for members in self.family.members(self.design))

    def weighted(self, values: Array) -> Array:
        return values if self.weight is None else values * self.weight

    def evaluate(self, w: Array) -> Point:
        """The loss and its smooth part's gradient, in one pass."""
        if self._whole:
            loss, downhill = self._rows_loss_and_downhill(w)
        else:
            total = self.summed(lambda block: np.append(*block._rows_loss_and_downhill(w)))
            loss, downhill = total[0], total[1:]
        if self.penalty.is_zero:
            return Point(w, float(loss), -downhill)
        return Point(w, float(loss + self.penalty.value(w)), self.penalty.gradient(w) - downhill)

    def _rows_loss_and_downhill(self, w: Array) -> tuple[float, Array]:
        if self.weight is None:
            total, residuals = self.family.total_and_residual(self.design.times(w))
            return total, self.design.pull(residuals)
        losses, residuals = self.family.loss_and_residual(self.design.times(w))
        return np.add.reduce(losses * self.weight), self.design.pull(residuals * self.weight)

    def downhill(self, w: Array) -> Array:
        """Minus the gradient, alone: the inner loop of gradient descent."""
        downhill = self.rows_downhill(w) if self._whole else self.summed(lambda block: block.rows_downhill(w))
        return downhill if self.penalty.ridge is None else downhill - self.penalty.gradient(w)

    def rows_downhill(self, w: Array) -> Array:
        """The same for one block of rows, without the penalty."""
        return self.design.pull(self.weighted(self.family.residual(self.design.times(w))))

    def loss(self, w: Array) -> Array:
        """The loss at one point, or at each row of a matrix of points."""
        total = self.summed(lambda block: np.add.reduce(block.weighted(block.family.loss(block.design.times(w))), -1))
        return np.asarray(total + self.penalty.value(w))[()]

    def hessian(self, w: Array, single: bool = False) -> Array:
        if self._whole and self.penalty.is_zero and not single:  # on small data, each call counts
            return self.design.gram(self.curvatures(w))
        return self.gram(lambda block: block.curvatures(w), single=single)

    def curvatures(self, w: Array) -> Array:
        return self.weighted(self.family.curvature(self.scores(w)))

    def curvatures_within(self, w: Array, radii: Array | float) -> Array:
        return self.weighted(self.family.curvature_within(self.scores(w), radii))

    def scores(self, w: Array) -> Array:
        if self._whole:
            return self.design.times(w)
        scores = threads.mapped(lambda number: self._block(number).design.times(w), range(len(self._cuts)))
        return np.concatenate(scores, axis=-1)

    def margins(self, w: Array) -> Array:
        return self.family.margins(self.scores(w))

    def pull(self, values: Array) -> Array:
        """Z' values."""
        of_block = self.by_block(values)
        return self.summed(lambda block: block.design.pull(of_block(block)))

    def gram(self, factors: Callable[[Objective], Array], ridge_times: float = 1.0, single: bool = False) -> Array:
        """Z' diag(c) Z + ridge_times * R, where `factors` gives c for one block of rows."""
        gram = self.summed(lambda block: block.design.gram(factors(block), single), self.size < LARGE_MATRIX)
        gram = gram.astype(float, copy=False)
        return gram if self.penalty.ridge is None else gram + ridge_times * self.penalty.hessian(self.size)

    def by_block(self, factors: Array) -> Callable[[Objective], Array]:
        """Hands out the factors of all rows to the blocks."""
        if self._whole:
            return lambda block: factors
        return lambda block: factors[..., block.cut]

    def gram_of(self, factors: Array) -> Array:
        return self.gram(self.by_block(factors))

    def gram_among(self, chosen: Array, factors: Array, ridge_times: float = 1.0, single: bool = False) -> Array:
        """The chosen weights' part of the Gram matrix, which reads only their columns."""
        narrow, kept = self.narrowed(chosen)
        gram: Array = narrow.gram(narrow.by_block(factors), ridge_times, single)[chosen[kept]][:, chosen[kept]]
        return gram

    def gram_times(self, factors: Array, v: Array) -> Array:
        """(Z' diag(factors) Z + R) v, without the matrix."""
        of_block = self.by_block(factors)
        image = self.summed(lambda block: block.design.pull(block.design.bend(of_block(block), block.design.times(v))))
        image += self.penalty.gradient(v)
        return image

    def squared_length(self, w: Array, v: Array) -> float:
        """v.H.v, for the Hessian at w."""
        total = v @ self.penalty.gradient(v)
        for block in self.blocks():
            scores = block.design.times(v)
            total += np.vdot(scores, block.design.bend(block.curvatures(w), scores))
        return max(float(total), 0.0)

    def contest_rows(self, contests: Array, basis: Array | None = None) -> Array:
        """The matrix that gives these contests' margins from the weights, or from their coordinates in `basis`."""
        part = self.take(contests % self.rows)
        Z = (part.design if basis is None else replace(part.design, basis=basis)).written()
        rows: Array = part.family.margins(Z.T).T[contests // self.rows * part.rows + np.arange(part.rows)]
        return rows

    def take(self, rows: Array | slice) -> Objective:
        weight = None if self.weight is None else self.weight[rows]
        return Objective(
            self.design.take(rows),
            self.family.take(rows),
            self.penalty,
            weight,
            rows if isinstance(rows, slice) else None,
        )

    def without_ignored_rows(self) -> Objective:
        return self if self.weight is None else self.take(self.weight > 0)

    def without_contests(self, contests: Array) -> Objective:
        family, counts = self.family.without(contests)
        return replace(self, family=family, weight=self.weighted(counts))

    def sample(self, count: int) -> Objective:
        """A small objective that estimates the whole. Rare events need more rows, and of every class."""
        classes = self.family.members(self.design)
        sizes = [int(np.count_nonzero(members)) for members in classes]
        if min(sizes) > RARE_SHARE * self.rows / len(classes):
            rows = spread_rows(self.rows, count)
            shares = np.full(len(rows), self.rows / len(rows))
        else:
            each = max(count, min(4 * count, 2 * RARE_ROWS)) // len(classes)
            picks = [spread_among(members, size, each) for members, size in zip(classes, sizes)]
            rows = np.concatenate(picks)
            shares = np.concatenate([np.full(len(some), size / len(some)) for some, size in zip(picks, sizes) if size])
        part = self.take(rows)
        return replace(part, weight=part.weighted(shares))

    def narrowed(self, chosen: Array) -> tuple[Objective, Array]:
        """The objective on the ones and the chosen weights' columns; and which weights those columns have."""
        design, first = self.design, int(self.design.intercept)
        columns = np.asarray(chosen.reshape(design.sets, -1).any(0))
        columns[:first] = True
        kept = np.tile(columns, design.sets)
        if columns.all():
            return self, kept
        return replace(self.with_columns(design.X[:, columns[first:]]), penalty=self.penalty.among(kept)), kept

    def with_columns(self, X: Array) -> Objective:
        return replace(self, design=replace(self.design, X=X))

    def with_ridge(self, ridge: Array) -> Objective:
        return replace(self, penalty=Penalty(ridge))

    def folded(self) -> Objective:
        return Objective(self.design.folded(), self.family, self.penalty, self.weight, self.cut)

    def compact(self) -> Objective:
        """Folded, where the copy is small enough to pay."""
        if not self.design.is_worth_folding:
            return self
        if self._whole:
            return self.folded()
        parts = [block.design.folded() for block in self.blocks()]
        return replace(self, design=replace(parts[0], X=np.concatenate([part.X for part in parts])))

    def rebased(self, basis: Array) -> Objective:
        """The objective as a function of u, where w = basis @ u."""
        return replace(self, design=replace(self.design, basis=basis), penalty=self.penalty.rebased(basis)).compact()

    def blocks(self) -> Iterable[Objective]:
        return (self,) if self._whole else map(self._block, range(len(self._cuts)))

    def summed(self, of_block: Callable[[Objective], Array], shared: bool = True) -> Array:
        """Over the blocks, in an order that no number of threads changes."""
        if self._whole:
            return of_block(self)

        def of_run(numbers: range) -> Array:
            total = np.array(of_block(self._block(numbers[0])), float)
            for number in numbers[1:]:
                total += of_block(self._block(number))
            return total

        numbers = range(len(self._cuts))
        if not shared:
            return of_run(numbers)
        runs = [numbers[cut] for cut in even_cuts(len(numbers), -(-len(numbers) // SHARES))]
        total: Array = reduce(np.add, threads.mapped(of_run, runs))
        return total

    def sharing_threads(self) -> AbstractContextManager[object]:
        """To put around many passes."""
        is_long = not self._whole and len(self._cuts) >= threads.FEWEST_BLOCKS
        return threads.sharing() if is_long and self.size < LARGE_MATRIX else nullcontext()

    def _block(self, number: int) -> Objective:
        return self._views[number] if self.design.basis is None else self._views[number].folded()

    @cached_property
    def _cuts(self) -> list[slice]:
        return even_cuts(self.rows, self.design.block_rows)

    @cached_property
    def _views(self) -> list[Objective]:
        return [self.take(cut) for cut in self._cuts]
