"""The verdict on a constant step with mini-batches: how high the run hovers, and when it gets there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.diagnosis.noise import Ensemble, NoisyCurve, Spread, spread
from lrcheck.diagnosis.orbit import DescentPlan
from lrcheck.diagnosis.outcome import Halt, Outcome, predict
from lrcheck.diagnosis.verdicts import Grounds, StopVerdict, Verdict
from lrcheck.model.arrays import Array

PATH_EFFORT = 0.3
EPOCHS_SHOWN = 100  # of a run that has neither a budget nor a level to reach


@dataclass(frozen=True, eq=False)
class Hovering(Outcome):
    """Its orbit is that of full-batch descent at the same step, which the noisy runs follow on average."""

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.plan)

    @cached_property
    def settled(self) -> NoisyCurve | None:
        """None if the run has no level to hover at."""
        if self.verdict not in (Verdict.HOVERS, Verdict.DIVERGES):
            return None
        with np.errstate(all="ignore"):
            return Ensemble(self.plan).settled()

    @property
    def level(self) -> Spread | None:
        return self.settled and spread(self.settled.excesses[1:])

    @cached_property
    def arrival(self) -> int | None:
        """The update from which the noise outweighs what is left of the descent."""
        if self.verdict != Verdict.HOVERS or self.level is None:
            return None
        points, land = self.orbit.track.points, self.plan.land
        gaps = np.minimum.accumulate(np.maximum(points.losses - land.best_loss, 1e-300)) / land.objective.total_weight
        if gaps[-1] > self.level.median > 0:
            return None
        return max(round(np.interp(-np.log(max(self.level.median, 1e-300)), -np.log(gaps), points.updates)), 1)

    @cached_property
    def course(self) -> NoisyCurve:
        """Up to the end of the budget, or without one, well past the arrival."""
        last = self.plan.max_iter or max(4 * (self.arrival or 0), EPOCHS_SHOWN * self.ensemble.epoch)
        with np.errstate(all="ignore"):
            return Ensemble(self.plan).course(last, self.orbit.weights_at)

    @property
    def opening(self) -> NoisyCurve:
        """The first updates of a course that was picked up late."""
        with np.errstate(all="ignore"):
            return Ensemble(self.plan).course(min(self.ensemble.budget, self.course.updates[0]), self.orbit.weights_at)

    @property
    def end(self) -> Spread | None:
        """The predicted excess loss. A run without a budget ends somewhere on its level."""
        return spread(self.course.excesses[-1]) if self.plan.max_iter else self.level

    @cached_property
    def weights(self) -> Array | None:
        """Of the run that was watched, or else of the median one."""
        if self.ending:
            return self.ending.finite_weights
        if (course := self.course if self.plan.max_iter else self.settled) is None:
            return None
        typical: Array = course.weights[np.argsort(course.excesses[-1])[len(course.weights) // 2]]
        return typical if np.isfinite(typical).all() else None

    @property
    def excess_loss(self) -> float | None:
        return super().excess_loss if self.ending or self.weights is None else self.end and self.end.median

    @property
    def has_arrived(self) -> bool:
        return self.arrival is not None and self.arrival <= (self.plan.max_iter or self.arrival)

    @property
    def is_above_its_start(self) -> bool:
        """Whether it hovers above the loss at zero and at its start."""
        land, start = self.plan.land, self.plan.start
        return self.level is not None and self.level.median > max(map(land.excess_loss, (start, 0 * start)))

    @property
    def batch_loss_swing(self) -> float:
        """The standard deviation of one batch's mean loss at the optimum, from the choice of its rows alone."""
        objective, size = self.plan.land.objective, self.ensemble.size
        losses = objective.weighted(objective.family.loss(objective.scores(self.plan.land.best.run.w))) * objective.rows
        unused = 1.0 if self.ensemble.sampling == "replace" else 1 - size / objective.rows
        return float(losses.std() / objective.total_weight * np.sqrt(unused / size))

    @property
    def iterations(self) -> int | None:
        return self.ending.updates if self.ending and self.ending.halt == Halt.OWN_RULE else None

    @property
    def stop_verdict(self) -> StopVerdict | None:
        if self.iterations is None:
            return None if self.ending and self.ending.halt == Halt.CUT_SHORT else StopVerdict.BUDGET_EXHAUSTED
        if self.verdict == Verdict.HOVERS and self.miss and (self.miss.near or not self.has_arrived):
            return StopVerdict.SOUND if self.miss.near else StopVerdict.PREMATURE
        return StopVerdict.FALSE_CONVERGENCE

    @property
    def stopped_by_rise(self) -> bool:
        return False

    @property
    def erratic(self) -> bool:
        return False

    @cached_property
    def textbook_failures(self) -> dict[str, int]:
        return {}


def predict_run(plan: DescentPlan) -> Outcome:
    """With full batches or small ones."""
    if plan.batches is None:
        return predict(plan)
    plan = replace(plan, descent=replace(plan.descent, tol=0.0, stop_on_rise=False))
    path = predict(replace(plan, effort=PATH_EFFORT * plan.effort))
    grounds = path.grounds
    if plan.land.optimum is not None and path.verdict != Verdict.BLOWS_UP:
        grounds = Grounds.REPELLED_ON_AVERAGE if plan.land.repels(plan.descent) else Grounds.NOISE
    return Hovering(plan, path.orbit, grounds, sensitive=False)
