"""Gathers what a picture or a chart shows, and hands it to display/.

The modules that need Matplotlib are imported only when they are asked for, as it is slow and need not be installed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vertexflow.api import convert, hints, query, reshape
from vertexflow.api.handle import Handle, ResultHandle
from vertexflow.api.tables import merge_parts, to_frame
from vertexflow.display.optional import require
from vertexflow.display.summaries import VALUE_CHARACTERS, counted, listing, shortened
from vertexflow.engine.queries import lookups
from vertexflow.engine.tables.reshape import with_group_names
from vertexflow.errors import InputError
from vertexflow.model.facts import TYPE
from vertexflow.model.kinds import holds_ids
from vertexflow.model.program import Program
from vertexflow.model.schema import read_schema
from vertexflow.model.state import Direction
from vertexflow.options import check_count, check_direction

if TYPE_CHECKING:
    from vertexflow.display.figures import Figure
    from vertexflow.display.pictures import Drawing, Replay
    from vertexflow.display.scene import Part, Scene

NAME_CHARACTERS = 60  # the most of a column's name that an error repeats
SMALLEST_GROUP = 0.01  # a group is drawn only if it has at least this fraction of the largest one's vertices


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


def draw_graph(graph: Handle, options: PictureOptions) -> "Drawing":
    """Returns a picture of the graph, or of a part of it."""
    color = options.color or (TYPE if graph.facts.type_names else None)
    _check_column(graph, color, graph.facts.columns_with_type)
    scene = _build_scene(graph, options, grouped_by=color, hint=" draw_groups() shows the whole graph, by community.")
    from vertexflow.display.pictures import Drawing

    return Drawing(scene, color, options.categorical)


def draw_groups(graph: Handle, by: str, limit: int) -> "Drawing":
    """Returns a picture that has a disc for each of the commonest values of a vertex column."""
    check_count("limit", limit, least=1)
    require("matplotlib")
    from vertexflow.display.pictures import Drawing
    from vertexflow.display.scene import Part, Scene

    _check_column(graph, by, graph.facts.columns_with_type)
    groups = reshape.contract(graph.derive(with_group_names, by), by, "sum")
    sizes = to_frame(merge_parts(convert.vertex_table(groups).gather()), groups.index)["size"].nlargest(limit)
    sizes = sizes[sizes >= SMALLEST_GROUP * sizes.max()]
    network = query.ego(groups, sizes.index.tolist(), 0, "all", None)
    members = [columns.pop("size") for _, columns in network.nodes(data=True)]
    caption = "Each disc is a group of vertices, and a thicker line stands for more edges, or more weight."
    if len(sizes) < groups.facts.num_vertices:
        share = sum(members) / graph.facts.num_vertices
        caption += (
            f" These are the {len(sizes):,} largest of {groups.facts.num_vertices:,}, with {share:.0%} of the vertices."
        )
    scene = Scene(Part(network, {"vertices": members}, caption, is_of_groups=True), None, None, None)
    return Drawing(scene, None, None)


def replay_run(
    graph: Handle, program: Program, options: PictureOptions, run_watching: Callable[[Sequence[object]], ResultHandle]
) -> "Replay":
    """Returns a picture of each superstep. `run_watching(ids)` runs the program, and records those vertices."""
    schema = read_schema(program)
    if schema.model == "bsp":
        raise InputError("a replay is for Pregel and GAS programs")
    kinds = {field.name: field.kind for field in schema.fields}
    color = options.color or next(iter(kinds), "")
    _check_column(graph, color, list(kinds))
    scene = _build_scene(graph, options)
    from vertexflow.display.pictures import Replay

    watched = run_watching(scene.ids).record.watched
    categorical = options.categorical
    if categorical is None and holds_ids(kinds[color]):
        categorical = True
    return Replay(scene, color, watched, categorical)


def plot_degrees(graph: Handle, along: Direction) -> "Figure":
    """Returns the chart of how many vertices have each degree."""
    check_direction(along)
    found, counts = map(np.concatenate, zip(*graph.gather(lookups.degree_counts, along), strict=True))
    degrees, indices = np.unique(found, return_inverse=True)
    counts = np.bincount(indices, counts).astype(np.int64)
    require("matplotlib")
    from vertexflow.display.charts import degree_chart

    return degree_chart(f"{along}-degree" if graph.facts.directed and along != "all" else "degree", degrees, counts)


def plot_run(title: str, result: ResultHandle, stats: pd.DataFrame) -> "Figure":
    """Returns the charts of a run. `stats` has a row per superstep."""
    require("matplotlib")
    from vertexflow.display.charts import run_chart

    return run_chart(title, stats, list(result.record.stats.busy()), result.record.losses)


def plot_comparison(comparison: pd.DataFrame) -> "Figure":
    """Returns the bars of a comparison of partitioners."""
    require("matplotlib")
    from vertexflow.display.charts import comparison_chart

    return comparison_chart(comparison)


def _build_scene(graph: Handle, options: PictureOptions, grouped_by: str | None = None, hint: str = "") -> "Scene":
    """Fetches the vertices to draw and lays them out. `hint` ends the caption of a graph that is cut to its hubs."""
    _check_column(graph, options.size, graph.facts.vertex_columns)
    _check_column(graph, options.label, graph.facts.columns_with_type)
    require("matplotlib")
    from vertexflow.display.scene import Scene

    return Scene(_fetch_part(graph, options, hint), options.size, options.label, grouped_by)


def _fetch_part(graph: Handle, options: PictureOptions, hint: str) -> "Part":
    """Returns the vertices to draw, with their degrees in the whole graph, and with a caption if they are not all."""
    from vertexflow.display.scene import Part

    limit, total = check_count("limit", options.limit, least=1), graph.facts.num_vertices
    if options.around is None:
        network, which = query.hub_subgraph(graph, limit), f"those of highest degree.{hint}"
    else:
        network = query.ego(graph, options.around, check_count("hops", options.hops), "all", limit)
        which = "the nearest" if len(network) == limit else "those"
        which += f" within {counted(options.hops, 'hop')} of {shortened(options.around, VALUE_CHARACTERS)}."
    if types := graph.facts.types:
        for id, columns in network.nodes(data=True):
            columns[types.column] = id[0]
    degrees = np.sum(graph.gather(lookups.degrees_of, graph.cluster.ship(list(network))), axis=0).T.tolist()
    names = ["degree", "in-degree", "out-degree"] if graph.facts.directed else ["degree"]
    caption = f"Showing {len(network):,} of {total:,} vertices: {which}" if len(network) < total else ""
    return Part(network, dict(zip(names, degrees, strict=False)), caption)


def _check_column(graph: Handle, name: str | None, known: Sequence[str]) -> None:
    if name is not None and not (isinstance(name, str) and name in known):
        shown, hint = shortened(repr(name), NAME_CHARACTERS), hints.about_column(graph.cluster, name)
        raise InputError(f"there is no column {shown} to draw; there are: {listing(known) or 'none'}{hint}")
