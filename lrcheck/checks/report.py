"""What a check found."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from lrcheck.checks.conventions import Convention
from lrcheck.results import Result, counted, paragraph


@dataclass(frozen=True, repr=False)
class Finding(Result):
    code: str
    severity: str  # "wrong", or "fragile" if it shows only at large logits
    parts: tuple[str, ...]
    found_by: str  # the property's name
    cause: str
    fix: str
    evidence: str
    counterexample: str  # Python that raises AssertionError for as long as the fault is there
    case: dict[str, Any]  # its X, y, w, repeats and step
    allowed: bool = False

    @property
    def message(self) -> str:
        return f"{self.cause} {self.fix}"

    def _fields(self) -> dict[str, Any]:
        return {**asdict(self), "message": self.message}

    def _text(self) -> str:
        label = f"{self.severity} [{self.code}]{' (allowed)' * self.allowed}"
        lines = self.counterexample.splitlines()
        shown = [
            line if len(line) < 1500 else f"{line[:200]} ...  # cut; finding.counterexample is whole" for line in lines
        ]
        return "\n".join([paragraph(f"{label}: {self.message}"), "", textwrap.indent("\n".join(shown), "    ")])


@dataclass(frozen=True)
class Verdict:
    """The outcome of one property."""

    status: str  # "passed", "failed", "allowed", "skipped" (an earlier finding would show here too) or "inconclusive"
    cases: int
    detail: str = ""


@dataclass(frozen=True, repr=False)
class Report(Result):
    findings: tuple[Finding, ...]  # the root cause first
    convention: Convention | None
    properties: dict[str, Verdict]
    notes: tuple[str, ...]  # what was seen but is no fault

    @property
    def ok(self) -> bool:
        undecided = any(verdict.status == "inconclusive" for verdict in self.properties.values())
        return not undecided and all(finding.allowed for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def assert_ok(self) -> None:
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(f"\n{self}")

    def _fields(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "convention": self.convention and {**asdict(self.convention), "description": str(self.convention)},
            "findings": self.findings,
            "notes": self.notes,
            "properties": {name: asdict(verdict) for name, verdict in self.properties.items()},
        }

    def _text(self) -> str:
        tally = Counter(verdict.status for verdict in self.properties.values())
        cases = counted(sum(verdict.cases for verdict in self.properties.values()), "case")
        summary = f"Properties: {', '.join(f'{count} {status}' for status, count in tally.items())} ({cases})."
        headline = (
            "OK"
            if self.ok
            else f"FAILED: {counted(len(self.findings), 'finding')}"
            if self.findings
            else "INCONCLUSIVE"
        )
        unsure = [
            f"{name} judged no case: {v.detail}." for name, v in self.properties.items() if v.status == "inconclusive"
        ]
        convention = [f"Convention: {self.convention}."] * bool(self.convention)
        return "\n\n".join(
            [
                headline,
                *map(str, self.findings),
                "\n".join([*unsure, *map(paragraph, self.notes), *convention, summary]),
            ]
        )
