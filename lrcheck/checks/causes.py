"""Why a loss, gradient, Hessian or update gives wrong numbers.

Each explanation is an experiment on the user's code, and is offered only if it fits the numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lrcheck.checks.cases import Case, extremes, probes, spread_over
from lrcheck.checks.conventions import Convention, Model, Reading, power_law, read, ridge_term, truth
from lrcheck.checks.formulas import FORMULAS, Cause, sigmoid
from lrcheck.checks.subject import Misbehaviour, Subject
from lrcheck.objective import Array
from lrcheck.results import listing

STABLE_FIX = {
    "loss": "Compute it from the logits: np.logaddexp(0, z) - y * z.",
    "grad": "Use X'(p - y) with p = scipy.special.expit(z), and do not clip.",
    "hess": "Use p = scipy.special.expit(z), and do not clip.",
}
UNEXPLAINED = Cause(
    "unexplained",
    "is wrong, and no known cause fits the numbers (unexplained)",
    "Start from the counterexample.",
)


class Inquiry:
    def __init__(self, subject: Subject, model: Model, passes: Callable[[Case], bool]) -> None:
        self.subject, self.model, self.part, self.passes = subject, model, model.part, passes
        self.cases = probes(7, 4, 14)
        self.results = [self.value(case) for case in self.cases]
        self.close = 100 * max(model.tolerance, 3e-8)

    def value(self, case: Case) -> Array:
        return self.subject.value(self.part, case)

    def truth(self, case: Case) -> Array:
        return truth(self.part, case.likelihood, case.w)

    def fit(self, terms: Callable[[Case], list[Any]]) -> Array | None:
        """The terms' shares, if with a ridge they reproduce the results."""
        reading = read(self.part, self.cases, self.results, terms)
        return reading.shares if reading.misfit < self.close and reading.shares[:-2].any() else None

    def explain(self, failures: list[Case]) -> Cause:
        """`failures` holds the counterexample, shrunk and as first found."""
        general = [self.ignored_argument, self.altered_result, self.wrong_constants, self.wrong_formula, self.extra_term,
                   self.wrong_entries]  # fmt: skip
        experiments: list[Callable[[], Cause | None]] = [] if self.model.lawful else list(general)
        for case in failures if self.model.lawful else self.cases[:1]:
            experiments += [lambda case=case: self.uneven_rows(case), lambda case=case: self.clipped(case)]  # type: ignore[misc]
        for experiment in [
            *experiments,
            lambda: self.trigger(failures[0]),
            lambda: self.trigger(failures[-1]),
            self.small_error,
        ]:
            with suppress(Misbehaviour):
                if cause := experiment():
                    return cause
        return UNEXPLAINED

    def ignored_argument(self) -> Cause | None:
        one, other = self.cases[:2]
        if not np.isfinite(self.results).all():
            return None
        for name, changed in [("w", replace(one, w=other.w)), ("X", replace(one, rows=other.rows))]:
            if (
                np.array_equal(self.value(changed), self.results[0])
                and (self.part != "hess" or name == "X")
                and not self.is_rounded()
            ):
                return Cause(
                    "stale-state",
                    f"does not depend on its argument {name}",
                    "Use the arguments, not a global or a value kept from an earlier call.",
                )
        return None

    def is_rounded(self) -> int | None:
        values = np.array(
            [(c.w - c.step * r) if self.part == "update" else r for c, r in zip(self.cases, self.results)]
        )
        digits = (
            k + 1 for k in range(9) if np.abs(np.round(values, k) - values).max() < 1e-14 and np.ptp(values)
        )
        return next(digits, None)

    def altered_result(self) -> Cause | None:
        if not np.isfinite(self.results).all():
            return None
        values, truths = np.array(self.results), np.array([self.truth(case) for case in self.cases])
        if self.part != "loss" and np.array_equal(np.abs(np.sign(values)), np.abs(values)) and values.all():
            return Cause("normalized", "keeps only the sign of each entry", "Return the gradient itself.")
        if (digits := self.is_rounded()) and np.corrcoef(values.ravel(), truths.ravel())[0, 1] > 0.3:
            what = "truncated or rounded to integers" if digits == 1 else f"rounded to {digits - 1} decimals"
            return Cause(
                "truncation",
                f"is {what}",
                "Keep it as floats: look for round(), astype(int) or an integer array.",
            )
        if (
            self.part != "loss"
            and np.ptp(norms := np.linalg.norm(values.reshape(len(values), -1), axis=1)) < 1e-5 * norms.max()
        ):
            return Cause("normalized", f"is rescaled to length {norms[0]:.4g}", "Return the gradient itself.")
        return None

    def wrong_constants(self) -> Cause | None:
        """The terms are right, but their factors are no convention."""
        readings = self.model.readings
        if max(reading.misfit for reading in readings) > self.close or not readings[0].shares[0]:
            return None
        scale = power_law(readings, 0, self.close)
        if readings[0].shares[0] < 0:
            what = {"loss": "is the log-likelihood, not its negative", "update": "moves uphill"}.get(
                self.part, "is the negative of the true one"
            )
            return Cause(
                "sign",
                f"has the wrong sign: it {what}",
                "Negate it: the loss is minus the log-likelihood, its gradient X'(p - y).",
            )
        if scale is None or scale[1] not in (0, -1):
            return Cause(
                "scale",
                f"is the true sum {_scale_law(readings)}",
                "Divide by the number of rows, len(y), or by nothing.",
            )
        weights, intercept = readings[0].shares[1:] / readings[0].shares[0]
        if weights < 0:
            return Cause(
                "ridge",
                f"subtracts its ridge term (l2={weights:.4g}), which rewards large weights",
                "Add the ridge term.",
            )
        if intercept and abs(intercept - weights) > self.close * abs(intercept):
            return Cause(
                "ridge",
                f"has a ridge of {intercept:.4g} on the intercept and {weights:.4g} on the other weights",
                "Give the intercept the same ridge, or none.",
            )
        strengths = listing(f"{r.shares[1] / r.shares[0]:.4g} on {r.rows} x {r.columns}" for r in readings)
        return Cause(
            "ridge",
            f"has a ridge whose strength changes with the shape of X ({strengths})",
            "Use a fixed strength, or one per row.",
        )

    def wrong_formula(self) -> Cause | None:
        for formula in sorted(
            FORMULAS, key=lambda f: self.part == "hess" and f.cause.code != "wrong-hessian"
        ):
            if (
                formula.value(self.part, self.cases[0]) is not None
                and self.fit(lambda case: [formula.value(self.part, case)]) is not None
            ):  # noqa: B023
                return formula.cause
        if (
            self.part == "hess"
            and self.fit(lambda c: [np.outer(sigmoid(c.X @ c.w) @ c.X, sigmoid(-c.X @ c.w) @ c.X)])
            is not None
        ):
            return Cause(
                "broadcasting",
                "weights the rows by the outer product of p and 1 - p, not its diagonal",
                "Use X' diag(p (1 - p)) X.",
            )
        return None

    def extra_term(self) -> Cause | None:
        for term, cause in self._extra_terms():
            if (
                (shares := self.fit(lambda case: [self.truth(case), term(case)])) is not None
                and shares[0]
                and shares[1]
            ):  # noqa: B023
                return cause._replace(
                    says=cause.says.format(
                        share=shares[1] / shares[0], size=shares[1], weight=1 + shares[1] / shares[0]
                    )
                )
        return None

    def _extra_terms(self) -> Iterator[tuple[Callable[[Case], Any], Cause]]:
        part, ridge_fix = self.part, "A ridge is l2/2 * w @ w, with gradient l2 * w and Hessian l2 * I."

        def subset(case: Case) -> Array:
            return truth(part, case.likelihood.take(case.y == 1), case.w)

        def flipped(case: Case) -> Array:
            return self.truth(replace(case, labels=1 - case.y)) - self.truth(case)

        if part == "hess":
            yield (
                lambda c: np.ones((4, 4)),
                Cause("ridge", "adds {size:.4g} to every entry, not only to the diagonal", ridge_fix),
            )
            yield lambda c: np.diag(c.w), Cause("ridge", "adds {size:.4g} * w to its diagonal", ridge_fix)
        else:
            yield (
                lambda c: 0 * self.truth(c) + 1,
                Cause("offset", "is off by the constant {size:.4g}", "Remove the constant term."),
            )
            yield (
                flipped,
                Cause("label-coding", "smooths the labels by {share:.3g}", "Use the labels as they are."),
            )
        for mask in (np.r_[0.0, np.ones(3)], np.ones(4)) if part != "hess" else ():
            others: dict[str, Callable[[Array], Any]] = {
                "an L1 penalty": (lambda w: np.abs(w).sum()) if part == "loss" else np.sign,
                "the norm of w, not its square": np.linalg.norm
                if part == "loss"
                else lambda w: w / np.linalg.norm(w),
                "the sum of the weights": np.sum if part == "loss" else lambda w, mask=mask: mask * w.sum(),  # type: ignore[misc]
                "the square of the sum of the weights" if part == "loss" else "w^2": (lambda w: w.sum() ** 2)
                if part == "loss"
                else np.square,
                "|w|": np.abs if part != "loss" else np.sum,
            }
            for name, penalty in others.items():
                yield (
                    lambda c, f=penalty, m=mask: f(m * c.w),
                    Cause("other-penalty", f"adds {{share:.4g}} times {name}, which is no ridge", ridge_fix),
                )  # type: ignore[misc]
        yield (
            subset,
            Cause(
                "row-weights",
                "weights the rows of class 1 by {weight:.4g} against those of class 0",
                "Weight all rows equally.",
            ),
        )

    def wrong_entries(self) -> Cause | None:
        """Fit each entry of the result, or for a loss each weight's ridge, on its own."""
        names = ["the intercept", "weight 1", "weight 2", "the last weight"]
        if self.part == "loss":
            shares = self.fit(
                lambda c: [self.truth(c), *(ridge_term("loss", c.w, mask) for mask in np.eye(4)[2:])]
            )
            return (
                None
                if shares is None
                else _uneven_ridge(np.r_[shares[-1], shares[-2], shares[-2] + shares[1:3]], names)
            )
        values, truths = (
            np.reshape(self.results, (14, -1)),
            np.reshape([self.truth(c) for c in self.cases], (14, -1)),
        )
        ridges = np.reshape([ridge_term(self.part, c.w, np.ones(4)) for c in self.cases], (14, -1))
        if not np.isfinite(values).all():
            return None
        fits = []
        for entry, target in enumerate(values.T):
            for source in sorted(range(truths.shape[1]), key=lambda other: other != entry):
                design = np.c_[truths[:, source], ridges[:, source]]
                shares = np.linalg.lstsq(design, target)[0]
                if np.abs(design @ shares - target).max() <= self.close * np.abs(values).max() / 10:
                    fits.append((source, *shares))
                    break
        labels = names if self.part != "hess" else [f"({i}, {j})" for i in range(4) for j in range(4)]
        if len(fits) < len(labels):
            return None
        sources, scales, strengths = np.array(fits).T
        usual = np.median(scales[np.abs(scales) > self.close * np.abs(scales).max()]) if scales.any() else 1.0
        odd = np.flatnonzero(np.abs(scales / usual - 1) > self.close)
        fix = "Compute every entry by the same formula."
        if (sources != np.arange(len(sources))).any():
            order = sources.astype(int).tolist()
            return Cause(
                "wrong-entries",
                f"returns its entries in the order {order}",
                "Return them in the order of w, or say where the intercept is with intercept=.",
            )
        if not len(odd):
            return _uneven_ridge(strengths[:: 5 if self.part == "hess" else 1], names)
        if self.part == "hess" and np.abs(scales[odd] / usual).max() < self.close:
            what = (
                "keeps only its diagonal"
                if len(odd) == 12
                else "fills only one triangle"
                if len(odd) == 6 and 0 not in odd
                else ""
            )
            return Cause(
                "wrong-hessian",
                what or f"leaves the entries {listing(labels[j] for j in odd)} at zero",
                "Use X' diag(p (1 - p)) X.",
            )
        factors = listing(f"{_ratio(scales[j] / usual, 7)} for {labels[j]}" for j in odd)
        return Cause(
            "wrong-hessian"
            if self.part == "hess"
            else "intercept"
            if odd.tolist() == [0]
            else "wrong-entries",
            f"multiplies single entries by a factor: {factors}",
            fix,
        )

    def uneven_rows(self, case: Case) -> Cause | None:
        """Change one row at a time, and see how much the result cares."""
        case, generator = case.expanded(), np.random.default_rng(0)
        if not 1 < case.n <= 20_000 or not np.isfinite(before := self.value(case)).all():
            return None
        tried = (
            np.arange(case.n)
            if case.n <= 300
            else np.unique(np.r_[:4, np.linspace(0, case.n - 1, 60).astype(int), -3:0] % case.n)
        )
        influence = np.zeros((2, len(tried)))
        for attempt, index in np.ndindex(influence.shape):
            rows, labels, row = case.rows.copy(), case.y.copy(), tried[index]
            rows[row, 1:], labels[row] = generator.normal(size=len(case.w) - 1), 1 - labels[row]
            change = self.value(replace(case, rows=rows, labels=labels)) - before
            new, old = (
                self.truth(Case(X[[row]], y[[row]], case.w)) for X, y in [(rows, labels), (case.rows, case.y)]
            )
            influence[attempt, index] = np.sum(change * (new - old)) / np.sum((new - old) ** 2)
        shares = influence[0] / np.abs(influence[0]).max()
        if (
            not np.allclose(influence[1] / np.abs(influence[0]).max(), shares, atol=1e-3)
            or np.ptp(shares) < 1e-3
        ):
            return None
        if len(ignored := tried[np.abs(shares) < 1e-6]):
            last = np.array_equal(ignored, tried[-len(ignored) :])
            which = (
                "the last row"
                if last and len(ignored) == 1
                else f"the rows from {ignored[0]} on"
                if last
                else f"row{'s' * (len(ignored) > 1)} {listing(ignored, 6)}"
            )
            return Cause(
                "rows-left-out",
                f"ignores {which} (of {case.n}, counting from 0)",
                "Check slices, loop bounds and the last, partial batch.",
            )
        odd = np.abs(shares / np.median(shares) - 1) > 1e-3
        says = f"weights the rows unequally: row {tried[odd][0]} of {case.n} counts {shares[odd][0] / np.median(shares):.4g} times as much as most"
        return Cause("row-weights", says, "Count each row once; a mean of batch means does not.")

    def clipped(self, case: Case) -> Cause | None:
        """A result that stays the same size when the true one grows."""
        if self.part == "loss":
            return None
        one, other = (
            self.value(
                replace(c, rows=c.rows * np.r_[1, np.full(3, size)], w=c.w / np.r_[1, np.full(3, size)])
            )
            for c, size in zip(self.cases, (1e6, 1e7))
        )
        for name, size in [("entries", lambda v: np.abs(v).max()), ("length", np.linalg.norm)]:
            if math.isclose(limit := size(one), size(other), rel_tol=1e-5) and np.isfinite(limit) and limit:
                return Cause("clipping", f"has its {name} clipped at {limit:.4g}", "Do not clip the result.")
        return None

    def trigger(self, case: Case) -> Cause | None:
        """Find the one feature of the counterexample without which it passes."""
        if not self.model.lawful:
            return None
        rows, columns = case.X.shape
        mild = probes(rows if rows <= 50 else 7, columns, 1)[0]
        if not self.passes(mild if rows <= 50 else spread_over(mild, rows)):
            if rows == 1:
                return Cause(
                    "shape-dependent",
                    "is wrong only when X has one row",
                    "Look for squeeze(), or a division by n - 1.",
                )
            if rows <= columns and self.passes(probes(columns + 1, columns, 1)[0]):
                what = "is square" if rows == columns else "has more columns than rows"
                return Cause(
                    "shape-dependent",
                    f"is wrong when X {what}",
                    "Do not guess the orientation of X from its shape; look for a missing or extra transpose.",
                )
            what = (
                f"{rows} rows"
                if not self.passes(spread_over(probes(min(rows, 7), 3, 1)[0], rows))
                else f"{columns} columns"
            )
            return Cause(
                "shape-dependent",
                f"is right on other shapes but wrong when X has {what}",
                "Look for batches, fixed sizes and branches on the shape.",
            )
        if not (case.X @ case.w).all() and self.passes(replace(case, w=case.w + 1e-3)):
            return Cause(
                "special-value",
                "is wrong only where a logit or w is exactly zero",
                "Check branches on z > 0 and z < 0, and the derivatives of abs() and max() at 0.",
            )
        if (
            np.ptp(case.y) == 0
            and rows > 1
            and self.passes(replace(case.expanded(), labels=np.r_[1 - case.y[0], case.y[1:]]))
        ):
            return Cause(
                "special-value",
                "is wrong only when all labels are the same",
                "Do not infer the classes from y.",
            )
        units = np.abs(case.rows).max(0) + ~case.rows.any(0)
        if self.passes(replace(case, rows=case.rows / units, w=case.w * units)):
            return Cause(
                "special-value",
                "is wrong only when features or weights are far from size 1",
                "Look for clipping, rescaling or fixed thresholds on X and w.",
            )
        return None

    def small_error(self) -> Cause | None:
        if (
            0 < (misfit := max(reading.misfit for reading in self.model.readings)) < 3e-3
            and not self.model.lawful
        ):
            says = f"is nearly right, but off by about {misfit:.0e} of its size, for a reason that is unexplained"
            return Cause(
                "unexplained",
                says,
                "Look for an approximation: a finite difference, a rounded constant, low precision.",
            )
        return None


