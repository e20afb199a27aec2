"""The optimum that a fit should reach."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case, Unjudged
from lrcheck.checks.conventions import Convention
from lrcheck.model.arrays import Array
from lrcheck.model.class_design import ClassDesign, contrasts
from lrcheck.model.design import Design
from lrcheck.model.objective import Objective
from lrcheck.reference.optimum import distance, find_optimum
from lrcheck.solvers.run import Status


class Target(NamedTuple):
    objective: Objective
    w: Array

    def excess(self, w: Array) -> float:
        """The loss above the optimum, per row. Near it, the quadratic form keeps the digits that a difference loses."""
        objective = self.objective
        excess = float(objective.loss(w) - objective.loss(self.w)) / objective.total_weight
        if excess < 1e-9:
            return (distance(objective, w, self.w) * objective.heft) ** 2 / 2 / objective.total_weight
        return excess if excess < math.inf else math.inf

    def gap(self, one: Array, other: Array) -> float:
        """How far apart two answers are, as the excess that the difference would cause at the optimum."""
        if not np.isfinite(one - other).all():
            return math.inf
        return self.objective.squared_length(self.w, one - other) / 2 / self.objective.total_weight

    @property
    def gain(self) -> float:
        return self.excess(np.zeros_like(self.w))


def target(case: Case, convention: Convention) -> Target:
    objective, features = convention.objective(case), case.rows[:, 1:]
    design, penalty, basis = Design(features, 2 * case.labels - 1, True), objective.penalty, np.eye(case.sets)
    if classes := case.classes:
        if classes.reference is None and penalty.is_smooth:  # one shift of all the classes changes nothing
            basis = contrasts(classes.number)
            penalty = penalty.among(np.arange(len(case.w)) >= case.columns)
        design = ClassDesign(features, None, True, coding=classes.coding @ basis)
    if (found := find_optimum(replace(objective, design=design, penalty=penalty))).status != Status.CONVERGED:
        raise Unjudged("the data have no unique optimum")
    return Target(objective, np.ravel(basis @ found.run.w.reshape(-1, case.columns)))
