"""What faulty softmax code computes instead. Every matrix here has one column for each class."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.model.arrays import Array
from lrcheck.usercode.classes import softmax

Link = Callable[[Array], Array]  # from the logits to the probabilities
Cells = Callable[[Array, Array], Array]  # (probabilities, one-hot labels) -> one value for each row and class


class ClassFormula(NamedTuple):
    cause: Cause
    link: Link = softmax
    loss: Cells | None = lambda p, y: -y * np.log(p)
    slope: Cells | None = lambda p, y: p - y
    has_intercept: bool = True  # in the logits
    sums_intercepts: bool = False  # their gradient, over the classes

    def logits(self, case: Case) -> Array:
        assert case.classes is not None
        return case.classes.logits(case.X, case.w if self.has_intercept else case.w * case.slopes)

    def value(self, part: str, case: Case) -> Array | None:
        assert case.classes is not None
        cells = self.loss if part == "loss" else self.slope
        if cells is None or part == "hess":
            return None
        values = cells(self.link(self.logits(case)), case.classes.one_hot(case.y)) * case.row_weights[:, None]
        if part == "loss":
            return np.asarray(values.sum())
        return case.classes.pull(case.X, values) * (case.slopes if self.sums_intercepts else 1)

    def stages(self, case: Case) -> dict[str, tuple[Array, Array]]:
        """The right and the wrong value of each step on the way, in both orientations."""
        assert case.classes is not None
        z, seen_z, y = case.classes.logits(case.X, case.w), self.logits(case), case.classes.one_hot(case.y)
        p, seen_p = softmax(z), self.link(seen_z)
        stages = {"logits": (z, seen_z), "probabilities": (p, seen_p)}
        if self.slope:
            stages["residuals"] = (p - y, self.slope(seen_p, y))
        if self.loss:
            stages["losses"] = (-y * np.log(p), self.loss(seen_p, y))
            stages["row losses"] = (stages["losses"][0].sum(1), stages["losses"][1].sum(1))
        return stages | {f"{name} by class": (right.T, wrong.T) for name, (right, wrong) in stages.items()}


def padded(epsilon: float) -> ClassFormula:
    return ClassFormula(UNEXPLAINED, loss=lambda p, y: -y * np.log(p + epsilon))


def _shares(values: Array, axis: int | None) -> Array:
    shares: Array = values / values.sum(axis, keepdims=True)
    return shares


def _shifted_exp(z: Array, axis: int | None) -> Array:
    values: Array = np.exp(z - z.max(axis, keepdims=True))
    return values


_AXES: list[tuple[str, Link]] = [
    ("sums over the rows, not over the classes", lambda z: _shares(np.exp(z), 0)),
    ("sums over the rows, not over the classes", lambda z: _shares(_shifted_exp(z, 1), 0)),
    ("sums over the whole matrix, not over each row", lambda z: _shares(np.exp(z), None)),
    ("sums over the whole matrix, not over each row", lambda z: _shares(_shifted_exp(z, 1), None)),
    ("subtracts each class's largest logit, not each row's", lambda z: _shares(_shifted_exp(z, 0), 1)),
]
LINKS: list[tuple[str, Link]] = [
    ("softmax(-z)", lambda z: softmax(-z)),
    ("the softmax applied twice", lambda z: softmax(softmax(z))),
    ("z / sum(z), without exp", lambda z: _shares(z, 1)),
    ("exp(z), without its sum", np.exp),
    ("a shifted exp(z), without its sum", lambda z: _shifted_exp(z, 1)),
    ("a shifted exp(z) over an unshifted sum", lambda z: _shifted_exp(z, 1) / np.exp(z).sum(1, keepdims=True)),
    ("a shifted exp(z) over an unshifted sum", lambda z: _shifted_exp(z, None) / np.exp(z).sum(1, keepdims=True)),
    ("an unshifted exp(z) over a shifted sum", lambda z: np.exp(z) / _shifted_exp(z, 1).sum(1, keepdims=True)),
    ("exp(z) / exp(sum(z))", lambda z: np.exp(z - z.sum(1, keepdims=True))),
    ("a hard 0 or 1 prediction", lambda z: np.eye(z.shape[1])[z.argmax(1)]),
]
_LOSSES: dict[str, Cells] = {
    "the two-class loss, summed over the classes": lambda p, y: -y * np.log(p) - (1 - y) * np.log(1 - p),
    "the sum of log(p) over all the classes": lambda p, y: -np.log(p),
    "log(p) of every row at every row's label": lambda p, y: -y.sum(0) * np.log(p),
    "log(p) times the class's number": lambda p, y: -y.argmax(1)[:, None] * np.log(p),
    "log(p) of the predicted class": lambda p, y: -np.eye(p.shape[1])[p.argmax(1)] * np.log(p),
    "the softmax applied twice": lambda p, y: -y * np.log(softmax(p)),
}
_RESIDUALS: dict[str, Cells] = {
    "p minus the class's number": lambda p, y: p - y.argmax(1)[:, None],
    "p - 1 in the row's own class alone": lambda p, y: (p - 1) * y,
    "p - 1 in every class": lambda p, y: p - y.any(0),
    "(p - y) p (1 - p)": lambda p, y: (p - y) * p * (1 - p),
    "p alone": lambda p, y: p,
    "p + y": lambda p, y: p + y,
}

WRONG_LINKS = [
    *(ClassFormula(cause("wrong-axis.softmax", how=how), link) for how, link in _AXES),
    *(ClassFormula(cause("wrong-link.softmax", name=name), link) for name, link in LINKS),
]
FORMULAS = [
    *WRONG_LINKS,
    ClassFormula(cause("intercept.shared"), loss=None, sums_intercepts=True),
    ClassFormula(cause("intercept.logits", verb="leaves out"), has_intercept=False),
    *(ClassFormula(cause("other-loss.softmax", name=name), loss=cells, slope=None) for name, cells in _LOSSES.items()),
    *(
        ClassFormula(cause("wrong-residual.softmax", name=name), loss=None, slope=cells)
        for name, cells in _RESIDUALS.items()
    ),
]
