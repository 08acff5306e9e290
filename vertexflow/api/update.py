"""Adds edges to a graph and removes others. The driver reads the batch, and keeps it in case a worker is lost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from vertexflow import io
from vertexflow.api.batches import BatchTables, are_rows, read_batch
from vertexflow.api.handle import Handle
from vertexflow.engine.tables import updates
from vertexflow.errors import InputError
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


def with_edges(graph: Handle, add: object, remove: object, options: BatchOptions) -> Handle:
    """Returns the graph that is left after the removals and then the additions."""
    check_names(options, BatchOptions.__annotations__)
    check_input_types(options)
    if add is None and remove is None:
        raise InputError("with_edges needs edges to add, to remove, or both")
    plain = io.EdgeOptions(directed=graph.facts.directed, bipartite=graph.facts.bipartite)
    given = replace(plain, **options)
    are_pairs = add is not None and are_rows(remove)  # The options then describe only the edges to add.
    added = read_batch(graph, add, given)
    removed = read_batch(graph, remove, plain if are_pairs else replace(given, weight=None))
    cluster, parent_key = graph.cluster, graph.resident.key  # the recipe must not keep the parent's arrays alive

    def build(key: int) -> Facts:
        batches = list(map(updates.Batch, _deal(added, cluster.size), _deal(removed, cluster.size)))
        return cluster.run(updates.with_edges, key, parent_key, each=batches)[0]

    resident = Resident(cluster, build, graph.resident, is_exact=True)
    return Handle(resident, graph, has_grown=not any(len(rows) for _, rows in removed))


def _deal(tables: BatchTables, count: int) -> list[list[updates.Edges]]:
    """Returns for each of `count` workers its share of every table."""
    dealt = [(types, rows.deal(count)) for types, rows in tables]
    return [[updates.Edges(types, parts[index]) for types, parts in dealt] for index in range(count)]
