"""The implementation under test, behind one calling convention whatever its own."""

from __future__ import annotations

import copy
import inspect
import math
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lrcheck.checks import binding
from lrcheck.checks.cases import Case, fit_probes
from lrcheck.objective import Array, residual
from lrcheck.problem import require_choice
from lrcheck.results import InputError

PARTS = ("loss", "grad", "hess", "update", "fit", "estimator")
DERIVATIVES = PARTS[:4]  # an update is judged by the gradient that it implies
SOLVERS = PARTS[4:]


@dataclass(frozen=True)
class Layout:
    intercept: str = "first"  # or "last", or "separate": f(w, b, X, y)
    ones_column: bool = True  # whether X holds a column of ones where w holds the intercept
    labels: str = "01"  # or "pm1"
    transposed: bool = False  # X has one column for each example
    column_vectors: bool = False  # w and y are 2-D
    args: str | None = None  # the order of the arguments, such as "X,y,w"

    def __post_init__(self) -> None:
        require_choice("intercept", self.intercept, ("first", "last", "separate"))
        require_choice("labels", self.labels, ("01", "pm1"))
        for role in self.order or ():
            require_choice("name in args", role, ("w", "b", "X", "y", "step"))

    @classmethod
    def suggested_by(cls, functions: Iterable[Any], **options: Any) -> Layout:
        """Parameters named like w and b show that the intercept is separate."""
        separate = any(callable(f) and {"w", "b", "X", "y"} <= binding.roles_named(f) for f in functions)
        return cls(**{"intercept": "separate" if separate else "first", **options})

    @property
    def order(self) -> list[str] | None:
        return self.args.replace(",", " ").split() if self.args else None

    def roles(self, part: str) -> tuple[str, ...]:
        if part in SOLVERS:
            return ("X", "y")
        return ("w", *["b"] * (self.intercept == "separate"), "X", "y", *["step"] * (part == "update"))

    def arguments(self, case: Case, ones: bool = True) -> dict[str, Any]:
        """Fresh copies, so that code which changes its arguments cannot harm another check."""
        ones, last = ones and self.ones_column and self.intercept != "separate", self.intercept == "last"
        X = case.X[:, 1:] if not ones else np.roll(case.X, -1, 1) if last else case.X
        w = case.w[1:] if self.intercept == "separate" else np.roll(case.w, -1) if last else case.w
        y = 2 * case.y - 1 if self.labels == "pm1" else case.y
        p = residual(-case.X @ case.w)
        if self.column_vectors:
            w, (y, p) = w[:, None], (row[None] if self.transposed else row[:, None] for row in (y, p))
        X = X.T if self.transposed else X
        return {"w": w.copy(), "b": float(case.w[0]), "X": X.copy(), "y": y.copy(), "p": p, "step": case.step}


class Misbehaviour(Exception):
    """The user's code raised, or returned something that is not an answer."""

    def __init__(
        self, part: str, says: str, error: BaseException | None = None, shape: tuple[int, ...] | None = None
    ) -> None:
        super().__init__(f"{part} {says}")
        self.part, self.says, self.error, self.shape = part, says, error, shape
        self.case: Case | None = None


