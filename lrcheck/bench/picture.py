"""Accuracy against time, beside the picture of accuracy against iterations."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lrcheck import plots
from lrcheck.bench.contest import Progress
from lrcheck.model.arrays import Array
from lrcheck.results import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH, HEIGHT = 7.5, 5.2  # of a panel, in inches
LONGEST_LABEL = 32
LOWEST, HIGHEST = 1e-14, 1e6  # gaps that are drawn, relative to the best loss
GUEST_MARKERS = "s^Dv<>"


class Trail(NamedTuple):
    name: str
    reruns: Sequence[Progress]
    own: Progress | None  # at its own settings
    is_right: bool
    iterations: Array | None  # only our methods report these
    history: Array | None


def race(tracks: Sequence[Trail], best: float, path: Any = None) -> Figure:
    """Those with a history must come first, so that each solver has one colour in both panels."""
    curves = [
        plots.Curve(_label(track.name), track.iterations, track.history - best, int(track.iterations[-1]))
        for track in tracks
        if track.iterations is not None and track.history is not None
    ]
    if curves:
        figure = plots.convergence(curves, best)
        figure.set_size_inches(2 * WIDTH, HEIGHT)
        panels = figure.add_gridspec(1, 2)
        figure.axes[0].set_subplotspec(panels[0])
        axes = figure.add_subplot(panels[1])
    else:
        figure = plots.blank(WIDTH, HEIGHT)
        axes = figure.add_subplot()
    _draw_times(axes, tracks, best)
    if path is not None:
        figure.savefig(path)
    return figure


def _draw_times(axes: Axes, tracks: Sequence[Trail], best: float) -> None:
    size = max(best, 1e-3)

    def places(points: Sequence[Progress]) -> tuple[list[float], Array]:
        gaps = np.array([point.loss for point in points]) - best
        return [point.seconds * 1e3 for point in points], np.clip(gaps, size * LOWEST, size * HIGHEST)

    markers = cycle(GUEST_MARKERS)
    for track, colour, dashes in zip(tracks, cycle(plots.COLOURS), cycle(plots.DASHES)):
        style: dict[str, Any] = {"linestyle": dashes, "linewidth": 1.1, "marker": "."}
        if track.history is None:  # other people's solvers stand out
            style = {"linewidth": 2.2, "marker": next(markers), "markersize": 7, "markerfacecolor": "white"}
        label = _label(track.name).replace("$", r"\$")  # or matplotlib reads a formula
        label += "" if track.is_right else " (not ranked)"
        points = track.reruns or ([track.own] if track.own else [])
        axes.plot(*places(points), color=colour, label=label, **style)
        if track.own:
            marker = "o" if track.is_right else "X"
            axes.plot(*places([track.own]), marker, color=colour, markeredgecolor="white", markersize=10, zorder=3)
    axes.plot([], [], "o", color="grey", label="at its own settings")
    if not all(track.is_right for track in tracks):
        axes.plot([], [], "X", color="grey", label="the same, short of the optimum")
    axes.set(xscale="log", yscale="log", xlabel="milliseconds", ylabel="loss above the best possible")
    axes.set_title("Accuracy against time, as the budget grows")
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3, frameon=False)


def _label(name: str) -> str:
    """matplotlib hides a label that starts with an underscore."""
    text = printable(name).replace("\n", " ")
    text = text if len(text) <= LONGEST_LABEL else f"...{text[3 - LONGEST_LABEL :]}"
    return f" {text}" if text.startswith("_") else text
