"""check, diagnose, sweep, reading a file and start-up. Each `track_*_ratio` times both sides in one run."""

import subprocess
import sys

import numpy as np

import lrcheck
from lrcheck.bench import problems
from lrcheck.bench.suite import titled, tracked
from lrcheck.bench.timing import seconds

from .common import plain_descent, require

IRIS_STEPS = [0.1, 0.01, 0.008, 0.006, 0.004, 0.003, 0.002, 0.001, 0.0005]
IRIS_UPDATES = [1, 25_899, 30_383, 37_186, 49_053, 59_360, 77_005, 117_304, 173_409]


def _loss(w, X, y):
    return np.sum(np.logaddexp(0, X @ w) - y * (X @ w))


def _grad(w, X, y):
    return X.T @ ((1 + np.tanh(X @ w / 2)) / 2 - y)


def _hess(w, X, y):
    return (X.T * (1 - np.tanh(X @ w / 2) ** 2) / 4) @ X


@tracked
class Check:
    params = ["correct", "faulty"]
    param_names = ["code"]

    def setup(self, code):
        self.grad = _grad if code == "correct" else lambda w, X, y: _grad(w, X[:1000], y[:1000])
        self.time_check(code)

    @titled("check: time")
    def time_check(self, code):
        codes = [finding.code for finding in lrcheck.check(loss=_loss, grad=self.grad, hess=_hess).findings]
        require(codes == ([] if code == "correct" else ["rows-left-out"]), codes)

    @titled("check: peak memory")
    def peakmem_check(self, code):
        self.time_check(code)

    @titled("check: time, in calls of SciPy's check_grad", "check_grad calls")
    def track_check_grad_ratio(self, code):
        from scipy.optimize import check_grad

        X, y = problems.make(200, 5)
        return seconds(lambda: self.time_check(code)) / seconds(lambda: check_grad(_loss, _grad, np.ones(5), X, y))


@tracked
class Iris:
    def setup(self):
        self.X, self.y = lrcheck.datasets.iris(standardize=True)
        self.design = np.c_[np.ones(150), self.X]
        self.time_sweep()

    @titled("sweep of nine steps on iris: time")
    def time_sweep(self):
        counts = [found.iterations for found in lrcheck.sweep(self.X, self.y, IRIS_STEPS, stop_on_rise=True)]
        require(np.allclose(counts, IRIS_UPDATES, rtol=0.02), counts)

    @titled("diagnose with advice on iris: time")
    def time_diagnose_with_advice(self):
        require(
            "about 4,378" in str(lrcheck.diagnose(self.X, self.y, 0.1, stop_on_rise=True)).replace("\n", " "), "text"
        )

    @titled("diagnose of a very long run: time")
    def time_diagnose_long_run(self):
        require(lrcheck.diagnose(self.X, self.y, 1e-5, stop="gradient").iterations > 1e8, "count")

    @titled("sweep against a plain loop", "of a plain loop's time")
    def track_sweep_ratio(self):
        update = seconds(lambda: plain_descent(self.design, self.y, 0.01, 10_000, 1e-8)) / 10_000
        return seconds(self.time_sweep) / (update * sum(IRIS_UPDATES))

    @titled("Gradient descent against a plain loop", "of a plain loop's time")
    def track_descent_ratio(self):
        ours = seconds(lambda: lrcheck.fit(self.X, self.y, "gd", step=0.1, tol=1e-8))
        updates = lrcheck.fit(self.X, self.y, "gd", step=0.1, tol=1e-8).iterations
        return ours / seconds(lambda: plain_descent(self.design, self.y, 0.01, updates))


@tracked
class LargeDiagnosis:
    params = ["plain", "correlated", "unscaled"]
    param_names = ["kind"]

    def setup(self, kind):
        self.X, self.y = problems.make(100_000, 50, kind)
        self.step = 0.8 * lrcheck.diagnose(self.X, self.y).critical_step

    @titled("diagnose on 100,000 x 50: peak memory")
    def peakmem_diagnose(self, kind):
        require(" converges" in str(lrcheck.diagnose(self.X, self.y, self.step)).partition(". ")[0], "verdict")

    @titled("diagnose on 100,000 x 50: time, in plain updates", "plain updates")
    def track_updates_ratio(self, kind):
        design = np.c_[np.ones(len(self.y)), self.X]
        update = seconds(lambda: plain_descent(design, self.y, self.step / 100, 30)) / 30
        return seconds(lambda: self.peakmem_diagnose(kind)) / update


@tracked
class ReadFile:
    ROWS = 200_000

    def setup_cache(self):
        X, y = problems.make(self.ROWS, 20)
        np.savetxt("table.csv", np.c_[X, y], "%.6g", ",", header=",".join("abcdefghijklmnopqrsty"), comments="")

    def setup(self):
        self.time_read()

    @titled("Reading 200,000 rows of CSV: time")
    def time_read(self):
        require(lrcheck.read_table("table.csv").X.shape == (self.ROWS, 20), "shape")

    @titled("Reading 200,000 rows of CSV: peak memory")
    def peakmem_read(self):
        self.time_read()

    @titled("Reading CSV against pandas", "of read_csv's time")
    def track_pandas_ratio(self):
        import pandas as pd

        return seconds(self.time_read) / seconds(lambda: pd.read_csv("table.csv"))


@tracked
class Shell:
    params = ["--help", "fit iris", "diagnose iris --standardize --step 0.1"]
    param_names = ["command"]

    @titled("The shell: time")
    def time_command(self, command):
        subprocess.run([sys.executable, "-m", "lrcheck", *command.split()], check=True, capture_output=True)
