"""What a run follows, when no right formula fits it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Set
from dataclasses import replace

import numpy as np

from lrcheck.checks.causes import lines
from lrcheck.checks.causes.everywhere import weight_name
from lrcheck.checks.causes.formulas import FORMULAS, PENALTIES, formulas_for, gradient_of, sigmoid
from lrcheck.checks.causes.update_lines import located, update_place
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.probes import FEW_ROWS, probes
from lrcheck.checks.watches import Watch
from lrcheck.model.arrays import Array
from lrcheck.results import listing
from lrcheck.usercode import rules
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory
from lrcheck.usercode.watching import Pass

_UPDATES_EXPLAINED = 7
_MOST_TRAJECTORIES = 4
_STILL = "not at all"
_ODD = "by something other than its gradient"


def fault(watch: Watch) -> Cause | None:
    """No right formula fits. That alone is no fault, since the rule may be one that we do not know."""
    if _may_shrink_to_zero(watch.likely_trajectories, watch.plan.routine.names):
        return None
    if why := in_updates(watch.likely_trajectories, watch.plan.routine.names):
        return why
    return None if watch.plan.classes else _growing_weights(watch) or _still_weights(watch)


def in_updates(candidates: list[Trajectory], names: Set[str]) -> Cause | None:
    """What the moves of the weights show by themselves. `names` are those that the code uses."""
    whole = [] if _may_shrink_to_zero(candidates, names) else _telling(candidates)
    sampled = [each.readable() for trajectory in whole for each in trajectory.samplings()][:_MOST_TRAJECTORIES]
    if any(map(_adds_up_a_gradient, sampled)):
        return None
    accounts = [_wrong_formula, _other_labels, _extra_term, _wrong_hessian, _wrong_entries, _other_factor, _uphill]
    for explain in [_wrong_formula] if any(each.weights.softmax for each in whole) else accounts:
        for trajectory in [*whole, *sampled]:
            if why := explain(trajectory):
                return located(why, trajectory)
    return None


def _telling(candidates: list[Trajectory]) -> list[Trajectory]:
    """One number's path fits too many formulas."""
    return [each.readable() for each in candidates[:_MOST_TRAJECTORIES] if each.before.shape[1] > 1]


def _adds_up_a_gradient(trajectory: Trajectory) -> bool:
    """A sum over the rows, at weights of zero, grows just as weights would that follow the sign of p - y."""
    if trajectory.feeds_the_logits or trajectory.weights.softmax:
        return False
    rule = rules.descent(trajectory, lambda A, y, w: rules.true_gradient(A, y, 0 * w))
    return bool(rule and rule.exact)


def _may_shrink_to_zero(candidates: list[Trajectory], names: Set[str]) -> bool:
    """L1 may be holding weights at zero, by a rule that we do not know."""
    return bool(names & {"sign", "copysign"}) and any(not each.after.all() for each in _telling(candidates))


def _wrong_formula(trajectory: Trajectory) -> Cause | None:
    trajectory = trajectory.only(np.arange(min(len(trajectory.passes), _UPDATES_EXPLAINED)))
    classes = trajectory.weights.softmax
    formulas = [
        f
        for f in formulas_for(classes)
        if f.slope and (trajectory.weights.has_intercept or f.cause.code != "intercept")
    ]
    for fit in (rules.descent,) if trajectory.batches else (rules.descent, rules.newton_at_constant_step):
        found = [(formula, fit(trajectory, gradient_of(formula, classes))) for formula in formulas]
        fitting = [(formula, rule) for formula, rule in found if rule and rule.exact]
        if not fitting:
            continue
        # The simplest account wins: a step downhill, and as few other terms as possible.
        simplest = min((len(rule.shares), rule.step < 0) for _, rule in fitting)
        first, *rivals = (formula for formula, rule in fitting if (len(rule.shares), rule.step < 0) == simplest)
        case = probes(FEW_ROWS, 4, 1, classes)[0]
        rivals = [formula for formula in rivals if formula.cause != first.cause]
        values = [gradient_of(formula, classes)(case.X, case.y, case.w) for formula in (first, *rivals)]
        if all(lines.proportional(values[0], value) for value in values[1:]):
            return first.cause
        return cause("unexplained.updates") if len(trajectory.passes) > 1 else None
    return None


