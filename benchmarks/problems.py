"""Seeded problems for the benchmarks, and an answer to hold solvers to that does not come from lrcheck."""

import numpy as np

KINDS = ("plain", "correlated", "unscaled", "sorted", "rare", "dummies")


def make(rows, columns, kind="plain", order="C", seed=0):
    rng = np.random.default_rng([rows, columns, seed])
    X = rng.normal(size=(rows, columns))
    if kind == "correlated":
        X = 0.3 * X + rng.normal(size=(rows, 1))
    if kind == "dummies":  # half of the columns code one category, whose levels get rarer and rarer
        shares = 1 / np.arange(1, columns // 2 + 2)
        levels = rng.choice(len(shares), rows, p=shares / shares.sum())
        X[:, : columns // 2] = levels[:, None] == np.arange(1, len(shares))
    logits = X @ rng.normal(size=columns) * 1.5 / columns**0.5 + (-5.5 if kind == "rare" else 0.3)
    y = 1.0 * (logits + rng.logistic(size=rows) > 0)
    if kind == "unscaled":
        X = (X + rng.uniform(0, 5, columns)) * 10.0 ** rng.uniform(-1, 3, columns)
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    return np.asarray(X, order=order), y


def true_weights(X, y):
    """Plain Newton steps on standardised columns. The problems above are tame enough for that."""
    mean, spread = X.mean(0), X.std(0)
    Z = np.c_[np.ones(len(y)), (X - mean) / spread]
    w = np.zeros(Z.shape[1])
    for _ in range(50):
        p = 1 / (1 + np.exp(-Z @ w))
        w += (step := np.linalg.solve((Z.T * (p * (1 - p))) @ Z, (y - p) @ Z))
        if np.abs(step).max() < 1e-10:
            return np.r_[w[0] - w[1:] @ (mean / spread), w[1:] / spread]
    raise RuntimeError("this benchmark problem has no optimum")


def error(weights, truth):
    """The worst relative error of any weight."""
    return float(np.nan_to_num(np.abs(weights / truth - 1).max(), nan=np.inf))
