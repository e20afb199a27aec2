"""Follow descent to its end: update by update where it is wild, in jumps where it drifts."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.diagnosis.jumps import Linearisation
from lrcheck.diagnosis.landscape import Landscape
from lrcheck.objective import EPS, Array
from lrcheck.solvers.descent import Descent, Stretch, descend, rises, stretch_length
from lrcheck.solvers.run import progress

LONGEST_PERIOD = 64
MOST_JUMPS = 400
QUIET = 0.01  # a change of the margins that a linearisation can follow


@dataclass(eq=False)
class Orbit:
    """What a run does if nothing stops it, and when a stop would."""

    land: Landscape
    descent: Descent
    start: Array
    effort: float = 1.0  # scales the number of updates that may be simulated

    def __post_init__(self) -> None:
        objective, descent = self.land.objective, self.descent
        self.w, self.velocity, self.now = self.start, np.zeros_like(self.start), 0
        self._record = [(np.zeros(1), self.start[None], np.atleast_1d(objective.loss(self.start)))]
        self.fired: int | None = None
        self.first_rise: int | None = None
        self.rises = self.simulated = self.jumps = 0
        self.period: int | None = None  # set once the orbit has settled on a cycle
        self.escaped = False
        self.slack = 1 - descent.step * self.land.final_curvature / descent.stable_below
        self.guaranteed = self._is_guaranteed()
        self.arrived = self.guaranteed
        self.trapped = False  # whether real updates, not jumps, led into a ball that contracts
        cells = objective.rows * objective.size
        self.budget = max(64, int(self.effort * min(300_000, 2e9 / cells) / (1 if self.slack > 0 else 10)))
        # Real updates are exact and, on small data, cheap. They matter most where an instability may set in.
        exact = 1000 if self.guaranteed else 5000 if self.slack > 0 else 20_000 * self.effort
        self._next_try = min(exact, 4e6 / cells * max(exact / 5000, 1))
        self._next_try += 40 * descent.momentum / (1 - descent.momentum)  # momentum rings for that long
        while not self._finished():
            stretch = self._simulate()
            if not self._finished() and self.simulated >= self._next_try:
                self._drift(stretch)

    @cached_property
    def history(self) -> tuple[Array, Array, Array]:
        """The updates visited, and the weights and loss at each."""
        updates, path, losses = (np.concatenate(parts) for parts in zip(*self._record))
        return updates, path, losses

    def weights_at(self, update: int) -> Array:
        updates, path, _ = self.history
        return np.array([np.interp(float(update), updates, column) for column in path.T])

    def is_erratic(self) -> bool:
        """Whether rounding decides when the rule fires, or whether it does."""
        if (
            self.rises <= 10
            or self.budget < 1000
            or (self.fired is None and (not self.period or self.descent.stop == "gradient"))
        ):
            return False
        updates, _, losses = self.history
        real = int(np.count_nonzero(updates == np.arange(len(updates))))
        if (
            self.slack <= 0 and (self.fired or 0) >= real
        ):  # an instability grows out of rounding, which jumps do not have
            return True
        count, nudged = (
            min(self.fired or 5000, real - 1),
            replace(self.descent, step=self.descent.step * (1 + 16 * EPS)),
        )
        twin = descend(self.land.objective, self.start, replace(nudged, tol=0.0, stop_on_rise=False), count).history
        return bool(np.abs(twin / losses[: len(twin)] - 1).max() > 1e-4)

    def is_chaotic(self) -> bool:
        """Whether two runs that start a hair apart end far apart."""
        count, twin = min(self.budget, 8000), self.w * (1 + 1e-12)
        one, other = (
            self.descent.advance(self.land.objective, w, self.velocity, count).iterates for w in (self.w, twin)
        )
        return self._length(one[-1] - other[-1]) > 1e-5

    def _is_guaranteed(self) -> bool:
        if self.land.optimum is None or self.descent.momentum or self.slack <= 0:
            return False
        return self.descent.step * self.land.most_curvature < 2 or self.descent.step * self.land.secant_curvature < 2

    def _finished(self) -> bool:
        known = self.arrived or self.land.optimum is None
        spent = self.simulated >= self.budget or self.jumps >= MOST_JUMPS
        return (known and self.fired is not None) or self.escaped or self.period is not None or spent

    def _simulate(self) -> Stretch:
        objective = self.land.objective
        count = max(stretch_length(objective, 4 * self.simulated), 8)
        stretch = self.descent.advance(objective, self.w, self.velocity, count)
        risen, fires = rises(stretch.losses), self.descent.fires(objective, stretch)
        if self.first_rise is None and len(risen):
            self.first_rise = self.now + int(risen[0])
        if self.fired is None and len(fires):
            self.fired = self.now + int(fires[0])
        self._record.append((np.arange(1.0, count + 1) + self.now, stretch.iterates[1:], stretch.losses[1:]))
        self.rises, self.simulated = self.rises + len(risen), self.simulated + count
        self.escaped = not stretch.losses[-1] < 1e200
        self._move(stretch.iterates[-1], stretch.velocity, count)
        progress.info("following a run: update %d", self.now)
        return stretch

    def _move(self, w: Array, velocity: Array, count: int) -> None:
        self.w, self.velocity, self.now = w, velocity, self.now + count
        waiting = self.fired is None and self.simulated < self.budget
        if self.arrived or waiting or self.land.optimum is None or self.slack <= 0:
            return
        gap = max(self._length(w - self.land.optimum), self._length(velocity))
        if gap < 0.3 and not self.descent.momentum and self.land.traps(w, self.descent.step):
            self.arrived, self.trapped = True, not self.jumps
        elif gap < 1e-3 * self.slack**0.5:  # nearer than any cycle that the curvature allows
            self.arrived = np.abs(self.land.objective.margins(w - self.land.optimum)).max() < 1e-2 * self.slack**0.5

    def _length(self, move: Array) -> float:
        """The largest change of a margin, counting less on rows that are far out."""
        probe = self.land.probe
        return float((np.abs(probe @ move[: len(self.w)]) / (1 + np.abs(probe @ self.w) / 4)).max())

    def _drift(self, stretch: Stretch) -> None:
        """Jump for as long as the run is regular, then hand back to simulation."""
        began, period = self.now, self._recurrence(stretch)
        last_jump = self.jumps + 4  # an oscillation may die out, so look at real updates again soon
        while period and not self._finished() and (period == 1 or self.jumps < last_jump):
            state = np.r_[self.w, self.velocity] if self.descent.momentum else self.w
            model = Linearisation(self.land.objective, self.descent, state, period)
            if not model.is_stable():
                period, last_jump = 2 * period, self.jumps + 1
                model = Linearisation(self.land.objective, self.descent, state, period)
            elif period > 1 and self._settles(model):
                break
            if not self._jump(model):
                break
        gained = self.now - began > 2 * len(stretch.iterates)
        self._next_try = self.simulated + (0 if gained else min(self.simulated // 4, 2000))

    def _recurrence(self, stretch: Stretch) -> int | None:
        """The shortest period over which the run almost repeats itself; 1 if it moves smoothly."""
        path = np.concatenate([part[1] for part in self._record[-16:] if len(part[1]) > 1])[-2 * LONGEST_PERIOD - 2 :]
        ringing = self.descent.momentum and len(rises(stretch.losses))
        if not ringing and self._length(path[-1] - 2 * path[-2] + path[-3]) < QUIET:
            return 1
        margins = path @ self.land.probe[:: -(-len(self.land.probe) // 40)].T
        margins /= 1 + np.abs(margins[-1]) / 4
        near = np.flatnonzero(np.abs(margins[-2::-1] - margins[-1]).max(1) < QUIET) + 1
        for period in near[(near > 1) & (near <= (len(path) - 1) // 2)].tolist():
            if np.abs(margins[-period:] - margins[-2 * period : -period]).max() < QUIET:
                return int(period)
        return None

    def _settles(self, model: Linearisation) -> bool:
        """Whether the run is on a stable cycle: 10^15 more periods would take it nowhere else."""
        if not self._length(model.move(50)) < 1e-7:
            return False
        path = self.descent.advance(self.land.objective, self.w, self.velocity, model.period).iterates
        period = next((k for k in range(1, len(path)) if self._length(path[k] - path[0]) < 1e-4), model.period)
        if period > 1:
            self._simulate()
            self.period = period
        return period > 1

    def _jump(self, model: Linearisation) -> bool:
        """Take the longest accurate jump that passes no event. Before the stop, it at most doubles the count."""
        size, limit = len(self.w), self.descent.tol * self.land.objective.total_weight
        rung, crossing = int(math.log2(max(self.now // model.period, 1))) + 4 * (self.fired is not None), None
        while rung >= 2:
            count, state = model.period << rung, None
            if model.period == 1 and self.fired is None and (reading := model.progress(rung)) <= limit:
                crossing = count if reading >= -limit else None
            elif model.period == 1 and self.first_rise is None and self.descent.momentum and self._climbs(model, rung):
                pass
            elif crossing and crossing < self.now / 500:
                self.fired = self.now + 3 * crossing // 4
                return True
            elif self._length(model.move(rung)) < 0.5:
                state = model.land(rung, self._length, 0.02 if self.fired is None else 0.1)
            if state is not None and (model.period == 1 or self._same_rhythm(model.state, state, model.period)):
                w, self.jumps = state[:size], self.jumps + 1
                self._record.append(
                    (np.array([float(self.now + count)]), w[None], np.atleast_1d(self.land.objective.loss(w)))
                )
                self._move(w, state[-size:] * bool(self.descent.momentum), count)
                return True
            rung -= 1
        return False

    def _climbs(self, model: Linearisation, rung: int) -> bool:
        """Whether momentum has carried the run past a turning point."""
        size, move = len(self.w), model.move(rung)
        shift, velocity = (model.shift + model.change @ move)[:size], (model.state + move)[size:]
        return bool((shift - self.descent.momentum * velocity) @ shift < 0 and self._length(shift) > 1e-14)

    def _same_rhythm(self, before: Array, after: Array, period: int) -> bool:
        """Whether no stop can lie between two states: each update's loss change keeps its sign and size."""
        if self.fired is not None:
            return True
        size, objective = len(self.w), self.land.objective
        one, other = (
            self.descent.advance(objective, s[:size], s[-size:] * bool(self.descent.momentum), period)
            for s in (before, after)
        )
        flips = self.descent.stop == "loss_change" and (np.diff(one.losses) * np.diff(other.losses) <= 0).any()
        return not flips and not len(self.descent.fires(objective, other))
