"""The array type, and small numerical tools that know nothing of regression."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

EPS = float(np.finfo(float).eps)
GOLDEN_RATIO = 0.6180339887498949


def spread_rows(rows: int, count: int) -> Array:
    """Evenly spread row numbers, jittered so that they miss no phase of periodic data."""
    if count >= rows:
        return np.arange(rows)
    index = np.arange(count)
    jitter = index * GOLDEN_RATIO
    jitter -= np.floor(jitter)
    return ((index + jitter) * (rows / count)).astype(np.intp)


def spread_among(marked: Array, size: int, count: int) -> Array:
    """About so many of the marked rows, of which there are `size`."""
    if 2 * size > len(marked) > 4 * count:  # listing them all would take longer than what they are wanted for
        rows = spread_rows(len(marked), count * len(marked) // size)
        if (found := rows[marked[rows]]).size:
            return np.asarray(found)
    return np.flatnonzero(marked)[spread_rows(size, count)]


def even_cuts(rows: int, longest: int) -> list[slice]:
    count = -(-rows // longest)
    length = -(-rows // count)
    return [slice(start, start + length) for start in range(0, rows, length)]


def accurate_product(Z: Array, basis: Array) -> Array:
    """Z @ basis with six more digits: the leading 20 bits of the two multiply without rounding."""

    def power_of_two(values: Array, axis: int) -> Array:
        power: Array = np.ldexp(1.0, np.frexp(np.abs(values).max(axis, keepdims=True, initial=0.0))[1])
        return power

    def leading(values: Array, axis: int) -> Array:
        unit = power_of_two(values, axis) * 2.0**-20
        rounded: Array = np.rint(values / unit) * unit
        return rounded

    units = power_of_two(basis, 1)
    Z, basis = Z * (units * basis.any(1, keepdims=True)).T, basis / units
    Z_high, basis_high = leading(Z, 1), leading(basis, 0)
    product: Array = Z_high @ basis_high + (Z_high @ (basis - basis_high) + (Z - Z_high) @ basis)
    return product
