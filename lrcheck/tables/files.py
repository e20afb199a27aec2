"""A source of any format as a `Table`. Cells that have a type keep it."""

import bz2
import gzip
import io
import re
import sys
import zipfile
import zlib
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lrcheck.model.inputs import MAX_CELLS, require_size
from lrcheck.results import InputError, listing
from lrcheck.tables.cells import MISSING, NUMBER, Format, Table
from lrcheck.tables.delimited import BLOCK_BYTES, LINE, head_of, read_delimited
from lrcheck.tables.header import HEAD, find_header

MAX_BYTES = 8 * MAX_CELLS
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LIBSVM_ROW = re.compile(rf"{NUMBER}(\s+(qid|\d+):[^\s,;:]+)*".encode())


def read_source(source: Any, form: Format, notes: list[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, form, first_row=0)
    try:
        if Path(source).suffix.lower() in (".parquet", ".pq"):
            return _from_frame(_parquet(Path(source)), form, first_row=1)
        content, suffix = _unpacked(Path(source))
        if suffix in SPREADSHEETS:
            return _from_sheet(content, form, notes)
        content = _as_utf8(content, form)
        if form.skip:  # blank lines in their place keep the others' numbers
            content = re.sub(LINE, b"\n", content, count=form.skip)
        head = head_of(content)
        return _from_libsvm(content, notes) if _is_libsvm(head) else read_delimited(content, head, form, notes)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None


def _unpacked(path: Path) -> tuple[bytes, str]:
    """The bytes, and the suffix that tells their format."""
    if str(path) == "-":
        return sys.stdin.buffer.read(), ""
    too_large = InputError(f"{path} holds more than the limit of {MAX_BYTES / 1e9:g} GB.")
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]  # no folder, none hidden
        if len(names) != 1:
            raise InputError(f"{path} holds {listing(names) or 'nothing'}. Unpack it, and name one file.")
        stream, name = archive.open(names[0]), names[0]
    elif opener := OPENERS.get(path.suffix.lower()):
        stream, name = opener(path), path.stem
    elif path.stat().st_size > MAX_BYTES:
        raise too_large
    else:
        return path.read_bytes(), path.suffix.lower()
    with stream, io.BytesIO() as content:
        while content.write(stream.read(BLOCK_BYTES)):
            if content.tell() > MAX_BYTES:
                raise too_large
        return content.getvalue(), Path(name).suffix.lower()


def _as_utf8(content: bytes, form: Format) -> bytes:
    try:
        if not (form.encoding == "utf-8-sig" and content.isascii()):
            content = content.decode(form.encoding).encode()
        if (first_bad := content.find(b"\0")) < 0:
            return content
    except LookupError:
        raise InputError(f"Unknown encoding {form.encoding!r}.") from None
    except UnicodeDecodeError as error:
        content, first_bad = error.object, error.start
    line = len(content[: first_bad + 1].splitlines())
    raise InputError(
        f"Line {line} is not {form.encoding.removesuffix('-sig')} text. Save the file as UTF-8, or name its "
        "encoding, as in --encoding cp1252 or --encoding utf-16."
    )


def _from_frame(frame: pd.DataFrame, form: Format, first_row: int) -> Table:
    require_size(*frame.shape)
    columns = [_typed(column, form) for _, column in frame.items()]
    return Table([str(name) for name in frame.columns], columns, first_row + np.arange(len(frame)))


def _typed(column: pd.Series, form: Format) -> pa.ChunkedArray:
    kind = pd.api.types.infer_dtype(column)
    if kind == "categorical" or (kind == "string" and _are_codes(column)):
        coded = pd.Categorical(column if kind == "categorical" else column.mask(column.isin(MISSING)))
        levels = pa.array([_spelled(level, ".") for level in coded.categories], pa.string())
        return pa.chunked_array([pa.DictionaryArray.from_arrays(coded.codes, levels, coded.codes < 0)])
    if kind not in ("boolean", "bytes", "interval", "mixed-integer", "period"):
        with suppress(pa.ArrowException, TypeError, OverflowError):
            cells = pa.table([pa.array(column)], [""]).column(0)
            return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
    # Among text, a number is spelled as the text's numbers are, and so reads back exactly.
    return pa.chunked_array([[_spelled(cell, form.decimal) for cell in column]], pa.string())


