"""Stand-ins for the inverse Hessian, from cheap to exact. They steer; the exact gradient decides."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array, spread_rows
from lrcheck.model.design import Design
from lrcheck.model.objective import Objective
from lrcheck.solvers.run import MAX_MATRIX

MAX_INFLATION = 1e10  # past this variance inflation, a Hessian has too few digits left to steer by
MAX_SINGLE_INFLATION = 1e4
EVEN_UNITS = 1e3  # a range of the diagonal that needs no rescaling
MOST_EXACT_WEIGHTS = 200
CURVATURE_ROWS = 300  # enough for the mean curvature
POWER_STEPS = 8
FEWEST_PRODUCTS, MOST_PRODUCTS = 100, 2000
WEIGHTS_PER_PASS = 25  # a Gram matrix costs one pass over the data for each so many weights


class Inverse(NamedTuple):
    times: Callable[[Array], Array]
    variances: Array  # its diagonal, or an estimate
    matrix_diagonal: Array | float = 0.0  # of what it inverts, if that is known

    @property
    def inflation(self) -> float:
        return float((self.variances * self.matrix_diagonal).max())


def by_matrix(objective: Objective, w: Array, single: bool = False) -> Inverse | None:
    hessian = objective.hessian(w, single)
    inverse = invert(hessian, MAX_SINGLE_INFLATION if single else MAX_INFLATION)
    return None if inverse is None else Inverse(inverse.dot, inverse.diagonal(), hessian.diagonal())


def invert(matrix: Array, most_inflation: float = MAX_INFLATION) -> Array | None:
    """The inverse of a Gram matrix in any units, or None if its columns are nearly dependent."""
    diagonal = matrix.diagonal().tolist()
    try:
        if 0 < max(diagonal) < EVEN_UNITS * min(diagonal):
            inverse: Array = np.linalg.inv(matrix)
        else:  # in such units, the pivots would be chosen badly
            scale = matrix.diagonal() ** -0.5
            scales = scale[:, None] * scale
            inverse = np.linalg.inv(matrix * scales) * scales
    except np.linalg.LinAlgError:
        return None
    inflations = map(operator.mul, diagonal, inverse.diagonal().tolist())
    return inverse if all(0.5 < inflation < most_inflation for inflation in inflations) else None


def by_diagonal(objective: Objective, w: Array) -> Inverse | None:
    """Treats the centred columns as uncorrelated and all rows as equally curved, which needs no matrix."""
    design, rows = objective.design, objective.rows
    centre, squares = np.zeros(design.width), design.squared_columns()
    if objective.weight is not None and not objective.weight.all():
        squares *= design.squared_columns(objective.weight) > 0
    if design.intercept:
        centre[1:] = np.full(rows, 1 / rows) @ design.X
    spreads = np.maximum(squares - rows * centre**2, squares / MAX_INFLATION)
    some = objective.take(spread_rows(rows, CURVATURE_ROWS))
    # Along these axes, the sets of weights do not interact.
    bends, axes = np.linalg.eigh(some.design.ones().gram(some.curvatures(w)) / some.rows)
    diagonal = np.outer(bends, spreads) + objective.penalty.diagonal(objective.size).reshape(design.sets, -1)
    if not diagonal.min() > 0:
        return None

    def times(v: Array) -> Array:
        turned = axes.T @ v.reshape(diagonal.shape)
        solution = (turned - centre * turned[:, :1]) / diagonal
        solution[:, 0] -= solution @ centre
        return np.ravel(axes @ solution)

    return Inverse(times, np.ravel(np.square(axes) @ (1 / diagonal)))


def is_correlated(objective: Objective) -> bool:
    """Whether, in a few rows, some direction varies far more than chance lets it among independent columns."""
    X = objective.design.X[spread_rows(objective.rows, CURVATURE_ROWS)]
    X = X - X.mean(0) if objective.design.intercept else X
    spreads = np.linalg.norm(X, axis=0)
    X, direction = X / np.where(spreads > 0, spreads, 1.0), X[0]
    for _ in range(POWER_STEPS):
        direction = X @ (direction / np.linalg.norm(direction)) @ X
    return bool(np.linalg.norm(direction) > 1.5 * (1 + (X.shape[1] / len(X)) ** 0.5) ** 2)


def whitening_of_columns(objective: Objective) -> Array | None:
    """A basis in which the design's columns are orthonormal, with the ones first; None if they are dependent."""
    design, squares = objective.design, np.zeros((objective.design.width,) * 2)
    for block in objective.blocks():
        squares += Design(block.design.X, None, design.intercept).gram(block.row_weights, single=True)
    if invert(squares, MAX_SINGLE_INFLATION) is None:
        return None
    try:
        return np.linalg.inv(np.linalg.cholesky(squares)).T
    except np.linalg.LinAlgError:
        return None


