"""Where in a routine's result the answer lies, whatever else comes with it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode.routines import Outcome
from lrcheck.usercode.values import leaves, numbers

Outputs = dict[str, Array]

# Libraries' objects are read by these names only. Of the user's own, every attribute is.
_WEIGHT_NAMES = ("weights", "params", "x", "coef_", "intercept_", "coef", "intercept")


class Reader(NamedTuple):
    keys: tuple[str, ...]  # an intercept that stands alone comes first
    intercept_last: bool = False
    summed: bool = False  # a loss for each row

    def read(self, found: Outputs, shape: tuple[int, ...]) -> Array | None:
        if not all(key in found for key in self.keys):
            return None
        if len(self.keys) > 1:
            values = np.concatenate([found[key].ravel() for key in self.keys])
        else:
            values = np.array(found[self.keys[0]].sum()) if self.summed else found[self.keys[0]].squeeze()
        if values.shape != shape:
            return None
        return np.roll(values, 1, tuple(range(values.ndim))) if self.intercept_last else values


WHOLE_RESULT = Reader(("result",))


def outputs(outcome: Outcome, with_instance: bool = False) -> Outputs:
    """The arrays in the result, and for a method that returns none, those on its object."""
    found = {} if outcome.result is outcome.instance else dict(_named_leaves(outcome.result, "result"))
    if outcome.instance is not None and (with_instance or not found):
        found |= _named_leaves(outcome.instance, "self")
    return {key: value for key, value in found.items() if not _is_last_number(key, found)}


def _named_leaves(value: Any, key: str) -> Iterator[tuple[str, Array]]:
    for name in () if isinstance(value, np.ndarray | float | tuple | list) else _WEIGHT_NAMES:
        with suppress(Exception):  # a property may refuse
            if (array := numbers(getattr(value, name))) is not None:
                yield f"{key}.{name}", array
    yield from leaves(value, key)


def _is_last_number(key: str, found: Outputs) -> bool:
    return key.endswith("[-1]") and key[:-4] in found and found[key].size == 1


def readers(found: Outputs, shape: tuple[int, ...], intercept: str) -> list[Reader]:
    """Each way to read an answer of this shape, the likeliest first."""
    last = intercept != "first" and bool(shape)
    whole = [Reader((key,), last) for key, value in found.items() if value.squeeze().shape == shape]
    if len(shape) != 1:
        return whole
    slopes = [key for key, value in found.items() if value.size == shape[0] - 1 and value.squeeze().ndim <= 1]
    numbers_found = [key for key, value in found.items() if value.size == 1]
    pairs = [Reader((other, key)) for key in slopes for other in numbers_found if other != key]
    other_end = [reader._replace(intercept_last=not last) for reader in whole] if intercept == "separate" else []
    return [*whole, *pairs, *other_end]
