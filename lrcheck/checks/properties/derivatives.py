"""What must hold of a loss, a gradient, a Hessian and an update."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lrcheck.checks import targets
from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import somewhere
from lrcheck.checks.causes.everywhere import COLUMNS, Inquiry
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.checks.computed import SINGLE
from lrcheck.checks.conventions import Convention
from lrcheck.checks.parts import Derivative, Misbehaviour, Solver
from lrcheck.checks.probes import FEW_ROWS
from lrcheck.checks.properties.differences import differentiate
from lrcheck.checks.trial import Trial, mismatch, show
from lrcheck.model.arrays import EPS
from lrcheck.solvers.descent import lipschitz
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.values import numbers

MODERATE_LOGIT = 8
_ROUNDING_SHARE = 1e-5  # of the allowance, which exact code in double precision stays under
_KIND_NAMES = {"loss": "loss", "grad": "gradient", "hess": "Hessian", "update": "update"}
LOWER = {"grad": "loss", "hess": "grad"}  # what each is the derivative of


def keeps_arguments(trial: Trial, part: Derivative | Solver, case: Case) -> str | None:
    """The arguments hold the same values after a call."""
    names = _changed_arguments(part, case)
    return f"{names} is not the same after the call of {part.label}" if names else None


def why_arguments_change(trial: Trial, part: Derivative | Solver, failures: list[Case]) -> Cause:
    why = cause("mutates-input.changes", names=_changed_arguments(part, failures[0]))
    # Training code that relabels or shuffles its data in place still trains rightly.
    return why if part.declared or isinstance(part, Derivative) else why.harmless()


def _changed_arguments(part: Derivative | Solver, case: Case) -> str:
    arguments = part.arguments(case)
    # A start is the fit's to use up, and a file's update or method may move w in place.
    may_step = part.kind == "update" or part.plan.routine.owner is not None
    uses_up_weights = isinstance(part, Solver) or (may_step and not part.declared)
    slots = part.plan.slots(Role.X, Role.Y) + ([] if uses_up_weights else part.plan.slots(Role.W))
    before = {slot: copy.deepcopy(arguments[slot]) for slot in slots}
    if isinstance(part, Solver):
        part.solve(case, arguments)
    else:
        part.call(arguments)
    changed = [slot for slot in slots if not _same_values(arguments[slot], before[slot])]
    return " and ".join(dict.fromkeys(str(part.plan.fills[slot].role) for slot in changed))


def _same_values(one: Any, other: Any) -> bool:
    first, second = numbers(one), numbers(other)
    return first is None or second is None or np.array_equal(first.ravel(), second.ravel())


def is_repeatable(trial: Trial, part: Derivative, case: Case) -> str | None:
    """The result depends on the arguments' values alone: not on earlier calls, nor on which arrays hold them."""
    if _shares_a_buffer(part, case):
        return f"a later call of {part.label} overwrites the array that an earlier call returned"
    size = len(case.w)
    other = replace(part.probes(case.n, case.columns, 2)[1], step=case.step)
    part.value(part.probes(case.n + 3, case.columns, 1)[0])
    first = part.read(part.call(part.arguments(case)), size)
    flipped = replace(case.expanded(), labels=(case.y + 1) % case.class_count)
    for earlier in (replace(other, w=case.w), flipped, replace(case, w=other.w), case):
        part.value(other)
        arguments = part.arguments(earlier)
        part.call(arguments)
        _refill(arguments, part.arguments(case))
        again = part.read(part.call(arguments), size)
        if not np.allclose(again, first, rtol=1e-5, atol=1e-6 * np.abs(first).max(), equal_nan=True):
            return f"{part.label} gives {show(first)}, and after other calls {show(again)}"
    fresh = replace(other, w=other.w + 0.125)
    stale = part.value(fresh), part.value(replace(fresh, rows=np.c_[fresh.rows[:, 0], 2 + 3 * fresh.rows[:, 1:]]))
    if np.array_equal(*stale) and np.isfinite(stale).all() and not np.array_equal(np.round(stale, 6), stale):
        return f"{part.label} gives {show(stale[0])} for two different X"
    return None


def _refill(arguments: dict[Slot, Any], values: dict[Slot, Any]) -> None:
    """New values in the same arrays, which a cache that goes by identity does not notice."""
    for slot, value in values.items():
        if isinstance(value, np.ndarray) and value.shape == arguments[slot].shape:
            arguments[slot][...] = value
        else:
            arguments[slot] = value


