"""What must hold of the answer of a fit or an estimator."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from lrcheck import fitting
from lrcheck.checks import targets
from lrcheck.checks.cases import Case, Moot, Unjudged, fit_probes
from lrcheck.checks.causes import answers
from lrcheck.checks.causes.answers import Setting
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Answer, Solver
from lrcheck.checks.targets import Target
from lrcheck.checks.trial import Trial, show
from lrcheck.model.arrays import Array
from lrcheck.usercode.values import numbers

_CUT_SHORT = "its count ends it before the optimum"
EASY = 600  # plain descent with a safe step needs a few times this condition number in updates


def is_optimal(trial: Trial, part: Solver, case: Case) -> str | None:
    """It ends within `fit_tol` of the optimum, unless right updates were merely too few."""
    if part in trial.unfinished and not part.declared:
        raise Moot(_CUT_SHORT)
    goal, answer = targets.target(case, trial.standard(part)), part.solve(case)
    if (excess := goal.excess(answer.w)) <= trial.fit_tol:
        return None
    if _is_only_slow(trial, part, answer, goal) and not (
        part.reader and answers.slip(case, goal, answer.w, trial.fit_tol)
    ):
        trial.unfinished.add(part)
        error = np.linalg.norm(answer.w - goal.w) / np.linalg.norm(goal.w)
        trial.notes.setdefault(
            ("slow", part),
            f"{part.label} makes right updates, but too few to reach the optimum: on {case.n} rows it ends "
            f"{error:.0%} away. harsh=True (--harsh) counts this as a fault.",
        )
        return None
    return _shortfall(part, answer, goal, excess)


def _shortfall(part: Solver, answer: Answer, goal: Target, excess: float) -> str:
    return f"{part.label} gives {show(answer.w)}; the optimum is {show(goal.w)}, with a loss {excess:.3g} per row lower"


def _is_only_slow(trial: Trial, part: Solver, answer: Answer, goal: Target) -> bool:
    if trial.harsh or not (part.rule and answer.ran_out) or answers.diverges(answer, goal):
        return False
    rule = part.rule
    if rule.method != "descent" or rule.trajectory.batches or rule.steps is not None:
        return True
    return not _is_past_critical_step(part, goal)


def _is_past_critical_step(part: Solver, goal: Target) -> bool:
    """Then no number of updates would do."""
    assert part.watch is not None
    step = part.watch.step_on_sum(round(goal.objective.total_weight))
    steepest = np.linalg.eigvalsh(goal.objective.hessian(goal.w))[-1]
    return step is not None and bool(step * steepest > 2 * (1 + part.watch.momentum))


def is_optimal_where_easy(trial: Trial, part: Solver, case: Case) -> str | None:
    _require_easy(trial, part, case, EASY)
    return is_optimal(trial, part, case)


def _require_easy(trial: Trial, part: Solver, case: Case, condition: float) -> None:
    objective, optimum = targets.target(case, trial.standard(part))
    flattest = np.linalg.eigvalsh(objective.hessian(optimum))[0]
    steepest = np.linalg.eigvalsh(objective.hessian(0 * optimum))[-1]
    if steepest > condition * flattest:
        raise Unjudged("it is too ill-conditioned")


def is_stable(trial: Trial, part: Solver, case: Case) -> str | None:
    """Slow methods may fall short here, but no sound one ends above where it started, or at a bound."""
    goal, answer = targets.target(case, trial.standard(part)), part.solve(case)
    if (excess := goal.excess(answer.w)) <= trial.fit_tol:
        return None
    if answers.diverges(answer, goal) or answers.bound_reached(answer.w, goal):
        return _shortfall(part, answer, goal, excess)
    trial.notes.setdefault(
        ("slow", part),
        f"{part.label} is stable on badly scaled data but stops short of the optimum there, as slow methods do. "
        "Standardise the columns first. harsh=True (--harsh) counts this as a fault.",
    )
    return None


def why_not_optimal(trial: Trial, part: Solver, failures: list[Case], setting: Setting) -> Cause:
    standard, implied, anchor = trial.standard(part), trial.implied(part), trial.anchor(part)
    gentle = fit_probes(part.columns) if setting == Setting.GENTLE else []
    failing = [case for case in gentle if is_optimal(trial, part, case)]
    if failing and implied is not None and not implied.has_the_ridge_of(standard):
        pinned = anchor is None or standard != anchor.computed.convention
        other = anchor.name if anchor and not pinned else "the expected convention"
        found = cause("other-objective.ridge", own=implied.ridge_text(), other=other, theirs=standard.ridge_text())
        return found.against_expectation() if pinned else found
    case = [*failing, failures[-1]][0]
    return answers.explain(part, case, targets.target(case, standard), trial.fit_tol, setting)


def _converged_answer(trial: Trial, part: Solver, case: Case, sample_weight: Array | None = None) -> Array:
    """Two runs that are cut off on their way need not agree. With weights, reaching either optimum will do."""
    if part in trial.unfinished and not part.declared:
        raise Moot(_CUT_SHORT)
    answer = part.solve(case, sample_weight=sample_weight)
    readings = [case] if sample_weight is None else [case, replace(case, repeats=sample_weight.astype(int))]
    goals = (targets.target(each, trial.standard(part)) for each in readings)
    if answer.ran_out and all(goal.excess(answer.w) > trial.fit_tol for goal in goals):
        trial.unfinished.add(part)
        raise Moot(_CUT_SHORT)
    return answer.w


def _same_answer(trial: Trial, part: Solver, case: Case, other: Array, change: str) -> str | None:
    _require_easy(trial, part, case, EASY / 4)  # doubling a column may make it four times as hard
    goal, w = targets.target(case, trial.standard(part)), _converged_answer(trial, part, case)
    # Two answers that are each within the tolerance may be twice as far from each other.
    if goal.excess(goal.w + other - w) <= 5 * trial.fit_tol:
        return None
    return f"{part.label} gives {show(w)}, but {change} {show(other)}"


def ignores_row_order(trial: Trial, part: Solver, case: Case) -> str | None:
    order = np.argsort(case.y, kind="stable")[::-1]
    other = _converged_answer(trial, part, Case(case.X[order], case.y[order], case.w))
    return _same_answer(trial, part, case, other, "with the rows sorted by label")


def mirrors_label_flips(trial: Trial, part: Solver, case: Case) -> str | None:
    other = -_converged_answer(trial, part, replace(case, labels=1 - case.labels))
    return _same_answer(trial, part, case, other, "with the labels flipped, the negative of")


def follows_units(trial: Trial, part: Solver, case: Case) -> str | None:
    """Without a ridge, doubling a column halves its weight. With one, only a change of sign is harmless."""
    units = np.r_[1.0, -1.0 if trial.standard(part).l2 else -2.0, np.ones(len(case.w) - 2)]
    other = _converged_answer(trial, part, replace(case, rows=case.rows * units)) * units
    return _same_answer(trial, part, case, other, f"with the first feature times {units[1]:g}, converted back,")


def weights_repeat_rows(trial: Trial, part: Solver, case: Case) -> str | None:
    """A sample weight of k acts as k copies of the row."""
    counts = 1 + np.arange(len(case.rows)) % 3
    other = _converged_answer(trial, part, replace(case, repeats=None), sample_weight=1.0 * counts)
    change = "with weights 1, 2, 3, 1, ... in place of repeated rows"
    return _same_answer(trial, part, replace(case, repeats=counts), other, change)


def agrees_with_peers(trial: Trial, part: Solver, case: Case) -> str | None:
    """It has the weights of scikit-learn and statsmodels, and the latter's standard errors if it gives any."""
    standard = trial.standard(part)
    if standard.standardized:
        raise Unjudged("no peer has this ridge")
    goal, answer = targets.target(case, standard), part.solve(case)
    w, l2 = answer.w, standard.strength(case.n, len(case.w))
    for method in ("sklearn",) if l2 else ("sklearn", "statsmodels"):
        with warnings.catch_warnings(action="ignore"):
            peer = fitting.fit(case.X[:, 1:], case.y, method, l2=l2, penalize_intercept=standard.penalize_intercept)
        if not peer.converged:
            raise Unjudged(f"{method} fails on it")
        # Measured through the Hessian, the tolerance on each weight follows the conditioning.
        if not goal.excess(goal.w + w - peer.weights) <= 5 * (trial.fit_tol + goal.excess(peer.weights)):
            return f"{part.label} gives {show(w)}; {method} gives {show(peer.weights)}"
        if method == "statsmodels" and (errors := _standard_errors(part, answer)) is not None:
            reach = np.abs(case.X @ (w - peer.weights)).max()
            if errors.shape != w.shape or not np.allclose(errors, peer.standard_errors, rtol=1e-5 + reach, atol=0):
                return f"{part.label} has standard errors {show(errors)}; statsmodels has {show(peer.standard_errors)}"
    return None


def _standard_errors(part: Solver, answer: Answer) -> Array | None:
    if answer.outcome is None:
        return None
    holder = answer.outcome.result if answer.outcome.instance is None else answer.outcome.instance
    errors = numbers(getattr(holder, "standard_errors", getattr(holder, "bse", None)))
    if errors is None:
        return None
    return np.roll(errors.ravel(), 1) if part.plan.intercept == "last" else errors.ravel()
