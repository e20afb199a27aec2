"""Many updates at once, by squaring the linearised update.

Near a point, `period` updates move the state (weights, then velocity) by a map that is almost affine.
Squaring that map doubles the number of updates, so 10^8 of them take 27 small matrix products. One
real update at the far end measures how far the linearisation was off, and corrects it.
"""

from __future__ import annotations

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.solvers.descent import Descent

ROUNDING = 1e-14  # a relative change of the weights that is only noise


class Linearisation:
    def __init__(self, objective: Objective, descent: Descent, w: Array, velocity: Array, period: int) -> None:
        state = np.r_[w, velocity] if descent.momentum else w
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

    def split(self, state: Array) -> tuple[Array, Array]:
        """The weights and the velocity. Without momentum the state holds no velocity."""
        size = self.objective.size
        return state[:size], state[size:] if self.descent.momentum else np.zeros(size)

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
        velocity = self.split(self.state + self.move(rung))[1]
        shift = self.shift + self.change @ self.move(rung)
        downhill = (shift[:size] - descent.momentum * velocity) / descent.step
        if descent.stop == "gradient":
            return float(np.linalg.norm(downhill))
        behind = descent.momentum * descent.nesterov * velocity - shift[:size] / 2
        return float((downhill + self.hessian @ behind) @ shift[:size])

    def climbs(self, rung: int) -> bool:
        """Whether momentum carries the run uphill after 2**rung updates, for a period of 1."""
        move = self.move(rung)
        shift, velocity = self.split(self.shift + self.change @ move)[0], self.split(self.state + move)[1]
        moving = np.linalg.norm(shift) > ROUNDING * np.linalg.norm(self.state)
        return bool(moving and (shift - self.descent.momentum * velocity) @ shift < 0)

    def correction(self, rung: int) -> Array:
        """What to add to `move(rung)`, judged by real updates at its far end. It also measures the error."""
        move = self.move(rung)
        defect = self._shift(self.state + move)[0] - (self.shift + self.change @ move)
        # The defect grows as the square of time: slow directions feel a third of it, fast ones all.
        correction: Array = (2 * self.move(rung - 2, defect) + self.move(rung - 1, defect)) / 3
        return correction

    def _shift(self, state: Array) -> tuple[Array, list[Array]]:
        """The change of state over one period, and the points at which it takes gradients."""
        descent = self.descent
        first_w, first_velocity = self.split(state)
        velocity, travelled, points = first_velocity, np.zeros_like(first_w), []
        for _ in range(self.period):
            w = first_w + travelled
            points.append(w + descent.nesterov * descent.momentum * velocity)
            velocity = descent.update(self.objective, w, velocity)[0]
            travelled = travelled + velocity
        return np.r_[travelled, velocity - first_velocity][: len(state)], points
