"""Which rows are separated and by which columns, by linear programs over a working set of rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import EPS, Array, spread_rows
from lrcheck.model.objective import Objective
from lrcheck.reference import columns as column_tools

CLEAR = 1e-9  # a margin that counts as positive, where rows and directions have size 1
MOST_COLUMNS_NAMED = 500  # past this, a direction is not thinned down to the columns that it needs


class Separation(NamedTuple):
    rows: Array  # true for the contests that are won by an infinite margin; with two classes, those are rows
    direction: Array  # along it the loss falls for ever
    shown: Array  # the same in the expanded weights, zero on those that are not needed
    complete: bool


def find_separation(objective: Objective, w: Array, usable: Array) -> Separation | None:
    """Search the `usable` weights, guided by the Newton iterate w. Only a verified direction is returned."""
    design = objective.design
    search = _Search(replace(objective, design=design.expanded()), design.expand(w).ravel())
    if (search.margins[search.live] > search.rounding(search.w)).all():
        rows, direction = search.live, search.w
    else:
        rows, support = search.separable_rows(np.resize(usable.reshape(design.sets, -1).any(0), len(search.w)))
        if not rows.any() or (found := search.widest(rows, support)) is None:
            return None
        direction = found
    if np.count_nonzero(direction) <= MOST_COLUMNS_NAMED:
        direction = search.thinned(rows, direction)
    return Separation(rows, design.reduce(direction), direction, bool((rows == search.live).all()))


def lone_separators(objective: Objective) -> Array:
    """For two classes, the columns that never lean both ways, such as a level whose rows all have one label."""

    def leanings(block: Objective) -> Array:
        Z = block.design.written()[block.live_contests]
        return np.array([(Z > 0).any(0), (Z < 0).any(0)])

    up, down = objective.summed(leanings) > 0
    lone: Array = up != down
    return lone


class _Search:
    """Its rows are the contests, and its columns the expanded weights."""

    def __init__(self, objective: Objective, w: Array) -> None:
        design = objective.design
        self.objective, self.w, self.live = objective, w, objective.live_contests
        middle = np.median(design.X[spread_rows(design.rows, 501)], axis=0)
        centre = middle if design.intercept else np.zeros_like(middle)
        sizes = column_tools.typical_sizes(design, centre)
        row_sizes = np.concatenate([column_tools.row_sizes(part.design, centre, sizes) for part in objective.blocks()])
        self.row_sizes = np.resize(row_sizes, len(self.live))
        self.intercepts = np.resize(np.arange(design.width) < design.intercept, len(w))
        self.centre, self.sizes = np.zeros(len(w)), np.ones(len(w))
        self.centre[~self.intercepts] = np.tile(centre, design.sets)
        self.sizes[~self.intercepts] = np.tile(sizes, design.sets)
        self.margins = objective.margins(w) / self.row_sizes
        self.batch = 3 * objective.size + 30
        self.working = np.zeros_like(self.live)
        self.working[self._lowest(np.abs(self.margins), self.live)] = True

    def rounding(self, direction: Array) -> float:
        return float(64 * EPS * np.abs(direction) @ (self.sizes + np.abs(self.centre)))

    def separable_rows(self, usable: Array) -> tuple[Array, Array]:
        """Konis's program, repeated on the remaining rows until no more come free."""
        rows, support = np.zeros_like(self.live), np.zeros_like(usable)
        while (rest := self.live & ~rows).any():
            gain = self.objective.pull(self.objective.family.credit(rest / self.row_sizes))
            if (found := self._solve(usable, rest, None, gain)) is None:
                break
            direction, margins = found
            if not (freed := rest & (margins > max(CLEAR, 100 * self.rounding(direction)))).any():
                break
            rows, support = rows | freed, support | (direction != 0)
        return rows, support

    def widest(self, rows: Array, chosen: Array) -> Array | None:
        """A direction on the chosen columns that separates `rows` and misplaces no other row."""
        found = self._solve(chosen, self.live, rows, np.zeros(self.objective.size))
        return None if found is None else found[0]

    def thinned(self, rows: Array, direction: Array) -> Array:
        """Drop the columns that the separation can do without, the least used first."""
        use = np.abs(self.w) * self.sizes
        use[self.intercepts] = np.inf
        order = [column for column in np.argsort(-use) if direction[column] or self.intercepts[column]]

        def attempt(columns: list[int]) -> Array | None:
            return self.widest(rows, np.isin(np.arange(len(direction)), columns)) if columns else None

        too_few, enough = 0, len(order)
        while enough - too_few > 1:
            count = (too_few + enough) // 2
            if (found := attempt(order[:count])) is None:
                too_few = count
            else:
                enough, direction = count, found
        needed = order[:enough]
        for column in needed[-2::-1] if enough <= 8 else []:
            if direction[column] and (found := attempt([c for c in needed if c != column])) is not None:
                needed.remove(column)
                direction = found
        return direction

    def _solve(self, chosen: Array, rows: Array, strict: Array | None, gain: Array) -> tuple[Array, Array] | None:
        """Maximise gain.b, or the least margin of the `strict` rows, keeping `rows` on their side."""
        from scipy.optimize import linprog

        columns = np.flatnonzero(chosen)
        basis = self._standardizing(columns)
        lifted = np.zeros_like(rows) if strict is None else strict
        cost = -np.r_[gain @ basis, strict is not None]
        for _ in range(200):
            working = np.flatnonzero(self.working & rows)
            Z = self.objective.contest_rows(working, basis) if len(working) else np.zeros((0, len(columns)))
            Z = Z / self.row_sizes[working, None]
            answer = linprog(
                cost / (np.abs(cost).max() or 1.0),
                A_ub=np.c_[-Z, lifted[working]],
                b_ub=np.zeros(len(working)),
                bounds=(-1, 1),
                options={"presolve": False, "primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
            )
            if answer.x is None or answer.fun > -CLEAR / 10:
                return None
            # The program leaves tied rows within its tolerance of the plane; put them on it exactly.
            scaled = answer.x[:-1]
            ties = Z[~lifted[working] & (np.abs(Z @ scaled) < CLEAR)]
            scaled -= np.linalg.lstsq(ties, ties @ scaled, rcond=self.rounding(basis @ scaled))[0]
            direction = basis @ np.where(np.abs(scaled) > 1e-14, scaled, 0.0)
            direction[self.intercepts & (np.abs(direction) < self.rounding(direction) / 2)] = 0.0
            margins, rounding = self.objective.margins(direction) / self.row_sizes, self.rounding(direction)
            misplaced = rows & np.where(lifted, margins <= 10 * rounding, margins < -rounding)
            if not misplaced.any():
                return direction, margins
            if not (unseen := misplaced & ~self.working).any():
                return None  # the rows overlap by less than the program's tolerance
            self.working[self._lowest(margins, unseen)] = True
        return None

    def _standardizing(self, columns: Array) -> Array:
        """A basis for these columns in which each has size 1, and is centred if its intercept is among them."""
        basis, places = np.zeros((len(self.w), len(columns))), np.arange(len(columns))
        firsts = columns - columns % self.objective.design.width
        centred = self.intercepts[firsts] & np.isin(firsts, columns)
        offsets = self.centre[columns] / self.sizes[columns]
        basis[columns, places] = 1 / self.sizes[columns] / np.where(centred, 1.0, 1 + np.abs(offsets))
        basis[firsts[centred], places[centred]] -= offsets[centred]
        return basis

    def _lowest(self, values: Array, among: Array) -> Array:
        rows = np.flatnonzero(among)
        return rows if len(rows) <= self.batch else rows[np.argpartition(values[rows], self.batch)[: self.batch]]
