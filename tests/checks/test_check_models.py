"""`check` on the models that libraries ship: softmax, L1, class weights, sample weights and other types of X."""

import implementations as code
import numpy as np
import pytest
import scipy.sparse
import softmax_implementations as softmax_code
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier

import lrcheck

EXACT = {"solver": "newton-cholesky", "tol": 1e-10}


def codes(**parts):
    return [finding.code for finding in lrcheck.check(**parts).findings]


def the_finding(**parts):
    (finding,) = lrcheck.check(**parts).findings
    with pytest.raises(AssertionError):
        exec(finding.counterexample, dict(parts))
    return finding


@pytest.mark.parametrize("name", softmax_code.CORRECT)
def test_softmax_in_each_layout(name):
    lrcheck.check(**softmax_code.CORRECT[name]).assert_ok()


@pytest.mark.parametrize("name", softmax_code.FAULTY)
def test_a_softmax_fault_is_named(name):
    expected, parts = softmax_code.FAULTY[name]
    assert the_finding(**parts).code == expected


def lasso(X, y, strength):
    w, step = np.zeros(X.shape[1]), 4 / np.linalg.norm(X, 2) ** 2
    for _ in range(20_000):
        new = w - step * code.grad(w, X, y)
        new[1:] = np.sign(new[1:]) * np.maximum(np.abs(new[1:]) - step * strength, 0)
        w, move = new, np.abs(new - w).max()
        if move < 1e-7:
            return w
    raise RuntimeError("not converged")


def l1_loss(w, X, y):
    return code.loss(w, X, y) + 0.5 * np.abs(w[1:]).sum()


def l1_grad(factor):
    return lambda w, X, y: code.grad(w, X, y) + factor * code.slopes(np.sign(w))


def proximal_update(w, X, y, step):
    moved = code.update(w, X, y, step)
    return moved - code.slopes(np.clip(moved, -0.5 * step, 0.5 * step))


@pytest.mark.parametrize("strength", [0.5, 10.0])
def test_an_l1_solver_is_read(strength):
    report = lrcheck.check(fit=lambda X, y: lasso(X, y, strength))
    report.assert_ok()
    assert report.convention.l1 == strength


def test_parts_are_compared_under_l1():
    lrcheck.check(loss=l1_loss, grad=l1_grad(0.5), hess=code.hess, update=proximal_update).assert_ok()
    lrcheck.check(loss=l1_loss, grad=code.grad, fit=lambda X, y: lasso(X, y, 0.5)).assert_ok()
    for factor in (-0.5, 1.0, 0.0):
        assert codes(loss=l1_loss, grad=l1_grad(factor)) == ["ridge"]
    assert codes(loss=l1_loss, fit=lambda X, y: lasso(X, y, 1.0)) == ["other-objective"]


def class_weighted(weights_of):
    def loss(w, X, y):
        return np.average(np.logaddexp(0, X @ w) - y * (X @ w), weights=weights_of(y))

    def grad(w, X, y):
        return np.average(X.T * (expit(X @ w) - y), 1, weights_of(y))

    return {"loss": loss, "grad": grad}


def test_parts_are_compared_under_class_weights():
    fixed, balanced = class_weighted(lambda y: 1 + 2 * y), class_weighted(lambda y: 1 / (1 - np.abs(y - y.mean())))
    assert lrcheck.check(**fixed).convention.class_weight == (1, 3)
    lrcheck.check(**balanced, expect={"class_weight": "balanced"}).assert_ok()
    assert codes(loss=fixed["loss"], grad=code.mean(code.grad)) == ["other-objective"]
    assert codes(**fixed, expect={"class_weight": None}) == ["unexpected-convention"]


@pytest.mark.parametrize(
    ("options", "read"),
    [
        ({"class_weight": "balanced", **EXACT}, {"class_weight": "balanced", "l2": 1}),
        ({"class_weight": {0: 1, 1: 3}, **EXACT}, {"class_weight": (1, 3), "l2": 1}),
        ({"solver": "liblinear", "intercept_scaling": 2, "tol": 1e-10}, {"l2": 1, "intercept_share": 0.25}),
    ],
)
def test_scikit_learns_settings_are_read(options, read):
    report = lrcheck.check(estimator=LogisticRegression(**options))
    assert report.sound
    assert {name: getattr(report.convention, name) for name in read} == read


def test_an_elastic_net_is_read_on_two_classes_and_on_three():
    report = lrcheck.check(estimator=lrcheck.LogisticRegression(l1=0.5, l2=0.3))
    report.assert_ok()
    assert [(each.classes, each.l1, each.ridge) for each in report.training] == [(None, 0.5, 0.3), (3, 0.5, 0.3)]


def firth(X, y):
    def objective(w):
        return code.loss(w, X, y) - np.linalg.slogdet(code.hess(w, X, y))[1] / 2

    return minimize(objective, np.zeros(X.shape[1]), jac="3-point", tol=1e-8).x


