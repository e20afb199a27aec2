"""Every property, in the order in which it is tried: causes come before their consequences."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from lrcheck.checks import cases, fit_properties, properties
from lrcheck.checks.cases import Case, Family
from lrcheck.checks.causes import Cause
from lrcheck.checks.subject import DERIVATIVES, SOLVERS, Subject
from lrcheck.checks.trial import Trial


class Property(NamedTuple):
    name: str
    judge: Callable[[Trial, str, Case], str | None]
    family: Family
    explain: Callable[[Trial, str, list[Case]], Cause] | str  # or the key of its only cause
    severity: str = "wrong"
    confirms: bool = False  # a second opinion, which even a fragile part would spoil
    relies_on: tuple[str, ...] = ()  # other parts whose faults would show here too
    part: str = ""


def catalogue(subject: Subject, harsh: bool = False, own_data: Family | None = None) -> list[Property]:
    derivatives = [part for part in subject.parts if part in DERIVATIVES]
    agrees = Property("agrees", properties.agrees, cases.ORDINARY, properties.why_disagrees)
    stages = [
        *((part, _alone(part, own_data)) for part in derivatives),
        *((part, [agrees]) for part in derivatives),
        *((part, _second_opinions(part, derivatives)) for part in derivatives),
        *((part, _solver(part, subject, harsh, own_data)) for part in subject.parts if part in SOLVERS),
    ]
    uses = {"update": ("grad",), "fit": DERIVATIVES}
    return [
        each._replace(name=f"{part}_{each.name}", part=part, relies_on=uses.get(part, each.relies_on))
        for part, stage in stages
        for each in stage
    ]


def _alone(part: str, own_data: Family | None) -> list[Property]:
    p, few = properties, cases.ORDINARY._replace(strategy=None)
    families = {"is_logistic": cases.ORDINARY, "on_any_shape": cases.SHAPES, "on_any_values": cases.VALUES}
    families |= {"on_your_data": own_data} if own_data else {}
    return [
        Property("keeps_arguments", p.keeps_arguments, few, p.why_arguments_change),
        Property("is_repeatable", p.is_repeatable, few, p.why_not_repeatable),
        *[Property("is_linear_in_step", p.is_linear_in_step, cases.STEPS, p.why_not_linear)] * (part == "update"),
        *(Property(name, p.is_logistic, family, p.why_not_logistic) for name, family in families.items()),
        Property("at_large_logits", p.survives_large_logits, cases.LARGE_LOGITS, p.why_fragile, "fragile"),
    ]


def _second_opinions(part: str, given: list[str]) -> list[Property]:
    p, lower, found = properties, {"grad": "loss", "hess": "grad"}.get(part, ""), []
    if lower in given:
        differences = Property("matches_differences", p.matches_differences, cases.VALUES, "unexplained.differences")
        found.append(differences._replace(relies_on=(lower,)))
    if part == "hess":
        found.append(Property("is_symmetric_psd", p.is_symmetric_psd, cases.LARGE_LOGITS, "wrong-hessian.indefinite"))
    if part == "update":
        dynamics = partial(Property, explain="wrong-step.threshold")
        found += [
            dynamics("descends_below_safe_step", p.descends_below_safe_step, cases.BELOW_THRESHOLD),
            dynamics("attracted_below_critical_step", p.has_the_predicted_rate, cases.BELOW_THRESHOLD),
            dynamics("repelled_above_critical_step", p.has_the_predicted_rate, cases.ABOVE_THRESHOLD),
        ]
    return [each._replace(confirms=True) for each in found]


def _solver(part: str, subject: Subject, harsh: bool, own_data: Family | None) -> list[Property]:
    p, few, one = fit_properties, cases.FEW_GENTLE, cases.FEW_GENTLE._replace(strategy=None)
    settings = [
        ("is_optimal", p.is_optimal_where_easy, cases.GENTLE, ""),
        ("on_many_rows", p.is_optimal_where_easy, cases.MANY_ROWS, " on many rows"),
        ("on_unscaled_data", p.is_optimal, cases.UNSCALED, " on mildly unscaled data"),
        ("is_stable_on_wild_scales", p.is_stable, cases.WILD_SCALES, " on unscaled data"),
        ("is_stable_with_leverage", p.is_stable, cases.LEVERAGE, " with high-leverage rows"),
        ("on_your_data", p.is_optimal, own_data, " on your data"),
        ("on_harsh_data", p.is_optimal, cases.HARSH if harsh else None, " on ill-conditioned data"),
    ]
    predicts = Property("predicts_from_its_weights", p.predicts_from_its_weights, few, p.why_predictions_differ)
    weights = Property("weights_repeat_rows", p.weights_repeat_rows, few, "row-weights.samples")
    return [
        Property("keeps_arguments", properties.keeps_arguments, one, properties.why_arguments_change),
        *[predicts] * (part == "estimator"),
        *(Property(n, judge, on, partial(p.why_not_optimal, setting=s)) for n, judge, on, s in settings if on),
        Property("ignores_row_order", p.ignores_row_order, few, "not-invariant.order"),
        Property("mirrors_label_flips", p.mirrors_label_flips, few, "not-invariant.labels"),
        Property("follows_units", p.follows_units, few, "not-invariant.units"),
        *[weights] * subject.accepts_weights(part),
        *[Property("agrees_with_peers", p.agrees_with_peers, cases.HARSH, "peer-mismatch.peers")] * harsh,
    ]
