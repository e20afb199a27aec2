"""Find the parts of a logistic regression in a Python file. This runs the file."""

import ast
import inspect
import re
import runpy
import sys
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from lrcheck.checks import binding
from lrcheck.checks.cases import probes
from lrcheck.checks.subject import PARTS, Layout, count, describe_error
from lrcheck.problem import require_choice
from lrcheck.results import InputError, listing

_LOSS = "loss|cost|objective|nll|neg(ative)?loglik(elihood)?|(binary)?crossentropy|bce|logloss|j"
_GRAD = "grad|gradients?|jac(obian)?"
_PATTERNS = {
    "loss_and_grad": f"({_LOSS}|value)(and|with)?({_GRAD})|propagate",
    "loss": _LOSS,
    "grad": f"({_GRAD})({_LOSS})?",
    "hess": "hess(ian)?",
    "update": "(gd|gradient|gradientdescent|descent)?(update|step)(weights|w|theta)?",
    "fit": "fit|train|solve|optimi[sz]e|(batch)?gradientdescent|gd|newtons?(method|raphson)?|irls|logisticregression",
}
_FILLER = (
    "(compute|calculate|calc|get|eval|my|reg|regularized|logistic|logreg|lr|regression|"
    "function|func|fun|fn|matrix|model|of|vectorized)*"
)


def load(
    path: str | Path, names: Mapping[str, str] | None = None, values: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The file's functions under `check`'s keywords.

    `names` picks functions that lack a usual name, as in {"loss": "J2"}. `values` fills other
    parameters, such as a ridge strength, in every function that has them.
    """
    source = ", ".join([repr(str(path)), *(f"{k}={dict(v)!r}" for k, v in [("names", names), ("values", values)] if v)])
    scope, own = _run(Path(path))
    for part in names or ():
        require_choice("part", part, [*PARTS, "loss_and_grad"])
    chosen = dict(names or {})
    for part in (*_PATTERNS, "estimator"):
        matches = [name for name in own if name not in chosen.values() and _is_part(part, name, scope[name])]
        matches = [part] if part in matches else matches
        if part not in chosen and len(matches) > 1:
            raise InputError(
                f"{listing(matches)} could each be the {part}. Choose with --{part.replace('_', '-')} NAME."
            )
        if part not in chosen and matches:
            chosen[part] = matches[0]
    if not chosen:
        raise InputError(
            "Found no function with a usual name, such as loss, cost, grad, hessian, update or fit. "
            "Name one, as in --loss NAME."
        )
    parts = {}
    for part, name in chosen.items():
        if not callable(scope.get(name)) and not hasattr(scope.get(name), "fit"):
            raise InputError(f"There is no function or class named {name!r}.")
        parts[part] = _with_values(scope[name], values or {})
        parts[part].lrcheck_source = f"lrcheck.load({source})"
    if "loss" in parts and _returns_a_pair(parts["loss"]):
        parts["loss_and_grad"] = parts.pop("loss")
    if "loss_and_grad" in parts and parts.keys() & {"loss", "grad"}:
        for part in ("loss_and_grad",) if {"loss", "grad"} <= parts.keys() else ("loss", "grad"):
            parts.pop(part, None)
    return parts


def _run(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The file's globals, and the names that it defines itself."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    arguments, sys.argv = sys.argv, [str(path)]
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        imports = (
            node for node in ast.walk(ast.parse(path.read_bytes(), path.name)) if isinstance(node, ast.ImportFrom)
        )
        imported = {alias.asname or alias.name for node in imports for alias in node.names}
        scope = runpy.run_path(str(path), run_name="submission")
    except (Exception, SystemExit) as error:
        raise InputError(f"Running the file raises {describe_error(error)}") from None
    finally:
        sys.argv = arguments
        sys.path.remove(folder)
    return scope, [
        name for name, value in scope.items() if name not in imported and not name.startswith("_") and callable(value)
    ]


def _is_part(part: str, name: str, value: Any) -> bool:
    if part == "estimator" or isinstance(value, type):
        return part == "estimator" and isinstance(value, type) and hasattr(value, "fit")
    # A helper such as loss(p, y) has the name of a part, but not its arguments.
    enough = len(binding.required_names(value)) >= (2 if part == "fit" else 3)
    return enough and re.fullmatch(f"{_FILLER}({_PATTERNS[part]}){_FILLER}", name.lower().replace("_", "")) is not None


def _with_values(function: Any, values: Mapping[str, Any]) -> Any:
    if not callable(function):
        return function
    wanted = {name: value for name, value in values.items() if name in inspect.signature(function).parameters}
    if isinstance(function, type):
        return function(**wanted) if wanted else function
    bound = partial(function, **wanted)
    return bound if wanted else update_wrapper(bound, function)


def _returns_a_pair(function: Callable[..., Any]) -> bool:
    layout = Layout("separate" if binding.has_separate_intercept(function) else "first")
    try:
        result = binding.bind(function, "loss", layout.roles("loss"), None)(**layout.arguments(probes(7, 3, 1)[0]))
    except (Exception, SystemExit):  # `check` will report it
        return False
    return (
        isinstance(result, tuple) and len(result) > 1 and (isinstance(result[1], dict | tuple) or count(result[1]) > 1)
    )
