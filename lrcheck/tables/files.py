"""A file as a table of cells. The index holds each row's line number, for messages."""

from __future__ import annotations

import csv
import io
import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lrcheck.problem import MAX_CELLS, require_size
from lrcheck.results import InputError, counted

MISSING = ["", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "<NA>", "NULL", "null", "?", "."]
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NUMBER_LIKE = re.compile(r"[-+\u2212(]?[$€£]? ?[-+]?(\d[\d,.'\u2019\u00a0\u202f ]*|[.,]\d+)([eE][-+]?\d+)? ?[%$€£]?\)?")
_LIBSVM = re.compile(r"[-+]?[\d.]+(\s+\d+:[-+]?[\d.]+([eE][-+]?\d+)?)*\s*(#.*)?")


@dataclass(frozen=True)
class Format:
    header: bool | None = None  # None: decide from the first row
    skip: int = 0
    delimiter: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None


def read_cells(source: Any, form: Format, notes: list[str]) -> tuple[pd.DataFrame, str | None]:
    """The table and, if the format has one, the name of its label column."""
    if isinstance(source, pd.DataFrame):
        return source.set_axis(pd.RangeIndex(len(source), name="row")), None
    suffix = Path(str(source)).suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            return _parquet(source), None
        if str(source) != "-" and Path(source).stat().st_size > 8 * MAX_CELLS:
            raise InputError(f"{source} is larger than the limit of {8 * MAX_CELLS / 1e9:g} GB.")
        content = sys.stdin.buffer.read() if str(source) == "-" else Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from None
    if suffix in SPREADSHEETS:
        return _delimited(
            _sheet_as_csv(content, form.sheet, notes),
            Format(form.header, form.skip, ",", form.decimal, form.thousands),
            notes,
        ), None
    try:
        lines = [line.strip() for line in _first_lines(content, form) if line.strip() and not line.startswith("#")]
        if lines and any(":" in line for line in lines) and _LIBSVM.fullmatch(max(lines[:3], key=len)):
            return _libsvm(content.decode(form.encoding)), "label"
        return _delimited(content, form, notes), None
    except LookupError:
        raise InputError(f"Unknown encoding {form.encoding!r}.") from None
    except UnicodeError:
        line = len((content.decode(form.encoding, "replace").partition("\ufffd")[0] + "?").splitlines())
        raise InputError(
            f"Line {line} is not {form.encoding.removesuffix('-sig')} text. Save the file as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None


def _first_lines(content: bytes, form: Format) -> list[str]:
    text = io.TextIOWrapper(io.BytesIO(content), form.encoding)
    lines = [line for _, line in zip(range(form.skip + 200), text)][form.skip :]
    if any("\0" in line for line in lines):
        raise UnicodeError
    return lines


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    lines = [line.strip().replace("\t", " ") if delimiter == " " else line for line in lines]
    try:
        return [
            [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            for line in lines
        ]
    except csv.Error as error:
        raise InputError(f"This is not a table of text: {error}.") from None


def _delimiter(lines: list[str]) -> str:
    """The one that splits most lines into the same number of cells. Commas and spaces also occur inside cells."""

    def agreement(delimiter: str) -> float:
        widths = Counter(len(row) for row in _split(lines, delimiter) if any(row))
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        return (width > 1) * min(count / (widths.total() or 1), 0.6)

    return max("\t;|, ", key=agreement)


def _delimited(content: bytes, form: Format, notes: list[str]) -> pd.DataFrame:
    lines = _first_lines(content, form)
    delimiter = {"\\t": "\t", "tab": "\t"}.get(form.delimiter or "", form.delimiter) or _delimiter(lines)
    if (
        len(delimiter) != 1
        or len(form.decimal) != 1
        or len(form.thousands or ",") != 1
        or form.decimal == form.thousands
    ):
        raise InputError("delimiter, decimal and thousands must each be one character, and the last two must differ.")
    rows = [(form.skip + index, row) for index, row in enumerate(_split(lines, delimiter)) if any(row)]
    # Lines with one cell, or a comment mark, above a wider table are a title.
    while len(rows) > 2 and (
        rows[0][1][0].startswith("# ")
        or (
            not any(rows[0][1][1:])
            and sum(map(bool, rows[-1][1])) > 1
            and form.header is not False
            and not NUMBER_LIKE.fullmatch(rows[0][1][0])
        )
    ):
        notes.append(f"line {rows.pop(0)[0] + 1} (a title)")
    if not rows:
        raise InputError("The file has no rows.")
    (line, first), body = rows[0], [row for _, row in rows[1:]]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(first)
    has_header = form.header if form.header is not None else _is_header(first, body, line + 1)
    if (
        has_header
        and len(first) == width - 1
        and any(row[-1] for row in body)
        and len({row[0] for row in body}) == len(body)
        and all(row[0].isdigit() or not NUMBER_LIKE.fullmatch(row[0]) for row in body)
    ):
        first = ["", *first]  # R writes row labels without a name
    if any(any(row[len(first) :]) for row in body if len(row) == width) or any(first[width:]):
        raise InputError(
            f"Line {line + 1} has {counted(len(first), 'cell')}, but most lines have {width}. If it is a title, pass "
            f"--skip {line + 1}. Otherwise look for a delimiter inside names or numbers, such as a decimal comma."
        )
    width = max(width, len(first))
    if len(content) > MAX_CELLS or width > 10_000:
        require_size(content.count(b"\n"), width)
    skipped = line + has_header
    try:
        with warnings.catch_warnings(action="ignore"):  # mixed types in a column are found later, by cell
            frame = pd.read_csv(
                io.TextIOWrapper(io.BytesIO(content), form.encoding) if b"\r" in content else io.BytesIO(content),
                sep=r"\s+" if delimiter == " " else delimiter, header=None, names=range(width + 1), index_col=False,
                skiprows=skipped, skip_blank_lines=False, skipinitialspace=True, keep_default_na=False,
                na_values=MISSING, decimal=form.decimal, thousands=form.thousands, encoding=None if b"\r" in content else form.encoding,
                on_bad_lines="error", usecols=None,
            )  # fmt: skip
    except pd.errors.ParserError as error:
        detail = re.sub(r"Expected \d+", f"Expected {width}", str(error).rpartition("C error: ")[2].strip())
        raise InputError(f"Cannot split the file into cells: {detail}. Look for a stray quote or delimiter.") from None
    frame.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(frame), name="line")
    if (extra := frame.pop(width).first_valid_index()) is not None:
        raise InputError(f"Line {extra} has more than {width} cells. Look for a delimiter inside a name or a number.")
    if delimiter == " " and (short := frame[width - 1].isna() & frame[0].notna()).any():
        ragged = [
            n
            for n, row in zip(frame.index, _split(content.decode(form.encoding).splitlines()[skipped:], " "))
            if short[n] and len(row) < width
        ]
        if ragged:
            raise InputError(
                f"Line {ragged[0]} has fewer than {width} cells, and spaces do not show which is "
                "missing. Write NA there."
            )
    frame.columns = [*first, *[""] * (width - len(first))] if has_header else [str(j + 1) for j in range(width)]
    return frame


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


def _sheet_as_csv(content: bytes, sheet: str | None, notes: list[str]) -> bytes:
    """So that titles, headers and bad cells are treated as in any other table."""
    try:
        book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
        name = sheet or book.sheet_names[0]
        cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
    except Exception as error:  # the library's errors share no base class
        raise InputError(f"Cannot read the spreadsheet: {error}.") from None
    notes += [f"sheet {other!r} (choose with --sheet)" for other in book.sheet_names if other != name and not sheet]
    return str(cells.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False)).encode()


