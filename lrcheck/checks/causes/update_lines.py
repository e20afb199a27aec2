"""The line of a training loop to blame."""

from __future__ import annotations

import numpy as np

from lrcheck.checks.causes import lines
from lrcheck.checks.causes.formulas import HARD_LABELS
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.watches import case_of
from lrcheck.model.arrays import Array
from lrcheck.usercode import rules
from lrcheck.usercode.routines import Routine
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory


def located(why: Cause, trajectory: Trajectory) -> Cause:
    if why.place:
        return why
    trajectory = trajectory.fully_written()
    slopes, moves = rules.downhill(trajectory), trajectory.moves
    samples = [
        lines.TracedCall(case_of(trajectory, A, y, w), each.writes, slope, move)
        for (A, y), w, each, slope, move in zip(trajectory.data(), trajectory.before, trajectory.passes, slopes, moves)
    ]
    if why == cause("wrong-link.link", name=HARD_LABELS):  # a predict is right to give them, and the loop wrong to ask
        loop = trajectory.loop
        own = [[each for each in sample.writes if loop.line <= each.site.line <= loop.last_line] for sample in samples]
        samples = [sample._replace(writes=writes) for sample, writes in zip(samples, own)]
    if site := lines.first_wrong_line(samples[-4:], why):
        return why.at(site.place)
    if why.key == "broadcasting.together":
        return why.at(_line_of_one_step(trajectory))
    keys = trajectory.weights.keys
    on_intercept = why.code == "intercept" or why.measurements.get("intercept_only")
    return why.at(update_place(trajectory, keys[0] if on_intercept else keys[-1]))


def _line_of_one_step(trajectory: Trajectory) -> Place:
    """Where the single number appears by which every weight moves."""
    written = [{site: value for site, value in each.writes if value.size == 1} for each in trajectory.passes]
    for site in written[0]:
        if lines.proportional(
            np.array([each.get(site, np.zeros(1)).item() for each in written]), trajectory.moves[:, -1]
        ):
            return site.place
    return update_place(trajectory)


def update_place(trajectory: Trajectory, key: str | None = None) -> Place:
    """The line that moves a variable, by default the weights."""
    for name in (key, *reversed(trajectory.weights.keys)):
        if name is None:
            continue
        each = trajectory.passes[0]
        result = each.after[name].ravel()
        named = [site for site, _ in each.writes if site.name == name]
        same = [site for site, value in each.writes if np.array_equal(value.ravel(), result)]
        if sites := (same if result.size > 1 or result[0] % 1 else []) or named:
            return sites[0].place
    return trajectory.loop.place


def gradient_place(trajectory: Trajectory) -> Place:
    """The first line that holds what the weights then move by."""
    trajectory = trajectory.fully_written()
    move = trajectory.moves[-1]
    for site, (last, _) in lines.series(trajectory.passes[-1].writes).items():
        is_the_row = any(np.array_equal(last, row[-len(last) :]) for row in trajectory.A)
        if last.size > 1 and not is_the_row and any(lines.proportional(last, form) for form in (move, move[1:])):
            return site.place
    return update_place(trajectory)


def penalty_place(rule: Rule, routine: Routine) -> Place:
    """The line at which a penalty enters the gradient, or else the update's."""
    trajectory = rule.trajectory.fully_written()
    for site, value in trajectory.passes[-1].writes if len(trajectory.passes) > 2 else ():
        for form in _penalty_forms(trajectory):
            is_a_copy = value.size == form.size and np.allclose(np.abs(value.ravel()), np.abs(form))
            if value.size > 1 and not is_a_copy and lines.proportional(value.ravel(), form):
                return site.place
    place = (
        lines.strength_line(routine, "grad", trajectory.loop) or located(cause("ridge.differs"), rule.trajectory).place
    )
    assert place is not None
    return place


def _penalty_forms(trajectory: Trajectory) -> list[Array]:
    """The last weights and their signs, with and without the intercept, in each order in which code may hold them."""
    sets = trajectory.before[-1].reshape(-1, trajectory.A.shape[1])
    forms = [sets, sets[:, 1:], sets * (np.arange(sets.shape[1]) > 0), np.sign(sets), np.sign(sets[:, 1:])]
    return [form.ravel(order) for form in forms for order in ("C", "F")]
