"""A root cause: a key and its measurements. Its words, from words.toml, come last, and no logic reads them."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lrcheck.usercode.source import Place

CODES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@dataclass(frozen=True)
class Cause:
    key: str  # a code and one of its causes, such as "ridge.subtracted"
    measurements: dict[str, Any]
    code: str
    severity: str
    place: Place | None = field(default=None, compare=False)
    before: str = field(default="", compare=False)
    after: str = field(default="", compare=False)

    @property
    def says(self) -> str:
        """It continues the name of the part."""
        return f"{self.before}{self._words()[0]}{self.after}"

    @property
    def fix(self) -> str:
        return self._words()[1]

    def is_like(self, other: Cause) -> bool:
        """The same but for the sizes that were measured."""
        texts = [
            {key: value for key, value in each.measurements.items() if isinstance(value, str)} for each in (self, other)
        ]
        return self.key == other.key and self.code == other.code and texts[0] == texts[1]

    def at(self, place: Place | None) -> Cause:
        return replace(self, place=place or self.place)

    def introduced(self, words: str) -> Cause:
        return replace(self, before=words)

    def followed_by(self, words: str) -> Cause:
        return replace(self, after=words)

    def harmless(self) -> Cause:
        return replace(self, severity="fragile")

    def against_expectation(self) -> Cause:
        return replace(self, code="unexpected-convention", severity="wrong")

    def _words(self) -> list[str]:
        code, variant = self.key.split(".")
        entry = CODES[code][variant]
        texts = (entry, CODES[code]["fix"]) if isinstance(entry, str) else entry
        return [text.format(**self.measurements) for text in texts]


def cause(key: str, /, **measurements: Any) -> Cause:
    code = key.partition(".")[0]
    return Cause(key, measurements, code, CODES[code].get("severity", "wrong"))


UNEXPLAINED = cause("unexplained.unknown")
