"""The `check` command."""

import ast
import functools
import json
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import lrcheck
from lrcheck.checks.standards import allowed_codes, required_parts
from lrcheck.cli import gradebook, grading
from lrcheck.cli.options import DataOptions, Json, given, in_panel, with_groups
from lrcheck.cli.output import showing_progress
from lrcheck.results import FORMAT_VERSION, InputError
from lrcheck.usercode.workers import Limits

_layout = functools.partial(in_panel, "Layout of your code, where lrcheck cannot find it")
_grading = functools.partial(in_panel, "Grading")


@dataclass
class LayoutOptions:
    intercept: Annotated[str | None, _layout("first (default), last or separate.")] = None
    ones_column: Annotated[bool | None, _layout("Whether X holds a column of ones. Default: yes.")] = None
    labels: Annotated[str | None, _layout("01 (default) or pm1 for -1/+1.")] = None
    transposed: Annotated[bool | None, _layout("X has one column for each example.", "--transposed")] = None
    column_vectors: Annotated[bool | None, _layout("w and y are 2-D.", "--column-vectors")] = None
    args: Annotated[str | None, _layout("The order of the arguments, as X,y,w.")] = None


@dataclass
class Names:
    loss: Annotated[str | None, _layout("The function that is meant as the loss.")] = None
    grad: Annotated[str | None, _layout("Likewise the gradient.")] = None
    hess: Annotated[str | None, _layout("Likewise the Hessian.")] = None
    loss_and_grad: Annotated[str | None, _layout("Likewise a function that returns both.")] = None
    update: Annotated[str | None, _layout("Likewise one step of descent.")] = None
    fit: Annotated[str | None, _layout("Likewise the solver.")] = None
    estimator: Annotated[str | None, _layout("Likewise a class with a fit method.")] = None


@dataclass
class Standards:
    expect: Annotated[str | None, Option(help="Pin the convention, as mean or as mean,l2=0.")] = None
    allow: Annotated[list[str] | None, Option(help="A finding code to accept; repeat it for several.")] = None
    require: Annotated[
        list[str] | None, _grading("Fail a file without this: loss, gradient, hessian, training or prediction.")
    ] = None
    harsh: Annotated[bool, Option("--harsh", help="Hold a fit to the optimum, on ill-conditioned problems too.")] = (
        False
    )
    fit_tol: Annotated[float, Option(help="How far above the optimal loss a fit may end, per row.")] = 1e-5


@with_groups
def check(
    files: Annotated[
        list[Path] | None, Argument(help="Scripts, notebooks or folders. Default: the built-in solvers.")
    ] = None,
    *,
    values: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A value for a parameter, such as lam=0.1.")
    ] = None,
    source: Annotated[str | None, Option("--data", metavar="DATA", help="Also check on this table.")] = None,
    as_json: Json = False,
    csv: Annotated[Path | None, _grading("Write a gradebook, with one row for each file.")] = None,
    feedback: Annotated[Path | None, _grading("Write one report for each file into this folder.")] = None,
    timeout: Annotated[float, Option(min=0.1, help="Seconds allowed for each file.", rich_help_panel="Grading")] = 120,
    memory: Annotated[int, Option(min=256, help="Megabytes allowed for each file.", rich_help_panel="Grading")] = 3072,
    standards: Standards,
    layout: LayoutOptions,
    names: Names,
    data: DataOptions,
) -> None:
    """Find and name the bugs in your own code. This runs the files: it is no sandbox."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that the workers are cleared up
    try:
        options = _options(standards) | given(layout)
        dataset = lrcheck.read_table(source, **given(data)) if source else None
        if dataset:
            options["data"] = (dataset.X.to_numpy(), dataset.y)
        found = grading.submissions(files) if files else grading.Submissions(list(grading.BUILT_IN), [])
        gradebook.require_writable(csv, feedback, found.files)
        jobs = [grading.Job(name, not files, given(names), _assignments(values or []), options) for name in found.files]
    except InputError as error:
        if as_json:
            print(
                json.dumps({"format_version": FORMAT_VERSION, "ok": False, "error": str(error), "files": []}, indent=2)
            )
        raise
    with showing_progress():
        grades = grading.grade(jobs, Limits(timeout, memory))
    if csv:
        gradebook.write_gradebook(grades, csv)
    if feedback:
        gradebook.write_feedback(grades, feedback)
    ok, is_unusable = all(grade.status == "ok" for grade in grades), [grade.status for grade in grades] == ["unusable"]
    if as_json:
        reports = [grade.to_dict() for grade in grades]
        whole = {"format_version": FORMAT_VERSION, **(reports[0] if len(reports) == 1 else {})}
        whole |= {"ok": ok, "files": reports, "skipped": found.skipped}
        print(json.dumps(whole | ({"used": dataset.to_dict()} if dataset else {}), indent=2))
    elif not is_unusable:
        print(gradebook.describe(grades, found.skipped) + (f"\n\n{dataset}" if dataset else ""))
    if is_unusable:
        raise InputError(f"{grades[0].file}: {grades[0].summary}")
    raise typer.Exit(int(not ok))


def _options(standards: Standards) -> dict[str, Any]:
    """Validated here, since a slip in an option is no file's fault."""
    options = given(standards)
    if standards.expect:
        items = [item if "=" in item else f"reduction={item}" for item in standards.expect.split(",")]
        options["expect"] = _assignments(items)
    allowed_codes(standards.allow or [])
    required_parts(standards.require or [])
    return options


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
