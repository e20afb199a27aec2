"""What must hold of a training loop that can be watched."""

from __future__ import annotations

import math

import numpy as np

from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import losses, update_lines, updates
from lrcheck.checks.causes.losses import KnownLoss
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.conventions import Convention
from lrcheck.checks.parts import Derivative, Misbehaviour, Solver
from lrcheck.checks.trial import Trial, show
from lrcheck.checks.watches import Watch
from lrcheck.usercode import rules
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import Place, describe_error

_FAINTEST_PENALTY = 1e-3  # that is sure to show in the updates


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


def stays_finite(trial: Trial, part: Solver, case: Case) -> str | None:
    """Softmax has a bounded gradient, so no logit is large enough to make the weights NaN."""
    return f"the weights of {part.label} turn into NaN" if _overflowing_line(part, case) else None


def why_not_finite(trial: Trial, part: Solver, failures: list[Case]) -> Cause:
    return cause("overflow.training").at(_overflowing_line(part, failures[-1]))


def _overflowing_line(part: Solver, case: Case) -> Place | None:
    assert part.rule is not None
    trajectory = part.rule.trajectory
    for each in Watch.of(part.plan, case).recording.passes.get(trajectory.loop, []):
        if (w := trajectory.weights.read(each.after)) is not None and np.isnan(w).any():
            return next(
                (site.place for site, value in each.writes if not np.isfinite(value).all()), trajectory.loop.place
            )
    return None


def records_a_loss(part: Solver) -> bool:
    return bool(part.watch and part.rule and losses.recorded_losses(part.rule.trajectory, part.watch.class_ratio))


def _disagreement(part: Solver, watch: Watch) -> Cause | None:
    rule, routine = watch.rule, part.plan.routine
    if rule is None:
        raise Unjudged("its rule is not known")
    defined = _defined_losses(part, watch.as_trained)
    known = [
        *defined,
        *(losses.recorded_losses(rule.trajectory, watch.class_ratio) if routine.uses_a_logarithm else []),
    ]
    if known:
        must_match = part.declared and bool(defined)
        why = _class_disagreement(watch, rule, defined, must_match)
        return why or _penalty_disagreement(watch, rule, known, must_match)
    if routine.uses_a_logarithm and (why := losses.wrong_loss(rule.trajectory, routine, watch.class_ratio)):
        return why
    raise Moot("it has no loss")


def _defined_losses(part: Solver, case: Case) -> list[KnownLoss]:
    """The loss functions that go with it. A caller who passes only a gradient has said what the loss is, too."""
    functions = [each for each in part.companions if isinstance(each, Derivative) and each.is_lawful]
    functions = [each for each in functions if each.kind == "loss"] or (functions if part.declared else [])
    return [_as_known(each.name, each.computed.convention, case) for each in functions]


def _as_known(name: str, convention: Convention, case: Case) -> KnownLoss:
    """Its strengths against a row of class 0, as those of the updates are."""
    first, second = convention.class_factors(case)[:2]
    ridge, l1 = convention.strength(case.n, case.columns), convention.l1_strength(case.n, case.columns)
    return KnownLoss(name, None, ridge / first, convention.penalize_intercept, l1 / first, second / first)


def _class_disagreement(watch: Watch, rule: Rule, defined: list[KnownLoss], must_match: bool) -> Cause | None:
    """A loop with class weights may well print the plain loss."""
    binding = [each for each in defined if must_match or each.class_ratio != 1]
    if not binding or any(math.isclose(each.class_ratio, watch.class_ratio, rel_tol=1e-3) for each in binding):
        return None
    own, theirs = (f"class weights 1 : {each.class_ratio:.6g}" for each in (watch, binding[0]))
    why = cause("other-objective.classes", own=own, other=binding[0].name, theirs=theirs)
    return why.at(update_lines.update_place(rule.trajectory))


def _penalty_disagreement(watch: Watch, rule: Rule, known: list[KnownLoss], must_match: bool) -> Cause | None:
    """The lines of a loop may write the loss both before and after its penalty, so any one that matches will do."""
    penalised = [each for each in known if each.ridge or each.l1]
    if any(_has_the_penalty(watch, rule, each) for each in penalised):
        return None
    own = KnownLoss("", None, watch.ridge, watch.penalizes_intercept, watch.l1)
    place, loss = update_lines.penalty_place(rule, watch.plan.routine), (penalised or known)[-1]
    mine, theirs = (_in_words(each, watch.rows) for each in (own, loss))
    why = cause("other-objective.ridge", own=mine, other=loss.name, theirs=theirs).at(place)
    if not penalised:
        if not (own.ridge or own.l1) or any(each.ridge is None for each in known):
            return None
        harmless = cause("ridge.unpenalised", theirs=mine, other=loss.name).harmless().at(loss.place or place)
        return why if must_match else harmless
    if _may_not_show(loss.ridge or 0, watch.ridge, rule) or _may_not_show(loss.l1, watch.l1, rule):
        raise Moot("its penalty is too weak to show in the updates")
    if loss.l1 and not watch.l1 and rule.trajectory.batches:
        raise Moot("it may apply L1 between its passes over the rows")
    if loss.ridge and loss.ridge < 0:
        return cause("ridge.subtracted", l2=loss.ridge).introduced("records a loss that ").at(loss.place)
    # Descending each batch's own loss applies the penalty once a batch, which only rescales its strength.
    factors = [watch.rows / rule.trajectory.batch_size]
    if loss.l1:  # it may be printed as a mean over the weights
        factors.append(rule.trajectory.A.shape[1] / watch.rows)
    return why.harmless() if any(_has_the_penalty(watch, rule, loss, factor) for factor in factors) else why


def _may_not_show(in_loss: float, in_updates: float, rule: Rule) -> bool:
    return bool(in_loss and not in_updates and (abs(in_loss) < _FAINTEST_PENALTY or not rule.exact))


def _has_the_penalty(watch: Watch, rule: Rule, loss: KnownLoss, factor: float = 1.0) -> bool:
    has_intercept = rule.trajectory.weights.has_intercept
    if loss.ridge and has_intercept and loss.penalizes_intercept != watch.penalizes_intercept:
        return False
    return np.allclose([watch.ridge, watch.l1], [factor * (loss.ridge or 0), factor * loss.l1], rtol=1e-3, atol=0)


def _in_words(loss: KnownLoss, rows: int) -> str:
    terms = [f"{name}={value:.6g}" for name, value in [("ridge l2", loss.ridge), ("L1 penalty l1", loss.l1)] if value]
    if not terms:
        return "no ridge"
    intercept = f", intercept {'' if loss.penalizes_intercept else 'not '}penalised" if loss.ridge else ""
    return f"{' and '.join(terms)} (on the sum of {rows} rows{intercept})"
