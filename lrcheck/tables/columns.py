"""What one column holds, decided on all its cells. A doubtful cell is named, never guessed at."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lrcheck.model.arrays import Array
from lrcheck.tables.cells import DATE, MISSING, NUMBER, NUMBER_LIKE, Format

SAMPLE = 200  # the distinct values that show what kind of text a column holds
FEW = 20  # fewer rows or levels than this can take any pattern by chance
_ROW_LABEL = re.compile(
    r"(?i:unnamed(: ?| column )\d+|row[ ._]?(names?|labels?|number)?|index|idx|(.*[ ._-])?id|id[ ._-].*|obs|no\.?|#)"
    r"|.*[a-z](Id|ID)"
)
_CASED_CODE = re.compile(r"^(?i:([a-z])[/|]?\1[ /]?)+$|[a-z][A-Z]")  # as Aa, AaBb, mW and hId are
_AMOUNT = re.compile(r"^[-+]?[\d.,]+ ?(?=([^\W\d]|°)\S{0,5}$)")  # a number before one short word
_INITIALS = ({"n", "y"}, {"f", "t"}, {"f", "m"})


class Kind(StrEnum):
    NUMBERS = "numbers"
    TEXT = "text"
    DATES = "dates or times"
    LISTS = "lists"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    values: Array  # numbers, or positions in `levels`; NaN where a cell is missing
    levels: tuple[str, ...] = ()
    stray: tuple[int, str] | None = None  # among numbers, the first row and cell that is none
    merged: tuple[str, ...] = ()  # spellings that were read as another level

    def coded(self) -> tuple[list[str], Array]:
        """The values that occur, in order, and each row's position among them (-1 if missing)."""
        codes, distinct = pd.factorize(self.values, sort=True)
        return [self.label(value) for value in distinct], codes

    def label(self, value: float) -> str:
        return self.levels[int(value)] if self.levels else str(value + 0.0).removesuffix(".0")

    def identifies_rows(self, first: bool) -> bool:
        """By its name, as a running number in the first column, or as text that hardly ever repeats."""
        values, named = self.values, _ROW_LABEL.fullmatch(self.name)
        if self.kind == Kind.NUMBERS:
            if first and len(values) >= FEW and values[0] in (0, 1) and (np.diff(values) == 1).all():
                return True
            if not named or (values % 1 > 0).any():
                return False
        distinct, count = pd.Series(values).nunique(), np.count_nonzero(~np.isnan(values))
        if named and distinct > 0.9 * count:
            return True
        return bool(self.levels and not self.stray and (distinct == count > 4 or distinct > max(count / 2, FEW)))


def key(text: str) -> str:
    """What two spellings of a name or a word share: all but case and padding."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def read_column(name: str, cells: pa.ChunkedArray, form: Format, category: bool) -> Column:
    """With `category`, each cell is a level just as it is written."""
    if pa.types.is_dictionary(cells.type):
        coded = cells.combine_chunks()
        return Column(name, Kind.TEXT, _floats(pa.chunked_array([coded.indices])), tuple(coded.dictionary.to_pylist()))
    if pa.types.is_nested(cells.type) or (pa.types.is_temporal(cells.type) and not category):
        return Column(name, Kind.LISTS if pa.types.is_nested(cells.type) else Kind.DATES, np.zeros(len(cells)))
    if not category:
        with suppress(pa.ArrowInvalid):  # clean numbers need no more work
            is_text = cells.type in (pa.string(), pa.large_string())
            return _numeric(name, _floats(form.plain(cells) if is_text else cells))
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    text = pc.if_else(pc.is_in(text, pa.array(list(MISSING))), None, text)
    if not category:
        with suppress(pa.ArrowInvalid):
            return _numeric(name, _floats(form.plain(text)))
    return _textual(name, text.combine_chunks().dictionary_encode(), form, category)


def _floats(cells: pa.ChunkedArray) -> Array:
    """An array of our own, with NaN for null."""
    numbers: Array = np.require(cells.cast(pa.float64(), safe=False).to_numpy(), requirements="W")
    return numbers


def _numeric(name: str, numbers: Array) -> Column:
    row = np.isinf(numbers).argmax()
    return Column(name, Kind.NUMBERS, numbers, stray=(int(row), str(numbers[row])) if np.isinf(numbers[row]) else None)


def _textual(name: str, coded: pa.DictionaryArray, form: Format, category: bool) -> Column:
    spellings, codes = coded.dictionary.to_pylist(), np.asarray(coded.indices.fill_null(-1))
    plain = pc.replace_substring(form.plain(pa.chunked_array([coded.dictionary])), "\u2212", "-")
    numbers = _floats(pc.if_else(pc.match_substring_regex(plain, f"^{NUMBER}$"), plain, None))
    if not np.isnan(numbers).any():
        if not category:
            return _numeric(name, np.append(numbers, np.nan)[codes])
        whole = [re.sub(r"(?<=\d)\.0+$", "", spelling) for spelling in spellings]
        spellings = whole if len(set(whole)) == len(whole) else spellings
        keys: list[tuple[float | str, ...]] = list(zip(numbers, spellings))
    else:
        words = [key(spelling).removesuffix(".") for spelling in spellings]
        keys = list(zip(words) if not category and _case_is_a_slip(spellings, words) else zip(words, spellings))
    counts = np.bincount(codes + 1, minlength=1)[1:]
    commonest = {keys[j]: spellings[j] for j in np.argsort(-counts, kind="stable")[::-1]}
    levels = dict(sorted(commonest.items()))
    positions = {level: position for position, level in enumerate(levels)}
    values = np.array([*(positions[level] for level in keys), np.nan])[codes]
    merged = tuple(f"{spelling} as {levels[k]}" for k, spelling in zip(keys, spellings) if levels[k] != spelling)

    kind, stray, sample = Kind.TEXT, None, spellings[:SAMPLE]
    if not category:
        like = np.array([NUMBER_LIKE.fullmatch(spelling) is not None for spelling in sample])
        units = {_AMOUNT.sub("", spelling) for spelling in sample}
        one_unit = len(sample) > FEW and len(units) == 1
        if sum(DATE.fullmatch(spelling) is not None for spelling in sample) > len(sample) / 2:
            kind = Kind.DATES
        elif np.average(like, weights=counts[:SAMPLE]) >= 1 / 2 or like.mean() > 1 / 2 or one_unit:
            first = np.isnan(numbers).argmax()
            stray = int((codes == first).argmax()), spellings[first]
    return Column(name, kind, values, tuple(levels.values()), stray, merged)


def _case_is_a_slip(spellings: list[str], words: list[str]) -> bool:
    """Yes and YES are one word, but Aa and AA are two genotypes, and A, a, B and b are four codes."""
    counts = Counter(words)
    if all(len(word) == 1 and count > 1 for word, count in counts.items()):
        return set(counts) in _INITIALS
    return not any(counts[word] > 1 and _CASED_CODE.search(spelling) for spelling, word in zip(spellings, words))
