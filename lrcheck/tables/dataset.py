"""`read_table`: choose the target and the features, and say what was used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lrcheck import datasets
from lrcheck.objective import Array
from lrcheck.problem import require_size
from lrcheck.results import InputError, Result, counted, listing, paragraph
from lrcheck.tables import columns
from lrcheck.tables.delimited import Format
from lrcheck.tables.files import read_cells

PRESETS = {"iris": (0, "virginica"), "iris2": (50, "versicolor")}  # the first row, and the positive class


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(Result):
    X: pd.DataFrame
    y: Array  # 1.0 for the positive class
    target: str
    positive: str
    negative: tuple[str, ...]
    baselines: dict[str, str]  # for each category, the level that has no column
    rows_left_out: int
    left_out: tuple[str, ...]
    standardized: bool

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.X.columns)

    @property
    def rows(self) -> int:
        return len(self.y)

    def _fields(self) -> dict[str, Any]:
        names = (
            "target",
            "positive",
            "negative",
            "features",
            "baselines",
            "rows",
            "rows_left_out",
            "left_out",
            "standardized",
        )
        return {name: getattr(self, name) for name in names}

    def _text(self) -> str:
        against = listing(self.negative, 3) or "nothing"
        text = f"Used {counted(self.rows, 'row')}: {self.target} = {self.positive} against {against}, on "
        text += f"{'standardised ' * self.standardized}{listing(self.features, 60) or 'the intercept alone'}."
        if self.baselines:
            text += f" Baselines: {listing((f'{name}={level}' for name, level in self.baselines.items()), 60)}."
        return paragraph(text + f" Left out: {'; '.join(self.left_out)}." * bool(self.left_out))


def read_table(
    source: Any,
    target: str | int | None = None,
    positive: Any = None,
    features: str | Sequence[str | int] | None = None,
    categorical: str | Sequence[str | int] = (),
    standardize: bool = False,
    **file_format: Any,
) -> Dataset:
    """Read a path, "-" for standard input, a DataFrame, "iris" or "iris2".

    `file_format` takes header, skip, delimiter, decimal, thousands, encoding and sheet.
    """
    form, notes = Format(**file_format), list[str]()
    if isinstance(source, str) and source in PRESETS:
        (X, species), (first, usual) = datasets.iris_table(), PRESETS[source]
        source = pd.DataFrame(X, columns=datasets.IRIS_FEATURES).assign(species=species)[first:]
        target, positive = target or "species", positive or usual
    frame, label_column = read_cells(source, form, notes)
    table = _named_columns(frame, form)
    if not table:
        raise InputError("The table has no rows.")
    chosen = None if features is None else [_find(table, name) for name in _names(features, table)]
    categories = {_find(table, name) for name in _names(categorical, table)}
    target = _find(table, target) if target is not None else label_column or _only_two_valued(table, chosen or [])
    if chosen is None:
        chosen = _usable_features(table, target, categories, notes)
    elif target in chosen or len(set(chosen)) < len(chosen):
        raise InputError(f"The features must all differ, and must not include the target {target!r}.")
    for name in chosen:
        if name not in categories:
            columns.require_no_stray_cell(
                table[name], form, "If the column is a category, pass --categorical; to leave it out, --features."
            )
    columns.require_no_stray_cell(table[target], form, "The labels must be all numbers or all text.")

    gaps = {name: missing for name in (target, *chosen) if (missing := table[name].isna().to_numpy()).any()}
    dropped = np.any(list(gaps.values()), axis=0) if gaps else np.zeros(len(table[target]), bool)
    if gaps:
        where = listing(f"{name}: {missing.sum():,}" for name, missing in gaps.items())
        if dropped.all():
            raise InputError(f"Every row has a missing value ({where}). Leave columns out with --features.")
        notes.append(f"{counted(int(dropped.sum()), 'row')} with a missing value ({where})")
        table = {name: table[name][~dropped] for name in (target, *chosen)}
    labels, codes = columns.levels(table[target])
    place = _positive_place(table[target], labels, codes, positive)
    X, baselines = _design({name: table[name] for name in chosen}, categories, len(codes), notes, standardize)
    positive, negative = (
        labels[place] if place >= 0 else "1",
        tuple(label for j, label in enumerate(labels) if j != place),
    )
    return Dataset(
        X, 1.0 * (codes == place), target, positive, negative, baselines, int(dropped.sum()), tuple(notes), standardize
    )


def _named_columns(frame: pd.DataFrame, form: Format) -> dict[str, pd.Series]:
    """The columns by name, without blank rows and without columns that have neither a name nor a value."""
    require_size(*frame.shape)
    names = [" ".join(str(name).split()) for name in frame.columns]
    cells = [
        columns.cleaned(frame.iloc[:, j], form).rename(name or f"unnamed column {j + 1}")
        for j, name in enumerate(names)
    ]
    blank = np.ones(len(frame), bool)
    for column in cells:
        if not (blank := blank & column.isna().to_numpy()).any():
            break
    table = {
        column.name: column[~blank] if blank.any() else column
        for name, column in zip(names, cells)
        if not blank.all() and (name or column.count())
    }
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; rename them.")
    return table


def _names(names: str | Sequence[str | int], table: dict[str, pd.Series]) -> Sequence[str | int]:
    return (
        names
        if not isinstance(names, str)
        else [names]
        if names in table
        else [name for name in names.split(",") if name]
    )


def _find(table: dict[str, pd.Series], wanted: str | int) -> str:
    if str(wanted) in table:
        return str(wanted)
    matches = [name for name in table if columns.key(name) == columns.key(wanted)]
    if len(matches) != 1:
        raise InputError(f"There is no column {wanted!r}. The columns are {listing(map(repr, table), 30)}.")
    return matches[0]


def _only_two_valued(table: dict[str, pd.Series], features: list[str]) -> str:
    candidates = [name for name, column in table.items() if name not in features and columns.has_two_values(column)]
    for name, column in table.items():
        if name not in (*features, *candidates) and (stray := columns.mistyped_label(column)) is not None:
            raise InputError(
                f"Column {name!r} would have two values but for {column[stray]!r} at {column.index.name} {stray}. "
                "Correct that cell, or choose the target with --target."
            )
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise InputError(
            f"Several columns have two values: {listing(map(repr, candidates), 30)}. Choose with --target."
        )
    raise InputError(
        f"No column has exactly two values. Choose one of {listing(map(repr, table), 30)} with "
        "--target, and its positive class with --positive."
    )


def _usable_features(table: dict[str, pd.Series], target: str, categories: set[str], notes: list[str]) -> list[str]:
    usable = []
    for j, (name, column) in enumerate(table.items()):
        if name == target:
            continue
        if column.first_valid_index() is None:
            notes.append(f"{name} (empty)")
        elif not columns.is_numeric(column) and column.nunique() == 1:  # its gaps must not cost any rows
            notes.append(f"{name} (one level only)")
        elif name not in categories and columns.identifies_rows(column, first=j == 0 and len(table) > 2):
            notes.append(f"{name} (identifies rows; --features can keep it)")
        else:
            usable.append(name)
    return usable


def _positive_place(column: pd.Series, labels: list[str], codes: Array, positive: Any) -> int:
    if positive is not None:
        number = pd.to_numeric(str(positive), errors="coerce") if columns.is_numeric(column) else np.nan
        wanted = columns.key(positive if np.isnan(number) else float(number))
        if wanted not in (keys := [columns.key(label) for label in labels]):
            raise InputError(f"Column {column.name!r} has no label {positive!r}; it has {listing(map(repr, labels))}.")
        return keys.index(wanted)
    if len(labels) > 2:
        rarest = int(np.bincount(codes).argmin())
        raise InputError(
            f"Column {column.name!r} has {len(labels):,} labels ({listing(map(repr, labels), 5)}); "
            f"the rarest, {labels[rarest]!r}, "
            f"is at {column.index.name} {column.index[codes == rarest][0]}. Correct it, or set one "
            "class against the rest with --positive."
        )
    return -1 if len(labels) == 1 and columns.key(labels[0]) in ("0", "-1", "no", "false") else len(labels) - 1


def _design(
    table: dict[str, pd.Series], categories: set[str], rows: int, notes: list[str], standardize: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    coded = {
        name: columns.levels(column)
        for name, column in table.items()
        if name in categories or not columns.is_numeric(column)
    }
    require_size(rows, sum(len(coded[name][0]) - 1 if name in coded else 1 for name in table))
    parts: list[tuple[str, Array]] = []
    for name, column in table.items():
        if name not in coded:
            parts.append((name, column.to_numpy(float)))
            continue
        levels, codes = coded[name]
        notes += [f"{name} (one level only)"] * (len(levels) == 1)
        parts += [(f"{name}={level}", 1.0 * (codes == place)) for place, level in enumerate(levels[1:], 1)]
    values = {j: datasets.standardized(part) if standardize else part for j, (_, part) in enumerate(parts)}
    X = pd.DataFrame(values, pd.RangeIndex(rows), copy=False)
    X.columns = [name for name, _ in parts]
    return X, {name: levels[0] for name, (levels, _) in coded.items() if len(levels) > 1}
