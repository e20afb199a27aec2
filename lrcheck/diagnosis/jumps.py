"""Many updates at once, by squaring the linearised update.

Near a point, `period` updates move the state (weights, then velocity) by a map that is almost affine.
Squaring that map doubles the number of updates, so 10^8 of them take 27 small matrix products. One
real update at the far end measures how far the linearisation was off, and corrects it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lrcheck.objective import Array, Objective
from lrcheck.solvers.descent import Descent


class Linearisation:
    def __init__(self, objective: Objective, descent: Descent, state: Array, period: int) -> None:
        self.objective, self.descent, self.state, self.period = objective, descent, state, period
        self.shift, points = self._shift(state)
        size, beta = objective.size, descent.momentum
        identity = np.eye(size)
        # Maps are kept as their difference from the identity, where the slowest directions would round away.
        self.change = np.zeros((len(state), len(state)))
        for point in points:
            self.hessian = objective.hessian(point)
            one = -descent.step * self.hessian
            if beta:
                carried = beta * (identity + descent.nesterov * one)
                one = np.block([[one, carried], [one, carried - identity]])
            self.change += one + one @ self.change
        self._power, self._sums = self.change, [np.eye(len(state))]

    def is_stable(self) -> bool:
        return bool(np.abs(np.linalg.eigvals(self.change) + 1).max() < 1 + 1e-10)

    def move(self, rung: int, push: Array | None = None) -> Array:
        """How far 2**rung periods carry the state, if each one adds `push` (by default, their own shift)."""
        while len(self._sums) <= rung:
            self._sums.append(2 * self._sums[-1] + self._power @ self._sums[-1])
            self._power = 2 * self._power + self._power @ self._power
        moved: Array = self._sums[rung] @ (self.shift if push is None else push)
        return moved

    def progress(self, rung: int) -> float:
        """What the stopping rule would read after 2**rung updates, for a period of 1."""
        size, descent = self.objective.size, self.descent
        state = self.state + self.move(rung)
        shift = self.shift + self.change @ self.move(rung)
        velocity = state[size:] if descent.momentum else np.zeros(size)
        downhill = (shift[:size] - descent.momentum * velocity) / descent.step
        if descent.stop == "gradient":
            return float(np.linalg.norm(downhill))
        behind = descent.momentum * descent.nesterov * velocity - shift[:size] / 2
        return float((downhill + self.hessian @ behind) @ shift[:size])

    def land(self, rung: int, length: Callable[[Array], float], accuracy: float) -> Array | None:
        """The state after 2**rung periods, or None if it needs a correction above `accuracy` times its length."""
        move = self.move(rung)
        defect = self._shift(self.state + move)[0] - (self.shift + self.change @ move)
        # The defect grows as the square of time: slow directions feel a third of it, fast ones all.
        correction = (2 * self.move(rung - 2, defect) + self.move(rung - 1, defect)) / 3
        return self.state + move + correction if length(correction) <= accuracy * length(move) + 1e-13 else None

    def _shift(self, state: Array) -> tuple[Array, list[Array]]:
        """The change of state over one period, and the points at which it takes gradients."""
        size, descent = self.objective.size, self.descent
        first_velocity = state[size:] if descent.momentum else np.zeros(size)
        velocity, travelled, points = first_velocity, np.zeros(size), []
        for _ in range(self.period):
            w = state[:size] + travelled
            points.append(w + descent.nesterov * descent.momentum * velocity)
            velocity = descent.update(self.objective, w, velocity)[0]
            travelled = travelled + velocity
        return np.r_[travelled, velocity - first_velocity][: len(state)], points
