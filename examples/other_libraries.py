"""The checks on other libraries' solvers and gradients. glum and PyTorch are skipped if not installed.

Each finding is confirmed without lrcheck: SciPy's trust-region method finds a lower loss on the same rows.
"""

import warnings
from importlib.util import find_spec

import numpy as np
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import lrcheck

SOLVERS = ["lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"]
subjects = {f"scikit-learn {name}": {"estimator": LogisticRegression(solver=name, random_state=0)} for name in SOLVERS}
subjects["statsmodels Logit derivatives"] = {
    "loss": lambda w, X, y: -sm.Logit(y, X).loglike(w),
    "grad": lambda w, X, y: -sm.Logit(y, X).score(w),
    "hess": lambda w, X, y: -sm.Logit(y, X).hessian(w),
}
subjects["statsmodels Logit.fit"] = {"fit": lambda X, y: sm.Logit(y, X).fit(disp=0).params}
subjects["statsmodels GLM.fit"] = {"fit": lambda X, y: sm.GLM(y, X, sm.families.Binomial()).fit().params}

if find_spec("glum"):
    from glum import GeneralizedLinearRegressor

    subjects["glum"] = {"estimator": GeneralizedLinearRegressor(family="binomial", alpha=0)}

if find_spec("torch"):
    import torch

    def autodiff(loss_of_logits):
        def loss_and_grad(w, X, y):
            w, X, y = (torch.tensor(array, dtype=torch.float32) for array in (w, X, y))
            loss = loss_of_logits(X @ w.requires_grad_(), y)
            return loss, torch.autograd.grad(loss, w)[0]

        return {"loss_and_grad": loss_and_grad}

    functional = torch.nn.functional
    subjects["PyTorch BCE with logits"] = autodiff(functional.binary_cross_entropy_with_logits)
    subjects["PyTorch sigmoid, then BCE"] = autodiff(lambda z, y: functional.binary_cross_entropy(z.sigmoid(), y))


def confirm(parts, finding, convention):
    """The library's result on the counterexample, beside one computed here."""
    case = finding.case
    X, y = (np.repeat(case[name], case["repeats"] or 1, 0) for name in "Xy")
    ridge = convention.l2 * np.r_[convention.penalize_intercept, np.ones(X.shape[1] - 1)] if convention else 0

    def loss(w):
        return np.logaddexp(0, (1 - 2 * y) * (X @ w)).sum() + (ridge * w) @ w / 2

    def grad(w):
        return X.T @ (expit(X @ w) - y) + ridge * w

    if finding.parts == ("grad",):
        w = np.array(case["w"])
        return f"gradient {parts['loss_and_grad'](w, X, y)[1].numpy()}, true gradient {grad(w) / len(y)}"
    if "loss" in finding.parts:
        w, size = np.array(case["w"]), len(y) if convention.reduction == "mean" else 1
        got = parts["loss_and_grad"](w, X, y)[0].item() if "loss_and_grad" in parts else parts["loss"](w, X, y)
        return f"loss {got:.6g}, true loss {loss(w) / size:.6g}"
    best = minimize(loss, np.zeros(X.shape[1]), jac=grad, hess="3-point", method="trust-constr").fun
    try:
        model = parts["estimator"].fit(X[:, 1:], y) if "estimator" in parts else None
        w = parts["fit"](X, y) if model is None else np.r_[model.intercept_, np.ravel(model.coef_)]
    except np.linalg.LinAlgError as error:
        return f"raises {error!r}, though a loss of {best:.6g} is reached"
    return f"loss {loss(w):.6g}, though {best:.6g} is reached"


for name, parts in subjects.items():
    report = lrcheck.check(**parts)
    print(f"{name}: {'ok' if report.ok else 'FAILED'}{', with a note' * bool(report.notes)} ({report.convention})")
    for finding in report.findings:
        with warnings.catch_warnings(action="ignore"):
            print(f"    [{finding.code}] {finding.cause}\n    Confirmed: {confirm(parts, finding, report.convention)}")
