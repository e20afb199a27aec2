"""One training run under the tracer, on a problem that we know, and the rule that its updates follow."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import FrameType

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.computed import power_law
from lrcheck.checks.conventions import Convention, class_weightings, tidy
from lrcheck.checks.probes import MORE_ROWS, training_probe
from lrcheck.model.arrays import Array
from lrcheck.usercode import rules
from lrcheck.usercode.bytecode import Loop
from lrcheck.usercode.isolation import reseed
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import CallResult
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.trajectories import TrainingSet, Trajectory, trajectories
from lrcheck.usercode.watching import Recorder, Write

MANY_ROWS = 70  # more than two of the usual batches
ROWS_FOR_BATCHES = (600, 1000)
PASSES, LINES, SECONDS = 26, 8000, 1.0
OWN_DATA_LINES = 150_000
LARGE_STEP = 0.25
_MOST_CANDIDATES = 8


@dataclass(eq=False)
class Watch:
    plan: Plan
    case: Case
    recording: Recorder
    outcome: CallResult | None
    error: BaseException | None
    is_second_look: bool = False  # at a loop whose choice of rows has been judged

    @classmethod
    def of(
        cls,
        plan: Plan,
        case: Case | None = None,
        passes: int = PASSES,
        nudge: Callable[[FrameType, Loop], None] | None = None,
    ) -> Watch:
        case = case or training_probe(
            ROWS_FOR_BATCHES[0] if plan.needs_many_rows else MORE_ROWS, plan.columns, plan.classes
        )
        on_probe = plan.has(Role.Y) or plan.has(Role.TABLE) or plan.has(Role.PAIRS)
        lines = LINES * passes // PASSES if on_probe else OWN_DATA_LINES
        longest = max(case.n + 2, passes) if on_probe else math.inf
        recording = Recorder(lines, SECONDS, plan.routine.shared, passes, longest, nudge)
        reseed()
        try:
            values = plan.values(case)
            outcome = recording.run(lambda: plan.routine.invoke(values, plan.instance))
        except (Exception, SystemExit) as error:
            return cls(plan, case, recording, None, error)
        return cls(plan, case, recording, outcome, None)

    @property
    def plan_as_read(self) -> Plan:
        """With the reference class that its weights have shown, if any."""
        softmax = self.rule and self.rule.trajectory.weights.softmax
        return replace(self.plan, classes=softmax) if softmax and not self.plan.has(Role.W) else self.plan

    @cached_property
    def given(self) -> TrainingSet | None:
        """None if the routine ran on its own data."""
        plan = self.plan
        if not (plan.has(Role.Y) or plan.has(Role.TABLE) or plan.has(Role.PAIRS)):
            return None
        return TrainingSet(self.case.X[:, 1:], self.case.y, plan.intercept if plan.ones else None)

    def holds_the_first_gradient(self, writes: list[Write]) -> bool:
        """Whether a line writes the true gradient at zero, or at the start that was given."""
        values = [value.ravel() for _, value in writes if 1 < value.size <= len(self.case.w)]
        return any(
            len(value) == len(form) and np.allclose(value, form) for value in values for form in self._first_gradients
        )

    @cached_property
    def _first_gradients(self) -> list[Array]:
        if self.case.classes:
            return []
        X, y = self.case.X, self.case.y
        gradients = [rules.true_gradient(X, y, w) for w in (0 * self.case.w, self.case.w, np.r_[0, self.case.w[1:]])]
        return [form / divisor for g in gradients for form in (g, g[1:]) for divisor in (1, -1, len(y), -len(y))]

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        found = trajectories(self.recording, self.given, self.plan.classes.number if self.plan.classes else 0)
        # An error may have cut an update in two.
        return [each for each in found if self.error is None or len(each.passes) > 2]

    @cached_property
    def likely_trajectories(self) -> list[Trajectory]:
        return likely(self.trajectories)

    @cached_property
    def rule(self) -> Rule | None:
        return best_rule(self.likely_trajectories)

    @cached_property
    def on_more_rows(self) -> Watch | None:
        """A second run, which tells a sum from a mean, and a batch from all the rows."""
        if self.given is None:
            return None
        rows = ROWS_FOR_BATCHES[1] if self.plan.needs_many_rows else MANY_ROWS
        watch = Watch.of(self.plan, training_probe(rows, self.plan.columns, self.plan.classes))
        watch.is_second_look = True
        is_same = self.rule and watch.rule and watch.rule.trajectory.weights == self.rule.trajectory.weights
        return watch if is_same else None

    @property
    def fits_by_chance(self) -> bool:
        """Whether a rule of several terms goes one way here, and the other way on more rows."""
        other = self.rule and len(self.rule.shares) > 1 and self.on_more_rows
        return bool(self.rule and other and other.rule and self.rule.step * other.rule.step < 0)

    @cached_property
    def with_larger_steps(self) -> Watch | None:
        plan = self.plan
        steps = {slot: plan.fills[slot].value for slot in plan.slots(Role.STEP)}
        small = [slot for slot, step in steps.items() if isinstance(step, float) and step < LARGE_STEP / 2]
        if not small:
            return None
        fills = {slot: replace(plan.fills[slot], value=LARGE_STEP, invented=True) for slot in small}
        return Watch.of(replace(plan, fills=plan.fills | fills))

    @cached_property
    def trains_on_given_data(self) -> bool:
        """With an intercept, and neither rescaled nor split."""
        if not (self.rule and self.given and self.rule.trajectory.weights.has_intercept):
            return False
        design = self.rule.trajectory.design
        return np.array_equal(design.X, self.given.X) and np.array_equal(design.y, self.given.y)

    @cached_property
    def rescaling(self) -> Array | None:
        """The matrix that takes the given rows, ones included, to those of the loop."""
        if not (self.rule and self.given):
            return None
        X, trajectory = self.case.X, self.rule.trajectory
        A, places = trajectory.A, self.given_rows(trajectory.design)
        if places is not None and np.array_equal(self.given.y[places], trajectory.design.y):
            return np.eye(X.shape[1])[:, -A.shape[1] :]
        if len(A) != len(X) or not np.array_equal(trajectory.design.y, self.given.y):
            return None
        matrix = np.linalg.lstsq(X, A)[0]
        return matrix if np.allclose(X @ matrix, A, atol=1e-6 * np.abs(A).max()) else None

    def given_rows(self, design: TrainingSet) -> Array | None:
        """Which of the given rows a design holds, if it holds no others."""
        if self.given is None or design.X.shape[1] != self.given.X.shape[1]:
            return None
        same = np.asarray(np.isclose(design.X[:, None], self.given.X, rtol=1e-6, atol=0).all(axis=2))
        places: Array = same.argmax(1)
        return places if same.any(1).all() else None

    @property
    def ridge(self) -> float:
        return self._strength(rules.RIDGES)

    @property
    def l1(self) -> float:
        return self._strength(rules.L1S)

    def _strength(self, terms: tuple[str, ...]) -> float:
        assert self.rule is not None
        return self.rule.strength(terms)

    @property
    def penalizes_intercept(self) -> bool:
        return bool(self.rule and self.rule.penalizes_intercept)

    @property
    def class_ratio(self) -> float:
        """The weight of class 1 against that of class 0."""
        return 1 + self.rule.relative("class 1") if self.rule else 1.0

    @property
    def precision(self) -> float:
        """Of the rule's shares."""
        return 1e-6 if self.rule and self.rule.exact else 1e-3

    @cached_property
    def convention(self) -> Convention | None:
        """None if its penalties or its class weights change with the data in no known way."""
        if self.rule is None or self.class_ratio <= 0:
            return None
        ratios = (1.0, tidy(self.class_ratio, self.precision))
        weightings = [Convention(None)] if self.class_ratio == 1 else class_weightings(ratios)
        return next(filter(None, map(self._convention_under, weightings)), None)

    def _convention_under(self, weighting: Convention) -> Convention | None:
        assert self.rule is not None
        other = self.on_more_rows
        watches = [self, other] if other and other.rows != self.rows else [self]
        factors = [weighting.class_factors(watch.as_trained) for watch in watches]
        if not np.allclose(
            [each[1] / each[0] for each in factors], [watch.class_ratio for watch in watches], rtol=1e-3
        ):
            return None
        rows = [watch.rows for watch in watches]
        ridge = _strength_law(rows, [watch.ridge * each[0] for watch, each in zip(watches, factors)], self.precision)
        l1 = _strength_law(rows, [watch.l1 * each[0] for watch, each in zip(watches, factors)], self.precision)
        if ridge is None or l1 is None:
            return None
        with_ridge = replace(weighting, l2=ridge[0], l2_power=ridge[1], penalize_intercept=self.penalizes_intercept)
        return replace(with_ridge, l1=l1[0], l1_power=l1[1], l1_on_intercept="l1 on all" in self.rule.shares)

    @property
    def rows(self) -> int:
        return self.as_trained.n

    @cached_property
    def as_trained(self) -> Case:
        """The data as the loop sees them."""
        assert self.rule is not None
        trajectory = self.rule.trajectory
        return case_of(trajectory, trajectory.A, trajectory.design.y, trajectory.before[0])

    @property
    def momentum(self) -> float:
        return self.rule.shares.get("momentum", 0.0) if self.rule else 0.0

    @cached_property
    def reduction(self) -> str | None:
        """Whether the step multiplies a batch's sum or its mean. None if nothing shows which."""
        assert self.rule is not None
        rule, other = self.rule, self.on_more_rows and self.on_more_rows.rule
        size = rule.trajectory.batch_size
        if rule.method not in ("descent", "nesterov", "coordinate", "proximal") or size == 1:
            return None
        if other and other.trajectory.batch_size != size:
            factors = {"sum": 1.0, "mean": size / other.trajectory.batch_size}
            return next(
                (name for name in factors if math.isclose(other.step / rule.step, factors[name], rel_tol=1e-3)), None
            )
        written = [float(value) for value in rule.trajectory.passes[0].before.values() if value.ndim == 0]
        written += [value for value in rule.trajectory.loop.code.co_consts if isinstance(value, float)]
        for name, step in {"sum": abs(rule.step), "mean": abs(rule.step) * size}.items():
            if any(math.isclose(value, step, rel_tol=1e-5) for value in written):
                return name
        return None

    def step_on_sum(self, rows: int) -> float | None:
        """The step of full-batch descent on so many rows, if it is the same on any data."""
        if self.rule is None or self.reduction is None:
            return None
        return self.rule.step * (self.rule.trajectory.batch_size / rows if self.reduction == "mean" else 1)


