"""Correct and faulty implementations of binary logistic regression. Written without sight of the checker.

Each faulty one is model-labelled with its finding code and its root cause.

For the functions, X has the column of ones first, y is 0.0/1.0 and w is 1-D with the intercept first.
Estimators get X without the ones.
"""

import math

import numpy as np
from scipy import optimize, special
from scipy.special import expit
from sklearn.linear_model import LogisticRegression


def nll(w, X, y):
    return np.logaddexp(0, (1 - 2 * y) * (X @ w)).sum()


def nll_grad(w, X, y):
    s = 1 - 2 * y
    return X.T @ (s * expit(s * (X @ w)))


def nll_hess(w, X, y):
    z = X @ w
    return (X.T * (expit(z) * expit(-z))) @ X


def ridge(lam, mean=False, intercept=True, scale=1.0):
    """Loss, gradient and Hessian of scale * NLL (summed or averaged) + lam / 2 * |w|^2."""

    def c(y):
        return scale / len(y) if mean else scale

    def d(w):
        return lam * np.r_[float(intercept), np.ones(len(w) - 1)]

    return dict(
        loss=lambda w, X, y: c(y) * nll(w, X, y) + 0.5 * d(w) @ w**2,
        grad=lambda w, X, y: c(y) * nll_grad(w, X, y) + d(w) * w,
        hess=lambda w, X, y: c(y) * nll_hess(w, X, y) + np.diag(d(w)),
    )


def solve(H, g):
    s = np.sqrt(np.maximum(np.diag(H), 1e-300))
    return np.linalg.lstsq(H / s / s[:, None], g / s, rcond=1e-14)[0] / s


def newton(parts, damped=True, iterations=200, ftol=0.0):
    def fit(X, y):
        w = np.zeros(X.shape[1])
        for _ in range(iterations):
            f, g = parts["loss"](w, X, y), parts["grad"](w, X, y)
            d, t = solve(parts["hess"](w, X, y), g), 1.0
            if g @ d <= 1e-14 * f:
                return w - d
            while damped and t > 1e-12 and parts["loss"](w - t * d, X, y) > f - 1e-4 * t * (g @ d):
                t /= 2
            w = w - t * d
            if ftol and f - parts["loss"](w, X, y) < ftol:
                break
        return w

    return fit


def with_fit(parts, **options):
    return dict(parts, fit=newton(parts, **options))


def py_margins(w, X, y):
    for row, label in zip(X, y):
        sign = 1.0 if label else -1.0
        yield row, sign, sign * math.fsum(float(a) * float(b) for a, b in zip(row, w))


def py_loss(w, X, y):
    return math.fsum(max(-m, 0.0) + math.log1p(math.exp(-abs(m))) for _, _, m in py_margins(w, X, y))


def py_grad(w, X, y):
    total = [0.0] * len(w)
    for row, sign, m in py_margins(w, X, y):
        miss = math.exp(-max(m, 0.0)) / (1 + math.exp(-abs(m)))
        for j, value in enumerate(row):
            total[j] -= sign * miss * float(value)
    return total


def computeCost(theta, X, y):
    Z, Y = X @ theta.reshape(-1, 1), y.reshape(-1, 1)
    return (Y.T @ np.logaddexp(0, -Z) + (1 - Y).T @ np.logaddexp(0, Z)) / len(y)


def computeGradient(theta, X, y):
    return X.T @ (expit(X @ theta.reshape(-1, 1)) - y.reshape(-1, 1)) / len(y)


def where_sigmoid(z):
    e = np.exp(-np.abs(z))
    return np.where(z >= 0, 1 / (1 + e), e / (1 + e))


def softmax_bits(w, X, y):
    scores = np.einsum("nd,d,k->nk", X, w, [-0.5, 0.5])
    return -special.log_softmax(scores, axis=1)[np.arange(len(y)), y.astype(int)].mean() / math.log(2)


def in_blocks(f, size):
    return lambda w, X, y: sum(f(w, X[i : i + size], y[i : i + size]) for i in range(0, len(y), size))


