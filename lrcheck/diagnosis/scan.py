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
    steps = np.r_[np.geomspace(low, 0.97 * turn, max(detail // 8, 4)), np.geomspace(1.01 * turn, 6 * turn, detail)]
    counts, late_losses = [], []
    for step in steps:
        with np.errstate(all="ignore"):
            orbit = Orbit(land, replace(descent, step=step / divisor), start, effort=0.1)
            tail = orbit.descent.advance(land.objective, orbit.w, orbit.velocity, min(64, orbit.budget)).losses
        counts.append(orbit.fired if orbit.arrived and orbit.fired is not None else np.nan)
        late_losses.append(np.array([land.best_loss] if orbit.arrived else tail[tail < 1e30]) / divisor)
    return Scan(steps, np.array(counts, float), late_losses, thresholds, land.problem.reduction)
