"""Whether predictions follow from the weights, and if not, what they follow from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes import class_formulas
from lrcheck.checks.causes.formulas import LINKS, sigmoid
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.probes import FEW_ROWS, USUAL_COLUMNS, probes
from lrcheck.model.arrays import Array
from lrcheck.usercode.classes import Classes, softmax
from lrcheck.usercode.plans import Plan

# Close pairs straddle the two places where a threshold is usually put.
_LOGITS = (-3.0, -2.2, -1.5, -0.9, -0.4, -0.02, 0.02, 0.25, 0.48, 0.52, 0.9, 1.5, 2.2, 3.0)
_TOLERANCE = 2e-3
_SOFTMAX_ROWS = 23


def spanning_case(w: Array, classes: Classes | None = None) -> Case | None:
    """Rows whose logits under `w` rise through every usual threshold, and through the intercept alone."""
    if not np.isfinite(w).all():
        return None
    if classes:
        return _spanning_classes(w, classes)
    if not w[1:].any():
        return None
    logits = np.sort([*_LOGITS, w[0] - 0.01, w[0] + 0.01, -w[0] / 2 + 0.07])
    X = np.random.default_rng(0).normal(size=(len(logits), len(w) - 1))
    X += np.outer(logits - w[0] - X @ w[1:], w[1:] / (w[1:] @ w[1:]))
    return Case(np.c_[np.ones(len(X)), X], np.arange(len(X)) % 2.0, w)


def _spanning_classes(w: Array, classes: Classes) -> Case | None:
    """Rows from those that the intercepts decide to those that the slopes do."""
    X = np.random.default_rng(0).normal(size=(_SOFTMAX_ROWS, len(w) // classes.sets - 1))
    if not (spread := np.ptp(classes.logits(np.c_[np.zeros(len(X)), X], w), axis=1).mean()):
        return None
    X *= np.geomspace(4, 0.05, len(X))[:, None] / spread
    return Case(np.c_[np.ones(len(X)), X], 1.0 * (np.arange(len(X)) % classes.number), w, classes=classes)


def rows_for_a_function(plan: Plan) -> Case:
    rows = spanning_case(probes(FEW_ROWS, plan.columns or USUAL_COLUMNS, 1, plan.classes)[0].w, plan.classes)
    assert rows is not None
    return rows


def follow(values: Array, logits: Array, any_threshold: bool = False) -> bool:
    """As logits, probabilities or labels. An author may choose any threshold, but a caller expects one half."""
    if logits.ndim == 2:
        return _follow_classes(values, logits)
    if values.ndim == 2:
        are_scores = np.allclose(values[:, 1] - values[:, 0], logits, atol=_TOLERANCE)
        return are_scores or (follow(values[:, 1], logits) and np.allclose(values.sum(1), 1, atol=_TOLERANCE))
    if len(np.unique(values)) > 2:
        return any(_agree(values, known) for known in (logits, sigmoid(logits)))
    high = values > values.min()
    if not high.any():
        return False
    if any_threshold:
        return bool(logits[high].min() > logits[~high].max())
    return np.array_equal(high, logits > 0)


def _agree(values: Array, known: Array) -> bool:
    is_rounded = np.array_equal(values, np.round(values, 2))
    return np.allclose(values, known, atol=0.006 if is_rounded else _TOLERANCE)


def _follow_classes(values: Array, logits: Array) -> bool:
    best, p = logits.argmax(1), softmax(logits)
    if values.ndim == 1:  # labels under any names that keep their order, or the winner's probability
        ranks, true_ranks = (np.unique(each, return_inverse=True)[1] for each in (values, best))
        return np.array_equal(ranks, true_ranks) or _agree(values, p.max(1))
    are_scores = np.ptp(values - logits, axis=1).max() < _TOLERANCE
    return bool(are_scores) or _agree(values, p) or np.array_equal(values, np.eye(p.shape[1])[best])


def follow_each_class_alone(values: Array, logits: Array) -> bool:
    """As one against the rest gives its probabilities, with or without dividing by their sum."""
    p = sigmoid(logits)
    return values.shape == p.shape and (_agree(values, p) or _agree(values, p / p.sum(1, keepdims=True)))


def explain(values: Array, case: Case, name: str, unscaled: Array | None = None) -> Cause | None:
    """`unscaled` are weights that were fitted to rescaled columns."""
    logits = case.logits
    if not np.isfinite(values).all():
        return None
    accounts = {"inverted": -logits}
    if np.ptp(case.w[~case.slopes] if case.classes else [0, case.w[0]]) > 0.03:
        accounts["no_intercept"] = replace(case, w=case.w * case.slopes).logits
    if unscaled is not None:
        accounts["unscaled"] = replace(case, w=unscaled).logits
    is_labels = values.ndim == 1 and len(np.unique(values)) <= case.class_count
    if is_labels and not case.classes:
        accounts["logit_at_half"] = logits - 0.5
        if not set(np.unique(values)) <= {-1, 0, 1}:
            del accounts["inverted"]  # the author's own names for the classes, in either order
    fitting = [key for key, other in accounts.items() if follow(values, other)]
    if len(fitting) == 1:
        return cause(f"wrong-predictions.{fitting[0]}", name=name)
    if is_labels:
        is_constant = not np.ptp(values) and values[0] % 1 == 0
        return cause("wrong-predictions.constant", name=name) if is_constant and not case.classes else None
    return _other_link(values, logits, name)


def _other_link(values: Array, logits: Array, name: str) -> Cause | None:
    if values.ndim > logits.ndim:
        if follow(values[:, 1], logits):  # the first column may hold the labels
            return cause("wrong-predictions.first_column", name=name) if (values[:, 0] % 1).any() else None
        values = values[:, 1]
    if values.shape != logits.shape:
        return None
    if logits.ndim == 2:
        if follow_each_class_alone(values, logits):
            return cause("wrong-predictions.sigmoids", name=name)
        return next((each.cause for each in class_formulas.WRONG_LINKS if np.allclose(values, each.link(logits))), None)
    links = (link for link, formula in LINKS.items() if np.allclose(values, formula(logits), rtol=1e-5))
    return next((cause("wrong-predictions.link", name=name, link=link) for link in links), None)
