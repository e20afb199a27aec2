"""`compare`: our methods and other people's solvers on one problem, scored against one optimum."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lrcheck import plots
from lrcheck.bench import picture
from lrcheck.bench.contest import Contest, Progress, named_solvers
from lrcheck.bench.runners import OutOfTime, SolverFailure
from lrcheck.fitting import Fit, judge
from lrcheck.model.inputs import as_row_weights, require_number
from lrcheck.model.labels import ClassWeight
from lrcheck.model.problem import make_problem
from lrcheck.reference.optimum import find_optimum
from lrcheck.results import Result, listing, paragraph, table
from lrcheck.solvers.run import Status, Unsupported, progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = ("loss", "distance", "iterations", "evaluations", "gradient_evaluations")
TIME_LIMIT = 5.0  # seconds for each method


@dataclass(frozen=True, repr=False)
class Row(Result):
    """One method's outcome. It has the attributes of its `fit`, which is None if it gave no answer."""

    method: str
    status: str
    message: str
    seconds: float | None = None
    fit: Fit | None = None
    out_of_time: bool = False  # also where the status speaks of the data, as "separated" does
    rank: int | None = None  # by time, among those that reached the optimum
    built_in: bool = True

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        return None if self.fit is None and name in FIGURES else getattr(self.fit, name)

    def _fields(self) -> dict[str, Any]:
        names = ("method", "status", "converged", "message", *FIGURES, "seconds", "out_of_time", "rank", "built_in")
        return {name: getattr(self, name) for name in names}

    def _text(self) -> str:
        return f"{self.status}: {self.message}"

    def _cells(self) -> list[str]:
        if self.fit is None or self.seconds is None:
            return [self.method, self.status, *["-"] * 7]
        counts = [f"{getattr(self.fit, name):,}" for name in FIGURES[2:]]
        counts[1:] = counts[1:] if self.fit.evaluations else ["-", "-"]
        counts[0] = counts[0] if self.built_in else "-"
        distance = "-" if np.isnan(self.fit.distance) else f"{self.fit.distance:.1e}"
        race = [f"{self.seconds * 1e3:,.1f}", str(self.rank or "-")]
        return [self.method, self.status, f"{self.fit.loss:.8g}", distance, *counts, *race]


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    rows: tuple[Row, ...]
    reference: Fit
    time_limit: float | None
    _contest: Contest = field(kw_only=True, compare=False)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: int | str) -> Row:
        return {row.method: row for row in self.rows}[key] if isinstance(key, str) else self.rows[key]

    @cached_property
    def curves(self) -> dict[str, list[Progress]]:
        """Each solver's time and loss under a growing budget or a tighter tolerance. First use runs them again."""
        self._contest.problem.require_same_data("Plot first, or compare on a copy of X.")
        ran = [row for row in self.rows if row.fit is not None or row.out_of_time]
        with np.errstate(all="ignore"):
            return {row.method: self._contest.curve(row.method, row.seconds or math.inf) for row in ran}

    def plot(self, path: Any = None) -> Figure:
        """Accuracy against iterations, for our methods, and against time; saved if `path` is given."""
        plots.require_writable(path)
        rows = sorted((row for row in self.rows if row.method in self.curves), key=lambda row: not row.built_in)
        losses = [point.loss for curve in self.curves.values() for point in curve]
        best = float(np.nanmin([self.reference.loss, *losses, *(row.loss for row in rows if row.fit)]))
        tracks = [
            picture.Trail(
                row.method,
                self.curves[row.method],
                Progress(None, row.seconds, row.loss) if row.fit and row.seconds else None,
                row.converged or not self.reference.converged,
                np.arange(row.iterations + 1)[-len(row.history) :] if row.built_in else None,
                row.history if row.built_in else None,
            )
            for row in rows
        ]
        return picture.race(tracks, best, path)

    def _fields(self) -> dict[str, Any]:
        return {
            "status": self.reference.status,
            "loss": self.reference.loss,
            "time_limit": self.time_limit,
            "methods": self.rows,
        }

    def _text(self) -> str:
        header = ["method", "status", "loss", "distance", "iterations", "loss calls", "gradient calls", "ms", "rank"]
        notes = [row.message for row in self.rows if row.fit is None and not row.out_of_time]
        if self.reference.converged:
            notes += [row.message for row in self.rows if row.fit and not (row.built_in or row.converged)]
        if late := [row.method for row in self.rows if row.out_of_time]:
            notes.append(
                f"{listing(late)} ran out of time: each method has {self.time_limit:g} s. "
                "To allow more, raise time_limit (--time-limit)."
            )
        legend = "Distance is from the optimum, in standard errors. Only answers within 0.001 are ranked, by time."
        notes.append(legend if self.reference.converged else self.reference.message)
        return "\n".join([table([header, *(row._cells() for row in self.rows)], left=2), "", *map(paragraph, notes)])


def compare(
    X: Any,
    y: Any,
    methods: Any = None,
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
    layout: Mapping[str, Any] | None = None,
) -> Comparison:
    """Run several solvers (default: all our methods), each for `time_limit` seconds at most (None: no limit).

    `methods` is a list, or a dict by name, of methods' names, functions of (X, y) and estimators. Yours are called as
    `check` calls them, in its `layout`. The model's options state the objective that every answer is held to.
    """
    solvers = named_solvers(methods, layout)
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
    with np.errstate(all="ignore"):
        best = find_optimum(problem.objective)
        own_weights = as_row_weights(sample_weight, problem.objective.rows)
        contest, rows = Contest(problem, best, dict(solvers), own_weights, tol, max_iter, allowed), []
        for number, (name, solver) in enumerate(solvers, 1):
            progress.info("starting %s, method %d of %d", name, number, len(solvers))
            rows.append(replace(_row(contest, name), built_in=isinstance(solver, str)))
        reference = judge(problem, "newton", best.run, best)
    return Comparison(_ranked(rows), reference, time_limit, _contest=contest)


def _row(contest: Contest, name: str) -> Row:
    try:
        fit, seconds, ran_out = contest.finish(name)
    except Unsupported as refusal:
        return Row(name, "skipped", str(refusal))
    except OutOfTime as stop:
        return Row(name, Status.OUT_OF_TIME, str(stop), out_of_time=True)
    except SolverFailure as failure:
        return Row(name, "failed", str(failure))
    return Row(name, fit.status, fit.message, seconds, fit, ran_out and not fit.converged)


def _ranked(rows: list[Row]) -> tuple[Row, ...]:
    right = sorted((row.seconds, place) for place, row in enumerate(rows) if row.converged)
    ranks = {place: rank for rank, (_, place) in enumerate(right, 1)}
    return tuple(replace(row, rank=ranks.get(place)) for place, row in enumerate(rows))
