"""What is added to the rows' losses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lrcheck.model.arrays import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """The ridge w.R.w / 2, or nothing."""

    ridge: Array | None = None  # R, or its diagonal

    @property
    def is_zero(self) -> bool:
        return self.ridge is None

    def acts_on(self, size: int) -> Array:
        """Which of the weights are penalised."""
        return self.gradient(np.ones(size)) > 0

    def value(self, w: Array) -> Array | float:
        """At one point, or at each row of a matrix of points."""
        return 0.0 if self.ridge is None else np.vecdot(w, self.gradient(w)) / 2

    def gradient(self, w: Array) -> Array:
        if self.ridge is None:
            return np.zeros(w.shape)
        gradient: Array = w * self.ridge if self.ridge.ndim == 1 else w @ self.ridge
        return gradient

    def hessian(self, size: int) -> Array:
        if self.ridge is None:
            return np.zeros((size, size))
        return np.diag(self.ridge) if self.ridge.ndim == 1 else self.ridge

    def rebased(self, basis: Array) -> Penalty:
        """As a function of u, where w = basis @ u."""
        return self if self.ridge is None else Penalty(self.gradient(basis.T) @ basis)


NO_PENALTY = Penalty()
