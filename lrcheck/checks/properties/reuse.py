"""What must hold when code gets weights on its rows, another type of X, or a second call of fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from lrcheck.checks import containers, promises, targets
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.computed import SINGLE
from lrcheck.checks.parts import Derivative, Misbehaviour, Part, Solver
from lrcheck.checks.properties.solvers import converged_answer, same_answer
from lrcheck.checks.trial import Trial, mismatch, show
from lrcheck.model.arrays import Array
from lrcheck.usercode.plans import Fill, Form, Plan
from lrcheck.usercode.roles import Role, roles_for

_SINGLE_FIT_TOL = 1e-5  # the least that float32 input is allowed


@contextmanager
def _if_accepted(case: Case) -> Iterator[None]:
    """Refusing a type is no fault. Taking it and answering wrongly is."""
    try:
        yield
    except Misbehaviour:
        raise Moot(f"it does not take X as {containers.in_words(case.container)}") from None


def function_takes_the_container(trial: Trial, part: Derivative, case: Case) -> str | None:
    """It gives what it gives for a dense float64 array."""
    usual, computed = part.value(replace(case, container=containers.USUAL)), part.computed
    computed = replace(computed, tolerance=SINGLE) if containers.is_single(case.container) else computed
    with _if_accepted(case):
        return mismatch(part, case, usual, 2 * computed.allowance(case))


def fit_takes_the_container(trial: Trial, part: Solver, case: Case) -> str | None:
    usual = replace(case, container=containers.USUAL)
    converged_answer(trial, part, usual)
    with _if_accepted(case):
        other = part.value(case)
    tol = max(trial.fit_tol, _SINGLE_FIT_TOL) if containers.is_single(case.container) else trial.fit_tol
    return same_answer(trial, part, usual, other, f"with X as {containers.in_words(case.container)}", tol)


def in_its_own_type(
    judge: Callable[[Trial, Any, Case], str | None], trial: Trial, part: Part, case: Case
) -> str | None:
    """On the user's X as it was given, or as an array if the code does not take that."""
    usual = replace(case, container=containers.USUAL)
    if (evidence := judge(trial, part, usual)) or case.container == containers.USUAL:
        return evidence
    try:
        if isinstance(part, Derivative):
            return function_takes_the_container(trial, part, case)
        with _if_accepted(case):
            return judge(trial, part, case)
    except Moot as reason:
        trial.notes["container", part] = f"{part.label} got your data as an array of float64, since {reason}."
        return None


def why_the_container_matters(trial: Trial, part: Derivative | Solver, failures: list[Case]) -> Cause:
    return cause("input-type.differs", container=containers.in_words(failures[0].container))


def function_weighs_its_rows(trial: Trial, part: Derivative, case: Case) -> str | None:
    """Each row counts as its weight says. A mean may divide by the weights' sum or by the rows, if all parts do."""
    anchor = trial.anchor(part)
    leader = anchor if anchor and anchor.accepts_weights and _is_weighted_rightly(anchor, case) else part
    return _weighted_mismatch(part, case, by_rows=_divides_by_rows(leader, case))


def _weighted_mismatch(part: Derivative, case: Case, by_rows: bool) -> str | None:
    computed = part.computed
    convention = computed.convention
    if by_rows:
        ratio = case.n / case.total
        l2, l1 = convention.l2 * ratio**convention.l2_power, convention.l1 * ratio**convention.l1_power
        convention = replace(convention, scale=convention.scale / ratio, l2=l2, l1=l1)
    return mismatch(part, case, computed.expected(case, convention), 4 * computed.allowance(case))


def _divides_by_rows(part: Derivative, case: Case) -> bool:
    return part.computed.convention.reduction == "mean" and _weighted_mismatch(part, case, by_rows=True) is None


def _is_weighted_rightly(part: Derivative, case: Case) -> bool:
    return _divides_by_rows(part, case) or _weighted_mismatch(part, case, by_rows=False) is None


def weights_repeat_rows(trial: Trial, part: Solver, case: Case) -> str | None:
    """A sample weight of k acts as k copies of the row."""
    assert case.sample_weight is not None
    whole = case.expanded()
    repeated = replace(whole, repeats=whole.row_weights.astype(int), sample_weight=None).take(whole.row_weights > 0)
    _require_optimal(trial, part, repeated)
    other = converged_answer(trial, part, case, repeated, replace(case, sample_weight=None))
    return same_answer(trial, part, repeated, other, "with sample weights in place of the repeated rows")


def takes_any_weights(trial: Trial, part: Solver, case: Case) -> str | None:
    """With weights that are fractions or zero, it ends at the weighted optimum."""
    unweighted = replace(case, sample_weight=None)
    _require_optimal(trial, part, unweighted)
    goal, w = targets.target(case, trial.standard(part)), converged_answer(trial, part, case, unweighted)
    if goal.excess(w) <= 5 * trial.fit_tol:
        return None
    return f"{part.label} gives {show(w)}; with these sample weights the optimum is {show(goal.w)}"


def _require_optimal(trial: Trial, part: Solver, case: Case) -> None:
    if targets.target(case, trial.standard(part)).excess(converged_answer(trial, part, case)) > trial.fit_tol:
        raise Moot("it misses the optimum of these rows without sample weights too")


