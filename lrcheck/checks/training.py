"""What a training routine was seen to do, in numbers and in words."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from lrcheck.checks.causes.update_lines import update_place
from lrcheck.checks.conventions import Convention, tidy
from lrcheck.checks.parts import Solver
from lrcheck.results import Result
from lrcheck.usercode.rules import Rule

_METHODS = {
    "newton": "Newton",
    "nesterov": "Nesterov momentum",
    "adam": "Adam",
    "rmsprop": "RMSProp",
    "adagrad": "AdaGrad",
    "coordinate": "coordinate descent",
}


@dataclass(frozen=True, repr=False)
class Training(Result):
    name: str
    rule: str | None  # None if its updates were not read, and only its answer was judged
    step: float | None = None  # the factor on a batch's gradient under `reduction`; the first, if it varies
    reduction: str | None = None  # "sum" or "mean"; None if nothing shows which, and the step is on the sum
    ridge: float | None = None  # l2, as in Convention
    ridge_power: int = 0
    penalize_intercept: bool = False
    l1: float = 0.0
    momentum: float = 0.0
    batch_size: int | None = None  # None for all the rows
    step_varies: bool = False
    intercept: bool = True
    file: str | None = None
    cell: int | None = None
    line: int | None = None

    def _fields(self) -> dict[str, Any]:
        return {**asdict(self), "description": self._text()}

    def _text(self) -> str:
        where = (
            "" if self.line is None else f" (line {self.line}{'' if self.cell is None else f' of cell {self.cell}'})"
        )
        traits = [self.rule or "its updates could not be read, so it was judged by its answer"]
        if self.batch_size and self.batch_size > 1:
            traits.append(f"batches of {self.batch_size}")
        if self.step is not None:
            on = {"sum": " on the summed gradient", "mean": " on the mean gradient", None: ""}[self.reduction]
            traits.append(f"{'a varying step from' if self.step_varies else 'step'} {self.step:.6g}{on}")
        if self.momentum:
            traits.append(f"momentum {self.momentum:.4g}")
        if self.l1:
            traits.append(f"L1 penalty {self.l1:.4g}")
        if self.ridge or (self.ridge is not None and not self.l1):
            ridge = Convention(None, 1, self.ridge, self.ridge_power, self.penalize_intercept).ridge_text()
            traits.append(ridge if self.intercept else ridge.partition(",")[0])
        if not self.intercept:
            traits.append("no intercept")
        return f"{self.name}{where}: {', '.join(traits)}."


def describe(part: Solver, implied: Convention | None) -> Training:
    if not (part.watch and part.rule):
        ridge = {} if implied is None else _ridge(implied)
        return Training(part.label, None, **ridge)
    watch, rule = part.watch, part.rule
    larger = watch.on_more_rows and watch.on_more_rows.rule
    shown = larger if larger and larger.trajectory.batches else rule  # a batch may be larger than the first probe
    size = shown.trajectory.batch_size
    step = shown.step * (size if watch.reduction == "mean" else 1)
    precision, place = 1e-6 if rule.exact else 1e-3, update_place(rule.trajectory)
    convention = watch.convention or Convention(
        None, l2=tidy(watch.ridge, precision), penalize_intercept=watch.penalizes_intercept
    )
    return Training(
        part.label,
        _rule_name(shown),
        tidy(step, precision),
        watch.reduction,
        l1=tidy(watch.l1, precision),
        momentum=tidy(watch.momentum, precision),
        batch_size=size if shown.trajectory.batches else None,
        step_varies=shown.steps is not None,
        intercept=rule.trajectory.weights.has_intercept,
        file=place.file,
        cell=place.cell,
        line=place.line,
        **_ridge(convention),
    )


def _ridge(convention: Convention) -> dict[str, Any]:
    return {
        "ridge": convention.l2,
        "ridge_power": convention.l2_power,
        "penalize_intercept": convention.penalize_intercept,
    }


def _rule_name(rule: Rule) -> str:
    if rule.method in _METHODS:
        return _METHODS[rule.method]
    if "momentum" in rule.shares:
        return "momentum"
    if rule.trajectory.batches is None:
        return "full-batch descent"
    return "per-row descent" if rule.trajectory.batch_size == 1 else "mini-batch descent"
