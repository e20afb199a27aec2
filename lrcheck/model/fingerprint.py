"""A few sums of X, which is not copied. One reading both clears its values and shows later whether it has changed."""

import numpy as np

from lrcheck.model import threads
from lrcheck.model.arrays import Array, even_cuts
from lrcheck.model.design import Design

ROUNDING = 1e-11  # relative to the largest sum that the terms could make
ORDINARY = 1e70  # a cell that is too large could hide in a smaller sum only if 30 digits cancelled


def fingerprint(X: Array) -> Array:
    """For each block and column, a number that moves when the column is scaled, shifted, reordered or edited."""
    cuts = even_cuts(len(X), Design(X).block_rows)
    factors = _row_factors(cuts[0].stop)

    def of_block(cut: slice) -> Array:
        return Design(X[cut]).pull(factors[: len(X[cut])])

    with np.errstate(all="ignore"):
        return np.array(threads.mapped(of_block, cuts)) if len(cuts) > 1 else factors @ X


def is_ordinary(mark: Array) -> bool:
    """Whether it rules out NaN, infinite and huge cells."""
    return bool(np.abs(mark).max(initial=0.0) < ORDINARY)


def has_changed(X: Array, before: Array) -> bool:
    with np.errstate(all="ignore"):
        scale = np.sqrt(np.einsum("ij,ij->j", X, X)) * np.linalg.norm(_row_factors(min(len(X), Design(X).block_rows)))
        return not (np.abs(fingerprint(X) - before) <= ROUNDING * scale).all()


def _row_factors(rows: int) -> Array:
    """In no simple ratios, or the regular pattern of a designed experiment would cancel."""
    factors: Array = np.sqrt(np.arange(np.pi, np.pi + rows - 0.5))
    return factors
