"""`check` and `replay`: run the properties, shrink what fails, and report each cause once."""

from __future__ import annotations

import io
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from lrcheck.checks import cases, layouts
from lrcheck.checks.cases import Case, Family
from lrcheck.checks.catalogue import Property, catalogue
from lrcheck.checks.causes import CODES, UNEXPLAINED, Cause, cause
from lrcheck.checks.conventions import pinned
from lrcheck.checks.fits import Unjudged
from lrcheck.checks.report import Finding, Report, Verdict
from lrcheck.checks.snippets import snippet
from lrcheck.checks.subject import PARTS, SOLVERS, Layout, Misbehaviour, Subject, gather
from lrcheck.checks.trial import Trial
from lrcheck.problem import make_problem, require_choice, require_count, require_number
from lrcheck.results import InputError, listing, plain, printable
from lrcheck.solvers.run import progress

Function = Callable[..., Any]
FIT_TOL = 1e-5  # loss above the optimum, per row; scikit-learn's defaults meet it on easy problems


def check(
    loss: Function | None = None,
    grad: Function | None = None,
    hess: Function | None = None,
    fit: Function | None = None,
    update: Function | None = None,
    estimator: Any = None,
    **options: Any,
) -> Report:
    """Check any of the parts of a logistic regression, and name what is wrong.

    loss, grad and hess take (w, X, y), fit takes (X, y) and update (w, X, y, step). By default X holds the
    column of ones first and y is 0.0 or 1.0. The options are loss_and_grad, expect, allow, data, harsh,
    fit_tol, examples and seed, and for other layouts intercept, ones_column, labels, transposed,
    column_vectors and args.
    """
    return Checker(loss=loss, grad=grad, hess=hess, fit=fit, update=update, estimator=estimator, **options).run()


def replay(
    name: str, X: Any, y: Any, w: Any = None, *, repeats: Any = None, step: float = 0.25, **options: Any
) -> None:
    """Try one property on one case, and raise AssertionError if it fails. `options` are those of `check`.

    Whatever the layout, X has the column of ones first here, and y is 0 or 1.
    """
    __tracebackhide__ = True
    rows = np.array(X, float)
    w = np.zeros(rows.shape[1]) if w is None else np.array(w, float)
    case = Case(rows, np.array(y, float), w, None if repeats is None else np.array(repeats), step)
    checker = Checker(**options)
    known = {each.name: each for each in catalogue(checker.trial.subject, True, Family(None))}
    require_choice("property", name, known)
    with isolated():
        evidence = checker.attempt(known[name], case)
    if evidence:
        raise AssertionError(printable(f"{name}: {evidence}"))


