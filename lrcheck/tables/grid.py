"""Where the table lies in a grid of cells: below its titles, and below its header if it has one."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcheck.objective import Array
from lrcheck.results import InputError, counted
from lrcheck.tables.notation import MISSING, NUMBER_LIKE

HEAD = 200  # the records on which the layout is decided

Record = list[str]


class Grid(NamedTuple):
    cells: pa.Table  # text, as it was written
    lines: Array  # the line on which each row begins
    uneven: dict[int, Record]  # by line, the records that have another number of cells


@dataclass(frozen=True)
class Table:
    names: list[str]
    columns: list[pa.ChunkedArray]
    places: Array  # each row's number, for messages
    unit: str = "row"
    typed: bool = True  # whether the source tells text from numbers
    label: str | None = None  # the target, if the format names one

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"


def find_body(grid: Grid, header: bool | None, notes: list[str]) -> tuple[list[str], Array]:
    """The columns' names, and the rows that hold data. Every other record is blank, in `notes`, or refused."""
    rows, width = _filled_rows(grid.cells), grid.cells.num_columns
    top = grid.cells.slice(0, rows[:HEAD].max(initial=-1) + 1).take(rows[:HEAD])
    records = dict(zip(grid.lines[rows[:HEAD]].tolist(), zip(*top.to_pydict().values()))) | grid.uneven
    lines = sorted(records)
    head = [[cell.strip() for cell in records[line]] for line in lines]
    while len(head) > 2 and header is not False and _is_title(head[0], head[1:], width):
        notes.append(f"line {lines.pop(0)} (a title)")
        del head[0]
    if not head:
        raise InputError("The file has no rows.")

    names, body = _names(head[0], head[1:], width, lines[0]), [row for row in head[1:] if len(row) == width]
    if header is None:
        header = _is_header(names, body, lines[0])
    start = lines[0] + header
    if line := min((line for line in grid.uneven if line >= start), default=None):
        raise InputError(
            f"Line {line} has {'more' if len(grid.uneven[line]) > width else 'fewer'} than {counted(width, 'cell')}. "
            "Look for a stray quote, a delimiter inside a cell, or a line that is no row. Write NA for a missing cell."
        )
    return names if header else [str(j + 1) for j in range(width)], rows[grid.lines[rows] >= start]


def _filled_rows(cells: pa.Table) -> Array:
    blank = np.ones(cells.num_rows, bool)
    for column in cells.itercolumns():
        blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if not blank.any():
            break
    return np.flatnonzero(~blank)


def _is_title(record: Record, below: list[Record], width: int) -> bool:
    """A comment, or one cell of text above a wider table. "# of kids" may also be the first name of a header."""
    filled = [cell for cell in record if cell]
    if record[0].startswith("#") and (len(record) != width or len(filled) == 1):
        return True
    if record[0].startswith("#"):
        return not any(map(NUMBER_LIKE.fullmatch, below[0])) and any(map(NUMBER_LIKE.fullmatch, below[-1]))
    if len(filled) > 1 or NUMBER_LIKE.fullmatch(filled[0]):
        return False
    next_is_text = not any(map(NUMBER_LIKE.fullmatch, below[0]))
    return sum(map(bool, below[-1])) > 1 and (len(record) == 1 or bool(record[0]) or next_is_text)


def _names(first: Record, below: list[Record], width: int, line: int) -> Record:
    """The first record, with one cell for each column."""
    if not any(first[width:]) and not any(any(row[len(first) : width]) for row in below):
        return first[:width] + [""] * (width - len(first))
    labels = [row[0] for row in below]
    counting = all(map(str.isdecimal, labels)) and labels == sorted(labels, key=int)
    labelled = len(set(labels)) == len(labels) and (counting or not any(map(NUMBER_LIKE.fullmatch, labels)))
    if len(first) == width - 1 and labelled and not any(map(NUMBER_LIKE.fullmatch, first)):
        return ["", *first]  # R writes no name above its row labels
    raise InputError(
        f"Line {line} has {counted(len(first), 'cell')}, but most lines have {width}. If it is a title, pass "
        f"--skip {line}. Otherwise look for a delimiter inside names or numbers, such as a decimal comma."
    )


def _is_header(first: Record, body: list[Record], line: int) -> bool:
    """Each cell is evidence: a name is unlike the cells below it, and a value is like them."""
    names, numbers, echoes, novelties = [], [], [], []
    for cell, column in zip(first, zip(*body)):
        below = Counter(value for value in column if value not in MISSING)
        if cell in MISSING or not below:
            continue
        if sum(NUMBER_LIKE.fullmatch(value) is not None for value in below) > len(below) / 2:
            (numbers if NUMBER_LIKE.fullmatch(cell) else names).append(cell)
        elif cell in below and len(below) < below.total():
            echoes.append(cell)
        elif min(below.values()) > 1:  # every other value repeats
            novelties.append(cell)
    if len(numbers) > 1 and numbers == [str(j) for j in range(len(numbers))]:  # pandas' default names
        all_recur = all(cell in column for cell, column in zip(first, zip(*body)))
        if names or (len(numbers) > 2 and not all_recur):
            return True
    if not numbers and len(echoes) <= len(names + novelties):  # a name may be a level too, as "survived" is
        return True
    if not names and len(novelties) <= len(echoes):
        return False
    raise InputError(
        f"Line {line} has both a name, {(names + novelties)[0]!r}, and a value, {(numbers + echoes)[0]!r}. If it is "
        "the header, pass --header. If it is data, correct that cell or pass --no-header; if a title, pass --skip."
    )
