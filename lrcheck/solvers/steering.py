"""How Newton's method gets its steps: which Hessian it uses, and for how long. The shortcuts are all here."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective, Point
from lrcheck.solvers import inverses
from lrcheck.solvers.inverses import Inverse
from lrcheck.solvers.line_search import line_search, reach

LARGE_CELLS = 20_000  # from here on, arithmetic costs more than the calls that ask for it
WIDE = 100  # past this many weights, one Hessian costs as much as a whole run without it
MATRIX_FREE_COLUMNS, MATRIX_FREE_WEIGHTS = 500, 2000
SAMPLED, ROWS_PER_WEIGHT = 32, 20  # a sample has one row in so many, and at least so many for each weight
FACTORED = 30  # past this many weights of several classes, a factored Hessian pays
LARGE_FALL = 0.005  # of the loss, in a step after which the curvature is no longer the same
SLOW_RATE = 0.1  # an exact Newton step near a finite optimum shrinks the decrement by more
UNKNOWN_RATE = 0.9  # at which the decrement is taken to shrink, until two have been seen
CERTIFIABLE = 5e-5  # a Newton decrement that the certificate accepts, even from a sample of the rows
MOST_ROUGH_HESSIANS, MOST_SAMPLE_STEPS = 20, 12
FIRST_STEP_ROWS = 1000

Guide = Callable[[Array], Inverse | None]


class Steering:
    """An exact Hessian for each step but the last, tiny one. That suits small data."""

    most_creeping: float = 3  # slow steps, before the optimum is taken to be at infinity
    stretches = True  # whether a step may be longer than Newton's
    is_slow = False  # enough to report progress

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.inverse: Inverse | None = None
        self.guess: Array | None = None  # a better start than zero
        self.secants: list[tuple[Array, Array]] = []  # the moves since `inverse` was made, and what each changed
        self.scale: float | None = None  # of `inverse`, where it is known better than the last move shows

    def renew(self, w: Array) -> None:
        """Make a new inverse; None if the Hessian is too near singular."""
        self.inverse = inverses.by_matrix(self.objective, w)

    def step(self, gradient: Array) -> Array:
        assert self.inverse is not None
        return -_corrected(self.inverse, self.secants, self.scale, gradient)

    def is_stale(self, decrement: float, rate: float, last_rate: float) -> bool:
        return False

    def shortening(self, w: Array, step: Array) -> float:
        return 1.0

    def learn(self, before: Point, after: Point, settling: bool) -> None:
        if not settling:
            self.inverse = None


class Patient(Steering):
    """For hard data: never a shortcut, and never giving up."""

    most_creeping = math.inf
    stretches = False

    def shortening(self, w: Array, step: Array) -> float:
        """A long step can lower the loss and still throw light rows to where they have no curvature."""
        return max(reach(self.objective, w, step), 1.0)

    def learn(self, before: Point, after: Point, settling: bool) -> None:
        self.inverse = None


class MatrixFree(Steering):
    """For data too wide for the Hessian."""

    most_creeping = 7
    is_slow = True

    def renew(self, w: Array) -> None:
        self.inverse = inverses.by_products(self.objective, w)

    def learn(self, before: Point, after: Point, settling: bool) -> None:
        self.inverse = None


class Thrifty(Steering):
    """For large data: rough Hessians, each kept and corrected by the steps for as long as that pays."""

    is_slow = True

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self._cheap = self._first_guides() + [self._rough] * MOST_ROUGH_HESSIANS
        self._inflation = 1.0  # of the last inverse

    def _rough(self, w: Array) -> Inverse | None:
        has_digits = self._inflation < inverses.MAX_SINGLE_INFLATION
        return inverses.by_matrix(self.objective, w, single=has_digits)

    def _first_guides(self) -> list[Guide]:
        """What costs less than any Hessian of all the rows. A sample also gives a `guess`."""
        objective = self.objective
        count = sample_size(objective.rows, objective.size)
        if objective.design.is_mixed:
            return []
        if objective.size > WIDE:
            return [] if inverses.is_correlated(objective) else [partial(inverses.by_diagonal, objective)]
        if objective.rows < 4 * count:
            return []
        sample = objective.sample(count).folded()
        self.guess = _rough_optimum(sample, noise=objective.total_weight / count * sample.size)
        return [] if self.guess is None else [partial(inverses.by_matrix, sample)]

    def renew(self, w: Array) -> None:
        self.secants, self.scale = [], None
        self.inverse = self._cheap.pop(0)(w) if self._cheap else None
        if self.inverse is None:
            self._cheap = []
            super().renew(w)
        else:
            self._inflation = self.inverse.inflation

    def is_stale(self, decrement: float, rate: float, last_rate: float) -> bool:
        trial_length = 3 if self.objective.size > WIDE else 0  # a diagonal needs some steps to show its worth
        if len(self.secants) <= trial_length:
            return False
        return is_worth_renewing(decrement, min(rate, last_rate if trial_length else 1), self.objective.size)

    def learn(self, before: Point, after: Point, settling: bool) -> None:
        if self.objective.size > WIDE and not before.w.any():
            self._leave_zero(before.gradient, after.w)
        else:
            self.secants.append((after.w - before.w, after.gradient - before.gradient))

    def _leave_zero(self, gradient: Array, w: Array) -> None:
        """The first step's secant would tell the curvature on the way. A sample tells it where the step ends."""
        assert self.inverse is not None
        some = self.objective.sample(FIRST_STEP_ROWS)
        across = np.sqrt(self.inverse.variances) * np.resize([1.0, -1.0], len(w))  # a direction like any other
        along, before, after = (some.squared_length(*at) for at in [(w, w), (0 * w, across), (w, across)])
        if min(along, before, after) > 0:
            self.secants.append((w, gradient * (along / w.dot(gradient))))
            self.scale = before / after


