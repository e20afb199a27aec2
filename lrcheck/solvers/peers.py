"""scikit-learn and statsmodels, each set up to solve our objective."""

import math
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.objective import Objective
from lrcheck.model.problem import Problem
from lrcheck.solvers.run import SolverRun, Status, Unsupported, require_matrix

PEER_ROUND = 16  # iterations between two looks at the clock; most fits end within the first round
SAGA_EPOCHS = 5000


class _Data(NamedTuple):
    X: Array  # with its ones, and standardised where no penalty forbids it
    y: Array  # each row's class, from 0
    weight: Array | None
    basis: Array  # the way back to our units


def scikit_learn_budget(objective: Objective) -> int:
    return 100 if objective.penalty.is_smooth else SAGA_EPOCHS


def scikit_learn(problem: Problem, tol: float, max_iter: int, deadline: float) -> SolverRun:
    from sklearn.linear_model import LogisticRegression

    X, y, weight, basis = _prepared(problem, "scikit-learn")
    # For two classes it fits the difference of their weights, on which a ridge is half as strong.
    halved = problem.multiclass and len(problem.classes) == 2
    strength = problem.l1 + (problem.l2 / 2 if halved else problem.l2)
    # It never penalises its own intercept, so a penalised one goes in as a column of ones.
    in_ridge = problem.intercept and problem.l2 and problem.penalize_intercept
    if in_ridge and problem.l1:
        raise Unsupported("scikit-learn cannot put the intercept in the ridge and not in L1; use another method.")
    own_intercept = bool(problem.intercept and strength and not in_ridge)
    model = LogisticRegression(
        C=1 / strength if strength else np.inf,
        fit_intercept=own_intercept,
        solver="newton-cholesky",
        tol=tol,
        warm_start=True,
    )
    if problem.l1:
        model.set_params(solver="saga", l1_ratio=problem.l1 / strength, random_state=0)
        if model.get_params().get("penalty") == "l2":  # before 1.8, l1_ratio alone does nothing
            model.set_params(penalty="elasticnet")

    def advance(most: int) -> int:
        model.set_params(max_iter=most).fit(X[:, int(own_intercept) :], y, sample_weight=weight)
        return int(model.n_iter_[0])

    with warnings.catch_warnings(action="ignore"):
        iterations, claim = _in_rounds(advance, max_iter, deadline)
    weights = np.c_[model.intercept_, model.coef_] if own_intercept else model.coef_
    if halved:
        weights = np.r_[-weights, weights] / 2
    return _peer_run(problem.objective, weights @ basis.T, claim, iterations)


def statsmodels(problem: Problem, tol: float, max_iter: int, deadline: float) -> SolverRun:
    if problem.l2:
        raise Unsupported("statsmodels has no exact ridge solver; use l2=0 or another method.")
    solve = _multinomial_logit if problem.multiclass else _binomial_glm
    data = _prepared(problem, "statsmodels")
    import_module("statsmodels.tools.sm_exceptions")  # it turns its warnings on, so it must load before they are muted
    with warnings.catch_warnings(action="ignore"):
        try:
            return solve(problem.objective, data, tol, max_iter, deadline)
        except Unsupported:
            raise
        except ValueError as error:
            raise Unsupported(f"statsmodels failed on these data: {error}") from None


def _binomial_glm(objective: Objective, data: _Data, tol: float, max_iter: int, deadline: float) -> SolverRun:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    # Logit ignores weights. GLM honours them, but its full steps overshoot unless they start near.
    model = GLM(1.0 * data.y, data.X, Binomial(), var_weights=data.weight)
    found = near = model.fit(np.zeros(objective.size), max_iter, "lbfgs", max_start_irls=0, skip_hessian=True)

    def advance(most: int) -> int:
        nonlocal found
        found = model.fit(found.params, most, tol=tol, tol_criterion="params")
        return int(found.fit_history["iteration"])

    iterations, claim = _in_rounds(advance, max_iter, deadline)
    run = _peer_run(objective, data.basis @ found.params, claim, iterations + near.mle_retvals["iterations"])
    return run._replace(standard_errors=np.sqrt(np.diag(data.basis @ found.cov_params() @ data.basis.T)))


def _multinomial_logit(objective: Objective, data: _Data, tol: float, max_iter: int, deadline: float) -> SolverRun:
    from statsmodels.discrete.discrete_model import MNLogit

    if data.weight is not None:
        raise Unsupported("statsmodels' MNLogit takes no sample or class weights; use another method.")
    model, weights = MNLogit(data.y, data.X, check_rank=False), np.zeros((data.y.max() + 1, data.X.shape[1]))

    def advance(most: int) -> int:
        found = model.fit(weights[1:].ravel(), maxiter=most, tol=tol, disp=False, skip_hessian=True)
        weights[1:] = found.params.T  # the first class is its reference
        return int(found.mle_retvals["iterations"])

    iterations, claim = _in_rounds(advance, max_iter, deadline)
    return _peer_run(objective, weights @ data.basis.T, claim, iterations)


def _in_rounds(advance: Callable[[int], int], max_iter: int, deadline: float) -> tuple[int, Status]:
    """A peer cannot be interrupted, so under a deadline it takes a few iterations at a time."""
    done = 0
    while True:
        left = max_iter - done
        most = min(left, PEER_ROUND) if deadline < math.inf else left
        taken = advance(most)
        done += taken
        if most == left:
            return done, Status.MAX_ITER if taken >= most else Status.CONVERGED
        if taken < max(most - 1, 1):  # scikit-learn counts one too few when it falls back on L-BFGS
            return done, Status.CONVERGED
        if time.monotonic() > deadline:
            return done, Status.OUT_OF_TIME


def _prepared(problem: Problem, peer: str) -> _Data:
    require_matrix(problem.objective.size, peer)
    objective = problem.objective.without_ignored_rows()
    if objective.lacks_a_class:
        raise Unsupported(f"{peer} needs rows of both classes; use another method.")
    y = np.argmax(objective.family.members(objective.design), axis=0)
    X = np.c_[np.ones((objective.rows, int(problem.intercept))), objective.design.X]
    basis = np.eye(X.shape[1])
    if objective.penalty.is_zero:
        if problem.intercept:
            basis[0, 1:] = -X[:, 1:].mean(0)
            X[:, 1:] += basis[0, 1:]
        spread = np.sqrt(np.square(X).mean(0))
        spread[spread == 0] = 1.0
        X, basis = X / spread, basis / spread
    return _Data(X, y, objective.weight, basis)


def _peer_run(objective: Objective, weights: Array, claim: Status, iterations: int) -> SolverRun:
    """Peers report neither their calls nor their losses, so the history holds only the final loss."""
    w = objective.design.reduce(weights)
    return SolverRun(w, claim, iterations, 0, 0, [float(objective.loss(w))])
