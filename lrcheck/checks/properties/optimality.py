"""What must hold of the answer of a fit or an estimator."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lrcheck import fitting
from lrcheck.checks import promises, targets
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import answers
from lrcheck.checks.causes.answers import Difficulty
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Answer, Misbehaviour, Solver
from lrcheck.checks.targets import Target
from lrcheck.checks.trial import Trial, show
from lrcheck.model.arrays import EPS, Array
from lrcheck.usercode.values import numbers

_CUT_SHORT = "its count ends it before the optimum"
_TOO_FEW = ("too few", "Raise the iteration limit to get nearer.")
_TOO_NOISY = ("too few or too noisy", "More passes, with a decaying step, get nearer.")
_FAINTEST_SIGNAL = 0.01  # the loss per row that the optimum gains on zero weights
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
        reason, remedy = _TOO_NOISY if part.is_stochastic else _TOO_FEW
        trial.notes.setdefault(
            ("slow", part),
            f"{part.label} makes right updates, but {reason} to reach the optimum: on {case.n} rows it ends "
            f"{error:.0%} away. {remedy} harsh=True (--harsh) counts this as a fault.",
        )
        return None
    return _shortfall(part, answer.w, goal, excess)


def _shortfall(part: Solver, w: Array, goal: Target, excess: float) -> str:
    return f"{part.label} gives {show(w)}; the optimum is {show(goal.w)}, with a loss {excess:.3g} per row lower"


def _is_cut_off(part: Solver, answer: Answer) -> bool:
    """Whether it never claimed to be at the optimum."""
    return answer.ran_out or part.is_stochastic


def ends_near_the_optimum(trial: Trial, part: Solver, case: Case) -> str | None:
    """All that a stochastic method promises: on many rows, its answers scatter around the optimum."""
    goal, noise = targets.target(case, trial.standard(part)), promises.noise(part, case)
    if (excess := goal.excess(noise.mean)) > 2 * noise.tolerance:  # these runs have a noise of their own
        return f"on average over shuffles, {_shortfall(part, noise.mean, goal, excess)}"
    trial.notes.setdefault(
        ("slow", part),
        f"{part.label} is stochastic, so it was held only to ending around the optimum on {case.n:,} rows. "
        "harsh=True (--harsh) holds it to the optimum itself.",
    )
    return None


def why_not_near(trial: Trial, part: Solver, failures: list[Case]) -> Cause:
    case = failures[-1]
    goal = targets.target(case, trial.standard(part))
    excess = goal.excess(part.value(case))
    return _other_convention(trial, part) or cause("stops-early.noisy", setting=Difficulty.MANY_ROWS, excess=excess)


def _is_only_slow(trial: Trial, part: Solver, answer: Answer, goal: Target) -> bool:
    if trial.harsh or not _is_cut_off(part, answer) or answers.diverges(answer, goal):
        return False
    if (rule := part.rule) is None:
        return False
    if rule.method != "descent" or part.is_stochastic or rule.steps is not None:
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
    if conditioning(trial, part, case) > math.log(condition):
        raise Unjudged("it is too ill-conditioned")
    if not part.classes and targets.target(case, replace(trial.standard(part), l1=0.0, l2=0.0)).gain < _FAINTEST_SIGNAL:
        raise Unjudged("there is nothing to learn from it")


def conditioning(trial: Trial, part: Solver, case: Case) -> float:
    """The logarithm of the steepest curvature anywhere, over the flattest at the optimum."""
    objective, optimum = targets.target(case, trial.standard(part))
    # Under softmax, one shift of all the classes is flat, and matters to no one.
    shifts = case.columns if case.classes and case.classes.reference is None else 0
    flattest = np.linalg.eigvalsh(objective.hessian(optimum))[shifts]
    steepest = np.linalg.eigvalsh(objective.hessian(0 * optimum))[-1]
    return math.log(steepest / max(flattest, EPS * steepest))


def is_stable(trial: Trial, part: Solver, case: Case) -> str | None:
    """Slow methods may fall short here, or say so. No sound one ends above where it started, or at a bound."""
    goal = targets.target(case, trial.standard(part))
    try:
        answer = part.solve(case)
    except Misbehaviour as problem:
        if not problem.is_a_refusal:
            raise
    else:
        if (excess := goal.excess(answer.w)) <= trial.fit_tol:
            return None
        if answers.diverges(answer, goal) or answers.bound_reached(answer.w, goal):
            return _shortfall(part, answer.w, goal, excess)
    trial.notes.setdefault(
        ("slow", part),
        f"{part.label} is stable on badly scaled data but stops short of the optimum there, as slow methods do. "
        "Standardise the columns first. harsh=True (--harsh) counts this as a fault.",
    )
    return None


def why_not_optimal(trial: Trial, part: Solver, failures: list[Case], setting: Difficulty) -> Cause:
    failing: list[Case] = []
    with suppress(Misbehaviour, Unjudged):  # it may run only on data as wide as those that it failed on
        failing = [case for case in part.fit_probes if setting == Difficulty.GENTLE and is_optimal(trial, part, case)]
        if failing and (found := _other_convention(trial, part)):
            return found
    case = [*failing, failures[-1]][0]
    goal = targets.target(case, trial.standard(part))
    return answers.explain(part, case, goal, trial.fit_tol, setting, trial.aim(part).stops_early)


def _other_convention(trial: Trial, part: Solver) -> Cause | None:
    standard, implied, anchor = trial.standard(part), trial.implied(part), trial.anchor(part)
    if implied is None or implied.has_the_optimum_of(standard):
        return None
    pinned = anchor is None or standard != anchor.computed.convention
    other = anchor.name if anchor and not pinned else "the expected convention"
    found = cause("other-objective.ridge", own=implied.objective_text(), other=other, theirs=standard.objective_text())
    return found.against_expectation() if pinned else found


def converged_answer(trial: Trial, part: Solver, case: Case, *misreadings: Case) -> Array:
    """Two runs that are cut off on their way need not agree. Reaching the optimum of a misreading will do."""
    if part in trial.unfinished and not part.declared:
        raise Moot(_CUT_SHORT)
    answer = part.solve(case)
    goals = (targets.target(each, trial.standard(part)) for each in (case, *misreadings))
    if _is_cut_off(part, answer) and all(goal.excess(answer.w) > trial.fit_tol for goal in goals):
        trial.unfinished.add(part)
        raise Moot(_CUT_SHORT)
    return answer.w


def same_answer(
    trial: Trial, part: Solver, case: Case, other: Array, change: str, tol: float | None = None
) -> str | None:
    """`other` is its answer after the change."""
    goal, w = targets.target(case, trial.standard(part)), converged_answer(trial, part, case)
    # Two answers that are each within the tolerance may be twice as far from each other.
    room = 5 * (tol or trial.fit_tol)
    if goal.gap(w, other) <= room:
        return None
    most = 15 if case.classes else 6  # the difference may lie in the last class alone
    return f"{part.label} gives {show(w, most)}, but {change} {show(other, most)}"


def _on_an_easy_case(trial: Trial, part: Solver, case: Case) -> Array:
    _require_easy(trial, part, case, EASY / 4)  # the case that it is compared with may be four times as hard
    return converged_answer(trial, part, case)


def ignores_row_order(trial: Trial, part: Solver, case: Case) -> str | None:
    order = np.argsort(case.y, kind="stable")[::-1]
    other = _on_an_easy_case(trial, part, case.expanded().take(order))
    return same_answer(trial, part, case, other, "with the rows sorted by label")


def mirrors_label_flips(trial: Trial, part: Solver, case: Case) -> str | None:
    if trial.standard(part).class_weight:
        raise Moot("it weights the classes")
    other = -_on_an_easy_case(trial, part, replace(case, labels=1 - case.labels))
    return same_answer(trial, part, case, other, "with the labels flipped, the negative of")


def follows_units(trial: Trial, part: Solver, case: Case) -> str | None:
    """Without a penalty, doubling a column halves its weight. With one, only a change of sign is harmless."""
    units = np.r_[1.0, -1.0 if trial.standard(part).is_penalised else -2.0, np.ones(case.columns - 2)]
    other = _on_an_easy_case(trial, part, replace(case, rows=case.rows * units)) * np.tile(units, case.sets)
    return same_answer(trial, part, case, other, f"with the first feature times {units[1]:g}, converted back,")


def agrees_with_peers(trial: Trial, part: Solver, case: Case) -> str | None:
    """It has the weights of scikit-learn and statsmodels, and the latter's standard errors if it gives any."""
    standard = trial.standard(part)
    if standard.standardized or standard.l1 or standard.class_weight or standard.intercept_share != 1:
        raise Moot("the peers are run only with a plain ridge")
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
