"""The verdict on one step and on its stopping rule, and where the run ends."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrcheck.diagnosis import chance, textbook
from lrcheck.diagnosis.landscape import Landscape
from lrcheck.diagnosis.orbit import DescentPlan, Orbit, follow
from lrcheck.diagnosis.verdicts import VERDICTS, Grounds, StopVerdict, Verdict
from lrcheck.model.arrays import EPS, Array
from lrcheck.reference.optimum import distance

SOUND_ERROR = 0.01  # relative, in both the weights and the logits
SOUND_DISTANCE = 0.01  # standard errors; this serves where the optimum is near zero
FAR_ERROR = 0.2
CLEAR_FACTOR, CLEAR_UPDATES = 100, 500  # a gradient this far above tol, for this long, is well clear of it
SAME_COUNT, SAME_MARGINS = 0.01, 0.02  # between a run and its repeats under other rounding


class Miss(NamedTuple):
    """How far some weights are from the optimum."""

    error: float  # relative
    distance: float  # in standard errors

    @property
    def near(self) -> bool:
        return self.error <= SOUND_ERROR or self.distance <= SOUND_DISTANCE

    @property
    def far(self) -> bool:
        return not self.near and self.error > FAR_ERROR


def miss_of(land: Landscape, w: Array) -> Miss:
    optimum = land.nearest_optimum(w)
    pairs = [(w - optimum, optimum), (land.probe @ (w - optimum), land.probe @ optimum)]
    with np.errstate(all="ignore"):
        error = max(float(np.linalg.norm(gap) / np.linalg.norm(whole)) if gap.any() else 0.0 for gap, whole in pairs)
        return Miss(error, distance(land.objective, w, optimum))


class Halt(StrEnum):
    BUDGET = "budget"
    OWN_RULE = "own_rule"
    CUT_SHORT = "cut_short"  # by an error, Ctrl-C or a timeout


class Ending(NamedTuple):
    """How a watched run was seen to end."""

    updates: int
    weights: Array | None
    halt: Halt

    @property
    def finite_weights(self) -> Array | None:
        return self.weights if self.weights is not None and np.isfinite(self.weights).all() else None


@dataclass(frozen=True, eq=False)
class Outcome:
    plan: DescentPlan
    orbit: Orbit
    grounds: Grounds
    sensitive: bool  # whether the smallest change to the run would change where it ends
    ending: Ending | None = None  # it stands in for the plan's stopping rule

    @property
    def verdict(self) -> Verdict:
        return VERDICTS[self.grounds][0]

    @property
    def proved(self) -> bool:
        return VERDICTS[self.grounds][1]

    @property
    def converges_reliably(self) -> bool:
        return self.verdict == Verdict.CONVERGES and self.grounds != Grounds.SYMMETRY

    @property
    def stopped_by_rise(self) -> bool:
        rise, fired = self.orbit.first_rise, self.orbit.fired
        if self.ending:  # a loop that takes its loss before the update sees a rise one update late
            return self.ending.halt == Halt.OWN_RULE and rise is not None and 0 <= self.ending.updates - rise <= 1
        if not self.plan.descent.stop_on_rise or rise is None:
            return False
        return rise <= min(np.inf if fired is None else fired, self.plan.max_iter or np.inf)

    @property
    def iterations(self) -> int | None:
        if self.ending:
            return self.ending.updates if self.ending.halt == Halt.OWN_RULE else None
        count = self.orbit.first_rise if self.stopped_by_rise else self.orbit.fired
        return None if count is None or count > (self.plan.max_iter or count) else count

    @property
    def last_update(self) -> int | None:
        return self.plan.max_iter if self.iterations is None else self.iterations

    @property
    def rises(self) -> int:
        """Up to the end of the run; if it has none, as far as it was followed."""
        track = self.orbit.track
        return track.rises if self.last_update is None else track.rises_until(self.last_update)

    @cached_property
    def weights(self) -> Array | None:
        """Where the run ends."""
        if self.ending:
            return self.ending.finite_weights
        with np.errstate(all="ignore"):
            return None if self.last_update is None else self.orbit.weights_at(self.last_update)

    @property
    def excess_loss(self) -> float | None:
        return None if self.weights is None else self.plan.land.excess_loss(self.weights)

    @cached_property
    def miss(self) -> Miss | None:
        land = self.plan.land
        return None if self.weights is None or land.optimum is None else miss_of(land, self.weights)

    @cached_property
    def chaotic(self) -> bool:
        """Whether the run was left wandering chaotically."""
        orbit = self.orbit
        if orbit.arrived or orbit.period or self.verdict == Verdict.BLOWS_UP or not orbit.track.rises:
            return False
        with np.errstate(all="ignore"):
            return chance.is_chaotic(orbit)

    @cached_property
    def chance_wait(self) -> float | None:
        """If the rule has not fired on a chaotic run but can: the mean number of updates that this takes."""
        end_is_certain = self.ending or (self.weights is not None and not self.sensitive)
        if self.orbit.fired is not None or self.stopped_by_rise or end_is_certain or not self.chaotic:
            return None
        return chance.wait_for_chance_stop(self.orbit)

    @property
    def erratic(self) -> bool:
        return not self.stopped_by_rise and (self.sensitive or self.chance_wait is not None)

    @property
    def never_fires(self) -> bool:
        """Whether the run has reached a state that its rule cannot stop."""
        endless = self.orbit.period or self.verdict == Verdict.BLOWS_UP or not self.plan.descent.tol
        return self.orbit.fired is None and bool(endless)

    @cached_property
    def updates_to_come_near(self) -> int | None:
        """Roughly when the run's error falls to SOUND_ERROR, whatever its rule."""
        points, land = self.orbit.track.points, self.plan.land
        first = bisect_left(points.path, True, key=lambda w: miss_of(land, w).error <= SOUND_ERROR)
        if not 0 < first < len(points.path):
            return None
        # Along a jump, the error decays exponentially.
        errors = [max(miss_of(land, points.path[index]).error, EPS) for index in (first, first - 1)]
        return round(np.interp(np.log(SOUND_ERROR), np.log(errors), points.updates[[first, first - 1]]))

    @cached_property
    def gradient_stays_large(self) -> bool:
        """Whether a diverging run keeps well clear of a rule on the gradient."""
        descent = self.plan.descent
        if self.orbit.fired is not None or self.verdict != Verdict.DIVERGES or descent.stop != "gradient":
            return False
        with np.errstate(all="ignore"):
            norms = self.orbit.ahead(min(self.orbit.plan.budget, CLEAR_UPDATES)).gradient_norms
        return bool(norms.min() > CLEAR_FACTOR * self.orbit.limit)

    @property
    def stop_verdict(self) -> StopVerdict | None:
        if self.ending and self.ending.halt != Halt.OWN_RULE:
            return StopVerdict.BUDGET_EXHAUSTED if self.ending.halt == Halt.BUDGET else None
        if self.iterations is None:
            followed_to_the_end = self.orbit.fired is not None or self.orbit.now >= (self.plan.max_iter or np.inf)
            known = followed_to_the_end or self.never_fires or self.gradient_stays_large
            return StopVerdict.BUDGET_EXHAUSTED if known else None
        if self.verdict == Verdict.UNDECIDED:
            return None
        if self.stopped_by_rise:
            steady = self.verdict == Verdict.NO_OPTIMUM and not self.plan.land.repels(self.plan.descent)
            return StopVerdict.FALSE_ALARM if self.verdict == Verdict.CONVERGES or steady else StopVerdict.SOUND
        if self.verdict != Verdict.CONVERGES or self.miss is None:
            return StopVerdict.FALSE_CONVERGENCE
        return StopVerdict.SOUND if self.miss.near else StopVerdict.PREMATURE

    @cached_property
    def textbook_failures(self) -> dict[str, int]:
        with np.errstate(all="ignore"):
            return textbook.first_failures(self.orbit, self.last_update)

    def left_to_its_tolerance(self) -> Outcome:
        """The same run with no budget and no stop on a rise."""
        descent = replace(self.plan.descent, stop_on_rise=False)
        return replace(self, plan=replace(self.plan, descent=descent, max_iter=None), ending=None)


