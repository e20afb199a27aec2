"""Which rows each update of a watched run used, and how they were drawn."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.family import row_loss
from lrcheck.runs.record import Record
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory
from lrcheck.usercode.watching import Pass, Site

Batches = list[Array | None]  # for each update its rows, if they are known

_SHUFFLES = {"shuffle", "permutation", "randperm", "sample"}
_MOST_SIZES = 6


def batchings(trajectory: Trajectory, choices: Iterable[Batches]) -> Iterator[Trajectory]:
    """The updates with each of these choices of rows. A short last batch is left out."""
    found = set()
    for batches in choices:
        for size, count in Counter(len(rows) for rows in batches if rows is not None).most_common(1):
            chosen = [index for index, rows in enumerate(batches) if rows is not None and len(rows) == size]
            rows = [each for each in batches if each is not None and len(each) == size]
            key = np.concatenate(rows).tobytes()
            if size < len(trajectory.design.y) and 2 * count >= len(batches) and vary(rows) and key not in found:
                found.add(key)
                yield replace(trajectory.only(np.array(chosen)), batches=rows)


def vary(batches: list[Array]) -> bool:
    return any(not np.array_equal(rows, batches[0]) for rows in batches)


def rows_seen(trajectory: Trajectory) -> Iterator[Batches]:
    """Unlike the probes of `check`, real data repeat rows and have near ties, so logits do not tell rows apart."""
    yield from _by_value(trajectory)
    yield _by_direction(trajectory)


def row_choices(trajectory: Trajectory) -> Iterator[Batches]:
    """Those that were seen, and then guesses, which only a rule that fits can bear out."""
    return chain(rows_seen(trajectory), _by_number(trajectory), _by_position(trajectory))


def sampling(trajectory: Trajectory, restarted: Trajectory | None, record: Record) -> tuple[str, Array]:
    """How the rows are drawn, and their order if that is fixed. `restarted` is the second epoch's first update."""
    assert trajectory.batches
    table, size = np.column_stack([trajectory.design.X, trajectory.design.y]), trajectory.batch_size
    shuffles, as_given = bool(record.names & _SHUFFLES), np.arange(len(table))
    logs = [id(each.writes) for each in record.first]
    starts = [size * logs.index(id(each.writes)) for each in trajectory.passes]
    early = [(at, rows) for at, rows in zip(starts, trajectory.batches) if at + size <= len(table)]
    if record.restart:
        early = [(at, rows) for at, rows in early if at < size * (record.restart - 1)]
    again = [rows for rows, *_ in rows_seen(restarted) if rows is not None and len(rows) == size] if restarted else []
    for order in [as_given, *_permutations(record.first[0], len(table))]:
        if all(_are_same(table, rows, order[at : at + size]) for at, rows in early):
            is_fixed = any(_are_same(table, rows, order[:size]) for rows in again) if again else not shuffles
            return ("in_order", order) if is_fixed else ("shuffle", as_given)
    return "shuffle" if record.restart and shuffles else "replace", as_given


def _are_same(table: Array, rows: Array, others: Array) -> bool:
    """In any order, and by value, since equal rows cannot be told apart."""
    return np.array_equal(np.sort(table[rows], axis=0), np.sort(table[others], axis=0))


def _by_value(trajectory: Trajectory) -> Iterator[Batches]:
    """From each line that writes some of the rows, as a variable or as an argument."""
    X, y = trajectory.design.X, trajectory.design.y
    mix = np.sqrt(np.arange(2, X.shape[1] + 2))
    order = np.argsort(X @ mix, kind="stable")
    marks, room = (X @ mix)[order], 1e-12 * np.abs(X).max() * mix.sum()
    found: defaultdict[tuple[Site, int], Batches] = defaultdict(lambda: [None] * len(trajectory.passes))
    for index, each in enumerate(trajectory.passes):
        written = _stacked(each)
        for site, value in written.items():
            for way, (features, last) in enumerate(_as_rows(value, X.shape[1])):
                first, end = (np.searchsorted(marks, features @ mix + shift) for shift in (-room, room))
                if (end > first).all():
                    equals = [order[start:stop] for start, stop in zip(first, end)]
                    guesses = [*(other.ravel() for other in written.values()), last]
                    rows = _with_their_labels(equals, y, guesses, trajectory.moves[index], trajectory.A)
                    found[site, way][index] = rows
    yield from found.values()


