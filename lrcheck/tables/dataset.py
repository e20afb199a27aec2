"""`read_table`: choose the target and the features, and say what was used."""

from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lrcheck import datasets
from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_count, require_size
from lrcheck.results import InputError, Result, counted, listing, paragraph
from lrcheck.tables.cells import NUMBER_LIKE, Format, Table
from lrcheck.tables.columns import Column, Kind, key, read_column
from lrcheck.tables.files import read_source
from lrcheck.tables.target import class_labels, find_label, only_two_valued, outcomes, usually_named

PRESETS = {"iris": (0, "virginica"), "iris2": (50, "versicolor")}  # the first row, and the positive class
_UNNAMED = "unnamed column"

Names = str | int | Sequence[str | int]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(Result):
    X: pd.DataFrame
    y: Array  # 1.0 for the positive class; with `multiclass`, the labels
    sample_weight: Array | None
    target: str
    positive: str | None  # None with `multiclass`
    negative: tuple[str, ...]
    classes: tuple[str, ...]  # the name of each value of y, in sorted order
    weight: str | None
    baselines: dict[str, str]  # for each category, the level that has no column
    merged: tuple[str, ...]  # spellings that were read as another level
    rows_left_out: int
    left_out: tuple[str, ...]
    standardized: bool

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.X.columns)

    @property
    def rows(self) -> int:
        return len(self.y)

    def code(self, label: str) -> Any:
        """The value of y that stands for one of the file's labels, as a key for `class_weight`."""
        if self.positive is None:
            return np.unique(self.y).tolist()[self.classes.index(find_label(label, self.classes, self.target))]
        if find_label(label, (*self.negative, self.positive), self.target) == self.positive:
            return 1.0
        if len(self.negative) > 1:
            raise InputError(f"{listing(self.negative)} are one class here; give a weight to {self.positive} alone.")
        return 0.0

    def _fields(self) -> dict[str, Any]:
        names = [field.name for field in fields(self) if field.name not in ("X", "y", "sample_weight")]
        return {name: getattr(self, name) for name in (*names, "features", "rows")}

    def _text(self) -> str:
        features = listing(map(_spoken, self.features), 60) or "the intercept alone"
        if self.positive is None:
            contest = f"in {listing(self.classes)}"
        else:
            contest = f"= {self.positive} against {listing(self.negative, 3) or 'nothing'}"
        text = f"Used {counted(self.rows, 'row')}: {_spoken(self.target)} {contest}"
        text += f", on {'standardised ' if self.standardized else ''}{features}"
        text += f", weighted by {_spoken(self.weight)}." if self.weight else "."
        if self.baselines:
            text += (
                f" Baselines: {listing((f'{_spoken(name)}={level}' for name, level in self.baselines.items()), 60)}."
            )
        if self.merged:
            text += f" Read {listing(self.merged)} (--categorical keeps them apart)."
        if self.left_out:
            text += f" Left out: {'; '.join(self.left_out)}."
        return paragraph(text)