def predict(plan: DescentPlan) -> Outcome:
    land, descent = plan.land, plan.descent
    with np.errstate(all="ignore"):
        confined = None
        if land.optimum is not None and land.repels(descent):
            confined = land.without_unstable_directions(descent, plan.start)
        return judge(plan, follow(replace(plan, land=confined or land)))


def judge(plan: DescentPlan, orbit: Orbit) -> Outcome:
    """The verdict on an orbit, once it is known how much of it is chance."""
    orbit = chance.without_close_calls(orbit)
    grounds, sensitive = _grounds(orbit, symmetric=orbit.land is not plan.land), chance.is_sensitive(orbit)
    if grounds == Grounds.CYCLE and any(twin.arrived for twin in chance.repeats(orbit)):
        grounds = Grounds.ROUNDING
    elif sensitive and VERDICTS[grounds][0] == Verdict.CONVERGES:
        twins = list(chance.repeats(orbit))
        if any(twin.period for twin in twins):
            grounds = Grounds.ROUNDING
        # A chaotic spell often leaves no trace on where the run stops.
        sensitive = chance.may_stop_by_chance(orbit) or not all(_agree(orbit, twin) for twin in twins)
    sensitive = sensitive or bool(orbit.close_calls)
    if sensitive and plan.max_iter and plan.max_iter <= min(orbit.track.exact_until, orbit.fired or np.inf):
        sensitive = chance.parts_within(orbit, plan.max_iter)  # the budget may end before chance has a say
    return Outcome(plan, orbit, grounds, sensitive)


def _agree(orbit: Orbit, twin: Orbit) -> bool:
    if orbit.fired is None or twin.fired is None or abs(twin.fired - orbit.fired) > SAME_COUNT * orbit.fired:
        return False
    end = min(orbit.fired, twin.fired, orbit.plan.max_iter or orbit.fired)
    return orbit.length(orbit.track.weights_at(end) - twin.track.weights_at(end)) < SAME_MARGINS


def _grounds(orbit: Orbit, symmetric: bool) -> Grounds:
    land, descent = orbit.land, orbit.descent
    # With the ridge past its limit, each penalised weight flips sign, and gains unless the data hold it in a cycle.
    if descent.step >= land.exploding_step(descent) and not symmetric and orbit.period is None:
        everywhere = land.objective.penalty.acts_on(land.objective.size).all() and not descent.momentum
        return Grounds.RIDGE_ON_EVERY_WEIGHT if everywhere else Grounds.RIDGE_OVERSHOOTS
    if land.best.separation:
        return Grounds.SEPARATED
    if land.optimum is None:
        return Grounds.OPTIMUM_UNKNOWN
    if symmetric and orbit.arrived:
        return Grounds.SYMMETRY
    if land.repels(descent):
        return Grounds.REPELLED
    if orbit.plan.guaranteed:
        return Grounds.SAFE_STEP if descent.step < land.safe_step else Grounds.ALWAYS_NEARER
    if orbit.arrived:
        return Grounds.TRAPPED if orbit.trapped else Grounds.ARRIVED
    return Grounds.CYCLE if orbit.period and not symmetric else Grounds.UNFINISHED
