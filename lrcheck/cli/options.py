"""Options that several commands share. Each group is a dataclass, whose fields become options."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import lrcheck

Source = Annotated[
    str,
    Argument(metavar="DATA", help="A table (CSV, TSV, Excel, Parquet, LIBSVM), - for standard input, iris or iris2."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save a picture (.png, .svg or .pdf).")]


def in_panel(panel: str, text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, show_default=False)


_data, _model, _descent = (functools.partial(in_panel, panel) for panel in ("Data", "Model", "Descent"))

L1 = Annotated[float, _model("Lasso strength: adds l1 * |w|_1 to the summed loss.")]


@dataclass
class DataOptions:
    target: Annotated[str | None, _data("The label column. Default: the only one with two values.")] = None
    positive: Annotated[str | None, _data("The positive class. Default: the later of two labels.")] = None
    features: Annotated[str | None, _data("Columns to use, as A,B. Default: all but identifiers.")] = None
    exclude: Annotated[list[str] | None, _data("Columns to leave out, as A,B; or repeat it.")] = None
    categorical: Annotated[str | None, _data("Columns whose cells are categories as written, as A,B.")] = None
    standardize: Annotated[bool, _data("Give each feature mean 0 and deviation 1.", "--standardize")] = False
    header: Annotated[bool | None, _data("Whether the first row holds names. Default: detected.")] = None
    skip: Annotated[int, Option(min=0, help="Lines to skip at the top.", rich_help_panel="Data")] = 0
    delimiter: Annotated[str | None, _data("The character between cells. Default: detected.")] = None
    decimal: Annotated[str | None, _data("The decimal sign. Default: a point.")] = None
    thousands: Annotated[str | None, _data("The thousands separator, if any.")] = None
    encoding: Annotated[str | None, _data("The file's encoding. Default: UTF-8.")] = None
    sheet: Annotated[str | None, _data("The spreadsheet's sheet. Default: the first visible table.")] = None


@dataclass
class WeightedDataOptions(DataOptions):
    weight: Annotated[str | None, _data("The column that says how many times each row counts.")] = None
    multiclass: Annotated[bool, _data("Keep all the target's classes, and use softmax.", "--multiclass")] = False


@dataclass
class ModelOptions:
    intercept: Annotated[bool, _model("Fit an intercept. Default: yes.")] = True
    l2: Annotated[float, _model("Ridge strength: adds l2/2 * |w|^2 to the summed loss.")] = 0.0
    penalize_intercept: Annotated[bool, _model("Include the intercept in the ridge.", "--penalize-intercept")] = False
    class_weight: Annotated[str | None, _model("balanced, or a weight for each class, as yes=3,no=1.")] = None
    reduction: Annotated[str, _model("sum (default) or mean: which gradient a step multiplies.")] = "sum"
    tol: Annotated[float | None, _model("The stopping tolerance, per row.")] = None
    max_iter: Annotated[int | None, _model("The most iterations.")] = None


@dataclass
class DescentOptions:
    stop: Annotated[str | None, _descent("loss_change (default for diagnose) or gradient (for fit).")] = None
    stop_on_rise: Annotated[bool | None, _descent("Stop at the first rise in the loss.", "--stop-on-rise")] = None
    momentum: Annotated[float | None, _descent("Heavy-ball momentum, from 0 to below 1.")] = None
    nesterov: Annotated[bool | None, _descent("Use Nesterov's form of momentum.", "--nesterov")] = None
    start: Annotated[str | None, _descent("Starting weights, the intercept first, as 0,1.5,-2.")] = None


def given(*groups: Any) -> dict[str, Any]:
    """The options that were set, as keywords for the Python API."""
    options = {name: value for group in groups for name, value in asdict(group).items() if value is not None}
    return options | ({"start": options["start"].split(",")} if "start" in options else {})


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as its fields, and put them together again for the call."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in parameters if is_dataclass(p.annotation)}

    @functools.wraps(command)
    def flattened(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    flat = [p for p in parameters if p.name not in groups] + [
        p for group in groups.values() for p in inspect.signature(group).parameters.values()
    ]
    flattened.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    flattened.__annotations__ = {p.name: p.annotation for p in flat}
    return flattened


def problem_keywords(dataset: "lrcheck.Dataset", model: ModelOptions) -> dict[str, Any]:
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
