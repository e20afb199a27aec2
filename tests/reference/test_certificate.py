"""The certificate, on its own: it accepts the optimum, and nothing that is far from one or has none."""

import exact
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from randomness import generators
from scipy.optimize import minimize

from lrcheck import strategies
from lrcheck.model.problem import make_problem
from lrcheck.reference.certificate import NEAR, certify, certify_by_products, certify_whitened
from lrcheck.reference.optimum import distance

both_forms = pytest.mark.parametrize("form", [certify, certify_by_products])


def accepts(form, objective, w):
    with np.errstate(all="ignore"):
        return form(objective, w, objective.evaluate(w).gradient)


def descended(objective):
    """A point with a tiny gradient, found without the package's solvers."""
    with np.errstate(all="ignore"):
        found = minimize(lambda w: objective.evaluate(w)[1:], np.zeros(objective.size), jac=True, tol=1e-11)
    assert np.abs(found.jac).max() < 1e-4
    return found.x


def moved_by(standard_errors, objective, w, rng):
    direction = rng.normal(size=len(w))
    return w + standard_errors * direction / np.sqrt(direction @ objective.hessian(w) @ direction)


@both_forms
@given(strategies.well_posed(max_rows=16), generators(), st.sampled_from([1.1 * NEAR, 0.1, 30]))
def test_the_optimum_is_accepted_and_a_point_too_far_from_it_is_not(form, data, rng, away):
    objective = make_problem(data.X, data.y).objective
    w = exact.optimum(data.X, data.y, descended(objective))
    assert accepts(form, objective, w)
    assert not accepts(form, objective, moved_by(away, objective, w, rng))


@both_forms
@given(st.one_of(strategies.separated(), strategies.quasi_separated(), strategies.rank_deficient()))
def test_a_tiny_gradient_is_not_enough(form, data):
    objective = make_problem(data.X, data.y).objective
    assert not accepts(form, objective, descended(objective))


@both_forms
@given(strategies.separated(), generators())
def test_a_ridge_counts_as_curvature(form, data, rng):
    objective = make_problem(data.X, data.y, l2=1).objective
    w = descended(objective)
    assert accepts(form, objective, w)
    assert not accepts(form, objective, moved_by(1.1 * NEAR, objective, w, rng))


@both_forms
@given(strategies.multiclass(), strategies.multiclass_separated(), generators())
def test_softmax(form, overlapping, separated, rng):
    objective = make_problem(overlapping.X, overlapping.y, multiclass=True).objective
    w = descended(objective)
    assert accepts(form, objective, w)
    assert not accepts(form, objective, moved_by(1.1 * NEAR, objective, w, rng))
    objective = make_problem(separated.X, separated.y, multiclass=True).objective
    assert not accepts(form, objective, descended(objective))


@pytest.mark.parametrize(("labels", "exists"), [([0, 1], True), ([1, 1], False)])
def test_two_rows_that_a_sample_misses_decide(labels, exists):
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.normal(size=20_000), np.zeros(20_000)], rng.integers(0, 2, 20_000)
    X[5:7, 1], y[5:7] = 1, labels
    objective = make_problem(X, y).objective
    assert accepts(certify, objective, descended(objective)) == exists


@given(strategies.well_posed(max_rows=16), generators())
def test_a_better_basis_does_not_bring_a_far_point_near(data, rng):
    objective = make_problem(data.X, data.y).objective
    w, usable = exact.optimum(data.X, data.y, descended(objective)), np.ones(objective.size, bool)
    assert certify_whitened(objective, w, usable)
    assert not certify_whitened(objective, moved_by(1.1 * NEAR, objective, w, rng), usable)


@given(strategies.well_posed(max_rows=16), generators(), st.sampled_from([1, 0.25, 1e-8]))
def test_light_rows_bring_no_point_nearer(data, rng, weight):
    objective = make_problem(data.X, data.y).objective
    w = descended(objective)
    light = make_problem(data.X, data.y, sample_weight=np.full(len(data.y), weight)).objective
    assert distance(light, moved_by(0.1, objective, w, rng), w) == pytest.approx(0.1)
