"""Which columns are dependent, and a basis in which the others are orthonormal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrcheck.objective import Array, Objective
from lrcheck.problem import MAX_VALUE
from lrcheck.results import InputError
from lrcheck.solvers import steering

DEPENDENT = 1e-13  # columns that agree to about 13 digits are the same column


class Whitening(NamedTuple):
    basis: Array  # one column for each independent column; the rows of the others are zero
    null: Array  # its columns span the directions that change no margin
    dependent: tuple[int, ...]  # every column that takes part in a dependence


def typical_sizes(objective: Objective, centre: Array) -> Array:
    """For each column of X, a median distance from `centre` that outliers and zeros do not sway."""
    gaps = np.sort(np.abs(objective.X[steering.spread_rows(objective.rows, 500)] - centre), axis=0)
    middle = len(gaps) - 1 - np.count_nonzero(gaps, axis=0) // 2
    sizes: Array = gaps[middle, np.arange(gaps.shape[1])]
    for column in np.flatnonzero(sizes == 0):
        sizes[column] = np.abs(objective.X[:, column] - centre[column]).max() or 1.0
    return sizes


def row_sizes(block: Objective, centre: Array, sizes: Array) -> Array:
    scaled = block.X - centre
    scaled /= sizes
    norms: Array = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) + block.intercept)
    return np.where(norms > 0, norms, 1.0)


def even_rows(objective: Objective) -> Callable[[Objective], Array]:
    """Row factors under which no outlier drowns the other rows, and rows without weight drop out."""
    centre = np.zeros(objective.X.shape[1])
    sizes = typical_sizes(objective, centre)
    if sizes.min(initial=1.0) < 1 / MAX_VALUE:  # their squares underflow, and they would pass for zeros
        raise InputError(f"Column {sizes.argmin() + 1} of X has values below {1 / MAX_VALUE:g} in size. Rescale it.")

    def factors(block: Objective) -> Array:
        counts = block.row_weights > 0
        result: Array = counts / np.maximum(row_sizes(block, centre, sizes) / 100, 1.0) ** 2
        return result

    return factors


def whiten(objective: Objective, factors: Callable[[Objective], Array]) -> Whitening:
    """From a QR factorisation of diag(factors)^(1/2) Z, which keeps the digits that a Gram matrix loses."""
    triangle: Array = np.zeros((0, objective.size)) if objective.ridge is None else np.sqrt(objective.ridge_matrix)
    for block in objective.blocks():
        roots, length = np.sqrt(factors(block)), max(2048, 4 * objective.size)
        for cut in (slice(first, first + length) for first in range(0, block.rows, length)):
            triangle = _triangle(np.vstack([triangle, block.take(cut).folded().X * roots[cut, None]]))
    norms = np.linalg.norm(triangle, axis=0)
    norms[norms == 0] = 1.0
    triangle = triangle / norms
    _, singular, directions = np.linalg.svd(triangle)
    rank = np.count_nonzero(singular > DEPENDENT * max(singular[0], 1.0))
    null = directions[rank:].T
    # The null vectors are only as sharp as the gap above them.
    noise = min(DEPENDENT / singular[rank - 1], 1e-4) if rank else 0.0
    involved = np.linalg.norm(null, axis=1) > noise
    null = null * involved[:, None]
    kept = np.setdiff1d(np.arange(objective.size), _redundant(null))
    basis = np.zeros((objective.size, len(kept)))
    basis[kept] = np.linalg.inv(_triangle(triangle[:, kept])) / norms[kept, None]
    return Whitening(basis, null / norms[:, None], tuple(np.flatnonzero(involved).tolist()))


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _redundant(null: Array) -> list[int]:
    """Columns to leave out so that the rest are independent; later ones go first."""
    columns = []
    for _ in range(null.shape[1]):
        shares = np.linalg.norm(null, axis=1)
        columns.append(int(np.flatnonzero(shares > shares.max() / 100)[-1]))
        unit = null[columns[-1]] / shares[columns[-1]]
        null = null - np.outer(null @ unit, unit)
    return columns
