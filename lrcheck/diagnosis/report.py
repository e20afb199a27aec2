"""The results of `diagnose` and `sweep`. Whatever is costly is worked out on first use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lrcheck import plots
from lrcheck.diagnosis import wording
from lrcheck.diagnosis.advice import Advice, advise, best_run
from lrcheck.diagnosis.landscape import Landscape
from lrcheck.diagnosis.outcome import Outcome, predict
from lrcheck.diagnosis.scan import scan
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.objective import Array
from lrcheck.results import Result, paragraph, table
from lrcheck.solvers.descent import Descent
from lrcheck.solvers.run import Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Setting:
    """Everything but the step. The diagnoses of one sweep share it, and so its advice."""

    land: Landscape
    descent: Descent
    start: Array
    max_iter: int | None

    def run(self, step: float) -> Outcome:
        return predict(
            self.land, replace(self.descent, step=step / self.land.problem.divisor), self.start, self.max_iter
        )

    @cached_property
    def advice(self) -> tuple[Advice, ...]:
        with np.errstate(all="ignore"):
            return advise(self.land, self.descent, best_run(self.land, self.descent, self.start))


@dataclass(frozen=True, repr=False, eq=False)
class _Findings(Result):
    """What holds for every step."""

    _setting: Setting

    @property
    def reduction(self) -> str:
        return self._setting.land.problem.reduction

    @property
    def safe_step(self) -> float:
        """Below it, descent without momentum never raises the loss."""
        land = self._setting.land
        return 2 * land.problem.divisor / land.most_curvature if land.most_curvature else np.inf

    @property
    def critical_step(self) -> float | None:
        """Above it, the optimum repels. None if the classes are completely separated."""
        land = self._setting.land
        limit = self._setting.descent.stable_below * land.problem.divisor
        return limit / land.final_curvature if land.final_curvature else None

    @property
    def advice(self) -> tuple[Advice, ...]:
        return self._setting.advice

    @property
    def best_step(self) -> float | None:
        return next((piece.step for piece in self.advice if piece.change == "step"), None)

    @property
    def data(self) -> dict[str, Any]:
        """Whether an optimum exists, which columns stand in its way, and the conditioning."""
        land = self._setting.land
        with np.errstate(all="ignore"):
            conditioning = land.conditioning
        return {
            "optimum": "unique" if land.best.status == Status.CONVERGED else land.best.status,
            "infinite": land.best.infinite(land.problem),
            "dependent": land.best.dependent(land.problem),
            "conditioning": conditioning and conditioning._asdict(),
        }

    def plot(self, path: Any = None) -> Figure:
        """Each run's loss, beside what happens over a range of steps; saved if `path` is given."""
        plots.require_writable(path)
        setting, curves = self._setting, []
        divisor, best = setting.land.problem.divisor, setting.land.best_loss
        for diagnosis in self._runs():
            assert diagnosis._outcome is not None
            updates, _, losses = diagnosis._outcome.orbit.history
            label = f"step {diagnosis.step:g}: {diagnosis.verdict}"
            curves.append(plots.Curve(label, updates, (losses - best) / divisor, diagnosis._outcome.last_update))
        thresholds = {"safe step": self.safe_step, "critical step": self.critical_step}
        marks = {name: step for name, step in thresholds.items() if step is not None and step < np.inf}
        return plots.descent(curves, best / divisor, scan(setting.land, setting.descent, setting.start, marks), path)

    def _runs(self) -> Sequence[Diagnosis]:
        raise NotImplementedError

    def _fields(self) -> dict[str, Any]:
        rule = {name: value for name, value in asdict(self._setting.descent).items() if name != "step"}
        return {
            **{name: getattr(self, name) for name in ("safe_step", "critical_step", "best_step")},
            **self._setting.land.problem.options,
            **rule,
            "max_iter": self._setting.max_iter,
            "data": self.data,
            "advice": [asdict(piece) for piece in self.advice],
            "steps": [diagnosis._step_fields() for diagnosis in self._runs()],
        }

    def _text(self) -> str:
        runs, land, descent = self._runs(), self._setting.land, self._setting.descent
        if len(runs) > 3:
            header = ["step", "verdict", "stop", "updates", "error at stop"]
            parts = [table([header, *(run._cells() for run in runs)], left=3)]
        else:
            parts = [paragraph(" ".join([run.reason, *run._asides()])) for run in runs]
        if self.data["optimum"] == "unique" and land.conditioning:
            data = f"A unique optimum exists (proved). {land.conditioning.describe()}"
        else:
            data = land.best.obstacle(land.problem) + " (Proved, to rounding.)" * (land.best.status != Status.STALLED)
        steps = f"For the {'summed' if self.reduction == 'sum' else 'mean'} gradient (reduction={self.reduction}): "
        steps += (
            f"below the safe step {self.safe_step:.4g} the loss never "
            f"rises{' without momentum' * bool(descent.momentum)}"
        )
        if self.critical_step is not None:
            target = "the optimum repels" if land.optimum is not None else "the overlapping rows oscillate"
            steps += f"; above the critical step {self.critical_step:.4g} {target}"
        rule = "the mean loss changes by" if descent.stop == "loss_change" else "the mean gradient's norm is"
        sections = [
            paragraph(data, "Data:"),
            paragraph(f"{steps} (proved).", "Steps:"),
            paragraph(f"When {rule} at most {descent.tol:g}{', or the loss rises' * descent.stop_on_rise}.", "Stop:"),
            *(paragraph(piece.message, " " if i else "Advice:") for i, piece in enumerate(self.advice)),
        ]
        return "\n\n".join([*parts, "\n".join(sections)])


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(_Findings):
    """One step on one problem. Without a step, the attributes that describe a run are None."""

    step: float | None
    _outcome: Outcome | None

    @property
    def verdict(self) -> Verdict | None:
        if self._outcome is None:
            return Verdict.NO_OPTIMUM if self._setting.land.best.separation else None
        return self._outcome.verdict

    @property
    def proved(self) -> bool:
        """Whether the verdict is proved, and not only observed."""
        return self._outcome.proved if self._outcome else self.verdict is not None

    @property
    def reason(self) -> str:
        return wording.story(self._outcome, self.step) if self._outcome and self.step else ""

    @property
    def iterations(self) -> int | None:
        """Updates until the run stops, or None if only its budget ends it."""
        return self._outcome.iterations if self._outcome else None

    @property
    def iterations_needed(self) -> int | None:
        """The same, without `max_iter` and `stop_on_rise`."""
        return self._outcome.orbit.fired if self._outcome else None

    @property
    def stop_verdict(self) -> StopVerdict | None:
        return self._outcome.stop_verdict if self._outcome else None

    @property
    def error(self) -> float | None:
        """The relative error where the run stops."""
        return self._outcome.miss[0] if self._outcome and self._outcome.miss else None

    @property
    def rises(self) -> int | None:
        return self._outcome.orbit.rises if self._outcome else None

    @property
    def period(self) -> int | None:
        return self._outcome.orbit.period if self._outcome else None

    @property
    def erratic(self) -> bool:
        """Whether the run is so chaotic that rounding alone changes its count."""
        return bool(self._outcome and self._outcome.erratic)

    @property
    def nan_update(self) -> int | None:
        """The update at which the textbook loss would turn NaN."""
        return self._outcome.textbook_failures.get("NaN") if self._outcome else None

    @cached_property
    def other_reduction_verdict(self) -> Verdict | None:
        """The verdict on the same step if it multiplied the mean gradient instead of the sum, or the reverse."""
        if self.step is None:
            return None
        land = self._setting.land
        step = self.step / (land.objective.total_weight if self.reduction == "sum" else 1.0)
        # An infinite tolerance ends the run as soon as its verdict is known.
        rule = replace(self._setting.descent, step=step, tol=1e300, stop_on_rise=False)
        return predict(land, rule, self._setting.start, effort=0.1).verdict

    def _runs(self) -> Sequence[Diagnosis]:
        return [self] if self._outcome else []

    def _asides(self) -> list[str]:
        assert self._outcome is not None
        asides, other = [wording.textbook_warning(self._outcome)], self.other_reduction_verdict
        if other is not None and other not in (self.verdict, Verdict.UNDECIDED):
            name = "mean" if self.reduction == "sum" else "sum"
            verb = "averages" if name == "mean" else "sums"
            asides.append(f"If your code {verb} over the rows (reduction={name}), this step {wording.PHRASES[other]}.")
        return [aside for aside in asides if aside]

    def _cells(self) -> list[str]:
        count = "-" if self.iterations is None else f"{self.iterations:,}"
        error = "-" if self.error is None or self.error > 100 else f"{self.error:.1%}"
        verdict = f"{self.verdict} ({'proved' if self.proved else 'observed'})"
        return [f"{self.step:g}", verdict, self.stop_verdict or "-", count, error]

    def _step_fields(self) -> dict[str, Any]:
        names = ("step", "verdict", "proved", "reason", "iterations", "iterations_needed", "stop_verdict", "error",
                 "rises", "period", "erratic", "nan_update", "other_reduction_verdict")  # fmt: skip
        return {name: getattr(self, name) for name in names}

    def _fields(self) -> dict[str, Any]:
        return self._step_fields() | super()._fields()


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(_Findings):
    """A sequence of diagnoses, one for each step."""

    steps: tuple[Diagnosis, ...]

    def __iter__(self) -> Iterator[Diagnosis]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Diagnosis:
        return self.steps[index]

    def _runs(self) -> Sequence[Diagnosis]:
        return self.steps
