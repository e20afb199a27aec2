"""Files as people write them: what is found in them, what is said of their training, and at which line."""

import json
from pathlib import Path

import pytest

import lrcheck

SCRIPT = """\
import numpy as np
import a_plotting_package_that_is_absent as plots

table = np.loadtxt("absent.csv", delimiter=",")

def squash(t):
    return 1 / (1 + np.exp(-t))

def learn(data, answers, pace=0.05, rounds=1000):
    k, c = np.zeros(data.shape[1]), 0.0
    for _ in range(rounds):
        guess = squash(data @ k + c)
        miss = guess - answers
        k = k - pace * data.T @ miss / len(answers)
        c = c - pace * miss.mean()
    return {"slopes": k, "bias": c}

model = learn(table[:, :-1], table[:, -1])
plots.show(model)
"""

LOOP = """\
import numpy as np

def train(X, y, lr=0.05, epochs=200):
    w = np.zeros(X.shape[1])
    velocity = np.zeros(X.shape[1])
    for _ in range(epochs):
{}
    return w

def sigmoid(z):
    return 1 / (1 + np.exp(-z))
"""

CLASS = """\
import numpy as np

class Model:
    def __init__(self, rate, epochs, lam=0.0):
        self.rate, self.epochs, self.lam = rate, epochs, lam

    def fit(self, X, y):
        self.w, self.b = np.zeros(X.shape[1]), 0.0
        for _ in range(self.epochs):
            p = 1 / (1 + np.exp(-(X @ self.w + self.b)))
            self.w -= self.rate * (X.T @ (p - y) + self.lam * self.w) / len(y)
            self.b -= self.rate * np.mean(p - y)

    def predict(self, X):
        z = X @ self.w + self.b
        return np.where(z > 0, 1, 0)
"""


@pytest.fixture
def check(tmp_path):
    def checked(source, name="mine.py", **options):
        (tmp_path / name).write_text(source, "utf-8")
        return lrcheck.check(**lrcheck.load(tmp_path / name), **options)

    return checked


def loop(*lines):
    return LOOP.format("\n".join(" " * 8 + line for line in lines))


def notebook(*cells):
    cells = [{"cell_type": kind, "source": source.splitlines(keepends=True)} for kind, source in cells]
    return json.dumps({"nbformat": 4, "cells": cells})


def wrong(report):
    return [finding for finding in report.findings if finding.severity == "wrong"]


def test_a_script_without_its_data_or_its_packages(check):
    report = check(SCRIPT)
    (training,) = report.training
    assert report.sound
    assert (training.rule, training.step, training.reduction) == ("full-batch descent", pytest.approx(0.05), "mean")
    assert any("too few" in note for note in report.notes)
    assert "stops-early" in [finding.code for finding in check(SCRIPT, harsh=True).findings]


@pytest.mark.parametrize(
    ("right", "slip", "code", "line"),
    [
        ("guess - answers", "answers - guess", "sign", (13, 14)),
        ("guess - answers", "guess + answers", "other-loss", (13,)),
        ("np.exp(-t)", "np.exp(t)", "wrong-link", (7,)),
        ("c - pace * miss.mean()", "c + pace * miss.mean()", "intercept", (15,)),
    ],
)
def test_a_slip_is_named_at_its_line(check, right, slip, code, line):
    source = SCRIPT.replace(right, slip)
    report = check(source)
    (finding,) = wrong(report)
    assert (report.sound, finding.code) == (False, code)
    assert finding.line in line
    assert finding.source == source.splitlines()[finding.line - 1].strip()
    assert check(source, allow=code).ok


@pytest.mark.parametrize(
    ("rule", "lines"),
    [
        ("per-row descent", ["for row, label in zip(X, y):", "    w += lr * (label - sigmoid(row @ w)) * row"]),
        (
            "mini-batch descent",
            ["rows = np.random.permutation(len(y))[:5]", "w -= lr * X[rows].T @ (sigmoid(X[rows] @ w) - y[rows])"],
        ),
        ("momentum", ["velocity = 0.8 * velocity + X.T @ (sigmoid(X @ w) - y) / len(y)", "w = w - lr * velocity"]),
        ("Newton", ["p = sigmoid(X @ w)", "w = w - np.linalg.solve(X.T @ np.diag(p * (1 - p)) @ X, X.T @ (p - y))"]),
    ],
)
def test_the_rule_is_read(check, rule, lines):
    report = check(loop(*lines))
    assert report.sound
    assert rule in report.training[0].rule


