"""Other libraries' solvers, called as their own users would. Each goes from X, y and a tolerance to weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from lrcheck.model.arrays import Array

Peer = Callable[["Array", "Array", float], "Array"]
OPTIONAL = ("glum", "skglm")  # the `bench` extra installs them


def peers(multiclass: bool = False, l1: float = 0.0) -> dict[str, Peer]:
    """Those that can fit this model, the likeliest to win first."""
    if multiclass:
        return {name: partial(_scikit_learn, name, C=np.inf) for name in ("newton-cholesky", "newton-cg", "lbfgs")}
    if l1:
        return {
            "skglm": partial(_skglm, l1=l1),
            "glum": partial(_glum, l1=l1),
            # It penalises the intercept, unless the ones are made huge.
            "liblinear": partial(_scikit_learn, "liblinear", C=1 / l1, l1_ratio=1, intercept_scaling=1e6),
            "saga": partial(_scikit_learn, "saga", C=1 / l1, l1_ratio=1),
        }
    of_scikit_learn = {name: partial(_scikit_learn, name, C=np.inf) for name in ("newton-cholesky", "lbfgs")}
    return {**of_scikit_learn, "statsmodels": _statsmodels, "glum": _glum}


def is_installed(name: str) -> bool:
    return name not in OPTIONAL or find_spec(name) is not None


def _scikit_learn(solver: str, X: Array, y: Array, tol: float, **options: Any) -> Array:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver=solver, tol=tol, max_iter=1000 if solver == "lbfgs" else 100, **options)
    if "l1_ratio" in options and model.get_params().get("penalty") == "l2":  # before 1.8, l1_ratio alone does nothing
        model.set_params(penalty="l1")
    return _weights(model.fit(X, y))


def _statsmodels(X: Array, y: Array, tol: float) -> Array:
    from statsmodels.discrete.discrete_model import Logit

    model = Logit(y, np.c_[np.ones(len(y)), X], check_rank=False)
    weights: Array = model.fit(disp=0, tol=tol, skip_hessian=True).params
    return weights


def _glum(X: Array, y: Array, tol: float, l1: float = 0.0) -> Array:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=l1 / len(y), l1_ratio=1, gradient_tol=tol)
    return _weights(model.fit(X, y))


def _skglm(X: Array, y: Array, tol: float, l1: float) -> Array:
    from skglm import SparseLogisticRegression

    return _weights(SparseLogisticRegression(alpha=l1 / len(y), tol=tol, max_iter=100).fit(X, y))


def _weights(model: Any) -> Array:
    weights: Array = np.c_[np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)].squeeze()
    return weights
