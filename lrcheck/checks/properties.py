"""What must hold of a loss, a gradient, a Hessian and an update.

A property takes the trial, the part and a case. It returns None if it holds, and otherwise the evidence.
"""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lrcheck.checks import experiments, fits
from lrcheck.checks.cases import Case, probes
from lrcheck.checks.causes import UNEXPLAINED, Cause, cause
from lrcheck.checks.conventions import SINGLE
from lrcheck.checks.differences import differentiate
from lrcheck.checks.fits import Unjudged
from lrcheck.checks.inquiry import Inquiry
from lrcheck.checks.subject import SOLVERS, Misbehaviour
from lrcheck.checks.trial import Trial, show
from lrcheck.objective import EPS, Array
from lrcheck.solvers.descent import lipschitz


def keeps_arguments(trial: Trial, part: str, case: Case) -> str | None:
    names = _changed_arguments(trial, part, case)
    return f"{names} is not the same after the call of {part}" if names else None


def why_arguments_change(trial: Trial, part: str, failures: list[Case]) -> Cause:
    return cause("mutates-input.changes", names=_changed_arguments(trial, part, failures[0]))


def _changed_arguments(trial: Trial, part: str, case: Case) -> str:
    subject, solver = trial.subject, part in SOLVERS
    arguments = subject.solver_arguments(part, case) if solver else subject.layout.arguments(case)
    before = copy.deepcopy(arguments)
    subject.solve(part, case, arguments) if solver else subject.call(part, arguments)
    names = "Xy" if solver else "Xyw"  # a start is the fit's to use up
    return " and ".join(name for name in names if not np.array_equal(arguments[name], before[name]))


def is_repeatable(trial: Trial, part: str, case: Case) -> str | None:
    """The result depends on the arguments' values alone: not on earlier calls, nor on which arrays hold them."""
    subject, size = trial.subject, len(case.w)
    other = replace(probes(case.n, size, 2)[1], step=case.step)

    def result(arguments: dict[str, Any]) -> Array:
        return subject.read(part, subject.call(part, arguments), size)

    subject.value(part, probes(case.n + 3, size, 1)[0])
    kept = subject.call(part, subject.layout.arguments(case))
    first = subject.read(part, kept, size)
    for earlier in (
        replace(other, w=case.w),
        replace(case.expanded(), labels=1 - case.y),
        replace(case, w=other.w),
        case,
    ):
        subject.value(part, other)
        arguments = subject.layout.arguments(earlier)
        result(arguments)
        if earlier is not case and not np.array_equal(subject.read(part, kept, size), first, equal_nan=True):
            return f"a later call of {part} overwrites the array that an earlier call returned"
        for name, value in subject.layout.arguments(case).items():
            if isinstance(value, np.ndarray):
                arguments[name][...] = value
            else:
                arguments[name] = value
        if not np.allclose(
            again := result(arguments), first, rtol=1e-5, atol=1e-6 * np.abs(first).max(), equal_nan=True
        ):
            return f"{part} gives {show(first)}, and after other calls {show(again)}"
    fresh = replace(other, w=other.w + 0.125)
    stale = (
        subject.value(part, fresh),
        subject.value(part, replace(fresh, rows=np.c_[fresh.rows[:, 0], 2 + 3 * fresh.rows[:, 1:]])),
    )
    if np.array_equal(*stale) and np.isfinite(stale).all() and not np.array_equal(np.round(stale, 6), stale):
        return f"{part} gives {show(stale[0])} for two different X"
    return None


def why_not_repeatable(trial: Trial, part: str, failures: list[Case]) -> Cause:
    once, again = (trial.subject.value(part, failures[0]) for _ in range(2))
    shared = np.array_equal(once, again) and "overwrites" in (is_repeatable(trial, part, failures[0]) or "")
    return cause("stale-state.buffer" if shared else "stale-state.history")


