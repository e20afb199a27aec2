"""An outcome in sentences. What matters most to the run's owner comes first."""

from collections.abc import Sequence

import numpy as np

from lrcheck.diagnosis.hovering import Hovering
from lrcheck.diagnosis.noise import Spread
from lrcheck.diagnosis.outcome import SOUND_ERROR, Halt, Outcome
from lrcheck.diagnosis.separable import is_too_large, standing
from lrcheck.diagnosis.verdicts import Grounds, StopVerdict, Verdict
from lrcheck.model.problem import Problem
from lrcheck.results import counted, listing

PHRASES = {
    Verdict.CONVERGES: "converges",
    Verdict.DIVERGES: "diverges",
    Verdict.CYCLES: "cycles",
    Verdict.HOVERS: "hovers",
    Verdict.BLOWS_UP: "blows up",
    Verdict.NO_OPTIMUM: "has no optimum to reach",
    Verdict.UNDECIDED: "is undecided",
}
GRADIENTS = {"sum": "summed gradient", "mean": "mean gradient"}
STABLE_LOSS = "A stable loss for one row, where p = sigmoid(z) and y is 0 or 1: np.logaddexp(0, z) - y * z"
WELL_BELOW = 0.5  # of the critical step
TINY_ERROR, HUGE_ERROR = 1e-5, 100  # beyond these, a percentage says nothing
LIKELY_ENOUGH = 0.01  # a chance worth a sentence
DRAWS = {"shuffle": "shuffled for each epoch", "replace": "drawn with replacement", "in_order": "in a fixed order"}


def story(outcome: Outcome) -> str:
    step, why = f"Step {outcome.plan.shown_step:g}", _why(outcome)
    opening = f"{step} {PHRASES[outcome.verdict]}"
    if outcome.verdict == Verdict.NO_OPTIMUM:
        sentences = [f"{opening}.", why, _stopping(outcome), *_on_separated_data(outcome)]
    elif isinstance(outcome, Hovering):
        if outcome.verdict == Verdict.HOVERS and outcome.arrival and not outcome.has_arrived:
            opening = f"{step} ends before it hovers"
        sentences = [f"{opening}.", why, *_hovering(outcome)]
    elif outcome.verdict != Verdict.CONVERGES:
        sentences = [f"{opening}.", why, _stopping(outcome)]
    elif outcome.stop_verdict is None and outcome.ending:
        sentences = [f"{opening}.", why, _stopping(outcome), _without("that", outcome)]
    elif outcome.stopped_by_rise:
        sentences = [
            f"{opening}, but the run is stopped at a harmless first rise in the loss, at update "
            f"{outcome.iterations:,}: a false alarm.",
            why,
            _without("the stop on a rise", outcome),
        ]
    elif outcome.iterations is None and outcome.miss and not outcome.miss.near:
        sentences = [
            f"{step} runs out of updates: after its budget of {outcome.last_update:,}, the weights are still"
            f"{where_it_ends(outcome)} (observed).",
            f"It converges, but needs longer. {why}",
            _without("the budget", outcome),
        ]
    elif outcome.miss and outcome.miss.far:
        sentences = [f"{step} is stopped long before it converges.", _stopping(outcome), why]
    else:
        sentences = [f"{opening}{_rises(outcome)}.", why, _stopping(outcome)]
    if outcome.sensitive and not (outcome.stopped_by_rise or outcome.ending) and outcome.last_update is not None:
        sentences.append("Even rounding can change where this run ends, so yours may differ.")
    return " ".join(filter(None, sentences))


def legend(outcome: Outcome) -> str:
    ending = PHRASES[outcome.verdict]
    if outcome.verdict == Verdict.CONVERGES and outcome.miss and outcome.miss.far:
        ending = f"ends {percent(outcome.miss.error)} from the optimum"
    return f"step {outcome.plan.shown_step:g} {ending}"


def percent(share: float) -> str:
    return f"{two_digits(100 * share)}%" if share >= TINY_ERROR else f"<{100 * TINY_ERROR:g}%"


