"""What must hold of a training loop that can be watched."""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import losses, update_lines, updates
from lrcheck.checks.causes.losses import KnownLoss
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Derivative, Misbehaviour, Solver
from lrcheck.checks.trial import Trial, show
from lrcheck.checks.watches import Watch
from lrcheck.usercode import rules
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import describe_error

_FAINTEST_RIDGE = 1e-3  # that is sure to show in the updates


def _watch(part: Solver, case: Case) -> Watch:
    """Recognising the solver has already run it on its own cases."""
    for watch in (part.watch, part.watch.on_more_rows if part.watch and part.rule else None):
        if watch and watch.case is case:
            return watch
    return Watch.of(part.plan, case)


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
    return f"{part.label} {why.says}" if why else None


def why_disagrees(trial: Trial, part: Solver, failures: list[Case]) -> Cause:
    why = _disagreement(part, _watch(part, failures[-1]))
    assert why is not None
    return why


def records_a_loss(part: Solver) -> bool:
    return bool(part.rule and losses.recorded_losses(part.rule.trajectory))


def _disagreement(part: Solver, watch: Watch) -> Cause | None:
    rule, routine = watch.rule, part.plan.routine
    if rule is None:
        raise Unjudged("its rule is not known")
    defined = _defined_losses(part, *rule.trajectory.A.shape)
    known = [*defined, *(losses.recorded_losses(rule.trajectory) if routine.uses_a_logarithm else [])]
    if known:
        return _penalty_disagreement(watch, rule, known, must_match=part.declared and bool(defined))
    if routine.uses_a_logarithm and (why := losses.wrong_loss(rule.trajectory, routine)):
        return why
    raise Moot("it has no loss")


def _defined_losses(part: Solver, rows: int, columns: int) -> list[KnownLoss]:
    """The loss functions that go with it. A caller who passes only a gradient has said what the loss is, too."""
    functions = [each for each in part.companions if isinstance(each, Derivative) and each.is_lawful]
    functions = [each for each in functions if each.kind == "loss"] or (functions if part.declared else [])
    conventions = {each.name: each.computed.convention for each in functions}
    return [
        KnownLoss(name, None, each.strength(rows, columns), each.penalize_intercept)
        for name, each in conventions.items()
    ]


def _penalty_disagreement(watch: Watch, rule: Rule, known: list[KnownLoss], must_match: bool) -> Cause | None:
    """The lines of a loop may write the loss both before and after its penalty, so any one that matches will do."""
    if watch.l1 or any(each.l1 for each in known):
        return _l1_disagreement(watch, rule, known)
    if (own := watch.convention) is None:
        raise Moot("its objective is not the plain or the ridge one")
    penalised = [each for each in known if each.ridge]
    if any(_has_the_ridge(watch, rule, each) for each in penalised):
        return None
    place, loss = update_lines.penalty_place(rule), (penalised or known)[-1]
    if not penalised:
        if not own.l2 or any(each.ridge is None for each in known):
            return None
        if must_match:
            return cause("other-objective.ridge", own=own.ridge_text(), other=known[0].name, theirs="no ridge").at(
                place
            )
        return cause("ridge.unpenalised", theirs=own.ridge_text(), other=loss.name).harmless().at(loss.place or place)
    assert loss.ridge is not None
    if not own.l2 and (abs(loss.ridge) < _FAINTEST_RIDGE or not rule.exact):
        raise Moot("its penalty is too weak to show in the updates")
    if loss.ridge < 0:
        return cause("ridge.subtracted", l2=loss.ridge).introduced("records a loss that ").at(loss.place)
    rows = len(rule.trajectory.design.y)
    mine = _ridge_on(rows, watch.ridge, own.penalize_intercept)
    theirs = _ridge_on(rows, loss.ridge, loss.penalizes_intercept)
    why = cause("other-objective.ridge", own=mine, other=loss.name, theirs=theirs).at(place)
    # Descending each batch's own loss applies the penalty once a batch, which only rescales its strength.
    per_batch = loss._replace(ridge=loss.ridge * rows / rule.trajectory.batch_size)
    return why.harmless() if _has_the_ridge(watch, rule, per_batch) else why


def _l1_disagreement(watch: Watch, rule: Rule, known: list[KnownLoss]) -> Cause | None:
    """Only where both have the penalty. A shrinking step outside the gradient may not show as one."""
    penalised = [each for each in known if each.l1]
    if not (penalised and watch.l1 and rule.exact):
        raise Moot("its objective is not the plain or the ridge one")
    rows, width = rule.trajectory.A.shape
    # The penalty may be applied once a batch, or printed as a mean over the weights.
    for loss, factor in product(penalised, (1, rows / rule.trajectory.batch_size, width / rows)):
        if np.allclose([watch.l1, watch.ridge], np.multiply([loss.l1, loss.ridge or 0], factor), rtol=1e-3, atol=0):
            return None
    loss = penalised[-1]
    mine, theirs = (f"l1={each.l1:.6g} and l2={each.ridge or 0:.6g}" for each in (watch, loss))
    why = cause("other-objective.ridge", own=f"{mine} (on the sum of {rows} rows)", other=loss.name, theirs=theirs)
    return why.at(update_lines.penalty_place(rule))


def _has_the_ridge(watch: Watch, rule: Rule, loss: KnownLoss) -> bool:
    same_weights = loss.penalizes_intercept == watch.penalizes_intercept or not rule.trajectory.weights.has_intercept
    return same_weights and math.isclose(loss.ridge or 0, watch.ridge, rel_tol=1e-3)


def _ridge_on(rows: int, l2: float, penalizes_intercept: bool) -> str:
    intercept = "penalised" if penalizes_intercept else "not penalised"
    return f"ridge l2={l2:.6g} (on the sum of {rows} rows, intercept {intercept})" if l2 else "no ridge"
