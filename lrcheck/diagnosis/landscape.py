"""What the data alone decide: the optimum, the thresholds and the conditioning."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrcheck.objective import EPS, Array, Objective, curvature, residual
from lrcheck.problem import Problem
from lrcheck.results import InputError, listing
from lrcheck.solvers.descent import Descent, lipschitz, top_curvature
from lrcheck.solvers.optimum import Optimum, find_optimum
from lrcheck.solvers.run import Status
from lrcheck.solvers.steering import spread_rows

MAX_WEIGHTS = 1000


class Conditioning(NamedTuple):
    number: float  # of the Hessian at the optimum
    cause: str  # "scale", "offset" or "correlation"
    columns: tuple[str, ...]
    standardized: float

    def describe(self) -> str:
        if self.number < 100:
            return f"The problem is well conditioned (condition number {self.number:.3g})."
        cause = {
            "scale": "{} are on very different scales",
            "offset": "the mean of {} is far from zero",
            "correlation": "{} are correlated near the decision boundary",
        }[self.cause].format(listing(self.columns))
        return f"The condition number is {self.number:.3g}, mostly from {self.cause}: {cause}."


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

    @cached_property
    def probe(self) -> Array:
        """A few rows of Z. Their margins measure a move in a way that does not depend on units."""
        live = np.flatnonzero(self.objective.row_weights)
        return self.objective.X[live[spread_rows(len(live), 400)]]

    @cached_property
    def secant_curvature(self) -> float:
        """Below 2 over this, every update brings plain descent nearer to the optimum, from anywhere."""
        assert self.optimum is not None
        margins = self.objective.margins(self.optimum)
        return top_curvature(self.objective, self.objective.weighted(_steepest_secants(np.abs(margins))))

    @cached_property
    def row_norms(self) -> Array:
        norms: Array = np.sqrt(np.einsum("ij,ij->i", self.objective.X, self.objective.X))
        return norms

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
        least = np.abs(self.objective.margins(optimum)) - np.linalg.norm(w - optimum) * self.row_norms
        return step * top_curvature(self.objective, self.objective.weighted(curvature(np.maximum(least, 0)))) < 2

    def without_unstable_directions(self, descent: Descent, start: Array) -> Landscape | None:
        """The landscape that descent sees if symmetry keeps it out of every direction that repels."""
        assert self.optimum is not None
        values, vectors = np.linalg.eigh(self.objective.hessian(self.optimum))
        stable = values * descent.step < descent.stable_below
        unstable = vectors[:, ~stable]
        across = self.objective.X @ unstable
        if max(np.abs(across @ (w @ unstable)).max() for w in (start, self.optimum)) > 1e-13:
            return None
        confined = self.objective.rebased(vectors[:, stable] @ vectors[:, stable].T).folded()
        rounding = 1e-13 * self.objective.weighted(np.abs(across).T).sum(1)
        for w in descent.advance(confined, start, np.zeros_like(start), 12).iterates:
            if (np.abs(self.objective.downhill(w) @ unstable) > rounding).any():
                return None
        return replace(self, objective=confined, final_curvature=float(values[stable].max(initial=0.0)))

    @cached_property
    def conditioning(self) -> Conditioning | None:
        """Splits the condition number into what scaling removes, what centring removes, and the rest."""
        if self.best.status != Status.CONVERGED or self.optimum is None:
            return None
        Z, curvatures = self.objective.X, self.objective.curvatures(self.optimum)
        size, first, names = self.objective.size, int(self.problem.intercept), self.problem.names
        means = np.r_[0.0, Z[:, 0] @ Z[:, 1:] / len(Z)] if first else np.zeros(size)
        centred = Z - np.outer(Z[:, 0], means)
        spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(Z))
        spreads[spreads == 0] = 1.0
        sizes = np.hypot(means, spreads)
        basis = (np.eye(size) - np.outer(np.eye(size)[0], means)) / spreads
        standard = Objective(centred, ridge=None).gram_of(curvatures) / np.outer(spreads, spreads)
        values, vectors = np.linalg.eigh(standard + basis.T @ self.objective.ridge_matrix @ basis)
        values = np.maximum(values, values[-1] * EPS)
        # The smallest eigenvalue is lost to rounding in raw units; the inverse's largest is not.
        root, inverse_root = np.linalg.solve(basis.T, vectors * values**0.5), basis @ (vectors / values**0.5)
        raw, scaled = (
            float(np.linalg.norm(root / units, 2) * np.linalg.norm(inverse_root * units, 2)) ** 2
            for units in (1.0, sizes[:, None])
        )
        flattest, offsets = np.abs(vectors[:, 0]), np.abs(means) / spreads
        _, cause, columns = max(
            (raw / scaled, "scale", np.array([sizes.argmax(), sizes.argmin()])),
            (scaled * values[0] / values[-1], "offset", np.flatnonzero(offsets >= offsets.max() / 3)),
            (values[-1] / values[0], "correlation", np.flatnonzero(flattest >= flattest.max() / 3)),
            key=lambda entry: entry[0],
        )
        return Conditioning(raw, cause, tuple(names[j] for j in columns), float(values[-1] / values[0]))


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
    problem = replace(problem, objective=replace(problem.objective, X=problem.objective.X.copy()))
    objective = problem.objective.folded()
    return Landscape(
        problem, objective, best, at if exists else None, 0.0 if complete else loss, lipschitz(objective), final
    )


def _steepest_secants(margins: Array) -> Array:
    """An upper bound on the slope of every chord of the sigmoid that ends at these non-negative margins."""
    knots = np.r_[0.0, np.geomspace(0.05, 1e4, 80)]
    others = np.linspace(-12, 0, 400)[:-1, None]
    slopes = ((residual(others) - residual(knots)) / (knots - others)).max(0)
    # The slope falls as the margin grows, so the knot below is a bound; 0.1% covers the grid.
    bounds: Array = np.minimum(1.001 * slopes, 0.25)[np.searchsorted(knots, margins, "right") - 1]
    return bounds
