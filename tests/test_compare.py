"""Other people's solvers in `compare`, in Python and in the shell."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from racers import least_squares, newton
from shell import parsed, run
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lrcheck
from lrcheck.bench import problems
from lrcheck.bench.files import entrants_in

X, y = problems.make(400, 3, "heavy")
EXACT = {"tol": 1e-10, "solver": "newton-cholesky"}


class Descent:
    def __init__(self, epochs=200):
        self.epochs = epochs

    def fit(self, X, y):
        self.w, self.b = np.zeros(X.shape[1]), 0.0
        for _ in range(self.epochs):
            error = 1 / (1 + np.exp(-(X @ self.w + self.b))) - y
            self.w, self.b = self.w - 2 * error @ X / len(y), self.b - 2 * error.mean()


class Halving(LogisticRegression):
    def fit(self, X, y):
        super().fit(X, y)
        self.coef_, self.intercept_ = self.coef_ / 2, self.intercept_ / 2
        return self


class SpoilsItsAnswer(Descent):
    def fit(self, X, y):
        super().fit(X, y)
        self.coef_, self.intercept_ = 1.05 * self.w, self.b


def forgets_to_return(X, y):
    newton(X, y)


def test_right_solvers_are_ranked_by_time_whatever_their_form():
    def spoils_its_data(X, y):
        w = newton(np.c_[np.ones(len(y)), X], y)
        X *= 0
        return w

    estimator = LogisticRegression(C=np.inf, **EXACT)
    solvers = {"ours": "newton", "function": newton, "spoiler": spoils_its_data, "object": Descent()}
    solvers |= {"estimator": estimator, "pipeline": make_pipeline(StandardScaler(), estimator)}
    rows = lrcheck.compare(X, np.where(y, "yes", "no"), solvers)
    assert [row.method for row in rows] == list(solvers)
    assert all(row.weights == pytest.approx(rows["ours"].weights, abs=1e-6) for row in rows)
    assert [row.rank for row in sorted(rows, key=lambda row: row.seconds)] == [1, 2, 3, 4, 5, 6]
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(
    ("solver", "status", "words"),
    [
        (least_squares, "stalled", "lrcheck check can tell"),
        (partial(newton, max_iter=2), "stalled", "only stops early"),
        (lambda X, y: newton(X, y) + 1e-3, "stalled", "a larger budget"),
        (LogisticRegression(**EXACT), "stalled", "set l2=1"),
        (Halving(C=np.inf, **EXACT), "stalled", "not ranked"),
        (lambda X, y: -newton(X, y), "stalled", "not ranked"),
        (lambda X, y: newton(X, y) * (np.arange(X.shape[1]) > 0), "stalled", "not ranked"),
        (SpoilsItsAnswer(), "stalled", "not ranked"),
        (forgets_to_return, "failed", "returns None"),
        (lambda X, y: X[0] * np.nan, "diverged", "NaN"),
        (lambda X, y: None, "failed", "returns None where 4 numbers"),
        (lambda X, y: 1 / 0, "failed", "raises ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_is_never_ranked(solver, status, words):
    rows = lrcheck.compare(X, y, {"wrong": solver, "right": "lbfgs"})
    assert [(row["status"], row["rank"]) for row in json.loads(rows.to_json())["methods"]] == [
        (status, None),
        ("converged", 1),
    ]
    assert words in " ".join(str(rows).split())


def test_an_endless_solver_is_stopped():
    def endless(X, y):
        while len(y) == 400:
            sum(range(100))
        return least_squares(X, y)

    row = lrcheck.compare(X, y, endless, time_limit=0.05)["endless"]
    assert (row.status, row.out_of_time, row.rank) == ("out_of_time", True, None)


def test_the_models_options_state_what_an_answer_is_held_to():
    def statuses(solvers, X=X, y=y, **options):
        return [row.status for row in lrcheck.compare(X, y, solvers, **options)]

    ridge, plain = LogisticRegression(**EXACT), LogisticRegression(C=np.inf, **EXACT)
    assert statuses([ridge, plain], l2=1) == ["converged", "stalled"]
    assert statuses([plain, newton], sample_weight=np.arange(400) % 3) == ["converged", "skipped"]
    assert statuses([plain, newton], intercept=False) == ["skipped", "converged"]
    assert statuses([ridge, plain], *lrcheck.datasets.iris_table(), multiclass=True, l2=1) == ["converged", "stalled"]
    intercept_last = [lambda X, y: newton(np.c_[X, np.ones(len(y))], y)]
    assert statuses(intercept_last, layout={"intercept": "last"}) == ["converged"]


def test_softmax_code_races_on_any_number_of_classes():
    def softmax(X, y, n_classes=3, epochs=500):
        W = np.zeros((X.shape[1], n_classes))
        for _ in range(epochs):
            odds = np.exp(X @ W)
            W -= X.T @ (odds / odds.sum(1, keepdims=True) - np.eye(n_classes)[y]) * 2 / len(y)
        return W

    estimator = LogisticRegression(C=np.inf, **EXACT)
    solvers = [softmax, estimator, make_pipeline(StandardScaler(), estimator)]
    for data, multiclass in [(problems.make_classes(300, 2, 4), True), ((X, y), True), ((X, y), False)]:
        assert all(row.converged for row in lrcheck.compare(*data, solvers, multiclass=multiclass))
    assert lrcheck.compare(*problems.make_classes(300, 2, 4), newton, multiclass=True)[0].rank is None


def test_the_picture_reruns_each_solver_with_more_effort():
    def by_tolerance(X, y, tol=1e-3):
        return LogisticRegression(C=np.inf, tol=tol).fit(X, y)

    solvers = {"bfgs": "bfgs", "_$a$\x1b": Descent(3), "tolerance": by_tolerance, "fixed": least_squares}
    rows = lrcheck.compare(X, y, solvers)
    assert [point.setting for point in rows.curves["_$a$\x1b"][:5]] == [1, 2, 3, 5, 8]
    assert [point.setting for point in rows.curves["tolerance"][:2]] == [0.1, 0.01]
    assert rows.curves["fixed"] == []
    for name in list(solvers)[:3]:
        assert rows.curves[name][0].loss > rows.reference.loss + 1e-3 > rows.curves[name][-1].loss
    labels = [text.get_text() for text in rows.plot().axes[1].get_legend().get_texts()]
    assert labels[:2] == ["bfgs", r" _\$a\$\x1b (not ranked)"]
    assert [axes.get_xlabel() for axes in lrcheck.compare(X, y, newton).plot().axes] == ["milliseconds"]


def test_the_picture_refuses_data_that_have_changed():
    data = X.copy()
    rows = lrcheck.compare(data, y, "newton")
    assert pickle.loads(pickle.dumps(rows))[0].rank == 1
    data *= 2
    with pytest.raises(lrcheck.InputError, match="X has changed"):
        rows.plot()


@pytest.mark.parametrize(
    ("methods", "options", "cause"),
    [([3], {}, "of type int"), ({}, {}, "empty"), ({"a": "adam"}, {}, "Unknown method"),
     (lambda: 0, {}, "too few parameters"), (newton, {"layout": {"ones": 1}}, "Unknown layout option")],
)  # fmt: skip
def test_bad_solvers_name_their_cause(methods, options, cause):
    with pytest.raises(lrcheck.InputError, match=cause):
        lrcheck.compare(X, y, methods, **options)


SCRIPT = """
import numpy as np
X = np.c_[np.ones(30), np.random.randn(30, 3)]
y = 1.0 * (np.random.rand(30) < 0.5)
w = np.zeros(X.shape[1])
for _ in range(300):
    w -= 2 * X.T @ (1 / (1 + np.exp(-X @ w)) - y) / len(y)
"""
FUNCTIONS = """
import numpy as np

def train(X, y, epochs=400):
    w = np.zeros(X.shape[1])
    for _ in range(epochs):
        w -= 0.1 * X.T @ (1 / (1 + np.exp(-X @ w)) - y)
        print(w)
    return w

def quick(X, y):
    return np.linalg.lstsq(X, y)[0]
"""


def test_a_loop_at_the_top_of_a_script_races_on_our_data(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert lrcheck.compare(X, y, entrants_in([str(tmp_path / "script.py")]))[0].converged


def test_solvers_from_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    np.savetxt(tmp_path / "data.csv", np.c_[X, y][:60], delimiter=",", header="a,b,c,y", comments="")
    result = run("compare data.csv --method newton --solver mine.py --solver mine.py:quick --json", cwd=tmp_path)
    ranked = {row["method"]: row["rank"] is not None for row in parsed(result)["methods"]}
    assert ranked == {"newton": True, "mine.py:train": True, "mine.py:quick": False}
    for name, cause in {"mine.py:slow": "it defines train and quick", "other.py": "no file"}.items():
        with pytest.raises(lrcheck.InputError, match=cause):
            entrants_in([str(tmp_path / name)])
