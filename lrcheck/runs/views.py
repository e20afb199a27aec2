"""Variables that hold weights in some other shape, and how to look at them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode.trajectories import as_labels, changing_variables
from lrcheck.usercode.watching import Pass, Snapshot

Views = Mapping[str, Callable[[Array], Array]]


def views_for(passes: list[Pass]) -> Views:
    start = passes[0].before
    rows = {value.size for value in start.values() if as_labels(value, 0) is not None}
    views = {}
    for key in changing_variables(passes):
        later = [each.after[key] for each in passes if key in each.after]
        if len({value.shape for value in later}) == 1 and (view := _view(start[key], later, rows)):
            views[key] = view
    return views


def viewed(snapshot: Snapshot, views: Views) -> Snapshot:
    return snapshot | {key: view(snapshot[key]) for key, view in views.items() if key in snapshot}


def viewed_passes(passes: list[Pass], views: Views) -> list[Pass]:
    return [Pass(viewed(each.before, views), viewed(each.after, views), each.writes) for each in passes]


def _view(start: Array, later: list[Array], rows: set[int]) -> Callable[[Array], Array] | None:
    shape, size = later[0].shape, later[0].size
    if size in rows and not any(map(np.ptp, later)):  # one number, repeated for each row
        return partial(_corner, ())
    if size > start.size and size / start.size in rows:  # broadcasting has made a copy for each row
        return partial(_corner, start.shape)
    if start.size == 1 < size:  # a plain 0 at the start
        return lambda value: np.full(shape, value.item()) if value.size == 1 else value
    if start.shape == shape and len(shape) == 2 and min(shape) > 1:  # one class's weights among all
        moved = np.any([value != start for value in later], axis=0)
        for axis in (0, 1):
            if len(lines := np.flatnonzero(moved.any(1 - axis))) == 1:
                return partial(np.take, indices=lines[0], axis=axis)
    return None


def _corner(shape: tuple[int, ...], value: Array) -> Array:
    if value.ndim == len(shape):
        return np.asarray(value[tuple(slice(length) for length in shape)])
    return value.ravel()[: int(np.prod(shape))]
