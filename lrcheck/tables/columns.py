"""What one column holds: numbers, categories or identifiers. A doubtful cell is named, never guessed at."""

from __future__ import annotations

import re
import unicodedata
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from lrcheck.objective import Array
from lrcheck.results import InputError
from lrcheck.tables.delimited import MISSING, NUMBER_LIKE, Format

_ROW_LABEL = re.compile(
    r"(?i:unnamed(: ?| column )\d+|row[ ._]?(names?|labels?|number)?|index|idx|(.*[ ._-])?id|id[ ._-].*|obs|no\.?|#)"
    r"|.*[a-z](Id|ID)"
)


def key(value: Any) -> str:
    """What two names or labels must share to be the same: all but case and padding."""
    return unicodedata.normalize("NFKC", text(value)).casefold()


def text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return str(int(value)) if whole else str(value).strip()


def cleaned(column: pd.Series, form: Format) -> pd.Series:
    """Numbers if every cell is one, or else trimmed text; NaN where a cell is missing."""
    if column.dtype.kind in "iuf":
        return column if isinstance(column.dtype, np.dtype) else column.astype(float)
    cells = column.astype(object).map({value: text(value) for value in column.dropna().unique()})
    cells = cells.mask(cells.isin(MISSING))
    numbers = _numbers(cells, form)
    return numbers if numbers.count() == cells.count() else cells


def _numbers(cells: pd.Series, form: Format) -> pd.Series:
    distinct = pd.Series(cells.dropna().unique(), dtype=object)
    swaps = {"\u2212": "-", ".": "!", form.thousands or "\0": "", form.decimal: "."}
    numbers = pd.to_numeric(distinct.map(lambda cell: cell.translate(str.maketrans(swaps))), errors="coerce")
    return cells.map(dict(zip(distinct, numbers))).astype(float)


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def require_no_stray_cell(column: pd.Series, form: Format, remedy: str) -> None:
    """A column that is mostly numbers is numbers, so a cell that is not one is an error."""
    if is_numeric(column):
        bad, advice = np.isinf(column), "Remove it, or leave the cell empty."
    else:
        counts = column.value_counts()
        number_like = [NUMBER_LIKE.fullmatch(cell) is not None for cell in counts.index]
        if counts[number_like].sum() < counts.sum() / 2 and sum(number_like) <= len(counts) / 2:
            return
        bad, advice = (column.notna() & _numbers(column, form).isna(), f"Correct it, or leave the cell empty. {remedy}")
    if bad.any():
        place = bad.idxmax()
        cell = str(column[place])
        if NUMBER_LIKE.fullmatch(cell):
            advice = (
                "For decimal commas pass --decimal , and for thousands separators --thousands , (or "
                "another sign). Remove units."
            )
        elif place == column.index[0] and not is_numeric(column):
            advice = f"If that line holds units, delete it. Otherwise: {advice[0].lower()}{advice[1:]}"
        raise InputError(
            f"{column.index.name.capitalize()} {place}, column {column.name!r}: {cell!r} is not a "
            f"finite number. {advice}"
        )


def levels(column: pd.Series) -> tuple[list[str], Array]:
    """The distinct values in sorted order, and each row's place among them (-1 if missing)."""
    codes, distinct = pd.factorize(column)
    keys = distinct.tolist() if is_numeric(column) else [key(value) for value in distinct]
    spelling = dict(zip(keys[::-1], distinct.tolist()[::-1]))
    places = {value: place for place, value in enumerate(sorted(spelling))}
    return [text(spelling[value]) for value in places], np.array([*(places[value] for value in keys), -1])[codes]


def has_two_values(column: pd.Series) -> bool:
    return len(levels(column.iloc[:100])[0]) <= 2 and len(levels(column)[0]) == 2


def mistyped_label(column: pd.Series) -> Any:
    """The place of a third value that looks like a slip for one of two labels, as "N" for "No" does, or None."""
    if is_numeric(column) or not 2 <= len(levels(column.iloc[:100])[0]) <= 4:
        return None
    labels, codes = levels(column)
    counts = np.bincount(codes[codes >= 0])
    order = np.argsort(-counts)
    main, rare = [key(labels[j]) for j in order[:2]], [j for j in order[2:] if counts[j] <= max(counts.sum() / 20, 1)]
    for j in rare if len(rare) == len(labels) - 2 else ():
        if any(label.startswith(key(labels[j])) for label in main) or get_close_matches(key(labels[j]), main, 1, 0.66):
            return column.index[codes == j][0]
    return None


def identifies_rows(column: pd.Series, first: bool) -> bool:
    """By its name, as a running number in the first column, or as text that hardly ever repeats."""
    if is_numeric(column):
        counter = first and len(column) >= 20 and column.iloc[0] in (0, 1) and (np.diff(column) == 1).all()
        named = _ROW_LABEL.fullmatch(str(column.name)) and (column.dropna() % 1 == 0).all()
        return bool(counter or (named and column.nunique() > 0.9 * column.count()))
    distinct, count = column.nunique(), column.count()
    if distinct > 0.9 * count and _ROW_LABEL.fullmatch(str(column.name)):
        return True
    numbers = sum(NUMBER_LIKE.fullmatch(cell) is not None for cell in column.dropna().iloc[:200])
    return bool((distinct == count > 4 or distinct > max(count / 2, 20)) and numbers < min(count, 200) / 2)
