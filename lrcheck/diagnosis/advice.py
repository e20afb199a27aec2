"""What to change. Every count is predicted afresh for the changed set-up."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lrcheck.datasets import standardized
from lrcheck.diagnosis.landscape import Landscape, survey
from lrcheck.diagnosis.outcome import Outcome, predict
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.objective import Array
from lrcheck.results import counted
from lrcheck.solvers.descent import Descent
from lrcheck.solvers.optimum import one_class
from lrcheck.solvers.run import Status

RIDGE = 1.0  # scikit-learn's default strength


@dataclass(frozen=True)
class Advice:
    change: str  # "step", "standardize", "ridge" or "newton"
    message: str
    step: float | None
    iterations: int | None


def best_run(land: Landscape, descent: Descent, start: Array) -> Outcome | None:
    """Of some steps below the critical one, the quickest that stops about as near as any other does.

    The count is not monotone in the step, so this tries several. Each is rounded as it will be printed.
    """
    if land.optimum is None or not land.final_curvature:
        return None
    critical = descent.stable_below / land.final_curvature
    balanced = critical * min(1 / (1 + 1 / land.conditioning.number) if land.conditioning else 1, 0.98)
    large = land.objective.X.size > 1e6
    shares = [*np.linspace(1, 0.5, 11), *[0.3, 0.15, 0.07] * bool(descent.momentum)]
    if large:  # if it is ill-conditioned too, a longer step saves little and is slow to follow
        shares = [0.9] if land.conditioning and land.conditioning.number <= 1e4 else []
    fallbacks = [0.95 * descent.stable_below / land.most_curvature, 0.3 / land.most_curvature]
    divisor, runs = land.problem.divisor, list[Outcome]()
    for step in [*(share * balanced for share in shares), *fallbacks]:
        if runs and step in fallbacks[int(not large) :]:
            break
        rule = replace(descent, step=float(f"{step * divisor:.3g}") / divisor, stop_on_rise=False)
        run = predict(land, rule, start, effort=0.3 if large else 0.03)
        if run.verdict == Verdict.CONVERGES and run.orbit.slack > 0 and run.miss and not run.erratic:
            runs.append(run)
    errors = [0.0 if run.stop_verdict == StopVerdict.SOUND or not run.miss else run.miss[0] for run in runs]
    near = [run for run, error in zip(runs, errors) if error <= max(1.5 * min(errors), 0.02)]
    return min(near, key=lambda run: run.iterations or 0, default=None)


def advise(land: Landscape, descent: Descent, best: Outcome | None) -> tuple[Advice, ...]:
    problem, objective, advice = land.problem, land.problem.objective, []
    futile = bool(best and best.miss and best.stop_verdict == StopVerdict.PREMATURE and best.miss[0] > 0.2)
    if best:
        rise = " Do not stop on a rise." * (descent.stop_on_rise and best.orbit.first_rise is not None)
        advice.append(
            _piece("step", "No step works well as the columns are. The best is" if futile else "Use", best, rise)
        )
    slow = best is None or best.stop_verdict != StopVerdict.SOUND or (best.iterations or 0) > 100

    def attempt(changed: Landscape) -> Outcome | None:
        return best_run(changed, descent, np.zeros(objective.size))

    def helps(run: Outcome) -> bool:
        if best is None or not best.miss or not run.miss:
            return True
        return 1.5 * (run.iterations or 0) < (best.iterations or 0) or run.miss[0] < min(
            best.miss[0] - 0.02, best.miss[0] / 2
        )

    if slow and land.optimum is not None:
        X = standardized(objective.X, centre=problem.intercept)
        if (run := attempt(survey(replace(problem, objective=replace(objective, X=X))))) and helps(run):
            verb = "Standardise the columns" if problem.intercept else "Scale the columns to a root mean square of 1"
            advice.append(
                _piece("standardize", f"{verb} and use", run, " The ridge then acts on new units." * bool(problem.l2))
            )
    unique = land.best.status == Status.CONVERGED
    if not problem.l2 and (not unique or (slow and objective.X.size <= 1e6)) and not one_class(objective):
        ridge = np.r_[[0.0] * problem.intercept, np.full(len(problem.features), RIDGE)]
        run = attempt(
            survey(replace(problem, l2=RIDGE, penalize_intercept=False, objective=replace(objective, ridge=ridge)))
        )
        if run and (not unique or helps(run)):
            effect = " It shrinks the weights." if unique else " It makes the optimum finite and unique."
            advice.append(_piece("ridge", f"Add a ridge, l2={RIDGE:g}, and use", run, effect))
    if unique:
        count = land.best.run.iterations
        advice.append(
            Advice("newton", f"Newton's method needs {counted(count, 'iteration')} and no step size.", None, count)
        )
    return tuple(sorted(advice, key=lambda piece: futile and piece.change == "step"))


def _piece(change: str, opening: str, run: Outcome, closing: str) -> Advice:
    step = float(f"{run.descent.step * run.land.problem.divisor:.3g}")
    short = f", but stops {run.miss[0]:.1%} short" if run.miss and run.stop_verdict == StopVerdict.PREMATURE else ""
    message = f"{opening} step {step:g}: {counted(run.iterations or 0, 'update')}{short}.{closing}"
    return Advice(change, message, step, run.iterations)
