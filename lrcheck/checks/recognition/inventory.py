"""A file's routines, what each seems meant to be, and what has been made of them so far."""

from __future__ import annotations

import ast
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from lrcheck.checks.causes.words import Cause
from lrcheck.checks.parts import Part
from lrcheck.checks.recognition.declared import Layout
from lrcheck.usercode import guessing, outline, roles
from lrcheck.usercode.class_guessing import ClassGuesser
from lrcheck.usercode.guessing import Guesser
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.program import Program
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import Routine, Sighting, routines_in
from lrcheck.usercode.source import describe_error

SECONDS = 30.0  # for the whole search of one file


class UnreadTraining(NamedTuple):
    """Something that seems to train, and could not be judged."""

    is_by_hand: bool  # and not left to an optimiser
    is_strange: bool  # it did run, by no known rule


@dataclass
class Survey:
    parts: list[Part] = field(default_factory=list)
    not_judged: dict[str, str] = field(default_factory=dict)  # each name, and why
    unread: list[UnreadTraining] = field(default_factory=list)


class Inventory:
    """`names` maps a part to the function that is meant as it, and `fixed` holds values for parameters."""

    def __init__(self, program: Program, names: Mapping[str, str], fixed: Mapping[str, Any], layout: Layout) -> None:
        self.program, self.fixed, self.layout = program, fixed, layout
        self.named = {name: "grad" if part == "loss_and_grad" else part for part, name in names.items()}
        self.routines = [
            each
            for each in routines_in(program)
            if each.own_name in self.named or not roles.only_reports(each.own_name)
        ]
        self.survey = Survey()
        self.judged: set[Routine] = set()
        self._deadline = time.thread_time() + SECONDS
        words = {name.lower().replace("_", "") for each in self.routines for name in (each.name, *each.names)}
        self.has_a_softmax = any(map(roles.names_softmax, words)) or any(map(_sums_exps, self.routines))
        self.has_another_model = any(roles.names_another_model(each.name) for each in self.routines)
        self.has_several_classes = self.has_a_softmax or any("onehot" in word for word in words)

    def intent(self, routine: Routine) -> str | None:
        return self.named.get(routine.own_name) or roles.intent(routine.own_name)

    def is_logistic(self, routine: Routine) -> bool:
        """Whether it, or its class, shows any sign of a sigmoid."""
        if routine.uses_a_sigmoid or routine.called_parameters or routine.own_name in self.named:
            return True
        siblings = [each for each in self.routines if each.owner is not None and each.owner is routine.owner]
        return any(each.uses_a_sigmoid for each in siblings) and not roles.names_another_model(routine.name)

    def may_be_softmax(self, routine: Routine) -> bool:
        """It only decides whether to look. What the code is, its values show."""
        return self.has_several_classes or bool(routine.names & {"argmax", "eye", "logsumexp"})

    def is_another_model(self, plan: Plan, why: Cause) -> bool:
        """Whether the numbers are those of a model that the author may well have meant."""
        routine = plan.routine
        if plan.classes:
            return roles.names_another_model(routine.name, is_softmax=True)
        if why.key in ("other-penalty.l1", "row-weights.classes", "label-coding.smoothed"):
            return True
        could_be_softmax = (
            self._reaches_a_softmax(routine) and why.code in ("other-loss", "wrong-link", "wrong-residual")
        ) or (self.has_several_classes and why.code == "unexplained")
        return (
            could_be_softmax
            or roles.names_another_model(routine.own_name)
            or (roles.names_another_model(routine.name) and why.code in ("other-loss", "wrong-link"))
        )

    def _reaches_a_softmax(self, routine: Routine) -> bool:
        if any(map(roles.names_softmax, (routine.name, *routine.names))):
            return True
        takes_probabilities = self.has_a_softmax and not routine.uses_a_sigmoid
        return takes_probabilities or any(each.code in routine.reach and _sums_exps(each) for each in self.routines)

    def plans(
        self, routine: Routine, needs: Sequence[tuple[Role, ...]], sighting: Sighting | None, softmax: bool = False
    ) -> Iterator[Plan]:
        if any(slot.kind == "constructor" and slot.name in self.fixed for slot in routine.slots):
            sighting = None  # its object was built with other values
        arguments = [slot.name for slot in routine.slots if slot.kind == "argument"]
        known = dict(zip(arguments, map(Role, self.layout.order))) if needs is guessing.FORMULA else {}
        if softmax:
            return ClassGuesser(routine, needs, sighting, self.fixed, known).plans()
        plans = Guesser(routine, needs, sighting, self.fixed, known).plans([self.layout.style])
        if (first := next(plans, None)) is None:
            return iter(())
        stated = [] if self.layout == Layout() else [self.layout.applied_to(first)]
        return chain(stated, [first], plans)

    def accept(self, routine: Routine, parts: Sequence[Part]) -> None:
        self.survey.parts += parts
        self.judged.add(routine)

    def is_open(self, routine: Routine) -> bool:
        """Whether it is still to be judged, and there is time to."""
        if routine in self.judged:
            return False
        is_late = time.thread_time() > self._deadline
        if is_late and routine.uses_a_sigmoid:
            self.survey.not_judged.setdefault(routine.name, f"the search of this file had used its {SECONDS:g} seconds")
        return not is_late

    @contextmanager
    def working_on(self, routine: Routine) -> Iterator[None]:
        """Code can hand back anything at all. What trips us up on one routine must not cost the rest."""
        try:
            yield
        except Exception as error:
            self.survey.not_judged[routine.name] = f"lrcheck itself failed on it, with {describe_error(error)}"
            self.judged.add(routine)


def _sums_exps(routine: Routine) -> bool:
    """Whether it takes a sum of exps, as softmax under any name must."""
    if routine.statement is None:
        return False
    nodes = list(ast.walk(routine.statement.node))
    exps = set().union(
        *(outline.binds(each) for each in nodes if isinstance(each, ast.Assign) and _is_an_exp(each.value))
    )
    sums = (each for each in nodes if isinstance(each, ast.Call) and _name_of(each.func) == "sum")
    summed = (each for call in sums for each in [*call.args[:1], getattr(call.func, "value", call)])
    return any(_is_an_exp(each) or _name_of(each) in exps for each in summed)


def _is_an_exp(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and _name_of(node.func) == "exp"


def _name_of(node: ast.AST) -> str:
    return getattr(node, "attr", getattr(node, "id", ""))
