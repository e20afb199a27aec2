"""Other libraries' solvers, called as their own users would, and the table that compares them with ours.

python -m benchmarks.peers                      # the table in docs/benchmarks.md
python -m benchmarks.peers 50000x30:rare:F      # any other problem
"""

import sys
import time
import warnings
from functools import partial

import numpy as np

from . import problems
from .common import require, seconds


def scikit_learn(solver):
    def solve(X, y, tol):
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=200).fit(X, y)
        return np.r_[model.intercept_, model.coef_[0]]

    return solve


def statsmodels(X, y, tol):
    from statsmodels.discrete.discrete_model import Logit

    return Logit(y, np.c_[np.ones(len(y)), X], check_rank=False).fit(disp=0, tol=tol, skip_hessian=True).params


def glum(X, y, tol, alpha=0):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=alpha, l1_ratio=1, gradient_tol=tol).fit(X, y)
    return np.r_[model.intercept_, model.coef_]


PEERS = {
    "newton-cholesky": scikit_learn("newton-cholesky"),
    "lbfgs": scikit_learn("lbfgs"),
    "statsmodels": statsmodels,
    "glum": glum,
}

TABLE = """
    150x4 400x8:correlated 400x8:unscaled:F
    10000x20 10000x20:correlated:F 10000x20:unscaled 10000x20:sorted:F 10000x20:rare 10000x20:dummies:F
    10000x300 10000x300:correlated:F 30000x300:dummies
    100000x50 100000x50:correlated:F 100000x50:unscaled 100000x50:sorted:F 100000x50:rare 100000x50:dummies:F
    100000x300 1000000x20 1000000x20:plain:F 1000000x20:rare
"""


def loosest_tolerance(error_at, patience=np.inf):
    """The loosest power of ten at which the error is within 1e-6; None if a call outlasts `patience` first."""
    previous = None
    for tol in 10.0 ** np.arange(-1, -15, -1):
        began = time.process_time()
        if (miss := error_at(tol)) <= 1e-6:
            return tol
        # A first call may load or compile the peer.
        if previous is not None and (time.process_time() - began > patience or (miss == previous and tol < 1e-8)):
            break
        previous = miss
    return None


def seconds_to_accuracy(solve, error, clock=time.perf_counter, patience=np.inf):
    """For `solve(tol)` at its loosest good tolerance, with the better of one thread and all."""
    from threadpoolctl import threadpool_limits

    times = [np.inf]
    with warnings.catch_warnings(action="ignore"):
        if (tol := loosest_tolerance(lambda tol: error(solve(tol)), patience)) is not None:
            for threads in (1, None) if clock is time.perf_counter else (1,):
                with threadpool_limits(threads):
                    times.append(seconds(partial(solve, tol), clock))
    return min(times)


def milliseconds(times):
    return " | ".join(f"{t * 1e3:,.{2 if t < 0.01 else 0}f}" if t < np.inf else "-" for t in times.values())


def race(X, y):
    import lrcheck

    error = partial(problems.error, truth=problems.true_weights(X, y))
    require(error(lrcheck.fit(X, y).weights) <= 1e-6, "lrcheck.fit is off by over 1e-6")
    times = {"lrcheck": seconds(lambda: lrcheck.fit(X, y))}
    return times | {name: seconds_to_accuracy(partial(solve, X, y), error) for name, solve in PEERS.items()}


def main(specs):
    print("| Rows x columns | Kind | Order | lrcheck |", " | ".join(PEERS), "| Ratio |")
    print("|---|---|---|" + "--:|" * (len(PEERS) + 2))
    large = []
    for spec in specs:
        shape, kind, order = [*(parts := spec.split(":")), *["plain", "C"][len(parts) - 1 :]]
        rows, columns = map(int, shape.split("x"))
        times = race(*problems.make(rows, columns, kind, order))
        ratio = min(times[name] for name in PEERS) / times["lrcheck"]
        large += [ratio] * (rows >= 100_000)
        print(f"| {rows:,} x {columns} | {kind} | {order} | {milliseconds(times)} | {ratio:.1f} |", flush=True)
    if large:
        print(f"\nGeometric mean of the ratios from 100,000 rows: {np.exp(np.log(large).mean()):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:] or TABLE.split())
