"""What to change. Every count is predicted afresh for the changed set-up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrcheck.datasets import standardized
from lrcheck.diagnosis.conditioning import can_centre
from lrcheck.diagnosis.landscape import SKLEARN_L2, Landscape, survey
from lrcheck.diagnosis.orbit import Plan
from lrcheck.diagnosis.outcome import Outcome, predict
from lrcheck.diagnosis.search import AS_NEAR_GAP, LARGE_CELLS, Choice, choose_step
from lrcheck.diagnosis.wording import percent, ridge_term
from lrcheck.results import counted
from lrcheck.solvers.run import Status

QUICK_UPDATES = 100  # a sound run this short needs no other remedy
WORTHWHILE_SPEED_UP = 1.5
STAND_IN_TOL = 1e-8  # steps are compared by where they stop, so a run with tol=0 is given a rule


@dataclass(frozen=True)
class Advice:
    change: str  # "step", "standardize", "ridge" or "newton"
    message: str
    step: float | None
    iterations: int | None


def advise(plan: Plan, own_runs: Sequence[Outcome]) -> tuple[Advice, ...]:
    land = plan.land
    if not plan.descent.tol:
        plan = replace(plan, descent=replace(plan.descent, tol=STAND_IN_TOL))
        own_runs = [predict(plan.with_step(run.plan.shown_step)) for run in own_runs if run.converges_reliably]
    choice = choose_step(replace(plan, task="Looking for a better step"), own_runs)
    best = choice.run if choice else None
    slow = best is None or not (best.miss and best.miss.near) or (best.iterations or 0) > QUICK_UPDATES
    unique = land.best.status == Status.CONVERGED
    remedies = []
    if slow and land.optimum is not None:
        remedies.append(_standardizing(plan, best))
    worth_a_ridge = not unique or (slow and land.objective.cells <= LARGE_CELLS)
    if worth_a_ridge and not land.problem.l2 and not land.problem.objective.lacks_a_class:
        remedies.append(_ridge(plan, best, unique))
    if unique:
        count = land.best.run.iterations
        message = f"Newton's method needs {counted(count, 'iteration')} and no step size."
        remedies.append(Advice("newton", message, None, count))
    if choice:
        remedies.insert(len(remedies) if _futile(choice.run) else 0, _step(plan, choice, own_runs))
    return tuple(piece for piece in remedies if piece)


def _step(plan: Plan, choice: Choice, own_runs: Sequence[Outcome]) -> Advice:
    opening, closing = "Use", ""
    if _futile(choice.run):
        opening = "No step that was tried gets near the optimum as the columns are. The best of them is"
    elif choice.own:
        opening, closing = "Keep", " No other step that was tried does better."
    elif any(_stops_sooner(run, choice.run) for run in own_runs):
        closing = " Yours stops sooner, but further away."
    if choice.unknown:
        closing += f" {counted(choice.unknown, 'other step')} could not be predicted, and may do better."
    return _piece(plan, "step", opening, choice.run, closing)


def _standardizing(plan: Plan, best: Outcome | None) -> Advice | None:
    problem = plan.land.problem
    centre = can_centre(problem)
    objective = problem.objective.with_columns(standardized(problem.objective.design.X, centre))
    run = _attempt(plan, survey(replace(problem, objective=objective)), "Trying standardised columns")
    if run is None or not _helps(run, best):
        return None
    verb = "Standardise the columns" if centre else "Scale the columns to a root mean square of 1"
    closing = " The ridge then acts on the new units, so the fit changes." if problem.l2 else ""
    return _piece(plan, "standardize", f"{verb} and use", run, closing)


def _ridge(plan: Plan, best: Outcome | None, unique: bool) -> Advice | None:
    land = survey(plan.land.problem.with_ridge(SKLEARN_L2, spared=0 if plan.land.problem.intercept else None))
    before, after = plan.land.condition_number, land.condition_number
    if best and before and after and WORTHWHILE_SPEED_UP * after > before:
        return None  # a ridge speeds descent up by lowering the condition number
    run = _attempt(plan, land, "Trying a ridge")
    if run is None or (unique and not _helps(run, best)):
        return None
    effect = "shrinks the weights" if unique else "makes the optimum finite and unique"
    closing = f" That adds {ridge_term(land.problem)}. It {effect}."
    return _piece(plan, "ridge", f"Add a ridge, l2={SKLEARN_L2:g}, and use", run, closing)


def _attempt(plan: Plan, changed: Landscape, task: str) -> Outcome | None:
    choice = choose_step(replace(plan, land=changed, start=np.zeros_like(plan.start), task=task))
    return choice.run if choice else None


def _stops_sooner(own: Outcome, best: Outcome) -> bool:
    count = own.orbit.fired
    return own.converges_reliably and count is not None and count < (best.iterations or 0)


def _futile(run: Outcome) -> bool:
    return run.miss is not None and run.miss.far


def _helps(run: Outcome, best: Outcome | None) -> bool:
    if best is None or not best.miss or not run.miss:
        return True
    if run.miss.error < min(best.miss.error - AS_NEAR_GAP, best.miss.error / 2):
        return True
    quicker = WORTHWHILE_SPEED_UP * (run.iterations or 0) < (best.iterations or 0)
    return quicker and not _futile(run)


def _piece(plan: Plan, change: str, opening: str, run: Outcome, closing: str) -> Advice:
    step, count = float(f"{run.plan.shown_step:.14g}"), run.iterations or 0
    message = f"{opening} step {step:g}: {counted(count, 'update')}"
    if plan.max_iter and count > plan.max_iter:
        message += f" (you allow {plan.max_iter:,})"
    if run.miss and not run.miss.near:
        message += f", but stops {percent(run.miss.error)} short"
    message += f".{closing}"
    if plan.descent.stop_on_rise and run.rises:
        message += " Do not stop on a rise."
    return Advice(change, message, step, run.iterations)