class Memo:
    """Keeps the last loss and gradient, and reuses them while key(w, X, y) stays the same."""

    def __init__(self, key):
        self.key, self.last, self.values = key, None, None

    def both(self, w, X, y):
        key = self.key(w, X, y)
        if key != self.last:
            self.last, self.values = key, (nll(w, X, y), nll_grad(w, X, y))
        return self.values

    def parts(self):
        return dict(loss=lambda *a: self.both(*a)[0], grad=lambda *a: self.both(*a)[1].copy())


def irls(X, y):
    """Ridge 0.5, solved as an augmented least-squares problem with step halving."""
    k, parts = X.shape[1], ridge(0.5)
    beta = np.zeros(k)
    for _ in range(200):
        eta = X @ beta
        root = np.sqrt(np.maximum(expit(eta) * expit(-eta), 1e-12))
        A = np.vstack([root[:, None] * X, math.sqrt(0.5) * np.eye(k)])
        norms = np.linalg.norm(A, axis=0)
        target = np.r_[(y - expit(eta)) / root, -math.sqrt(0.5) * beta]
        delta = np.linalg.lstsq(A / norms, target, rcond=None)[0] / norms
        old = parts["loss"](beta, X, y)
        if np.sum((A @ delta) ** 2) < 1e-13 * old:
            return beta + delta
        while parts["loss"](beta + delta, X, y) > old:
            delta /= 2
        beta = beta + delta
    return beta


def whitened_bfgs(parts):
    def fit(X, y):
        w = np.zeros(X.shape[1])
        for _ in range(4):
            T = np.linalg.inv(np.linalg.cholesky(parts["hess"](w, X, y))).T
            found = optimize.minimize(
                lambda u: parts["loss"](w + T @ u, X, y),
                np.zeros(len(w)),
                jac=lambda u: T.T @ parts["grad"](w + T @ u, X, y),
                method="BFGS",
                options={"gtol": 1e-8},
            )
            w = w + T @ found.x
        return w.tolist()

    return fit


class Classifier:
    def __init__(self, alpha=0.25):
        self.alpha = alpha

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        w = newton(ridge(self.alpha, intercept=False))(np.c_[np.ones(len(X)), X], codes.astype(float))
        self.intercept_, self.coef_ = w[:1], w[None, 1:]
        return self

    def decision_function(self, X):
        return np.asarray(X) @ self.coef_[0] + self.intercept_[0]

    def predict_proba(self, X):
        return expit(np.outer(self.decision_function(X), [-1, 1]))


PLAIN, MEAN = ridge(0.0), ridge(0.0, mean=True)

CORRECT = {
    "pure_python_lists": dict(loss=py_loss, grad=py_grad),
    "homework_columns": dict(loss=computeCost, grad=computeGradient),
    "einsum_where": dict(
        loss=lambda w, X, y: -np.mean(special.log_expit(np.where(y > 0, 1, -1) * np.einsum("ij,j", X, w))),
        grad=lambda w, X, y: np.einsum("i,ij->j", where_sigmoid(X @ w) - y, X) / len(y),
        hess=lambda w, X, y: np.einsum("i,i,ij,ik->jk", where_sigmoid(X @ w), where_sigmoid(-X @ w), X, X) / len(y),
    ),
    "float32_results": {k: lambda w, X, y, f=f: np.float32(f(w, X, y)) for k, f in ridge(0.1, True).items()},
    "softmax_in_bits": dict(loss=softmax_bits, grad=ridge(0.0, True, scale=1 / math.log(2))["grad"]),
    "blocks_of_37": {k: in_blocks(f, 37) for k, f in PLAIN.items()},
    "memo_on_contents": Memo(lambda *args: [(a.shape, a.tobytes()) for a in args]).parts(),
    "tiny_scale": ridge(3e-8, intercept=False, scale=1e-6),
    "c_scaled_newton": with_fit(ridge(1.0, intercept=False, scale=250.0)),
    "unpenalised_newton": with_fit(MEAN),
    "irls_step_halving": dict(loss=ridge(0.5)["loss"], fit=irls),
    "whitened_bfgs": dict(ridge(0.02, True), fit=whitened_bfgs(ridge(0.02, True))),
    "weight_decay_update": dict(
        ridge(0.3, True), update=lambda w, X, y, step: (1 - 0.3 * step) * w - step * MEAN["grad"](w, X, y)
    ),
    "list_update": dict(grad=py_grad, update=lambda w, X, y, step: [a - step * b for a, b in zip(w, py_grad(w, X, y))]),
    "sklearn_newton": dict(estimator=LogisticRegression(C=3.0, solver="newton-cholesky", tol=1e-12, max_iter=1000)),
    "own_estimator": dict(estimator=Classifier()),
}


