"""What is wrong with the updates of a watched run. A cause is given only if it reproduces them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from types import FrameType

import numpy as np

from lrcheck.checks.cases import FEW_ROWS, Case, probes
from lrcheck.checks.causes import lines
from lrcheck.checks.causes.everywhere import weight_name
from lrcheck.checks.causes.formulas import FORMULAS, PENALTIES, Formula, sigmoid
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.watches import Watch
from lrcheck.objective import Array
from lrcheck.results import listing
from lrcheck.usercode import rules
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.roles import Role, roles_for, words
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory, Weights, follow

# These say that a run is wrong without reproducing it.
VAGUE = ("sign.uphill", "wrong-link.variable", "wrong-residual.variable", "broadcasting.grows", "unexplained.updates")
NUDGE = 0.375
_UPDATES_EXPLAINED = 7
_MOST_NUDGES = 3
VISITS_READ = 260
_UNEVEN = 70.0  # chi-square on 11 degrees of freedom, which fair draws pass once in 10**10
_MOST_TRAJECTORIES = 4


@lru_cache(64)
def fault(watch: Watch) -> Cause | None:
    return _fault_in_rule(watch) if watch.rule else _fault_without_rule(watch)


def _fault_in_rule(watch: Watch) -> Cause | None:
    """The formula is right, but its factors or its rows may not be."""
    rule = watch.rule
    assert rule is not None
    why = _wrong_shares(rule) or _wrong_rows(watch, rule) or _unused_intercept(watch, rule) or _one_update(watch)
    return why and _located(why, rule.trajectory)


def _fault_without_rule(watch: Watch) -> Cause | None:
    """No right formula fits. That alone is no fault, since the rule may be one that we do not know."""
    whole = [each.readable() for each in watch.likely_trajectories[:_MOST_TRAJECTORIES]]
    sampled = [each.readable() for trajectory in whole for each in trajectory.samplings()][:_MOST_TRAJECTORIES]
    for explain in (_wrong_formula, _other_labels, _extra_term, _wrong_hessian, _wrong_entries, _other_factor, _uphill):
        for trajectory in [*whole, *sampled]:
            if why := explain(trajectory):
                return _located(why, trajectory)
    return _growing_weights(watch) or _still_weights(watch)


def _located(why: Cause, trajectory: Trajectory) -> Cause:
    if why.place:
        return why
    slopes, moves = rules.downhill(trajectory), trajectory.moves
    samples = [
        lines.Sample(Case(A, y, w), each.writes, slope, move)
        for (A, y), w, each, slope, move in zip(trajectory.data(), trajectory.before, trajectory.passes, slopes, moves)
    ]
    if site := lines.first_wrong_line(samples[-4:], why):
        return why.at(site.place)
    keys = trajectory.weights.keys
    on_intercept = why.code == "intercept" or why.measurements.get("intercept_only")
    return why.at(update_place(trajectory, keys[0] if on_intercept else keys[-1]))


def update_place(trajectory: Trajectory, key: str | None = None) -> Place:
    """The line that moves a variable, by default the weights."""
    for name in (key, *reversed(trajectory.weights.keys)):
        if name is None:
            continue
        each = trajectory.passes[0]
        result = each.after[name].ravel()
        named = [site for site, _ in each.writes if site.name == name]
        same = [site for site, value in each.writes if np.array_equal(value.ravel(), result)]
        if sites := (same if result.size > 1 or result[0] % 1 else []) or named:
            return sites[0].place
    return trajectory.loop.place


def penalty_place(rule: Rule) -> Place:
    """The line at which a penalty enters the gradient, or else the update's."""
    located = _located(cause("ridge.differs"), rule.trajectory)
    assert located.place is not None
    return located.place


def _wrong_shares(rule: Rule) -> Cause | None:
    trajectory, shares = rule.trajectory, rule.shares
    ridge = sum(shares.get(name, 0.0) for name in ("ridge", "ridge on all", "ridge but the last"))
    momentum, rows = shares.get("momentum", 0.0), trajectory.batch_size
    if math.isclose(ridge, 1, rel_tol=1e-6):
        return cause("wrong-step.replaces").at(update_place(trajectory))
    if rule.step < 0:
        return cause("sign.ascent").at(update_place(trajectory))
    if ridge < 0:
        return cause("ridge.subtracted", l2=ridge / rule.step)
    if min(shares.get("l1", 0), shares.get("l1 on all", 0)) < 0 and rule.exact:
        return cause("other-penalty.l1", share=rule.relative("l1") + rule.relative("l1 on all"))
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
            return cause("rows-left-out.only", which=f"row {used[0][0]}", rows=total).at(update_place(trajectory))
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
    return trajectory.loop.place


