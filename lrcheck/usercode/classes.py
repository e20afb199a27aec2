"""Softmax as users write it: how many classes, which of them have weights, and how those weights lie in arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.softmax import Softmax


class Classes(NamedTuple):
    """On our side the weights are one vector: each class's set in turn, with its intercept first."""

    number: int
    reference: int | None = None  # the class that has no weights: 0 for the first, -1 for the last

    @property
    def coding(self) -> Array:
        """One row for each class, and one column for each set of weights."""
        identity = np.eye(self.number)
        return identity if self.reference is None else np.delete(identity, self.reference, 1)

    @property
    def sets(self) -> int:
        return self.number if self.reference is None else self.number - 1

    def logits(self, A: Array, w: Array) -> Array:
        """One column for each class."""
        logits: Array = A @ (self.coding @ w.reshape(self.sets, -1)).T
        return logits

    def one_hot(self, y: Array) -> Array:
        return np.eye(self.number).take(y.astype(int), 0)

    def pull(self, A: Array, residuals: Array) -> Array:
        """The gradient that these slopes, by row and class, give."""
        return np.ravel(self.coding.T @ residuals.T @ A)

    def gradient(self, A: Array, y: Array, w: Array) -> Array:
        return self.pull(A, softmax(self.logits(A, w)) - self.one_hot(y))

    def gather(self, pieces: list[Array], by_class: bool, intercept_last: bool) -> Array | None:
        """Our vector, from a user's weights and any intercepts before them. `by_class`: a row for each class."""
        *intercepts, weights = (piece.squeeze() for piece in pieces)
        if weights.ndim > 2 or weights.size % self.sets or any(each.size not in (1, self.sets) for each in intercepts):
            return None
        if weights.ndim == 2 and weights.shape[0 if by_class else 1] != self.sets:
            return None
        sets = weights.reshape(self.sets, -1) if by_class else weights.reshape(-1, self.sets).T
        intercepts = [np.resize(each, self.sets) for each in intercepts]
        return np.column_stack([*intercepts, np.roll(sets, 1, 1) if intercept_last else sets]).ravel()


def softmax(logits: Array) -> Array:
    """Of each row."""
    rows, classes = logits.shape
    return Softmax(logits.argmax(1), classes).curvature(logits.T).T if rows else logits
