"""What the data alone decide: the optimum, the thresholds and the conditioning."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.diagnosis.conditioning import Conditioning, attribute, spectrum
from lrcheck.model.arrays import Array, spread_rows
from lrcheck.model.objective import Objective
from lrcheck.model.problem import Problem
from lrcheck.reference.optimum import Optimum, find_optimum
from lrcheck.results import InputError
from lrcheck.solvers.descent import Descent, lipschitz, top_curvature
from lrcheck.solvers.run import Status

MAX_WEIGHTS = 1000
PROBE_ROWS = 400
SKLEARN_L2 = 1.0  # the ridge of scikit-learn's LogisticRegression(), whose C is 1 / l2


@dataclass(frozen=True, eq=False)
class Landscape:
    """Curvatures here are those of the summed loss; a threshold is a constant divided by one of them."""

    problem: Problem
    objective: Objective
    best: Optimum
    optimum: Array | None
    best_loss: float
    most_curvature: float  # anywhere
    final_curvature: float  # the largest at the optimum, or in the limit; 0 if all rows are separated

    @property
    def safe_step(self) -> float:
        """Below it, descent without momentum never raises the loss."""
        return 2 / self.most_curvature if self.most_curvature else np.inf

    def critical_step(self, descent: Descent) -> float:
        return descent.stable_below / self.final_curvature if self.final_curvature else np.inf

    def exploding_step(self, descent: Descent) -> float:
        """From this step on, the ridge alone overshoots."""
        penalised = self.problem.objective.penalty.acts_on(self.objective.size)
        return descent.stable_below / self.problem.l2 if penalised.any() else np.inf

    def slack(self, descent: Descent) -> float:
        """How far the step is below the critical one, as a share of it."""
        return 1 - descent.step / self.critical_step(descent)

    def repels(self, descent: Descent) -> bool:
        return descent.repels(self.final_curvature)

    def shown_loss(self, w: Array) -> float:
        """The loss under the user's own sum or mean."""
        with np.errstate(all="ignore"):
            return float(self.objective.loss(w)) / self.problem.divisor

    def excess_loss(self, w: Array) -> float:
        """The mean loss above the least that is possible."""
        return max(self.shown_loss(w) * self.problem.divisor - self.best_loss, 0.0) / self.objective.total_weight

    @cached_property
    def probe(self) -> Array:
        """A few rows of Z. Their margins measure a move in a way that does not depend on units."""
        live = np.flatnonzero(self.objective.live_contests)
        return self.objective.contest_rows(live[spread_rows(len(live), PROBE_ROWS)])

    @cached_property
    def secant_curvature(self) -> float:
        """Below 2 over this, every update brings plain descent nearer to the optimum, from anywhere."""
        assert self.optimum is not None
        bounds = self.objective.family.secant_curvature(self.objective.scores(self.optimum))
        return top_curvature(self.objective, self.objective.weighted(bounds))

    @cached_property
    def row_norms(self) -> Array:
        return np.sqrt(self.objective.design.squared_norms())

    def nearest_optimum(self, w: Array) -> Array:
        """With dependent columns, descent keeps the part of its start that changes no margin."""
        assert self.optimum is not None
        if self.best.whitening is None or not self.best.whitening.dependent:
            return self.optimum
        null = np.linalg.qr(self.best.whitening.null)[0]
        nearest: Array = self.optimum + null @ ((w - self.optimum) @ null)
        return nearest

    def traps(self, w: Array, step: float) -> bool:
        """Whether plain descent contracts on the whole ball that reaches from the optimum to w."""
        optimum = self.nearest_optimum(w)
        radii = np.linalg.norm(w - optimum) * self.row_norms
        return step * top_curvature(self.objective, self.objective.curvatures_within(optimum, radii)) < 2

    def without_unstable_directions(self, descent: Descent, start: Array) -> Landscape | None:
        """The landscape that descent sees if symmetry keeps it out of every direction that repels."""
        assert self.optimum is not None
        values, vectors = np.linalg.eigh(self.objective.hessian(self.optimum))
        stable = np.array([not descent.repels(value) for value in values])
        unstable = vectors[:, ~stable]
        across = self.objective.scores(unstable.T)
        if max(np.abs(self.objective.scores(unstable @ (w @ unstable))).max() for w in (start, self.optimum)) > 1e-13:
            return None
        confined = self.objective.rebased(vectors[:, stable] @ vectors[:, stable].T).folded()
        rounding = 1e-13 * self.objective.weighted(np.abs(across)).sum(tuple(range(1, across.ndim)))
        for w in descent.advance(confined, start, np.zeros_like(start), 12).iterates:
            if (np.abs(self.objective.downhill(w) @ unstable) > rounding).any():
                return None
        return replace(self, objective=confined, final_curvature=float(values[stable].max(initial=0.0)))

    @cached_property
    def condition_number(self) -> float | None:
        """Of the Hessian at the optimum, if that is unique."""
        if self.best.status != Status.CONVERGED or self.optimum is None:
            return None
        return spectrum(self.objective, self.objective.curvatures(self.optimum)).number

    @cached_property
    def conditioning(self) -> Conditioning | None:
        if self.condition_number is None or self.optimum is None:
            return None
        return attribute(self.problem, self.optimum, self.condition_number)


def survey(problem: Problem) -> Landscape:
    if problem.objective.size > MAX_WEIGHTS:
        raise InputError(
            f"A diagnosis handles up to {MAX_WEIGHTS:,} weights, not {problem.objective.size:,}. Use fewer columns."
        )
    best = find_optimum(problem.objective)
    exists = best.status in (Status.CONVERGED, Status.RANK_DEFICIENT)
    at, loss = best.run.w, best.run.history[-1]
    complete = best.separation is not None and best.separation.complete
    # Under quasi-separation, the rows that overlap keep their curvature.
    final = 0.0 if complete else top_curvature(problem.objective, problem.objective.curvatures(at))
    # Results are completed on first use, so they work on a copy that the caller cannot change.
    problem = replace(problem, objective=problem.objective.with_columns(problem.objective.design.X.copy()))
    objective = problem.objective.folded()
    return Landscape(
        problem, objective, best, at if exists else None, 0.0 if complete else loss, lipschitz(objective), final
    )