def _shares_a_buffer(part: Derivative, case: Case) -> bool:
    size = len(case.w)
    kept = part.call(part.arguments(case))
    first = part.read(kept, size)
    part.value(replace(part.probes(case.n, case.columns, 2)[1], w=case.w + 0.25, step=case.step))
    return not np.array_equal(part.read(kept, size), first, equal_nan=True)


def why_not_repeatable(trial: Trial, part: Derivative, failures: list[Case]) -> Cause:
    steady = np.array_equal(part.value(failures[0]), part.value(failures[0]))
    return cause("stale-state.buffer" if steady and _shares_a_buffer(part, failures[0]) else "stale-state.history")


def is_logistic(trial: Trial, part: Derivative, case: Case) -> str | None:
    """It is a positive multiple of the log loss plus a penalty, or of their derivative."""
    computed, anchor = part.computed, trial.anchor(part)
    if np.abs(case.logits).max() > MODERATE_LOGIT:
        raise Unjudged("its logits are large")
    convention = computed.convention if computed.lawful or not anchor else anchor.computed.convention
    return mismatch(part, case, computed.expected(case, convention), computed.allowance(case))


def error_size(trial: Trial, part: Derivative, case: Case) -> float:
    """The worst error beyond rounding, as a share of what is allowed. An approximation shows here before it fails."""
    computed = part.computed
    errors = np.abs(part.value(case) - computed.expected(case)) / (computed.allowance(case) + EPS)
    return max(float(np.nan_to_num(errors).max()) - _ROUNDING_SHARE, 0.0)


def why_not_logistic(trial: Trial, part: Derivative, failures: list[Case]) -> Cause:
    def passes(case: Case) -> bool:
        try:
            return is_logistic(trial, part, case) is None
        except (Misbehaviour, Unjudged):
            return False

    if not part.computed.lawful:
        return why_unlawful(part)
    experiments = [
        partial(somewhere.clipped_result, part),
        *(partial(somewhere.uneven_rows, part, case) for case in failures),
        *(partial(somewhere.trigger, case, passes) for case in failures),
    ]
    for experiment in experiments:
        with suppress(Misbehaviour):
            if found := experiment():
                return found
    return UNEXPLAINED


def why_unlawful(part: Derivative) -> Cause:
    """For a part that is wrong even on ordinary input."""
    experiments: list[Callable[[], Cause | None]] = [
        partial(somewhere.swapped_arguments, part),
        lambda: Inquiry(part).explain(),
        partial(somewhere.clipped_result, part),
        partial(somewhere.uneven_rows, part, part.probes(FEW_ROWS, COLUMNS, 1)[0]),
    ]
    for experiment in experiments:
        with suppress(Misbehaviour, np.linalg.LinAlgError):
            if found := experiment():
                return found
    if not np.isfinite(part.value(part.probes(FEW_ROWS, COLUMNS, 1)[0])).all():
        return cause("unexplained.infinite")
    misfit = max(reading.misfit for reading in part.computed.readings)
    return cause("unexplained.slight", misfit=misfit) if misfit < 3e-3 else UNEXPLAINED


def survives_large_logits(trial: Trial, part: Derivative, case: Case) -> str | None:
    """Stable formulas may switch to an asymptote from a logit of 15 or 20, at a cost of about 1e-7."""
    computed = part.computed
    room = 1 if computed.tolerance == SINGLE else 100
    return mismatch(part, case, computed.expected(case, exact=True), room * computed.allowance(case))


def why_fragile(trial: Trial, part: Derivative, failures: list[Case]) -> Cause:
    return somewhere.at_large_logits(part)


def agrees(trial: Trial, part: Derivative, case: Case) -> str | None:
    """It has the convention of the other parts, and of `expect`."""
    computed, anchor = part.computed, trial.anchor(part) or part
    standard = trial.standard(part)
    if part.kind == "grad" and not computed.convention.l1 and (not part.declared or trial.has_a_solver):
        standard = replace(standard, l1=0.0)  # a proximal method takes the gradient of the smooth part alone
    allowance = computed.allowance(case) * max(anchor.computed.tolerance / computed.tolerance, 1) * 2
    expected = computed.expected(case, standard)
    return mismatch(part, case, -expected if _has_opposite_sign(trial, part) else expected, allowance)


