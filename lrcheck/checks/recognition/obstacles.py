"""Why a routine could not be judged, and when that is the routine's own fault."""

from __future__ import annotations

from dataclasses import dataclass, field

from lrcheck.checks.causes.slips import is_a_slip
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import Routine
from lrcheck.usercode.source import describe_error, place_of_error


@dataclass
class Attempts:
    """What came of the calls that were tried."""

    ran: list[Plan] = field(default_factory=list)
    failed: list[tuple[Plan, BaseException]] = field(default_factory=list)
    slips: list[Plan] = field(default_factory=list)

    def record(self, plan: Plan, error: BaseException | None, call_was_right: bool = False) -> None:
        if error is None:
            self.ran.append(plan)
            return
        self.failed.append((plan, error))
        is_past_the_data = call_was_right and isinstance(error, TypeError) and _is_self_contained(plan)
        if is_past_the_data or is_a_slip(plan.routine, error) or _fails_in_its_own_file(plan, error):
            self.slips.append(plan)

    def __len__(self) -> int:
        return len(self.ran) + len(self.failed)

    def own_fault(self) -> Plan | None:
        """A plan that meets an error which no input could have avoided, if none ran."""
        return None if self.ran else next(iter(self.slips), None)

    def reason(self, routine: Routine) -> str:
        if not self.failed:
            return "lrcheck could not tell where its data go. A call of it in the file would show how"
        error = max((error for _, error in self.failed), key=_depth)
        place = place_of_error(error)
        where = f" at line {place.line}" if place else ""
        absent = sorted(routine.program.importer.absent) if routine.program else []
        advice = "A call of it in the file, with its data at hand, would show how to call it; so would --set NAME=VALUE"
        if absent and routine.uses_an_absent_package:
            advice = f"It may need {absent[0]}, which is not installed or not beside the file"
        return f"every call that lrcheck tried raised, such as {describe_error(error)}{where}. {advice}"


def _depth(error: BaseException) -> int:
    """The call that got furthest says the most."""
    place = place_of_error(error)
    return place.line if place else 0


def _fails_in_its_own_file(plan: Plan, error: BaseException) -> bool:
    """Whether the author's call, on the author's data, fails at the same line in the same way."""
    if not (plan.seen and _is_self_contained(plan) and isinstance(error, ValueError | IndexError | TypeError)):
        return False
    assert plan.routine.program is not None
    # Versions of pandas and SciPy differ too much in what they accept.
    has_plain_data = all(fill.form.container in ("array", "list") for fill in plan.fills.values() if fill.form)
    own_errors = (failure.error for failure in plan.routine.program.failures)
    is_same = any(type(own) is type(error) and place_of_error(own) == place_of_error(error) for own in own_errors)
    return has_plain_data and is_same and plan.has(Role.Y) and "inhomogeneous" not in str(error)


def _is_self_contained(plan: Plan) -> bool:
    """Whether nothing in the call is our guess, or our stand-in."""
    routine = plan.routine
    has_stand_ins = routine.uses_an_absent_package or any(fill.invented for fill in plan.fills.values())
    return routine.program is not None and not has_stand_ins and not routine.is_loop
