"""The solvers that `--solver FILE.py[:NAME]` means."""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lrcheck.bench.entrants import Entrant
from lrcheck.checks.loading import load
from lrcheck.checks.parts import Solver
from lrcheck.results import InputError, listing
from lrcheck.usercode.program import Program
from lrcheck.usercode.roles import intent
from lrcheck.usercode.source import describe_error

_FILE_AND_NAME = re.compile(r"(.+):([\w.]+)")


def entrants_in(texts: Iterable[str]) -> list[Entrant]:
    """This runs the files."""
    entrants = []
    for text in texts:
        match = None if Path(text).is_file() else _FILE_AND_NAME.fullmatch(text)
        path, name = match.groups() if match else (text, None)
        try:
            entrants += _entrants(path, name)
        except InputError as error:
            raise InputError(f"--solver {text}: {error}") from None
    return entrants


def _entrants(path: str, wanted: str | None) -> list[Entrant]:
    parts = load(path)
    program: Program = parts["file"].program
    trainings: dict[str, Any] = {}
    for part in [*parts.values(), *parts["file"].others]:
        if isinstance(part, Solver) and part.is_main and not part.variant:
            trainings.setdefault(part.plan.routine.name, part)
    # A wrong solver, or one that only calls a library, is no training to `check`. It is known by its name.
    defined = {each.name: each.value for each in program.definitions if not inspect.ismodule(each.value)}
    unread = {name: code for name, code in defined.items() if not any(_is_called(each, name) for each in trainings)}
    if wanted:
        found = {name: code for name, code in (trainings | unread).items() if _is_called(name, wanted)}
    else:
        found = trainings or {name: code for name, code in unread.items() if _seems_to_train(name, code, unread)}
    if not found:
        raise InputError(_why_none(program, wanted, list(defined)))
    return [Entrant(f"{Path(path).name}:{name}", code, program=program) for name, code in found.items()]


def _is_called(routine: str, name: str) -> bool:
    """A method goes by its own name, its class's, or both."""
    return name in (routine, *routine.split("."))


def _seems_to_train(name: str, code: Any, all_defined: dict[str, Any]) -> bool:
    if isinstance(code, type):
        return hasattr(code, "fit")
    return intent(name) == "fit" or (len(all_defined) == 1 and intent(name) is None)


def _why_none(program: Program, wanted: str | None, defined: list[str]) -> str:
    why = f"There is no function or class named {wanted!r}." if wanted else "Found no solver."
    if program.failures:
        failure = program.failures[0]
        why += f" The file raised {describe_error(failure.error)} at {failure.statement.place}."
    if defined:
        return f"{why} Name one as FILE:NAME; it defines {listing(defined)}."
    return f"{why} Define a function of (X, y) that returns the weights, or a class with a fit method."
