"""The code under test, behind one calling convention whatever its own."""

from __future__ import annotations

import math
import time
import traceback
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lrcheck.checks import containers
from lrcheck.checks.cases import Case, Moot
from lrcheck.checks.computed import Computed, infer
from lrcheck.checks.conventions import Convention
from lrcheck.checks.implied import implied_convention
from lrcheck.checks.outputs import WHOLE_RESULT, Reader, outputs
from lrcheck.checks.probes import FEW_COLUMNS, FEW_ROWS, fit_probes, probes, spread_over
from lrcheck.checks.watches import Watch
from lrcheck.model.arrays import Array
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.guessing import WIDEST
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role
from lrcheck.usercode.routines import CallResult, Slot
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.source import describe_error, is_users_frame, place_of_error
from lrcheck.usercode.values import numbers
from lrcheck.usercode.watching import Follower, Limit

DERIVATIVES = ("loss", "grad", "hess", "update")  # an update is judged by the gradient that it implies
SOLVERS = ("fit", "estimator")
KINDS = (*DERIVATIVES, *SOLVERS, "predict")

MEASURED_ROWS = 1000  # larger cases are tried only if this many rows were cheap
MOST_BYTES = 100_000_000
SAMPLE_WEIGHT = Slot("argument", "sample_weight")


class Misbehaviour(Exception):
    """The user's code raised, or returned something that is not an answer."""

    def __init__(
        self, name: str, says: str, error: BaseException | None = None, shape: tuple[int, ...] | None = None
    ) -> None:
        super().__init__(f"{name} {says}")
        self.says, self.error, self.shape = says, error, shape
        self.place = place_of_error(error) if error else None
        self.case: Case | None = None

    @property
    def is_a_refusal(self) -> bool:
        """Whether the author's own `raise` statement gave up."""
        if self.error is None or self.place is None:
            return False
        frame, _ = list(traceback.walk_tb(self.error.__traceback__))[-1]
        return is_users_frame(frame) and self.place.source.startswith("raise ")


