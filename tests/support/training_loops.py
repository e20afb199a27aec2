"""Training loops as people write them, for the watcher to read. Each returns its weights, the intercept first."""

import math

import numpy as np
import pandas as pd
from scipy.special import expit


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def with_ones(X):
    return np.c_[np.ones(len(X)), X]


def plain(X, y, lr=0.5, epochs=300, lam=0.0):
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(epochs):
        error = sigmoid(X @ w + b) - y
        w -= lr * (X.T @ error / len(y) + lam * w)
        b -= lr * error.mean()
    return np.r_[b, w]


def one_line(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(200):
        w = w - 0.004 * A.T @ (expit(A @ w) - y)
    return w


def until_flat(X, y, eta=0.002, epsilon=1e-5):
    A, w, previous = with_ones(X), np.zeros(X.shape[1] + 1), np.inf
    while True:
        loss = np.mean(np.logaddexp(0, A @ w) - y * (A @ w))
        if previous - loss < epsilon:
            break
        previous = loss
        w = w - eta * A.T @ (sigmoid(A @ w) - y)
    return w


def lists(X, y, rate=0.3, epochs=40):
    rows, labels, w = with_ones(X).tolist(), y.tolist(), [0.0] * (X.shape[1] + 1)
    for _ in range(epochs):
        slope = [0.0] * len(w)
        for row, label in zip(rows, labels):
            z = 0.0
            for j in range(len(w)):
                z += w[j] * row[j]
            p = 1 / (1 + math.exp(-z))
            for j in range(len(w)):
                slope[j] += (p - label) * row[j]
        for j in range(len(w)):
            w[j] -= rate * slope[j] / len(rows)
    return np.array(w)


def columns(X, y, alpha=0.2):
    height, age = X[:, 0], X[:, 1]
    b0 = b1 = b2 = 0.0
    count = 0
    while count < 150:
        p = sigmoid(b0 + b1 * height + b2 * age)
        b0, b1, b2 = (
            b0 - alpha * np.mean(p - y),
            b1 - alpha * np.mean((p - y) * height),
            b2 - alpha * np.mean((p - y) * age),
        )
        count += 1
    return np.array([b0, b1, b2])


def heavy_ball(X, y, lr=0.1):
    A, w, velocity = with_ones(X), np.zeros(X.shape[1] + 1), np.zeros(X.shape[1] + 1)
    for _ in range(120):
        velocity = 0.8 * velocity + A.T @ (sigmoid(A @ w) - y) / len(y)
        w = w - lr * velocity
    return w


class Model:
    def __init__(self, learning_rate=0.4, size=16, epochs=30):
        self.learning_rate, self.size, self.epochs = learning_rate, size, epochs
        self.generator = np.random.default_rng(1)

    def update(self, X, y):
        p = sigmoid(X @ self.w + self.b)
        self.batch_loss = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
        self.w = self.w - self.learning_rate * X.T @ (p - y) / len(y)
        self.b = self.b - self.learning_rate * np.mean(p - y)

    def epoch(self, X, y):
        order = self.generator.permutation(len(y))
        X, y = X[order], y[order]
        for at in range(0, len(y), self.size):
            self.update(X[at : at + self.size], y[at : at + self.size])

    def fit(self, X, y):
        self.w, self.b = np.zeros(X.shape[1]), 0.0
        for _ in range(self.epochs):
            self.epoch(X, y)
        return np.r_[self.b, self.w]


def shuffled_batches(X, y):
    return Model().fit(X, y)


def slices_in_order(X, y, lr=0.01, size=25):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(30):
        for at in range(0, len(y), size):
            w -= lr * A[at : at + size].T @ (expit(A[at : at + size] @ w) - y[at : at + size])
    return w


def random_rows(X, y, lr=0.05, lam=0.0):
    A, w, generator = with_ones(X), np.zeros(X.shape[1] + 1), np.random.default_rng(2)
    for _ in range(2000):
        i = generator.integers(len(y))
        w += lr * ((y[i] - sigmoid(A[i] @ w)) * A[i] - lam * w)
    return w


def rows_of_a_table(X, y, lr=0.02):
    table, coef = np.c_[X, y].tolist(), [0.0] * (X.shape[1] + 1)
    for _ in range(6):
        for row in table:
            error = row[-1] - 1 / (1 + math.exp(-coef[0] - sum(c * x for c, x in zip(coef[1:], row))))
            coef[0] += lr * error
            for j in range(len(row) - 1):
                coef[j + 1] += lr * error * row[j]
    return np.array(coef)


def newton(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(50):
        p = sigmoid(A @ w)
        move = np.linalg.solve(A.T * (p * (1 - p)) @ A, A.T @ (p - y))
        w = w - move
        if np.abs(move).max() < 1e-10:
            break
    return w


def halved_late(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for count in range(200):
        w = w - (0.02 if count < 100 else 0.01) * A.T @ (sigmoid(A @ w) - y) / len(y)
    return w


def decaying_epochs(X, y, lr=0.5):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for epoch in range(12):
        for at in range(0, len(y), 4):
            rows, labels = A[at : at + 4], y[at : at + 4]
            w = w - lr / (1 + epoch) * rows.T @ (sigmoid(rows @ w) - labels) / 4
    return w


def signs_only(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for count in range(1, 60):
        slope = A.T @ (sigmoid(A @ w) - y)
        w = w - 0.1 / count * slope / (np.abs(slope) + 3)
    return w


def uphill(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(30):
        w += 0.001 * A.T @ (sigmoid(A @ w) - y)
    return w


def squared_error(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(30):
        p = sigmoid(A @ w)
        factors = (p - y) * p * (1 - p)
        w = w - 0.01 * A.T @ factors
    return w


def only_scores(X, y):
    """Sums over the rows, and a replay of weights: nothing here trains."""
    A, w = with_ones(X), np.linspace(0.5, -0.5, X.shape[1] + 1)
    slope, total = np.zeros(len(w)), 0.0
    for row, label in zip(A, y):
        p = sigmoid(row @ w)
        slope += (p - label) * row
        total -= math.log(p if label else 1 - p)
    for w in np.outer(np.arange(1, 30), slope) / 500:
        total += sigmoid(A @ w).sum()
    return slope


def least_squares(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(50):
        fitted = A @ w
        w = w - 0.001 * A.T @ (fitted - y)
    return w


def accumulated(X, y, lr=0.3, batch_size=10):
    A, w, generator = with_ones(X), np.zeros(X.shape[1] + 1), np.random.default_rng(3)
    for _ in range(20):
        slope, count = 0, 0
        for i in generator.permutation(len(y)):
            slope, count = slope + (expit(A[i] @ w) - y[i]) * A[i], count + 1
            if count == batch_size:
                w, slope, count = w - lr * slope / count, 0, 0
    return w


def from_a_plain_zero(X, y, lr=0.004):
    A, w = with_ones(X), 0
    for _ in range(50):
        w = w - lr * A.T @ (sigmoid((A * w).sum(1)) - y)
    return w


def one_row_of_many(X, y, lr=0.004):
    A, W = with_ones(X), np.zeros((4, X.shape[1] + 1))
    for _ in range(50):
        W[2] -= lr * A.T @ (sigmoid(A @ W[2]) - y)
    return W[2]


def creeping(X, y):
    return plain(X, y, lr=1e-6, epochs=40)


def restarting(X, y, lr=0.1, epochs=8):
    A = with_ones(X)
    for _ in range(epochs):
        w = np.zeros(A.shape[1])  # afresh
        for at in range(0, len(y), 10):
            rows, labels = A[at : at + 10], y[at : at + 10]
            w = w - lr * rows.T @ (sigmoid(rows @ w) - labels)
    return w


def flat_labels(X, y):
    A, w = with_ones(X), np.zeros((X.shape[1] + 1, 1))
    for _ in range(30):
        w = w - 0.01 * A.T @ (sigmoid(A @ w) - y)  # a column less a row
    return w


def loss_surface(X, y):
    A, w, losses = with_ones(X), np.zeros(X.shape[1] + 1), []
    for first in np.linspace(-2, 2, 30):
        w = np.array([first, 0.3, -0.7])
        losses.append(-np.mean(np.log(np.abs(1 - y - sigmoid(A @ w)))))
    return np.array(losses)


def named_columns(X, y, lr=0.2):
    table = pd.DataFrame({"name": "anyone", "passed": y, "hours": X[:, 0], "sleep": X[:, 1]})
    b = w1 = w2 = 0.0
    for _ in range(30):
        error = sigmoid(b + w1 * table["hours"] + w2 * table.sleep) - table["passed"]
        b, w1, w2 = (old - lr * (error * x).mean() for old, x in [(b, 1), (w1, table["hours"]), (w2, table.sleep)])
    return np.array([b, w1, w2])


def reweighted_least_squares(X, y):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(8):
        p = sigmoid(A @ w)
        w = np.linalg.solve(A.T * (p * (1 - p)) @ A + np.eye(len(w)), A.T @ (p * (1 - p) * (A @ w) + y - p))
    return w


def over_the_columns(X, y, lr=0.1):
    A, w = with_ones(X), np.zeros(X.shape[1] + 1)
    for _ in range(40):
        for i in range(len(A[0])):
            w = w - lr * (sigmoid(A[i] @ w) - y[i]) * A[i]
    return w


def one_order(X, y, lr=0.05):
    A, w, order = with_ones(X), np.zeros(X.shape[1] + 1), np.random.default_rng(4).permutation(len(y))
    for _ in range(40):
        for i in order:
            w = w - lr * (sigmoid(A[i] @ w) - y[i]) * A[i]
    return w
