"""When the loss y log(p) + (1 - y) log(1 - p) fails on a run, because p has rounded to 0 or 1."""

import numpy as np

from lrcheck.diagnosis.orbit import Orbit
from lrcheck.model.arrays import Array

SATURATING_LOGIT = 36  # below it, p cannot round to 1
CHUNK_MARGINS = 2**19
POINTS_IN_A_JUMP = 16


def first_failures(orbit: Orbit, last_update: int | None) -> dict[str, int]:
    """The first updates at which it is "infinite" and "NaN", up to the first NaN."""
    points, land = orbit.track.points, orbit.land
    if land.problem.multiclass:
        return {}  # softmax has no such formula
    suspects = np.flatnonzero(np.linalg.norm(points.path, axis=1) * land.row_norms.max() > SATURATING_LOGIT)
    last = np.inf if last_update is None else last_update
    suspects = suspects[points.updates[np.maximum(suspects - 1, 0)] <= last]
    found: dict[str, int] = {}
    for chunk in np.array_split(suspects, 1 + len(suspects) * land.objective.rows // CHUNK_MARGINS):
        for kind, hits in _failures(orbit, points.path[chunk]).items():
            if hits.any() and kind not in found:
                found[kind] = _first_update(orbit, kind, chunk[hits.argmax()])
        if "NaN" in found:
            break
    return {kind: update for kind, update in found.items() if update <= min(last, found.get("NaN", np.inf))}


def _first_update(orbit: Orbit, kind: str, index: int) -> int:
    """If a jump led to this point of the track, the failure began somewhere along it."""
    points, before = orbit.track.points, max(index - 1, 0)
    shares = np.linspace(1, 0, POINTS_IN_A_JUMP + 1)[1:]
    between = points.path[index] + np.outer(shares, points.path[before] - points.path[index])
    share = shares[_failures(orbit, between)[kind].argmax()]
    return int(np.ceil(points.updates[index] + share * (points.updates[before] - points.updates[index])))


def _failures(orbit: Orbit, path: Array) -> dict[str, Array]:
    margins = orbit.land.objective.scores(path)
    p = 1 / (1 + np.exp(-margins * orbit.land.problem.objective.design.sign))
    saturated = (p == 0) | (p == 1)
    nan = (saturated & (margins > 0)).any(1)
    return {"infinite": saturated.any(1) & ~nan, "NaN": nan}