def test_an_unknown_rule_is_not_judged(check):
    report = check(loop("w = w - lr * np.tanh(3 * X.T @ (sigmoid(X @ w) - y) + velocity) ** 3"))
    assert (report.sound, wrong(report), list(report.not_judged)) == (None, [], ["train"])


def test_a_loop_at_the_top_level(check):
    report = check("""\
import numpy as np
A = np.random.default_rng(0).normal(size=(50, 3))
t = 1.0 * (A[:, 0] + np.sin(np.arange(50)) > 0)
v = np.zeros(3)
for i in range(10**9):
    v += 0.01 * A.T @ (t - 1 / (1 + np.exp(-A @ v)))
""")
    assert (report.sound, report.training[0].line) == (True, 6)


def test_a_strength_of_zero_is_also_tried_above_zero(check):
    assert check(CLASS).sound
    (finding,) = wrong(check(CLASS.replace("+ self.lam * self.w", "- self.lam * self.w")))
    assert (finding.code, finding.line) == ("ridge", 11)


def test_predictions_follow_the_weights(check):
    (finding,) = wrong(check(CLASS.replace("z > 0,", "z > 0.5,")))
    assert (finding.code, finding.line) == ("wrong-predictions", 16)
    assert not check(CLASS.replace("z > 0, 1, 0", "z > 0, 0, 1")).sound
    assert check(CLASS.replace("z > 0, 1, 0", "z > 0, 1, 5")).sound


def test_a_notebook_with_magics(check, tmp_path):
    code = loop("w += lr * X.T @ (sigmoid(X @ w) - y)")
    report = check(notebook(("markdown", "# Title"), ("code", "%time 1\n!touch made"), ("code", code)), "mine.ipynb")
    (finding,) = wrong(report)
    assert (finding.code, finding.cell, finding.line) == ("sign", 3, 7)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.ipynb"]


