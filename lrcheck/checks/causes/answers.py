"""Why a fit's answer is not the optimum."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.formulas import AnyFormula, formulas_for
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.checks.conventions import Convention
from lrcheck.checks.parts import Answer, Solver
from lrcheck.checks.targets import Target, target
from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.reference.optimum import find_optimum


class Difficulty(StrEnum):
    """Where a fit is tried, in the words that its finding uses."""

    GENTLE = ""
    MANY_ROWS = " on many rows"
    UNSCALED = " on mildly unscaled data"
    WILD = " on unscaled data"
    LEVERAGE = " with high-leverage rows"
    OWN_DATA = " on your data"
    HARSH = " on ill-conditioned data"


def explain(part: Solver, case: Case, goal: Target, tol: float, setting: Difficulty, stops_early: bool) -> Cause:
    answer = part.solve(case)
    w = answer.w
    if not np.isfinite(w).all():
        return unstable(part, setting, "returns NaN or infinite weights")
    # Where the updates were seen to be right and are read from the loop itself, only the settings can be at fault.
    if part.reader and (found := known_fault(part, case, goal, tol, setting)):
        return found
    excess, gap, repeatable = goal.excess(w), w - goal.w, np.array_equal(part.value(case), w)
    if diverges(answer, goal) or (setting != Difficulty.GENTLE and oscillates(answer, goal)):
        return unstable(part, setting, f"returns a loss {excess:.3g} per row above the optimum")
    if not repeatable and not (part.rule and not part.rule.trajectory.batches):
        return cause("stops-early.noisy", setting=setting, excess=excess)
    if stops_early or part.rule or goal.objective.downhill(w) @ goal.w > 0 or excess < goal.gain / 10:
        error = np.linalg.norm(gap) / np.linalg.norm(goal.w)
        return cause("stops-early.short", rows=case.n, setting=setting, excess=excess, error=error)
    return UNEXPLAINED


def known_fault(
    part: Solver, case: Case, goal: Target, tol: float, setting: Difficulty = Difficulty.GENTLE
) -> Cause | None:
    """One that reproduces the answer."""
    answer = part.solve(case)
    w = answer.w
    if not np.isfinite(w).all():
        return None
    found = slip(case, goal, w, tol) or (_other_objective(case, w) if setting == Difficulty.GENTLE else None)
    if found or answer.ran_out or not np.array_equal(part.value(case), w):
        return found
    return _ignored_rows(part, case, w)


def slip(case: Case, goal: Target, w: Array, tol: float) -> Cause | None:
    """The common slip after which a solver that works would return these weights."""
    if case.columns == 2:
        return None  # with one slope, some slip or other fits by chance
    near = min(tol, goal.excess(w) / 30)
    return next((why for other, why in _other_answers(case, goal, w) if goal.gap(w, other) <= near), None)


def diverges(answer: Answer, goal: Target) -> bool:
    """Whether it ends above where it started."""
    return not goal.excess(answer.w) <= 1.001 * max(goal.gain, goal.excess(answer.start))


def oscillates(answer: Answer, goal: Target) -> bool:
    """Too large a step leaves its error along the steepest direction; too few steps, along the flattest."""
    values, vectors = np.linalg.eigh(goal.objective.hessian(goal.w))
    errors = values * ((answer.w - goal.w) @ vectors) ** 2
    return bool(errors[-1] > 0.6 * errors.sum())


def bound_reached(w: Array, goal: Target) -> float | None:
    """The round number at which the largest weight stops, short of its optimum."""
    limit = float(np.abs(w).max())
    return limit if 1 <= limit == round(limit, 1) and np.abs(goal.w).max() > 1.01 * limit else None


def unstable(part: Solver, setting: Difficulty, outcome: str) -> Cause:
    if part.rule.method == "newton" if part.rule else setting == Difficulty.LEVERAGE:
        return cause("overshoot.newton", setting=setting, outcome=outcome)
    return cause("unstable-fit.diverges", setting=setting, outcome=outcome)


def _other_objective(case: Case, w: Array) -> Cause | None:
    """The answer may zero the gradient of another loss."""

    def is_stationary(formula: AnyFormula, at: Array) -> bool:
        gradient = formula.value("grad", replace(case, w=at))
        room = 2e-5 * np.tile(np.abs(case.X).sum(0), case.sets)
        return gradient is not None and bool((np.abs(gradient) < room).all())

    # With no slopes to speak of, as under a heavy penalty, several formulas have no gradient.
    if not (np.abs(w[case.slopes]).max() > 0.01 and np.abs(w).max() < 20):
        return None
    # One that has none at a ridge's optimum either, such as the sum of p - y, is evidence of nothing.
    shrunk = target(case, Convention(l2=1.0)).w
    found = (each for each in formulas_for(case.classes) if is_stationary(each, w) and not is_stationary(each, shrunk))
    return next((formula.cause.introduced("minimises another objective: it ") for formula in found), None)


def _ignored_rows(part: Solver, case: Case, w: Array) -> Cause | None:
    def ignores(rows: slice) -> bool:
        X, y = case.X.copy(), case.y.copy()
        X[rows, 1:], y[rows] = X[rows, 1:] + 0.37, (y[rows] + 1) % case.class_count
        return np.array_equal(part.value(replace(case.expanded(), rows=X, labels=y)), w)

    if not w.any() or not ignores(slice(-1, None)):
        return cause("rows-left-out.ignored", which="row 0", rows=case.n) if w.any() and ignores(slice(1)) else None
    used, unused = 0, case.n - 1
    while unused - used > 1:
        middle = (used + unused) // 2
        used, unused = (used, middle) if ignores(slice(middle, None)) else (middle, unused)
    which = "the last row" if unused == case.n - 1 else f"the rows from {unused} on"
    return cause("rows-left-out.ignored", which=which, rows=case.n)


def _other_answers(case: Case, goal: Target, w: Array) -> Iterator[tuple[Array, Cause]]:
    """What a solver that works would return after each common slip."""
    best, X, ridge = goal.w, case.X[:, 1:], goal.objective.penalty.ridge
    yield -best, cause("sign.fit")
    if case.classes:
        return
    yield np.roll(best, -1), cause("intercept.place", place="last")
    yield np.roll(best, 1), cause("intercept.place", place="first")
    centred = best[0] + X.mean(0) @ best[1:]
    for how, scale in [("standardised", X.std(0)), ("standardised", X.std(0, ddof=1)), ("centred", 1)]:
        yield np.r_[centred, best[1:] * scale], cause("wrong-units.columns", how=how)
    for scale in (X.std(0), np.abs(X).max(0), np.ptp(X, axis=0), np.linalg.norm(X, axis=0), X.var(0), 1 / X.std(0)):
        yield np.r_[w[0], best[1:] * scale], cause("wrong-units.columns", how="rescaled")
    yield np.r_[w[0], best[1:]], cause("intercept.wrong", got=w[0], best=best[0])
    if len(best) > 2 and abs(math.log(abs(factor := float(np.median(w / best))) or 1.0)) > 0.3:
        yield factor * best, cause("wrong-units.factor", factor=factor)
    if np.array_equal(w, np.round(w, 2)) and np.abs(w - best).max() < 1:
        yield w, cause("truncation.fit")
    if limit := bound_reached(w, goal):
        yield w, cause("clipping.fit", limit=limit)
    signs, ridge = 2 * case.y - 1, None if ridge is None else ridge[1:]
    yield np.r_[0.0, find_optimum(Objective.binary(X, signs, None, False, ridge)).run.w], cause("intercept.none")
