"""Make a fixed case, or a user's data, small."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.model.arrays import Array


def shrink(case: Case, fails: Callable[[Case], bool], attempts: int) -> None:
    """Greedily take any simpler case that still fails."""
    improved = True
    while improved:
        improved = False
        for simpler in _simpler(case):
            if (attempts := attempts - 1) < 0:
                return
            if fails(simpler):
                case, improved = simpler, True
                break


def _simpler(case: Case) -> Iterator[Case]:
    count, columns = case.rows.shape
    repeats = np.ones(count, int) if case.repeats is None else case.repeats

    def with_repeats(changed: Array) -> Case:
        return replace(case, repeats=None if changed.max() == 1 else changed).take(changed > 0)

    chunk = count // 2
    while chunk >= max(1, count // 16):
        for first in range(0, count, chunk):
            changed = repeats.copy()
            changed[first : first + chunk] = 0
            yield with_repeats(changed)
            if case.repeats is not None:  # fewer distinct rows, but as many in all
                changed[np.flatnonzero(changed)[0]] += case.n - changed.sum()
                yield with_repeats(changed)
        chunk //= 2
    for column in range(columns - 1, 0, -1) if columns > 2 else ():
        yield replace(
            case, rows=np.delete(case.rows, column, 1), w=np.delete(case.w.reshape(-1, columns), column, 1).ravel()
        )
    cut = int(repeats.max()) // 2
    while cut:
        yield with_repeats(repeats - cut * (np.arange(count) == repeats.argmax()))
        cut //= 2
    for digits in (0, 1, 2):
        if not np.array_equal(rows := _rounded(case.rows, digits), case.rows):
            yield replace(case, rows=rows)
        if not np.array_equal(w := _rounded(case.w, digits), case.w):
            yield replace(case, w=w)


def _rounded(values: Array, digits: int) -> Array:
    if values.size > 1000:
        return values
    return np.array([float(f"{value:.{digits}e}") for value in values.ravel()]).reshape(values.shape) + 0.0


def corners(case: Case) -> set[str]:
    """The special shapes and values that it has. A counterexample must not shrink into a new one."""
    rows, columns = case.X.shape
    applies = {
        "one row": rows == 1,
        "square": rows == columns,
        "wide": rows < columns,
        "zero": not case.logits.any(-1).all() if case.classes else not case.logits.all(),
        "a class is absent": bool(case.classes) and not case.class_totals.all(),
        "as many as classes": bool(case.classes) and case.class_count in (rows, columns),
    }
    return {name for name in applies if applies[name]}
