"""Threads share the passes over large data, and leave no trace in the answer or in the caller's settings."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lrcheck
from lrcheck.bench import answers, problems
from lrcheck.model import threads

X, y = problems.make(200_000, 4, "heavy+indicators")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("options", [{}, {"l1": 30}, {"multiclass": True}])
def test_no_number_of_threads_changes_a_bit(options):
    fits = []
    for count in (1, 3):
        with threadpool_limits(count):
            fits.append(lrcheck.fit(X, y, **options))
    assert fits[0].converged
    assert fits[0].weights.tobytes() == fits[1].weights.tobytes()
    assert fits[0].history.tobytes() == fits[1].history.tobytes()


def test_parallel_callers_get_that_answer_and_their_settings_back():
    alone = lrcheck.fit(X, y).weights
    with threadpool_limits(2), ThreadPoolExecutor(3) as callers:
        before = blas_threads()
        together = list(callers.map(lambda _: lrcheck.fit(X, y).weights, range(6)))
        assert blas_threads() == before
    assert all(np.array_equal(weights, alone) for weights in together)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("lrcheck")]


def test_a_caller_who_allows_one_thread_gets_no_other():
    with threadpool_limits(1):
        assert set(threads.mapped(lambda _: threading.active_count(), range(50))) == {threading.active_count()}


def test_an_error_in_any_thread_reaches_the_caller():
    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(ZeroDivisionError):
            threads.mapped(lambda number: 1 / (number - 40), range(50))
        assert blas_threads() == before


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 2e100])
def test_a_bad_cell_is_found_in_any_block(order, value):
    spoiled = X.copy(order)
    spoiled[[60_001, 60_004], 3] = value, -value
    with pytest.raises(lrcheck.InputError, match="row 60001, column 'x4'"):
        lrcheck.fit(spoiled, y)


def test_a_change_is_seen_in_any_block():
    data = X.copy()
    fit = lrcheck.fit(data, y)
    data[-1, 3] += 1e-3
    with pytest.raises(lrcheck.InputError, match="X has changed"):
        fit.standard_errors  # noqa: B018


@pytest.mark.parametrize(("kind", "l2"), [("plain", 0), ("heavy", 0), ("heavy+unscaled", 0), ("heavy", 300)])
def test_wide_data_need_few_passes(kind, l2):
    X, y = problems.make(5000, 110, kind)
    fit = lrcheck.fit(X, y, l2=l2)
    assert fit.weights == pytest.approx(answers.of_two_classes(X, y, l2).weights, rel=1e-6)
    assert fit.evaluations <= 16
