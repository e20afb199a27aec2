"""What must hold of how a file's code is wired, whatever it computes."""

from __future__ import annotations

from types import CodeType

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.parts import Part
from lrcheck.checks.trial import Trial
from lrcheck.usercode import bytecode
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.source import Place

_DATA = ((Role.X,), (Role.Y,), (Role.W,))


def uses_its_arguments(trial: Trial, part: Part, case: Case) -> str | None:
    """No function leaves its X, y or w unread, and reads a global of that kind instead."""
    why = _global_for_an_argument(part)
    return f"{part.label} {why.says}" if why else None


def why_an_argument_is_unused(trial: Trial, part: Part, failures: list[Case]) -> Cause:
    why = _global_for_an_argument(part)
    assert why is not None
    return why


def _global_for_an_argument(part: Part) -> Cause | None:
    routine = part.plan.routine
    for code in routine.reach:
        variables = [name for name in bytecode.operands(code, "LOAD_GLOBAL") if name in routine.globals_read]
        for argument in _unread_arguments(code):
            role = roles_for(argument)[:1]
            for name in (name for name in variables if role in _DATA and roles_for(name)[:1] == role):
                why = cause("stale-state.global", name=name, argument=argument, function=code.co_name)
                return why.at(_first_use(code, name))
    return None


def _unread_arguments(code: CodeType) -> list[str]:
    lines = [line for inner in bytecode.nested(code) for line in bytecode.line_effects(inner).values()]
    return [name for name in code.co_varnames[: code.co_argcount] if not any(name in line.mentions for line in lines)]


def _first_use(code: CodeType, name: str) -> Place:
    effects = (each for inner in bytecode.nested(code) for each in bytecode.line_effects(inner).items())
    return Place.of(code.co_filename, min(number for number, line in effects if name in line.mentions))
