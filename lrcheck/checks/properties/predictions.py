"""What must hold of predictions, from a trained object or from a function of the weights."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lrcheck.checks.cases import Case, Moot
from lrcheck.checks.causes import predictions as causes
from lrcheck.checks.causes import slips
from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.outputs import outputs
from lrcheck.checks.parts import Misbehaviour, Part, Predictor, Solver, predictions
from lrcheck.checks.trial import Trial, show
from lrcheck.model.arrays import Array
from lrcheck.usercode import bytecode
from lrcheck.usercode.isolation import reseed
from lrcheck.usercode.plans import Fill, Form, Plan
from lrcheck.usercode.roles import Role, intent, roles_for
from lrcheck.usercode.routines import REQUIRED, Routine, Slot
from lrcheck.usercode.source import Place, is_users_class
from lrcheck.usercode.values import kept
from lrcheck.usercode.watching import Recorder

_DOCUMENTED = ("predict_proba", "decision_function", "predict")


class Flaw(NamedTuple):
    why: Cause
    evidence: str


def follow_the_weights(trial: Trial, part: Solver | Predictor, case: Case) -> str | None:
    """Logits, probabilities and labels are those of the weights, for each row on its own and on every call."""
    flaw = _flaw(trial, part, case)
    return flaw and flaw.evidence


def why_they_differ(trial: Trial, part: Solver | Predictor, failures: list[Case]) -> Cause:
    flaw = _flaw(trial, part, failures[-1])
    assert flaw is not None
    return flaw.why


def predicting_methods(part: Solver) -> list[Routine]:
    routine = part.plan.routine
    if (owner := routine.owner_class) is None:
        return []
    names = [name for base in owner.__mro__ if is_users_class(base) for name in vars(base) if name[0] != "_"]
    names = [*_DOCUMENTED, *(name for name in names if intent(name) == "predict" and not part.declared)]
    context = {"scope": routine.scope, "program": routine.program}
    return [
        Routine.of_method(routine.owner, name, **context)
        for name in dict.fromkeys(names)
        if callable(getattr(routine.owner, name, None))
    ]


def _flaw(trial: Trial, part: Solver | Predictor, case: Case) -> Flaw | None:
    if isinstance(part, Predictor):
        return _flaw_of_function(part)
    instance, w, unscaled = _trained(part, case)
    if (rows := causes.spanning_case(w, part.classes)) is None:
        raise Moot("training left no weights to predict with")
    judged = False
    may_be_binary_fits = part.classes and trial.implied(part) is None
    methods = predicting_methods(part)
    helpers = [
        code for each in (part.plan.routine, *methods) for code in each.reach[1:]
    ]  # these may take X in any form
    for method in methods:
        calls = [_Call(plan, instance, by_row) for plan, by_row in _plans(part, method)]
        results = [(call, values) for call in calls if (values := call.attempt(rows, part.declared)) is not None]
        if calls and not results and method.code not in helpers and (flaw := _always_raises(calls, rows)):
            return flaw
        if part.is_halved and method.own_name == "decision_function":
            continue  # it may be the score of one class, or the difference of the two
        if may_be_binary_fits and any(causes.follow_each_class_alone(values, rows.logits) for _, values in results):
            continue
        if results and (flaw := _judge(part, results, rows, unscaled)):
            return flaw
        judged |= any(_is_right(part, values, rows) for _, values in results)
    if not judged:
        raise Moot("no method could be read as predicting")
    return None


def _always_raises(calls: list[_Call], rows: Case) -> Flaw | None:
    """On a trained object, in every layout, and by an error that no other kind of X would avoid."""
    routine = calls[0].plan.routine
    if roles_for(calls[0].plan.slots(Role.X)[0].name)[:1] != (Role.X,) or routine.uses_an_absent_package:
        return None
    try:
        calls[0].on(kept(calls[0].instance), rows)
    except Misbehaviour as problem:
        error, place = problem.error, problem.place
        if error and place and (slips.is_a_slip(routine, error) or slips.is_a_mismatch_of_shapes(error)):
            why = cause("exception.raises", problem=f"is followed by {routine.own_name}, which {problem.says}")
            return Flaw(why.at(place), str(problem))
    return None


def _flaw_of_function(part: Predictor) -> Flaw | None:
    rows = causes.rows_for_a_function(part.plan)
    values = part.value(rows)
    why = None if causes.follow(values, rows.logits) else causes.explain(values, rows, "its result")
    if why is None and not _is_right(part, values, rows):
        raise Moot("its result could not be read as predictions")
    return (
        Flaw(
            _at_its_line(why, part.plan.routine, _last_line(partial(part.value, rows))),
            _evidence(part.label, values, rows),
        )
        if why
        else None
    )


def _trained(part: Solver, case: Case) -> tuple[Any, Array, Array | None]:
    """The trained object, its weights in the units of the given columns, and the loop's own if those differ."""
    if not (part.rule or part.reader):
        raise Moot("its weights could not be followed to the end")
    if part.rule is None or (part.reader and part.declared):
        answer = part.solve(case)
        return answer.outcome and answer.outcome.instance, answer.w, None
    assert part.watch is not None
    brief = replace(part, plan=part.plan.shortened(), reader=None)
    reseed()
    answer, rescaling = brief.solve(part.watch.case), part.watch.rescaling
    if answer.outcome is None or rescaling is None:
        raise Moot("its weights could not be followed to the end")
    kept_weights = part.rule.trajectory.weights.read(outputs(answer.outcome, with_instance=True))
    if kept_weights is not None and not np.array_equal(kept_weights, answer.w):
        raise Moot("it changes its weights after its loop")
    w = np.ravel(answer.w.reshape(-1, rescaling.shape[1]) @ rescaling.T)
    is_rescaled = len(w) == len(answer.w) and not np.allclose(w, answer.w)
    return answer.outcome.instance, w, answer.w if is_rescaled else None


