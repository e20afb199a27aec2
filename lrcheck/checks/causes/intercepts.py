"""Intercepts that a loop has, but fails to use or to move. At zero they leave no trace in its updates."""

from __future__ import annotations

import ctypes
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from types import FrameType

import numpy as np

from lrcheck.checks.causes.formulas import formulas_for, gradient_of
from lrcheck.checks.causes.update_lines import located, update_place
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.watches import Watch
from lrcheck.model.arrays import Array
from lrcheck.usercode import rules
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.roles import Role, roles_for, words
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.trajectories import Trajectory, follow
from lrcheck.usercode.watching import Site

NUDGE = 0.375
_MOST_NUDGES = 3
_ROUNDING = 1e-12


def shared(rule: Rule) -> Cause | None:
    """Under softmax, p - y sums to zero over the classes. So a gradient summed over them too is only rounding."""
    trajectory = rule.trajectory
    if (classes := trajectory.weights.softmax) is None:
        return None
    if trajectory.weights.has_intercept and np.abs(trajectory.moves[:, trajectory.firsts]).max() > _ROUNDING:
        return None
    if not any(roles_for(key)[:1] == (Role.B,) for key in trajectory.passes[0].before):
        return None
    sizes: dict[Site, list[float]] = {}
    for site, value in (write for each in trajectory.passes for write in each.writes):
        is_one_number = value.size in (1, classes.sets) and not np.ptp(value)
        sizes.setdefault(site, []).append(abs(value.flat[0]) if is_one_number else np.inf)
    sites = [site for site, found in sizes.items() if np.ptp(found) and max(found) < _ROUNDING]
    return cause("intercept.shared").at(sites[0].place) if sites else None


def unused(watch: Watch, rule: Rule) -> Cause | None:
    """A run without an intercept is right, unless there is one that it fails to use or to move."""
    trajectory = rule.trajectory
    if trajectory.weights.has_intercept or trajectory.weights.classes:
        return None
    if watch.given and (why := _column_of_zeros(watch, trajectory)):
        return why
    classes = trajectory.weights.softmax
    if why := left_out_of_the_logits(trajectory, watch.trajectories):
        return why
    flags = [slot for slot, value in watch.plan.settings.items() if value is False]
    if any({"intercept", "bias"} & set(words(slot.name).split()) for slot in flags):
        return None
    start = trajectory.passes[0].before
    values = NUDGE * np.arange(1, 1 + (classes.sets if classes else 1))
    zeros = [
        key for key, value in start.items() if value.size == len(values) and not value.any() and Role.B in _roles(key)
    ]
    zeros = [key for key in zeros if key not in trajectory.loop.code.co_freevars]  # those could not be put back
    for key in zeros[:_MOST_NUDGES]:
        with ExitStack() as undo:
            nudge = partial(_nudge, trajectory.loop, key, values.reshape(start[key].shape) if classes else NUDGE, undo)
            passes = Watch.of(watch.plan, watch.case, nudge=nudge).recording.passes
        weights = trajectory.weights._replace(keys=(key, *trajectory.weights.keys), has_intercept=True)
        nudged = follow(trajectory.loop, trajectory.design, weights, passes.get(trajectory.loop, []))
        if nudged and nudged.feeds_the_logits and (nudged.after[:, nudged.firsts] == values).all():
            return cause("intercept.frozen", name=key).at(update_place(trajectory))
    return None


def _column_of_zeros(watch: Watch, trajectory: Trajectory) -> Cause | None:
    X = trajectory.design.X
    if X.shape[1] < watch.case.columns or (X[:, 0].any() and X[:, -1].any()):
        return None
    sites = (site for site, value in watch.recording.writes if value.shape in (X.shape, X.T.shape, (len(X), 1)))
    return cause("intercept.zeros").at(next((site.place for site in sites), None))


def left_out_of_the_logits(trajectory: Trajectory, candidates: list[Trajectory]) -> Cause | None:
    """For a run that fits without an intercept: whether another candidate has one that moves, but is never used."""
    classes = trajectory.weights.softmax
    left_out = next(f for f in formulas_for(classes) if f.cause == cause("intercept.logits", verb="leaves out"))
    for other in candidates:
        if other.design is trajectory.design and other.weights.keys[1:] == trajectory.weights.keys:
            wider = follow(other.loop, other.design, other.weights, trajectory.passes)
            found = wider and rules.descent(replace(wider, batches=trajectory.batches), gradient_of(left_out, classes))
            if found and found.exact and "intercept" not in found.shares:
                return located(left_out.cause, found.trajectory)
    return None


def _roles(key: str) -> tuple[Role, ...]:
    """A name that suggests nothing may be the intercept's."""
    return roles_for(key) or (Role.B,)


def _nudge(target: Loop, key: str, value: Array | float, undo: ExitStack, frame: FrameType, loop: Loop) -> None:
    """At zero an intercept cannot be seen, so give it a value. It may outlive the call, so `undo` puts it back."""
    if loop == target:
        variables = frame.f_locals
        home = variables if key.partition(".")[0].partition("[")[0] in variables else frame.f_globals
        with suppress(Exception):
            old = eval(key, {}, home)
            exec(f"{key} = {key} * 0 + _new_value", {"_new_value": value}, home)
            if sys.version_info < (3, 13):  # until then f_locals is a copy, which the next look at it would refresh
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
            undo.callback(_put_back, key, old, home if home is frame.f_globals else dict(home))


def _put_back(key: str, old: object, home: dict[str, object]) -> None:
    with suppress(Exception):
        exec(f"{key} = _old_value", {"_old_value": old}, home)
