"""Which of a function's results are a loss, a gradient, a Hessian, an update or predictions."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from lrcheck.checks.cases import Case, Moot
from lrcheck.checks.causes import lines, predictions
from lrcheck.checks.causes.everywhere import Inquiry
from lrcheck.checks.computed import NEAR, read_by_class
from lrcheck.checks.outputs import Outputs, Reader, outputs, readers
from lrcheck.checks.parts import Derivative, Misbehaviour, Part, Predictor, answer_shape
from lrcheck.checks.probes import FEW_ROWS, USUAL_COLUMNS, probes
from lrcheck.checks.recognition.obstacles import Attempts
from lrcheck.usercode import guessing
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.watching import Limit

MOST_SUSPECTS = 16
_PATIENCE = 40  # further plans to try once some result is right and another is not
_LINES, _SECONDS = 10_000, 1.0
_SEARCH_SECONDS = 1.0
_NEIGHBOURHOODS = 3
_CLASS_PLANS = 150


@dataclass
class Recognition:
    """What the search over plans came to."""

    right: list[Part] = field(default_factory=list)
    doubtful: list[Part] = field(default_factory=list)  # other results of the same call
    suspects: list[Part] = field(default_factory=list)  # of the right shape, where nothing was right
    attempts: Attempts = field(default_factory=Attempts)
    is_explained: bool = False  # the first suspect is softmax with a known slip


def recognise(name: str, plans: Iterable[Plan], kinds: Sequence[str], most: int, declared: bool = False) -> Recognition:
    found = _search(name, islice(plans, most), kinds, declared)
    if found.right or declared:
        return found
    # Before any suspect is blamed, the same call in a neighbouring layout may turn out right.
    for suspect in (part for part in found.suspects[:_NEIGHBOURHOODS] if not part.plan.seen):
        if (other := _search(name, guessing.neighbours(suspect.plan), kinds, declared)).right:
            return other
    if "predict" in kinds and not any(isinstance(part, Predictor) and _is_explained(part) for part in found.suspects):
        tried = [*found.attempts.ran, *(plan for plan, _ in found.attempts.failed)]
        by_row = (_predictor(name, plan, row_by_row=True) for plan in islice(filter(_is_usual, tried), _PATIENCE))
        found.right = list(islice((part for part in by_row if part and _predicts_rightly(part)), 1))
    return found


def recognise_softmax(name: str, plans: Iterable[Plan], kinds: Sequence[str], declared: bool = False) -> Recognition:
    """Other code may take matrices too, so a suspect counts only if the numbers show softmax."""
    found = _search(name, islice(plans, _CLASS_PLANS), kinds, declared)
    if not found.right and (explained := next(filter(_has_a_softmax_slip, found.suspects), None)):
        return replace(found, suspects=[explained], is_explained=True)
    return found


def _has_a_softmax_slip(part: Part) -> bool:
    with suppress(Misbehaviour, Moot):
        if isinstance(part, Predictor):
            rows = predictions.rows_for_a_function(part.plan)
            return _is_explained(part) and not predictions.follow_each_class_alone(part.value(rows), rows.logits)
        assert isinstance(part, Derivative)
        inquiry = Inquiry(part)
        return bool(inquiry.wrong_constants() or inquiry.wrong_formula())
    return False


def _search(name: str, plans: Iterable[Plan], kinds: Sequence[str], declared: bool) -> Recognition:
    found, seen, since_right = Recognition(), set(), 0
    deadline = time.thread_time() + _SEARCH_SECONDS
    for plan in plans:
        since_right += bool(found.right)
        if (found.right and not found.doubtful) or since_right > _PATIENCE or time.thread_time() > deadline:
            break
        try:
            first = _outputs(plan, probes(FEW_ROWS, plan.columns or USUAL_COLUMNS, 1, plan.classes)[0], declared)
        except TimeoutError:
            return Recognition()
        except (Exception, SystemExit) as error:
            found.attempts.record(plan, error)
            continue
        found.attempts.record(plan, None)
        if (key := (plan.has(Role.Y), plan.classes, *(value.tobytes() for value in first.values()))) in seen:
            continue
        seen.add(key)
        right, others = _classified(name, plan, kinds, first, declared)
        if len(right) > len(found.right):
            found.right, found.doubtful = right, others
        elif len(found.suspects) < MOST_SUSPECTS and (declared or not plan.is_a_long_shot):
            found.suspects += others
    return found


def _is_explained(part: Predictor) -> bool:
    rows = predictions.rows_for_a_function(part.plan)
    return predictions.explain(part.value(rows), rows, "") is not None


def _is_usual(plan: Plan) -> bool:
    return all(fill.form is None or fill.form.shape in ("plain", "scalar") for fill in plan.fills.values())


def _outputs(plan: Plan, case: Case, declared: bool) -> Outputs:
    values = plan.values(case)
    limit = Limit(math.inf, math.inf) if declared else Limit(_LINES, _SECONDS)
    if (outcome := limit.run(lambda: plan.routine.invoke(values, plan.instance))) is None:
        raise TimeoutError("it runs too long for one formula")
    return outputs(outcome)


def _classified(
    name: str, plan: Plan, kinds: Sequence[str], first: Outputs, declared: bool
) -> tuple[list[Part], list[Part]]:
    """The parts that are right under this plan, and those that only have the right shape."""
    right: list[Part] = []
    wrong: list[Derivative] = []
    used: set[str] = set()
    for kind in (kind for kind in kinds if kind != "predict" and _can_be(kind, plan)):
        candidates = [
            Derivative(kind, name, plan, declared, reader=each) for each in _readers(kind, plan, first, declared)
        ]
        if kind == "update":  # minus a gradient passes for an update under a ridge
            candidates = [each for each in candidates if used.isdisjoint(each.reader.keys)]
        if lawful := next(filter(None, map(_lawful, candidates)), None):
            right.append(lawful)
            used |= set(lawful.reader.keys)
        else:
            wrong += [each for each in candidates[:1] if not each.reader.summed]
    others: list[Part] = [each for each in wrong if not any(_overlap(key, used) for key in each.reader.keys)]
    if "predict" in kinds and not right and (predictor := _predictor(name, plan, row_by_row=False)):
        return ([predictor], []) if _predicts_rightly(predictor) else ([], [*others, predictor])
    return right, others


def _overlap(key: str, used: set[str]) -> bool:
    return any(key.startswith(other) or other.startswith(key) for other in used)


def _can_be(kind: str, plan: Plan) -> bool:
    has_rows = plan.has(Role.X) or plan.has(Role.TABLE)
    has_labels = plan.has(Role.Y) or plan.has(Role.TABLE)
    needs = {"loss": has_labels, "grad": has_rows and has_labels, "hess": has_rows}
    return needs.get(kind, has_rows and has_labels and plan.has(Role.W) and plan.has(Role.STEP))


def _readers(kind: str, plan: Plan, found: Outputs, declared: bool) -> list[Reader]:
    size = (plan.columns or USUAL_COLUMNS) * (plan.classes.sets if plan.classes else 1)
    candidates = readers(found, answer_shape(kind, size), plan.intercept, plan.classes)[:6]
    if kind == "loss" and not declared:
        candidates += [Reader((key,), summed=True) for key, value in found.items() if value.size == FEW_ROWS][:2]
    return candidates


def _lawful(part: Derivative) -> Derivative | None:
    """The part, with its sign if that is its author's to choose, if it is a logistic regression's."""
    with suppress(Misbehaviour, Moot):
        reading = read_by_class(part.kind, part.value, part.probes)
        if reading.misfit > NEAR:
            return None
        if reading.shares[0] < 0 and not part.declared and part.kind != "update":
            part = replace(part, sign=-1)
        # It may run only at this width.
        for candidate in (part, replace(part, plan=replace(part.plan, columns=reading.columns)))[
            : 1 if part.declared else 2
        ]:
            if candidate.is_lawful:
                return candidate
            if _runs(candidate):
                break
    return None


def _runs(part: Derivative) -> bool:
    with suppress(Misbehaviour, Moot):
        return part.computed is not None
    return False


def _predictor(name: str, plan: Plan, row_by_row: bool) -> Predictor | None:
    peeks = any(roles_for(slot.name)[:1] != (Role.Y,) for slot in plan.slots(Role.Y))
    if peeks or not (plan.has(Role.X) and plan.has(Role.W)):
        return None
    predictor = Predictor("predict", name, plan, row_by_row=row_by_row)
    with suppress(Misbehaviour, Moot):
        if Limit(_LINES, _SECONDS).run(lambda: predictor.value(predictions.rows_for_a_function(plan))) is not None:
            return predictor
    return None


def _predicts_rightly(part: Predictor) -> bool:
    rows = predictions.rows_for_a_function(part.plan)
    return predictions.follow(part.value(rows), rows.logits)


def fails_after_its_probabilities(attempts: Attempts) -> Plan | None:
    """If no call ran: one that was right, as its probabilities show, and then met a TypeError all the same."""
    for plan, error in () if attempts.ran else attempts.failed:
        is_plain = {fill.role for fill in plan.fills.values()} in ({Role.X, Role.W}, {Role.X, Role.W, Role.B})
        if is_plain and isinstance(error, TypeError) and not (plan.classes or plan.routine.uses_an_absent_package):
            rows = predictions.rows_for_a_function(plan)
            writes = lines.writes_of(Predictor("predict", "", plan), rows)
            if any(
                value.size == rows.n and np.allclose(value.ravel(), plan.probabilities(rows)) for _, value in writes
            ):
                return plan
    return None


def is_unfinished(part: Derivative) -> bool:
    """Whether it computes nothing, and returns the same on any input."""
    if part.plan.routine.code is None or part.plan.routine.names - {"np", "zeros", "shape", "size", "len"}:
        return False
    return is_constant(part)


def is_constant(part: Derivative) -> bool:
    with suppress(Misbehaviour, Moot):
        values = [part.value(case) for case in part.probes(FEW_ROWS, USUAL_COLUMNS, 3)]
        return bool(np.isfinite(values).all() and not np.ptp(values))
    return False
