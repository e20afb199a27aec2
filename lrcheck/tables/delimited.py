"""Delimited text as a grid of cells. Arrow does all the splitting, and infers nothing."""

import io
import re
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lrcheck.objective import Array
from lrcheck.problem import MAX_CELLS, require_size
from lrcheck.results import InputError
from lrcheck.tables.grid import HEAD, Grid, Record
from lrcheck.tables.notation import NUMBER_LIKE, Format

DELIMITERS = "\t;,|"
BLOCK_BYTES, MAX_BLOCK_BYTES = 2**21, 2**31 - 1


def split(content: bytes, form: Format) -> Grid:
    """`content` is UTF-8 with plain line ends, and begins after the lines that `form` skips."""
    head = b"".join(islice(io.BytesIO(content), HEAD))
    layouts = {sign: _layout(head, sign) for sign in form.delimiter or DELIMITERS + " "}
    delimiter = max(layouts, key=lambda sign: layouts[sign][1])
    width = layouts[delimiter][0]
    require_size(content.count(b"\n") if len(content) > MAX_CELLS else 1, width)
    cells, others = _parse(_unpadded(content, delimiter), delimiter, width)

    even = np.ones(cells.num_rows + len(others), bool)
    even[[row.number - 1 for row in others]] = False
    breaks = np.zeros(len(even), int)
    if b'"' in content and content.count(b"\n") > len(even):
        breaks[even] = sum(pc.count_substring(column, "\n").to_numpy() for column in cells.itercolumns())
        breaks[~even] = [row.text.count("\n") for row in others]
    lines = form.skip + 1 + np.arange(len(even)) + np.cumsum(breaks) - breaks
    if breaks[even].any():
        _require_no_swallowed_row(cells, breaks[even], lines[even], delimiter)
    filled = islice((row for row in others if row.text.strip(delimiter + ' \t"')), HEAD)
    uneven = {int(lines[row.number - 1]): _cells(row, delimiter) for row in filled}
    return Grid(cells, lines[even], {line: record for line, record in uneven.items() if "".join(record).strip()})


def _parse(content: bytes, delimiter: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """The records of this width, and all the others."""
    names, others = [str(j) for j in range(width)], list[csv.InvalidRow]()

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    reading = csv.ReadOptions(column_names=names, use_threads=len(content) > BLOCK_BYTES, block_size=BLOCK_BYTES)
    parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in content, ignore_empty_lines=False)
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        return csv.read_csv(pa.py_buffer(content), reading, parsing, as_text), []
    except pa.ArrowInvalid:  # only one thread can number the records, and only one block holds any record
        reading.use_threads, reading.block_size = False, min(len(content) + 1, MAX_BLOCK_BYTES)
        parsing.invalid_row_handler = set_aside
        return csv.read_csv(pa.py_buffer(content or b"\n"), reading, parsing, as_text), others


def _cells(row: csv.InvalidRow, delimiter: str) -> Record:
    require_size(1, row.actual_columns)
    cells, _ = _parse(row.text.encode() + b"\n", delimiter, row.actual_columns)
    return [column[0].as_py() for column in cells.itercolumns()]


def _unpadded(content: bytes, delimiter: str) -> bytes:
    """Arrow takes each space of a run for a delimiter, and a quote after a space for text."""
    if delimiter == " ":
        return b"\n".join([b" ".join(line.split()) for line in content.split(b"\n")])
    if b'"' in content and b' "' in content:
        return re.sub(rb'(\A|[\n%b]) +"' % re.escape(delimiter.encode()), rb'\1"', content)
    return content


def _layout(head: bytes, delimiter: str) -> tuple[int, float]:
    """The usual width under this delimiter, and a score: records should agree, and cells hold no other delimiter."""
    single, others = _parse(_unpadded(head, delimiter), delimiter, 1)
    rows = [row for row in others if row.text.strip(delimiter + " ") and not row.text.startswith("#")]
    lone = sum(bool(cell.strip()) and not cell.startswith("#") for cell in single.column(0).to_pylist())
    if not rows:
        return 1, 0.0
    width, count = Counter(row.actual_columns for row in reversed(rows)).most_common(1)[0]
    cells = _cells(next(row for row in reversed(rows) if row.actual_columns == width), delimiter)
    whole = sum(bool(NUMBER_LIKE.fullmatch(cell.strip())) or set(cell).isdisjoint(DELIMITERS) for cell in cells)
    trust = 0.8 if delimiter == " " else 1.0  # spaces are in all kinds of text
    return width, trust * count / (len(rows) + lone) * (1 + whole / width)


def _require_no_swallowed_row(cells: pa.Table, breaks: Array, lines: Array, delimiter: str) -> None:
    """Two stray quotes make one valid cell of all between them. Its lines then split into values, as rows do."""
    labels = {cell.strip() for column in cells.slice(0, HEAD).itercolumns() for cell in column.to_pylist()} - {""}
    for column in cells.filter(breaks > 0).itercolumns():
        for line, cell in zip(lines[breaks > 0], column.to_pylist()):
            parts = [part for part in cell.split("\n") if part]
            pieces = [piece.strip(' "') for part in parts for piece in part.split(delimiter)]
            as_wide_as_rows = len(parts) > 1 and len(pieces) >= (len(parts) - 1) * cells.num_columns
            values = sum(piece in labels or bool(NUMBER_LIKE.fullmatch(piece)) for piece in pieces)
            if as_wide_as_rows and values >= len(parts) - 1:
                raise InputError(
                    f"A quote on line {line} is not closed on that line, and takes in what looks like other rows. "
                    "Remove that quote, or the line breaks in its cell."
                )
