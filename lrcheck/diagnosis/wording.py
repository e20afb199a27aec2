"""An outcome in sentences, the verdict first."""

from lrcheck.diagnosis.outcome import Outcome
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.results import counted

PHRASES = {
    Verdict.CONVERGES: "converges",
    Verdict.DIVERGES: "diverges",
    Verdict.CYCLES: "cycles",
    Verdict.BLOWS_UP: "blows up",
    Verdict.NO_OPTIMUM: "has no optimum to reach",
    Verdict.UNDECIDED: "is undecided",
}


def story(outcome: Outcome, step: float) -> str:
    orbit, opening = outcome.orbit, f"Step {step:g} {PHRASES[outcome.verdict]}"
    if outcome.stop_verdict == StopVerdict.FALSE_ALARM and outcome.verdict == Verdict.CONVERGES:
        finish = (
            "never have met tol" if orbit.fired is None else f"have finished in about {counted(orbit.fired, 'update')}"
        )
        return (
            f"{opening}, but the run is stopped at a harmless first rise in the loss, at update "
            f"{outcome.iterations:,}: "
            f"a false alarm. {outcome.reason} Without the stop on a rise it would {finish} (observed)."
        )
    if outcome.verdict == Verdict.CONVERGES and orbit.rises:
        rises = (
            "one rise"
            if orbit.rises == 1
            else f"{'at least ' * (orbit.jumps > 0 and orbit.rises > 100)}{orbit.rises:,} rises"
        )
        opening += f" after {rises} in the loss"
    erratic = " That depends on rounding, so your run may differ." * outcome.erratic
    return f"{opening}. {outcome.reason} {_stopping(outcome)}{erratic}"


def _stopping(outcome: Outcome) -> str:
    orbit, count, where = outcome.orbit, outcome.iterations, ""
    if outcome.miss:
        error, distance = outcome.miss
        relative = f"{100 * error:.2g}%" if error < 0.995 else f"{100 * error:,.0f}%"
        near_zero = error > 0.01 and outcome.stop_verdict == StopVerdict.SOUND and not outcome.stopped_by_rise
        where = (
            f", {relative} ({distance:.2g} standard errors)"
            if error < 100 and not near_zero
            else f", {distance:.2g} standard errors"
        )
        where += " from the optimum"
    if count is None and orbit.fired is not None:
        needed = counted(orbit.fired, "update")
        return (
            f"The budget of {outcome.max_iter:,} is exhausted{where}; the stopping rule needs "
            f"about {needed} (observed)."
        )
    if count is None:
        never = "never fires" if orbit.period or orbit.escaped else f"has not fired in {counted(orbit.now, 'update')}"
        return f"The stopping rule {never}, so the run ends only when its budget does (observed)."
    if outcome.stopped_by_rise:
        right = {StopVerdict.SOUND: ", and rightly", None: ""}.get(outcome.stop_verdict, ": a false alarm")
        return f"The run is stopped at the first rise in the loss, at update {count:,}{right} (observed)."
    judgement = {
        StopVerdict.SOUND: ": a sound stop",
        StopVerdict.PREMATURE: ": a premature stop",
        StopVerdict.FALSE_CONVERGENCE: ": false convergence",
    }.get(outcome.stop_verdict or StopVerdict.BUDGET_EXHAUSTED, "")
    return (
        "The stopping rule fires after "
        f"{'about ' * (orbit.jumps > 0)}{counted(count, 'update')}{where}{judgement} (observed)."
    )


def textbook_warning(outcome: Outcome) -> str:
    failures = sorted(outcome.textbook_failures.items(), key=lambda failure: failure[1])
    when = " and ".join(f"{kind} at update {update:,}" for kind, update in failures)
    return f"A loss written with log(p) and log(1 - p) turns {when}, as p rounds to 0 or 1 (observed)." * bool(failures)
