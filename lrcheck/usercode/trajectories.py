"""Find a descent in a recording: the data as the loop sees them, and the variables that hold the weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, permutations, product
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.classes import Classes, softmax
from lrcheck.usercode.samples import FEWEST_ROWS, MOST_CLASSES, one_hot_rows
from lrcheck.usercode.watching import Pass, Recorder, Site, Snapshot

UPDATES_READ = 13
MODERATE_LOGIT = 12.0  # past it, harmless clipping shows
_MOST_DESIGNS = 6
_MOST_SCALARS = 5
_MOST_MATCHED = 400


@dataclass(frozen=True, eq=False)
class TrainingSet:
    X: Array  # without a column of ones
    y: Array
    ones: str | None = None  # where the code's own matrix has them


class Weights(NamedTuple):
    """The variables that hold the weights."""

    keys: tuple[str, ...]  # the intercept's first, if it has one of its own
    has_intercept: bool
    intercept_last: bool = False
    classes: int = 0  # one against the rest: each variable has so many columns, and that of class 1 counts
    softmax: Classes | None = None
    by_class: bool = False  # under softmax, a row of weights for each class
    second_intercept: str | None = None  # a bias that is kept beside a column of ones

    def read(self, snapshot: Snapshot) -> Array | None:
        """With the intercept first."""
        if not all(key in snapshot for key in self.keys):
            return None
        if self.softmax:
            return self.softmax.gather([snapshot[key] for key in self.keys], self.by_class, self.intercept_last)
        pieces: list[Array] = []
        for value in (snapshot[key] for key in self.keys):
            if self.classes:
                if self.classes not in value.shape:
                    return None
                columns = np.moveaxis(value, value.ndim - 1 - value.shape[::-1].index(self.classes), 0)
                value = np.array(columns[1])
            elif len(self.keys) > 1 and value.size > 1 and len(pieces) < len(self.keys) - 1 and not np.ptp(value):
                value = value.ravel()[:1]  # one number, spread over the rows by broadcasting
            pieces.append(value.ravel())
        w = np.concatenate(pieces)
        w = np.roll(w, 1) if self.intercept_last else w
        if self.second_intercept:
            w[0] += snapshot.get(self.second_intercept, np.array(np.nan)).flat[0]
        return w


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Successive weights on one design. `batches` holds each update's rows, or None if it may use them all."""

    loop: Loop
    design: TrainingSet
    weights: Weights
    passes: list[Pass]
    before: Array
    after: Array
    batches: list[Array] | None = None

    @cached_property
    def A(self) -> Array:
        X = self.design.X
        return np.column_stack([np.ones(len(X)), X]) if self.weights.has_intercept else X

    @property
    def firsts(self) -> Array:
        """Which of the weights belong to the first column, which may be the ones."""
        return np.asarray(np.arange(self.before.shape[1]) % self.A.shape[1] == 0)

    def logits(self, w: Array) -> Array:
        """Every row's, for one vector of weights or several, in no order."""
        return np.ravel(self.A @ w.reshape(-1, self.A.shape[1]).T)

    @property
    def moves(self) -> Array:
        moves: Array = self.after - self.before
        return moves

    @property
    def batch_size(self) -> int:
        return len(self.batches[0]) if self.batches else len(self.design.y)

    def data(self) -> list[tuple[Array, Array]]:
        """Each update's rows and labels."""
        A, y = self.A, self.design.y
        return [(A[rows], y[rows]) for rows in self.batches] if self.batches else [(A, y)] * len(self.passes)

    @cached_property
    def feeds_the_logits(self) -> bool:
        """Whether the code computes some row's logit or probability from them, which shows that they are weights."""
        for index in range(len(self.passes))[1:3] or [0]:  # the first may start at zero, which shows nothing
            logits = np.abs(self.logits(np.r_[self.before[index], self.after[index]]))
            if classes := self.weights.softmax:  # no logit can be told from a probability, so look for both
                logits = np.r_[
                    logits[: _MOST_MATCHED // 2], softmax(classes.logits(self.A, self.before[index])).ravel()
                ]
            logits = logits[(logits > 0) & (logits < MODERATE_LOGIT)][:_MOST_MATCHED]
            written = self.passes[index].possible_logits
            if (np.searchsorted(written, logits * (1 - 1e-6)) == np.searchsorted(written, logits * (1 + 1e-6))).all():
                return False
        return True

    def only(self, chosen: Array) -> Trajectory:
        batches = self.batches and [self.batches[index] for index in chosen]
        passes = [self.passes[index] for index in chosen]
        return replace(self, passes=passes, before=self.before[chosen], after=self.after[chosen], batches=batches)

    def readable(self) -> Trajectory:
        """The first updates, and of those the ones at moderate logits if they are enough."""
        first = self.only(np.arange(min(len(self.passes), UPDATES_READ)))
        moderate = np.flatnonzero([np.abs(self.logits(w)).max() < MODERATE_LOGIT for w in first.before])
        return first.only(moderate) if 3 <= len(moderate) < len(first.passes) else first

    def fully_written(self) -> Trajectory:
        """Without the last updates, if the recording of lines ran out of room."""
        count = sum(bool(each.writes) for each in self.passes)
        return self if count == len(self.passes) else self.only(np.arange(max(count - 1, 1)))

    def samplings(self) -> Iterator[Trajectory]:
        """The same updates with each choice of rows that the values suggest."""
        found = set()
        for batches in [*self._rows_by_value(), self.rows_by_direction(0.95)]:
            sizes = Counter(len(rows) for rows in batches if rows is not None)
            for size, count in sizes.most_common(1):
                chosen = [index for index, rows in enumerate(batches) if rows is not None and len(rows) == size]
                rows = [np.sort(each) for each in batches if each is not None and len(each) == size]
                whole = all(np.array_equal(each, np.arange(len(self.design.y))) for each in rows)
                key = np.concatenate(rows).tobytes()
                if not whole and count >= max(len(batches) / 3, 2) and key not in found:
                    found.add(key)
                    yield replace(self.only(np.array(chosen)), batches=rows)

    def _rows_by_value(self) -> list[list[Array | None]]:
        """For each line, the rows whose logits, probabilities, features or numbers it writes."""
        A = self.A
        candidates: dict[tuple[Site, int], list[Array | None]] = {}
        for index, (each, w) in enumerate(zip(self.passes, self.before)):
            logits = np.abs(A @ w[: A.shape[1]])
            written: dict[Site, list[Array]] = {}
            for site, value in each.writes:
                written.setdefault(site, []).append(value)
            for site, values in written.items():
                # The same numbers again are the same rows, as when the loss and the gradient share a sigmoid.
                flat = np.concatenate([*{value.tobytes(): value.ravel() for value in values}.values()])
                if len(flat) > max(2 * A.size, _MOST_MATCHED):
                    continue
                size = np.abs(flat)
                ways = (
                    _positions(size, logits),
                    _positions(np.abs(np.log(size / (1 - size))), logits),
                    _matching_rows(values[-1], self.design.X),
                    flat.astype(int) if _are_row_numbers(flat, len(A)) else None,
                )
                for way, rows in enumerate(ways):
                    if rows is not None:
                        candidates.setdefault((site, way), [None] * len(self.passes))[index] = rows
        return list(candidates.values())

    def rows_by_direction(self, cosine: float) -> list[Array | None]:
        """A step on one row points along that row, whatever the formula."""
        A, moves = self.A, self.moves[:, : self.A.shape[1]]
        cosines = np.abs(moves @ A.T) / np.outer(np.linalg.norm(moves, axis=1), np.linalg.norm(A, axis=1))
        return [np.array([row.argmax()]) if row.max() > cosine else None for row in cosines]


def _positions(values: Array, known: Array) -> Array | None:
    """Where each value stands among the known ones, if each does exactly once."""
    room = 1e-6 * known.max()
    if not np.abs(known - values[0]).min() <= room:  # nearly every call ends here
        return None
    order = np.argsort(known)
    first, end = (np.searchsorted(known[order], values + shift) for shift in (-room, room))
    positions: Array = order[np.minimum(first, len(order) - 1)]
    return positions if (end - first == 1).all() else None


def _are_row_numbers(values: Array, rows: int) -> bool:
    return bool(1 < values.max() < rows and values.min() >= 0 and not (values % 1).any())


def _matching_rows(value: Array, X: Array) -> Array | None:
    for matrix in (value, value.T) if value.ndim == 2 and value.size > X.shape[1] + 1 else ():
        rows = _without_ones(matrix)[0]
        if rows.shape[1] == X.shape[1]:
            mix = np.sqrt(np.arange(2, X.shape[1] + 2))
            if (found := _positions(np.abs(rows @ mix), np.abs(X @ mix))) is not None:
                return found
    return None


def _without_ones(matrix: Array) -> tuple[Array, str | None]:
    if matrix.shape[1] > 1 and (matrix[:, 0] == 1).all():
        return matrix[:, 1:], "first"
    if matrix.shape[1] > 1 and (matrix[:, -1] == 1).all():
        return matrix[:, :-1], "last"
    return matrix, None


def trajectories(recording: Recorder, given: TrainingSet | None, classes: int = 0) -> Iterator[Trajectory]:
    """Every pairing of a loop, a design and changing variables whose sizes fit. `classes` asks for softmax."""
    for loop, passes in recording.passes.items():
        yield from in_loop(loop, passes, given, classes)


def in_loop(loop: Loop, passes: list[Pass], given: TrainingSet | None, classes: int = 0) -> Iterator[Trajectory]:
    if not passes or not (changing := changing_variables(passes)):
        return
    for design in islice(_designs(passes[0], given, classes), _MOST_DESIGNS):
        start = passes[0].before
        for weights in (
            _softmax_weights(start, changing, design, classes) if classes else _weights(start, changing, design)
        ):
            if found := follow(loop, design, weights, passes):
                yield found


def follow(loop: Loop, design: TrainingSet, weights: Weights, passes: list[Pass]) -> Trajectory | None:
    size = (design.X.shape[1] + weights.has_intercept) * (weights.softmax.sets if weights.softmax else 1)
    kept, starts, ends = [], [], []
    for each in passes:
        before, after = weights.read(each.before), weights.read(each.after)
        if before is None or after is None or not len(before) == len(after) == size or not np.isfinite(after).all():
            break
        if (before != after).any():
            kept.append(each)
            starts.append(before)
            ends.append(after)
    return Trajectory(loop, design, weights, kept, np.array(starts), np.array(ends)) if kept else None


def changing_variables(passes: list[Pass]) -> list[str]:
    """Those that exist before the loop and change in it. Counters are left out, and so are temporaries."""
    found = []
    for key, start in passes[0].before.items():
        later = [each.after[key] for each in passes[:UPDATES_READ] if key in each.after]
        changes = any(value.size != start.size or (value.ravel() != start.ravel()).any() for value in later)
        if start.size > 2 and all(np.array_equal(np.sort(value, None), np.sort(start, None)) for value in later):
            continue  # data that are shuffled
        grows = len(later) > 2 and later[0].size < later[1].size < later[2].size
        whole = key.removesuffix("[-1]")
        is_a_cell = whole != key and all(
            each.after.get(whole, start).size == passes[0].before.get(whole, start).size for each in passes[:2]
        )
        if (
            changes
            and not (grows or (is_a_cell and whole in passes[0].before))
            and (start.size > 1 or any((value % 1).any() for value in later))
        ):
            found.append(key)
    return found


def _weights(start: Snapshot, changing: list[str], design: TrainingSet) -> Iterator[Weights]:
    features = design.X.shape[1]
    scalars = [key for key in changing if start[key].size == 1]
    # An intercept that never moves is a fault to see, so constants are candidates too.
    constants = [key for key, value in start.items() if value.size == 1 and key not in changing and value % 1]
    constants = [key for key in constants if abs(start[key]) > 1e-5]  # a tolerance would pass for one unnoticed
    for key in changing:
        shape, size = start[key].shape, start[key].size
        if size == features + 1:
            yield Weights((key,), True, design.ones == "last")
            yield Weights((key,), True, design.ones != "last")
            beside = [other for other in scalars if design.ones and other != key][:2]
            yield from (Weights((key,), True, design.ones == "last", second_intercept=other) for other in beside)
        if size == features:
            yield from (Weights((other, key), True) for other in scalars if other != key)
            yield Weights((key,), False)
            yield from (Weights((other, key), True) for other in constants if other != key)
        if len(shape) == 2 and min(shape) > 1:
            yield from _one_against_the_rest(start, key, features)
    if 1 < features < _MOST_SCALARS and features <= len(scalars) <= _MOST_SCALARS + 1:
        for count in (features + 1, features):
            yield from (Weights(keys, count > features) for keys in permutations(scalars, count))


def _one_against_the_rest(start: Snapshot, key: str, features: int) -> Iterator[Weights]:
    for length, classes in (start[key].shape, start[key].shape[::-1]):
        if length == features + 1:
            yield from (Weights((key,), True, last, classes) for last in (False, True))
        elif length == features and classes <= MOST_CLASSES:
            intercepts = [other for other in start if start[other].size == classes]
            yield from (Weights((other, key), True, False, classes) for other in intercepts)
            yield Weights((key,), False, False, classes)


def _softmax_weights(start: Snapshot, changing: list[str], design: TrainingSet, number: int) -> Iterator[Weights]:
    features, is_last = design.X.shape[1], design.ones == "last"
    for key, reference, by_class in product(changing, (None, 0, -1), (False, True)):
        classes = Classes(number, reference)
        layout = partial(Weights, softmax=classes, by_class=by_class)
        if start[key].size == classes.sets * (features + 1):
            yield from (layout((key,), True, last) for last in (is_last, not is_last))
        elif start[key].size == classes.sets * features:
            # Intercepts that are all alike, and stay so, change no probability and cannot be seen.
            others = [other for other in start if start[other].size == classes.sets and other != key]
            yield from (layout((other, key), True) for other in others if _ever_differ(start[other], other in changing))
            yield layout((key,), False)


def _ever_differ(intercepts: Array, changes: bool) -> bool:
    return changes or bool(np.ptp(intercepts) and (intercepts % 1).any())


def _designs(first: Pass, given: TrainingSet | None, classes: int) -> Iterator[TrainingSet]:
    """The data as they were given, then as any variables hold them: rescaled, split or relabelled."""
    values = [*first.after.values(), *first.before.values(), *(write.value for write in first.writes[:200])]
    labels = [y for value in values if (y := as_labels(value, classes)) is not None]
    matrices = [side for value in values if value.ndim == 2 for side in (value, value.T)]
    matrices = [matrix for matrix in matrices if len(matrix) >= max(FEWEST_ROWS, matrix.shape[1] // 2)]
    if given:
        labels.insert(0, given.y)
        matrices.insert(0, given.X)
    pairs = [(matrix, y) for matrix in matrices for y in labels if len(y) == len(matrix)]
    pairs += [(matrix[:, :-1], y) for matrix in matrices if (y := as_labels(matrix[:, -1], classes)) is not None]
    if given:  # a square matrix, such as a penalty's, may end in a column that looks like labels
        pairs = [(matrix, y) for matrix, y in pairs if len(y) == len(given.y) or len(y) > matrix.shape[1] + 1]
    found = set()
    # A single column is more often a result than a feature, so it comes last.
    for matrix, y in sorted(pairs, key=lambda pair: pair[0].shape[1] == 1 and (not given or given.X.shape[1] > 1)):
        X, ones = _without_ones(matrix)
        design = TrainingSet(X, y, ones)
        key = (X.tobytes(), design.y.tobytes())
        if key not in found and X.size and np.isfinite(X).all() and np.ptp(X, axis=0).any():
            found.add(key)
            yield design


def as_labels(value: Array, classes: int) -> Array | None:
    """Counting from 0, if it holds labels of two classes, or of so many."""
    if classes and (rows := one_hot_rows(value)) is not None:
        return 1.0 * rows.argmax(1) if rows.shape[1] == classes else None
    if value.size < FEWEST_ROWS or value.squeeze().ndim != 1 or (value % 1).any():
        return None
    distinct, labels = np.unique(value.ravel(), return_inverse=True)
    return 1.0 * labels if len(distinct) == (classes or 2) else None