def _stacked(each: Pass) -> dict[Site, Array]:
    """What each line wrote. A line in a loop over a batch writes one row, or one label, after another."""
    values: defaultdict[Site, list[Array]] = defaultdict(list)
    for site, value in each.writes:
        values[site].append(value)
    return {
        site: np.array(found) if len(found) > 2 and len({value.shape for value in found}) == 1 else found[-1]
        for site, found in values.items()
    }


def _as_rows(value: Array, width: int) -> Iterator[tuple[Array, Array]]:
    """The features that a value may hold, and its last column. Ones may come first, and ones or labels last."""
    may_fit = value.ndim <= 2 and any(width <= length <= width + 2 for length in value.shape or (1,))
    for matrix in map(np.atleast_2d, (value, value.T)) if may_fit else ():
        if width <= matrix.shape[1] <= width + 2:
            yield matrix[:, :width], matrix[:, -1]
        if width < matrix.shape[1] <= width + 2 and (matrix[:, 0] == 1).all():
            yield matrix[:, 1 : width + 1], matrix[:, -1]


def _with_their_labels(equals: list[Array], y: Array, guesses: list[Array], move: Array, A: Array) -> Array:
    """Equal rows may have either label. A lone row's shows in the move, and a batch's are in some variable."""
    if len(equals) == 1:
        guesses = [np.array([move @ A[equals[0][0]] > 0])]
    for labels in (guess > 0 for guess in guesses if guess.size == len(equals) and len(np.unique(guess)) <= 2):
        fitting = [rows[y[rows] == label] for rows, label in zip(equals, labels)]
        if all(map(len, fitting)):
            return np.array([rows[0] for rows in fitting])
    return np.array([rows[0] for rows in equals])


def _by_direction(trajectory: Trajectory) -> Batches:
    """A step on one row points along that row, to the side of its label."""
    signed = trajectory.A * (2 * trajectory.design.y - 1)[:, None]
    signed /= np.linalg.norm(signed, axis=1, keepdims=True)
    cosines = (np.nan_to_num(signed @ move) / np.linalg.norm(move) for move in trajectory.moves)
    return [np.array([each.argmax()]) if each.max() > 1 - 1e-6 else None for each in cosines]


def _by_number(trajectory: Trajectory) -> Iterator[Batches]:
    """From each line that writes what could be row numbers."""
    written, rows = [_stacked(each) for each in trajectory.passes], len(trajectory.design.y)
    for site in written[-1]:
        values = [each[site].ravel() for each in written if site in each]
        if len(values) < len(written) or values[-1][0] % 1:
            continue
        numbers = np.concatenate(values)
        if not (numbers % 1).any() and numbers.min() >= 0 and 1 < numbers.max() < rows:
            yield [each.astype(int) for each in values]


def _by_position(trajectory: Trajectory) -> Iterator[Batches]:
    """Slices that no variable holds: one after another, of the data or of a permutation."""
    rows, start = len(trajectory.design.y), trajectory.passes[0].before
    sizes = [int(value) for value in start.values() if value.ndim == 0 and 1 < value < rows and not value % 1]
    sizes += [value for value in trajectory.loop.code.co_consts if isinstance(value, int) and 2 < value < rows]
    for size in list(dict.fromkeys(chain([1], sizes)))[:_MOST_SIZES]:
        starts = np.arange(len(trajectory.passes)) % -(-rows // size) * size
        for order in [np.arange(rows), *_permutations(trajectory.passes[0], rows)]:
            # A permutation holds for the first epoch only.
            yield [order[at : at + size] if at == index * size else None for index, at in enumerate(starts)]
        yield [np.arange(rows)[at : at + size] for at in starts]


def _permutations(first: Pass, rows: int) -> list[Array]:
    vectors = (value for value in first.before.values() if value.shape == (rows,))
    return [value.astype(int) for value in vectors if np.array_equal(np.sort(value), np.arange(rows))]


def batch_loss_place(trajectory: Trajectory) -> Place | None:
    """The line that writes the loss of each update's own rows."""
    size, last = trajectory.batch_size, len(trajectory.passes) - 1
    (A, y), writes = trajectory.data()[last], trajectory.passes[last].writes
    sums = [row_loss((2 * y - 1) * (A @ w[last])).sum() for w in (trajectory.before, trajectory.after)]
    losses = np.outer(sums, [1, 1 / size]).ravel()
    sites = [site for site, value in writes if value.size == 1 and np.isclose(abs(value.item()), losses, 1e-5, 0).any()]
    return sites[-1].place if sites else None
