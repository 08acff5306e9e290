"""Edges that the user holds in memory."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.blocks import ORIGIN, BlockRows, Blocks
from vertexflow.io.categories import stacked
from vertexflow.io.columns import default_names, edge_names, edge_roles
from vertexflow.io.frames import is_a, is_array, is_frame, to_table
from vertexflow.io.memory import TableRows, copy
from vertexflow.io.source import EdgeOptions, RowSet, RowSource, Source
from vertexflow.io.vertices import numbered_vertices, vertex_rows


def table_source(data: Any, options: EdgeOptions) -> Source:
    """A frame, an array, a tuple or dict of arrays, rows, a sparse matrix, or an iterator of batches."""
    bipartite, vertices, owner = bool(options.bipartite), None, None
    if is_a(data, "networkx", "Graph"):
        raise InputError("For a NetworkX graph use from_networkx")
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        if data.ndim != 2 or (data.shape[0] != data.shape[1] and options.bipartite is False):
            raise InputError(f"A matrix of shape {data.shape} is not square. Pass bipartite=True")
        bipartite = bipartite or data.shape[0] != data.shape[1]
        vertices = numbered_vertices(data.shape if bipartite else data.shape[:1], 0, "The matrix")
        entries = data.tocoo(copy=True)
        entries.sum_duplicates()
        data = (entries.row, entries.col) + (() if entries.dtype == bool else (entries.data,))
    elif is_a(data, "pandas", "DataFrame"):
        owner = data = data.copy(deep=False)
        if all(data.index.names) and not set(data.index.names) & set(data.columns):
            wanted = {options.source, options.target, "source", "target"}
            if data.index.nlevels == 2 or data.index.name in wanted:
                data = data.reset_index()
    rows: RowSet
    if isinstance(data, Blocks) and data.names:
        names = default_names(len(data.names), options.columns, ORIGIN, data.names)
        rows = BlockRows(data, edge_roles(names, options, ORIGIN))
    elif isinstance(data, Iterator | list | Blocks):
        rows = TableRows(_batches([] if isinstance(data, Blocks) else data, options))
    else:
        rows = TableRows(_edges(data, options, "The table"), owner)
    return RowSource(
        name="the table",
        directed=options.directed is not False,
        bipartite=bipartite,
        edge_rows=rows,
        vertex_rows=vertices if options.vertices is None else vertex_rows(options.vertices, bipartite),
    )


def _edges(data: Any, options: EdgeOptions, origin: str, order: Sequence[str] = ()) -> pa.Table:
    """Returns the loader's table. `order` has the names in an earlier batch, which settle the columns' roles."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] > 3 and options.columns is None:
        raise InputError(
            f"An array of edges has the shape (m, 2) or (m, 3), not {data.shape}. "
            "Transpose it, or name its columns with columns="
        )
    table, named = to_table(data)
    if named and order and list(order) != table.column_names:
        if sorted(order) == sorted(table.column_names):
            table = table.select(order)
        elif len(table) and options.columns is None:
            raise InputError(
                f"The batches differ in their columns: {origin.lower()} has {table.column_names}, and an earlier one "
                f"{list(order)}. Give them the same names, or stack them by position with columns="
            )
    if not table.num_columns:
        names = options.columns or [n for n in (options.source, options.target, options.weight) if isinstance(n, str)]
        names = names if len(names) > 1 else ["source", "target", *names]
        table, named = pa.table({name: pa.array([], pa.int64()) for name in names}), True
    if not named:
        table = table.rename_columns(edge_names(table.num_columns, options, origin))
    elif options.columns is not None:
        table = table.rename_columns(default_names(table.num_columns, options.columns, origin, ()))
    return edge_roles(table.column_names, options, origin).apply(table, lambda row: f"{origin}, row {row}")


def _is_batch(item: Any) -> bool:
    if is_frame(item) or getattr(item, "ndim", 0) == 2:
        return True
    if isinstance(item, Mapping):
        return all(map(is_array, item.values()))
    if isinstance(item, list):
        return all(isinstance(row, tuple | list | Mapping) for row in item)
    return isinstance(item, tuple) and all(map(is_array, item))


def _batches(data: Iterator[Any] | list[Any], options: EdgeOptions) -> pa.Table:
    """A stream is kept whole, since it could not be read again after a worker is lost."""
    items = iter(data)
    first = next(items, None)
    if first is None or not _is_batch(first):
        return _edges(
            data if isinstance(data, list) else [first, *items] if first is not None else [], options, "The table"
        )
    tables: list[pa.Table] = []
    order: list[str] = []
    for number, batch in enumerate(chain([first], items)):
        # Each is copied, because a producer may fill the same buffer again.
        tables.append(copy(_edges(batch, options, f"Batch {number}", order)))
        if not order and len(tables[-1]):
            table, named = to_table(batch)
            order = table.column_names if named else []
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(names := {frozenset(table.column_names) for table in tables}) > 1:
        raise InputError(f"The batches differ in their columns: {sorted(map(sorted, names))}")
    try:
        return stacked(tables)
    except pa.ArrowException as error:
        raise InputError(f"The batches differ in their types: {error}") from None
