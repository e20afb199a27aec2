"""What a solver sets out to do, as far as its behaviour shows. That selects the properties that it is held to."""

from __future__ import annotations

import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from lrcheck.checks.cases import Case, Unjudged
from lrcheck.checks.causes import answers
from lrcheck.checks.conventions import Convention
from lrcheck.checks.implied import PLAIN, implied_convention
from lrcheck.checks.parts import Misbehaviour, Solver
from lrcheck.checks.probes import spread_over
from lrcheck.checks.targets import target
from lrcheck.model.arrays import Array
from lrcheck.solvers.registry import Promise
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import Slot

NOISY_ROWS = (8000, 12_000)  # a stochastic method is made for many rows
SHUFFLES = 6
NEAR_ENOUGH = 0.03  # of the loss that the optimum gains on zero weights
_MORE_EFFORT = 100
_ROUNDING = 1e-12  # a gap between two answers that the order of a sum may cause
_NOISE = 1e-7  # and one that only chance does


class Aim(NamedTuple):
    promise: Promise | None  # None if lrcheck does not know the objective
    convention: Convention | None = None
    reason: str = ""  # why it is not known
    stops_early: bool = False  # something besides the answer shows that it does
    is_random: bool = False


class Noise(NamedTuple):
    """Of the answers to one case, with its rows in several orders."""

    mean: Array
    tolerance: float  # the excess within which the mean counts as the optimum


def aim_of(part: Solver, stated: Convention | None, tol: float) -> Aim:
    """`stated` is the objective that a loss or the caller has given it, if any."""
    with suppress(Misbehaviour, Unjudged):
        if part.watch and part.rule:
            promise = Promise.NEIGHBOURHOOD if part.is_stochastic else Promise.OPTIMUM
            return Aim(promise, part.implied(tol) if part.has_answers else part.watch.convention)
        if part.has_answers:
            return _from_answers(part, stated, tol)
    return Aim(Promise.OPTIMUM)


def _from_answers(part: Solver, stated: Convention | None, tol: float) -> Aim:
    if (implied := part.implied(tol)) or _has_a_known_fault(part, stated or PLAIN, tol):
        return Aim(Promise.OPTIMUM, implied)
    other = _other_objective(part, tol)
    is_unfinished = says_it_is_unfinished(part, part.fit_probes)
    is_random = _depends_on_row_order(part)
    is_stochastic = is_random and not other
    # With more effort SAG reaches the optimum exactly, and so shows that it promises to.
    thorough = with_more_effort(part) if is_unfinished or not is_stochastic else None
    if thorough and (implied := thorough.implied(tol / 1000 if is_stochastic else tol)):
        return Aim(Promise.OPTIMUM, implied, stops_early=True)
    if is_stochastic:
        return _stochastic(part, stated)
    if stated or (not other and (is_unfinished or _diverges(part))):
        return Aim(Promise.OPTIMUM, stops_early=is_unfinished)
    unknown = "it ends at the optimum of no objective that lrcheck knows, and nothing shows that it has stopped early"
    return Aim(
        None,
        None,
        other or f"{unknown}. If it is meant to have a plain or a ridge loss, pin l2 with expect",
        is_random=is_random,
    )


def _has_a_known_fault(part: Solver, standard: Convention, tol: float) -> bool:
    causes = [answers.known_fault(part, case, target(case, standard), tol) for case in part.fit_probes[:2]]
    return all(causes)


def _diverges(part: Solver) -> bool:
    return any(answers.diverges(part.solve(case), target(case, PLAIN)) for case in part.fit_probes)


def _other_objective(part: Solver, tol: float) -> str:
    """What it has converged to, if that can be told though it is no convention."""
    cases, found = part.probe_answers
    if part.classes:
        firsts = [Case(case.rows, 1.0 * (case.labels == 0), np.zeros(case.columns), case.repeats) for case in cases]
        if implied_convention(firsts, [w[: case.columns] for case, w in zip(cases, found)], tol):
            return "it fits each class against the rest, so only its predictions were judged there"
    if all(implied_convention([case], [w], tol / 10, richer=False) for case, w in zip(cases, found)):
        return "it ends at the optimum of another ridge on each data set, as with cross-validation"
    return ""


