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

from lrcheck.bench.runners import Failure, Knob, Runner
from lrcheck.bench.stopping import stopped_after
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.checking import FIT_TOL
from lrcheck.checks.outputs import WHOLE_RESULT, outputs
from lrcheck.checks.parts import Misbehaviour, Solver, guarded
from lrcheck.checks.probes import fit_probes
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
from lrcheck.usercode.isolation import isolated
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.program import Program
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.values import kept

PROBING_SECONDS = 30.0  # for all the small calls that show how a solver is called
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

    def __post_init__(self) -> None:
        if isinstance(self.code, Solver):
            self.program = self.code.plan.routine.program
        elif not (callable(self.code) or hasattr(self.code, "fit")):
            raise InputError(
                f"A solver must be a method's name, a function of (X, y) or an estimator; {self.name} is of type "
                f"{type(self.code).__name__}."
            )

    @cached_property
    def solver(self) -> Solver:
        with self.surroundings(PROBING_SECONDS):
            found = self.code
            if not isinstance(found, Solver):
                found = declare("estimator" if hasattr(found, "fit") else "fit", found, self.layout, FIT_TOL)[0]
            return _readable(replace(found, name=self.name, declared=True))

    @contextmanager
    def surroundings(self, seconds: float) -> Iterator[None]:
        try:
            with self.program.running() if self.program else isolated(), stopped_after(seconds, self.name):
                yield
        except Misbehaviour as fault:
            raise Failure(f"{self.name} {fault.says}{f', at {fault.place}' if fault.place else ''}.") from fault
        except Unjudged as reason:
            raise Failure(f"{self.name} gives no answer: {reason}.") from None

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
        plan, rows = self.solver.plan, np.c_[np.ones(len(y)), X] if intercept else X
        if sample_weight is not None and not self.solver.accepts_weights:
            raise Unsupported(f"{self.name} takes no sample_weight.")
        if not (intercept or plan.ones):
            raise Unsupported(f"{self.name} fits an intercept of its own, and this model has none.")
        if plan.columns not in (None, rows.shape[1]):
            raise Unsupported(f"{self.name} is written for {plan.columns} weights, and needs {rows.shape[1]} here.")
        if classes:
            plan = replace(plan, labels=tuple(range(classes)))
            plan = replace(plan, ones=False) if intercept and self._adds_ones_to_softmax(plan, classes) else plan
        case = Case(rows, y, np.zeros(rows.shape[1]))

        def ready(setting: float | None) -> Callable[[], Array]:
            solver = replace(self.solver, plan=plan if setting is None else _turned(plan, setting))
            values = solver.plan.values(case)
            if sample_weight is not None:
                values[Slot("argument", "sample_weight")] = sample_weight.copy()
            return (
                partial(_softmax_weights, solver, values, (classes, len(case.w)))
                if classes
                else _call(solver, case, values)
            )

        knob = Knob.BUDGET if _named(plan, Role.BUDGET) else Knob.TOLERANCE if _named(plan, Role.TOLERANCE) else None
        return Runner(ready, knob, partial(self.surroundings, seconds))

    def _adds_ones_to_softmax(self, plan: Plan, classes: int) -> bool:
        """Only the shape of its answer can tell."""
        rows = np.tile(fit_probes()[0].rows, (classes, 1))
        case = Case(rows, np.arange(len(rows)) * classes // len(rows), np.zeros(rows.shape[1]))
        solver = replace(self.solver, plan=replace(plan, ones=False))
        with suppress(Failure), self.surroundings(PROBING_SECONDS):
            _softmax_weights(solver, solver.plan.values(case), (classes, len(case.w)))
            return True
        return False

    @property
    def chosen_settings(self) -> str:
        """Those that have no default, and no call to take them from."""
        fills = self.solver.plan.fills.items()
        return ", ".join(f"{slot.name}={fill.value}" for slot, fill in fills if fill.invented and fill.is_setting)

    def hint(self, l2: float, penalize_intercept: bool, rows: int) -> str:
        """Why its answer may be off, from its answers on small problems."""
        own = None
        with suppress(Failure), self.surroundings(PROBING_SECONDS):
            own = replace(self.solver, watch=None).implied(FIT_TOL) if self.solver.reader else None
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
    """`check` may read weights off the loop, under a tracer. A race reads them from the result wherever it can."""
    if solver.rule and solver.watch and solver.watch.trains_on_given_data:
        return solver if solver.reader else returning_its_weights(solver) or solver
    unwatched = replace(solver, watch=None, reader=solver.reader or WHOLE_RESULT)
    if is_optimal_for_some_objective(unwatched, FIT_TOL):
        return unwatched
    # It is wrong, or stops early, or has been misread. It gets the reading that is kindest to it.
    readings, plan = [unwatched], solver.plan
    for each in with_and_without_ones([replace(plan, ones=False)]) if not plan.seen else [plan]:
        with suppress(Misbehaviour, Unjudged):
            readings += answer_readers(replace(unwatched, plan=each))
    return min(readings, key=_loss_on_a_probe)


def _loss_on_a_probe(solver: Solver) -> float:
    probe = fit_probes(solver.columns)[0]
    with suppress(Misbehaviour, Unjudged):
        return float(np.nan_to_num(probe.likelihood.loss(solver.value(probe)), nan=sys.float_info.max))
    return math.inf


def _call(solver: Solver, case: Case, values: dict[Slot, Any]) -> Callable[[], Array]:
    if solver.reader:
        untraced = replace(solver, watch=None)
        return lambda: untraced.solve(case, values).w
    # A loop at the top of a script returns nothing. So one run is watched for its weights, and another is timed.
    answer = solver.solve(case, {slot: kept(value) for slot, value in values.items()})
    if answer.outcome is None:
        raise Moot("its loop is too long to follow. Put it in a function that returns the weights")

    def call() -> Array:
        guarded(solver.name, lambda: solver.plan.routine.invoke(values, solver.plan.instance))
        return answer.w

    return call


def _softmax_weights(solver: Solver, values: dict[Slot, Any], shape: tuple[int, int]) -> Array:
    """`check` reads no softmax, so only the documented forms are: scikit-learn's, or one row for each class."""
    plan = solver.plan
    outcome = guarded(solver.name, lambda: plan.routine.invoke(values, plan.instance))
    found = outputs(outcome, with_instance=True)
    for holder in ("self", "result"):
        intercepts, coef = found.get(f"{holder}.intercept_"), found.get(f"{holder}.coef_")
        if intercepts is not None and coef is not None and coef.shape == (len(intercepts), shape[1] - 1):
            found[f"{holder}.coef_"] = np.c_[intercepts, coef]
    for weights in found.values():
        if weights.shape in (shape, shape[::-1]):
            return weights if weights.shape == shape else weights.T
    raise Failure(f"{solver.name} gives no {shape[0]} x {shape[1]} weights: a row for each class, the intercept first.")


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
