"""Every property, in the order in which it is tried: causes come before their consequences."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from lrcheck.checks import cases, fit_properties, properties
from lrcheck.checks.cases import Case, Family
from lrcheck.checks.causes import UNEXPLAINED
from lrcheck.checks.formulas import Cause
from lrcheck.checks.subject import DERIVATIVES, SOLVERS, Subject
from lrcheck.checks.trial import Trial

Explain = Callable[[Trial, str, list[Case]], Cause]


class Property(NamedTuple):
    name: str
    part: str
    judge: Callable[[Trial, str, Case], str | None]
    family: Family
    explain: Explain
    severity: str = "wrong"
    relies_on: tuple[str, ...] = ()  # other parts whose faults would show here too
    confirms: bool = False  # a second opinion, which even a fragile part would spoil


def _always(cause: Cause) -> Explain:
    return lambda trial, part, failures: cause


def catalogue(subject: Subject, harsh: bool = False, own_data: Family | None = None) -> list[Property]:
    derivatives = [part for part in subject.parts if part in DERIVATIVES]
    found = [each for part in derivatives for each in _alone(part, own_data)]
    found += [
        Property("agrees", part, properties.agrees, cases.ORDINARY, properties.why_disagrees)
        for part in derivatives
    ]
    found += _second_opinions(derivatives)
    for part in subject.parts:
        if part in SOLVERS:
            used = ("loss", "grad", "hess", "update") if part == "fit" else ()
            found += [each._replace(relies_on=used) for each in _solver(part, subject, harsh, own_data)]
    return [each._replace(name=f"{each.part}_{each.name}") for each in found]


def _alone(part: str, own_data: Family | None) -> Iterator[Property]:
    entry = partial(Property, part=part, relies_on=("grad",) * (part == "update"))
    few = cases.ORDINARY._replace(strategy=None)
    yield entry(
        "keeps_arguments",
        judge=properties.keeps_arguments,
        family=few,
        explain=properties.why_arguments_change,
    )
    yield entry(
        "is_repeatable", judge=properties.is_repeatable, family=few, explain=properties.why_not_repeatable
    )
    if part == "update":
        yield entry(
            "is_linear_in_step",
            judge=properties.is_linear_in_step,
            family=cases.STEPS,
            explain=properties.why_not_linear,
        )
    families = {
        "is_logistic": cases.ORDINARY,
        "on_any_shape": cases.SHAPES,
        "on_any_values": cases.VALUES,
        "on_your_data": own_data,
    }
    for name, family in families.items():
        if family:
            yield entry(
                name, judge=properties.is_logistic, family=family, explain=properties.why_not_logistic
            )
    yield entry(
        "at_large_logits",
        judge=properties.survives_large_logits,
        family=cases.LARGE_LOGITS,
        explain=properties.why_fragile,
        severity="fragile",
    )


def _second_opinions(parts: list[str]) -> Iterator[Property]:
    entry = partial(Property, confirms=True)
    for part, lower in [("grad", "loss"), ("hess", "grad")]:
        if part in parts and lower in parts:
            cause = UNEXPLAINED._replace(
                says=f"is not the derivative of {lower} by finite differences (unexplained)"
            )
            yield entry(
                "matches_differences",
                part,
                properties.matches_differences,
                cases.VALUES,
                _always(cause),
                relies_on=(lower,),
            )
    if "hess" in parts:
        cause = Cause(
            "wrong-hessian", "is not symmetric and positive semi-definite", "Use X' diag(p (1 - p)) X."
        )
        yield entry(
            "is_symmetric_psd", "hess", properties.is_symmetric_psd, cases.LARGE_LOGITS, _always(cause)
        )
    if "update" in parts:
        dynamics = partial(
            entry, part="update", explain=properties.why_another_threshold, relies_on=("grad",)
        )
        yield dynamics(
            "descends_below_safe_step",
            judge=properties.descends_below_safe_step,
            family=cases.BELOW_THRESHOLD,
        )
        yield dynamics(
            "attracted_below_critical_step",
            judge=properties.has_the_predicted_rate,
            family=cases.BELOW_THRESHOLD,
        )
        yield dynamics(
            "repelled_above_critical_step",
            judge=properties.has_the_predicted_rate,
            family=cases.ABOVE_THRESHOLD,
        )


def _solver(part: str, subject: Subject, harsh: bool, own_data: Family | None) -> Iterator[Property]:
    one = cases.FEW_GENTLE._replace(strategy=None)
    yield Property("keeps_arguments", part, properties.keeps_arguments, one, properties.why_arguments_change)
    for name, judge, family, setting in [
        ("is_optimal", fit_properties.is_optimal_where_easy, cases.GENTLE, ""),
        ("on_many_rows", fit_properties.is_optimal_where_easy, cases.MANY_ROWS, " on many rows"),
        ("on_unscaled_data", fit_properties.is_optimal, cases.UNSCALED, " on mildly unscaled data"),
        ("is_stable_on_wild_scales", fit_properties.is_stable, cases.WILD_SCALES, " on unscaled data"),
        ("is_stable_with_leverage", fit_properties.is_stable, cases.LEVERAGE, " with high-leverage rows"),
        ("on_your_data", fit_properties.is_optimal, own_data, " on your data"),
        (
            "on_harsh_data",
            fit_properties.is_optimal,
            cases.HARSH if harsh else None,
            " on ill-conditioned data",
        ),
    ]:
        if family:
            yield Property(
                name, part, judge, family, partial(fit_properties.why_not_optimal, setting=setting)
            )
    converge = "Run it to convergence on all the rows."
    laws = [
        (
            "ignores_row_order",
            fit_properties.ignores_row_order,
            Cause("not-invariant", "depends on the order of the rows", converge),
        ),
        (
            "mirrors_label_flips",
            fit_properties.mirrors_label_flips,
            Cause("not-invariant", "does not treat the two classes alike", converge),
        ),
        (
            "follows_units",
            fit_properties.follows_units,
            Cause("not-invariant", "does not follow a change of units", converge),
        ),
    ]
    if subject.accepts_weights(part):
        laws.append(
            (
                "weights_repeat_rows",
                fit_properties.weights_repeat_rows,
                Cause(
                    "row-weights",
                    "does not treat a sample weight of k as k copies of the row",
                    "Multiply each row's loss by its weight.",
                ),
            )
        )
    if part == "estimator":
        laws.append(
            (
                "predicts_from_its_weights",
                fit_properties.predicts_from_its_weights,
                Cause(
                    "wrong-predictions",
                    "makes predictions that do not follow from its fitted weights",
                    "Use z = X @ coef + intercept, p = sigmoid(z) for the second class, and z > 0.",
                ),
            )
        )
    for name, judge, cause in laws:
        yield Property(name, part, judge, cases.FEW_GENTLE, _always(cause))
    if harsh:
        cause = Cause(
            "peer-mismatch",
            "disagrees with scikit-learn or statsmodels",
            "Standard errors are the square roots of the inverse Hessian's diagonal.",
        )
        yield Property(
            "agrees_with_peers", part, fit_properties.agrees_with_peers, cases.HARSH, _always(cause)
        )
