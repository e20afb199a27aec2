"""Which columns are dependent, and a basis in which the others are orthonormal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array, spread_rows
from lrcheck.model.design import Design
from lrcheck.model.inputs import MAX_VALUE
from lrcheck.model.objective import Objective
from lrcheck.results import InputError
from lrcheck.solvers.inverses import invert

DEPENDENT = 1e-13  # columns that agree to about 13 digits are the same column
WELL_CONDITIONED = 1e6  # the variance inflation up to which a Gram matrix has digits to spare


class Whitening(NamedTuple):
    basis: Array  # one column for each independent column; the rows of the others are zero
    null: Array  # its columns span the directions that change no margin
    dependent: tuple[int, ...]  # every column that takes part in a dependence


def typical_sizes(design: Design, centre: Array) -> Array:
    """For each column of X, a median distance from `centre` that outliers and zeros do not sway."""
    gaps = np.sort(np.abs(design.X[spread_rows(design.rows, 500)] - centre), axis=0)
    middle = len(gaps) - 1 - np.count_nonzero(gaps, axis=0) // 2
    sizes: Array = gaps[middle, np.arange(gaps.shape[1])]
    for column in np.flatnonzero(sizes == 0):
        sizes[column] = np.abs(design.X[:, column] - centre[column]).max() or 1.0
    return sizes


def row_sizes(block: Design, centre: Array, sizes: Array) -> Array:
    scaled = block.X - centre
    scaled /= sizes
    norms: Array = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) + block.intercept)
    return np.where(norms > 0, norms, 1.0)


def even_rows(objective: Objective) -> Callable[[Objective], Array]:
    """Row factors under which no outlier drowns the other rows, and rows without weight drop out."""
    centre = np.zeros(objective.design.X.shape[1])
    sizes = typical_sizes(objective.design, centre)
    if sizes.min(initial=1.0) < 1 / MAX_VALUE:  # their squares underflow, and they would pass for zeros
        raise InputError(f"Column {sizes.argmin() + 1} of X has values below {1 / MAX_VALUE:g} in size. Rescale it.")

    def factors(block: Objective) -> Array:
        counts = block.curvatures(np.zeros(block.size)) > 0
        result: Array = counts / np.maximum(row_sizes(block.design, centre, sizes) / 100, 1.0) ** 2
        return result

    return factors


def whiten(objective: Objective, factors: Callable[[Objective], Array], usable: Array | None = None) -> Whitening:
    """From a QR factorisation of diag(factors)^(1/2) Z, which keeps the digits that a Gram matrix loses.

    Only the `usable` weights take part; by default, all.
    """
    chosen = np.arange(objective.size) if usable is None else np.flatnonzero(usable)
    triangle: Array = np.diag(np.sqrt(objective.penalty.diagonal(objective.size)[chosen]))
    if objective.penalty.ridge is None:
        triangle = triangle[:0]
    length = max(2048, 4 * len(chosen)) // objective.design.sets
    for block in objective.blocks():
        block_factors = factors(block)
        for cut in (slice(first, first + length) for first in range(0, block.rows, length)):
            root = block.design.take(cut).gram_root(block_factors[..., cut])
            triangle = _triangle(np.vstack([triangle, root[:, chosen]]))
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
    kept = np.setdiff1d(np.arange(len(chosen)), _redundant(null))
    basis, directions = np.zeros((objective.size, len(kept))), np.zeros((objective.size, null.shape[1]))
    basis[chosen[kept]] = np.linalg.inv(_triangle(triangle[:, kept])) / norms[kept, None]
    directions[chosen] = null / norms[:, None]
    return Whitening(basis, directions, tuple(chosen[involved].tolist()))


def whiten_but_for_zeros(gram: Array) -> Whitening | None:
    """The same from the Gram matrix, if all that is wrong with it is columns of zeros."""
    kept, identity = gram.diagonal() > 0, np.eye(len(gram))
    if not kept.any() or (inverse := invert(gram[kept][:, kept], WELL_CONDITIONED)) is None:
        return None
    basis = identity[:, kept] @ np.linalg.cholesky(inverse)
    return Whitening(basis, identity[:, ~kept], tuple(np.flatnonzero(~kept).tolist()))


def local_basis(objective: Objective, w: Array, usable: Array | None = None, squared: bool = False) -> Array:
    """A basis for the usable weights that whitens the Hessian at w, or with `squared` the certificate."""
    largest = objective.curvatures(w).max() if squared else 1.0

    def factors(block: Objective) -> Array:
        curvatures = block.curvatures(w)
        return np.square(curvatures) / largest if squared else curvatures

    return whiten(objective, factors, usable).basis


def coordinates(basis: Array, w: Array) -> Array:
    kept = basis.any(1)
    return np.linalg.solve(basis[kept], w[kept])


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
