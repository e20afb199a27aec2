"""Descent over a range of steps, for the picture of the two thresholds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lrcheck.diagnosis.landscape import Landscape
from lrcheck.diagnosis.orbit import Orbit
from lrcheck.objective import Array
from lrcheck.plots import Scan
from lrcheck.solvers.descent import Descent


def scan(land: Landscape, descent: Descent, start: Array, thresholds: Mapping[str, float]) -> Scan:
    marks, divisor = [*thresholds.values()] or [1.0], land.problem.divisor
    detail = int(np.clip(2e6 // land.objective.X.size, 6, 160))
    low, turn = min(marks) / 3, marks[-1]
    steps = np.r_[np.geomspace(low, 0.74 * turn, max(detail // 8, 4)), np.geomspace(0.8 * turn, 5 * turn, detail)]
    counts, swings = [], []
    with np.errstate(all="ignore"):
        steepest = np.linalg.eigh(land.objective.hessian(start * 0 if land.optimum is None else land.optimum))[1][:, -1]
        for step in steps:
            orbit = Orbit(land, replace(descent, step=step / divisor), start, effort=0.1)
            tail = orbit.descent.advance(land.objective, orbit.w, orbit.velocity, min(64, orbit.budget)).iterates
            counts.append(orbit.fired if orbit.arrived and orbit.fired is not None else np.nan)
            bounded = orbit.descent.step * land.problem.l2 < descent.stable_below
            swings.append(np.diff(tail @ steepest) * (not orbit.arrived) if bounded else np.zeros(0))
    return Scan(steps, np.array(counts, float), swings, thresholds, land.problem.reduction)
