"""Read a real call: which of its values are the data, the labels and the weights, and in which forms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode.plans import Fill, Form
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.values import numbers

MOST_CLASSES = 10
FEWEST_ROWS = 4


@dataclass(frozen=True)
class Sample:
    """The sizes of a call's data."""

    rows: int
    width: int | None  # X's columns, with any ones but without the labels; None if the call has no X
    ones: str | None  # "first" or "last", if X has a column of ones
    labels: tuple[Any, Any] | None
    fills: dict[Slot, Fill]  # of X and y themselves

    def options(self, slot: Slot, value: Any) -> list[Fill]:
        """What another value of the call may be, by its size. None fits if it is only a setting."""
        if slot in self.fills:
            return [self.fills[slot]]
        if isinstance(value, int | np.integer) and not isinstance(value, bool):
            return self._count(slot, int(value))
        if (array := numbers(value)) is None or array.size == 1:
            return []
        if array.squeeze().ndim == 2:  # such as a test set
            if self.width not in array.shape or array.shape == (self.width, self.width):
                return []
            return [Fill(Role.X, _matrix_form(value, array.shape[1] != self.width))]
        named, form = roles_for(slot.name), vector_form(value)
        if Role.Y in named[:1] and distinct_labels(value) is not None:
            return [Fill(Role.Y, form)]
        if array.size == self.rows and (Role.W not in named[:1] or array.size != self.width):
            probable = bool(((array >= 0) & (array <= 1)).all() and array.any())
            return [Fill(Role.P if probable else Role.Z, form)]
        if self.width is None or abs(array.size - self.width) <= 1:
            return [Fill(Role.W, form)]
        return [Fill(Role.Y, form)] if distinct_labels(value) is not None else []

    def _count(self, slot: Slot, count: int) -> list[Fill]:
        named = roles_for(slot.name)
        if named and not {Role.ROWS, Role.WIDTH} & set(named):
            return []
        if count == self.rows:
            return [Fill(Role.ROWS)]
        if self.width and count > 1 and abs(count - self.width) <= 1:
            return [Fill(Role.WIDTH, value=count - self.width)]
        return []


def sample_of(values: dict[Slot, Any]) -> Sample | None:
    arrays = {slot: array for slot, value in values.items() if (array := numbers(value)) is not None and array.size > 1}
    matrices = {slot: array for slot, array in arrays.items() if array.squeeze().ndim == 2}
    weights = {slot for slot in values if roles_for(slot.name)[:1] == (Role.W,)}
    labels = {
        slot: found for slot in values if slot not in weights and (found := distinct_labels(values[slot])) is not None
    }
    # Predicted labels look like labels, so the names break the tie.
    for slot in sorted(labels, key=lambda slot: roles_for(slot.name)[:1] != (Role.Y,)):
        rows, fills = np.size(values[slot]), {slot: Fill(Role.Y, vector_form(values[slot]))}
        pair = _pair(labels[slot])
        for other, matrix in matrices.items():
            if rows in matrix.shape:
                return _with_matrix(other, values[other], matrix, matrix.shape[0] != rows, pair, fills)
        vectors = [other for other, array in arrays.items() if other != slot and array.size == rows]
        if features := [other for other in vectors if _is_feature(other, arrays[other], values)]:
            return _with_features({other: values[other] for other in features}, rows, pair, fills)
        if vectors:
            return Sample(rows, None, None, pair, fills)
    for slot, value in values.items():
        if joined := _table(slot, value, matrices.get(slot)) or _pairs(slot, value):
            return joined
    for slot, matrix in matrices.items():
        sizes = {array.size - extra for other, array in arrays.items() if other != slot for extra in (0, 1)}
        transposed = matrix.shape[0] in sizes and matrix.shape[1] not in sizes
        return _with_matrix(slot, values[slot], matrix, transposed, None, {})
    return None


def vector_form(value: Any) -> Form:
    shape = np.shape(value)
    if len(shape) < 2:
        return Form("plain" if shape else "scalar", _container(value))
    return Form("column" if shape[1] == 1 else "row", _container(value))


