"""Pictures. They take plain numbers, so that results can draw themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.results import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, each with its own dashes, so that colour is never the only cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777", "#882255", "#999933")
DASHES = ("-", "--", "-.", ":")
LEGEND_WIDTH, LEGEND_KEY_WIDTH = 90, 6  # in letters


class Curve(NamedTuple):
    label: str
    updates: Array
    gaps: Array  # the loss above the best possible
    stop: int | None
    band: tuple[Array, Array] | None = None  # for random runs: four in five lie within it
    seen: tuple[Array, Array] | None = None  # the updates and the gaps of a run that was watched


class Scan(NamedTuple):
    """What descent does over a range of steps."""

    steps: Array
    counts: Array  # updates until a converging run stops; otherwise NaN
    far: Array  # whether it stops far from the optimum
    swings: Sequence[Array]  # the last moves of each run, along the steepest direction; none if they are unknown
    unknown: Array  # whether the run could not be followed to its end
    thresholds: Mapping[str, float]
    reduction: str


def require_writable(path: Any) -> None:
    """Call before the work, so that a long run does not end in a bad path."""
    if not isinstance(path, str | Path):
        return
    if (path := Path(path)).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"Cannot write the plot to {path}: its name must end in .png, .svg, .pdf or .jpg.")
    try:
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write the plot to {path}: {error.strerror}.") from None


def convergence(curves: Sequence[Curve], best: float, path: Any = None) -> Figure:
    figure = blank(7.5, 4.5)
    _draw_curves(figure.subplots(), curves, best, "Convergence of each method", "iteration")
    return _saved(figure, path)


def runs(curves: Sequence[Curve], path: Any = None) -> Figure:
    """The gaps are in the mean loss."""
    figure = blank(8.5, 5 + len(curves) / 12)
    _draw_curves(axes := figure.subplots(), curves, 1.0, "Each run", "update")
    axes.set_ylabel("mean loss above the best possible")
    return _saved(figure, path)


def descent(curves: Sequence[Curve], best: float, scan: Scan, path: Any = None) -> Figure:
    figure = blank(12 if curves else 7, 6)
    axes = figure.subplot_mosaic([["runs", "counts"], ["runs", "late"]] if curves else [["counts"], ["late"]])
    if curves:
        _draw_curves(axes["runs"], curves, best, f"Each run ({scan.reduction} reduction)", "update")
    counts, late = axes["counts"], axes["late"]
    _draw_counts(counts, scan)
    _draw_swings(late, scan)
    for (name, step), colour, dashes in zip(scan.thresholds.items(), COLOURS[2:0:-1], DASHES[1:]):
        counts.axvline(step, color=colour, linestyle=dashes, label=f"{name} {step:.4g}")
        late.axvline(step, color=colour, linestyle=dashes)
    for panel in (counts, late):
        panel.set_xlabel(f"step ({scan.reduction} reduction)")
    counts.legend(fontsize="small", loc="upper right", framealpha=1)
    return _saved(figure, path)


def _draw_counts(axes: Axes, scan: Scan) -> None:
    from matplotlib.ticker import LogLocator

    steps, counts = scan.steps, np.maximum(scan.counts, 1)
    axes.loglog(steps, counts, ".-", color=COLOURS[0], markersize=4)
    if scan.far.any():
        label = "stops far from the optimum"
        axes.plot(steps[scan.far], counts[scan.far], "o", color=COLOURS[0], markerfacecolor="white", label=label)
    if scan.unknown.any():
        floor, label = np.full(scan.unknown.sum(), 0.04), "too slow to follow"
        axes.plot(steps[scan.unknown], floor, "x", color="grey", transform=axes.get_xaxis_transform(), label=label)
    axes.set(title="Over a range of steps", ylabel="updates until it stops", xlim=steps[[0, -1]])
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    if steps[-1] < 1e3 * steps[0]:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
    if np.isnan(counts).all():
        axes.set_ylim(1, 10)
        axes.text(0.5, 0.5, "no step was seen to converge", ha="center", transform=axes.transAxes)


def _draw_swings(axes: Axes, scan: Scan) -> None:
    visited = np.repeat(scan.steps, [len(moves) for moves in scan.swings])
    axes.plot(visited, np.concatenate(scan.swings), ".", color="black", markersize=1.5)
    axes.set(
        title="In the long run (0: settled; two values: period 2)",
        ylabel="moves in the steepest direction",
        xlim=(0, scan.steps[-1]),
    )


def _draw_curves(axes: Axes, curves: Sequence[Curve], best: float, title: str, unit: str) -> None:
    floor = max(best, 1e-3) * 1e-14  # smaller gaps are rounding
    for curve, colour, dashes in zip(curves, cycle(COLOURS), cycle(DASHES)):
        gaps = np.clip(curve.gaps, floor, 1e30)
        style: dict[str, Any] = (
            {"linestyle": dashes} if len(gaps) > 1 else {"linestyle": "", "marker": "D", "markersize": 9}
        )
        if np.count_nonzero(np.diff(gaps) > 1e3 * floor) > 100:  # a long oscillation would hide the other curves
            style = {"alpha": 0.45, "zorder": 1}
        axes.plot(curve.updates, gaps, color=colour, label=curve.label.replace("$", r"\$"), linewidth=1.3, **style)
        if curve.band:
            axes.fill_between(curve.updates, *np.clip(curve.band, floor, 1e30), color=colour, alpha=0.2, linewidth=0)
        if curve.seen:
            axes.plot(curve.seen[0], np.clip(curve.seen[1], floor, 1e30), "x", color=colour, markersize=5)
        if curve.stop is not None and curve.stop <= curve.updates[-1]:
            gap = np.exp(np.interp(curve.stop, curve.updates, np.log(gaps)))
            axes.plot(curve.stop, gap, "o", color=colour, markeredgecolor="white", markersize=8, zorder=3)
    if any(curve.stop is not None for curve in curves):
        axes.plot([], [], "o", color="grey", label="where it stops")
    if any(curve.band for curve in curves):
        axes.fill_between([], [], color="grey", alpha=0.2, linewidth=0, label="four simulated runs in five")
    if any(curve.seen for curve in curves):
        axes.plot([], [], "x", color="grey", label="as it was watched")
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(yscale="log", xlim=(0, None), title=title, xlabel=unit, ylabel="loss above the best possible")
    axes.grid(alpha=0.25)
    widest = LEGEND_KEY_WIDTH + max(map(len, axes.get_legend_handles_labels()[1]))
    axes.legend(
        fontsize="small",
        loc="upper center",
        bbox_to_anchor=(0.5, -0.13),
        ncols=max(LEGEND_WIDTH // widest, 1),
        frameon=False,
    )


def blank(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    class InlineFigure(Figure):
        """Shows in a notebook without pyplot, whose global state stays untouched."""

        def _repr_png_(self) -> bytes:
            self.savefig(image := BytesIO(), format="png")
            return image.getvalue()

    return InlineFigure((width, height), dpi=110, layout="constrained")


def _saved(figure: Figure, path: Any) -> Figure:
    if path is not None:
        figure.savefig(path)
    return figure
