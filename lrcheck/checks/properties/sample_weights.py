"""A sample weight must count its row so many times."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lrcheck.checks import promises, targets
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Derivative, Solver
from lrcheck.checks.properties.optimality import converged_answer, same_answer
from lrcheck.checks.trial import Trial, mismatch, show
from lrcheck.model.arrays import Array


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


def why_they_fail(trial: Trial, part: Derivative | Solver, failures: list[Case]) -> Cause:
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
