"""Where a table begins, decided on its first records: below the titles, and below the header if it has one."""

from collections import Counter

from lrcheck.results import InputError, counted
from lrcheck.tables.cells import MISSING, NUMBER_LIKE

HEAD = 200  # the lines on which the layout is decided
SAMPLE = 20  # the cells among them that show whether a column holds numbers
MOST_REPEATS = 0.1  # the share of those lines that may be the header again

Record = list[str]


def find_header(records: dict[int, Record], width: int, header: bool | None, notes: list[str]) -> tuple[Record, int]:
    """From the records by line: the columns' names, and the line on which the rows begin."""
    lines = [line for line in sorted(records) if "".join(records[line]).strip()]
    head = [[cell.strip() for cell in records[line]] for line in lines]
    titles = []
    while len(head) > 2 and header is not False and _is_title(head[0], head[1:], width):
        titles.append(lines.pop(0))
        del head[0]
    if titles:
        notes.append(
            f"line {titles[0]} (a title)" if len(titles) == 1 else f"lines {titles[0]} to {titles[-1]} (titles)"
        )
    if not head:
        raise InputError("The file has no rows.")
    body = [record for record in head[1:] if len(record) == width]
    names = _names(head[0], body, width, lines[0])
    if header is False or (header is None and not _is_header(names, body, lines[0])):
        return [str(j + 1) for j in range(width)], lines[0]
    if header is None and names in body:
        raise InputError(
            f"The header is repeated at line {lines[head.index(names, 1)]}. Delete it, or pass --no-header."
        )
    if len(lines) == 1:
        raise InputError("The table has no rows.")
    return names, lines[1]


def _is_title(record: Record, below: list[Record], width: int) -> bool:
    """A comment, or one cell of text above a wider table. But a header may begin "# of kids", or have one name."""
    filled = [cell for cell in record if cell]
    plain = [row for row in below if not row[0].startswith("#")] or below
    header_follows = not any(map(NUMBER_LIKE.fullmatch, plain[0])) and any(
        map(NUMBER_LIKE.fullmatch, plain[len(plain) // 2])
    )
    if record[0].startswith("#"):
        return len(record) != width or len(filled) == 1 or header_follows
    alone = len(filled) == 1 < max(sum(map(bool, row)) for row in below) and not NUMBER_LIKE.fullmatch(filled[0])
    return alone and (bool(record[0]) or header_follows)


def _names(first: Record, below: list[Record], width: int, line: int) -> Record:
    """The first record, with one cell for each column."""
    if not any(first[width:]) and not any(any(row[len(first) :]) for row in below):
        return first[:width] + [""] * (width - len(first))
    labels = [row[0] for row in below]
    counting = all(map(str.isdecimal, labels)) and labels == sorted(labels, key=int)
    labelled = len(set(labels)) == len(labels) and (counting or not any(map(NUMBER_LIKE.fullmatch, labels)))
    if len(first) == width - 1 and labelled and not any(map(NUMBER_LIKE.fullmatch, first)):
        return ["", *first]  # R writes no name above its row labels
    raise InputError(
        f"Line {line} has {counted(len(first), 'cell')}, but most lines have {width}. If it is a title, pass "
        f"--skip {line}. Otherwise look for cells that the rows lack, or a delimiter inside names or numbers, "
        "such as a decimal comma."
    )


def _is_header(first: Record, body: list[Record], line: int) -> bool:
    """Each cell is evidence: a name is unlike the cells below it, and a value is like them."""
    others = [record for record in body if record != first]
    if len(others) >= (1 - MOST_REPEATS) * len(body):  # joined files repeat their header
        body = others
    names, numbers, echoes, novelties, unknown = (list[str]() for _ in range(5))
    for cell, column in zip(first, zip(*body)):
        below = [value for value in column if value not in MISSING]
        if cell in MISSING or not below:
            continue
        sample = below[:: len(below) // SAMPLE + 1]
        if sum(NUMBER_LIKE.fullmatch(value) is not None for value in sample) > len(sample) / 2:
            (numbers if NUMBER_LIKE.fullmatch(cell) else names).append(cell)
        elif cell in below and len(set(below)) < len(below):
            echoes.append(cell)
        elif min(Counter(below).values()) > 1:  # every other value repeats
            novelties.append(cell)
        else:
            unknown.append(cell)
    if len(numbers) > 1 and numbers == [str(j) for j in range(len(numbers))]:  # pandas' default names
        all_recur = all(cell in column for cell, column in zip(first, zip(*body)))
        if names or (len(numbers) > 2 and not all_recur):
            return True
    if not numbers and len(echoes) <= len(names + novelties):  # a name may be a level too, as "survived" is
        return True
    if not names and len(novelties) <= len(echoes) and (numbers or len(echoes) > len(novelties + unknown)):
        return False
    raise InputError(
        f"Line {line} has both a name, {(names + novelties + unknown)[0]!r}, and a value, {(numbers + echoes)[0]!r}. "
        "If it is the header, pass --header, and delete any other tables below. If it is data, correct that cell or "
        "pass --no-header; if a title, pass --skip."
    )
