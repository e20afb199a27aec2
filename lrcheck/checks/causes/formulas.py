"""What faulty code computes instead. Each formula is tried at any scale and with any ridge."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes import class_formulas
from lrcheck.checks.causes.class_formulas import ClassFormula
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.model.arrays import Array
from lrcheck.model.family import curvature, residual, row_loss
from lrcheck.usercode.classes import Classes

Rows = Callable[[Array, Array], Array]  # (logits, labels) -> one value for each row


class Formula(NamedTuple):
    cause: Cause
    loss: Rows | None = None
    grad: Rows | None = None  # the factor on each row of X; by default the derivative of `loss`
    hess: Rows | None = None
    view: Callable[[Case], tuple[Array, Array]] = lambda case: (case.X @ case.w, case.y)

    @property
    def slope(self) -> Rows | None:
        return self.grad or (self.loss and _derivative(self.loss))

    def value(self, part: str, case: Case) -> Array | None:
        (z, y), weights = self.view(case), case.row_weights
        if part == "loss":
            return None if self.loss is None else self.loss(z, y) @ weights
        if part != "hess":
            return None if self.slope is None else (self.slope(z, y) * weights) @ case.X
        bend = self.hess or (self.loss and _derivative(_derivative(self.loss)))
        return None if bend is None else (case.X.T * bend(z, y) * weights) @ case.X

    def stages(self, case: Case) -> dict[str, tuple[Array, Array]]:
        """The right and the wrong value of each step on the way."""
        z, (seen_z, seen_y) = case.X @ case.w, self.view(case)
        stages = {"logits": (z, seen_z)}
        if self.slope:
            slope = self.slope(seen_z, seen_y)
            stages["probabilities"], stages["residuals"] = (sigmoid(z), slope + seen_y), (sigmoid(z) - case.y, slope)
        if self.hess:
            stages["curvatures"] = (curvature(z), self.hess(seen_z, seen_y))
        if self.loss:
            stages["row losses"] = (_true(z, case.y), self.loss(seen_z, seen_y))
        return stages


AnyFormula = Formula | ClassFormula


def formulas_for(classes: Classes | None) -> Sequence[AnyFormula]:
    return class_formulas.FORMULAS if classes else FORMULAS


def gradient_of(formula: AnyFormula, classes: Classes | None) -> Callable[[Array, Array, Array], Array]:
    """As a function of the rows, the labels and the weights."""

    def gradient(A: Array, y: Array, w: Array) -> Array:
        value = formula.value("grad", Case(A, y, w, classes=classes))
        assert value is not None
        return value

    return gradient


def _derivative(rows: Rows) -> Rows:
    """By a five-point difference, which is good to about twelve digits."""
    h = 1e-3
    return lambda z, y: (8 * (rows(z + h, y) - rows(z - h, y)) - rows(z + 2 * h, y) + rows(z - 2 * h, y)) / (12 * h)


def sigmoid(z: Array) -> Array:
    return residual(-z)


def _entropy(p: Array, y: Array, epsilon: float = 0.0) -> Array:
    losses: Array = -y * np.log(p + epsilon) - (1 - y) * np.log(1 - p + epsilon)
    return losses


def _true(z: Array, y: Array) -> Array:
    losses: Array = y * row_loss(z) + (1 - y) * row_loss(-z)
    return losses


def _seeing(why: Cause, view: Callable[[Case], tuple[Array, Array]]) -> Formula:
    """The right formulas on the wrong logits or labels."""
    return Formula(why, _true, lambda z, y: sigmoid(z) - y, lambda z, y: curvature(z), view)


def _labels(why: Cause, change: Callable[[Array], Array]) -> Formula:
    return _seeing(why, lambda case: (case.X @ case.w, change(case.y)))


def _logits(why: Cause, logits: Callable[[Array, Array], Array]) -> Formula:
    return _seeing(why, lambda case: (logits(case.X, case.w), case.y))


def _clipped(bound: float) -> Formula:
    return _logits(cause("clipping.logits", bound=bound), lambda X, w: np.clip(X @ w, -bound, bound))


def _link(name: str, p: Callable[[Array], Array]) -> Formula:
    why = cause("wrong-link.link", name=name)
    return Formula(why, lambda z, y: _entropy(p(z), y), lambda z, y: p(z) - y, lambda z, y: p(z) * (1 - p(z)))


def padded(epsilon: float, classes: Classes | None = None) -> AnyFormula:
    if classes:
        return class_formulas.padded(epsilon)
    return Formula(UNEXPLAINED, lambda z, y: _entropy(sigmoid(z), y, epsilon))


HARD_LABELS = "a hard 0 or 1 prediction"
LINKS: dict[str, Callable[[Array], Array]] = {
    "1 / (1 + exp(z)), which lacks the minus sign": residual,
    "the bare logit z": lambda z: z,
    "the sigmoid applied twice": lambda z: sigmoid(sigmoid(z)),
    "tanh(z)": np.tanh,
    "sigmoid(2 z), or (1 + tanh(z)) / 2": lambda z: sigmoid(2 * z),
    "sigmoid(z / 2)": lambda z: sigmoid(z / 2),
    "sigmoid(|z|)": lambda z: sigmoid(np.abs(z)),
    "sigmoid(-|z|)": lambda z: sigmoid(-np.abs(z)),
    HARD_LABELS: lambda z: 1.0 * (z > 0),
    "exp(z)": np.exp,
    "1 / 1 + exp(-z), which lacks its brackets": lambda z: 1 + np.exp(-z),
    "1 / 1 + exp(z), which lacks its brackets": lambda z: 1 + np.exp(z),
    "1 / (1 - exp(-z))": lambda z: 1 / (1 - np.exp(-z)),
    "a softmax over the rows": lambda z: np.exp(z) / np.exp(z).sum(),
    "the normal distribution (probit)": lambda z: np.vectorize(math.erfc)(-z / 2**0.5) / 2,
}
SQUARED_ERROR = "the squared error (p - y)^2 (an extra factor p (1 - p) in the gradient)"
_LOSSES: dict[str, Rows] = {
    SQUARED_ERROR: lambda z, y: (sigmoid(z) - y) ** 2,
    "least squares on the logits": lambda z, y: (z - y) ** 2,
    "least squares on the margins": lambda z, y: (z - 2 * y + 1) ** 2,
    "the absolute error |p - y|": lambda z, y: np.abs(sigmoid(z) - y),
    "the hinge loss": lambda z, y: np.maximum(1 - (2 * y - 1) * z, 0),
    "the squared hinge loss": lambda z, y: np.maximum(1 - (2 * y - 1) * z, 0) ** 2,
    "the exponential loss": lambda z, y: np.exp((1 - 2 * y) * z),
    "the Poisson loss": lambda z, y: np.exp(z) - y * z,
    "the focal loss": lambda z, y: (sigmoid(z) - y) ** 2 * _true(z, y),
    "the term y log(p) alone, without (1 - y) log(1 - p)": lambda z, y: y * row_loss(z),
    "the term (1 - y) log(1 - p) alone, without y log(p)": lambda z, y: (1 - y) * row_loss(-z),
    "y log(p) - (1 - y) log(1 - p), with a wrong sign": lambda z, y: y * row_loss(z) - (1 - y) * row_loss(-z),
    "a sum in which only the term (1 - y) log(1 - p) is divided by n": lambda z, y: (
        _true(z, y) / np.where(y, 1, len(y))
    ),
    "a sum in which only the term y log(p) is divided by n": lambda z, y: _true(z, y) / np.where(y, len(y), 1),
    "a loss with 1 - log(p) for log(1 - p)": lambda z, y: y * row_loss(z) - (1 - y) * (1 + row_loss(z)),
    "log(1 + exp(z)) + y z, with the wrong sign on y z": lambda z, y: row_loss(-z) + y * z,
    "log(1 + exp(-z)) - y z, with the wrong sign on z": lambda z, y: row_loss(z) - y * z,
    "log(1 + exp(-|z|)) - y z, which lacks max(z, 0)": lambda z, y: row_loss(np.abs(z)) - y * z,
}
_RESIDUALS: dict[str, Rows] = {
    "|p - y|": lambda z, y: np.abs(sigmoid(z) - y),
    "(p - y)^2": lambda z, y: (sigmoid(z) - y) ** 2,
    "the sign of p - y": lambda z, y: 1 - 2 * y,
    "(p - y) p": lambda z, y: (sigmoid(z) - y) * sigmoid(z),
    "(p - y) / (p (1 - p)), the derivative by p": lambda z, y: (sigmoid(z) - y) / curvature(z),
}
_CURVATURES: dict[str, Rows] = {
    "p": lambda z, y: sigmoid(z),
    "a constant": lambda z, y: np.ones_like(z),
    "1 - p": lambda z, y: residual(z),
    "p^2": lambda z, y: sigmoid(z) ** 2,
    "1 - p^2": lambda z, y: 1 - sigmoid(z) ** 2,
    "p (1 + p)": lambda z, y: sigmoid(z) * (1 + sigmoid(z)),
    "(p (1 - p))^2": lambda z, y: curvature(z) ** 2,
    "the square root of p (1 - p)": lambda z, y: curvature(z) ** 0.5,
    "1 / (p (1 - p))": lambda z, y: 1 / curvature(z),
    "the sum or mean of p (1 - p)": lambda z, y: 0 * z + curvature(z).mean(),
    "(p - y)^2, as an outer product of gradients does": lambda z, y: (sigmoid(z) - y) ** 2,
    "p - y": lambda z, y: sigmoid(z) - y,
    "|p - y|": lambda z, y: np.abs(sigmoid(z) - y),
    "p (1 - y)": lambda z, y: sigmoid(z) * (1 - y),
    "y (1 - p)": lambda z, y: residual(z) * y,
}

# Each wrong penalty as a term of the loss and as a term of the gradient.
PENALTIES: dict[str, tuple[Callable[[Array], Any], Callable[[Array], Any]]] = {
    "an L1 penalty": (lambda w: np.abs(w).sum(), np.sign),
    "the norm of w, not its square": (np.linalg.norm, lambda w: w / np.linalg.norm(w)),
    "the sum of the weights": (np.sum, lambda w: (w != 0) * w.sum()),
    "a square of the weights": (lambda w: w.sum() ** 2, np.square),
    "the sum of the squared weights": (lambda w: np.nan, lambda w: (w != 0) * (w @ w)),
    "|w|": (lambda w: np.abs(w).sum(), np.abs),
}

FORMULAS = [
    *(Formula(cause("wrong-hessian.factor", name=name), hess=rows) for name, rows in _CURVATURES.items()),
    Formula(cause("label-coding.signed_formula"), lambda z, y: row_loss(y * z)),
    _labels(cause("label-coding.signed_labels"), lambda y: 2 * y - 1),
    _labels(cause("label-coding.converted"), lambda y: (y + 1) / 2),
    _labels(cause("label-coding.swapped"), lambda y: 1 - y),
    _labels(cause("label-coding.constant", label=1), np.ones_like),
    _labels(cause("label-coding.constant", label=0), np.zeros_like),
    _labels(cause("broadcasting.labels"), lambda y: 0 * y + y.mean()),
    Formula(cause("broadcasting.predictions"), grad=lambda z, y: sigmoid(z).mean() - y),
    Formula(cause("broadcasting.sums"), grad=lambda z, y: 0 * z + (sigmoid(z) - y).mean()),
    _labels(cause("misaligned-rows.labels", how="in reverse order"), lambda y: y[::-1]),
    _labels(cause("misaligned-rows.labels", how="sorted, without their rows"), np.sort),
    _labels(cause("misaligned-rows.labels", how="one row late"), lambda y: np.roll(y, 1)),
    _labels(cause("misaligned-rows.labels", how="one row early"), lambda y: np.roll(y, -1)),
    _logits(cause("intercept.logits", verb="leaves out"), lambda X, w: X @ w - w[0]),
    _logits(cause("intercept.logits", verb="doubles"), lambda X, w: X @ w + w[0]),
    _logits(cause("intercept.logits", verb="subtracts"), lambda X, w: X @ w - 2 * w[0]),
    _logits(cause("intercept.on_weights"), lambda X, w: X[:, 1:] @ (w[1:] + w[0])),
    _logits(cause("wrong-entries.logits"), lambda X, w: X[:, :-1] @ w[:-1]),
    _logits(cause("truncation.input", name="X"), lambda X, w: np.trunc(X) @ w),
    _logits(cause("truncation.input", name="the logits"), lambda X, w: np.trunc(X @ w)),
    *(_clipped(bound) for bound in (1, 2, 3, math.log(9), math.log(19), math.log(49))),
    *(_link(name, link) for name, link in LINKS.items()),
    *(Formula(cause("other-loss.loss", name=name), rows) for name, rows in _LOSSES.items()),
    *(Formula(cause("wrong-residual.factor", name=name), grad=rows) for name, rows in _RESIDUALS.items()),
]
