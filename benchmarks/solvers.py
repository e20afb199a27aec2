"""Every solver, and the peers: time, peak memory, counts and accuracy."""

import warnings

import numpy as np

import lrcheck

from . import peers, problems
from .common import require, versioned

SIZES = {"300x5": (300, 5), "20000x20": (20_000, 20)}


@versioned
class Solvers:
    params = [["newton", "gd", "sgd", "powell", "cg", "bfgs", "lbfgs", "sklearn", "statsmodels"], list(SIZES)]
    param_names = ["method", "size"]

    def setup(self, method, size):
        warnings.simplefilter("ignore", lrcheck.ConvergenceWarning)
        self.X, self.y = problems.make(*SIZES[size])
        self.truth = problems.true_weights(self.X, self.y)
        self.fit = self.solve(method)

    def solve(self, method):
        fit = lrcheck.fit(self.X, self.y, method, max_iter=10 if method == "sgd" else None)
        # SGD is only ever near the optimum.
        require(np.abs(fit.weights - self.truth).max() < (0.1 if method == "sgd" else 1e-5), f"{method}: {fit.message}")
        return fit

    def time_fit(self, method, size):
        self.solve(method)

    def peakmem_fit(self, method, size):
        self.solve(method)

    def track_iterations(self, method, size):
        return self.fit.iterations

    def track_loss_calls(self, method, size):
        return self.fit.evaluations

    def track_error(self, method, size):
        """Floored, so that rounding is no regression."""
        return max(problems.error(self.fit.weights, self.truth), 1e-6)

    track_iterations.unit, track_loss_calls.unit, track_error.unit = "iterations", "calls", "relative error"


@versioned
class Reference:
    """The default fit on large data, and on data that have no optimum."""

    params = [*problems.KINDS, "wide", "separated", "quasi-separated"]
    param_names = ["kind"]

    def setup(self, kind):
        warnings.simplefilter("ignore", lrcheck.ConvergenceWarning)
        shape = (10_000, 300) if kind == "wide" else (100_000, 20)
        self.X, self.y = problems.make(*shape, kind if kind in problems.KINDS else "plain")
        self.truth = None if "separated" in kind else problems.true_weights(self.X, self.y)
        if kind == "separated":
            self.y = self.X @ np.arange(20.0) > 1
        if kind == "quasi-separated":
            self.X[:, 3] = self.y * (self.X[:, 3] > 2)
        self.time_fit(kind)

    def time_fit(self, kind):
        fit = lrcheck.fit(self.X, self.y)
        right = fit.status == "separated" if self.truth is None else problems.error(fit.weights, self.truth) <= 1e-6
        require(right, fit.message)


@versioned
class Peers:
    """These move with the machine and the libraries, never with a commit: a yardstick for the others."""

    params = [list(peers.PEERS), list(SIZES)]
    param_names = ["peer", "size"]

    def setup(self, peer, size):
        self.X, self.y = problems.make(*SIZES[size])
        self.truth = problems.true_weights(self.X, self.y)
        self.time_fit(peer, size)

    def time_fit(self, peer, size):
        require(np.abs(peers.PEERS[peer](self.X, self.y, 1e-8) - self.truth).max() < 1e-5, peer)

    def peakmem_fit(self, peer, size):
        self.time_fit(peer, size)
