"""What a property is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.answers import Difficulty
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.families import CaseFamily
from lrcheck.checks.parts import Part
from lrcheck.checks.trial import Trial

Judge = Callable[[Trial, Any, Case], str | None]  # the evidence against the property, if any
Explain = Callable[[Trial, Any, list[Case]], Cause]  # from the smallest failing case, and the first

FUNCTION_SHRINKS, FIT_SHRINKS = 300, 25  # attempts at a smaller case


class Property(NamedTuple):
    name: str
    judge: Judge
    explain: Explain
    family: CaseFamily
    shrinks: int = 0
    ordinary: bool = True  # whether its cases are. On others, a failure is only fragile or says nothing.
    at_large_logits: bool = False
    fragile: bool = False  # a failure is no fault of the mathematics, whatever its cause
    confirms: bool = False  # a second opinion, which even a fragile part would spoil
    relies_on: tuple[str, ...] = ()  # the kinds of companion whose faults would show here too
    hardness: Callable[[Trial, Any, Case], float] | None = None  # what Hypothesis steers towards
    setting: Difficulty | None = None  # for the answer of a fit


class Check(NamedTuple):
    """One property of one part."""

    name: str
    part: Part
    property: Property


def because(key: str) -> Explain:
    """For a property that can fail in only one way."""
    return lambda trial, part, failures: cause(key)
