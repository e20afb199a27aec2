"""Validated, frozen data and penalty."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.class_design import ClassDesign, contrasts
from lrcheck.model.design import Design
from lrcheck.model.family import Binary, Family
from lrcheck.model.fingerprint import fingerprint, has_changed, is_ordinary
from lrcheck.model.inputs import (
    as_matrix,
    as_numbers,
    as_row_weights,
    require_aligned,
    require_choice,
    require_finite,
    require_number,
)
from lrcheck.model.labels import ClassWeight, as_class_numbers, as_signs, class_weights
from lrcheck.model.objective import Objective
from lrcheck.model.penalty import ElasticNet, Penalty
from lrcheck.model.softmax import Softmax
from lrcheck.results import InputError

REDUCTIONS = ("sum", "mean")


@dataclass(frozen=True, eq=False)
class Problem:
    objective: Objective
    intercept: bool
    l1: float
    l2: float
    penalize_intercept: bool
    class_weight: dict[Any, float] | None
    multiclass: bool
    reduction: str
    features: tuple[str, ...]
    classes: Array  # sorted; of two, the later is positive
    named: bool  # whether the features carry the caller's own names
    fingerprint: Array  # of X

    @property
    def options(self) -> dict[str, Any]:
        names = ("l1", "l2", "penalize_intercept", "class_weight", "multiclass", "reduction")
        return {name: getattr(self, name) for name in names}

    @property
    def columns(self) -> tuple[str, ...]:
        return ("intercept", *self.features) if self.intercept else self.features

    @property
    def names(self) -> tuple[str, ...]:
        """One name for each shown weight."""
        if not self.multiclass:
            return self.columns
        return tuple(f"{label}:{column}" for label in self.classes for column in self.columns)

    @property
    def divisor(self) -> float:
        """What the summed objective is divided by."""
        return self.objective.total_weight if self.reduction == "mean" else 1.0

    def with_ridge(self, l2: float, spared: int | None) -> Problem:
        """The same data under a ridge on every column but one."""
        objective = self.objective.with_ridge(_on_columns(self.objective.design, l2, spared))
        return replace(self, objective=objective, l2=l2, penalize_intercept=False)

    def shown(self, w: Array) -> Array:
        """The weights as users know them: for softmax one row for each class, with intercepts that sum to zero."""
        design, penalty = self.objective.design, self.objective.penalty
        weights = design.expand(w).copy()
        if self.multiclass and self.intercept and design.shifts(~penalty.acts_on(len(w)))[0]:
            weights[:, 0] -= weights[:, 0].mean()
        return weights

    def require_same_data(self, fix: str) -> None:
        """For whatever reads X long after the call, since X is not copied."""
        if has_changed(self.objective.design.X, self.fingerprint):
            raise InputError(f"X has changed since the fit. {fix}")

    def columns_of(self, weights: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.columns[j] for j in sorted({weight % len(self.columns) for weight in weights}))

    def start(self, start: Any) -> Array:
        if start is None:
            return np.zeros(self.objective.size)
        w = as_numbers(start, "start")
        if w.size != len(self.names):
            layout = ", one row for each class" if self.multiclass else ""
            layout += ", the intercept first" if self.intercept else ""
            raise InputError(f"start has {w.size} values; give {len(self.names)}{layout}.")
        if self.multiclass and w.ndim == 2 and len(w) != len(self.classes):
            raise InputError(f"start has shape {w.shape}; give one row for each of the {len(self.classes)} classes.")
        require_finite(w.ravel(), "start")
        return self.objective.design.reduce(w.copy())


def make_problem(
    X: Any,
    y: Any,
    intercept: bool = True,
    l2: float = 0.0,
    penalize_intercept: bool = False,
    sample_weight: Any = None,
    reduction: str = "sum",
    *,
    l1: float = 0.0,
    class_weight: ClassWeight = None,
    multiclass: bool = False,
) -> Problem:
    require_choice("reduction", reduction, REDUCTIONS)
    l1, l2 = require_number("l1", l1, zero=True), require_number("l2", l2, zero=True)
    intercept, penalize_intercept = bool(intercept), bool(penalize_intercept)
    matrix, features = as_matrix(X)
    if not is_ordinary(mark := fingerprint(matrix)):
        require_finite(matrix, "X", features)
    if not features and not intercept:
        raise InputError("X has no columns and there is no intercept, so there is nothing to fit.")
    require_aligned(X, y, sample_weight)
    design, family, classes = _softmax(matrix, y, intercept, bool(l1)) if multiclass else _binary(matrix, y, intercept)
    penalty = _penalty(design, l1, l2, penalize_intercept)
    objective, by_class = Objective(design, family, penalty, as_row_weights(sample_weight, len(matrix))), None
    if class_weight is not None:
        objective, by_class = _with_class_weights(objective, class_weight, classes)
    if multiclass and objective.weight is not None:
        _require_every_class(objective, classes)
    return Problem(
        objective, intercept, l1, l2, penalize_intercept, by_class, bool(multiclass), reduction, features, classes,
        hasattr(X, "columns"), mark,
    )  # fmt: skip


def _binary(X: Array, y: Any, intercept: bool) -> tuple[Design, Family, Array]:
    sign, classes = as_signs(y, len(X))
    return Design(X, sign, intercept), Binary(), classes


def _softmax(X: Array, y: Any, intercept: bool, own_weights: bool) -> tuple[Design, Family, Array]:
    labels, classes = as_class_numbers(y, len(X))
    coding = np.eye(len(classes)) if own_weights else contrasts(len(classes))
    return ClassDesign(X, None, intercept, coding=coding), Softmax(labels, len(classes)), classes


def _penalty(design: Design, l1: float, l2: float, penalize_intercept: bool) -> Penalty:
    intercept = 0 if design.intercept else None
    ridge = _on_columns(design, l2, None if penalize_intercept else intercept) if l2 else None
    return ElasticNet(ridge, l1=_on_columns(design, l1, intercept)) if l1 else Penalty(ridge)


def _on_columns(design: Design, strength: float, spared: int | None) -> Array:
    strengths = np.full((design.sets, design.width), strength)
    if spared is not None:
        strengths[:, spared] = 0.0
    return strengths.ravel()


def _with_class_weights(
    objective: Objective, class_weight: ClassWeight, classes: Array
) -> tuple[Objective, dict[Any, float]]:
    members, weight = objective.family.members(objective.design), objective.row_weights.copy()
    factors = class_weights(class_weight, classes, np.array([weight @ rows for rows in members]))
    for rows, factor in zip(members, factors):
        weight[rows] *= factor
    require_finite(weight, "A row's weight under class_weight")
    if not weight.any():
        raise InputError("class_weight leaves no row with a positive weight.")
    occurring = {label: factor for label, factor, rows in zip(classes.tolist(), factors, members) if rows.any()}
    return replace(objective, weight=weight), occurring


def _require_every_class(objective: Objective, classes: Array) -> None:
    for label, rows in zip(classes.tolist(), objective.family.members(objective.design)):
        if not objective.weighted(rows).any():
            raise InputError(f"Every row of class {label!r} has weight 0. Leave those rows out, or give them weight.")
