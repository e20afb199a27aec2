"""The four commands. The scientific libraries load inside them, so that --help is instant."""

import warnings
from typing import Annotated, Any

import typer
from typer import Option

import lrcheck
from lrcheck.cli.check_command import check
from lrcheck.cli.diagnose_command import diagnose
from lrcheck.cli.options import (
    L1,
    DescentOptions,
    Json,
    ModelOptions,
    Plot,
    Source,
    WeightedDataOptions,
    given,
    problem_keywords,
    with_groups,
)
from lrcheck.cli.output import render, showing_progress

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


app.command()(diagnose)


@app.command()
@with_groups
def fit(
    source: Source,
    *,
    method: Annotated[str, Option(help="newton, gd, sgd, powell, cg, bfgs, lbfgs, sklearn or statsmodels.")] = "newton",
    step: Annotated[float | None, Option(help="The step of gd or sgd. Default: a safe one.")] = None,
    l1: L1 = 0.0,
    as_json: Json = False,
    descent: DescentOptions,
    model: ModelOptions,
    data: WeightedDataOptions,
) -> None:
    """Fit the model, and verify that the answer is the unique optimum."""
    options: dict[str, Any] = given(descent) | ({} if step is None else {"step": step})
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        with warnings.catch_warnings(
            action="ignore", category=lrcheck.ConvergenceWarning
        ):  # the status leads the output
            result = lrcheck.fit(method=method, l1=l1, **problem_keywords(dataset, model), **options)
    print(render(result, dataset, as_json, classes=dataset.classes))
    raise typer.Exit(int(not result.converged))


@app.command()
@with_groups
def compare(
    source: Source,
    *,
    method: Annotated[list[str] | None, Option(help="A method to run; repeat it for several. Default: all.")] = None,
    solver: Annotated[
        list[str] | None,
        Option(metavar="FILE.py[:NAME]", help="Race your own solver too; repeat it for several. This runs the file."),
    ] = None,
    time_limit: Annotated[float | None, Option(help="Seconds allowed for each method. Default: 5.")] = None,
    l1: L1 = 0.0,
    plot: Plot = None,
    as_json: Json = False,
    model: ModelOptions,
    data: WeightedDataOptions,
) -> None:
    """Race the methods and your solvers on one problem: status, loss, distance, counts, time and rank."""
    from lrcheck.plots import require_writable
    from lrcheck.solvers.registry import METHODS

    require_writable(plot)
    options: dict[str, Any] = {} if time_limit is None else {"time_limit": time_limit}
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        methods: list[Any] = list(method or METHODS)
        if solver:
            from lrcheck.bench.files import entrants_in

            methods += entrants_in(solver)
        result = lrcheck.compare(methods=methods, l1=l1, **problem_keywords(dataset, model), **options)
        if plot:
            result.plot(plot)
    print(render(result, dataset, as_json))
    raise typer.Exit(int(not any(row.converged for row in result)))


app.command()(check)
