"""Charts of runs, degrees and partitioners."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from vertexflow.display.figures import Figure, literal
from vertexflow.errors import InputError


def _tidy(axes: Any, title: str) -> None:
    axes.set_title(literal(title), loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)


def run_chart(title: str, stats: pd.DataFrame, busy: Sequence[Sequence[float]]) -> Figure:
    """`busy` is in seconds, by superstep and worker."""
    figure = Figure(9, 5)
    figure.suptitle(literal(title))
    activity, traffic, time, workers = figure.subplots(2, 2).flat
    for axes, name, unit, columns in (
        (activity, "Activity", "", ["active", "messages"]),
        (traffic, "Traffic between workers", "B", ["bytes_sent"]),
        (time, "Time", "s", ["seconds"]),
    ):
        for column in columns:
            axes.plot(stats.index, stats[column], marker="." if len(stats) < 60 else "", label=column)
        axes.set(xlabel="superstep", ylim=(0, None if stats[columns].to_numpy().any() else 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=unit != "s"))
        axes.yaxis.set_major_formatter(EngFormatter(unit))
        _tidy(axes, name)
    activity.legend(frameon=False)
    # The number of workers may change during a run.
    computing = pd.DataFrame(busy, index=stats.index)
    waiting = computing.rsub(stats["seconds"], axis=0).clip(lower=0).sum()
    workers.bar(computing.columns, computing.sum(), label="computing")
    workers.bar(computing.columns, waiting, bottom=computing.sum(), label="waiting", color="lightgray")
    workers.set(xlabel="worker", ylim=(0, 1.25 * max(stats["seconds"].sum(), computing.sum().max())))
    workers.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    workers.yaxis.set_major_formatter(EngFormatter("s"))
    workers.legend(frameon=False, ncols=2, loc="upper right", borderaxespad=0)
    _tidy(workers, "Each worker's time")
    return figure


def degree_chart(name: str, degrees: NDArray[Any], counts: NDArray[Any]) -> Figure:
    figure = Figure(5.5, 3.5)
    axes, linked = figure.subplots(), degrees > 0
    axes.plot(degrees[linked], counts[linked], ".")
    scale = "log" if linked.any() else "linear"
    axes.set(xlabel=name, ylabel="vertices", xscale=scale, yscale=scale)
    zeros = int(counts[~linked].sum())
    _tidy(axes, f"Distribution of {name}" + (f" (not shown: {zeros:,} with none)" if zeros else ""))
    return figure


def comparison_chart(table: pd.DataFrame) -> Figure:
    """A panel for each column of numbers, and a bar for each row."""
    numbers = table.select_dtypes("number") if isinstance(table, pd.DataFrame) else None
    if numbers is None or numbers.empty:
        raise InputError("there is nothing to plot: pass the table that compare_partitioners returns")
    figure = Figure(1 + 1.9 * numbers.shape[1], 1 + 0.28 * len(numbers))
    panels, rows = figure.subplots(1, numbers.shape[1], sharey=True, squeeze=False)[0], np.arange(len(numbers))
    for axes, (name, values) in zip(panels, numbers.items(), strict=True):
        axes.barh(rows, values.astype(float))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        if values.max() >= 1000:
            axes.xaxis.set_major_formatter(EngFormatter())
        _tidy(axes, str(name).replace("_", " "))
    panels[0].set_yticks(rows, [literal(name) for name in numbers.index])
    panels[0].invert_yaxis()
    return figure
