"""The package's own properties on its own code, and the proof that each property can fail."""

import secrets
from types import SimpleNamespace

import implementations as code
import numpy as np
import pytest
from hypothesis import settings

import lrcheck
from lrcheck.checks import built_in
from lrcheck.checks.checking import Checker
from lrcheck.checks.examining import examine
from lrcheck.checks.families import generate
from lrcheck.testing import parametrize_with_checks

RUN = {} if settings().derandomize else {"examples": settings().max_examples, "seed": secrets.randbits(32)}
RIDGES = [{}, {"l2": 0.7}, {"l2": 3.0, "penalize_intercept": True}]


@parametrize_with_checks(**built_in.parts("objective"), **built_in.parts("newton"), harsh=True, fit_tol=1e-14, **RUN)
def test_objective_and_newton(check):
    check()


@pytest.mark.parametrize("ridge", RIDGES[1:])
def test_objective_and_newton_with_a_ridge(ridge):
    parts = built_in.parts("objective", **ridge) | built_in.parts("newton", **ridge)
    lrcheck.check(**parts, harsh=True, fit_tol=1e-14, expect={"reduction": "sum", **ridge}, **RUN).assert_ok()


@pytest.mark.parametrize("method", ["gd", "powell", "cg", "bfgs", "lbfgs", "sklearn", "statsmodels"])
def test_other_methods_reach_the_same_optimum(method):
    lrcheck.check(**built_in.parts(method), expect={"l2": 0}, fit_tol=1e-9, **RUN).assert_ok()


def stateful(part):
    calls = []
    return lambda *given: calls.append(0) or np.multiply(part(*given), 1 + len(calls) / 1000)


def faults(part):
    """For each property of one derivative, a version of it that only needs that property's cases to fail."""
    true = getattr(code, part)

    def scaled(factor):
        def faulty(w, X, y, *step):
            return true(w, X, y, step[0] * factor(w, X)) if step else true(w, X, y) * factor(w, X)

        return faulty

    def scribbling(w, X, y, *step):
        X += 1
        return true(w, X - 1, y, *step)

    return {
        f"{part}_keeps_arguments": {part: scribbling},
        f"{part}_is_repeatable": {part: stateful(true)},
        f"{part}_is_logistic": {part: scaled(lambda w, X: 1 + 1e-4 * w[0])},
        f"{part}_on_any_shape": {part: scaled(lambda w, X: 1.001 if len(X) > 5000 else 1)},
        f"{part}_on_any_values": {part: scaled(lambda w, X: 1.001 if X.max() > 500 else 1)},
        f"{part}_on_your_data": {part: scaled(lambda w, X: 1.001 if len(X) == 150 else 1)},
        f"{part}_at_large_logits": {part: scaled(lambda w, X: 1.1 if np.abs(X @ w).max() > 45 else 1)},
        f"{part}_agrees": {part: scaled(lambda w, X: 1.0001), "expect": "sum"},
    }


def fit_with(change):
    return {"fit": lambda X, y: change(code.newton(X, y), X, y), "loss": code.loss}


def stretched(factor):
    return {"grad": code.grad, "update": lambda w, X, y, step: code.update(w, X, y, factor * step)}


def wrong_errors(X, y):
    fit = lrcheck.fit(X, y)
    return SimpleNamespace(weights=fit.weights, standard_errors=1.01 * fit.standard_errors)


SEEDED_FAULTS = {
    **faults("loss"), **faults("grad"), **faults("hess"), **faults("update"),
    "grad_matches_differences": {"loss": code.loss, "grad": lambda w, X, y: code.grad(w, X, y) * 1.00001},
    "hess_matches_differences": {"grad": code.grad, "hess": lambda w, X, y: code.hess(w, X, y) * 1.00001},
    "hess_is_symmetric_psd": {"hess": lambda w, X, y: code.hess(w, X, y) - 0.1 * np.eye(len(w))},
    "update_is_linear_in_step": {"update": lambda w, X, y, step: code.update(w, X, y, min(step, 10))},
    "update_descends_below_safe_step": stretched(1.6),
    "update_attracted_below_critical_step": stretched(1.1),
    "update_repelled_above_critical_step": stretched(0.9),
    "fit_follows_the_gradient": {"fit": lambda X, y: code.descent(X, y, -0.01, 50)},
    "fit_agrees": {"fit": code.descent, "loss": lambda w, X, y: code.loss(w, X, y) + w @ w},
    "fit_keeps_arguments": fit_with(lambda w, X, y: X.fill(0) or w),
    "fit_is_optimal": fit_with(lambda w, X, y: 0.97 * w),
    "fit_on_many_rows": {"fit": lambda X, y: code.descent(X, y, 0.02, 300), "loss": code.loss},
    "fit_on_unscaled_data": {"fit": lambda X, y: code.descent(X, y, 1 / len(y), 300), "loss": code.loss},
    "fit_is_stable_on_wild_scales": {"fit": lambda X, y: code.descent(X, y, 0.01 / len(y), 300), "loss": code.loss},
    "fit_is_stable_with_leverage": {"fit": lambda X, y: code.newton(X, y, damped=False)},
    "fit_on_your_data": fit_with(lambda w, X, y: w * (0.9 if len(y) == 150 else 1)),
    "fit_on_harsh_data": {"fit": lambda X, y: code.descent(X, y, iterations=3000), "loss": code.loss},
    "fit_ignores_row_order": fit_with(lambda w, X, y: w + 0.1 * X[0]),
    "fit_mirrors_label_flips": fit_with(lambda w, X, y: w + 0.05),
    "fit_follows_units": {"fit": code.standardized_fit, "loss": code.loss},
    "fit_weights_repeat_rows": {"fit": lambda X, y, sample_weight=None: code.newton(X, y)},
    "fit_agrees_with_peers": {"fit": wrong_errors},
    "estimator_predicts_from_its_weights": {"estimator": code.Inverted()},
}  # fmt: skip


def checker(**parts):
    return Checker(**parts, harsh=True, data=lrcheck.datasets.iris())


@pytest.mark.parametrize("name", SEEDED_FAULTS)
def test_each_property_catches_its_seeded_fault(name):
    runner = checker(**SEEDED_FAULTS[name])
    (check,) = (check for check in runner.checks if check.name == name)
    with runner.surroundings():
        outcome, failure = examine(runner.trial, check, generate(check.property.family, None, 0))
    assert outcome.status == "failed"
    assert failure.why.code != "exception"


def test_every_property_has_a_seeded_fault():
    everything = checker(**code.CORRECT["sum"], estimator=code.Inverted()).checks
    names = {each.name.replace("estimator_", "fit_").partition("[")[0] for each in everything}
    assert names == {name.replace("estimator_", "fit_") for name in SEEDED_FAULTS}
