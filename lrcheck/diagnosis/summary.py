"""The tables of a printed diagnosis, and what it says of the data and the set-up."""

from collections.abc import Collection, Sequence

import numpy as np

from lrcheck.diagnosis.advice import STAND_IN_TOL
from lrcheck.diagnosis.conditioning import Conditioning, intercept_index
from lrcheck.diagnosis.landscape import SKLEARN_L2, Landscape
from lrcheck.diagnosis.orbit import DescentPlan
from lrcheck.diagnosis.outcome import Outcome
from lrcheck.diagnosis.wording import DRAWS, GRADIENTS, HUGE_ERROR, percent, ridge_term, two_digits
from lrcheck.model.arrays import Array
from lrcheck.reference.optimum import find_optimum
from lrcheck.results import counted, listing, paragraph, table
from lrcheck.solvers.run import Status

WELL_CONDITIONED = 100
TABLE_WIDTH, MOST_WEIGHTS = 96, 10


def runs_table(outcomes: Sequence[Outcome]) -> str:
    rows = [["step", "how it ends", "if nothing stops it", "updates", "from the optimum"]]
    for run in outcomes:
        verdict = f"{run.verdict} ({'proved' if run.proved else 'observed'})"
        count = "-" if run.last_update is None else f"{run.last_update:,}"
        error = percent(run.miss.error) if run.miss and run.miss.error < HUGE_ERROR else "-"
        rows.append([f"{run.plan.shown_step:g}", run.stop_verdict or "-", verdict, count, error])
    if outcomes[0].plan.batches:
        excesses = ["-" if run.excess_loss is None else two_digits(run.excess_loss) for run in outcomes]
        rows = [[*row, cell] for row, cell in zip(rows, ["excess loss", *excesses])]
    return table(rows, left=3)


def weights_table(land: Landscape, start: Array, ends: Sequence[tuple[str, Array | None]]) -> str:
    """Where each run ends, beside the optimum and what scikit-learn aims at: as many weights as fit in a line."""
    problem = land.problem
    points = [(f"{name} ends at", weights) for name, weights in ends if weights is not None]
    if land.optimum is not None:
        unique = land.best.status == Status.CONVERGED
        points.append(("the optimum" if unique else "one optimum", land.nearest_optimum(start)))
    if (default := _sklearn_optimum(land)) is not None:
        points.append(("sklearn's default", default))
    if not points:
        return ""
    rows = [["", "mean loss" if problem.reduction == "mean" else "summed loss", *problem.names[:MOST_WEIGHTS]]]
    for label, w in points:
        rows.append(
            [label, f"{land.shown_loss(w):.6g}", *(f"{weight:.4g}" for weight in problem.shown(w).flat[:MOST_WEIGHTS])]
        )
    shown = len(rows[0]) - 2
    while shown > 1 and len(table([row[: 2 + shown] for row in rows]).partition("\n")[0]) > TABLE_WIDTH:
        shown -= 1
    text = table([row[: 2 + shown] for row in rows])
    if hidden := len(problem.names) - shown:
        text += f"\n({counted(hidden, 'more weight')}: see `weights` and `optimum` in Python or JSON.)"
    return text


def sections(plan: DescentPlan, labels: Collection[str] = ("Data:", "Ridge:", "Steps:", "Stop:")) -> list[str]:
    texts = {"Data:": on_the_data(plan.land), "Ridge:": _ridge(plan.land), "Steps:": _steps(plan), "Stop:": _stop(plan)}
    return [paragraph(text, label) for label, text in texts.items() if text and label in labels]


def advice_lines(messages: Sequence[str]) -> list[str]:
    return [paragraph(message, " " if index else "Advice:") for index, message in enumerate(messages)]


def _sklearn_optimum(land: Landscape) -> Array | None:
    """Under its default ridge, which spares the intercept. None if that is the user's own problem."""
    objective = land.problem.objective
    theirs = land.problem.with_ridge(SKLEARN_L2, spared=intercept_index(land.problem)).objective
    own_ridge, their_ridge = (each.penalty.diagonal(objective.size) for each in (objective, theirs))
    if objective.lacks_a_class or np.array_equal(own_ridge, their_ridge):
        return None
    found = find_optimum(theirs)
    return found.run.w if found.status == Status.CONVERGED else None


def on_the_data(land: Landscape) -> str:
    exists, number = "A unique optimum exists (proved).", land.condition_number
    if number is not None and number < WELL_CONDITIONED:
        return f"{exists} The problem is well conditioned (condition number {number:.3g})."
    if land.conditioning:
        return f"{exists} {_conditioning(land.conditioning)}"
    obstacle = land.best.obstacle(land.problem)
    return obstacle if land.best.status == Status.STALLED else f"{obstacle} (Proved, to rounding.)"


def _conditioning(found: Conditioning) -> str:
    cause = {
        "scale": "{} are on very different scales",
        "offset": "the values of {} lie far from zero",
        "correlation": "{} are correlated near the decision boundary",
    }[found.cause]
    if found.cause == "correlation" and len(found.columns) == 1:
        cause = "the rows near the decision boundary hardly differ in {}"
    cause = cause.format(listing(found.columns))
    text = f"Descent is slowed by a condition number of {found.number:.3g}, mostly from {found.cause}: {cause}."
    if not np.isclose(found.standardized, found.number, rtol=0.01):
        text += f" Standardising takes it to {found.standardized:.3g}."
    return text


def _ridge(land: Landscape) -> str:
    problem = land.problem
    if not problem.l2:
        if problem.objective.lacks_a_class:
            return ""
        return f"None. scikit-learn adds one, l2={SKLEARN_L2:g}, unless you pass C=np.inf, so its weights differ."
    text = f"l2={problem.l2:g} adds {ridge_term(problem)}."
    if problem.reduction == "mean":
        text += f" If your code adds {problem.l2:g} * w undivided, pass l2={problem.l2 * problem.divisor:.10g}."
    if intercept_index(problem) is not None and (problem.penalize_intercept or not problem.intercept):
        return f"{text} scikit-learn leaves the intercept out, so its weights differ."
    return f"{text} In scikit-learn this ridge is C={1 / problem.l2:.4g}."


def _steps(plan: DescentPlan) -> str:
    land, unit, reduction = plan.land, plan.step_unit, plan.land.problem.reduction
    text = f"For {plan.step_name}: " if plan.step_name else f"For the {GRADIENTS[reduction]} (reduction={reduction}): "
    text += f"below the safe step {land.safe_step * unit:.4g} the loss never rises"
    if plan.descent.momentum:
        text += " without momentum"
    if plan.batches:
        text += " but for the batches' noise"
    if land.final_curvature:
        effect = "the loss oscillates" if land.optimum is None else "a run cannot settle at the optimum"
        text += f"; above the critical step {land.critical_step(plan.descent) * unit:.4g} {effect}"
    return f"{text} (proved)."


def _stop(plan: DescentPlan) -> str:
    if plan.batches:
        budget = f"After {counted(plan.max_iter, 'update')}" if plan.max_iter else "Never"
        return f"{budget}. Each update takes {counted(plan.batches.size, 'row')}, {DRAWS[plan.batches.sampling]}."
    reading = "the mean loss changes by" if plan.descent.stop == "loss_change" else "the mean gradient's norm is"
    text = f"When {reading} at most {plan.descent.tol:g}"
    if plan.descent.stop_on_rise:
        text += ", or the loss rises"
    if plan.max_iter:
        text += f", or after {counted(plan.max_iter, 'update')}"
    if not plan.descent.tol:
        text += f". The advice assumes tol={STAND_IN_TOL:g}"
    return f"{text}."