def ridge_term(problem: Problem) -> str:
    """The ridge as it goes into the user's own gradient."""
    term = f"{problem.l2:g} * w"
    if problem.reduction == "mean":
        term += f" / {problem.divisor:.10g}"
    term += f" to the {GRADIENTS[problem.reduction]}"
    if problem.intercept:
        term += ", the intercept included" if problem.penalize_intercept else ", for each weight but the intercept"
    return term


def undivided_ridge_warning(outcome: Outcome) -> str:
    """For a reader whose code adds l2 * w to a mean gradient, which is a far stronger ridge."""
    plan, problem = outcome.plan, outcome.plan.land.problem
    if outcome.verdict == Verdict.BLOWS_UP or problem.reduction != "mean":
        return ""
    if plan.shown_step < plan.land.exploding_step(plan.descent):
        return ""
    return f"If your code adds {problem.l2:g} * w to the mean gradient undivided, this step blows up."


def textbook_warning(outcome: Outcome) -> str:
    failures = sorted(outcome.textbook_failures.items(), key=lambda failure: failure[1])
    if not failures:
        return ""
    when = " and ".join(f"{kind} at update {update:,}" for kind, update in failures)
    return _textbook_warning(when)


def textbook_warning_for_many(outcomes: Sequence[Outcome]) -> str:
    steps = [f"{outcome.plan.shown_step:g}" for outcome in outcomes if outcome.textbook_failures]
    return _textbook_warning(f"infinite or NaN with step {listing(steps)}") if steps else ""


def _textbook_warning(when: str) -> str:
    return f"A loss written with log(p) and log(1 - p) turns {when}, as p rounds to 0 or 1 (observed)."


def _why(outcome: Outcome) -> str:
    orbit = outcome.orbit
    land, descent, unit = orbit.land, orbit.descent, outcome.plan.step_unit
    critical = f"the critical step {land.critical_step(descent) * unit:.4g}"
    below = f"The step is {'well below' if land.slack(descent) > WELL_BELOW else 'below'} {critical}"
    attracts = f"{below}, so a run that comes near the optimum settles there (proved)"
    match outcome.grounds:
        case Grounds.RIDGE_ON_EVERY_WEIGHT | Grounds.RIDGE_OVERSHOOTS:
            return (
                f"From step {land.exploding_step(descent) * unit:.4g} up, the ridge alone overshoots at every "
                f"update, so the weights grow without bound ({'proved' if outcome.proved else 'observed'})."
            )
        case Grounds.SEPARATED:
            growth = (
                "The data are separated: some or all rows can be predicted perfectly, so the weights grow for ever "
                "at any step (proved)."
            )
            if land.repels(descent):
                growth += f" The step is also above {critical} of the other rows, so the loss oscillates."
            return growth
        case Grounds.OPTIMUM_UNKNOWN:
            return "No optimum could be found or ruled out."
        case Grounds.SYMMETRY:
            return (
                "The step is too large for some directions, but symmetry keeps this start out of them (observed). "
                "Any nudge, even from rounding, makes the run diverge."
            )
        case Grounds.REPELLED:
            return (
                f"The step is above {critical}, so the updates overshoot the optimum and cannot settle there "
                f"(proved). The weights stay bounded and {_motion(outcome)} (observed)."
            )
        case Grounds.SAFE_STEP:
            return f"The step is below the safe step {land.safe_step * unit:.4g}, so the loss never rises (proved)."
        case Grounds.ALWAYS_NEARER:
            return f"{below}, and every update brings the weights nearer to the optimum (proved)."
        case Grounds.TRAPPED:
            return f"{below}, and the run enters a region from which it must converge (proved)."
        case Grounds.ARRIVED:
            return f"{attracts}, and this one does if nothing stops it (observed)."
        case Grounds.CYCLE:
            return (
                f"{attracts}, but this one is caught in a cycle that repeats every {orbit.period} updates (observed)."
            )
        case Grounds.UNFINISHED:
            return f"{attracts}, but this one had not done so in the {_followed(outcome)} (observed)."
        case Grounds.ROUNDING:
            return "The run wanders so wildly that rounding decides whether it finds the optimum (observed)."
        case Grounds.NOISE:
            return "Each batch pulls its own way, so at a constant step the run never settles at the optimum."
        case Grounds.REPELLED_ON_AVERAGE:
            return f"The step is above {critical}, so it would overshoot the optimum even without the batches' noise."


