"""The package's own code, dressed as a user's so that it goes through the same checks."""

from typing import Any

from lrcheck import fitting
from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.model.problem import make_problem
from lrcheck.solvers.descent import Descent


def parts(name: str, l2: float = 0.0, penalize_intercept: bool = False) -> dict[str, Any]:
    """Keywords for `check`: "objective" for the loss, its derivatives and one update, or else a method."""

    def objective(X: Array, y: Array) -> Objective:
        return make_problem(X[:, 1:], y, True, l2, penalize_intercept).objective

    def fit(X: Array, y: Array, sample_weight: Array | None = None) -> fitting.Fit:
        budget = 50_000 if name == "gd" else None  # it is only asked to be stable where it is slow
        return fitting.fit(
            X, y, name, l2=l2, penalize_intercept=penalize_intercept, sample_weight=sample_weight, max_iter=budget
        )

    if name != "objective":
        return {"fit": fit}
    return {
        "loss": lambda w, X, y: objective(X, y).evaluate(w).loss,
        "grad": lambda w, X, y: objective(X, y).evaluate(w).gradient,
        "hess": lambda w, X, y: objective(X, y).hessian(w),
        "update": lambda w, X, y, step: Descent(step).advance(objective(X, y), w, 0 * w, 1).iterates[1],
    }
