"""Seeded benchmark problems, each named by a text such as `20000x15:heavy+rare:F`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lrcheck.results import InputError

if TYPE_CHECKING:
    from lrcheck.model.arrays import Array

KINDS = ("plain", "correlated", "heavy", "unscaled", "sorted", "rare", "dummies", "indicators", "sparse")
HEADLINE = (
    "300x6:heavy",
    "20000x15:heavy",
    "120000x40:heavy+indicators",
    "200000x25:heavy+sorted+unscaled",
    "600000x12:heavy+rare",
    "30000x200:heavy",
)
SPARSE_COLUMNS = 20  # that matter, in the kind "sparse"
TAIL_FREEDOM, COMMON_FACTOR = 5, 0.5  # of the kind "heavy"
MOST_CELLS = 500_000_000

_NAME = re.compile(r"(?:(softmax|l1):)?([1-9]\d*)x([1-9]\d*)(?::([a-z+]+))?(?::([CF]|\d*\.?\d+))?")


@dataclass(frozen=True)
class Spec:
    rows: int
    columns: int
    kind: str = "plain"  # several are joined by +
    order: str = "C"
    classes: int | None = None  # for softmax
    l1_share: float = 0.0  # of the smallest L1 penalty that leaves no weight

    @staticmethod
    def named(name: str) -> Spec:
        forms = "ROWSxCOLUMNS[:KIND[:C|F]], softmax:ROWSxCOLUMNS:KIND:CLASSES or l1:ROWSxCOLUMNS:KIND:SHARE"
        unknown = InputError(f"Unknown problem {name!r}; write {forms}.")
        if not isinstance(name, str) or not (match := _NAME.fullmatch(name)):
            raise unknown
        model, kind, last = match[1], match[4] or "plain", match[5] or "C"
        rows, columns = int(match[2]), int(match[3])
        for trait in set(kind.split("+")) - set(KINDS):
            raise InputError(f"Unknown kind {trait!r} in {name!r}; choose from {', '.join(KINDS)}, joined by +.")
        if rows * columns > MOST_CELLS:
            raise InputError(f"Problem {name!r} has more than {MOST_CELLS:,} cells. Use fewer rows or columns.")
        if model is None and last.isalpha():
            return Spec(rows, columns, kind, last)
        if model == "softmax" and last.isdigit() and int(last) > 2:
            return Spec(rows, columns, kind, classes=int(last))
        if model == "l1" and not last.isalpha() and float(last) > 0:
            return Spec(rows, columns, kind, "F", l1_share=float(last))  # the order that coordinate descent needs
        raise unknown

    def build(self) -> tuple[Array, Array, dict[str, Any]]:
        """X, y and the keywords of `fit` that state the model."""
        if self.classes:
            return *make_classes(self.rows, self.columns, self.classes, self.kind), {"multiclass": True}
        X, y = make(self.rows, self.columns, self.kind, self.order)
        return X, y, {"l1": self.l1_share * np.abs((y - y.mean()) @ X).max()} if self.l1_share else {}


def make(rows: int, columns: int, kind: str = "plain", order: Any = "C", seed: int = 0) -> tuple[Array, Array]:
    """X is changed in place, since asv counts a benchmark's set-up in its peak memory."""
    rng, traits = np.random.default_rng([rows, columns, seed]), kind.split("+")
    X = _columns(rng, rows, columns, traits)
    used = min(SPARSE_COLUMNS, columns) if "sparse" in traits else columns
    logits = X[:, :used] @ rng.normal(size=used) * 1.5 / used**0.5 + (-5.5 if "rare" in traits else 0.3)
    y = 1.0 * (logits + rng.logistic(size=rows) > 0)
    if "unscaled" in traits:
        _unscale(rng, X)
    if "sorted" in traits:
        by_label = np.argsort(y)
        for column in (*X.T, y):
            column[:] = column[by_label]
    return np.asarray(X, order=order), y


def make_classes(rows: int, columns: int, classes: int, kind: str = "plain") -> tuple[Array, Array]:
    rng, traits = np.random.default_rng([rows, columns, classes]), kind.split("+")
    X = _columns(rng, rows, columns, traits)
    logits = X @ rng.normal(size=(columns, classes)) / columns**0.5 + 0.3 * rng.normal(size=classes)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    if "unscaled" in traits:
        _unscale(rng, X)
    return X, y


def _columns(rng: np.random.Generator, rows: int, columns: int, traits: list[str]) -> Array:
    X: Array
    if "heavy" in traits:
        X = rng.standard_t(TAIL_FREEDOM, size=(rows, columns))
        X += COMMON_FACTOR * rng.normal(size=(rows, 1))
        X /= (TAIL_FREEDOM / (TAIL_FREEDOM - 2) + COMMON_FACTOR**2) ** 0.5
    else:
        X = rng.normal(size=(rows, columns))
    if "correlated" in traits:
        X *= 0.3
        X += rng.normal(size=(rows, 1))
    if "dummies" in traits:  # half of the columns code one category, whose levels get rarer and rarer
        shares = 1 / np.arange(1, columns // 2 + 2)
        levels = rng.choice(len(shares), rows, p=shares / shares.sum())
        X[:, : columns // 2] = levels[:, None] == np.arange(1, len(shares))
    if "indicators" in traits:  # a quarter of the columns are 1 in few rows, and otherwise 0
        for column, share in enumerate(np.geomspace(0.001, 0.03, columns // 4)):
            X[:, column] = rng.random(rows) < share
    return X


def _unscale(rng: np.random.Generator, X: Array) -> None:
    X += rng.uniform(0, 5, X.shape[1])
    X *= 10.0 ** rng.uniform(-1, 3, X.shape[1])
