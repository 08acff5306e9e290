"""Gathers what a summary, a picture or a chart shows, and hands it to display/.

The modules that need Matplotlib are imported only when they are asked for, as it is slow and need not be installed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vertexflow.api import query
from vertexflow.api.handle import Handle, ResultHandle
from vertexflow.display.optional import require
from vertexflow.display.summaries import counted, listing, shortened, summary
from vertexflow.engine.queries import lookups
from vertexflow.errors import InputError
from vertexflow.model.facts import TYPE
from vertexflow.model.kinds import Ident, Nullable
from vertexflow.model.program import Program
from vertexflow.model.schema import Schema, read_schema
from vertexflow.model.state import Direction
from vertexflow.options import check_count, check_direction

if TYPE_CHECKING:
    from vertexflow.display.figures import Figure
    from vertexflow.display.pictures import Drawing, Replay
    from vertexflow.display.scene import Scene

# The most characters of a user's value that a summary or a caption repeats, and that an error does.
VALUE_CHARACTERS = 40
NAME_CHARACTERS = 60


@dataclass(frozen=True, kw_only=True)
class PictureOptions:
    """Says which vertices a picture shows, and how. `Graph.draw` explains each member."""

    color: str | None
    size: str | None = None
    label: str | None
    around: object
    hops: int
    limit: int
    categorical: bool | None


def graph_summary(graph: Handle) -> str:
    """Returns the HTML that stands for a graph in a notebook."""
    cluster, facts = graph.cluster, graph.facts
    workers = "this process" if cluster.in_process else counted(cluster.size, "Ray actor")
    kind = ("Directed" if facts.directed else "Undirected") + (" bipartite" if facts.bipartite else "")
    rows = {
        "vertices": f"{facts.num_vertices:,}",
        "edges": f"{facts.num_edges:,}",
        "vertex types": listing(facts.type_names),
        "vertex columns": listing(facts.vertex_columns),
        "edge columns": listing(facts.edge_columns),
        "workers": "closed" if graph.resident.closed else f"{workers}, {counted(cluster.threads, 'thread')}",
    }
    return summary(f"{kind} graph", rows)


def result_summary(result: ResultHandle, stats: pd.DataFrame) -> str:
    """Returns the HTML that stands for a result in a notebook. `stats` has a row per superstep."""
    record, totals = result.record, stats.sum()
    how = "compiled" if record.compiled else "interpreted"
    end = "converged" if record.converged else "not converged"
    aggregates = (f"{name} = {shortened(value, VALUE_CHARACTERS)}" for name, value in record.aggregates.items())
    rows = {
        "rows": f"{result.graph.facts.num_vertices:,}",
        "columns": listing(result.kinds),
        "run": f"{counted(len(record.stats), 'superstep')} in {totals['seconds']:.3g} s, {how}, {end}",
        "messages": f"{totals['messages']:,.0f}",
        "between workers": f"{totals['bytes_sent']:,.0f} bytes" if totals["bytes_sent"] else "",
        "aggregates": listing(aggregates),
        "tables": listing(result.schema.tables),
    }
    return summary(f"Result of {result.schema.cls.__name__}", rows)


def draw_graph(graph: Handle, options: PictureOptions) -> "Drawing":
    """Returns a picture of the graph, or of a part of it."""
    _check_column(options.color, _columns_of(graph))
    scene = _build_scene(graph, options)
    from vertexflow.display.pictures import Drawing

    return Drawing(scene, options.color or (TYPE if graph.facts.type_names else None), options.categorical)


def replay_run(
    graph: Handle, program: Program, options: PictureOptions, run_watching: Callable[[Sequence[object]], ResultHandle]
) -> "Replay":
    """Returns a picture of each superstep. `run_watching(ids)` runs the program, and records those vertices."""
    schema = read_schema(program)
    if schema.model == "bsp":
        raise InputError("a replay is for Pregel and GAS programs")
    fields = [field.name for field in schema.fields]
    color = options.color or next(iter(fields), "")
    _check_column(color, fields)
    scene = _build_scene(graph, options)
    from vertexflow.display.pictures import Replay

    watched = run_watching(scene.ids).record.watched
    categorical = categorical_by_kind(schema, color) if options.categorical is None else options.categorical
    return Replay(scene, color, watched, categorical)


def categorical_by_kind(schema: Schema, name: str | None) -> bool | None:
    """Returns True if that field holds ids, which are categories even if numbers. None lets the values decide."""
    kind = next((field.kind for field in schema.fields if field.name == name), None)
    if isinstance(kind, Nullable):
        kind = kind.inner
    return True if isinstance(kind, Ident) else None


def plot_degrees(graph: Handle, along: Direction) -> "Figure":
    """Returns the chart of how many vertices have each degree."""
    check_direction(along)
    found, counts = map(np.concatenate, zip(*graph.gather(lookups.degree_counts, along), strict=True))
    degrees, indices = np.unique(found, return_inverse=True)
    counts = np.bincount(indices, counts).astype(np.int64)
    require("matplotlib")
    from vertexflow.display.charts import degree_chart

    return degree_chart(f"{along}-degree" if graph.facts.directed and along != "all" else "degree", degrees, counts)


def plot_run(result: ResultHandle, stats: pd.DataFrame) -> "Figure":
    """Returns the charts of a run. `stats` has a row per superstep."""
    require("matplotlib")
    from vertexflow.display.charts import run_chart

    return run_chart(result.schema.cls.__name__, stats, list(result.record.stats.busy()))


def plot_comparison(comparison: pd.DataFrame) -> "Figure":
    """Returns the bars of a comparison of partitioners."""
    require("matplotlib")
    from vertexflow.display.charts import comparison_chart

    return comparison_chart(comparison)


def _build_scene(graph: Handle, options: PictureOptions) -> "Scene":
    """Fetches the vertices to draw and lays them out, with a caption if they are not all."""
    _check_column(options.size, graph.facts.vertex_columns)
    _check_column(options.label, graph.facts.vertex_columns)
    limit = check_count("limit", options.limit, least=1)
    require("matplotlib")
    from vertexflow.display.scene import Scene

    if options.around is None:
        part = query.hub_subgraph(graph, limit)
        which = "those of highest degree"
    else:
        part = query.ego(graph, options.around, check_count("hops", options.hops), "all", limit)
        which = "the nearest" if len(part) == limit else "those"
        which += f" within {counted(options.hops, 'hop')} of {shortened(options.around, VALUE_CHARACTERS)}"
    for id, columns in part.nodes(data=True) if graph.facts.type_names else ():
        columns[TYPE] = id[0]
    total = graph.facts.num_vertices
    caption = f"Showing {len(part):,} of {total:,} vertices: {which}." if len(part) < total else ""
    return Scene(part, caption, options.size, options.label)


def _columns_of(graph: Handle) -> list[str]:
    return [*([TYPE] if graph.facts.type_names else []), *graph.facts.vertex_columns]


def _check_column(name: str | None, known: Sequence[str]) -> None:
    if name is not None and not (isinstance(name, str) and name in known):
        shown = shortened(repr(name), NAME_CHARACTERS)
        raise InputError(f"there is no column {shown} to draw; there are: {listing(known) or 'none'}")
