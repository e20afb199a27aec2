"""Judge a fit by how far it is from optimal, and say why it is not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lrcheck.checks.cases import Case, fit_probes
from lrcheck.checks.causes import UNEXPLAINED
from lrcheck.checks.conventions import Convention
from lrcheck.checks.formulas import FORMULAS, Cause
from lrcheck.checks.subject import Subject
from lrcheck.objective import Array, Objective
from lrcheck.solvers.optimum import find_optimum
from lrcheck.solvers.run import Status


class Unjudged(Exception):
    """This case says nothing about this property."""


class Target(NamedTuple):
    objective: Objective
    w: Array

    def excess(self, w: Array) -> float:
        """The loss above the optimum, per row. Near it, the quadratic form keeps the digits that a difference loses."""
        gap, rows = w - self.w, self.objective.total_weight
        excess = float(self.objective.loss(w) - self.objective.loss(self.w)) / rows
        if excess < 1e-9:
            bend = self.objective.curvatures(self.w) @ self.objective.margins(
                gap
            ) ** 2 + gap @ self.objective.penalty_gradient(gap)
            return float(bend) / 2 / rows
        return excess if excess < math.inf else math.inf

    @property
    def gain(self) -> float:
        return self.excess(np.zeros_like(self.w))


def target(case: Case, convention: Convention) -> Target:
    objective = convention.objective(case)
    raw = Objective(case.rows[:, 1:], 2 * case.labels - 1, case.repeats, True, objective.ridge)
    if (found := find_optimum(raw)).status != Status.CONVERGED:
        raise Unjudged("the data have no unique optimum")
    return Target(objective, found.run.w)


def implied_convention(answers: list[Array], tol: float) -> Convention | None:
    """The ridge, if any, for which a fit's answers on the probes are optimal."""
    cases = fit_probes()

    def worst(convention: Convention) -> float:
        # Relative to the gain, or a few steps of descent would pass for a heavy ridge.
        targets = [target(case, convention) for case in cases]
        return max(t.excess(w) / min(4 * t.gain, 1.0) for t, w in zip(targets, answers))

    if not np.isfinite(answers[0]).all():
        return None
    best = plain = Convention(None)
    least = worst(plain) / 10  # a ridge must explain far more than no ridge does
    for intercept, standardized in [(False, False), (True, False), (False, True)] if least > 1e-13 else ():
        unit = replace(plain, l2=1.0, penalize_intercept=intercept, standardized=standardized)
        pulls = [unit.objective(case).penalty_gradient(w) for case, w in zip(cases, answers)]
        downhill = np.concatenate([case.likelihood.downhill(w) for case, w in zip(cases, answers)])
        for power in (0, 1, -1):
            pull = np.concatenate([pull * float(case.n) ** power for case, pull in zip(cases, pulls)])
            if not 0 < (l2 := float(pull @ downhill / (pull @ pull))) < 1e6:
                continue
            for digits in (0, 1, 2, 12):
                candidate = replace(unit, l2=float(f"{l2:.{digits}e}"), l2_power=power)
                if (excess := worst(candidate)) < least:
                    best, least = candidate, max(excess / 4, 1e-24) if excess > 1e-20 else 0.0
    return best if worst(best) <= tol else None


def explain(
    subject: Subject, part: str, case: Case, convention: Convention, tol: float, setting: str
) -> Cause:
    """`setting` says where the fit fails, such as " on many rows"; it is empty for the gentlest problems."""
    w, goal = subject.value(part, case), target(case, convention)
    for other, cause in _other_answers(case, convention, goal, w) if np.isfinite(w).all() else ():
        if goal.excess(goal.w + (w - other)) <= min(tol, goal.excess(w) / 30):
            return cause
    if not setting and np.isfinite(w).all() and w.any():
        # The answer may zero the gradient of another loss.
        terms = np.abs(case.X).sum(0)
        for formula in FORMULAS:
            if (
                (gradient := formula.value("grad", replace(case, w=w))) is not None
                and (np.abs(gradient) < 2e-5 * terms).all()
                and np.abs(w).max() < 20
            ):
                return formula.cause._replace(says=f"minimises another objective: it {formula.cause.says}")
        pull = case.likelihood.downhill(w)[1:] * np.sign(w[1:])
        if np.count_nonzero(w[1:]) > 1 and np.ptp(active := pull[w[1:] != 0]) < 0.01 * active.min():
            return Cause(
                "other-penalty",
                f"minimises the loss with an L1 penalty of {active.mean():.3g}",
                "Use a ridge, or no penalty.",
            )
    if "leverage" in setting:
        return overshoot("ends far above the loss that it started from")
    excess, gap = goal.excess(w), w - goal.w
    values, vectors = np.linalg.eigh(goal.objective.hessian(goal.w))
    steep = (
        np.isfinite(w).all()
        and values[-1] * (vectors[:, -1] @ gap) ** 2 > 0.6 * values @ (gap @ vectors) ** 2
    )
    if not excess <= goal.gain * 1.001 or (steep and setting):
        result = (
            "NaN or infinite weights"
            if not np.isfinite(w).all()
            else f"a loss {excess:.3g} per row above the optimum"
        )
        fix = "Take the step from the data (below 2 / L, L = the top eigenvalue of X'X / 4), or use a line search."
        return Cause(
            "unstable-fit",
            f"is unstable{setting}: it diverges or oscillates and returns {result}, as a step that is too large or of the wrong sign does",
            fix,
        )
    if not np.array_equal(subject.value(part, case), w):
        return Cause(
            "stops-early",
            f"stops{setting} at a random point {excess:.2g} per row above the optimal loss",
            "Decay the step, or finish with full-batch steps.",
        )
    if goal.objective.downhill(w) @ goal.w > 0 or goal.excess(w) < goal.gain / 10:
        error = np.linalg.norm(gap) / np.linalg.norm(goal.w)
        says = f"stops early{setting}, before it has converged: its weights are {error:.1%} from the optimum, its loss {excess:.2g} per row above"
        return Cause(
            "stops-early",
            says,
            "Iterate until the gradient is small: raise the iteration limit or tighten the tolerance.",
        )
    return UNEXPLAINED