def _other_labels(trajectory: Trajectory) -> Cause | None:
    """A step on one row shows the label that was used, by which way it goes."""
    if trajectory.batch_size > 1 or trajectory.batches is None:
        return None
    A, rows = trajectory.A, np.concatenate(trajectory.batches)
    used = 1.0 * ((trajectory.moves * A[rows]).sum(1) > 0)
    moves = (used - sigmoid((A[rows] * trajectory.before).sum(1)))[:, None] * A[rows]
    agreeing = used == trajectory.design.y[rows]
    if agreeing.all() or not agreeing.any():
        return None
    if trajectory.feeds_the_logits and lines.proportional(trajectory.moves.ravel(), moves.ravel()):
        return cause("misaligned-rows.mismatched").at(update_place(trajectory))
    # Exactly along its rows, it has no penalty or momentum that could turn a step round.
    is_along_rows = all(each is not None for each in trajectory.rows_by_direction(1 - 1e-10))
    if is_along_rows and len(set(rows)) > 4 and A.shape[1] > 2:
        return cause("wrong-residual.direction").at(update_place(trajectory))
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
    """Some weights follow the true gradient, which shows what the loop is, and others do not."""
    moves, slopes, size = trajectory.moves, rules.downhill(trajectory), trajectory.before.shape[1]
    if len(moves) < 5 or size < 2:
        return None
    for entries in (slice(1, None), slice(None)) if size > 2 else (slice(None),):
        sums = np.broadcast_to(slopes[:, entries].sum(1, keepdims=True), moves[:, entries].shape)
        if lines.proportional(moves[:, entries].ravel(), sums.ravel()):
            return cause("broadcasting.together")
    alike = moves[:, trajectory.weights.has_intercept :]
    are_alike = alike.shape[1] > 2 and alike.all() and np.allclose(alike, alike[:, :1], rtol=1e-6, atol=0)
    # Clipped or signed steps are all of one size, whichever weight they move.
    is_clipped = np.allclose(np.abs(alike), np.abs(alike).max(), rtol=1e-3, atol=0)
    if are_alike and not is_clipped and trajectory.feeds_the_logits and np.ptp(np.sign(slopes[:, 1:]), axis=1).any():
        return cause("broadcasting.together")  # though their slopes differ even in sign
    accounts = [_entry_account(trajectory, slopes, entry) for entry in range(size)]
    if _STILL in accounts and not trajectory.feeds_the_logits:
        return None  # any constant looks like a weight that never moves
    right = accounts.count(None)
    # Slopes that go their own way may have a penalty that we do not know, but an intercept has none.
    has_odd_slopes = _ODD in accounts[trajectory.weights.has_intercept :]
    if (
        right == size
        or (_ODD in accounts and not right)
        or (has_odd_slopes and not _starts_off_course(trajectory, slopes))
    ):
        return None
    names = [_entry_name(trajectory, entry) for entry in range(size)]
    groups = {
        account: [name for name, each in zip(names, accounts) if each == account] for account in accounts if account
    }
    moved = listing(f"{listing(members)} {account}" for account, members in groups.items())
    only_intercept = trajectory.weights.has_intercept and not any(accounts[1:])
    return cause("wrong-entries.sources", moves=moved, intercept_only=only_intercept)


def _entry_account(trajectory: Trajectory, slopes: Array, entry: int) -> str | None:
    """How one weight moves, if not down its own slope."""
    move, w = trajectory.moves[:, entry], trajectory.before[:, entry]
    if not move.any():
        return _STILL
    for source in sorted(range(slopes.shape[1]), key=lambda source: source != entry):
        for terms in (slopes[:, [source]], np.c_[slopes[:, source], w]):
            shares = np.linalg.lstsq(terms, move)[0]
            # In proportion, and by more than both being nearly constant.
            if np.linalg.norm(move - terms @ shares) <= 1e-7 * np.linalg.norm(move - move.mean()):
                own = None if shares[0] > 0 else "uphill"
                return own if source == entry else f"with the gradient of {_entry_name(trajectory, source)}"
            if source != entry:
                break
    return _ODD


def _entry_name(trajectory: Trajectory, entry: int) -> str:
    offset = 0 if trajectory.weights.has_intercept else 1
    return weight_name(entry + offset, trajectory.before.shape[1] + offset)


def _starts_off_course(trajectory: Trajectory, slopes: Array) -> bool:
    """At zero no penalty pulls, so the first move must lie along the gradient. Clipping would only shorten it."""
    move, slope = trajectory.moves[0], slopes[0]
    is_shortened = (move * slope >= 0).all() and (np.abs(move) <= np.abs(slope * move[0] / slope[0]) * (1 + 1e-9)).all()
    return not trajectory.before[0].any() and not is_shortened and not lines.proportional(move[1:], slope[1:])