def _unused_intercept(watch: Watch, rule: Rule) -> Cause | None:
    """A run without an intercept is right, unless there is one that it fails to use or to move."""
    trajectory = rule.trajectory
    if trajectory.weights.has_intercept or trajectory.weights.classes:
        return None
    left_out = next(f for f in FORMULAS if f.cause == cause("intercept.logits", verb="leaves out"))
    for other in watch.trajectories:
        if other.design is trajectory.design and other.weights.keys[1:] == trajectory.weights.keys:
            wider = follow(other.loop, other.design, other.weights, trajectory.passes)
            found = wider and rules.descent(replace(wider, batches=trajectory.batches), partial(_gradient, left_out))
            if found and found.exact and "intercept" not in found.shares:
                return _located(left_out.cause, found.trajectory)
    flags = [slot for slot, value in watch.plan.settings.items() if value is False]
    if any({"intercept", "bias"} & set(words(slot.name).split()) for slot in flags):
        return None
    start = trajectory.passes[0].before
    zeros = [key for key, value in start.items() if value.size == 1 and not value.any() and Role.B in _roles(key)]
    for key in zeros[:_MOST_NUDGES]:
        passes = Watch.of(watch.plan, watch.case, nudge=partial(_nudge, trajectory.loop, key)).recording.passes
        weights = Weights((key, *trajectory.weights.keys), True)
        nudged = follow(trajectory.loop, trajectory.design, weights, passes.get(trajectory.loop, []))
        if nudged and nudged.feeds_the_logits and (nudged.after[:, 0] == NUDGE).all():
            return cause("intercept.frozen", name=key).at(update_place(trajectory))
    return None


def _roles(key: str) -> tuple[Role, ...]:
    """A name that suggests nothing may be the intercept's."""
    return roles_for(key) or (Role.B,)


def _nudge(target: Loop, key: str, frame: FrameType, loop: Loop) -> None:
    """At zero an intercept cannot be seen, so give it a value."""
    if loop == target:
        variables = frame.f_locals
        home = variables if key.partition(".")[0].partition("[")[0] in variables else frame.f_globals
        with suppress(Exception):
            exec(f"{key} = {key} * 0 + {NUDGE}", {}, home)


def _one_update(watch: Watch) -> Cause | None:
    """It makes one update on any data, and its code shows why."""
    plan, rule = watch.plan, watch.rule
    assert rule is not None
    loop = rule.trajectory.loop
    budgets = [slot for slot in plan.slots(Role.BUDGET) if isinstance(plan.fills[slot].value, int)]
    if not budgets or len(watch.recording.passes[loop]) != 1 or watch.error or plan.fills[budgets[0]].value < 2:
        return None
    other = watch.on_more_rows
    if other and len(other.recording.passes[loop]) == 1 and not plan.routine.mentions(budgets[0].name):
        return cause("ignored-budget.once", name=budgets[0].name).at(loop.place)
    return None


def _gradient(formula: Formula, A: Array, y: Array, w: Array) -> Array:
    gradient = formula.value("grad", Case(A, y, w))
    assert gradient is not None
    return gradient


def _wrong_formula(trajectory: Trajectory) -> Cause | None:
    trajectory = trajectory.only(np.arange(min(len(trajectory.passes), _UPDATES_EXPLAINED)))
    formulas = [f for f in FORMULAS if f.slope and (trajectory.weights.has_intercept or f.cause.code != "intercept")]
    for fit in (rules.descent,) if trajectory.batches else (rules.descent, rules.newton_at_constant_step):
        found = [(formula, fit(trajectory, partial(_gradient, formula))) for formula in formulas]
        fitting = [(formula, rule) for formula, rule in found if rule and rule.exact]
        if not fitting:
            continue
        # The simplest account wins: a step downhill, and as few other terms as possible.
        simplest = min((len(rule.shares), rule.step < 0) for _, rule in fitting)
        first, *rivals = (formula for formula, rule in fitting if (len(rule.shares), rule.step < 0) == simplest)
        case = probes(FEW_ROWS, 4, 1)[0]
        values = [_gradient(formula, case.X, case.y, case.w) for formula in (first, *rivals)]
        if all(lines.proportional(values[0], value) for value in values[1:]):
            return first.cause
        return cause("unexplained.updates") if len(trajectory.passes) > 1 else None
    return None