class Subject:
    def __init__(self, functions: dict[str, Any], layout: Layout) -> None:
        self.functions, self.layout = functions, layout
        self.parts = tuple(part for part in PARTS if part in functions)
        for part, function in functions.items():
            if not (hasattr(function, "fit") if part == "estimator" else callable(function)):
                wanted = "have a fit method" if part == "estimator" else "be a function"
                raise InputError(f"{part} must {wanted}; it is of type {type(function).__name__}.")
        self._calls: dict[str, Callable[..., Any]] = {
            part: binding.bind(functions[part], part, layout.roles(part), layout.order if part != "fit" else None)
            for part in self.parts
            if part != "estimator"
        }
        self._fit_needs_ones: bool | None = None

    def call(self, part: str, arguments: dict[str, Any]) -> Any:
        return guarded(part, lambda: self._calls[part](**arguments))

    def value(self, part: str, case: Case) -> Array:
        """The part's result at this case, intercept first. For an update, the gradient that it implies."""
        try:
            if part in SOLVERS:
                return self.solve(part, case)[0]
            result = self.read(part, self.call(part, self.layout.arguments(case)), len(case.w))
        except Misbehaviour as misbehaviour:
            misbehaviour.case = case
            raise
        return (case.w - result) / case.step if part == "update" else result

    def read(self, part: str, result: Any, size: int) -> Array:
        layout = self.layout
        if isinstance(result, tuple) and result and isinstance(result[0], dict):
            result = result[0]
        for keys in (("dw", "db"), ("w", "b")):
            if isinstance(result, dict) and set(keys) <= result.keys():
                result = tuple(result[key] for key in keys)
        if part not in ("loss", "hess") and isinstance(result, tuple | list) and len(result) > 1:
            result = self._weights_among(part, result, size)
        values = _array(part, result)
        wanted = {"loss": (), "hess": (size, size)}.get(part, (size,))
        if values.squeeze().shape != wanted:
            needed = {"loss": "one number", "hess": f"a {size} x {size} matrix"}.get(part, f"{size} numbers")
            raise Misbehaviour(
                part, f"returns an array of shape {values.shape} where {needed} should be", shape=values.shape
            )
        values = values.squeeze()
        return values if layout.intercept == "first" or not wanted else np.roll(values, 1, tuple(range(values.ndim)))

    def _weights_among(self, part: str, items: Any, size: int) -> Any:
        """Reads (w, b) and (b, w), and drops extras such as a loss or a history."""
        arrays = [item for item in items if hasattr(item, "shape") and np.shape(item)]
        if arrays and count(arrays[0]) == size:
            return arrays[0]
        first, second = (_array(part, item) for item in items[:2])
        if (first.ndim or second.ndim or self.layout.intercept == "separate") and first.size + second.size == size:
            w, b = (second, first) if (first.size, first.ndim) < (second.size, second.ndim) else (first, second)
            return np.r_[b.ravel(), w.ravel()] if self.layout.intercept == "first" else np.r_[w.ravel(), b.ravel()]
        return items[0] if first.size == size else items

    def accepts_weights(self, part: str) -> bool:
        function = self.functions[part].fit if part == "estimator" else self.functions[part]
        try:
            return "sample_weight" in inspect.signature(function).parameters
        except ValueError:
            return False

    def solver_arguments(self, part: str, case: Case) -> dict[str, Any]:
        if part == "estimator":  # scikit-learn's interface fixes the layout, but for the labels
            ones = not getattr(self.functions[part], "fit_intercept", True)
            return Layout(labels=self.layout.labels).arguments(case, ones)
        if self._fit_needs_ones is None:
            self._fit_needs_ones = self.layout.ones_column and not self._adds_its_own_ones()
        return self.layout.arguments(case, self._fit_needs_ones)

    def solve(self, part: str, case: Case, arguments: dict[str, Any] | None = None, **extra: Any) -> tuple[Array, Any]:
        """The fitted weights, intercept first, and whatever the solver returned."""
        arguments, size = arguments or self.solver_arguments(part, case), len(case.w)
        if part == "estimator":
            original = self.functions[part]
            model = guarded(part, original if isinstance(original, type) else lambda: copy.deepcopy(original))
            guarded(part, lambda: model.fit(arguments["X"], arguments["y"], **extra))
            return self._estimator_weights(model, size, arguments["X"].shape[1]), model
        if extra:
            call = binding.bind(partial(self.functions[part], **extra), part, ("X", "y"), None)
            result = guarded(part, lambda: call(**arguments))
        else:
            result = self.call(part, arguments)
        return self._fit_weights(result, size), result

    def _adds_its_own_ones(self) -> bool:
        """A fit that returns one more weight than X has columns adds the intercept itself."""
        case = fit_probes()[0]
        try:
            self._fit_weights(self.call("fit", self.layout.arguments(case, ones=False)), len(case.w))
        except Misbehaviour:
            return False
        return True

    def _fit_weights(self, result: Any, size: int) -> Array:
        """The weights may be inside a result object."""
        for name in ("weights", "params", "x"):
            result = getattr(result, name, result)
        return self.read("fit", result, size)

    def _estimator_weights(self, model: Any, size: int, columns: int) -> Array:
        methods = [name for name in ("decision_function", "predict_proba") if hasattr(model, name)]
        if methods and not hasattr(model, "coef_"):  # such as a pipeline: read the weights off its predictions
            nudge = 1e-3 if methods[0] == "predict_proba" else 1.0  # probabilities must not saturate
            logits = predictions(model, methods[0], np.vstack([np.zeros(columns), nudge * np.eye(columns)]))
            logits = np.log(logits) - np.log1p(-logits) if nudge < 1 else logits
            return np.concatenate([logits[: size - columns], (logits[1:] - logits[0]) / nudge])
        coef, intercept = (
            next((getattr(model, name) for name in names.split() if hasattr(model, name)), None)
            for names in ("coef_ coef weights weights_ w w_ theta beta", "intercept_ bias b b_")
        )
        if coef is None:
            raise Misbehaviour("estimator", "has no coef_, decision_function or predict_proba after fit", shape=())
        coef = _array("estimator", coef).ravel()
        if columns == size == coef.size:
            return coef
        whole = coef.size == size or intercept is None
        return self.read("estimator", coef if whole else (coef, np.squeeze(np.asarray(intercept))), size)


