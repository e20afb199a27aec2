"""The diagnose command."""

from typing import Annotated

from typer import Option

import lrcheck
from lrcheck.cli.options import Descent, Json, Model, Plot, Source, WeightedData, given, problem_keywords, with_groups
from lrcheck.cli.output import render, showing_progress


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
        result = lrcheck.sweep(steps=step or [], **problem_keywords(dataset, model), **given(descent))
        text = render(result, dataset, as_json)
        if plot:
            result.plot(plot)
    print(text)
