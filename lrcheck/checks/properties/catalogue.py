"""Every property, in the order in which it is tried: causes come before their consequences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from lrcheck.checks import families, promises
from lrcheck.checks.cases import Case
from lrcheck.checks.causes.answers import Setting
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.families import Family
from lrcheck.checks.parts import Derivative, Part, Predictor, Solver
from lrcheck.checks.probes import MORE_ROWS, fit_probes, probes, training_probe
from lrcheck.checks.properties import derivatives, predictions, reuse, solvers, training, wiring
from lrcheck.checks.trial import Trial
from lrcheck.solvers.registry import Promise

Judge = Callable[[Trial, Any, Case], str | None]
Explain = Callable[[Trial, Any, list[Case]], Cause]


class Property(NamedTuple):
    name: str
    judge: Judge
    family: Family
    explain: Explain
    ordinary: bool = True  # whether its cases are. On others, a failure is only fragile or says nothing.
    at_large_logits: bool = False
    fragile: bool = False  # a failure is no fault of the mathematics, whatever its cause
    confirms: bool = False  # a second opinion, which even a fragile part would spoil
    relies_on: tuple[str, ...] = ()  # the kinds of companion whose faults would show here too
    shrinks: int = 300  # attempts at a smaller case
    hardness: Callable[[Trial, Any, Case], float] | None = None  # what Hypothesis steers towards
    setting: Setting | None = None  # for the answer of a fit


class Check(NamedTuple):
    """One property of one part."""

    name: str
    part: Part
    property: Property


def catalogue(trial: Trial, harsh: bool, own_data: Family | None) -> list[Check]:
    parts = trial.parts
    functions = [part for part in parts if isinstance(part, Derivative)]
    stages: list[tuple[Part, list[Property]]] = [
        *(
            (part, [_USES_ITS_ARGUMENTS])
            for part in parts
            if not (part.declared or part.variant) and wiring.doubles(part)
        ),
        *((part, _alone(part, own_data)) for part in functions),
        *((part, [_agreement(part)]) for part in functions),
        *((part, _second_opinions(part)) for part in functions),
        *((part, _other_input(part)) for part in functions),
        *((part, _solver(trial, part, harsh, own_data)) for part in parts if isinstance(part, Solver)),
        *((part, [_PREDICTS._replace(family=_FEW)]) for part in parts if isinstance(part, Predictor)),
    ]
    suffixes = _suffixes(parts)
    return [Check(f"{part.kind}_{each.name}{suffixes[part]}", part, each) for part, stage in stages for each in stage]


def _suffixes(parts: list[Part]) -> dict[Part, str]:
    """The first part of a kind gives its properties their plain names, and the others add their own."""
    seen: Counter[tuple[str, str]] = Counter()
    suffixes = {}
    for part in parts:
        is_first = all(kind != part.kind for kind, _ in seen)
        seen[part.kind, part.label] += 1
        count = seen[part.kind, part.label]
        suffixes[part] = "" if is_first else f"[{part.label}]" if count == 1 else f"[{part.label} {count}]"
    return suffixes


def _only(key: str) -> Explain:
    return lambda trial, part, failures: cause(key)


_FEW = families.ORDINARY._replace(strategy=None)
_PREDICTS = Property(
    "predicts_from_its_weights", predictions.follow_the_weights, _FEW, predictions.why_predictions_differ, shrinks=0
)


_USES_ITS_ARGUMENTS = Property(
    "uses_its_arguments",
    wiring.uses_its_arguments,
    Family(None, lambda: [training_probe(MORE_ROWS, None)]),
    wiring.why_an_argument_is_unused,
    shrinks=0,
)


def _alone(part: Derivative, own_data: Family | None) -> list[Property]:
    logistic = partial(Property, judge=derivatives.is_logistic, explain=derivatives.why_not_logistic)
    if part.variant:
        return [logistic("is_logistic", family=_FEW)]
    found = [Property("keeps_arguments", derivatives.keeps_arguments, _FEW, derivatives.why_arguments_change)]
    if part.declared or part.plan.routine.owner is None:  # a method may well rely on what its object has kept
        found.append(Property("is_repeatable", derivatives.is_repeatable, _FEW, derivatives.why_not_repeatable))
    if part.kind == "update":
        found.append(
            Property("is_linear_in_step", derivatives.is_linear_in_step, families.STEPS, derivatives.why_not_linear)
        )
    found += [
        logistic("is_logistic", family=families.ORDINARY, hardness=derivatives.error_size),
        logistic("on_any_shape", family=families.SHAPES, ordinary=False),
        logistic("on_any_values", family=families.VALUES, ordinary=False),
    ]
    if own_data and not part.classes:
        found.append(
            logistic("on_your_data", family=own_data, judge=partial(reuse.in_its_own_type, derivatives.is_logistic))
        )
    large = Property(
        "at_large_logits", derivatives.survives_large_logits, families.LARGE_LOGITS, derivatives.why_fragile
    )
    found.append(large._replace(at_large_logits=True))
    return [each._replace(relies_on=("grad",)) for each in found] if part.kind == "update" else found


def _agreement(part: Derivative) -> Property:
    # A setting that was seen in a call may have been worked out from that call's number of rows.
    family = Family(None, lambda: probes(MORE_ROWS, 5, 3)) if part.plan.seen else families.ORDINARY
    relies_on = ("grad",) if part.kind == "update" else ()
    return Property(
        "agrees",
        derivatives.agrees,
        family,
        derivatives.why_disagrees,
        relies_on=relies_on,
        shrinks=0 if part.plan.seen else 300,
    )


def _other_input(part: Derivative) -> list[Property]:
    found = []
    if part.accepts_weights and part.kind != "update":
        family = families.weighted(probes(MORE_ROWS, 3, 1), families.FRACTIONS, families.ZEROS, families.HEAVY_WEIGHTS)
        found.append(Property("takes_any_weights", reuse.function_weighs_its_rows, family, reuse.why_weights_fail))
    if part.declared and not part.variant:
        family = families.in_each_container(probes(MORE_ROWS, 4, 1)[0])
        found.append(
            Property("on_any_container", reuse.function_takes_the_container, family, reuse.why_the_container_matters)
        )
    return [each._replace(shrinks=30) for each in found]


def _second_opinions(part: Derivative) -> list[Property]:
    found: list[Property] = []
    if part.variant:
        return found
    if (lower := derivatives.lower_part(part)) and lower.columns == part.columns and part.declared:
        differences = Property(
            "matches_differences", derivatives.matches_differences, families.VALUES, _only("unexplained.differences")
        )
        found.append(differences._replace(relies_on=(lower.kind,)))
    if part.kind == "hess":
        found.append(
            Property(
                "is_symmetric_psd",
                derivatives.is_symmetric_psd,
                families.LARGE_LOGITS,
                _only("wrong-hessian.indefinite"),
                at_large_logits=not part.declared,
            )
        )
    if part.kind == "update":
        dynamics = partial(Property, explain=_only("wrong-step.threshold"), relies_on=("grad", "loss"))
        found += [
            dynamics("descends_below_safe_step", derivatives.descends_below_safe_step, families.BELOW_THRESHOLD),
            dynamics("attracted_below_critical_step", derivatives.has_the_predicted_rate, families.BELOW_THRESHOLD),
            dynamics("repelled_above_critical_step", derivatives.has_the_predicted_rate, families.ABOVE_THRESHOLD),
        ]
    return [each._replace(confirms=True) for each in found]


def _solver(trial: Trial, part: Solver, harsh: bool, own_data: Family | None) -> list[Property]:
    found = []
    if watch := part.watch:
        first = Family(None, lambda: [watch.case])
        both = Family(None, lambda: [each.case for each in (watch, watch.rule and watch.on_more_rows) if each])
        found += [
            Property(
                "follows_the_gradient",
                training.follows_the_gradient,
                both,
                training.why_off_the_gradient,
                relies_on=("grad", "hess", "update"),
                shrinks=0,
            ),
            Property("agrees", training.agrees, first, training.why_disagrees, relies_on=_DERIVATIVES, shrinks=0),
        ]
    if not part.is_main:
        return found
    if part.classes and part.rule:
        huge = Family(None, lambda: [training_probe(MORE_ROWS, part.columns).in_units(1e4)])
        found.append(
            Property(
                "at_large_logits", training.stays_finite, huge, training.why_not_finite, at_large_logits=True, shrinks=0
            )
        )
    one = families.FEW_GENTLE._replace(strategy=None)
    if part.has_answers and not part.beside:
        found.append(
            Property(
                "keeps_arguments",
                derivatives.keeps_arguments,
                one,
                derivatives.why_arguments_change,
                shrinks=_FIT_SHRINKS,
            )
        )
    if predictions.predicting_methods(part):
        found.append(_PREDICTS._replace(family=one if part.rule or part.beside else families.FEW_GENTLE))
    if not part.has_answers:
        return found
    promise = trial.aim(part).promise
    if promise is None:
        return found if trial.aim(part).is_random else found + _repeated_fits(part)
    if promise == Promise.NEIGHBOURHOOD and not (part.rule or harsh):
        noisy = Family(None, lambda: promises.noisy_cases(part))
        return [
            *found,
            Property("ends_near_the_optimum", solvers.ends_near_the_optimum, noisy, solvers.why_not_near, shrinks=0),
        ]
    return [*found, *_answers(part, harsh, own_data), *_weighted_fits(part), *_repeated_fits(part)]


_DERIVATIVES = ("loss", "grad", "hess", "update")
_FIT_SHRINKS = 25


def _answers(part: Solver, harsh: bool, own_data: Family | None) -> list[Property]:
    shrinks = _FIT_SHRINKS if part.declared else 0
    of_answers = partial(Property, relies_on=_DERIVATIVES, shrinks=shrinks)
    gentle, few = families.GENTLE, families.FEW_GENTLE
    if part.beside or not part.declared:  # a file may hold many slow loops
        gentle, few = gentle._replace(strategy=None), few._replace(strategy=None)
    may_overshoot = not part.classes and (part.declared or part.rule is None or part.rule.method == "newton")
    settings: list[tuple[str, Judge, Family | None, Setting]] = [
        ("is_optimal", solvers.is_optimal_where_easy, gentle, Setting.GENTLE),
        ("on_many_rows", solvers.is_optimal_where_easy, families.MANY_ROWS, Setting.MANY_ROWS),
        ("on_unscaled_data", solvers.is_optimal, families.UNSCALED, Setting.UNSCALED),
        ("is_stable_on_wild_scales", solvers.is_stable, families.WILD_SCALES, Setting.WILD),
        ("is_stable_with_leverage", solvers.is_stable, families.LEVERAGE if may_overshoot else None, Setting.LEVERAGE),
        (
            "on_your_data",
            partial(reuse.in_its_own_type, solvers.is_optimal),
            None if part.classes else own_data,
            Setting.OWN_DATA,
        ),
        ("on_harsh_data", solvers.is_optimal, families.HARSH if harsh else None, Setting.HARSH),
    ]
    found = [
        of_answers(name, judge, family, partial(solvers.why_not_optimal, setting=setting), setting=setting)
        for name, judge, family, setting in settings
        if family
    ]
    found = [each._replace(hardness=solvers.conditioning) if each.setting == Setting.HARSH else each for each in found]
    if part.beside:
        return found[:1]
    invariance = partial(of_answers, family=few, setting=Setting.UNSCALED)
    found += [
        invariance("ignores_row_order", solvers.ignores_row_order, explain=_only("not-invariant.order")),
        invariance("follows_units", solvers.follows_units, explain=_only("not-invariant.units")),
    ]
    if part.classes:
        return found
    found.append(invariance("mirrors_label_flips", solvers.mirrors_label_flips, explain=_only("not-invariant.labels")))
    if harsh:
        found.append(
            of_answers(
                "agrees_with_peers",
                solvers.agrees_with_peers,
                families.HARSH,
                _only("peer-mismatch.peers"),
                setting=Setting.HARSH,
            )
        )
    return found


def _weighted_fits(part: Solver) -> list[Property]:
    if not part.accepts_weights:
        return []
    cases = fit_probes()[:2]
    of_weights = partial(Property, explain=reuse.why_weights_fail, relies_on=_DERIVATIVES, shrinks=0)
    return [
        of_weights("weights_repeat_rows", reuse.weights_repeat_rows, families.weighted(cases, families.WHOLE_WEIGHTS)),
        of_weights(
            "takes_any_weights", reuse.takes_any_weights, families.weighted(cases, families.FRACTIONS, families.ZEROS)
        ),
        of_weights(
            "takes_heavy_weights",
            reuse.weights_repeat_rows,
            families.weighted(cases[1:], families.HEAVY_WEIGHTS),
            fragile=True,
        ),
    ]


def _repeated_fits(part: Solver) -> list[Property]:
    """These compare its answers with each other, so its objective need not be known."""
    case, found = fit_probes()[1], []
    one = Family(None, lambda: [case])
    if part.plan.routine.owner is not None:
        found.append(Property("refits", reuse.refits, one, _only("stale-state.refit"), fragile=not part.declared))
    if part.declared and reuse.warm_plan(part):
        found.append(Property("starts_warm", reuse.starts_warm, one, _only("warm-start.differs")))
    if part.declared:
        family = families.in_each_container(case)
        found.append(
            Property("on_any_container", reuse.fit_takes_the_container, family, reuse.why_the_container_matters)
        )
    return [each._replace(relies_on=_DERIVATIVES, shrinks=0) for each in found]
