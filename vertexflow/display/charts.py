"""Draws the charts of a run, of a graph's degrees and of a comparison of partitioners."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from vertexflow.display.figures import Figure, literal
from vertexflow.errors import InputError

MARKERS_BELOW = 60  # with this many supersteps or more, the dots on a line would run together
LEGEND_HEADROOM = 1.25  # the height of the axes over that of the bars, which leaves room for the legend


def run_chart(title: str, stats: pd.DataFrame, busy: Sequence[Sequence[float]], losses: Sequence[int]) -> Figure:
    """Draws activity and time, and for several workers their traffic and their own times.

    `busy` has seconds by superstep and worker, and `losses` the supersteps in which workers were lost.
    """
    has_peers = any(len(seconds) > 1 for seconds in busy)
    figure = Figure(9, 5 if has_peers else 2.8)
    figure.suptitle(literal(title))
    activity, time, *others = figure.subplots(1 + has_peers, 2).flat
    _plot_supersteps(activity, "Activity", stats[["active", "messages"]], unit="")
    _plot_supersteps(time, "Time", stats[["seconds"]], unit="s")
    if has_peers:
        _plot_supersteps(others[0], "Traffic between workers", stats[["bytes_sent"]], unit="B")
        _plot_workers(others[1], stats["seconds"], busy)
    for axes in (activity, time, *others[:1]):
        for number, superstep in enumerate(losses):
            axes.axvline(superstep, color="crimson", linestyle="--", lw=1, label=None if number else "worker lost")
    activity.legend(frameon=False)
    return figure


def _plot_supersteps(axes: Axes, title: str, lines: pd.DataFrame, unit: str) -> None:
    """Draws each column as a line over the supersteps."""
    for name, values in lines.items():
        axes.plot(lines.index, values, marker="." if len(lines) < MARKERS_BELOW else "", label=name)
    axes.set(xlabel="superstep", ylim=(0, None if lines.to_numpy().any() else 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=unit != "s"))
    axes.yaxis.set_major_formatter(EngFormatter(unit))
    _finish_panel(axes, title)


def _plot_workers(axes: Axes, seconds: pd.Series, busy: Sequence[Sequence[float]]) -> None:
    """Draws a bar per worker, of the time that it computed and the rest of each superstep's `seconds`."""
    # The number of workers may change during a run, and a DataFrame pads the shorter rows.
    by_superstep = pd.DataFrame(busy, index=seconds.index)
    computing = by_superstep.sum()
    waiting = by_superstep.rsub(seconds, axis=0).clip(lower=0).sum()
    axes.bar(by_superstep.columns, computing, label="computing")
    axes.bar(by_superstep.columns, waiting, bottom=computing, label="waiting", color="lightgray")
    axes.set(xlabel="worker", ylim=(0, LEGEND_HEADROOM * max(seconds.sum(), computing.max())))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(EngFormatter("s"))
    axes.legend(frameon=False, ncols=2, loc="upper right", borderaxespad=0)
    _finish_panel(axes, "Each worker's time")


def degree_chart(name: str, degrees: NDArray[np.integer], counts: NDArray[np.integer]) -> Figure:
    """Draws how many vertices have each degree. A logarithmic axis has no 0, so the title counts those vertices."""
    figure = Figure(5.5, 3.5)
    axes = figure.subplots()
    linked = degrees > 0
    axes.plot(degrees[linked], counts[linked], ".")
    scale = "log" if linked.any() else "linear"
    axes.set(xlabel=name, ylabel="vertices", xscale=scale, yscale=scale)
    zeros = int(counts[~linked].sum())
    _finish_panel(axes, f"Distribution of {name}" + (f" (not shown: {zeros:,} with none)" if zeros else ""))
    return figure


def comparison_chart(table: pd.DataFrame) -> Figure:
    """Draws a panel for each column of numbers, with a bar for each row."""
    numbers = table.select_dtypes("number") if isinstance(table, pd.DataFrame) else None
    if numbers is None or numbers.empty:
        raise InputError("there is nothing to plot: pass the table that compare_partitioners returns")
    figure = Figure(1 + 1.9 * len(numbers.columns), 1 + 0.28 * len(numbers))
    panels = figure.subplots(1, len(numbers.columns), sharey=True, squeeze=False)[0]
    rows = np.arange(len(numbers))
    for axes, (name, values) in zip(panels, numbers.items(), strict=True):
        axes.barh(rows, values.astype(float))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        if values.max() >= 1000:  # which then reads "1 k"
            axes.xaxis.set_major_formatter(EngFormatter())
        _finish_panel(axes, str(name).replace("_", " "))
    panels[0].set_yticks(rows, [literal(name) for name in numbers.index])
    panels[0].invert_yaxis()
    return figure


def _finish_panel(axes: Axes, title: str) -> None:
    """Sets the title, and takes away the top and the right border."""
    axes.set_title(literal(title), loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
