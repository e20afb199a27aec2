"""A right solver and a wrong one, as a user would enter them."""

import numpy as np


def newton(X, y, max_iter=30):
    w = np.zeros(X.shape[1])
    for _ in range(max_iter):
        p = 1 / (1 + np.exp(-X @ w))
        w -= np.linalg.solve((X.T * (p * (1 - p))) @ X, X.T @ (p - y))
    return w


def least_squares(X, y):
    return np.linalg.lstsq(X, y)[0]
