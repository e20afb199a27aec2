"""Verdicts, counts and advice, held against plain simulation."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from iris_figures import IRIS_COUNTS
from randomness import generators
from simulation import audit, random_setup, simulate

import lrcheck
from lrcheck import strategies
from lrcheck.datasets import iris, standardized

pytestmark = pytest.mark.filterwarnings("ignore::lrcheck.ConvergenceWarning")
X, Y = iris(standardize=True)


def assert_audit_passes(X, y, step, most, **options):
    """No wrong claim, and no giving up on a run that is tame."""
    if audit(X, y, step, most, **options) == "undecided":
        losses = simulate(X, y, step, most, **options).losses
        assert np.count_nonzero(np.diff(losses) > 0) > 50, "undecided on a run that hardly oscillates"


@given(generators())
def test_verdicts_and_counts_match_simulation(rng):
    X, y, step, options = random_setup(rng)
    assert_audit_passes(X, y, step, most=15_000, **options)


@given(strategies.problems(), st.sampled_from([0.02, 0.5, 0.97, 1.04, 3]))
def test_verdicts_on_every_kind_of_problem(data, share):
    found = lrcheck.diagnose(data.X, data.y, sample_weight=data.sample_weight)
    step = share * min(found.critical_step or np.inf, 100 * found.safe_step)
    assert_audit_passes(data.X, data.y, step, most=8000, sample_weight=data.sample_weight)


def test_most_random_runs_are_confirmed():
    setups = [random_setup(np.random.default_rng(seed)) for seed in range(12)]
    results = [audit(X, y, step, most=8000, **options) for X, y, step, options in setups]
    assert "undecided" not in results
    assert results.count("confirmed") >= 9


def test_a_stop_by_chance_on_the_way_into_a_cycle():
    X, y, step, options = random_setup(np.random.default_rng((28, 28, 93)))
    assert audit(X, y, step, **options) == "confirmed"


def test_an_ending_that_rounding_decides_is_undecided():
    X, y, step, options = random_setup(np.random.default_rng(1921))
    found = lrcheck.sweep(X, y, step * (1 + 1e-15 * np.arange(4)), **options)
    assert [each.verdict for each in found] == ["undecided"] * 4


def test_data_without_any_curvature():
    assert "converges" in str(lrcheck.diagnose(np.zeros((4, 1)), [0, 1, 0, 1], 0.1, intercept=False))


def test_iris_thresholds():
    found = lrcheck.diagnose(X, Y)
    assert (found.safe_step, found.critical_step) == pytest.approx((0.0182742, 0.486572), rel=3e-6)
    assert lrcheck.diagnose(X, Y, reduction="mean").critical_step == pytest.approx(150 * found.critical_step)
    assert lrcheck.diagnose(X, Y, momentum=0.5).critical_step == pytest.approx(1.5 * found.critical_step)
    assert lrcheck.diagnose(X, Y, momentum=0.5, nesterov=True).critical_step == pytest.approx(
        0.75 * found.critical_step
    )


def test_the_classroom_puzzle():
    raw, y = iris()
    assert lrcheck.diagnose(raw[:, :2], y).critical_step == pytest.approx(0.0022428, abs=5e-8)
    assert lrcheck.fit(raw[:, :2], y, reduction="mean").loss == pytest.approx(0.38633, abs=5e-6)


def test_iris_counts():
    for found, count in zip(lrcheck.sweep(X, Y, IRIS_COUNTS, stop_on_rise=True), IRIS_COUNTS.values()):
        assert found.iterations == pytest.approx(count - 1, rel=0.003)
        assert found.stop_verdict == ("false_alarm" if count == 2 else "premature")


def test_the_harmless_rise_takes_three_sentences():
    first, second, third = lrcheck.diagnose(X, Y, 0.1, stop_on_rise=True).reason.split(". ")
    assert "harmless first rise" in first
    assert "well below the critical step 0.4866" in second
    assert "about 4,378 updates" in third


def test_a_run_of_a_hundred_million_updates():
    # At such small steps descent follows the gradient flow, so the count is inversely proportional to the step.
    real = lrcheck.fit(X, Y, "gd", step=0.01, tol=1e-7).iterations
    assert lrcheck.diagnose(X, Y, 1e-5, stop="gradient", tol=1e-7).iterations == pytest.approx(1000 * real, rel=0.005)
    assert 1000 * real > 1e8


ONE_FAR_ROW = [1, 1, 1, 1, 1, 1, 20], [1, 1, 1, 1, 0, 0, 1], False, 1.49958


@pytest.mark.parametrize(
    ("x", "y", "intercept", "critical", "step", "verdict"),
    [
        ([1, 1, 1, 10], [1, 1, 0, 1], False, 2.66852, 2.5, "cycles"),
        (*ONE_FAR_ROW, 1.40, "converges"),
        (*ONE_FAR_ROW, 1.41, "cycles"),
        (*ONE_FAR_ROW, 1.45, "converges"),
        ([20, -2, 1, -1, -1, 1], [1, 0, 0, 0, 1, 1], True, 1.10647, 1.08, "cycles"),
        ([[2, -1], [-1, 2], [1, 0], [0, 1], [-1, 0], [0, -1]], [1] * 6, False, 9 / 11, 18 / 11, "converges"),
        ([1, -1], [1, 1], False, 4, 1e6, "converges"),
    ],
)
def test_cases_that_random_search_rarely_finds(x, y, intercept, critical, step, verdict):
    x = np.reshape(x, (len(y), -1))
    found = lrcheck.diagnose(x, y, step, intercept=intercept)
    assert found.critical_step == pytest.approx(critical, rel=5e-6)
    assert found.verdict == verdict
    run = simulate(x, y, step, 500, intercept=intercept)
    assert found.iterations == run.stopped
    if step == 2.5:
        assert found.period == 2
        assert sorted(run.path[-2:, 0]) == pytest.approx([0.359337, 1.611965], abs=1e-6)
    if step > critical:
        assert lrcheck.diagnose(x, y, step, intercept=intercept, start=[0.1, 0.0][: x.shape[1]]).verdict == "diverges"


@pytest.mark.parametrize(
    ("options", "verdict", "stop_verdict"),
    [
        ({"step": 0.1, "stop": "gradient"}, "converges", "sound"),
        ({"step": 0.49}, "diverges", "false_convergence"),
        ({"step": 0.01, "max_iter": 100}, "converges", "budget_exhausted"),
        ({"step": 5, "stop": "gradient"}, "diverges", "budget_exhausted"),
        ({"step": 0.6, "stop_on_rise": True}, "diverges", "sound"),
        ({"step": 1, "l2": 2.5}, "blows_up", "budget_exhausted"),
    ],
)
def test_stop_verdicts(options, verdict, stop_verdict):
    found = lrcheck.diagnose(X, Y, **options)
    assert (found.verdict, found.stop_verdict) == (verdict, stop_verdict)
    assert (found.iterations is None) == (stop_verdict == "budget_exhausted")
    assert len(str(found).splitlines()) <= 24


def test_periods_and_chaos():
    x, y = [[1], [1], [1], [10]], [1, 1, 0, 1]
    for found in lrcheck.sweep(x, y, [3, 4, 5, 6, 7, 9], intercept=False):
        tail = simulate(x, y, found.step, 3000, intercept=False).path[-200:, 0]
        period = next((k for k in range(1, 65) if np.allclose(tail[k:], tail[:-k], atol=1e-6)), None)
        assert found.period == period
        assert ("chaotically" in found.reason) == (period is None)


def test_the_other_reduction_is_mentioned():
    assert lrcheck.diagnose(X, Y, 1.0).other_reduction_verdict == "converges"
    assert "(reduction=sum), this step diverges" in " ".join(str(lrcheck.diagnose(X, Y, 1.0, reduction="mean")).split())


@pytest.mark.parametrize("step", [0.3, 0.1, 0.01])
def test_when_the_textbook_loss_turns_nan(step):
    x = X if step > 0.2 else np.vstack([X, [0, 0, 4, 4]])
    y = np.r_[Y, 1][: len(x)]
    p = 1 / (1 + np.exp(-simulate(x, y, step, 4000).path @ np.c_[np.ones(len(y)), x].T))
    with np.errstate(all="ignore"):
        nans = np.isnan((y * np.log(p) + (1 - y) * np.log(1 - p)).sum(1))
    assert nans.any()
    assert lrcheck.diagnose(x, y, step).nan_update == pytest.approx(nans.argmax(), rel=0.02)


@pytest.mark.parametrize("cause", ["scale", "offset", "correlation"])
def test_ill_conditioning_is_traced_to_its_columns(cause):
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc")), rng.integers(0, 2, 200)
    frame["b"] = {"scale": frame.b * 1e3, "offset": frame.b / 100 + 1, "correlation": frame.c + frame.b / 100}[cause]
    found = lrcheck.diagnose(frame, y).data["conditioning"]
    assert found["cause"] == cause
    assert "b" in found["columns"]
    p, design = lrcheck.fit(frame, y).predict_proba(frame)[:, 1], np.c_[np.ones(200), frame]
    assert found["number"] == pytest.approx(np.linalg.cond((design.T * p * (1 - p)) @ design), rel=1e-5)


@given(strategies.quasi_separated())
def test_quasi_separated_data_keep_the_threshold_of_their_overlap(data):
    found, overlap = lrcheck.diagnose(data.X, data.y), data.X[:, -1] == 0
    assert found.verdict == "no_optimum"
    assert found.critical_step == pytest.approx(lrcheck.diagnose(data.X[overlap], data.y[overlap]).critical_step)


RAW_SEPALS, SETOSA = iris()[0][:, :2], np.arange(150) < 50


@pytest.mark.parametrize(
    ("x", "y", "options", "changes"),
    [
        (X, Y, {}, "step ridge newton"),
        (RAW_SEPALS, Y, {"reduction": "mean"}, "step standardize newton"),
        (RAW_SEPALS, Y, {"momentum": 0.9, "stop": "gradient", "l2": 0.1}, "step standardize newton"),
        (X, SETOSA, {}, "ridge"),
    ],
)
def test_each_piece_of_advice_holds_in_a_real_run(x, y, options, changes):
    advice = lrcheck.diagnose(x, y, **options).advice
    assert [piece.change for piece in advice] == changes.split()
    for piece in advice:
        if piece.change == "newton":
            assert lrcheck.fit(x, y, l2=options.get("l2", 0)).iterations == piece.iterations
            continue
        changed = options | ({"l2": 1.0} if piece.change == "ridge" else {})
        run = simulate(
            standardized(x) if piece.change == "standardize" else x, y, piece.step, 2 * piece.iterations, **changed
        )
        assert run.stopped == pytest.approx(piece.iterations, rel=0.02)


def test_the_best_step_beats_its_neighbours():
    found = lrcheck.diagnose(X, Y)
    counts = [simulate(X, Y, step, 3000).stopped for step in (found.best_step, 0.2, 0.3, 0.45, 0.48)]
    assert counts[0] == min(counts)


def test_results_do_not_follow_later_changes_to_the_data():
    x = X.copy()
    found = lrcheck.diagnose(x, Y, 0.1)
    x[:] = 0
    assert json.loads(found.to_json()) == lrcheck.diagnose(X, Y, 0.1).to_dict()


@pytest.mark.parametrize("y", [Y, SETOSA])
def test_pictures(y, tmp_path):
    figure = lrcheck.sweep(X[::3], y[::3], [0.1, 5], l2=0.1 * (y is Y)).plot(tmp_path / "steps.png")
    assert all(axes.get_ylabel() for axes in figure.axes)
    assert figure._repr_png_()[:24] == (tmp_path / "steps.png").read_bytes()[:24]  # a PNG of the same size
    legend = lrcheck.compare(X, y, ["newton", "bfgs", "sklearn"]).plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["newton", "bfgs", "sklearn", "where it stops"]
