"""What must hold of how a file's code is wired, whatever it computes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Part, Solver
from lrcheck.checks.trial import Trial
from lrcheck.checks.watches import Watch
from lrcheck.model.arrays import Array
from lrcheck.usercode import bytecode
from lrcheck.usercode.plans import Fill
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.source import Place


def doubles(part: Part) -> dict[Slot, Slot]:
    """Each global that is filled with the same data as a parameter, and that parameter."""
    plan = part.plan
    found: dict[Slot, Slot] = {}
    for role in (Role.X, Role.Y) if isinstance(part, Solver) else (Role.X, Role.Y, Role.W):
        parameters = [slot for slot in plan.slots(role) if slot.kind in ("argument", "constructor")]
        found |= {slot: parameters[0] for slot in plan.slots(role) if slot.kind == "global" and parameters}
    return found


def uses_its_arguments(trial: Trial, part: Part, case: Case) -> str | None:
    """What it computes from its X, y and w does not depend on a global of the same kind."""
    why = _global_for_an_argument(part, case)
    return f"{part.label} {why.says}" if why else None


def why_it_does_not(trial: Trial, part: Part, failures: list[Case]) -> Cause:
    why = _global_for_an_argument(part, failures[-1])
    assert why is not None
    return why


def _global_for_an_argument(part: Part, case: Case) -> Cause | None:
    other = replace(case.in_units(0.5), labels=(case.labels + 1) % case.class_count)
    for slot, parameter in doubles(part).items():
        fills = part.plan.fills | {slot: Fill(Role.CONSTANT, value=part.plan.values(other)[slot])}
        usual, changed = _result(part, case), _result(replace(part, plan=replace(part.plan, fills=fills)), case)
        if len(changed) and np.array_equal(usual, _result(part, case)) and not np.array_equal(usual, changed):
            return cause("stale-state.global", name=slot.name, argument=parameter.name).at(_first_use(part, slot.name))
    return None


def _result(part: Part, case: Case) -> Array:
    """Of training, its first update, if it makes one. A validation set may well decide when it stops."""
    if not isinstance(part, Solver):
        return np.atleast_1d(part.value(case))
    passes = Watch.of(part.plan, case).recording.passes.get(part.rule.trajectory.loop) if part.rule else None
    w = part.rule.trajectory.weights.read(passes[0].after) if part.rule and passes else None
    return np.zeros(0) if w is None else w


def _first_use(part: Part, name: str) -> Place | None:
    for code in part.plan.routine.reach:
        uses = (each for each in bytecode.instructions(code) if each.opname == "LOAD_GLOBAL" and each.argval == name)
        if (use := next(uses, None)) and use.positions and use.positions.lineno:
            return Place.of(code.co_filename, use.positions.lineno)
    return None
