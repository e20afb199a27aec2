"""Callers' labels, and the weights of their classes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.inputs import as_vector, require_finite, require_number
from lrcheck.results import InputError, listing

MAX_CLASSES = 1000

ClassWeight = Mapping[Any, float] | str | None


def as_signs(y: Any, rows: int) -> tuple[Array, Array]:
    """Each row's sign, and the negative and the positive label."""
    labels, classes = _labels_and_classes(y, rows)
    if len(classes) > 2:
        raise InputError(
            f"y has {len(classes):,} different labels ({listing(classes, 5)}), but logistic regression needs "
            "two. To set one against the rest, pass y == label. For softmax, pass multiclass=True."
        )
    positive = labels == classes[-1]
    if len(classes) == 1 and classes[0] in (0, -1):
        positive = ~positive
    sign = positive.astype(np.int8)
    sign += sign - 1
    return sign, classes[[0, -1]]


def as_class_numbers(y: Any, rows: int) -> tuple[Array, Array]:
    """Each row's place among the classes, and the classes in sorted order."""
    labels, classes = _labels_and_classes(y, rows)
    if len(classes) == 1:
        raise InputError(f"y has one class ({classes[0]}), but softmax needs at least two.")
    fractional = len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any()
    if fractional or len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} different values ({listing(classes, 5)}), and looks like a measurement. "
            f"Softmax takes up to {MAX_CLASSES:,} classes, as whole numbers or text."
        )
    return np.searchsorted(classes, labels).astype(np.int16), classes


def class_weights(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
    """One weight for each class. `totals` are the sums of their rows' sample weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        balanced: Array = totals.sum() / (np.count_nonzero(present) * np.where(present, totals, np.inf))
        return balanced
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict from labels to weights, not {class_weight!r}.")
    labels = classes.tolist()
    for label in class_weight:
        if label not in labels:
            raise InputError(f"class_weight names {label!r}, but the labels are {listing(map(repr, labels))}.")
    return np.array([require_number(f"class_weight[{k!r}]", class_weight.get(k, 1.0), zero=True) for k in labels])


def _labels_and_classes(y: Any, rows: int) -> tuple[Array, Array]:
    labels = as_vector(np.asarray(y), "y", rows)
    if labels.dtype.kind in "biuf":
        low, high = labels.min(), labels.max()
        if not (math.isfinite(low) and math.isfinite(high)):
            require_finite(labels.astype(float), "y")
        two = np.count_nonzero(labels == high) + np.count_nonzero(labels == low) == rows  # far quicker than sorting
        return labels, np.array([low, high]) if two else np.unique(labels)
    for row, label in enumerate(np.asarray(y, dtype=object).ravel()):
        if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT"):
            raise InputError(f"y is missing ({label}) at row {row} (rows count from 0). Remove that row.")
    try:
        return labels, np.unique(labels)
    except TypeError:
        raise InputError("y mixes text and numbers; use one kind of label.") from None
