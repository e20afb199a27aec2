"""What must hold of a training loop that can be watched."""

from __future__ import annotations

import math
from functools import lru_cache

from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import losses, updates
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Derivative, Misbehaviour, Solver
from lrcheck.checks.trial import Trial, show
from lrcheck.checks.watches import Watch
from lrcheck.usercode import rules
from lrcheck.usercode.source import describe_error


_FAINTEST_RIDGE = 1e-3


def _watch(part: Solver, case: Case) -> Watch:
    assert part.watch is not None
    known = (
        each for each in (part.watch, part.watch.on_more_rows if part.rule else None) if each and each.case is case
    )
    return next(known, None) or Watch.of(part.plan, case)


def follows_the_gradient(trial: Trial, part: Solver, case: Case) -> str | None:
    """Each update is that of a known rule on the true gradient: downhill, with every row, and every weight."""
    watch = _watch(part, case)
    if why := updates.fault(watch):
        if watch.rule is None:
            return f"{part.label} {why.says}"
        trajectory = watch.rule.trajectory
        before, after, slope = trajectory.before[-1], trajectory.after[-1], rules.downhill(trajectory)[-1]
        return f"an update goes from {show(before)} to {show(after)}, where the gradient is {show(-slope)}"
    if watch.rule is None and watch.error:
        raise Misbehaviour(part.label, f"raises {describe_error(watch.error)}", watch.error)
    if watch.rule is None:
        raise Unjudged("its rule is not known")
    return None


def why_off_the_gradient(trial: Trial, part: Solver, failures: list[Case]) -> Cause:
    why = updates.fault(_watch(part, failures[-1]))
    assert why is not None
    return why


def agrees(trial: Trial, part: Solver, case: Case) -> str | None:
    """It minimises the loss that the code defines, and the one that its loop records."""
    why = _disagreement(part, _watch(part, case))
    return why and f"{part.label} {why.says}"


def why_disagrees(trial: Trial, part: Solver, failures: list[Case]) -> Cause:
    why = _disagreement(part, _watch(part, failures[-1]))
    assert why is not None
    return why


def records_a_loss(part: Solver) -> bool:
    return bool(part.rule and losses.recorded_losses(part.rule.trajectory))


@lru_cache(1)
def _disagreement(part: Solver, watch: Watch) -> Cause | None:
    if watch.rule is None:
        raise Unjudged("its rule is not known")
    trajectory, own = watch.rule.trajectory, watch.convention
    rows, columns = trajectory.A.shape
    others = [each for each in part.companions if isinstance(each, Derivative) and each.is_lawful]
    defined = [each for each in others if each.kind == "loss"] or [each for each in others if part.declared]
    recorded = losses.recorded_losses(trajectory) if part.plan.routine.uses_a_logarithm else []
    seeks_a_loss = part.plan.routine.uses_a_logarithm and not (recorded or defined)
    if seeks_a_loss and (why := losses.wrong_loss(trajectory, part.plan.routine)):
        return why
    if not (defined or recorded):
        raise Moot("it has no loss")
    if own is None:
        raise Moot("its objective is not the plain or the ridge one")
    # Each loss: its name, its line, its ridge on the sum, and whether that includes the intercept.
    ridges = [(f"`{each.site.name}`", each.site.place, each.ridge, each.penalizes_intercept) for each in recorded]
    for each in defined:
        convention = each.computed.convention
        ridges.insert(0, (each.name, None, convention.strength(rows, columns), convention.penalize_intercept))
    penalised = [(name, place, ridge, whole) for name, place, ridge, whole in ridges if ridge]
    for _, _, ridge, whole in penalised:
        if math.isclose(ridge, watch.ridge, rel_tol=1e-3) and (
            whole == own.penalize_intercept or not trajectory.weights.has_intercept
        ):
            return None
    if not watch.ridge and penalised and (abs(penalised[-1][2]) < _FAINTEST_RIDGE or not watch.rule.exact):
        raise Moot("its penalty is too weak to show in the updates")
    place = updates.penalty_place(watch.rule)
    if penalised:
        name, loss_place, ridge, whole = penalised[-1]
        if ridge < 0:
            return cause("ridge.subtracted", l2=ridge).introduced("records a loss that ").at(loss_place)
        theirs = f"ridge l2={ridge:.6g} on these {rows} rows, intercept {'' if whole else 'not '}penalised"
        mine = f"{own.ridge_text()} (l2={watch.ridge:.6g} here)" if own.l2 and own.l2_power else own.ridge_text()
        return cause("other-objective.ridge", own=mine, other=name, theirs=theirs).at(place)
    if own.l2 and all(ridge is not None for _, _, ridge, _ in ridges):
        name, loss_place, _, _ = ridges[-1]
        if part.declared and defined:
            return cause("other-objective.ridge", own=own.ridge_text(), other=name, theirs="no ridge").at(place)
        return cause("ridge.unpenalised", theirs=own.ridge_text(), other=name).harmless().at(loss_place or place)
    return None
