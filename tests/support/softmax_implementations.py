"""Softmax in its usual layouts, right and faulty. Unless it says otherwise, W has one column for each class."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax


def one_hot(y, classes):
    return np.eye(classes)[y]


def loss(W, X, y):
    return -log_softmax(X @ W, 1)[np.arange(len(y)), y].sum()


def grad(W, X, y, link=lambda z: softmax(z, 1)):
    return X.T @ (link(X @ W) - one_hot(y, W.shape[1]))


def with_reference(W):
    return np.c_[np.zeros(len(W)), W]


def flat_hess(w, X, y):
    P = softmax(X @ w.reshape(X.shape[1], -1), 1)
    return sum(np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p)) for x, p in zip(X, P))


def unshifted(z):
    return np.exp(z) / np.exp(z).sum(1, keepdims=True)


def separate(W, b, X, y, over=0):
    R = softmax(X @ W + b, 1) - one_hot(y, W.shape[1])
    return X.T @ R, R.sum(over)


def bfgs(X, y, l2=1.0):
    shape = (X.shape[1], y.max() + 1)

    def objective(w):
        W = w.reshape(shape)
        return loss(W, X, y) + l2 * w @ w / 2, grad(W, X, y).ravel() + l2 * w

    return minimize(objective, np.zeros(shape).ravel(), jac=True, tol=1e-9).x.reshape(shape)


def unshifted_descent(X, y):
    W = np.zeros((X.shape[1], 3))
    for _ in range(30):
        W -= 0.01 * grad(W, X, y, unshifted)
    return W


CORRECT = {
    "integer labels": {"loss": loss, "grad": lambda W, X, y: grad(W, X, y)},
    "one-hot labels, a mean and a ridge": {
        "loss": lambda W, X, Y: -(Y * log_softmax(X @ W, 1)).sum(1).mean() + 0.05 * (W**2).sum(),
        "grad": lambda W, X, Y: X.T @ (softmax(X @ W, 1) - Y) / len(X) + 0.1 * W,
    },
    "a row for each class": {"loss": lambda W, X, y: loss(W.T, X, y), "grad": lambda W, X, y: grad(W.T, X, y).T},
    "a reference class": {
        "loss": lambda W, X, y: loss(with_reference(W), X, y),
        "grad": lambda W, X, y: grad(with_reference(W), X, y)[:, 1:],
    },
    "flat weights": {"grad": lambda w, X, y: grad(w.reshape(X.shape[1], -1), X, y).ravel(), "hess": flat_hess},
    "separate intercepts": {"grad": lambda W, b, X, y: separate(W, b, X, y)},
    "L1": {
        "loss": lambda W, X, y: loss(W, X, y) + 0.3 * np.abs(W[1:]).sum(),
        "grad": lambda W, X, y: grad(W, X, y) + 0.3 * np.sign(W) * (np.arange(len(W)) > 0)[:, None],
    },
    "a fit": {"fit": lambda X, y: bfgs(X, y)},
}

FAULTY = {
    "the wrong axis": ("wrong-axis", {"grad": lambda W, X, y: grad(W, X, y, lambda z: softmax(z, 0))}),
    "no axis": ("wrong-axis", {"loss": lambda W, X, y: -log_softmax(X @ W)[np.arange(len(y)), y].sum()}),
    "one shared intercept": ("intercept", {"grad": lambda W, b, X, y: separate(W, b, X, y, None)}),
    "an unshifted exp": ("overflow", {"grad": lambda W, X, y: grad(W, X, y, unshifted)}),
    "the wrong sign": ("sign", {"loss": loss, "grad": lambda W, X, y: -grad(W, X, y)}),
    "labels that are not one-hot": ("wrong-residual", {"grad": lambda W, X, y: X.T @ (softmax(X @ W, 1) - y[:, None])}),
    "a ridge that is missing": (
        "ridge",
        {"loss": lambda W, X, y: loss(W, X, y) + (W**2).sum(), "grad": lambda W, X, y: grad(W, X, y)},
    ),
    "a fit with another ridge": ("other-objective", {"loss": loss, "fit": lambda X, y: bfgs(X, y)}),
}
