"""Newton's method with a line search. On large data it reuses a Hessian for as long as that pays."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lrcheck.objective import SMALL_CELLS, Array, Objective, Point
from lrcheck.solvers import steering
from lrcheck.solvers.run import Run, Status, progress
from lrcheck.solvers.steering import Inverse

Steer = Callable[[Array], Inverse | None]

WIDE = 100  # from this many weights a Hessian costs as much as a whole run without one
CERTIFIABLE = 2e-5  # a Newton decrement that the certificate accepts, even from a sample of the rows


def newton(
    objective: Objective,
    start: Array | None,
    tol: float,
    max_iter: int,
    *,
    patient: bool = False,
    matrix_free: bool = False,
) -> Run:
    """Stop when each weight is within `tol`, relative to its size, or no margin moves any more.

    Claims STALLED when the Hessian is too near singular and, unless `patient`, when the steps creep
    on as they do towards an optimum at infinity.
    """
    exact = partial(steering.by_products if matrix_free else steering.by_matrix, objective)
    guess, cheap = _head_start(objective) if objective.X.size > SMALL_CELLS else (None, [])
    at_zero = objective.total_weight * math.log(2)
    history = [at_zero] if start is None and guess is not None else []
    start = guess if start is None else start
    point, evaluations = objective.evaluate(np.zeros(objective.size) if start is None else start), 1
    if start is not None and not point.loss <= at_zero:  # far out, there is no curvature to steer by
        history = history or [point.loss]
        point, evaluations = objective.evaluate(np.zeros(objective.size)), 2
    history.append(point.loss)

    # What a new Hessian costs, counted in passes over the data.
    refresh_cost = 0.0 if objective.X.size <= SMALL_CELLS or patient else 5 + objective.size / 12
    lightest = 1.0 if objective.weight is None else objective.weight[objective.weight > 0].min()
    separated_below = 0.69 * lightest if objective.ridge is None else 0.0
    heft = min(objective.total_weight / objective.rows, 1.0) ** 0.5
    inverse: Inverse | None = None
    secants: list[tuple[Array, Array]] = []
    previous, rate, creeping, claim = math.inf, 1.0, 0, Status.MAX_ITER
    while len(history) <= max_iter:
        if point.loss < separated_below:  # every row is on its own side
            claim = Status.SEPARATED
            break
        fresh = inverse is None
        if inverse is None:
            while inverse is None and cheap:
                inverse, fresh = cheap.pop(0)(point.w), False
            if inverse is None:
                inverse, fresh = exact(point.w), True
            secants = []
        if inverse is None:
            claim = Status.STALLED
            break
        step = -_apply(inverse, secants, point.gradient)
        slope = float(point.gradient.dot(step))
        decrement = math.sqrt(max(-slope, 0.0))
        last_rate, rate = rate, decrement / previous if previous < math.inf else 1.0
        passes_left = _passes_left(decrement, min(rate, last_rate if objective.size >= WIDE else 1.0))
        if len(secants) > (3 if objective.size >= WIDE else 0) and passes_left > refresh_cost:
            inverse, rate = None, last_rate
            continue
        if decrement < CERTIFIABLE * heft:
            shrink = max(rate, 1e-3) if fresh else max(rate, last_rate, 0.02)
            error = shrink * decrement * np.sqrt(inverse.variances)
            # Once rounding ends the progress, a step that moves no margin is as good as it gets.
            if (error <= tol * np.abs(point.w)).all() or (
                decrement < 3e-11 * objective.total_weight**0.5
                and _reach(objective, point.w, step) < (1e-4 if 0.9 < rate != 1 else 1e-10)
            ):
                history.append(point.loss + slope / 2)  # this last step is too small to need a pass
                counts = len(history) - 1, evaluations, evaluations
                return Run(point.w + step, Status.CONVERGED, *counts, history, None, (point.w, point.gradient))
        creeping += fresh and rate > 0.1 and decrement < 0.03 * heft
        # A long step can lower the loss and still throw light rows to where they have no curvature.
        cut = max(_reach(objective, point.w, step), 1.0) if patient else 1.0
        moved, calls = _line_search(objective, point, step / cut, slope / cut, stretch=fresh and not patient)
        evaluations += calls
        if moved is None or (creeping > 3 and not patient):
            claim = Status.STALLED
            break
        if refresh_cost and not (matrix_free and fresh):
            secants.append((moved.w - point.w, moved.gradient - point.gradient))
        else:
            inverse = None
        point, previous = moved, decrement or math.inf
        history.append(point.loss)
        if refresh_cost:
            progress.info("Newton step %d, summed loss %.8g", len(history) - 1, point.loss)
    return Run(point.w, claim, len(history) - 1, evaluations, evaluations, history)


def _head_start(objective: Objective) -> tuple[Array | None, list[Steer]]:
    """A rough optimum from a sample of the rows, and ways to steer that cost less than a Hessian."""
    if objective.sign is None or objective.basis is not None:
        return None, []
    guess, cheap = None, list[Steer]()
    count = max(objective.rows // 24, 40 * objective.size)
    if objective.size >= WIDE:
        cheap.append(partial(steering.by_diagonal, steering.sample(objective, 1000)))
    elif objective.rows >= 4 * count:
        part = steering.sample(objective, count).folded()
        guess = _rough_optimum(part, noise=objective.total_weight / count * objective.size)
        if guess is not None:
            cheap.append(partial(steering.by_matrix, part))
    return guess, cheap


def _rough_optimum(part: Objective, noise: float) -> Array | None:
    """Newton on a sample, until the steps are smaller than its sampling noise."""
    point: Point | None = part.evaluate(np.zeros(part.size))
    for _ in range(12):
        if point is None or (inverse := steering.by_matrix(part, point.w)) is None:
            break
        step = -inverse.times(point.gradient)
        if -(slope := float(point.gradient @ step)) < min(noise, point.loss / 20):
            guess: Array = point.w + step
            return guess
        point, _ = _line_search(part, point, step, slope, stretch=True)
    return None


def _apply(inverse: Inverse, secants: list[tuple[Array, Array]], v: Array) -> Array:
    """The inverse, corrected by what the steps since it was made have shown (BFGS), times v."""
    usable = [(move, change, bend) for move, change in secants if (bend := move.dot(change)) > 0]
    shares = []
    for move, change, bend in reversed(usable):
        shares.append(move.dot(v) / bend)
        v = v - shares[-1] * change
    v = inverse.times(v)
    if usable:
        _, change, bend = usable[-1]
        v *= bend / change.dot(inverse.times(change))
    for move, change, bend in usable:
        v += (shares.pop() - change.dot(v) / bend) * move
    return v


def _passes_left(decrement: float, rate: float) -> float:
    if not 0 < rate < 0.7:
        return math.inf if rate else 0.0
    return math.log(1e-6 / decrement) / math.log(rate) if decrement else 0.0


def _reach(objective: Objective, w: Array, step: Array) -> float:
    """The largest change that the step makes to a margin, relative to that margin."""
    return max(float((np.abs(block.margins(step)) / (2 + np.abs(block.margins(w)))).max()) for block in objective.blocks())


def _line_search(
    objective: Objective, point: Point, step: Array, slope: float, stretch: bool
) -> tuple[Point | None, int]:
    length = 1.0
    for calls in range(1, 60):  # noqa: B007
        trial = objective.evaluate(point.w + length * step)
        trial_slope = trial.gradient.dot(step)
        # Near the optimum, differences of the loss drown in rounding, but the slope stays readable.
        if trial.loss <= point.loss + 1e-4 * length * slope or (
            trial_slope <= -0.8 * slope and trial.loss <= point.loss * (1 + 1e-10)
        ):
            break
        length *= 0.5 if calls < 3 else 0.1
    else:
        return None, calls
    # The curvature falls as margins grow, so that a full step often stops well short.
    while stretch and 1 <= length < 4 and trial_slope < 0.25 * slope / length:
        length *= 2
        further, calls = objective.evaluate(point.w + length * step), calls + 1
        if not further.loss < trial.loss:
            break
        trial, trial_slope = further, further.gradient.dot(step)
    return trial, calls
