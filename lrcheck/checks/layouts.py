"""Code that fails in the layout it was called with may be written for another."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from lrcheck.checks.conventions import infer
from lrcheck.checks.subject import DERIVATIVES, Misbehaviour, Subject
from lrcheck.results import InputError

SHAPES: list[dict[str, Any]] = [
    {"transposed": True},
    {"ones_column": False},
    {"column_vectors": True},
    {"transposed": True, "column_vectors": True},
    {"ones_column": False, "column_vectors": True},
    {"ones_column": False, "intercept": "last"},
]


def working_layout(subject: Subject, changes: list[dict[str, Any]]) -> dict[str, Any]:
    """The change under which every derivative runs and the most are right, or {} if under none is one right."""
    functions = {part: function for part, function in subject.functions.items() if part in DERIVATIVES}
    best, most = {}, 0
    for change in changes:
        with suppress(Misbehaviour, InputError):
            other = Subject(functions, replace(subject.layout, **change))
            if (right := sum(infer(other, part).lawful for part in functions)) > most:
                best, most = change, right
    return best


def raises_throughout(subject: Subject) -> bool:
    """Whether every derivative raises on plain input. Wrong shapes do not count: they are often the bug."""

    def raises(part: str) -> bool:
        try:
            infer(subject, part)
        except Misbehaviour as problem:
            return problem.error is not None
        return False

    return all(raises(part) for part in subject.parts if part in DERIVATIVES)


def as_keywords(change: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in change.items())