@pytest.mark.parametrize("parts", [{"fit": firth}, {"estimator": LogisticRegressionCV(Cs=[0.1, 1, 10], cv=2)}])
def test_an_unknown_objective_is_not_judged(parts):
    report = lrcheck.check(**parts)
    assert (report.sound, report.findings, list(report.not_judged)) == (None, (), list(parts))


def test_an_early_stop_is_named_where_something_shows_it():
    def two_iterations(X, y):
        return minimize(code.loss, np.zeros(X.shape[1]), (X, y), jac=code.grad, options={"maxiter": 2}).x

    assert codes(fit=two_iterations) == codes(estimator=LogisticRegression(tol=0.03)) == ["stops-early"]


@pytest.mark.parametrize("alpha", [0.1, 1.0])
def test_a_stochastic_solver_is_held_to_a_neighbourhood(alpha):
    report = lrcheck.check(estimator=SGDClassifier(loss="log_loss", alpha=alpha, random_state=0))
    report.assert_ok()
    assert report.properties["estimator_ends_near_the_optimum"].status == "passed"


def test_a_stochastic_solver_of_another_loss_is_not_judged():
    assert lrcheck.check(estimator=SGDClassifier(loss="hinge", alpha=0.01, random_state=0)).sound is None


@pytest.mark.parametrize(
    ("change", "words"),
    [(np.trunc, "truncates"), (lambda s: np.where(s > 0, s, 1), "zero as one"), (lambda s: s / s.mean(), "their mean")],
)
def test_a_misreading_of_sample_weights_is_named(change, words):
    def fit(X, y, sample_weight=None):
        return code.newton(X, y, 1.0, sample_weight=None if sample_weight is None else change(sample_weight))

    assert words in the_finding(fit=fit).cause


def test_a_weighted_mean_may_divide_by_either_total_if_all_parts_do():
    def parts(total):
        def loss(w, X, y, sample_weight=None):
            weights = np.ones(len(y)) if sample_weight is None else sample_weight
            return weights @ (np.logaddexp(0, X @ w) - y * (X @ w)) / total(weights)

        def grad(w, X, y, sample_weight=None):
            weights = np.ones(len(y)) if sample_weight is None else sample_weight
            return X.T @ (weights * (expit(X @ w) - y)) / total(weights)

        return {"loss": loss, "grad": grad}

    assert codes(**parts(len)) == codes(**parts(np.sum)) == []
    assert codes(loss=parts(len)["loss"], grad=parts(np.sum)["grad"]) == ["sample-weights"]


class BalancesByCount(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        y = np.asarray(y, int)
        weights = len(y) / np.bincount(y)[y] / (y.max() + 1)
        return super().fit(X, y, weights if sample_weight is None else weights * sample_weight)


def test_balancing_must_count_the_sample_weights():
    assert "numbers of rows" in the_finding(estimator=BalancesByCount(**EXACT)).cause


class OffWhenSparse(LogisticRegression):
    def fit(self, X, y):
        super().fit(X, y)
        self.intercept_ += isinstance(X, scipy.sparse.coo_matrix)
        return self


def test_own_data_keep_their_type():
    X, y = lrcheck.datasets.iris()
    assert codes(estimator=OffWhenSparse(**EXACT), data=(X, y)) == []
    assert the_finding(estimator=OffWhenSparse(**EXACT), data=(scipy.sparse.coo_matrix(X), y)).code == "input-type"
    report = lrcheck.check(loss=lambda w, X, y: code.loss(w, X[:, :], y), data=(scipy.sparse.coo_matrix(X), y))
    assert report.ok
    assert "does not take X as a sparse coo_matrix" in report.notes[0]


class ForgetsItsIntercepts(LogisticRegression):
    def fit(self, X, y):
        if self.warm_start and len(getattr(self, "coef_", ())) > 1:
            self.intercept_ = self.intercept_ * [1, 1, -3]
        return super().fit(X, y)


def test_a_warm_start_that_iterations_make_up_for():
    assert the_finding(estimator=ForgetsItsIntercepts(**EXACT)).code == "warm-start"


class FirstColumn(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X) * ([0.9, 1] if len(self.classes_) == 2 else 1)


class Sigmoids(LogisticRegression):
    def predict_proba(self, X):
        return self._predict_proba_lr(X)


class SoftmaxOfTwo:
    def __init__(self, factor):
        self.factor = factor

    def fit(self, X, y):
        inner = LogisticRegression(**EXACT).fit(X, y)
        self.coef_, self.intercept_ = inner.coef_ / 2, inner.intercept_ / 2

    def predict_proba(self, X):
        return expit(self.factor * (X @ self.coef_[0] + self.intercept_))


@pytest.mark.parametrize(
    ("estimator", "words"),
    [(FirstColumn(), "a first that"), (Sigmoids(), "sigmoid of each"), (SoftmaxOfTwo(1), "half the weights")],
)
def test_every_column_of_the_probabilities(estimator, words):
    assert words in the_finding(estimator=estimator).cause


@pytest.mark.parametrize("estimator", [SoftmaxOfTwo(2), OneVsRestClassifier(LogisticRegression())])
def test_other_ways_to_hold_the_classes(estimator):
    lrcheck.check(estimator=estimator).assert_ok()
