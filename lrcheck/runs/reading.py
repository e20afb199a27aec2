"""Read a loop's first passes: the data as it sees them, its weights, and its rule or its fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from lrcheck.checks.causes import intercepts, right_formula, wrong_formula
from lrcheck.checks.causes.formulas import FORMULAS, gradient_of
from lrcheck.checks.causes.update_lines import located, update_place
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.watches import likely
from lrcheck.model.arrays import Array
from lrcheck.runs import terms
from lrcheck.runs.batches import batchings, rows_seen, vary
from lrcheck.runs.candidates import candidates, first_passes, is_computed_from
from lrcheck.runs.fitting import rule_for
from lrcheck.runs.record import SMALL_CELLS, WRITES_IN_A_PASS, Record
from lrcheck.runs.views import Views, viewed, viewed_passes, views_for
from lrcheck.usercode import bytecode, rules
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import names_a_sigmoid
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.samples import FEWEST_ROWS
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory, changing_variables, follow
from lrcheck.usercode.watching import Pass, Snapshot

FEWEST_UPDATES = 3  # of a run whose rule is not known


@dataclass(frozen=True, eq=False)
class Reading:
    record: Record
    trajectory: Trajectory  # that of the rule, if there is one
    rule: Rule | None  # under a fault, that of the formula which the loop does follow
    fault: Cause | None
    views: Views

    def weights_in(self, snapshot: Snapshot) -> Array | None:
        """The intercept first."""
        w = self.trajectory.weights.read(viewed(snapshot, self.views))
        return w if w is not None and w.shape == self.trajectory.before[0].shape else None

    def updates_in(self, passes: list[Pass]) -> Trajectory | None:
        """Other passes of the same loop."""
        known = self.trajectory
        return follow(known.loop, known.design, known.weights, viewed_passes(passes, self.views))

    @cached_property
    def place(self) -> Place:
        """The line that moves the weights. In a long pass its write may not have been kept."""
        place = update_place(self.trajectory)
        if place != self.record.loop.place:
            return place
        return terms.likely_update(self.record, self.trajectory.weights.keys[-1]) or place

    @cached_property
    def step_variable(self) -> terms.StepVariable | None:
        return terms.step_variable(self.rule, self.record, self.place) if self.rule else None

    def carries_over(self, end: Snapshot, start: Snapshot) -> bool:
        """Whether the loop starts again where it ended. Descent on all the rows with other settings is another run."""
        one, other = self.weights_in(end), self.weights_in(start)
        if one is None or other is None or not np.array_equal(one, other, equal_nan=True):
            return False
        is_an_epoch = self.trajectory.batches or len(self.trajectory.passes) < FEWEST_UPDATES
        return bool(is_an_epoch) or self.keeps_its_settings(end, start)

    def keeps_its_settings(self, end: Snapshot, start: Snapshot) -> bool:
        """The step, and any other number on the update's line that stays as it is while the loop runs."""
        step, first = self.step_variable.name if self.step_variable else "", self.record.first[0].before
        named = [key for key in end if end[key].ndim == 0 and terms.is_named_in(key, self.place.source)]
        settings = [step, *(key for key in named if np.array_equal(end[key], first.get(key, [])))]
        return all(np.array_equal(end.get(key, []), start.get(key, [])) for key in settings)

    def restarting(self, epochs_line: int) -> Reading:
        """With the fault of setting the weights afresh in the loop over the epochs."""
        loop, name = self.record.loop, terms.last_word(self.trajectory.weights.keys[-1].partition("[")[0])
        effects = bytecode.line_effects(loop.code)
        lines = [line for line in range(epochs_line, loop.line) if line in effects]
        line = next((each for each in lines if name in effects[each].assigns | effects[each].attributes), epochs_line)
        return replace(self, fault=cause("ignored-budget.restarts").at(Place.of(loop.code.co_filename, line)))


def read(record: Record, callers: Callable[[], Iterator[Snapshot]]) -> Reading | None:
    """None if the loop does not train a logistic regression. `callers` gives the variables further out."""
    as_they_are = first_passes(record)
    views = views_for(as_they_are)
    passes, is_logistic = viewed_passes(as_they_are, views), names_a_sigmoid(record.names)
    if not changing_variables(passes):
        return None
    rough, unruled = None, list[Trajectory]()
    for found in candidates(record, passes, callers if is_logistic else lambda: iter(())):
        if is_logistic and (grown := _grown(found, as_they_are)):
            return Reading(record, grown[0], None, grown[1], views)
        wholes = likely(found)
        unruled = unruled or list(filter(_trains, wholes))
        rule = rule_for(wholes)
        if rule and _is_a_misreading(rule.trajectory, passes):
            continue
        if rule and (rule.trajectory.feeds_the_logits or (rule.exact and len(passes) > 1)):
            reading = Reading(record, rule.trajectory, rule, _fault(rule, found), views)
            if rule.exact:
                return reading
            rough = rough or reading
    other = _without_a_rule(record, unruled, views) if unruled and is_logistic else None
    # A wrong formula that fits exactly is a better account than the right one that fits roughly.
    return other if other and other.rule else rough or other


