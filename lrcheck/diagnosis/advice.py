"""What to change. Every count is predicted afresh for the changed set-up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrcheck.datasets import standardized
from lrcheck.diagnosis.conditioning import can_centre
from lrcheck.diagnosis.hovering import predict_run
from lrcheck.diagnosis.landscape import SKLEARN_L2, Landscape, survey
from lrcheck.diagnosis.orbit import DescentPlan
from lrcheck.diagnosis.outcome import Outcome, predict
from lrcheck.diagnosis.search import AS_NEAR_GAP, LARGE_CELLS, SAFE_SHARE, Choice, choose_step
from lrcheck.diagnosis.separable import is_too_large, standing
from lrcheck.diagnosis.wording import GRADIENTS, percent, ridge_term
from lrcheck.model.problem import Problem
from lrcheck.results import counted
from lrcheck.solvers.run import Status

QUICK_UPDATES = 100  # a sound run this short needs no other remedy
WORTHWHILE_SPEED_UP = 1.5
STAND_IN_TOL = 1e-8  # steps are compared by where they stop, so a run with tol=0 is given a rule


@dataclass(frozen=True)
class Advice:
    change: str  # such as "step", "standardize", "ridge" or "newton"
    message: str
    step: float | None
    iterations: int | None


def advise(plan: DescentPlan, own_runs: Sequence[Outcome]) -> tuple[Advice, ...]:
    land = plan.land
    overshoots = land.best.separation and own_runs and all(map(is_too_large, own_runs))
    calmer = list(steadier(own_runs[0])) if overshoots else []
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
        remedies.append(_newton(land))
    if choice:
        remedies.insert(len(remedies) if _futile(choice.run) else 0, _step(plan, choice, own_runs))
    return tuple(piece for piece in [*calmer, *remedies] if piece)


def remedies_for_the_data(plan: DescentPlan) -> list[Advice]:
    """For a run on batches: those that need no step."""
    land = plan.land
    if land.best.status == Status.CONVERGED:
        return [_newton(land)]
    if land.problem.l2 or land.problem.objective.lacks_a_class:
        return []
    rows = plan.batches.size if plan.batches and land.problem.reduction == "sum" else 1
    term = (
        f"{SKLEARN_L2 * rows / land.objective.total_weight:.3g} * w to each batch's {GRADIENTS[land.problem.reduction]}"
    )
    message = f"Add a ridge, l2={SKLEARN_L2:g}. That adds {term}. It makes the optimum finite and unique."
    return [Advice("ridge", message, None, None)]


def _newton(land: Landscape) -> Advice:
    count = land.best.run.iterations
    return Advice("newton", f"Newton's method needs {counted(count, 'iteration')} and no step size.", None, count)


def steadier(run: Outcome) -> Iterator[Advice]:
    """On separated data: what the safe step achieves in as many updates, as the columns are and standardised."""
    plan = replace(run.plan, descent=replace(run.plan.descent, tol=0.0), max_iter=run.last_update)
    verb, land = _standardized(plan.land.problem)
    options = {
        "step": ("Use", plan),
        "standardize": (f"{verb} and use", replace(plan, land=land, start=0 * plan.start)),
    }
    least = np.inf
    for change, (opening, changed) in options.items():
        step = float(f"{SAFE_SHARE * changed.land.safe_step * changed.step_unit:.2g}")
        if (weights := predict_run(changed.with_step(step)).weights) is not None:
            end = standing(changed.land, weights)
            result = f"as many updates end at a mean loss of {end.loss:.3g}, with {counted(end.wrong, 'row')} wrong"
            if WORTHWHILE_SPEED_UP * end.loss < least:
                yield Advice(change, f"{opening} {plan.spelled(step)}: {result}.", step, plan.max_iter)
            least = end.loss


def _step(plan: DescentPlan, choice: Choice, own_runs: Sequence[Outcome]) -> Advice:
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


def _standardized(problem: Problem) -> tuple[str, Landscape]:
    centre = can_centre(problem)
    objective = problem.objective.with_columns(standardized(problem.objective.design.X, centre))
    verb = "Standardise the columns" if centre else "Scale the columns to a root mean square of 1"
    return verb, survey(replace(problem, objective=objective))


def _standardizing(plan: DescentPlan, best: Outcome | None) -> Advice | None:
    verb, land = _standardized(problem := plan.land.problem)
    run = _attempt(plan, land, "Trying standardised columns")
    if run is None or not _helps(run, best):
        return None
    closing = " The ridge then acts on the new units, so the fit changes." if problem.l2 else ""
    return _piece(plan, "standardize", f"{verb} and use", run, closing)


def _ridge(plan: DescentPlan, best: Outcome | None, unique: bool) -> Advice | None:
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


def _attempt(plan: DescentPlan, changed: Landscape, task: str) -> Outcome | None:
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


def _piece(plan: DescentPlan, change: str, opening: str, run: Outcome, closing: str) -> Advice:
    step, count = float(f"{run.plan.shown_step:.14g}"), run.iterations or 0
    message = f"{opening} {plan.spelled(step)}: {counted(count, 'update')}"
    if plan.max_iter and count > plan.max_iter:
        message += f" (you allow {plan.max_iter:,})"
    if run.miss and not run.miss.near:
        message += f", but stops {percent(run.miss.error)} short"
    message += f".{closing}"
    if plan.descent.stop_on_rise and run.rises:
        message += " Do not stop on a rise."
    return Advice(change, message, step, run.iterations)
