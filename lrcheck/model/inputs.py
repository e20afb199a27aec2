"""Callers' arrays and options, checked and converted."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.results import InputError

MAX_COLUMNS = 100_000
MAX_CELLS = 500_000_000  # 4 GB as float64
MAX_VALUE = 1e100  # squares of sums must not overflow


def as_matrix(X: Any) -> tuple[Array, tuple[str, ...]]:
    """X as read-only float64, copied only if it is not that already, and its column names. Its cells are not read."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2:
        require_size(shape[0], shape[1], allocates=not (isinstance(X, np.ndarray) and X.dtype == np.float64))
    matrix = as_numbers(X.toarray() if hasattr(X, "toarray") else X, "X").view()
    if matrix.ndim and not len(matrix):
        raise InputError("X has no rows.")
    if matrix.ndim != 2:
        hint = " For a single feature, pass X.reshape(-1, 1)." if matrix.ndim == 1 else ""
        raise InputError(f"X must be 2-D, rows by columns, but has shape {matrix.shape}.{hint}")
    matrix.flags.writeable = False
    if hasattr(X, "columns"):
        features = tuple(map(str, X.columns))
        if repeated := [name for name, count in Counter(features).items() if count > 1]:
            raise InputError(f"X has several columns named {repeated[0]!r}; rename them.")
    else:
        features = tuple([f"x{j + 1}" for j in range(matrix.shape[1])])
    return matrix, features


def require_aligned(X: Any, y: Any, sample_weight: Any) -> None:
    """Rows are matched by position, so pandas objects must not hold the same rows in different orders."""
    given = {"X": X, "y": y, "sample_weight": sample_weight}
    indexes = [(name, values.index) for name, values in given.items() if hasattr(values, "iloc")]
    for (first, order), (second, other) in combinations(indexes, 2):
        if not order.equals(other) and len(order) == len(other) and set(order) == set(other):
            raise InputError(
                f"{first} and {second} have the same index in different orders. Pass {second}.loc[{first}.index], "
                f"or {second}.to_numpy()."
            )


def require_size(rows: int, columns: int, allocates: bool = True) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The data have {columns:,} columns; the limit is {MAX_COLUMNS:,}. Choose fewer.")
    if allocates and rows * columns > MAX_CELLS:
        raise InputError(
            f"A dense {rows:,} x {columns:,} table needs {rows * columns * 8 / 1e9:,.1f} GB; the limit is "
            f"{MAX_CELLS:,} cells. Use fewer rows or columns."
        )


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}; choose one of {', '.join(choices)}.")


def require_number(name: str, value: Any, zero: bool = False) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (value == 0 and not zero):
        wanted = "zero or positive" if zero else "positive"
        raise InputError(f"{name} must be a finite number that is {wanted}, not {value!r}.")
    return float(value)


def require_count(name: str, value: Any, least: int = 1) -> int:
    if not (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def as_numbers(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype} values")
        if isinstance(values, np.ndarray) and np.any(getattr(values, "mask", False)):
            raise TypeError("it has masked cells")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        for column in getattr(values, "columns", ()):
            as_numbers(np.asarray(values[column]), f"Column {column!r} of {name}")
        hint = " lrcheck.read_table codes text and drops missing rows." if name.endswith("X") else ""
        raise InputError(f"{name} must hold only real numbers, in rows of equal length: {error}.{hint}") from None


def require_finite(values: Array, name: str, columns: tuple[str, ...] = ()) -> None:
    # One product clears nearly every input; only a suspect one is searched, a block at a time.
    with np.errstate(all="ignore"):
        if values.flags.forc and (cells := values.ravel("K")) @ cells < MAX_VALUE**2:
            return
    for first in range(0, len(values), 4096):
        if (fine := np.abs(values[first : first + 4096]) <= MAX_VALUE).all():
            continue
        row, *column = np.argwhere(~fine)[0]
        value = values[(first + row, *column)]
        where = f"row {first + row}" + (f", column {columns[column[0]]!r}" if columns else "")
        what = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"past {MAX_VALUE:g} in size"
        raise InputError(f"{name} is {what} at {where} (rows count from 0). Remove or replace it.")


def as_vector(values: Array, name: str, rows: int) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (rows,):
        raise InputError(f"X has {rows} rows but {name} has shape {values.shape}; give one value a row.")
    return values


def as_row_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weight = as_vector(as_numbers(sample_weight, "sample_weight"), "sample_weight", rows).copy()
    require_finite(weight, "sample_weight")
    if weight.min() < 0:
        row = int(weight.argmin())
        raise InputError(f"sample_weight is negative ({weight[row]:g}) at row {row}; weights must be 0 or more.")
    if not weight.any():
        raise InputError("sample_weight is zero on every row; at least one weight must be positive.")
    return weight
