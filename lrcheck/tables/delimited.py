"""Delimited text: find its delimiter, title and header, then let pandas read it."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from lrcheck.problem import MAX_CELLS, require_size
from lrcheck.results import InputError, counted

MISSING = ["", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "<NA>", "NULL", "null", "?", "."]
NUMBER_LIKE = re.compile(r"[-+\u2212(]?[$€£]? ?[-+]?(\d[\d,.'\u2019\u00a0\u202f ]*|[.,]\d+)([eE][-+]?\d+)? ?[%$€£]?\)?")

Source = Path | bytes
Row = list[str]


@dataclass(frozen=True)
class Format:
    header: bool | None = None  # None: decide from the first row
    skip: int = 0
    delimiter: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    def __post_init__(self) -> None:
        signs = [self.decimal, self.thousands or "", "\t" if self.delimiter in ("\\t", "tab") else self.delimiter or ""]
        if max(map(len, signs)) > 1 or not self.decimal or self.decimal == self.thousands:
            raise InputError("delimiter, decimal and thousands must each be one character, and must differ.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"Unknown encoding {self.encoding!r}.") from None
        object.__setattr__(self, "delimiter", signs[2] or None)


def open_text(source: Source, form: Format, errors: str = "strict") -> io.TextIOWrapper:
    return io.TextIOWrapper(
        source.open("rb") if isinstance(source, Path) else io.BytesIO(source), form.encoding, errors
    )


def first_lines(source: Source, form: Format) -> list[str]:
    with open_text(source, form) as text:
        lines = list(islice(text, form.skip, form.skip + 200))
    if any("\0" in line for line in lines):
        raise UnicodeError
    return lines


def read_delimited(source: Source, form: Format, notes: list[str]) -> pd.DataFrame:
    lines = first_lines(source, form)
    delimiter = form.delimiter or _delimiter(lines)
    rows = [(number, row) for number, row in enumerate(_split(lines, delimiter), form.skip + 1) if any(row)]
    while len(rows) > 2 and form.header is not False and _is_title(rows[0][1], rows[-1][1]):
        notes.append(f"line {rows.pop(0)[0]} (a title)")
    if not rows:
        raise InputError("The file has no rows.")
    (line, first), body = rows[0], [row for _, row in rows[1:]]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(first)
    if len(first) == width - 1 and form.header is not False and _has_row_labels(first, body):
        first = ["", *first]
    if any(any(row[len(first) :]) for row in body if len(row) == width) or any(first[width:]):
        raise InputError(
            f"Line {line} has {counted(len(first), 'cell')}, but most lines have {width}. If it is a title, pass "
            f"--skip {line}. Otherwise look for a delimiter inside names or numbers, such as a decimal comma."
        )
    header = _is_header(first, body, line) if form.header is None else form.header
    width = max(width, len(first))
    frame = _parse(source, form, delimiter, line - 1 + header, width)
    frame.columns = [*first, *[""] * (width - len(first))] if header else [str(j + 1) for j in range(width)]
    return frame


def _parse(source: Source, form: Format, delimiter: str, skipped: int, width: int) -> pd.DataFrame:
    """Blank lines are kept, so that the index is the line number; one spare column catches extra cells."""
    require_size(1, width)
    with open_text(source, form) as text, warnings.catch_warnings(action="ignore"):  # mixed types are named later
        size = source.stat().st_size if isinstance(source, Path) else len(source)
        require_size(sum(1 for _ in text) if size > MAX_CELLS else 1, width)
        text.seek(0)
        try:
            # pandas reads a large file in parallel, but only by its path.
            frame = pd.read_csv(
                source if isinstance(source, Path) and size > 2**22 else text,
                sep=r"\s+" if delimiter == " " else delimiter, encoding=form.encoding, compression=None,
                header=None, names=range(width + 1), index_col=False, skiprows=skipped, skip_blank_lines=False,
                skipinitialspace=True, keep_default_na=False, na_values=MISSING,
                decimal=form.decimal, thousands=form.thousands,
            )  # fmt: skip
        except pd.errors.ParserError as error:
            detail = re.sub(r"Expected \d+", f"Expected {width}", str(error).rpartition("C error: ")[2].strip())
            raise InputError(
                f"Cannot split the file into cells: {detail}. Look for a stray quote or delimiter."
            ) from None
        frame.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(frame), name="line")
        if (extra := frame.pop(width).first_valid_index()) is not None:
            raise InputError(
                f"Line {extra} has more than {width} cells. Look for a delimiter inside a name or a number."
            )
        if delimiter == " " and frame[width - 1].hasnans:
            text.seek(0)
            for number, row in enumerate(_split(list(text), " "), 1):
                if number > skipped and 0 < len(row) < width:
                    raise InputError(f"Line {number} has fewer than {width} cells. Write NA for the missing one.")
    return frame


def _split(lines: list[str], delimiter: str) -> Iterator[Row]:
    for line in lines:
        line = line.strip().replace("\t", " ") if delimiter == " " else line
        try:
            yield [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        except csv.Error:  # one huge cell: not this delimiter
            yield [line]


def _delimiter(lines: list[str]) -> str:
    """The one that splits most lines into the same number of cells. Commas and spaces also occur inside cells."""

    def agreement(delimiter: str) -> float:
        widths = Counter(len(row) for row in _split(lines, delimiter) if any(row))
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return (width > 1) * min(count / (widths.total() or 1), 0.6)

    return max("\t;|, ", key=agreement)


def _is_title(row: Row, later: Row) -> bool:
    """A comment, or one cell of text above a wider table."""
    alone = not any(row[1:]) and sum(map(bool, later)) > 1 and not NUMBER_LIKE.fullmatch(row[0])
    return alone or row[0].startswith("# ")


def _has_row_labels(names: Row, body: list[Row]) -> bool:
    """R writes a column of row labels, and no name above it."""
    labels = [row[0] for row in body]
    counting = labels == [str(number) for number in range(1, len(body) + 1)]
    text = len(set(labels)) == len(body) and not any(map(NUMBER_LIKE.fullmatch, labels))
    return (counting or text) and any(row[-1] for row in body) and not any(map(NUMBER_LIKE.fullmatch, names))


def _is_header(first: list[str], body: list[list[str]], line: int) -> bool:
    """A header has text above columns of numbers, and repeats no value from below."""
    for_header, for_data = [], []
    for j, cell in enumerate(first):
        below = [row[j] for row in body if j < len(row) and row[j] not in MISSING]
        if cell not in MISSING and below:
            numeric = sum(NUMBER_LIKE.fullmatch(value) is not None for value in below) > len(below) / 2
            if NUMBER_LIKE.fullmatch(cell) if numeric else cell in below[1:] and len(set(below)) < len(below):
                for_data.append(cell)
            elif numeric:
                for_header.append(cell)
    counting = len(for_data) > 1 and for_data == [str(j) for j in range(len(for_data))]  # pandas' default names
    if counting and (for_header or len(for_data) > 2):
        return True
    if for_header and for_data:
        raise InputError(
            f"Line {line} has both a name, {for_header[0]!r}, and a value, {for_data[0]!r}. If it is the header, pass "
            "--header. If it is data, correct that cell; if it is a title, pass --skip."
        )
    return not for_data