class Checker:
    def __init__(
        self,
        *,
        loss_and_grad: Function | None = None,
        expect: Any = None,
        allow: str | Iterable[str] = (),
        data: tuple[Any, Any] | None = None,
        harsh: bool = False,
        fit_tol: float = FIT_TOL,
        examples: int | None = None,
        seed: int = 0,
        **rest: Any,
    ) -> None:
        given = {part: rest.pop(part, None) for part in PARTS}
        functions = gather(given, loss_and_grad)
        for name in rest:
            require_choice("option", name, [field.name for field in fields(Layout)])
        self.allow = {allow} if isinstance(allow, str) else set(allow)
        for code in self.allow:
            require_choice("code in allow", code, [*CODES, "fragile"])
        subject = Subject(functions, Layout.suggested_by(functions.values(), **rest))
        self.trial = Trial(subject, pinned(expect), require_number("fit_tol", fit_tol))
        self.examples = None if examples is None else require_count("examples", examples)
        self.seed = require_count("seed", seed, least=0)
        self.properties = catalogue(subject, harsh, None if data is None else _own_data(data))
        self.given = {name: f for name, f in {**given, "loss_and_grad": loss_and_grad}.items() if f is not None}
        self.options = (
            rest
            | ({"expect": self.trial.expect} if expect else {})
            | ({"fit_tol": fit_tol} if fit_tol != FIT_TOL else {})
        )

    def run(self) -> Report:
        findings: list[Finding] = []
        verdicts: dict[str, Verdict] = {}
        generated: dict[int, list[Case]] = {}
        with isolated():
            for each in self.properties:
                if blocker := next((finding for finding in findings if _blocks(finding, each)), None):
                    verdicts[each.name] = Verdict(
                        "skipped", 0, f"it would only repeat [{blocker.code}] in {listing(blocker.parts)}"
                    )
                    continue
                progress.info("checking %s", each.name)
                if id(each.family) not in generated:
                    generated[id(each.family)] = cases.generate(each.family, self.examples, self.seed)
                verdicts[each.name], finding = self.examine(each, generated[id(each.family)])
                findings = _merged(findings, finding) if finding else findings
            convention = self.trial.convention
        return Report(
            tuple(sorted(findings, key=lambda f: (f.allowed, f.severity != "wrong"))),
            convention,
            verdicts,
            tuple(self.trial.notes.values()),
        )

    def other_layout(self) -> dict[str, Any]:
        """The options that code needs if, as called, it cannot even run."""
        with isolated():
            subject = self.trial.subject
            return layouts.working_layout(subject, layouts.SHAPES) if layouts.raises_throughout(subject) else {}

    def attempt(self, each: Property, case: Case) -> str | Misbehaviour | None:
        """The evidence against the property, if any. Raises Unjudged."""
        try:
            return each.judge(self.trial, each.part, case)
        except Misbehaviour as misbehaviour:
            return misbehaviour

    def examine(self, each: Property, examples: list[Case]) -> tuple[Verdict, Finding | None]:
        judged, excuse = 0, "there were none"
        for case in examples:
            try:
                evidence = self.attempt(each, case)
            except Unjudged as reason:
                excuse = str(reason)
                continue
            judged += 1
            if evidence:
                finding = self._finding(each, case, evidence)
                return Verdict("allowed" if finding.allowed else "failed", judged, str(finding)), finding
        return Verdict("passed", judged) if judged else Verdict("inconclusive", 0, excuse), None

    def _finding(self, each: Property, found: Case, evidence: str | Misbehaviour) -> Finding:
        trying = each
        # The code may have misbehaved on a probe, and not on the case at hand.
        if isinstance(evidence, Misbehaviour) and evidence.case and evidence.case is not found:
            found, trying = evidence.case, each._replace(judge=_answers)

        def fails(case: Case) -> bool:
            nonlocal evidence
            # A counterexample keeps failing in the same way, and does not slide into another corner.
            with suppress(Unjudged):
                if (
                    not _degenerate(case) - _degenerate(found)
                    and (now := self.attempt(trying, case))
                    and type(now) is type(evidence)
                ):
                    evidence = now
                    return True
            return False

        small = cases.shrink(found, fails, 25 if each.part in SOLVERS else 300)
        failures = [small, found]
        why = (
            self._misbehaves(each, evidence, failures)
            if isinstance(evidence, Misbehaviour)
            else self._why(each, failures)
        )
        code = snippet(each.name, each.part, small, printable(str(evidence)), self.given, self.options)
        sentence, allowed = f"{each.part} {why.says}.", bool(self.allow & {why.code, each.severity})
        case = {"X": small.rows, "y": small.labels, "w": small.w, "repeats": small.repeats, "step": small.step}
        texts = sentence, why.fix, str(evidence), code
        return Finding(why.code, each.severity, (each.part,), each.name, *texts, plain(case), allowed)

    def _why(self, each: Property, failures: list[Case]) -> Cause:
        with suppress(Misbehaviour, Unjudged, np.linalg.LinAlgError):
            return (
                cause(each.explain) if isinstance(each.explain, str) else each.explain(self.trial, each.part, failures)
            )
        return UNEXPLAINED

    def _misbehaves(self, each: Property, problem: Misbehaviour, failures: list[Case]) -> Cause:
        if problem.error and each.family is cases.LARGE_LOGITS:
            return self._why(each, failures)
        if problem.error and each.family is cases.LEVERAGE:
            return cause("overshoot.leverage", outcome=problem.says)
        if each.family in (cases.SHAPES, cases.VALUES) and (why := self._why(each, failures)).code != "unexplained":
            return why._replace(says=f"{why.says}: it {problem.says}")
        (rows, columns), shape = failures[0].X.shape, problem.shape or ()
        key = "exception.raises" if problem.error else "wrong-shape.result"
        if rows in shape and each.part != "hess":
            key = "broadcasting.shape" if len(shape) == 2 and 1 not in shape else "wrong-shape.per_row"
        why = cause(key, problem=f"{problem.says}, on X of shape ({rows}, {columns})")
        return why._replace(fix=why.fix + self._layout_hint())

    def _layout_hint(self) -> str:
        change = layouts.working_layout(self.trial.subject, [*layouts.SHAPES, {"args": "X,y,w,step"}])
        return f" It runs with {layouts.as_keywords(change)}; pass that if it is meant." * bool(change)


def _answers(trial: Trial, part: str, case: Case) -> None:
    trial.subject.value(part, case)


def _degenerate(case: Case) -> set[str]:
    rows, columns = case.X.shape
    corners = {
        "one row": rows == 1,
        "square": rows == columns,
        "wide": rows < columns,
        "zero": not (case.rows @ case.w).all(),
    }
    return {name for name, applies in corners.items() if applies}


def _blocks(finding: Finding, each: Property) -> bool:
    if finding.code == "mutates-input" or not {each.part, *each.relies_on} & set(finding.parts):
        return False
    return each.confirms or (finding.severity == "wrong" and not finding.allowed)


def _merged(findings: list[Finding], new: Finding) -> list[Finding]:
    """One cause that shows in several parts is one finding."""

    def essence(finding: Finding) -> tuple[str, str]:
        exact = finding.code not in ("overflow", "unexpected-convention", "sum-vs-mean", "sign")
        return finding.code, finding.cause.partition(" ")[2].partition(". The same")[0].rstrip(".") * exact

    for index, old in enumerate(findings):
        if essence(old) == essence(new) and (new.code != "unexplained" or new.parts == old.parts):
            if new.parts[0] not in old.parts:
                parts = (*old.parts, *new.parts)
                cause = f"{old.cause.partition(' The same')[0]} The same goes for {listing(parts[1:])}."
                findings[index] = replace(old, parts=parts, cause=cause)
            return findings
    return [*findings, new]


def _own_data(data: Any) -> Family:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("data must be a pair (X, y).")
    objective = make_problem(*data).objective
    assert objective.sign is not None
    X = np.c_[np.ones(objective.rows), objective.X[:, ~(objective.X == 1).all(0)]]
    if X.shape[1] < 2:
        raise InputError("data has no feature besides a column of ones.")
    w = np.random.default_rng(0).normal(size=X.shape[1]) / (np.abs(X).max(0) + ~X.any(0))
    case = Case(X, 1.0 * (objective.sign > 0), w * 3 / np.abs(X @ w).max())
    return Family(None, lambda: [case])


@contextmanager
def isolated() -> Iterator[None]:
    """Seed the global generators and silence the user's code, then put everything back."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"), redirect_stdout(_Discard()):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


class _Discard(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)
