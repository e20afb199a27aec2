"""The reference solver: the certified optimum, or the reason why there is none."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.model.problem import Problem
from lrcheck.reference.certificate import certify, certify_by_products, certify_whitened
from lrcheck.reference.columns import (
    WELL_CONDITIONED,
    Whitening,
    coordinates,
    even_rows,
    local_basis,
    whiten,
    whiten_but_for_zeros,
)
from lrcheck.reference.separation import Separation, find_separation, lone_separators
from lrcheck.reference.sparse import settle_sparse
from lrcheck.results import counted, listing
from lrcheck.solvers import steering
from lrcheck.solvers.inverses import invert
from lrcheck.solvers.newton import ATTEMPT, MAX_ITER, TOL, first_attempt, newton
from lrcheck.solvers.run import SolverRun, Status, require_matrix

FAR_MARGIN = 40  # at which a row's loss is lost to rounding


@dataclass(frozen=True, eq=False)
class Optimum:
    status: Status
    run: SolverRun
    whitening: Whitening | None = None
    separation: Separation | None = None
    free: tuple[int, ...] = ()  # under quasi-separation, the weights that the overlapping rows do not determine

    def dependent(self, problem: Problem) -> tuple[str, ...]:
        return problem.columns_of(self.whitening.dependent) if self.whitening else ()

    def undetermined(self, problem: Problem) -> tuple[str, ...]:
        """The columns whose weights mean nothing."""
        if self.separation and self.separation.complete:
            return problem.columns
        return (*self.dependent(problem), *problem.columns_of(self.free))

    def infinite(self, problem: Problem) -> dict[str, str]:
        direction = self.separation.shown if self.separation else ()
        return {name: "+" if b > 0 else "-" for name, b in zip(problem.names, direction) if b}

    def obstacle(self, problem: Problem) -> str:
        """Why there is no unique optimum, or "" if there is one."""
        sentences = []
        if self.separation:
            limits = listing(f"{name} to {sign}infinity" for name, sign in self.infinite(problem).items())
            if problem.objective.lacks_a_class:
                cause = "Only one class occurs"
            elif self.separation.complete:
                cause = "The classes are completely separated"
            else:
                rows = counted(int(self.separation.rows.reshape(-1, problem.objective.rows).any(0).sum()), "row")
                feat = "rule out some class for certain" if problem.multiclass else "be predicted perfectly"
                cause = f"The classes are quasi-separated ({rows} can {feat})"
            sentences.append(f"{cause}, so no optimum exists: the loss falls for ever by sending {limits}.")
        if names := self.dependent(problem):
            if len(problem.columns) > problem.objective.rows and not problem.l1:
                weights = "weights for each class" if problem.multiclass else "weights"
                cause = f"There are more {weights} ({len(problem.columns):,}) than rows"
                cause += f", so {listing(names)} are dependent"
            elif len(names) == 1:
                cause = f"Column {names[0]} is zero in every row"
            else:
                cause = f"Columns {listing(names)} are linearly dependent"
                cause += f" ({names[1]} is constant)" if len(names) == 2 and names[0] == "intercept" else ""
            sentences.append(f"{cause}: many different weights fit equally well.")
        if self.status == Status.STALLED:
            sentences.append("The loss is too flat for double precision to show whether or where an optimum exists.")
        return " ".join(sentences)


def find_optimum(objective: Objective) -> Optimum:
    with objective.sharing_threads():
        return settle(objective, first_attempt(objective, None, TOL, MAX_ITER), MAX_ITER)


def settle(objective: Objective, run: SolverRun, max_iter: int) -> Optimum:
    """Certify Newton's first attempt. Only if that fails: whitening, then linear programs."""
    if not objective.penalty.is_smooth:
        return _with_one_class(objective, run) or Optimum(*settle_sparse(objective, run, max_iter))
    wide = steering.is_too_wide(objective)
    if run.evidence and (certify_by_products if wide else certify)(*run.evidence):
        return Optimum(Status.CONVERGED, run)
    if run.iterations >= max_iter:
        return Optimum(Status.MAX_ITER, run)
    if found := _with_one_class(objective, run):
        return found
    if wide and run.claim == Status.SEPARATED:
        return Optimum(Status.SEPARATED, run, None, find_separation(objective, run.w, run.w != 0))
    require_matrix(objective.size, "Newton's method on such ill-conditioned data")
    return _careful(objective, run, max_iter)


def _with_one_class(objective: Objective, run: SolverRun) -> Optimum | None:
    """A free intercept then runs off, whatever holds the other weights."""
    if not objective.design.intercept or objective.penalty.acts_on(objective.size)[0] or not objective.lacks_a_class:
        return None
    live, direction = objective.live_contests, np.zeros(objective.size)
    direction[0] = np.sign(objective.pull(1.0 * live)[0])
    return Optimum(Status.SEPARATED, run, None, Separation(live, direction, direction, True))