def _hovering(run: Hovering) -> list[str]:
    if run.level is None or run.settled is None:
        return []
    level = f"{'' if run.settled.is_exact else 'very roughly '}{_band(run.level)}"
    sentences = [f"At the ends of epochs its mean loss stays {level} (observed)."]
    if run.is_above_its_start:
        sentences.append("That is worse than its start, so the step is far too large for such batches.")
    elif run.arrival:
        epochs = counted(roughly(max(run.arrival / run.ensemble.epoch, 1)), "epoch")
        sentences.append(f"It gets there after about {counted(roughly(run.arrival), 'update')} ({epochs}).")
    elif run.verdict == Verdict.HOVERS:
        sentences.append(f"It had not got there in the {_followed(run)}.")
    if run.last_update:
        too_soon = " sooner than that," if run.arrival and not run.has_arrived else ""
        ending = f"The run {'was cut short' if run.stop_verdict is None else 'ends'}{too_soon} after "
        ending += counted(run.last_update, "update")
        if run.ending and run.excess_loss is not None:
            ending += f", {two_digits(run.excess_loss)} above, and its weights are{where_it_ends(run)}"
        elif run.end and np.isfinite(run.end.median):
            ending += f", {_band(run.end)}"
        if run.stop_verdict == StopVerdict.FALSE_CONVERGENCE:
            ending += ": false convergence"
        sentences.append(f"{ending}.")
    return sentences


def _band(excess: Spread) -> str:
    text = f"{two_digits(excess.median)} above the optimum's"
    if two_digits(excess.low) == two_digits(excess.high):
        return text
    return f"{text} ({two_digits(excess.low)} to {two_digits(excess.high)} four times in five)"


def batch_loss_warning(run: Outcome, whose: str = "If your curve shows the loss of each batch, it") -> str:
    if not isinstance(run, Hovering) or run.level is None:
        return ""
    if not run.batch_loss_swing > run.level.high - run.level.low:  # some 2.5 deviations of the loss on all the rows
        return ""
    return (
        f"{whose} swings by about {two_digits(run.batch_loss_swing)} a row, and would at any step, because the rows "
        "differ. Plot the loss on all the rows to see what the weights do."
    )


def _on_separated_data(outcome: Outcome) -> list[str]:
    if outcome.weights is None:
        return [] if outcome.last_update else ["Give max_iter to see how far a budget gets, and if the step suits it."]
    plan, land = outcome.plan, outcome.plan.land
    start, end = standing(land, plan.start), standing(land, outcome.weights)
    progress = f"the mean loss goes from {start.loss:.3g} to {end.loss:.3g}"
    if land.best_loss:
        progress += f" (its limit is {land.best_loss / land.objective.total_weight:.3g})"
    rows = counted(int(np.count_nonzero(land.objective.row_weights)), "row")
    if is_too_large(outcome):
        times = two_digits(plan.descent.step / land.safe_step)
        return [
            f"The step is also too large, at {times} times the safe one: the run is still overshooting when it ends, "
            f"and {progress}.",
            f"It gets {end.wrong:,} of {rows} wrong, and its predictions depend on the update at which it stops.",
        ]
    blame = "" if outcome.stopped_by_rise else "The step is not too large: "
    labels = f"It still gets {end.wrong:,} of {rows} wrong" if end.wrong else f"It gets all {rows} right"
    return [
        f"{blame}{progress}." if blame else f"By then {progress}.",
        f"{labels}, and gives {end.confident:,} a probability of 0.99 or more. More updates push the separable rows' "
        "probabilities on towards 0 and 1, so those and the size of the weights show how long it ran, not how sure "
        "to be.",
    ]


def _motion(outcome: Outcome) -> str:
    if outcome.orbit.period:
        return f"oscillate with period {outcome.orbit.period}"
    return "wander chaotically" if outcome.chaotic else f"show no fixed period in the {_followed(outcome)}"


def _followed(outcome: Outcome) -> str:
    return f"{counted(outcome.orbit.now, 'update')} that were followed"