def read_table(
    source: Any,
    target: str | int | None = None,
    positive: Any = None,
    features: Names | None = None,
    categorical: Names = (),
    standardize: bool = False,
    *,
    multiclass: bool = False,
    exclude: Names = (),
    weight: str | int | None = None,
    header: bool | None = None,
    skip: int = 0,
    delimiter: str | None = None,
    decimal: str = ".",
    thousands: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> Dataset:
    """Read a path, "-" for standard input, a DataFrame, "iris" or "iris2".

    With `weight`, pass the result's `sample_weight` to the fit, beside its `X` and `y`. With `multiclass`, the target
    keeps all its classes; pass `multiclass=True` to the fit too.
    """
    if multiclass and positive is not None:
        raise InputError("--positive sets one class against the rest, and --multiclass keeps them all; choose one.")
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    form = Format(header, require_count("skip", skip, least=0), delimiter, decimal, thousands, encoding, sheet)
    if isinstance(source, str) and source in PRESETS:
        (X, species), (first, usual) = datasets.iris_table(), PRESETS[source]
        source = pd.DataFrame(X, columns=datasets.IRIS_FEATURES).assign(species=species)[first:]
        target, positive = target or "species", positive or usual
    notes: list[str] = []
    table = read_source(source, form, notes)
    cells = _by_name(table)
    target = table.label if target is None else _find(target, cells)
    weight = None if weight is None else _find(weight, cells)
    excluded, chosen = _find_all(exclude, cells), _find_all(() if features is None else features, cells)
    for name, count in Counter([target, weight, *chosen, *set(excluded)]).items():
        if name and count > 1:
            raise InputError(f"Column {name!r} is named twice among the target, features, weight and exclusions.")
    notes += [f"{_spoken(name)} (excluded)" for name in excluded]
    wanted = cells.keys() - excluded if features is None or not target else {target, weight, *chosen}
    categories = _find_all(categorical, cells)
    names = [name for name in cells if name in wanted]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        read = pool.map(lambda name: read_column(name, cells[name], form, name in categories), names)
        columns = dict(zip(names, read))

    if not target:
        candidates = [column for name, column in columns.items() if name not in {weight, *chosen}]
        target = usually_named(candidates) if multiclass else only_two_valued(candidates, table)
    if columns[target].kind == Kind.DATES:  # as labels, dates are words like any others
        columns[target] = read_column(target, cells[target], form, category=True)
    if features is None:
        chosen = _usable(
            [c for name, c in columns.items() if name not in (target, weight)], list(cells), categories, notes
        )
    used = {name: columns[name] for name in (target, *chosen, weight) if name}
    for column in used.values():
        _require_usable(column, table, is_feature=column.name not in (target, weight))
    if weight:
        _require_weights(used[weight], table)
    kept = _complete_rows(used, notes)
    if not kept.all():
        used = {name: replace(column, values=column.values[kept]) for name, column in used.items()}
    negative: tuple[str, ...] = ()
    if multiclass:
        (y, classes), positive = class_labels(used[target]), None
    else:
        y, positive, negative = outcomes(used[target], positive, replace(table, places=table.places[kept]))
        classes = (" or ".join(negative), positive)
    X, baselines = _design([used[name] for name in chosen], len(y), notes, standardize)
    merged = tuple(f"{spelling} in {_spoken(name)}" for name, column in used.items() for spelling in column.merged)
    weights, lost = used[weight].values if weight else None, len(kept) - len(y)
    return Dataset(
        X, y, weights, target, positive, negative, classes, weight, baselines, merged, lost, tuple(notes), standardize
    )


def _spoken(name: str) -> str:
    return f"column {name}" if name.partition("=")[0].isdigit() else name


def _by_name(table: Table) -> dict[str, pa.ChunkedArray]:
    if not len(table.places):
        raise InputError("The table has no rows.")
    names = [" ".join(name.split()) or f"{_UNNAMED} {j + 1}" for j, name in enumerate(table.names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; rename them.")
    return dict(zip(names, table.columns))


def _find(wanted: str | int, names: Collection[str]) -> str:
    name = " ".join(str(wanted).split())
    matches = [name] if name in names else [other for other in names if key(other) == key(name)]
    if len(matches) != 1:
        raise InputError(f"There is no column {wanted!r}. The columns are {listing(map(repr, names), 30)}.")
    return matches[0]


def _find_all(wanted: Names, names: Collection[str]) -> list[str]:
    """Each item is one name, or several with commas between."""
    items = [str(wanted)] if isinstance(wanted, str | int) else map(str, wanted)
    return [_find(name, names) for item in items for name in ([item] if item in names else item.split(",")) if name]


def _usable(columns: list[Column], names: list[str], categories: list[str], notes: list[str]) -> list[str]:
    usable = []
    for column in columns:
        name, first = _spoken(column.name), column.name == names[0] and len(names) > 2
        if np.isnan(column.values).all():
            if not name.startswith(_UNNAMED):
                notes.append(f"{name} (empty)")
        elif column.kind in (Kind.DATES, Kind.LISTS):
            notes.append(f"{name} ({column.kind})")
        elif len(column.levels) == 1:  # its gaps must not cost any rows
            notes.append(f"{name} (one level only)")
        elif column.name not in categories and column.identifies_rows(first):
            notes.append(f"{name} (identifies rows; --features can keep it)")
        else:
            usable.append(column.name)
    return usable


def _require_usable(column: Column, table: Table, is_feature: bool) -> None:
    if column.kind in (Kind.DATES, Kind.LISTS):
        remedy = "Turn them into numbers" + (", or pass --categorical." if column.kind == Kind.DATES else ".")
        raise InputError(f"Column {column.name!r} holds {column.kind}. {remedy}")
    if column.stray:
        row, cell = column.stray
        advice = "Correct it, or leave the cell empty."
        if NUMBER_LIKE.match(cell):
            advice = (
                "Correct it, remove its unit, or name the signs: --decimal , or --thousands , (for groups of three)."
            )
        elif row == 0 and column.levels:
            advice = "If that line holds units or more names, delete it. Otherwise correct the cell, or leave it empty."
        if is_feature:
            advice += " If the column is a category, pass --categorical; to leave it out, --exclude."
        raise InputError(
            f"{table.place(row).capitalize()}, column {column.name!r}: {cell!r} is not a finite number. {advice}"
        )


def _require_weights(column: Column, table: Table) -> None:
    if column.levels:
        raise InputError(f"Column {column.name!r} holds {column.kind}, but weights must be numbers.")
    if (negative := column.values < 0).any():
        raise InputError(f"The weight in column {column.name!r} is negative at {table.place(int(negative.argmax()))}.")


def _complete_rows(columns: dict[str, Column], notes: list[str]) -> Array:
    gaps = {name: np.isnan(column.values) for name, column in columns.items()}
    kept: Array = ~np.any(list(gaps.values()), axis=0)
    if not kept.all():
        counts = Counter({name: gap.sum() for name, gap in gaps.items() if gap.any()})
        where = listing(f"{_spoken(name)}: {count:,}" for name, count in counts.most_common())
        if not kept.any():
            raise InputError(f"Every row has a missing value ({where}). Leave columns out with --exclude.")
        notes.append(f"{counted(int((~kept).sum()), 'row')} with a missing value ({where})")
    return kept


def _design(
    columns: list[Column], rows: int, notes: list[str], standardize: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    coded = {column.name: column.coded() for column in columns if column.levels}
    require_size(rows, len(columns) + sum(len(levels) - 2 for levels, _ in coded.values()))
    parts: list[tuple[str, Array]] = []
    for column in columns:
        if column.name not in coded:
            parts.append((column.name, column.values))
            continue
        levels, codes = coded[column.name]
        if len(levels) == 1:
            notes.append(f"{_spoken(column.name)} (one level only)")
        parts += [(f"{column.name}={level}", 1.0 * (codes == place)) for place, level in enumerate(levels[1:], 1)]
    values = {j: datasets.standardized(part) if standardize else part for j, (_, part) in enumerate(parts)}
    frame = pd.DataFrame(values, pd.RangeIndex(rows), copy=False)
    frame.columns = [name for name, _ in parts]
    return frame, {name: levels[0] for name, (levels, _) in coded.items() if len(levels) > 1}
