"""Stand-ins for the inverse Hessian, from cheap to exact. They steer; the exact gradient decides."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array, spread_rows
from lrcheck.model.objective import Objective

MAX_INFLATION = 1e10  # past this variance inflation, a Hessian has too few digits left to steer by
CURVATURE_ROWS = 300  # enough for the mean curvature


class Inverse(NamedTuple):
    times: Callable[[Array], Array]
    variances: Array  # its diagonal, or an estimate


def by_matrix(objective: Objective, w: Array, single: bool = False) -> Inverse | None:
    inverse = invert(objective.hessian(w, single), 1e4 if single else MAX_INFLATION)
    return None if inverse is None else Inverse(inverse.dot, inverse.diagonal())


def invert(matrix: Array, most_inflation: float = MAX_INFLATION) -> Array | None:
    """The inverse of a Gram matrix in any units, or None if its columns are nearly dependent."""
    scale = matrix.diagonal() ** -0.5
    scales = scale[:, None] * scale
    try:
        inverse: Array = np.linalg.inv(matrix * scales)
    except np.linalg.LinAlgError:
        return None
    sound = all(0.5 < inflation < most_inflation for inflation in inverse.diagonal().tolist())
    return inverse * scales if sound else None


def by_diagonal(objective: Objective, w: Array) -> Inverse | None:
    """Treats the centred columns as uncorrelated and all rows as equally curved, which needs no matrix."""
    design, rows = objective.design, objective.rows
    centre, squares = np.zeros(design.width), design.squared_columns()
    if design.intercept:
        centre[1:] = np.full(rows, 1 / rows) @ design.X
    spreads = np.maximum(squares - rows * centre**2, squares / MAX_INFLATION)
    some = objective.take(spread_rows(rows, CURVATURE_ROWS))
    # Along these axes, the sets of weights do not interact.
    bends, axes = np.linalg.eigh(some.design.ones().gram(some.curvatures(w)) / some.rows)
    diagonal = np.outer(bends, spreads) + objective.penalty.gradient(np.ones(objective.size)).reshape(design.sets, -1)
    if not diagonal.min() > 0:
        return None

    def times(v: Array) -> Array:
        turned = axes.T @ v.reshape(diagonal.shape)
        solution = (turned - centre * turned[:, :1]) / diagonal
        solution[:, 0] -= solution @ centre
        return np.ravel(axes @ solution)

    return Inverse(times, np.ravel(np.square(axes) @ (1 / diagonal)))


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
    for _ in range(2000):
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
