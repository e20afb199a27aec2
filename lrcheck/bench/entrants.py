"""Other people's solvers, found and called as `check` finds and calls them, but untraced."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from lrcheck.bench.runners import Knob, Runner, SolverFailure
from lrcheck.bench.stopping import stopped_after
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.checking import FIT_TOL
from lrcheck.checks.outputs import WHOLE_RESULT, Reader
from lrcheck.checks.parts import Misbehaviour, Solver, guarded
from lrcheck.checks.recognition.declared import Layout, declare
from lrcheck.checks.recognition.solvers import (
    answer_readers,
    is_optimal_for_some_objective,
    returning_its_weights,
    with_and_without_ones,
)
from lrcheck.model.arrays import Array
from lrcheck.model.inputs import require_choice
from lrcheck.results import InputError
from lrcheck.solvers.run import Unsupported
from lrcheck.usercode.class_guessing import USUAL_CLASSES
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.isolation import isolated
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.program import Program
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.values import kept

# For all the small calls that show how a solver is called: so many times the limit of one call, or so many seconds.
PROBING_CALLS, LEAST_PROBING_SECONDS = 6, 5.0
HINT_SECONDS = 30.0
TIGHT = 1e-14  # its tolerance while its budget grows


def as_layout(options: Mapping[str, Any] | None) -> Layout:
    for name in options or {}:
        require_choice("layout option", name, [each.name for each in fields(Layout)])
    return Layout(**options or {})


@dataclass(eq=False)
class Entrant:
    name: str
    code: Any  # a function, an estimator, or a solver that `load` has found
    layout: Layout = field(default_factory=Layout)
    program: Program | None = None  # the file that it comes from
    _solvers: dict[bool, Solver] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.code, Solver):
            self.program = self.code.plan.routine.program
        elif not (callable(self.code) or hasattr(self.code, "fit")):
            raise InputError(
                f"A solver must be a method's name, a function of (X, y) or an estimator; {self.name} is of type "
                f"{type(self.code).__name__}."
            )

    def solver(self, multiclass: bool = False, seconds: float = math.inf) -> Solver:
        """As `check` knows it, on two classes or on a few more."""
        if multiclass not in self._solvers:
            with self.surroundings(max(PROBING_CALLS * seconds, LEAST_PROBING_SECONDS)):
                parts = self._parts
                found = next((part for part in parts if bool(part.classes) == multiclass), parts[0])
                if multiclass and not found.classes:
                    plan = replace(found.plan, classes=Classes(USUAL_CLASSES), labels=tuple(range(USUAL_CLASSES)))
                    found = replace(found, plan=plan, watch=None, reader=None)
                self._solvers[multiclass] = _readable(replace(found, name=self.name, declared=True))
        return self._solvers[multiclass]

    @cached_property
    def _parts(self) -> list[Solver]:
        if isinstance(self.code, Solver):
            return [self.code]
        parts = declare("estimator" if hasattr(self.code, "fit") else "fit", self.code, self.layout, FIT_TOL)
        return [part for part in parts if isinstance(part, Solver) and not part.variant]

    @contextmanager
    def surroundings(self, seconds: float) -> Iterator[None]:
        try:
            with self.program.running() if self.program else isolated(), stopped_after(seconds, self.name):
                yield
        except Misbehaviour as fault:
            raise SolverFailure(f"{self.name} {fault.says}{f', at {fault.place}' if fault.place else ''}.") from fault
        except Unjudged as reason:
            raise SolverFailure(f"{self.name} gives no answer: {reason}.") from None

    def runner(
        self,
        X: Array,
        y: Array,
        sample_weight: Array | None = None,
        *,
        intercept: bool = True,
        classes: int | None = None,
        seconds: float = math.inf,
    ) -> Runner:
        """y counts the classes from 0, and `classes` is their number for softmax. A call may take `seconds`."""
        solver = self.solver((classes or 2) > 2, seconds)
        solver = _with_classes(solver, classes or 2) if solver.classes else solver
        plan, rows = solver.plan, np.c_[np.ones(len(y)), X] if intercept else X
        if sample_weight is not None and not solver.accepts_weights:
            raise Unsupported(f"{self.name} takes no sample_weight.")
        if not (intercept or plan.ones):
            raise Unsupported(f"{self.name} fits an intercept of its own, and this model has none.")
        if plan.columns not in (None, rows.shape[1]):
            raise Unsupported(f"{self.name} is written for {plan.columns} weights, and needs {rows.shape[1]} here.")
        start = np.zeros(rows.shape[1] * (plan.classes.sets if plan.classes else 1))
        case = Case(rows, y, start, classes=plan.classes, sample_weight=sample_weight)

        def ready(setting: float | None) -> Callable[[], Array]:
            call = _call(solver if setting is None else replace(solver, plan=_turned(plan, setting)), case)
            return lambda: _in_our_form(call(), plan.classes, bool(classes))

        knob = Knob.BUDGET if _named(plan, Role.BUDGET) else Knob.TOLERANCE if _named(plan, Role.TOLERANCE) else None
        return Runner(ready, knob, partial(self.surroundings, seconds))

    @property
    def chosen_settings(self) -> str:
        """Those that have no default, and no call to take them from."""
        fills = self._parts[0].plan.fills.items()
        return ", ".join(f"{slot.name}={fill.value}" for slot, fill in fills if fill.invented and fill.is_setting)

    def hint(self, l2: float, penalize_intercept: bool, rows: int) -> str:
        """Why its answer may be off, from its answers on small problems."""
        own, solver = None, self.solver()
        with suppress(SolverFailure), self.surroundings(HINT_SECONDS):
            own = replace(solver, watch=None).implied(FIT_TOL) if solver.reader and not solver.classes else None
        if own is None:
            return "lrcheck check can tell whether it is wrong, or only stops early."
        if own.l1 or own.class_weight:
            return f"It solves a problem with {own.objective_text()}. Check that the race has the same."
        strength = own.strength(rows, 2)
        if not math.isclose(strength, l2, rel_tol=1e-3) or (l2 and own.penalize_intercept != penalize_intercept):
            options = f"l2={strength:g}" + (" and penalize_intercept" if own.penalize_intercept else "")
            return f"It solves another problem ({own.objective_text()}). To judge it by that one, set {options}."
        return "It comes near the optimum of small problems, so it may need a tighter tolerance or a larger budget."


def _readable(solver: Solver) -> Solver:
    """`check` may read weights off the loop, under a tracer. A race takes what the solver hands over."""
    plan, has_coef = solver.plan, "coef_" in solver.plan.routine.names
    if solver.rule and solver.watch and solver.watch.trains_on_given_data and not has_coef:
        if exact := solver if solver.reader else returning_its_weights(solver):
            return exact
        if plan.has(Role.W) or set(solver.rule.trajectory.weights.keys) & set(plan.routine.shared):
            return solver  # it leaves them in an argument or a global
    unwatched = replace(solver, watch=None, reader=solver.reader or WHOLE_RESULT)
    if solver.is_halved:  # its weights may be half of a softmax's, or just wrong; its probabilities tell
        return [*answer_readers(unwatched)][-1]
    if not has_coef and is_optimal_for_some_objective(unwatched, FIT_TOL):
        return unwatched
    # It may be wrong, or stop early, or have been misread. It gets the reading that is kindest to it.
    readings = [unwatched]
    for each in [plan] if plan.seen else with_and_without_ones([replace(plan, ones=False)]):
        with suppress(Misbehaviour, Unjudged):
            readings += [reading for reading in answer_readers(replace(unwatched, plan=each)) if not reading.is_halved]
    if any(map(_reads_coef, readings)):  # then no other attribute is its answer
        readings = [each for each in readings if _reads_coef(each) or not isinstance(each.reader, Reader)]
    return min(readings, key=_loss_on_probes)


def _reads_coef(solver: Solver) -> bool:
    return isinstance(solver.reader, Reader) and solver.reader.keys[-1].endswith(".coef_")


def _loss_on_probes(solver: Solver) -> float:
    """They have two widths, so that no reading fits by the chance of its shape."""
    with suppress(Misbehaviour, Unjudged):
        loss = sum(probe.likelihood.loss(solver.value(probe)) for probe in solver.fit_probes[::2])
        return float(np.nan_to_num(loss, nan=sys.float_info.max))
    return math.inf


def _call(solver: Solver, case: Case) -> Callable[[], Array]:
    values = solver.arguments(case)
    if solver.reader:
        untraced = replace(solver, watch=None)
        return lambda: untraced.solve(case, values).w
    # A loop at the top of a script returns nothing. So one run is watched for its weights, and another is timed.
    answer = solver.solve(case)
    if answer.outcome is None:
        raise Moot("its loop is too long to follow. Put it in a function that returns the weights")

    def call() -> Array:
        guarded(solver.name, lambda: solver.plan.routine.invoke(values, solver.plan.instance))
        return answer.w

    return call


def _with_classes(solver: Solver, number: int) -> Solver:
    """Softmax code was read on a few classes, and now gets those of the race."""
    plan, reader = solver.plan, solver.reader
    assert plan.classes is not None
    counts = {slot: number for slot in plan.slots(Role.CLASSES) if plan.fills[slot].value == plan.classes.number}
    classes = plan.classes._replace(number=number)
    plan = replace(plan.with_settings(counts), classes=classes, labels=tuple(range(number)))
    if isinstance(reader, Reader) and reader.classes:
        reader = reader._replace(classes=classes)
    elif isinstance(reader, partial):  # it reads predictions, by the plan
        reader = partial(reader.func, *(plan if each is solver.plan else each for each in reader.args))
    return replace(solver, plan=plan, reader=reader)


def _in_our_form(w: Array, own: Classes | None, multiclass: bool) -> Array:
    """A softmax of two is the binary model of the difference of their weights."""
    if own is None:
        return np.array([-w, w]) / 2 if multiclass else w
    by_class: Array = own.coding @ w.reshape(own.sets, -1)
    return by_class if multiclass else by_class[1] - by_class[0]


def _named(plan: Plan, role: Role) -> list[Slot]:
    """The numbers that play this role, among a function's parameters or an estimator's settings."""
    slots = [slot for slot in plan.slots(role) if _can_turn(plan.fills[slot].value)]
    for name, value in _own_settings(_estimator(plan)).items():
        if _can_turn(value) and roles_for(name.rpartition("__")[2])[:1] == (role,):
            slots += [] if Slot("attribute", name) in slots else [Slot("attribute", name)]
    return slots


def _turned(plan: Plan, setting: float) -> Plan:
    """With this budget and no early stop; or, if it has no budget, with this tolerance."""
    budgets = _named(plan, Role.BUDGET)[:1]
    values = dict.fromkeys(_named(plan, Role.TOLERANCE), TIGHT if budgets else setting)
    values |= dict.fromkeys(budgets, setting)
    if own := {slot.name: values.pop(slot) for slot in values.keys() - plan.fills.keys()}:
        estimator = kept(_estimator(plan))
        if hasattr(estimator, "set_params"):
            estimator.set_params(**own)
        else:
            vars(estimator).update(own)
        plan = replace(plan, instance=estimator)
    return plan.with_settings(values)


def _estimator(plan: Plan) -> Any:
    """The object that each call copies, if it does not make one."""
    if plan.instance is not None:
        return plan.instance
    return None if isinstance(plan.routine.owner, type) else plan.routine.owner


def _own_settings(estimator: Any) -> dict[str, Any]:
    if hasattr(estimator, "set_params"):
        return dict(estimator.get_params())
    return {name: value for name, value in getattr(estimator, "__dict__", {}).items() if not name.endswith("_")}


def _can_turn(value: Any) -> bool:
    return value is None or (isinstance(value, Real) and not isinstance(value, bool))
