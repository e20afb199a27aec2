"""`watch` reads a run from its values, and leaves the run as it was."""

import json
import sys

import numpy as np
import pytest
import training_loops as loops
from sklearn.datasets import load_breast_cancer

import lrcheck

generator = np.random.default_rng(0)
X = generator.normal(size=(100, 2))
y = 1.0 * (X @ [1, -2] + 0.5 + generator.logistic(size=100) > 0)


def watched(train, X=X, y=y, **options):
    with lrcheck.watch() as runs:
        weights = train(X, y, **options)
    assert len(runs) == 1, runs
    return runs[0], weights


@pytest.mark.parametrize("data", [X, np.round(X)], ids=["distinct rows", "repeated rows"])
@pytest.mark.parametrize(
    ("train", "step", "name", "batches", "updates"),
    [
        (loops.plain, 0.005, "lr", None, 300),
        (loops.one_line, 0.004, None, None, 200),
        (loops.lists, 0.003, "rate", None, 40),
        (loops.columns, 0.002, "alpha", None, 150),
        (loops.named_columns, 0.002, "lr", None, 30),
        (loops.heavy_ball, 0.001, "lr", None, 120),
        (loops.from_a_plain_zero, 0.004, "lr", None, 50),
        (loops.one_row_of_many, 0.004, "lr", None, 50),
        (loops.creeping, 1e-8, "lr", None, 40),
        (loops.shuffled_batches, 0.025, "self.learning_rate", (16, "shuffle"), 210),
        (loops.slices_in_order, 0.01, "lr", (25, "in_order"), 120),
        (loops.accumulated, 0.03, "lr", (10, "shuffle"), 200),
        (loops.random_rows, 0.05, "lr", (1, "replace"), 2000),
        (loops.rows_of_a_table, 0.02, "lr", (1, "in_order"), 600),
    ],
)
def test_reads_the_run_and_changes_nothing(train, step, name, batches, updates, data):
    run, weights = watched(train, data)
    seen = run.observed
    assert (seen["rows"], seen["columns"], seen["intercept"], seen["l2"]) == (100, 2, True, 0)
    assert (seen["step_on_sum"], seen["step_variable"], seen["updates"]) == (pytest.approx(step), name, updates)
    assert (seen["batch_size"], seen["sampling"]) == (batches or (None, None))
    assert (run.verdict, run.stop_verdict) == ("hovers" if batches else "converges", "budget_exhausted")
    assert run.diagnosis is not None and not run.findings
    assert np.array_equal(weights, train(data, y)) and np.array_equal(weights, run.weights)


@pytest.mark.parametrize(("train", "lam"), [(loops.plain, 0.03), (loops.random_rows, 0.03), (loops.plain, 1e-9)])
def test_a_ridge_is_put_on_the_summed_loss(train, lam):
    run, _ = watched(train, lam=lam)
    spares_the_intercept = train is loops.plain
    assert run.observed["l2"] == pytest.approx(100 * lam)
    best = lrcheck.fit(X, y, l2=100 * lam, penalize_intercept=not spares_the_intercept)
    assert np.allclose(run.optimum, best.weights)


def test_a_ridge_that_overshoots_blows_up():
    with np.errstate(all="ignore"):
        assert watched(loops.plain, lr=60.0, lam=0.1, epochs=700)[0].verdict == "blows_up"


def test_l1_on_every_weight_is_measured_against_its_own_optimum():
    def lasso(X, y):
        A, w = loops.with_ones(X), np.zeros(3)
        for _ in range(400):
            w = w - 2 * (A.T @ (loops.sigmoid(A @ w) - y) / 100 + 0.01 * np.sign(w))

    run, _ = watched(lasso)
    assert (run.observed["l1"], run.verdict, run.diagnosis) == (1, "converges", None) and run.error < 1e-6


def test_advice_is_in_the_users_terms_and_works():
    run, _ = watched(loops.plain, lr=40.0, epochs=60)
    assert run.verdict == "diverges" and f"Use lr = {run.diagnosis.best_step:g}:" in str(run)
    assert watched(loops.plain, lr=run.diagnosis.best_step, epochs=60)[0].error < 0.01


def test_a_loose_tolerance_is_named_with_a_value_that_works():
    run, _ = watched(loops.until_flat)
    assert (run.stop_verdict, run.observed["ended_by"]) == ("premature", "own_rule")
    tighter = float(str(run).partition("Lower epsilon from 1e-05 to ")[2].partition(",")[0])
    assert 0.005 < watched(loops.until_flat, epsilon=tighter)[0].error <= 0.01


def test_newton_is_right():
    run, _ = watched(loops.newton)
    assert (run.observed["rule"], run.verdict, run.stop_verdict) == ("newton", "converges", "sound")
    run, _ = watched(loops.reweighted_least_squares)
    assert (run.observed["rule"], run.observed["l2"], run.verdict) == ("newton", 1, "converges")


@pytest.mark.parametrize("train", [loops.halved_late, loops.decaying_epochs, loops.signs_only])
def test_predicts_nothing_for_a_schedule_or_an_unknown_rule(train):
    run, weights = watched(train)
    losses = [np.logaddexp(0, (1 - 2 * y) * (w[0] + X @ w[1:])).mean() for w in (weights, lrcheck.fit(X, y).weights)]
    assert (run.verdict, run.diagnosis, run.findings) == ("undecided", None, ())
    assert run.excess_loss == pytest.approx(losses[0] - losses[1]) and "predicts nothing" in run.reason


