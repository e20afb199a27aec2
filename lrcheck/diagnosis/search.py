"""The search for a good step. The count is not monotone in the step, so it tries many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.diagnosis.orbit import DescentPlan, Orbit, follow
from lrcheck.diagnosis.outcome import Miss, Outcome, judge, miss_of

LARGE_CELLS = 1e6  # from here on, only one or two steps are tried
LARGE_CONDITION = 1e4  # on large data past this, a long step saves little and is slow to follow
EFFORT = 0.3
MOST_JUMPS = 330  # a long, smooth run takes about 200
MOST_CLOSE_CALLS = 10  # with more, chance decides where a run stops
COSTLY_SHARE = 0.1  # of an orbit's budget
TOP_SHARE, LARGE_SHARE, SAFE_SHARE = 0.98, 0.9, 0.95  # of a threshold
FINE_SHARES = np.linspace(1, 0.5, 11)
COARSE_RATIO, MOST_COARSE_STEPS = 1.5, 6
MOMENTUM_SHARE = 0.07  # momentum rings, so its quickest step can be far below the safe one
AS_NEAR_RATIO, AS_NEAR_GAP = 1.5, 0.02


class Choice(NamedTuple):
    run: Outcome
    unknown: int  # steps that oscillate for too long to follow, or end as rounding decides
    own: bool  # whether the step is one of the user's


class _Entry(NamedTuple):
    orbit: Orbit
    updates: int
    miss: Miss
    outcome: Outcome | None  # None until it has been judged


def choose_step(plan: DescentPlan, own_runs: Sequence[Outcome] = ()) -> Choice | None:
    """Of the user's steps and some others, the quickest that stops about as near as any does."""
    if plan.land.optimum is None or not plan.land.final_curvature:
        return None
    own = [run.left_to_its_tolerance() for run in own_runs if run.converges_reliably]
    entries = [entry for run in own if (entry := _entry(run.orbit, run))]
    own_steps = {run.plan.descent.step for run in own_runs}
    unknown = _explore(plan, [step for step in _steps(plan) if step not in own_steps], entries)
    # Judging can cost more than following, so only a leader is judged.
    while entries:
        leader = entries.pop(_leader(entries))
        if leader.outcome:
            return Choice(leader.outcome, unknown, leader.outcome in own)
        run = judge(leader.orbit.plan, leader.orbit)
        if not run.erratic and (entry := _entry(run.orbit, run)):
            entries.append(entry)
        else:
            unknown += 1
    return None


def _explore(plan: DescentPlan, steps: list[float], entries: list[_Entry]) -> int:
    """Add these steps' endings to the entries, largest step first. Returns how many could not be predicted.

    While steps are costly to follow and do not lead, ever more are skipped. A new leader brings the last ones back.
    """
    unknown, skip, skipped = 0, 0, list[float]()
    plan = replace(plan, most_jumps=MOST_JUMPS, most_close_calls=MOST_CLOSE_CALLS)
    while steps:
        descent = replace(plan.descent, step=steps.pop(0), stop_on_rise=False)
        orbit = follow(replace(plan, descent=descent, max_iter=None, effort=EFFORT))
        entry = None if orbit.is_abandoned else _entry(orbit)
        if entry:
            entries.append(entry)
        elif not orbit.period:
            unknown += 1
        if entry and entries[_leader(entries)] is entry:
            steps, skip, skipped = skipped + steps, 0, []
        elif orbit.is_abandoned or orbit.cost >= COSTLY_SHARE * orbit.plan.budget:
            skip = min(2 * skip + 1, max(len(steps) - 1, 0))  # the smallest step is always tried
            skipped, steps = steps[:skip], steps[skip:]
    return unknown


def _steps(plan: DescentPlan) -> list[float]:
    """From just under the critical step down to the safe one, each rounded as it will be printed."""
    land, descent = plan.land, plan.descent
    number = land.condition_number or np.inf
    # On a quadratic, this share makes the steepest and the flattest direction converge equally fast.
    top = land.critical_step(descent) * min(1 / (1 + 1 / number), TOP_SHARE)
    safe = SAFE_SHARE * land.safe_step * descent.stable_below / 2
    if land.objective.cells > LARGE_CELLS:
        steps = [LARGE_SHARE * top, safe] if number <= LARGE_CONDITION else [safe]
    else:
        steps = list(FINE_SHARES * top)
        lowest = min(MOMENTUM_SHARE * safe if descent.momentum else safe, steps[-1])
        coarse = min(int(np.ceil(np.log(steps[-1] / lowest) / np.log(COARSE_RATIO))), MOST_COARSE_STEPS)
        steps.extend(np.geomspace(steps[-1], lowest, coarse + 1)[1:])
    return sorted({float(f"{step * plan.step_unit:.3g}") / plan.step_unit for step in steps}, reverse=True)


def _entry(orbit: Orbit, outcome: Outcome | None = None) -> _Entry | None:
    if not orbit.arrived or orbit.fired is None:
        return None
    return _Entry(orbit, orbit.fired, miss_of(orbit.land, orbit.track.weights_at(orbit.fired)), outcome)


def _leader(entries: Sequence[_Entry]) -> int:
    errors = [0.0 if entry.miss.near else entry.miss.error for entry in entries]
    as_near = np.clip(AS_NEAR_RATIO * min(errors), AS_NEAR_GAP, min(errors) + AS_NEAR_GAP)
    rivals = [index for index, error in enumerate(errors) if error <= as_near]
    return min(rivals, key=lambda index: (entries[index].updates, entries[index].miss.error))
