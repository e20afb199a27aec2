"""Try one property of one part on its cases, and if it fails, find the smallest case, the cause and the line."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.checks import containers, families, shrinking
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import answers, lines, update_lines
from lrcheck.checks.causes.answers import Setting
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.checks.parts import Derivative, Misbehaviour, Solver
from lrcheck.checks.properties.catalogue import Check
from lrcheck.checks.recognition.functions import is_unfinished
from lrcheck.checks.report import Outcome
from lrcheck.checks.trial import Trial


class Failure(NamedTuple):
    why: Cause
    case: Case
    evidence: str


def attempt(trial: Trial, check: Check, case: Case) -> str | Misbehaviour | None:
    """The evidence against the property, if any. Raises Unjudged."""
    part, each = check.part, check.property
    try:
        part.require_affordable(case)
        return each.judge(trial, part, case)
    except Misbehaviour as misbehaviour:
        # Nobody promised that code found in a file takes one row, one class or 140 columns.
        by_large_numbers = each.at_large_logits or each.setting in (Setting.WILD, Setting.LEVERAGE)
        is_arithmetic = isinstance(misbehaviour.error, ArithmeticError | ValueError)
        is_promised = part.declared and not (isinstance(part, Solver) and part.beside)
        if not (is_promised or part.broken or (by_large_numbers and is_arithmetic)):
            raise Moot(f"it {misbehaviour.says}") from None
        return misbehaviour


def examine(trial: Trial, check: Check, cases: list[Case]) -> tuple[Outcome, Failure | None]:
    judged, excuse = 0, Unjudged("there were none")
    for case in map(check.part.adapted, cases):
        try:
            evidence = attempt(trial, check, case)
        except Unjudged as reason:
            excuse = reason
            continue
        judged += 1
        if evidence:
            return Outcome("failed", judged), _failure(trial, check, case, evidence)
    if judged:
        return Outcome("passed", judged), None
    is_moot = isinstance(excuse, Moot) or (not check.part.declared and check.property.setting != Setting.OWN_DATA)
    return Outcome("skipped" if is_moot else "inconclusive", 0, str(excuse)), None


def _failure(trial: Trial, check: Check, found: Case, evidence: str | Misbehaviour) -> Failure:
    trying = check
    # The code may have misbehaved on a probe, and not on the case at hand.
    if isinstance(evidence, Misbehaviour) and evidence.case and evidence.case is not found:
        found = evidence.case
        trying = check._replace(property=check.property._replace(judge=_answers))

    def fails(case: Case) -> bool:
        """In the same way, and without sliding into another corner."""
        nonlocal evidence
        if shrinking.corners(case) - shrinking.corners(found) or check.part.columns not in (None, case.columns):
            return False
        with suppress(Unjudged):
            if (now := attempt(trial, trying, case)) and type(now) is type(evidence):
                evidence = now
                return True
        return False

    small = shrinking.shrink(found, fails, check.property.shrinks)
    if isinstance(evidence, Misbehaviour):
        why = _why_it_misbehaves(trial, check, evidence, [small, found]).at(evidence.place)
    else:
        why = _why(trial, check, [small, found])
    return Failure(_graded(check, _located(check, found, why)), small, str(evidence))


def _answers(trial: Trial, part: Derivative, case: Case) -> None:
    part.value(case)


def _why(trial: Trial, check: Check, failures: list[Case]) -> Cause:
    with suppress(Misbehaviour, Unjudged, np.linalg.LinAlgError):
        part, usual = check.part, replace(failures[-1], container=containers.USUAL)
        if failures[-1].container != containers.USUAL and not attempt(trial, check, usual):
            return cause("input-type.differs", container=containers.in_words(failures[-1].container))
        if isinstance(part, Derivative) and part.kind != "update" and is_unfinished(part):
            return cause("unfinished.constant", result=part.value(failures[0]).flat[0])
        return check.property.explain(trial, part, failures)
    return UNEXPLAINED


def _why_it_misbehaves(trial: Trial, check: Check, problem: Misbehaviour, failures: list[Case]) -> Cause:
    part, each = check.part, check.property
    if problem.error and each.family is families.LARGE_LOGITS:
        return _why(trial, check, failures)
    # It runs on gentle data, so these data have upset it.
    is_upset = problem.error is not None and each.setting not in (None, Setting.GENTLE)
    if is_upset and problem.is_a_refusal:
        return cause("stops-early.gives_up", setting=each.setting, problem=problem.says)
    if is_upset and isinstance(part, Solver) and each.setting and (part.rule or each.setting == Setting.LEVERAGE):
        return answers.unstable(part, each.setting, problem.says)
    if not each.ordinary and (why := _why(trial, check, failures)).code != "unexplained":
        return why.followed_by(f": it {problem.says}")
    (rows, columns), shape = failures[0].X.shape, problem.shape or ()
    key = "exception.raises" if problem.error else "wrong-shape.result"
    if rows in shape and isinstance(part, Derivative) and part.kind != "hess":
        key = "broadcasting.shape" if len(shape) == 2 and 1 not in shape else "wrong-shape.per_row"
    at = f" at `{problem.place.source}`" if problem.place and problem.place.source else ""
    on = f", on X of shape ({rows}, {columns})" if part.declared else ""
    return cause(key, problem=f"{problem.says}{at}{on}")


def _located(check: Check, case: Case, why: Cause) -> Cause:
    part = check.part
    if why.place or not part.plan.routine.code:
        return why
    if isinstance(part, Derivative):
        return why.at(lines.locate(part, case, why))
    if isinstance(part, Solver) and part.rule:
        trajectory = part.rule.trajectory
        return why.at(trajectory.loop.place if why.code == "stops-early" else update_lines.update_place(trajectory))
    return why.at(part.plan.routine.place)


def _graded(check: Check, why: Cause) -> Cause:
    """Only a failure on ordinary input is wrong mathematics."""
    part, each = check.part, check.property
    in_a_corner = why.code in ("shape-dependent", "special-value", "clipping") and not each.ordinary
    has_hard_data = each.setting not in (None, Setting.GENTLE) and why.code in ("exception", "unexplained")
    if each.setting is not None and isinstance(part, Solver) and part.rule and not part.reader:
        return why.harmless()  # its updates are right, so only its settings are left
    return (
        why.harmless()
        if each.at_large_logits or each.fragile or (in_a_corner and not part.declared) or has_hard_data
        else why
    )
