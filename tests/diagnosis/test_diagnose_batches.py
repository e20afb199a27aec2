"""Descent on mini-batches, and on separated data, against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import batch_excesses, simulate

import lrcheck
from lrcheck.diagnosis import noise


def overlapping(seed, rows=60, columns=2):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    y = 1.0 * (X @ generator.uniform(-1, 1, columns) + generator.logistic(size=rows) > 0)
    twins = columns + 1  # rows with both labels, so that an optimum exists
    return np.vstack([X, X[:twins]]), np.r_[y, 1 - y[:twins]]


X, y = overlapping(0)


def assert_near(predicted, excesses):
    assert 1 / 1.5 < predicted / np.median(excesses) < 1.5


@given(
    data=st.builds(overlapping, st.integers(0, 10**6), st.integers(20, 80), st.integers(1, 4)),
    mean_step=st.floats(0.02, 2),
    updates=st.integers(20, 400),
    batch_size=st.integers(1, 16),
    sampling=st.sampled_from(["shuffle", "replace", "in_order"]),
    reduction=st.sampled_from(["sum", "mean"]),
    l2=st.sampled_from([0.0, 2.0]),
)
def test_the_median_is_that_of_plain_loops(data, mean_step, updates, batch_size, reduction, **options):
    step = mean_step / (batch_size if reduction == "sum" else 1)
    options |= {"batch_size": batch_size, "reduction": reduction}
    found = lrcheck.diagnose(*data, step, max_iter=updates, **options)
    assert found.verdict == ("hovers" if step < found.critical_step else "diverges")
    assert_near(found.excess_loss, batch_excesses(*data, step, updates, **options))


@pytest.mark.parametrize("sampling", ["shuffle", "replace", "in_order"])
def test_without_a_budget_it_gives_the_level_and_when_it_is_reached(sampling):
    found = lrcheck.diagnose(X, y, 0.02, batch_size=9, sampling=sampling)
    late = batch_excesses(X, y, 0.02, 7 * 150, 9, sampling)
    assert_near(found.excess_loss, late)
    assert np.allclose(found.excess_band, np.quantile(late, [0.1, 0.9]), rtol=0.5)
    soon, then = (np.median(batch_excesses(X, y, 0.02, found.arrival // k // 7 * 7, 9, sampling)) for k in (2, 1))
    assert then < 5 * found.excess_loss < soon


@pytest.mark.parametrize("sampling", ["shuffle", "replace"])
def test_a_run_too_long_to_simulate_is_picked_up_near_its_end(sampling, monkeypatch):
    monkeypatch.setattr(noise, "MOST_CELLS", 5e5)  # some twenty updates
    found = lrcheck.diagnose(X, y, 0.01, batch_size=9, sampling=sampling, max_iter=1400)
    assert_near(found.excess_loss, batch_excesses(X, y, 0.01, 1400, 9, sampling))


def test_each_remedy_has_its_number():
    found = lrcheck.diagnose(X, y, 0.1, batch_size=3, sampling="replace")
    advice = {piece.change: piece for piece in found.advice}
    assert list(advice) == ["step", "batch_size", "decay", "average", "newton"]
    for change, size in [("step", 3), ("batch_size", 12)]:
        promised = float(advice[change].message.partition("hovers ")[2].split()[0])
        assert_near(promised, batch_excesses(X, y, advice[change].step, 600, size, "replace"))
    assert "If your curve shows the loss of each batch" in " ".join(str(found).split())
    assert "four simulated runs in five" in found.plot().axes[0].get_legend_handles_labels()[1]


def test_a_batch_of_every_row_is_full_batch_descent():
    assert lrcheck.diagnose(X, y, 0.01, batch_size=len(y)).verdict == "converges"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"batch_size": 0}, "batch_size"), ({"batch_size": 4, "sampling": "random"}, "in_order"),
     ({"batch_size": 4, "stop_on_rise": True}, "rises all the time"),
     ({"batch_size": 4, "multiclass": True}, "two classes")],
)  # fmt: skip
def test_bad_options(options, message):
    with pytest.raises(lrcheck.InputError, match=message):
        lrcheck.diagnose(X, y, 0.1, **options)


@pytest.mark.parametrize(("step", "phrase"), [(1e-5, "is not too large"), (0.01, "is also too large")])
def test_on_separated_data_it_judges_the_step_and_the_predictions(step, phrase):
    raw, labels = 50 + 10 * X, 1.0 * (X[:, 0] > 0.5)
    found, plain = lrcheck.diagnose(raw, labels, step, max_iter=40, tol=0), simulate(raw, labels, step, 40)
    wrong = np.count_nonzero((plain.path[-1][0] + raw @ plain.path[-1][1:] > 0) != labels)
    assert found.verdict == "no_optimum" and phrase in found.reason and f" {wrong} of 63 rows wrong" in found.reason
    assert f"from 0.693 to {plain.losses[-1] / 63:.3g}" in found.reason
    if "also" in phrase:
        calmer = simulate(raw, labels, found.best_step, 40).losses[-1] / 63
        assert f"a mean loss of {calmer:.3g}" in found.advice[0].message


def test_separated_softmax_counts_the_rows_that_it_gets_wrong():
    flowers, species = lrcheck.datasets.iris_table()
    found = lrcheck.diagnose(flowers, species, 0.0005, multiclass=True, max_iter=100, tol=0)
    chosen = (found.weights[:, 0] + np.asarray(flowers) @ found.weights[:, 1:].T).argmax(1)
    assert f"gets {np.count_nonzero(np.unique(species)[chosen] != species)} of 150 rows wrong" in found.reason


@pytest.mark.parametrize(("updates", "opening"), [(5, "ends before it hovers."), (5000, "hovers.")])
def test_the_first_sentence_says_whether_the_run_gets_there(updates, opening):
    found = lrcheck.diagnose(X, y, 0.2, reduction="mean", batch_size=8, max_iter=updates)
    assert found.reason.startswith(f"Step 0.2 {opening}")
