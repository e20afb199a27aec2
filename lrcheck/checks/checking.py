"""`check` and `replay`: run the properties, and report each cause once."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import fields
from types import SimpleNamespace
from typing import Any

import numpy as np

from lrcheck.checks import containers, examining, soundness, training
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.conventions import pinned
from lrcheck.checks.families import CaseFamily, only
from lrcheck.checks.faults import Fault, add
from lrcheck.checks.loading import KEYWORDS, File
from lrcheck.checks.parts import KINDS, Part, Solver
from lrcheck.checks.properties.catalogue import catalogue
from lrcheck.checks.recognition import declared, variants
from lrcheck.checks.recognition.declared import Layout
from lrcheck.checks.report import Finding, PropertyResult, Report
from lrcheck.checks.snippets import snippet
from lrcheck.checks.standards import allowed_codes, required_parts
from lrcheck.checks.trial import Trial
from lrcheck.model.inputs import require_choice, require_count, require_number
from lrcheck.model.problem import make_problem
from lrcheck.results import InputError, listing, plain, printable
from lrcheck.solvers.run import progress
from lrcheck.usercode.isolation import isolated

Function = Callable[..., Any]
FIT_TOL = 1e-5  # loss above the optimum, per row; scikit-learn's defaults meet it on easy problems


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
    intercept: str = "first",
    ones_column: bool = True,
    labels: str = "01",
    transposed: bool = False,
    column_vectors: bool = False,
    args: str | None = None,
) -> Report:
    """Check any of the parts of a logistic regression, and name what is wrong.

    loss, grad and hess take (w, X, y), fit takes (X, y) and update (w, X, y, step). By default X holds the
    column of ones first and y is 0.0 or 1.0. The options from `intercept` on describe other layouts.
    For a script or a notebook, call `check(**load(path))`.
    """
    return Checker(**locals()).run()


_DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(check).parameters.items()}


def replay(
    name: str,
    X: Any,
    y: Any,
    w: Any = None,
    *,
    repeats: Any = None,
    step: float = 0.25,
    sample_weight: Any = None,
    container: str = containers.USUAL,
    **options: Any,
) -> None:
    """Try one property on one case, and raise AssertionError if it fails. `options` are those of `check`.

    Whatever the layout, X has the column of ones first here, y counts from 0, and w has a row for each class.
    """
    __tracebackhide__ = True
    checker = Checker(**options)
    with checker.surroundings():
        known = {each.name: each for each in [*checker.checks, *catalogue(checker.trial, True, CaseFamily(None))]}
    require_choice("property", name, known)
    rows, classes = np.array(X, float), known[name].part.classes
    w = np.zeros(rows.shape[1] * (classes.sets if classes else 1)) if w is None else np.array(w, float).ravel()
    repeats, sample_weight = (None if each is None else np.array(each) for each in (repeats, sample_weight))
    case = Case(rows, np.array(y, float), w, repeats, step, classes, sample_weight, container)
    with checker.surroundings():
        try:
            evidence = examining.attempt(checker.trial, known[name], case)
        except Unjudged as reason:
            evidence = None if isinstance(reason, Moot) else f"this case cannot be judged: {reason}"
    if evidence:
        raise AssertionError(printable(f"{name}: {evidence}"))


class Checker:
    def __init__(self, **given: Any) -> None:
        """It takes the options of `check`."""
        for name in given:
            require_choice("option", name, _DEFAULTS)
        options = SimpleNamespace(**_DEFAULTS | given)
        if not isinstance(options.file, File | None):
            raise InputError("To check a file, call check(**lrcheck.load(path)).")
        self.file: File | None = options.file
        self.given = {name: given[name] for name in (*KEYWORDS, "loss_and_grad", "file") if given.get(name) is not None}
        self.allow, self.require = allowed_codes(options.allow), required_parts(options.require)
        self.examples = None if options.examples is None else require_count("examples", options.examples)
        self.seed = require_count("seed", options.seed, least=0)
        self.layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
        pins, fit_tol = pinned(options.expect), require_number("fit_tol", options.fit_tol)
        own_data = None if options.data is None else _own_data(options.data)
        has_unread_loop = bool(self.file and any(each.is_by_hand for each in self.file.survey.unread))
        self.trial = Trial(self._parts(fit_tol), pins, fit_tol, options.harsh, has_unread_loop)
        with self.surroundings():
            self.checks = catalogue(self.trial, options.harsh, own_data)
        needed = vars(self.layout) | {"expect": pins or None, "harsh": options.harsh, "fit_tol": fit_tol}
        self.replay_options = {name: value for name, value in needed.items() if value != _DEFAULTS[name]}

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
        faults: list[Fault] = []
        outcomes: dict[str, PropertyResult] = {}
        with self.surroundings():
            for check in self.checks:
                if blocker := next((fault for fault in faults if fault.blocks(check)), None):
                    names = listing(part.name for part in blocker.parts)
                    outcomes[check.name] = PropertyResult(
                        "skipped", 0, f"it would only repeat [{blocker.failure.why.code}] in {names}"
                    )
                    continue
                progress.info("checking %s", check.part.label)
                outcome, failure = examining.examine(self.trial, check, self.examples, self.seed)
                if failure:
                    finding = self._finding(Fault(failure, [check]))
                    outcome = PropertyResult("allowed" if finding.allowed else "failed", outcome.cases, str(finding))
                    add(faults, failure, check)
                outcomes[check.name] = outcome
            return self._report(faults, outcomes)

    def _finding(self, fault: Fault) -> Finding:
        (why, case, evidence), check = fault.failure, fault.checks[0]
        first, *others = dict.fromkeys(part.label for part in fault.parts)
        sentence = f"{first} {why.says}." + (f" The same goes for {listing(others)}." if others else "")
        code = snippet(check.name, check.part.kind, case, printable(evidence), self.given, self.replay_options)
        values: dict[str, Any] = {
            "X": case.rows,
            "y": case.labels,
            "w": case.w,
            "repeats": case.repeats,
            "step": case.step,
        }
        values |= {"sample_weight": case.sample_weight, "container": case.container}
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

    def _report(self, faults: list[Fault], outcomes: dict[str, PropertyResult]) -> Report:
        parts, file = self.trial.parts, self.file
        passed = [check for check in self.checks if outcomes[check.name].status == "passed"]
        shown = file.program.shown if file else None
        findings = [*map(self._finding, faults)]
        findings += soundness.missing_parts(self.require, parts, passed, "missing-part" in self.allow, shown)
        findings.sort(key=lambda finding: (finding.allowed, finding.severity != "wrong"))
        return Report(
            tuple(findings),
            soundness.is_sound(parts, passed, findings, file.survey if file else None),
            self.trial.convention,
            tuple(self._training(part) for part in parts if isinstance(part, Solver) and self._was_read(part)),
            outcomes,
            (file.not_judged if file else {}) | self._unknown_objectives(),
            (
                *self.trial.notes.values(),
                *declared.layout_notes(parts, self.layout),
                *variants.notes(parts, file.fixed if file else frozenset()),
                *(file.notes if file else ()),
            ),
        )

    def _unknown_objectives(self) -> dict[str, str]:
        aims = {part.label: self.trial.aim(part) for part in self.trial.parts if isinstance(part, Solver)}
        return {name: aim.reason for name, aim in aims.items() if aim.promise is None}

    def _training(self, part: Solver) -> training.Training:
        return training.describe(part, None if part.rule else self.trial.implied(part))

    def _was_read(self, part: Solver) -> bool:
        """Updates by a wrong formula follow no rule to describe, and their finding says what they do."""
        return bool(part.rule or (part.reader and not part.watch and self.trial.aim(part).promise))


def _own_data(data: Any) -> CaseFamily:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("data must be a pair (X, y).")
    objective = make_problem(*data).objective
    assert objective.design.sign is not None
    X = np.c_[np.ones(objective.rows), objective.design.X[:, ~(objective.design.X == 1).all(0)]]
    if X.shape[1] < 2:
        raise InputError("data has no feature besides a column of ones.")
    w = np.random.default_rng(0).normal(size=X.shape[1]) / (np.abs(X).max(0) + ~X.any(0))
    case = Case(
        X, 1.0 * (objective.design.sign > 0), w * 3 / np.abs(X @ w).max(), container=containers.name_of(data[0])
    )
    return only(case)
