"""Adds edges to a graph and removes others. The driver reads the batch, and keeps it in case a worker is lost."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TypedDict

import pandas as pd
import pyarrow as pa

from vertexflow import io
from vertexflow.api.handle import Handle, Reading
from vertexflow.api.load import edge_source
from vertexflow.engine.pickled import pickled
from vertexflow.engine.tables import updates
from vertexflow.errors import InputError
from vertexflow.io.memory.rows import TableRows
from vertexflow.io.paths import is_path
from vertexflow.io.source import UnfitOption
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
    plain = io.EdgeOptions(directed=graph.facts.directed, bipartite=graph.facts.bipartite)
    given = replace(plain, **options)
    are_pairs = add is not None and isinstance(remove, list) and all(isinstance(row, tuple) for row in remove)
    added = _read(graph, add, given)
    removed = _read(graph, remove, plain if are_pairs else replace(given, weight=None))
    cluster, parent_key = graph.cluster, graph.resident.key  # the recipe must not keep the parent's arrays alive

    def build(key: int) -> Facts:
        batches = list(map(updates.Batch, _deal(added, cluster.size), _deal(removed, cluster.size)))
        return cluster.run(updates.with_edges, key, parent_key, each=batches)[0]

    resident = Resident(cluster, build, graph.resident, is_exact=True)
    return Handle(resident, graph, has_grown=not any(len(rows) for _, rows in removed))


def _read(graph: Handle, edges: object, options: io.EdgeOptions) -> _Kept:
    """Reads all of a batch, so that its file may change or go afterwards."""
    if edges is None:
        return []
    if not graph.facts.type_names:
        edges, objects = _without_object_ends(edges)
        source = _source_as_loaded(edges, options, graph.reading)
        sides = (source.source_side, 1 - source.source_side) if graph.facts.bipartite else (0, 0)
        return [(sides, TableRows(_with_object_ends(table, objects))) for table in source.split(1)[0].edges()]
    if isinstance(edges, list) and not any(map(is_path, edges)):
        raise InputError('edges with types are given by relation, as in {("user", "placed", "order"): [(1, 1)]}')
    typed, kept = io.typed_source(None, edges, options, edge_source), []
    for table in typed.split(1)[0].edges():
        first, second = marked_sides(table)
        kept.append(((typed.types.names[first], typed.types.names[second]), TableRows(table)))
    return kept


def _source_as_loaded(edges: object, options: io.EdgeOptions, reading: Reading) -> io.Source:
    """Returns the source of a batch. If it has the columns that the load took for the ends, they are its ends too."""
    if (options.source, options.target) != (None, None):
        return edge_source(edges, options)
    if isinstance(edges, Iterator):  # which can be read only once, so its first item is tried in its place
        first = list(islice(edges, 1))
        found = _read_by_names(first, options, reading)
        return edge_source(chain(first, edges), found[0] if found else options)
    if found := _read_by_names(edges, options, reading):
        return found[1]
    if reading.is_by_position and options.columns is None and is_path(edges):
        raise InputError(
            "the graph was read with its columns given by position: give source= and target=, or columns=, again"
        )
    return edge_source(edges, options)


def _read_by_names(edges: object, options: io.EdgeOptions, reading: Reading) -> tuple[io.EdgeOptions, io.Source] | None:
    """Returns the options that name the load's columns and the source that they give, if the batch has such columns."""
    names = reading.renamed
    for weight in (options.weight or names.get("weight"), options.weight) if names else ():
        tried = replace(options, source=names["source"], target=names["target"], weight=weight)
        with suppress(UnfitOption):
            return tried, edge_source(edges, tried)
    return None


def _without_object_ends(edges: object) -> tuple[object, list[object]]:
    """Takes ends that no Arrow column can hold, such as tuples, out of a batch. It leaves their indices in a list."""
    if isinstance(edges, pd.DataFrame) and {"source", "target"} <= set(edges.columns):
        ends = edges[["source", "target"]].select_dtypes(object)
        if any(isinstance(end, tuple) for end in ends.to_numpy().flat):
            numbered = edges.assign(source=range(0, 2 * len(edges), 2), target=range(1, 2 * len(edges), 2))
            return numbered, list(edges[["source", "target"]].astype(object).to_numpy().flat)
    if isinstance(edges, list) and all(isinstance(row, tuple) and len(row) > 1 for row in edges):
        objects = [end for row in edges for end in row[:2]]
        if any(isinstance(end, tuple) for end in objects):
            return [(2 * number, 2 * number + 1, *row[2:]) for number, row in enumerate(edges)], objects
    return edges, []


def _with_object_ends(table: pa.Table, objects: Sequence[object]) -> pa.Table:
    """Puts back what `_without_object_ends` has taken out."""
    for position, name in enumerate(["source", "target"] if objects else []):
        table = table.set_column(position, name, pickled([objects[index] for index in table[name].to_pylist()]))
    return table


def _deal(kept: _Kept, count: int) -> list[list[updates.Edges]]:
    dealt = [(types, rows.deal(count)) for types, rows in kept]
    return [[updates.Edges(types, parts[index]) for types, parts in dealt] for index in range(count)]
