"""Infer the convention of a loss, a gradient, a Hessian or an update from its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes import formulas
from lrcheck.checks.conventions import Convention, class_weightings, tidy
from lrcheck.checks.probes import FEW_COLUMNS, FEW_ROWS, MORE_ROWS, USUAL_COLUMNS
from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective

# Tolerances multiply the sum of the absolute terms, which is what rounding errors are relative to.
DOUBLE, SINGLE = 1e-8, 2e-6
NEAR = 3e-3  # a misfit that a padded logarithm may explain
PROBE_SHAPES = ((FEW_ROWS, FEW_COLUMNS), (MORE_ROWS, FEW_COLUMNS), (MORE_ROWS, USUAL_COLUMNS))
RIDGE, L1 = -2, -4  # where a reading has each penalty's share on the slopes; that on the intercept follows
_SPARE_LOSSES = 3  # beyond the number of shares to be found
_SHORT_STEP = 2.0**-14  # which takes no probe's weight across the corner of L1

Value = Callable[[Case], Array]
Probes = Callable[[int, int, int], list[Case]]  # (rows, columns, count)


def truth(part: str, objective: Objective, w: Array) -> Array:
    if part in ("loss", "hess"):
        return objective.loss(w) if part == "loss" else objective.hessian(w)
    gradient: Array = objective.penalty.corners(len(w)) * np.sign(w) - objective.downhill(w)
    return gradient


def ridge_term(part: str, w: Array, mask: Array) -> Array:
    term: Array = mask @ w**2 / 2 if part == "loss" else np.diag(mask) if part == "hess" else mask * w
    return term


def l1_term(part: str, w: Array, mask: Array) -> Array:
    term: Array = mask @ np.abs(w) if part == "loss" else np.diag(0 * w) if part == "hess" else mask * np.sign(w)
    return term


def magnitude(part: str, case: Case, convention: Convention) -> Array:
    """A bound on the terms that the part sums, and on what a rounded logit does to them."""
    sizes, counts = np.abs(case.rows), convention.weighted(case).likelihood.row_weights
    reach = (sizes @ np.abs(case.w).reshape(case.sets, -1).T).max(1)
    rows = counts * (1 + reach * (1 if part == "loss" else case.curvatures))
    if part == "loss":
        terms = rows.sum()
    elif part == "hess":
        terms = np.tile((sizes.T * rows) @ sizes / 4, (case.sets, case.sets))
    else:
        terms = np.tile(rows @ sizes, case.sets)
    # The penalties were measured on the probes, and are only as sharp as they are.
    blur = 4 * max(case.total / FEW_ROWS, 1) ** max(convention.l2_power, convention.l1_power, 0)
    every = np.ones(len(case.w))
    terms = terms + (convention.strength(case.total, case.columns) + blur) * ridge_term(part, np.abs(case.w), every)
    if convention.l1:
        terms = terms + (convention.l1_strength(case.total, case.columns) + blur) * np.abs(l1_term(part, case.w, every))
    total: Array = convention.factor(case.total) * terms
    return total + np.abs(case.w) / case.step if part == "update" else total


class ShapeFit(NamedTuple):
    """A least-squares fit of results at one shape: terms, then the ridge on the slopes and on the intercept."""

    rows: int
    columns: int
    shares: Array
    misfit: float  # relative to the size of the results


def read(
    part: str, cases: Sequence[Case], results: Sequence[Array], terms: Callable[[Case], list[Array]], l1: bool = False
) -> ShapeFit:
    masks = (1.0 * cases[0].slopes, 1.0 * ~cases[0].slopes)
    penalties = (l1_term, ridge_term) if l1 else (ridge_term,)
    columns = [[*terms(case), *(term(part, case.w, mask) for term in penalties for mask in masks)] for case in cases]
    design = np.concatenate([np.reshape(each, (len(each), -1)).T for each in columns])
    target = np.ravel(results)
    if not (np.isfinite(design).all() and np.isfinite(target).all() and target.any()):
        return ShapeFit(cases[0].n, cases[0].columns, np.zeros(design.shape[1]), math.inf)
    shares = np.linalg.lstsq(design, target)[0]
    misfit = np.linalg.norm(design @ shares - target) / np.linalg.norm(target)
    noise = (30 * misfit + 1e-11) * np.linalg.norm(target)
    if misfit < 1e-4 and not (kept := np.abs(shares) * np.linalg.norm(design, axis=0) > noise).all():
        shares[~kept], shares[kept] = 0.0, np.linalg.lstsq(design[:, kept], target)[0]
    return ShapeFit(cases[0].n, cases[0].columns, shares, float(misfit))


def read_by_class(part: str, value: Value, probes: Probes) -> ShapeFit:
    """At one shape and one set of labels, where every convention is linear in each class's loss and the penalties."""
    first = probes(FEW_ROWS, USUAL_COLUMNS, 1)[0]
    each_alone = np.eye(first.class_count)
    cases = probes(FEW_ROWS, USUAL_COLUMNS, _count(part, first.class_count + 4))
    cases = [replace(case, labels=first.labels, step=_SHORT_STEP) for case in cases]

    def terms(case: Case) -> list[Array]:
        return [truth(part, case.with_class_factors(factors).likelihood, case.w) for factors in each_alone]

    return read(part, cases, [value(case) for case in cases], terms, l1=True)


