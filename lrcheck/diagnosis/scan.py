"""Descent over a range of steps, for the picture of the two thresholds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lrcheck.diagnosis.chance import without_close_calls
from lrcheck.diagnosis.orbit import DescentPlan, Orbit, follow
from lrcheck.diagnosis.outcome import miss_of
from lrcheck.model.arrays import Array
from lrcheck.plots import Scan

CELLS, FEWEST_STEPS, MOST_STEPS = 2e6, 6, 160
EFFORT, LATE_EFFORT = 0.3, 0.03  # only a run that may converge is followed from its start to its end
NUDGE = 0.1  # of a margin
LAST_MOVES = 64


def scan(plan: DescentPlan, thresholds: Mapping[str, float]) -> Scan:
    land, steps = plan.land, _steps([*thresholds.values()] or [1.0], plan.land.objective.cells)
    counts, far, unknown = np.full(len(steps), np.nan), np.zeros(len(steps), bool), np.zeros(len(steps), bool)
    swings = []
    with np.errstate(all="ignore"):
        centre = np.zeros_like(plan.start) if land.optimum is None else land.optimum
        steepest = np.linalg.eigh(land.objective.hessian(centre))[1][:, -1]
        # A run that cannot settle starts beside the optimum, to skip a drift that may take millions of updates.
        late_start = plan.start
        if land.optimum is not None:
            late_start = centre + NUDGE * steepest / max(np.abs(land.probe @ steepest).max(), NUDGE)
        for index, step in enumerate(steps):
            task = f"Drawing the plot, run {index + 1} of {len(steps)}"
            run = replace(plan.with_step(step), max_iter=None, task=task)
            may_converge = land.optimum is not None and not land.repels(run.descent)
            if may_converge:
                orbit = without_close_calls(follow(replace(run, effort=EFFORT)))
            else:
                orbit = follow(replace(run, start=late_start, effort=LATE_EFFORT))
            if orbit.arrived and orbit.fired is not None:
                counts[index], far[index] = orbit.fired, miss_of(land, orbit.track.weights_at(orbit.fired)).far
            unknown[index] = may_converge and not orbit.arrived and not orbit.period
            swings.append(np.zeros(0) if unknown[index] else _last_moves(orbit, steepest))
    return Scan(steps, counts, far, swings, unknown, thresholds, land.problem.reduction)


def _steps(marks: list[float], cells: int) -> Array:
    """A few steps from below the first threshold up to the last, and many beyond it, where runs oscillate."""
    detail, last = int(np.clip(CELLS // cells, FEWEST_STEPS, MOST_STEPS)), marks[-1]
    below = np.geomspace(min(marks) / 3, 0.97 * last, max(detail // 8, 4))
    return np.concatenate([below, np.geomspace(1.01 * last, 5 * last, detail)])


def _last_moves(orbit: Orbit, direction: Array) -> Array:
    if orbit.arrived:
        return np.zeros(1)
    if orbit.descent.step >= orbit.land.exploding_step(orbit.descent):
        return np.zeros(0)
    return np.diff(orbit.ahead(LAST_MOVES).iterates @ direction)