def is_logistic(trial: Trial, part: str, case: Case) -> str | None:
    model = trial.model(part)
    if np.abs(case.rows @ case.w).max() > 8:
        raise Unjudged("its logits are large")
    convention = model.convention if model.lawful or not trial.anchor else trial.anchor.convention
    return trial.mismatch(part, case, model.expected(case, convention), model.allowance(case))


def why_not_logistic(trial: Trial, part: str, failures: list[Case]) -> Cause:
    def passes(case: Case) -> bool:
        try:
            return is_logistic(trial, part, case) is None
        except (Misbehaviour, Unjudged):
            return False

    subject, model = trial.subject, trial.model(part)
    tries = [
        partial(experiments.uneven_rows, subject, part, case)
        for case in (failures if model.lawful else probes(7, 4, 1))
    ]
    tries.insert(0, partial(experiments.clipped_result, subject, part))
    if model.lawful:
        tries += [partial(experiments.trigger, case, passes) for case in failures]
    else:
        tries.insert(0, partial(Inquiry(subject, model).explain))
    for attempt in tries:
        with suppress(Misbehaviour):
            if found := attempt():
                return found
    misfit = max(reading.misfit for reading in model.readings)
    return cause("unexplained.slight", misfit=misfit) if misfit < 3e-3 and not model.lawful else UNEXPLAINED


def survives_large_logits(trial: Trial, part: str, case: Case) -> str | None:
    # Stable formulas may switch to an asymptote from a logit of 15 or 20, at a cost of about 1e-7.
    model = trial.model(part)
    return trial.mismatch(
        part, case, model.expected(case, exact=True), (1 if model.tolerance == SINGLE else 100) * model.allowance(case)
    )


def why_fragile(trial: Trial, part: str, failures: list[Case]) -> Cause:
    return experiments.at_large_logits(trial.subject, trial.model(part))


def agrees(trial: Trial, part: str, case: Case) -> str | None:
    model, anchor = trial.model(part), trial.anchor or trial.model(part)
    allowance = model.allowance(case) * max(anchor.tolerance / model.tolerance, 1) * 2
    return trial.mismatch(part, case, model.expected(case, trial.standard(part)), allowance)


def why_disagrees(trial: Trial, part: str, failures: list[Case]) -> Cause:
    """How two conventions that are each right differ."""
    own, theirs, anchor = trial.model(part).convention, trial.standard(part), trial.anchor or trial.model(part)
    pinned = theirs != anchor.convention
    other, ratio = "the expected convention" if pinned else anchor.part, own.scale / theirs.scale
    orders = {
        ("grad", "loss"): "the derivative",
        ("hess", "grad"): "the derivative",
        ("hess", "loss"): "the second derivative",
    }
    target = f"{orders[part, other]} of {other}" if (part, other) in orders else f"what {other} implies"
    is_ = "takes steps that are" if part == "update" else "is"
    words = {"part": part, "other": other, "is_": is_, "target": target, "ratio": ratio}
    rescaled = abs(ratio - 1) > (5e-6 if own.l2 or theirs.l2 else 1e-8)
    if math.isclose(own.scale, 1 / 7) and (own.reduction, theirs.reduction, theirs.scale) == ("sum", "mean", 1):
        found = cause("stale-state.rows")
    elif own.reduction != theirs.reduction:
        key = "sum-vs-mean.sums" if own.reduction == "sum" else "sum-vs-mean.averages"
        found = cause(key, times=f"{ratio:.6g} * " * rescaled, **words)
    elif rescaled:
        bases = [b for b in (2, 10) if math.isclose(abs(math.log(ratio)), abs(math.log(math.log(b))), rel_tol=1e-5)]
        found = cause("scale.factor", hint="".join(f", as if one used log base {base}" for base in bases), **words)
    elif own.l2 and theirs.l2 and own.penalize_intercept != theirs.penalize_intercept:
        found = cause("ridge.with_intercept" if own.penalize_intercept else "ridge.without_intercept", **words)
    else:
        detail = f" (a factor of {own.l2 / (theirs.l2 or 1):.4g})"
        detail = detail if own.l2_power == theirs.l2_power else " (only one of them divides the penalty by n)"
        detail *= bool(own.l2 and theirs.l2)
        found = cause("ridge.differs", own=own.ridge_text(), theirs=theirs.ridge_text(), detail=detail, **words)
    return found._replace(code="unexpected-convention") if pinned else found