def _plans(part: Solver, method: Routine) -> Iterator[tuple[Plan, bool]]:
    """X as training takes it, then with or without the ones, the other way round, and a row at a time."""
    slots = [slot for slot, default in method.slots.items() if slot.kind == "argument" and default is REQUIRED]
    slots = slots or ([Slot("argument", "*X")] if method.takes_any_number else [])
    if not slots or any(roles_for(slot.name)[:1] != (Role.Y,) for slot in slots[1:]):
        return
    forms = {fill.role: fill.form for fill in part.plan.fills.values()}
    form = forms.get(Role.X) or Form()
    fills = {slot: Fill(Role.Y, forms.get(Role.Y)) for slot in slots[1:]}
    plan = replace(part.plan, routine=method, fills={slots[0]: Fill(Role.X, form)} | fills)
    yield plan, False
    if not part.declared:
        yield replace(plan, intercept="first", ones=not plan.ones), False
        turned = form._replace(shape="plain" if form.shape == "transposed" else "transposed")
        yield replace(plan, fills={slots[0]: Fill(Role.X, turned)} | fills), False
        yield plan, True


class _Call(NamedTuple):
    plan: Plan
    instance: Any
    by_row: bool

    def on(self, instance: Any, rows: Case) -> Array:
        predict = partial(self.plan.routine.call_on, instance)
        return predictions(self.plan.routine.name, predict, self.plan, rows, self.by_row)

    def attempt(self, rows: Case, must_run: bool) -> Array | None:
        with suppress(*(() if must_run else (Misbehaviour,))):
            return self.on(kept(self.instance), rows)
        return None


def _is_right(part: Part, values: Array, rows: Case) -> bool:
    return causes.follow(values, rows.logits, any_threshold=not part.declared)


def _judge(part: Solver, results: list[tuple[_Call, Array]], rows: Case, unscaled: Array | None) -> Flaw | None:
    exact = [(call, values) for call, values in results if causes.follow(values, rows.logits)]
    call, values = (exact or results)[0]
    name = call.plan.routine.own_name
    place = _last_line(partial(call.attempt, rows, False))
    first_rows = rows.take(np.arange(6))
    alone = call.attempt(first_rows, False)
    differs = alone is not None and not np.allclose(alone, values[:6], atol=1e-4, equal_nan=True)
    # Hard labels can hide the difference, which the lines before them still show.
    line = _first_line_that_differs(call, rows, first_rows) if differs or not _is_right(part, values, rows) else None
    why = None if exact else causes.explain(values, rows, name, unscaled)
    if alone is not None and (differs or line):
        return Flaw(
            (why if why and why.code == "wrong-axis" else cause("wrong-predictions.batch")).at(line or place),
            f"{name} gives {show(values)}, but on the first 6 rows alone {show(alone)}",
        )
    if exact:
        instance, backwards = kept(call.instance), rows.take(np.arange(rows.n)[::-1])
        call.on(instance, rows)
        if np.array_equal(call.on(instance, backwards), values) and not np.array_equal(values[::-1], values):
            return Flaw(
                cause("stale-state.cached").at(place), f"{name} gives {show(values)} for the rows in either order"
            )
        return None
    if part.is_halved and causes.follow(values, rows.logits / 2):
        why = cause("wrong-predictions.halved", name=name)
    if why is None and part.declared:
        why = cause("wrong-predictions.weights")
    return Flaw(_at_its_line(why, call.plan.routine, place), _evidence(name, values, rows)) if why else None


def _evidence(name: str, values: Array, rows: Case) -> str:
    picked = np.linspace(0, rows.n - 1, 6).astype(int)
    return f"{name} gives {show(values[picked])} where the logits are {show(np.round(rows.logits, 6)[picked])}"


def _recorded(action: Any) -> Recorder:
    recorder = Recorder(20_000, 2.0, ())
    with suppress(Misbehaviour):
        recorder.run(action)
    return recorder


def _at_its_line(why: Cause, routine: Routine, last: Place | None) -> Cause:
    """A comparison writes no value, so its text must show where it is."""
    if why.key == "wrong-predictions.logit_at_half":
        places = (
            Place.of(code.co_filename, line) for code in routine.reach for line in bytecode.line_effects(code) if line
        )
        last = next((place for place in places if re.search(r"[<>]=? *0?\.5", place.source)), last)
    return why.at(last)


def _last_line(action: Any) -> Place | None:
    """Where the prediction first appears."""
    writes = [each for each in _recorded(action).writes if not each.site.place.source.startswith("for ")]
    if not writes:
        return None
    (filename, last_line, _), result = writes[-1]
    same = [site for site, value in writes if np.array_equal(value.ravel(), result.ravel())]
    # Not a line of the sigmoid, which is likelier to be right than the line that uses it.
    return next(
        (site.place for site in same if site.filename == filename and 0 <= last_line - site.line < 10),
        writes[-1].site.place,
    )


def _first_line_that_differs(call: _Call, rows: Case, first_rows: Case) -> Place | None:
    whole = dict(_recorded(partial(call.attempt, rows, False)).writes)
    for site, value in _recorded(partial(call.attempt, first_rows, False)).writes:
        is_by_row = value.shape[:1] == (first_rows.n,) and whole.get(site, value).shape == (rows.n, *value.shape[1:])
        if is_by_row and not np.allclose(value, whole[site][: first_rows.n]):
            return site.place
    return None
