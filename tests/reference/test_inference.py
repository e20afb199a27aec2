"""Standard errors, tests and intervals, and the ways in which a caller's arrays could falsify them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import lrcheck

SPECTOR = sm.datasets.spector.load_pandas()
X, Y = SPECTOR.exog, SPECTOR.endog
COUNTS = pd.Series(1.0 + np.arange(32) % 3)


@pytest.mark.parametrize("weight", [None, COUNTS])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_tests_and_intervals_are_those_of_statsmodels(weight, reduction):
    expected = sm.GLM(Y, sm.add_constant(X), sm.families.Binomial(), freq_weights=weight).fit(tol=1e-12)
    fit = lrcheck.fit(X, Y, sample_weight=weight, reduction=reduction)
    assert fit.z_values == pytest.approx(expected.tvalues.to_numpy(), rel=1e-5)
    assert fit.p_values == pytest.approx(expected.pvalues.to_numpy(), rel=1e-5)
    assert fit.confidence_intervals == pytest.approx(expected.conf_int().to_numpy(), rel=1e-5)
    assert fit.to_dict()["p_values"]["GPA"] == fit.p_values[1]
    assert fit.to_dict()["confidence_intervals"]["GPA"] == fit.confidence_intervals[1].tolist()


def test_the_table_shows_them():
    assert "GPA 2.826113 1.263 2.238 0.0252 0.3508 to 5.301" in " ".join(str(lrcheck.fit(X, Y)).split())


@pytest.mark.filterwarnings("ignore::lrcheck.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"l2": 1}, {"max_iter": 1}])
def test_a_ridge_or_a_failure_has_none(options):
    fit = lrcheck.fit(X, Y, **options)
    assert np.isnan(np.c_[fit.z_values, fit.p_values, fit.confidence_intervals]).all()
    assert fit.to_dict()["p_values"] is None
    assert "95%" not in str(fit)


@pytest.mark.parametrize("change", [lambda x: x / 12, lambda x: x + 1, lambda x: x[::-1], lambda x: np.r_[x[:-1], 5]])
def test_standard_errors_are_never_those_of_changed_data(change):
    # The second column has weight 0, so that no change to it moves the loss.
    design = np.c_[np.repeat([1e9, 2e9], 8), np.tile([-1.0, 1.0], 8)]
    fit = lrcheck.fit(design, np.repeat([0, 0, 0, 1, 0, 1, 1, 1], 2))
    assert pickle.loads(pickle.dumps(fit)).standard_errors[2] == pytest.approx(3**-0.5)
    design[:, 1] = change(design[:, 1])
    with pytest.raises(ValueError, match="X has changed"):
        fit.standard_errors  # noqa: B018


@pytest.mark.parametrize("fit", [lrcheck.fit, lrcheck.compare, lrcheck.diagnose, lrcheck.LogisticRegression().fit])
@pytest.mark.parametrize(
    ("rows", "y", "weight"), [(X, Y, COUNTS[::-1]), (X.to_numpy(), Y, COUNTS[::-1]), (X, Y[::-1], None)]
)
def test_reordered_rows_are_refused(fit, rows, y, weight):
    with pytest.raises(ValueError, match="different orders"):
        fit(rows, y, sample_weight=weight)