def guarded(name: str, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except MemoryError:
        raise Moot("it ran out of memory") from None
    except (Exception, SystemExit) as error:
        raise Misbehaviour(name, f"raises {describe_error(error)}", error) from error


@dataclass(eq=False, repr=False)
class Part:
    kind: str
    name: str
    plan: Plan
    declared: bool = False  # the caller said what it is, so it is held to the documented contract
    broken: bool = False  # it raises on any input, by a slip of its own
    variant: str = ""  # the settings that were changed to try it, if it is a second look at another part
    companions: list[Part] = field(default_factory=list)  # those that it must agree with

    def __repr__(self) -> str:
        return f"<{self.kind} {self.plan.routine.name}>"

    @property
    def columns(self) -> int | None:
        return self.plan.columns

    @property
    def classes(self) -> Classes | None:
        return self.plan.classes

    @property
    def accepts_weights(self) -> bool:
        return SAMPLE_WEIGHT in self.plan.routine.slots

    def adapted(self, case: Case) -> Case:
        return case.with_columns(self.columns).with_classes(self.classes)

    def probes(self, rows: int, columns: int, count: int) -> list[Case]:
        """With so many columns, unless it takes only another number."""
        return probes(rows, self.columns or columns, count, self.classes)

    def arguments(self, case: Case) -> dict[Slot, Any]:
        values = self.plan.values(case)
        if case.sample_weight is not None:
            values[SAMPLE_WEIGHT] = case.row_weights.copy()
        if case.container != containers.USUAL:
            arrays = [slot for slot in self.plan.slots(Role.X) if type(values[slot]) is np.ndarray]
            values |= {slot: containers.converted(values[slot], case.container) for slot in arrays}
        return values

    @property
    def patience(self) -> float:
        """The seconds that one large case may take."""
        return 20.0 if self.declared and self.kind in SOLVERS else 0.25

    @property
    def label(self) -> str:
        return f"{self.name} with {self.variant}" if self.variant else self.name

    def value(self, case: Case) -> Array:
        raise NotImplementedError

    def require_affordable(self, case: Case) -> None:
        """The textbook Hessian builds an n-by-n matrix, and a loop in Python takes its time over each row."""
        if case.n > 1.1 * MEASURED_ROWS:
            seconds, peak = self._cost
            growth = case.n / MEASURED_ROWS
            is_quadratic = peak > 4 * MEASURED_ROWS**2
            if seconds * growth > self.patience or (is_quadratic and peak * growth**2 > MOST_BYTES):
                raise Moot(f"{case.n:,} rows would take it too much time or memory")

    @cached_property
    def _cost(self) -> tuple[float, int]:
        case = spread_over(self._costing_case(), MEASURED_ROWS)
        was_tracing = tracemalloc.is_tracing()
        start = time.thread_time()
        self.value(case)
        seconds = time.thread_time() - start
        tracemalloc.start()
        try:
            before = tracemalloc.get_traced_memory()[0]
            tracemalloc.reset_peak()
            self.value(case)
            return seconds, tracemalloc.get_traced_memory()[1] - before
        finally:
            if not was_tracing:
                tracemalloc.stop()

    def _costing_case(self) -> Case:
        return self.probes(FEW_ROWS, FEW_COLUMNS, 1)[0]


@dataclass(eq=False, repr=False)
class Derivative(Part):
    """A loss, a gradient, a Hessian or one update."""

    reader: Reader = WHOLE_RESULT
    sign: int = 1  # -1 for a log-likelihood and its derivatives

    def __call__(self, w: Any, X: Any, y: Any, step: float = 0.25) -> Array:
        """In the default layout, whatever its own."""
        case = Case(np.array(X, float), np.array(y, float), np.array(w, float).ravel(), None, step, self.classes)
        return self.read(self.call(self.arguments(case)), len(case.w))

    @cached_property
    def computed(self) -> Computed:
        return infer(self.kind, self.value, self.probes)

    @property
    def is_lawful(self) -> bool:
        try:
            return self.computed.lawful
        except (Misbehaviour, Moot):
            return False

    def arguments(self, case: Case) -> dict[Slot, Any]:
        steps = self.plan.slots(Role.STEP) if self.kind == "update" else []
        return super().arguments(case) | dict.fromkeys(steps, case.step)

    def call(self, arguments: dict[Slot, Any]) -> CallResult:
        outcome: CallResult = guarded(self.label, lambda: self.plan.routine.invoke(arguments, self.plan.instance))
        return outcome

    def read(self, outcome: CallResult, size: int) -> Array:
        found = outputs(outcome)
        if (values := self.reader.read(found, answer_shape(self.kind, size))) is None:
            raise _not_an_answer(self, outcome.result, found.get(self.reader.keys[-1]), size)
        return self.sign * values

    def value(self, case: Case) -> Array:
        """Its result, intercept first. For an update, the gradient that it implies."""
        try:
            result = self.read(self.call(self.arguments(case)), len(case.w))
        except Misbehaviour as misbehaviour:
            misbehaviour.case = case
            raise
        return (case.w - result) / case.step if self.kind == "update" else result


@dataclass(eq=False, repr=False)
class Predictor(Part):
    """A function from weights and rows to logits, probabilities or labels."""

    row_by_row: bool = False

    def __call__(self, w: Any, X: Any) -> Array:
        return self.value(Case(np.array(X, float), np.zeros(len(X)), np.array(w, float).ravel(), classes=self.classes))

    def value(self, case: Case) -> Array:
        def predict(values: dict[Slot, Any]) -> Any:
            return self.plan.routine.invoke(values, self.plan.instance).result

        return predictions(self.label, predict, self.plan, case, self.row_by_row)


def predictions(name: str, predict: Callable[[dict[Slot, Any]], Any], plan: Plan, case: Case, by_row: bool) -> Array:
    """One number a row, or one for each class. Labels that are text become their rank."""
    values = plan.values(case)
    if by_row:
        slot = plan.slots(Role.X)[0]
        rows = values[slot] if isinstance(values[slot], list) else plan.design(case)
        result = guarded(name, lambda: [predict(values | {slot: row}) for row in rows])
    else:
        result = guarded(name, lambda: predict(values))
    for candidate in result if isinstance(result, tuple) else [result]:
        array = numbers(candidate)
        if array is None and isinstance(candidate, list | np.ndarray) and all(isinstance(c, str) for c in candidate):
            array = 1.0 * (np.array(candidate) == plan.labels[1]) if plan.labels[1] in list(candidate) else None
        if array is not None and array.squeeze().shape in ((case.n,), (case.n, case.class_count)):
            return array.squeeze()
        if array is not None and case.classes and array.shape == (case.class_count, case.n) and _is_transposed(plan):
            return array.T
    array = numbers(result)
    shape = () if array is None else array.shape
    raise Misbehaviour(name, f"returns {_describe(result, array)} where one prediction a row should be", shape=shape)


def _is_transposed(plan: Plan) -> bool:
    return any(fill.form and fill.form.shape.startswith("transposed") for fill in plan.fills.values())


class Answer(NamedTuple):
    w: Array  # the intercept first
    start: Array
    outcome: CallResult | None  # None if it was cut short
    ran_out: bool = False  # its count was used up, or our patience


@dataclass(eq=False, repr=False)
class Solver(Part):
    """Whatever trains. Its weights come from `reader`, or else from the loop that `watch` has shown."""

    watch: Watch | None = None
    is_main: bool = True  # False for a path that lrcheck chose by an option; only its updates are judged
    beside: bool = False  # a look at more classes, beside the one at two
    reader: Reader | Callable[[CallResult, int], Array] | None = None

    DECLARED_LINES: ClassVar[int] = 1_000_000
    FOUND_LINES: ClassVar[int] = 12_000

    def __call__(self, X: Any, y: Any) -> Array:
        """In the default layout, whatever its own."""
        size = np.shape(X)[1] * (self.classes.sets if self.classes else 1)
        return self.value(Case(np.array(X, float), np.array(y, float), np.zeros(size), classes=self.classes))

    @property
    def rule(self) -> Rule | None:
        return self.watch.rule if self.watch else None

    @property
    def has_answers(self) -> bool:
        """Whether the weights at which it ends can be held to the optimum of the data that it was given."""
        if self.declared and self.reader:
            return True
        if (self.columns or 0) > WIDEST or self.plan.needs_many_rows:
            return False
        invented = any(fill.invented for fill in self.plan.fills.values() if fill.role in (Role.STEP, Role.BUDGET))
        return bool(self.reader or (self.watch and self.watch.trains_on_given_data and not invented))

    @property
    def is_stochastic(self) -> bool:
        """Whether it was seen to use batches. One may be as large as the first probe."""
        watches = [self.watch, self.watch.on_more_rows] if self.watch and self.rule else []
        return any(each and each.rule and each.rule.trajectory.batches for each in watches)

    @property
    def is_halved(self) -> bool:
        return isinstance(self.reader, Reader) and self.reader.halved

    @property
    def fit_probes(self) -> list[Case]:
        return fit_probes(self.columns, self.classes)

    def implied(self, tol: float) -> Convention | None:
        if self.watch and self.rule and (seen := self.watch.convention) and self.watch.trains_on_given_data:
            return seen
        if not self.has_answers:
            return None
        if tol not in self._implied:
            self._implied[tol] = implied_convention(*self.probe_answers, tol)
        return self._implied[tol]

    @cached_property
    def _implied(self) -> dict[float, Convention | None]:
        return {}

    @cached_property
    def probe_answers(self) -> tuple[list[Case], list[Array]]:
        """Strong L1 leaves only zeros, which do not show its strength. Then further probes pull harder."""
        cases, answers = [], []
        for copies, units in [(1, 1), (16, 1), (16, 8)]:
            more = [spread_over(case, copies * case.n).in_units(units) for case in self.fit_probes]
            cases += more
            answers += [self.value(case) for case in more]
            if sum(np.count_nonzero(w[case.slopes]) for case, w in zip(cases, answers)) > 4:
                break
        return cases, answers

    def value(self, case: Case) -> Array:
        return self.solve(case).w

    def solve(self, case: Case, values: dict[Slot, Any] | None = None) -> Answer:
        plan, size, arguments = self.plan, len(case.w), values or self.arguments(case)
        lines, seconds = (self.DECLARED_LINES, math.inf) if self.declared else (self.FOUND_LINES, self.patience)

        def train() -> CallResult:
            return plan.routine.invoke(arguments, plan.instance)

        if self.rule is None:
            limited = train if self.declared else lambda: Limit(20 * lines, seconds).run(train)
            if (outcome := guarded(self.label, limited)) is None:
                raise Moot("it runs too long")
            return Answer(self._read(outcome, size), np.zeros(size), outcome)
        trajectory = self.rule.trajectory
        follower = Follower(lines, seconds, plan.routine.shared, trajectory.loop)
        outcome = guarded(self.label, lambda: follower.run(train))
        start, end = (trajectory.weights.read(state) for state in (follower.first, follower.last))
        if self.reader and outcome:
            end = self._read(outcome, size)
        elif self.reader and self.watch and not self.watch.trains_on_given_data:
            end = None
        if end is None or (len(end) != size and self.has_answers):
            raise Moot("its loop did not run to an end")
        start = start if start is not None and len(start) == size else np.zeros(size)
        return Answer(end, start, outcome, follower.cut or not follower.stopped_itself)

    def trained_instance(self) -> Any:
        """Its object after a short training, or None."""
        case = self.watch.case if self.watch else self.fit_probes[0]
        with suppress(Exception, SystemExit):
            outcome = Limit(10 * self.FOUND_LINES, 1.0).run(lambda: self.plan.shortened().call(case))
            return outcome and outcome.instance
        return None

    def _read(self, outcome: CallResult, size: int) -> Array:
        if not isinstance(self.reader, Reader):
            assert self.reader is not None
            return self.reader(outcome, size)
        found = outputs(outcome, with_instance=True)
        if (w := self.reader.read(found, (size,))) is not None:
            return w
        if self.kind == "estimator":
            raise Misbehaviour(self.label, "has no coef_, decision_function or predict_proba after fit", shape=())
        raise _not_an_answer(self, outcome.result, found.get(self.reader.keys[-1]), size)

    def _costing_case(self) -> Case:
        return self.fit_probes[0]


def answer_shape(kind: str, size: int) -> tuple[int, ...]:
    return {"loss": (), "hess": (size, size)}.get(kind, (size,))


def _not_an_answer(part: Part, result: Any, array: Array | None, size: int) -> Misbehaviour:
    needed = {"loss": "one number", "hess": f"a {size} x {size} matrix"}.get(part.kind, f"{size} numbers")
    shape = () if array is None else array.shape
    return Misbehaviour(part.label, f"returns {_describe(result, array)} where {needed} should be", shape=shape)


def _describe(result: Any, array: Array | None) -> str:
    if array is not None:
        return f"an array of shape {array.shape}"
    return "None" if result is None else f"a {type(result).__name__}"