def _other_labels(trajectory: Trajectory) -> Cause | None:
    """A step on one row shows the label that was used, by which way it goes."""
    if trajectory.batch_size > 1 or trajectory.batches is None or not trajectory.feeds_the_logits:
        return None
    A, rows = trajectory.A, np.concatenate(trajectory.batches)
    used = 1.0 * ((trajectory.moves * A[rows]).sum(1) > 0)
    moves = (used - sigmoid((A[rows] * trajectory.before).sum(1)))[:, None] * A[rows]
    agreeing = used == trajectory.design.y[rows]
    if agreeing.any() and not agreeing.all() and lines.proportional(trajectory.moves.ravel(), moves.ravel()):
        return cause("misaligned-rows.mismatched").at(update_place(trajectory))
    return None


def _extra_term(trajectory: Trajectory) -> Cause | None:
    if len(trajectory.passes) < 3:
        return None
    for why, term in _terms(trajectory):
        if (rule := rules.descent(trajectory, more={"term": term})) and rule.exact and len(rule.shares) <= 3:
            share = rule.relative("term")
            return replace(why, measurements=why.measurements | {"share": share, "size": share})
    stale = rules.descent(trajectory, lambda A, y, w: rules.true_gradient(A, y, trajectory.before[0]))
    if stale and stale.exact and len(stale.shares) <= 2 and not trajectory.batches:
        return cause("stale-state.probabilities").at(update_place(trajectory))
    return None


def _terms(trajectory: Trajectory) -> Iterator[tuple[Cause, Array]]:
    weights = trajectory.before
    for mask in (np.ones(weights.shape[1]), np.arange(weights.shape[1]) > 0):
        yield cause("offset.constant"), -np.ones_like(weights) * mask
        for name, (_, gradient) in PENALTIES.items():
            term = np.nan_to_num([gradient(w * mask) for w in weights])
            if gradient is not np.sign:
                yield cause("other-penalty.term", name=name), -term
                yield cause("other-penalty.term", name=name), -np.where(mask, term[:, -1:], 0) * np.ones_like(term)


def _wrong_hessian(trajectory: Trajectory) -> Cause | None:
    logits = np.arange(3.0)
    for formula in FORMULAS if len(trajectory.passes) > 1 else ():
        # Any fixed bound on the curvature makes a sound method, so only factors that vary are faults.
        varies = formula.cause.code == "wrong-hessian" and formula.hess and np.ptp(formula.hess(logits, 0 * logits))
        if varies and (rule := rules.newton_at_constant_step(trajectory, bend=formula.hess)) and rule.exact:
            return formula.cause
    return None


def _wrong_entries(trajectory: Trajectory) -> Cause | None:
    """Each weight follows some entry of the true gradient, but not all follow their own."""
    moves, slopes = trajectory.moves, rules.downhill(trajectory)
    size = moves.shape[1]
    if len(moves) < 5 or size < 2:
        return None
    if lines.proportional(moves[:, 1:].ravel(), np.repeat(slopes[:, 1:].sum(1), size - 1)) and size > 2:
        return cause("broadcasting.together")
    if lines.proportional(moves.ravel(), np.repeat(slopes.sum(1), size)):
        return cause("broadcasting.together")
    sources, steps = [], []
    for entry, move in enumerate(moves.T):
        order = sorted(range(size), key=lambda source: source != entry)
        source = next((each for each in order if _follows(move, slopes[:, each])), None)
        if source is None and move.any():
            return None
        sources.append(source)
        steps.append(0.0 if source is None else move @ slopes[:, source] / (slopes[:, source] @ slopes[:, source]))
    offset = 0 if trajectory.weights.has_intercept else 1
    faults = []
    for entry, (source, step) in enumerate(zip(sources, steps)):
        name = weight_name(entry + offset, size + offset)
        if source is None:
            faults.append(f"{name} not at all")
        elif source != entry:
            faults.append(f"{name} with the gradient of {weight_name(source + offset, size + offset)}")
        elif step < 0:
            faults.append(f"{name} uphill")
    only_intercept = len(faults) == 1 and not offset and (sources[0] != 0 or steps[0] < 0)
    return cause("wrong-entries.sources", moves=listing(faults), intercept_only=only_intercept) if faults else None


