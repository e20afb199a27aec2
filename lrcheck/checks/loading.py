"""`load`: the parts of the logistic regression in a script or a notebook. This runs the file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lrcheck.checks.parts import DERIVATIVES, SOLVERS, Part
from lrcheck.checks.recognition.declared import Layout
from lrcheck.checks.recognition.inventory import Inventory, Survey
from lrcheck.checks.recognition.survey import survey
from lrcheck.model.inputs import require_choice
from lrcheck.results import InputError, listing
from lrcheck.usercode import old_numpy
from lrcheck.usercode.program import Program
from lrcheck.usercode.source import describe_error

KEYWORDS = (*DERIVATIVES, *SOLVERS)


@dataclass(frozen=True, repr=False)
class File:
    """All that was found in a file, beyond the first part of each kind."""

    program: Program
    survey: Survey
    others: list[Part]
    fixed: frozenset[str]
    expression: str  # loads it again

    def __repr__(self) -> str:
        return f"<{len(self.others)} more parts>"

    @property
    def not_judged(self) -> dict[str, str]:
        if self.survey.parts or self.survey.not_judged:
            return dict(self.survey.not_judged)
        return {self.program.path.name: "it has no code of its own for a logistic loss, gradient or training"}

    @property
    def why_empty(self) -> str:
        absent = sorted(self.program.importer.absent)
        hint = f" It imports {listing(absent)}, which could not be found." if absent else ""
        return " ".join([f"Found no code of its own for a logistic loss, gradient or training.{hint}", *self.notes])

    @property
    def notes(self) -> list[str]:
        program, found = self.program, []
        plans = [part.plan for part in self.survey.parts]
        if aliases := sorted(
            program.numpy_names & {name for plan in plans for name in plan.routine.names} & old_numpy.REMOVED.keys()
        ):
            found.append(f"NumPy no longer has {listing(f'np.{name}' for name in aliases)}, so lrcheck supplied it.")
        if program.supplied:
            found.append(f"The file never imports {listing(program.supplied)}, so lrcheck did.")
        found += [f"Left out: {reason}." for reason in program.source.unread_cells]
        if failure := next((each for each in program.failures if each.statement in program.statements), None):
            place, error = failure.statement.place, describe_error(failure.error)
            found.append(f"The file's own run raised {error} at {place}. The check went on without it.")
        if unused := self.fixed - {slot.name for plan in plans for slot in plan.fills}:
            found.append(f"No parameter is named {listing(sorted(unused))}, so that value was not used.")
        return found


def load(
    path: str | Path, names: Mapping[str, str] | None = None, values: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The file's parts under `check`'s keywords, as in `check(**load("mine.py"))`.

    `names` says what a function is meant to be, as in {"loss": "J2"}, so that it fails if it is not.
    `values` fills other parameters, such as a ridge strength, wherever they occur.
    """
    return load_in_layout(path, names or {}, values or {}, Layout())


def load_in_layout(
    path: str | Path, names: Mapping[str, str], values: Mapping[str, Any], layout: Layout
) -> dict[str, Any]:
    for part in names:
        require_choice("part", part, [*KEYWORDS, "loss_and_grad"])
    program = Program(path)
    for name in names.values():
        if not any(each.name == name for each in program.definitions):
            raise InputError(f"There is no function or class named {name!r}.")
    with program.running():
        found = survey(Inventory(program, names, values, layout))
    first = {kind: part for kind in KEYWORDS for part in reversed(found.parts) if part.kind == kind}
    settings = [f"{key}={dict(given)!r}" for key, given in [("names", names), ("values", values)] if given]
    expression = f"lrcheck.load({', '.join([repr(str(path)), *settings])})"
    others = [part for part in found.parts if part not in first.values()]
    return {**first, "file": File(program, found, others, frozenset(values), expression)}
