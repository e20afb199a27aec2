"""Whether predictions follow from the weights, and if not, what they follow from."""

from __future__ import annotations

import numpy as np

from lrcheck.checks.cases import FEW_ROWS, Case, probes
from lrcheck.checks.causes.formulas import LINKS, sigmoid
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.model.arrays import Array

# Close pairs straddle the two places where a threshold is usually put.
_LOGITS = (-3.0, -2.2, -1.5, -0.9, -0.4, -0.02, 0.02, 0.25, 0.48, 0.52, 0.9, 1.5, 2.2, 3.0)
_TOLERANCE = 2e-3


def spanning_case(w: Array) -> Case | None:
    """Rows whose logits under `w` rise through every usual threshold, and through the intercept alone."""
    if not (np.isfinite(w).all() and w[1:].any()):
        return None
    logits = np.sort([*_LOGITS, w[0] - 0.01, w[0] + 0.01, -w[0] / 2 + 0.07])
    X = np.random.default_rng(0).normal(size=(len(logits), len(w) - 1))
    X += np.outer(logits - w[0] - X @ w[1:], w[1:] / (w[1:] @ w[1:]))
    return Case(np.c_[np.ones(len(X)), X], np.arange(len(X)) % 2.0, w)


def rows_for_a_function(columns: int | None) -> Case:
    rows = spanning_case(probes(FEW_ROWS, columns or 3, 1)[0].w)
    assert rows is not None
    return rows


def follow(values: Array, logits: Array, any_threshold: bool = False) -> bool:
    """As logits, probabilities or labels. An author may choose any threshold, but a caller expects one half."""
    if values.ndim == 2:
        return follow(values[:, 1], logits) and np.allclose(values.sum(1), 1, atol=_TOLERANCE)
    if len(np.unique(values)) > 2:
        rounded = np.array_equal(values, np.round(values, 2))
        return any(
            np.allclose(values, known, atol=0.006 if rounded else _TOLERANCE) for known in (logits, sigmoid(logits))
        )
    high = values > values.min()
    if not high.any():
        return False
    if any_threshold:
        return bool(logits[high].min() > logits[~high].max())
    return np.array_equal(high, logits > 0)


def explain(values: Array, case: Case, name: str, unscaled: Array | None = None) -> Cause | None:
    """`unscaled` are the logits of weights that were fitted to rescaled columns, on the raw ones."""
    logits = case.X @ case.w
    if not np.isfinite(values).all():
        return None
    accounts = {"inverted": -logits, "logit_at_half": logits - 0.5}
    if abs(case.w[0]) > 0.03:
        accounts["no_intercept"] = logits - case.w[0]
    if unscaled is not None:
        accounts["unscaled"] = unscaled
    is_labels = values.ndim == 1 and len(np.unique(values)) <= 2
    if is_labels and not set(np.unique(values)) <= {-1, 0, 1}:
        del accounts["inverted"]  # the author's own names for the classes, in either order
    fitting = [
        key for key, other in accounts.items() if follow(values, other) and (is_labels or key != "logit_at_half")
    ]
    if len(fitting) == 1:
        return cause(f"wrong-predictions.{fitting[0]}", name=name)
    if is_labels and not np.ptp(values) and values[0] % 1 == 0:
        return cause("wrong-predictions.constant", name=name)
    for link, formula in LINKS.items() if values.ndim == 1 and not is_labels else ():
        if np.allclose(values, formula(logits), rtol=1e-5):
            return cause("wrong-predictions.link", name=name, link=link)
    return None