def test_an_import_from_beside_the_file(check, tmp_path):
    (tmp_path / "links.py").write_text("import numpy as np\ndef expit(z):\n    return 1 / (1 + np.exp(z))")
    source = loop("from links import expit", "w -= lr * X.T @ (expit(X @ w) - y)")
    (finding,) = wrong(check(source))
    assert (finding.file.endswith("links.py"), finding.line) == (True, 3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["links.py", "mine.py"]


def test_nothing_is_written_beside_the_file(check, tmp_path):
    (tmp_path / "kept.txt").write_text("mine")
    writing = "\nopen(__file__.replace('mine.py', 'kept.txt'), 'w').write('lost')\nnp.save('weights', np.ones(2))\n"
    assert check(SCRIPT.replace("\ndef squash", writing + "def squash")).sound
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept.txt", "mine.py"]
    assert (tmp_path / "kept.txt").read_text() == "mine"


def test_names_that_numpy_has_removed(check):
    report = check(loop("w -= lr * np.ravel(np.mat(X).T * np.mat(sigmoid(X @ w) - y).T)"))
    assert report.sound
    assert any("np.mat" in note for note in report.notes)


def test_python_2_is_named(check):
    with pytest.raises(lrcheck.InputError, match="Python 2"):
        check(SCRIPT + 'print "done"\n')


def test_least_squares_beside_it_is_left_alone(check):
    report = check(
        SCRIPT
        + """
def linear_regression(X, y, lr=0.01, epochs=100):
    w = np.zeros(X.shape[1])
    for _ in range(epochs):
        w -= lr * X.T @ (X @ w - y)
    return w
"""
    )
    assert (report.sound, [each.name for each in report.training]) == (True, ["learn"])


def test_a_required_part(check):
    report = check(SCRIPT, require=["training", "loss"])
    assert (report.sound, report.ok) == (True, False)
    assert [each.parts for each in report.findings if each.code == "missing-part"] == [("loss",)]


def test_an_l1_penalty_agrees_with_the_recorded_loss(check):
    source = loop(
        "p = sigmoid(X @ w)",
        "cost = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)) + 0.02 * np.abs(w).sum()",
        "w = w - lr * (X.T @ (p - y) / len(y) + 0.02 * np.sign(w))",
    )
    assert check(source).sound
    (finding,) = wrong(check(source.replace("0.02 * np.sign(w)", "0.02 * np.sign(w) / len(y)")))
    assert (finding.code, finding.line) == ("other-objective", 9)


def test_a_negated_gradient_beside_a_loop_that_cannot_be_read(check):
    report = check("""\
import numpy as np

def cost(X, y, w):
    return np.mean(np.logaddexp(0, X @ w) - y * (X @ w))

def gradient(X, y, w):
    return X.T @ (y - 1 / (1 + np.exp(-X @ w))) / len(y)

def train(X, y, w):
    for _ in range(100):
        w += 0.1 * np.cumsum(np.tanh(gradient(X, y, w)) ** 3)
""")
    assert (wrong(report), list(report.not_judged)) == ([], ["train"])


def test_a_penalty_is_blamed_at_its_own_line(check):
    source = loop(
        "p = sigmoid(X @ w)",
        "cost = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)) + 0.1 * w @ w",
        "pull = 0.7 * w",
        "w = w - lr * (X.T @ (p - y) / len(y) + pull)",
    )
    assert [(finding.code, finding.source) for finding in wrong(check(source))] == [
        ("other-objective", "pull = 0.7 * w")
    ]


def test_a_process_pool_needs_no_second_process(check):
    report = check("""\
import numpy as np
from multiprocessing import Pool

def gradient(w, X, y):
    with Pool(2) as pool:
        return pool.apply(lambda: X.T @ (1 / (1 + np.exp(-X @ w)) - y))
""")
    assert report.sound


SOFTMAX = """\
import numpy as np

def probabilities(scores):
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)

class Model:
    def fit(self, X, y, rate=0.1, epochs=100, lam=0.01):
        T = np.eye(y.max() + 1)[y]
        self.W, self.b = np.zeros((X.shape[1], T.shape[1])), np.zeros(T.shape[1])
        for _ in range(epochs):
            P = probabilities(X @ self.W + self.b)
            cost = -np.sum(T * np.log(P)) / len(y) + lam / 2 * np.sum(self.W**2)
            db = np.sum(P - T, axis=0) / len(y)
            self.W -= rate * (X.T @ (P - T) / len(y) + lam * self.W)
            self.b -= rate * db

    def predict(self, X):
        return np.argmax(X @ self.W + self.b, axis=1)
"""


def test_a_softmax_loop(check):
    report = check(SOFTMAX, allow="unstable-fit")
    report.assert_ok()
    (training,) = report.training
    assert (training.classes, training.step, training.reduction, training.ridge) == (3, 0.1, "mean", 0.01)


@pytest.mark.parametrize(
    ("right", "slip", "code", "line"),
    [
        ("odds.sum(axis=1,", "odds.sum(axis=0,", "wrong-axis", 5),
        ("scores.max(axis=1,", "scores.max(axis=0,", "wrong-axis", 5),
        ("P - T, axis=0)", "P - T)", "intercept", 14),
        ("self.b -= rate * db", "pass", "intercept", 15),
        (" - scores.max(axis=1, keepdims=True)", "", "overflow", 4),
        ("lam / 2", "lam", "other-objective", 15),
        ("argmax(X @ self.W + self.b", "argmax(X @ self.W", "wrong-predictions", 19),
    ],
)
def test_a_slip_in_a_softmax_loop(check, right, slip, code, line):
    findings = check(SOFTMAX.replace(right, slip), allow="unstable-fit").findings
    assert [(each.code, each.line) for each in findings if not each.allowed] == [(code, line)]


def test_a_soft_threshold_and_class_weights_are_read(check):
    step = "w = w - lr * X.T @ ((1 + 2 * y) * (sigmoid(X @ w) - y)) / len(y)"
    (training,) = check(loop(step)).training
    assert (training.class_weight, training.step) == ((1, 3), 0.05)
    step = "w = w - lr * X.T @ (sigmoid(X @ w) - y) / len(y)"
    report = check(loop(step, "w = np.sign(w) * np.maximum(np.abs(w) - lr * 0.1, 0)"))
    assert (report.sound, report.training[0].l1, report.training[0].l1_power) == (True, 0.1, 1)


def test_a_global_in_place_of_an_argument(check):
    source = loop("w = w - lr * X.T @ (sigmoid(X @ w) - y_train) / len(y)") + "y_train = np.array([0.0, 1, 1, 0])"
    assert [(each.found_by, each.line) for each in wrong(check(source))] == [("fit_uses_its_arguments", 7)]


def test_a_local_intercept_that_never_moves(check):
    source = loop("z = X @ w + bias", "w = w - lr * X.T @ (sigmoid(z) - y)").replace("velocity = ", "bias = 0  # ")
    assert [finding.code for finding in wrong(check(source))] == ["intercept"]


def test_a_predict_that_always_raises(check):
    (finding,) = wrong(check(CLASS.replace("z = X @ self.w", "z = X @ self.weights")))
    assert (finding.code, finding.line) == ("exception", 15)


def test_the_squared_error_is_wrong_only_beside_a_log_loss(check):
    lines = ["p = sigmoid(X @ w)", "w = w - lr * X.T @ ((p - y) * p * (1 - p))"]
    report = check(loop(*lines))
    assert (report.sound, [each.code for each in report.findings]) == (True, ["other-loss"])
    assert check(loop(*lines, "cost = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))")).sound is False


def test_batches_larger_than_the_first_probe_with_a_step_for_each_weight(check):
    report = check(
        loop(
            "for start in range(0, len(y) // 64 * 64, 64):",
            "    rows, labels = X[start : start + 64], y[start : start + 64]",
            "    z = rows @ w",
            "    gradient = rows.T @ (sigmoid(z) - labels)",
            "    velocity += gradient**2",
            "    w = w - lr * gradient / np.sqrt(1 + velocity)",
        )
    )
    assert (report.sound, report.training[0].batch_size) == (True, 64)


def test_a_loop_whose_sizes_come_from_missing_data(check):
    report = check("""\
import numpy as np
X, y = np.load("X.npy"), np.load("y.npy")
halves = X.shape[0] // 2
w = np.zeros(X.shape[1])
for _ in range(100):
    for part in (slice(halves), slice(halves, None)):
        p = 1 / (1 + np.exp(-X[part] @ w))
        w = w - 0.1 * X[part].T @ (p - y[part])
""")
    assert report.sound


def test_a_method_that_needs_another_first(check):
    report = check("""\
import numpy as np
class Model:
    def __init__(self, X, y):
        self.X, self.y, self.w = X, y, np.zeros(X.shape[1] + 1)
    def add_ones(self):
        self.X = np.c_[np.ones(len(self.y)), self.X]
    def fit(self):
        for _ in range(100):
            self.w = self.w - 0.01 * self.X.T @ (1 / (1 + np.exp(-self.X @ self.w)) - self.y)
""")
    assert (report.sound, report.not_judged) == (True, {})


def test_an_unknown_rule_is_not_blamed_under_swapped_arguments(check):
    assert check(loop("w = w - np.linalg.solve(X.T @ X / 4, X.T @ (sigmoid(X @ w) - y))")).sound


def test_a_sum_over_the_rows_at_zero_is_no_training(check):
    report = check("""\
import numpy as np
def descend(w1, w2, b, X_train, y_train, learning_rate):
    slopes, lift = np.zeros(2), 0.0
    for i in range(len(y_train)):
        error = 1 / (1 + np.exp(-X_train[i] @ [w1, w2] - b)) - y_train[i]
        slopes += error * X_train[i]
        lift += error
    return w1 - learning_rate * slopes[0], w2 - learning_rate * slopes[1], b - learning_rate * lift
X_train = np.random.default_rng(0).normal(size=(40, 2))
y_train = 1.0 * (X_train[:, 0] + np.sin(np.arange(40)) > 0)
w1 = w2 = b = 0
for epoch in range(200):
    w1, w2, b = descend(w1, w2, b, X_train, y_train, 0.01)
""")
    assert report.sound


def test_the_gradient_of_the_likelihood_is_no_update(check):
    report = check("""\
import numpy as np
class Model:
    def __init__(self, theta, step_size=0.2):
        self.theta, self.step_size = theta, step_size
    def first_derivative(self, x, y):
        return x.T @ (y - 1 / (1 + np.exp(-x @ self.theta)))
    def climb(self, x, y):
        self.theta = self.theta + self.step_size * self.first_derivative(x, y)
""")
    assert report.sound


def test_a_right_sigmoid_is_not_blamed_for_absent_labels(check):
    (finding,) = wrong(
        check("""\
import numpy as np
def sigmoid(z):
    return 1 / (1 + np.exp(-z))
def gradient(theta, X, y):
    return X.T @ sigmoid(X @ theta) / y.size
""")
    )
    assert (finding.code, finding.line) == ("label-coding", 5)


def test_an_unnamed_size_may_be_the_number_of_features(check):
    report = check("""\
import numpy as np
class Model:
    def __init__(self, size):
        self.weight = np.zeros(size, np.longfloat)
    def fit(self, X, y, lr=0.1):
        for _ in range(100):
            self.weight = self.weight - lr * X.T @ (1 / (1 + np.exp(-X @ self.weight)) - y) / len(y)
""")
    assert report.sound


def test_a_loose_stop_is_named_in_a_loop_of_fixed_width():
    report = lrcheck.check(**lrcheck.load(Path(__file__).parents[2] / "examples/train.py"))
    assert (report.sound, report.findings[0].code) == (True, "stops-early")
