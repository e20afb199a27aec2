"""What a run achieves on separated data, where there is no optimum to measure it against."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrcheck.diagnosis.landscape import Landscape
from lrcheck.diagnosis.outcome import Outcome
from lrcheck.model.arrays import Array

CONFIDENT_LOSS = -np.log(0.99)


class Standing(NamedTuple):
    loss: float  # the mean
    wrong: int  # rows
    confident: int  # rows that are right, with a probability of 0.99 or more


def standing(land: Landscape, w: Array) -> Standing:
    objective = land.objective
    with np.errstate(all="ignore"):
        lost = (objective.margins(w) <= 0) & objective.live_contests
        is_sure = (objective.family.loss(objective.scores(w)) <= CONFIDENT_LOSS) & (objective.row_weights > 0)
        loss = float(objective.loss(w)) / objective.total_weight
    return Standing(loss, int(lost.reshape(-1, objective.rows).any(0).sum()), int(is_sure.sum()))


def is_too_large(run: Outcome) -> bool:
    """Given time, any step takes the loss on separable rows to zero. It is too large if the run ends before that."""
    land, last = run.plan.land, run.last_update
    if run.weights is None or not last or run.stopped_by_rise:
        return False
    if standing(land, run.weights).loss > standing(land, run.plan.start).loss:
        return True
    track = run.orbit.track
    still_rises = track.rises_until(last) > track.rises_until(last * 3 // 4)
    return still_rises and run.plan.descent.step > land.safe_step
