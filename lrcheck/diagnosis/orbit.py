"""Follow descent to its end: update by update where it is wild, in jumps where it drifts.

Until the stopping rule fires, no jump may pass an event: a stop, a change in which updates raise the loss, or the
end of the user's budget. After that, only the verdict is open, and jumps are bolder.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lrcheck.diagnosis.jumps import ROUNDING, Linearisation
from lrcheck.diagnosis.landscape import Landscape
from lrcheck.diagnosis.track import Points, Track
from lrcheck.model.arrays import Array
from lrcheck.solvers.descent import Descent, Stretch, rises, stretch_length
from lrcheck.solvers.run import ESCAPED_LOSS, progress

# Budgets. A cell is one number of the data, read once by one update.
MOST_UPDATES, MOST_CELLS, FEWEST_UPDATES = 300_000, 2e9, 64
REPELLED_SHARE = 0.1  # of the budget, where the verdict is known beforehand
MOST_JUMPS = 600
JUMP_COST = 100  # in updates, roughly
# Real updates are exact and, on small data, cheap. They matter most where an instability may set in.
OPENING_GUARANTEED, OPENING_STABLE, OPENING_REPELLED, OPENING_CELLS = 1000, 5000, 20_000, 4e6
RINGING_TIMES = 40  # momentum b rings for this many times b / (1 - b) updates
SHORTEST_STRETCH, LONGEST_PAUSE = 8, 2000  # real updates between attempts to jump
JUMPS_IN_A_ROW = 4  # over an oscillation, whose period may change

# Lengths, as changes of a margin.
QUIET = 0.01  # what a linearisation can follow
LONGEST_JUMP = 0.5
NEAR = 0.3  # worth a test of whether the optimum traps the run
SETTLED, SAME_POINT = 1e-7, 1e-4
ARRIVED, ARRIVED_ON_EVERY_ROW = 1e-3, 1e-2  # as shares of the smallest cycle
ROUNDING_OF_A_MARGIN = 1e-13
FAR_OUT = 4  # a row with this margin counts half

LONGEST_PERIOD, RHYTHM_ROWS = 64, 40
SHORTEST_RUNG, ENDLESS_RUNG = 2, 50  # a jump spans 2**rung periods
RUNGS_AFTER_STOP, RUNGS_AFTER_LAST_JUMP = 4, 2  # how many more are tried
ACCURACY, ACCURACY_AFTER_STOP = 0.02, 0.1  # a jump's correction, as a share of the jump
STOP_PRECISION = 1 / 1000  # of the count
FAINT = 0.1  # an oscillation this much smaller than the drift cannot sway the stopping rule
MOST_FADING = 4  # the factor by which an oscillation may shrink or grow in one jump
SLIM_CHANCE = 0.01


SAMPLINGS = ("shuffle", "replace", "in_order")


class Batches(NamedTuple):
    size: int
    sampling: str


@dataclass(frozen=True, eq=False)
class DescentPlan:
    """A run to follow, and how hard to try. With batches, `descent` is what its updates do on average."""

    land: Landscape
    descent: Descent
    start: Array
    max_iter: int | None = None
    effort: float = 1.0  # scales the number of updates that may be simulated
    most_jumps: int = MOST_JUMPS
    most_close_calls: float = math.inf  # past this, whoever asked has no use for the run
    exact_until: int = 0  # no jump before this update
    task: str = "Predicting your run"  # for progress messages
    batches: Batches | None = None
    step_name: str = ""  # the user's variable
    step_scale: float = 1.0  # its value, if it is some other multiple of the step on a sum or a mean

    @property
    def step_unit(self) -> float:
        """Turns a step on the summed gradient of all the rows into the user's own."""
        problem = self.land.problem
        share = self.batches.size / problem.objective.rows if self.batches and problem.reduction == "sum" else 1.0
        return self.step_scale * problem.divisor / share

    @property
    def shown_step(self) -> float:
        """The step under the user's own sum or mean."""
        return self.descent.step * self.step_unit

    def spelled(self, shown_step: float) -> str:
        return f"{self.step_name} = {shown_step:g}" if self.step_name else f"step {shown_step:g}"

    def with_step(self, shown_step: float) -> DescentPlan:
        return replace(self, descent=replace(self.descent, step=shown_step / self.step_unit))

    @property
    def guaranteed(self) -> bool:
        """Whether a theorem says that the run converges, from any start."""
        land, descent = self.land, self.descent
        if land.optimum is None or descent.momentum or land.repels(descent):
            return False
        return descent.step < land.safe_step or descent.step * land.secant_curvature < 2

    @property
    def budget(self) -> int:
        """The most real updates."""
        affordable = self.effort * min(MOST_UPDATES, MOST_CELLS / self.land.objective.cells)
        if self.land.repels(self.descent):
            affordable = min(affordable, max(REPELLED_SHARE * affordable, self.max_iter or 0))
        return max(FEWEST_UPDATES, int(affordable))

    @property
    def opening(self) -> float:
        """The number of real updates before the first jump."""
        wanted: float = OPENING_GUARANTEED if self.guaranteed else OPENING_STABLE
        if self.land.repels(self.descent):
            wanted = OPENING_REPELLED
        affordable = OPENING_CELLS / self.land.objective.cells * max(wanted / OPENING_STABLE, 1)
        ringing = RINGING_TIMES * self.descent.momentum / (1 - self.descent.momentum)
        return max(self.effort * min(wanted, affordable) + ringing, self.exact_until)


