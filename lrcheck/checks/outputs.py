"""Where in a routine's result the answer lies, whatever else comes with it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.routines import CallResult
from lrcheck.usercode.values import leaves, numbers

Outputs = dict[str, Array]

# Libraries' objects are read by these names only. Of the user's own, every attribute is.
_WEIGHT_NAMES = ("weights", "params", "x", "coef_", "intercept_", "coef", "intercept")


class Reader(NamedTuple):
    keys: tuple[str, ...]  # an intercept that stands alone comes first
    intercept_last: bool = False
    summed: bool = False  # a loss for each row
    classes: Classes | None = None
    by_class: bool = False  # under softmax, a row of weights for each class
    halved: bool = False  # two-class softmax, which gives one class plus and the other minus half the weights

    def read(self, found: Outputs, shape: tuple[int, ...]) -> Array | None:
        if not all(key in found for key in self.keys):
            return None
        if self.classes and shape:
            return self._read_classes(self.classes, [found[key] for key in self.keys], shape)
        if len(self.keys) > 1:
            values = np.concatenate([found[key].ravel() for key in self.keys])
        else:
            values = np.array(found[self.keys[0]].sum()) if self.summed else found[self.keys[0]].squeeze()
        if values.shape != shape:
            return None
        values = 2 * values if self.halved else values
        return np.roll(values, 1, tuple(range(values.ndim))) if self.intercept_last else values

    def _read_classes(self, classes: Classes, pieces: list[Array], shape: tuple[int, ...]) -> Array | None:
        if len(shape) == 2:  # a Hessian, whose rows and columns are in the order of flat weights
            order = classes.gather([np.arange(shape[0])], self.by_class, self.intercept_last)
            return pieces[0][np.ix_(order, order)] if order is not None and pieces[0].shape == shape else None
        w = classes.gather(pieces, self.by_class, self.intercept_last)
        if w is not None and classes == Classes(2) and len(w) == 2 * shape[0]:
            return np.ravel(np.diff(w.reshape(2, -1), axis=0))  # as the binary model that it amounts to
        return w if w is not None and w.shape == shape else None


WHOLE_RESULT = Reader(("result",))


def outputs(outcome: CallResult, with_instance: bool = False) -> Outputs:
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


def _is_rounding(value: Array) -> bool:
    """Such as the intercepts' gradient under softmax, if it is summed over the classes too."""
    return value.size == 1 and bool(np.abs(value) < 1e-12)


def _is_last_number(key: str, found: Outputs) -> bool:
    return key.endswith("[-1]") and key[:-4] in found and found[key].size == 1


def readers(found: Outputs, shape: tuple[int, ...], intercept: str, classes: Classes | None = None) -> list[Reader]:
    """Each way to read an answer of this shape, the likeliest first."""
    last = intercept != "first" and bool(shape)
    if classes and shape:
        intercepts = [key for key, value in found.items() if value.size == classes.sets or _is_rounding(value)]
        ways: list[tuple[tuple[str, ...], bool]] = [((key,), end) for end in (last, not last) for key in found]
        ways += [((other, key), False) for key in found for other in intercepts if other != key and len(shape) == 1]
        tried = (Reader(keys, end, False, classes, by_class) for keys, end in ways for by_class in (False, True))
        return [each for each in tried if each.read(found, shape) is not None]
    whole = [Reader((key,), last) for key, value in found.items() if value.squeeze().shape == shape]
    if len(shape) != 1:
        return whole
    slopes = [key for key, value in found.items() if value.size == shape[0] - 1 and value.squeeze().ndim <= 1]
    numbers_found = [key for key, value in found.items() if value.size == 1]
    pairs = [Reader((other, key)) for key in slopes for other in numbers_found if other != key]
    other_end = [reader._replace(intercept_last=not last) for reader in whole] if intercept == "separate" else []
    return [*whole, *pairs, *other_end]
