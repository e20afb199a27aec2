"""The `check` command."""

import ast
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import lrcheck
from lrcheck.cli import grading
from lrcheck.cli.options import Data, Json, given, in_panel, with_groups
from lrcheck.cli.output import showing_progress
from lrcheck.results import FORMAT_VERSION, InputError

_layout = functools.partial(in_panel, "Layout of your code")


@dataclass
class Layout:
    intercept: Annotated[str | None, _layout("first (default), last or separate.")] = None
    ones_column: Annotated[bool | None, _layout("Whether X holds a column of ones. Default: yes.")] = None
    labels: Annotated[str | None, _layout("01 (default) or pm1 for -1/+1.")] = None
    transposed: Annotated[bool | None, _layout("X has one column for each example.", "--transposed")] = None
    column_vectors: Annotated[bool | None, _layout("w and y are 2-D.", "--column-vectors")] = None
    args: Annotated[str | None, _layout("The order of the arguments, as X,y,w.")] = None


@dataclass
class Names:
    loss: Annotated[str | None, _layout("The loss function's name, if it is unusual.")] = None
    grad: Annotated[str | None, _layout("Likewise the gradient's.")] = None
    hess: Annotated[str | None, _layout("Likewise the Hessian's.")] = None
    loss_and_grad: Annotated[str | None, _layout("Likewise a function that returns both.")] = None
    update: Annotated[str | None, _layout("Likewise one step of descent.")] = None
    fit: Annotated[str | None, _layout("Likewise the solver's.")] = None
    estimator: Annotated[str | None, _layout("Likewise a class with a fit method.")] = None


@with_groups
def check(
    files: Annotated[
        list[Path] | None, Argument(help="Python files, or folders of them. Default: the built-in solvers.")
    ] = None,
    *,
    expect: Annotated[str | None, Option(help="Pin the convention, as mean or as mean,l2=0.")] = None,
    allow: Annotated[list[str] | None, Option(help="A finding code to accept; repeat it for several.")] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A value for another parameter, such as lam=0.1.")
    ] = None,
    harsh: Annotated[bool, Option("--harsh", help="Hold a fit to ill-conditioned problems too.")] = False,
    fit_tol: Annotated[float, Option(help="How far above the optimal loss a fit may end, per row.")] = 1e-5,
    source: Annotated[str | None, Option("--data", metavar="DATA", help="Also check on this table.")] = None,
    timeout: Annotated[float, Option(min=0.1, help="Seconds allowed for each file.")] = 120,
    as_json: Json = False,
    layout: Layout,
    names: Names,
    data: Data,
) -> None:
    """Find and name the bugs in your own code. This runs the files: it is no sandbox."""
    options = given(layout) | {"allow": allow or [], "harsh": harsh, "fit_tol": fit_tol}
    if expect:
        options["expect"] = _assignments([item if "=" in item else f"reduction={item}" for item in expect.split(",")])
    dataset = lrcheck.read_table(source, **given(data)) if source else None
    if dataset:
        options["data"] = (dataset.X.to_numpy(), dataset.y)
    with showing_progress():
        jobs = [
            grading.Job(name, not files, given(names), _assignments(values or []), options)
            for name in grading.submissions(files)
        ]
        rows = grading.run_all(jobs, timeout)
    if len(rows) == 1 and rows[0]["status"] == "unusable":
        raise InputError(f"{rows[0]['file']}: {rows[0]['summary']}")
    ok = all(row["ok"] for row in rows)
    if as_json:
        reports = [{name: value for name, value in row.items() if name != "text"} for row in rows]
        whole = {"format_version": FORMAT_VERSION, **(reports[0] if len(rows) == 1 else {}), "ok": ok, "files": reports}
        print(json.dumps(whole | ({"used": dataset.to_dict()} if dataset else {}), indent=2))
    else:
        print(grading.describe(rows) + (f"\n\n{dataset}" if dataset else ""))
    raise typer.Exit(int(not ok))


def _assignments(items: list[str]) -> dict[str, Any]:
    values = {}
    for item in items:
        name, equals, text = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"Expected NAME=VALUE, not {item!r}.")
        try:
            values[name] = ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
        except (ValueError, SyntaxError):
            values[name] = text
    return values
