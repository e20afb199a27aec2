"""What a training routine was seen to do, in numbers and in words."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from lrcheck.checks.causes.update_lines import update_place
from lrcheck.checks.conventions import Convention, tidy
from lrcheck.checks.parts import Solver
from lrcheck.results import Result
from lrcheck.usercode.rules import Rule

METHODS = {
    "newton": "Newton",
    "nesterov": "Nesterov momentum",
    "adam": "Adam",
    "rmsprop": "RMSProp",
    "adagrad": "AdaGrad",
    "coordinate": "coordinate descent",
    "scaled": "descent with a step for each weight",
    "proximal": "proximal descent",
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
    l1_power: int = 0
    class_weight: tuple[float, ...] | str | None = None
    classes: int | None = None  # under softmax
    momentum: float = 0.0
    batch_size: int | None = None  # None for all the rows
    step_varies: bool = False
    intercept: bool = True
    file: str | None = None
    cell: int | None = None
    line: int | None = None
    objective: str = ""  # its penalties and class weights, in words

    def _fields(self) -> dict[str, Any]:
        return {**asdict(self), "description": self._text()}

    def _text(self) -> str:
        where = (
            "" if self.line is None else f" (line {self.line}{'' if self.cell is None else f' of cell {self.cell}'})"
        )
        traits = [self.rule or "its updates could not be read, so it was judged by its answer"]
        if self.classes:
            traits.insert(0, f"softmax on {self.classes} classes")
        if self.batch_size and self.batch_size > 1:
            traits.append(f"batches of {self.batch_size}")
        if self.step is not None:
            on = {"sum": " on the summed gradient", "mean": " on the mean gradient", None: ""}[self.reduction]
            traits.append(f"{'a varying step from' if self.step_varies else 'step'} {self.step:.6g}{on}")
        if self.momentum:
            traits.append(f"momentum {self.momentum:.4g}")
        if self.objective:
            traits.append(self.objective)
        if not self.intercept:
            traits.append("no intercept")
        return f"{self.name}{where}: {', '.join(traits)}."


def describe(part: Solver, implied: Convention | None) -> Training:
    classes = part.classes.number if part.classes else None
    if not (part.watch and part.rule):
        return Training(part.label, None, classes=classes, **(_objective(implied) if implied else {}))
    watch, rule = part.watch, part.rule
    larger = watch.on_more_rows and watch.on_more_rows.rule
    shown = larger if larger and larger.trajectory.batches else rule  # a batch may be larger than the first probe
    size = shown.trajectory.batch_size
    step = shown.step * (size if watch.reduction == "mean" else 1)
    precision, place = watch.precision, update_place(rule.trajectory)
    on_probe = Convention(None, l2=tidy(watch.ridge, precision), penalize_intercept=watch.penalizes_intercept)
    convention = watch.convention or replace(on_probe, l1=tidy(watch.l1, precision))
    return Training(
        part.label,
        _rule_name(shown),
        tidy(step, precision),
        watch.reduction,
        classes=classes,
        momentum=tidy(watch.momentum, precision),
        batch_size=size if shown.trajectory.batches else None,
        step_varies=shown.steps is not None,
        intercept=rule.trajectory.weights.has_intercept,
        file=place.file,
        cell=place.cell,
        line=place.line,
        **_objective(convention, rule.trajectory.weights.has_intercept),
    )


def _objective(convention: Convention, has_intercept: bool = True) -> dict[str, Any]:
    return {
        "ridge": convention.l2,
        "ridge_power": convention.l2_power,
        "penalize_intercept": convention.penalize_intercept,
        "l1": convention.l1,
        "l1_power": convention.l1_power,
        "class_weight": convention.class_weight,
        "objective": convention.objective_text(has_intercept),
    }


def _rule_name(rule: Rule) -> str:
    if rule.method in METHODS:
        return METHODS[rule.method]
    if "momentum" in rule.shares:
        return "momentum"
    if rule.trajectory.batches is None:
        return "full-batch descent"
    return "per-row descent" if rule.trajectory.batch_size == 1 else "mini-batch descent"
