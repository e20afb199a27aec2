"""The line to blame: the first whose value follows the wrong formula and not the right one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.formulas import PENALTIES, formulas_for, sigmoid
from lrcheck.checks.causes.words import Cause
from lrcheck.checks.computed import truth
from lrcheck.checks.parts import Derivative, Misbehaviour, Part
from lrcheck.checks.probes import FEW_ROWS, extremes, probes
from lrcheck.model.arrays import Array
from lrcheck.usercode import bytecode
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.roles import Role, intent, roles_for
from lrcheck.usercode.routines import Routine
from lrcheck.usercode.source import Place
from lrcheck.usercode.watching import Recorder, Site, Write

_LINES, _SECONDS = 20_000, 2.0
_OF_A_SIZE = ("**", "square", "abs", "norm", "power")


class TracedCall(NamedTuple):
    """One call, or one update: what its lines wrote, and what it should and did come to."""

    case: Case
    writes: list[Write]
    right: Array
    wrong: Array


def first_wrong_line(samples: list[TracedCall], why: Cause) -> Site | None:
    stages = [_stages(sample, why) for sample in samples]
    written = [series(sample.writes) for sample in samples]
    rows = samples[0].case.n
    for site in written[0]:
        if not all(site in each for each in written) or site.place.source.startswith(("for ", "while ")):
            continue
        if why.code == "broadcasting" and rows > 1 and written[0][site][0].size == rows**2:
            return site
        if _are_true_probabilities(written[-1][site][1], samples[-1].case):
            continue  # they are the residuals too, if the labels are left out
        for values, stage in _readings(samples, [each[site] for each in written], list(stages[0])):
            right, wrong = (np.concatenate([np.ravel(each[stage][side]) for each in stages]) for side in (0, 1))
            if proportional(values, wrong) and not proportional(values, right):
                return site
    return None


def _are_true_probabilities(values: Array, case: Case) -> bool:
    return not case.classes and values.size == case.n and np.allclose(values, sigmoid(case.X @ case.w), atol=0)


def _readings(
    samples: list[TracedCall], written: list[tuple[Array, Array]], stages: list[Hashable]
) -> Iterator[tuple[Array, Hashable]]:
    """What a line's values would be at each stage: as they stand, or carried on to the result by right steps."""
    for view in (0, 1):
        yield from ((np.concatenate([each[view] for each in written]), stage) for stage in stages)
    by_row = [(each[1], sample.case) for each, sample in zip(written, samples) if len(each[1]) == sample.case.n > 1]
    if len(by_row) < len(samples):
        return
    if samples[0].right.ndim == 0:
        yield np.array([values.sum() for values, _ in by_row]), "result"
    elif samples[0].right.ndim == 1:
        yield np.concatenate([values @ case.X for values, case in by_row]), "result"
        yield np.concatenate([(values - case.y) @ case.X for values, case in by_row]), "result"


def proportional(one: Array, other: Array) -> bool:
    if one.size != other.size or not (np.isfinite(one).all() and np.isfinite(other).all()):
        return False
    if not one.any() or not other.any():
        return False
    return bool(np.linalg.norm(one - other * (one @ other) / (other @ other)) <= 1e-5 * np.linalg.norm(one))


def series(writes: list[Write]) -> dict[Site, tuple[Array, Array]]:
    """Each site's last value, as of a sum, and all its values, as of a loop over the rows."""
    values: dict[Site, list[Array]] = {}
    for site, value in writes:
        values.setdefault(site, []).append(value.ravel())
    return {site: (each[-1], np.concatenate(each)) for site, each in values.items()}


