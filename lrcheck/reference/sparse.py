"""The optimum under an L1 penalty, which always exists if every class occurs, but may not be unique.

A weight whose gradient is clearly smaller than its penalty is zero at every optimum. The others are in play. Among
them the penalty is linear, so the certificate of the smooth case applies, with the least slope as the gradient.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.model.penalty import Penalty
from lrcheck.reference.certificate import NEAR, certify, certify_whitened
from lrcheck.reference.columns import Whitening, even_rows, whiten
from lrcheck.solvers.proximal import proximal_newton
from lrcheck.solvers.run import SolverRun, Status

TIED = 1e-8  # standard errors: how near a pull must be to the penalty, once the answer is exact to rounding
OPEN = 1e-7  # how far a unit direction must lead into a cone to count


def settle_sparse(objective: Objective, run: SolverRun, max_iter: int) -> tuple[Status, SolverRun, Whitening | None]:
    """Certify the first attempt. Failing that, solve to rounding, and look for dependent columns in play."""
    if run.evidence:
        work, w, gradient = run.evidence
        if certify(work, w, work.penalty.least_slope(w, gradient), _in_play(work, w, gradient, NEAR)):
            return Status.CONVERGED, run._replace(w=_sparsest(objective, run.w)), None
    if run.iterations >= max_iter:
        return Status.MAX_ITER, run, None
    work, centre = _centred(objective.without_ignored_rows())
    again = proximal_newton(work, _recentred(run.w, centre), 0.0, max_iter - run.iterations, exact=True)
    w = _sparsest(objective, again.w)
    run = run.continued(again, _recentred(w, -centre))
    if again.claim == Status.MAX_ITER:
        return Status.MAX_ITER, run, None
    gradient = -work.downhill(w)
    in_play = _in_play(work, w, gradient, TIED)
    smooth = replace(work, penalty=Penalty(work.penalty.ridge))
    whitening = whiten(smooth, even_rows(smooth), in_play)
    usable = np.asarray(whitening.basis.any(1))
    # The same scores, from independent columns alone.
    alike = w - whitening.null @ np.linalg.lstsq(whitening.null[~usable], w[~usable])[0]
    if not certify_whitened(smooth, alike * usable, usable, tilt=work.penalty.least_slope(w, gradient) - gradient):
        return Status.STALLED, run, None
    at_corner = in_play & (w == 0) & (objective.penalty.corners(objective.size) > 0)
    if whitening.dependent and _can_move(whitening.null[at_corner] * -np.sign(gradient[at_corner, None])):
        return Status.RANK_DEFICIENT, run, whitening
    return Status.CONVERGED, run, None


def _in_play(objective: Objective, w: Array, gradient: Array, distance: float) -> Array:
    """The weights that may not be zero at an optimum, if that is within this many standard errors."""
    l1 = objective.penalty.corners(objective.size)
    in_play: Array = (w != 0) | (l1 == 0)
    if not in_play.all():
        # No score curves by more than 1/4, which bounds how far the gradient can move.
        squares = np.tile(objective.design.squared_columns(objective.weight), objective.design.sets)
        in_play |= np.abs(gradient) + distance * np.sqrt(squares / 4) >= l1
    # Of weights that can all shift together, one is held: that freedom changes no probability.
    sets = in_play.reshape(objective.design.sets, -1)
    columns = np.flatnonzero(objective.design.shifts(in_play & (objective.penalty.diagonal(objective.size) == 0)))
    sets[np.abs(w).reshape(sets.shape).argmin(0)[columns], columns] = False
    return in_play


def _sparsest(objective: Objective, w: Array) -> Array:
    """Of the shifts that L1 cannot tell apart, the one that makes each column's lower median zero."""
    sets = w.reshape(objective.design.sets, -1)
    medians = np.sort(sets, axis=0)[(len(sets) - 1) // 2]
    return np.ravel(
        sets - np.where(objective.design.shifts(objective.penalty.diagonal(objective.size) == 0), medians, 0.0)
    )


def _centred(objective: Objective) -> tuple[Objective, Array]:
    """With a free intercept, centring changes nothing but the conditioning."""
    X = objective.design.X
    if not objective.design.intercept or objective.penalty.acts_on(objective.size)[0]:
        return objective, np.zeros(objective.design.width)
    centre = np.median(X, axis=0)
    return objective.with_columns(X - centre), np.r_[0.0, centre]


def _recentred(w: Array, centre: Array) -> Array:
    sets = w.reshape(-1, len(centre)).copy()
    sets[:, 0] += sets @ centre
    return sets.ravel()


def _can_move(limits: Array) -> bool:
    """Whether some v other than zero has limits @ v >= 0: a weight at zero may leave only the way it is pulled."""
    from scipy.optimize import linprog

    limits = limits[limits.any(1)]
    limits = limits / np.linalg.norm(limits, axis=1, keepdims=True)
    if not len(limits) or np.linalg.matrix_rank(limits, OPEN) < limits.shape[1]:
        return True
    return bool(linprog(-limits.sum(0), -limits, np.zeros(len(limits)), bounds=(-1, 1)).fun < -OPEN)
