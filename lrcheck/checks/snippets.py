"""A counterexample as Python to paste."""

import sys
import textwrap
from typing import Any

import numpy as np

from lrcheck.checks.cases import Case
from lrcheck.checks.subject import SOLVERS


def snippet(name: str, part: str, case: Case, evidence: str, given: dict[str, Any], options: dict[str, Any]) -> str:
    """`given` holds the user's functions by keyword, and `options` what else was passed to `check`."""
    imports, arguments = ["import lrcheck"], [repr(name), "X", "y"]
    values = [f"X = {case.rows.tolist()}", f"y = {case.labels.astype(int).tolist()}"]
    if part not in SOLVERS:
        values.append(f"w = {case.w.tolist()}")
        arguments.append("w")
    arguments += [f"repeats={np.asarray(case.repeats).tolist()}"] * (case.repeats is not None)
    arguments += [f"step={case.step!r}"] * (part == "update")
    if sources := {getattr(function, "lrcheck_source", "") for function in given.values()} - {""}:
        loaded = f"**{sources.pop()}"
    else:
        loaded = ", ".join(f"{keyword}={_reference(keyword, function, imports)}" for keyword, function in given.items())
    arguments += [*(f"{keyword}={value!r}" for keyword, value in options.items()), loaded]
    comment = textwrap.wrap(evidence, 90, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)
    return "\n".join([*dict.fromkeys(imports), *values, *comment, f"lrcheck.replay({', '.join(arguments)})"])


def _reference(keyword: str, function: Any, imports: list[str]) -> str:
    """The function's own name, imported if it can be. One without a name must be at hand under the keyword."""
    name, home = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    scope = getattr(function, "__globals__", getattr(sys.modules.get(home), "__dict__", {}))
    if not name.isidentifier() or scope.get(name) is not function or name in ("X", "y", "w"):
        return keyword
    if (
        home != "__main__"
        and getattr(sys.modules.get(home), name, None) is function
        and all(map(str.isidentifier, home.split(".")))
    ):
        imports.append(f"from {home} import {name}")
    return name