def _has_opposite_sign(trial: Trial, part: Derivative) -> bool:
    """A loop may add the one and print the other. Without a loop, nothing makes up for the difference."""
    anchor = trial.anchor(part) or part
    return anchor.sign != part.sign and not trial.trains_by_hand and part.kind != "update"


def why_disagrees(trial: Trial, part: Derivative, failures: list[Case]) -> Cause:
    """How two conventions that are each right differ."""
    own, theirs, anchor = part.computed.convention, trial.standard(part), trial.anchor(part) or part
    pinned = theirs != anchor.computed.convention
    other, ratio = "the expected convention" if pinned else anchor.name, own.scale / theirs.scale
    other = f"its own {_KIND_NAMES[anchor.kind]}" if other == part.name else other
    orders = {("grad", "loss"): "derivative", ("hess", "grad"): "derivative", ("hess", "loss"): "second derivative"}
    order = None if pinned else orders.get((part.kind, anchor.kind))
    words = {
        "part": part.name,
        "other": other,
        "is_": "takes steps that are" if part.kind == "update" else "is",
        "target": f"the {order} of {other}" if order else f"what {other} implies",
        "ratio": ratio,
    }
    rescaled = abs(ratio - 1) > (5e-6 if own.is_penalised or theirs.is_penalised else 1e-8)
    own = (
        replace(own, l1=theirs.l1, l1_power=theirs.l1_power, l1_on_intercept=theirs.l1_on_intercept)
        if part.kind == "hess"
        else own
    )
    same_ridge = own.has_the_ridge_of(theirs) and own.has_the_l1_of(theirs)
    # A loop that only prints its loss is none the worse for a factor, or for a penalty that the loss leaves out.
    only_printed = trial.trains_by_hand and "loss" in (part.kind, anchor.kind)
    loss_convention = own if part.kind == "loss" else theirs
    if _has_opposite_sign(trial, part):
        return cause("sign.opposite", **words)
    may_leave_out = not (part.declared or pinned) and "loss" in (part.kind, anchor.kind)
    if not own.has_the_class_weights_of(theirs):
        found = cause("other-objective.classes", own=own.class_text(), other=other, theirs=theirs.class_text())
        is_left_out = may_leave_out and loss_convention.class_weight is None
        return found.against_expectation() if pinned else found.harmless() if is_left_out else found
    if may_leave_out and not same_ridge and not loss_convention.is_penalised:
        penalised = theirs if part.kind == "loss" else own
        name = part.name if part.kind == "loss" else other
        found = cause("ridge.unpenalised", theirs=penalised.penalty_text(), other=name).harmless()
    elif math.isclose(own.scale, 1 / FEW_ROWS) and (own.reduction, theirs.reduction, theirs.scale) == (
        "sum",
        "mean",
        1,
    ):
        found = cause("stale-state.rows", rows=FEW_ROWS)
    elif own.reduction != theirs.reduction and (same_ridge or not only_printed):
        key = "sum-vs-mean.sums" if own.reduction == "sum" else "sum-vs-mean.averages"
        found = cause(key, times=f"{ratio:.6g} * " if rescaled else "", **words)
    elif rescaled and (same_ridge or not only_printed):
        bases = [b for b in (2, 10) if math.isclose(abs(math.log(ratio)), abs(math.log(math.log(b))), rel_tol=1e-5)]
        found = cause("scale.factor", hint="".join(f", as if one used log base {base}" for base in bases), **words)
    elif own.l2 and theirs.l2 and own.penalize_intercept != theirs.penalize_intercept:
        found = cause("ridge.with_intercept" if own.penalize_intercept else "ridge.without_intercept", **words)
    else:
        found = cause(
            "ridge.differs", own=own.penalty_text(), theirs=theirs.penalty_text(), detail=_gap(own, theirs), **words
        )
    if pinned:
        return found.against_expectation()
    return found.harmless() if only_printed and same_ridge else found


def _gap(own: Convention, theirs: Convention) -> str:
    if not (own.l2 and theirs.l2) or own.has_the_ridge_of(theirs):
        return ""
    if own.l2_power != theirs.l2_power:
        return " (only one of them divides the penalty by n)"
    return f" (a factor of {own.l2 / theirs.l2:.4g})"


