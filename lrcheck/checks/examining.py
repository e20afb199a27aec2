"""Try one property of one part on its cases, and if it fails, find the smallest case, the cause and the line."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.checks import containers, families, search, shrinking
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import answers, lines, update_lines
from lrcheck.checks.causes.answers import Difficulty
from lrcheck.checks.causes.formulas import SQUARED_ERROR
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.checks.parts import Derivative, Misbehaviour, Solver
from lrcheck.checks.properties.property import Check
from lrcheck.checks.recognition.functions import is_unfinished
from lrcheck.checks.report import PropertyResult
from lrcheck.checks.trial import Trial


class FailedCase(NamedTuple):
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
        by_large_numbers = each.at_large_logits or each.setting in (Difficulty.WILD, Difficulty.LEVERAGE)
        is_arithmetic = isinstance(misbehaviour.error, ArithmeticError | ValueError)
        is_promised = part.declared and not (isinstance(part, Solver) and part.beside)
        if not (is_promised or part.broken or (by_large_numbers and is_arithmetic)):
            raise Moot(f"it {misbehaviour.says}") from None
        return misbehaviour


def examine(trial: Trial, check: Check, examples: int | None, seed: int) -> tuple[PropertyResult, FailedCase | None]:
    """The fixed cases first, so that no seed can miss them, and then those of Hypothesis."""
    family, hunt = check.property.family, _Hunt(trial, check)
    if any(map(hunt.fails, family.fixed())):
        hunt.shrink_by_hand()
    elif family.strategy:
        plan = (family.strategy, examples or family.examples, seed)
        cases = search.drawn(*plan)
        if any(map(hunt.fails, cases)) or any(map(hunt.hardness, cases)):
            search.explore(*plan, hunt.score)
    return hunt.outcome(), hunt.failure()


class _Hunt:
    """For a case that fails, and then for a smaller one that fails in the same way."""

    def __init__(self, trial: Trial, check: Check) -> None:
        self.trial, self.check, self._trying = trial, check, check
        self.judged, self.excuse = 0, Unjudged("there were none")
        self.cases: list[Case] = []  # those that failed, the smallest last
        self.evidence: str | Misbehaviour = ""
        self._shrinks_left = check.property.shrinks

    def fails(self, case: Case) -> bool:
        case = self.check.part.adapted(case)
        if self.cases:
            return self._fails_alike(case)
        try:
            evidence = attempt(self.trial, self.check, case)
        except Unjudged as reason:
            self.excuse = reason
            return False
        self.judged += 1
        if evidence:
            self.cases, self.evidence = [case], evidence
        return bool(evidence)

    def _fails_alike(self, case: Case) -> bool:
        """Without sliding into another corner."""
        if shrinking.corners(case) - shrinking.corners(self.cases[0]):
            return False
        with suppress(Unjudged):
            if (evidence := attempt(self.trial, self._trying, case)) and type(evidence) is type(self.evidence):
                self.cases.append(case)
                self.evidence = evidence
                return True
        return False

    def score(self, case: Case) -> search.Score | None:
        if self.cases:
            self._shrinks_left -= 1
            return search.Score(self.fails(case)) if self._shrinks_left >= 0 else None
        return search.Score(fails=True) if self.fails(case) else search.Score(hardness=self.hardness(case))

    def hardness(self, case: Case) -> float | None:
        """None or zero if there is nothing to steer by."""
        with suppress(Misbehaviour, Unjudged):
            if measure := self.check.property.hardness:
                return measure(self.trial, self.check.part, self.check.part.adapted(case))
        return None

    def shrink_by_hand(self) -> None:
        """Hypothesis can shrink only what it has drawn."""
        # The code may have misbehaved on a probe, and not on the case at hand.
        if isinstance(self.evidence, Misbehaviour) and self.evidence.case not in (None, self.cases[0]):
            self.cases = [self.evidence.case or self.cases[0]]
            self._trying = self.check._replace(property=self.check.property._replace(judge=_answers))
        columns = self.check.part.columns
        shrinking.shrink(
            self.cases[0], lambda case: columns in (None, case.columns) and self.fails(case), self._shrinks_left
        )

    def outcome(self) -> PropertyResult:
        if self.judged:
            return PropertyResult("failed" if self.cases else "passed", self.judged)
        is_optional = not self.check.part.declared and self.check.property.setting != Difficulty.OWN_DATA
        return PropertyResult(
            "skipped" if is_optional or isinstance(self.excuse, Moot) else "inconclusive", 0, str(self.excuse)
        )

    def failure(self) -> FailedCase | None:
        if not self.cases:
            return None
        trial, check, found, small = self.trial, self.check, self.cases[0], self.cases[-1]
        if isinstance(self.evidence, Misbehaviour):
            why = _why_it_misbehaves(trial, check, self.evidence, [small, found]).at(self.evidence.place)
        else:
            why = _why(trial, check, [small, found])
        return FailedCase(_graded(trial, check, _located(check, found, why)), small, str(self.evidence))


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
    is_upset = problem.error is not None and each.setting not in (None, Difficulty.GENTLE)
    if is_upset and problem.is_a_refusal:
        return cause("stops-early.gives_up", setting=each.setting, problem=problem.says)
    if is_upset and isinstance(part, Solver) and each.setting and (part.rule or each.setting == Difficulty.LEVERAGE):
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


def _graded(trial: Trial, check: Check, why: Cause) -> Cause:
    """Only a failure on ordinary input is wrong mathematics."""
    part, each = check.part, check.property
    if why == cause("other-loss.loss", name=SQUARED_ERROR) and not (part.declared or trial.shows_a_log_loss):
        return cause("other-loss.squared").harmless().at(why.place)  # it is a right gradient, of the author's own loss
    in_a_corner = why.code in ("shape-dependent", "special-value", "clipping") and not each.ordinary
    # It is right on every probe, and fails only on special values that the search has found.
    in_a_corner |= each.name == "is_logistic" and isinstance(part, Derivative) and part.is_lawful
    has_hard_data = each.setting not in (None, Difficulty.GENTLE) and why.code in ("exception", "unexplained")
    if each.setting is not None and isinstance(part, Solver) and part.rule and not part.reader:
        return why.harmless()  # its updates are right, so only its settings are left
    return (
        why.harmless()
        if each.at_large_logits or each.fragile or (in_a_corner and not part.declared) or has_hard_data
        else why
    )
