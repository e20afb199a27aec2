"""Match a function's parameters to weights, data and labels, by their names or else by their order."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lrcheck.results import InputError, listing

_NAMES = {
    "w": "w weights weight theta thetas beta betas coef coefs coeffs coefficients params parameters wb",
    "X": "x a xs tx xb features data inputs design design_matrix x_train train_x",
    "y": "y ys t labels label target targets y_true y_train train_y",
    "b": "b bias intercept",
    "step": "step step_size stepsize lr learning_rate rate alpha eta gamma",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_STARTS = {
    "w0",
    "w_init",
    "initial_w",
    "init_w",
    "theta0",
    "theta_init",
    "initial_theta",
    "beta0",
    "start",
    "x0",
    "w_in",
}


def bind(
    function: Callable[..., Any], part: str, roles: Sequence[str], order: Sequence[str] | None
) -> Callable[..., Any]:
    """A function that takes the arguments by role, as keywords. A fit may also ask for a start, "w"."""
    keywords: dict[str, str] = {}
    positions = [role for role in order if role in roles] if order else []
    if not order and (found := match_names(function, part, roles)) is not None:
        parameters = inspect.signature(function).parameters.values()
        for index, parameter in enumerate(parameters):
            if parameter.name in found and parameter.kind != parameter.KEYWORD_ONLY and index == len(positions):
                positions.append(found[parameter.name])
            elif parameter.name in found:
                keywords[parameter.name] = found[parameter.name]
    elif not order:
        positions = list(roles)
    try:
        inspect.signature(function).bind(*positions, **keywords)
    except TypeError as error:
        raise InputError(
            f"{part} cannot be called as {part}({', '.join(roles)}): {error}. Give other arguments a value with "
            "functools.partial (in the shell, --set NAME=VALUE), or name the layout with intercept= or args=."
        ) from None
    except ValueError:  # compiled functions may have no signature
        pass
    return lambda **given: function(
        *[given[role] for role in positions], **{name: given[role] for name, role in keywords.items()}
    )


def required_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def has_separate_intercept(function: Callable[..., Any]) -> bool:
    return {"w", "b", "X", "y"} <= {_ROLES.get(name.lower()) for name in required_names(function)}


def match_names(function: Callable[..., Any], part: str, roles: Sequence[str]) -> dict[str, str] | None:
    """Each parameter's role, if the names settle it. One unknown name gets the role that is left."""
    names = required_names(function)
    if "step" in roles and names:  # a step often has a default
        names += [
            name for name in inspect.signature(function).parameters if name not in names and _ROLES.get(name) == "step"
        ][: len(roles) - len(names)]
    allowed = {*roles, "w"}
    guesses = {name: "w" if name.lower() in _STARTS else _ROLES.get(name.lower()) for name in names}
    found = {name: role for name, role in guesses.items() if role is not None and role in allowed}
    unknown, missing = (
        [name for name in names if name not in found],
        [role for role in roles if role not in found.values()],
    )
    # In f(x, Z, y), x is the point at which to evaluate, as in scipy.optimize.
    if len(set(found.values())) < len(found) or (unknown and names[0] == "x" and part != "fit"):
        return None
    if len(unknown) == len(missing) <= 1:
        return found | dict(zip(unknown, missing))
    return None


def require_known_names(function: Callable[..., Any], part: str, roles: Sequence[str]) -> None:
    """For functions found in a file, whose author has promised no order."""
    names = required_names(function)
    if match_names(function, part, roles) is None and len(names) == len(roles):
        raise InputError(
            f"Cannot tell which of {part}'s arguments {listing(names)} is which. Give their order, as "
            f"in --args {','.join(roles)}."
        )
