"""The loss keeps its digits, whatever the size of the logits."""

import math

import exact
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from randomness import generators

from lrcheck import strategies
from lrcheck.model.problem import make_problem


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
