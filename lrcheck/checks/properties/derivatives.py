"""A loss, a gradient, a Hessian or an update must have the values of a logistic regression."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from lrcheck.checks.cases import Case, Moot, Unjudged
from lrcheck.checks.causes import somewhere
from lrcheck.checks.causes.everywhere import COLUMNS, Inquiry
from lrcheck.checks.causes.words import UNEXPLAINED, Cause, cause
from lrcheck.checks.computed import SINGLE
from lrcheck.checks.parts import Derivative, Misbehaviour
from lrcheck.checks.probes import FEW_ROWS
from lrcheck.checks.properties.differences import differentiate
from lrcheck.checks.trial import Trial, mismatch, show
from lrcheck.model.arrays import EPS

MODERATE_LOGIT = 8
_ROUNDING_SHARE = 1e-5  # of the allowance, which exact code in double precision stays under
LOWER = {"grad": "loss", "hess": "grad"}  # what each is the derivative of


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
