"""A proof that the optimum exists, is unique and is near.

With c the rows' curvatures at w, let A = diag(c) Z over any subset of the rows, and g the gradient.
If some direction b had Z b >= 0, then |A b|_2 <= |A b|_1 <= -g.b. So q = sqrt(g' (A'A)^-1 g) < 1 rules
out both separation and dependent columns, and then q * sqrt(max c) bounds the distance from the
optimum in standard errors. A small gradient alone proves nothing.

For softmax, c holds a row's probabilities. If b gives its own class leads of t >= 0, then the row adds at most
sum(c^2 t^2) <= (c.t)^2 to |A b|^2, and c.t to -g.b, so the same test holds.
"""

import numpy as np

from lrcheck.model.arrays import Array, spread_rows
from lrcheck.model.objective import Objective
from lrcheck.reference.columns import coordinates, local_basis
from lrcheck.solvers import inverses

NEAR = 1e-3  # standard errors
ROUNDING = 1e-12  # allowance on the eigenvalues of A'A, once its diagonal is scaled to 1


def certify(objective: Objective, w: Array, gradient: Array, among: Array | None = None) -> bool:
    """With `among`, only those weights may move."""
    if among is not None and not among.any():
        return True
    gradient = gradient if among is None else gradient[among]
    # With several sets of weights, each row curves in several directions.
    count = max(int(3 * len(gradient) / objective.design.sets**0.5) + 200, objective.rows // 512)
    while 3 * count < objective.rows:
        if _holds(objective.take(spread_rows(objective.rows, count)), w, gradient, among):
            return True
        count *= 8
    return _holds(objective, w, gradient, among)


def _holds(part: Objective, w: Array, gradient: Array, among: Array | None) -> bool:
    curvatures = part.curvatures(w)
    largest = curvatures.max()
    factors = np.square(curvatures / largest)
    if among is None:
        gram = part.gram(part.by_block(factors), 1 / largest)
    else:
        gram = part.gram_among(among, factors, 1 / largest)
    scale = gram.diagonal() ** -0.5
    scaled_gradient = gradient * scale * (max(largest / NEAR**2, 4.0) ** 0.5 / largest)
    slack = gram * scale * scale[:, None] - scaled_gradient * scaled_gradient[:, None]
    slack.flat[:: len(slack) + 1] -= ROUNDING
    try:
        return bool(np.linalg.cholesky(slack)[-1, -1] > 0)
    except np.linalg.LinAlgError:
        return False


def certify_whitened(objective: Objective, w: Array, usable: Array, tilt: Array | None = None) -> bool:
    """The same test on the usable weights, in the basis that suits it best. `tilt`.w is added to the loss."""
    if not usable.any():
        return True
    basis = local_basis(objective, w, usable, squared=True)
    work, u = objective.rebased(basis), coordinates(basis, w)
    gradient = -work.downhill(u) if tilt is None else tilt @ basis - work.downhill(u)
    return len(u) == usable.sum() and certify(work, u, gradient)


def certify_by_products(objective: Objective, w: Array, gradient: Array) -> bool:
    """The same test without a matrix.

    Conjugate gradients see only the directions that the right-hand side reaches, so a random one
    goes first. A direction without curvature escapes that with a probability near 1e-6.
    """
    curvatures = objective.curvatures(w)
    largest = curvatures.max()
    if (guide := inverses.by_diagonal(objective, w)) is None:
        return False
    factors = np.square(curvatures) / largest
    if objective.penalty.is_zero:
        probe = np.random.default_rng(0).normal(size=objective.size) / np.sqrt(guide.variances)
        image, solved = inverses.solve_by_products(objective, factors, probe, guide, 1e-6 / objective.size**0.5)
        if not (solved and image @ probe < inverses.MAX_INFLATION):
            return False
    solution, solved = inverses.solve_by_products(objective, factors, gradient, guide, 1e-3)
    return solved and bool(gradient @ solution < min(NEAR**2, largest / 4))