def why_weights_fail(trial: Trial, part: Derivative | Solver, failures: list[Case]) -> Cause:
    """Which other weights would give its result."""
    case = failures[-1]
    given, result = case.row_weights, part.value(case)
    readings = {
        "ignored": np.ones(case.n),
        "truncated": np.trunc(given),
        "zero_as_one": np.where(given > 0, given, 1),
        "normalised": given / given.mean(),
        "squared": given**2,
        "rooted": np.sqrt(given),
    }
    fitting = [
        key
        for key, weights in readings.items()
        if not np.allclose(weights, given)
        and _gives(trial, part, replace(case.expanded(), sample_weight=weights), result)
    ]
    if len(fitting) == 1:
        return cause(f"sample-weights.{fitting[0]}")
    if isinstance(part, Solver) and trial.standard(part).class_weight == "balanced":
        factors = trial.standard(part).class_factors(replace(case, sample_weight=None))
        fixed = replace(trial.standard(part), class_weight=tuple(factors), normalize_class_weight=False)
        if targets.target(case, fixed).excess(result) <= 5 * trial.fit_tol:
            return cause("sample-weights.balanced")
    if isinstance(part, Solver) and _fails_to_converge(trial, part, case):
        return cause("sample-weights.unfinished").harmless()
    return cause("sample-weights.differs")


def _fails_to_converge(trial: Trial, part: Solver, case: Case) -> bool:
    """As against converging to another answer."""
    w, goal = part.value(case), targets.target(case, trial.standard(part))
    others = [part.value(promises.shuffled(case, 0))]
    if thorough := promises.with_more_effort(part):
        others.append(thorough.value(case))
    return any(goal.gap(w, other) > goal.excess(w) / 10 for other in others) or promises.says_it_is_unfinished(
        part, [case]
    )


def _gives(trial: Trial, part: Derivative | Solver, case: Case, result: Array) -> bool:
    try:
        if isinstance(part, Derivative):
            return bool((np.abs(part.computed.expected(case) - result) <= 4 * part.computed.allowance(case)).all())
        return targets.target(case, trial.standard(part)).excess(result) <= trial.fit_tol
    except Unjudged:
        return False


def refits(trial: Trial, part: Solver, case: Case) -> str | None:
    """A second fit gives the first answer, whatever was fitted before."""
    other = replace(case, labels=(case.labels + 1) % case.class_count).in_units(0.5)
    for earlier, words in [(case, "the same data"), (other, "other data")]:
        again = converged_answer(trial, _after_fitting(part, earlier), case)
        if evidence := same_answer(trial, part, case, again, f"after an earlier fit to {words}"):
            return evidence
    return None


def _after_fitting(part: Solver, case: Case) -> Solver:
    if (outcome := part.solve(case).outcome) is None:
        raise Moot("its training did not come to an end")
    return replace(part, plan=replace(part.plan, instance=outcome.instance))


def warm_plan(part: Solver) -> Plan | None:
    """With `warm_start` switched on, or with a parameter for the start filled in."""
    plan = part.plan
    if switches := [slot for slot in plan.options if slot.name == "warm_start"]:
        return plan.with_settings(dict.fromkeys(switches, True))
    starts = [slot for slot in plan.routine.slots if slot.kind == "argument" and roles_for(slot.name)[:1] == (Role.W,)]
    if not starts or part.classes:
        return None
    return plan if plan.has(Role.W) else replace(plan, fills=plan.fills | {starts[0]: Fill(Role.W, Form())})


def starts_warm(trial: Trial, part: Solver, case: Case) -> str | None:
    """From its own answer, or from another, it ends at the first answer."""
    plan = warm_plan(part)
    assert plan is not None
    warm = replace(part, plan=plan)
    if not plan.has(Role.W):
        return refits(trial, warm, case) or _keeps_its_place(trial, warm, case)
    w = converged_answer(trial, part, case)
    for start in (w, w / 2 + 0.1):
        try:
            again = converged_answer(trial, warm, replace(case, w=start))
        except Misbehaviour:
            raise Moot("it does not take its start as one vector") from None
        if evidence := same_answer(trial, part, case, again, f"from the start {show(start)}"):
            return evidence
    return None


def _keeps_its_place(trial: Trial, warm: Solver, case: Case) -> str | None:
    """Iterations can make up for a start that was read wrongly, so give it only one."""
    counts = {slot: 1 for slot in warm.plan.options if slot.name == "max_iter"}
    if not counts:
        return None
    cold = replace(warm, plan=warm.plan.with_settings(counts))
    fitted = replace(cold, plan=replace(cold.plan, instance=_after_fitting(warm, case).plan.instance))
    goal, from_zero, again = targets.target(case, trial.standard(warm)), cold.value(case), fitted.value(case)
    # A stochastic method leaves the optimum by its noise, and some methods are documented to ignore the switch.
    is_steady = goal.gap(from_zero, cold.value(promises.shuffled(case, 0))) < trial.fit_tol / 100
    if not is_steady or goal.gap(from_zero, again) < trial.fit_tol / 100:
        return None
    return same_answer(trial, warm, case, again, "after one more iteration from that answer")
