"""Derives a new graph from a graph, on the same workers."""

from collections.abc import Iterable, Mapping
from typing import Literal

import pandas as pd
import pyarrow as pa

from vertexflow.api.formulas import Expression, Formula
from vertexflow.api.handle import Handle
from vertexflow.api.ids import packed_ids
from vertexflow.api.tables import make_readable
from vertexflow.engine.tables import derive, joins, reshape, triplets, updates
from vertexflow.errors import InputError
from vertexflow.io.vertices import vertex_rows, with_id_column, with_id_index
from vertexflow.model.facts import Facts
from vertexflow.options import check_choice
from vertexflow.runtime.resident import Resident


def with_vertices(graph: Handle, table: object, unknown: joins.Unknown) -> Handle:
    """Returns the graph with the columns of a table or a file, joined by id."""
    check_choice("unknown", unknown, ("error", "ignore", "add"))
    if isinstance(table, Mapping) and any(isinstance(value, pd.DataFrame | pa.Table) for value in table.values()):
        raise InputError("with_vertices takes one table. Give it a column `type` to tell the types apart")
    table = _name_id_index(table)
    frame = _frame_with_object_ids(table)
    ids_are_ranks = frame is not None
    if frame is not None:
        ids = frame["id"].tolist()
        if len(graph.index) == 2 and graph.index[0] in frame:
            ids = list(zip(frame[graph.index[0]].tolist(), ids, strict=True))
        if unknown == "add":
            graph = graph.derive(updates.with_objects, graph.cluster.ship(ids), grows=True)
        table = frame.assign(id=graph.ask_first(joins.find_objects, graph.cluster.ship(ids), unknown != "ignore"))
    rows = vertex_rows(make_readable(table), bipartite=False)
    cluster, parent_key = graph.cluster, graph.resident.key  # the recipe must not keep the parent's arrays alive

    def build(key: int) -> Facts:
        shares = rows.deal(cluster.size)
        return cluster.run(joins.with_vertices, key, parent_key, ids_are_ranks, unknown, each=shares)[0]

    return Handle(Resident(cluster, build, graph.resident), graph, has_grown=True)


def _name_id_index(table: object) -> object:
    """Names a pandas index "id" if it holds the ids. That of a Series does, unless it only numbers the rows."""
    if isinstance(table, pd.Series) and table.index.nlevels == 1:
        numbers_rows = table.index.name is None and table.index.equals(pd.RangeIndex(len(table)))
        return table if numbers_rows else table.rename_axis("id")
    return with_id_index(table)


def _frame_with_object_ids(table: object) -> pd.DataFrame | None:
    """Returns the table with a column `id` if Arrow would refuse or change its ids, as it would tuples. Else None."""
    # The ids are judged where they lie, as pandas may change the type of an index that it makes a column.
    if isinstance(table, dict) and isinstance(table.get("id"), list):
        ids = pd.Series(table["id"], dtype=object)
        table = {**table, "id": ids}
    elif isinstance(table, pd.DataFrame) and "id" in table.columns:
        ids = table["id"]
    elif isinstance(table, pd.DataFrame | pd.Series) and "id" in table.index.names:
        ids = table.index.get_level_values("id")
    else:
        return None
    holds_objects_or_times = ids.dtype.kind in "OM"
    if not holds_objects_or_times or pd.api.types.infer_dtype(ids) in ("string", "integer", "empty", "categorical"):
        return None
    return pd.DataFrame(with_id_column(table)).reset_index(drop=True)


def aggregate_messages(
    graph: Handle,
    to_source: Expression | None,
    to_target: Expression | None,
    combine: Literal["sum", "min", "max", "mean"],
    name: str,
) -> Handle:
    """Returns the graph with a vertex column `name`, which combines what each vertex is sent by its edges."""
    check_choice("combine", combine, ("sum", "min", "max", "mean"))
    if to_source is None and to_target is None:
        raise InputError("aggregate_messages needs to_source, to_target or both")
    if not isinstance(name, str) or name in graph.index:
        raise InputError(f"{name!r} cannot be the name of a vertex column")
    senders = [
        None if to_source is None else Formula("to_source", to_source).values,
        None if to_target is None else Formula("to_target", to_target).values,
    ]
    return graph.derive(triplets.aggregate_messages, graph.cluster.ship(senders), combine, name)


def with_weight(graph: Handle, column: str) -> Handle:
    """Returns the graph with that edge column as its `weight`."""
    graph.check_edge_column(column)
    return graph.derive(derive.with_weight, column)


def reverse(graph: Handle) -> Handle:
    """Returns the graph with every edge turned round."""
    return graph.derive(reshape.reverse)


def simple(graph: Handle, duplicates: Literal["sum", "min", "max"] | None) -> Handle:
    """Returns the undirected graph without loops or repeats."""
    check_choice("duplicates", duplicates, (None, "sum", "min", "max"))
    return graph.derive(reshape.simple, duplicates)


def subgraph(graph: Handle, vertices: Expression | Iterable[object] | None, edges: Expression | None) -> Handle:
    """Returns the graph of the chosen vertices, and of the edges among them that meet their condition."""
    chosen: object = None  # the ids, or a function that tells of each row whether it stays
    if isinstance(vertices, Iterable) and not isinstance(vertices, str):
        chosen = packed_ids(vertices, graph.index)
    elif vertices is not None:
        chosen = Formula("vertices", vertices, graph.index).mask
    condition = None if edges is None else Formula("edges", edges).mask
    return graph.derive(reshape.subgraph, graph.cluster.ship(chosen), graph.cluster.ship(condition))


def contract(graph: Handle, by: str, duplicates: Literal["keep", "sum", "min", "max"]) -> Handle:
    """Returns the graph that has a vertex for each value of the vertex column `by`."""
    if by not in graph.facts.columns_with_type:
        graph.check_vertex_column(by)
    check_choice("duplicates", duplicates, ("keep", "sum", "min", "max"))
    return graph.derive(reshape.contract, by, duplicates)
