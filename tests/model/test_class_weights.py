"""Class weights are sample weights, by scikit-learn's rule."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import lrcheck
from lrcheck import strategies
from lrcheck.datasets import iris


@given(st.one_of(strategies.weighted(), strategies.multiclass()), st.sampled_from(["balanced", {0: 0.5}, {1: 7, 0: 2}]))
def test_the_estimator_is_scikit_learns(data, class_weight):
    ours = lrcheck.LogisticRegression(l2=2, class_weight=class_weight).fit(data.X, data.y, data.sample_weight)
    theirs = LogisticRegression(C=0.5, class_weight=class_weight, solver="newton-cg", tol=1e-11)
    theirs.fit(data.X, data.y, data.sample_weight)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-6)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-6)


def test_a_diagnosis_and_a_comparison_see_them():
    X, y = iris(standardize=True)
    labels, weight = np.where(y, "yes", "no"), np.where(y, 3.0, 1.0)
    by_class = lrcheck.diagnose(X, labels, 0.01, class_weight={"yes": 3})
    by_row = lrcheck.diagnose(X, labels, 0.01, sample_weight=weight)
    assert (by_class.critical_step, by_class.iterations) == (by_row.critical_step, by_row.iterations)
    row = lrcheck.compare(X, labels, "sklearn", class_weight={"yes": 3})[0]
    assert row.loss == pytest.approx(by_row.optimum_loss)
    assert row.fit.to_dict()["class_weight"] == {"no": 1, "yes": 3}


@pytest.mark.parametrize(
    ("class_weight", "cause"),
    [
        ("auto", "'balanced' or a dict"),
        ([1, 2], "'balanced' or a dict"),
        ({"1": 2}, "names '1', but the labels are 0 and 1"),
        ({1: -2}, r"class_weight\[1\]"),
        ({0: 0, 1: 0}, "no row"),
    ],
)
def test_bad_class_weights_name_their_cause(class_weight, cause):
    with pytest.raises(lrcheck.InputError, match=cause):
        lrcheck.fit([[0.0], [1.0], [2.0]], [0, 1, 0], class_weight=class_weight)
