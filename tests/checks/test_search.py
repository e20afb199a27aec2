"""What Hypothesis adds: faults that no fixed case shows, and small counterexamples."""

import implementations as code
import numpy as np
import pytest
from hypothesis import Phase, find, settings
from scipy.special import expit

import lrcheck
from lrcheck import strategies
from lrcheck.checks import search


def with_probabilities(change):
    return lambda w, X, y: X.T @ (change(expit(X @ w), X @ w) - y)


def forgets_a_contradicted_row(w, X, y):
    _, first, group = np.unique(X, axis=0, return_index=True, return_inverse=True)
    group = group.ravel()
    is_lone_twin = (np.bincount(group)[group] == 2) & (y != y[first][group])
    return code.grad(w, X[~is_lone_twin], y[~is_lone_twin])


HIDDEN = {
    "a narrow band of logits": with_probabilities(lambda p, z: np.where(np.abs(z - 1.5) < 1e-5, 1, p)),
    "two tied rows with opposite labels": forgets_a_contradicted_row,
    "one pattern of signs": lambda w, X, y: (
        code.grad(w, X, y) * (2 if len(y) > 2 and X[:, 1:].max() <= 0 and w[1] < 0 else 1)
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_only_the_search_finds_it(name, monkeypatch):
    (finding,) = lrcheck.check(grad=HIDDEN[name]).findings
    assert len(finding.case["y"]) <= 5
    monkeypatch.setattr(search, "explore", lambda *given: None)
    monkeypatch.setattr(search, "drawn", lambda *given: [])
    assert lrcheck.check(grad=HIDDEN[name]).sound


def test_a_small_error_draws_the_search_on(monkeypatch):
    hardness = []
    monkeypatch.setattr(search.hypothesis, "target", hardness.append)
    assert lrcheck.check(grad=code.grad).ok
    assert hardness == []
    lrcheck.check(grad=with_probabilities(lambda p, z: p + 1e-9 * np.sin(z)))
    assert max(hardness) > 0


def test_the_search_climbs_towards_hard_cases():
    def largest(is_steered):
        sizes = []

        def score(w):
            sizes.append(w[0].sum())
            return search.Score(hardness=sizes[-1] if is_steered else None)

        search.explore(strategies.vectors(8).map(lambda w: (w,)), 100, 0, score)
        return max(sizes)

    assert largest(is_steered=True) > largest(is_steered=False)


def test_a_problem_shrinks_to_the_least_that_is_well_posed():
    quick = settings(max_examples=200, phases=[Phase.generate, Phase.shrink])
    data = find(strategies.well_posed(), lambda data: data.X.max() >= 3, settings=quick)
    assert data.X.shape == (4, 1)
    assert lrcheck.fit(data.X, data.y).converged
