"""What faulty code computes instead. Each formula is tried at any scale and with any ridge."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.objective import Array, curvature, residual, row_loss

Rows = Callable[[Array, Array], Array]  # (logits, labels) -> one value for each row


class Cause(NamedTuple):
    code: str
    says: str  # continues the name of the part
    fix: str


class Formula(NamedTuple):
    cause: Cause
    loss: Rows | None = None
    grad: Rows | None = None  # the factor on each row of X; by default the derivative of `loss`
    hess: Rows | None = None
    view: Callable[[Case], tuple[Array, Array]] = lambda case: (case.X @ case.w, case.y)

    def value(self, part: str, case: Case) -> Array | None:
        z, y = self.view(case)
        if part == "loss":
            return None if self.loss is None else self.loss(z, y).sum()
        slope = self.grad or (self.loss and _derivative(self.loss))
        if part != "hess":
            return None if slope is None else slope(z, y) @ case.X
        bend = self.hess or (self.loss and _derivative(_derivative(self.loss)))
        return None if bend is None else (case.X.T * bend(z, y)) @ case.X


def _derivative(rows: Rows) -> Rows:
    return lambda z, y: (rows(z + 1e-4, y) - rows(z - 1e-4, y)) / 2e-4


def sigmoid(z: Array) -> Array:
    return residual(-z)


def _entropy(p: Array, y: Array, epsilon: float = 0.0) -> Array:
    losses: Array = -y * np.log(p + epsilon) - (1 - y) * np.log(1 - p + epsilon)
    return losses


def _true(z: Array, y: Array) -> Array:
    losses: Array = y * row_loss(z) + (1 - y) * row_loss(-z)
    return losses


def _seeing(cause: Cause, view: Callable[[Case], tuple[Array, Array]]) -> Formula:
    """The right formulas on the wrong logits or labels."""
    return Formula(cause, _true, lambda z, y: sigmoid(z) - y, lambda z, y: curvature(z), view)


def _labels(cause: Cause, change: Callable[[Array], Array]) -> Formula:
    return _seeing(cause, lambda case: (case.X @ case.w, change(case.y)))


def _link(name: str, link: Callable[[Array], Array]) -> Formula:
    cause = Cause("wrong-link", f"computes p as {name}, not as sigmoid(z)", "Use p = 1 / (1 + exp(-z)).")
    return Formula(
        cause,
        lambda z, y: _entropy(link(z), y),
        lambda z, y: link(z) - y,
        lambda z, y: link(z) * (1 - link(z)),
    )


def _loss(name: str, rows: Rows) -> Formula:
    fix = "Use the log loss, log(1 + exp(z)) - y z, whose gradient is X'(p - y)."
    return Formula(Cause("other-loss", f"belongs to {name}, not to the log loss", fix), rows)


def _residual(name: str, rows: Rows) -> Formula:
    return Formula(
        Cause("wrong-residual", f"multiplies the rows of X by {name}, not by p - y", "Use X'(p - y)."),
        grad=rows,
    )


def _bend(name: str, rows: Rows) -> Formula:
    return Formula(
        Cause("wrong-hessian", f"weights the rows by {name}, not by p (1 - p)", "Use X' diag(p (1 - p)) X."),
        hess=rows,
    )


def padded(epsilon: float) -> Formula:
    cause = Cause("clipping", f"adds {epsilon:g} inside its logarithms", "Use np.logaddexp(0, z) - y * z.")
    return Formula(cause, lambda z, y: _entropy(sigmoid(z), y, epsilon))


_CODING = "Convert the labels, or pass labels='pm1' if the code is meant for -1/+1."
_SHAPES = "Give y and the logits the same shape, for example with ravel()."
_ALIGN = "Keep each label with its own row."
_INTERCEPT = "Compute the logits as X @ w, counting the intercept once."

FORMULAS = [
    Formula(
        Cause(
            "label-coding", "uses the formula for -1/+1 labels, log(1 + exp(-y z)), on 0/1 labels", _CODING
        ),
        lambda z, y: row_loss(y * z),
    ),
    _labels(
        Cause(
            "label-coding", "puts -1/+1 labels into the formula for 0/1 labels", "Convert with (y + 1) / 2."
        ),
        lambda y: 2 * y - 1,
    ),
    _labels(
        Cause("label-coding", "converts labels that are already 0/1 with (y + 1) / 2", _CODING),
        lambda y: (y + 1) / 2,
    ),
    _labels(
        Cause(
            "label-coding",
            "has the classes swapped, or the sign of the logits reversed",
            "Use p = sigmoid(z) for label 1.",
        ),
        lambda y: 1 - y,
    ),
    _labels(Cause("label-coding", "treats every label as 1", "Check how y is converted."), np.ones_like),
    _labels(Cause("label-coding", "treats every label as 0", "Check how y is converted."), np.zeros_like),
    _labels(
        Cause("broadcasting", "pairs every logit with every label, as (n, 1) against (n,) does", _SHAPES),
        lambda y: 0 * y + y.mean(),
    ),
    Formula(
        Cause(
            "broadcasting", "pairs every label with every prediction, as (n, 1) against (n,) does", _SHAPES
        ),
        grad=lambda z, y: sigmoid(z).mean() - y,
    ),
    Formula(
        Cause("broadcasting", "multiplies the sum of X by the sum of p - y, not row by row", _SHAPES),
        grad=lambda z, y: 0 * z + (sigmoid(z) - y).mean(),
    ),
    _labels(Cause("misaligned-rows", "reads the labels in reverse order", _ALIGN), lambda y: y[::-1]),
    _labels(Cause("misaligned-rows", "sorts the labels without their rows", _ALIGN), np.sort),
    *(
        _labels(
            Cause("misaligned-rows", "reads the labels one row out of step", _ALIGN),
            lambda y, k=k: np.roll(y, k),
        )
        for k in (1, -1)
    ),  # type: ignore[misc]
    _seeing(
        Cause("intercept", "leaves the intercept out of the logits", _INTERCEPT),
        lambda c: (c.X[:, 1:] @ c.w[1:], c.y),
    ),
    _seeing(
        Cause("intercept", "adds the intercept to the logits twice", _INTERCEPT),
        lambda c: (c.X @ c.w + c.w[0], c.y),
    ),
    _seeing(
        Cause("intercept", "subtracts the intercept in the logits", _INTERCEPT),
        lambda c: (c.X @ c.w - 2 * c.w[0], c.y),
    ),
    _seeing(
        Cause("wrong-entries", "leaves the last column out of the logits", _INTERCEPT),
        lambda c: (c.X[:, :-1] @ c.w[:-1], c.y),
    ),
    _seeing(
        Cause("truncation", "truncates X to integers", "Keep X as floats."),
        lambda c: (np.trunc(c.X) @ c.w, c.y),
    ),
    _seeing(
        Cause("truncation", "truncates the logits to integers", "Keep the logits as floats."),
        lambda c: (np.trunc(c.X @ c.w), c.y),
    ),
    _link("1 / (1 + exp(z)), which lacks the minus sign", residual),
    _link("the bare logit z", lambda z: z),
    _link("the sigmoid applied twice", lambda z: sigmoid(sigmoid(z))),
    _link("tanh(z)", np.tanh),
    _link("sigmoid(2 z), or (1 + tanh(z)) / 2", lambda z: sigmoid(2 * z)),
    _link("sigmoid(z / 2)", lambda z: sigmoid(z / 2)),
    _link("sigmoid(|z|)", lambda z: sigmoid(np.abs(z))),
    _link("sigmoid(-|z|)", lambda z: sigmoid(-np.abs(z))),
    _link("a hard 0 or 1 prediction", lambda z: 1.0 * (z > 0)),
    _link("exp(z)", np.exp),
    _link("1 / 1 + exp(-z), which lacks its brackets", lambda z: 1 + np.exp(-z)),
    _link("1 / (1 - exp(-z))", lambda z: 1 / (1 - np.exp(-z))),
    _link("a softmax over the rows", lambda z: np.exp(z) / np.exp(z).sum()),
    _link("the normal distribution (probit)", lambda z: np.vectorize(math.erfc)(-z / 2**0.5) / 2),
    _loss(
        "the squared error (p - y)^2 (an extra factor p (1 - p) in the gradient)",
        lambda z, y: (sigmoid(z) - y) ** 2,
    ),
    _loss("least squares on the logits", lambda z, y: (z - y) ** 2),
    _loss("the absolute error |p - y|", lambda z, y: np.abs(sigmoid(z) - y)),
    _loss("the hinge loss", lambda z, y: np.maximum(1 - (2 * y - 1) * z, 0)),
    _loss("the squared hinge loss", lambda z, y: np.maximum(1 - (2 * y - 1) * z, 0) ** 2),
    _loss("the exponential loss", lambda z, y: np.exp((1 - 2 * y) * z)),
    _loss("the Poisson loss", lambda z, y: np.exp(z) - y * z),
    _loss("the focal loss", lambda z, y: (sigmoid(z) - y) ** 2 * _true(z, y)),
    _loss("the term y log(p) alone, without (1 - y) log(1 - p)", lambda z, y: y * row_loss(z)),
    _loss("the term (1 - y) log(1 - p) alone, without y log(p)", lambda z, y: (1 - y) * row_loss(-z)),
    _loss(
        "a loss with the wrong sign between y log(p) and (1 - y) log(1 - p)",
        lambda z, y: y * row_loss(z) - (1 - y) * row_loss(-z),
    ),
    _loss(
        "a loss with 1 - log(p) in place of log(1 - p)",
        lambda z, y: y * row_loss(z) - (1 - y) * (1 + row_loss(z)),
    ),
    _loss("log(1 + exp(z)) + y z, with the wrong sign on y z", lambda z, y: row_loss(-z) + y * z),
    _loss("log(1 + exp(-z)) - y z, with the wrong sign on z", lambda z, y: row_loss(z) - y * z),
    _loss("log(1 + exp(-|z|)) - y z, which lacks max(z, 0)", lambda z, y: row_loss(np.abs(z)) - y * z),
    _residual("|p - y|", lambda z, y: np.abs(sigmoid(z) - y)),
    _residual("(p - y)^2", lambda z, y: (sigmoid(z) - y) ** 2),
    _residual("the sign of p - y", lambda z, y: 1 - 2 * y),
    _residual("(p - y) p", lambda z, y: (sigmoid(z) - y) * sigmoid(z)),
    _residual("(p - y) / (p (1 - p)), the derivative by p", lambda z, y: (sigmoid(z) - y) / curvature(z)),
    _bend("p", lambda z, y: sigmoid(z)),
    _bend("a constant", lambda z, y: np.ones_like(z)),
    _bend("1 - p", lambda z, y: residual(z)),
    _bend("p^2", lambda z, y: sigmoid(z) ** 2),
    _bend("1 - p^2", lambda z, y: 1 - sigmoid(z) ** 2),
    _bend("p (1 + p)", lambda z, y: sigmoid(z) * (1 + sigmoid(z))),
    _bend("(p (1 - p))^2", lambda z, y: curvature(z) ** 2),
    _bend("the square root of p (1 - p)", lambda z, y: curvature(z) ** 0.5),
    _bend("1 / (p (1 - p))", lambda z, y: 1 / curvature(z)),
    _bend("the sum or mean of p (1 - p)", lambda z, y: 0 * z + curvature(z).mean()),
    _bend("(p - y)^2, as an outer product of gradients does", lambda z, y: (sigmoid(z) - y) ** 2),
    _bend("p - y", lambda z, y: sigmoid(z) - y),
    _bend("|p - y|", lambda z, y: np.abs(sigmoid(z) - y)),
    _bend("p (1 - y)", lambda z, y: sigmoid(z) * (1 - y)),
    _bend("y (1 - p)", lambda z, y: residual(z) * y),
]