def epsilon_loss(w, X, y):
    p = np.clip(expit(X @ w), 1e-15, 1 - 1e-15)
    return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))


def ratio_grad(w, X, y):
    odds = np.exp(X @ w)
    return X.T @ (odds / (1 + odds) - y)


def cutoff_loss(w, X, y):
    m = (1 - 2 * y) * (X @ w)
    return np.where(m > 8, m, np.log1p(np.exp(np.minimum(m, 8)))).sum()


def auto_orient_grad(w, X, y):
    features_by_row = X if X.shape[0] == len(w) else X.T
    return features_by_row @ (expit(w @ features_by_row) - y)


def batch_means(f, size):
    def averaged(w, X, y):
        return np.mean([f(w, X[i : i + size], y[i : i + size]) for i in range(0, len(y), size)], axis=0)

    return averaged


def zeroing_grad(w, X, y):
    g = nll_grad(w, X, y)
    penalised = np.asarray(w)
    penalised[0] = 0
    return g + 0.4 * penalised


class SharedBuffer:
    def __init__(self):
        self.buffers = {}

    def __call__(self, w, X, y):
        return np.dot(X.T, expit(X @ w) - y, out=self.buffers.setdefault(len(w), np.empty(len(w))))


def fixed_rate_fit(X, y):
    w = np.zeros(X.shape[1])
    for _ in range(3000):
        g = nll_grad(w, X, y) + w
        if np.abs(g).max() < 1e-8:
            break
        w -= 0.004 * g
    return w


def standardised_fit(X, y):
    mu, sd = X[:, 1:].mean(axis=0), X[:, 1:].std(axis=0)
    sd[sd == 0] = 1
    w = newton(PLAIN)(np.c_[X[:, 0], (X[:, 1:] - mu) / sd], y)
    return np.r_[w[0], w[1:] / sd]


def boxed_fit(X, y):
    return optimize.minimize(
        nll,
        np.clip(newton(PLAIN)(X, y), -10, 10),
        args=(X, y),
        jac=nll_grad,
        bounds=[(-10, 10)] * X.shape[1],
        options={"ftol": 1e-15, "gtol": 1e-9},
    ).x


def sequential_update(w, X, y, step):
    new = w.copy()
    for j in range(len(new)):
        new[j] -= step * np.mean((expit(X @ new) - y) * X[:, j])
    return new


class RecentringClassifier(Classifier):
    def fit(self, X, y):
        return super().fit(X - np.mean(X, axis=0), y)

    def decision_function(self, X):
        return super().decision_function(X - np.mean(X, axis=0))