def _matrix_form(value: Any, transposed: bool) -> Form:
    return Form("transposed" if transposed else "plain", _container(value), tuple(getattr(value, "columns", ())))


def _container(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "list"
    if isinstance(value, np.matrix):
        return "matrix"
    if hasattr(value, "iloc"):
        return "frame"
    if hasattr(value, "toarray"):
        return "sparse"
    return "tensor" if hasattr(value, "detach") else "array"


def distinct_labels(value: Any) -> Array | None:
    """The distinct values, if this is a vector of labels."""
    array = numbers(value)
    if array is None and hasattr(type(value), "shape") and all(isinstance(each, str) for each in np.ravel(value)):
        labels = np.asarray(value).astype(str)
    elif array is not None and not (array % 1).any():
        labels = np.asarray(value) if isinstance(value, np.ndarray | list) or hasattr(value, "iloc") else array
    else:
        return None
    classes = np.unique(np.ravel(labels))
    is_vector = labels.squeeze().ndim == 1 and labels.size >= FEWEST_ROWS
    return classes if is_vector and 2 <= len(classes) <= min(MOST_CLASSES, labels.size // 2) else None


def _pair(classes: Array) -> tuple[Any, Any]:
    return classes[0], classes[1]


def _is_feature(slot: Slot, array: Array, values: dict[Slot, Any]) -> bool:
    named = roles_for(slot.name)[:1]
    if named:
        return named == (Role.X,)
    return not ((array > 0) & (array < 1)).all() and len(values) > 2


def _ones(X: Array) -> str | None:
    if (X[:, 0] == 1).all():
        return "first"
    return "last" if (X[:, -1] == 1).all() else None


def _with_matrix(
    slot: Slot, value: Any, matrix: Array, transposed: bool, labels: tuple[Any, Any] | None, fills: dict[Slot, Fill]
) -> Sample:
    X = matrix.squeeze().T if transposed else matrix.squeeze()
    return Sample(len(X), X.shape[1], _ones(X), labels, fills | {slot: Fill(Role.X, _matrix_form(value, transposed))})


def _with_features(features: dict[Slot, Any], rows: int, labels: tuple[Any, Any], fills: dict[Slot, Fill]) -> Sample:
    """Each feature is a vector of its own."""
    for index, (slot, value) in enumerate(features.items()):
        form = vector_form(value)
        if len(features) == 1 and form.shape != "plain":
            fills = fills | {slot: Fill(Role.X, _matrix_form(value, form.shape == "row"))}
        else:
            fills = fills | {slot: Fill(Role.FEATURE, form, index)}
    return Sample(rows, len(features), None, labels, fills)


def _table(slot: Slot, value: Any, matrix: Array | None) -> Sample | None:
    if matrix is None or matrix.ndim != 2:
        return None
    for position in (None, 0):
        column = -1 if position is None else position
        if (classes := distinct_labels(matrix[:, column])) is not None and len(classes) == 2:
            X = np.delete(matrix, column, 1)
            fill = Fill(Role.TABLE, _matrix_form(value, False), position)
            return Sample(len(X), X.shape[1], _ones(X), _pair(classes), {slot: fill})
    return None


def _pairs(slot: Slot, value: Any) -> Sample | None:
    if not (isinstance(value, list) and value and all(isinstance(e, tuple | list) and len(e) == 2 for e in value)):
        return None
    X, classes = numbers([pair[0] for pair in value]), distinct_labels([pair[1] for pair in value])
    if X is None or X.ndim != 2 or classes is None:
        return None
    return Sample(len(X), X.shape[1], _ones(X), _pair(classes), {slot: Fill(Role.PAIRS, vector_form(value[0][0]))})


def one_hot_rows(value: Array) -> Array | None:
    """The value with one row for each example, if it holds one-hot labels."""
    for rows in (value, value.T) if value.ndim == 2 else ():
        is_tall = len(rows) >= FEWEST_ROWS and 2 <= rows.shape[1] <= MOST_CLASSES and len(rows) != rows.shape[1]
        if is_tall and ((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all():
            return rows
    return None
