"""What rounding decides about a run, and no prediction can."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lrcheck.diagnosis.orbit import SLIM_CHANCE, DescentPlan, Orbit, follow
from lrcheck.model.arrays import EPS
from lrcheck.solvers.descent import descend

NUDGE = 16 * EPS  # of the step: what another order of summation would do
FEW_RISES = 10  # too few for chaos
FEWEST_TWIN_UPDATES, TWIN_UPDATES = 1000, 8000
PARTED_LOSS, PARTED_MARGIN = 1e-4, 1e-5
HAIR = 1e-12
MOST_REPEATS, REPEATS_SHARE = 20, 0.3  # the share is of the orbit's budget
REPLAY_MARGIN = 1.05
SMALLEST_CHANGES = 20  # from which their density near zero is estimated


def without_close_calls(orbit: Orbit) -> Orbit:
    """Where a stop hangs on more digits than a jump keeps, run again with real updates, if the budget allows."""
    if orbit.land.repels(orbit.descent) and not orbit.period:
        return orbit  # it never settles, so its close calls have no end
    budget = orbit.plan.budget
    while (affordable := [call for call in orbit.close_calls if call < budget]) and 2 * orbit.plan.exact_until < budget:
        exact_until = max(int(REPLAY_MARGIN * affordable[-1]), 2 * orbit.plan.exact_until)
        orbit = follow(replace(orbit.plan, exact_until=exact_until))
    return orbit


def is_chaotic(orbit: Orbit) -> bool:
    """Whether two runs that start a hair apart, where the orbit was left, end far apart."""
    count = min(orbit.plan.budget, TWIN_UPDATES)
    twin = orbit.descent.advance(orbit.land.objective, orbit.w * (1 + HAIR), orbit.velocity, count)
    return orbit.length(orbit.ahead(count).iterates[-1] - twin.iterates[-1]) > PARTED_MARGIN


def is_sensitive(orbit: Orbit) -> bool:
    """Whether rounding changes the run before it ends, or before it settles on a cycle."""
    if orbit.track.rises <= FEW_RISES or orbit.plan.budget < FEWEST_TWIN_UPDATES:
        return False
    end = orbit.fired or orbit.plan.max_iter
    if end is None and (not orbit.period or orbit.descent.stop == "gradient"):
        return False
    exact_until = orbit.track.exact_until
    if orbit.land.repels(orbit.descent) and (orbit.fired or 0) > exact_until:
        return True  # an instability grows out of rounding, which jumps do not have
    return parts_within(orbit, min(end or TWIN_UPDATES, exact_until))


def parts_within(orbit: Orbit, count: int) -> bool:
    """Whether the run's first real updates differ under other rounding."""
    endless = replace(_nudged(orbit.plan, 1).descent, tol=0.0, stop_on_rise=False)
    twin = descend(orbit.land.objective, orbit.plan.start, endless, count).history
    losses = orbit.track.points.losses[: len(twin)]
    allowed = PARTED_LOSS * losses
    if orbit.descent.stop == "loss_change":  # then a difference of tol can already move the stop
        allowed = np.clip(orbit.limit, HAIR * losses, allowed)
    return bool((np.abs(twin - losses) > allowed).any())


def may_stop_by_chance(orbit: Orbit) -> bool:
    """Whether a run that rounding has shifted a little could well stop where this one did not."""
    return orbit.descent.stop == "loss_change" and orbit.turns(orbit.track.points, 2)[1].sum() > SLIM_CHANCE


def repeats(orbit: Orbit) -> Iterator[Orbit]:
    """The same run under other rounding. One repeat would often agree by chance, so a cheap run gets many."""
    plan = orbit.plan
    count = int(np.clip(REPEATS_SHARE * plan.budget // orbit.cost, 1, MOST_REPEATS * plan.effort + 1))
    return (follow(_nudged(plan, times)) for times in range(1, count + 1))


def wait_for_chance_stop(orbit: Orbit) -> float | None:
    """The mean number of updates between two losses in a row that agree to tol, or None if none come close."""
    if orbit.descent.stop != "loss_change" or not orbit.descent.tol:
        return None
    points = orbit.track.points
    # Within a budget, every update counts. Without one, only the long run does.
    updates, budget = points.updates[1:], orbit.plan.max_iter
    relevant = updates <= budget if budget else updates > orbit.now / 2
    sizes = np.sort(np.abs(np.diff(points.losses))[relevant & (np.diff(points.updates) == 1)])
    if len(sizes) <= SMALLEST_CHANGES or not sizes[0] < sizes[SMALLEST_CHANGES] / 2:
        return None
    return float(len(sizes) / SMALLEST_CHANGES * sizes[SMALLEST_CHANGES] / orbit.limit)


def _nudged(plan: DescentPlan, times: int) -> DescentPlan:
    return replace(plan, descent=replace(plan.descent, step=plan.descent.step * (1 + NUDGE * times)))