def _parquet(source: Any) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    try:
        with open(source, "rb") as file:
            metadata = parquet.read_metadata(file)
            require_size(metadata.num_rows, metadata.num_columns)
            frame = pd.read_parquet(file)
    except ArrowException as error:
        raise InputError(f"Cannot read {source} as Parquet: {error}") from None
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _libsvm(text: str) -> pd.DataFrame:
    from sklearn.datasets import load_svmlight_file

    lines = text.splitlines()
    try:
        X, y = load_svmlight_file(io.BytesIO("\n".join(lines).encode()))
    except (ValueError, OverflowError) as error:
        line = next(
            (f"line {n}" for n, line in enumerate(lines, 1) if line.strip() and not _LIBSVM.fullmatch(line.strip())),
            "a line",
        )
        raise InputError(
            f"In this LIBSVM file, {line} is not 'label index:value ...' with rising indices: {error}"
        ) from None
    require_size(*X.shape)
    first = 0 if re.search(r"\s0:", text) else 1
    frame = pd.DataFrame(
        X.toarray(),
        pd.RangeIndex(1, len(y) + 1, name="row"),
        np.arange(first, first + X.shape[1]).astype(str),
        copy=False,
    )
    return pd.concat([frame, pd.Series(y, frame.index, name="label")], axis=1)
