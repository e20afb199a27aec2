"""What a watched run was seen to do, as the numbers that a diagnosis takes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lrcheck.checks.causes.words import Cause, cause
from lrcheck.checks.conventions import tidy
from lrcheck.diagnosis.orbit import Batches
from lrcheck.diagnosis.outcome import Ending
from lrcheck.model.arrays import Array
from lrcheck.model.penalty import ElasticNet
from lrcheck.model.problem import Problem, make_problem
from lrcheck.runs import batches
from lrcheck.runs.reading import Reading
from lrcheck.runs.watcher import Followed
from lrcheck.usercode import rules
from lrcheck.usercode.source import Place
from lrcheck.usercode.trajectories import TrainingSet, Trajectory

SAME_MOVE = 1e-3  # relative; room for a clipped probability or a padded logarithm
FAINT_RIDGE = 1e-7  # against the gradient
_MODELLED_TERMS = {"gradient", "momentum", "class 1", *rules.RIDGES}


@dataclass(frozen=True, eq=False)
class Observed:
    _followed: Followed

    @property
    def reading(self) -> Reading:
        assert self._followed.reading is not None
        return self._followed.reading

    @property
    def left_at(self) -> Place | None:
        return self._followed.left_at

    @cached_property
    def start(self) -> Array:
        start = self.reading.weights_in(self.reading.record.first[0].before)
        return self.reading.trajectory.before[0] if start is None else start

    @cached_property
    def ending(self) -> Ending:
        followed, place, loop = self._followed, self.reading.place, self.reading.record.loop
        is_in_the_loop = (place.file, place.cell) == (loop.place.file, loop.place.cell) and place.line <= loop.last_line
        left_before_updating = is_in_the_loop and 0 < followed.last_line < place.line
        return Ending(max(followed.passes - left_before_updating, 1), followed.weights, followed.halt)

    @cached_property
    def path(self) -> tuple[Array, Array]:
        """The updates after which the weights were seen, and those weights."""
        record = self.reading.record
        states = {number: each.after for number, each in enumerate(record.first, 1)}
        states |= {number - 1: each.before for number, each in record.later.items()}
        seen = {number: self.reading.weights_in(states[number]) for number in sorted(states)}
        seen = {0: self.start} | seen | {self.ending.updates: self.ending.weights}
        known = {number: w for number, w in seen.items() if w is not None and number <= self.ending.updates}
        return np.array(list(known)), np.array(list(known.values()))

    @property
    def method(self) -> str | None:
        """None if no rule that we know fits."""
        return self.reading.rule.method if self.reading.rule else None

    @property
    def step_on_sum(self) -> float | None:
        """The first, if it varies. Newton's step multiplies no gradient."""
        if (rule := self.reading.rule) is None or rule.method == "newton":
            return None
        if (variable := self.reading.step_variable) and variable.reduction:  # it holds the exact value
            divisor = rule.trajectory.batch_size if variable.reduction == "mean" else 1
            return tidy(float(np.sign(rule.step)) * variable.value / divisor, 1e-15)
        return self._tidy(rule.step)

    @property
    def reduction(self) -> str:
        variable = self.reading.step_variable
        return (variable and variable.reduction) or "sum"

    @property
    def momentum(self) -> float:
        return self._tidy(self.reading.rule.shares.get("momentum", 0.0)) if self.reading.rule else 0.0

    @property
    def l2(self) -> float | None:
        if (rule := self.reading.rule) is None:
            return None
        is_faint = sum(map(rule.relative, rules.RIDGES)) < FAINT_RIDGE  # so known to fewer digits
        return tidy(self._strength(rules.RIDGES), 1e-2) if is_faint else self._tidy(self._strength(rules.RIDGES))

    @property
    def l1(self) -> float | None:
        return self._tidy(self._strength(rules.L1S)) if self.reading.rule else None

    def _strength(self, terms: tuple[str, ...]) -> float:
        assert self.reading.rule is not None
        return self.reading.rule.strength(terms) * len(self.design.y) / len(self.reading.trajectory.design.y)

    @property
    def class_ratio(self) -> float:
        return self._tidy(1 + self.reading.rule.relative("class 1")) if self.reading.rule else 1.0

    @property
    def batches(self) -> Batches | None:
        trajectory = self.reading.trajectory
        return Batches(trajectory.batch_size, self._sampling[0]) if trajectory.batches else None

    @cached_property
    def _sampling(self) -> tuple[str, Array]:
        record = self.reading.record
        passes = dict(enumerate(record.first, 1)) | record.later
        restarted = self.reading.updates_in([passes[record.restart]]) if record.restart in passes else None
        return batches.sampling(self.reading.trajectory, restarted, record)

    @cached_property
    def design(self) -> TrainingSet:
        """The data as the loop goes through them: in its own order, and without rows that it never comes to."""
        design, epoch = self.reading.trajectory.design, self.reading.record.restart - 1
        if self.batches is None or self.batches.sampling != "in_order":
            return design
        rows, size = self._sampling[1], self.batches.size
        if epoch > 0 and (epoch + 1) * size <= len(rows):  # more than a short last batch is missing
            rows = rows[: epoch * size]
        return TrainingSet(design.X[rows], design.y[rows], design.ones)

    @cached_property
    def fault(self) -> Cause | None:
        """Rows may be held out on purpose, but not a single one, nor all but as many as there are columns."""
        (rows, columns), used = self.reading.trajectory.design.X.shape, len(self.design.y)
        is_a_slip = used == rows - 1 or used in (columns, columns + 1)
        if self.reading.fault or used == rows or not is_a_slip:
            return self.reading.fault
        which = "the last row" if used == rows - 1 else f"every row from row {used} on"
        return cause("rows-left-out.ignored", which=which, rows=rows).at(self.reading.record.loop.place)

    @cached_property
    def problem(self) -> Problem:
        """Under a rule that is not known, neither is the penalty, so it has none."""
        trajectory, rule = self.reading.trajectory, self.reading.rule
        l2, l1, ratio = (self.l2 or 0.0, self.l1 or 0.0, self.class_ratio) if not self.fault else (0, 0, 1)
        problem = make_problem(
            self.design.X,
            self.design.y,
            trajectory.weights.has_intercept,
            l2,
            bool(rule and rule.penalizes_intercept),
            reduction=self.reduction,
            l1=l1,
            class_weight=None if ratio == 1 else {0: 1, 1: ratio},
        )
        if rule and l1 and "l1" not in rule.shares:  # on the intercept too
            penalty = ElasticNet(problem.objective.penalty.ridge, l1=np.full(problem.objective.size, l1))
            return replace(problem, objective=replace(problem.objective, penalty=penalty))
        if rule and l2 and not problem.intercept and "ridge on all" not in rule.shares:
            return problem.with_ridge(l2, spared=0 if "ridge" in rule.shares else -1)
        return problem

    @cached_property
    def is_modelled(self) -> bool:
        """Whether it is descent at a constant step, from the first update that was seen to the last."""
        rule = self.reading.rule
        if rule is None or self.fault or rule.method not in ("descent", "nesterov") or self.step_varies:
            return False
        has_one_ridge = len(rule.shares.keys() & rules.RIDGES) <= 1
        return rule.shares.keys() <= _MODELLED_TERMS and has_one_ridge and self.momentum < 1

    @cached_property
    def step_varies(self) -> bool:
        reading, rule = self.reading, self.reading.rule
        if rule is None or reading.fault or rule.steps is not None:
            return rule is not None and rule.steps is not None
        if variable := reading.step_variable:
            last = self._followed.last.get(variable.name)
            if last is not None and last.size == 1 and abs(last.item()) != variable.value:
                return True
        if rule.method not in ("descent", "nesterov") or not rule.shares.keys() <= _MODELLED_TERMS:
            return False
        later = reading.updates_in([each for each in reading.record.later.values() if each.after])
        return later is not None and self._departs(later)

    def _departs(self, later: Trajectory) -> bool:
        """Whether a later update is not the rule's. On batches, that needs its rows to be known."""
        assert self.reading.rule is not None
        size = self.reading.trajectory.batch_size
        choices: list[batches.Batches] = [[np.arange(size)] * len(later.passes)]
        if self.reading.trajectory.batches:
            choices = list(batches.row_choices(later))
        for index, (w, move) in enumerate(zip(later.before, later.moves)):
            follows = index > 0 and np.array_equal(later.after[index - 1], w)
            noise = rules.rounding(later.only(np.array([index])))
            if (self.momentum and not follows) or not 1e4 * noise < np.linalg.norm(move) < np.inf:
                continue
            known = [rows for each in choices if (rows := each[index]) is not None and len(rows) == size]
            expected = [self._move(rows, w, later.moves[index - 1]) for rows in known]
            if self.reading.trajectory.batches:  # a guess at the rows is borne out only by the direction
                expected = [each for each in expected if _misfit(move / _norm(move), each / _norm(each)) < SAME_MOVE]
            if expected and not any(_misfit(move, each) < SAME_MOVE for each in expected):
                return True
        return False

    def _move(self, rows: Array, w: Array, previous: Array) -> Array:
        rule, trajectory = self.reading.rule, self.reading.trajectory
        assert rule is not None
        velocity = self.momentum * previous
        at = w + velocity if self.method == "nesterov" else w
        A, y = trajectory.A[rows], trajectory.design.y[rows]
        more_for_class_1 = rule.relative("class 1") * rules.true_gradient(A[y == 1], y[y == 1], at)
        downhill = -rules.true_gradient(A, y, at) - more_for_class_1
        objective = self.problem.objective
        move: Array = velocity + rule.step * (downhill - len(rows) / objective.rows * objective.penalty.gradient(at))
        return move

    def _tidy(self, value: float) -> float:
        return tidy(value, 1e-6 if self.reading.rule and self.reading.rule.exact else 1e-3)

    def fields(self) -> dict[str, Any]:
        reading, variable = self.reading, self.reading.step_variable
        rows, columns = self.design.X.shape
        return {
            **vars(reading.place),
            "rows": rows,
            "columns": columns,
            "intercept": reading.trajectory.weights.has_intercept,
            "rule": self.method,
            "batch_size": self.batches and self.batches.size,
            "sampling": self.batches and self.batches.sampling,
            "step_on_sum": self.step_on_sum,
            "step_variable": (variable and variable.name) or None,
            "step_varies": self.step_varies,
            "momentum": self.momentum,
            "l2": self.l2,
            "l1": self.l1,
            "penalize_intercept": self.problem.penalize_intercept,
            "start": self.start,
            "updates": self.ending.updates,
            "ended_by": self.ending.halt,
        }


def _norm(vector: Array) -> float:
    return float(np.linalg.norm(vector))


def _misfit(move: Array, expected: Array) -> float:
    return _norm(move - expected) / _norm(move)
