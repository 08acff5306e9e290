"""Gathers what stands for a graph or a result in a notebook."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from vertexflow.api.handle import Handle, ResultHandle
from vertexflow.display.progress import duration
from vertexflow.display.summaries import VALUE_CHARACTERS, counted, listing, shortened, summary
from vertexflow.engine.tables import overviews
from vertexflow.model.kinds import Nullable, Scalar


class Summary(NamedTuple):
    """Says how a result describes itself."""

    title: str
    # For the columns whose distinct values are worth counting, this says what those are, in the plural.
    groups: Mapping[str, str] = {}
    aggregates: Collection[str] | None = None  # the names of those to show, or None for all


def graph_summary(graph: Handle) -> str:
    """Returns the HTML that stands for a graph."""
    cluster, facts = graph.cluster, graph.facts
    workers = "this process" if cluster.in_process else counted(cluster.size, "Ray actor")
    is_closed = graph.resident.closed or cluster.closed
    kind = ("Directed" if facts.directed else "Undirected") + (" bipartite" if facts.bipartite else "")
    rows = {
        "vertices": f"{facts.num_vertices:,}",
        "edges": f"{facts.num_edges:,}",
        "vertex types": listing(facts.type_names),
        "vertex columns": listing(facts.vertex_columns),
        "edge columns": listing(facts.edge_columns),
        "workers": "closed" if is_closed else f"{workers}, {counted(cluster.threads, 'thread')}",
    }
    return summary(f"{kind} graph", rows)


def result_summary(result: ResultHandle, stats: pd.DataFrame, about: Summary) -> str:
    """Returns the HTML that stands for a result. `stats` has a row per superstep."""
    record, totals = result.record, stats.sum()
    is_open = not (result.resident.closed or result.graph.cluster.closed)
    ranges = _ranges(result) if is_open else {}
    groups = {noun: name for name, noun in about.groups.items() if is_open and name in result.kinds}
    shown = {
        name: shortened(value, VALUE_CHARACTERS)
        for name, value in record.aggregates.items()
        if about.aggregates is None or name in about.aggregates
    }
    time = f"{totals['seconds']:.2g} s" if totals["seconds"] < 1 else duration(totals["seconds"])
    remarks = [] if record.compiled else ["interpreted"]
    remarks.append("converged" if record.converged else "not converged")
    rows = {
        "vertices": f"{result.graph.facts.num_vertices:,}",
        **{noun: f"{_count_distinct(result, name):,}" for noun, name in groups.items()},
        "columns": listing(name + ranges.get(name, "") for name in result.kinds),
        "aggregates": listing(f"{name} = {text}" for name, text in shown.items()),
        "tables": listing(result.schema.tables),
        "run": ", ".join([f"{counted(len(record.stats), 'superstep')} in {time}", *remarks]),
        "messages": "" if result.schema.model == "bsp" else f"{totals['messages']:,.0f}",
        "between workers": f"{totals['bytes_sent']:,.0f} bytes" if totals["bytes_sent"] else "",
        "workers lost": listing(f"in superstep {superstep:,}" for superstep in record.losses),
    }
    return summary(f"Result of {about.title}", rows)


def _count_distinct(result: ResultHandle, name: str) -> int:
    return sum(result.resident.gather(overviews.count_distinct, name))


def _ranges(result: ResultHandle) -> dict[str, str]:
    """Returns a text such as " (0 to 7)" for each column of numbers that has any."""
    kinds = {name: kind.inner if isinstance(kind, Nullable) else kind for name, kind in result.kinds.items()}
    names = [name for name, kind in kinds.items() if isinstance(kind, Scalar) and kind.dtype != "bool"]
    parts = result.resident.gather(overviews.extremes, names)
    ends = {name: [end for part in parts for end in part[name]] for name in names}
    return {name: f" ({_rounded(min(own))} to {_rounded(max(own))})" for name, own in ends.items() if own}


def _rounded(number: float) -> str:
    """Writes a float with four significant digits, or as a whole number from a thousand up to a billion."""
    return f"{number:.4g}" if isinstance(number, float) and not 1000 <= abs(number) < 1e9 else str(round(number))
