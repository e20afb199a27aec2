"""Why a loss, gradient, Hessian or update is no logistic regression even on ordinary input.

Each explanation is fitted to the user's results at fixed probes, and is offered only if it reproduces them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.formulas import PENALTIES, formulas_for, sigmoid
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.computed import read, ridge_term, scale_law, truth
from lrcheck.checks.parts import Derivative
from lrcheck.checks.probes import FEW_ROWS
from lrcheck.model.arrays import Array
from lrcheck.results import listing

Term = Callable[[Case], Any]

COLUMNS, PROBES = 4, 14
_DIVISORS: dict[str, Callable[[int, int], float]] = {
    "divided by the number of columns, not of rows": lambda n, d: d,
    "divided by the number of features, not of rows": lambda n, d: d - 1,
    "divided by the number of cells of X, not of rows": lambda n, d: n * d,
    "divided by n - 1": lambda n, d: n - 1,
    "divided by n + 1": lambda n, d: n + 1,
    "divided by n twice": lambda n, d: n**2,
    "divided by the square root of n": lambda n, d: n**0.5,
    "multiplied by n, as broadcasting to n x n does": lambda n, d: 1 / n,
    "multiplied by the number of columns": lambda n, d: 1 / d,
}


class Inquiry:
    def __init__(self, part: Derivative) -> None:
        self.value, self.model, self.part = part.value, part.computed, part.kind
        self.columns = part.columns or COLUMNS
        self.classes, self.cases = part.classes, part.probes(FEW_ROWS, COLUMNS, PROBES)
        self.results = np.array([self.value(case) for case in self.cases])
        self.truths = np.array([self.truth(case) for case in self.cases])
        self.close = 100 * max(self.model.tolerance, 3e-8)

    def explain(self) -> Cause | None:
        experiments = [self.wrong_constants, self.wrong_formula]
        if np.isfinite(self.results).all():
            experiments = [self.altered_result, self.ignored_argument, *experiments]
            experiments += [] if self.classes else [self.extra_term, self.wrong_entries]
        return next(filter(None, (experiment() for experiment in experiments)), None)

    def truth(self, case: Case) -> Array:
        return truth(self.part, case.likelihood, case.w)

    def fit(self, *terms: Term) -> Array | None:
        """The terms' shares, if with a ridge they reproduce the results."""
        reading = read(self.part, self.cases, list(self.results), lambda case: [term(case) for term in terms])
        return reading.shares if reading.misfit < self.close and reading.shares[:-2].any() else None

    def altered_result(self) -> Cause | None:
        values = self.results
        if self.part != "loss" and (np.abs(values) == 1).all():
            return cause("normalized.sign")
        returned = [c.w - c.step * value for c, value in zip(self.cases, values)] if self.part == "update" else values
        digits = next((k for k in range(9) if np.abs(np.round(returned, k) - returned).max() < 1e-14), None)
        if digits is not None and not np.corrcoef(values.ravel(), self.truths.ravel())[0, 1] < 0.3 and values.any():
            return cause("truncation.decimals", digits=digits) if digits else cause("truncation.integers")
        if digits == 0 and not values.any() and self.value(self.cases[0].in_units(1e3)).any():
            return cause("truncation.integers")
        lengths = np.linalg.norm(values.reshape(len(values), -1), axis=1)
        normalized = self.part != "loss" and np.ptp(lengths) < 1e-5 * lengths.max() and np.ptp(values, axis=0).any()
        return cause("normalized.length", length=lengths[0]) if normalized else None

    def ignored_argument(self) -> Cause | None:
        one, other = self.cases[:2]
        changes = {"X": replace(one, rows=other.rows)} | ({} if self.part == "hess" else {"w": replace(one, w=other.w)})
        for name, changed in changes.items():
            if np.array_equal(self.value(changed), self.results[0]):
                return cause("stale-state.ignores", name=name)
        return None

    def wrong_constants(self) -> Cause | None:
        """The terms are right, but their factors are no convention."""
        readings = self.model.readings
        if max(reading.misfit for reading in readings) > self.close or not readings[0].shares[0]:
            return None
        if readings[0].shares[0] < 0:
            return cause(f"sign.{self.part if self.part in ('loss', 'update') else 'derivative'}")
        if scale_law(readings, self.close) is None:
            for law, divisor in _DIVISORS.items():
                if (
                    np.ptp(constants := [r.shares[0] * divisor(r.rows, r.columns) for r in readings])
                    < 1e-4 * constants[0]
                ):
                    return cause("scale.shape", law=law)
            factors = listing(f"{r.shares[0]:.5g} on {r.rows} x {r.columns}" for r in readings)
            return cause("scale.shape", law=f"times a factor that changes with the shape of X: {factors}")
        weights, intercept = readings[0].shares[1:] / readings[0].shares[0]
        if weights < 0:
            return cause("ridge.subtracted", l2=weights)
        if intercept and abs(intercept - weights) > self.close * abs(intercept):
            return cause("ridge.uneven", strengths=f"{intercept:.4g} on the intercept and {weights:.4g} on the others")
        strengths = listing(f"{r.shares[1] / r.shares[0]:.4g} on {r.rows} x {r.columns}" for r in readings)
        return cause("ridge.shape", strengths=strengths)

    def wrong_formula(self) -> Cause | None:
        backwards = None  # a formula that fits only with its sign reversed yields to one that fits as it is
        for formula in formulas_for(self.classes):
            term = partial(formula.value, self.part)
            if term(self.cases[0]) is not None and (shares := self.fit(term)) is not None:
                if shares[0] > 0:
                    return formula.cause
                backwards = backwards or formula.cause
        if backwards:
            return backwards
        if self.part != "hess" or self.classes:
            return None
        outer = self.fit(lambda c: np.outer(sigmoid(c.X @ c.w) @ c.X, sigmoid(-c.X @ c.w) @ c.X))
        return None if outer is None else cause("broadcasting.outer")

    def extra_term(self) -> Cause | None:
        """The truth plus one more term."""
        terms: list[tuple[str, str, Term]] = [
            ("ridge.everywhere" if self.part == "hess" else "offset.constant", "", lambda c: 0 * self.truths[0] + 1),
            ("row-weights.classes", "", lambda c: truth(self.part, c.likelihood.take(c.y == 1), c.w)),
        ]
        if self.part == "hess":
            terms.append(("ridge.times_w", "", lambda c: np.diag(c.w)))
        else:
            terms.append(
                ("label-coding.smoothed", "", lambda c: self.truth(replace(c, labels=1 - c.y)) - self.truth(c))
            )
            for mask in (np.arange(self.columns) > 0, np.ones(self.columns)):
                for name, forms in PENALTIES.items():
                    key = "other-penalty.l1" if forms[1] is np.sign else "other-penalty.term"
                    terms.append((key, name, partial(_penalty, forms[self.part != "loss"], mask)))
        for key, name, term in terms:
            if (shares := self.fit(self.truth, term)) is not None and shares[:2].all():
                share = shares[1] / shares[0]
                key = "ridge.l1_subtracted" if key == "other-penalty.l1" and share < 0 else key
                return cause(key, name=name, size=shares[1], share=share, weight=1 + share)
        return None

    def wrong_entries(self) -> Cause | None:
        """Fit each entry of the result, or for a loss each weight's ridge, on its own."""
        if self.part == "loss":
            own_ridges = [partial(_ridge_on, index) for index in range(2, self.columns)]
            if self.columns > COLUMNS or (shares := self.fit(self.truth, *own_ridges)) is None:
                return None
            return _uneven_ridge(np.r_[shares[-1], shares[-2], shares[-2] + shares[1:-2]])
        ridges = np.array([ridge_term(self.part, c.w, np.ones(self.columns)) for c in self.cases])
        values, truths, ridges = (array.reshape(len(array), -1).T for array in (self.results, self.truths, ridges))
        fits = []
        for entry, target in enumerate(values):
            for source in sorted(range(len(truths)), key=lambda other: other != entry):
                shares = np.linalg.lstsq(design := np.c_[truths[source], ridges[source]], target)[0]
                if np.abs(design @ shares - target).max() <= self.close * np.abs(values).max() / 10:
                    fits.append((source, *shares))
                    break
            else:
                return None
        sources, scales, strengths = np.array(fits).T
        if (sources != np.arange(len(sources))).any():
            return cause("wrong-entries.order", order=sources.astype(int).tolist())
        scales /= np.median(scales[np.abs(scales) >= self.close * np.abs(scales).max()])
        odd = np.flatnonzero(np.abs(scales - 1) > self.close).tolist()
        if not odd:
            return _uneven_ridge(strengths[:: self.columns + 1 if self.part == "hess" else 1])
        if self.part == "hess":
            triangle = math.comb(self.columns, 2)
            if np.abs(scales[odd]).max() < self.close and len(odd) in (triangle, 2 * triangle) and 0 not in odd:
                return cause("wrong-hessian.triangle" if len(odd) == triangle else "wrong-hessian.diagonal")
            return cause(
                "wrong-hessian.entries",
                factors=listing(f"{_ratio(scales[j])} at {divmod(j, self.columns)}" for j in odd),
            )
        if odd == [0]:
            return cause("intercept.factor", factor=_ratio(scales[0]))
        return cause(
            "wrong-entries.factors",
            factors=listing(f"{_ratio(scales[j])} for {weight_name(j, self.columns)}" for j in odd),
        )


def _penalty(form: Callable[[Array], Any], mask: Array, case: Case) -> Any:
    return form(case.w * mask)


def _ratio(value: float) -> str:
    names = {"0": 0, "n": FEW_ROWS, "1/n": 1 / FEW_ROWS}
    return next((name for name, known in names.items() if math.isclose(value, known, abs_tol=1e-5)), f"{value:.6g}")


def _uneven_ridge(strengths: Array) -> Cause | None:
    if np.ptp(strengths[1:]) <= 1e-4 * np.abs(strengths).max() + 1e-9:
        return None
    each = (f"{round(value, 9) + 0:.4g} on {weight_name(j, len(strengths))}" for j, value in enumerate(strengths))
    return cause("ridge.uneven", strengths=listing(each))


def _ridge_on(index: int, case: Case) -> Any:
    return case.w[index] ** 2 / 2


def weight_name(index: int, columns: int) -> str:
    return {0: "the intercept", columns - 1: "the last weight"}.get(index, f"weight {index}")
