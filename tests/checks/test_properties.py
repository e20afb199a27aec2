"""The package's own properties on its own code, and the proof that each property can fail."""

import re
import secrets
from pathlib import Path
from types import SimpleNamespace

import implementations as code
import numpy as np
import pytest
import softmax_implementations as softmax_code
from hypothesis import settings

import lrcheck
from lrcheck.checks import built_in
from lrcheck.checks.checking import Checker
from lrcheck.checks.examining import examine
from lrcheck.checks.properties import catalogue, for_functions, for_solvers
from lrcheck.testing import parametrize_with_checks

RUN = {} if settings().derandomize else {"examples": settings().max_examples, "seed": secrets.randbits(32)}
MANUAL = Path(__file__).parents[2] / "docs/checking.md"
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
        f"{part}_on_any_container": {part: scaled(lambda w, X: 1.01 if np.asarray(X).dtype == np.float32 else 1)},
        f"{part}_agrees": {part: scaled(lambda w, X: 1.0001), "expect": "sum"},
    }


def fit_with(change):
    return {"fit": lambda X, y: change(code.newton(X, y), X, y), "loss": code.loss}


def stretched(factor):
    return {"grad": code.grad, "update": lambda w, X, y, step: code.update(w, X, y, factor * step)}


def ignoring_weights(part):
    return {part: lambda w, X, y, sample_weight=None: getattr(code, part)(w, X, y)}


def with_weights(change):
    def fit(X, y, sample_weight=None):
        return code.newton(X, y, sample_weight=None if sample_weight is None else change(sample_weight))

    return {"fit": fit}


class Remembering:
    def fit(self, X, y):
        self.X, self.y = np.r_[getattr(self, "X", X[:0]), X], np.r_[getattr(self, "y", []), y]
        self.w = code.newton(np.c_[np.ones(len(self.y)), self.X], self.y)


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
    "fit_takes_any_weights": with_weights(np.trunc),
    "fit_takes_heavy_weights": with_weights(lambda weights: np.minimum(weights, 10)),
    **{f"{part}_takes_any_weights": ignoring_weights(part) for part in ("loss", "grad", "hess")},
    "fit_on_any_container": fit_with(lambda w, X, y: w * (0.9 if np.isfortran(X) else 1)),
    "estimator_refits": {"estimator": Remembering},
    "fit_starts_warm": {"fit": lambda X, y, w0=None: code.newton(X, y) + (0 if w0 is None else w0)},
    "fit_ends_near_the_optimum": {"fit": lambda X, y: lrcheck.fit(X, y).weights / 2 + X[0] / 50, "loss": code.loss},
    "fit_at_large_logits": {"fit": softmax_code.unshifted_descent},
    "fit_agrees_with_peers": {"fit": wrong_errors},
    "estimator_predicts_from_its_weights": {"estimator": code.Inverted()},
}  # fmt: skip


def checker(name, **parts):
    return Checker(**parts, harsh=name != "fit_ends_near_the_optimum", data=lrcheck.datasets.iris())


@pytest.mark.parametrize("name", SEEDED_FAULTS)
def test_each_property_catches_its_seeded_fault(name):
    runner = checker(name, **SEEDED_FAULTS[name])
    (check,) = (check for check in runner.checks if check.name == name)
    with runner.surroundings():
        outcome, failure = examine(runner.trial, check, None, 0)
    assert outcome.status == "failed"
    assert failure.why.code != "exception"


def test_every_property_has_a_seeded_fault_and_a_row_in_the_manual():
    listed = re.findall(r"`([a-z_]+)`", MANUAL.read_text("utf-8").partition("## Properties")[2].partition("\n## ")[0])
    sources = "".join(Path(module.__file__).read_text("utf-8") for module in (catalogue, for_functions, for_solvers))
    in_the_code = set(re.findall(r'"([a-z]+_[a-z_]+|agrees|refits)"', sources))
    only_in_files = {"uses_its_arguments"}  # its fault is in test_check_files.py
    assert {name.partition("_")[2] for name in SEEDED_FAULTS} == in_the_code - only_in_files
    assert in_the_code <= set(listed)
