"""Softmax against scikit-learn, statsmodels, a plain loop and the binary model."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from randomness import generators, grid
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from statsmodels.discrete.discrete_model import MNLogit

import lrcheck
from lrcheck import strategies
from lrcheck.model.problem import make_problem
from lrcheck.solvers.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::lrcheck.ConvergenceWarning")
fewer = settings(max_examples=settings().max_examples // 3)


def fit(X, y, method="newton", **options):
    return lrcheck.fit(X, y, method, multiclass=True, **options)


def with_ones(X):
    return np.c_[np.ones(len(X)), X]


def one_hot(y):
    return y[:, None] == np.unique(y)


def gradient(W, X, y, l2=0.0):
    Z = with_ones(X)
    return (softmax(Z @ W.T, axis=1) - one_hot(y)).T @ Z + l2 * W * (np.arange(Z.shape[1]) > 0)


def hessian(W, X):
    Z = with_ones(X)
    return sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z)) for p, z in zip(softmax(Z @ W.T, axis=1), Z))


@given(strategies.multiclass(), generators(), st.sampled_from([1, 40, 800, 1e20]))
def test_loss_and_derivatives_at_any_size_of_logit(data, rng, size):
    objective = make_problem(data.X, data.y, multiclass=True).objective
    w, v = rng.normal(size=(2, objective.size)) * [[size], [1]]
    W, V = objective.design.expand(w), objective.design.expand(v)
    point = objective.evaluate(w)
    assert point.loss == pytest.approx(-log_softmax(with_ones(data.X) @ W.T, axis=1)[one_hot(data.y)].sum())
    if size < 1e20:  # there, rounding decides the ties
        assert objective.design.expand(point.gradient) == pytest.approx(gradient(W, data.X, data.y), abs=1e-9)
        bent = objective.design.reduce(hessian(W, data.X) @ V.ravel())
        assert objective.hessian(w) @ v == pytest.approx(bent, abs=1e-9)
        assert objective.gram_times(objective.curvatures(w), v) == pytest.approx(bent, abs=1e-9)


@given(strategies.multiclass(), st.sampled_from([0, 0.3, 20]), st.booleans(), generators())
def test_weights_and_probabilities_are_scikit_learns(data, l2, intercept, rng):
    weight = rng.uniform(0.2, 3, len(data.y))
    ours = fit(data.X, data.y, l2=l2, intercept=intercept, sample_weight=weight)
    theirs = LogisticRegression(C=1 / l2 if l2 else np.inf, fit_intercept=intercept, solver="newton-cg", tol=1e-11)
    theirs.fit(data.X, data.y, weight)
    assert ours.converged
    assert ours.coef == pytest.approx(theirs.coef_, abs=1e-5)
    assert ours.intercept == pytest.approx(theirs.intercept_, abs=1e-5)
    assert ours.predict_proba(data.X) == pytest.approx(theirs.predict_proba(data.X), abs=1e-6)


@given(strategies.multiclass())
def test_weights_and_standard_errors_are_mnlogits(data):
    ours, theirs = fit(data.X, data.y), MNLogit(data.y, with_ones(data.X)).fit(disp=False, tol=1e-12)
    assert ours.weights[1:] - ours.weights[0] == pytest.approx(theirs.params.T, rel=1e-6, abs=1e-8)
    assert ours.loss == pytest.approx(-theirs.llf)
    classes, width = ours.weights.shape
    centring = np.kron((np.eye(classes) - 1 / classes)[:, 1:], np.eye(width))
    assert ours.standard_errors.ravel() ** 2 == pytest.approx(np.diag(centring @ theirs.cov_params() @ centring.T))


@given(strategies.problems(), st.sampled_from([0, 2.0]))
def test_two_classes_are_the_binary_model(data, l2):
    binary = lrcheck.fit(data.X, data.y, l2=l2 / 2, sample_weight=data.sample_weight)
    ours = fit(data.X, data.y, l2=l2, sample_weight=data.sample_weight)
    assert (ours.status, ours.dependent) == (binary.status, binary.dependent)
    if ours.converged:
        assert (np.abs(2 * ours.weights[1] - binary.weights) <= 1e-5 * binary.standard_errors).all()
        assert 2 * ours.standard_errors[0] == pytest.approx(binary.standard_errors, rel=1e-4)


@given(strategies.multiclass(), generators())
def test_units_and_offsets_change_nothing(data, rng):
    units = 2.0 ** rng.integers(-40, 50, data.X.shape[1])
    plain, moved = fit(data.X, data.y), fit((data.X + 10.0 ** rng.integers(0, 10, len(units))) * units, data.y)
    assert moved.converged
    assert moved.coef * units == pytest.approx(plain.coef, rel=1e-6, abs=1e-8)
    assert moved.standard_errors[:, 1:] * units == pytest.approx(plain.standard_errors[:, 1:], rel=1e-4)


@given(strategies.multiclass_separated(), generators())
def test_a_separated_class_leaves_the_fit_of_the_others(data, rng):
    X, rest = (data.X + rng.choice([0, 100])) * 2.0 ** rng.integers(-20, 20, data.X.shape[1]), data.y < data.y.max()
    ours = fit(X, data.y)
    assert (ours.status, "quasi" in ours.message) == ("separated", True)
    assert ours.infinite
    assert ours.predict_proba(X[rest])[:, :-1] == pytest.approx(
        fit(X[rest], data.y[rest]).predict_proba(X[rest]), abs=1e-6
    )
    assert fit(X, data.y, l2=1).converged


@given(strategies.multiclass(), generators())
def test_a_category_that_lacks_one_class_is_named(data, rng):
    classes = np.unique(data.y)
    absent = rng.choice(classes)
    extra = np.tile(np.r_[grid(rng, data.X.shape[1]), 1], (len(classes) - 1, 1))
    ours = fit(np.vstack([np.c_[data.X, 0 * data.y], extra]), np.r_[data.y, classes[classes != absent]])
    assert ours.status == "separated"
    assert {name.partition(":")[2] for name in ours.infinite} == {ours.features[-1]}
    assert ours.infinite.get(f"{absent}:{ours.features[-1]}", "-") == "-"
    assert ours.weights[:, :-1] == pytest.approx(fit(data.X, data.y).weights, abs=1e-6)


@given(strategies.multiclass())
def test_dependent_columns_are_named(data):
    ours = fit(np.c_[data.X, 3 * data.X[:, 0] - 1], data.y)
    assert (ours.status, ours.dependent) == ("rank_deficient", ("intercept", "x1", ours.features[-1]))
    assert ours.loss == pytest.approx(fit(data.X, data.y).loss)


def test_real_data_without_an_optimum():
    X, y = lrcheck.datasets.iris_table()
    assert fit(X, y).infinite == {"setosa:intercept": "+", "setosa:x3": "-"}
    assert "completely" in fit(*load_wine(return_X_y=True)).message


@pytest.mark.parametrize(("rows", "columns", "classes"), [(30_000, 4, 3), (4000, 30, 6), (3000, 60, 10)])
def test_shortcuts_for_large_data_lose_no_accuracy(rows, columns, classes):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    y = (X @ rng.normal(size=(columns, classes)) / columns + rng.gumbel(size=(rows, classes))).argmax(1)
    ours = fit(X, y)
    assert ours.converged
    assert np.abs(gradient(ours.weights, X, y)).max() < 1e-8 * rows


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("l2", [0, 1])
def test_every_method(method, l2):
    X, y = load_iris(return_X_y=True)
    for rows in (slice(None), slice(50, None)):
        row = lrcheck.compare(X[rows, 1:2] - 3, y[rows], method, multiclass=True, l2=l2)[0]
        if method == "sgd":
            assert row.distance < 5
        else:
            assert row.status == ("skipped" if l2 and method == "statsmodels" else "converged")


@fewer
@given(strategies.multiclass(), st.sampled_from([0, 0.5]), st.sampled_from([0.3, 0.9, 1.3]))
def test_the_diagnosis_is_that_of_a_plain_loop(data, l2, share):
    Z, options = with_ones(data.X), {"multiclass": True, "l2": l2}
    found = lrcheck.diagnose(data.X, data.y, **options)
    ridge = l2 * np.diag(np.arange(Z.shape[1]) > 0)
    assert found.safe_step == pytest.approx(2 / np.linalg.eigvalsh(Z.T @ Z / 2 + ridge)[-1])
    at_optimum = hessian(found.optimum, data.X) + np.kron(np.eye(len(found.optimum)), ridge)
    assert found.critical_step == pytest.approx(2 / np.linalg.eigvalsh(at_optimum)[-1])

    step = share * found.critical_step
    found = lrcheck.diagnose(data.X, data.y, step, stop="gradient", tol=1e-5, **options)
    W, updates = np.zeros_like(found.optimum), 0
    while np.linalg.norm(slope := gradient(W, data.X, data.y, l2)) > 1e-5 * len(Z) and updates < 1500:
        W, updates = W - step * slope, updates + 1
    if updates < 1500:
        assert (found.verdict, found.iterations) == ("converges", pytest.approx(updates, rel=0.02))
        assert found.weights == pytest.approx(W, abs=1e-3)
    else:
        assert found.verdict != "converges" or found.iterations > 1450
    if share > 1 and updates == 1500:
        assert found.verdict in ("diverges", "converges")  # the latter only by symmetry


def test_results_name_each_class():
    X, y = lrcheck.datasets.iris_table()
    ours = fit(X[:, 1:2], y)
    assert ours.predict([[4.0], [2.0]]).tolist() == ["setosa", "versicolor"]
    assert "virginica:x1" in str(ours)
    assert json.loads(ours.to_json())["coef"]["virginica"] == {"x1": ours.coef[2, 0]}
    assert fit(X[:, 1:2], y, start=ours.weights + 5).iterations <= 1
    found = lrcheck.diagnose(X, y, 1e-4, multiclass=True)
    assert (found.verdict, json.loads(found.to_json())["data"]["optimum"]) == ("no_optimum", "separated")
    assert "Add a ridge" in str(found)


def test_the_estimator_needs_no_flag():
    X, y = load_wine(return_X_y=True)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert lrcheck.LogisticRegression(l2=1).fit(X, y).predict_proba(X) == pytest.approx(
        theirs.predict_proba(X), abs=1e-6
    )


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([1, 1, 1], {}, "one class"),
        ([0.1, 2.7, 3.3], {}, "measurement"),
        ([0, 1, 2], {"sample_weight": [1, 0, 1]}, "class 1 has weight 0"),
        ([0, 1, 2], {"start": [0, 0]}, "give 6, one row for each class"),
        ([0, 1, 2], {"start": np.zeros((2, 3))}, "one row for each of the 3"),
        ([0, 1, 2], {"method": "statsmodels", "class_weight": "balanced"}, "MNLogit takes no"),
    ],
)
def test_bad_input_names_its_cause(y, options, cause):
    with pytest.raises(lrcheck.InputError, match=cause):
        fit([[0.0], [1.0], [2.0]], y, **options)