def overshoot(outcome: str) -> Cause:
    return Cause(
        "overshoot",
        f"overshoots on high-leverage rows, as full Newton steps do, and {outcome}",
        "Add a line search: halve the step until the loss falls.",
    )


def _other_answers(
    case: Case, convention: Convention, goal: Target, w: Array
) -> Iterator[tuple[Array, Cause]]:
    """What a solver that works would return after each common slip."""
    best, mean, spread = goal.w, case.X[:, 1:].mean(0), case.X[:, 1:].std(0)
    undo = "Convert back: divide the weights by the scales, then subtract weights @ means from the intercept."
    yield (
        -best,
        Cause(
            "sign",
            "returns the negative of the optimum, as if the classes were swapped",
            "Use p = sigmoid(z) for label 1.",
        ),
    )
    for order, place in [(-1, "last"), (1, "first")]:
        yield (
            np.roll(best, order),
            Cause(
                "intercept",
                f"returns the intercept {place}",
                f"Pass intercept='{place}', or reorder the result.",
            ),
        )
    scalings = {
        "standardised": spread,
        "standardised ": case.X[:, 1:].std(0, ddof=1),
        "centred": 1 + 0 * spread,
    }
    for name, scale in scalings.items():
        says = f"returns the weights for {name.strip()} columns, not in the units of X"
        yield np.r_[best[0] + mean @ best[1:], best[1:] * scale], Cause("wrong-units", says, undo)
    yield (
        np.r_[best[0] + mean @ best[1:], best[1:]],
        Cause("wrong-units", "does not move the intercept back after centring", undo),
    )
    units = w[1:] / best[1:]
    for scale in (
        spread,
        np.abs(case.X[:, 1:]).max(0),
        np.ptp(case.X[:, 1:], axis=0),
        np.linalg.norm(case.X[:, 1:], axis=0),
        spread**2,
        1 / spread,
    ):
        yield (
            np.r_[w[0], best[1:] * scale],
            Cause("wrong-units", "returns the weights for rescaled columns, not in the units of X", undo),
        )
    yield (
        np.r_[w[0], best[1:]],
        Cause("intercept", f"has the right weights but the intercept {w[0]:.4g}, not {best[0]:.4g}", undo),
    )
    if abs(math.log(abs(factor := float(np.median(units))) or 1.0)) > 0.3 and len(best) > 2:
        yield (
            factor * best,
            Cause(
                "wrong-units",
                f"returns {factor:.4g} times the optimum",
                "Check the label coding and the base of the logarithm.",
            ),
        )
    if np.array_equal(w, np.round(w, 2)) and w.any():
        yield w, Cause("truncation", "returns rounded or truncated weights", "Keep them as floats.")
    without = replace(
        goal.objective,
        X=goal.objective.X[:, 1:],
        ridge=None if goal.objective.ridge is None else goal.objective.ridge[1:],
    )
    yield (
        np.r_[0.0, find_optimum(without).run.w],
        Cause("intercept", "fits no intercept", "Update the intercept with the other weights."),
    )
    balance = np.where(case.y == 1, 0.5 / case.y.mean(), 0.5 / (1 - case.y.mean()))
    subsets = {
        "weights the classes to be balanced": balance,
        "ignores the last row": np.arange(case.n) < case.n - 1,
        "ignores the first row": np.arange(case.n) > 0,
    }
    subsets |= {
        f"uses only the first {count} rows": np.arange(case.n) < count
        for count in (32, 64, 100, 128, 256, 500, 512, 1000, 1024, 5000, 10_000)
        if count < case.n
    }
    for says, weights in subsets.items():
        found = find_optimum(
            Objective(case.X[:, 1:], 2 * case.y - 1, 1.0 * weights, True, goal.objective.ridge)
        )
        yield (
            found.run.w,
            Cause("row-weights" if "balanced" in says else "rows-left-out", says, "Count each row once."),
        )
