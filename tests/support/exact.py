"""Logistic regression at 80 digits, sharing no code with the package."""

import mpmath as mp
import numpy as np

mp.mp.dps = 80


def signed_rows(X, y):
    return [[mp.mpf(float(x)) * (1 if label else -1) for x in (1, *row)] for row, label in zip(X, y)]


def loss(rows, weights, w):
    return mp.fsum(c * mp.log1p(mp.exp(-mp.fdot(z, w))) for z, c in zip(rows, weights))


def optimum(X, y, start, sample_weight=None):
    """Damped Newton. The loss is convex, so the start affects only the time taken."""
    rows = signed_rows(X, y)
    weights = [mp.mpf(float(c)) for c in (np.ones(len(y)) if sample_weight is None else sample_weight)]
    w = [mp.mpf(float(value)) for value in start]
    columns = list(zip(*rows))
    for _ in range(500):
        wrong = [1 / (1 + mp.exp(mp.fdot(z, w))) for z in rows]
        pulls = [c * r for c, r in zip(weights, wrong)]
        bent = [[x * pull * (1 - r) for x, pull, r in zip(column, pulls, wrong)] for column in columns]
        hessian = mp.matrix([[mp.fdot(a, b) for a in bent] for b in columns])
        downhill = mp.matrix([mp.fdot(column, pulls) for column in columns])
        scale = mp.diag([hessian[j, j] ** -0.5 for j in range(len(w))])
        step = scale * mp.lu_solve(scale * hessian * scale, scale * downhill)
        if all(abs(mp.fdot(z, step)) < 1e-25 * (1 + abs(mp.fdot(z, w))) for z in rows):
            return np.array([float(value) for value in w])
        before = loss(rows, weights, w)
        while loss(rows, weights, moved := [a + b for a, b in zip(w, step)]) > before * (1 + mp.mpf("1e-70")):
            step /= 2
        w = moved
    raise AssertionError("the 80-digit solver found no optimum")
