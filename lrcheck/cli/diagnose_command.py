"""The diagnose command."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lrcheck
from lrcheck.cli.options import (
    DescentOptions,
    Json,
    ModelOptions,
    Plot,
    WeightedDataOptions,
    given,
    in_panel,
    problem_keywords,
    with_groups,
)
from lrcheck.cli.output import render, showing_progress
from lrcheck.results import InputError, listing

CODE_SUFFIXES = (".py", ".ipynb")
_SOURCE = (
    "Your script or notebook (.py, .ipynb), which is run. Or a table (CSV, TSV, Excel, Parquet, LIBSVM), - for "
    "standard input, iris or iris2."
)


@dataclass
class Batching:
    batch_size: Annotated[int | None, in_panel("Descent", "Rows in each update. Default: all.")] = None
    sampling: Annotated[str | None, in_panel("Descent", "shuffle (default), replace or in_order.")] = None


@with_groups
def diagnose(
    source: Annotated[str, Argument(metavar="FILE", help=_SOURCE)],
    *,
    step: Annotated[list[float] | None, Option(help="For a table: a step size to explain; or repeat it.")] = None,
    plot: Plot = None,
    as_json: Json = False,
    timeout: Annotated[float | None, Option(min=0.1, help="For code: stop it after so many seconds.")] = None,
    descent: DescentOptions,
    batching: Batching,
    model: ModelOptions,
    data: WeightedDataOptions,
) -> None:
    """Explain why gradient descent converges or diverges, and what to change.

    Given code, this runs the file, in a copy of its folder, and watches its training. It is no sandbox.

    Given a table, describe your run with the options.
    """
    from lrcheck.plots import require_writable

    require_writable(plot)
    if Path(source).suffix.lower() in CODE_SUFFIXES:
        _refuse_descriptions(step, [descent, batching, model, data])
        _diagnose_code(source, plot, as_json, timeout)
        return
    if timeout is not None:
        raise InputError("--timeout is for a script or a notebook, not for a table.")
    with showing_progress():
        dataset = lrcheck.read_table(source, **given(data))
        result = lrcheck.sweep(steps=step or [], **problem_keywords(dataset, model), **given(descent, batching))
        text = render(result, dataset, as_json)
        if plot:
            result.plot(plot)
    print(text)


def _diagnose_code(source: str, plot: Path | None, as_json: bool, timeout: float | None) -> None:
    with showing_progress():
        with _without_native_output():
            runs = lrcheck.watch_file(source, timeout)
        text = runs.to_json() if as_json else str(runs)
        if plot and runs:
            runs.plot(plot)
    if runs or as_json:
        print(text)
    if not runs:
        print(f"lrcheck: {runs}", file=sys.stderr)
    if runs.failure and runs.failure.kind == "interrupt":
        raise typer.Exit(130)
    raise typer.Exit(0 if runs else 2)


def _refuse_descriptions(
    steps: list[float] | None, groups: list[DescentOptions | Batching | ModelOptions | WeightedDataOptions]
) -> None:
    names = ["step"] if steps else []
    for group in groups:
        names += [name for name, value in asdict(group).items() if value != getattr(type(group)(), name)]
    if names:
        options = listing(f"--{name.replace('_', '-')}" for name in names)
        raise InputError(f"Leave out {options}: the data and the rule are read from the file's own run.")


@contextmanager
def _without_native_output() -> Iterator[None]:
    """What a library or another program writes past `sys.stdout` must not get into the report."""
    sys.stdout.flush()
    saved = os.dup(1)
    with open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