def _other_factor(trajectory: Trajectory) -> Cause | None:
    """Some variable serves as the probabilities, or as the residuals, and is not them."""
    if len(trajectory.passes) < 3 or trajectory.batch_size < 2:
        return None
    if not trajectory.feeds_the_logits and trajectory.before.shape[1] < 3:
        return None
    trajectory = trajectory.fully_written()
    data, series = trajectory.data(), [lines.series(each.writes) for each in trajectory.passes]
    labels = np.array([y for _, y in data])
    residuals = np.array([sigmoid(A @ w) for (A, _), w in zip(data, trajectory.before)]) - labels
    for site in series[0]:
        written = [each[site][1] if site in each else np.zeros(0) for each in series]
        # Row by row, an intercept that we have not found may move in between.
        if series[0][site][0].size == 1 and not trajectory.weights.has_intercept:
            continue
        if any(not len(values) or len(values) % trajectory.batch_size for values in written):
            continue
        written = [values[: trajectory.batch_size] for values in written]  # it may be called again, for a printout
        for key, factors in [
            ("wrong-link.variable", np.array(written) - labels),
            ("wrong-residual.variable", np.array(written)),
        ]:
            pulls = np.array([each @ A for each, (A, _) in zip(factors, data)])
            fit = rules.fit_terms(
                trajectory.moves, {"pull": pulls}, rules.penalties(trajectory), rules.rounding(trajectory)
            )
            is_odd = trajectory.feeds_the_logits or not _are_of_other_weights(factors[-1] + labels[-1], trajectory)
            if fit and fit.exact and is_odd and not _is_a_choice(factors, residuals):
                return cause(key, name=site.name).at(site.place)
    return None


def _are_of_other_weights(p: Array, trajectory: Trajectory) -> bool:
    """As the last update's may be if it looks ahead, or has an intercept that we have not found."""
    (A, _), logits = trajectory.data()[-1], np.log(p / (1 - p))
    if not (np.isfinite(logits).all() and np.ptp(p)):
        return False
    has_an_offset = np.ptp(logits - A @ trajectory.before[-1]) < 1e-3 * np.ptp(logits)
    return bool(has_an_offset) or np.allclose(A @ np.linalg.lstsq(A, logits)[0], logits)


def _is_a_choice(factors: Array, residuals: Array) -> bool:
    """Weights on the rows, smoothed labels, or weights that move from one row to the next."""
    ratios, shifts = factors / residuals, factors - residuals
    is_weighted = np.allclose(ratios, ratios[0], rtol=1e-4)
    is_smoothed = np.allclose(shifts, shifts[0], atol=1e-9) and np.abs(shifts).max() < 0.4
    starts_right = np.allclose(np.abs(ratios[:, 0]), 1)
    return bool(is_weighted or is_smoothed or starts_right)


def _uphill(trajectory: Trajectory) -> Cause | None:
    climbs = (trajectory.moves * rules.downhill(trajectory)).sum(1) < 0
    # Only its own gradient shows that we have its rows, labels and weights.
    if (
        len(climbs) >= 8
        and climbs.all()
        and not trajectory.batches
        and rules.written_gradient(trajectory.fully_written())
    ):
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
    later = (
        each
        for each in recording.writes
        if each.site.filename == loop.code.co_filename and each.site.line > loop.last_line
    )
    return next((site.place for site, value in later if site.name in state and value.size > 1), None)


def _growing_weights(watch: Watch) -> Cause | None:
    """Broadcasting can turn a weight into an array of unequal values, which no design then fits."""
    if not watch.plan.seen:
        return None  # shapes that we guessed can do the same to right code
    sizes = {1, len(watch.case.w) - 1, len(watch.case.w)}
    return next(filter(None, (grown_weights(passes, sizes) for passes in watch.recording.passes.values())), None)


def grown_weights(passes: list[Pass], sizes: Container[int]) -> Cause | None:
    """`sizes` are those that weights may have at the start."""
    for key, before in passes[0].before.items() if passes else ():
        after = passes[0].after.get(key, before)
        is_weights = roles_for(key)[:1] in ((Role.W,), (Role.B,))
        if is_weights and before.size in sizes and after.size > before.size and np.ptp(after) > 0:
            stays = len(passes) < 2 or passes[1].after.get(key, after).size == after.size
            sites = [site for site, value in passes[0].writes if site.name == key and value.size == after.size]
            if stays and sites:
                return cause("broadcasting.grows", name=key, before=before.size, after=after.size).at(sites[0].place)
    return None