def by_factors(objective: Objective, whitening: Array, w: Array) -> Inverse | None:
    """For several sets of weights, at the cost of one.

    A row's curvature depends only on its scores. So along the few directions that make the scores, this uses
    the Hessian itself. Along the others it uses the mean curvature, which is exact for Gaussian columns.
    """
    design, sets = objective.design, objective.design.sets
    scoring = np.c_[np.eye(design.width, 1), np.linalg.solve(whitening, w.reshape(sets, -1).T)]
    basis = whitening @ np.linalg.qr(scoring, mode="complete")[0]
    exact = min(scoring.shape[1] if w.any() else 1, design.width, MOST_EXACT_WEIGHTS // sets + 1)
    some = objective.sample(max(objective.rows // 32, 40 * exact * sets, 4 * CURVATURE_ROWS))
    curvatures = some.curvatures(w)
    ridge = objective.penalty.diagonal(objective.size)[: design.width]
    along = replace(
        some.design, X=Design(some.design.X, None, design.intercept).times(basis.T[:exact]).T, intercept=False
    )
    inner = invert(along.gram(curvatures) + np.kron(np.eye(sets), basis.T[:exact] * ridge @ basis[:, :exact]))
    bends, axes = np.linalg.eigh(some.design.ones().gram(curvatures) / objective.total_weight)
    outer = 1 / (bends[:, None] + ridge @ np.square(basis))
    if inner is None or not bends.min() > 0:
        return None

    def times(v: Array) -> Array:
        turned = v.reshape(sets, -1) @ basis
        solution = axes @ (outer * (axes.T @ turned))
        solution[:, :exact] = (inner @ turned[:, :exact].ravel()).reshape(sets, exact)
        return np.ravel(solution @ basis.T)

    return Inverse(times, np.ravel(np.square(axes) @ outer @ np.square(basis).T))


def by_products(objective: Objective, w: Array) -> Inverse | None:
    """Solves with the true Hessian through products alone, for data too wide for the matrix."""
    if (guide := by_diagonal(objective, w)) is None:
        return None
    curvatures = objective.curvatures(w)
    return Inverse(lambda v: solve_by_products(objective, curvatures, v, guide, 1e-2)[0], guide.variances)


def solve_by_products(
    objective: Objective, factors: Array, target: Array, guide: Inverse, tol: float
) -> tuple[Array, bool]:
    """Conjugate gradients on (Z' diag(factors) Z + R) x = target; also says whether `tol` was met."""
    solution, remainder = np.zeros_like(target), target
    direction = guide.times(remainder)
    size = first_size = remainder @ direction
    # Past what the matrix would have cost several times over, that is the better way.
    matrix_cost = objective.size * (1 + objective.size / objective.rows) / WEIGHTS_PER_PASS
    most = min(max(3 * matrix_cost, FEWEST_PRODUCTS), MOST_PRODUCTS) if objective.size <= MAX_MATRIX else MOST_PRODUCTS
    for _ in range(int(most)):
        if not size > tol**2 * first_size:
            break
        image = objective.gram_times(factors, direction)
        if not (bend := direction @ image) > 0:
            break
        solution, remainder = solution + size / bend * direction, remainder - size / bend * image
        guided = guide.times(remainder)
        size, previous = remainder @ guided, size
        direction = guided + size / previous * direction
    return solution, bool(size <= tol**2 * first_size)