def _careful(objective: Objective, run: SolverRun, max_iter: int) -> Optimum:
    factors = even_rows(objective)
    usable, whitening, found = np.ones(objective.size, bool), None, Status.CONVERGED
    if invert(gram := objective.gram(factors), WELL_CONDITIONED) is None:
        whitening = (_is_broad(objective) and whiten_but_for_zeros(gram)) or whiten(objective, factors)
        usable = np.asarray(whitening.basis.any(1))
        if whitening.dependent:
            found = Status.RANK_DEFICIENT if objective.penalty.is_zero else Status.STALLED
        if not usable.any():
            return Optimum(found, run, whitening)
        work, basis = _on_independent_columns(objective, gram, whitening.basis)
        again = newton(steering.by_matrices(work), None, 0.0, min(max_iter - run.iterations, ATTEMPT))
        run = run.continued(again, basis @ again.w)
        if again.evidence and certify(*again.evidence):
            return Optimum(found, run, whitening)
    elif steering.is_too_wide(objective) and run.evidence and certify(*run.evidence):
        return Optimum(found, run)
    if objective.penalty.is_zero and (separated := _separated(objective, run, whitening, usable)):
        return separated

    # What is left is steep or flat only near the iterate: outliers, slight overlaps, uneven weights.
    objective = objective.without_ignored_rows()
    run = run._replace(w=np.zeros(objective.size))
    for _ in range(20):
        if run.iterations >= max_iter:  # with no separation, only a flat loss outlasts the default budget
            return Optimum(Status.MAX_ITER if max_iter < MAX_ITER else Status.STALLED, run, whitening)
        basis = local_basis(objective, run.w, usable)
        work = objective.rebased(basis)
        again = newton(steering.Patient(work), coordinates(basis, run.w), 0.0, max_iter - run.iterations)
        run = run.continued(again, basis @ again.w)
        if again.claim == Status.CONVERGED and certify_whitened(objective, run.w, usable):
            return Optimum(found, run, whitening)
        if not again.iterations:
            break
    return Optimum(Status.STALLED, run, whitening)


def _is_broad(objective: Objective) -> bool:
    """Then the usual case, a category with many levels, is worth its shortcuts."""
    return objective.size > steering.WIDE and objective.design.sets == 1


def _on_independent_columns(objective: Objective, gram: Array, basis: Array) -> tuple[Objective, Array]:
    """A new basis costs a matrix product in every pass. It is often enough to leave the dependent columns out."""
    usable = np.asarray(basis.any(1))
    if _is_broad(objective) and invert(gram[usable][:, usable], WELL_CONDITIONED) is not None:
        narrow, kept = objective.narrowed(usable)
        return narrow, np.eye(objective.size)[:, kept]
    return objective.rebased(basis), basis


def _separated(objective: Objective, run: SolverRun, whitening: Whitening | None, usable: Array) -> Optimum | None:
    """Columns that separate on their own make a small program. It is the whole story if the other rows overlap."""
    lone = usable & lone_separators(objective) if _is_broad(objective) else np.zeros_like(usable)
    for columns in (lone, usable) if lone.any() else (usable,):
        if (separation := find_separation(objective, run.w, columns)) is None:
            continue
        if separation.complete:
            return Optimum(Status.SEPARATED, run, whitening, separation)
        limit = find_optimum(objective.without_contests(separation.rows))
        if columns is usable or limit.status in (Status.CONVERGED, Status.RANK_DEFICIENT):
            return _in_the_limit(objective, run, whitening, separation, limit)
    return None


def _in_the_limit(
    objective: Objective, run: SolverRun, whitening: Whitening | None, separation: Separation, limit: Optimum
) -> Optimum:
    """Give the finite weights their limits, which the overlapping rows set, and go far along the rest."""
    leads, gains = (objective.margins(w)[separation.rows] for w in (limit.run.w, separation.direction))
    w = limit.run.w + max(((FAR_MARGIN - leads) / gains).max(), 0.0) * separation.direction
    run = run._replace(w=w, history=[*run.history[:-1], float(objective.loss(w))])
    return Optimum(Status.SEPARATED, run, whitening, separation, limit.whitening.dependent if limit.whitening else ())


def distance(objective: Objective, w: Array, optimum: Array) -> float:
    """How far w is from the optimum in standard errors, for the worst combination of weights.

    Sample weights that average under 1 count as averaging 1, or small weights would make anything near.
    """
    penalty, squared = objective.penalty, objective.squared_length(optimum, w - optimum)
    if not penalty.is_smooth:  # a weight on the wrong side of a corner adds to the loss in proportion
        squared += 2 * penalty.corner_cost(w, optimum, -objective.downhill(optimum))
    return math.sqrt(squared) / objective.heft
