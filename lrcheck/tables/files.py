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
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lrcheck.problem import MAX_CELLS, require_size
from lrcheck.results import InputError, listing
from lrcheck.tables import delimited
from lrcheck.tables.grid import HEAD, Grid, Table, find_body
from lrcheck.tables.notation import NUMBER, Format

MAX_BYTES = 8 * MAX_CELLS
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LIBSVM_ROW = re.compile(rf"{NUMBER}(\s+(qid|\d+):[^\s,;:]+)*".encode())


def read_source(source: Any, form: Format, notes: list[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, form, first_row=0)
    try:
        content, suffix = _unpacked(Path(source))
        if suffix in (".parquet", ".pq"):
            return _from_frame(_parquet(content), form, first_row=1)
        if suffix in SPREADSHEETS:
            return _from_sheet(content, form, notes)
        content = _as_utf8(content, form)
        head = [row for line in islice(io.BytesIO(content), 10 * HEAD) if (row := line.partition(b"#")[0].strip())]
        if any(b":" in row for row in head) and sum(bool(_LIBSVM_ROW.fullmatch(row)) for row in head) > len(head) / 2:
            return _from_libsvm(content, form, notes)
        grid = delimited.split(content, form)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None
    names, rows = find_body(grid, form.header, notes)
    unbroken = len(rows) and rows[-1] - rows[0] < len(rows)  # a slice then spares a copy
    cells = grid.cells.slice(rows[0], len(rows)) if unbroken else grid.cells.take(rows)
    return Table(names, cells.columns, grid.lines[rows], "line", typed=False)


def _unpacked(path: Path) -> tuple[bytes, str]:
    """The bytes, and the suffix that tells their format."""
    stream: IO[bytes] | io.BufferedIOBase
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {listing(names) or 'nothing'}. Unpack it, and name one file.")
        stream, path = archive.open(names[0]), Path(names[0])
    elif path.suffix.lower() in (".gz", ".bz2"):
        stream, path = gzip.open(path) if path.suffix.lower() == ".gz" else bz2.open(path), Path(path.stem)
    elif str(path) == "-":
        return sys.stdin.buffer.read(), ""
    elif path.stat().st_size <= MAX_BYTES:
        return path.read_bytes(), path.suffix.lower()
    else:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES / 1e9:g} GB.")
    with stream:
        content = stream.read(MAX_BYTES)
        if stream.read(1):
            raise InputError(f"Unpacked, {path} is larger than the limit of {MAX_BYTES / 1e9:g} GB.")
    return content, path.suffix.lower()


def _as_utf8(content: bytes, form: Format) -> bytes:
    """With plain line ends, and without the lines to skip."""
    line = 1
    try:
        content = content.decode(form.encoding).encode()
        if b"\0" not in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
            return (content if content.endswith(b"\n") else content + b"\n").split(b"\n", form.skip)[-1]
    except LookupError:
        raise InputError(f"Unknown encoding {form.encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
    raise InputError(
        f"Line {line} is not {form.encoding.removesuffix('-sig')} text. Save the file as UTF-8, or name its "
        "encoding, as in --encoding cp1252 or --encoding utf-16."
    )


def _from_frame(frame: pd.DataFrame, form: Format, first_row: int) -> Table:
    require_size(*frame.shape)
    columns = [_typed(column, form) for _, column in frame.items()]
    return Table([str(name) for name in frame.columns], columns, first_row + np.arange(len(frame)))


def _typed(column: pd.Series, form: Format) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), [_spelled(level, ".") for level in column.cat.categories]
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, pa.array(levels, pa.string()), codes < 0)])
    with suppress(pa.ArrowException, TypeError, OverflowError):
        cells = pa.table([pa.array(column)], [""]).column(0)
        if not (pa.types.is_boolean(cells.type) or isinstance(cells.type, pa.BaseExtensionType)):
            return cells
    # Among text, a number is spelled as the text's numbers are, and so reads back exactly.
    spelled = [None if missing else _spelled(cell, form.decimal) for cell, missing in zip(column, column.isna())]
    return pa.chunked_array([spelled], pa.string())


def _spelled(cell: Any, decimal: str) -> str:
    return str(cell).removesuffix(".0").replace(".", decimal) if isinstance(cell, float) else str(cell)


def _parquet(content: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(content))
    require_size(file.metadata.num_rows, len(file.schema_arrow))
    frame = file.read().to_pandas()
    # Parquet itself keeps only categories of text.
    declared = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
    categories = {column["name"] for column in declared if column["pandas_type"] == "categorical"}
    return frame.astype({name: "category" for name in frame.columns if str(name) in categories})


def _from_sheet(content: bytes, form: Format, notes: list[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        name = form.sheet or (visible or book.sheet_names)[0]
        if name not in book.sheet_names:
            raise InputError(f"There is no sheet {name!r}. The sheets are {listing(map(repr, book.sheet_names))}.")
        values = pd.DataFrame(book.get_sheet_by_name(name).to_python(skip_empty_area=False)[form.skip :], dtype=object)
    except CalamineError as error:
        raise InputError(f"Cannot read the spreadsheet: {error}.") from None
    notes += [
        f"sheet {other!r} (choose with --sheet)" for other in book.sheet_names if other != name and not form.sheet
    ]
    text = pa.table({str(j): [_spelled(cell, ".") for cell in column] for j, column in values.items()})
    lines = form.skip + 1 + np.arange(len(values))
    names, rows = find_body(Grid(text, lines, {}), form.header, notes)
    columns = [_typed(column.mask(column == ""), form) for _, column in values.iloc[rows].items()]
    return Table(names, columns, lines[rows], "line")


def _from_libsvm(content: bytes, form: Format, notes: list[str]) -> Table:
    from sklearn.datasets import load_svmlight_file

    def loaded(text: bytes) -> Any:
        with suppress(ValueError, OverflowError):
            return load_svmlight_file(io.BytesIO(text), zero_based=True)

    if (found := loaded(content)) is None:
        lines = content.split(b"\n")
        line = form.skip + bisect_left(range(len(lines)), True, key=lambda n: loaded(b"\n".join(lines[:n])) is None)
        raise InputError(f"In this LIBSVM file, line {line} is not 'label index:value ...' with rising indices.")
    (X, y), first = found, 0 if 0 in found[0].indices else 1
    require_size(len(y), X.shape[1] - first)
    if re.search(rb"(?m)^[^#\s]+[ \t]+qid:", content):
        notes.append("qid (the query's number)")
    columns = [pa.chunked_array([column]) for column in (*X.toarray(order="F").T[first:], y)]
    return Table([*map(str, range(first, X.shape[1])), "label"], columns, 1 + np.arange(len(y)), label="label")