def _follows(move: Array, slope: Array) -> bool:
    """In proportion, and by more than both being nearly constant."""
    share = move @ slope / (slope @ slope)
    return bool(move.any() and np.linalg.norm(move - share * slope) <= 1e-6 * np.linalg.norm(move - move.mean()))


def _other_factor(trajectory: Trajectory) -> Cause | None:
    """Some variable serves as the probabilities, or as the residuals, and is not them."""
    if len(trajectory.passes) < 3 or trajectory.batch_size < 2 or not trajectory.feeds_the_logits:
        return None
    data, series = trajectory.data(), [lines.series(each.writes) for each in trajectory.passes]
    labels = np.array([y for _, y in data])
    residuals = np.array([sigmoid(A @ w) for (A, _), w in zip(data, trajectory.before)]) - labels
    for site in series[0]:
        written = [each[site][1] if site in each else np.zeros(0) for each in series]
        if any(len(values) != trajectory.batch_size for values in written):
            continue
        for key, factors in [("wrong-link.variable", np.array(written) - labels), ("wrong-residual.variable", np.array(written))]:
            pulls = np.array([each @ A for each, (A, _) in zip(factors, data)])
            fit = rules.fit_terms(trajectory.moves, {"pull": pulls}, rules.penalties(trajectory), rules.rounding(trajectory))
            is_weighted = np.allclose(factors / residuals, factors[0] / residuals[0], rtol=1e-4)
            smoothing = factors - residuals
            is_smoothed = np.allclose(smoothing, smoothing[0], atol=1e-9) and np.abs(smoothing).max() < 0.4
            if fit and fit.exact and not (is_weighted or is_smoothed):  # each of those is a choice
                return cause(key, name=site.name).at(site.place)
    return None


def _uphill(trajectory: Trajectory) -> Cause | None:
    climbs = (trajectory.moves * rules.downhill(trajectory)).sum(1) < 0
    if len(climbs) >= 8 and climbs.all() and not trajectory.batches and trajectory.feeds_the_logits:
        return cause("sign.uphill").at(update_place(trajectory))
    return None


def _still_weights(watch: Watch) -> Cause | None:
    """A loop that computes the true gradient at its start, again and again."""
    for loop, passes in watch.recording.passes.items() if watch.error is None else ():
        if len(passes) > len(watch.case.y) and all(watch.holds_the_first_gradient(each.writes) for each in passes):
            return cause("wrong-step.still").at(_update_after(watch, loop) or loop.place)
    return None


def _update_after(watch: Watch, loop: Loop) -> Place | None:
    """The update may have slipped out of the loop."""
    recording = Watch.of(watch.plan.shortened(), watch.case).recording
    state = recording.passes[loop][0].before if recording.passes[loop] else {}
    later = (each for each in recording.writes if each.site.filename == loop.code.co_filename and each.site.line > loop.last_line)
    return next((site.place for site, value in later if site.name in state and value.size > 1), None)


def _growing_weights(watch: Watch) -> Cause | None:
    """Broadcasting can turn a weight into an array of unequal values, which no design then fits."""
    sizes = {1, len(watch.case.w) - 1, len(watch.case.w)}
    for passes in watch.recording.passes.values():
        for key, before in passes[0].before.items() if passes else ():
            after = passes[0].after.get(key, before)
            is_weights = roles_for(key)[:1] in ((Role.W,), (Role.B,))
            if is_weights and before.size in sizes and after.size > before.size and np.ptp(after) > 0:
                stays = len(passes) < 2 or passes[1].after.get(key, after).size == after.size
                sites = [site for site, value in passes[0].writes if site.name == key and value.size == after.size]
                if stays and sites:
                    return cause("broadcasting.grows", name=key, before=before.size, after=after.size).at(
                        sites[0].place
                    )
    return None
