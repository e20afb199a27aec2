"""Parts that a caller passes by keyword. The documented layout holds wherever the code runs under it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lrcheck.checks.parts import DERIVATIVES, Derivative, Part
from lrcheck.checks.recognition import declared_solvers, functions, variants
from lrcheck.checks.recognition.declared_solvers import OTHER_PLANS
from lrcheck.model.inputs import require_choice
from lrcheck.results import InputError
from lrcheck.usercode import guessing
from lrcheck.usercode.class_guessing import ClassGuesser
from lrcheck.usercode.guessing import Guesser, Style
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import REQUIRED, Routine, Slot

W, B, X, Y, P, STEP = Role.W, Role.B, Role.X, Role.Y, Role.P, Role.STEP


@dataclass(frozen=True)
class Layout:
    intercept: str = "first"  # or "last", or "separate": f(w, b, X, y)
    ones_column: bool = True  # whether X holds a column of ones where w holds the intercept
    labels: str = "01"  # or "pm1"
    transposed: bool = False  # X has one column for each example
    column_vectors: bool = False  # w and y are 2-D
    args: str | None = None  # the order of the arguments, such as "X,y,w"

    def __post_init__(self) -> None:
        require_choice("intercept", self.intercept, ("first", "last", "separate"))
        require_choice("labels", self.labels, ("01", "pm1"))
        for role in self.order:
            require_choice("name in args", role, (W, B, X, Y, STEP))

    @property
    def order(self) -> list[str]:
        return (self.args or "").replace(",", " ").split()

    @property
    def style(self) -> Style:
        y_shape = "row" if self.transposed else "column"
        vectors = (y_shape, "column") if self.column_vectors else ("plain", "plain")
        labels = (-1.0, 1.0) if self.labels == "pm1" else (0.0, 1.0)
        return Style(("transposed" if self.transposed else "plain", *vectors), labels=labels)

    def applied_to(self, plan: Plan) -> Plan:
        if plan.has(B):
            return plan
        if self.intercept == "separate":  # a function of the probabilities, or a fit that starts by itself
            return replace(plan, intercept="separate", ones=False)
        return replace(plan, intercept=self.intercept, ones=self.ones_column)


def declare(kind: str, given: Any, layout: Layout, fit_tol: float) -> list[Part]:
    """`kind` is a keyword of `check`."""
    if kind == "estimator":
        if not hasattr(given, "fit"):
            raise InputError(f"estimator must have a fit method; it is of type {type(given).__name__}.")
        return _solver(kind, Routine.of_method(given, "fit"), Layout(labels=layout.labels), fit_tol)
    if not callable(given):
        raise InputError(f"{kind} must be a function; it is of type {type(given).__name__}.")
    routine = Routine.of_function(given, kind)
    if kind == "fit":
        return _solver(kind, routine, layout, fit_tol)
    return _functions(("loss", "grad") if kind == "loss_and_grad" else (kind,), routine, layout)


def acquaint(parts: list[Part]) -> list[Part]:
    """Add the second looks, and let each part be held to the others that have its settings."""
    parts = [*parts, *variants.raised_functions([part for part in parts if part.declared], frozenset())]
    for part in (part for part in parts if part.declared):
        alike = (each for each in parts if bool(each.variant) == bool(part.variant) and each.classes == part.classes)
        part.companions = [each for each in alike if each is not part]
    return parts


def _guesser(kind: str, routine: Routine, layout: Layout) -> Guesser:
    """Parameters are matched by their names if those settle it, and otherwise by the documented order."""
    documented = [W, *([B] if layout.intercept == "separate" else []), X, Y, *([STEP] if kind == "update" else [])]
    documented = documented if kind in DERIVATIVES else [X, Y]
    for role in documented[len(routine.signature) :] if routine.takes_any_number else ():
        routine.slots[Slot("argument", f"*{role}")] = REQUIRED
    arguments = {slot.name: default for slot, default in routine.slots.items() if slot.kind == "argument"}
    required = [name for name, default in arguments.items() if default is REQUIRED]
    named = [next(iter(roles_for(name)), None) for name in required]
    if layout.order and kind in DERIVATIVES:
        known = dict(zip(arguments, (Role(role) for role in layout.order if role in documented)))
    elif not routine.takes_any_number and _names_settle_it(kind, required, named):
        known = {}
    else:
        known = dict(zip(arguments, documented))
    if kind not in DERIVATIVES:
        return Guesser(routine, guessing.TRAINING, known=known)
    needs = [tuple(documented), (W, B, X, Y, STEP)] if kind == "update" else [tuple(documented), (P, Y), (X, W)]
    return Guesser(routine, needs, known=known)


def _names_settle_it(kind: str, required: list[str], named: list[Role | None]) -> bool:
    if kind not in DERIVATIVES:
        return X in named or Y in named or not required
    if required[:1] == ["x"] and W not in named:  # in SciPy's f(x, A, y), x holds the weights
        return False
    if P in named and W not in named:
        return set(named) >= {P, Y} and (required[0] != "p" or X not in named)
    data = [role for role in named if role in (W, X, Y)]
    return len(data) == len(set(data)) >= 2


def _default_plan(guesser: Guesser, layout: Layout, name: str) -> Plan:
    if (plan := next(guesser.plans([layout.style]), None)) is None:
        takes = "(X, y)" if guesser.trains else "(w, X, y, step)" if STEP in guesser.needs[0] else "(w, X, y)"
        raise InputError(f"{name} cannot be called with {takes}: it has too few parameters.")
    return layout.applied_to(plan)


def _functions(kinds: tuple[str, ...], routine: Routine, layout: Layout) -> list[Part]:
    guesser = _guesser(kinds[0], routine, layout)
    default = _default_plan(guesser, layout, routine.name)
    found = functions.recognise(routine.name, [default], kinds, 1, declared=True)
    if not found.attempts.ran:
        other = functions.recognise(routine.name, guesser.plans(), kinds, OTHER_PLANS, declared=True)
        found = other if other.right else found
    if not found.right:
        several = functions.recognise_softmax(routine.name, ClassGuesser(**vars(guesser)).plans(), kinds, True)
        is_only_way = several.suspects and not found.attempts.ran and routine.uses_a_sigmoid
        found = several if several.right or several.is_explained or is_only_way else found
    parts = {part.kind: part for part in reversed([*found.right, *found.doubtful, *found.suspects])}
    plan = next((part.plan for part in parts.values()), default)
    unread = {kind: Derivative(kind, kind, plan, True) for kind in kinds}
    return [replace(parts.get(kind, unread[kind]), name=kind) for kind in kinds]


def _solver(kind: str, routine: Routine, layout: Layout, fit_tol: float) -> list[Part]:
    guesser = _guesser(kind, routine, layout)
    return [*declared_solvers.recognise(kind, guesser, _default_plan(guesser, layout, routine.name), fit_tol)]


def layout_notes(parts: list[Part], layout: Layout) -> list[str]:
    """For a part that ran only in another layout than the one that the caller gave."""
    found: Mapping[str, list[str]] = {part.name: part.plan.describe_layout() for part in parts if part.declared}
    if layout != Layout():
        return []
    return [
        f"{name} runs only with {' and '.join(traits)}, so it was called that way."
        for name, traits in found.items()
        if traits and name in DERIVATIVES
    ]
