"""Correct and faulty implementations. Each faulty one is model-labelled with the code that names its bug."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def loss(w, X, y):
    return np.sum(np.logaddexp(0, X @ w) - y * (X @ w))


def grad(w, X, y):
    return X.T @ (expit(X @ w) - y)


def hess(w, X, y):
    return (X.T * expit(X @ w) * expit(-X @ w)) @ X


def update(w, X, y, step):
    return w - step * grad(w, X, y)


def mean(part):
    return lambda w, X, y: part(w, X, y) / len(y)


def slopes(w):
    return np.r_[0, w[1:]]


def newton(X, y, l2=0.0, damped=True, iterations=100, sample_weight=None):
    w, weights = np.zeros(X.shape[1]), np.ones(len(y)) if sample_weight is None else sample_weight

    def objective(w):
        return weights @ (np.logaddexp(0, X @ w) - y * (X @ w)) + l2 * w[1:] @ w[1:] / 2

    for _ in range(iterations):
        p = expit(X @ w)
        hessian = (X.T * weights * p * expit(-X @ w)) @ X + l2 * np.diag(slopes(1 + 0 * w))
        step = np.linalg.solve(hessian, X.T @ (weights * (p - y)) + l2 * slopes(w))
        while damped and objective(w - step) > objective(w) + 1e-12:
            step /= 2
        w = w - step
        if np.abs(X @ step).max() < 1e-9:
            break
    return w


def descent(X, y, rate=None, iterations=20_000, tol=1e-7):
    w, rate = np.zeros(X.shape[1]), rate or 4 / np.linalg.norm(X, 2) ** 2
    for _ in range(iterations):
        w = w - rate * (g := grad(w, X, y))
        if np.linalg.norm(g) < tol * len(y):
            break
    return w


def standardized_fit(X, y):
    return newton(np.c_[X[:, 0], (X[:, 1:] - X[:, 1:].mean(0)) / X[:, 1:].std(0)], y)


def textbook_loss(w, X, y, epsilon=0.0, clip=0.0):
    p = np.clip(1 / (1 + np.exp(-X @ w)), clip, 1 - clip)
    return -np.sum(y * np.log(p + epsilon) + (1 - y) * np.log(1 - p + epsilon))


def looped_grad(w, X, y):
    total = [0.0] * len(w)
    for row, label in zip(X.tolist(), y):
        z = sum(a * b for a, b in zip(row, w))
        p = 1 / (1 + math.exp(-z)) if z >= 0 else math.exp(z) / (1 + math.exp(z))
        total = [t + (p - label) * x for t, x in zip(total, row)]
    return total


def single(part):
    return lambda w, X, y: part(*(np.float32(a) for a in (w, X, y)))


def batched(w, X, y, size=256):
    if len(y) <= size:
        return grad(w, X, y)
    return sum(grad(w, X[i : i + size], y[i : i + size]) for i in range(0, len(y) - size + 1, size))


def mutating(w, X, y):
    y -= expit(X @ w)
    return -X.T @ y


def cached_by_weights():
    cache = {}
    return lambda w, X, y: cache.setdefault(w.tobytes(), grad(w, X, y)).copy()


def accumulating():
    totals = {}

    def grad_with_memory(w, X, y):
        totals[len(w)] = totals.get(len(w), 0) + grad(w, X, y)
        return totals[len(w)]

    return grad_with_memory


def one_at_a_time(w, X, y, step):
    w = w.copy()
    for j in range(len(w)):
        w[j] -= step * grad(w, X, y)[j]
    return w


class Inverted(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


def separate_pair(w, b, X, y):
    z = X @ w + b
    return np.mean(np.logaddexp(0, z) - y * z), (X.T @ (expit(z) - y) / len(y), np.mean(expit(z) - y))


CORRECT = {
    "sum": {"loss": loss, "grad": grad, "hess": hess, "update": update, "fit": newton},
    "mean": {"loss": mean(loss), "grad": mean(grad), "hess": mean(hess)},
    "ridge": {
        "loss": lambda w, X, y: loss(w, X, y) + w[1:] @ w[1:],
        "grad": lambda w, X, y: grad(w, X, y) + 2 * slopes(w),
        "hess": lambda w, X, y: hess(w, X, y) + 2 * np.diag(slopes(1 + 0 * w)),
        "fit": lambda X, y: newton(X, y, l2=2),
    },
    "mean with a ridge on everything": {
        "loss": lambda w, X, y: mean(loss)(w, X, y) + 1e-4 * w @ w,
        "grad": lambda w, X, y: mean(grad)(w, X, y) + 2e-4 * w,
    },
    "C-scaled": {
        "loss": lambda w, X, y: 30 * loss(w, X, y) + w @ w / 2,
        "grad": lambda w, X, y: 30 * grad(w, X, y) + w,
    },
    "lists and columns": {
        "loss": lambda w, X, y: [[loss(w, X, y)]],
        "grad": looped_grad,
        "hess": lambda w, X, y: hess(w, X, y).tolist(),
    },
    "plain sigmoid": {"grad": lambda w, X, y: (X.T @ (1 / (1 + np.exp(-X @ w)) - y))[:, None]},
    "harmless clip": {"grad": lambda w, X, y: X.T @ (1 / (1 + np.exp(-np.clip(X @ w, -30, 30))) - y)},
    "float32": {"loss": single(loss), "grad": single(grad), "hess": single(hess)},
    "float32 with a ridge": {
        "loss": single(lambda w, X, y: float(mean(loss)(w, X, y) + w @ w / 200)),
        "grad": single(lambda w, X, y: mean(grad)(w, X, y) + w / 100),
        "update": lambda w, X, y, step: np.float32(w - step * (single(mean(grad))(w, X, y) + w / 100)),
    },
    "signed labels": {
        "loss": lambda w, X, y: -log_expit(y * (X @ w)).sum(),
        "grad": lambda w, X, y: -X.T @ (y * expit(-y * (X @ w))),
        "labels": "pm1",
    },
    "transposed": {"loss": lambda w, X, y: loss(w, X.T, y), "fit": lambda X, y: newton(X.T, y), "transposed": True},
    "intercept last": {"grad": lambda w, X, y: grad(w, X, y) + np.r_[w[:-1], 0], "intercept": "last"},
    "separate intercept": {"loss_and_grad": separate_pair},
    "arguments by name": {"loss": lambda X, y, theta: loss(theta, X, y), "grad": lambda y, tx, w: grad(w, tx, y)},
    "helper of probabilities": {"grad": lambda X, h, y: X.T @ (h - y)},
    "update with its loss": {"update": lambda y, tx, w, gamma: (loss(w, tx, y), update(w, tx, y, gamma))},
    "safe descent": {"fit": descent},
    "BFGS": {"fit": lambda X, y: minimize(loss, np.zeros(X.shape[1]), (X, y), jac=grad)},
    "fit that adds its ones": {"fit": lambda X, y: newton(np.c_[np.ones(len(y)), X], y)},
    "scikit-learn": {"estimator": LogisticRegression()},
    "scikit-learn without a ridge": {"estimator": LogisticRegression(C=np.inf, solver="newton-cholesky"), "loss": loss},
    "pipeline": {"estimator": make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8))},
}


def wrong_grad(function):
    return {"loss": loss, "grad": function}


FAULTY = {
    "sums where the loss averages": ("sum-vs-mean", {"loss": mean(loss), "grad": grad}),
    "the loss is the odd one": ("sum-vs-mean", {"loss": loss, "grad": mean(grad), "hess": mean(hess)}),
    "doubled": ("scale", wrong_grad(lambda w, X, y: 2 * grad(w, X, y))),
    "one in 10,000": ("scale", wrong_grad(lambda w, X, y: 1.0001 * grad(w, X, y))),
    "one in 10,000 in float32": ("scale", wrong_grad(lambda w, X, y: 1.0001 * single(grad)(w, X, y))),
    "one entry off by one in 10,000": (
        "wrong-entries",
        wrong_grad(lambda w, X, y: grad(w, X, y) * np.r_[np.ones(len(w) - 1), 1.0001]),
    ),
    "bits": ("scale", {"loss": lambda w, X, y: loss(w, X, y) / np.log(2), "grad": grad}),
    "divided by the columns": ("scale", wrong_grad(lambda w, X, y: grad(w, X, y) / X.shape[1])),
    "divided by n - 1": ("scale", wrong_grad(lambda w, X, y: grad(w, X, y) / (len(y) - 1))),
    "uphill": ("sign", wrong_grad(lambda w, X, y: -grad(w, X, y))),
    "likelihood": ("sign", {"loss": lambda w, X, y: -loss(w, X, y), "grad": lambda w, X, y: -grad(w, X, y)}),
    "constant": ("offset", wrong_grad(lambda w, X, y: grad(w, X, y) + 1e-4)),
    "ridge missing": ("ridge", {"loss": lambda w, X, y: loss(w, X, y) + 1e-3 * w @ w, "grad": grad}),
    "ridge halved": (
        "ridge",
        {"loss": lambda w, X, y: loss(w, X, y) + w @ w, "grad": lambda w, X, y: grad(w, X, y) + w},
    ),
    "ridge on the intercept": (
        "ridge",
        {"loss": lambda w, X, y: loss(w, X, y) + w[1:] @ w[1:], "grad": lambda w, X, y: grad(w, X, y) + 2 * w},
    ),
    "ridge not averaged": (
        "ridge",
        {"loss": mean(lambda w, X, y: loss(w, X, y) + w @ w), "grad": lambda w, X, y: mean(grad)(w, X, y) + 2 * w},
    ),
    "ridge subtracted": ("ridge", wrong_grad(lambda w, X, y: grad(w, X, y) - w)),
    "ridge skips the wrong weight": ("ridge", {"loss": lambda w, X, y: loss(w, X, y) + w[:-1] @ w[:-1]}),
    "L1 in the gradient alone": ("ridge", wrong_grad(lambda w, X, y: grad(w, X, y) + 0.1 * np.sign(w))),
    "last row": ("rows-left-out", wrong_grad(lambda w, X, y: grad(w, X[:-1], y[:-1]))),
    "first row": ("rows-left-out", {"loss": lambda w, X, y: loss(w, X[1:], y[1:])}),
    "last batch": ("rows-left-out", wrong_grad(batched)),
    "first thousand rows": ("rows-left-out", {"hess": lambda w, X, y: hess(w, X[:1000], y[:1000])}),
    "mean of batch means": (
        "row-weights",
        {"loss": lambda w, X, y: np.mean([mean(loss)(w, X[i : i + 32], y[i : i + 32]) for i in range(0, len(y), 32)])},
    ),
    "integers": ("truncation", wrong_grad(lambda w, X, y: grad(w, X, y).astype(int))),
    "rounded": ("truncation", wrong_grad(lambda w, X, y: grad(w, X, y).round(4))),
    "unit length": ("normalized", wrong_grad(lambda w, X, y: grad(w, X, y) / np.linalg.norm(grad(w, X, y)))),
    "frozen intercept": ("intercept", wrong_grad(lambda w, X, y: slopes(grad(w, X, y)))),
    "reversed": ("wrong-entries", wrong_grad(lambda w, X, y: grad(w, X, y)[::-1])),
    "signed formula": (
        "label-coding",
        {
            "loss": lambda w, X, y: -log_expit(y * (X @ w)).sum(),
            "grad": lambda w, X, y: -X.T @ (y * expit(-y * (X @ w))),
        },
    ),
    "swapped classes": (
        "label-coding",
        {"loss": lambda w, X, y: loss(w, X, 1 - y), "grad": lambda w, X, y: grad(w, X, 1 - y)},
    ),
    "broadcast loss": (
        "broadcasting",
        {"loss": lambda w, X, y: np.mean(np.logaddexp(0, X @ w) - y[:, None] * (X @ w))},
    ),
    "broadcast gradient": ("broadcasting", wrong_grad(lambda w, X, y: X.T @ (expit(X @ w) - y[:, None]))),
    "squared error": (
        "other-loss",
        {
            "loss": lambda w, X, y: np.sum((expit(X @ w) - y) ** 2),
            "grad": lambda w, X, y: 2 * X.T @ ((expit(X @ w) - y) * expit(X @ w) * expit(-X @ w)),
        },
    ),
    "no sigmoid": ("wrong-link", wrong_grad(lambda w, X, y: X.T @ (X @ w - y))),
    "log(1 - p)": ("overflow", {"loss": textbook_loss, "grad": grad}),
    "log(1 + exp)": ("overflow", {"loss": lambda w, X, y: np.sum(np.log(1 + np.exp(X @ w)) - y * (X @ w))}),
    "exp over exp": ("overflow", wrong_grad(lambda w, X, y: X.T @ (np.exp(X @ w) / (1 + np.exp(X @ w)) - y))),
    "math.exp": ("overflow", wrong_grad(lambda w, X, y: X.T @ (np.array([1 / (1 + math.exp(-z)) for z in X @ w]) - y))),
    "clipped p": ("clipping", {"loss": lambda w, X, y: textbook_loss(w, X, y, clip=1e-15), "grad": grad}),
    "padded log": ("clipping", {"loss": lambda w, X, y: textbook_loss(w, X, y, epsilon=1e-5), "grad": grad}),
    "slightly padded log": ("clipping", {"loss": lambda w, X, y: textbook_loss(w, X, y, epsilon=1e-9), "grad": grad}),
    "clipped logits": ("clipping", wrong_grad(lambda w, X, y: X.T @ (expit(np.clip(X @ w, -10, 10)) - y))),
    "clipped gradient": ("clipping", wrong_grad(lambda w, X, y: np.clip(grad(w, X, y), -100, 100))),
    "Hessian with p": ("wrong-hessian", {"grad": grad, "hess": lambda w, X, y: (X.T * expit(X @ w)) @ X}),
    "Hessian bound": ("wrong-hessian", {"hess": lambda w, X, y: X.T @ X / 4}),
    "diagonal Hessian": ("wrong-hessian", {"hess": lambda w, X, y: np.diag(np.diag(hess(w, X, y)))}),
    "triangular Hessian": ("wrong-hessian", {"hess": lambda w, X, y: np.triu(hess(w, X, y))}),
    "ridge on every entry": ("ridge", {"hess": lambda w, X, y: hess(w, X, y) + 0.5}),
    "square X": ("shape-dependent", wrong_grad(lambda w, X, y: grad(w, X.T if X.shape[0] == len(w) else X, y))),
    "one row": ("shape-dependent", wrong_grad(lambda w, X, y: np.squeeze(X).T @ (expit(X @ w) - y))),
    "zero logit": ("special-value", wrong_grad(lambda w, X, y: X.T @ (expit(X @ w) * (X @ w != 0) - y))),
    "changes y": ("mutates-input", wrong_grad(mutating)),
    "cache": ("stale-state", wrong_grad(cached_by_weights())),
    "accumulator": ("stale-state", wrong_grad(accumulating())),
    "raises": ("exception", wrong_grad(lambda w, X, y: X @ (expit(X @ w) - y))),
    "no sum": ("wrong-shape", {"loss": lambda w, X, y: np.logaddexp(0, X @ w) - y * (X @ w)}),
    "beyond the list": ("unexplained", wrong_grad(lambda w, X, y: grad(w, X, y) + np.sin(3 * w) * X[0])),
    "few iterations": ("stops-early", {"fit": lambda X, y: descent(X, y, iterations=10), "harsh": True}),
    "tiny rate": ("stops-early", {"fit": lambda X, y: descent(X, y, 0.01 / len(y), 100), "harsh": True}),
    "loose tolerance": ("stops-early", {"loss": loss, "fit": lambda X, y: descent(X, y, tol=1e-2)}),
    "fixed step on the sum": ("unstable-fit", {"fit": lambda X, y: descent(X, y, 0.02, 3000)}),
    "fixed step on the mean": ("unstable-fit", {"fit": lambda X, y: descent(X, y, 1 / len(y), 3000)}),
    "full Newton steps": ("overshoot", {"fit": lambda X, y: newton(X, y, damped=False)}),
    "hidden ridge": ("other-objective", {"loss": loss, "fit": lambda X, y: newton(X, y, l2=1)}),
    "standardised weights": ("wrong-units", {"fit": standardized_fit}),
    "ignores its weights": ("sample-weights", {"fit": lambda X, y, sample_weight=None: newton(X, y)}),
    "least squares": ("wrong-link", {"fit": lambda X, y: np.linalg.lstsq(X, y)[0]}),
    "inverted probabilities": ("wrong-predictions", {"estimator": Inverted()}),
    "update averages": ("sum-vs-mean", {"grad": grad, "update": lambda w, X, y, step: update(w, X, y, step / len(y))}),
    "update doubles": ("scale", {"grad": grad, "update": lambda w, X, y, step: update(w, X, y, 2 * step)}),
    "update climbs": ("sign", {"update": lambda w, X, y, step: update(w, X, y, -step)}),
    "update squares": ("wrong-step", {"update": lambda w, X, y, step: update(w, X, y, step**2)}),
    "update caps": ("wrong-step", {"update": lambda w, X, y, step: update(w, X, y, min(step, 1))}),
    "update ignores": ("wrong-step", {"update": lambda w, X, y, step: update(w, X, y, 0.1)}),
    "update in turn": ("wrong-step", {"update": one_at_a_time}),
}
