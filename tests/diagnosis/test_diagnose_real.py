"""What a diagnosis says of unscaled data, of where a run ends and of the ridge, held against plain loops."""

import logging
import re

import numpy as np
import pytest
import real_data
from simulation import run_to_its_stop, simulate
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import lrcheck
from lrcheck.datasets import iris, iris2, standardized

X, Y = iris(standardize=True)
REAL = real_data.load()


def words(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("name", "step", "rule"),
    [
        ("cards", 0.0101, {}),  # the rule fires where an oscillation dies
        ("tumours", 0.0309, {}),
        ("sepals", 0.324, {}),
        ("virginica", 1.93, {"stop": "gradient", "tol": 1e-3}),  # it fires just before one sets in
    ],
)
def test_a_stop_beside_an_oscillation_is_not_jumped_over(name, step, rule):
    x, y = REAL[name]
    found = lrcheck.diagnose(x, y, step, reduction="mean", **rule)
    run = run_to_its_stop(x, y, step, 20_000, reduction="mean", **rule)
    assert found.iterations == pytest.approx(run.stopped, rel=0.01)
    assert found.error == pytest.approx(real_data.relative_error(x, y, run.weights), rel=0.02)
    assert found.rises == pytest.approx(run.rises, rel=0.02)


def test_a_stop_that_rounding_decides_is_called_erratic():
    # An oscillation grows out of rounding here. Plain loops stop after 8,774 or 14,575 updates, by how they sum.
    assert lrcheck.diagnose(*REAL["virginica"], 1.77, reduction="mean").erratic
    assert not lrcheck.diagnose(*REAL["virginica"], 1.77, reduction="mean", max_iter=1000).erratic


def exam_scores():
    rng = np.random.default_rng(3)
    scores = rng.uniform(30, 100, (100, 2))
    return scores, 1.0 * (0.2 * scores.sum(1) - 25 + rng.logistic(size=100) > 0)


def test_steps_that_oscillate_for_long_are_searched():
    x, y = exam_scores()
    found = lrcheck.diagnose(x, y, reduction="mean")
    advised, rival, safe = lrcheck.sweep(
        x, y, [found.best_step, 0.95 * found.critical_step, 0.95 * found.safe_step], reduction="mean"
    )
    assert advised.iterations < safe.iterations / 2
    assert advised.error < safe.error / 2
    assert advised.iterations <= rival.iterations or advised.error <= rival.error


def test_the_plot_shows_slow_runs_as_settling():
    found = lrcheck.diagnose(*REAL["grades"])
    counts, late = found.plot().axes
    steps, updates = counts.lines[0].get_data()
    assert np.isfinite(updates[steps < found.critical_step]).all()
    steps, moves = late.lines[0].get_data()
    assert not moves[steps < found.critical_step].any()
    assert np.abs(moves[steps > 1.1 * found.critical_step]).min() > 0


def test_a_step_that_the_users_own_beats_is_not_advised():
    advised = lrcheck.diagnose(X, Y).best_step
    own = min(np.linspace(0.35, 0.37, 9).round(4), key=lambda step: simulate(X, Y, step, 600).stopped or np.inf)
    assert simulate(X, Y, own, 600).stopped < simulate(X, Y, advised, 600).stopped
    found = lrcheck.diagnose(X, Y, own, max_iter=50, stop_on_rise=True)
    assert found.best_step == own
    assert found.advice[0].message.startswith(f"Keep step {own:g}")


def condition_number(x, y, l2):
    p, design = lrcheck.fit(x, y, l2=l2).predict_proba(x)[:, 1], np.c_[np.ones(len(y)), x]
    return np.linalg.cond((design.T * p * (1 - p)) @ design + np.diag([0] + [l2] * x.shape[1]))


def test_a_ridge_does_not_pass_scale_off_as_correlation():
    x, y = load_breast_cancer(return_X_y=True)
    found = lrcheck.diagnose(x, y, l2=1).data["conditioning"]
    assert found["cause"] == "scale"
    assert found["number"] == pytest.approx(condition_number(x, y, 1), rel=1e-4)
    assert found["standardized"] == pytest.approx(condition_number(standardized(x), y, 1), rel=1e-4)


@pytest.mark.parametrize("own_ones", [False, True])
def test_a_column_of_years_is_an_offset(own_ones):
    rng = np.random.default_rng(0)
    x, y = np.c_[rng.integers(1990, 2020, 200), rng.normal(size=200)], rng.integers(0, 2, 200)
    found = lrcheck.diagnose(np.c_[x, np.ones(200)] if own_ones else x, y, intercept=not own_ones)
    assert (found.data["conditioning"]["cause"], found.data["conditioning"]["columns"]) == ("offset", ("x1",))


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_the_ridge_is_printed_as_it_goes_into_the_gradient(reduction):
    piece = next(piece for piece in lrcheck.diagnose(X, Y, reduction=reduction).advice if piece.change == "ridge")
    strength, divisor = re.search(r"adds (\S+) \* w (?:/ (\S+) )?to the", piece.message).groups("1")
    design, w = np.c_[np.ones(150), X], np.zeros(5)
    for _ in range(piece.iterations):
        gradient = design.T @ (1 / (1 + np.exp(-design @ w)) - Y) / (150 if reduction == "mean" else 1)
        w -= piece.step * (gradient + float(strength) * np.r_[0, w[1:]] / float(divisor))
    assert w == pytest.approx(lrcheck.fit(X, Y, l2=1).weights, abs=0.02)


