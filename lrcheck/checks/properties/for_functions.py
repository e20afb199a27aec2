"""Which properties a loss, a gradient, a Hessian or an update is held to, and on which cases."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lrcheck.checks import families
from lrcheck.checks.families import CaseFamily
from lrcheck.checks.parts import Derivative
from lrcheck.checks.probes import FEW_COLUMNS, MORE_ROWS, USUAL_COLUMNS, probes
from lrcheck.checks.properties import agreement, derivatives, dynamics, input_types, purity, sample_weights
from lrcheck.checks.properties.property import FUNCTION_SHRINKS, Property, because

_shrunk = partial(Property, shrinks=FUNCTION_SHRINKS)
_FEW = families.ORDINARY.without_search()


def alone(part: Derivative, own_data: CaseFamily | None) -> Iterator[Property]:
    each = partial(_shrunk, relies_on=_made_from(part))
    logistic = partial(each, judge=derivatives.is_logistic, explain=derivatives.why_not_logistic)
    if part.variant:
        yield logistic("is_logistic", family=_FEW, relies_on=())
        return
    yield each("keeps_arguments", purity.keeps_arguments, purity.why_arguments_change, _FEW)
    if part.declared or part.plan.routine.owner is None:  # a method may well rely on what its object has kept
        yield each("is_repeatable", purity.is_repeatable, purity.why_not_repeatable, _FEW)
    if part.kind == "update":
        yield each("is_linear_in_step", dynamics.is_linear_in_step, dynamics.why_not_linear, families.STEPS)
    yield logistic("is_logistic", family=families.ORDINARY, hardness=derivatives.error_size)
    yield logistic("on_any_shape", family=families.SHAPES, ordinary=False)
    yield logistic("on_any_values", family=families.VALUES, ordinary=False)
    if own_data and not part.classes:
        judge = partial(input_types.in_its_own_type, derivatives.is_logistic)
        yield logistic("on_your_data", family=own_data, judge=judge)
    judge_large, explain_large = derivatives.survives_large_logits, derivatives.why_fragile
    yield each("at_large_logits", judge_large, explain_large, families.LARGE_LOGITS, at_large_logits=True)


def _made_from(part: Derivative) -> tuple[str, ...]:
    return ("grad",) if part.kind == "update" else ()


def together(part: Derivative) -> Iterator[Property]:
    agrees = partial(Property, "agrees", agreement.agrees, agreement.why_disagrees, relies_on=_made_from(part))
    if part.plan.seen:  # a setting of that call may have been worked out from its number of rows
        yield agrees(families.only(*probes(MORE_ROWS, USUAL_COLUMNS, 3)))
    else:
        yield agrees(families.ORDINARY, FUNCTION_SHRINKS)


def second_opinions(part: Derivative) -> Iterator[Property]:
    if part.variant:
        return
    each = partial(_shrunk, confirms=True)
    if (lower := derivatives.lower_part(part)) and lower.columns == part.columns and part.declared:
        why = because("unexplained.differences")
        yield each(
            "matches_differences", derivatives.matches_differences, why, families.VALUES, relies_on=(lower.kind,)
        )
    if part.kind == "hess":
        why, family = because("wrong-hessian.indefinite"), families.LARGE_LOGITS
        yield each("is_symmetric_psd", derivatives.is_symmetric_psd, why, family, at_large_logits=not part.declared)
    if part.kind == "update":
        below = partial(
            each, explain=because("wrong-step.threshold"), family=families.BELOW_THRESHOLD, relies_on=("grad", "loss")
        )
        yield below("descends_below_safe_step", dynamics.descends_below_safe_step)
        yield below("attracted_below_critical_step", dynamics.has_the_predicted_rate)
        yield below("repelled_above_critical_step", dynamics.has_the_predicted_rate, family=families.ABOVE_THRESHOLD)


def on_other_input(part: Derivative) -> Iterator[Property]:
    if part.accepts_weights and part.kind != "update":
        patterns = (families.FRACTIONS, families.ZEROS, families.HEAVY_WEIGHTS)
        family = families.weighted(probes(MORE_ROWS, FEW_COLUMNS, 1), *patterns)
        yield _shrunk(
            "takes_any_weights", sample_weights.function_weighs_its_rows, sample_weights.why_they_fail, family
        )
    if part.declared and not part.variant:
        family = families.in_each_container(probes(MORE_ROWS, FEW_COLUMNS + 1, 1)[0])
        yield _shrunk("on_any_container", input_types.function_takes_it, input_types.why_it_matters, family)
