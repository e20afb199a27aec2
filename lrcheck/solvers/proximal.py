"""Proximal Newton, for a penalty with corners. Each step minimises the penalty plus a quadratic model, exactly."""

import math
from collections.abc import Iterator

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.design import BLOCK_CELLS
from lrcheck.model.objective import Objective, Point
from lrcheck.model.penalty import ElasticNet
from lrcheck.solvers import steering
from lrcheck.solvers.line_search import backtrack
from lrcheck.solvers.run import Course, Evidence, SolverRun, Stage, Status, require_matrix

FEWEST_CANDIDATES, MOST_CANDIDATES = 100, 500  # weights that may join a small model at once
CANDIDATE_PULL = 0.5  # as a share of the L1 penalty, from which a weight may soon leave zero
SAMPLE_GROWTH = 4
NARROW = 4  # a copy of the columns in use pays if there are this many times as many in all
ROUGH_DAMPING, EXACT_DAMPING = 1e-6, 1e-12  # of the Hessian's diagonal; dependent columns make it singular
TIE = 1e-11  # a pull this little above the L1 penalty is rounding
MOST_FACES, MOST_HALVINGS = 200, 8


def proximal_newton(
    objective: Objective, start: Array | None, tol: float, max_iter: int, exact: bool = False
) -> SolverRun:
    """Stop when each weight is within `tol`, relative to its size. Zeros are exact."""
    large = objective.cells > steering.LARGE_CELLS
    stages = _on_few_columns(objective, start, tol, exact or not large)
    return Course(max_iter, label=("proximal Newton", "iteration") if large else None).follow(stages)


def _on_few_columns(objective: Objective, start: Array | None, tol: float, exact: bool) -> Iterator[Stage]:
    """While most weights are zero, solve on the others' columns, and read all the columns only to check."""
    point, losses = steering.first_point(objective, start, None)
    calls = len(losses)
    yield Stage(point.w, losses, calls, calls)
    while objective.cells > BLOCK_CELLS:
        chosen = _candidates(objective, point, FEWEST_CANDIDATES)
        if NARROW * chosen.sum() >= objective.size:
            break
        narrow, kept = objective.narrowed(chosen)
        for stage in _stages(narrow, Point(point.w[kept], point.loss, point.gradient[kept]), tol, exact, calls):
            w, calls = np.zeros(objective.size), stage.evaluations
            w[kept] = stage.w
            yield Stage(w, stage.losses, calls, calls)
            if stage.claim:
                break
        point, calls = objective.evaluate(w), calls + 1
        if not objective.penalty.least_slope(w, point.gradient)[~kept].any():
            yield Stage(w, [], calls, calls, stage.claim, Evidence(objective, w, point.gradient))
    yield from _stages(objective, point, tol, exact, calls)


def _stages(objective: Objective, point: Point, tol: float, exact: bool, calls: int) -> Iterator[Stage]:
    model, previous, rate = _Model(objective, exact), math.inf, steering.UNKNOWN_RATE
    while True:
        step, decrement = model.step(point)
        last_rate, rate = rate, decrement / previous if previous < math.inf else steering.UNKNOWN_RATE
        if decrement < steering.CERTIFIABLE * objective.heft:
            accurate = (max(rate, last_rate, 0.02) * np.abs(step) <= tol * np.abs(point.w + step)).all()
            if accurate or steering.at_rounding(objective, point.w, step, decrement, rate):
                evidence = Evidence(objective, point.w, point.gradient)
                yield Stage(point.w + step, [point.loss - decrement**2 / 2], calls, calls, Status.CONVERGED, evidence)
        moved, tries = backtrack(objective, point, step, -(decrement**2))
        calls += tries
        stuck = moved is None or (rate >= 1 and decrement < steering.CERTIFIABLE * objective.heft)
        if stuck and model.exact:
            yield Stage(point.w, [], calls, calls, Status.STALLED, Evidence(objective, point.w, point.gradient))
        slow = previous < math.inf and steering.is_worth_renewing(decrement, min(rate, last_rate), model.size)
        if moved is None or tries > 1 or (slow and model.updates > 1):
            model.refine()
        else:
            model.learn(point, moved)
        point, previous = moved or point, decrement or math.inf
        yield Stage(point.w, [point.loss], calls, calls)


