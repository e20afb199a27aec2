"""Diagnose the runs that were watched. Those that differ only in their step share one survey and one advice."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrcheck.checks.report import Finding
from lrcheck.diagnosis.hovering import predict_run
from lrcheck.diagnosis.landscape import Landscape, survey
from lrcheck.diagnosis.orbit import DescentPlan
from lrcheck.diagnosis.outcome import Halt, Miss, Outcome, miss_of
from lrcheck.diagnosis.report import Diagnosis, Setting
from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
from lrcheck.model.arrays import Array
from lrcheck.results import InputError
from lrcheck.runs.observed import Observed
from lrcheck.solvers.descent import Descent

SAME_END = 0.05  # of the way from the start


@dataclass(frozen=True, eq=False)
class Judged:
    seen: Observed
    land: Landscape | None  # None if there are too many weights
    outcome: Outcome | None = None  # None if nothing is predicted
    setting: Setting | None = None

    @property
    def weights(self) -> Array | None:
        return self.seen.ending.finite_weights

    @cached_property
    def miss(self) -> Miss | None:
        if self.land is None or self.land.optimum is None or self.weights is None:
            return None
        return miss_of(self.land, self.weights)

    @property
    def verdict(self) -> Verdict | None:
        """None if the updates are wrong."""
        if self.outcome or self.findings:
            return self.outcome.verdict if self.outcome else None
        if self.miss and self.miss.near:
            return Verdict.CONVERGES
        return Verdict.NO_OPTIMUM if self.land and self.land.best.separation else Verdict.UNDECIDED

    @property
    def stop_verdict(self) -> StopVerdict | None:
        if self.outcome or self.findings:
            return self.outcome.stop_verdict if self.outcome else None
        if self.seen.ending.halt == Halt.OWN_RULE:
            stops = {Verdict.CONVERGES: StopVerdict.SOUND, Verdict.NO_OPTIMUM: StopVerdict.FALSE_CONVERGENCE}
            return stops.get(self.verdict or Verdict.UNDECIDED)
        return StopVerdict.BUDGET_EXHAUSTED if self.seen.ending.halt == Halt.BUDGET else None

    @property
    def excess_loss(self) -> float | None:
        return None if self.land is None or self.weights is None else self.land.excess_loss(self.weights)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        if (why := self.seen.fault) is None:
            return ()
        place, sentence = vars(why.place or self.seen.reading.place), f"The loop {why.says}."
        fix = "`lrcheck check` tries it on other data, which may tell." if why.code == "unexplained" else why.fix
        return (Finding(why.code, why.severity, ("fit",), "follows_the_gradient", sentence, fix, **place),)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        if self.outcome is None or self.setting is None:
            return None
        return Diagnosis(self.setting, float(f"{self.outcome.plan.shown_step:.14g}"), self.outcome)


def judge(observed: Sequence[Observed]) -> list[Judged]:
    lands: dict[Hashable, Landscape | None] = {}
    runs = []
    with np.errstate(all="ignore"):
        for seen in observed:
            if (key := _problem_key(seen)) not in lands:
                lands[key] = _surveyed(seen)
            land = lands[key]
            runs.append(Judged(seen, land, _predicted(seen, land) if land and seen.is_modelled else None))
    kin: dict[Hashable, list[Outcome]] = {}
    for outcome in filter(None, (run.outcome for run in runs)):
        kin.setdefault(_setting_key(outcome.plan), []).append(outcome)
    settings = {key: _setting(outcomes) for key, outcomes in kin.items()}
    return [replace(run, setting=settings[_setting_key(run.outcome.plan)]) if run.outcome else run for run in runs]


def _problem_key(seen: Observed) -> Hashable:
    design, problem = seen.design, seen.problem
    data = hashlib.sha1(np.column_stack([design.X, design.y]).tobytes()).digest()
    return data, problem.intercept, repr(problem.options)


def _setting_key(plan: DescentPlan) -> Hashable:
    return id(plan.land), replace(plan.descent, step=1.0), plan.batches, plan.step_name, f"{plan.step_scale:.6g}"


def _setting(outcomes: list[Outcome]) -> Setting:
    """A run that stopped itself, or was cut short, shows no budget."""
    budgets = [run.ending.updates for run in outcomes if run.ending and run.ending.halt == Halt.BUDGET]
    return Setting(replace(outcomes[0].plan, max_iter=max(budgets, default=None)), tuple(outcomes))


def _surveyed(seen: Observed) -> Landscape | None:
    try:
        return survey(seen.problem)
    except InputError:
        return None


def _predicted(seen: Observed, land: Landscape) -> Outcome | None:
    """None if the run did not end where its rule should have taken it."""
    assert seen.step_on_sum is not None
    share = seen.batches.size / land.objective.rows if seen.batches else 1.0
    descent = Descent(seen.step_on_sum * share, seen.momentum, seen.method == "nesterov", "loss_change", tol=0.0)
    plan = DescentPlan(land, descent, seen.start, seen.ending.updates, batches=seen.batches)
    if variable := seen.reading.step_variable:
        scale = 1.0 if variable.reduction else variable.value / plan.shown_step
        plan = replace(plan, step_name=variable.name, step_scale=scale)
    outcome = replace(predict_run(plan), ending=seen.ending)
    return outcome if plan.batches or _ends_as_predicted(outcome) else None


def _ends_as_predicted(outcome: Outcome) -> bool:
    """Only a smooth run can be held to it, and to within one update."""
    plan, weights = outcome.plan, outcome.weights
    if weights is None or outcome.sensitive or plan.descent.step > plan.land.safe_step or plan.max_iter is None:
        return True
    ends = (outcome.orbit.weights_at(update) for update in (plan.max_iter - 1, plan.max_iter))
    way = np.linalg.norm(plan.land.probe @ (weights - plan.start))
    return any(end is None or np.linalg.norm(plan.land.probe @ (weights - end)) <= SAME_END * way for end in ends)
