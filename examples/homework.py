"""A submission with one bug. Try `lrcheck check examples/homework.py`."""

import numpy as np
from scipy.special import expit


def loss(w, X, y):
    z = X @ w
    return np.mean(np.logaddexp(0, z) - y * z)


def grad(w, X, y):
    return X.T @ (expit(X @ w) - y)
