"""Where a loop's data and weights may be, among the many variables of a real program."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.runs.record import SMALL_CELLS, Record, root
from lrcheck.usercode import bytecode
from lrcheck.usercode.samples import FEWEST_ROWS
from lrcheck.usercode.trajectories import (
    MODERATE_LOGIT,
    TrainingSet,
    Trajectory,
    as_labels,
    changing_variables,
    follow,
    in_loop,
)
from lrcheck.usercode.watching import Pass, Snapshot

_MOST_LABELS = 4
_VALUES_MATCHED = 50
_FAINTEST_LOGIT = 1e-8

_with_ones: WeakKeyDictionary[TrainingSet, Array] = WeakKeyDictionary()


class _OnOwnData(Trajectory):
    @cached_property
    def A(self) -> Array:
        """Real data may be large, so the candidates on one design share it."""
        if self.weights.has_intercept and self.design not in _with_ones:
            _with_ones[self.design] = super().A
        return _with_ones[self.design] if self.weights.has_intercept else self.design.X

    @cached_property
    def feeds_the_logits(self) -> bool:
        return is_computed_from(self, np.hstack([self.before, self.after]))


def _feed(points: Array, A: Array, each: Pass) -> bool:
    """A lone logit may be some other round number of typed-in data, but its probability can be nothing else."""
    known = np.sort(np.abs(A @ points.T).ravel())
    weights = np.sort(np.abs(points.ravel()))
    for _, value in each.writes:
        sizes = np.abs(value.ravel()[:_VALUES_MATCHED])
        logits = np.abs(np.log(sizes / (1 - sizes)))
        # On a row such as (1, 0), a loop's own logit would pass for a weight that feeds itself.
        is_a_weight = value.size == 1 and _are_among(logits, weights)
        if _are_among(logits[~(logits > MODERATE_LOGIT)], known) and not is_a_weight:
            return True
        if (value.size > 2 or sizes[0] > MODERATE_LOGIT) and _are_among(sizes, known):
            is_round = np.allclose(sizes, np.round(sizes, 3), rtol=1e-12, atol=0)
            if not is_round and not _are_among(sizes, weights):
                return True
    return False


def _are_among(values: Array, known: Array) -> bool:
    values = values[~(values < _FAINTEST_LOGIT)]
    if not len(values) or not values[0] <= 1.001 * known[-1]:
        return False
    may_be_rough = len(set(values.tolist())) > 8 + len(known) / 2000  # enough of them to allow for float32
    room = (1e-5 if may_be_rough else 1e-10) * (values + 1e-2)
    return bool((np.searchsorted(known, values - room) < np.searchsorted(known, values + room)).all())


def first_passes(record: Record) -> list[Pass]:
    """Without the loop's own variable, which may walk over rows or over the weights of an earlier run."""
    first, loop = record.first[0], record.loop
    header = bytecode.line_effects(loop.code)[loop.line].assigns if loop.last_line > loop.line else set()
    start = {key: value for key, value in first.before.items() if root(key) not in header}
    return [replace(first, before=start), *record.first[1:]]


def is_computed_from(trajectory: Trajectory, points: Array) -> bool:
    """Whether the passes compute logits from these weights, of which each has one or more.

    Among so many rows some number always matches by chance, so all of a line's numbers must.
    """
    indices = range(len(trajectory.passes))[1:3] or [0]  # the first may start at zero, which shows nothing
    return all(
        _feed(points[index].reshape(-1, trajectory.A.shape[1]), trajectory.A, trajectory.passes[index])
        for index in indices
    )


def candidates(
    record: Record, passes: list[Pass], callers: Callable[[], Iterator[Snapshot]]
) -> Iterator[list[Trajectory]]:
    """The data are sought in what the loop names, then in its separate columns, then ever further out."""
    first, loop = passes[0], record.loop
    changing, named = changing_variables(passes), record.mentioned(loop.line, loop.last_line)
    near = {key: value for key, value in first.before.items() if key in changing or root(key) in named}
    state = {key: value for key, value in near.items() if key in changing or value.size == 1}
    written = {f"{site.line}:{site.name}": value for site, value in first.writes if value.size >= FEWEST_ROWS}
    constant = {key: value for key, value in near.items() if key not in changing}
    scopes = chain(
        [(near, None)],
        ((state, design) for design in _other_designs(constant)),
        [(first.before | written, None)],
        (({f"caller {key}": value for key, value in scope.items()} | near, None) for scope in callers()),
    )
    seen = set()
    for start, given in scopes:
        opening = Pass(start, {key: first.after[key] for key in start.keys() & first.after.keys()}, [])
        found = []
        for each in in_loop(loop, [opening, *passes[1:]], given):
            X, y = each.design.X, each.design.y
            key = (X.shape, X[:SMALL_CELLS].tobytes(), y.tobytes(), each.weights)
            if key not in seen and (whole := follow(loop, each.design, each.weights, passes)):
                seen.add(key)
                found.append(_OnOwnData(loop, each.design, each.weights, whole.passes, whole.before, whole.after))
        if found:
            # Rows that are found in the training set are found in the whole table too.
            yield sorted(found, key=lambda each: len(each.design.y))


def _other_designs(variables: Snapshot) -> Iterator[TrainingSet]:
    """Each feature may be a variable of its own, the labels a table's first column, or the rows very few."""
    vectors = {key: value.ravel() for key, value in variables.items() if value.squeeze().ndim == 1}
    tables = [value for value in variables.values() if value.ndim == 2 and value.shape[1] > 1]
    labels = [(key, y) for key, value in vectors.items() if (y := as_labels(value, 0)) is not None]
    for key, y in labels[-_MOST_LABELS:]:
        columns = [value for other, value in vectors.items() if other != key and len(value) == len(y) and np.ptp(value)]
        if columns:
            yield TrainingSet(np.column_stack(columns), y)
        sides = (side for table in tables for side in (table, table.T))
        yield from (TrainingSet(side, y) for side in sides if len(side) == len(y) < side.shape[1] // 2)
    for table in tables:
        if (first := as_labels(table[:, 0], 0)) is not None:
            yield TrainingSet(table[:, 1:], first)