def lower_part(part: Derivative) -> Derivative | None:
    companions = (each for each in part.companions if isinstance(each, Derivative))
    return next((each for each in companions if each.kind == LOWER.get(part.kind)), None)


def matches_differences(trial: Trial, part: Derivative, case: Case) -> str | None:
    """The gradient against differences of the loss, or the Hessian against differences of the gradient."""
    lower = lower_part(part)
    assert lower is not None
    computed = lower.computed
    if part.kind == "grad" and computed.convention.l1 and not part.computed.convention.l1:
        raise Moot("it is the gradient of the smooth part alone")
    single = computed.tolerance == SINGLE
    steps = (0.1 if single else 1e-3) / np.tile(case.column_sizes, case.sets)
    if computed.convention.l1 and (np.abs(case.w) <= steps).any():
        raise Unjudged("a difference would cross the corner of L1")
    noise = computed.allowance(case) * (1 if single else 1e3 * EPS / computed.tolerance)
    estimate, error = differentiate(lambda w: lower.value(replace(case, w=w)), case.w, steps, noise)
    return mismatch(part, case, estimate, error + 2 * part.computed.allowance(case))


def is_symmetric_psd(trial: Trial, part: Derivative, case: Case) -> str | None:
    """The Hessian is symmetric and positive semi-definite."""
    hessian, allowance = part.value(case), part.computed.allowance(case)
    if not (np.abs(hessian - hessian.T) <= 2 * allowance).all():
        return f"{part.label} is not symmetric: {show(hessian)}"
    units = np.sqrt(allowance.diagonal())
    if (lowest := np.linalg.eigvalsh(hessian / np.outer(units, units))[0]) < -len(hessian):
        return f"{part.label} has a negative eigenvalue, {-lowest:.2g} times what rounding allows: {show(hessian)}"
    return None


def _require_smooth(part: Derivative) -> None:
    if part.is_lawful and part.computed.convention.l1:
        raise Moot("an update under L1 may stop at zero")


def is_linear_in_step(trial: Trial, part: Derivative, case: Case) -> str | None:
    """An update's move is proportional to its step."""
    _require_smooth(part)
    small = part.value(replace(case, step=case.step / 8))
    return mismatch(part, case, small, 3e-6 * (np.abs(small).max() + 8 * np.abs(case.w) / case.step) + 1e-300)


def why_not_linear(trial: Trial, part: Derivative, failures: list[Case]) -> Cause:
    return somewhere.nonlinear_step(part)


def descends_below_safe_step(trial: Trial, part: Derivative, case: Case) -> str | None:
    """Below the safe step the loss never rises."""
    _require_smooth(part)
    standard = trial.standard(part)
    objective = standard.objective(case)
    step, w = case.step * 2 / (standard.factor(case.n) * lipschitz(objective)), case.w + 0.5
    for update in range(1, 16):
        w, before = w - step * part.value(replace(case, w=w, step=step)), objective.loss(w)
        if not objective.loss(w) <= before * (1 + 10 * part.computed.tolerance):
            return (
                f"at {case.step:g} times the safe step, update {update} raises the loss from "
                f"{before:.8g} to {objective.loss(w):.8g}"
            )
    return None


def has_the_predicted_rate(trial: Trial, part: Derivative, case: Case) -> str | None:
    """Start just off the optimum, along its steepest direction: each update multiplies the gap by 1 - 2c."""
    _require_smooth(part)
    standard = trial.standard(part)
    objective, optimum = targets.target(case, standard)
    values, vectors = np.linalg.eigh(objective.hessian(optimum))
    step, rate = case.step * 2 / (standard.factor(case.n) * values[-1]), abs(1 - 2 * case.step)
    updates = math.ceil(math.log(10) / math.log(rate)) if rate > 1 else 3
    largest_gap = (3e-2 if part.computed.tolerance == SINGLE else 1e-3) / np.linalg.norm(case.rows, axis=1).max()
    gap = largest_gap / max(rate**updates, 1)
    w = optimum + gap * vectors[:, -1]
    for _ in range(updates):
        w = w - step * part.value(replace(case, w=w, step=step))
    growth = float(np.linalg.norm(w - optimum)) / gap
    if abs(growth - rate**updates) <= 0.1 * max(rate**updates, 1):
        return None
    return (
        f"at {case.step:g} times the critical step, {updates} updates multiply the distance to the "
        f"optimum by {growth:.4g}, not {rate**updates:.4g}"
    )
