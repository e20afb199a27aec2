"""The solvers as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lrcheck.fitting import fit, probabilities
from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_aligned
from lrcheck.results import InputError


class LogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Binary logistic regression. The parameters are those of `lrcheck.fit`; None takes its default."""

    def __init__(
        self,
        method: str = "newton",
        *,
        intercept: bool = True,
        l2: float = 0.0,
        penalize_intercept: bool = False,
        reduction: str = "sum",
        tol: float | None = None,
        max_iter: int | None = None,
        step: float | None = None,
        momentum: float | None = None,
        nesterov: bool | None = None,
        stop: str | None = None,
        stop_on_rise: bool | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LogisticRegression:
        require_aligned(X, y, sample_weight)
        names = getattr(X, "columns", None)
        X, y = validate_data(self, X, y)
        if names is not None:  # for the warnings
            X = pd.DataFrame(X, columns=list(names), copy=False)
        check_classification_targets(y)
        if (count := len(np.unique(y))) != 2:
            found = "one class" if count == 1 else f"{count} classes"
            raise InputError(f"Only binary classification is supported. y has {found}; give exactly two labels.")
        options = {name: value for name, value in self.get_params().items() if value is not None}
        result = fit(X, y, sample_weight=sample_weight, **options)
        self.classes_ = result.classes
        self.coef_, self.intercept_ = np.array([result.coef]), np.array([result.intercept])
        self.n_iter_, self.status_, self.converged_ = (max(result.iterations, 1), result.status, result.converged)
        return self

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        logits: Array = validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_[0]
        return logits

    def predict_proba(self, X: Any) -> Array:
        return probabilities(self.decision_function(X))

    def predict(self, X: Any) -> Array:
        positive = self.decision_function(X) > 0
        return np.take(self.classes_, positive)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
