"""`compare`: every method on one problem, scored against one optimum."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lrcheck import plots
from lrcheck.fitting import Fit, judge, run_method
from lrcheck.model.inputs import require_choice, require_number
from lrcheck.model.labels import ClassWeight
from lrcheck.model.problem import make_problem
from lrcheck.reference.optimum import find_optimum
from lrcheck.results import InputError, Result, listing, paragraph, table
from lrcheck.solvers.registry import METHODS
from lrcheck.solvers.run import Status, Unsupported, progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = ("loss", "distance", "iterations", "evaluations", "gradient_evaluations")
TIME_LIMIT = 5.0  # seconds for each method


@dataclass(frozen=True, repr=False)
class Row(Result):
    """One method's outcome. It has the attributes of its `fit`, which is None if the method refused."""

    method: str
    status: str
    message: str
    seconds: float | None = None
    fit: Fit | None = None
    out_of_time: bool = False  # also where the status speaks of the data, as "separated" does

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        return None if self.fit is None and name in FIGURES else getattr(self.fit, name)

    def _fields(self) -> dict[str, Any]:
        names = ("method", "status", "converged", "message", *FIGURES, "seconds", "out_of_time")
        return {name: getattr(self, name) for name in names}

    def _text(self) -> str:
        return f"{self.status}: {self.message}"

    def _cells(self) -> list[str]:
        if self.fit is None or self.seconds is None:
            return [self.method, self.status, *["-"] * 6]
        counts = [f"{getattr(self.fit, name):,}" for name in FIGURES[2:]]
        counts[1:] = counts[1:] if self.fit.evaluations else ["-", "-"]
        distance = "-" if np.isnan(self.fit.distance) else f"{self.fit.distance:.1e}"
        return [self.method, self.status, f"{self.fit.loss:.8g}", distance, *counts, f"{self.seconds * 1e3:,.1f}"]


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    rows: tuple[Row, ...]
    reference: Fit
    time_limit: float | None

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: int | str) -> Row:
        return {row.method: row for row in self.rows}[key] if isinstance(key, str) else self.rows[key]

    def plot(self, path: Any = None) -> Figure:
        """Every method's convergence on one pair of axes; saved if `path` is given."""
        plots.require_writable(path)
        fits = [row.fit for row in self.rows if row.fit is not None]
        best = min([self.reference.loss, *(fit.loss for fit in fits)])
        curves = [
            plots.Curve(
                fit.method, np.arange(fit.iterations + 1)[-len(fit.history) :], fit.history - best, fit.iterations
            )
            for fit in fits
        ]
        return plots.convergence(curves, best, path)

    def _fields(self) -> dict[str, Any]:
        return {
            "status": self.reference.status,
            "loss": self.reference.loss,
            "time_limit": self.time_limit,
            "methods": self.rows,
        }

    def _text(self) -> str:
        header = ["method", "status", "loss", "distance", "iterations", "loss calls", "gradient calls", "ms"]
        notes = [row.message for row in self.rows if row.fit is None]
        if late := [row.method for row in self.rows if row.out_of_time]:
            notes.append(
                f"{listing(late)} ran out of time: each method has {self.time_limit:g} s. "
                "To allow more, raise time_limit (--time-limit)."
            )
        notes.append(
            "Distance is from the optimum, in standard errors." if self.reference.converged else self.reference.message
        )
        return "\n".join([table([header, *(row._cells() for row in self.rows)], left=2), "", *map(paragraph, notes)])


def compare(
    X: Any,
    y: Any,
    methods: Sequence[str] | None = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    time_limit: float | None = TIME_LIMIT,
    intercept: bool = True,
    l1: float = 0.0,
    l2: float = 0.0,
    penalize_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    multiclass: bool = False,
    reduction: str = "sum",
) -> Comparison:
    """Run several methods (default: all) from zero, each for `time_limit` seconds at most (None: no limit)."""
    methods = METHODS if methods is None else [methods] if isinstance(methods, str) else list(methods)
    if not methods:
        raise InputError(f"methods is empty; choose from {', '.join(METHODS)}.")
    for method in methods:
        require_choice("method", method, METHODS)
    allowed = math.inf if time_limit is None else require_number("time_limit", time_limit)
    problem = make_problem(
        X,
        y,
        intercept,
        l2,
        penalize_intercept,
        sample_weight,
        reduction,
        l1=l1,
        class_weight=class_weight,
        multiclass=multiclass,
    )
    rows, tiny = [], make_problem([[0.0], [0.0], [1.0], [1.0]], [0, 1, 0, 1], multiclass=multiclass)
    with np.errstate(all="ignore"):
        best = find_optimum(problem.objective)
        for number, method in enumerate(methods, 1):
            progress.info("starting %s, method %d of %d", method, number, len(methods))
            # A first call loads the method's library, which is no part of its time.
            run_method(tiny, method, None, None, 1, {})
            began = time.perf_counter()
            try:
                run, _ = run_method(problem, method, None, tol, max_iter, {}, time.monotonic() + allowed)
            except Unsupported as refusal:
                rows.append(Row(method, "skipped", str(refusal)))
                continue
            seconds, result = time.perf_counter() - began, judge(problem, method, run, best)
            late = run.claim == Status.OUT_OF_TIME and not result.converged
            rows.append(Row(method, result.status, result.message, seconds, result, late))
        return Comparison(tuple(rows), judge(problem, "newton", best.run, best), time_limit)
