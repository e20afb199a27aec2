"""Softmax and L1: under asv, and side by side with their peers.

python -m benchmarks.models                               # by the wall clock
OPENBLAS_NUM_THREADS=1 python -m benchmarks.models --cpu  # by CPU time: the tables in docs/benchmarks.md
python -m benchmarks.models softmax:50000x30:plain:4 l1:50000x30:unscaled:0.05
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import lrcheck

from . import peers, problems
from .common import require, seconds, versioned

PATIENCE = 3  # a peer is dropped once it takes this many times as long as the best, and is still not accurate

TABLES = {
    "softmax": """10000x20:plain:3 10000x20:correlated:10 10000x100:plain:5 10000x100:correlated:10
        100000x20:unscaled:5 100000x50:plain:10 100000x50:correlated:3 100000x50:dummies:5 1000000x20:plain:3""",
    "l1": """10000x20:plain:0.1 10000x20:correlated:0.01 10000x300:plain:0.1 10000x300:correlated:0.01
        10000x2000:sparse:0.1 10000x2000:plain:0.1 100000x50:plain:0.01 100000x50:correlated:0.1 100000x50:dummies:0.01
        100000x20:unscaled:0.001 1000000x20:plain:0.1""",
}


class Race(NamedTuple):
    ours: Callable[[], lrcheck.Fit]
    peers: dict[str, Callable[[float], np.ndarray]]  # from a tolerance to the weights
    error: Callable[[np.ndarray], float]

    def run_ours(self):
        fit = self.ours()
        require(fit.converged and self.error(fit.weights) <= 1e-6, fit.message)


def softmax_race(rows, columns, kind, classes):
    X, y = problems.make_classes(rows, columns, int(classes), kind)
    solvers = {name: partial(_sklearn, X, y, name, C=np.inf) for name in ("newton-cholesky", "newton-cg", "lbfgs")}
    error = partial(problems.scaled_error, truth=problems.true_softmax_weights(X, y), spread=X.std(0))
    return Race(partial(lrcheck.fit, X, y, multiclass=True), solvers, error)


def l1_race(rows, columns, kind, share):
    """`share` is of the smallest L1 penalty that leaves no weight."""
    X, y = problems.make(rows, columns, kind, "F")  # the order that coordinate descent needs
    l1 = float(share) * np.abs((y - y.mean()) @ X).max()
    ours, scikit_learn = partial(lrcheck.fit, X, y, l1=l1), partial(_sklearn, X, y, C=1 / l1, l1_ratio=1)
    solvers = {
        "skglm": partial(_skglm, X, y, l1),
        "glum": partial(peers.glum, X, y, alpha=l1 / rows),
        # It penalises the intercept, unless the ones are made huge.
        "liblinear": partial(scikit_learn, "liblinear", intercept_scaling=1e6),
        "saga": partial(scikit_learn, "saga"),
    }
    truth = problems.true_l1_weights(X, y, l1, ours().weights)
    return Race(ours, solvers, partial(problems.scaled_error, truth=truth, spread=X.std(0)))


def _sklearn(X, y, solver, tol, **options):
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(solver=solver, tol=tol, max_iter=1000 if solver == "lbfgs" else 100, **options).fit(X, y)
    return np.c_[model.intercept_, model.coef_]


def _skglm(X, y, l1, tol):
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(alpha=l1 / len(y), tol=tol, max_iter=100).fit(X, y)
    return np.r_[model.intercept_, model.coef_[0]]


def make_race(spec):
    model, shape, kind, setting = spec.split(":")
    return {"softmax": softmax_race, "l1": l1_race}[model](*map(int, shape.split("x")), kind, setting)


@versioned
class Models:
    params = [
        "softmax:20000x20:plain:5",
        "softmax:10000x50:correlated:10",
        "l1:100000x20:plain:0.1",
        "l1:10000x300:correlated:0.01",
    ]
    param_names = ["problem"]

    def setup(self, problem):
        self.race = make_race(problem)
        self.race.run_ours()

    def time_fit(self, problem):
        self.race.run_ours()

    def peakmem_fit(self, problem):
        self.race.run_ours()

    def track_loss_calls(self, problem):
        return self.race.ours().evaluations

    track_loss_calls.unit = "calls"


@versioned
class ClassWeights:
    def setup(self):
        self.X, self.y = problems.make(100_000, 20, "rare")
        self.time_fit()

    def time_fit(self):
        fit = lrcheck.fit(self.X, self.y, class_weight="balanced")
        p = fit.predict_proba(self.X)[:, 1]
        require(abs(p[self.y == 0].mean() + p[self.y == 1].mean() - 1) < 1e-6, "the classes' errors do not balance")


def print_table(specs, clock):
    ratios = []
    for spec in specs:
        race = make_race(spec)
        race.run_ours()
        ours, times = seconds(race.ours, clock), {}
        for name, solve in race.peers.items():
            times[name] = peers.seconds_to_accuracy(solve, race.error, clock, PATIENCE * min([np.inf, *times.values()]))
        if not ratios:
            print("| Problem | lrcheck |", " | ".join(times), "| Ratio |\n|---|" + "--:|" * (len(times) + 2))
        ratios.append(min(times.values()) / ours)
        print(f"| `{spec}` | {peers.milliseconds({'lrcheck': ours} | times)} | {ratios[-1]:.1f} |", flush=True)
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.1f}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("specs", nargs="*", help="softmax:ROWSxCOLUMNS:KIND:CLASSES or l1:ROWSxCOLUMNS:KIND:SHARE")
    parser.add_argument("--cpu", action="store_true", help="measure CPU time")
    arguments = parser.parse_args()
    specs = arguments.specs or [f"{model}:{spec}" for model, table in TABLES.items() for spec in table.split()]
    for model in TABLES:
        if chosen := [spec for spec in specs if spec.startswith(model)]:
            print_table(chosen, time.process_time if arguments.cpu else time.perf_counter)


if __name__ == "__main__":
    main()