def predictions(model: Any, method: str, X: Array) -> Array:
    """One number a row; of two columns of probabilities, the second."""
    values = _array("estimator", guarded("estimator", lambda: getattr(model, method)(X.copy())))
    return values[:, 1] if values.shape == (len(X), 2) else values.ravel()


def guarded(part: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except (Exception, SystemExit) as error:
        raise Misbehaviour(part, f"raises {describe_error(error)}", error) from error


def describe_error(error: BaseException) -> str:
    """The exception and the innermost line of the user's own code."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(str(Path(__file__).parents[1]))
    ]
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
    own = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames
    text = f"{type(error).__name__} ({' '.join(str(error).split())[:200]})"
    if not own:
        return text
    return f"{text} at {Path(own[-1].filename).name} line {own[-1].lineno}" + (
        f": `{own[-1].line}`" if own[-1].line else ""
    )


def count(result: Any) -> int:
    """How many numbers a result holds. For a PyTorch tensor, np.size gives a method."""
    return math.prod(np.shape(result))


def _array(part: str, result: Any) -> Array:
    try:
        if result is None or isinstance(result, str):
            raise TypeError
        result = result.detach().cpu().numpy() if hasattr(result, "detach") else result
        return np.array(result.toarray() if hasattr(result, "toarray") else result, dtype=float)
    except (TypeError, ValueError):
        what = "None" if result is None else f"a {type(result).__name__} that is not an array of numbers"
        raise Misbehaviour(part, f"returns {what}", shape=()) from None


def gather(functions: dict[str, Any], loss_and_grad: Any) -> dict[str, Any]:
    """The parts that were given. A function that returns loss and gradient together serves as both."""
    parts = {part: function for part, function in functions.items() if function is not None}
    if loss_and_grad is not None:
        if not callable(loss_and_grad) or parts.keys() & {"loss", "grad"}:
            raise InputError("loss_and_grad must be a function, given in place of loss and grad.")
        parts |= {"loss": _half(loss_and_grad, "loss"), "grad": _half(loss_and_grad, "grad")}
    if not parts:
        raise InputError(f"Nothing to check: pass at least one of {', '.join(PARTS)} or loss_and_grad.")
    return parts


def _half(both: Callable[..., Any], part: str) -> Callable[..., Any]:
    def half(*args: Any, **kwargs: Any) -> Any:
        first, *rest = both(*args, **kwargs)
        if len(rest) == 1 and (isinstance(first, dict | tuple) or count(first) > 1):
            first, rest = rest[0], [first]
        return first if part == "loss" else rest[0] if len(rest) == 1 else tuple(rest)

    half.__wrapped__ = both  # type: ignore[attr-defined]
    return half
