"""The default fit is right to 1e-6 on every hard kind of data, or says why there is no answer."""

import tracemalloc

import exact
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from randomness import generators, grid

import lrcheck
from lrcheck import strategies
from lrcheck.strategies import Data

pytestmark = pytest.mark.filterwarnings("ignore::lrcheck.ConvergenceWarning")


def other_units(data, rng):
    return Data(data.X * 10.0 ** rng.integers(-12, 17, data.X.shape[1]), data.y)


def huge_means(data, rng):
    return Data(data.X * 0.37 + 10.0 ** rng.integers(0, 11, data.X.shape[1]), data.y)


def year_and_square(data, rng):
    years = np.r_[2000 + np.round(4 * data.X[:, 0]), [1990, 1995, 2010] * 2]
    others = np.vstack([data.X[:, 1:], np.tile(grid(rng, 3, data.X.shape[1] - 1), (2, 1))])
    return Data(np.c_[years, years**2, others], np.r_[data.y, 0, 0, 0, 1, 1, 1])


def near_copies(data, rng):
    X = data.X[:, :1] * 1.1 + data.X * 10.0 ** -rng.integers(5, 10)
    return Data(np.c_[data.X[:, 0] * 1.1, X[:, 1:]], data.y)


def single_precision(data, rng):
    return Data((data.X * 0.1 + 3).astype(np.float32), data.y)


def integers(data, rng):
    return Data((data.X * 2).astype(np.int64) * 10**9 + 2**40, data.y.astype(int))


def far_outliers(data, rng):
    far = grid(rng, 2, data.X.shape[1]) * 10.0 ** rng.integers(2, 13, (2, 1))
    return Data(np.vstack([data.X, far]), np.r_[data.y, rng.integers(0, 2, 2)])


def slight_overlap(data, rng):
    x, gap = np.r_[-9:0, 1:10] * rng.choice([0.3, 1, 7]), 10.0 ** -rng.integers(2, 11)
    return Data(np.r_[x, gap, -gap][:, None] + rng.integers(-5, 5), np.r_[x > 0, 0, 1])


def high_leverage(data, rng):
    far = rng.choice([-100, -50, -10, -2, 0, 50, 100], (4, data.X.shape[1]))
    return Data(np.vstack([data.X, far]), np.r_[data.y, rng.integers(0, 2, 4)])


def uneven_weights(data, rng):
    X = np.vstack([data.X, np.full(data.X.shape[1], 1e9)])
    return Data(X, np.r_[data.y, 1], np.r_[10.0 ** rng.uniform(-5, 5, len(data.y)), 0] * 10.0 ** rng.integers(-9, 9))


KINDS = [other_units, huge_means, year_and_square, near_copies, single_precision, integers, far_outliers,
         slight_overlap, high_leverage, uneven_weights]  # fmt: skip


def assert_exact(data):
    fit = lrcheck.fit(data.X, data.y, sample_weight=data.sample_weight)
    assert fit.converged, fit.message
    truth = exact.optimum(data.X, data.y, fit.weights, data.sample_weight)
    # A weight that is zero by symmetry has no relative error, so rounding sets a floor: the
    # machine epsilon times the condition number of 1e5 up to which columns are used as they are.
    unit = 1 if data.sample_weight is None else np.mean(data.sample_weight) ** 0.5
    assert (np.abs(fit.weights - truth) <= 1e-6 * np.abs(truth) + 1e-10 * unit * fit.standard_errors).all()


@pytest.mark.parametrize("kind", KINDS)
@given(strategies.well_posed(max_rows=24, max_features=3), generators())
def test_hard_kinds_match_80_digits(kind, data, rng):
    assert_exact(kind(data, rng))


def test_rows_on_which_full_newton_steps_overshoot():
    X = np.array([[-2, 50], [0, 0], [0, 0], [50, -50], [0, -3], [-2, -100], [100, -10]])
    assert_exact(Data(X, np.array([1, 0, 0, 0, 1, 0, 0])))


def test_an_outlier_whose_last_step_rounds_away():
    x = [0, 0.5, 0.5, 1.5, 1, -1, -1, 0.5, -0.5, 0.5, -0.5, 1.5, -2, 1, 1.5, 0.5, 0, 1, -2e11, -1e11]
    other = [0, 1.5, 0.5, 1, -2.5, 0, -1, 1.5, -1.5, 0.5, -1.5, 0.5, -0.5, 0.5, 0.5, 1.5, -1.5, -2, 2e11, -5e10]
    assert_exact(Data(np.c_[x, other], np.isin(np.arange(20), [1, 3, 9, 13, 14, 18, 19])))


