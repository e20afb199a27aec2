"""How far to go along a Newton step."""

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective, Point

LENGTHS = (1.0, 0.5, 0.25, *(0.25 * 0.1**power for power in range(1, 57)))
SUFFICIENT = 1e-4  # of the fall that the slope promises
LOSS_ROUNDING = 1e-14


def reach(objective: Objective, w: Array, step: Array) -> float:
    """The largest change that the step makes to a margin, relative to that margin."""
    return max(
        float((np.abs(block.scores(step)) / (2 + np.abs(block.scores(w)))).max()) for block in objective.blocks()
    )


def line_search(
    objective: Objective, point: Point, step: Array, slope: float, stretch: bool
) -> tuple[Point | None, int]:
    if stretch and not point.w.any():
        # From zero, a Newton step is least squares. Dividing by 1 - R^2 makes it linear discriminant
        # analysis, which is much nearer.
        factor = 1 / max(1 + slope / (objective.total_weight * objective.design.sets), 0.5)
        step, slope = factor * step, factor * slope
    calls = 0
    for length in LENGTHS:
        calls += 1
        trial = objective.evaluate(point.w + length * step)
        trial_slope = trial.gradient.dot(step)
        # Near the optimum, differences of the loss drown in rounding, but the slope stays readable.
        if trial.loss <= point.loss + SUFFICIENT * length * slope or (
            trial_slope <= -0.8 * slope and trial.loss <= point.loss * (1 + 1e-10)
        ):
            break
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


def backtrack(objective: Objective, point: Point, step: Array, slope: float) -> tuple[Point | None, int]:
    """The same for a loss with corners, where the gradient does not give the slope."""
    for calls, length in enumerate(LENGTHS, 1):
        trial = objective.evaluate(point.w + length * step)
        if trial.loss <= point.loss * (1 + LOSS_ROUNDING) + SUFFICIENT * length * slope:
            return trial, calls
    return None, len(LENGTHS)
