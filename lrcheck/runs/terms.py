"""The user's own names for what a run does, found by their values."""

from __future__ import annotations

import math
import re
from types import CodeType
from typing import NamedTuple

import numpy as np

from lrcheck.runs.record import Record
from lrcheck.usercode import bytecode
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import Place
from lrcheck.usercode.tracing import ARGUMENT
from lrcheck.usercode.watching import Pass, Snapshot


class StepVariable(NamedTuple):
    name: str  # empty if the step is a number in the code
    value: float
    reduction: str | None  # of the gradient that it multiplies; None for some other multiple


def scalars(record: Record) -> dict[str, float]:
    """As the first update found them. An argument of the function that updates counts too."""
    first = record.first[0]
    values = {site.name.removesuffix(ARGUMENT): value for site, value in reversed(first.writes)} | first.before
    return {key: value.item() for key, value in values.items() if value.size == 1 and np.isfinite(value).all()}


def last_word(key: str) -> str:
    """`lr`, of `self.lr` or of `args['lr']`."""
    return str(re.findall(r"\w+", key)[-1])


def is_named_in(key: str, source: str) -> bool:
    return last_word(key) in re.findall(r"\w+", source)


def likely_update(record: Record, key: str) -> Place | None:
    """The last line that uses a step to change something, or else the last that changes the weights."""
    loop, name, lines = record.loop, key.partition("[")[0].rpartition(".")[2], []
    for code in record.reach:
        for line, effects in bytecode.line_effects(code).items():
            used = effects.mentions | effects.attributes
            changed = effects.assigns | (used if effects.mutates else set())
            steps = any(Role.STEP in roles_for(each)[:1] for each in used - effects.assigns)
            if changed and (steps or name in changed) and (code is not loop.code or loop.line < line <= loop.last_line):
                lines.append((steps and name in changed, steps, code is loop.code, line, code.co_filename))
    return Place.of(max(lines)[-1], max(lines)[-2]) if lines else None


def step_variable(rule: Rule, record: Record, place: Place) -> StepVariable | None:
    if rule.method == "newton":
        return None
    steps = {"sum": abs(rule.step), "mean": abs(rule.step) * rule.trajectory.batch_size}
    if rule.method in ("adam", "rmsprop", "adagrad"):  # they divide the gradient's scale away
        del steps["mean"]
    variables = {key: abs(value) for key, value in scalars(record).items() if value}
    # A first update may move nothing, and a schedule has gone on by the time that one does.
    in_use = variables | (_written(rule.trajectory.passes[0]) if rule.steps is not None else {})
    named = {key for key in variables if Role.STEP in roles_for(last_word(key))}
    likely = [key for key in variables if key in named or is_named_in(key, place.source)]
    likely.sort(key=lambda key: (not is_named_in(key, place.source), key not in named, key not in place.source))
    written = [value for code in record.reach for value in code.co_consts if isinstance(value, float)]
    for name, value in [*((key, variables[key]) for key in likely), *(("", abs(value)) for value in written)]:
        for reduction, step in steps.items():
            if math.isclose(in_use.get(name, value), step, rel_tol=1e-6 if rule.exact else 1e-3):
                return StepVariable(name, value, reduction)
    for key in (key for key in likely if is_named_in(key, place.source)):
        divisor = variables[key] / abs(rule.step)  # such as the rows of some other table
        if key in named or (variables[key] % 1 and math.isclose(divisor, round(divisor), rel_tol=1e-6)):
            return StepVariable(key, variables[key], None)
    return None


def _written(update: Pass) -> dict[str, float]:
    return {site.name: abs(value.item()) for site, value in reversed(update.writes) if value.size == 1}


def rows_in_an_update(record: Record, variables: Snapshot) -> int:
    """More than 1 for a loop over single rows that tests its count against a batch size, to update only then."""
    loop = record.loop
    lines = (Place.of(loop.code.co_filename, line).source for line in range(loop.line + 1, loop.last_line + 1))
    tests = [source for source in lines if re.match(r"if .*(%|==|>=)", source)]
    for key, value in variables.items() if tests else ():
        is_a_size = value.ndim == 0 and value > 1 and Role.BATCH in roles_for(last_word(key))
        if is_a_size and any(re.search(rf"(%|==|>=) *[\w.]*\b{last_word(key)} *(==|:|or )", test) for test in tests):
            return int(value)
    return 1


def counts_epochs(code: CodeType, line: int) -> bool:
    """Whether a loop's header names a number of epochs or iterations."""
    effects = bytecode.line_effects(code)[line]
    return any(Role.BUDGET in roles_for(name) for name in (effects.mentions | effects.attributes) - effects.assigns)