def likely(candidates: list[Trajectory]) -> list[Trajectory]:
    """If the logits are wrong, no weights feed them, and any candidate may be the one."""
    feeding = [each for each in candidates if each.feeds_the_logits]
    # The slopes alone feed X @ w, but say nothing where an intercept is added to it.
    with_intercept = {(each.loop, each.weights.keys[1:]) for each in feeding if each.weights.has_intercept}
    whole = [each for each in feeding if (each.loop, each.weights.keys) not in with_intercept]
    return (whole or candidates)[:_MOST_CANDIDATES]


def best_rule(candidates: list[Trajectory]) -> Rule | None:
    """The right formula that fits, if any does. Its step, penalty and rows are not yet judged."""
    rough = None
    for rule in filter(_is_credible, rules.rules(candidates)):
        if rule.exact:
            return rule
        rough = rough or rule
    # Code may model class 0 throughout, with every sign to match.
    binary = [each for each in candidates[:2] if not each.weights.softmax]
    flipped = [replace(each, design=replace(each.design, y=1 - each.design.y)) for each in binary]
    mirrored = (rules.descent(each.readable()) for each in flipped)
    return rough or next((rule for rule in mirrored if rule and rule.exact and rule.step > 0), None)


def case_of(trajectory: Trajectory, A: Array, y: Array, w: Array) -> Case:
    return Case(A, y, w, classes=trajectory.weights.softmax)


def _strength_law(rows: list[int], strengths: list[float], precision: float) -> tuple[float, int] | None:
    """A strength and its power of n. A penalty may be too weak to show on more rows."""
    if strengths[0] <= 0:
        return 0.0, 0
    if len(rows) == 1 or strengths[1] <= 0:
        return tidy(strengths[0], precision), 0
    law = power_law(rows, strengths, 2e-3)
    return law and (tidy(strengths[0] / rows[0] ** law[1], precision), law[1])


def _is_credible(rule: Rule) -> bool:
    """Variables that were not seen to feed the logits may be any numbers, and with enough terms some will fit."""
    if rule.trajectory.feeds_the_logits:
        return True
    if rule.trajectory.batches and rule.method != "descent":
        return False
    is_plain = len(rule.shares) == 1 and (rule.step > 0 or len(rule.trajectory.passes) > 2)
    return rule.exact and (is_plain or (len(rule.shares) <= 3 and min(rule.shares.values()) > 0))
