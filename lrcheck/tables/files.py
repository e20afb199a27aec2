"""A file of any format as a table of cells. The index holds each row's line number, for messages."""

from __future__ import annotations

import io
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lrcheck.problem import MAX_CELLS, require_size
from lrcheck.results import InputError
from lrcheck.tables.delimited import Format, Source, first_lines, open_text, read_delimited

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LIBSVM = re.compile(r"[-+]?[\d.]+(\s+\d+:[-+]?[\d.]+([eE][-+]?\d+)?)*\s*(#.*)?")


def read_cells(source: Any, form: Format, notes: list[str]) -> tuple[pd.DataFrame, str | None]:
    """The table and, if the format has one, the name of its label column."""
    if isinstance(source, pd.DataFrame):
        return source.set_axis(pd.RangeIndex(len(source), name="row")), None
    path = Path(source)
    try:
        # Standard input and pipes can be read only once.
        content: Source = sys.stdin.buffer.read() if source == "-" else path if path.is_file() else path.read_bytes()
        if path.suffix.lower() in (".parquet", ".pq"):
            return _parquet(path), None
        if isinstance(content, Path) and path.stat().st_size > 8 * MAX_CELLS:
            raise InputError(f"{source} is larger than the limit of {8 * MAX_CELLS / 1e9:g} GB.")
        if path.suffix.lower() in SPREADSHEETS:
            content, form = (
                _sheet_as_csv(path.read_bytes(), form.sheet, notes),
                replace(form, delimiter=",", encoding="utf-8"),
            )
        lines = [line.strip() for line in first_lines(content, form) if line.strip() and not line.startswith("#")]
        if any(":" in line and _LIBSVM.fullmatch(line) for line in lines[:5]):
            with open_text(content, form) as text:
                return _libsvm(text.read()), "label"
        return read_delimited(content, form, notes), None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from None
    except UnicodeError:
        with open_text(content, replace(form, encoding="utf-8"), "replace") as text:
            line = next((number for number, line in enumerate(text, 1) if "\ufffd" in line), 1)
        raise InputError(
            f"Line {line} is not {form.encoding.removesuffix('-sig')} text. Save the file as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None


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