def at_large_logits(subject: Subject, model: Model) -> Cause:
    """Raise one logit step by step, and watch how the result goes wrong."""
    part, fix = model.part, STABLE_FIX.get(model.part, STABLE_FIX["grad"])
    first_wrong = math.inf
    for size in (
        5,
        8,
        10,
        12,
        15,
        17,
        20,
        25,
        30,
        35,
        38,
        50,
        80,
        90,
        110,
        200,
        300,
        400,
        600,
        700,
        720,
        800,
        1e3,
        1e4,
        1e5,
    ):
        for case in extremes((size,)):
            try:
                value, outcome = subject.value(part, case), ""
            except Misbehaviour as problem:
                value, outcome = np.array(np.nan), problem.says
            if not np.isfinite(value).all():
                outcome = outcome or f"returns {'NaN' if np.isnan(value).any() else 'infinity'}"
                why = (
                    "the probability p rounds to 0 or 1, so log(1 - p) or a division by it fails"
                    if size < 80
                    else "exp overflows"
                )
                return Cause("overflow", f"{outcome} at a logit of {case.rows[0, 1]:g}, where {why}", fix)
            if (np.abs(value - model.expected(case, exact=True)) > 100 * model.allowance(case)).any():
                first_wrong = min(first_wrong, size)
    if first_wrong == math.inf:
        return Cause("overflow", "is wrong when several logits are large", fix)
    if part == "loss":
        pairs = zip(extremes((1e3,)), extremes((1e4,)))
        if all(
            subject.value(part, near) == subject.value(part, far)
            or np.allclose(subject.value(part, far), model.expected(far, exact=True), rtol=1e-4)
            for near, far in pairs
        ):
            how = (
                model.padding.cause.says if model.padding else "clips p or the logits, or pads the logarithm"
            )
            return Cause(
                "clipping",
                f"saturates from a logit of about {first_wrong:g} and then stops growing: it {how}",
                fix,
            )
    return Cause(
        "clipping",
        f"is right on small logits but wrong from a logit of about {first_wrong:g}, as from clipping, saturation or a faulty branch for large values",
        fix,
    )


