"""Which of a file's parts must agree. One file may hold a plain model and a penalised one side by side."""

from __future__ import annotations

from collections.abc import Mapping

from lrcheck.checks.parts import Derivative, Part, Solver
from lrcheck.usercode.roles import Role

_HELD_TO = {"grad": ("loss",), "hess": ("grad", "loss"), "update": ("grad", "loss")}


def acquaint(parts: list[Part], trainings: Mapping[Part, Solver]) -> None:
    """`trainings` holds the run in which each function was seen to be called."""
    for part in parts:
        functions = [each for each in parts if isinstance(each, Derivative) and each.classes == part.classes]
        if isinstance(part, Solver):
            called = [each for each in functions if trainings.get(each) is part]
            beside = [each for each in functions if each not in trainings and _shares_an_object(each, part)]
            part.companions = [*called, *(each for each in beside if bool(each.variant) == bool(part.variant))]
        elif isinstance(part, Derivative):
            candidates = [each for each in functions if each.kind in _HELD_TO.get(part.kind, ()) and each.is_lawful]
            part.companions = list(_nearest(part, candidates, trainings))


def _nearest(part: Derivative, candidates: list[Derivative], trainings: Mapping[Part, Solver]) -> list[Derivative]:
    """Among the closest relatives, one that agrees if any does."""
    candidates = [each for each in candidates if bool(each.variant) == bool(part.variant)]
    if part in trainings:
        circles = [[each for each in candidates if trainings.get(each) is trainings[part]]]
    else:
        free = [each for each in candidates if each not in trainings or not _strengths(each)]
        circles = [
            [each for each in candidates if each.plan.routine is part.plan.routine],
            [each for each in free if _shares_an_object(each, part)],
            [
                each
                for each in free
                if each.plan.routine.owner is part.plan.routine.owner and _strengths(each) == _strengths(part)
            ],
        ]
    relatives = next(filter(None, circles), [])
    if not part.is_lawful:
        return relatives[:1]
    own = part.computed.convention

    def closeness(other: Derivative) -> tuple[bool, bool, bool]:
        theirs = other.computed.convention
        return own.has_the_optimum_of(theirs), own.is_like(theirs), other.sign == part.sign

    return [max(relatives, key=closeness)] if relatives else []


def _shares_an_object(one: Part, other: Part) -> bool:
    """Methods of one class, on objects whose common settings are equal."""
    if one.plan.routine.owner is None or one.plan.routine.owner is not other.plan.routine.owner:
        return False
    words = [
        {slot.name: value for slot, value in part.plan.settings.items() if isinstance(value, str | None)}
        for part in (one, other)
    ]
    if any(words[0][name] != words[1][name] for name in words[0].keys() & words[1].keys()):
        return False
    own, theirs = _named_strengths(one), _named_strengths(other)
    takes_its_own = any(slot.kind == "argument" for part in (one, other) for slot in part.plan.slots(Role.STRENGTH))
    return own == theirs if takes_its_own else all(own[name] == theirs[name] for name in own.keys() & theirs.keys())


def _named_strengths(part: Part) -> dict[str, float]:
    return {
        slot.name: value
        for slot, value in part.plan.settings.items()
        if type(value) in (int, float) and part.plan.fills[slot].role in (Role.STRENGTH, Role.STEP, Role.CONSTANT)
    }


def _strengths(part: Part) -> list[float]:
    """The settings that may be a penalty's strength. An update's step is none."""
    return (
        []
        if part.kind == "update" and not part.plan.has(Role.STRENGTH)
        else sorted(filter(None, _named_strengths(part).values()))
    )
