"""The four commands. The scientific libraries load inside them, so that --help is instant."""

import ast
import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import lrcheck
from lrcheck.cli import grading
from lrcheck.cli.options import Data, Descent, Json, Layout, Model, Names, Plot, Source, given, with_groups
from lrcheck.cli.output import render, showing_progress
from lrcheck.results import FORMAT_VERSION, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="rich")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lrcheck {lrcheck.__version__}")
        raise typer.Exit


@app.callback()
def lrcheck_itself(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Check a logistic regression, name its bug, and explain its gradient descent.

    Exit 0: done. Exit 1: a check failed or a fit did not converge. Exit 2: bad input or usage.
    """


@app.command()
@with_groups
def diagnose(
    source: Source,
    *,
    step: Annotated[list[float] | None, Option(help="A step size to explain; repeat it for several.")] = None,
    plot: Plot = None,
    as_json: Json = False,
    descent: Descent,
    model: Model,
    data: Data,
) -> None:
    """Explain why gradient descent converges or diverges, and what to change."""
    from lrcheck.plots import require_writable

    require_writable(plot)
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        result = lrcheck.sweep(dataset.X, dataset.y, step or [], **given(model, descent))
        text = render(result, dataset, as_json)
        if plot:
            result.plot(plot)
    print(text)


@app.command()
@with_groups
def fit(
    source: Source,
    *,
    method: Annotated[str, Option(help="newton, gd, sgd, powell, cg, bfgs, lbfgs, sklearn or statsmodels.")] = "newton",
    step: Annotated[float | None, Option(help="The step of gd or sgd. Default: a safe one.")] = None,
    as_json: Json = False,
    descent: Descent,
    model: Model,
    data: Data,
) -> None:
    """Fit the model, and verify that the answer is the unique optimum."""
    options: dict[str, Any] = given(model, descent) | ({} if step is None else {"step": step})
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        with warnings.catch_warnings(
            action="ignore", category=lrcheck.ConvergenceWarning
        ):  # the status leads the output
            result = lrcheck.fit(dataset.X, dataset.y, method, **options)
    print(render(result, dataset, as_json, classes=[" or ".join(dataset.negative), dataset.positive]))
    raise typer.Exit(int(not result.converged))


@app.command()
@with_groups
def compare(
    source: Source,
    *,
    method: Annotated[list[str] | None, Option(help="A method to run; repeat it for several. Default: all.")] = None,
    plot: Plot = None,
    as_json: Json = False,
    model: Model,
    data: Data,
) -> None:
    """Run every method on one problem: status, loss, distance, counts and time."""
    from lrcheck.plots import require_writable

    require_writable(plot)
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        result = lrcheck.compare(dataset.X, dataset.y, method or None, **given(model))
        if plot:
            result.plot(plot)
    print(render(result, dataset, as_json))
    raise typer.Exit(int(not any(row.converged for row in result)))


@app.command()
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
