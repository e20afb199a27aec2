"""The condition number, and which remedy would lower it most."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrcheck.datasets import standardized
from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.model.problem import Problem
from lrcheck.reference.columns import whiten
from lrcheck.reference.optimum import find_optimum

TRUSTED_NUMBER = 1e9  # above it, rounding starts to show in the Hessian's smallest eigenvalue
BLAMED_SHARE = 1 / 3  # of the worst column's part, from which a column is named too


class Conditioning(NamedTuple):
    number: float  # of the Hessian at the optimum
    cause: str  # "scale", "offset" or "correlation"
    columns: tuple[str, ...]
    standardized: float  # the number after standardising


class Spectrum(NamedTuple):
    number: float  # a Hessian's largest eigenvalue over its smallest
    flattest: Array  # the direction of the smallest


def intercept_index(problem: Problem) -> int | None:
    """Which weight acts as the intercept: ours, or that of the user's own column of ones."""
    if problem.intercept:
        return 0
    X = problem.objective.design.X
    constant = np.flatnonzero((np.ptp(X, axis=0) == 0) & (X[0] != 0))
    return int(constant[0]) if len(constant) else None


def can_centre(problem: Problem) -> bool:
    """Without an intercept, centring would change the model."""
    return intercept_index(problem) is not None


def attribute(problem: Problem, optimum: Array, raw: float) -> Conditioning:
    """Apply each remedy as a user would. What standardising leaves is correlation."""
    objective, X, centre = problem.objective, problem.objective.design.X, can_centre(problem)
    curvatures = objective.curvatures(optimum)

    def with_columns(columns: Array) -> Spectrum:
        changed = objective.with_columns(columns)
        if not problem.l2:
            return spectrum(changed, curvatures)
        # The ridge acts on the new units, which moves the optimum.
        return spectrum(changed, changed.curvatures(find_optimum(changed).run.w))

    standard, flattest = with_columns(standardized(X, centre))
    if standard >= raw / standard:
        parts = np.linalg.norm(flattest.reshape(-1, len(problem.columns)), axis=0)
        return Conditioning(raw, "correlation", _blamed(problem.columns, parts), standard)
    varies = np.ptp(X, axis=0) > 0
    means = np.where(varies, X.mean(0), 0.0)
    if centre and with_columns(X - means).number < with_columns(standardized(X, centre=False)).number:
        offsets = np.abs(means) / np.where(varies, X.std(0), 1.0)
        return Conditioning(raw, "offset", _blamed(problem.features, offsets), standard)
    sizes = objective.design.squared_columns()
    return Conditioning(raw, "scale", (problem.columns[sizes.argmax()], problem.columns[sizes.argmin()]), standard)


def spectrum(objective: Objective, curvatures: Array) -> Spectrum:
    values, vectors = np.linalg.eigh(objective.gram_of(curvatures))
    if values[0] * TRUSTED_NUMBER > values[-1]:
        return Spectrum(float(values[-1] / values[0]), vectors[:, 0])
    # The smallest eigenvalue is lost to rounding, but the inverse's largest is not.
    inverse_root = whiten(objective, objective.by_block(curvatures)).basis
    directions, lengths, _ = np.linalg.svd(inverse_root)
    return Spectrum(float(values[-1] * lengths[0] ** 2), directions[:, 0])


def _blamed(names: tuple[str, ...], parts: Array) -> tuple[str, ...]:
    return tuple(name for name, part in zip(names, parts) if part >= BLAMED_SHARE * parts.max())
