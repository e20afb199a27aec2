"""The results of `diagnose` and `sweep`. Whatever is costly is worked out on first use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lrcheck import plots
from lrcheck.diagnosis import summary, wording
from lrcheck.diagnosis.advice import Advice, advise, remedies_for_the_data
from lrcheck.diagnosis.batch_advice import advise_on_batches
from lrcheck.diagnosis.hovering import Hovering
from lrcheck.diagnosis.noise import BAND
from lrcheck.diagnosis.orbit import DescentPlan
from lrcheck.diagnosis.outcome import Outcome, predict
from lrcheck.diagnosis.scan import scan
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.model.arrays import Array
from lrcheck.results import Result, paragraph
from lrcheck.solvers.run import Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_STORIES = 3  # more steps than this get a table
ASIDE_EFFORT = 0.1
ANY_CHANGE = 1e300  # a tolerance that ends a run as soon as its verdict is known


@dataclass(frozen=True, eq=False)
class Setting:
    """What the diagnoses of one sweep share: everything but the step, and so the advice."""

    plan: DescentPlan
    runs: tuple[Outcome, ...]

    @cached_property
    def advice(self) -> tuple[Advice, ...]:
        with np.errstate(all="ignore"):
            if self.plan.batches is None:
                return advise(self.plan, self.runs)
            noisy = [run for run in self.runs if isinstance(run, Hovering)]
            if not noisy:
                return tuple(remedies_for_the_data(self.plan))
            return advise_on_batches(min(noisy, key=lambda run: np.inf if run.excess_loss is None else run.excess_loss))


def curve(run: Outcome) -> plots.Curve:
    """Of the mean loss above the best possible. Where a noisy run was not simulated, it descends as on full batches."""
    points, land = run.orbit.track.points, run.plan.land
    updates, gaps = points.updates, (points.losses - land.best_loss) / land.objective.total_weight
    if not isinstance(run, Hovering):
        return plots.Curve(wording.legend(run), updates, gaps, run.last_update)
    late = run.course
    opening = [run.opening] if late.updates[0] else []
    simulated = np.concatenate([each.updates for each in (*opening, late)])
    quantiles = np.quantile(np.vstack([each.excesses for each in (*opening, late)]), BAND, axis=1, method="nearest")
    skipped = (updates > (opening[0].updates[-1] if opening else 0)) & (updates < late.updates[0])
    skipped &= gaps > np.median(late.excesses[0])
    order = np.argsort(np.r_[simulated, updates[skipped]], kind="stable")
    updates = np.r_[simulated, updates[skipped]][order]
    low, median, high = (np.r_[each, gaps[skipped]][order] for each in quantiles)
    return plots.Curve(wording.legend(run), updates, median, run.last_update, (low, high))


@dataclass(frozen=True, repr=False, eq=False)
class _Findings(Result):
    """What holds for every step."""

    _setting: Setting

    @property
    def reduction(self) -> str:
        return self._setting.plan.land.problem.reduction

    @property
    def safe_step(self) -> float:
        """Below it, descent without momentum never raises the loss."""
        return self._setting.plan.land.safe_step * self._setting.plan.step_unit

    @property
    def critical_step(self) -> float | None:
        """Above it, the optimum repels. None if the classes are completely separated."""
        plan = self._setting.plan
        step = plan.land.critical_step(plan.descent) * plan.step_unit
        return step if step < np.inf else None

    @property
    def optimum(self) -> Array | None:
        """The weights with the least loss, the intercept first; of many such, those that descent heads for."""
        plan = self._setting.plan
        return None if plan.land.optimum is None else plan.land.problem.shown(plan.land.nearest_optimum(plan.start))

    @property
    def optimum_loss(self) -> float:
        """The least loss, summed or averaged as `reduction` says; for separated data, its limit."""
        land = self._setting.plan.land
        return float(land.best_loss / land.problem.divisor)

    @property
    def advice(self) -> tuple[Advice, ...]:
        return self._setting.advice

    @property
    def best_step(self) -> float | None:
        return next((piece.step for piece in self.advice if piece.change == "step"), None)

    @property
    def data(self) -> dict[str, Any]:
        """Whether an optimum exists, which columns stand in its way, and the conditioning."""
        land = self._setting.plan.land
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
        plan = self._setting.plan
        if plan.batches and self._outcomes():
            return plots.runs([curve(run) for run in self._outcomes()], path)
        per_row = plan.land.objective.total_weight / plan.land.problem.divisor
        curves = [each._replace(gaps=each.gaps * per_row) for each in map(curve, self._outcomes())]
        thresholds = {"safe step": self.safe_step, "critical step": self.critical_step}
        marks = {name: step for name, step in thresholds.items() if step is not None and step < np.inf}
        return plots.descent(curves, self.optimum_loss, scan(plan, marks), path)

    def _runs(self) -> Sequence[Diagnosis]:
        raise NotImplementedError

    def _outcomes(self) -> list[Outcome]:
        return [diagnosis._outcome for diagnosis in self._runs() if diagnosis._outcome]

    def _fields(self) -> dict[str, Any]:
        rule = {name: value for name, value in asdict(self._setting.plan.descent).items() if name != "step"}
        return {
            **{name: getattr(self, name) for name in ("safe_step", "critical_step", "best_step")},
            "names": self._setting.plan.land.problem.names,
            "optimum": self.optimum,
            "optimum_loss": self.optimum_loss,
            **self._setting.plan.land.problem.options,
            **rule,
            "max_iter": self._setting.plan.max_iter,
            **dict(zip(("batch_size", "sampling"), self._setting.plan.batches or (None, None))),
            "data": self.data,
            "advice": [asdict(piece) for piece in self.advice],
            "steps": [diagnosis._step_fields() for diagnosis in self._runs()],
        }

    def _text(self) -> str:
        plan, outcomes = self._setting.plan, self._outcomes()
        if len(outcomes) > MOST_STORIES:
            parts = [summary.runs_table(outcomes), paragraph(wording.textbook_warning_for_many(outcomes))]
        else:
            parts = [paragraph(" ".join([run.reason, *run._asides()])) for run in self._runs()]
        if any(run.textbook_failures for run in outcomes):
            parts[-1] += f"\n{wording.STABLE_LOSS}"  # on a line of its own, to be copied
        with np.errstate(all="ignore"):
            ends = [(f"step {run.plan.shown_step:g}", run.weights) for run in outcomes]
            parts.append(summary.weights_table(plan.land, plan.start, ends))
            sections = summary.sections(plan)
        sections += summary.advice_lines([piece.message for piece in self.advice])
        return "\n\n".join(filter(None, [*parts, "\n".join(sections)]))


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(_Findings):
    """One step on one problem. Without a step, the attributes that describe a run are None."""

    step: float | None
    _outcome: Outcome | None

    @property
    def verdict(self) -> Verdict | None:
        if self._outcome is None:
            return Verdict.NO_OPTIMUM if self._setting.plan.land.best.separation else None
        return self._outcome.verdict

    @property
    def proved(self) -> bool:
        """Whether the verdict is proved, and not only observed."""
        return self._outcome.proved if self._outcome else self.verdict is not None

    @property
    def reason(self) -> str:
        return wording.story(self._outcome) if self._outcome else ""

    @property
    def iterations(self) -> int | None:
        """Updates until the run stops, or None if only its budget ends it."""
        return self._outcome.iterations if self._outcome else None

    @property
    def iterations_needed(self) -> int | None:
        """The same, without `max_iter` and `stop_on_rise`."""
        return self._smooth.orbit.fired if self._smooth else None

    @property
    def stop_verdict(self) -> StopVerdict | None:
        return self._outcome.stop_verdict if self._outcome else None

    @property
    def error(self) -> float | None:
        """The relative error where the run stops."""
        return self._outcome.miss.error if self._outcome and self._outcome.miss else None

    @property
    def weights(self) -> Array | None:
        """Where the run ends, the intercept first. None if it has no end, or could not be followed there."""
        weights = self._outcome.weights if self._outcome else None
        return None if weights is None else self._setting.plan.land.problem.shown(weights)

    @property
    def loss(self) -> float | None:
        """The loss at `weights`, summed or averaged as `reduction` says."""
        weights = self._outcome.weights if self._outcome else None
        return None if weights is None else self._setting.plan.land.shown_loss(weights)

    @property
    def excess_loss(self) -> float | None:
        """How far the mean loss at `weights` is above the optimum's. For random batches, the median over runs."""
        return self._outcome.excess_loss if self._outcome else None

    @property
    def excess_band(self) -> tuple[float, float] | None:
        """With batches: four runs in five end with an excess loss in this range."""
        end = self._outcome.end if isinstance(self._outcome, Hovering) and self.weights is not None else None
        return end and (end.low, end.high)

    @property
    def arrival(self) -> int | None:
        """With batches: about how many updates the run needs to reach the level at which it hovers."""
        return self._outcome.arrival if isinstance(self._outcome, Hovering) else None

    @property
    def rises(self) -> int | None:
        """How often the loss rises before the run ends."""
        return self._smooth.rises if self._smooth else None

    @property
    def period(self) -> int | None:
        return self._smooth.orbit.period if self._smooth else None

    @property
    def erratic(self) -> bool:
        """Whether the smallest change to the run, even rounding, may change where it stops."""
        return bool(self._outcome and self._outcome.erratic)

    @property
    def nan_update(self) -> int | None:
        """The update at which the textbook loss would turn NaN."""
        return self._outcome.textbook_failures.get("NaN") if self._outcome else None

    @cached_property
    def other_reduction_verdict(self) -> Verdict | None:
        """The verdict on the same step if it multiplied the mean gradient instead of the sum, or the reverse."""
        if self.step is None or self._smooth is None or self._smooth.ending:
            return None
        plan = self._setting.plan
        step = self.step / (plan.land.objective.total_weight if self.reduction == "sum" else 1.0)
        rule = replace(plan.descent, step=step, tol=ANY_CHANGE, stop_on_rise=False)
        task = "Trying your step on the other of the summed and the mean gradient"
        return predict(replace(plan, descent=rule, max_iter=None, effort=ASIDE_EFFORT, task=task)).verdict

    @property
    def _smooth(self) -> Outcome | None:
        """The outcome, if the run follows its orbit."""
        return None if isinstance(self._outcome, Hovering) else self._outcome

    def _runs(self) -> Sequence[Diagnosis]:
        return [self] if self._outcome else []

    def _asides(self) -> list[str]:
        assert self._outcome is not None
        asides = [wording.textbook_warning(self._outcome), wording.undivided_ridge_warning(self._outcome)]
        asides.append(wording.batch_loss_warning(self._outcome))
        other = self.other_reduction_verdict
        if other is not None and other not in (self.verdict, Verdict.UNDECIDED):
            name = "mean" if self.reduction == "sum" else "sum"
            verb = "averages" if name == "mean" else "sums"
            asides.append(f"If your code {verb} over the rows (reduction={name}), this step {wording.PHRASES[other]}.")
        return [aside for aside in asides if aside]

    def _step_fields(self) -> dict[str, Any]:
        names = ("step", "verdict", "proved", "reason", "iterations", "iterations_needed", "stop_verdict", "error",
                 "rises", "period", "erratic", "nan_update", "other_reduction_verdict", "weights", "loss",
                 "excess_loss", "excess_band", "arrival")  # fmt: skip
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