def matches_differences(trial: Trial, part: str, case: Case) -> str | None:
    """The gradient against differences of the loss, or the Hessian against differences of the gradient."""
    lower = "loss" if part == "grad" else "grad"
    model = trial.model(lower)
    single = model.tolerance == SINGLE
    steps = (0.1 if single else 1e-3) / case.column_sizes
    noise = model.allowance(case) * (1 if single else 1e3 * EPS / model.tolerance)
    estimate, error = differentiate(lambda w: trial.subject.value(lower, replace(case, w=w)), case.w, steps, noise)
    return trial.mismatch(part, case, estimate, error + 2 * trial.model(part).allowance(case))


def is_symmetric_psd(trial: Trial, part: str, case: Case) -> str | None:
    hessian, allowance = trial.subject.value(part, case), trial.model(part).allowance(case)
    if not (np.abs(hessian - hessian.T) <= 2 * allowance).all():
        return f"hess is not symmetric: {show(hessian)}"
    units = np.sqrt(allowance.diagonal())
    if (lowest := np.linalg.eigvalsh(hessian / np.outer(units, units))[0]) < -len(hessian):
        return f"hess has a negative eigenvalue, {-lowest:.2g} times what rounding allows: {show(hessian)}"
    return None


def is_linear_in_step(trial: Trial, part: str, case: Case) -> str | None:
    small = trial.subject.value(part, replace(case, step=case.step / 8))
    return trial.mismatch(part, case, small, 3e-6 * (np.abs(small).max() + 8 * np.abs(case.w) / case.step) + 1e-300)


def why_not_linear(trial: Trial, part: str, failures: list[Case]) -> Cause:
    return experiments.nonlinear_step(trial.subject, part)


def descends_below_safe_step(trial: Trial, part: str, case: Case) -> str | None:
    standard = trial.standard(part)
    objective = standard.objective(case)
    step, w = case.step * 2 / (standard.factor(case.n) * lipschitz(objective)), case.w + 0.5
    for update in range(1, 16):
        w, before = w - step * trial.subject.value(part, replace(case, w=w, step=step)), objective.loss(w)
        if not objective.loss(w) <= before * (1 + 10 * trial.model(part).tolerance):
            return (
                f"at {case.step:g} times the safe step, update {update} raises the loss from "
                f"{before:.8g} to {objective.loss(w):.8g}"
            )
    return None


def has_the_predicted_rate(trial: Trial, part: str, case: Case) -> str | None:
    """Start just off the optimum, along its steepest direction: each update multiplies the gap by 1 - 2c."""
    standard = trial.standard(part)
    objective, optimum = fits.target(case, standard)
    values, vectors = np.linalg.eigh(objective.hessian(optimum))
    step, rate = case.step * 2 / (standard.factor(case.n) * values[-1]), abs(1 - 2 * case.step)
    updates = math.ceil(math.log(10) / math.log(rate)) if rate > 1 else 3
    largest_gap = (3e-2 if trial.model(part).tolerance == SINGLE else 1e-3) / np.linalg.norm(case.rows, axis=1).max()
    gap = largest_gap / max(rate**updates, 1)
    w = optimum + gap * vectors[:, -1]
    for _ in range(updates):
        w = w - step * trial.subject.value(part, replace(case, w=w, step=step))
    growth = float(np.linalg.norm(w - optimum)) / gap
    if abs(growth - rate**updates) <= 0.1 * max(rate**updates, 1):
        return None
    return (
        f"at {case.step:g} times the critical step, {updates} updates multiply the distance to the "
        f"optimum by {growth:.4g}, not {rate**updates:.4g}"
    )
