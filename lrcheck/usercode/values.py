"""The numbers inside a user's values, whatever holds them."""

import copy
import math
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode.source import is_users_class

MAX_CELLS = 2_000_000  # larger arrays are passed over
COPIED_CELLS = 50_000  # larger arrays are data, which a loop does not change, so they are not copied
COPIED_ITEMS = 2_000  # likewise for lists
_DEPTH = 3
_MOST_MEMBERS = 12


def numbers(value: Any, most_cells: int = MAX_CELLS) -> Array | None:
    """The value as an array of floats, if it holds nothing else."""
    if isinstance(value, float | np.floating | np.integer):
        return np.array(value, float)
    kind = type(value)
    with suppress(Exception):  # conversions run the user's and other libraries' code
        if _cells(value) > most_cells:
            return None
        if hasattr(kind, "detach") and hasattr(kind, "shape"):  # a tensor; an open file must not be detached
            value = value.detach().cpu().numpy()
        elif hasattr(kind, "toarray"):
            value = value.toarray()
        elif not isinstance(value, int | list | tuple) and not hasattr(kind, "__array__"):
            return None
        array = np.asarray(value)
        if array.dtype.kind == "O" and any(cell is None or isinstance(cell, str) for cell in array.flat):
            return None
        if array.dtype.kind in "biufO" and 0 < array.size <= most_cells:
            return array.astype(float, copy=array.size <= COPIED_CELLS)
    return None


def _cells(value: Any) -> int:
    """Roughly, and without converting it."""
    if isinstance(value, list | tuple):
        return len(value) * _cells(value[0]) if value else 0
    return math.prod(value.shape) if hasattr(type(value), "shape") else 1


def leaves(
    value: Any,
    key: str = "",
    attributes: Collection[str] | None = None,
    depth: int = _DEPTH,
    most_cells: int = MAX_CELLS,
) -> Iterator[tuple[str, Array]]:
    """Each array or number in the value, under the expression that gives it, such as `self.params['w']`."""
    if (array := numbers(value, most_cells)) is not None:
        yield key, array
        if not isinstance(value, list | tuple):
            return
    if not depth:
        return
    members: dict[str, Any] = {}
    if isinstance(value, list) and value and array is not None:
        members = {"[-1]": value[-1]}  # a history, whose last entry is the present
    elif isinstance(value, list | tuple) and value:
        members = {f"[{index}]": item for index, item in enumerate(value[:_MOST_MEMBERS])}
        members = members if len(value) <= _MOST_MEMBERS else {"[-1]": value[-1]}
    elif isinstance(value, dict) and len(value) <= 2 * _MOST_MEMBERS:
        members = {f"[{name!r}]": item for name, item in value.items()}
    elif hasattr(type(value), "named_parameters"):
        members = {f".{name}": item for name, item in value.named_parameters()}
    elif is_users_object(value):
        members = {f".{name}": item for name, item in vars(value).items() if attributes is None or name in attributes}
    for suffix, member in members.items():
        yield from leaves(member, key + suffix, None, depth - 1, most_cells)


def is_users_object(value: Any) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return (kind in (SimpleNamespace, Namespace) or is_users_class(kind)) and hasattr(value, "__dict__")


def kept(value: Any) -> Any:
    """A copy that later changes do not reach. Large data, and whatever cannot be copied, are shared."""
    with suppress(Exception):
        members = list(vars(value).values()) if is_users_object(value) else []
        return copy.deepcopy(value, {id(each): each for each in [value, *members] if _is_large(each)})
    return value


def _is_large(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) > COPIED_ITEMS
    return hasattr(type(value), "shape") and bool(np.prod(value.shape) > COPIED_CELLS)
