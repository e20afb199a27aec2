"""Find the parts of a logistic regression in a Python file. This runs the file."""

import ast
import inspect
import re
import runpy
import sys
from collections.abc import Mapping
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any, NamedTuple

from lrcheck.checks import binding
from lrcheck.checks.cases import probes
from lrcheck.checks.subject import PARTS, Layout, count, describe_error
from lrcheck.problem import require_choice
from lrcheck.results import InputError, listing

_LOSS = "loss|cost|objective|nll|neg(ative)?loglik(elihood)?|(binary)?crossentropy|bce|logloss|j"
_GRAD = "grad|gradients?|jac(obian)?"
_PATTERNS = {
    "loss": _LOSS,
    "grad": f"({_GRAD})({_LOSS})?",
    "loss_and_grad": f"({_LOSS}|value)(and|with)?({_GRAD})|propagate",
    "hess": "hess(ian)?",
    "update": "(gd|gradient|gradientdescent|descent)?(update|step)(weights|w|theta)?|learningbygradientdescent",
    "fit": "fit|train|solve|optimi[sz]e|(batch)?gradientdescent|gd|newtons?(method|raphson)?|irls|logisticregression",
    "estimator": ".*",
}
_FILLER = (
    "(compute|calculate|calc|get|eval|my|logistic|logreg|lr|regression|function|func|fun|fn|matrix|model|of|"
    "vectorized|reg|regularized)*"
)


class Found(NamedTuple):
    parts: dict[str, Any]
    passed_over: list[str]  # other functions of the file, each with the reason if there is one


def load(
    path: str | Path, names: Mapping[str, str] | None = None, values: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The file's functions under `check`'s keywords.

    `names` picks functions that lack a usual name, as in {"loss": "J2"}. `values` fills other
    parameters, such as a ridge strength, in every function that has them.
    """
    return find(path, names or {}, values or {}).parts


def find(path: str | Path, names: Mapping[str, str], values: Mapping[str, Any]) -> Found:
    scope, own = _run(Path(path))
    for part, name in names.items():
        require_choice("part", part, [*PARTS, "loss_and_grad"])
        if not callable(scope.get(name)) and not hasattr(scope.get(name), "fit"):
            raise InputError(f"There is no function or class named {name!r}.")
    settings = [f"{key}={dict(given)!r}" for key, given in [("names", names), ("values", values)] if given]
    parts: dict[str, Any] = {}
    obstacles: list[str] = []
    # What the user named goes first, so that it wins where two functions would serve as one part.
    for part in dict.fromkeys([*names, *_PATTERNS]):
        if not (name := names.get(part) or _usual_name(part, {name: scope[name] for name in own})):
            continue
        function = _with_values(scope[name], values)
        try:
            part = _usable_as(part, function)
        except InputError as obstacle:
            if part in names or part not in ("fit", "update"):
                raise
            obstacles.append(str(obstacle))
            own.remove(name)
            continue
        rivals = {"loss", "grad", "loss_and_grad"} if part == "loss_and_grad" else {part, "loss_and_grad"}
        if part not in ("loss", "grad", "loss_and_grad") or not rivals & parts.keys():
            function.lrcheck_source = f"lrcheck.load({', '.join([repr(str(path)), *settings])})"
            parts[part], own = function, [other for other in own if other != name]
    if not parts:
        advice = "Found no function with a usual name, such as loss, cost, grad or fit. Name one, as in --loss NAME."
        raise InputError(" ".join(obstacles) or advice)
    others = [name for name in own if len(binding.required_names(scope[name])) > 2]
    return Found(parts, [obstacle.rstrip(".") for obstacle in obstacles] + others)


def _run(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The file's globals, and the names of the functions and classes that it defines itself."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    arguments, sys.argv = sys.argv, [str(path)]
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        nodes = ast.walk(ast.parse(path.read_bytes(), path.name))
        imported = {a.asname or a.name for node in nodes if isinstance(node, ast.ImportFrom) for a in node.names}
        scope = runpy.run_path(str(path), run_name="submission")
    except (Exception, SystemExit) as error:
        raise InputError(f"Running the file raises {describe_error(error)}") from None
    finally:
        sys.argv = arguments
        sys.path.remove(folder)
    return scope, [name for name, value in scope.items() if name not in imported and name[0] != "_" and callable(value)]


def _usual_name(part: str, candidates: dict[str, Any]) -> str:
    def fits(name: str, value: Any) -> bool:
        if part == "estimator" or isinstance(value, type):
            return part == "estimator" and isinstance(value, type) and hasattr(value, "fit")
        enough = len(binding.required_names(value)) > 2 - (part == "fit" or "p" in binding.roles_named(value))
        return enough and bool(re.fullmatch(f"{_FILLER}({_PATTERNS[part]}){_FILLER}", name.lower().replace("_", "")))

    def rank(name: str) -> tuple[bool, bool, bool]:
        """Prefer a function of the weights to a helper, the plain name, and the version without a ridge."""
        return (
            "p" in binding.roles_named(candidates[name]),
            name != part,
            bool(re.search("reg(?!ression)", name.lower())),
        )

    matches = sorted((name for name, value in candidates.items() if fits(name, value)), key=rank)
    if len(tied := [name for name in matches if rank(name) == rank(matches[0])]) > 1:
        raise InputError(f"{listing(tied)} could each be the {part}. Choose with --{part.replace('_', '-')} NAME.")
    return matches[0] if matches else ""


def _with_values(function: Any, values: Mapping[str, Any]) -> Any:
    if not callable(function):
        return function
    parameters = inspect.signature(function).parameters
    wanted = {
        k: v for k, v in values.items() if k in parameters and binding.ROLES.get(k.lower()) not in ("w", "X", "y")
    }
    if isinstance(function, type):
        return function(**wanted) if wanted else function
    bound = partial(function, **wanted)
    return bound if wanted else update_wrapper(bound, function)


def _usable_as(part: str, function: Any) -> str:
    """The part, or "loss_and_grad" for a loss that returns both. Raises if arguments are left without a value."""
    if part == "estimator":
        return part
    layout = Layout.suggested_by([function])
    call = binding.bind(function, part, layout.roles(part), None)
    try:
        result = call(**layout.arguments(probes(7, 3, 1)[0])) if part == "loss" else None
    except (Exception, SystemExit):  # `check` will report it
        return part
    pair = (
        isinstance(result, tuple) and len(result) > 1 and (isinstance(result[1], dict | tuple) or count(result[1]) > 1)
    )
    return "loss_and_grad" if pair else part