class Factored(Thrifty):
    """For large data with many classes: a factored Hessian, which is cheap enough to renew while the loss falls."""

    def __init__(self, objective: Objective, whitening: Array) -> None:
        super().__init__(objective)
        self._factored, self._is_early = partial(inverses.by_factors, objective, whitening), True

    def _first_guides(self) -> list[Guide]:
        return []

    def renew(self, w: Array) -> None:
        self.secants, self.scale = [], None
        self.inverse = self._factored(w) if self._is_early else None
        self._is_early = False
        if self.inverse is None:
            super().renew(w)

    def learn(self, before: Point, after: Point, settling: bool) -> None:
        super().learn(before, after, settling)
        if after.loss < (1 - LARGE_FALL) * before.loss:
            self.inverse, self._is_early = None, True


def by_matrices(objective: Objective) -> Steering:
    if objective.cells <= LARGE_CELLS:
        return Steering(objective)
    design = objective.design
    many = design.sets > 1 and design.size > FACTORED and not design.is_mixed
    has_cheap_sample = design.size <= WIDE and design.rows // SAMPLED >= ROWS_PER_WEIGHT * design.size
    if many and not has_cheap_sample and (whitening := inverses.whitening_of_columns(objective)) is not None:
        return Factored(objective, whitening)
    return Thrifty(objective)


def sample_size(rows: int, weights: int) -> int:
    return max(rows // SAMPLED, ROWS_PER_WEIGHT * weights, 1)


def is_too_wide(objective: Objective) -> bool:
    """Whether to try without the Hessian as a matrix first."""
    return objective.design.width >= MATRIX_FREE_COLUMNS or objective.size >= MATRIX_FREE_WEIGHTS


def quickest(objective: Objective) -> Steering:
    return MatrixFree(objective) if is_too_wide(objective) else by_matrices(objective.compact())


def first_point(objective: Objective, start: Array | None, guess: Array | None) -> tuple[Point, list[float]]:
    """Where to begin, and the losses so far. A start worse than zero has too little curvature to steer by."""
    at_zero = objective.total_weight * objective.family.loss_at_zero
    history = [at_zero] if start is None and guess is not None else []
    if (start := guess if start is None else start) is not None:
        if (point := objective.evaluate(start)).loss <= at_zero:
            return point, [*history, point.loss]
        history = history or [point.loss]
    return objective.evaluate(np.zeros(objective.size)), [*history, at_zero]


def at_rounding(objective: Objective, w: Array, step: Array, decrement: float, rate: float) -> bool:
    """A weight that is zero has no relative error, so it ends when the margins stop moving."""
    stuck = rate > UNKNOWN_RATE
    return decrement < 3e-11 * objective.total_weight**0.5 and reach(objective, w, step) < (1e-4 if stuck else 1e-10)


def _rough_optimum(sample: Objective, noise: float) -> Array | None:
    """Newton on a sample, until the steps are smaller than its sampling noise."""
    point: Point | None = sample.evaluate(np.zeros(sample.size))
    for _ in range(MOST_SAMPLE_STEPS):
        if point is None or (inverse := inverses.by_matrix(sample, point.w)) is None:
            break
        step = -inverse.times(point.gradient)
        if -(slope := float(point.gradient @ step)) < min(noise, point.loss / 10):
            guess: Array = point.w + step
            return guess
        point, _ = line_search(sample, point, step, slope, stretch=True)
    return None


def _corrected(inverse: Inverse, secants: list[tuple[Array, Array]], scale: float | None, v: Array) -> Array:
    """The inverse, corrected by what the steps since it was made have shown (BFGS), times v."""
    if not secants:
        return inverse.times(v)
    usable = [(move, change, bend) for move, change in secants if (bend := move.dot(change)) > 0]
    shares = []
    for move, change, bend in reversed(usable):
        shares.append(move.dot(v) / bend)
        v = v - shares[-1] * change
    v = inverse.times(v)
    if scale:
        v *= scale
    elif usable:
        _, change, bend = usable[-1]
        v *= bend / change.dot(inverse.times(change))
    for move, change, bend in usable:
        v += (shares.pop() - change.dot(v) / bend) * move
    return v


def is_worth_renewing(decrement: float, rate: float, size: int) -> bool:
    """Whether a new Hessian costs fewer passes than going on with this one."""
    return _passes_left(decrement, rate) > 4 + size / 12


def _passes_left(decrement: float, rate: float) -> float:
    if not 0 < rate < 0.7:
        return math.inf if rate else 0.0
    return math.log(1e-6 / decrement) / math.log(rate) if decrement else 0.0