def why_unread(record: Record) -> str:
    """For a loop that could not be read: what stood in the way, if it seems to train."""
    if not record.first or not names_a_sigmoid(record.names):
        return ""
    start, end = record.first[0].before, record.first[0].after
    for key in start.keys() & end.keys():
        if roles_for(key)[:1] == (Role.W,) and np.isfinite(start[key]).all() and not np.isfinite(end[key]).all():
            gaps = [name for name, value in start.items() if value.size >= FEWEST_ROWS and np.isnan(value).any()]
            return f"its first update makes {key} NaN or infinite" + (f", and {gaps[0]} holds NaN" if gaps else "")
    return ""


def _is_a_misreading(trajectory: Trajectory, passes: list[Pass]) -> bool:
    """The same batch every time is a training set, taken for part of the table that it came from."""
    if batches := trajectory.batches:
        return len(batches) > 1 and len(batches[0]) > 1 and not vary(batches)
    return _rests(trajectory, passes)


def _rests(trajectory: Trajectory, passes: list[Pass]) -> bool:
    """Whether the weights stand still in one of the first passes, as in a loop over a model's parameters."""
    opening = follow(trajectory.loop, trajectory.design, trajectory.weights, passes[:2])
    is_finite = all(np.isfinite(each.after[key]).all() for each in passes[:2] for key in trajectory.weights.keys)
    return len(passes) > 2 and is_finite and (opening is None or len(opening.passes) < 2)


def _grown(found: list[Trajectory], passes: list[Pass]) -> tuple[Trajectory, Cause] | None:
    """Broadcasting may have given each row a copy of the weights."""
    widths = {each.design.X.shape[1] for each in found}
    why = wrong_formula.grown_weights(passes, {1, *widths, *(width + 1 for width in widths)})
    if why is None:
        return None
    name, before, after = (why.measurements[key] for key in ("name", "before", "after"))
    for trajectory in found:
        if name in trajectory.weights.keys and after == before * len(trajectory.design.y):
            return trajectory, why
    return None


def _fault(rule: Rule, others: list[Trajectory]) -> Cause | None:
    why = right_formula.wrong_shares(rule)
    if why is None and not rule.trajectory.weights.has_intercept:
        why = intercepts.left_out_of_the_logits(rule.trajectory, others)
    return why and located(why, rule.trajectory)


def _without_a_rule(record: Record, wholes: list[Trajectory], views: Views) -> Reading:
    """The loop may be wrong, or follow a rule that we do not know."""
    wholes = sorted(wholes, key=_agreement, reverse=True)  # a loss may be taken on held-out rows too
    batched = [each for whole in wholes for each in batchings(whole, rows_seen(whole))]
    found = [*(batched or _by_their_logits(wholes[0])), *wholes]
    fault = wrong_formula.in_updates(found, record.names)
    if fault and (written := _as_written(found, fault)):
        fault, rule = written
        return Reading(record, rule.trajectory, rule, fault, views)
    # With no formula to bear them out, the labels that were found may not be the loop's.
    return Reading(record, found[0], None, None if fault and fault.key == "sign.uphill" else fault, views)


def _by_their_logits(whole: Trajectory) -> list[Trajectory]:
    """If no pass computes the logits of all the rows, those that it does compute show its batch."""
    rows = len(whole.design.y)
    if any(value.size >= min(rows, SMALL_CELLS) for _, value in whole.passes[-1].writes):
        return []
    is_complete = len(whole.passes[-1].writes) < WRITES_IN_A_PASS
    return list(islice(whole.samplings(), 1)) if is_complete else []


def _agreement(trajectory: Trajectory) -> float:
    """How nearly the moves go down the gradient on these data."""
    slopes, moves = rules.downhill(trajectory), trajectory.moves
    return float(np.nan_to_num((slopes * moves).sum(1) / np.linalg.norm(slopes, axis=1)).sum())


def _as_written(trajectories: list[Trajectory], fault: Cause) -> tuple[Cause, Rule] | None:
    """The wrong formula's own rule, which has the step. Where the data leave a doubt, the shapes may settle it."""
    for trajectory in (each.readable() for each in trajectories):
        shapes = {value.shape for value in trajectory.passes[0].after.values()}
        broadcasts = {(trajectory.batch_size,), (trajectory.batch_size, 1)} <= shapes
        for formula in FORMULAS:
            settles_it = fault.code == "unexplained" and formula.cause.code == "broadcasting" and broadcasts
            if formula.cause != fault and not settles_it:
                continue
            if (rule := rules.descent(trajectory, gradient_of(formula, None))) and rule.exact:
                return located(formula.cause, trajectory) if settles_it else fault, rule
        offset = {"offset": np.ones_like(trajectory.before)}
        if fault.code == "offset" and (rule := rules.descent(trajectory, more=offset)):
            return fault, rule
    return None


def _trains(trajectory: Trajectory) -> bool:
    """Training computes from the weights that it comes in with, which a search over a grid does not.

    A loop over the weights moves them in turn, and a layer of a network has a column for each unit.
    """
    moved = trajectory.moves != 0
    takes_turns = (moved.sum(1) == 1).all() and moved.any(0).sum() > 1
    is_long_enough = len(trajectory.passes) >= FEWEST_UPDATES
    is_one_model = not (takes_turns or trajectory.weights.classes)
    return is_long_enough and is_one_model and is_computed_from(trajectory, trajectory.before)
