"""What a method hands back, before anything is verified."""

import logging
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from lrcheck.objective import Array
from lrcheck.results import InputError

progress = logging.getLogger("lrcheck.progress")


def report_progress(method: str, unit: str, done: int, most: int) -> None:
    if done < most:
        progress.info("fitting by %s, at %s %s of at most %s", method, unit, f"{done:,}", f"{most:,}")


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


class Run(NamedTuple):
    w: Array
    claim: Status  # why the method stopped; CONVERGED means only that its own rule fired
    iterations: int
    evaluations: int
    gradient_evaluations: int
    history: Sequence[float] | Array  # the summed loss at the start and after each iteration
    standard_errors: Array | None = None  # only where a peer computes its own
    checked: tuple[Array, Array] | None = None  # the last point evaluated, and its gradient
