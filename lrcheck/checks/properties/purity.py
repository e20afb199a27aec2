"""Code must not change its arguments, nor depend on earlier calls."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Derivative, Solver
from lrcheck.checks.trial import Trial, show
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.values import numbers


def keeps_arguments(trial: Trial, part: Derivative | Solver, case: Case) -> str | None:
    """The arguments hold the same values after a call."""
    names = _changed_arguments(part, case)
    return f"{names} is not the same after the call of {part.label}" if names else None


def why_arguments_change(trial: Trial, part: Derivative | Solver, failures: list[Case]) -> Cause:
    why = cause("mutates-input.changes", names=_changed_arguments(part, failures[0]))
    # Training code that relabels or shuffles its data in place still trains rightly.
    return why if part.declared or isinstance(part, Derivative) else why.harmless()


def _changed_arguments(part: Derivative | Solver, case: Case) -> str:
    arguments = part.arguments(case)
    # A start is the fit's to use up, and a file's update or method may move w in place.
    may_step = part.kind == "update" or part.plan.routine.owner is not None
    uses_up_weights = isinstance(part, Solver) or (may_step and not part.declared)
    slots = part.plan.slots(Role.X, Role.Y) + ([] if uses_up_weights else part.plan.slots(Role.W))
    before = {slot: copy.deepcopy(arguments[slot]) for slot in slots}
    if isinstance(part, Solver):
        part.solve(case, arguments)
    else:
        part.call(arguments)
    changed = [slot for slot in slots if not _same_values(arguments[slot], before[slot])]
    return " and ".join(dict.fromkeys(str(part.plan.fills[slot].role) for slot in changed))


def _same_values(one: Any, other: Any) -> bool:
    first, second = numbers(one), numbers(other)
    return first is None or second is None or np.array_equal(first.ravel(), second.ravel())


def is_repeatable(trial: Trial, part: Derivative, case: Case) -> str | None:
    """The result depends on the arguments' values alone: not on earlier calls, nor on which arrays hold them."""
    if _shares_a_buffer(part, case):
        return f"a later call of {part.label} overwrites the array that an earlier call returned"
    size = len(case.w)
    other = replace(part.probes(case.n, case.columns, 2)[1], step=case.step)
    part.value(part.probes(case.n + 3, case.columns, 1)[0])
    first = part.read(part.call(part.arguments(case)), size)
    flipped = replace(case.expanded(), labels=(case.y + 1) % case.class_count)
    for earlier in (replace(other, w=case.w), flipped, replace(case, w=other.w), case):
        part.value(other)
        arguments = part.arguments(earlier)
        part.call(arguments)
        _refill(arguments, part.arguments(case))
        again = part.read(part.call(arguments), size)
        if not np.allclose(again, first, rtol=1e-5, atol=1e-6 * np.abs(first).max(), equal_nan=True):
            return f"{part.label} gives {show(first)}, and after other calls {show(again)}"
    fresh = replace(other, w=other.w + 0.125)
    stale = part.value(fresh), part.value(replace(fresh, rows=np.c_[fresh.rows[:, 0], 2 + 3 * fresh.rows[:, 1:]]))
    if np.array_equal(*stale) and np.isfinite(stale).all() and not np.array_equal(np.round(stale, 6), stale):
        return f"{part.label} gives {show(stale[0])} for two different X"
    return None


def _refill(arguments: dict[Slot, Any], values: dict[Slot, Any]) -> None:
    """New values in the same arrays, which a cache that goes by identity does not notice."""
    for slot, value in values.items():
        if isinstance(value, np.ndarray) and value.shape == arguments[slot].shape:
            arguments[slot][...] = value
        else:
            arguments[slot] = value


def _shares_a_buffer(part: Derivative, case: Case) -> bool:
    size = len(case.w)
    kept = part.call(part.arguments(case))
    first = part.read(kept, size)
    part.value(replace(part.probes(case.n, case.columns, 2)[1], w=case.w + 0.25, step=case.step))
    return not np.array_equal(part.read(kept, size), first, equal_nan=True)


def why_not_repeatable(trial: Trial, part: Derivative, failures: list[Case]) -> Cause:
    steady = np.array_equal(part.value(failures[0]), part.value(failures[0]))
    return cause("stale-state.buffer" if steady and _shares_a_buffer(part, failures[0]) else "stale-state.history")
