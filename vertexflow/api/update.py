"""Adds edges to a graph and removes others. The driver reads the batch, and keeps it in case a worker is lost."""

import dataclasses
from collections.abc import Sequence
from typing import TypedDict

from vertexflow import io
from vertexflow.api.handle import Handle
from vertexflow.api.load import edge_source
from vertexflow.engine.tables import updates
from vertexflow.errors import InputError
from vertexflow.io.memory.rows import TableRows
from vertexflow.io.typed import marked_sides
from vertexflow.model.facts import Facts
from vertexflow.options import check_input_types, check_names
from vertexflow.runtime.resident import Resident


class BatchOptions(TypedDict, total=False):
    """Says how to read the edges of an update, as for `read` and `from_edges`."""

    source: str | int | None
    target: str | int | None
    weight: str | int | None
    header: bool | None
    columns: Sequence[str] | None
    format: str | None
    separator: str | None
    comment: str | None
    decimal: str | None
    encoding: str | None


_Kept = list[tuple[tuple[int | str, int | str], TableRows]]  # each with the types of its sources and of its targets


def with_edges(graph: Handle, add: object, remove: object, options: BatchOptions) -> Handle:
    """Returns the graph that is left after the removals and then the additions."""
    check_names(options, BatchOptions.__annotations__)
    check_input_types(options)
    if add is None and remove is None:
        raise InputError("with_edges needs edges to add, to remove, or both")
    given = io.EdgeOptions(directed=graph.facts.directed, bipartite=graph.facts.bipartite, **options)
    added, removed = _read(graph.facts, add, given), _read(graph.facts, remove, dataclasses.replace(given, weight=None))
    cluster, parent_key = graph.cluster, graph.resident.key  # the recipe must not keep the parent's arrays alive

    def build(key: int) -> Facts:
        batches = list(map(updates.Batch, _deal(added, cluster.size), _deal(removed, cluster.size)))
        return cluster.run(updates.with_edges, key, parent_key, each=batches)[0]

    resident = Resident(cluster, build, graph.resident, is_exact=True)
    return Handle(resident, grown_from=None if any(len(rows) for _, rows in removed) else graph.stage)


def _read(facts: Facts, edges: object, options: io.EdgeOptions) -> _Kept:
    """Reads all of a batch, so that its file may change or go afterwards."""
    if edges is None:
        return []
    if not facts.type_names:
        source = edge_source(edges, options)
        sides = (source.source_side, 1 - source.source_side) if facts.bipartite else (0, 0)
        return [(sides, TableRows(table)) for table in source.split(1)[0].edges()]
    typed, kept = io.typed_source(None, edges, options, edge_source), []
    for table in typed.split(1)[0].edges():
        first, second = marked_sides(table)
        kept.append(((typed.types.names[first], typed.types.names[second]), TableRows(table)))
    return kept


def _deal(kept: _Kept, count: int) -> list[list[updates.Edges]]:
    dealt = [(types, rows.deal(count)) for types, rows in kept]
    return [[updates.Edges(types, parts[index]) for types, parts in dealt] for index in range(count)]
