"""Another type of X must give the same answer, or be refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lrcheck.checks import containers
from lrcheck.checks.cases import Case, Moot
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.computed import SINGLE
from lrcheck.checks.parts import Derivative, Misbehaviour, Part, Solver
from lrcheck.checks.properties.optimality import converged_answer, same_answer
from lrcheck.checks.trial import Trial, mismatch

_SINGLE_FIT_TOL = 1e-5  # the least that float32 input is allowed


@contextmanager
def _if_accepted(case: Case) -> Iterator[None]:
    """Refusing a type is no fault. Taking it and answering wrongly is."""
    try:
        yield
    except Misbehaviour:
        raise Moot(f"it does not take X as {containers.in_words(case.container)}") from None


def function_takes_it(trial: Trial, part: Derivative, case: Case) -> str | None:
    """It gives what it gives for a dense float64 array."""
    usual, computed = part.value(replace(case, container=containers.USUAL)), part.computed
    computed = replace(computed, tolerance=SINGLE) if containers.is_single(case.container) else computed
    with _if_accepted(case):
        return mismatch(part, case, usual, 2 * computed.allowance(case))


def fit_takes_it(trial: Trial, part: Solver, case: Case) -> str | None:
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
            return function_takes_it(trial, part, case)
        with _if_accepted(case):
            return judge(trial, part, case)
    except Moot as reason:
        trial.notes["container", part] = f"{part.label} got your data as an array of float64, since {reason}."
        return None


def why_it_matters(trial: Trial, part: Derivative | Solver, failures: list[Case]) -> Cause:
    return cause("input-type.differs", container=containers.in_words(failures[0].container))
