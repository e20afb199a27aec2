"""Every method, and the published figures."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from iris_figures import IRIS_COUNTS, IRIS_OPTIMUM
from simulation import simulate
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

import lrcheck
from lrcheck import strategies
from lrcheck.datasets import iris, iris2
from lrcheck.model.problem import make_problem
from lrcheck.solvers.descent import rises
from lrcheck.solvers.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::lrcheck.ConvergenceWarning")


def test_the_presets_are_scikit_learns_data():
    X, species = load_iris(return_X_y=True)
    assert np.array_equal(np.c_[iris()], np.c_[X, species == 2])
    assert np.array_equal(np.c_[iris2()], np.c_[X, species == 1][50:])


def test_iris_optimum():
    X, y = iris(standardize=True)
    fit = lrcheck.fit(X, y, reduction="mean")
    assert fit.weights == pytest.approx(IRIS_OPTIMUM, rel=1e-7)
    assert fit.loss == pytest.approx(0.0396618, abs=5e-8)
    assert np.mean(fit.predict(X) == y) == pytest.approx(0.986667, abs=5e-7)
    assert fit.iterations < lrcheck.fit(X, y, "sklearn").iterations == 13  # plain Newton


@pytest.mark.parametrize(("step", "count"), IRIS_COUNTS.items())
def test_iris_descent_counts(step, count):
    fit = lrcheck.fit(*iris(standardize=True), "gd", step=step, stop="loss_change", stop_on_rise=True)
    assert (fit.evaluations, len(fit.history)) == (count, count)
    assert fit.status == ("loss_rose" if step == 0.1 else "stalled")
    if step == 0.01:  # the published weights are one update later, which moves them by 1e-4
        assert fit.weights == pytest.approx([-18.7344, -1.9784, -2.6994, 15.5434, 12.9669], abs=1.5e-4)


def test_iris_step_that_only_looks_divergent():
    fit = lrcheck.fit(*iris(standardize=True), "gd", step=15, reduction="mean", stop="loss_change")
    assert fit.history[:3] == pytest.approx([0.693, 0.857, 0.212], abs=5e-4)
    assert fit.iterations == 4378


def test_iris2_with_a_ridge():
    rows = lrcheck.compare(*iris2(), l2=1, penalize_intercept=True)
    for method in ("newton", "gd", "powell", "cg", "bfgs", "lbfgs", "sklearn"):
        assert rows[method].converged
        assert rows[method].loss == pytest.approx(31.685406, abs=5e-7)
        assert rows[method].weights == pytest.approx(
            [1.2157555, 1.7069456, 1.5327183, -2.4692338, -2.5563321], abs=1e-5
        )
    assert (rows["bfgs"].iterations, rows["bfgs"].evaluations, rows["bfgs"].gradient_evaluations) == (11, 15, 15)
    assert rows["powell"].gradient_evaluations == 0
    assert rows["statsmodels"].status == "skipped"


@given(strategies.weighted(), st.sampled_from([0, 0.5]), st.booleans(), st.booleans(), st.sampled_from(["sum", "mean"]))
def test_weights_equal_repeated_rows_under_every_option(data, l2, intercept, penalize_intercept, reduction):
    options = {"l2": l2, "intercept": intercept, "penalize_intercept": penalize_intercept, "reduction": reduction}
    counts = data.sample_weight.astype(int)
    repeated = lrcheck.fit(np.repeat(data.X, counts, 0), np.repeat(data.y, counts), **options)
    for method in ("newton", "sklearn", "lbfgs") + ("statsmodels",) * (not l2):
        fit = lrcheck.fit(data.X, data.y, method, sample_weight=counts, **options)
        assert fit.converged, fit.message
        assert (np.abs(fit.weights - repeated.weights) <= 1e-3 * repeated.standard_errors).all()
        assert fit.loss == pytest.approx(repeated.loss, rel=1e-7)
        assert fit.standard_errors == pytest.approx(repeated.standard_errors, rel=1e-3)


@given(strategies.problems(), st.sampled_from(METHODS), st.sampled_from([1, 5, 200]))
def test_no_method_claims_more_than_it_reached(data, method, max_iter):
    best = lrcheck.fit(data.X, data.y, sample_weight=data.sample_weight)
    fit = lrcheck.compare(data.X, data.y, method, sample_weight=data.sample_weight, max_iter=max_iter)[0]
    if not best.converged:
        assert fit.status in (best.status, "skipped")
    elif fit.converged:
        assert (np.abs(fit.weights - best.weights) <= 1e-3 * best.standard_errors).all()
    else:
        assert fit.status == "skipped" or not fit.distance <= 1e-3


@given(
    strategies.well_posed(), st.sampled_from([0, 0.5, 0.9]), st.booleans(), st.sampled_from(["gradient", "loss_change"])
)
def test_descent_is_the_plain_loop(data, momentum, nesterov, stop):
    options = {"momentum": momentum, "nesterov": nesterov, "stop": stop, "tol": 1e-4, "l2": 0.1, "reduction": "mean"}
    plain = simulate(data.X, data.y, 0.2, 300, **options)
    fit = lrcheck.fit(data.X, data.y, "gd", step=0.2, max_iter=300, **options)
    assert fit.iterations == (300 if plain.stopped is None else plain.stopped)
    assert fit.weights == pytest.approx(plain.path[fit.iterations], abs=1e-9)
    assert fit.history * len(data.y) == pytest.approx(plain.losses[: fit.iterations + 1])


def test_sgd_is_seeded_and_comes_near():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = X @ [1, -1, 0.5] + rng.logistic(size=2000) > 0
    first, again, other = (lrcheck.fit(X, y, "sgd", seed=seed, max_iter=30) for seed in (1, 1, 2))
    assert first.weights.tolist() == again.weights.tolist() != other.weights.tolist()
    assert first.distance < 1


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"method": "gd", "step": 0.6, "max_iter": 2000}, "diverged"),
        ({"method": "gd", "step": 3, "l2": 1}, "diverged"),
        ({"method": "gd", "step": 0.49, "stop": "loss_change"}, "diverged"),
        ({"method": "gd", "max_iter": 5}, "max_iter"),
        ({"max_iter": 2}, "max_iter"),
        ({"method": "lbfgs", "tol": 0.01}, "stalled"),
    ],
)
def test_a_failure_has_a_status_and_a_warning(options, status):
    with pytest.warns(lrcheck.ConvergenceWarning, match=status):
        fit = lrcheck.fit(*iris(standardize=True), **options)
    assert (fit.status, fit.converged) == (status, False)
    assert json.loads(fit.to_json())["standard_errors"] is None


def test_powell_is_restarted_when_it_stops_short():
    assert lrcheck.fit([[3.0], [0.7], [2.0]], [1, 1, 0], "powell").converged


def test_a_far_start_does_no_harm():
    assert lrcheck.fit(*iris(standardize=True), start=[1e4] * 5).weights == pytest.approx(IRIS_OPTIMUM)


X3, Y3 = [[0.0], [1.0], [2.0]], [0, 1, 0]


@pytest.mark.parametrize("call", [lrcheck.fit, lrcheck.diagnose, lrcheck.compare])
@pytest.mark.parametrize(
    ("X", "y", "options", "cause"),
    [
        ([[0.0], [np.nan], [1]], Y3, {}, "NaN at row 1, column 'x1'"),
        ([[0.0], [1], [np.inf]], Y3, {}, "infinite at row 2"),
        (X3, [0, np.nan, 1], {}, "y is NaN at row 1"),
        (X3, ["a", None, "b"], {}, "y is missing"),
        (X3, [0, 1], {}, "3 rows but y"),
        (np.empty((0, 2)), [], {}, "no rows"),
        ([0.0, 1, 2], Y3, {}, "2-D"),
        (X3, [0, 1, 2], {}, "3 different labels"),
        (X3, Y3, {"sample_weight": [1, -1, 1]}, "negative"),
        (X3, Y3, {"sample_weight": [0, 0, 0]}, "zero on every row"),
        (X3, Y3, {"l2": -1}, "l2"),
        (X3, Y3, {"reduction": "avg"}, "reduction"),
        (X3, Y3, {"max_iter": 0}, "max_iter"),
        (pd.DataFrame({"a": [1, 2, 3], "town": ["x", "y", "z"]}), Y3, {}, "'town'"),
        ([[1j], [2], [3]], Y3, {}, "real numbers"),
        (np.broadcast_to(0.0, (3, 200_000)), Y3, {}, "limit"),
        (np.broadcast_to(np.float32(0), (10**6, 1000)), Y3, {}, "limit"),
    ],
)
def test_bad_input_names_its_cause(call, X, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        call(X, y, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "adam"}, "Unknown method 'adam'"),
        ({"method": "gd", "step": 0}, "step"),
        ({"step": 0.1}, "'gd' or 'sgd' only"),
        ({"method": "gd", "momentum": 1}, "momentum"),
        ({"start": [0]}, "start has 1"),
        ({"method": "statsmodels", "l2": 1}, "ridge"),
        ({"l1": -1}, "l1"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        lrcheck.fit(X3, Y3, **options)


@pytest.mark.parametrize("method", METHODS)
def test_the_callers_arrays_are_untouched(method):
    X, y = iris(standardize=True)
    arrays = {"X": X, "y": y, "sample_weight": np.ones(150)} | (
        {} if method in METHODS[-2:] else {"start": np.zeros(5)}
    )
    copies = {name: array.copy() for name, array in arrays.items()}
    lrcheck.fit(method=method, max_iter=5, **arrays)
    assert all(np.array_equal(arrays[name], copies[name]) and arrays[name].flags.writeable for name in arrays)


def test_names_and_labels_survive_as_text():
    X, y = iris2()
    frame = pd.DataFrame(X, columns=["<b>x</b>", "\x1b[31m", "длина", "$y$"])
    fit = pickle.loads(pickle.dumps(lrcheck.fit(frame, np.where(y, "yes", "no"))))
    assert list(json.loads(fit.to_json())["coef"]) == list(frame)
    assert set(fit.predict(frame)) == {"yes", "no"}
    assert "\x1b" not in str(fit)
    assert "<b>" not in fit._repr_html_()
    with pytest.raises(ValueError, match="in order"):
        fit.predict(frame.iloc[:, ::-1])


@parametrize_with_checks([lrcheck.LogisticRegression(), lrcheck.LogisticRegression("lbfgs", l2=1.0)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_the_estimators_warnings_keep_column_names():
    frame = pd.DataFrame({"dose": [1.0, 2, 3, 4]})
    with pytest.warns(lrcheck.ConvergenceWarning, match="dose to [+]infinity"):
        lrcheck.LogisticRegression().fit(frame, [0, 0, 1, 1])


def test_a_method_that_runs_out_of_time_says_so(monkeypatch):
    monkeypatch.setattr("lrcheck.solvers.peers.PEER_ROUND", 1)
    comparison = lrcheck.compare(*iris(), time_limit=1e-9)
    assert [row.status for row in comparison] == ["converged"] + ["out_of_time"] * 7 + ["converged"]
    assert comparison["sklearn"].iterations == 1
    assert "lbfgs and sklearn ran out of time" in " ".join(str(comparison).split())
    objective = make_problem(*iris()).objective
    assert all(row.loss == pytest.approx(objective.loss(row.weights)) for row in comparison)
    assert all(row.converged for row in lrcheck.compare(*iris(), METHODS[-2:], time_limit=1e9))


def test_running_out_of_time_is_reported_on_separated_data_too():
    row = lrcheck.compare([[0.0], [1.0]], [0, 1], "gd", time_limit=1e-9).to_dict()["methods"][0]
    assert (row["status"], row["out_of_time"]) == ("separated", True)


def test_an_optimum_beyond_double_precision_is_called_flat():
    """Only the last group's rows overlap, and the slope that they set leaves the others no curvature."""
    wide = np.geomspace(1e5, 1e7, 17)
    x = np.r_[wide, -1.1 * wide, 9000, 3000, -300, -9000, 900, -400]
    groups = np.r_[np.arange(17), np.arange(17), [17] * 6]
    y = [1] * 17 + [0] * 17 + [1, 1, 1, 0, 0, 0]
    fit = lrcheck.fit(np.c_[np.eye(18)[groups][:, 1:], x], y)
    assert (fit.status, "too flat" in fit.message) == ("stalled", True)


def test_a_loss_that_stands_still_has_not_risen():
    assert rises(np.array([3.0, 3.0, np.nextafter(3.0, 4), 2.0, 2.001])).tolist() == [4]


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(lrcheck.InputError, match="several columns named 'age'"):
        lrcheck.fit(pd.DataFrame(np.eye(2), columns=["age", "age"]), [0, 1])


@pytest.mark.parametrize("label", [np.inf, -np.inf])
def test_an_infinite_label_is_no_class(label):
    with pytest.raises(lrcheck.InputError, match="y"):
        lrcheck.fit(np.arange(4.0)[:, None], [0, label, 0, label])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (np.ones((6, 1)), "(x2 is constant)"),
        (np.arange(6.0)[:, None], "Columns x1 and x2 are linearly dependent:"),
        (np.ones((6, 7)), "more weights (9) than rows"),
    ],
)
def test_dependent_columns_get_their_cause(more, cause):
    assert cause in lrcheck.fit(np.c_[np.arange(6.0), more], [0, 1, 0, 1, 1, 0]).message
