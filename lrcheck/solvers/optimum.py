"""The reference solver: the certified optimum, or the reason why there is none."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lrcheck.objective import Array, Objective
from lrcheck.problem import Problem
from lrcheck.results import counted, listing
from lrcheck.solvers import steering
from lrcheck.solvers.certificate import certify, certify_by_products
from lrcheck.solvers.columns import Whitening, even_rows, whiten
from lrcheck.solvers.newton import newton
from lrcheck.solvers.run import Run, Status, Unsupported
from lrcheck.solvers.separation import Separation, find_separation

TOL = 1e-7
MAX_ITER = 1000
MATRIX_FREE = 500  # from this many weights, try without a d-by-d matrix first
MAX_MATRIX = 10_000


@dataclass(frozen=True, eq=False)
class Optimum:
    status: Status
    run: Run
    whitening: Whitening | None = None
    separation: Separation | None = None

    def dependent(self, problem: Problem) -> tuple[str, ...]:
        return tuple(problem.names[j] for j in self.whitening.dependent) if self.whitening else ()

    def infinite(self, problem: Problem) -> dict[str, str]:
        direction = self.separation.direction if self.separation else ()
        return {name: "+" if b > 0 else "-" for name, b in zip(problem.names, direction) if b}

    def obstacle(self, problem: Problem) -> str:
        """Why there is no unique optimum, or "" if there is one."""
        sentences = []
        if self.separation:
            limits = listing(f"{name} to {sign}infinity" for name, sign in self.infinite(problem).items())
            if one_class(problem.objective):
                cause = "Only one class occurs"
            elif self.separation.complete:
                cause = "The classes are completely separated"
            else:
                rows = counted(int(self.separation.rows.sum()), "row")
                cause = f"The classes are quasi-separated ({rows} can be predicted perfectly)"
            sentences.append(f"{cause}, so no optimum exists: the loss falls for ever by sending {limits}.")
        if names := self.dependent(problem):
            if problem.objective.size > problem.objective.rows:
                cause = (
                    f"There are more weights ({problem.objective.size:,}) than rows, so {listing(names)} are dependent"
                )
            elif len(names) == 1:
                cause = f"Column {names[0]} is zero in every row"
            else:
                cause = f"Columns {listing(names)} are linearly dependent"
                cause += f" ({names[1]} is constant)" if len(names) == 2 and names[0] == "intercept" else ""
            sentences.append(f"{cause}: many different weights fit equally well.")
        if self.status == Status.STALLED:
            sentences.append("The loss is too flat for double precision to show whether or where an optimum exists.")
        return " ".join(sentences)


def find_optimum(
    objective: Objective, start: Array | None = None, tol: float = TOL, max_iter: int = MAX_ITER
) -> Optimum:
    """Newton on the columns as they are. Only if that is not certified: whitening, then linear programs."""
    wide = objective.size >= MATRIX_FREE
    work = objective if wide else objective.compact()
    run = newton(work, start, tol, min(max_iter, 100), matrix_free=wide)
    if _certified(work, run, wide):
        return Optimum(Status.CONVERGED, run)
    if run.iterations >= max_iter:
        return Optimum(Status.MAX_ITER, run)
    if objective.intercept and one_class(objective) and (objective.ridge is None or not objective.ridge[0]):
        live = objective.row_weights > 0
        direction = np.zeros(objective.size)
        direction[0] = np.sign(objective.pull(1.0 * live)[0])
        return Optimum(Status.SEPARATED, run, None, Separation(live, direction, True))
    if wide and run.claim == Status.SEPARATED:
        return Optimum(Status.SEPARATED, run, None, find_separation(objective, run.w, run.w != 0))
    require_matrix(objective.size, "Newton's method on such ill-conditioned data")
    return _careful(objective, run, max_iter)


def _careful(objective: Objective, run: Run, max_iter: int) -> Optimum:
    factors = even_rows(objective)
    usable, whitening, found = np.ones(objective.size, bool), None, Status.CONVERGED
    if steering.invert(objective.gram(factors), 1e6) is None:
        whitening = whiten(objective, factors)
        usable = np.asarray(whitening.basis.any(1))
        if whitening.dependent:
            found = Status.RANK_DEFICIENT if objective.ridge is None else Status.STALLED
        if not usable.any():
            return Optimum(found, run, whitening)
        work = objective.rebased(whitening.basis)
        again = newton(work, None, 0.0, min(max_iter - run.iterations, 100))
        run = _continued(run, again, whitening.basis)
        if _certified(work, again):
            return Optimum(found, run, whitening)
    if objective.ridge is None and (separation := find_separation(objective, run.w, usable)):
        return Optimum(Status.SEPARATED, _in_the_limit(objective, run, separation), whitening, separation)

    # What is left is steep or flat only near the iterate: outliers, slight overlaps, uneven weights.
    if objective.weight is not None:
        objective = objective.take(objective.weight > 0)
    run = run._replace(w=np.zeros(objective.size))
    for _ in range(20):
        if run.iterations >= max_iter:  # with no separation, only a flat loss outlasts the default budget
            return Optimum(Status.MAX_ITER if max_iter < MAX_ITER else Status.STALLED, run, whitening)
        basis = _local_basis(objective, run.w, usable)
        work = objective.rebased(basis)
        again = newton(work, _coordinates(basis, run.w), 0.0, max_iter - run.iterations, patient=True)
        run = _continued(run, again, basis)
        if again.claim == Status.CONVERGED:
            basis = _local_basis(objective, run.w, usable, squared=True)
            work = objective.rebased(basis)
            u = _coordinates(basis, run.w)
            if len(u) == usable.sum() and certify(work, u, -work.downhill(u)):
                return Optimum(found, run, whitening)
        if not again.iterations:
            break
    return Optimum(Status.STALLED, run, whitening)


def _in_the_limit(objective: Objective, run: Run, separation: Separation) -> Run:
    """Give the finite weights their limits, which the overlapping rows set, and go far along the rest."""
    if separation.complete:
        return run
    limit = find_optimum(replace(objective, weight=objective.weighted(1.0 * ~separation.rows))).run.w
    needed = (40 - objective.margins(limit)[separation.rows]) / objective.margins(separation.direction)[separation.rows]
    w = limit + max(needed.max(), 0.0) * separation.direction
    return run._replace(w=w, history=[*run.history[:-1], float(objective.loss(w))])


def _local_basis(objective: Objective, w: Array, usable: Array, squared: bool = False) -> Array:
    """A basis for the usable columns that whitens the Hessian at w, or with `squared` the certificate."""
    largest = objective.curvatures(w).max() if squared else 1.0

    def factors(block: Objective) -> Array:
        curvatures = block.curvatures(w[usable])
        return np.square(curvatures) / largest if squared else curvatures

    if not usable.all():
        first = int(objective.intercept)
        ridge = None if objective.ridge is None else objective.ridge[usable]
        objective = replace(
            objective, X=objective.X[:, usable[first:]], intercept=bool(usable[:first].any()), ridge=ridge
        )
    local = whiten(objective, factors).basis
    basis = np.zeros((len(usable), local.shape[1]))
    basis[usable] = local
    return basis


def _coordinates(basis: Array, w: Array) -> Array:
    kept = basis.any(1)
    return np.linalg.solve(basis[kept], w[kept])


def _certified(objective: Objective, run: Run, wide: bool = False) -> bool:
    return run.checked is not None and (certify_by_products if wide else certify)(objective, *run.checked)


def _continued(first: Run, then: Run, basis: Array) -> Run:
    calls = first.evaluations + then.evaluations
    history = [*first.history, *then.history[1:]]
    return Run(basis @ then.w, then.claim, len(history) - 1, calls, calls, history)


def one_class(objective: Objective) -> bool:
    assert objective.sign is not None
    signs = objective.weighted(objective.sign)
    return bool(signs.min() >= 0 or signs.max() <= 0)


def require_matrix(size: int, user: str) -> None:
    if size > MAX_MATRIX:
        raise Unsupported(
            f"{user} needs a {size:,} x {size:,} matrix; the limit is {MAX_MATRIX:,} weights. "
            "Use fewer columns, or method='lbfgs' with a ridge (l2)."
        )


def distance(objective: Objective, w: Array, optimum: Array) -> float:
    """How far w is from the optimum in standard errors, for the worst combination of weights.

    Sample weights that average under 1 count as averaging 1, or small weights would make anything near.
    """
    gap = w - optimum
    squared = gap @ objective.penalty_gradient(gap)
    squared += sum(block.curvatures(optimum) @ np.square(block.margins(gap)) for block in objective.blocks())
    return float(np.sqrt(squared * max(objective.rows / objective.total_weight, 1.0)))


def standard_errors(objective: Objective, w: Array) -> Array:
    """The square roots of the inverse Hessian's diagonal."""
    require_matrix(objective.size, "A standard error")
    if (inverse := steering.invert(objective.hessian(w), 1e6)) is not None:
        return np.sqrt(inverse.diagonal())
    errors: Array = np.linalg.norm(_local_basis(objective, w, np.ones(objective.size, bool)), axis=1)
    return errors
