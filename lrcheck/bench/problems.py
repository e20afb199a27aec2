"""Seeded problems for the benchmarks, and an answer to hold solvers to that does not come from lrcheck."""

import numpy as np

KINDS = ("plain", "correlated", "unscaled", "sorted", "rare", "dummies")
SPARSE_COLUMNS = 20  # that matter, in the further kind "sparse"


def make(rows, columns, kind="plain", order="C", seed=0):
    rng = np.random.default_rng([rows, columns, seed])
    X = _columns(rng, rows, columns, kind)
    used = SPARSE_COLUMNS if kind == "sparse" else columns
    logits = X[:, :used] @ rng.normal(size=used) * 1.5 / used**0.5 + (-5.5 if kind == "rare" else 0.3)
    y = 1.0 * (logits + rng.logistic(size=rows) > 0)
    if kind == "unscaled":
        X = _unscaled(rng, X)
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    return np.asarray(X, order=order), y


def make_classes(rows, columns, classes, kind="plain"):
    rng = np.random.default_rng([rows, columns, classes])
    X = _columns(rng, rows, columns, kind)
    logits = X @ rng.normal(size=(columns, classes)) / columns**0.5 + 0.3 * rng.normal(size=classes)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return _unscaled(rng, X) if kind == "unscaled" else X, y


def _columns(rng, rows, columns, kind):
    X = rng.normal(size=(rows, columns))
    if kind == "correlated":
        X = 0.3 * X + rng.normal(size=(rows, 1))
    if kind == "dummies":  # half of the columns code one category, whose levels get rarer and rarer
        shares = 1 / np.arange(1, columns // 2 + 2)
        levels = rng.choice(len(shares), rows, p=shares / shares.sum())
        X[:, : columns // 2] = levels[:, None] == np.arange(1, len(shares))
    return X


def _unscaled(rng, X):
    return (X + rng.uniform(0, 5, X.shape[1])) * 10.0 ** rng.uniform(-1, 3, X.shape[1])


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


def true_softmax_weights(X, y):
    """scikit-learn's Newton solver, on standardised columns and far past the accuracy that is asked."""
    from sklearn.linear_model import LogisticRegression

    mean, spread = X.mean(0), X.std(0)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit((X - mean) / spread, y)
    weights = np.c_[model.intercept_ - model.coef_ @ (mean / spread), model.coef_ / spread]
    return weights - weights.mean(0)


def true_l1_weights(X, y, l1, guess):
    """Newton steps with the guess's zeros and signs. The optimality conditions then prove those right."""
    Z, w, signs = np.c_[np.ones(len(y)), X], guess.copy(), np.r_[0, np.sign(guess[1:])]
    used = np.r_[True, guess[1:] != 0]
    for _ in range(3):
        p = 1 / (1 + np.exp(-Z @ w))
        slope = (p - y) @ Z + l1 * signs
        w[used] -= (step := np.linalg.solve((Z[:, used].T * (p * (1 - p))) @ Z[:, used], slope[used]))
    if np.abs(step).max() > 1e-10 or (np.sign(w[1:]) != signs[1:]).any() or (np.abs(slope) > l1).any():
        raise AssertionError("wrong answer: the zeros or signs are not the optimum's")
    return w


def scaled_error(weights, truth, spread):
    """The worst error of a weight times its column's standard deviation. Softmax weights are centred first."""
    gap = np.atleast_2d(weights - truth)
    if len(gap) > 1:
        gap = gap - gap.mean(0)
    return float(np.nan_to_num(np.abs(gap * np.r_[1, spread]).max(), nan=np.inf))
