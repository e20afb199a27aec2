"""Settings: try a strength above zero, and say which values were made up and which options were left alone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from lrcheck.checks.parts import Derivative, Part
from lrcheck.results import listing
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import Slot

RAISED = 0.7
FAINT = 1e-3  # a weaker penalty may not show in the updates


def strengths(plan: Plan, fixed: frozenset[str]) -> dict[Slot, float]:
    """The plan's numeric penalty strengths, other than those that the caller has set."""
    target = plan.routine.target
    fixed |= set(target.keywords) if isinstance(target, partial) else set()
    values = {slot: plan.fills[slot].value for slot in plan.slots(Role.STRENGTH) if slot.name not in fixed}
    return {slot: value for slot, value in values.items() if type(value) in (int, float)}


def raised(plan: Plan, fixed: frozenset[str], only_faint: bool = True) -> tuple[Plan, str] | None:
    """The plan with its strengths above zero, and those settings in words."""
    changes = {slot: RAISED for slot, value in strengths(plan, fixed).items() if value < FAINT or not only_faint}
    if not changes:
        return None
    return plan.with_settings(changes), listing(dict.fromkeys(f"{slot.name}={RAISED}" for slot in changes))


def switched_on(plan: Plan, fixed: frozenset[str]) -> Plan:
    """For an option that may add a penalty: with its strength above zero, whatever that is called."""
    if found := raised(plan, fixed):
        return found[0]
    zeros = [slot for slot in plan.slots(Role.CONSTANT) if slot.name not in fixed and slot.kind != "global"]
    zeros = [slot for slot in zeros if type(plan.fills[slot].value) in (int, float) and not plan.fills[slot].value]
    return plan if strengths(plan, fixed) else plan.with_settings(dict.fromkeys(zeros, RAISED))


def raised_functions(parts: list[Part], fixed: frozenset[str]) -> list[Part]:
    """Second looks at the functions, if any has a strength near zero. All get the same, so that they compare."""
    functions = [part for part in parts if isinstance(part, Derivative) and not part.variant]
    if all(value >= FAINT for part in functions for value in strengths(part.plan, fixed).values()):
        return []
    found = ((part, raised(part.plan, fixed, only_faint=False)) for part in functions)
    return [replace(part, plan=each[0], variant=each[1], companions=[]) for part, each in found if each]


def notes(parts: list[Part], fixed: frozenset[str]) -> list[str]:
    invented: dict[str, None] = {}
    untried: dict[str, None] = {}
    tried = {(slot.name, repr(value)) for part in parts for slot, value in part.plan.settings.items()}
    for plan in (part.plan for part in parts if not part.variant):
        for slot, value in plan.settings.items():
            if plan.fills[slot].invented and plan.fills[slot].role not in (Role.FLAG, Role.PATH):
                invented[f"{slot.name}={value!r}"] = None
            elif slot.name not in fixed:
                others = [each for each in _alternatives(plan, slot, value) if (slot.name, each) not in tried]
                untried |= dict.fromkeys(f"{slot.name}={each}" if each else slot.name for each in others)
    found = []
    if raised_variants := list(dict.fromkeys(part.variant for part in parts if part.variant)):
        found.append(f"Also tried with {listing(raised_variants)}.")
    if invented:
        found.append(f"The code gives no value for some settings, so lrcheck chose {listing(invented)}.")
    if untried:
        found.append(f"Options that were not tried: {listing(untried, 12)}.")
    return found


def _alternatives(plan: Plan, slot: Slot, value: object) -> list[str]:
    """Other values of an option, as text. One that is off by being None has no value to name."""
    if choices := plan.routine.choices(slot.name):
        return [repr(choice) for choice in choices]
    is_parameter = slot.kind in ("argument", "constructor") or slot._replace(kind="constructor") in plan.routine.slots
    if not is_parameter or plan.fills[slot].role == Role.FLAG or not plan.routine.code or slot.name == "sample_weight":
        return []
    if isinstance(value, bool):
        return [repr(not value)]
    is_off = value is None or (plan.fills[slot].role == Role.MOMENTUM and value == 0)
    return [""] if is_off and slot.name not in ("random_state", "seed") else []
