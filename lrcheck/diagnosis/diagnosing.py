"""`diagnose` and `sweep`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lrcheck.diagnosis.hovering import predict_run
from lrcheck.diagnosis.landscape import survey
from lrcheck.diagnosis.orbit import SAMPLINGS, Batches, DescentPlan
from lrcheck.diagnosis.report import Diagnosis, Setting, Sweep
from lrcheck.model.inputs import require_choice, require_count, require_number
from lrcheck.model.labels import ClassWeight
from lrcheck.model.problem import Problem, make_problem
from lrcheck.results import InputError
from lrcheck.solvers.descent import Descent


def diagnose(
    X: Any,
    y: Any,
    step: float | None = None,
    *,
    reduction: str = "sum",
    stop: str = "loss_change",
    tol: float = 1e-8,
    stop_on_rise: bool = False,
    max_iter: int | None = None,
    start: Any = None,
    momentum: float = 0.0,
    nesterov: bool = False,
    intercept: bool = True,
    l2: float = 0.0,
    penalize_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    multiclass: bool = False,
    batch_size: int | None = None,
    sampling: str = "shuffle",
) -> Diagnosis:
    """Explain gradient descent at one step. Without a step: the data, the thresholds and advice."""
    shared = {name: value for name, value in locals().items() if name != "step"}
    found = sweep(steps=[] if step is None else [step], **shared)
    return Diagnosis(found._setting, None, None) if step is None else found[0]


def sweep(
    X: Any,
    y: Any,
    steps: Iterable[float],
    *,
    reduction: str = "sum",
    stop: str = "loss_change",
    tol: float = 1e-8,
    stop_on_rise: bool = False,
    max_iter: int | None = None,
    start: Any = None,
    momentum: float = 0.0,
    nesterov: bool = False,
    intercept: bool = True,
    l2: float = 0.0,
    penalize_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    multiclass: bool = False,
    batch_size: int | None = None,
    sampling: str = "shuffle",
) -> Sweep:
    """Explain gradient descent at each of several steps."""
    if not isinstance(steps, Iterable):
        raise InputError(f"steps must be a list of step sizes, not {steps!r}.")
    steps = [require_number("step", step) for step in steps]
    descent = Descent(1.0, momentum, nesterov, stop, tol, stop_on_rise)
    max_iter = None if max_iter is None else require_count("max_iter", max_iter)
    problem = make_problem(
        X,
        y,
        intercept,
        l2,
        penalize_intercept,
        sample_weight,
        reduction,
        class_weight=class_weight,
        multiclass=multiclass,
    )
    w, batches = problem.start(start), _batches(problem, batch_size, sampling)
    if batches and stop_on_rise:
        raise InputError("stop_on_rise cannot go with batch_size: on small batches the loss rises all the time.")
    with np.errstate(all="ignore"):
        plan = DescentPlan(survey(problem), descent, w, max_iter, batches=batches)
    runs = tuple(predict_run(plan.with_step(step)) for step in steps)
    setting = Setting(plan, runs)
    return Sweep(setting, tuple(Diagnosis(setting, step, run) for step, run in zip(steps, runs)))


def _batches(problem: Problem, size: int | None, sampling: str) -> Batches | None:
    """None if every update takes all the rows."""
    require_choice("sampling", sampling, SAMPLINGS)
    if size is None:
        return None
    size = require_count("batch_size", size)
    if size >= problem.objective.rows and sampling != "replace":
        return None
    if problem.multiclass:
        raise InputError("batch_size is for two classes. Leave it out to diagnose softmax on full batches.")
    return Batches(size, sampling)
