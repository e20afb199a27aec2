"""The results of watching: `Runs`, and each `Run` in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrcheck import plots
from lrcheck.checks.report import Finding
from lrcheck.diagnosis.hovering import Hovering
from lrcheck.diagnosis.report import Diagnosis, curve
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.model.arrays import Array
from lrcheck.results import InputError, Result, paragraph, plain
from lrcheck.runs import wording
from lrcheck.runs.judging import Judged, judge
from lrcheck.runs.observed import Observed
from lrcheck.runs.watcher import Watcher
from lrcheck.usercode.source import Place

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEAR_ENOUGH = 1e-10  # a mean loss above the optimum's
_LONG_TO_TRACE = 100_000  # updates
_SLOWED = "This loop was traced line by line, which is slow. In a function that the block calls, it runs at full speed."
NOTHING_SEEN = (
    "No training run was seen. lrcheck looks for a Python loop that updates the weights of a two-class logistic "
    "regression, with up to 1,000 weights. A library's solver has no such loop. If your code has, `lrcheck check` may "
    "find what is wrong with it."
)


class EarlyEnd(NamedTuple):
    """What ended a file before its last line."""

    kind: str  # "error", "timeout" or "interrupt"
    message: str
    place: Place | None

    def __str__(self) -> str:
        if self.place is None:
            return paragraph(self.message)
        return f"{paragraph(self.message)}\n    {self.place}:\n        {self.place.source}"


@dataclass(frozen=True, repr=False, eq=False)
class Run(Result):
    _judged: Judged

    @property
    def verdict(self) -> Verdict | None:
        """None if the updates are wrong."""
        return self._judged.verdict

    @property
    def stop_verdict(self) -> StopVerdict | None:
        return self._judged.stop_verdict

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._judged.findings

    @cached_property
    def observed(self) -> dict[str, Any]:
        observed: dict[str, Any] = plain(self._judged.seen.fields())
        return observed

    @property
    def weights(self) -> Array | None:
        """Where the run ended, the intercept first."""
        return self._judged.weights

    @property
    def optimum(self) -> Array | None:
        land = self._judged.land
        return None if land is None or land.optimum is None else land.nearest_optimum(self._judged.seen.start)

    @property
    def excess_loss(self) -> float | None:
        """How far the mean loss at `weights` is above the least that is possible."""
        return self._judged.excess_loss

    @property
    def error(self) -> float | None:
        """The relative error of `weights`."""
        return self._judged.miss and self._judged.miss.error

    @property
    def reason(self) -> str:
        return wording.story(self._judged)

    @property
    def diagnosis(self) -> Diagnosis | None:
        """With the thresholds and the advice. None unless the run is descent at a constant step."""
        return self._judged.diagnosis

    def _curve(self, label: str) -> plots.Curve:
        judged, (updates, path) = self._judged, self._judged.seen.path
        assert judged.land is not None
        seen = np.array([judged.land.excess_loss(w) for w in path])
        if judged.outcome is None:
            return plots.Curve(label, updates, seen, updates[-1])
        predicted = curve(judged.outcome)
        if isinstance(judged.outcome, Hovering):
            epoch = judged.outcome.ensemble.epoch  # past the first, the band is for the ends of epochs
            comparable = (updates < epoch) | (updates % epoch == 0) | (judged.outcome.ensemble.sampling == "replace")
            return predicted._replace(label=label, stop=None, seen=(updates[comparable], seen[comparable]))
        # What came of the run is known, so it is drawn that far, and on only if it was stopped for nothing.
        if self.stop_verdict == StopVerdict.FALSE_ALARM:
            shown = predicted.gaps > _NEAR_ENOUGH
            return plots.Curve(label, predicted.updates[shown], predicted.gaps[shown], updates[-1])
        shown = predicted.updates < updates[-1]
        whole = np.r_[predicted.updates[shown], updates[-1]], np.r_[predicted.gaps[shown], seen[-1]]
        return plots.Curve(label, *whole, updates[-1])

    def _fields(self) -> dict[str, Any]:
        names = ("verdict", "stop_verdict", "findings", "observed", "reason", "weights", "optimum", "excess_loss")
        diagnosis = self.diagnosis
        predicted = {name: diagnosis and getattr(diagnosis, name) for name in ("safe_step", "critical_step")}
        advice = [vars(piece) for piece in diagnosis.advice] if diagnosis else []
        return {name: getattr(self, name) for name in (*names, "error")} | predicted | {"advice": advice}

    def _text(self) -> str:
        return wording.describe([self._judged])


class Runs(Result):
    """The training runs that were watched, in the order in which they began. They are diagnosed on first use."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._notes: list[str] = []
        self.failure: EarlyEnd | None = None

    @cached_property
    def _runs(self) -> tuple[Run, ...]:
        if not self._watcher.is_closed:
            raise InputError("The runs are still being watched. Look at them after the `with` block.")
        return tuple(map(Run, judge([Observed(each) for each in self._watcher.runs])))

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._watcher.runs)

    def __getitem__(self, index: int) -> Run:
        return self._runs[index]

    @property
    def notes(self) -> list[str]:
        unread = [f"The loop at {place} was not judged: {why}." for place, why in self._watcher.unread.items()]
        notes = [*unread, *self._notes]
        if any(each.is_traced and each.passes > _LONG_TO_TRACE for each in self._watcher.runs):
            notes.append(_SLOWED)
        return notes

    def plot(self, path: Any = None) -> Figure:
        """Each run's loss; saved if `path` is given."""
        plots.require_writable(path)
        curves = []
        with np.errstate(all="ignore"):
            for number, run in enumerate(self._runs[: wording.MOST_ROWS], 1):
                if run._judged.land:
                    step, end = wording.step_text(run._judged.seen), wording.how_it_ends(run._judged)
                    curves.append(run._curve(f"{number}{'' if step == '-' else f' ({step})'}: {end}"))
        if not curves:
            raise InputError("There is no run to plot.")
        return plots.runs(curves, path)

    def _fields(self) -> dict[str, Any]:
        failure = self.failure and {"kind": self.failure.kind, "message": self.failure.message}
        if failure and self.failure and self.failure.place:
            failure |= vars(self.failure.place)
        with np.errstate(all="ignore"):
            return {"runs": [run._fields() for run in self], "failure": failure, "notes": self.notes}

    def _text(self) -> str:
        if not self._watcher.is_closed:
            return f"Watching: {self._watcher.progress}."
        with np.errstate(all="ignore"):
            parts = [wording.describe([run._judged for run in self])] if self._runs else []
        if self.failure or not parts:
            parts.append(str(self.failure or paragraph(NOTHING_SEEN)))
        return "\n\n".join([*parts, *(paragraph(note, "Note:") for note in self.notes)])
