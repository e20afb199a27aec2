"""Validated, frozen data and penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.inputs import (
    as_matrix,
    as_numbers,
    as_row_weights,
    as_signs,
    require_aligned,
    require_choice,
    require_finite,
    require_number,
)
from lrcheck.model.objective import Objective
from lrcheck.results import InputError

REDUCTIONS = ("sum", "mean")


@dataclass(frozen=True, eq=False)
class Problem:
    objective: Objective
    intercept: bool
    l2: float
    penalize_intercept: bool
    reduction: str
    features: tuple[str, ...]
    classes: Array  # the negative label, then the positive one
    named: bool  # whether the features carry the caller's own names

    @property
    def options(self) -> dict[str, Any]:
        return {"l2": self.l2, "penalize_intercept": self.penalize_intercept, "reduction": self.reduction}

    @property
    def names(self) -> tuple[str, ...]:
        """One name for each weight."""
        return ("intercept", *self.features) if self.intercept else self.features

    @property
    def divisor(self) -> float:
        """What the summed objective is divided by."""
        return self.objective.total_weight if self.reduction == "mean" else 1.0

    def with_ridge(self, l2: float, spared: int | None) -> Problem:
        """The same data under a ridge on every column but one."""
        ridge = np.full((self.objective.design.sets, self.objective.design.width), l2)
        if spared is not None:
            ridge[:, spared] = 0.0
        objective = self.objective.with_ridge(ridge.ravel())
        return replace(self, objective=objective, l2=l2, penalize_intercept=False)

    def start(self, start: Any) -> Array:
        size = self.objective.size
        if start is None:
            return np.zeros(size)
        w = as_numbers(start, "start").flatten()
        if len(w) != size:
            layout = ", the intercept first" if self.intercept else ""
            raise InputError(f"start has {len(w)} values; give {size}{layout}.")
        require_finite(w, "start")
        return w


def make_problem(
    X: Any,
    y: Any,
    intercept: bool = True,
    l2: float = 0.0,
    penalize_intercept: bool = False,
    sample_weight: Any = None,
    reduction: str = "sum",
) -> Problem:
    require_choice("reduction", reduction, REDUCTIONS)
    l2, intercept = require_number("l2", l2, zero=True), bool(intercept)
    matrix, features = as_matrix(X)
    if not features and not intercept:
        raise InputError("X has no columns and there is no intercept, so there is nothing to fit.")
    require_aligned(X, y, sample_weight)
    sign, classes = as_signs(y, len(matrix))
    ridge = None
    if l2:
        ridge = np.full(len(features) + intercept, l2)
        ridge[: int(intercept and not penalize_intercept)] = 0.0
    objective = Objective.binary(matrix, sign, as_row_weights(sample_weight, len(matrix)), intercept, ridge)
    return Problem(
        objective, intercept, l2, bool(penalize_intercept), reduction, features, classes, hasattr(X, "columns")
    )
