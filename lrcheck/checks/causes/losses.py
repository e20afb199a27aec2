"""The loss that a training loop computes on its way, read from the numbers that its lines write."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes import lines
from lrcheck.checks.causes.formulas import AnyFormula, formulas_for, padded
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.watches import case_of
from lrcheck.model.arrays import Array
from lrcheck.usercode import bytecode, rules
from lrcheck.usercode.roles import intent
from lrcheck.usercode.routines import Routine
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import Trajectory
from lrcheck.usercode.watching import Site

FEWEST_VALUES = 6
_PADDINGS = (0.0, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)
_EXACT, _ROUGH = 1e-11, 1e-5
_FAR = 0.02  # a misfit that no padding, precision or stale intercept explains


class KnownLoss(NamedTuple):
    name: str
    place: Place | None  # of the line that writes it, if it is no function
    ridge: float | None  # as l2 on the summed loss; None if it is known only roughly
    penalizes_intercept: bool = False
    l1: float = 0.0
    class_ratio: float = 1.0  # of a function


def _series(trajectory: Trajectory) -> dict[Site, Array]:
    """The numbers that every update writes, and that change: a running sum's last, or the rows' losses summed."""

    def counts(site: Site, value: Array) -> bool:
        return value.size == 1 or (value.size == trajectory.batch_size and intent(site.name) == "loss")

    values = [{site: value.sum() for site, value in each.writes if counts(site, value)} for each in trajectory.passes]
    series = {site: np.array([each.get(site, np.nan) for each in values]) for site in values[-1]}
    usable = {site: each for site, each in series.items() if np.isfinite(each).all() and np.ptp(each)}
    return usable if len(values) >= FEWEST_VALUES else {}


def _cases(trajectory: Trajectory, class_ratio: float) -> Iterator[list[Case]]:
    """A loss may be taken before or after the update, on the batch or on all the rows, and with class weights."""
    everything = [(trajectory.A, trajectory.design.y)] * len(trajectory.passes)
    for data in [everything, trajectory.data()] if trajectory.batches else [everything]:
        for points in (trajectory.before, trajectory.after):
            cases = [case_of(trajectory, A, y, w) for (A, y), w in zip(data, points)]
            if class_ratio != 1:
                yield [case.with_class_factors(np.array([1, class_ratio])) for case in cases]
            yield cases


def _values(formula: AnyFormula, cases: list[Case]) -> Array:
    return np.array([formula.value("loss", case) for case in cases])


class _Penalty(NamedTuple):
    is_ridge: bool  # or else L1
    on_intercept: bool
    after_update: bool


def _penalties(trajectory: Trajectory) -> dict[_Penalty, Array]:
    terms = {}
    for penalty in (_Penalty(*choices) for choices in product((True, False), repeat=3)):
        w = trajectory.after if penalty.after_update else trajectory.before
        w = w if penalty.on_intercept else w[:, ~trajectory.firsts]
        terms[penalty] = (w**2).sum(1) / 2 if penalty.is_ridge else np.abs(w).sum(1)
    return terms


def recorded_losses(trajectory: Trajectory, class_ratio: float) -> list[KnownLoss]:
    """The lines that write a multiple of the log loss, with or without a ridge and an L1 penalty."""
    trajectory = trajectory.fully_written()
    formulas = [padded(each, trajectory.weights.softmax) for each in _PADDINGS]
    points = list(_cases(trajectory, class_ratio))
    truths = [(cases[0].n, _values(formula, cases)) for formula in formulas for cases in points]
    first_sites = {values.tobytes(): (site, values) for site, values in reversed(_series(trajectory).items())}
    found = (_as_a_loss(site, values, truths, trajectory) for site, values in reversed(first_sites.values()))
    return [loss for loss in found if loss]


def _as_a_loss(site: Site, values: Array, truths: list[tuple[int, Array]], trajectory: Trajectory) -> KnownLoss | None:
    penalties, name = _penalties(trajectory), f"`{site.name}`"
    if not any(
        _misfit(values, truth, *penalties.values()) < 1e-3 for _, truth in truths[: len(truths) // len(_PADDINGS)]
    ):
        return None
    # Along a slow run the values are nearly a straight line, which any few terms can follow.
    least, room = np.inf, rules.distinct_updates(values[:, None], _EXACT * float(np.linalg.norm(values)))
    both = [(each, each._replace(is_ridge=False)) for each in penalties if each.is_ridge]
    for chosen, (rows, truth) in product([(), *((each,) for each in penalties), *both], truths):
        if chosen and len(chosen) + 2 > room:
            break
        terms = [truth, *(penalties[each] for each in chosen)]
        least = min(least, _misfit(values, *terms))
        if least > _EXACT:
            continue
        scale, *shares = np.linalg.lstsq(np.column_stack(terms), values)[0]
        if abs(scale) * np.linalg.norm(truth) < 1e-4 * np.linalg.norm(values):
            return None  # it is a weight, or a penalty alone
        found = {each.is_ridge: share / scale * len(trajectory.design.y) / rows for each, share in zip(chosen, shares)}
        on_intercept = any(each.on_intercept for each in chosen)
        return KnownLoss(name, site.place, found.get(True, 0.0), on_intercept, found.get(False, 0.0))
    return KnownLoss(name, site.place, None) if least < _ROUGH else None


def _misfit(values: Array, *terms: Array) -> float:
    design = np.column_stack(terms)
    if not np.isfinite(design).all():
        return np.inf
    return float(np.linalg.norm(design @ np.linalg.lstsq(design, values)[0] - values) / np.linalg.norm(values))


def wrong_loss(trajectory: Trajectory, routine: Routine, class_ratio: float) -> Cause | None:
    """For a loop in which no line writes the log loss: whether one tries to, and how it goes wrong."""
    trajectory = trajectory.fully_written()
    classes, points = trajectory.weights.softmax, list(_cases(trajectory, class_ratio))
    series = {site: values for site, values in _series(trajectory).items() if _takes_a_logarithm(site, routine)}
    for site, values in reversed(series.items()):
        for formula in (formula for formula in formulas_for(classes) if formula.loss):
            for cases in points:
                if _misfit(values, _values(formula, cases)) < 1e-7:
                    right = _values(padded(0.0, classes), cases)
                    samples = [
                        lines.TracedCall(case, each.writes, np.array(good), np.array(bad))
                        for case, each, good, bad in zip(cases, trajectory.passes, right, values)
                    ]
                    blamed = lines.first_wrong_line(samples[-4:], formula.cause) or site
                    return formula.cause.introduced("records a loss that ").at(blamed.place)
    for site, values in reversed(series.items()) if not trajectory.batches else ():
        penalties = _penalties(trajectory).values()
        truths = [_values(padded(0.0, classes), cases) for cases in points]
        nearest = min(_misfit(values, truth, penalty) for truth in truths for penalty in penalties)
        if intent(site.name) == "loss" and nearest > _FAR and rules.rounding(trajectory) < 1e-3:
            first = next(each for each in series if np.array_equal(series[each], values))
            return cause("unexplained.loss", name=first.name).at(first.place)
    return None


def _takes_a_logarithm(site: Site, routine: Routine) -> bool:
    """Whether the line itself does, or uses a variable from a line that does."""
    for code in routine.reach:
        effects = bytecode.line_effects(code) if code.co_filename == site.filename else {}
        if site.line not in effects:
            continue
        derived = {"log", "log1p", "log2", "log10", "logaddexp"}
        for line in sorted(effects):
            uses = bool(derived & (effects[line].mentions | effects[line].attributes))
            if line == site.line:
                following = effects.get(line + 1)  # a statement may run over several lines
                return uses or bool(following and not following.assigns and derived & following.attributes)
            derived |= effects[line].assigns if uses else set()
    return False
