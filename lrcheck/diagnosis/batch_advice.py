"""What to change in descent on mini-batches. Each remedy is simulated."""

from __future__ import annotations

from dataclasses import replace

from lrcheck.diagnosis.advice import Advice, remedies_for_the_data, steadier
from lrcheck.diagnosis.hovering import Hovering, predict_run
from lrcheck.diagnosis.noise import Ensemble
from lrcheck.diagnosis.orbit import Batches, DescentPlan
from lrcheck.diagnosis.separable import is_too_large
from lrcheck.diagnosis.verdicts import Verdict
from lrcheck.diagnosis.wording import roughly, two_digits
from lrcheck.results import counted

EFFORT = 0.2
FACTOR = 4  # by which a step or a batch is changed
FEWEST_EPOCHS = 10  # of decay or averaging


def advise_on_batches(run: Hovering) -> tuple[Advice, ...]:
    plan = replace(run.plan, effort=EFFORT, task="Trying remedies")
    if plan.land.optimum is None:
        pieces = list(steadier(run)) if is_too_large(run) else []
    elif run.verdict != Verdict.HOVERS:
        safe = float(f"{plan.land.safe_step * plan.step_unit / FACTOR:.1g}")
        pieces = [_change("step", "Use {}", plan.with_step(safe))]
    elif run.has_arrived:
        pieces = _against_noise(run, plan)
    else:
        pieces = _against_slowness(run, plan)
    return (*pieces, *remedies_for_the_data(plan))


def _against_noise(run: Hovering, plan: DescentPlan) -> list[Advice]:
    assert run.settled and run.arrival
    ensemble = Ensemble(plan)
    pieces = [_change("step", "Go down to {}", plan.with_step(float(f"{plan.shown_step / FACTOR:.2g}")))]
    if (size := FACTOR * ensemble.size) < plan.land.objective.rows:
        # Under a sum the step has to shrink as the batch grows, for the run to keep its pace.
        larger = replace(plan, batches=Batches(size, ensemble.sampling))
        pieces.append(_change("batch_size", f"Use batches of {size:,} rows with {{}}", larger))
    count = min(max(run.arrival, FEWEST_EPOCHS * ensemble.epoch), ensemble.budget)
    count -= count % ensemble.epoch if count > ensemble.epoch else 0
    more = f"over {counted(count, 'more update')}"
    endings = {
        "decay": (f"Lower the step evenly to zero {more}", ensemble.decayed(run.settled.weights, count)),
        "average": (f"Average the weights {more}", ensemble.averaged(run.settled.weights, count)),
    }
    for change, (remedy, end) in endings.items():
        if run.level and end.median < run.level.median:
            pieces.append(Advice(change, f"{remedy}: it ends {two_digits(end.median)} above.", None, count))
    return pieces


def _against_slowness(run: Hovering, plan: DescentPlan) -> list[Advice]:
    pieces = []
    if run.arrival:
        message = f"Allow about {counted(roughly(run.arrival), 'update')}, which it needs to reach its level."
        pieces.append(Advice("budget", message, None, run.arrival))
    best, step = run, plan.shown_step
    while (step := float(f"{step * FACTOR:.2g}")) < plan.land.critical_step(plan.descent) * plan.step_unit:
        other = predict_run(plan.with_step(step))
        assert isinstance(other, Hovering)
        if not (other.end and best.end and other.end.median < best.end.median):
            break
        best = other
    if best is not run and best.end:
        step = float(f"{best.plan.shown_step:.14g}")
        message = f"Go up to {plan.spelled(step)}: as many updates end {two_digits(best.end.median)} above."
        pieces.insert(0, Advice("step", message, step, plan.max_iter))
    return pieces


def _change(change: str, remedy: str, plan: DescentPlan) -> Advice:
    run, step = predict_run(plan), float(f"{plan.shown_step:.14g}")
    assert isinstance(run, Hovering) and run.level
    when = f", after about {counted(roughly(run.arrival), 'update')}" if run.arrival else ""
    message = f"{remedy.format(plan.spelled(step))}: it hovers {two_digits(run.level.median)} above{when}."
    return Advice(change, message, step, run.arrival)
