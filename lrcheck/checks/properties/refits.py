"""A second fit, and a warm start, must give the first answer."""

from __future__ import annotations

from dataclasses import replace

from lrcheck.checks import promises, targets
from lrcheck.checks.cases import Case, Moot
from lrcheck.checks.parts import Misbehaviour, Solver
from lrcheck.checks.properties.optimality import converged_answer, same_answer
from lrcheck.checks.trial import Trial, show
from lrcheck.usercode.plans import Fill, Form, Plan
from lrcheck.usercode.roles import Role, roles_for


def refits(trial: Trial, part: Solver, case: Case) -> str | None:
    """A second fit gives the first answer, whatever was fitted before."""
    other = replace(case, labels=(case.labels + 1) % case.class_count).in_units(0.5)
    for earlier, words in [(case, "the same data"), (other, "other data")]:
        again = converged_answer(trial, _after_fitting(part, earlier), case)
        if evidence := same_answer(trial, part, case, again, f"after an earlier fit to {words}"):
            return evidence
    return None


def _after_fitting(part: Solver, case: Case) -> Solver:
    if (outcome := part.solve(case).outcome) is None:
        raise Moot("its training did not come to an end")
    return replace(part, plan=replace(part.plan, instance=outcome.instance))


def warm_plan(part: Solver) -> Plan | None:
    """With `warm_start` switched on, or with a parameter for the start filled in."""
    plan = part.plan
    if switches := [slot for slot in plan.options if slot.name == "warm_start"]:
        return plan.with_settings(dict.fromkeys(switches, True))
    starts = [slot for slot in plan.routine.slots if slot.kind == "argument" and roles_for(slot.name)[:1] == (Role.W,)]
    if not starts or part.classes:
        return None
    return plan if plan.has(Role.W) else replace(plan, fills=plan.fills | {starts[0]: Fill(Role.W, Form())})


def starts_warm(trial: Trial, part: Solver, case: Case) -> str | None:
    """From its own answer, or from another, it ends at the first answer."""
    plan = warm_plan(part)
    assert plan is not None
    warm = replace(part, plan=plan)
    if not plan.has(Role.W):
        return refits(trial, warm, case) or _keeps_its_place(trial, warm, case)
    w = converged_answer(trial, part, case)
    for start in (w, w / 2 + 0.1):
        try:
            again = converged_answer(trial, warm, replace(case, w=start))
        except Misbehaviour:
            raise Moot("it does not take its start as one vector") from None
        if evidence := same_answer(trial, part, case, again, f"from the start {show(start)}"):
            return evidence
    return None


def _keeps_its_place(trial: Trial, warm: Solver, case: Case) -> str | None:
    """Iterations can make up for a start that was read wrongly, so give it only one."""
    counts = {slot: 1 for slot in warm.plan.options if slot.name == "max_iter"}
    if not counts:
        return None
    cold = replace(warm, plan=warm.plan.with_settings(counts))
    fitted = replace(cold, plan=replace(cold.plan, instance=_after_fitting(warm, case).plan.instance))
    goal, from_zero, again = targets.target(case, trial.standard(warm)), cold.value(case), fitted.value(case)
    # A stochastic method leaves the optimum by its noise, and some methods are documented to ignore the switch.
    is_steady = goal.gap(from_zero, cold.value(promises.shuffled(case, 0))) < trial.fit_tol / 100
    if not is_steady or goal.gap(from_zero, again) < trial.fit_tol / 100:
        return None
    return same_answer(trial, warm, case, again, "after one more iteration from that answer")
