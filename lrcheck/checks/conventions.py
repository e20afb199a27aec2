"""The objectives that count as a logistic regression: any multiple, penalty and class weights."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrcheck.checks.cases import Case, Unjudged
from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_choice, require_number
from lrcheck.model.objective import Objective
from lrcheck.model.penalty import ElasticNet, Penalty
from lrcheck.results import InputError

BALANCED = "balanced"
_ALIKE = 1e-3  # strengths and class weights are measured only so well


@dataclass(frozen=True)
class Convention:
    """scale * (log loss + l2 * n**l2_power / 2 * |w|^2 + l1 * n**l1_power * |w|_1), divided by n for the mean."""

    reduction: str | None = "sum"  # None if only a fit was given, whose answer does not depend on it
    scale: float = 1.0
    l2: float = 0.0
    l2_power: int = 0
    penalize_intercept: bool = False  # by the ridge
    standardized: bool = False  # the penalties act on standardised columns; only a fit can show this
    per_weight: bool = False  # each penalty is a mean over the weights that it acts on
    intercept_share: float = 1.0  # of the others' penalty, where the intercept has one
    l1: float = 0.0
    l1_power: int = 0
    l1_on_intercept: bool = False
    class_weight: tuple[float, ...] | str | None = None  # against the first class, or "balanced"
    normalize_class_weight: bool = False  # so that the rows' weights average 1

    def strength(self, rows: float, columns: int) -> float:
        """The ridge on the summed loss."""
        return self.l2 * float(rows) ** self.l2_power / self._divisor(columns, self.penalize_intercept)

    def l1_strength(self, rows: float, columns: int) -> float:
        return self.l1 * float(rows) ** self.l1_power / self._divisor(columns, self.l1_on_intercept)

    def _divisor(self, columns: int, on_intercept: bool) -> int:
        if not self.per_weight:
            return 1
        return columns if on_intercept else columns - 1

    def factor(self, rows: float) -> float:
        return self.scale / rows if self.reduction == "mean" else self.scale

    def class_factors(self, case: Case) -> Array:
        totals = case.class_totals
        if self.class_weight is None:
            return np.ones(len(totals))
        if self.class_weight == BALANCED and not totals.all():
            raise Unjudged("a class that is absent cannot be balanced")
        factors = totals[0] / totals if self.class_weight == BALANCED else np.array(self.class_weight)
        return factors * totals.sum() / (factors @ totals) if self.normalize_class_weight else factors

    def weighted(self, case: Case) -> Case:
        """The case with the class weights as sample weights."""
        return case if self.class_weight is None else case.with_class_factors(self.class_factors(case))

    def penalty(self, case: Case) -> Penalty:
        units = case.spreads if self.standardized else np.ones(case.columns)

        def on_weights(power: int, on_intercept: bool) -> Array:
            return np.tile(np.r_[self.intercept_share if on_intercept else 0.0, units[1:] ** power], case.sets)

        ridge = self.strength(case.total, case.columns) * on_weights(2, self.penalize_intercept) if self.l2 else None
        if not self.l1:
            return Penalty(ridge)
        return ElasticNet(ridge, l1=self.l1_strength(case.total, case.columns) * on_weights(1, self.l1_on_intercept))

    def objective(self, case: Case) -> Objective:
        """The summed objective, which `factor` multiplies."""
        return replace(self.weighted(case).likelihood, penalty=self.penalty(case))

    @property
    def is_penalised(self) -> bool:
        return bool(self.l2 or self.l1)

    def has_the_ridge_of(self, other: Convention) -> bool:
        return self._has_the_term_of(other, "l2", "l2_power", "penalize_intercept")

    def has_the_l1_of(self, other: Convention) -> bool:
        return self._has_the_term_of(other, "l1", "l1_power", "l1_on_intercept")

    def _has_the_term_of(self, other: Convention, strength: str, *form: str) -> bool:
        own, theirs = getattr(self, strength), getattr(other, strength)
        if not (own and theirs):
            return bool(own == theirs)
        names = (*form, "standardized", "per_weight", "intercept_share")
        same_form = all(getattr(self, name) == getattr(other, name) for name in names)
        return same_form and math.isclose(own, theirs, rel_tol=_ALIKE)

    def has_the_class_weights_of(self, other: Convention) -> bool:
        own, theirs = self.class_weight, other.class_weight
        if isinstance(own, tuple) and isinstance(theirs, tuple):
            return len(own) == len(theirs) and np.allclose(own, theirs, rtol=_ALIKE)
        return own == theirs

    def has_the_optimum_of(self, other: Convention) -> bool:
        return self.has_the_ridge_of(other) and self.has_the_l1_of(other) and self.has_the_class_weights_of(other)

    def is_like(self, other: Convention) -> bool:
        same_factor = self.reduction == other.reduction and math.isclose(self.scale, other.scale, rel_tol=1e-5)
        return same_factor and self.has_the_optimum_of(other)

    def penalty_text(self, has_intercept: bool = True) -> str:
        terms = [
            ("ridge l2", self.l2, self.l2_power, self.penalize_intercept),
            ("L1 penalty l1", self.l1, self.l1_power, self.l1_on_intercept),
        ]
        texts = []
        for name, strength, power, on_intercept in terms:
            text = f"{name}={strength:.6g}" + {0: "", 1: " * n", -1: " / n"}.get(power, f" * n^{power}")
            text += " / the number of weights" if self.per_weight else ""
            text += " on standardised columns" if self.standardized else ""
            text += f", intercept {self._intercept_text(on_intercept)}" if has_intercept else ""
            if strength:
                texts.append(text)
        return " and ".join(texts) or "no ridge"

    def _intercept_text(self, is_penalised: bool) -> str:
        if not is_penalised:
            return "not penalised"
        return "penalised" if self.intercept_share == 1 else f"penalised {self.intercept_share:.6g} times as much"

    def class_text(self) -> str:
        if self.class_weight is None:
            return "no class weights"
        if isinstance(self.class_weight, str):
            return "balanced class weights"
        return f"class weights {' : '.join(f'{weight:.6g}' for weight in self.class_weight)}"

    def objective_text(self, has_intercept: bool = True) -> str:
        """All that moves the optimum."""
        penalty = self.penalty_text(has_intercept)
        return penalty if self.class_weight is None else f"{self.class_text()}, {penalty}"

    def __str__(self) -> str:
        times = "" if self.scale == 1 else f"{self.scale:.6g} times the "
        rows = f"{times}{self.reduction} over rows, " if self.reduction else ""
        return rows + self.objective_text()


def class_weightings(ratios: tuple[float, ...]) -> list[Convention]:
    """The weightings of which any one may have given these ratios on one data set."""
    return [
        Convention(None, class_weight=ratios),
        Convention(None, class_weight=BALANCED, normalize_class_weight=True),
        Convention(None, class_weight=ratios, normalize_class_weight=True),
        Convention(None, class_weight=BALANCED),
    ]


def pinned(expect: Any) -> dict[str, Any]:
    """The fields of a convention that `expect` fixes."""
    fields = vars(expect) if isinstance(expect, Convention) else expect or {}
    if isinstance(fields, str):
        fields = {"reduction": fields}
    if not isinstance(fields, dict):
        raise InputError(
            f"expect must be 'sum', 'mean' or a dict such as {{'reduction': 'mean', 'l2': 0}}, not {expect!r}."
        )
    pins: dict[str, Any] = {}
    for name, value in fields.items():
        require_choice("key of expect", name, vars(Convention()))
        if name == "reduction":
            require_choice(name, value, ("sum", "mean"))
            pins["scale"] = 1.0
        elif name in ("scale", "l2", "l1"):
            require_number(f"expect's {name}", value, zero=name != "scale")
            pins |= {} if name == "scale" else {f"{name}_power": 0}
    pins |= fields
    if "class_weight" in fields:
        pins["class_weight"] = _pinned_class_weight(fields["class_weight"])
        pins.setdefault("normalize_class_weight", pins["class_weight"] == BALANCED)
    return pins


def _pinned_class_weight(value: Any) -> tuple[float, ...] | str | None:
    if value is None or (isinstance(value, str) and value == BALANCED):
        return value
    if not isinstance(value, tuple | list) or len(value) < 2 or value[0] != 1:
        raise InputError(
            f"expect's class_weight must be None, 'balanced' or as in (1, 3), with 1 first; not {value!r}."
        )
    return tuple(require_number("expect's class_weight", each) for each in value)


def tidy(value: float, tolerance: float) -> float:
    """The shortest decimal within the tolerance."""
    return next(
        short for digits in range(17) if abs((short := float(f"{value:.{digits}e}")) - value) <= tolerance * abs(value)
    )
