"""The optimum that a fit should reach, and the ridge that its answers imply."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case, Unjudged
from lrcheck.checks.conventions import Convention
from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.reference.optimum import find_optimum
from lrcheck.solvers.run import Status


class Target(NamedTuple):
    objective: Objective
    w: Array

    def excess(self, w: Array) -> float:
        """The loss above the optimum, per row. Near it, the quadratic form keeps the digits that a difference loses."""
        gap, rows = w - self.w, self.objective.total_weight
        excess = float(self.objective.loss(w) - self.objective.loss(self.w)) / rows
        if excess < 1e-9:
            bend = gap @ self.objective.gram_times(self.objective.curvatures(self.w), gap)
            return float(bend) / 2 / rows
        return excess if excess < math.inf else math.inf

    @property
    def gain(self) -> float:
        return self.excess(np.zeros_like(self.w))


def target(case: Case, convention: Convention) -> Target:
    objective = convention.objective(case)
    raw = Objective.binary(case.rows[:, 1:], 2 * case.labels - 1, case.repeats, True, objective.penalty.ridge)
    if (found := find_optimum(raw)).status != Status.CONVERGED:
        raise Unjudged("the data have no unique optimum")
    return Target(objective, found.run.w)


def implied_convention(cases: list[Case], answers: list[Array], tol: float) -> Convention | None:
    """The ridge, if any, for which a fit's answers on these cases are optimal."""

    def worst(convention: Convention) -> float:
        # Relative to the gain, or a few steps of descent would pass for a heavy ridge.
        targets = [target(case, convention) for case in cases]
        return max(t.excess(w) / min(4 * t.gain, 1.0) for t, w in zip(targets, answers))

    if not all(np.isfinite(w).all() for w in answers):
        return None
    best = plain = Convention(None)
    least = worst(plain) / 10  # a ridge must explain far more than no ridge does
    for intercept, standardized in [(False, False), (True, False), (False, True)] if least > 1e-13 else ():
        unit = replace(plain, l2=1.0, penalize_intercept=intercept, standardized=standardized)
        pulls = [unit.objective(case).penalty.gradient(w) for case, w in zip(cases, answers)]
        downhill = np.concatenate([case.likelihood.downhill(w) for case, w in zip(cases, answers)])
        for power in (0, 1, -1):
            pull = np.concatenate([pull * float(case.n) ** power for case, pull in zip(cases, pulls)])
            if not 0 < (l2 := float(pull @ downhill / (pull @ pull))) < 1e6:
                continue
            for digits in (0, 1, 2, 12):
                candidate = replace(unit, l2=float(f"{l2:.{digits}e}"), l2_power=power)
                if (excess := worst(candidate)) < least:
                    best, least = candidate, max(excess / 4, 1e-24) if excess > 1e-20 else 0.0
    return best if worst(best) <= tol else None
