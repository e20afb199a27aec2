"""One implementation on trial: its parts, what they were found to compute, and the standard they share."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from lrcheck.checks import fits
from lrcheck.checks.cases import Case, fit_probes
from lrcheck.checks.conventions import Convention, Model, infer
from lrcheck.checks.subject import DERIVATIVES, Misbehaviour, Subject
from lrcheck.objective import Array


class Trial:
    def __init__(self, subject: Subject, expect: dict[str, Any], fit_tol: float) -> None:
        self.subject, self.expect, self.fit_tol = subject, expect, fit_tol
        self.notes: dict[str, str] = {}
        self.model = cache(self._model)
        self.implied = cache(self._implied)

    def _model(self, part: str) -> Model:
        return infer(self.subject, part)

    def _implied(self, part: str) -> Convention | None:
        return fits.implied_convention([self.subject.value(part, case) for case in fit_probes()], self.fit_tol)

    @cached_property
    def anchor(self) -> Model | None:
        """The part that the others must agree with: the one with the most allies, or else the first."""
        models = []
        for part in DERIVATIVES:
            with suppress(Misbehaviour):
                if part in self.subject.parts and self.model(part).lawful:
                    models.append(self.model(part))
        return max(
            models, key=lambda model: sum(_alike(model.convention, other.convention) for other in models), default=None
        )

    @property
    def convention(self) -> Convention | None:
        if self.anchor:
            return self.anchor.convention
        with suppress(Misbehaviour):
            return next((self.implied(part) for part in self.subject.parts if part not in DERIVATIVES), None)
        return None

    def standard(self, part: str) -> Convention:
        """The convention that `part` is held to."""
        own = self.anchor.convention if self.anchor else None if part in DERIVATIVES else self.implied(part)
        return replace(own or Convention(None), **self.expect)

    def mismatch(self, part: str, case: Case, expected: Array, allowance: Array) -> str | None:
        """None if the part's result is within the allowance; else the two values, as evidence."""
        value = self.subject.value(part, case)
        if (np.abs(value - expected) <= allowance).all():
            return None
        if part == "update":
            value, expected = case.w - case.step * value, case.w - case.step * expected
        return f"{part} gives {show(value)}; expected {show(expected)}"


def show(values: Array) -> str:
    if np.ndim(values):
        return f"[{', '.join([show(value) for value in values[:6]] + ['...'] * (len(values) > 6))}]"
    return f"{values + 0.0:.8g}"


def _alike(one: Convention, other: Convention) -> bool:
    close = math.isclose(one.scale, other.scale, rel_tol=1e-5) and math.isclose(one.l2, other.l2, rel_tol=1e-3)
    return close and replace(one, scale=other.scale, l2=other.l2) == other
