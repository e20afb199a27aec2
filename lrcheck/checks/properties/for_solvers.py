"""Which properties a fit or an estimator is held to, and on which cases. Its promise selects them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lrcheck.checks import families, promises
from lrcheck.checks.causes.answers import Difficulty
from lrcheck.checks.families import CaseFamily
from lrcheck.checks.parts import DERIVATIVES, Solver
from lrcheck.checks.probes import MORE_ROWS, fit_probes, training_probe
from lrcheck.checks.properties import input_types, loops, optimality, predictions, purity, refits, sample_weights
from lrcheck.checks.properties.property import FIT_SHRINKS, Judge, Property, because
from lrcheck.checks.trial import Trial
from lrcheck.solvers.registry import Promise

_of_answers = partial(Property, relies_on=DERIVATIVES)
_ONE = families.FEW_GENTLE.without_search()


def properties(trial: Trial, part: Solver, harsh: bool, own_data: CaseFamily | None) -> Iterator[Property]:
    yield from _of_its_loop(part)
    if not part.is_main:
        return
    if part.has_answers and not part.beside:
        yield Property("keeps_arguments", purity.keeps_arguments, purity.why_arguments_change, _ONE, FIT_SHRINKS)
    if predictions.predicting_methods(part):
        yield predicting(_ONE if part.rule or part.beside else families.FEW_GENTLE)
    if not part.has_answers:
        return
    aim = trial.aim(part)
    if aim.promise == Promise.NEIGHBOURHOOD and not (part.rule or harsh):
        family = families.only(*promises.noisy_cases(part))
        yield Property("ends_near_the_optimum", optimality.ends_near_the_optimum, optimality.why_not_near, family)
        return
    if aim.promise:
        yield from _of_its_optimum(part, harsh, own_data)
        yield from _with_sample_weights(part)
    if not aim.is_random:
        yield from _against_itself(part)


def predicting(family: CaseFamily) -> Property:
    return Property("predicts_from_its_weights", predictions.follow_the_weights, predictions.why_they_differ, family)


def _of_its_loop(part: Solver) -> Iterator[Property]:
    if (watch := part.watch) is None:
        return
    second = watch.on_more_rows if watch.rule else None
    both = families.only(*(each.case for each in (watch, second) if each))
    follows = Property("follows_the_gradient", loops.follows_the_gradient, loops.why_off_the_gradient, both)
    yield follows._replace(relies_on=("grad", "hess", "update"))
    yield _of_answers("agrees", loops.agrees, loops.why_disagrees, families.only(watch.case))
    if part.classes and part.rule and part.is_main:
        huge = families.only(training_probe(MORE_ROWS, part.columns).in_units(1e4))
        yield Property("at_large_logits", loops.stays_finite, loops.why_not_finite, huge, at_large_logits=True)


def _of_its_optimum(part: Solver, harsh: bool, own_data: CaseFamily | None) -> Iterator[Property]:
    each = partial(_of_answers, shrinks=FIT_SHRINKS if part.declared else 0)

    def optimal(name: str, judge: Judge, family: CaseFamily, setting: Difficulty) -> Property:
        return each(name, judge, partial(optimality.why_not_optimal, setting=setting), family, setting=setting)

    gentle, few = families.GENTLE, families.FEW_GENTLE
    if part.beside or not part.declared:  # a file may hold many slow loops
        gentle, few = gentle.without_search(), few.without_search()
    yield optimal("is_optimal", optimality.is_optimal_where_easy, gentle, Difficulty.GENTLE)
    if part.beside:
        return
    yield optimal("on_many_rows", optimality.is_optimal_where_easy, families.MANY_ROWS, Difficulty.MANY_ROWS)
    yield optimal("on_unscaled_data", optimality.is_optimal, families.UNSCALED, Difficulty.UNSCALED)
    yield optimal("is_stable_on_wild_scales", optimality.is_stable, families.WILD_SCALES, Difficulty.WILD)
    if not part.classes and (part.declared or part.rule is None or part.rule.method == "newton"):
        yield optimal("is_stable_with_leverage", optimality.is_stable, families.LEVERAGE, Difficulty.LEVERAGE)
    if own_data and not part.classes:
        judge = partial(input_types.in_its_own_type, optimality.is_optimal)
        yield optimal("on_your_data", judge, own_data, Difficulty.OWN_DATA)
    if harsh:
        on_harsh_data = optimal("on_harsh_data", optimality.is_optimal, families.HARSH, Difficulty.HARSH)
        yield on_harsh_data._replace(hardness=optimality.conditioning)
    invariant = partial(each, family=few, setting=Difficulty.UNSCALED)
    yield invariant("ignores_row_order", optimality.ignores_row_order, because("not-invariant.order"))
    yield invariant("follows_units", optimality.follows_units, because("not-invariant.units"))
    if not part.classes:
        yield invariant("mirrors_label_flips", optimality.mirrors_label_flips, because("not-invariant.labels"))
    if harsh and not part.classes:
        why = because("peer-mismatch.peers")
        yield each("agrees_with_peers", optimality.agrees_with_peers, why, families.HARSH, setting=Difficulty.HARSH)


def _with_sample_weights(part: Solver) -> Iterator[Property]:
    if not part.accepts_weights:
        return
    small, large, _ = fit_probes()
    each = partial(_of_answers, explain=sample_weights.why_they_fail)
    whole = families.weighted([small, large], families.WHOLE_WEIGHTS)
    yield each("weights_repeat_rows", sample_weights.weights_repeat_rows, family=whole)
    uneven = families.weighted([small, large], families.FRACTIONS, families.ZEROS)
    yield each("takes_any_weights", sample_weights.takes_any_weights, family=uneven)
    heavy = families.weighted([large], families.HEAVY_WEIGHTS)
    yield each("takes_heavy_weights", sample_weights.weights_repeat_rows, family=heavy, fragile=True)


def _against_itself(part: Solver) -> Iterator[Property]:
    """These compare its answers with each other, so its objective need not be known."""
    case = fit_probes()[1]
    one = families.only(case)
    if part.plan.routine.owner is not None:
        yield _of_answers("refits", refits.refits, because("stale-state.refit"), one, fragile=not part.declared)
    if part.declared and refits.warm_plan(part):
        yield _of_answers("starts_warm", refits.starts_warm, because("warm-start.differs"), one)
    if part.declared:
        family = families.in_each_container(case)
        yield _of_answers("on_any_container", input_types.fit_takes_it, input_types.why_it_matters, family)
