"""What every result shares: plain text, a notebook view and valid JSON."""

import html
import json
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

FORMAT_VERSION = 1


class InputError(ValueError):
    """The caller's input cannot be used; the message names the cause and the fix."""


class Result:
    def to_dict(self) -> dict[str, Any]:
        """The result as plain Python values. Infinite and undefined numbers become None."""
        return {"format_version": FORMAT_VERSION, **plain(self._fields())}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def _fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def _text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return printable(self._text())

    def _repr_html_(self) -> str:
        # The two classes stop notebooks from typesetting a column name such as $x$.
        style = 'class="tex2jax_ignore mathjax_ignore" style="white-space: pre-wrap"'
        return f"<pre {style}>{html.escape(repr(self))}</pre>"


def plain(value: Any) -> Any:
    if isinstance(value, Result):
        value = value._fields()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    number = f"{count:,}" if count < 10**12 else f"{count:.2g}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def paragraph(text: str, label: str = "") -> str:
    indent = 8 if label else 0
    return textwrap.fill(
        text,
        96,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Align cells in columns: the first `left` to the left, the others to the right."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(c.ljust(w) if i < left else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths))).rstrip()
        for row in cells
    )
