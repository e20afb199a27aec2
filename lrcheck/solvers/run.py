"""The one loop that runs our methods, and what any method hands back before it is verified."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.results import InputError

MAX_MATRIX = 10_000
ESCAPED_LOSS = 1e200

progress = logging.getLogger("lrcheck.progress")


class Status(StrEnum):
    CONVERGED = "converged"
    STALLED = "stalled"
    MAX_ITER = "max_iter"
    OUT_OF_TIME = "out_of_time"
    LOSS_ROSE = "loss_rose"
    DIVERGED = "diverged"
    SEPARATED = "separated"
    RANK_DEFICIENT = "rank_deficient"


class Unsupported(InputError):
    """This method cannot solve this objective."""


class Evidence(NamedTuple):
    """The last point evaluated, from which a certificate can start."""

    objective: Objective
    w: Array
    gradient: Array


class Stage(NamedTuple):
    """Where a method stands. Its first stage is its start."""

    w: Array
    losses: Sequence[float]  # one for each iterate since the last stage
    evaluations: int  # so far
    gradient_evaluations: int
    claim: Status | None = None  # set if the method's own rule ends the run
    evidence: Evidence | None = None


class SolverRun(NamedTuple):
    w: Array
    claim: Status  # why the method stopped; CONVERGED means only that its own rule fired
    iterations: int
    evaluations: int
    gradient_evaluations: int
    history: Sequence[float]  # the summed loss at the start and after each iteration
    standard_errors: Array | None = None  # only where a peer computes its own
    evidence: Evidence | None = None
    repels: Callable[[float], bool] | None = None  # with a fixed step: whether an optimum of this curvature does

    def continued(self, then: "SolverRun", w: Array) -> "SolverRun":
        """This run followed by another, which ended at w in this one's coordinates."""
        calls, history = self.evaluations + then.evaluations, [*self.history, *then.history[1:]]
        return SolverRun(w, then.claim, len(history) - 1, calls, calls, history)


@dataclass
class Course:
    """One run's record, and every way in which it can end: the method's own rule, the budget or the clock."""

    max_iter: int
    deadline: float = math.inf  # on the clock of `time.monotonic`
    label: tuple[str, str] | None = None  # the method and one of its iterations, if progress is to be reported
    history: list[float] = field(default_factory=list)

    def follow(self, stages: Iterator[Stage]) -> SolverRun:
        """Run a method that is a generator, whose variables are its state."""
        while not (run := self.ends_at(next(stages))):
            pass
        return run

    def ends_at(self, stage: Stage) -> SolverRun | None:
        self.history.extend(stage.losses)
        done, claim = len(self.history) - 1, stage.claim
        if claim is None and done >= self.max_iter:
            claim = Status.MAX_ITER
        if claim is None and done and time.monotonic() > self.deadline:
            claim = Status.OUT_OF_TIME
        if claim is not None:
            counts = done, stage.evaluations, stage.gradient_evaluations
            return SolverRun(stage.w, claim, *counts, self.history, evidence=stage.evidence)
        if self.label and done:
            report_progress(*self.label, done, self.max_iter)
        return None


def report_progress(method: str, unit: str, done: int, most: int) -> None:
    if done < most and progress.isEnabledFor(logging.INFO):
        progress.info("fitting by %s, at %s %s of at most %s", method, unit, f"{done:,}", f"{most:,}")


def require_matrix(size: int, user: str) -> None:
    if size > MAX_MATRIX:
        raise Unsupported(
            f"{user} needs a {size:,} x {size:,} matrix; the limit is {MAX_MATRIX:,} weights. "
            "Use fewer columns, or method='lbfgs' with a ridge (l2)."
        )
