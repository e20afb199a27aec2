"""Stand-ins for the inverse Hessian, from cheap to exact. They steer; the exact gradient decides."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.objective import Array, Objective

MAX_INFLATION = 1e10  # past this variance inflation, a Hessian has too few digits left to steer by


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
    first, rows = int(objective.intercept), objective.rows
    centre = np.zeros(objective.size)
    if objective.intercept:
        centre[1:] = np.full(rows, 1 / rows) @ objective.X
    squares = np.r_[[rows] * first, np.einsum("ij,ij->j", objective.X, objective.X)]
    spreads = np.maximum(squares - rows * centre**2, squares / MAX_INFLATION)
    mean_curvature = objective.take(spread_rows(rows, 300)).curvatures(w).mean()
    diagonal = mean_curvature * spreads + objective.penalty_gradient(np.ones(objective.size))
    if not diagonal.min() > 0:
        return None

    def times(v: Array) -> Array:
        solution: Array = (v - centre * v[0]) / diagonal
        solution[0] -= centre @ solution
        return solution

    return Inverse(times, 1 / diagonal)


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


def spread_rows(rows: int, count: int) -> Array:
    """Evenly spread row numbers, jittered so that they miss no phase of periodic data."""
    if count >= rows:
        return np.arange(rows)
    index = np.arange(count)
    return ((index + index * 0.6180339887498949 % 1.0) * (rows / count)).astype(np.intp)


def sample(objective: Objective, count: int) -> Objective:
    """A small objective that estimates the whole. Rare events need more rows, and of both classes."""
    positive = (objective.X[:, 0] if objective.sign is None else objective.sign) > 0  # folded, the ones are the signs
    if 0.2 < np.count_nonzero(positive) / objective.rows < 0.8:
        rows = spread_rows(objective.rows, count)
        shares = np.full(len(rows), objective.rows / len(rows))
    else:
        classes = [np.flatnonzero(members) for members in (positive, ~positive) if members.any()]
        picks = [members[spread_rows(len(members), max(count // 2, min(2 * count, 4000)))] for members in classes]
        rows = np.concatenate(picks)
        shares = np.concatenate([np.full(len(p), len(c) / len(p)) for p, c in zip(picks, classes)])
    part = objective.take(rows)
    return replace(part, weight=part.weighted(shares))
