"""The four commands. The scientific libraries load inside them, so that --help is instant."""

import warnings
from typing import Annotated, Any

import typer
from typer import Option

import lrcheck
from lrcheck.cli.check_command import check
from lrcheck.cli.options import L1, Descent, Json, Model, Plot, Source, WeightedData, given, with_groups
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
    data: WeightedData,
) -> None:
    """Explain why gradient descent converges or diverges, and what to change."""
    from lrcheck.plots import require_writable

    require_writable(plot)
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        result = lrcheck.sweep(steps=step or [], **_problem(dataset, model), **given(descent))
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
    l1: L1 = 0.0,
    as_json: Json = False,
    descent: Descent,
    model: Model,
    data: WeightedData,
) -> None:
    """Fit the model, and verify that the answer is the unique optimum."""
    options: dict[str, Any] = given(descent) | ({} if step is None else {"step": step})
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        with warnings.catch_warnings(
            action="ignore", category=lrcheck.ConvergenceWarning
        ):  # the status leads the output
            result = lrcheck.fit(method=method, l1=l1, **_problem(dataset, model), **options)
    print(render(result, dataset, as_json, classes=dataset.classes))
    raise typer.Exit(int(not result.converged))


@app.command()
@with_groups
def compare(
    source: Source,
    *,
    method: Annotated[list[str] | None, Option(help="A method to run; repeat it for several. Default: all.")] = None,
    time_limit: Annotated[float | None, Option(help="Seconds allowed for each method. Default: 5.")] = None,
    l1: L1 = 0.0,
    plot: Plot = None,
    as_json: Json = False,
    model: Model,
    data: WeightedData,
) -> None:
    """Run every method on one problem: status, loss, distance, counts and time."""
    from lrcheck.plots import require_writable

    require_writable(plot)
    options: dict[str, Any] = {} if time_limit is None else {"time_limit": time_limit}
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        result = lrcheck.compare(methods=method or None, l1=l1, **_problem(dataset, model), **options)
        if plot:
            result.plot(plot)
    print(render(result, dataset, as_json))
    raise typer.Exit(int(not any(row.converged for row in result)))


def _problem(dataset: "lrcheck.Dataset", model: Model) -> dict[str, Any]:
    """The data and the model, as keywords for the Python API."""
    data = {"X": dataset.X, "y": dataset.y, "sample_weight": dataset.sample_weight}
    class_weight = _class_weight(model.class_weight, dataset)
    return given(model) | data | {"multiclass": dataset.positive is None, "class_weight": class_weight}


def _class_weight(text: str | None, dataset: "lrcheck.Dataset") -> str | dict[Any, float] | None:
    if text is None or text == "balanced":
        return text
    try:
        pairs = [(label, float(weight)) for label, weight in (item.rsplit("=", 1) for item in text.split(","))]
    except ValueError:
        raise lrcheck.InputError(f"--class-weight must be balanced, or as in yes=3,no=1, not {text!r}.") from None
    weights = {dataset.code(label): weight for label, weight in pairs}
    if len(weights) < len(pairs):
        raise lrcheck.InputError(f"--class-weight names a class twice in {text!r}.")
    return weights


app.command()(check)
