"""The verdict on one step and on its stopping rule, each with its reason."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.diagnosis.landscape import Landscape
from lrcheck.diagnosis.orbit import Orbit
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.objective import EPS, Array
from lrcheck.results import counted
from lrcheck.solvers.descent import Descent
from lrcheck.solvers.optimum import distance

SOUND_ERROR = 0.01  # relative, in both the weights and the logits
SOUND_DISTANCE = 0.01  # standard errors; this serves where the optimum is near zero


@dataclass(frozen=True, eq=False)
class Outcome:
    land: Landscape
    descent: Descent
    orbit: Orbit
    verdict: Verdict
    proved: bool
    reason: str
    max_iter: int | None
    erratic: bool  # whether rounding alone changes the count

    @property
    def stopped_by_rise(self) -> bool:
        rise, fired = self.orbit.first_rise, self.orbit.fired
        return self.descent.stop_on_rise and rise is not None and (fired is None or rise <= fired)

    @property
    def iterations(self) -> int | None:
        count = self.orbit.first_rise if self.stopped_by_rise else self.orbit.fired
        return None if count is None or count > (self.max_iter or count) else count

    @property
    def last_update(self) -> int | None:
        return self.max_iter if self.iterations is None else self.iterations

    @cached_property
    def miss(self) -> tuple[float, float] | None:
        """Where the run ends: its relative error, and its distance in standard errors."""
        update = self.last_update
        if update is None or self.land.optimum is None or (update > self.orbit.now and not self.orbit.arrived):
            return None
        objective, w = self.land.objective, self.orbit.weights_at(update)
        optimum = self.land.nearest_optimum(w)
        pairs = [(w - optimum, optimum), (self.land.probe @ (w - optimum), self.land.probe @ optimum)]
        with np.errstate(all="ignore"):
            error = max(
                float(np.linalg.norm(gap) / np.linalg.norm(whole)) if gap.any() else 0.0 for gap, whole in pairs
            )
            return error, distance(objective, w, optimum)

    @property
    def stop_verdict(self) -> StopVerdict | None:
        if self.iterations is None:
            unknown = self.verdict == Verdict.UNDECIDED and self.orbit.now < (self.max_iter or np.inf)
            return None if unknown else StopVerdict.BUDGET_EXHAUSTED
        if self.verdict == Verdict.UNDECIDED:
            return None
        if self.stopped_by_rise:
            harmless = self.verdict == Verdict.CONVERGES or (
                self.verdict == Verdict.NO_OPTIMUM and self.orbit.slack > 0
            )
            return StopVerdict.FALSE_ALARM if harmless else StopVerdict.SOUND
        if self.verdict != Verdict.CONVERGES or self.miss is None:
            return StopVerdict.FALSE_CONVERGENCE
        near = self.miss[0] <= SOUND_ERROR or self.miss[1] <= SOUND_DISTANCE
        return StopVerdict.SOUND if near else StopVerdict.PREMATURE

    @cached_property
    def textbook_failures(self) -> dict[str, int]:
        """The first updates at which y log(p) + (1 - y) log(1 - p) is "infinite" or "NaN" on this run."""
        updates, path, _ = self.orbit.history
        objective, signs = self.land.objective, self.land.problem.objective.sign
        assert signs is not None
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(np.linalg.norm(path, axis=1) * self.land.row_norms.max() > 36)

            def failures(points: Array) -> dict[str, Array]:
                margins = objective.margins(points)
                p = 1 / (1 + np.exp(-margins * signs))
                saturated = (p == 0) | (p == 1)
                nan = (saturated & (margins > 0)).any(1)
                return {"infinite": saturated.any(1) & ~nan, "NaN": nan}

            found: dict[str, int] = {}
            for chunk in np.array_split(suspects, 1 + len(suspects) * objective.rows // 2**19):
                for kind, hits in failures(path[chunk]).items():
                    if hits.any() and kind not in found:
                        index = chunk[hits.argmax()]
                        between = np.linspace(max(index - 1, 0), index, 17)[1:]  # matters only across a jump
                        points = path[index] + np.outer(index - between, path[index - 1] - path[index])
                        found[kind] = int(
                            np.ceil(
                                np.interp(between[failures(points)[kind].argmax()], np.arange(len(updates)), updates)
                            )
                        )
                if "NaN" in found:
                    break
        last = min(found.get("NaN", np.inf), np.inf if self.last_update is None else self.last_update)
        return {kind: update for kind, update in found.items() if update <= last}


def predict(
    land: Landscape, descent: Descent, start: Array, max_iter: int | None = None, effort: float = 1.0
) -> Outcome:
    with np.errstate(all="ignore"):
        repels = land.optimum is not None and descent.step * land.final_curvature >= descent.stable_below
        confined = land.without_unstable_directions(descent, start) if repels else None
        orbit = Orbit(confined or land, descent, start, effort)
        verdict, proved, reason = _judge(orbit, symmetric=confined is not None)
        erratic = orbit.is_erratic()
        if verdict == Verdict.CYCLES or (erratic and verdict == Verdict.CONVERGES):
            # After a chaotic spell, the ending can be a toss of a coin. One repeat would often agree by chance.
            nudges = range(1, 1 + int(np.clip(orbit.budget // orbit.simulated, 1, 20 * effort + 1)))
            steps = (descent.step * (1 + 16 * EPS * nudge) for nudge in nudges)
            twins = (Orbit(orbit.land, replace(descent, step=step), start, effort) for step in steps)
            if any(twin.arrived if verdict == Verdict.CYCLES else twin.period for twin in twins):
                verdict, proved = Verdict.UNDECIDED, False
                reason = "The run wanders so wildly that rounding decides whether it finds the optimum (observed)."
    return Outcome(land, descent, orbit, verdict, proved, reason, max_iter, erratic)


def _judge(orbit: Orbit, symmetric: bool) -> tuple[Verdict, bool, str]:
    land, descent = orbit.land, orbit.descent
    divisor, l2 = land.problem.divisor, land.problem.l2
    critical = f"the critical step {descent.stable_below * divisor / (land.final_curvature or 1.0):.4g}"
    seen = f"{counted(orbit.now, 'update')}"
    if descent.step * l2 >= descent.stable_below and not symmetric and _grows(orbit):
        everywhere = land.objective.ridge is not None and land.objective.ridge.all() and not descent.momentum
        return (
            Verdict.BLOWS_UP,
            bool(everywhere),
            (
                f"The step is at or above {descent.stable_below * divisor / l2:.4g}, where the ridge alone overshoots "
                f"at every update, so the weights grow without bound ({'proved' if everywhere else 'observed'})."
            ),
        )
    if land.best.separation:
        wobbles = f" The step is also above {critical} of the overlapping rows, so the loss oscillates." * (
            orbit.slack < 0
        )
        return (
            Verdict.NO_OPTIMUM,
            True,
            f"The data are separated, so the weights grow for ever at any step (proved).{wobbles}",
        )
    if land.optimum is None:
        return Verdict.UNDECIDED, False, "No optimum could be found or ruled out."
    if symmetric and orbit.arrived:
        return (
            Verdict.CONVERGES,
            False,
            (
                "The optimum repels at this step, but symmetry keeps this start out of the directions that repel "
                "(observed). Any nudge, even from rounding, makes the run diverge."
            ),
        )
    if orbit.slack <= 0:
        if orbit.period:
            motion = f"oscillate with period {orbit.period}"
        else:
            motion = "wander chaotically" if orbit.is_chaotic() else f"oscillate, with no fixed period in {seen}"
        return (
            Verdict.DIVERGES,
            True,
            (
                f"The step is above {critical}, so the optimum repels (proved). The weights stay "
                f"bounded and {motion} (observed)."
            ),
        )
    below = f"The step is {'well ' * (orbit.slack > 0.5)}below {critical}"
    if orbit.guaranteed and descent.step * land.most_curvature < 2:
        safe = 2 * divisor / land.most_curvature if land.most_curvature else np.inf
        return (
            Verdict.CONVERGES,
            True,
            f"The step is below the safe step {safe:.4g}, so the loss never rises (proved).",
        )
    if orbit.guaranteed:
        return (
            Verdict.CONVERGES,
            True,
            f"{below}, and every update brings the weights nearer to the optimum (proved).",
        )
    if orbit.trapped:
        return (Verdict.CONVERGES, True, f"{below}, and the run enters a region from which it must converge (proved).")
    if orbit.arrived:
        return (
            Verdict.CONVERGES,
            False,
            f"{below}, so the optimum attracts (proved), and this run reaches it (observed).",
        )
    if orbit.period and not symmetric:
        return (
            Verdict.CYCLES,
            False,
            (
                f"{below}, so the optimum attracts runs that come near (proved), but this one is caught in a stable "
                f"cycle of period {orbit.period} (observed)."
            ),
        )
    return (
        Verdict.UNDECIDED,
        False,
        (
            f"{below}, so the optimum attracts runs that come near (proved), but this one had neither arrived "
            f"nor settled after {seen} (observed)."
        ),
    )


def _grows(orbit: Orbit) -> bool:
    """With the ridge past its limit, each penalised weight flips sign, and gains unless the data hold it."""
    ridge = orbit.land.objective.ridge
    assert ridge is not None
    return bool(ridge.any()) and (orbit.escaped or orbit.period is None)