@given(strategies.solvable())
def test_solvable_problems_match_80_digits(data):
    assert_exact(data)


def moved(X, rng):
    return (X + rng.choice([0, 0, 1000], X.shape[1])) * 2.0 ** rng.integers(-40, 50, X.shape[1])


@given(strategies.separated(), generators())
def test_the_named_columns_separate(data, rng):
    from scipy.optimize import linprog

    fit = lrcheck.fit(moved(data.X, rng), data.y)
    assert fit.status == "separated"
    assert "completely" in fit.message
    bounds = [{"+": (0, None), "-": (None, 0), None: (0, 0)}[fit.infinite.get(name)] for name in fit.features]
    Z = np.c_[np.ones(len(data.y)), data.X] * (2 * data.y - 1)[:, None]
    assert linprog(np.zeros(Z.shape[1]), -Z, -np.ones(len(Z)), bounds=[(None, None), *bounds]).success


@given(strategies.quasi_separated(), generators())
def test_quasi_separation_names_the_column_and_sign(data, rng):
    fit = lrcheck.fit(moved(data.X, rng), data.y)
    assert fit.status == "separated"
    infinite = {name: sign for name, sign in fit.infinite.items() if name != "intercept"}
    assert infinite == {fit.features[-1]: "+" if data.y[-1] else "-"}


@given(strategies.quasi_separated(), generators())
def test_quasi_separation_along_a_slanted_plane(data, rng):
    mixing = np.linalg.qr(rng.normal(size=(data.X.shape[1],) * 2))[0]
    assert lrcheck.fit(data.X @ mixing, data.y).status == "separated"


@given(strategies.rank_deficient(), generators())
def test_dependent_columns_are_named(data, rng):
    fit = lrcheck.fit(data.X * 10.0 ** rng.integers(-12, 17, data.X.shape[1]), data.y)
    shares = np.linalg.lstsq(np.c_[np.ones(len(data.y)), data.X[:, :-1]], data.X[:, -1])[0]
    names = np.array(["intercept", *fit.features])
    assert fit.status == "rank_deficient"
    assert fit.dependent == (*names[:-1][np.abs(shares) > 1e-6], names[-1])
    assert fit.loss == pytest.approx(lrcheck.fit(data.X[:, :-1], data.y).loss)


@given(strategies.problems(), st.sampled_from([1e-6, 1.0, 1e4]), st.booleans())
def test_a_ridge_always_gives_an_optimum(data, l2, penalize_intercept):
    fit = lrcheck.fit(data.X, data.y, l2=l2, penalize_intercept=penalize_intercept)
    assert fit.converged
    X = np.c_[np.ones(len(data.y)), data.X]
    errors = fit.predict_proba(data.X)[:, 1] - data.y
    pull = l2 * fit.weights * np.r_[penalize_intercept, np.ones(len(fit.coef))]
    assert (np.abs(errors @ X + pull) <= 1e-7 * np.abs(X).sum(0) + 1e-7 * np.abs(pull)).all()


@pytest.mark.parametrize(("label", "sign"), [(0, "-"), (1, "+")])
@pytest.mark.parametrize("l2", [0, 1])
def test_one_class(label, sign, l2):
    fit = lrcheck.fit([[1.0], [2.0], [4.0]], [label] * 3, l2=l2)
    assert (fit.status, fit.infinite) == ("separated", {"intercept": sign})
    assert "one class" in fit.message


@pytest.mark.parametrize("columns", [30, 700])
def test_more_columns_than_rows(columns):
    X, y = np.random.default_rng(0).normal(size=(10, columns)), np.arange(10) % 2
    assert lrcheck.fit(X, y).status == "separated"
    assert lrcheck.fit(X, y, l2=1).converged
    tied = lrcheck.fit(np.vstack([X, X]), np.r_[y, 1 - y])
    assert tied.status == "rank_deficient"
    assert "more weights" in tied.message