def disagreement(part: str, own: Convention, anchor: str, theirs: Convention) -> Cause:
    """How two conventions that are each right differ. `anchor` names the part, or is "expected"."""
    expected, name = anchor == "expected", "the expected convention" if anchor == "expected" else anchor
    target = {
        ("grad", "loss"): "the derivative of loss",
        ("hess", "grad"): "the derivative of grad",
        ("hess", "loss"): "the second derivative of loss",
    }.get((part, anchor), "what is expected" if expected else f"what {anchor} implies")
    subject = "takes steps that are" if part == "update" else "is"
    ratio = own.scale / theirs.scale
    if own.reduction != theirs.reduction:
        sums = own.reduction == "sum"
        times = ("" if math.isclose(ratio, 1, rel_tol=1e-5) else f"{ratio:.6g} * ") + ("n" if sums else "1/n")
        how = f"{name} averages and {part} sums" if sums else f"{name} sums and {part} averages"
        cause = Cause(
            "sum-vs-mean",
            f"{subject} {times} times {target} (n = 7 and n = 12): {how}",
            f"{'Divide' if sums else 'Multiply'} {part} by len(y).",
        )
    elif not math.isclose(ratio, 1, rel_tol=1e-7) and (own.l2 == theirs.l2 == 0 or abs(ratio - 1) > 5e-6):
        hint = ", as if one used log base 2 or 10" * any(
            math.isclose(abs(math.log(ratio)), abs(math.log(math.log(base))), rel_tol=1e-4)
            for base in (2, 10)
        )
        cause = Cause(
            "scale",
            f"{subject} {ratio:.7g} times {target}{hint}",
            f"Divide {part} by {ratio:.7g}, or scale {name} to match.",
        )
    elif own.l2 and theirs.l2 and own.penalize_intercept != theirs.penalize_intercept:
        says = (
            f"penalises the intercept in its ridge, but {name} does not"
            if own.penalize_intercept
            else f"leaves the intercept out of its ridge, but {name} penalises it"
        )
        cause = Cause("ridge", says, "Treat the intercept the same way in both.")
    else:
        detail = ""
        if own.l2 and theirs.l2:
            same = own.l2_power == theirs.l2_power
            detail = (
                f" (a factor of {own.l2 / theirs.l2:.4g})"
                if same
                else " (only one of them divides the penalty by n)"
            )
        cause = Cause(
            "ridge",
            f"has {own.ridge_text()}, but {name} has {theirs.ridge_text()}{detail}",
            "Use one penalty: l2/2 * w @ w has gradient l2 * w and Hessian l2 * I.",
        )
    return cause._replace(code="unexpected-convention") if expected else cause