FAULTY = {
    "n_minus_one": (
        "scale",
        "The gradient divides by n - 1 and the loss by n.",
        dict(loss=MEAN["loss"], grad=lambda w, X, y: nll_grad(w, X, y) / max(len(y) - 1, 1)),
    ),
    "ridge_missing_half": (
        "ridge",
        "The loss has lam * |w|^2 but the gradient has only lam * w.",
        dict(loss=lambda w, X, y: nll(w, X, y) + 0.005 * w @ w, grad=ridge(0.005)["grad"]),
    ),
    "intercept_penalty_differs": (
        "ridge",
        "The gradient penalises the intercept and the loss does not.",
        dict(loss=ridge(0.01, True, False)["loss"], grad=ridge(0.01, True)["grad"]),
    ),
    "short_log2_constant": (
        "scale",
        "The gradient of a loss in bits uses 0.6932 for ln 2, off by 8e-5.",
        dict(loss=softmax_bits, grad=lambda w, X, y: MEAN["grad"](w, X, y) / 0.6932),
    ),
    "gradient_rounded": (
        "truncation",
        "The gradient is rounded to four decimals.",
        dict(loss=MEAN["loss"], grad=lambda w, X, y: np.round(MEAN["grad"](w, X, y), 4)),
    ),
    "last_row_skipped": (
        "rows-left-out",
        "The gradient loop stops one row short.",
        dict(loss=py_loss, grad=lambda w, X, y: py_grad(w, X[:-1], y[:-1])),
    ),
    "ridge_subtracted": (
        "ridge",
        "Loss and gradient both subtract the ridge term.",
        dict(loss=lambda w, X, y: nll(w, X, y) - 0.01 * w @ w, grad=lambda w, X, y: nll_grad(w, X, y) - 0.02 * w),
    ),
    "signed_formula": (
        "label-coding",
        "The formula for labels of -1 and +1 is given labels of 0 and 1.",
        dict(
            loss=lambda w, X, y: np.logaddexp(0, -y * (X @ w)).sum(),
            grad=lambda w, X, y: -X.T @ (y * expit(-y * (X @ w))),
        ),
    ),
    "broadcast_labels": (
        "broadcasting",
        "A column of labels broadcasts against the logits, pairing all rows.",
        dict(
            loss=lambda w, X, y: np.mean(np.logaddexp(0, X @ w) - y[:, None] * (X @ w)),
            grad=lambda w, X, y: X.T @ (expit(X @ w) - y[:, None]).mean(axis=0) / len(y),
        ),
    ),
    "smoothed_labels": (
        "label-coding",
        "Both parts move the labels to 0.0005 and 0.9995.",
        dict(
            loss=lambda w, X, y: np.sum(np.logaddexp(0, X @ w) - (0.999 * y + 0.0005) * (X @ w)),
            grad=lambda w, X, y: X.T @ (expit(X @ w) - 0.999 * y - 0.0005),
        ),
    ),
    "tanh_without_half": (
        "wrong-link",
        "The sigmoid is (1 + tanh(z)) / 2, which doubles the logits.",
        dict(loss=lambda w, X, y: nll(2 * w, X, y), grad=lambda w, X, y: X.T @ (1 + np.tanh(X @ w) - 2 * y)),
    ),
    "clipped_probabilities": (
        "clipping",
        "Clipping probabilities caps a row's loss near 34.5.",
        dict(loss=epsilon_loss, grad=nll_grad),
    ),
    "odds_overflow": ("overflow", "exp(z) / (1 + exp(z)) is NaN above 709.", dict(loss=nll, grad=ratio_grad)),
    "softplus_cutoff": (
        "clipping",
        "Softplus turns linear at 8, dropping up to 3e-4 from a row's loss.",
        dict(loss=cutoff_loss, grad=nll_grad),
    ),
    "logits_clipped": (
        "clipping",
        "The loss clips logits to 700 in size.",
        dict(loss=lambda w, X, y: np.logaddexp(0, (1 - 2 * y) * np.clip(X @ w, -700, 700)).sum(), grad=nll_grad),
    ),
    "hessian_outer_products": (
        "wrong-hessian",
        "The Hessian weights rows by squared residuals.",
        dict(PLAIN, hess=lambda w, X, y: (X.T * (expit(X @ w) - y) ** 2) @ X),
    ),
    "hessian_scalar_ridge": (
        "ridge",
        "The ridge is added to every Hessian entry, not only the diagonal.",
        dict(ridge(0.01), hess=lambda w, X, y: nll_hess(w, X, y) + 0.01),
    ),
    "hessian_weight_floor": (
        "clipping",
        "The Hessian floors p(1 - p) at 1e-4.",
        dict(PLAIN, hess=lambda w, X, y: (X.T * np.maximum(expit(X @ w) * expit(-X @ w), 1e-4)) @ X),
    ),
    "squeezed_single_row": (
        "shape-dependent",
        "squeeze drops the row axis of a single row, so the product fails.",
        dict(loss=nll, grad=lambda w, X, y: X.T @ np.squeeze(expit(X @ w) - y)),
    ),
    "square_x_misread": (
        "shape-dependent",
        "Orientation is guessed from the shape, so a square X is transposed.",
        dict(loss=nll, grad=auto_orient_grad),
    ),
    "mean_of_batch_means": (
        "row-weights",
        "Means of batches of 512 are averaged, overweighting a short last batch.",
        {k: batch_means(f, 512) for k, f in MEAN.items()},
    ),
    "memo_ignores_labels": (
        "stale-state",
        "The cache key leaves out y, so new labels get stale results.",
        Memo(lambda w, X, y: (w.tobytes(), X.tobytes())).parts(),
    ),
    "intercept_zeroed_in_place": (
        "mutates-input",
        "The gradient zeroes the caller's intercept.",
        dict(loss=ridge(0.4, intercept=False)["loss"], grad=zeroing_grad),
    ),
    "shared_gradient_buffer": (
        "stale-state",
        "Each call overwrites the gradient returned by the one before.",
        dict(loss=nll, grad=SharedBuffer()),
    ),
    "loose_stopping_rule": (
        "stops-early",
        "The fit stops once the mean loss improves by less than 0.03.",
        with_fit(MEAN, ftol=0.03),
    ),
    "fixed_rate_on_sum": (
        "unstable-fit",
        "A fixed rate on the summed gradient is unstable on large or unscaled data.",
        dict(ridge(1.0), fit=fixed_rate_fit),
    ),
    "undamped_newton": (
        "overshoot",
        "Full Newton steps overshoot on high-leverage rows.",
        with_fit(ridge(1e-3), damped=False, iterations=50),
    ),
    "fit_other_ridge": (
        "other-objective",
        "The fit penalises the intercept and its loss does not.",
        dict(ridge(0.5, intercept=False), fit=newton(ridge(0.5))),
    ),
    "intercept_left_centred": (
        "wrong-units",
        "Standardising is undone for the slopes but not the intercept.",
        dict(PLAIN, fit=standardised_fit),
    ),
    "weights_boxed": (
        "clipping",
        "Bounds of 10 on the weights cut off the optimum for features in small units.",
        dict(PLAIN, fit=boxed_fit),
    ),
    "fit_first_rows": (
        "rows-left-out",
        "The fit uses only the first 4,096 rows.",
        dict(ridge(0.01, True), fit=lambda X, y: newton(ridge(0.01, True))(X[:4096], y[:4096])),
    ),
    "update_sums": (
        "sum-vs-mean",
        "The update steps along the summed gradient while grad is the mean.",
        dict(MEAN, update=lambda w, X, y, step: w - step * nll_grad(w, X, y)),
    ),
    "decay_without_step": (
        "wrong-step",
        "Weight decay is not multiplied by the step.",
        dict(ridge(0.001, True), update=lambda w, X, y, step: 0.999 * w - step * MEAN["grad"](w, X, y)),
    ),
    "update_not_simultaneous": (
        "wrong-step",
        "Each coordinate's step sees the coordinates already moved.",
        dict(MEAN, update=sequential_update),
    ),
    "estimator_recentres": (
        "wrong-predictions",
        "Prediction centres X on its own mean, not the training mean.",
        dict(estimator=RecentringClassifier()),
    ),
    "estimator_sag_unscaled": (
        "stops-early",
        "SAG's 100 passes stop far from the optimum on unscaled data.",
        dict(estimator=LogisticRegression(solver="sag", tol=1e-8, random_state=0)),
    ),
}