def large_problem(kind, rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    if kind == "rare category":
        X[:, 0] = 0
        X[:6, 0] = 1
    if kind == "heavy tails":
        X = rng.standard_cauchy(X.shape)
    logits = X @ rng.normal(size=columns) * (12 if kind == "sharp" else 1) / columns**0.5
    y = 1.0 * (logits + rng.logistic(size=rows) > (5 if kind == "rare events" else 0))
    y[:6] = [0, 1] * 3
    if kind == "correlated":
        X = X[:, :1] + X * 1e-3 + 50
    order = np.argsort(y) if kind == "sorted" else rng.permutation(rows)
    return X[order], y[order], 10.0 ** rng.uniform(-3, 3, rows) if kind == "weighted" else None


LARGE_KINDS = ["plain", "rare category", "heavy tails", "sharp", "rare events", "correlated", "sorted", "weighted"]


@given(st.sampled_from(LARGE_KINDS), st.sampled_from([(30_000, 3), (8000, 12), (4000, 110)]), generators())
def test_shortcuts_for_large_data_lose_no_accuracy(kind, shape, rng):
    X, y, weights = large_problem(kind, rng, *shape)
    if kind in ("sharp", "rare events", "weighted") and shape[1] > 100:
        X = X[:, :100] if kind == "weighted" else X[:, :40]
    fit = lrcheck.fit(X, y, sample_weight=weights)
    assert fit.converged
    # One exact Newton step, on centred columns, measures what is left of the error.
    centred = np.c_[np.ones(len(y)), X - np.median(X, axis=0)]
    p, weights = fit.predict_proba(X)[:, 1], 1 if weights is None else weights
    step = np.linalg.solve((centred.T * weights * p * (1 - p)) @ centred, centred.T @ (weights * (y - p)))
    step[0] -= np.median(X, axis=0) @ step[1:]
    assert (np.abs(step) <= 1e-6 * np.abs(fit.weights) + 1e-9 * fit.standard_errors).all()


@pytest.mark.parametrize("complete", [True, False])
def test_large_separated_data(complete):
    X, y, _ = large_problem("plain", np.random.default_rng(1), 30_000, 8)
    X[:, 3] = X[:, 3] if complete else (y == 0) & (X[:, 3] > 3)
    fit = lrcheck.fit(X, X[:, 3] < 0.5 if complete else y)
    assert fit.infinite == ({"intercept": "+", "x4": "-"} if complete else {"x4": "-"})


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_memory_mapped_matrix_is_streamed(tmp_path):
    X, y, _ = large_problem("plain", np.random.default_rng(2), 400_000, 20)
    np.save(tmp_path / "X.npy", X)
    fit, peak = peak_bytes(lambda: lrcheck.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y))
    assert fit.converged
    assert peak < X.nbytes / 4


def test_verifying_a_wide_fit_needs_no_square_matrix():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(60, 4000)), rng.integers(0, 2, 60)
    lrcheck.fit(X[:, :3], y, "lbfgs")
    fit, peak = peak_bytes(lambda: lrcheck.fit(X, y, "lbfgs", l2=1))
    assert fit.converged
    assert peak < 8 * 4000**2 / 10
    assert lrcheck.fit(X, y, "lbfgs", l2=1, max_iter=2).status == "max_iter"


def test_wide_data_without_a_ridge():
    X, y, _ = large_problem("plain", np.random.default_rng(4), 5000, 510)
    assert lrcheck.fit(X, y).converged
    X[:, 9] = X[:, 2] - X[:, 5]
    assert lrcheck.fit(X, y).dependent == ("x3", "x6", "x10")


@pytest.mark.parametrize(("baseline_is_pure", "first_level"), [(False, 1), (True, 1), (False, 0)])
def test_levels_with_one_label_among_many(baseline_is_pure, first_level):
    rng = np.random.default_rng(5)
    level, x = np.arange(1100) % 110, rng.normal(size=1100)
    y = 1.0 * (x + rng.logistic(size=1100) > 0)
    y[:110], y[110:220] = 0, 1
    pure = np.isin(level, [7, 30, *[0] * baseline_is_pure])
    y[pure] = level[pure] == 30
    X = np.c_[level[:, None] == np.arange(first_level, 110), x]
    fit = lrcheck.fit(X, y)
    assert fit.status == "separated"
    assert f"({pure.sum()} rows can be predicted perfectly)" in fit.message
    if not baseline_is_pure:
        assert fit.infinite == {f"x{8 - first_level}": "-", f"x{31 - first_level}": "+"}
    others = lrcheck.fit(np.c_[level[:, None] == np.unique(level[~pure])[1:], x][~pure], y[~pure])
    assert (fit.coef[-1], fit.loss) == pytest.approx((others.coef[-1], others.loss), rel=1e-6)
