"""L1 and elastic net against the optimality conditions and scikit-learn."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import lrcheck
from lrcheck import strategies
from lrcheck.datasets import iris2
from lrcheck.model.problem import make_problem
from lrcheck.reference.optimum import distance
from lrcheck.reference.sparse import settle_sparse
from lrcheck.solvers.run import Evidence, SolverRun, Status

pytestmark = pytest.mark.filterwarnings("ignore::lrcheck.ConvergenceWarning")
strengths = st.sampled_from([0.03, 0.11, 0.7, 3.1])


def assert_optimal(fit, X, y, l1, l2=0.0, weight=None, intercept=True):
    errors = (fit.predict_proba(X) - (y[:, None] == fit.classes)).T * (1 if weight is None else weight)
    errors = errors if fit.coef.ndim == 2 else errors[1]
    slopes, allowed = errors @ X + l2 * fit.coef, 1e-7 * (np.abs(X).sum(0) + l1)
    excess = np.where(fit.coef == 0, np.abs(slopes) - l1, np.abs(slopes + l1 * np.sign(fit.coef)))
    assert (excess <= allowed).all()
    assert not intercept or np.abs(errors.sum(-1)).max() <= 1e-7 * len(y)


@given(st.one_of(strategies.problems(), strategies.wide()), strengths, st.sampled_from([0, 0.5]), st.booleans())
def test_the_optimality_conditions_hold(data, l1, l2, intercept):
    fit = lrcheck.fit(data.X, data.y, l1=l1, l2=l2, intercept=intercept, sample_weight=data.sample_weight)
    assert fit.converged or (fit.status, l2) == ("rank_deficient", 0)
    assert_optimal(fit, data.X, data.y, l1, l2, data.sample_weight, intercept)


@given(st.one_of(strategies.multiclass(), strategies.multiclass_separated()), strengths, st.sampled_from([0, 0.5]))
def test_they_hold_for_softmax(data, l1, l2):
    fit = lrcheck.fit(data.X, data.y, l1=l1, l2=l2, multiclass=True)
    assert fit.converged
    assert_optimal(fit, data.X, data.y, l1, l2)
    assert fit.intercept.sum() == pytest.approx(0, abs=1e-9)
    assert l2 or (fit.coef == 0).any(0).all()


@pytest.mark.parametrize("kind", ["plain", "correlated", "rare column", "offset", "softmax"])
@pytest.mark.parametrize("shape", [(20_000, 12), (2000, 150), (80, 1500), (500, 2200)])
def test_they_hold_on_large_data(kind, shape):
    rng = np.random.default_rng(shape)
    X = rng.normal(size=shape) + (3 * rng.normal(size=(shape[0], 1)) if kind == "correlated" else 0)
    classes = 3 if kind == "softmax" else 2
    y = (X[:, :5] @ rng.normal(size=(5, classes)) + rng.gumbel(size=(len(X), classes))).argmax(1)
    if kind == "rare column":
        X[:, 7] = 30 * (np.arange(len(X)) < 6)
    X += 1000 if kind == "offset" else 0
    fit = lrcheck.fit(X, y, l1=len(X) ** 0.5 / 3, multiclass=classes > 2)
    assert fit.converged
    assert 0 < np.count_nonzero(fit.coef) < fit.coef.size
    assert_optimal(fit, X, y, len(X) ** 0.5 / 3)


@given(
    st.one_of(strategies.well_posed(), strategies.multiclass()), st.sampled_from([0.7, 3.1]), st.sampled_from([0, 2])
)
def test_scikit_learns_saga_finds_nothing_lower(data, l1, l2):
    options = {"l1": l1, "l2": l2, "multiclass": data.y.max() > 1}
    ours, theirs = lrcheck.compare(data.X, data.y, ["newton", "sklearn"], max_iter=300, **options)
    assert ours.loss <= theirs.loss + 1e-10
    assert theirs.loss - ours.loss == pytest.approx(theirs.distance**2 / 2, rel=0.2, abs=1e-9)


@pytest.mark.parametrize("options", [{"method": "sklearn"}, {"method": "gd"}, {"method": "gd", "momentum": 0.8}])
@pytest.mark.parametrize("l2", [0, 1])
def test_other_methods_find_the_same_zeros(options, l2):
    X, y = iris2(standardize=True)
    ours, other = lrcheck.fit(X, y, l1=6, l2=l2), lrcheck.fit(X, y, l1=6, l2=l2, **options)
    assert other.converged
    assert (other.coef == 0).tolist() == (ours.coef == 0).tolist() == [True, True, False, False]
    assert other.weights == pytest.approx(ours.weights, abs=1e-5)


@pytest.mark.parametrize("method", ["sgd", "powell", "cg", "bfgs", "lbfgs", "statsmodels"])
def test_methods_without_exact_zeros_refuse(method):
    with pytest.raises(lrcheck.InputError, match="L1 penalty; use one of newton"):
        lrcheck.fit(*iris2(), method, l1=1)
    assert lrcheck.compare(*iris2(), method, l1=1)[0].status == "skipped"


def test_copies_of_a_column_matter_only_if_it_is_used():
    X, y = iris2(standardize=True)
    assert lrcheck.fit(np.c_[X, X[:, 0]], y, l1=6).converged
    assert lrcheck.fit(np.c_[X, X[:, 3] / 2], y, l1=6).converged
    assert lrcheck.fit(np.c_[X, X[:, 3]], y, l1=6, l2=0.1).converged
    copied = lrcheck.fit(np.c_[X, -X[:, 3]], y, l1=6)
    assert (copied.status, copied.dependent) == ("rank_deficient", ("x4", "x5"))


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-9])
def test_of_two_near_copies_one_is_chosen(gap):
    X, y = iris2(standardize=True)
    fit = lrcheck.fit(np.c_[X, X[:, 3] + gap * X[:, 1]], y, l1=6)
    assert (fit.converged, np.count_nonzero(fit.coef[3:])) == (True, 1)


def test_copies_that_are_just_held_at_zero_are_unique():
    fit = lrcheck.fit([[1.0, 1.0], [-1.0, -1.0]], [1, 0], l1=1)
    assert (fit.converged, fit.coef.tolist()) == (True, [0, 0])


def test_the_certificate_refuses_a_wrong_zero():
    X, y = iris2(standardize=True)
    objective = make_problem(X, y, l1=6).objective

    def is_certified(w):
        run = SolverRun(w, Status.CONVERGED, 1, 1, 1, [0.0], evidence=Evidence(objective, w, -objective.downhill(w)))
        return settle_sparse(objective, run, 1)[0] == "converged"

    assert is_certified(lrcheck.fit(X, y, l1=6).weights)
    assert not is_certified(np.r_[lrcheck.fit(X[:, :3], y, l1=6).weights, 0])


def test_an_answer_that_differs_only_in_its_penalty_is_far():
    X, y = iris2(standardize=True)
    X = np.c_[X, X[:, 3] / 2]
    same_logits = lrcheck.fit(X, y, l1=6).weights + np.r_[0, 0, 0, 0, -0.5, 1]
    assert not lrcheck.fit(X, y, "gd", l1=6, start=same_logits, step=1e-12, max_iter=1).converged


def test_unscaled_real_data_and_what_is_reported():
    X, y = load_breast_cancer(return_X_y=True)
    fit = lrcheck.fit(X, y, l1=1)
    assert fit.converged
    assert_optimal(fit, X, y, 1)
    assert np.isnan([fit.standard_errors, fit.p_values]).all()
    assert [json.loads(fit.to_json())[key] for key in ("l1", "standard_errors")] == [1, None]
    assert lrcheck.fit(X, y, l1=1, max_iter=2).status == "max_iter"
    assert lrcheck.fit(X, np.ones(len(y)), l1=1).infinite == {"intercept": "+"}


def test_a_move_within_the_same_signs_costs_only_its_curvature():
    X, y = iris2(standardize=True)
    objective, best = make_problem(X, y, l1=6).objective, lrcheck.fit(X, y, l1=6).weights
    move = 1e-3 * best
    assert distance(objective, best + move, best) == pytest.approx(np.sqrt(move @ objective.hessian(best) @ move))


def test_used_copies_are_found_beside_copies_that_are_just_held_at_zero():
    held, used = np.r_[1.0, -1.0, 0, 0], np.r_[0, 0, 5.0, -5.0]
    fit = lrcheck.fit(np.c_[held, held, used, used], [1, 0, 1, 0], l1=1)
    assert fit.status == "rank_deficient"