def _count(part: str, shares: int) -> int:
    """How many probes it takes."""
    return shares + _SPARE_LOSSES if part == "loss" else max(4, shares // 2)


@dataclass(frozen=True, eq=False)
class Computed:
    """What one part computes. If it is no logistic regression, `convention` is only the nearest plain one."""

    part: str
    convention: Convention
    lawful: bool
    tolerance: float
    readings: list[ShapeFit]
    epsilon: float = 0.0  # a small number inside the logarithms, which shows at large logits

    def expected(self, case: Case, convention: Convention | None = None, exact: bool = False) -> Array:
        convention = convention or self.convention
        value = truth(self.part, convention.objective(case), case.w)
        if self.epsilon and not exact:
            weighted = convention.weighted(case)
            value = value + _likelihood(self.part, weighted, self.epsilon) - _likelihood(self.part, weighted, 0.0)
        return convention.factor(case.total) * value

    def allowance(self, case: Case) -> Array:
        # Single precision loses more digits on long sums.
        growth = 1 + case.n / 300 if self.tolerance == SINGLE else 1
        return self.tolerance * growth * magnitude(self.part, case, self.convention) + self._at_corners(case)

    def _at_corners(self, case: Case) -> Array | float:
        """L1 has no one slope at zero, nor for a step across it."""
        if not self.convention.l1 or self.part in ("loss", "hess"):
            return 0.0
        end = case.w - case.step * self.expected(case) if self.part == "update" else case.w
        corners = self.convention.factor(case.total) * self.convention.penalty(case).corners(len(case.w))
        return np.where(case.w * end > 0, 0.0, 2 * corners)


def infer(part: str, value: Value, probes: Probes) -> Computed:
    """The plain or ridge convention that fits, and failing that one with L1 or class weights."""
    groups = [probes(rows, columns, _count(part, 4)) for rows, columns in PROBE_SHAPES]
    results = [[value(case) for case in cases] for cases in groups]
    tolerance = SINGLE if _is_single_precision(part, value, groups[0][0], results[0]) else DOUBLE
    readings, epsilon = _readings(part, groups, results, Convention(), l1=False)
    if convention := _convention(readings, 10 * tolerance, Convention()):
        return Computed(part, convention, True, tolerance, readings, epsilon)
    if richer := next(_with_l1_or_class_weights(part, value, probes, tolerance), None):
        return richer
    sizes = np.abs(np.array(results[2]) / [truth(part, case.likelihood, case.w) for case in groups[2]])
    return Computed(part, Convention("mean" if np.median(sizes) < 0.3 else "sum"), False, tolerance, readings, epsilon)


def _with_l1_or_class_weights(part: str, value: Value, probes: Probes, tolerance: float) -> Iterator[Computed]:
    by_class = read_by_class(part, value, probes)
    shares = by_class.shares[:L1]
    if by_class.misfit > NEAR or (shares <= 0).any():
        return
    ratios = tuple(tidy(share / shares[0], 300 * by_class.misfit + 1e-9) for share in shares)
    groups = [probes(rows, columns, _count(part, 5)) for rows, columns in PROBE_SHAPES]
    groups = [[replace(case, step=_SHORT_STEP) for case in cases] for cases in groups]
    results = [[value(case) for case in cases] for cases in groups]
    for weighting in class_weightings(ratios) if np.ptp(ratios) else [Convention()]:
        readings, epsilon = _readings(part, groups, results, weighting, l1=True)
        if convention := _convention(readings, 10 * tolerance, weighting):
            yield Computed(part, convention, True, tolerance, readings, epsilon)


def _likelihood(part: str, case: Case, epsilon: float) -> Array:
    padded = formulas.padded(epsilon, case.classes).value(part, case) if epsilon else None
    return truth(part, case.likelihood, case.w) if padded is None else padded


def _readings(
    part: str, groups: list[list[Case]], results: list[list[Array]], weighting: Convention, l1: bool
) -> tuple[list[ShapeFit], float]:
    """One for each shape; and the number with which the logarithms are padded, if that explains far more."""

    def reading(index: int, epsilon: float) -> ShapeFit:
        def terms(case: Case) -> list[Array]:
            return [_likelihood(part, weighting.weighted(case), epsilon)]

        return read(part, groups[index], results[index], terms, l1)

    epsilon, misfit = 0.0, reading(0, 0.0).misfit
    if 1e-10 < misfit < 0.1 and part != "hess":
        least, guess = min((reading(0, 10.0**-k).misfit, 10.0**-k) for k in range(2, 11))
        epsilon = guess if least < misfit / 30 else 0.0
    return [reading(index, epsilon) for index in range(len(groups))], epsilon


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


def power_law(rows: Sequence[float], values: Sequence[float], tolerance: float) -> tuple[float, int] | None:
    """(c, k) if the values are c * rows**k."""
    if not any(values):
        return 0.0, 0
    if not values[0] * values[1] > 0:
        return None
    power = round(math.log(values[1] / values[0]) / math.log(rows[1] / rows[0]))
    constants = np.array(values) / np.array(rows, float) ** power
    return (float(constants.mean()), power) if np.ptp(constants) <= tolerance * abs(constants[0]) else None


def scale_law(readings: list[ShapeFit], tolerance: float) -> tuple[float, int] | None:
    """The factor on the summed loss, if it is a constant or one over the number of rows."""
    law = power_law([each.rows for each in readings], [each.shares[0] for each in readings], tolerance)
    return law if law and law[1] in (0, -1) else None


def _convention(readings: list[ShapeFit], tolerance: float, weighting: Convention) -> Convention | None:
    scale = scale_law(readings, tolerance)
    if scale is None or scale[0] <= 0 or max(each.misfit for each in readings) > tolerance:
        return None
    plain = replace(weighting, reduction="mean" if scale[1] else "sum", scale=tidy(scale[0], tolerance / 20))
    has_l1 = len(readings[0].shares) > -L1
    for per_weight in (False, True):
        ridge = _penalty(readings, RIDGE, per_weight, tolerance)
        l1 = _penalty(readings, L1, per_weight, tolerance) if has_l1 else _NO_PENALTY
        if ridge and l1:
            with_ridge = replace(plain, l2=ridge.strength, l2_power=ridge.power, penalize_intercept=ridge.on_intercept)
            with_both = replace(with_ridge, l1=l1.strength, l1_power=l1.power, l1_on_intercept=l1.on_intercept)
            return replace(with_both, per_weight=per_weight)
    return None


class _Penalty(NamedTuple):
    strength: float
    power: int
    on_intercept: bool


_NO_PENALTY = _Penalty(0.0, 0, False)


def _penalty(readings: list[ShapeFit], index: int, per_weight: bool, tolerance: float) -> _Penalty | None:
    """None if its shares follow no convention."""
    shares = np.array([each.shares[[index, index + 1]] / each.shares[0] for each in readings])
    if not shares.any():
        return _NO_PENALTY
    # A penalty is known to the noise in the likelihood, which may be far larger than it is.
    rows, noise = [each.rows for each in readings], 30 * max(each.misfit for each in readings) + 1e-11
    blur = noise * (1 + max(abs(count / (share or math.inf)) for count, share in zip(rows, shares[:, 0])))
    on_intercept = bool(shares[:, 1].any())
    if on_intercept and not np.allclose(shares[:, 1], shares[:, 0], rtol=max(blur, tolerance), atol=0):
        return None
    counts = [(each.columns if on_intercept else each.columns - 1) if per_weight else 1 for each in readings]
    law = power_law(rows, list(shares[:, 0] * counts), max(blur, tolerance))
    return _Penalty(tidy(law[0], blur / 10), law[1], on_intercept) if law and law[0] > 0 else None
