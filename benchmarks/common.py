"""What the benchmark classes share."""

import time

import numpy as np


def versioned(suite):
    """asv drops a benchmark's history when its source changes, unless it has a version.

    Raise a class's `version` when it starts to measure something else.
    """
    defaults = {"version": "1", "timeout": 300, "rounds": 2, "repeat": (3, 10, 2.0), "sample_time": 0.02}
    for name, value in defaults.items():
        setattr(suite, name, getattr(suite, name, value))
    return suite


def seconds(call, clock=time.perf_counter):
    """The median of several calls, once other libraries' threads have gone to sleep."""
    time.sleep(0.2)
    times = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 100):
        began = clock()
        call()
        times.append(clock() - began)
    return float(np.median(times))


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
