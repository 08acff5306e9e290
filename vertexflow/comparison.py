"""Compares partitioners on a graph, as a table and as a chart."""

import importlib.util
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from vertexflow.api.draw import plot_comparison
from vertexflow.api.place import find_partitioner, named_partitioners
from vertexflow.api.tracebacks import short_tracebacks
from vertexflow.engine.tables.partitioner_quality import Quality, judge_partitioners
from vertexflow.errors import InputError
from vertexflow.graph import Graph, graph_handle
from vertexflow.model.partitioner import Partitioner
from vertexflow.options import check_count

if TYPE_CHECKING:
    from vertexflow.display.figures import Figure

Choice = str | Partitioner

DEFAULT_PARTS = 4  # for a graph on one worker, where there would be nothing to compare
MOST_PARTS = 1024  # bounds the memory of a comparison, which grows with vertices times parts


@short_tracebacks
def compare_partitioners(
    graph: Graph, parts: int | None = None, partitioners: Iterable[Choice] | Mapping[str, Choice] | None = None
) -> pd.DataFrame:
    """Returns a row per partitioner, for `parts` workers: by default the graph's own number, or 4 if it has only one.

    cuts: whether it cuts edges or vertices.
    edge_cut: the fraction of the edges whose ends have different homes.
    replication: the workers that hold a vertex, at home or as a mirror, on average.
    balance: the edges of the fullest worker over the mean.
    records: what crosses between workers in a superstep in which every vertex broadcasts, with a combiner.
    seconds: the time to partition.

    The graph stays as it is. Its edges, without their columns, must fit on one worker.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"compare_partitioners takes a vf.Graph, not {type(graph).__name__}")
    handle = graph_handle(graph)
    if parts is None:
        parts = handle.cluster.size if handle.cluster.size > 1 else DEFAULT_PARTS
    parts = check_count("parts", parts, least=1)
    if parts > MOST_PARTS:
        raise InputError(f"parts must be at most {MOST_PARTS}, not {parts}")
    labelled = _label(_installed_partitioners() if partitioners is None else partitioners)
    chosen = [find_partitioner(choice) for _, choice in labelled]
    rows = handle.gather(judge_partitioners, handle.cluster.ship(chosen), parts)[0]
    return pd.DataFrame(rows, pd.Index([label for label, _ in labelled], name="partitioner"), Quality._fields)


@short_tracebacks
def plot_partitioners(comparison: pd.DataFrame) -> "Figure":
    """Plots the table from `compare_partitioners` as bars."""
    return plot_comparison(comparison)


def _installed_partitioners() -> list[str]:
    """Returns the names of the built-in partitioners, without METIS if its library is missing."""
    return [name for name in named_partitioners() if name != "metis" or importlib.util.find_spec("pymetis")]


def _label(partitioners: Choice | Iterable[Choice] | Mapping[str, Choice]) -> list[tuple[str, Choice]]:
    """Pairs each partitioner with the label of its row: its key in a mapping, its name, or that of its class."""
    if isinstance(partitioners, Mapping):
        return list(partitioners.items())
    if isinstance(partitioners, str) or not isinstance(partitioners, Iterable):
        partitioners = [partitioners]
    return [(choice if isinstance(choice, str) else type(choice).__name__, choice) for choice in partitioners]
