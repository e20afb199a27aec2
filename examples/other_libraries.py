"""The checks on other libraries' solvers and gradients. glum and PyTorch are skipped if not installed.

Each finding is confirmed without lrcheck: SciPy finds a lower loss on the same rows.
"""

import warnings
from importlib.util import find_spec

import numpy as np
import scipy.sparse
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier

import lrcheck

SOLVERS = ["lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"]
subjects = {f"scikit-learn {name}": {"estimator": LogisticRegression(solver=name, random_state=0)} for name in SOLVERS}
subjects["scikit-learn balanced"] = {"estimator": LogisticRegression(class_weight="balanced")}
subjects["scikit-learn liblinear, L1"] = {"estimator": LogisticRegression(solver="liblinear", l1_ratio=1, tol=1e-8)}
subjects["scikit-learn cross-validated"] = {"estimator": LogisticRegressionCV(Cs=4, cv=3)}
subjects["scikit-learn SGD"] = {"estimator": SGDClassifier(loss="log_loss", random_state=0)}
subjects["statsmodels Logit derivatives"] = {
    "loss": lambda w, X, y: -sm.Logit(y, X).loglike(w),
    "grad": lambda w, X, y: -sm.Logit(y, X).score(w),
    "hess": lambda w, X, y: -sm.Logit(y, X).hessian(w),
}
subjects["statsmodels Logit.fit"] = {"fit": lambda X, y: sm.Logit(y, X).fit(disp=0).params}
subjects["statsmodels GLM.fit"] = {"fit": lambda X, y: sm.GLM(y, X, sm.families.Binomial()).fit().params}
subjects["statsmodels MNLogit.fit"] = {"fit": lambda X, y: sm.MNLogit(y, X).fit(disp=0).params.squeeze()}
subjects["statsmodels L1"] = {"fit": lambda X, y: sm.Logit(y, X).fit_regularized(alpha=1, acc=1e-10, disp=0).params}

if find_spec("glum"):
    from glum import GeneralizedLinearRegressor

    subjects["glum"] = {"estimator": GeneralizedLinearRegressor(family="binomial", alpha=0)}
    subjects["glum elastic net"] = {
        "estimator": GeneralizedLinearRegressor(family="binomial", alpha=0.05, l1_ratio=0.5)
    }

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
    weights = np.ones(len(y)) if case["sample_weight"] is None else np.array(case["sample_weight"])
    if y.max() > 1:
        return confirm_softmax(parts["estimator"], X[:, 1:], y, weights)
    ridge = convention.l2 * np.r_[convention.penalize_intercept, np.ones(X.shape[1] - 1)] if convention else 0

    def loss(w):
        return weights @ np.logaddexp(0, (1 - 2 * y) * (X @ w)) + (ridge * w) @ w / 2

    def grad(w):
        return X.T @ (weights * (expit(X @ w) - y)) + ridge * w

    if finding.parts == ("grad",):
        w = np.array(case["w"])
        return f"gradient {parts['loss_and_grad'](w, X, y)[1].numpy()}, true gradient {grad(w) / len(y)}"
    if "loss" in finding.parts:
        w, size = np.array(case["w"]), len(y) if convention.reduction == "mean" else 1
        got = parts["loss_and_grad"](w, X, y)[0].item() if "loss_and_grad" in parts else parts["loss"](w, X, y)
        return f"loss {got:.6g}, true loss {loss(w) / size:.6g}"
    best = minimize(loss, np.zeros(X.shape[1]), jac=grad, hess="3-point", method="trust-constr").fun
    try:
        features = scipy.sparse.csr_array(X[:, 1:]) if case["container"].startswith("csr") else X[:, 1:]
        model = parts["estimator"].fit(features, y, sample_weight=weights) if "estimator" in parts else None
        w = parts["fit"](X, y) if model is None else np.r_[model.intercept_, np.ravel(model.coef_)]
    except np.linalg.LinAlgError as error:
        return f"raises {error!r}, though a loss of {best:.6g} is reached"
    return f"loss {loss(w):.6g}, though {best:.6g} is reached"


def confirm_softmax(estimator, X, y, weights):
    """Under scikit-learn's default ridge, beside its own Newton solver."""

    def loss(model):
        p = model.fit(X, y, sample_weight=weights).predict_proba(X)[np.arange(len(y)), y.astype(int)]
        return (model.coef_**2).sum() / 2 - weights @ np.log(p)

    return f"loss {loss(estimator):.6g}, though {loss(LogisticRegression(solver='newton-cholesky')):.6g} is reached"


for name, parts in subjects.items():
    report = lrcheck.check(**parts)
    print(f"{name}: {report.headline} ({report.convention})")
    for remark in [*report.notes, *report.not_judged.values()]:
        print(f"    {remark}")
    for finding in report.findings:
        with warnings.catch_warnings(action="ignore"):
            print(f"    [{finding.code}] {finding.cause}\n    Confirmed: {confirm(parts, finding, report.convention)}")
