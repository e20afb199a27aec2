"""Watched runs in words: what is wrong first, then what was seen, how it ends and what to change."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from lrcheck.checks.training import METHODS
from lrcheck.diagnosis import summary, wording
from lrcheck.diagnosis.advice import STAND_IN_TOL
from lrcheck.diagnosis.hovering import Hovering
from lrcheck.diagnosis.outcome import Halt
from lrcheck.diagnosis.separable import is_too_large, standing
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.diagnosis.wording import DRAWS, GRADIENTS, HUGE_ERROR, percent, two_digits
from lrcheck.results import counted, listing, paragraph, table
from lrcheck.runs.batches import batch_loss_place
from lrcheck.runs.judging import Judged
from lrcheck.runs.observed import Observed
from lrcheck.runs.tolerance import tighter_tolerance
from lrcheck.usercode.source import Place

MOST_GROUPS = 3  # that get advice, of the runs that share their data and their penalty
MOST_ROWS = 40
_METHODS = METHODS | {"descent": "descent", "newton": "Newton's method"}
_CONVERGING = {
    StopVerdict.FALSE_ALARM: "stopped at a harmless rise",
    StopVerdict.PREMATURE: "stopped short",
    StopVerdict.BUDGET_EXHAUSTED: "ran out of updates",
    None: "cut short",
}


def describe(runs: Sequence[Judged]) -> str:
    numbers = {run: number for number, run in enumerate(runs, 1)}
    findings = {(each.code, each.place): str(each) for run in runs for each in run.findings}
    kinds = _grouped(runs, lambda run: (run.seen.reading.place, run.seen.method))
    parts = [*findings.values(), "\n".join(_saw(kind, numbers) for kind in kinds[: 2 * MOST_GROUPS])]
    groups = [group for group in _grouped(runs, lambda run: id(run.land)) if not all(run.findings for run in group)]
    if len(runs) == 1:
        run = runs[0]
        parts.append(paragraph(" ".join(filter(None, [story(run), *_asides(run)]))))
        if run.outcome and run.outcome.textbook_failures and run.seen.reading.record.names & {"log"}:
            parts[-1] += f"\n{wording.STABLE_LOSS}"
        if run.land:
            parts.append(summary.weights_table(run.land, run.seen.start, [("your run", run.weights)]))
        parts += map(_sections, groups)
    else:
        parts.append(_table(runs))
        if len(groups) <= MOST_GROUPS:
            parts += [part for group in groups for part in (_stories(group, numbers), _sections(group))]
        else:
            scope = f"{_named(groups[0], numbers)} (the JSON has advice for every run):"
            parts += [_stories(runs, numbers), f"{scope}\n{_sections(groups[0])}"]
    return "\n\n".join(filter(None, parts))


def story(run: Judged) -> str:
    if run.outcome:
        return wording.story(run.outcome)
    ended = f"after {counted(run.seen.ending.updates, 'update')}"
    if run.land is None:
        return "It has too many weights for a diagnosis."
    if run.weights is None:
        return "" if run.seen.ending.weights is None else f"Its weights are not finite {ended}."
    excess = two_digits(run.excess_loss or 0.0)
    if run.findings:
        return f"With its wrong updates, the mean loss ends {excess} above the least that is possible."
    method = _METHODS["newton"] if run.seen.method == "newton" else "The run"
    if run.verdict == Verdict.CONVERGES:
        return f"{method} is right: it reaches the optimum {ended} (observed)."
    if run.verdict == Verdict.NO_OPTIMUM:
        end = standing(run.land, run.weights)
        text = (
            f"The data are separated, so there is no optimum to reach (proved). {ended.capitalize()} the mean loss is "
        )
        text += f"{end.loss:.3g}, with {counted(end.wrong, 'row')} wrong."
    else:
        far = f" Its weights are {percent(run.miss.error)} from there." if run.miss else ""
        text = f"{method} ends {ended} with a mean loss {excess} above the optimum's (observed).{far}"
    if run.seen.method is None:
        text += " If it has a penalty, that moves its optimum."
    return f"{text} lrcheck predicts nothing for this run, which is not plain descent at a constant step."


def how_it_ends(run: Judged) -> str:
    if run.findings:
        return "wrong updates"
    if run.verdict == Verdict.CONVERGES:
        return "at the optimum" if run.miss and run.miss.near else _CONVERGING.get(run.stop_verdict, "converges")
    if run.verdict == Verdict.NO_OPTIMUM:
        return "no optimum, and overshoots" if run.outcome and is_too_large(run.outcome) else "no optimum"
    if isinstance(run.outcome, Hovering) and run.verdict == Verdict.HOVERS:
        if run.outcome.is_above_its_start:
            return "hovers above its start"
        return "hovers" if run.outcome.has_arrived else "ends before it hovers"
    if run.outcome:
        return wording.PHRASES[run.outcome.verdict]
    return "not finite" if run.weights is None and run.seen.ending.weights is not None else "away from the optimum"


def step_text(seen: Observed) -> str:
    if seen.step_on_sum is None:
        return "Newton" if seen.method == "newton" else "-"
    variable = seen.reading.step_variable
    return f"{variable.value if variable else seen.step_on_sum:g}{', varies' if seen.step_varies else ''}"


def _grouped(runs: Sequence[Judged], key: Callable[[Judged], Hashable]) -> list[list[Judged]]:
    groups: dict[Hashable, list[Judged]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _named(runs: Sequence[Judged], numbers: dict[Judged, int]) -> str:
    own = [numbers[run] for run in runs]
    if len(own) > 2 and own == list(range(own[0], own[-1] + 1)):
        return f"Runs {own[0]} to {own[-1]}"
    return f"Runs {listing(own)}" if len(own) > 1 else f"Run {own[0]}"


def _saw(runs: Sequence[Judged], numbers: dict[Judged, int]) -> str:
    seen, place = runs[0].seen, runs[0].seen.reading.place
    text = f"{_rule(seen)} on {_data(seen)}.{_step(seen, alone=len(numbers) == 1)}"
    if len(numbers) == 1:
        text += f" {_ending(seen)}"
    if others := [run for run in runs if (_rule(run.seen), _data(run.seen)) != (_rule(seen), _data(seen))]:
        text = f"{_named(runs[:1], numbers)}: {text} {_named(others, numbers)}: see the table for what differs."
    which = f"{_named(runs, numbers)}, at " if len(numbers) > 1 else ""
    where = f"Saw:    {which}{place}:"
    where += f" {place.source}" if len(where + place.source) < summary.TABLE_WIDTH else f"\n            {place.source}"
    return f"{where}\n{paragraph(text[0].upper() + text[1:], ' ')}"


def _rule(seen: Observed) -> str:
    name = (
        "wrong updates" if seen.reading.fault else _METHODS.get(seen.method or "", "a rule that lrcheck does not know")
    )
    if seen.momentum:
        name += f"{'' if seen.method == 'nesterov' else ' with momentum'} {seen.momentum:g}"
    if seen.batches is None:
        return f"full-batch {name}" if seen.method in ("descent", "nesterov") and not seen.reading.fault else name
    size, sampling = seen.batches
    return f"{name}, {'one row' if size == 1 else f'{size:,} rows'} at a time, {DRAWS[sampling]},"


def _data(seen: Observed) -> str:
    (rows, columns), given = seen.design.X.shape, len(seen.reading.trajectory.design.y)
    traits = ["an intercept" if seen.problem.intercept else "no intercept"]
    if seen.l2:
        traits.append(f"a ridge of l2={seen.l2:g} on the summed loss")
    if seen.l1:
        traits.append(f"an L1 penalty of {seen.l1:g} on the summed loss")
    if seen.class_ratio != 1:
        traits.append(f"weight {seen.class_ratio:g} on class 1")
    if seen.method and not (seen.l1 or seen.l2):
        traits.append("no penalty")
    start = "a start other than zero" if seen.start.any() else "zero"
    used = counted(rows, "row") if rows == given else f"the first {rows:,} of {given:,} rows"
    return f"{used} and {counted(columns, 'column')}, with {listing(traits)}, from {start}"


def _step(seen: Observed, alone: bool) -> str:
    variable = seen.reading.step_variable
    if seen.step_on_sum is None:
        return ""
    value = f"{variable.value if variable else seen.step_on_sum:g}"
    step = variable.name if variable and variable.name else "" if not alone else value
    if alone and variable and variable.name:
        step += f" = {value}"
    text = f" The step{step and f', {step},'} multiplies the {GRADIENTS[seen.reduction]}"
    if seen.method not in ("descent", "nesterov", "coordinate", "proximal"):
        text = f" The step is {step}" if step else " The step is in the table"
    elif variable and not variable.reduction:
        text += f" times {abs(seen.step_on_sum) / variable.value:.4g}"
    return f"{text}{' at first, and then changes' if seen.step_varies else ''}."


def _ending(seen: Observed) -> str:
    updates = counted(seen.ending.updates, "update")
    if seen.ending.halt == Halt.OWN_RULE and seen.left_at:
        return f"It stopped itself after {updates}, at {_line(seen.left_at)}."
    return f"It {'made all of its' if seen.ending.halt == Halt.BUDGET else 'was cut short after'} {updates}."


def _line(place: Place) -> str:
    return f"line {place.line}{'' if place.cell is None else f' of cell {place.cell}'}"


def _asides(run: Judged) -> list[str]:
    if run.outcome is None:
        return []
    asides = [wording.textbook_warning(run.outcome)] if "log" in run.seen.reading.record.names else []
    if run.seen.batches and (place := batch_loss_place(run.seen.reading.trajectory)):
        asides.append(wording.batch_loss_warning(run.outcome, f"The loss at {_line(place)} is one batch's alone. It"))
    return asides


def _table(runs: Sequence[Judged]) -> str:
    names = {
        variable.name for run in runs if (variable := run.seen.reading.step_variable) and run.seen.method != "newton"
    }
    step = (names.pop() if len(names) == 1 else "") or "step"
    settings = {
        "rows": [f"{len(run.seen.design.y):,}" for run in runs],
        "columns": [f"{run.seen.design.X.shape[1]:,}" for run in runs],
        "batch": [f"{run.seen.batches.size:,}" if run.seen.batches else "all" for run in runs],
        "l2": ["-" if run.seen.l2 is None else f"{run.seen.l2:.3g}" for run in runs],
        "momentum": [f"{run.seen.momentum:g}" for run in runs],
    }
    columns = {
        "run": [str(number + 1) for number in range(len(runs))],
        step: [step_text(run.seen) for run in runs],
        **{name: cells for name, cells in settings.items() if len(set(cells)) > 1},
        "how it ends": [how_it_ends(run) for run in runs],
        "updates": [f"{run.seen.ending.updates:,}" for run in runs],
        "from the optimum": [
            percent(run.miss.error) if run.miss and run.miss.error < HUGE_ERROR else "-" for run in runs
        ],
        "excess loss": ["-" if run.excess_loss is None else two_digits(run.excess_loss) for run in runs],
    }
    rows = [list(columns), *map(list, zip(*columns.values()))][: MOST_ROWS + 1]
    more = f"\n({counted(len(runs) - MOST_ROWS, 'more run')}: see the JSON.)" if len(runs) > MOST_ROWS else ""
    return table(rows, left=len(columns) - 3) + more


def _stories(runs: Sequence[Judged], numbers: dict[Judged, int]) -> str:
    """One for each way of ending."""
    stories = []
    for alike in _grouped([run for run in runs if not run.findings], lambda run: (how_it_ends(run), not run.outcome)):
        first, errors = alike[0], [run.miss.error for run in alike if run.miss and not run.miss.near]
        text = f"{_named([first], numbers)}: {' '.join(filter(None, [story(first), *_asides(first)]))}"
        if len(alike) > 1 and len(errors) == len(alike) and first.verdict == Verdict.CONVERGES:
            limit = "their stopping rule" if first.stop_verdict != StopVerdict.BUDGET_EXHAUSTED else "their budget"
            limit = {StopVerdict.FALSE_ALARM: "a harmless rise", None: "an interruption"}.get(first.stop_verdict, limit)
            text = f"{_named(alike, numbers)}: They converge, but {limit} ends them {percent(min(errors))} to "
            text += f"{percent(max(errors))} short of the optimum (observed)."
        elif len(alike) > 1:
            text += f" {_named(alike[1:], numbers)}: alike, with the figures of the table."
        stories.append(paragraph(text))
    return "\n".join(stories)


def _sections(runs: Sequence[Judged]) -> str:
    """For runs on one problem. The advice is for the set-up of the first that has any."""
    advised = next((run for run in runs if run.setting), None)
    with np.errstate(all="ignore"):
        if advised is None or advised.setting is None:
            return paragraph(summary.on_the_data(runs[0].land), "Data:") if runs[0].land else ""
        # A ridge changes the fit, which is no remedy where an optimum is there to be reached.
        needless = {"ridge"} if advised.setting.plan.land.condition_number else set()
        needless |= {"newton" for run in runs if run.seen.method == "newton"}
        messages = [piece.message for piece in advised.setting.advice if piece.change not in needless]
        if messages and advised.setting.plan.land.optimum is not None and not advised.seen.batches:
            messages[0] += f" (Counts are until the mean loss changes by {STAND_IN_TOL:g}.)"
        short = [run for run in runs if run.stop_verdict == StopVerdict.PREMATURE and not run.seen.batches]
        messages += filter(None, (tighter_tolerance(run.seen, run.outcome) for run in short[:1] if run.outcome))
        if any(run.stop_verdict == StopVerdict.FALSE_ALARM for run in runs):
            place = next(run.seen.left_at for run in runs if run.stop_verdict == StopVerdict.FALSE_ALARM)
            messages.insert(0, f"Do not stop on a rise in the loss{f', as {_line(place)} does' if place else ''}.")
        return "\n".join(
            [*summary.sections(advised.setting.plan, ("Data:", "Steps:")), *summary.advice_lines(messages)]
        )
