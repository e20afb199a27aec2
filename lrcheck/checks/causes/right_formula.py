"""The faults of a run whose formula is right: in its factors, its rows, its intercept or its count."""

from __future__ import annotations

import math

import numpy as np

from lrcheck.checks.causes import intercepts
from lrcheck.checks.causes.update_lines import gradient_place, located, update_place
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.watches import Watch
from lrcheck.usercode import rules
from lrcheck.usercode.roles import Role
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory, Weights, follow

VISITS_READ = 260
_UNEVEN = 70.0  # chi-square on 11 degrees of freedom, which fair draws pass once in 10**10


def fault(watch: Watch, rule: Rule) -> Cause | None:
    why = intercepts.shared(rule) or wrong_shares(rule) or _wrong_rows(watch, rule)
    why = why or intercepts.unused(watch, rule) or _one_pass(watch, rule)
    return why and located(why, rule.trajectory)


def wrong_shares(rule: Rule) -> Cause | None:
    trajectory, shares = rule.trajectory, rule.shares
    ridge = sum(shares.get(name, 0.0) for name in rules.RIDGES)
    momentum, rows = shares.get("momentum", 0.0), trajectory.batch_size
    if math.isclose(ridge, 1, rel_tol=1e-6) and rule.method != "newton":  # there, it is a ridge of l2=1
        return cause("wrong-step.replaces").at(update_place(trajectory))
    if rule.step < 0:
        return cause("sign.ascent").at(update_place(trajectory))
    if ridge < 0:
        return cause("ridge.subtracted", l2=ridge / rule.step)
    if any(shares.get(name, 0) < 0 for name in rules.L1S) and rule.exact:
        return cause("ridge.l1_subtracted", share=sum(map(rule.relative, rules.L1S)))
    if rule.exact and any(math.isclose(momentum, share, rel_tol=1e-6) for share in (1, 1 / rows)):
        return cause("stale-state.accumulates").at(update_place(trajectory))
    factor = 1 + rule.relative("intercept")
    if abs(factor) < 1e-6:
        return cause("intercept.frozen", name=_intercept_name(trajectory.weights))
    # A step of its own for the intercept is a choice, but these factors are slips.
    slips = {"n": rows, "1/n": 1 / rows} if rows > 1 else {}
    for name, slip in {**slips, f"{factor:.4g}": factor if factor < 0 else math.nan}.items():
        if math.isclose(factor, slip, rel_tol=1e-5):
            return cause("intercept.factor", factor=name)
    return None


def _intercept_name(weights: Weights) -> str:
    return weights.keys[0] if len(weights.keys) > 1 else f"{weights.keys[0]}[{-1 if weights.intercept_last else 0}]"


def _wrong_rows(watch: Watch, rule: Rule) -> Cause | None:
    trajectory, given = rule.trajectory, watch.given
    if given is None:
        return None
    places = watch.given_rows(trajectory.design)
    if places is not None and len(places) > 2:
        agreeing = given.y[places] == trajectory.design.y
        if agreeing.any() and not agreeing.all():
            return cause("misaligned-rows.shuffled").at(trajectory.loop.place)
    batches = trajectory.batches or [np.arange(len(trajectory.design.y))]
    total = len(given.y) if places is not None else len(trajectory.design.y)
    used = [rows if places is None else np.sort(places[rows]) for rows in batches]
    if all(np.array_equal(rows, used[0]) for rows in used) and (len(used) > 3 or not trajectory.batches):
        missing = np.setdiff1d(np.arange(total), used[0])
        if len(used[0]) == 1:
            return cause("rows-left-out.only", which=f"row {used[0][0]}", rows=total).at(gradient_place(trajectory))
        if trajectory.batches and missing.tolist() in ([0], [total - 1]):  # any more may be held out on purpose
            which = "the last row" if missing[0] else "row 0"
            return cause("rows-left-out.ignored", which=which, rows=total).at(trajectory.loop.place)
    return _uneven_visits(watch, rule) if trajectory.batch_size == 1 and not watch.is_second_look else None


def _uneven_visits(watch: Watch, rule: Rule) -> Cause | None:
    loop, design, weights = rule.trajectory.loop, rule.trajectory.design, rule.trajectory.weights
    passes = Watch.of(watch.plan, watch.case, VISITS_READ).recording.passes.get(loop, [])
    if (long := follow(loop, design, weights, passes)) is None:
        return None
    chosen = [rows[0] for rows in long.rows_by_direction(0.999999) if rows is not None]
    if len(chosen) < max(0.9 * len(long.passes), 2 * len(design.y)):
        return None
    visits, rows = np.bincount(chosen, minlength=len(design.y)), len(design.y)
    place = _choosing_line(long, chosen)
    if np.flatnonzero(visits == 0).tolist() in ([0], [rows - 1]) and np.ptp(visits[visits > 0]) <= 1:
        return cause("rows-left-out.ignored", which="row 0" if visits[-1] else "the last row", rows=rows).at(loop.place)
    visited = visits[visits > 0] if np.ptp(visits[visits > 0]) <= 1 else visits
    if ((visited - visited.mean()) ** 2).sum() / visited.mean() < _UNEVEN:
        return None
    most, least = int(visits.argmax()), int(visits.argmin())
    measured = {"most": most, "often": visits[most], "least": least, "seldom": visits[least]}
    return cause("row-weights.visits", updates=len(chosen), **measured).at(place)


def _choosing_line(trajectory: Trajectory, chosen: list[int]) -> Place:
    for site, _ in trajectory.passes[0].writes:
        values = [dict(each.writes).get(site) for each in trajectory.passes[:10]]
        if all(value is not None and value.size == 1 and value == row for value, row in zip(values, chosen)):
            return site.place
    draws = (site.place for site, _ in trajectory.passes[0].writes if "rand" in site.place.source)
    return next(draws, trajectory.loop.place)


def _one_pass(watch: Watch, rule: Rule) -> Cause | None:
    """It goes round once whatever its count is, and its code shows why."""
    plan, loop = watch.plan, rule.trajectory.loop
    for each in watch.recording.passes:
        encloses = each.code == loop.code and each.line <= loop.line <= each.last_line
        if encloses and not each.repeats:
            return cause("ignored-budget.leaves").at(Place.of(loop.code.co_filename, each.last_line))
    counts = [slot.name for slot in plan.slots(Role.BUDGET) if isinstance(plan.fills[slot].value, int)]
    unread = [name for name in counts if not plan.routine.mentions(name)]
    if unread and len(watch.recording.passes[loop]) == 1 and watch.error is None:
        return cause("ignored-budget.once", name=unread[0]).at(loop.place)
    return None
