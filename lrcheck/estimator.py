"""The solvers as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lrcheck.fitting import fit, probabilities, winners
from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_aligned
from lrcheck.model.labels import ClassWeight
from lrcheck.results import InputError


class LogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression; softmax if y has over two classes.

    The parameters are those of `lrcheck.fit`; None takes its default.
    """

    def __init__(
        self,
        method: str = "newton",
        *,
        intercept: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        penalize_intercept: bool = False,
        class_weight: ClassWeight = None,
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
        if (count := len(np.unique(y))) == 1:
            raise InputError("y has one class; give at least two labels.")
        options = {name: value for name, value in self.get_params().items() if value is not None}
        result = fit(X, y, sample_weight=sample_weight, multiclass=count > 2, **options)
        self.classes_ = result.classes
        self.coef_, self.intercept_ = np.array(result.coef, ndmin=2), np.array(result.intercept, ndmin=1)
        self.n_iter_, self.status_, self.converged_ = (max(result.iterations, 1), result.status, result.converged)
        return self

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        logits: Array = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> Array:
        return probabilities(self.decision_function(X))

    def predict(self, X: Any) -> Array:
        places = winners(self.decision_function(X))
        return np.take(self.classes_, places)