def _ratio(value: float, rows: int) -> str:
    return next(
        (
            name
            for name, known in [("0", 0), ("n", rows), ("1/n", 1 / rows)]
            if math.isclose(value, known, rel_tol=1e-4, abs_tol=1e-6)
        ),
        f"{value:.6g}",
    )


def _uneven_ridge(strengths: Array, names: list[str]) -> Cause | None:
    if np.ptp(strengths[1:]) <= 1e-4 * np.abs(strengths).max() + 1e-9:
        return None
    values = listing(
        f"{0 if abs(s) < 1e-6 * np.abs(strengths).max() else s:.4g} on {name}"
        for s, name in zip(strengths, names)
    )
    return Cause(
        "ridge",
        f"has an uneven ridge: {values}",
        "Leave out only the intercept, or say where it is with intercept=.",
    )


def _scale_law(readings: list[Reading]) -> str:
    laws: dict[str, Callable[[int, int], float]] = {
        "divided by the number of columns, not of rows": lambda n, d: 1 / d,
        "divided by the number of features, not of rows": lambda n, d: 1 / (d - 1),
        "divided by the number of cells of X, not of rows": lambda n, d: 1 / (n * d),
        "divided by n - 1": lambda n, d: 1 / (n - 1),
        "divided by n + 1": lambda n, d: 1 / (n + 1),
        "divided by n twice": lambda n, d: 1 / n**2,
        "divided by the square root of n": lambda n, d: n**-0.5,
        "multiplied by n, as broadcasting to n x n does": lambda n, d: n,
        "multiplied by the number of columns": lambda n, d: d,
    }
    for name, law in laws.items():
        if (
            np.ptp(constants := [r.shares[0] / law(r.rows, r.columns) for r in readings])
            < 1e-4 * constants[0]
        ):
            return name
    return "times a factor that changes with the shape of X: " + listing(
        f"{r.shares[0]:.5g} on {r.rows} x {r.columns}" for r in readings
    )
