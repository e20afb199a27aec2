"""The parts of one implementation must belong to one objective."""

from __future__ import annotations

import math
from dataclasses import replace

from lrcheck.checks.cases import Case
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.conventions import Convention
from lrcheck.checks.parts import Derivative
from lrcheck.checks.probes import FEW_ROWS, MORE_ROWS
from lrcheck.checks.trial import Trial, mismatch

_KIND_NAMES = {"loss": "loss", "grad": "gradient", "hess": "Hessian", "update": "update"}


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
        found = cause(key, times=f"{ratio:.6g} * " if rescaled else "", few=FEW_ROWS, more=MORE_ROWS, **words)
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