@pytest.mark.parametrize(
    ("train", "code", "source"),
    [
        (loops.uphill, "sign", "w += 0.001"),
        (loops.squared_error, "other-loss", "factors ="),
        (loops.restarting, "ignored-budget", "# afresh"),
        (loops.over_the_columns, "rows-left-out", "len(A[0])"),
        (loops.flat_labels, "broadcasting", "# a column less a row"),
    ],
)
def test_wrong_updates_come_first(train, code, source):
    run, _ = watched(train)
    assert run.verdict is None and str(run).startswith(f"wrong [{code}]") and source in run.findings[0].source


@pytest.mark.parametrize("other", [loops.only_scores, loops.least_squares, loops.loss_surface])
@pytest.mark.parametrize("data", [X, np.round(X)], ids=["distinct rows", "repeated rows"])
def test_other_loops_are_no_runs(other, data):
    with lrcheck.watch() as runs:
        other(data, y)
    assert len(runs) == 0 and "No training run was seen" in str(runs) and not runs.notes


def test_missing_values_are_named():
    with lrcheck.watch() as runs:
        loops.plain(np.where(X > 2, np.nan, X), y)
    assert len(runs) == 0 and "X holds NaN" in runs.notes[0]


def test_a_run_in_one_fixed_order_is_predicted_exactly():
    run, _ = watched(loops.one_order)
    assert run.observed["sampling"] == "in_order"
    assert run.diagnosis.excess_band == pytest.approx((run.excess_loss, run.excess_loss))


def test_says_when_the_loss_is_only_a_batchs():
    assert "is one batch's alone" in str(watched(loops.shuffled_batches)[0])


def test_a_sweep_written_in_the_block_gives_one_table_and_one_plot():
    A = loops.with_ones(X)
    with lrcheck.watch() as runs:
        for rate in (0.001, 0.03, 0.5):
            w = np.zeros(3)
            for _ in range(150):
                w -= rate * A.T @ (loops.sigmoid(A @ w) - y)
    assert [(run.verdict, run.observed["updates"]) for run in runs] == [("converges", 150)] * 2 + [("diverges", 150)]
    assert np.array_equal(runs[2].weights, w) and str(runs).count("how it ends") == 1
    labels = runs.plot().axes[0].get_legend_handles_labels()[1]
    assert labels[:3] == ["1 (0.001): ran out of updates", "2 (0.03): at the optimum", "3 (0.5): diverges"]
    assert len(json.loads(runs.to_json())["runs"]) == 3


def test_a_warm_start_under_another_ridge_is_another_run():
    def path(A):
        w = np.zeros(3)
        for strength in (8, 2):
            for _ in range(30):
                w = w - 0.01 * (A.T @ (loops.sigmoid(A @ w) - y) + strength * w)

    with lrcheck.watch() as runs:
        path(loops.with_ones(X))
    assert [run.observed["l2"] for run in runs] == [8, 2] and runs[1].observed["start"] == runs[0].weights.tolist()


def test_far_more_columns_than_rows():
    run, _ = watched(loops.plain, np.random.default_rng(1).normal(size=(8, 40)), y[:8], epochs=20)
    assert (run.observed["rows"], run.observed["columns"], run.verdict) == (8, 40, "no_optimum")


def test_a_long_run_is_not_traced_and_everything_is_put_back(tmp_path):
    def train(A, notes):
        w, tracers = np.zeros(3), []
        for _ in range(1000):
            w -= 0.01 * A.T @ (loops.sigmoid(A @ w) - y)
            tracers.append(sys.gettrace())
        notes.write("still open")
        return sum(tracer is not outer for tracer in tracers)

    outer, code = sys.gettrace(), train.__code__
    with open(tmp_path / "notes", "w") as notes, lrcheck.watch() as runs:
        traced = train(loops.with_ones(X), notes)
    assert traced <= 21 and runs[0].observed["updates"] == 1000
    assert train.__code__ is code and sys.gettrace() is outer


def test_an_error_leaves_the_block_and_the_run_is_kept():
    def train(A):
        w = np.zeros(3)
        for count in range(1000):
            w -= 0.001 * A.T @ (loops.sigmoid(A @ w) - y)
            if count == 49:
                raise KeyError(count)

    with pytest.raises(KeyError), lrcheck.watch() as runs:
        train(loops.with_ones(X))
    assert (runs[0].observed["updates"], runs[0].observed["ended_by"], runs[0].stop_verdict) == (50, "cut_short", None)


def test_runs_are_read_after_the_block():
    with lrcheck.watch() as runs, pytest.raises(lrcheck.InputError, match="after the `with` block"):
        runs[0]


def test_a_schedule_is_read_though_the_first_update_moves_nothing():
    def train(X, y):
        w = np.ones(X.shape[1])
        for i in range(len(y)):
            alpha = 0.04 / (1 + i)
            w = w + alpha * (y[i] - loops.sigmoid(X[i] @ w)) * X[i]
        return w

    run, _ = watched(train, np.vstack([[50, 50], X]), np.r_[1, y])
    assert (run.observed["step_on_sum"], run.observed["step_varies"]) == (0.04, True)


def test_hard_predictions_are_named_where_the_probabilities_saturate():
    table, labels = load_breast_cancer(return_X_y=True)
    rows = np.random.default_rng(1).permutation(len(labels))[:455]

    def train(X, y):
        w, b = np.zeros(X.shape[1]), 0.0
        for _ in range(100):
            z = X @ w + b
            error = (loops.expit(z) > 0.5) - y
            w, b = w - 0.001 * X.T @ error / len(y), b - 0.001 * error.mean()

    run, _ = watched(train, table[rows], labels[rows])
    assert (run.observed["rows"], run.observed["batch_size"]) == (455, None)
    assert [finding.code for finding in run.findings] == ["wrong-link"]