def follow(plan: DescentPlan) -> Orbit:
    orbit = Orbit(plan)
    orbit.run()
    return orbit


class Orbit:
    """What a run does if nothing stops it, and when a stop would."""

    def __init__(self, plan: DescentPlan) -> None:
        self.plan, self.land, self.descent = plan, plan.land, plan.descent
        self.w, self.velocity = plan.start, np.zeros_like(plan.start)
        self.track = Track(self.w, float(self.land.objective.loss(self.w)))
        self.simulated = self.jumps = 0
        self.fired: int | None = None
        self.first_rise: int | None = None
        self.close_calls: list[int] = []  # updates at which a jump's error may have made or missed a stop
        self.period: int | None = None  # set once the orbit has settled on a cycle
        self.escaped = False
        self.arrived = plan.guaranteed
        self.trapped = False  # whether real updates, not jumps, led into a ball that contracts
        self._budget = plan.budget + plan.exact_until
        self.limit = self.descent.tol * self.land.objective.total_weight  # tol, for the summed loss
        self._chance_of_a_stop = 0.0  # summed over the close calls
        self._rhythm = 2  # the lag at which changes of the loss are compared
        self._rung = ENDLESS_RUNG  # of the last jump

    def run(self) -> None:
        next_try = self.plan.opening
        while not self._finished():
            stretch = self._simulate()
            if self._finished() or self.simulated < next_try:
                continue
            began = self.now
            self._drift(stretch)
            if self.now - began <= 2 * len(stretch.iterates):
                next_try = self.simulated + min(self.track.since_jump // 4, LONGEST_PAUSE)

    @property
    def now(self) -> int:
        return self.track.now

    @property
    def cost(self) -> int:
        return self.simulated + JUMP_COST * self.jumps

    @property
    def is_abandoned(self) -> bool:
        return len(self.close_calls) > self.plan.most_close_calls

    def weights_at(self, update: int) -> Array | None:
        """None if the run could not be followed that far."""
        if update <= self.now:
            w = self.track.weights_at(update)
            return w if np.isfinite(w).all() else None
        if self.period:
            on_the_cycle: Array = self.ahead(self.period).iterates[(update - self.now) % self.period]
            return on_the_cycle
        return self.w if self._at_rest() else None

    def ahead(self, count: int) -> Stretch:
        return self.descent.advance(self.land.objective, self.w, self.velocity, count)

    def length(self, move: Array) -> float:
        """The largest change of a margin, counting less on rows that are far out."""
        probe = self.land.probe
        return float((np.abs(probe @ move[: len(self.w)]) / (1 + np.abs(probe @ self.w) / FAR_OUT)).max())

    def turns(self, points: Points, lag: int) -> tuple[Array, Array]:
        """Where a rise turns into a fall, the change in the loss may land within tol of zero, or stride over it.

        Returns those updates, up to the stop, and the chance that each had of landing.
        """
        changes = np.diff(points.losses)
        before, after, updates = changes[:-lag], changes[lag:], points.updates[lag + 1 :]
        unbroken = updates - points.updates[: -lag - 1] == lag + 1
        chances = 2 * self.limit / np.abs(after - before)
        turning = (before * after < 0) | (updates == self.fired)
        close = unbroken & turning & (chances < 1) & (updates <= (self.fired or np.inf))
        return updates[close], chances[close]

    def _finished(self) -> bool:
        known = self.arrived or self.land.optimum is None
        stopped = self.fired is not None or (not self.descent.tol and self._at_rest())
        if self.land.optimum is None and not self.descent.tol:  # nothing but the budget is left to wait for
            stopped |= self.now >= (self.plan.max_iter or np.inf)
        return (known and stopped) or self.escaped or self.period is not None or self._spent()

    def _at_rest(self) -> bool:
        return self.arrived and self.length(self.w - self.land.nearest_optimum(self.w)) < SETTLED

    def _spent(self) -> bool:
        return self.simulated >= self._budget or self.jumps >= self.plan.most_jumps or self.is_abandoned

    def _simulate(self) -> Stretch:
        objective = self.land.objective
        count = max(stretch_length(objective, 4 * self.track.since_jump), SHORTEST_STRETCH)
        stretch, began, waiting = self.ahead(count), self.now, self.fired is None
        risen, fires = rises(stretch.losses), self.descent.fires(objective, stretch)
        if self.first_rise is None and len(risen):
            self.first_rise = began + int(risen[0])
        if waiting and len(fires):
            self.fired = began + int(fires[0])
        self.track.add_updates(stretch)
        self.simulated += count
        if waiting and self.jumps and self.descent.stop == "loss_change":
            self._note_close_calls(count)
        self.escaped = not stretch.losses[-1] < ESCAPED_LOSS
        self._move(stretch.iterates[-1], stretch.velocity)
        progress.info(
            "%s: simulating step %.3g, now at update %s", self.plan.task, self.plan.shown_step, f"{self.now:,}"
        )
        return stretch

    def _note_close_calls(self, count: int) -> None:
        updates, chances = self.turns(self.track.recent(count + self._rhythm + 1), self._rhythm)
        self._chance_of_a_stop += chances.sum()
        if self._chance_of_a_stop > SLIM_CHANCE or self.fired is not None:
            self.close_calls.extend(int(update) for update in updates)

    def _move(self, w: Array, velocity: Array) -> None:
        self.w, self.velocity = w, velocity
        waiting = self.fired is None and self.descent.tol and not self._spent()
        if self.arrived or waiting or self.land.optimum is None or self.land.repels(self.descent):
            return
        gap = max(self.length(w - self.land.optimum), self.length(velocity))
        smallest_cycle = self.land.slack(self.descent) ** 0.5  # the scale of any cycle that the curvature allows
        if gap < NEAR and not self.descent.momentum and self.land.traps(w, self.descent.step):
            self.arrived, self.trapped = True, not self.jumps
        elif gap < ARRIVED * smallest_cycle:
            worst = np.abs(self.land.objective.scores(w - self.land.optimum)).max()
            self.arrived = worst < ARRIVED_ON_EVERY_ROW * smallest_cycle

    def _drift(self, stretch: Stretch) -> None:
        """Jump for as long as the run is regular, then hand back to simulation."""
        period, last_jump = self._recurrence(stretch), self.jumps + JUMPS_IN_A_ROW
        while period and not self._finished() and (period == 1 or self.jumps < last_jump):
            model = Linearisation(self.land.objective, self.descent, self.w, self.velocity, period)
            if not model.is_stable():
                if period == 1 and self.fired is None:
                    # An oscillation sets in. It grows from rounding in a real run, but sooner from a jump's error.
                    self.close_calls.append(self.now)
                period, last_jump = 2 * period, self.jumps + 1
                model = Linearisation(self.land.objective, self.descent, self.w, self.velocity, period)
            elif period > 1 and self._settles(model):
                break
            if not self._jump(model):
                break

    def _recurrence(self, stretch: Stretch) -> int | None:
        """The shortest period over which the run almost repeats itself; 1 if it moves smoothly."""
        path = self.track.recent(2 * LONGEST_PERIOD + 2).path
        ringing = self.descent.momentum and len(rises(stretch.losses))
        # However small, an oscillation that outweighs the drift decides when the rule fires.
        swaying = self.fired is None and _swing(path[-3:]) is not None
        if not ringing and not swaying and self.length(path[-1] - 2 * path[-2] + path[-3]) < QUIET:
            return 1
        margins = path @ self.land.probe[:: math.ceil(len(self.land.probe) / RHYTHM_ROWS)].T
        margins /= 1 + np.abs(margins[-1]) / FAR_OUT
        near = np.flatnonzero(np.abs(margins[-2::-1] - margins[-1]).max(1) < QUIET) + 1
        for period in near[(near > 1) & (near <= (len(path) - 1) // 2)].tolist():
            if np.abs(margins[-period:] - margins[-2 * period : -period]).max() < QUIET:
                return int(period)
        return None

    def _settles(self, model: Linearisation) -> bool:
        """Whether the run is on a stable cycle: 10^15 more periods would take it nowhere else."""
        if not self.length(model.move(ENDLESS_RUNG)) < SETTLED:
            return False
        path = self.ahead(model.period).iterates
        period = next((k for k in range(1, len(path)) if self.length(path[k] - path[0]) < SAME_POINT), model.period)
        if period > 1:
            self._simulate()
            self.period = period
        return period > 1

    def _jump(self, model: Linearisation) -> bool:
        """Take the longest accurate jump that passes no event. Before the stop, it at most doubles the count."""
        waiting, smooth = self.fired is None, model.period == 1
        longest = int(math.log2(max(self.now // model.period, 1)))
        if not waiting:
            longest += RUNGS_AFTER_STOP
        here = self.ahead(model.period) if waiting and not smooth else None
        if here is not None:
            longest = min(longest, self._rung + RUNGS_AFTER_LAST_JUMP)
        stop_within = np.inf
        for rung in range(longest, SHORTEST_RUNG - 1, -1):
            count = model.period << rung
            if waiting and smooth and (reading := model.progress(rung)) <= self.limit:
                stop_within = count if reading >= -self.limit else np.inf
                continue
            if waiting and self.now < (self.plan.max_iter or 0) < self.now + count:
                continue
            if smooth and self.descent.momentum and self.first_rise is None and model.climbs(rung):
                continue
            if (state := self._landing(model, rung, here)) is not None:
                w, velocity = model.split(state)
                risen = 0 if here is None else len(rises(here.losses)) << rung
                self.track.add_jump(count, risen, w, float(self.land.objective.loss(w)))
                self.jumps, self._rung, self._rhythm = self.jumps + 1, rung, max(model.period, 2)
                if stop_within < STOP_PRECISION * self.now:
                    self.fired = self.now
                self._move(w, velocity)
                return True
        return False

    def _landing(self, model: Linearisation, rung: int, here: Stretch | None) -> Array | None:
        """The state after 2**rung periods, if it is accurate and keeps the rhythm of the period `here`."""
        move = model.move(rung)
        if not (length := self.length(move)) < LONGEST_JUMP:
            return None
        correction = model.correction(rung)
        accuracy = ACCURACY if self.fired is None else ACCURACY_AFTER_STOP
        if not self.length(correction) <= accuracy * length + ROUNDING_OF_A_MARGIN:
            return None
        state: Array = model.state + move + correction
        if here is None:
            return state
        objective = self.land.objective
        there = self.descent.advance(objective, *model.split(state), model.period)
        if len(self.descent.fires(objective, there)) or not np.array_equal(rises(here.losses), rises(there.losses)):
            return None
        if (swing := _swing(here.iterates)) is None:
            return state if _swing(there.iterates) is None else None
        # The oscillation can be far smaller than the jump, so it needs an accuracy of its own.
        kept, error = (
            abs(swing @ each) / (swing @ swing) for each in (_wobble(there.iterates), correction[: len(swing)])
        )
        return state if 1 / MOST_FADING < kept < MOST_FADING and error < ACCURACY * kept else None


def _wobble(path: Array) -> Array:
    """How the first move of a period differs from its average move."""
    wobble: Array = path[1] - path[0] - (path[-1] - path[0]) / (len(path) - 1)
    return wobble


def _swing(path: Array) -> Array | None:
    """The wobble, unless it is faint beside the drift, or only rounding."""
    wobble, drift = _wobble(path), (path[-1] - path[0]) / (len(path) - 1)
    floor = FAINT * np.linalg.norm(drift) + ROUNDING * np.linalg.norm(path[0])
    return wobble if np.linalg.norm(wobble) > floor else None
