"""Delimited text as a table of cells. Arrow does all the splitting, and infers nothing."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lrcheck.model.arrays import Array
from lrcheck.model.inputs import MAX_CELLS, require_size
from lrcheck.results import InputError, counted
from lrcheck.tables.cells import MISSING, NUMBER_LIKE, Format, Table
from lrcheck.tables.header import HEAD, Record, find_header

DELIMITERS = "\t;,|"
BLOCK_BYTES, MAX_BLOCK_BYTES = 2**20, 2**31 - 1
LINE = rb"[^\r\n]*+(?:\r\n?|\n|\Z)"
MOST_LABELS = 50  # a column with more values than this holds no labels
_SPLITTABLE = re.compile(rf"[{DELIMITERS}]|\d \d")
_PADDING = ' \t"'
_LINE_END = "\r\n?|\n"


class Grid(NamedTuple):
    cells: pa.Table
    lines: Array  # the line on which each row begins
    spans: Array  # whether it goes on past that line
    uneven: dict[int, csv.InvalidRow]  # by line, the records that are not blank and have another number of cells


def head_of(content: bytes) -> bytes:
    """Any blank lines and comments at the top, and then enough lines to decide on."""
    found = re.match(rb"(?:(?:#[ #][^\r\n]*)?[\r\n])*+(?:%b){0,%d}" % (LINE, HEAD), content)
    return found[0] if found else b""


def read_delimited(content: bytes, head: bytes, form: Format, notes: list[str]) -> Table:
    layouts = {sign: _layout(head, sign, form) for sign in form.delimiter or DELIMITERS + " "}
    delimiter = max(layouts, key=lambda sign: layouts[sign][1])
    width = layouts[delimiter][0]
    require_size(content.count(b"\n") if len(content) > MAX_CELLS else 1, width)
    top = _grid(_unpadded(head, delimiter), delimiter, width)
    records = dict(zip(top.lines.tolist(), map(list, zip(*top.cells.to_pydict().values()))))
    records |= {line: _cells(row, delimiter) for line, row in top.uneven.items()}
    _require_no_swallowed_row(top, delimiter)
    names, start = find_header(records, width, form.header, notes)

    content = _unpadded(content, delimiter)
    body = _grid(content, delimiter, width, start, MISSING)
    _require_no_swallowed_row(body, delimiter)
    if uneven := body.uneven:  # an empty last column may be on some lines only
        trimmed = re.sub(rb"%b+(?![^\r\n])" % re.escape(delimiter.encode()), b"", content)
        body = _grid(trimmed, delimiter, _layout(head_of(trimmed), delimiter, form)[0], start, MISSING)
    if body.uneven:
        line, row = min(uneven.items())
        raise InputError(
            f"Line {line} has {'more' if row.actual_columns > width else 'fewer'} than {counted(width, 'cell')}. "
            "Look for a stray quote or delimiter, or a line that is no row. Write NA for a missing cell."
        )
    blank = _blank_rows(body, content, delimiter)
    cells = body.cells.filter(~blank) if blank.any() else body.cells
    return Table(names[: cells.num_columns], cells.columns, body.lines[~blank], "line")


def _grid(content: bytes, delimiter: str, width: int, start: int = 1, missing: Collection[str] = ()) -> Grid:
    """The records from line `start` on. A cell that is spelled as in `missing` is null."""
    names, others, quoted = [str(j) for j in range(width)], list[csv.InvalidRow](), b'"' in content

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    reading = csv.ReadOptions(use_threads=len(content) > BLOCK_BYTES, skip_rows=start - 1, column_names=names)
    parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False)
    types = dict.fromkeys(names, pa.string())
    as_text = csv.ConvertOptions(check_utf8=False, column_types=types, null_values=missing, strings_can_be_null=True)
    try:
        cells = csv.read_csv(pa.py_buffer(content), reading, parsing, as_text)
    except pa.ArrowInvalid:  # only one thread can number the records, and only one block holds any record
        reading.use_threads, reading.block_size = False, min(len(content) + 1, MAX_BLOCK_BYTES)
        parsing.invalid_row_handler = set_aside
        cells = csv.read_csv(pa.py_buffer(content or b"\n"), reading, parsing, as_text)

    even = np.ones(cells.num_rows + len(others), bool)
    even[[row.number - start for row in others]] = False
    breaks = np.zeros(len(even), int)
    if quoted and len(content.splitlines()) >= start + len(even):
        breaks[even] = sum(pc.count_substring_regex(each, _LINE_END).fill_null(0).to_numpy() for each in cells.columns)
        breaks[~even] = [len(re.findall(_LINE_END, row.text)) for row in others]
    lines = start + np.arange(len(even)) + np.cumsum(breaks) - breaks
    uneven = {int(line): row for line, row in zip(lines[~even], others) if row.text.strip(delimiter + _PADDING)}
    return Grid(cells, lines[even], breaks[even] > 0, uneven)


def _cells(row: csv.InvalidRow, delimiter: str) -> Record:
    require_size(1, row.actual_columns)
    cells = _grid(row.text.encode(), delimiter, row.actual_columns).cells
    return [cell for column in cells.columns for cell in column.to_pylist()]


def _unpadded(content: bytes, delimiter: str) -> bytes:
    """Arrow takes each space of a run for a delimiter, and a quote after a space for text."""
    if delimiter == " ":
        content = content.replace(b"\t", b" ").strip(b" ")
        for side in (1, -1):  # drop each space that follows a space or a line end, then each that precedes one
            codes = np.frombuffer(content, np.uint8)
            spare = (codes == ord(" ")) & np.roll(codes <= ord(" "), side)
            content = codes[~spare].tobytes() if spare.any() else content
    elif b'"' in content and b' "' in content:
        content = re.sub(rb'(\A|[\r\n%b]) +"' % re.escape(delimiter.encode()), rb'\1"', content)
    return content


def _layout(head: bytes, delimiter: str, form: Format) -> tuple[int, float]:
    """The usual width under this delimiter, and a score: records should agree, and cells hold no other delimiter."""
    grid = _grid(_unpadded(head, delimiter), delimiter, 1)
    rows = list(reversed(grid.uneven.values()))
    rows = [row for row in rows if not row.text.startswith("# ")] or rows
    rows = [row for row in rows if not re.search(_LINE_END, row.text)] or rows  # a stray quote may have made it
    if not rows:
        return 1, 0.0
    width, count = Counter(row.actual_columns for row in rows).most_common(1)[0]
    lone = sum(bool(cell.strip()) for cell in grid.cells.column(0).to_pylist())
    typical = next(row.text for row in rows if row.actual_columns == width)
    pieces = [piece.strip() for piece in typical.split(delimiter)]
    whole = np.mean(
        [" " not in piece if NUMBER_LIKE.fullmatch(piece) else not _SPLITTABLE.search(piece) for piece in pieces]
    )
    trust = {" ": 0.8, form.decimal: 0.7}.get(delimiter, 1.0)  # these two also occur inside cells
    return width, trust * count / (len(rows) + lone) * (1 + float(whole))


def _blank_rows(grid: Grid, content: bytes, delimiter: str) -> Array:
    blank = np.ones(grid.cells.num_rows, bool)
    for column in grid.cells.itercolumns():
        blank &= pc.utf8_is_space(column).fill_null(True).to_numpy()
        if not blank.any():
            return blank
    text, padding = content.splitlines(), (delimiter + _PADDING).encode()
    blank[blank] = [not text[line - 1].strip(padding) for line in grid.lines[blank]]  # a row of NAs is to be counted
    return blank


def _require_no_swallowed_row(grid: Grid, delimiter: str) -> None:
    """Two stray quotes make one valid cell of all that lies between them."""
    if not grid.spans.any():
        return
    distinct = [pc.unique(column).drop_null() for column in grid.cells.columns]
    labels = [set(map(str.strip, cells.to_pylist())) if len(cells) <= MOST_LABELS else set() for cells in distinct]
    for line, *record in zip(grid.lines[grid.spans], *grid.cells.filter(grid.spans).to_pydict().values()):
        if any(_holds_rows(cell, delimiter, labels) for cell in record if cell and re.search(_LINE_END, cell)):
            raise InputError(
                f"A quote on line {line} is not closed on that line, and takes in what looks like other rows. "
                "Remove that quote, or the line breaks in its cell."
            )


def _holds_rows(cell: str, delimiter: str, labels: list[set[str]]) -> bool:
    """Its lines split as rows do: with a column's labels in that column's place, or with labels of their own."""
    width = len(labels)
    first, *middle, last = [line.split(delimiter) for line in re.split(_LINE_END, cell)]
    middle = [row for row in middle if row != [""]]
    full = [row for row in middle if len(row) == width]
    has_labels = any("" not in column and len(set(column)) < len(full) / 2 for column in zip(*full))
    if has_labels and len(full) > len(middle) / 2:
        return True
    rows = [([""] * width + first)[-width:], *middle, last]
    labelled = sum(any(piece.strip(' "') in known - {""} for piece, known in zip(row, labels)) for row in rows)
    never_closed = last == [""]
    return (never_closed or cell.count(delimiter) >= width - 1) and labelled > len(middle) / 2