def _are_codes(text: pd.Series) -> bool:
    """Numerals that are stored as text, and would lose something as numbers: 007, or 1.1 beside 1.10."""
    numerals = [cell for cell in text.dropna().unique() if cell not in MISSING]
    if len(numerals) > len(text) / 2 or not all(re.fullmatch(NUMBER, cell) for cell in numerals):
        return False
    return any(re.match(r"0\d", cell) for cell in numerals) or len(set(map(float, numerals))) < len(numerals)


def _spelled(cell: Any, decimal: str) -> str | None:
    if pd.isna(cell) is True:
        return None
    return str(cell).removesuffix(".0").replace(".", decimal) if isinstance(cell, float) else str(cell)


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with path.open("rb") as stream:
        file = parquet.ParquetFile(stream)
        require_size(file.metadata.num_rows, len(file.schema_arrow))
        frame = file.read().to_pandas(split_blocks=True)
    # Parquet itself keeps only categories of text.
    declared = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
    categories = {column["name"] for column in declared if column["pandas_type"] == "categorical"}
    return frame.astype({name: "category" for name in frame.columns if str(name) in categories})


def _from_sheet(content: bytes, form: Format, notes: list[str]) -> Table:
    from python_calamine import CalamineError, SheetVisibleEnum

    try:
        book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
        hidden = [sheet.name for sheet in book.book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible]
        visible = [name for name in book.sheet_names if name not in hidden]
        for name in [form.sheet] if form.sheet else visible or book.sheet_names:
            cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
            if cells.shape[1] > 1:  # no cover sheet
                break
    except (CalamineError, ValueError) as error:
        raise InputError(f"Cannot read the spreadsheet: {error}.") from None
    notes += [
        f"sheet {other!r} (choose with --sheet)" for other in book.sheet_names if other != name and not form.sheet
    ]
    cells = cells.set_axis(cells.index + 1)[form.skip :].replace(r"^\s*$", None, regex=True).dropna(how="all")
    records = {line: [_spelled(cell, ".") or "" for cell in row] for line, *row in cells[:HEAD].itertuples()}
    names, start = find_header(records, cells.shape[1], form.header, notes)
    body = cells.loc[start:]
    return Table(names, [_typed(column, form) for _, column in body.items()], body.index.to_numpy(), "line")


def _is_libsvm(head: bytes) -> bool:
    rows = [row for line in head.splitlines() if (row := line.partition(b"#")[0].strip())]
    return any(b":" in row for row in rows) and sum(bool(_LIBSVM_ROW.fullmatch(row)) for row in rows) > len(rows) / 2


def _from_libsvm(content: bytes, notes: list[str]) -> Table:
    from sklearn.datasets import load_svmlight_file

    def loaded(lines: list[bytes]) -> Any:
        with suppress(ValueError, OverflowError):
            return load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)

    lines = content.splitlines()
    if (found := loaded(lines)) is None:
        line = bisect_left(range(len(lines)), True, key=lambda count: loaded(lines[:count]) is None)
        raise InputError(f"In this LIBSVM file, line {line} is not 'label index:value ...' with rising indices.")
    (X, y), first = found, 0 if 0 in found[0].indices else 1
    require_size(len(y), X.shape[1] - first)
    if re.search(rb"(?m)^[^#\s]+[ \t]+qid:", content):
        notes.append("qid (the query's number)")
    columns = [pa.chunked_array([column]) for column in (*X.toarray(order="F").T[first:], y)]
    return Table([*map(str, range(first, X.shape[1])), "label"], columns, 1 + np.arange(len(y)), label="label")
