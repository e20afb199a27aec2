"""Pictures. They take plain numbers, so that results can draw themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrcheck.objective import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, each with its own dashes, so that colour is never the only cue.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777", "#882255")
DASHES = ("-", "--", "-.", ":")


class Curve(NamedTuple):
    label: str
    updates: Array
    gaps: Array  # the loss above the best possible
    stop: int | None


class Scan(NamedTuple):
    """What descent does over a range of steps."""

    steps: Array
    counts: Array  # NaN where it does not converge
    late_losses: Sequence[Array]
    thresholds: Mapping[str, float]
    reduction: str


def convergence(curves: Sequence[Curve], best: float, path: Any = None) -> Figure:
    figure = _figure(7.5, 4.5)
    _draw_curves(figure.subplots(), curves, best, "Convergence of each method", "iteration")
    return _saved(figure, path)


def descent(curves: Sequence[Curve], best: float, scan: Scan, path: Any = None) -> Figure:
    figure = _figure(12 if curves else 7, 5.5)
    axes = figure.subplot_mosaic([["runs", "counts"], ["runs", "late"]] if curves else [["counts"], ["late"]])
    if curves:
        _draw_curves(axes["runs"], curves, best, f"Each run ({scan.reduction} reduction)", "update")
    counts, late = axes["counts"], axes["late"]
    counts.sharex(late)
    counts.loglog(scan.steps, np.maximum(scan.counts, 1), "o-", color=COLOURS[0], markersize=3)
    counts.set(title="Over a range of steps", ylabel="updates to converge")
    counts.tick_params(labelbottom=False, which="both")
    if np.isnan(scan.counts).all():
        counts.set_ylim(1, 10)
        counts.text(0.5, 0.5, "no step converges", ha="center", transform=counts.transAxes)
    sizes = [len(losses) for losses in scan.late_losses]
    late.loglog(np.repeat(scan.steps, sizes), np.concatenate(scan.late_losses), ".", color="black", markersize=1.5)
    late.set(xlabel=f"step ({scan.reduction} reduction)", ylabel="losses visited in the long run")
    for (name, step), colour, dashes in zip(scan.thresholds.items(), COLOURS[2:0:-1], DASHES[1:]):
        counts.axvline(step, color=colour, linestyle=dashes, label=f"{name} {step:.4g}")
        late.axvline(step, color=colour, linestyle=dashes)
    counts.legend(fontsize="small", loc="upper right", framealpha=1)
    return _saved(figure, path)


def _draw_curves(axes: Axes, curves: Sequence[Curve], best: float, title: str, unit: str) -> None:
    floor = max(best, 1e-3) * 1e-14  # smaller gaps are rounding
    for curve, colour, dashes in zip(curves, cycle(COLOURS), cycle(DASHES)):
        gaps = np.clip(curve.gaps, floor, 1e30)
        style: dict[str, Any] = (
            {"linestyle": dashes} if len(gaps) > 1 else {"linestyle": "", "marker": "D", "markersize": 9}
        )
        if np.count_nonzero(np.diff(gaps) > 0) > 100:  # a long oscillation would hide the other curves
            style = {"alpha": 0.45, "zorder": 1}
        axes.plot(curve.updates, gaps, color=colour, label=curve.label, linewidth=1.3, **style)
        if curve.stop is not None:
            gap = np.exp(np.interp(curve.stop, curve.updates, np.log(gaps)))
            axes.plot(curve.stop, gap, "o", color=colour, markeredgecolor="white", markersize=8, zorder=3)
    axes.plot([], [], "o", color="grey", label="where it stops")
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(yscale="log", xlim=(0, None), title=title, xlabel=unit, ylabel="loss above the best possible")
    axes.grid(alpha=0.25)
    axes.legend(
        fontsize="small",
        loc="upper center",
        bbox_to_anchor=(0.5, -0.13),
        ncols=3 + 2 * (len(curves) > 7),
        frameon=False,
    )


def _figure(width: float, height: float) -> Figure:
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
