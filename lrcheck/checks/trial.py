"""One implementation on trial: the standard that each of its parts is held to, and what was noted on the way."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.conventions import Convention
from lrcheck.checks.implied import PLAIN
from lrcheck.checks.parts import Derivative, Part, Solver
from lrcheck.checks.promises import Aim, aim_of
from lrcheck.model.arrays import Array


class Trial:
    def __init__(
        self, parts: list[Part], expect: dict[str, Any], fit_tol: float, harsh: bool, has_unread_loop: bool
    ) -> None:
        self.parts, self.expect, self.fit_tol, self.harsh = parts, expect, fit_tol, harsh
        self._has_unread_loop = has_unread_loop
        self.notes: dict[tuple[str, Part], str] = {}
        self.unfinished: set[Solver] = set()  # their count has run out before the optimum
        self.aim = cache(self._aim)

    def _aim(self, part: Solver) -> Aim:
        anchor, pins = self.anchor(part), self.pins(part)
        is_stated = anchor is not None or "l2" in pins or "l1" in pins
        stated = replace(anchor.computed.convention if anchor else PLAIN, **pins)
        return aim_of(part, stated if is_stated else None, self.fit_tol)

    def implied(self, part: Solver) -> Convention | None:
        return self.aim(part).convention

    def pins(self, part: Part) -> dict[str, Any]:
        """What the caller expects is about the code as it was given."""
        return {} if part.variant or (isinstance(part, Solver) and part.beside) else self.expect

    def anchor(self, part: Part) -> Derivative | None:
        """The one that a part must agree with: among it and its companions, the one with the most allies."""
        group = [each for each in self.parts if each is part or each in part.companions]
        lawful = [each for each in group if isinstance(each, Derivative) and each.is_lawful]

        def allies(one: Derivative) -> int:
            return sum(one.computed.convention.is_like(other.computed.convention) for other in lawful)

        return max(lawful, key=allies, default=None)

    def standard(self, part: Part) -> Convention:
        """The convention that `part` is held to."""
        own = None
        # A run whose updates were read is held to its own penalty, which another property compares with the loss.
        if isinstance(part, Solver) and (part.rule or not self.anchor(part)):
            own = self.implied(part)
        if own is None and (anchor := self.anchor(part)):
            own = anchor.computed.convention
        return replace(own or PLAIN, **self.pins(part))

    @property
    def convention(self) -> Convention | None:
        for part in self.parts:
            if isinstance(part, Derivative) and (anchor := self.anchor(part)):
                return anchor.computed.convention
        for part in self.parts:
            if isinstance(part, Solver) and part.has_answers:
                return self.implied(part)
        return None

    @property
    def shows_a_log_loss(self) -> bool:
        return any(part.plan.routine.uses_a_logarithm for part in self.parts)

    @property
    def has_a_solver(self) -> bool:
        return any(isinstance(part, Solver) for part in self.parts)

    @property
    def trains_by_hand(self) -> bool:
        """Then a loss is only reported. Without such a loop it may go to an optimiser, along with the gradient."""
        return self._has_unread_loop or any(isinstance(part, Solver) and part.rule for part in self.parts)


def mismatch(part: Derivative, case: Case, expected: Array, allowance: Array) -> str | None:
    """None if the part's result is within the allowance; else the two values, as evidence."""
    value = part.value(case)
    if (np.abs(value - expected) <= allowance).all():
        return None
    if part.kind == "update":
        value, expected = case.w - case.step * value, case.w - case.step * expected
    return f"{part.label} gives {show(part.sign * value)}; expected {show(part.sign * expected)}"


def show(values: Array, most: int = 6) -> str:
    if not np.ndim(values):
        return f"{values + 0.0:.8g}"
    shown = [show(value) for value in values[:most]]
    return f"[{', '.join(shown)}{', ...' if len(values) > most else ''}]"