def _rises(outcome: Outcome) -> str:
    if not outcome.rises:
        return ""
    count = "one rise" if outcome.rises == 1 else f"{_about(outcome)}{outcome.rises:,} rises"
    return f" after {count} in the loss"


def _about(outcome: Outcome) -> str:
    """A count is exact only if no jump came before the run's end."""
    exact = outcome.last_update is not None and outcome.last_update <= outcome.orbit.track.exact_until
    return "" if exact or outcome.ending else "about "


def where_it_ends(outcome: Outcome) -> str:
    if outcome.miss is None:
        return ""
    error, distance = outcome.miss
    if error < TINY_ERROR:
        return " at the optimum"
    errors = f"{two_digits(distance)} standard errors"
    # A share of an optimum that is almost zero would look large when it is not.
    if error >= HUGE_ERROR or (outcome.miss.near and error > SOUND_ERROR):
        return f" {errors} from the optimum"
    return f" {percent(error)} ({errors}) from the optimum"


def _without(limit: str, outcome: Outcome) -> str:
    whole = outcome.left_to_its_tolerance()
    if not outcome.plan.descent.tol and (needed := whole.updates_to_come_near):
        rounded = counted(roughly(needed), "update")
        return f"Without {limit} it would come within {SOUND_ERROR:.0%} in about {rounded} (observed)."
    if whole.iterations is None:
        return f"Without {limit} it would still be running after the {_followed(outcome)} (observed)."
    count = counted(whole.iterations, "update")
    if whole.miss and whole.miss.far:
        return f"Without {limit} it would have stopped after about {count}, still{where_it_ends(whole)} (observed)."
    return f"Without {limit} it would have finished in about {count} (observed)."


def _stopping(outcome: Outcome) -> str:
    count, where = outcome.iterations, where_it_ends(outcome)
    if count is None:
        return _not_stopping(outcome)
    if outcome.stopped_by_rise:
        judgement = {StopVerdict.SOUND: ", and rightly", StopVerdict.FALSE_ALARM: ": a false alarm", None: ""}
        stop = f"The run is stopped at the first rise in the loss, at update {count:,}"
        return f"{stop}{judgement[outcome.stop_verdict]} (observed)."
    judgement = {
        StopVerdict.SOUND: ": a sound stop",
        StopVerdict.PREMATURE: ": a premature stop",
        StopVerdict.FALSE_CONVERGENCE: ": false convergence",
        None: "",
    }
    stop = f"The stopping rule ends the run after {_about(outcome)}{counted(count, 'update')}"
    if where:
        stop += f",{where}"
    return f"{stop}{judgement[outcome.stop_verdict]} (observed)."


def _not_stopping(outcome: Outcome) -> str:
    budget, wait = outcome.plan.max_iter, outcome.chance_wait
    if outcome.ending and outcome.ending.halt == Halt.CUT_SHORT:
        where = where_it_ends(outcome)
        return f"The run was cut short after {counted(outcome.ending.updates, 'update')}{where and f',{where}'}."
    if outcome.stop_verdict is None:
        ending = f"The stopping rule did not end the run in the {_followed(outcome)}, but may do so later (observed)."
    elif budget is None:
        cause = "The stopping rule is never met" if outcome.never_fires else "The gradient stays far above tol"
        ending = f"{cause}, so only a limit on the updates ends the run (observed)."
    else:
        ending = f"The run uses its whole budget of {counted(budget, 'update')}"
        if outcome.miss:
            ending += f", and ends{where_it_ends(outcome)}"
        ending += " (observed)."
    if wait is not None and (budget is None or budget > LIKELY_ENOUGH * wait):
        odds = counted(int(float(f"{max(wait, 1):.1g}")), "update")
        ending += (
            f" Two losses in a row agree to tol by chance, very roughly once in {odds}, so your run may stop at "
            "any time: that would be false convergence."
        )
    return ending


def roughly(count: float) -> int:
    return round(float(f"{count:.2g}"))


def two_digits(number: float) -> str:
    return f"{number:,.0f}" if 10 <= number < 1e6 else f"{number:.2g}"
