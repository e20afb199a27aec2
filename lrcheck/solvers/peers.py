"""SciPy's optimisers, scikit-learn and statsmodels, each set up to solve our objective."""

import math
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.solvers.run import Run, Status, Unsupported, report_progress, require_matrix

SCIPY_NAMES = {"powell": "Powell", "cg": "CG", "bfgs": "BFGS", "lbfgs": "L-BFGS-B"}
PEER_ROUND = 16  # iterations between two looks at the clock; most fits end within the first round


class _OutOfTime(Exception):
    """Leaves SciPy in the middle of an iteration, which for Powell can take minutes."""


def minimize(objective: Objective, w: Array, method: str, tol: float, max_iter: int, deadline: float) -> Run:
    from scipy import optimize

    if method in ("powell", "bfgs"):
        require_matrix(objective.size, SCIPY_NAMES[method])
    history, latest, calls = [float(objective.loss(w))], w, 0

    def record(intermediate_result: Any) -> None:
        nonlocal latest
        latest = intermediate_result.x.copy()
        history.append(float(intermediate_result.fun))
        report_progress(SCIPY_NAMES[method], "iteration", len(history) - 1, max_iter)

    def loss(w: Array) -> Any:
        nonlocal calls
        if calls and time.monotonic() > deadline:
            raise _OutOfTime
        calls += 1
        return float(objective.loss(w)) if method == "powell" else objective.evaluate(w)[1:]

    options: dict[str, float] = {"gtol": tol * objective.total_weight}
    if method == "powell":  # it has no gradient, and at SciPy's default tolerances it stops early
        options = {"xtol": tol, "ftol": tol**2}
    elif method == "lbfgs":
        options |= {"ftol": 0.0, "maxfun": 20 * max_iter}
    iterations = evaluations = gradients = 0
    round_length = 4 * objective.size if method == "powell" else max_iter
    while True:
        before, options["maxiter"] = history[-1], min(max_iter - iterations, round_length)
        with warnings.catch_warnings(action="ignore"), _scipy_threads().limit(limits=1):
            try:
                found = optimize.minimize(
                    loss, w, method=SCIPY_NAMES[method], jac=method != "powell", callback=record, options=options
                )
            except _OutOfTime:
                return Run(
                    latest, Status.OUT_OF_TIME, len(history) - 1, calls, 0 if method == "powell" else calls, history
                )
        w, iterations = found.x, iterations + found.nit
        evaluations, gradients = evaluations + found.nfev, gradients + found.get("njev", 0)
        # Powell's directions can collapse, and it then crawls or claims success; a restart renews them.
        if method != "powell" or iterations >= max_iter or not found.fun < before * (1 - 1e-12):
            claim = Status.MAX_ITER if iterations >= max_iter else Status.CONVERGED
            return Run(w, claim, iterations, evaluations, gradients, history)


@cache
def _scipy_threads() -> Any:
    """NumPy and SciPy each bring a pool of BLAS threads. If both run, they fight and lose a factor of ten."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    own = [pool["filepath"] for pool in pools.info() if Path(pool["filepath"]).parent.name.startswith("scipy")]
    return pools.select(filepath=own)


def scikit_learn(objective: Objective, tol: float, max_iter: int, deadline: float) -> Run:
    from sklearn.linear_model import LogisticRegression

    X, y, weight, basis = _prepared(objective, "scikit-learn")
    l2 = 0.0 if objective.penalty.ridge is None else objective.penalty.ridge.max()
    # scikit-learn never penalises its own intercept, so a penalised one goes in as a column of ones.
    own_intercept = bool(
        objective.design.intercept and l2 and objective.penalty.ridge is not None and not objective.penalty.ridge[0]
    )
    model = LogisticRegression(
        C=1 / l2 if l2 else np.inf, fit_intercept=own_intercept, solver="newton-cholesky", tol=tol, warm_start=True
    )

    def advance(most: int) -> int:
        model.set_params(max_iter=most).fit(X[:, int(own_intercept) :], y, sample_weight=weight)
        return int(model.n_iter_[0])

    with warnings.catch_warnings(action="ignore"):
        iterations, claim = _in_rounds(advance, max_iter, deadline)
    w = basis @ np.r_[model.intercept_[: int(own_intercept)], model.coef_[0]]
    return _peer_run(objective, w, claim, iterations)


def statsmodels(objective: Objective, tol: float, max_iter: int, deadline: float) -> Run:
    if objective.penalty.ridge is not None:
        raise Unsupported("statsmodels has no exact ridge solver; use l2=0 or another method.")
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    X, y, weight, basis = _prepared(objective, "statsmodels")
    found: Any

    def advance(most: int) -> int:
        nonlocal found
        found = model.fit(found.params, most, tol=tol, tol_criterion="params")
        return int(found.fit_history["iteration"])

    # Logit ignores weights. GLM honours them, but its full steps overshoot unless they start near.
    with warnings.catch_warnings(action="ignore"):
        try:
            model = GLM(y, X, Binomial(), var_weights=weight)
            found = near = model.fit(np.zeros(X.shape[1]), max_iter, "lbfgs", max_start_irls=0, skip_hessian=True)
            iterations, claim = _in_rounds(advance, max_iter, deadline)
        except ValueError as error:
            raise Unsupported(f"statsmodels failed on these data: {error}") from None
        errors = np.sqrt(np.diag(basis @ found.cov_params() @ basis.T))
    run = _peer_run(objective, basis @ found.params, claim, iterations + near.mle_retvals["iterations"])
    return run._replace(standard_errors=errors)


def _in_rounds(advance: Callable[[int], int], max_iter: int, deadline: float) -> tuple[int, Status]:
    """A peer cannot be interrupted, so under a deadline it takes a few iterations at a time."""
    done = 0
    while True:
        left = max_iter - done
        most = min(left, PEER_ROUND) if deadline < math.inf else left
        taken = advance(most)
        done += taken
        if most == left:
            return done, Status.MAX_ITER if taken >= most else Status.CONVERGED
        if taken < max(most - 1, 1):  # scikit-learn counts one too few when it falls back on L-BFGS
            return done, Status.CONVERGED
        if time.monotonic() > deadline:
            return done, Status.OUT_OF_TIME


def _prepared(objective: Objective, peer: str) -> tuple[Array, Array, Array | None, Array]:
    """X with its ones, standardised where no penalty forbids it; y; weights; the way back to our units."""
    require_matrix(objective.size, peer)
    objective = objective.without_ignored_rows()
    assert objective.design.sign is not None
    y = 1.0 * (objective.design.sign > 0)
    if y.min() == y.max():
        raise Unsupported(f"{peer} needs rows of both classes; use another method.")
    X = objective.design.folded().X * objective.design.sign[:, None]
    basis = np.eye(objective.size)
    if objective.penalty.ridge is None:
        if objective.design.intercept:
            basis[0, 1:] = -X[:, 1:].mean(0)
            X[:, 1:] += basis[0, 1:]
        spread = np.sqrt(np.square(X).mean(0))
        spread[spread == 0] = 1.0
        X, basis = X / spread, basis / spread
    return X, y, objective.weight, basis


def _peer_run(objective: Objective, w: Array, claim: Status, iterations: int) -> Run:
    """Peers report neither their calls nor their losses, so the history holds only the final loss."""
    return Run(w, claim, iterations, 0, 0, [float(objective.loss(w))])
