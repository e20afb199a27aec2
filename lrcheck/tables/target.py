"""Which column is the target, and which of its labels is positive."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lrcheck.model.arrays import Array
from lrcheck.results import InputError, counted, listing
from lrcheck.tables.cells import Table
from lrcheck.tables.columns import Column, Kind, key
from lrcheck.tables.header import HEAD

USUAL_NAMES = ("y", "target", "label", "outcome", "response")
MOST_LABELS = 5  # two, and a few codes such as 9 for unknown
ROWS_PER_STRAY = 20
FEWEST_ROWS = 8  # below this, one cell is not rare
LARGEST_WHOLE = 2**53


def only_two_valued(columns: list[Column], table: Table) -> str:
    """A column that has two values but for a few cells may be the target too, so it stops the guess."""
    tallies = {
        column.name: pd.Series(column.values).value_counts()
        for column in columns
        if column.kind != Kind.DATES and len(pd.unique(column.values[:HEAD])) <= MOST_LABELS + 1
    }
    candidates = [name for name, counts in tallies.items() if len(counts) == 2]
    if len(candidates) > 1:
        raise InputError(
            f"Several columns have two values: {listing(map(repr, candidates), 30)}. Choose with --target."
        )
    if candidates and key(candidates[0]) in USUAL_NAMES:
        return candidates[0]
    for column in columns:
        if 2 < len(counts := tallies.get(column.name, pd.Series())) <= MOST_LABELS:
            strays, rows = counts.iloc[2:].sum(), counts.sum()
            if key(column.name) in USUAL_NAMES or (rows >= FEWEST_ROWS and strays <= max(rows / ROWS_PER_STRAY, 1)):
                row = int(np.isin(column.values, counts.index[2:]).argmax())
                raise InputError(
                    f"Column {column.name!r} would have two values but for {counted(strays, 'cell')}, such as "
                    f"{column.label(column.values[row])!r} at {table.place(row)}. Correct that, delete the line if it "
                    "holds units or names, or choose the target with --target and its class with --positive."
                )
    if not candidates:
        raise InputError(
            f"No column has exactly two values. Choose one of {listing((repr(c.name) for c in columns), 30)} with "
            "--target, and its positive class with --positive, or all its classes with --multiclass."
        )
    return candidates[0]


def usually_named(columns: list[Column]) -> str:
    """With several classes, the values do not tell a target from a category, so only its name can."""
    candidates = [column.name for column in columns if key(column.name) in (*USUAL_NAMES, "class")]
    if len(candidates) != 1:
        names = listing((repr(column.name) for column in columns), 30)
        raise InputError(f"With --multiclass, choose the column of classes with --target: one of {names}.")
    return candidates[0]


def class_labels(column: Column) -> tuple[Array, tuple[str, ...]]:
    """Each row's label, as a number if the column holds numbers; and the labels in sorted order."""
    labels, codes = column.coded()
    if column.levels:
        return np.array(labels)[codes], tuple(sorted(labels))
    whole = (column.values % 1 == 0).all() and np.abs(column.values).max() < LARGEST_WHOLE
    return column.values.astype(int) if whole else column.values, tuple(labels)


def find_label(wanted: object, labels: Sequence[str], column: str) -> str:
    """The label as the file spells it."""
    text, numbers = str(wanted), pd.to_numeric(list(labels), errors="coerce")
    number = pd.to_numeric(text, errors="coerce")
    alike = [label for label, value in zip(labels, numbers) if value == number or key(label) == key(text)]
    matches = [text] if text in labels else alike
    if len(matches) != 1:
        raise InputError(f"Column {column!r} has no label {wanted!r}; it has {listing(map(repr, labels))}.")
    return matches[0]


def outcomes(column: Column, positive: object, table: Table) -> tuple[Array, str, tuple[str, ...]]:
    """1.0 where a row is positive, the positive label, and the other labels."""
    labels, codes = column.coded()
    numbers = pd.to_numeric(labels, errors="coerce")
    if positive is not None:
        chosen = find_label(positive, labels, column.name)
    elif len(labels) > 2:
        rarest = int(np.bincount(codes).argmin())
        raise InputError(
            f"Column {column.name!r} has {len(labels):,} labels ({listing(map(repr, labels), 5)}); the rarest, "
            f"{labels[rarest]!r}, is at {table.place(int((codes == rarest).argmax()))}. Correct it, set one "
            "class against the rest with --positive, or keep them all with --multiclass."
        )
    elif len(labels) == 1 and key(labels[0]) in ("0", "-1", "no", "false"):
        return np.zeros(len(codes)), "1", tuple(labels)
    else:  # sorted order, even where a category has an order of its own
        chosen = max(sorted(labels), key=key) if np.isnan(numbers).any() else max(zip(numbers, labels))[1]
    return 1.0 * (codes == labels.index(chosen)), chosen, tuple(label for label in labels if label != chosen)
