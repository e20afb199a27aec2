"""Finite differences that know their own error."""

from collections.abc import Callable

import numpy as np

from lrcheck.model.arrays import Array


def differentiate(function: Callable[[Array], Array], w: Array, steps: Array, noise: Array) -> tuple[Array, Array]:
    """The derivative by each weight, along the last axis, and a bound on its error.

    Central differences at two lengths are extrapolated. Their gap is three times the truncation error of
    the finer one, and far more than that of the result. `noise` bounds the rounding of one evaluation.
    """
    estimates, errors = [], []
    for move, step in zip(np.diag(steps), steps):
        coarse, fine = (
            (function(w + move * share) - function(w - move * share)) / (2 * step * share) for share in (1, 0.5)
        )
        estimates.append(fine + (fine - coarse) / 3)
        errors.append(np.abs(fine - coarse) + 3 * noise / step)
    return np.stack(estimates, -1), np.stack(errors, -1)
