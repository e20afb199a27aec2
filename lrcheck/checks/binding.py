"""Match a function's parameters to weights, data and labels, by their names or else by their order."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lrcheck.results import InputError, listing

Function = Callable[..., Any]

_NAMES = {
    "w": "w weights weight theta thetas beta betas coef coefs coeffs coefficients params parameters wb "
    "w0 w_in w_init initial_w init_w theta0 theta_init initial_theta beta0 start x0",
    "X": "x a xs tx xb features data inputs design design_matrix x_train train_x",
    "y": "y ys t labels label target targets y_true y_train train_y",
    "b": "b b_in bias intercept",
    "p": "p h y_hat yhat y_pred y_prob preds predictions prob probs proba probabilities",
    "step": "step step_size stepsize lr learning_rate rate alpha eta gamma",
}
ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}


def bind(function: Function, part: str, roles: Sequence[str], order: Sequence[str] | None) -> Function:
    """A function that takes the arguments by role, as keywords."""
    keywords: dict[str, str] = {}
    positions = [role for role in order if role in roles] if order else list(roles)
    if not order and (found := match_names(function, roles)) is not None:
        positions = []
        for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
            if name in found and parameter.kind != parameter.KEYWORD_ONLY and index == len(positions):
                positions.append(found[name])
            elif name in found:
                keywords[name] = found[name]
    try:
        inspect.signature(function).bind(*positions, **keywords)
    except TypeError as error:
        extra = [name for name in required_names(function) if ROLES.get(name.lower()) not in (*roles, "w", "b")]
        if extra and len(required_names(function)) > len(roles):
            settings = " ".join(f"--set {name}=VALUE" for name in extra)
            problem = (
                f"needs a value for {listing(map(repr, extra))}: use functools.partial, or in the shell {settings}"
            )
        else:
            problem = f"cannot be called with ({', '.join(roles)}): {error}"
        raise InputError(f"{name_of(function, part)} {problem}.") from None
    except ValueError:  # compiled functions may have no signature
        pass
    return lambda **given: function(
        *map(given.get, positions), **{name: given[role] for name, role in keywords.items()}
    )


def name_of(function: Any, part: str) -> str:
    name = str(getattr(getattr(function, "func", function), "__name__", ""))
    return name if name.isidentifier() else part


def required_names(function: Function) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def roles_named(function: Function) -> set[str | None]:
    return {ROLES.get(name.lower()) for name in required_names(function)}


def match_names(function: Function, roles: Sequence[str]) -> dict[str, str] | None:
    """Each parameter's role, if the names settle it. One unknown name gets the role that is left.

    A fit may also ask for a start. Another part may take the probabilities, "p", in place of the weights.
    """
    names, solver = required_names(function), "w" not in roles
    if "step" in roles and names and "step" not in roles_named(function):  # a step often has a default
        names += [name for name in inspect.signature(function).parameters if ROLES.get(name) == "step"][:1]
    guesses = {name: ROLES.get(name.lower(), "") for name in names}
    if list(guesses.values()) in (["p", "y"], ["y", "p"]) or (
        sorted(guesses.values()) == list("Xpy") and names[0] != "p"
    ):
        return None if solver else guesses
    found = {name: role for name, role in guesses.items() if role in roles or (solver and role in ("w", "b"))}
    unknown = [name for name in names if name not in found]
    missing = [role for role in roles if role not in found.values()]
    # In f(x, Z, y), x is the point at which to evaluate, as in scipy.optimize.
    if len(set(found.values())) < len(found) or (unknown and names[0] == "x" and not solver):
        return None
    return found | dict(zip(unknown, missing)) if len(unknown) == len(missing) <= 1 else None
