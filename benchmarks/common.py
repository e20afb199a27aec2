"""What the benchmark classes share."""

import numpy as np


def require(condition, what):
    """A fast wrong answer must fail the benchmark, not improve it."""
    if not condition:
        raise AssertionError(f"wrong answer: {what}")


def plain_descent(X, y, step, updates, tol=0.0):
    """The loop that a student writes: X holds the ones; it stops on a rise or a small change of the mean loss."""
    w, previous = np.zeros(X.shape[1]), np.inf
    for update in range(updates):
        p = 1 / (1 + np.exp(-(X @ w)))
        loss = -(y @ np.log(p) + (1 - y) @ np.log(1 - p)) / len(y)
        if tol and previous - loss <= tol:
            return update
        w, previous = w - step * (X.T @ (p - y)), loss
    return updates
