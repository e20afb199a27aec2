"""Infer which multiple of the likelihood, and which ridge, each part computes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lrcheck.checks.cases import FEW_ROWS, MORE_ROWS, USUAL_COLUMNS, Case, probes
from lrcheck.checks.causes import formulas
from lrcheck.checks.causes.formulas import Formula
from lrcheck.model.arrays import Array
from lrcheck.model.family import curvature
from lrcheck.model.inputs import require_choice, require_number
from lrcheck.model.objective import Objective
from lrcheck.results import InputError

# Tolerances multiply the sum of the absolute terms, which is what rounding errors are relative to.
DOUBLE, SINGLE = 1e-8, 2e-6
PROBE_SHAPES = ((FEW_ROWS, 3), (MORE_ROWS, 3), (MORE_ROWS, USUAL_COLUMNS))

Value = Callable[[Case], Array]


@dataclass(frozen=True)
class Convention:
    """scale * (log loss + l2 * n**l2_power / 2 * |w|^2), divided by n for the mean."""

    reduction: str | None = "sum"  # None if only a fit was given, whose answer does not depend on it
    scale: float = 1.0
    l2: float = 0.0
    l2_power: int = 0
    penalize_intercept: bool = False
    standardized: bool = False  # the ridge acts on standardised columns; only a fit can show this
    per_weight: bool = False  # the ridge is a mean over the weights that it acts on

    def strength(self, rows: int, columns: int) -> float:
        """The ridge on the summed loss."""
        penalised = columns if self.penalize_intercept else columns - 1
        return self.l2 * float(rows) ** self.l2_power / (penalised if self.per_weight else 1)

    def has_the_ridge_of(self, other: Convention) -> bool:
        if not (self.l2 and other.l2):
            return self.l2 == other.l2
        same_form = replace(self, reduction=other.reduction, scale=other.scale, l2=other.l2) == other
        return same_form and math.isclose(self.l2, other.l2, rel_tol=1e-3)

    def is_like(self, other: Convention) -> bool:
        same_factor = self.reduction == other.reduction and math.isclose(self.scale, other.scale, rel_tol=1e-5)
        return same_factor and self.has_the_ridge_of(other)

    def factor(self, rows: int) -> float:
        return self.scale / rows if self.reduction == "mean" else self.scale

    def objective(self, case: Case) -> Objective:
        """The summed objective, which `factor` multiplies."""
        if not self.l2:
            return case.likelihood
        ridge = case.X.var(0) if self.standardized else np.ones(len(case.w))
        ridge[0] = self.penalize_intercept
        return case.likelihood.with_ridge(self.strength(case.n, len(case.w)) * ridge)

    def ridge_text(self) -> str:
        if not self.l2:
            return "no ridge"
        strength = f"{self.l2:.6g}" + {0: "", 1: " * n", -1: " / n"}.get(self.l2_power, f" * n^{self.l2_power}")
        strength += " / the number of weights" if self.per_weight else ""
        columns = " on standardised columns" if self.standardized else ""
        return f"ridge l2={strength}{columns}, intercept {'' if self.penalize_intercept else 'not '}penalised"

    def __str__(self) -> str:
        times = "" if self.scale == 1 else f"{self.scale:.6g} times the "
        return f"{times}{self.reduction} over rows, {self.ridge_text()}" if self.reduction else self.ridge_text()


def pinned(expect: Any) -> dict[str, Any]:
    """The fields of a convention that `expect` fixes."""
    fields = vars(expect) if isinstance(expect, Convention) else expect or {}
    if isinstance(fields, str):
        fields = {"reduction": fields}
    if not isinstance(fields, dict):
        raise InputError(
            f"expect must be 'sum', 'mean' or a dict such as {{'reduction': 'mean', 'l2': 0}}, not {expect!r}."
        )
    for name, value in fields.items():
        require_choice("key of expect", name, vars(Convention()))
        if name == "reduction":
            require_choice(name, value, ("sum", "mean"))
        elif name in ("scale", "l2"):
            require_number(f"expect's {name}", value, zero=name == "l2")
    return ({"scale": 1.0} if "reduction" in fields else {}) | ({"l2_power": 0} if "l2" in fields else {}) | fields


def truth(part: str, objective: Objective, w: Array) -> Array:
    return objective.loss(w) if part == "loss" else objective.hessian(w) if part == "hess" else -objective.downhill(w)


def ridge_term(part: str, w: Array, mask: Array) -> Array:
    term: Array = mask @ w**2 / 2 if part == "loss" else np.diag(mask) if part == "hess" else mask * w
    return term


def magnitude(part: str, case: Case, convention: Convention) -> Array:
    """A bound on the terms that the part sums, and on what a rounded logit does to them."""
    sizes, counts = np.abs(case.rows), case.likelihood.row_weights
    reach = sizes @ np.abs(case.w)
    rows = counts * (1 + reach * (1 if part == "loss" else curvature(case.rows @ case.w)))
    terms = rows.sum() if part == "loss" else (sizes.T * rows) @ sizes / 4 if part == "hess" else rows @ sizes
    # The ridge was measured on the probes, and is only as sharp as they are.
    blur = 4 * max(case.n / FEW_ROWS, 1) ** max(convention.l2_power, 0)
    ridge = convention.strength(case.n, len(case.w)) + blur
    total: Array = convention.factor(case.n) * (terms + ridge_term(part, np.abs(case.w), np.full(len(case.w), ridge)))
    return total + np.abs(case.w) / case.step if part == "update" else total


class Reading(NamedTuple):
    """A least-squares fit of results at one shape: terms, then the ridge on the weights and on the intercept."""

    rows: int
    columns: int
    shares: Array
    misfit: float  # relative to the size of the results


def read(part: str, cases: Sequence[Case], results: Sequence[Array], terms: Callable[[Case], list[Array]]) -> Reading:
    weights = np.r_[0.0, np.ones(len(cases[0].w) - 1)]
    columns = [[*terms(c), ridge_term(part, c.w, weights), ridge_term(part, c.w, 1 - weights)] for c in cases]
    design = np.concatenate([np.reshape(each, (len(each), -1)).T for each in columns])
    target = np.ravel(results)
    if not (np.isfinite(design).all() and np.isfinite(target).all() and target.any()):
        return Reading(cases[0].n, len(weights), np.zeros(design.shape[1]), math.inf)
    shares = np.linalg.lstsq(design, target)[0]
    misfit = np.linalg.norm(design @ shares - target) / np.linalg.norm(target)
    noise = (30 * misfit + 1e-11) * np.linalg.norm(target)
    if misfit < 1e-4 and not (kept := np.abs(shares) * np.linalg.norm(design, axis=0) > noise).all():
        shares[~kept], shares[kept] = 0.0, np.linalg.lstsq(design[:, kept], target)[0]
    return Reading(cases[0].n, len(weights), shares, float(misfit))


@dataclass(frozen=True, eq=False)
class Computed:
    """What one part computes. If it is no logistic regression, `convention` is only the nearest plain one."""

    part: str
    convention: Convention
    lawful: bool
    tolerance: float
    readings: list[Reading]
    epsilon: float = 0.0  # a small number inside the logarithms, which shows at large logits

    def expected(self, case: Case, convention: Convention | None = None, exact: bool = False) -> Array:
        convention = convention or self.convention
        value = truth(self.part, convention.objective(case), case.w)
        if self.epsilon and not exact:
            value = (
                value - truth(self.part, case.likelihood, case.w) + formulas.padded(self.epsilon).value(self.part, case)
            )
        return convention.factor(case.n) * value

    def allowance(self, case: Case) -> Array:
        # Single precision loses more digits on long sums.
        growth = 1 + case.n / 300 if self.tolerance == SINGLE else 1
        return self.tolerance * growth * magnitude(self.part, case, self.convention)


def infer(part: str, value: Value, fixed_columns: int | None) -> Computed:
    count = 7 if part == "loss" else 3
    groups = [probes(rows, fixed_columns or columns, count) for rows, columns in PROBE_SHAPES]
    results = [[value(case) for case in cases] for cases in groups]
    tolerance = SINGLE if _is_single_precision(part, value, groups[0][0], results[0]) else DOUBLE

    def readings(formula: Formula | None) -> list[Reading]:
        def terms(case: Case) -> list[Any]:
            return [formula.value(part, case) if formula else truth(part, case.likelihood, case.w)]

        return [read(part, cases, values, terms) for cases, values in zip(groups, results)]

    epsilon, found = 0.0, readings(None)
    if 1e-10 < found[0].misfit < 0.1 and part != "hess":
        candidates = [(10.0**-k, readings(formulas.padded(10.0**-k))) for k in range(2, 11)]
        guess, better = min(candidates, key=lambda candidate: candidate[1][0].misfit)
        if better[0].misfit < found[0].misfit / 30:
            epsilon, found = guess, better
    convention = _convention(found, 10 * tolerance)
    sizes = np.abs(np.array(results[2]) / [truth(part, case.likelihood, case.w) for case in groups[2]])
    fallback = Convention("mean" if np.median(sizes) < 0.3 else "sum")
    return Computed(part, convention or fallback, convention is not None, tolerance, found, epsilon)


def _is_single_precision(part: str, value: Value, case: Case, results: list[Array]) -> bool:
    """Smooth in double precision, but rough at the level of float32, and not because decimals were cut."""
    values = np.array(results)
    if not np.isfinite(values).all() or np.array_equal(np.round(values, 9), values):
        return False
    # Code may round only X, or only the weights, so both move along the line.
    factors = 1 + 1e-5 * np.arange(6)
    line = [value(replace(case.in_units(factor), w=case.w * factor)) for factor in factors]
    size = np.abs(values).max() + (np.abs(case.w).max() / case.step if part == "update" else 0)
    return bool(1e-10 < np.abs(np.diff(line, 3, axis=0)).max() / size < 1e-5)


def power_law(readings: list[Reading], index: int, tolerance: float) -> tuple[float, int] | None:
    """(c, k) if one share is c * n**k at every probe shape."""
    values, rows = np.array([r.shares[index] for r in readings]), np.array([r.rows for r in readings], float)
    if not values.any():
        return 0.0, 0
    if not values[0] * values[1] > 0:
        return None
    power = round(math.log(values[1] / values[0]) / math.log(rows[1] / rows[0]))
    constants = values / rows**power
    return (float(constants.mean()), power) if np.ptp(constants) <= tolerance * abs(constants[0]) else None


def tidy(value: float, tolerance: float) -> float:
    """The shortest decimal within the tolerance."""
    return next(
        short for digits in range(17) if abs((short := float(f"{value:.{digits}e}")) - value) <= tolerance * abs(value)
    )


def _convention(readings: list[Reading], tolerance: float) -> Convention | None:
    scale = power_law(readings, 0, tolerance)
    if scale is None or scale[0] <= 0 or scale[1] not in (0, -1) or max(r.misfit for r in readings) > tolerance:
        return None
    plain = Convention("mean" if scale[1] else "sum", tidy(scale[0], tolerance / 20))
    if not any(r.shares[1:].any() for r in readings):
        return plain
    # A ridge is known to the noise in the likelihood, which may be far larger than it is.
    noise = 30 * max(r.misfit for r in readings) + 1e-11
    blur = noise * (1 + max(abs(r.shares[0] * r.rows / (r.shares[1] or math.inf)) for r in readings))
    for per_weight in (False, True):
        scaled = [_times_penalised_weights(each) for each in readings] if per_weight else readings
        ridge, intercept = (power_law(scaled, index, max(blur, tolerance)) for index in (1, 2))
        if ridge is None or intercept is None or ridge[0] <= 0:
            continue
        if intercept[0] and (intercept[1] != ridge[1] or abs(intercept[0] / ridge[0] - 1) > max(blur, tolerance)):
            continue
        l2, power = tidy(ridge[0] / scale[0], blur / 10), ridge[1] - scale[1]
        return replace(plain, l2=l2, l2_power=power, penalize_intercept=bool(intercept[0]), per_weight=per_weight)
    return None


def _times_penalised_weights(reading: Reading) -> Reading:
    count = reading.columns if reading.shares[2] else reading.columns - 1
    return reading._replace(shares=reading.shares * [1, count, count])
