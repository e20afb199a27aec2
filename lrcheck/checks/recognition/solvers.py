"""Find a call under which a routine trains: one whose loop can be read, or failing that, whose answer can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from lrcheck.checks.cases import Unjudged
from lrcheck.checks.causes import updates
from lrcheck.checks.outputs import Outputs, Reader, outputs, readers
from lrcheck.checks.parts import Misbehaviour, Solver, guarded
from lrcheck.checks.recognition.obstacles import Attempts
from lrcheck.checks.watches import Watch
from lrcheck.model.arrays import Array
from lrcheck.usercode import guessing
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import CallResult
from lrcheck.usercode.trajectories import changing_variables
from lrcheck.usercode.values import numbers
from lrcheck.usercode.watching import Limit

MOST_PLANS = 400
_MOST_SUSPECTS = 8
_IDLE_RUNS = 10  # that end well with nothing changing in any loop, before we conclude that it does not train
_ANSWER_LINES, _ANSWER_SECONDS = 200_000, 1.0
_DOCUMENTED = ("self.intercept_", "self.coef_")


@dataclass
class Search:
    watch: Watch | None = None  # its rule is right, or its fault is known
    suspects: list[Watch] = field(default_factory=list)  # something changes in a loop, by no known rule
    attempts: Attempts = field(default_factory=Attempts)


def search(plans: Iterable[Plan]) -> Search:
    """Code is judged by its best layout, unless a plan is how it is really called."""
    found, interrupted = Search(), None
    seen: set[tuple[object, ...]] = set()
    for plan in islice(plans, MOST_PLANS):
        watch = Watch.of(plan)
        if _skips_its_loop(watch) and not any(each.feeds_the_logits for each in watch.trajectories):
            watch = Watch.of(plan := replace(plan, needs_many_rows=True))
        found.attempts.record(plan, watch.error, watch.holds_the_first_gradient(watch.recording.writes[-50:]))
        if (key := _fingerprint(watch)) is None:
            if not seen and plan.has(Role.BUDGET) and updates.fault(watch):
                return replace(found, watch=watch)
            if len(found.attempts.ran) >= _IDLE_RUNS and not seen:
                break
            continue
        if key in seen:
            continue
        seen.add(key)
        if watch.rule and not updates.fault(watch):
            if watch.error is None:
                return replace(found, watch=_with_intercept(watch))
            interrupted = interrupted or watch
        elif plan.seen and (watch.error is None or watch.trajectories):
            found.suspects.insert(0, watch)
            return replace(found, watch=_explained(watch) or interrupted)
        elif not plan.is_a_long_shot:
            found.suspects.append(watch)
        if len(seen) >= _MOST_SUSPECTS:
            break
    # Code for lists may run on arrays, where `row + [1]` means something else.
    if found.suspects and not interrupted:
        watch = Watch.of(found.suspects[0].plan.with_lists())
        if watch.error is None and watch.rule and not updates.fault(watch):
            return replace(found, watch=_with_intercept(watch))
    best = interrupted or (_likeliest_fault(found.suspects) if found.suspects else None)
    return replace(found, watch=best and _with_intercept(best))


def _skips_its_loop(watch: Watch) -> bool:
    return watch.error is None and watch.given is not None and any(not each for each in watch.recording.passes.values())


def _likeliest_fault(suspects: list[Watch]) -> Watch | None:
    """The run that can be explained, unless the same call in a neighbouring layout turns out right."""
    accounts = {each: _explained(each) for each in sorted(suspects, key=lambda each: each.rule is None)}
    explained = {watch: why for watch in accounts.values() if watch and (why := updates.fault(watch))}
    credible = [watch for watch, why in explained.items() if why.key not in updates.VAGUE]
    # A wrong layout can make right code climb or broadcast, so such causes count only if no layout does better.
    unexplained = [watch for watch, account in accounts.items() if account is None]
    if not any(each.feeds_the_logits for watch in unexplained for each in watch.trajectories):
        credible = credible or list(explained)
    if not credible:
        return None
    if credible[0].rule is None:
        for watch in map(Watch.of, guessing.neighbours(credible[0].plan)):
            if watch.error is None and watch.rule and not updates.fault(watch):
                return watch
    return credible[0]


def _explained(watch: Watch) -> Watch | None:
    """Tiny steps stay where many formulas agree, so a larger one may show which it is."""
    why = updates.fault(watch)
    if watch.rule is None and (why is None or why.key in updates.VAGUE) and (larger := watch.with_larger_steps):
        return larger if larger.rule is None and updates.fault(larger) else watch if why else None
    return watch if why else None


def _fingerprint(watch: Watch) -> tuple[object, ...] | None:
    """Equal for plans that make no difference to the run, and None if nothing in it changes."""
    passes = [each for each in watch.recording.passes.values() if each]
    values = [
        each[0].after[key].tobytes() for each in passes for key in changing_variables(each) if key in each[0].after
    ]
    return (watch.error is None, watch.plan.classes and watch.plan.classes.number, *values) if values else None


def _with_intercept(watch: Watch) -> Watch:
    """A loop that has no intercept of its own may be meant to get the ones."""
    plan, rule = watch.plan, watch.rule
    if (
        rule is None
        or rule.trajectory.weights.has_intercept
        or plan.ones
        or plan.seen
        or watch.given is None
        or plan.columns == 2
    ):
        return watch
    intercept = "last" if "ridge but the last" in rule.shares else "first"
    other = Watch.of(replace(plan, ones=True, intercept=intercept, columns=plan.columns and plan.columns - 1))
    has_intercept = other.rule and other.rule.trajectory.weights.has_intercept
    return other if has_intercept and not other.error and updates.fault(other) == updates.fault(watch) else watch


def answer_readers(solver: Solver) -> Iterator[Solver]:
    """The solver with each way of reading its answer, the documented ones first."""
    plan, case = solver.plan, solver.fit_probes[0]

    def train() -> CallResult:
        return plan.call(case)

    outcome = guarded(
        solver.label,
        train if solver.declared and not solver.rule else lambda: Limit(_ANSWER_LINES, _ANSWER_SECONDS).run(train),
    )
    if outcome is None:
        return
    found = outputs(outcome, with_instance=True)
    candidates = _readers(plan, found, case.w.shape)
    if not plan.classes:  # it may be a softmax of two
        candidates += _readers(replace(plan, classes=Classes(2)), found, case.w.shape)
    candidates.sort(key=lambda reader: reader.keys != _DOCUMENTED or plan.ones)
    if outcome.instance is not None:
        candidates += [each._replace(intercept_last=True) for each in candidates if len(each.keys) == 1]
    if candidates and candidates[0] == Reader(_DOCUMENTED) and hasattr(outcome.instance, "predict_proba"):
        candidates.insert(1, Reader(_DOCUMENTED, halved=True))
    yield from (replace(solver, reader=each) for each in candidates[:8])
    for method in ("decision_function", "predict_proba"):
        if hasattr(outcome.instance, method) and _may_predict(method, plan, outcome, len(case.w)):
            yield replace(solver, reader=partial(_weights_from_predictions, method, plan))


def _readers(plan: Plan, found: Outputs, shape: tuple[int, ...]) -> list[Reader]:
    return readers(found, shape, "last" if plan.intercept == "separate" else plan.intercept, plan.classes)


def _may_predict(method: str, plan: Plan, outcome: CallResult, size: int) -> bool:
    """On two classes it must. On more it need not, and its predictions show no reference class."""
    if plan.classes is None:
        return True
    with suppress(Misbehaviour):
        return plan.classes.reference is None and _weights_from_predictions(method, plan, outcome, size) is not None
    return False


def _weights_from_predictions(method: str, plan: Plan, outcome: CallResult, size: int) -> Array:
    """For a model, such as a pipeline, whose own weights are not in the units of X."""
    classes = plan.classes.number if plan.classes else 2
    width = size // classes if plan.classes else size
    columns = width if plan.ones else width - 1
    nudge = 1.0 if method == "decision_function" else 1e-2  # probabilities must not saturate
    X = np.vstack([np.zeros(columns), nudge * np.eye(columns)])
    values = numbers(guarded("estimator", lambda: getattr(outcome.instance, method)(X)))
    if values is not None and values.squeeze().shape == (len(X),) and not plan.classes:
        values = np.c_[1 - values.ravel() if method == "predict_proba" else 0 * values.ravel(), values.ravel()]
    if values is None or values.shape != (len(X), classes):
        shape = () if values is None else values.shape
        raise Misbehaviour("estimator", f"gives {method} of shape {shape} for {len(X)} rows", shape=())
    if method == "predict_proba":
        values = np.log(values) - np.log(values).mean(1, keepdims=True)
    logits = values if plan.classes else values[:, 1:] - values[:, :1]
    return np.vstack([logits[: width - columns], (logits[1:] - logits[0]) / nudge]).T.ravel()


def is_optimal_for_some_objective(solver: Solver, tol: float) -> bool:
    with suppress(Misbehaviour, Unjudged):
        return solver.implied(tol) is not None
    return False


def returning_its_weights(solver: Solver) -> Solver | None:
    """The reading of a watched solver's result that gives the weights at which its loop ends."""
    case = solver.fit_probes[0]
    with suppress(Misbehaviour, Unjudged):
        answer = solver.solve(case)
        found = outputs(answer.outcome, with_instance=True) if answer.outcome else {}
        for reader in _readers(solver.plan, found, answer.w.shape):
            if np.allclose(reader.read(found, answer.w.shape), answer.w):  # type: ignore[arg-type]
                return replace(solver, reader=reader)
    return None


def with_each_reference(plan: Plan) -> list[Plan]:
    """Only the shape of its answer shows whether a fit keeps weights for every class."""
    if plan.classes is None or plan.has(Role.W):
        return [plan]
    return [replace(plan, classes=plan.classes._replace(reference=each)) for each in (None, 0, -1)]


def with_and_without_ones(plans: Iterable[Plan]) -> Iterator[Plan]:
    for plan in plans:
        yield plan
        if not plan.ones and not plan.has(Role.B) and not plan.seen:
            yield replace(plan, ones=True, intercept="last" if plan.intercept == "last" else "first")
