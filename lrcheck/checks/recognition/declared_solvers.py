"""A fit or an estimator that a caller passes: how to call it, and where its answer is, on two classes and on more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from lrcheck.checks.cases import Unjudged
from lrcheck.checks.causes import updates
from lrcheck.checks.outputs import WHOLE_RESULT, Reader
from lrcheck.checks.parts import Misbehaviour, Solver
from lrcheck.checks.recognition import solvers, variants
from lrcheck.checks.watches import Watch
from lrcheck.usercode.class_guessing import USUAL_CLASSES, ClassGuesser
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.guessing import Guesser
from lrcheck.usercode.plans import Plan

OTHER_PLANS = 600
_CLASS_PLANS = 100


def recognise(kind: str, guesser: Guesser, default: Plan, fit_tol: float) -> list[Solver]:
    binary = _on_two_classes(kind, guesser, default, fit_tol)
    if _is_right(binary, fit_tol):
        plan = replace(binary.plan, classes=Classes(USUAL_CLASSES), labels=tuple(range(USUAL_CLASSES)))
        several = _on_several_classes(kind, [plan], fit_tol)
        found = _with_raised_strength(binary)
        # A noisy loop is judged by its updates. Its answers alone would take many slow runs.
        if several and (several.rule or not binary.is_stochastic) and _predicts_every_class(several):
            found.append(replace(several, name=f"{kind} on {USUAL_CLASSES} classes", beside=True))
        return found
    several = _on_several_classes(kind, islice(ClassGuesser(**vars(guesser)).plans(), _CLASS_PLANS), fit_tol)
    is_softmax = several and (several.watch or _is_right(several, fit_tol) or binary.reader is WHOLE_RESULT)
    return _with_raised_strength(several if several and is_softmax else binary)


def _is_right(solver: Solver, fit_tol: float) -> bool:
    if solver.watch and solver.rule:
        return not updates.fault(solver.watch)
    return bool(solver.reader) and solvers.is_optimal_for_some_objective(solver, fit_tol)


def _predicts_every_class(solver: Solver) -> bool:
    """A model for two classes may hand its fit to a library that takes more."""
    if not hasattr(solver.plan.routine.owner, "predict_proba"):
        return True
    case = solver.fit_probes[0]
    with suppress(Exception):
        instance = solver.trained_instance() if solver.rule else solver.plan.call(case).instance
        return case.class_count in np.shape(instance.predict_proba(solver.plan.design(case)))
    return False


def _with_raised_strength(solver: Solver) -> list[Solver]:
    if solver.rule and (second := variants.raised(solver.plan, frozenset())):
        watch = Watch.of(second[0])
        if watch.rule or updates.fault(watch):
            return [solver, replace(solver, plan=second[0], variant=second[1], watch=watch, is_main=False)]
    return [solver]


def _on_two_classes(kind: str, guesser: Guesser, default: Plan, fit_tol: float) -> Solver:
    routine = guesser.routine
    # Whether a solver adds the ones itself is never declared, so both ways are documented.
    documented = [replace(default, ones=False), default] if default.ones else [default]
    if not getattr(routine.owner, "fit_intercept", True):
        documented.reverse()
    found = solvers.search(documented) if routine.code else solvers.Search()
    if routine.code and not found.attempts.ran and not found.watch:
        found = solvers.search(islice(guesser.plans(), OTHER_PLANS))
    plans = [found.watch.plan] if found.watch else documented
    if not found.watch and found.attempts.ran and found.attempts.ran[0] not in documented:
        plans = list(solvers.with_and_without_ones(found.attempts.ran[:2]))
    solver = Solver(kind, kind, plans[0], True, watch=found.watch)
    # It may need labels of another type, or a DataFrame.
    others = islice(solvers.with_and_without_ones(guesser.plans()), 60)
    return _best_reading(solver, plans, others, fit_tol) or replace(solver, plan=plans[-1], reader=WHOLE_RESULT)


def _on_several_classes(kind: str, plans: Iterable[Plan], fit_tol: float) -> Solver | None:
    plans = list(plans)
    if not plans:
        return None
    found = solvers.search(plans) if plans[0].routine.code else solvers.Search()
    if found.watch:
        plan = found.watch.plan_as_read
        return _best_reading(Solver(kind, kind, plan, True, watch=found.watch), [plan], (), fit_tol)
    if plans[0].routine.code:
        # Code for two classes may never converge on three, so only a call that was seen to end is repeated.
        endless = {watch.plan for watch in found.suspects if watch.outcome is None and not watch.trajectories}
        plans = [plan for plan in found.attempts.ran if plan not in endless]
    candidates = [
        each for plan in solvers.with_and_without_ones(plans[:4]) for each in solvers.with_each_reference(plan)
    ]
    return _best_reading(Solver(kind, kind, candidates[0], True), candidates, (), fit_tol) if candidates else None


def _best_reading(solver: Solver, plans: list[Plan], others: Iterable[Plan], fit_tol: float) -> Solver | None:
    watch = solver.watch
    is_right = bool(watch and watch.rule and not updates.fault(watch))
    if watch and is_right and watch.trains_on_given_data:
        if solver.kind == "estimator":
            return solver
        if exact := solvers.returning_its_weights(solver):
            return exact
    readings = _readings(solver, plans) or ([] if watch else _readings(solver, others))
    for reading in readings:
        # Reaching the optimum outweighs an odd loop, which may only be a first phase.
        if solvers.is_optimal_for_some_objective(blind := replace(reading, watch=None), fit_tol):
            return reading if is_right else blind
    if watch and (solver.kind == "estimator" or not readings or not is_right):
        return solver
    return min(readings, key=_loss_on_a_probe) if readings and solver.classes else next(iter(readings), None)


def _loss_on_a_probe(solver: Solver) -> float:
    case = solver.fit_probes[0]
    with suppress(Misbehaviour, Unjudged):
        return float(case.likelihood.loss(solver.value(case)))
    return float("inf")


def _readings(solver: Solver, plans: Iterable[Plan]) -> list[Solver]:
    found = list(chain(*islice(_readings_by_plan(solver, plans), 2)))
    # A whole vector is a likelier answer than one pieced together from two results.
    pieced = [
        each for each in found if solver.kind == "fit" and isinstance(each.reader, Reader) and each.reader.keys[1:]
    ]
    whole = [each for each in found if each not in pieced]
    return [*pieced, *whole] if solver.plan.intercept == "separate" else [*whole, *pieced]


def _readings_by_plan(solver: Solver, plans: Iterable[Plan]) -> Iterator[list[Solver]]:
    for plan in plans:
        with suppress(Misbehaviour, Unjudged):
            if found := list(solvers.answer_readers(replace(solver, plan=plan))):
                yield found
