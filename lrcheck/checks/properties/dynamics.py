"""What must hold of an update as its step changes."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lrcheck.checks import targets
from lrcheck.checks.cases import Case, Moot
from lrcheck.checks.causes import somewhere
from lrcheck.checks.causes.words import Cause
from lrcheck.checks.computed import SINGLE
from lrcheck.checks.parts import Derivative
from lrcheck.checks.trial import Trial, mismatch
from lrcheck.solvers.descent import lipschitz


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
