"""Why a part is wrong on some inputs: vary the counterexample, and watch what the user's code does."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.computed import truth
from lrcheck.checks.parts import Derivative, Misbehaviour
from lrcheck.checks.probes import FEW_COLUMNS, FEW_ROWS, extremes, probes, spread_over
from lrcheck.results import listing
from lrcheck.usercode.roles import Role

LOGITS = (5, 8, 10, 12, 15, 17, 20, 25, 30, 35, 38, 50, 80, 90, 110, 200, 300, 400, 600, 700, 720, 800, 1e3, 1e4, 1e5)


def uneven_rows(part: Derivative, case: Case) -> Cause | None:
    """Change one row at a time, twice, and see how much the result cares."""
    case, generator = case.expanded(), np.random.default_rng(0)
    if case.n < 2 or case.classes or not np.isfinite(before := part.value(case)).all():
        return None
    tried = np.arange(case.n) if case.n <= 300 else np.unique(np.r_[:4, 0 : case.n : case.n // 20, -3:0] % case.n)
    influence = np.zeros((2, len(tried)))
    for attempt, index in np.ndindex(influence.shape):
        X, y, row = case.X.copy(), case.y.copy(), tried[index]
        X[row, 1:], y[row] = generator.normal(size=len(case.w) - 1), 1 - y[row]
        changed = replace(case, rows=X, labels=y)
        new, old = (truth(part.kind, each.likelihood.take(slice(row, row + 1)), case.w) for each in (changed, case))
        influence[attempt, index] = np.sum((part.value(changed) - before) * (new - old)) / np.sum((new - old) ** 2)
    shares, again = influence / np.abs(influence[0]).max()
    if not np.allclose(shares, again, atol=1e-3) or np.ptp(shares) < 1e-3:
        return None
    if len(ignored := tried[np.abs(shares) < 1e-6]):
        which = f"{'rows' if len(ignored) > 1 else 'row'} {listing(ignored, 6)}"
        if np.array_equal(ignored, tried[-len(ignored) :]):
            which = "the last row" if len(ignored) == 1 else f"the rows from {ignored[0]} on"
        return cause("rows-left-out.ignored", which=which, rows=case.n)
    odd = int(np.abs(shares - np.median(shares)).argmax())
    return cause("row-weights.uneven", row=tried[odd], rows=case.n, weight=shares[odd] / np.median(shares))


def swapped_arguments(part: Derivative) -> Cause | None:
    """The function is right, and the call that we saw is not."""
    plan = part.plan
    labels, probabilities = plan.slots(Role.Y), plan.slots(Role.P)
    if not (plan.called_at and labels and probabilities):
        return None
    fills = {labels[0]: plan.fills[probabilities[0]], probabilities[0]: plan.fills[labels[0]]}
    swapped = replace(plan, fills=plan.fills | fills)
    is_right = any(replace(part, plan=swapped, sign=sign).is_lawful for sign in (1, -1))
    return cause("swapped-arguments.call").at(plan.called_at) if is_right else None


def clipped_result(part: Derivative) -> Cause | None:
    """A result that stays the same size when the true one grows."""
    if part.kind == "loss":
        return None
    one, other = (part.value(case.in_units(size)) for case, size in zip(part.probes(FEW_ROWS, 4, 2), (1e6, 1e7)))
    for size, order in [("entries", np.inf), ("length", 2)]:
        limit = np.linalg.norm(one.ravel(), order)
        if 0 < limit < np.inf and math.isclose(limit, np.linalg.norm(other.ravel(), order), rel_tol=1e-5):
            return cause("clipping.result", size=size, limit=limit)
    return None


def trigger(case: Case, passes: Callable[[Case], bool]) -> Cause | None:
    """Find the one feature of the counterexample without which it passes."""

    def shape_passes(rows: int, columns: int) -> bool:
        return passes(spread_over(probes(min(rows, FEW_ROWS), columns, 1, case.classes)[0], rows))

    rows, columns = case.X.shape
    if not shape_passes(rows, columns):
        if rows == 1:
            return cause("shape-dependent.one_row")
        if rows <= columns and shape_passes(columns + 1, columns):
            return cause("shape-dependent.orientation", shape="is square" if rows == columns else "is wider than tall")
        return cause("shape-dependent.size", size=f"{columns} columns" if shape_passes(rows, 3) else f"{rows} rows")
    if not (case.logits.all() and case.w.all()) and passes(replace(case, w=case.w + 1e-3)):
        return cause("special-value.zero")
    if np.ptp(case.y) == 0 and rows > 1 and passes(replace(case.expanded(), labels=np.r_[1 - case.y[0], case.y[1:]])):
        return cause("special-value.one_class")
    return cause("special-value.units") if passes(case.in_units(1 / case.column_sizes[1:])) else None


def at_large_logits(part: Derivative) -> Cause:
    """Raise one logit step by step, and watch how the result goes wrong."""
    model, first_wrong = part.computed, math.inf
    # Under softmax, only the largest logits show whether exp is shifted.
    for case in map(part.adapted, extremes((1e3, *LOGITS) if part.classes else LOGITS)):
        logit, outcome = case.rows[0, 1], ""
        try:
            value = part.value(case)
        except Misbehaviour as problem:
            value, outcome = np.array(np.nan), problem.says
        if not np.isfinite(value).all():
            outcome = outcome or f"returns {'NaN' if np.isnan(value).any() else 'infinity'}"
            if part.classes:
                return cause(
                    "overflow.unshifted" if _exp_overflows(part, case) else "overflow.underflow",
                    outcome=outcome,
                    logit=logit,
                )
            return cause("overflow.saturated" if abs(logit) < 80 else "overflow.exp", outcome=outcome, logit=logit)
        if (np.abs(value - model.expected(case, exact=True)) > 100 * model.allowance(case)).any():
            first_wrong = min(first_wrong, abs(logit))
    if first_wrong == math.inf:
        return cause("overflow.several")
    if model.epsilon:
        return cause("clipping.padded", logit=first_wrong, epsilon=model.epsilon)
    misclassified = zip(map(part.adapted, extremes((1e4,))[:2]), map(part.adapted, extremes((1e5,))))
    level = part.kind == "loss" and any(part.value(near) == part.value(far) for near, far in misclassified)
    return cause("clipping.plateau" if level else "clipping.branch", logit=first_wrong)


def _exp_overflows(part: Derivative, case: Case) -> bool:
    """As against the logarithm of a probability that has underflowed, which a shift does not prevent."""
    errors: list[str] = []
    with np.errstate(over="call", call=lambda kind, flag: errors.append(kind)), suppress(Misbehaviour):
        part.value(case)
    return bool(errors)


def nonlinear_step(part: Derivative) -> Cause:
    """How the length of an update's move depends on its step."""
    case = part.probes(FEW_ROWS, FEW_COLUMNS, 1)[0]
    tiny, small, doubled, huge, huger = (
        step * part.value(replace(case, step=step)) for step in (1e-7, 1e-3, 2e-3, 100.0, 200.0)
    )
    power = float(np.log2(np.linalg.norm(doubled) / np.linalg.norm(small)))
    if not abs(power) > 1e-6:
        return cause("wrong-step.ignored")
    if np.linalg.norm(tiny) > np.linalg.norm(small) / 50:
        return cause("wrong-step.unscaled")
    if abs(power - 1) > 0.1:
        return cause("wrong-step.power", power=power)
    if abs(power - 1) > 1e-7 and np.isclose(doubled, 2 * small, rtol=1e-9, atol=0).any():
        return cause("wrong-step.in_turn")
    return cause("wrong-step.capped" if np.linalg.norm(huger) < 1.5 * np.linalg.norm(huge) else "wrong-step.compound")
