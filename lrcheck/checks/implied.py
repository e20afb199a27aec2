"""The convention, if any, under which a fit's answers are optimal."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from lrcheck.checks.cases import Case, Unjudged
from lrcheck.checks.conventions import Convention, class_weightings
from lrcheck.checks.targets import target
from lrcheck.model.arrays import Array

PLAIN = Convention(None)
_POWERS = (0, 1, -1)
_ROUNDING = 1e-20  # an excess that nothing could improve on
_FORMS_VERIFIED = 3  # of each kind, the best by their gradients
_REFINEMENTS = 5
_NEARLY_ZERO = 1e-5  # not every L1 solver gives exact zeros


def implied_convention(
    cases: list[Case], answers: list[Array], tol: float, richer: bool = True, exactly: bool = True
) -> Convention | None:
    """The simplest that fits. `richer` allows more than a ridge. `exactly` looks for a faint one too."""
    has_slopes = any(np.abs(w[case.slopes]).max() > _NEARLY_ZERO for case, w in zip(cases, answers))
    if not (has_slopes and all(np.isfinite(w).all() for w in answers)):
        return None

    @cache
    def worst(convention: Convention) -> float:
        try:
            targets = [target(case, convention) for case in cases]
        except Unjudged:
            return math.inf
        # Relative to the gain, or a few steps of descent would pass for a heavy ridge.
        return max(goal.excess(w) / min(max(4 * goal.gain, 1e-9), 1.0) for goal, w in zip(targets, answers))

    best, points = PLAIN, [_Point(case, w) for case, w in zip(cases, answers)]
    # No gradient within the tolerance is steeper, with room for a penalty's own curvature.
    steepest = math.sqrt(sum(10 * tol * case.total * np.sum(case.X**2) for case in cases))
    for kind, forms in enumerate(_kinds(cases[0].class_count)):
        is_richer = kind > 0
        enough = tol if not exactly else tol / 10 if is_richer else 1e-12
        if worst(best) <= enough or (is_richer and not richer):
            break
        least = worst(best) / (30 if is_richer else 10)  # a further term must explain far more
        solved = sorted(filter(None, (_solved(form, points) for form in forms)), key=lambda each: each[0])
        for slope, found in solved[:_FORMS_VERIFIED]:
            if slope > steepest or worst(found) > 10 * min(least, tol):
                continue
            for candidate in (_rounded(found, digits) for digits in (0, 1, 2, 3, 12)):
                if least and (excess := worst(candidate)) < least:
                    best, least = candidate, excess / 4 if excess > _ROUNDING else 0.0
    return best if worst(best) <= tol else None


class _Point:
    """One answer, and what each class's rows pull it towards."""

    def __init__(self, case: Case, w: Array) -> None:
        self.case, self.w = case, w
        alone = np.eye(case.class_count)
        self.downhills = np.array([case.with_class_factors(each).likelihood.downhill(w) for each in alone])


def _kinds(classes: int) -> Iterator[list[Convention]]:
    """Conventions whose strengths and weights are still to be found, by how many of those there are."""
    scopes = list(product(_POWERS, [(False, False), (True, False), (False, True)]))
    ridges = [replace(PLAIN, l2=1.0, l2_power=k, penalize_intercept=a, standardized=b) for k, (a, b) in scopes]
    lassos = [replace(PLAIN, l1=1.0, l1_power=k, l1_on_intercept=a, standardized=b) for k, (a, b) in scopes]
    nets = [replace(r, l1=1.0, l1_power=r.l2_power, l1_on_intercept=r.penalize_intercept) for r in ridges]
    scaled = [replace(each, intercept_share=0.5) for each in [*ridges, *lassos] if _has_intercept_penalty(each)]

    def weighted(forms: list[Convention]) -> list[Convention]:
        return [
            replace(form, class_weight=each.class_weight, normalize_class_weight=each.normalize_class_weight)
            for form, each in product(forms, class_weightings((1.0,) * classes))
        ]

    yield ridges
    yield [*lassos, *weighted([PLAIN])[:2]]
    yield [*nets, *scaled, *weighted([*ridges, *lassos])]
    yield weighted([*nets, *scaled])


def _has_intercept_penalty(form: Convention) -> bool:
    return form.penalize_intercept or form.l1_on_intercept


def _solved(form: Convention, points: list[_Point]) -> tuple[float, Convention] | None:
    """The numbers that bring the gradient nearest to zero at the answers, and what is left of it."""
    found = form
    for _ in range(_REFINEMENTS if isinstance(form.class_weight, tuple) and form.normalize_class_weight else 1):
        blocks = [_equations(form, found, point) for point in points]
        terms = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        downhill = terms.pop("downhill")
        if len(downhill) < len(terms) + 2:
            return None
        design = np.column_stack([*terms.values(), 0 * downhill])
        numbers = np.linalg.lstsq(design, downhill)[0]
        shares = dict(zip(terms, map(float, numbers)))
        if not all(0 < share < 1e6 for share in shares.values()):
            return None
        found = replace(form, l2=shares.get("l2", 0.0), l1=shares.get("l1", 0.0))
        if "intercept" in shares:
            found = replace(found, intercept_share=shares["intercept"] / (found.l2 or found.l1))
        if isinstance(form.class_weight, tuple):
            found = replace(
                found, class_weight=(1.0, *(shares[f"class {k}"] for k in range(1, len(form.class_weight))))
            )
    return float(np.linalg.norm(design @ numbers - downhill)), found


def _equations(form: Convention, so_far: Convention, point: _Point) -> dict[str, Array]:
    """Terms that, each times its unknown, sum to "downhill" at an optimum. Zeros under L1 say nothing."""
    case, w, factors = point.case, point.w, so_far.class_factors(point.case)
    terms = {"downhill": factors @ point.downhills}
    if isinstance(form.class_weight, tuple):
        first, *others = factors[0] * point.downhills
        terms = {"downhill": first} | {f"class {k}": -each for k, each in enumerate(others, 1)}
    penalty = replace(form, intercept_share=1.0).penalty(case)
    pulls = {"l2": penalty.gradient(w), "l1": penalty.corners(len(w)) * np.sign(w)}
    pulls = {name: pull for name, pull in pulls.items() if getattr(form, name)}
    if form.intercept_share != 1:
        pulls = {name: pull * case.slopes for name, pull in pulls.items()} | {
            "intercept": sum(pulls.values()) * ~case.slopes
        }
    in_play = (np.abs(w) > _NEARLY_ZERO) | (penalty.corners(len(w)) == 0)
    return {name: term[in_play] for name, term in (terms | pulls).items()}


def _rounded(convention: Convention, digits: int) -> Convention:
    def short(value: float) -> float:
        return float(f"{value:.{digits}e}")

    weights = convention.class_weight
    return replace(
        convention,
        l2=short(convention.l2),
        l1=short(convention.l1),
        intercept_share=short(convention.intercept_share),
        class_weight=tuple(map(short, weights)) if isinstance(weights, tuple) else weights,
    )
