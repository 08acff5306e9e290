"""Edges that the user holds in memory."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.advice import call, with_advice
from vertexflow.io.blocks import ORIGIN, BlockRows, Blocks
from vertexflow.io.categories import stacked
from vertexflow.io.columns import Roles, default_names, edge_names, edge_roles
from vertexflow.io.frames import is_a, is_array, is_frame, to_table
from vertexflow.io.matrices import frame_matrix_source
from vertexflow.io.memory import TableRows, copy
from vertexflow.io.samples import Sample, table_rows
from vertexflow.io.source import EdgeOptions, RowSet, RowSource, Source
from vertexflow.io.vertices import numbered_vertices, vertex_rows

T = TypeVar("T")


class _Layout(NamedTuple):
    """The columns of a stream's first batch, which settle the roles for the rest."""

    names: Sequence[str]  # as they came, or none
    titles: Sequence[str]  # after `columns=`
    roles: Roles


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
        if matrix := frame_matrix_source(data, options):
            return matrix
        owner = data = data.copy(deep=False)
        if all(data.index.names) and not set(data.index.names) & set(data.columns):
            wanted = {options.source, options.target, "source", "target"}
            if data.index.nlevels == 2 or data.index.name in wanted:
                data = data.reset_index()
    rows: RowSet
    if isinstance(data, Blocks) and data.names:
        names = default_names(len(data.names), options.columns, ORIGIN, data.names)
        sample = Sample(names, lambda: table_rows(fetch().select(data.names) for fetch in data.fetchers))
        rows = BlockRows(data, _advised(lambda tried: edge_roles(names, tried, ORIGIN, sample), options))
    elif isinstance(data, Iterator | list | Blocks):
        rows = TableRows(_batches([] if isinstance(data, Blocks) else data, options))
    else:
        _check_orientation(data, options)
        rows = TableRows(_edges(data, options, "The table")[0], owner)
    return RowSource(
        name="the table",
        directed=options.directed is not False,
        bipartite=bipartite,
        edge_rows=rows,
        vertex_rows=vertices if options.vertices is None else vertex_rows(options.vertices, bipartite, given=options),
    )


def _advised(attempt: Callable[[EdgeOptions], T], options: EdgeOptions) -> T:
    return with_advice(attempt, options, "from_edges", "edges")


def _check_orientation(data: Any, options: EdgeOptions) -> None:
    """Refuses two rows of three integers, which may as well be a row of sources above a row of targets."""
    is_ambiguous = isinstance(data, np.ndarray) and data.shape == (2, 3) and data.dtype.kind in "iu"
    if is_ambiguous and (options.columns, options.source, options.target, options.weight) == (None,) * 4:
        raise InputError(
            "An array of shape (2, 3) can be two edges with weights, or three sources above three targets.\n"
            f"If each row is an edge:\n    {call('from_edges', 'edges', replace(options, weight=2))}\n"
            f"If each column is an edge:\n    {call('from_edges', 'edges.T', options)}"
        )


def _edges(
    data: Any, options: EdgeOptions, origin: str, earlier: _Layout | None = None, is_whole: bool = True
) -> tuple[pa.Table, _Layout | None]:
    """Returns the loader's table, and its layout if its columns have names. An `earlier` batch's layout holds."""
    order = earlier.names if earlier else ()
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
    given_names = table.column_names if named else []
    if not table.num_columns:
        names = options.columns or [n for n in (options.source, options.target, options.weight) if isinstance(n, str)]
        names = names if len(names) > 1 else ["source", "target", *names]
        table, named = pa.table({name: pa.array([], pa.int64()) for name in names}), True
    if not named:
        table = table.rename_columns(edge_names(table.num_columns, options, origin))
    elif options.columns is not None:
        table = table.rename_columns(default_names(table.num_columns, options.columns, origin, ()))
    has_names = named or options.columns is not None
    sample = Sample(table.column_names, lambda: table_rows([table], is_whole)) if has_names else None

    def attempt(tried: EdgeOptions) -> tuple[pa.Table, _Layout | None]:
        is_settled = has_names and earlier is not None and earlier.titles == table.column_names
        roles = earlier.roles if earlier and is_settled else edge_roles(table.column_names, tried, origin, sample)
        layout = _Layout(given_names, table.column_names, roles) if has_names else None
        return roles.apply(table, lambda row: f"{origin}, row {row}"), layout

    return _advised(attempt, options)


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
        rows = data if isinstance(data, list) else [first, *items] if first is not None else []
        return _edges(rows, options, "The table")[0]
    tables: list[pa.Table] = []
    layout = None
    for number, batch in enumerate(chain([first], items)):
        table, found = _edges(batch, options, f"Batch {number}", layout, is_whole=False)
        tables.append(copy(table))  # because a producer may fill the same buffer again
        layout = layout or (found if len(table) else None)
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(names := {frozenset(table.column_names) for table in tables}) > 1:
        raise InputError(f"The batches differ in their columns: {sorted(map(sorted, names))}")
    try:
        return stacked(tables)
    except pa.ArrowException as error:
        raise InputError(f"The batches differ in their types: {error}") from None
