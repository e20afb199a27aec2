"""A table of cells, and how numbers, dates and missing values are spelled in it."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrcheck.model.arrays import Array
from lrcheck.results import InputError

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "<NA>", "NULL", "null", "?", "."])
NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NUMBER_LIKE = re.compile(r"[-+\u2212(]?[$€£]? ?[-+]?(\d[\d,.'\u2019\u00a0\u202f ]*|[.,]\d+)([eE][-+]?\d+)? ?[%$€£]?\)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d{4}-(0[1-9]|1[0-2])",
    r"\d\d?[-/]\d\d?[-/](\d\d){1,2}",
    r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d",  # not 1.2.10, which is a version
    rf"\d\d?[- /]?{_MONTH}[- /,]*\d{{2,4}}",
    rf"{_MONTH} +\d\d?,? .*\d{{4}}",
    r"\d\d?:\d\d:\d\d\S*",
)
DATE = re.compile(rf"(?i)(\w+,? )?({'|'.join(_DATE_FORMS)})([T ,:].*)?")  # with any weekday and time


@dataclass(frozen=True)
class Table:
    names: list[str]
    columns: list[pa.ChunkedArray]
    places: Array  # each row's number, for messages
    unit: str = "row"
    label: str | None = None  # the target, if the format names one

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"


@dataclass(frozen=True)
class Format:
    header: bool | None  # None: decide from the first row
    skip: int
    delimiter: str | None
    decimal: str
    thousands: str | None
    encoding: str
    sheet: str | None

    def __post_init__(self) -> None:
        if self.decimal in ("", self.thousands) or len(self.thousands or "") > 1:
            raise InputError("decimal and thousands must each be one character, and must differ.")
        for sign in (self.decimal, self.delimiter or ","):
            if len(sign.encode()) > 1 or sign in '"\r\n':
                raise InputError(f"A delimiter or decimal sign is one ASCII character, and cannot be {sign!r}.")

    def plain(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """Numbers with a point and no separators. What is no number in this format stays no number."""
        if self.thousands:
            sign = "[ \u00a0\u202f]" if self.thousands.isspace() else f"[{re.escape(self.thousands)}]"
            groups = rf"^[-+\x{{2212}}]?[1-9]\d?\d?({sign}\d\d\d?)*{sign}\d\d\d({re.escape(self.decimal)}\d*)?$"
            text = pc.if_else(pc.match_substring_regex(text, groups), pc.replace_substring_regex(text, sign, ""), text)
        if self.decimal == ".":
            return text
        return pa.chunked_array([_swapped(chunk, ord("."), ord(self.decimal)) for chunk in text.chunks], text.type)


def _swapped(text: pa.Array, one: int, other: int) -> pa.Array:
    """Swapping two signs in the column's bytes is ten times as fast as in each cell."""
    *layout, characters = text.buffers()
    codes = np.frombuffer(characters or b"", np.uint8)
    flips = ((codes == one) | (codes == other)) * np.uint8(one ^ other)
    return pa.Array.from_buffers(text.type, len(text), [*layout, pa.py_buffer(codes ^ flips)], offset=text.offset)
