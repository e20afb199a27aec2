"""Newton's method with a line search."""

import math
from collections.abc import Iterator

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.solvers.line_search import line_search
from lrcheck.solvers.proximal import proximal_newton
from lrcheck.solvers.run import Course, Evidence, SolverRun, Stage, Status
from lrcheck.solvers.steering import CERTIFIABLE, SLOW_RATE, UNKNOWN_RATE, Steering, at_rounding, first_point, quickest

TOL = 1e-7
MAX_ITER = 1000
ATTEMPT = 100  # iterations, after which the reference tries other means
SETTLING, CREEPING = 0.03, 0.03  # decrements


def first_attempt(objective: Objective, start: Array | None, tol: float, max_iter: int) -> SolverRun:
    """The quickest way to the optimum of ordinary data."""
    if not objective.penalty.is_smooth:
        return proximal_newton(objective.compact(), start, tol, min(max_iter, ATTEMPT))
    return newton(quickest(objective), start, tol, min(max_iter, ATTEMPT))


def newton(steering: Steering, start: Array | None, tol: float, max_iter: int) -> SolverRun:
    """Stop when each weight is within `tol`, relative to its size, or no margin moves any more.

    Claims STALLED when the Hessian is too near singular, or when the steps creep on as they do towards an
    optimum at infinity.
    """
    label = ("Newton's method", "iteration") if steering.is_slow else None
    return Course(max_iter, label=label).follow(_stages(steering, start, tol))


def _stages(steering: Steering, start: Array | None, tol: float) -> Iterator[Stage]:
    objective = steering.objective
    point, losses = first_point(objective, start, steering.guess)
    calls = 1 + (len(losses) > 1 and not point.w.any())
    lightest = 1.0 if objective.weight is None else objective.weight[objective.weight > 0].min()
    separated_below = 0.69 * lightest if objective.penalty.is_zero else 0.0  # each row is then on its own side
    heft = objective.heft
    previous, rate, creeping = math.inf, UNKNOWN_RATE, 0  # `rate` is the decrement's last ratio
    while True:
        yield Stage(point.w, losses, calls, calls, Status.SEPARATED if point.loss < separated_below else None)
        losses = []
        if fresh := steering.inverse is None:
            steering.renew(point.w)
        if steering.inverse is None:
            break
        step = steering.step(point.gradient)
        slope = float(point.gradient.dot(step))
        decrement = math.sqrt(max(-slope, 0.0))
        last_rate, rate = rate, decrement / previous if previous < math.inf else UNKNOWN_RATE
        if steering.is_stale(decrement, rate, last_rate):
            steering.inverse, rate = None, last_rate
            continue
        if decrement < CERTIFIABLE * heft:
            # The error that will be left after this step, in each weight.
            shrink = max(rate, last_rate, 0.02) if steering.secants else max(2 * rate, 1e-3)
            error = shrink * (np.abs(step) + decrement * np.sqrt(steering.inverse.variances * (4 / len(step))))
            if (error <= tol * np.abs(point.w)).all() or at_rounding(objective, point.w, step, decrement, rate):
                # This last step is too small to need a pass.
                evidence = Evidence(objective, point.w, point.gradient)
                yield Stage(point.w + step, [point.loss + slope / 2], calls, calls, Status.CONVERGED, evidence)
        creeping += fresh and rate > SLOW_RATE and decrement < CREEPING * heft
        cut = steering.shortening(point.w, step)
        moved, tries = line_search(objective, point, step / cut, slope / cut, stretch=fresh and steering.stretches)
        calls += tries
        if moved is None or creeping > steering.most_creeping:
            break
        steering.learn(point, moved, settling=fresh and decrement <= SETTLING * heft and rate <= SLOW_RATE)
        point, previous, losses = moved, decrement or math.inf, [moved.loss]
    yield Stage(point.w, [], calls, calls, Status.STALLED)
