"""A counterexample as Python to paste."""

import sys
import textwrap
from typing import Any

from lrcheck.checks import containers
from lrcheck.checks.cases import Case
from lrcheck.checks.parts import SOLVERS


def snippet(name: str, kind: str, case: Case, evidence: str, given: dict[str, Any], options: dict[str, Any]) -> str:
    """`given` holds the user's code by keyword, and `options` what else was passed to `check`."""
    imports, arguments = ["import lrcheck"], [repr(name), "X", "y"]
    values = [f"X = {case.rows.tolist()}", f"y = {case.labels.astype(int).tolist()}"]
    if kind not in SOLVERS or case.w.any():
        values.append(f"w = {(case.w.reshape(case.sets, -1) if case.classes else case.w).tolist()}")
        arguments.append("w")
    if case.repeats is not None:
        arguments.append(f"repeats={case.repeats.tolist()}")
    if case.sample_weight is not None:
        arguments.append(f"sample_weight={case.sample_weight.tolist()}")
    if case.container != containers.USUAL:
        arguments.append(f"container={case.container!r}")
    if kind == "update":
        arguments.append(f"step={case.step!r}")
    arguments += [f"{keyword}={value!r}" for keyword, value in options.items()]
    if "file" in given:
        arguments.append(f"**{given['file'].expression}")
    else:
        arguments += [f"{keyword}={_reference(keyword, function, imports)}" for keyword, function in given.items()]
    comment = textwrap.wrap(evidence, 90, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)
    return "\n".join([*dict.fromkeys(imports), *values, *comment, f"lrcheck.replay({', '.join(arguments)})"])


def _reference(keyword: str, function: Any, imports: list[str]) -> str:
    """The function's own name, imported if it can be. One without a name must be at hand under the keyword."""
    name, home = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    scope = getattr(function, "__globals__", getattr(sys.modules.get(home), "__dict__", {}))
    if not name.isidentifier() or scope.get(name) is not function or name in ("X", "y", "w"):
        return keyword
    is_importable = home != "__main__" and all(map(str.isidentifier, home.split(".")))
    if is_importable and getattr(sys.modules.get(home), name, None) is function:
        imports.append(f"from {home} import {name}")
    return name
