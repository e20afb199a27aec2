"""What a check found."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from lrcheck.checks.conventions import Convention
from lrcheck.checks.training import Training
from lrcheck.results import Result, counted, paragraph
from lrcheck.usercode.source import Place

_LONGEST_LINE = 1500


@dataclass(frozen=True, repr=False)
class Finding(Result):
    code: str
    severity: str  # "wrong" if the mathematics is, on ordinary input; otherwise "fragile"
    parts: tuple[str, ...]
    found_by: str  # the property's name
    cause: str
    fix: str
    evidence: str = ""
    counterexample: str = ""  # Python that raises AssertionError for as long as the fault is there
    case: dict[str, Any] | None = None  # its X, y, w, repeats and step
    allowed: bool = False
    file: str | None = None
    cell: int | None = None
    line: int | None = None
    source: str | None = None  # that line's text

    @property
    def message(self) -> str:
        return f"{self.cause} {self.fix}"

    @property
    def place(self) -> Place | None:
        if self.file is None or self.line is None:
            return None
        return Place(self.file, self.cell, self.line, self.source or "")

    def _fields(self) -> dict[str, Any]:
        return {**asdict(self), "message": self.message}

    def _text(self) -> str:
        label = f"{self.severity} [{self.code}]{' (allowed)' if self.allowed else ''}"
        blocks = [paragraph(f"{label}: {self.message}")]
        if place := self.place:
            blocks.append(f"    {place}:\n        {place.source}" if place.source else f"    {place}")
        if self.counterexample:
            cut = " ...  # cut; finding.counterexample is whole"
            lines = [
                line if len(line) < _LONGEST_LINE else line[:200] + cut for line in self.counterexample.splitlines()
            ]
            blocks.append(textwrap.indent("\n".join(lines), "    "))
        return "\n\n".join(blocks)


@dataclass(frozen=True)
class PropertyResult:
    """Of one property."""

    status: str  # "passed", "failed", "allowed", "skipped" (moot, or an earlier finding would show) or "inconclusive"
    cases: int
    detail: str = ""


@dataclass(frozen=True, repr=False)
class Report(Result):
    findings: tuple[Finding, ...]  # the root cause first
    sound: bool | None  # whether the mathematics is right on ordinary input; None if too little could be judged
    convention: Convention | None
    training: tuple[Training, ...]
    properties: dict[str, PropertyResult]
    not_judged: dict[str, str]  # each routine's name, and why
    notes: tuple[str, ...]  # what was seen but is no fault

    @property
    def ok(self) -> bool:
        undecided = any(each.status == "inconclusive" for each in self.properties.values())
        judged = self.sound is not None or bool(self.findings)
        return judged and not undecided and all(finding.allowed for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def assert_ok(self) -> None:
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(f"\n{self}")

    @property
    def headline(self) -> str:
        verdict = {
            True: "The mathematics is right.",
            False: "The mathematics is wrong.",
            None: "Too little could be judged to say whether the mathematics is right.",
        }[self.sound]
        if self.ok:
            return f"{verdict} OK"
        open_findings = [finding for finding in self.findings if not finding.allowed]
        if not open_findings:
            return f"{verdict} INCONCLUSIVE"
        is_fragile = all(finding.severity == "fragile" for finding in open_findings)
        return f"{verdict} {'FRAGILE' if is_fragile else 'FAILED'}: {counted(len(open_findings), 'finding')}"

    def _fields(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "sound": self.sound,
            "convention": self.convention and {**asdict(self.convention), "description": str(self.convention)},
            "training": self.training,
            "findings": self.findings,
            "not_judged": self.not_judged,
            "notes": self.notes,
            "properties": {name: asdict(each) for name, each in self.properties.items()},
        }

    def _text(self) -> str:
        closing = [f"Training: {each}" for each in self.training]
        closing += [f"Not judged: {name}: {reason}." for name, reason in self.not_judged.items()]
        closing += [
            f"{name} judged no case: {each.detail}."
            for name, each in self.properties.items()
            if each.status == "inconclusive"
        ]
        closing += [f"Note: {note}" for note in self.notes]
        if self.convention and (self.convention.reduction or not self.training):
            closing.append(f"Convention: {self.convention}.")
        if self.properties:
            tally = Counter(each.status for each in self.properties.values())
            cases = counted(sum(each.cases for each in self.properties.values()), "case")
            closing.append(
                f"Properties: {', '.join(f'{count} {status}' for status, count in tally.items())} ({cases})."
            )
        return "\n\n".join([self.headline, *map(str, self.findings), "\n".join(map(paragraph, closing))])
