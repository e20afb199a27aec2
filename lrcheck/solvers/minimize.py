"""SciPy's general optimisers, run on our objective."""

import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.solvers.run import SolverRun, Status, report_progress, require_matrix

SCIPY_NAMES = {"powell": "Powell", "cg": "CG", "bfgs": "BFGS", "lbfgs": "L-BFGS-B"}


class _OutOfTime(Exception):
    """Leaves SciPy in the middle of an iteration, which for Powell can take minutes."""


def minimize(objective: Objective, w: Array, method: str, tol: float, max_iter: int, deadline: float) -> SolverRun:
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
                return SolverRun(
                    latest, Status.OUT_OF_TIME, len(history) - 1, calls, 0 if method == "powell" else calls, history
                )
        w, iterations = found.x, iterations + found.nit
        evaluations, gradients = evaluations + found.nfev, gradients + found.get("njev", 0)
        # Powell's directions can collapse, and it then crawls or claims success; a restart renews them.
        if method != "powell" or iterations >= max_iter or not found.fun < before * (1 - 1e-12):
            claim = Status.MAX_ITER if iterations >= max_iter else Status.CONVERGED
            return SolverRun(w, claim, iterations, evaluations, gradients, history)


@cache
def _scipy_threads() -> Any:
    """NumPy and SciPy each bring a pool of BLAS threads. If both run, they fight and lose a factor of ten."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    own = [pool["filepath"] for pool in pools.info() if Path(pool["filepath"]).parent.name.startswith("scipy")]
    return pools.select(filepath=own)