def test_a_given_ridge_is_printed_too():
    text = words(lrcheck.diagnose(X, Y, 5, reduction="mean", l2=0.5))
    assert "l2=0.5 adds 0.5 * w / 150 to the mean gradient" in text
    assert "undivided, pass l2=75" in text
    assert "undivided, this step blows up" in text
    assert lrcheck.diagnose(X, Y, 5, reduction="mean", l2=75).verdict == "blows_up"


@pytest.mark.parametrize("options", [{"tol": 1e-8}, {"tol": 1e-4}, {"max_iter": 200}])
def test_rises_are_counted_until_the_run_ends(options):
    x, y = iris2(standardize=True)
    found = lrcheck.diagnose(x[:, :2], y, 0.1, reduction="mean", momentum=0.99, **options)
    run = simulate(x[:, :2], y, 0.1, 1000, reduction="mean", momentum=0.99, tol=options.get("tol", 1e-8))
    assert found.rises == np.count_nonzero(np.diff(run.losses[: options.get("max_iter", run.stopped) + 1]) > 0)


def test_a_chaotic_run_may_stop_by_chance():
    x, y = iris2(standardize=True)
    found = lrcheck.diagnose(x[:, :2], y, 0.35, tol=1e-10)
    assert (found.verdict, found.stop_verdict, found.erratic) == ("diverges", None, True)
    wait = int(re.search(r"once in ([\d,]+) updates", found.reason)[1].replace(",", ""))
    # A tolerance a hundred million times wider is met that many times as often.
    hits = np.abs(np.diff(simulate(x[:, :2], y, 0.35, 20_000).losses)) <= 1e-2 * len(y)
    assert hits.sum() > 20
    assert 1 / 3 < wait / (1e8 / hits.mean()) < 3


@pytest.mark.parametrize(
    ("x", "y", "step", "budget"),
    [(X, Y, 0.01, 100), (X, Y, 0.001, 20_001), (*REAL["grades"], 8.5e-4, 12_001), (*REAL["grades"], 8.5e-4, 12_002)],
)
def test_the_weights_and_loss_where_a_budget_ends(x, y, step, budget):
    found, run = lrcheck.diagnose(x, y, step, max_iter=budget), simulate(x, y, step, budget)
    best = lrcheck.fit(x, y)
    assert found.weights == pytest.approx(run.path[-1], rel=0.005, abs=1e-4)
    assert found.loss == pytest.approx(run.losses[-1], rel=1e-3)
    assert found.excess_loss == pytest.approx((run.losses[-1] - best.loss) / len(y), rel=0.01)
    assert found.optimum == pytest.approx(best.weights)
    first = found.reason.partition(". ")[0]
    assert "runs out of updates" in first
    assert "converges" not in first


def test_a_loop_with_only_a_budget_is_told_how_many_updates_it_needs():
    found = lrcheck.diagnose(X, Y, 0.1, max_iter=1000, tol=0)
    needed = int(re.search(r"within 1% in about ([\d,]+) updates", found.reason)[1].replace(",", ""))
    assert real_data.relative_error(X, Y, simulate(X, Y, 0.1, needed).path[-1]) == pytest.approx(0.01, rel=0.2)
    assert found.best_step == lrcheck.diagnose(X, Y, 0.1).best_step


@pytest.mark.parametrize("budget", [100_000, 100_001])
def test_a_budget_ends_on_the_right_side_of_a_cycle(budget):
    x, y = [[1], [1], [1], [10]], [1, 1, 0, 1]
    found = lrcheck.diagnose(x, y, 2.5, intercept=False, max_iter=budget)
    assert found.weights == pytest.approx(simulate(x, y, 2.5, 500 + budget % 2, intercept=False).path[-1])


def test_the_report_sets_the_run_beside_the_optimum_and_scikit_learn():
    lines = str(lrcheck.diagnose(X, Y, 0.01, max_iter=100)).splitlines()
    default = LogisticRegression(tol=1e-10).fit(X, Y)
    expected = {
        "step 0.01 ends at": simulate(X, Y, 0.01, 100).path[-1],
        "the optimum": lrcheck.fit(X, Y).weights,
        "sklearn's default": np.r_[default.intercept_, default.coef_[0]],
    }
    for label, weights in expected.items():
        _, *printed = next(line for line in lines if line.startswith(label)).removeprefix(label).split()
        assert [float(weight) for weight in printed] == pytest.approx(weights, rel=1e-3)


@pytest.mark.parametrize("steps", [[0.3], [0.01, 0.1, 0.2, 0.3]])
def test_a_nan_loss_comes_with_the_stable_formula(steps):
    assert "np.logaddexp(0, z) - y * z" in str(lrcheck.sweep(X, Y, steps))
    assert "logaddexp" not in str(lrcheck.diagnose(X, Y, 0.01, max_iter=100))


def test_progress_says_what_is_being_done(caplog):
    with caplog.at_level(logging.INFO, "lrcheck.progress"):
        assert lrcheck.diagnose(X, Y, 15, reduction="mean").advice
    assert caplog.messages[0].startswith("Predicting your run: simulating step 15, now at update")
    assert any(message.startswith("Looking for a better step") for message in caplog.messages)
