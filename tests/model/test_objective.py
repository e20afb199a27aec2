"""The objective against plain formulas, whatever the size of the data or of the logits."""

import math

import exact
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from randomness import generators
from scipy.special import expit

from lrcheck import strategies
from lrcheck.model.problem import make_problem
from lrcheck.solvers.descent import top_curvature


@given(strategies.well_posed(max_rows=12), generators(), st.sampled_from([1, 40, 800, 1e6, 1e15]))
def test_the_loss_matches_mpmath_at_large_logits(data, rng, size):
    w, weights = rng.normal(size=data.X.shape[1] + 1) * size, rng.uniform(0, 2, len(data.y))
    with np.errstate(over="ignore"):
        point = make_problem(data.X, data.y, sample_weight=weights).objective.evaluate(w)
    assert point.loss == pytest.approx(float(exact.loss(exact.signed_rows(data.X, data.y), weights, w)), rel=1e-12)
    assert np.isfinite(point.gradient).all()


@pytest.mark.parametrize(("size", "separated"), [(1, False), (15, False), (900, False), (0.4, True), (30, True)])
def test_the_quick_sum_of_many_losses_keeps_their_digits(size, separated):
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 20, 5003) if separated else rng.normal(size=5003)
    with np.errstate(all="ignore"):
        point = make_problem(x[:, None], np.ones(5003), intercept=False).objective.evaluate(np.array([size]))
    assert point.loss == pytest.approx(math.fsum(np.logaddexp(0, -size * x)), rel=1e-14, abs=0)
    assert point.gradient[0] == pytest.approx(-math.fsum(x * np.exp(-np.logaddexp(0, size * x))), rel=1e-12, abs=0)


def test_a_tiny_loss_keeps_its_digits():
    assert make_problem([[1.0]], [1], intercept=False).objective.loss(np.array([300.0])) == pytest.approx(
        np.exp(-300), rel=1e-14, abs=0
    )


def test_sums_over_many_blocks_take_in_every_row():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(700_001, 8)), rng.integers(0, 2, 700_001), rng.normal(size=9)
    objective, A = make_problem(X, y).objective, np.c_[np.ones(len(y)), X]
    p = 1 / (1 + np.exp(-A @ w))
    for shared in (True, False):
        assert objective.summed(lambda block: np.array(block.rows), shared) == len(y)
    assert objective.evaluate(w).gradient == pytest.approx(A.T @ (p - y), rel=1e-10)
    assert objective.hessian(w) == pytest.approx(A.T * (p * (1 - p)) @ A, rel=1e-9)


def test_a_rows_norm_includes_its_one():
    assert make_problem([[3.0, 4.0], [0.0, 0.0]], [0, 1]).objective.design.squared_norms().tolist() == [26, 1]


@pytest.mark.parametrize("columns", [5, 600])
def test_the_top_curvature_is_the_hessians_largest_eigenvalue(columns):
    rng = np.random.default_rng(0)
    objective = make_problem(rng.normal(size=(50, columns)), np.arange(50) % 2, l2=2).objective
    w = rng.normal(size=columns + 1) / columns
    assert top_curvature(objective, objective.curvatures(w)) == pytest.approx(
        np.linalg.eigvalsh(objective.hessian(w))[-1]
    )


@pytest.mark.parametrize("margin", [0.0, 0.7, -3.0, 9.0, 30.0])
def test_the_secant_curvature_bounds_every_chord_and_is_near_the_steepest(margin):
    family = make_problem([[1.0]], [1], intercept=False).objective.family
    others = np.linspace(-40, 40, 8000)
    steepest = ((expit(others) - expit(margin)) / (others - margin)).max()
    with np.errstate(over="ignore"):
        bound = family.secant_curvature(np.array([margin]))[0]
    assert steepest <= bound <= 1.2 * steepest
