"""Newton's method with a line search. On large data it reuses a Hessian for as long as that pays."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lrcheck.objective import Array, Objective, Point
from lrcheck.solvers import steering
from lrcheck.solvers.run import Run, Status, report_progress
from lrcheck.solvers.steering import Inverse

Steer = Callable[[Array], Inverse | None]

LARGE_CELLS = 20_000  # from here on, arithmetic costs more than the calls that ask for it
WIDE = 100  # past this many weights, one Hessian costs as much as a whole run without it
UNKNOWN_RATE = 0.9  # at which the decrement is taken to shrink, until two have been seen
CERTIFIABLE = 5e-5  # a Newton decrement that the certificate accepts, even from a sample of the rows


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
    # On large data, `inverse` is kept and corrected by `secants`. `rate` is the decrement's last ratio.
    large = objective.X.size > LARGE_CELLS and not patient and not matrix_free
    guess, cheap = _head_start(objective) if large else (None, [])
    exact = partial(steering.by_products if matrix_free else steering.by_matrix, objective)
    point, history = _first_point(objective, start, guess)
    evaluations = 1 + (len(history) > 1 and not point.w.any())
    lightest = 1.0 if objective.weight is None else objective.weight[objective.weight > 0].min()
    separated_below = 0.69 * lightest if objective.ridge is None else 0.0  # each row is then on its own side
    heft = min(objective.total_weight / objective.rows, 1.0) ** 0.5  # light weights shrink every decrement
    inverse: Inverse | None = None
    secants: list[tuple[Array, Array]] = []
    previous, rate, creeping, claim = math.inf, UNKNOWN_RATE, 0, Status.STALLED
    while len(history) <= max_iter and point.loss >= separated_below:
        if fresh := inverse is None:
            secants, inverse = [], cheap.pop(0)(point.w) if cheap else None
            if inverse is None:
                cheap, inverse = [], exact(point.w)
        if inverse is None:
            break
        step = -_apply(inverse, secants, point.gradient)
        slope = float(point.gradient.dot(step))
        decrement = math.sqrt(max(-slope, 0.0))
        last_rate, rate = rate, decrement / previous if previous < math.inf else UNKNOWN_RATE
        trial_length = 3 if objective.size > WIDE else 0  # a diagonal needs some steps to show its worth
        if (
            len(secants) > trial_length
            and _passes_left(decrement, min(rate, last_rate if trial_length else 1)) > 4 + objective.size / 12
        ):
            inverse, rate = None, last_rate  # a new Hessian costs fewer passes than that
            continue
        if decrement < CERTIFIABLE * heft:
            # The error that will be left after this step, in each weight.
            shrink = max(rate, last_rate, 0.02) if secants else max(2 * rate, 1e-3)
            error = shrink * (np.abs(step) + decrement * np.sqrt(inverse.variances * (4 / len(step))))
            if (error <= tol * np.abs(point.w)).all() or _at_rounding(objective, point.w, step, decrement, rate):
                history.append(point.loss + slope / 2)  # this last step is too small to need a pass
                counts = len(history) - 1, evaluations, evaluations
                return Run(point.w + step, Status.CONVERGED, *counts, history, None, (point.w, point.gradient))
        creeping += fresh and rate > 0.1 and decrement < 0.03 * heft
        # A long step can lower the loss and still throw light rows to where they have no curvature.
        cut = max(_reach(objective, point.w, step), 1.0) if patient else 1.0
        moved, calls = _line_search(objective, point, step / cut, slope / cut, stretch=fresh and not patient)
        evaluations += calls
        if moved is None or (creeping > 3 + 4 * matrix_free and not patient):
            break
        if large:
            secants.append((moved.w - point.w, moved.gradient - point.gradient))
        elif matrix_free or patient or not fresh or decrement > 0.01 * heft or rate > 0.1:
            inverse = None  # on small data, only the last, tiny step reuses a Hessian
        point, previous = moved, decrement or math.inf
        history.append(point.loss)
        if large or matrix_free:
            report_progress("Newton's method", "iteration", len(history) - 1, max_iter)
    else:
        claim = Status.SEPARATED if point.loss < separated_below else Status.MAX_ITER
    return Run(point.w, claim, len(history) - 1, evaluations, evaluations, history)


def _first_point(objective: Objective, start: Array | None, guess: Array | None) -> tuple[Point, list[float]]:
    """Where to begin, and the losses so far. A start worse than zero has too little curvature to steer by."""
    at_zero = objective.total_weight * math.log(2)
    history = [at_zero] if start is None and guess is not None else []
    if (start := guess if start is None else start) is not None:
        if (point := objective.evaluate(start)).loss <= at_zero:
            return point, [*history, point.loss]
        history = history or [point.loss]
    return objective.evaluate(np.zeros(objective.size)), [*history, at_zero]


def _head_start(objective: Objective) -> tuple[Array | None, list[Steer]]:
    """A rough optimum from a sample of the rows, and ways to steer that cost less than an exact Hessian."""
    cheap: list[Steer] = [partial(steering.by_matrix, objective, single=True)] * 20
    count = max(objective.rows // 32, 20 * objective.size)
    if objective.basis is not None:
        return None, cheap
    if objective.size > WIDE:
        return None, [partial(steering.by_diagonal, objective), *cheap]
    if objective.rows < 4 * count:
        return None, cheap
    part = steering.sample(objective, count).folded()
    point: Point | None = part.evaluate(np.zeros(part.size))
    for _ in range(12):  # Newton on the sample, until the steps are smaller than its sampling noise
        if point is None or (inverse := steering.by_matrix(part, point.w)) is None:
            break
        step = -inverse.times(point.gradient)
        if -(slope := float(point.gradient @ step)) < min(objective.total_weight / count * part.size, point.loss / 10):
            return point.w + step, [partial(steering.by_matrix, part), *cheap]
        point, _ = _line_search(part, point, step, slope, stretch=True)
    return None, cheap


def _at_rounding(objective: Objective, w: Array, step: Array, decrement: float, rate: float) -> bool:
    """A weight that is zero has no relative error, so it ends when the margins stop moving."""
    stuck = rate > UNKNOWN_RATE
    return decrement < 3e-11 * objective.total_weight**0.5 and _reach(objective, w, step) < (1e-4 if stuck else 1e-10)


def _apply(inverse: Inverse, secants: list[tuple[Array, Array]], v: Array) -> Array:
    """The inverse, corrected by what the steps since it was made have shown (BFGS), times v."""
    if not secants:
        return inverse.times(v)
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
    return max(
        float((np.abs(block.margins(step)) / (2 + np.abs(block.margins(w)))).max()) for block in objective.blocks()
    )


def _line_search(
    objective: Objective, point: Point, step: Array, slope: float, stretch: bool
) -> tuple[Point | None, int]:
    if stretch and not point.w.any():
        # From zero, a Newton step is least squares. Dividing by 1 - R^2 makes it linear discriminant
        # analysis, which is much nearer.
        factor = 1 / max(1 + slope / objective.total_weight, 0.5)
        step, slope = factor * step, factor * slope
    length = 1.0
    for calls in range(1, 60):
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
