"""Every solver, and the peers: time, peak memory, counts and accuracy."""

import warnings
from functools import cache

import numpy as np

import lrcheck
from lrcheck.bench import answers, peers, problems
from lrcheck.bench.suite import ERROR_FLOOR, benchmark_suite, titled, tracked

from .common import require

SIZES = {"300x5": (300, 5), "20000x20": (20_000, 20)}

Headline = benchmark_suite("newton", name="fit on heavy-tailed data", fit_tol=1e-12)


@cache  # asv sets up again before each call that it times
def _solved(rows, columns, kind="plain"):
    X, y = problems.make(rows, columns, kind)
    return X, y, answers.of_two_classes(X, y).weights


def _relative_error(weights, truth):
    return float(np.nan_to_num(np.abs(weights / truth - 1).max(), nan=np.inf))


@tracked
class Solvers:
    params = [["newton", "gd", "sgd", "powell", "cg", "bfgs", "lbfgs", "sklearn", "statsmodels"], list(SIZES)]
    param_names = ["method", "size"]

    def setup(self, method, size):
        warnings.simplefilter("ignore", lrcheck.ConvergenceWarning)
        self.X, self.y, self.truth = _solved(*SIZES[size])
        try:
            self.fit = self.solve(method)
        except lrcheck.InputError as error:
            if str(error).startswith("Unknown method"):
                raise NotImplementedError("this commit is older than the method") from error  # asv skips it
            raise

    def solve(self, method):
        fit = lrcheck.fit(self.X, self.y, method, max_iter=10 if method == "sgd" else None)
        # SGD is only ever near the optimum.
        require(np.abs(fit.weights - self.truth).max() < (0.1 if method == "sgd" else 1e-5), f"{method}: {fit.message}")
        return fit

    @titled("Each method: time")
    def time_fit(self, method, size):
        self.solve(method)

    @titled("Each method: peak memory")
    def peakmem_fit(self, method, size):
        self.solve(method)

    @titled("Each method: iterations", "iterations")
    def track_iterations(self, method, size):
        return self.fit.iterations

    @titled("Each method: evaluations of the loss", "calls")
    def track_loss_calls(self, method, size):
        return self.fit.evaluations

    @titled("Each method: error", "relative error")
    def track_error(self, method, size):
        return max(_relative_error(self.fit.weights, self.truth), ERROR_FLOOR)


@tracked
class Reference:
    """The default fit on large data, and on data that have no optimum."""

    params = ["plain", "correlated", "unscaled", "sorted", "rare", "dummies", "wide", "separated", "quasi-separated"]
    param_names = ["kind"]

    def setup(self, kind):
        warnings.simplefilter("ignore", lrcheck.ConvergenceWarning)
        if "separated" in kind:
            self.X, self.y, self.truth = *problems.make(100_000, 20), None
        else:
            self.X, self.y, self.truth = _solved(10_000, 300) if kind == "wide" else _solved(100_000, 20, kind)
        if kind == "separated":
            self.y = self.X @ np.arange(20.0) > 1
        if kind == "quasi-separated":
            self.X[:, 3] = self.y * (self.X[:, 3] > 2)
        self.time_fit(kind)

    @titled("fit on each kind of large data: time")
    def time_fit(self, kind):
        fit = lrcheck.fit(self.X, self.y)
        right = fit.status == "separated" if self.truth is None else _relative_error(fit.weights, self.truth) <= 1e-6
        require(right, fit.message)


@tracked
class Peers:
    """These move with the machine and the libraries, never with a commit."""

    params = [list(peers.peers()), list(SIZES)]
    param_names = ["peer", "size"]

    def setup(self, peer, size):
        self.X, self.y, self.truth = _solved(*SIZES[size])
        self.time_fit(peer, size)

    @titled("Other libraries: time")
    def time_fit(self, peer, size):
        require(np.abs(peers.peers()[peer](self.X, self.y, 1e-8) - self.truth).max() < 1e-5, peer)

    @titled("Other libraries: peak memory")
    def peakmem_fit(self, peer, size):
        self.time_fit(peer, size)
