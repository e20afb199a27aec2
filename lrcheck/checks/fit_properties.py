"""What must hold of a fit or an estimator. The signatures are those of `properties`."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from lrcheck.checks import fit_causes, fits
from lrcheck.checks.cases import Case, fit_probes
from lrcheck.checks.causes import Cause, cause
from lrcheck.checks.fits import Unjudged
from lrcheck.checks.formulas import sigmoid
from lrcheck.checks.subject import predictions
from lrcheck.checks.trial import Trial, show
from lrcheck.objective import Array
from lrcheck.solvers import fitting


def is_optimal(trial: Trial, part: str, case: Case) -> str | None:
    goal = fits.target(case, trial.standard(part))
    if (excess := goal.excess(w := trial.subject.value(part, case))) <= trial.fit_tol:
        return None
    return f"{part} gives {show(w)}; the optimum is {show(goal.w)}, with a loss {excess:.3g} per row lower"


def is_optimal_where_easy(trial: Trial, part: str, case: Case) -> str | None:
    _require_easy(trial, part, case, 600)
    return is_optimal(trial, part, case)


def _require_easy(trial: Trial, part: str, case: Case, condition: float) -> None:
    """Plain descent with a safe step needs a few times `condition` updates."""
    objective, optimum = fits.target(case, trial.standard(part))
    flattest, steepest = (np.linalg.eigvalsh(objective.hessian(w))[end] for w, end in [(optimum, 0), (0 * optimum, -1)])
    if steepest > condition * flattest:
        raise Unjudged("it is too ill-conditioned")


def is_stable(trial: Trial, part: str, case: Case) -> str | None:
    """Slow methods may fall short here, but no sound one ends above the loss at zero, or at a bound."""
    goal = fits.target(case, trial.standard(part))
    excess = goal.excess(w := trial.subject.value(part, case))
    if excess > goal.gain + trial.fit_tol or (excess > trial.fit_tol and fit_causes.bound_reached(w, goal)):
        return f"{part} gives {show(w)}; the optimum is {show(goal.w)}, with a loss {excess:.3g} per row lower"
    if excess > trial.fit_tol:
        trial.notes[part] = (
            f"Note: {part} is stable on badly scaled data but stops short of the optimum there, as slow methods do. "
            "Standardise the columns first. harsh=True (--harsh) counts this as a fault."
        )
    return None


def why_not_optimal(trial: Trial, part: str, failures: list[Case], setting: str = "") -> Cause:
    standard, implied = trial.standard(part), trial.implied(part)
    failing = [case for case in fit_probes() if not setting and is_optimal(trial, part, case)]
    if failing and implied is not None and implied.ridge_text() != standard.ridge_text():
        pinned = trial.anchor is None or standard != trial.anchor.convention
        other = "the expected convention" if pinned or not trial.anchor else trial.anchor.part
        found = cause("other-objective.ridge", own=implied.ridge_text(), other=other, theirs=standard.ridge_text())
        return found._replace(code="unexpected-convention") if pinned else found
    case = [*failing, failures[-1]][0]
    return fit_causes.explain(trial.subject, part, case, fits.target(case, standard), trial.fit_tol, setting)


def _same_answer(trial: Trial, part: str, case: Case, other: Array, change: str) -> str | None:
    _require_easy(trial, part, case, 150)  # doubling a column may make it four times as hard
    goal, w = fits.target(case, trial.standard(part)), trial.subject.value(part, case)
    # Two answers that are each within the tolerance may be twice as far from each other.
    return (
        None
        if goal.excess(goal.w + other - w) <= 5 * trial.fit_tol
        else f"{part} gives {show(w)}, but {change} {show(other)}"
    )


def ignores_row_order(trial: Trial, part: str, case: Case) -> str | None:
    order = np.argsort(case.y, kind="stable")[::-1]
    return _same_answer(
        trial,
        part,
        case,
        trial.subject.value(part, Case(case.X[order], case.y[order], case.w)),
        "with the rows sorted by label",
    )


def mirrors_label_flips(trial: Trial, part: str, case: Case) -> str | None:
    return _same_answer(
        trial,
        part,
        case,
        -trial.subject.value(part, replace(case, labels=1 - case.labels)),
        "with the labels flipped, the negative of",
    )


def follows_units(trial: Trial, part: str, case: Case) -> str | None:
    """Without a ridge, doubling a column halves its weight. With one, only a change of sign is harmless."""
    units = np.r_[1.0, -1.0 if trial.standard(part).l2 else -2.0, np.ones(len(case.w) - 2)]
    other = trial.subject.value(part, replace(case, rows=case.rows * units)) * units
    return _same_answer(trial, part, case, other, f"with the first feature times {units[1]:g}, converted back,")


def weights_repeat_rows(trial: Trial, part: str, case: Case) -> str | None:
    counts = 1 + np.arange(len(case.rows)) % 3
    other = trial.subject.solve(part, replace(case, repeats=None), sample_weight=1.0 * counts)[0]
    return _same_answer(
        trial, part, replace(case, repeats=counts), other, "with weights 1, 2, 3, 1, ... in place of repeated rows"
    )


def agrees_with_peers(trial: Trial, part: str, case: Case) -> str | None:
    standard = trial.standard(part)
    if standard.standardized:
        raise Unjudged("no peer has this ridge")
    goal, (w, result) = fits.target(case, standard), trial.subject.solve(part, case)
    l2 = standard.l2 * float(case.n) ** standard.l2_power
    for method in ("sklearn", "statsmodels")[: 1 if l2 else 2]:
        with warnings.catch_warnings(action="ignore"):
            peer = fitting.fit(case.X[:, 1:], case.y, method, l2=l2, penalize_intercept=standard.penalize_intercept)
        if not peer.converged:
            raise Unjudged(f"{method} fails on it")
        # Measured through the Hessian, the tolerance on each weight follows the conditioning.
        if not goal.excess(goal.w + w - peer.weights) <= 5 * (trial.fit_tol + goal.excess(peer.weights)):
            return f"{part} gives {show(w)}; {method} gives {show(peer.weights)}"
        errors = getattr(result, "standard_errors", getattr(result, "bse", None))
        if method == "statsmodels" and errors is not None:
            reach = np.abs(case.X @ (w - peer.weights)).max()
            if not np.allclose(
                errors := trial.subject.read(part, errors, len(w)), peer.standard_errors, rtol=1e-5 + reach, atol=0
            ):
                return f"{part} has standard errors {show(errors)}; statsmodels has {show(peer.standard_errors)}"
    return None


def predicts_from_its_weights(trial: Trial, part: str, case: Case) -> str | None:
    subject = trial.subject
    X, (w, model) = subject.solver_arguments(part, case)["X"], subject.solve(part, case)
    logits, negative = case.X @ w, -1.0 * (subject.layout.labels == "pm1")
    wanted = {
        "predict_proba": sigmoid(logits),
        "decision_function": logits,
        "predict": np.where(logits > 0, 1.0, negative),
    }
    for method in (method for method in wanted if hasattr(model, method)):
        got = predictions(model, method, X)
        # Models from the GLM tradition have no predict_proba, and predict the probability.
        soft = method == "predict" and not hasattr(model, "predict_proba") and (got % 1).any()
        expected, clear = wanted["predict_proba" if soft else method], np.abs(logits) > 1e-2
        if got.shape != expected.shape or not np.allclose(got[clear], expected[clear], atol=2e-3):
            return f"{method} gives {show(got)}; the fitted weights give {show(expected)}"
    return None


def why_predictions_differ(trial: Trial, part: str, failures: list[Case]) -> Cause:
    X, model = trial.subject.solver_arguments(part, failures[-1])["X"], trial.subject.solve(part, failures[-1])[1]
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    alone = np.allclose(predictions(model, method, X[:3]), predictions(model, method, X)[:3])
    return cause("wrong-predictions.weights" if alone else "wrong-predictions.batch")
