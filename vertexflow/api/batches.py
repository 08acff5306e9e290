"""Reads the batch of an update on the driver, in the way that its graph's input was read."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow import io
from vertexflow.api.handle import Handle, Reading
from vertexflow.api.load import edge_source
from vertexflow.engine.pickled import pickled
from vertexflow.errors import InputError
from vertexflow.io.conversion import is_array
from vertexflow.io.memory.rows import TableRows
from vertexflow.io.paths import is_path
from vertexflow.io.source import UnfitOption
from vertexflow.io.typed import marked_sides

BatchTables = list[tuple[tuple[int | str, int | str], TableRows]]
"""Lists a batch's tables, each with the types of its sources and of its targets."""


def are_rows(edges: object) -> TypeGuard[Collection[tuple[object, ...]]]:
    """Tells whether some edges are plain tuples, without names for their columns."""
    return isinstance(edges, list | set | frozenset) and all(isinstance(row, tuple) and len(row) > 1 for row in edges)


def read_batch(graph: Handle, edges: object, options: io.EdgeOptions) -> BatchTables:
    """Reads all of a batch, so that its file may change or go afterwards."""
    if edges is None or (isinstance(edges, list | dict | set) and not edges):
        return []
    if not graph.facts.type_names:
        objects: list[object] = []
        if not graph.facts.bipartite:
            edges, objects = _without_object_ends(edges)
        source = _source_as_loaded(edges, options, graph.reading)
        sides = (source.source_side, 1 - source.source_side) if graph.facts.bipartite else (0, 0)
        return [(sides, TableRows(_with_object_ends(table, objects))) for table in source.split(1)[0].edges()]
    if isinstance(edges, list) and not any(map(is_path, edges)):
        raise InputError('edges with types are given by relation, as in {("user", "placed", "order"): [(1, 1)]}')
    typed, tables = io.typed_source(None, edges, options, edge_source), []
    for table in typed.split(1)[0].edges():
        first, second = marked_sides(table)
        tables.append(((typed.types.names[first], typed.types.names[second]), TableRows(table)))
    return tables


def _source_as_loaded(edges: object, options: io.EdgeOptions, reading: Reading) -> io.Source:
    """Returns the source of a batch. If it has the columns that the load took for the ends, they are its ends too."""
    if (options.source, options.target) != (None, None):
        return edge_source(edges, options)
    if isinstance(edges, Iterator):  # which can be read only once, so its first item is tried in its place
        first, edges = _peek(edges)
        found = _read_by_names(first, options, reading)
        return edge_source(edges, found[0] if found else options)
    if found := _read_by_names(edges, options, reading):
        return found[1]
    if reading.is_by_position and options.columns is None and is_path(edges):
        raise InputError(
            "the graph was read with its columns given by position: give source= and target=, or columns=, again"
        )
    return edge_source(edges, options)


def _peek(items: Iterator[object]) -> tuple[list[object], Iterator[object]]:
    """Returns a list of the first item, if there is one, and an iterator over all the items."""
    first = list(islice(items, 1))
    return first, chain(first, items)


def _read_by_names(edges: object, options: io.EdgeOptions, reading: Reading) -> tuple[io.EdgeOptions, io.Source] | None:
    """Returns the options that name the load's columns and the source that they give, if the batch has such columns."""
    names = reading.renamed
    if not names:
        return None
    for weight in (options.weight or names.get("weight"), options.weight):  # the batch may lack the load's weight
        tried = replace(options, source=names["source"], target=names["target"], weight=weight)
        with suppress(UnfitOption):
            return tried, edge_source(edges, tried)
    return None


def _without_object_ends(edges: object) -> tuple[object, list[object]]:
    """Takes ends that no Arrow column can hold, such as tuples, out of a batch.

    Returns the batch and a list of those ends. In their place, the batch has their indices in that list.
    """
    if isinstance(edges, Iterator):
        first, edges = _peek(edges)
        if not are_rows(first) or any(is_array(end) and not isinstance(end, tuple) for row in first for end in row):
            return edges, []  # a stream of batches
        edges = list(edges)
    if isinstance(edges, pd.DataFrame) and {"source", "target"} <= set(edges.columns):
        ends = edges[["source", "target"]]
        if (ends.dtypes == np.dtype(object)).any() and _need_pickling(objects := list(ends.to_numpy(object).flat)):
            return edges.assign(source=range(0, len(objects), 2), target=range(1, len(objects), 2)), objects
    if are_rows(edges) and _need_pickling(objects := [end for row in edges for end in row[:2]]):
        return [(2 * number, 2 * number + 1, *row[2:]) for number, row in enumerate(edges)], objects
    return edges, []


def _need_pickling(ids: Sequence[object]) -> bool:
    """Tells whether any of the ids is a container, or whether they mix integers and text."""
    classes = set(map(type, ids))
    return any(issubclass(cls, tuple | frozenset) for cls in classes) or {int, str} <= classes


def _with_object_ends(table: pa.Table, objects: Sequence[object]) -> pa.Table:
    """Puts back what `_without_object_ends` has taken out."""
    if not objects:
        return table
    for position, name in enumerate(["source", "target"]):
        table = table.set_column(position, name, pickled([objects[index] for index in table[name].to_pylist()]))
    return table
