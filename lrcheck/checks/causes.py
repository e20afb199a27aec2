"""A root cause and its fix, in the words of causes.toml."""

import tomllib
from pathlib import Path
from typing import NamedTuple

CODES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


class Cause(NamedTuple):
    code: str
    says: str  # continues the name of the part
    fix: str


def cause(key: str, /, **measurements: object) -> Cause:
    """`key` is a code and one of its causes, such as "ridge.subtracted"."""
    code, variant = key.split(".")
    entry = CODES[code][variant]
    says, fix = (entry, CODES[code]["fix"]) if isinstance(entry, str) else entry
    return Cause(code, says.format(**measurements), fix.format(**measurements))


UNEXPLAINED = cause("unexplained.unknown")
