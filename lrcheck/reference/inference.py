"""Standard errors, and what follows from them."""

import math
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.reference.columns import local_basis
from lrcheck.solvers.inverses import invert
from lrcheck.solvers.run import require_matrix

Z_95 = 1.959963984540054  # the normal distribution's 97.5th percentile
SMALLEST_P = 1e-300  # near the end of double precision


class Wald(NamedTuple):
    z_values: Array
    p_values: Array
    confidence_intervals: Array


def standard_errors(objective: Objective, w: Array) -> Array:
    """Of the expanded weights, from the inverse Hessian."""
    require_matrix(objective.size, "A standard error")
    expand = objective.design.expand
    if (inverse := invert(objective.hessian(w), 1e6)) is not None:
        half = expand(inverse).reshape(objective.size, -1)
        return np.sqrt(expand(half.T).reshape(half.shape[1], -1).diagonal()).reshape(expand(w).shape)
    errors: Array = np.linalg.norm(expand(local_basis(objective, w).T), axis=0)
    return errors


def wald(weights: Array, errors: Array) -> Wald:
    z = weights / errors
    p = np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z.flat]).reshape(z.shape)
    return Wald(z, p, np.stack([weights - Z_95 * errors, weights + Z_95 * errors], axis=-1))


def wald_cells(z: float, p: float, interval: Array) -> list[str]:
    low, high = interval
    return [f"{z:.3f}", f"{p:.3g}" if p >= SMALLEST_P else f"<{SMALLEST_P:g}", f"{low:.4g} to {high:.4g}"]
