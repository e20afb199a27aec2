"""The failures of one check, gathered so that each cause is reported once."""

from __future__ import annotations

from dataclasses import dataclass

from lrcheck.checks.causes.answers import Difficulty
from lrcheck.checks.examining import FailedCase
from lrcheck.checks.parts import Part, Solver
from lrcheck.checks.properties.property import Check

_SAME_WHATEVER_THE_NUMBERS = (
    "overflow",
    "unexpected-convention",
    "sum-vs-mean",
    "sign",
    "unstable-fit",
    "stops-early",
    "input-type",
)


@dataclass
class Fault:
    """One cause, and every check in which it has shown."""

    failure: FailedCase
    checks: list[Check]

    @property
    def parts(self) -> list[Part]:
        return list(dict.fromkeys(check.part for check in self.checks))

    def blocks(self, check: Check) -> bool:
        """Whether the check could only repeat it. What is allowed plays no part, so allowing never adds a finding."""
        why, first = self.failure.why, self.checks[0].property
        part, each = check.part, check.property
        is_beside = isinstance(part, Solver) and part.beside and part not in self.parts
        if is_beside and any(other.kind == part.kind for other in self.parts):
            return why.severity == "wrong" or each.name == first.name
        if why.code == "mutates-input" or first.name == "predicts_from_its_weights":
            return False
        if why.code == "sample-weights" and part in self.parts:
            return each.name in ("takes_any_weights", "takes_heavy_weights")
        if isinstance(part, Solver) and part in self.parts and first.setting is not None:
            # Settings that fail on gentle data fail everywhere, and one finding about them is enough.
            return first.setting == Difficulty.GENTLE or each.setting is not None or why.severity == "wrong"
        relied_on = [other for other in part.companions if other.kind in each.relies_on]
        if {part, *relied_on} & set(self.parts):
            return each.confirms or why.severity == "wrong"
        is_second_look = any(part.variant and other.plan.routine is part.plan.routine for other in self.parts)
        return is_second_look and why.severity == "wrong"

    def covers(self, failure: FailedCase, check: Check) -> bool:
        old, new = self.failure.why, failure.why
        if old.severity != new.severity:
            return False
        # In a file each wrong line is worth a finding of its own, and only one.
        if new.severity == "wrong" and not check.part.declared:
            return old.place == new.place
        if new.code in _SAME_WHATEVER_THE_NUMBERS:
            return old.code == new.code
        return old.is_like(new) and (new.code != "unexplained" or check.part in self.parts)


def add(faults: list[Fault], failure: FailedCase, check: Check) -> None:
    if known := next((fault for fault in faults if fault.covers(failure, check)), None):
        known.checks.append(check)
    else:
        faults.append(Fault(failure, [check]))
