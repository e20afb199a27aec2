"""Three step sizes on iris. The largest seems to diverge, and the others to converge."""

import numpy as np

import lrcheck

X, y = lrcheck.datasets.iris(standardize=True)
X = np.c_[np.ones(len(X)), X]

for eta in [0.1, 0.01, 0.001]:
    w, previous = np.zeros(5), np.inf
    while True:
        p = 1 / (1 + np.exp(-X @ w))
        loss = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
        if previous - loss < 1e-6:
            break
        w, previous = w - eta * X.T @ (p - y), loss
    print(eta, loss)