def says_it_is_unfinished(part: Solver, cases: list[Case]) -> bool:
    """By a ConvergenceWarning, or by what SciPy's optimiser has told it."""
    results: list[dict[str, Any]] = []

    def trace(frame: FrameType, event: str, value: Any) -> Any:
        if event == "return" and isinstance(value, dict) and "success" in value:
            results.append(value)
        frame.f_trace_lines = False
        return trace if frame.f_code.co_name.startswith("_minimize") else None

    for case in cases:
        outer = sys.gettrace()
        with warnings.catch_warnings(record=True, action="always") as raised:
            sys.settrace(trace)
            try:
                w = part.value(case)
            finally:
                sys.settrace(outer)
        if any(each.category.__name__ == "ConvergenceWarning" for each in raised or ()):
            return True
        if results and _is_unfinished(results[-1], case, w):
            return True
    return False


def _is_unfinished(result: dict[str, Any], case: Case, w: Array) -> bool:
    """Its own gradient is as far from zero as ours, whether it is a sum or a mean."""
    if np.size(result.get("jac", ())) != len(w):  # it has none, or has variables of its own
        return not result["success"]
    return bool(np.abs(result["jac"]).max() * case.n > np.abs(case.likelihood.downhill(w)).max() / 3)


def with_more_effort(part: Solver) -> Solver | None:
    """With a larger count and a tighter tolerance, if it has either."""
    changes: dict[Slot, float] = {}
    for slot, value in part.plan.options.items():
        roles = roles_for(slot.name)[:1]
        if roles == (Role.BUDGET,) and type(value) is int:
            changes[slot] = value * _MORE_EFFORT
        elif roles == (Role.TOLERANCE,) and type(value) is float:
            changes[slot] = value / _MORE_EFFORT**2
    return replace(part, plan=part.plan.with_settings(changes)) if changes else None


def shuffled(case: Case, seed: int) -> Case:
    return case.expanded().take(np.random.default_rng(seed).permutation(case.n))


def _depends_on_row_order(part: Solver) -> bool:
    case = part.fit_probes[1]
    goal, w = target(case, PLAIN), part.value(case)
    # Under a heavy penalty the excess is large, however near the answer is to its own optimum.
    slight = np.clip(goal.excess(w) / 1000, _ROUNDING, _NOISE)
    return bool(goal.gap(w, part.value(shuffled(case, 0))) > slight)


def noisy_cases(part: Solver) -> list[Case]:
    return [spread_over(case, rows) for case, rows in zip(part.fit_probes[1:], NOISY_ROWS)]


def noise(part: Solver, case: Case) -> Noise:
    found = np.array([part.value(shuffled(case, seed)) for seed in range(SHUFFLES)])
    goal, mean = target(case, PLAIN), found.mean(0)
    scatter = float(np.mean([goal.gap(w, mean) for w in found]))
    return Noise(mean, max(scatter, NEAR_ENOUGH * goal.gain) if scatter < goal.gain else 0.0)


def _stochastic(part: Solver, stated: Convention | None) -> Aim:
    cases = noisy_cases(part)
    found = [noise(part, case) for case in cases]
    means, tolerance = [each.mean for each in found], max(each.tolerance for each in found)
    implied = implied_convention(cases, means, tolerance, exactly=False)
    if implied and any(target(case, implied).excess(each.mean) > each.tolerance for case, each in zip(cases, found)):
        implied = None
    if implied or stated or not tolerance:
        return Aim(Promise.NEIGHBOURHOOD, implied)
    return Aim(
        None,
        None,
        "its answer is random, and on average the optimum of no objective that lrcheck knows",
        is_random=True,
    )