def _stages(sample: TracedCall, why: Cause) -> dict[Hashable, tuple[Array, Array]]:
    """The right and the wrong value of each step of the computation."""
    case, right, wrong = sample.case, sample.right, sample.wrong
    stages: dict[Hashable, tuple[Array, Array]] = {"result": (right, wrong)}
    if right.ndim == 1 and case.classes:
        sets = [each.reshape(case.sets, -1) for each in (right, wrong)]
        for name, columns in {"all": slice(None), "slopes": slice(1, None), "intercept": slice(1)}.items():
            stages[name, "by class"] = (sets[0][:, columns], sets[1][:, columns])
            stages[name, "by column"] = (sets[0][:, columns].T, sets[1][:, columns].T)
    elif right.ndim == 1:
        stages["slopes"], stages["intercept"] = (right[1:], wrong[1:]), (right[:1], wrong[:1])
        stages["intercept last"] = (np.roll(right, -1), np.roll(wrong, -1))
    if why.key == "other-penalty.term":
        term = PENALTIES[why.measurements["name"]][right.ndim]
        for name, w in {"penalty": case.w, "penalty on slopes": case.w[1:]}.items():
            for form, wrong_term in {"": np.asarray(term(w)), " as a number": np.ravel(term(w))[:1]}.items():
                stages[name + form] = (0 * wrong_term, wrong_term)
    for index, formula in enumerate(formulas_for(case.classes)):
        if formula.cause == why:
            stages |= {(name, index): values for name, values in formula.stages(case).items()}
    return stages


def writes_of(part: Part, case: Case) -> list[Write]:
    recorder = Recorder(_LINES, _SECONDS, ())
    with suppress(Misbehaviour):
        recorder.run(lambda: part.value(case))
    return recorder.writes


def locate(part: Derivative, case: Case, why: Cause) -> Place | None:
    """`case` is one that fails."""
    if why.code in ("ridge", "other-penalty") and (place := strength_line(part.plan.routine, part.kind)):
        return place
    site = None
    if why.code in ("overflow", "clipping"):
        site = _saturating_line(part, case)
    with suppress(Misbehaviour):
        if site is None and not part.is_lawful:
            cases = part.probes(FEW_ROWS, 4, 3)
            samples = [
                TracedCall(c, writes_of(part, c), truth(part.kind, c.likelihood, c.w), part.value(c)) for c in cases
            ]
            site = first_wrong_line(samples, why)
    site = site or _result_line(part, case)
    return site.place if site else part.plan.routine.place


def strength_line(routine: Routine, kind: str, loop: Loop | None = None) -> Place | None:
    """The first line that multiplies by a penalty's strength, in a loss or else in a gradient."""
    for code in routine.reach:
        for number, line in sorted(bytecode.line_effects(code).items()):
            place = Place.of(code.co_filename, number)
            has_a_strength = any(roles_for(name)[:1] == (Role.STRENGTH,) for name in line.mentions | line.attributes)
            is_a_loss = bool(line.attributes & {"sum", "norm"}) and any(mark in place.source for mark in _OF_A_SIZE)
            is_a_loss |= any(intent(name) == "loss" for name in line.assigns)
            is_in_loop = not loop or code != loop.code or loop.line <= number <= loop.last_line
            if has_a_strength and "*" in place.source and is_in_loop and is_a_loss == (kind == "loss"):
                return place
    return None


def _saturating_line(part: Derivative, case: Case) -> Site | None:
    """The first to write something infinite, or logits or probabilities that are true only while they are small."""
    with suppress(Misbehaviour):
        if not np.isfinite(part.value(case)).all():
            writes = writes_of(part, case)
            return next((site for site, value in writes if not np.isfinite(value).all()), None)
    if part.classes:
        return None
    mild = probes(FEW_ROWS, part.columns or 2, 1)[0]
    on_mild = series(writes_of(part, mild))
    for extreme in extremes((1e4,), part.columns)[:2]:
        for site, (_, values) in series(writes_of(part, extreme)).items():
            for link in (lambda z: z, sigmoid):
                usual, here = (link(each.X @ each.w) for each in (mild, extreme))
                was_true = site in on_mild and on_mild[site][1].size == mild.n and np.allclose(on_mild[site][1], usual)
                if was_true and values.size == here.size and not np.allclose(values, here, rtol=1e-5, atol=0):
                    return site
    return None


def _result_line(part: Derivative, case: Case) -> Site | None:
    """Where the result first appears."""
    writes = writes_of(part, case)
    with suppress(Misbehaviour):
        result = part.sign * part.read(part.call(part.arguments(case)), len(case.w))
        forms = [result.ravel(), *([result[1:], np.roll(result, -1)] if result.ndim == 1 else [])]
        for site, value in writes:
            if any(value.size == form.size and np.allclose(value.ravel(), form, equal_nan=True) for form in forms):
                return site
    return writes[-1].site if writes else None