class _Model:
    """The Hessian among the weights that are not zero, or may soon not be.

    On large data it starts from a sample of the rows, and is corrected by the steps (BFGS).
    """

    def __init__(self, objective: Objective, exact: bool) -> None:
        self.objective, self.l1, self.exact = objective, objective.penalty.corners(objective.size), exact
        self.chosen, self.hessian = np.zeros(objective.size, bool), np.zeros((0, 0))
        self.updates, self._growth, self._sampled = 0, 1, False

    @property
    def size(self) -> int:
        return len(self.hessian)

    def step(self, point: Point) -> tuple[Array, float]:
        """To the model's minimum; and its length in standard errors."""
        pulled = self.objective.penalty.least_slope(point.w, point.gradient) != 0
        if self.exact or (pulled & ~self.chosen).any():
            self._renew(point)
        while not self.exact and (self.hessian.diagonal() <= 0)[pulled[self.chosen]].any():
            self.refine()  # the sample has missed a rare column
            self._renew(point)
        w, step = point.w[self.chosen], np.zeros_like(point.w)
        damped = self.hessian + np.diag(self.hessian.diagonal() * (EXACT_DAMPING if self.exact else ROUGH_DAMPING))
        step[self.chosen] = move = _minimum(damped, point.gradient[self.chosen], self.l1[self.chosen], w) - w
        return step, math.sqrt(max(move @ damped @ move, 0.0))

    def refine(self) -> None:
        """Take the next Hessian from more rows or, if this one had them all, in double precision."""
        self.exact, self._growth = self.exact or not self._sampled, self._growth * SAMPLE_GROWTH
        self.chosen = np.zeros_like(self.chosen)

    def learn(self, before: Point, after: Point) -> None:
        move, change = (after.w - before.w)[self.chosen], (after.gradient - before.gradient)[self.chosen]
        expected = self.hessian @ move
        if not self.exact and (bend := move @ change) > 0 and (expected_bend := move @ expected) > 0:
            # As margins grow, the curvature falls in all directions alike, so the whole matrix is scaled first.
            self.hessian -= np.outer(expected, expected / expected_bend)
            self.hessian *= bend / expected_bend
            self.hessian += np.outer(change, change / bend)
            self.updates += 1

    def _renew(self, point: Point) -> None:
        objective = self.objective
        affordable = min(max(objective.rows // steering.ROWS_PER_WEIGHT, FEWEST_CANDIDATES), MOST_CANDIDATES)
        self.chosen, self.updates = _candidates(objective, point, affordable), 0
        require_matrix(size := int(self.chosen.sum()), "An L1 penalty that leaves so many weights")
        count = self._growth * steering.sample_size(objective.rows, size)
        self._sampled = not self.exact and 2 * count < objective.rows
        part = objective.sample(count) if self._sampled else objective
        self.hessian = part.gram_among(self.chosen, part.curvatures(point.w), single=not self.exact)


def _candidates(objective: Objective, point: Point, affordable: int) -> Array:
    """The weights that are not zero, and those that are pulled hardest to leave it: so many, or as many again."""
    l1 = objective.penalty.corners(objective.size)
    chosen: Array = (point.w != 0) | (l1 == 0)
    if len(chosen) <= FEWEST_CANDIDATES:
        return np.ones_like(chosen)
    pulls = np.where(chosen, 0.0, np.abs(point.gradient) / l1)
    strongest = np.argsort(-pulls)[: max(affordable, chosen.sum())]
    chosen[strongest[pulls[strongest] > CANDIDATE_PULL]] = True
    return chosen


def _minimum(hessian: Array, gradient: Array, l1: Array, start: Array) -> Array:
    """Of the quadratic about `start` plus l1.|w|, by active sets. With the signs fixed, it is a linear solve."""
    penalty, curved = ElasticNet(l1=l1), hessian.diagonal() > 0
    w, settled = np.where(curved | (l1 == 0), start, 0.0), False
    for _ in range(MOST_FACES):
        slope = gradient + hessian @ (w - start)
        least, free = penalty.least_slope(w, slope), curved & ((w != 0) | (l1 == 0))
        entering = curved & ~free & (np.abs(least) > TIE * l1)
        if settled and not entering.any():
            break
        move = _move_on_face(hessian, least, free, entering)
        crossing = (l1 > 0) & (w * move < 0) & (np.abs(move) >= np.abs(w))
        settled = not crossing.any()
        w = w + move if settled else _before_the_corners(hessian, least, w, move, crossing)
    return w


def _move_on_face(hessian: Array, slope: Array, free: Array, entering: Array) -> Array:
    """Newton's step in the free weights, and in those entering ones that it takes the way they are pulled."""
    while True:
        face, move = np.flatnonzero(free | entering), np.zeros_like(slope)
        scale = hessian.diagonal()[face] ** -0.5
        move[face] = -scale * np.linalg.solve(hessian[face][:, face] * scale * scale[:, None], scale * slope[face])
        if not (backwards := entering & (move * slope >= 0)).any():
            return move
        entering = entering & ~backwards


def _before_the_corners(hessian: Array, slope: Array, w: Array, move: Array, crossing: Array) -> Array:
    """A lower point along the move, where the weights that would change sign stay at zero."""
    corners = np.full(len(w), np.inf)
    corners[crossing] = -w[crossing] / move[crossing]
    longer = [length for length in 0.5 ** np.arange(MOST_HALVINGS) if length > corners.min()]
    for length in [*longer, corners.min()]:  # as far as the first corner, the model always falls
        change = np.where(corners <= length, -w, length * move)
        if change @ (slope + hessian @ change / 2) < 0:
            break
    lower: Array = w + change
    return lower
