"""`check` and `replay`: run the properties, and report each cause once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from lrcheck.checks import examining, families, training
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes.answers import Setting
from lrcheck.checks.causes.words import cause
from lrcheck.checks.conventions import pinned
from lrcheck.checks.examining import Failure
from lrcheck.checks.families import Family
from lrcheck.checks.loading import KEYWORDS, File
from lrcheck.checks.parts import KINDS, Misbehaviour, Part, Solver
from lrcheck.checks.properties.catalogue import Check, catalogue
from lrcheck.checks.properties.training import records_a_loss
from lrcheck.checks.recognition import declared, variants
from lrcheck.checks.recognition.declared import Layout
from lrcheck.checks.report import Finding, Outcome, Report
from lrcheck.checks.snippets import snippet
from lrcheck.checks.standards import REQUIRABLE, allowed_codes, required_parts
from lrcheck.checks.trial import Trial
from lrcheck.problem import make_problem, require_choice, require_count, require_number
from lrcheck.results import InputError, listing, plain, printable
from lrcheck.solvers.run import progress
from lrcheck.usercode.isolation import isolated

Function = Callable[..., Any]
FIT_TOL = 1e-5  # loss above the optimum, per row; scikit-learn's defaults meet it on easy problems
_SAME_WHATEVER_THE_NUMBERS = ("overflow", "unexpected-convention", "sum-vs-mean", "sign", "unstable-fit", "stops-early")
_SAYS_NOTHING_OF_THE_MATHEMATICS = ("unexpected-convention", "missing-part")


def check(
    loss: Function | None = None,
    grad: Function | None = None,
    hess: Function | None = None,
    fit: Function | None = None,
    update: Function | None = None,
    estimator: Any = None,
    *,
    loss_and_grad: Function | None = None,
    file: File | None = None,
    expect: str | Mapping[str, Any] | Any = None,
    allow: str | Iterable[str] = (),
    require: str | Iterable[str] = (),
    data: tuple[Any, Any] | None = None,
    harsh: bool = False,
    fit_tol: float = FIT_TOL,
    examples: int | None = None,
    seed: int = 0,
    **layout: str | bool,
) -> Report:
    """Check any of the parts of a logistic regression, and name what is wrong.

    loss, grad and hess take (w, X, y), fit takes (X, y) and update (w, X, y, step). By default X holds the
    column of ones first and y is 0.0 or 1.0. `layout` takes intercept, ones_column, labels, transposed,
    column_vectors and args. For a script or a notebook, call `check(**load(path))`.
    """
    code = {"loss": loss, "grad": grad, "hess": hess, "fit": fit, "update": update, "estimator": estimator}
    standards = {"expect": expect, "allow": allow, "require": require, "harsh": harsh, "fit_tol": fit_tol}
    return Checker(
        **code, loss_and_grad=loss_and_grad, file=file, **standards, data=data, examples=examples, seed=seed, **layout
    ).run()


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
    known = {each.name: each for each in catalogue(checker.trial.parts, True, Family(None))}
    require_choice("property", name, known)
    with checker.surroundings():
        try:
            evidence = examining.attempt(checker.trial, known[name], case)
        except Unjudged as reason:
            evidence = None if isinstance(reason, Moot) else f"this case cannot be judged: {reason}"
    if evidence:
        raise AssertionError(printable(f"{name}: {evidence}"))


@dataclass
class _Fault:
    """One cause, and every check in which it has shown."""

    failure: Failure
    checks: list[Check]

    @property
    def parts(self) -> list[Part]:
        return list(dict.fromkeys(check.part for check in self.checks))


class Checker:
    def __init__(
        self,
        *,
        file: File | None = None,
        expect: Any = None,
        allow: str | Iterable[str] = (),
        require: str | Iterable[str] = (),
        data: tuple[Any, Any] | None = None,
        harsh: bool = False,
        fit_tol: float = FIT_TOL,
        examples: int | None = None,
        seed: int = 0,
        **rest: Any,
    ) -> None:
        given = {name: rest.pop(name, None) for name in (*KEYWORDS, "loss_and_grad")}
        self.given = {name: code for name, code in (given | {"file": file}).items() if code is not None}
        for name in rest:
            require_choice("option", name, [field.name for field in fields(Layout)])
        self.allow = allowed_codes(allow)
        self.require = required_parts(require)
        self.examples = None if examples is None else require_count("examples", examples)
        self.seed = require_count("seed", seed, least=0)
        self.file, self.layout = file, Layout(**rest)
        pins, own_data = pinned(expect), None if data is None else _own_data(data)
        fit_tol = require_number("fit_tol", fit_tol)
        self.trial = Trial(self._parts(fit_tol), pins, fit_tol, harsh)
        with self.surroundings():
            self.checks = catalogue(self.trial.parts, harsh, own_data)
        changed = {"expect": pins, "harsh": harsh, "fit_tol": fit_tol != FIT_TOL and fit_tol}
        self.options = rest | {name: value for name, value in changed.items() if value}

    def surroundings(self) -> AbstractContextManager[None]:
        program = self.file.program if self.file else None
        loaded = (code.plan.routine.program for code in self.given.values() if isinstance(code, Part))
        program = program or next(loaded, None)
        return program.running() if program else isolated()

    def _parts(self, fit_tol: float) -> list[Part]:
        if not self.given:
            raise InputError(f"Nothing to check: pass at least one of {', '.join(KEYWORDS)} or loss_and_grad.")
        if "loss_and_grad" in self.given and self.given.keys() & {"loss", "grad"}:
            raise InputError("loss_and_grad must be a function, given in place of loss and grad.")
        parts: list[Part] = []
        with self.surroundings():
            for kind, code in self.given.items():
                if isinstance(code, File):
                    parts += code.others
                else:
                    parts += [code] if isinstance(code, Part) else declared.declare(kind, code, self.layout, fit_tol)
            return sorted(declared.acquaint(parts), key=lambda part: (bool(part.variant), KINDS.index(part.kind)))

    def run(self) -> Report:
        faults: list[_Fault] = []
        outcomes: dict[str, Outcome] = {}
        with self.surroundings():
            for check in self.checks:
                if blocker := next((fault for fault in faults if _blocks(fault, check)), None):
                    names = listing(part.name for part in blocker.parts)
                    outcomes[check.name] = Outcome(
                        "skipped", 0, f"it would only repeat [{blocker.failure.why.code}] in {names}"
                    )
                    continue
                progress.info("checking %s", check.part.label)
                cases = families.generate(check.property.family, self.examples, self.seed)
                outcome, failure = examining.examine(self.trial, check, cases)
                if failure:
                    finding = self._finding(_Fault(failure, [check]))
                    outcome = Outcome("allowed" if finding.allowed else "failed", outcome.cases, str(finding))
                    _merge(faults, failure, check)
                outcomes[check.name] = outcome
            return self._report(faults, outcomes)

    def _finding(self, fault: _Fault) -> Finding:
        (why, case, evidence), check = fault.failure, fault.checks[0]
        first, *others = dict.fromkeys(part.label for part in fault.parts)
        sentence = f"{first} {why.says}." + (f" The same goes for {listing(others)}." if others else "")
        code = snippet(check.name, check.part.kind, case, printable(evidence), self.given, self.options)
        values = {"X": case.rows, "y": case.labels, "w": case.w, "repeats": case.repeats, "step": case.step}
        kinds = tuple(dict.fromkeys(part.kind for part in fault.parts))
        allowed = bool(self.allow & {why.code, why.severity})
        place = vars(why.place) if why.place else {}
        return Finding(
            why.code,
            why.severity,
            kinds,
            check.name,
            sentence,
            why.fix,
            evidence,
            code,
            plain(values),
            allowed,
            **place,
        )

    def _report(self, faults: list[_Fault], outcomes: dict[str, Outcome]) -> Report:
        trial, file = self.trial, self.file
        passed = [check for check in self.checks if outcomes[check.name].status == "passed"]
        findings = [*map(self._finding, faults), *self._missing_parts(passed)]
        findings.sort(key=lambda finding: (finding.allowed, finding.severity != "wrong"))
        notes = [*trial.notes.values(), *declared.layout_notes(trial.parts, self.layout)]
        notes += variants.notes(trial.parts, file.fixed if file else frozenset()) + (file.notes if file else [])
        trainings = tuple(map(self._training, (part for part in trial.parts if isinstance(part, Solver))))
        not_judged = dict(file.survey.not_judged) if file else {}
        if file and not trial.parts and not not_judged:
            not_judged[file.program.path.name] = file.why_empty.rstrip(".")
        return Report(
            tuple(findings),
            self._is_sound(findings, passed),
            trial.convention,
            trainings,
            outcomes,
            not_judged,
            tuple(notes),
        )

    def _training(self, part: Solver) -> training.Training:
        implied = None
        with suppress(Misbehaviour, Unjudged):
            implied = self.trial.implied(part) if part.reader and not part.rule else None
        return training.describe(part, implied)

    def _is_sound(self, findings: list[Finding], passed: list[Check]) -> bool | None:
        if any(each.severity == "wrong" and each.code not in _SAYS_NOTHING_OF_THE_MATHEMATICS for each in findings):
            return False
        proofs = ("is_logistic", "follows_the_gradient", "is_optimal", "predicts_from_its_weights")
        right = {check.part for check in passed if check.property.name in proofs[:3]}
        right |= {part for part in self.trial.parts if any(f.code == "unexpected-convention" for f in findings)}
        if any(isinstance(part, Solver) and part.declared and part not in right for part in self.trial.parts):
            return None
        if self.file and self.file.survey.training_unread:
            # Right helpers speak for a loop that could not be called, but not for one that was seen to do something else.
            vouching = ("fit", "estimator") if self.file.survey.training_is_strange else ("fit", "estimator", "grad", "update")
            return True if any(part.kind in vouching for part in right) else None
        return True if right else None

    def _missing_parts(self, passed: list[Check]) -> list[Finding]:
        parts = self.trial.parts
        present = {"training" if isinstance(part, Solver) else part.kind for part in parts}
        present |= {"loss" for part in parts if isinstance(part, Solver) and records_a_loss(part)}
        present |= {"predict" for check in passed if check.property.name == "predicts_from_its_weights"}
        findings = []
        for name in sorted(self.require):
            if REQUIRABLE[name] not in present:
                why, allowed = cause("missing-part.required", part=name), "missing-part" in self.allow
                where = {"file": self.file.program.shown} if self.file else {}
                findings.append(
                    Finding(
                        why.code,
                        why.severity,
                        (name,),
                        "require",
                        f"The code {why.says}.",
                        why.fix,
                        allowed=allowed,
                        **where,
                    )
                )
        return findings


def _blocks(fault: _Fault, check: Check) -> bool:
    """Whether the check could only repeat the fault. What is allowed plays no part, so allowing never adds a finding."""
    why, part, each = fault.failure.why, check.part, check.property
    relied_on = [other for other in part.companions if other.kind in each.relies_on]
    twins = [
        other
        for other in fault.parts
        if part.variant and other.plan.routine is part.plan.routine and other.kind == part.kind
    ]
    if why.code == "mutates-input" or not (twins or {part, *relied_on} & set(fault.parts)):
        return False
    first = fault.checks[0].property
    if first.name == "predicts_from_its_weights":
        return False
    if isinstance(part, Solver) and part in fault.parts and first.setting is not None:
        # Settings that fail on gentle data fail everywhere, and one finding about them is enough.
        return first.setting == Setting.GENTLE or each.setting is not None or why.severity == "wrong"
    return (
        each.confirms
        or why.severity == "wrong"
        or (bool(twins) and not first.at_large_logits and first.setting is None)
    )


def _merge(faults: list[_Fault], failure: Failure, check: Check) -> None:
    """One cause that shows in several parts is one finding."""
    new = failure.why
    for fault in faults:
        old = fault.failure.why
        same_cause = old.is_like(new) and (new.code != "unexplained" or check.part in fault.parts)
        same_kind = old.code == new.code and old.severity == new.severity
        same_line = new.place is not None and old.place == new.place and old.severity == new.severity == "wrong"
        # Each wrong line of a file is worth a finding of its own.
        one_fix = check.part.declared or new.severity == "fragile" or old.place == new.place
        if (same_line and not check.part.declared) or (
            one_fix and (same_cause or (same_kind and new.code in _SAME_WHATEVER_THE_NUMBERS))
        ):
            fault.checks.append(check)
            return
    faults.append(_Fault(failure, [check]))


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
