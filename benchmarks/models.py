"""Softmax, L1 and class weights under asv. `python -m benchmarks.models --cpu` races them against their peers."""

from functools import cache

import lrcheck
from lrcheck.bench import problems
from lrcheck.bench.__main__ import main
from lrcheck.bench.race import Race
from lrcheck.bench.suite import titled, tracked

from .common import require

TABLES = {
    "softmax": """10000x20:plain:3 10000x20:correlated:10 10000x100:plain:5 10000x100:correlated:10
        100000x20:unscaled:5 100000x50:plain:10 100000x50:correlated:3 100000x50:dummies:5 1000000x20:plain:3""",
    "l1": """10000x20:plain:0.1 10000x20:correlated:0.01 10000x300:plain:0.1 10000x300:correlated:0.01
        10000x2000:sparse:0.1 10000x2000:plain:0.1 100000x50:plain:0.01 100000x50:correlated:0.1 100000x50:dummies:0.01
        100000x20:unscaled:0.001 1000000x20:plain:0.1""",
}


_race = cache(Race)  # asv sets up again before each call that it times


@tracked
class Models:
    params = [
        "softmax:20000x20:plain:5",
        "softmax:10000x50:correlated:10",
        "l1:100000x20:plain:0.1",
        "l1:10000x300:correlated:0.01",
    ]
    param_names = ["problem"]

    def setup(self, problem):
        self.race = _race(problem)
        self.time_fit(problem)

    @titled("Softmax and L1: time")
    def time_fit(self, problem):
        self.race.require_accurate(self.race.fit())

    @titled("Softmax and L1: peak memory")
    def peakmem_fit(self, problem):
        self.time_fit(problem)

    @titled("Softmax and L1: passes over the data", "calls")
    def track_loss_calls(self, problem):
        return self.race.fit().evaluations


@tracked
class ClassWeights:
    def setup(self):
        self.X, self.y = problems.make(100_000, 20, "rare")
        self.time_fit()

    @titled("Balanced class weights: time")
    def time_fit(self):
        fit = lrcheck.fit(self.X, self.y, class_weight="balanced")
        p = fit.predict_proba(self.X)[:, 1]
        require(abs(p[self.y == 0].mean() + p[self.y == 1].mean() - 1) < 1e-6, "the classes' errors do not balance")


if __name__ == "__main__":
    main([f"{model}:{spec}" for model, table in TABLES.items() for spec in table.split()], accuracies=[1e-6])
