"""Converts edges that the user holds as a table, arrays, rows or a stream of batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.categories import stacked
from vertexflow.io.columns import empty_table
from vertexflow.io.conversion import is_array, is_dataframe, to_table
from vertexflow.io.memory.datasets import DATASET_ORIGIN, DatasetBlocks, DatasetRows
from vertexflow.io.memory.rows import TableRows, copy_table
from vertexflow.io.roles.advice import spell_call, with_advice
from vertexflow.io.roles.choice import default_names, edge_names, edge_roles
from vertexflow.io.roles.mapping import Roles
from vertexflow.io.roles.samples import Sample, sample_tables
from vertexflow.io.source import EdgeOptions, RowSet, RowSource

T = TypeVar("T")


class _Layout(NamedTuple):
    """The columns of a stream's first batch, which settle the roles for the rest."""

    names: Sequence[str]  # as they came, or none
    renamed: Sequence[str]  # after `columns=`
    roles: Roles


def edges_source(data: object, options: EdgeOptions) -> RowSource:
    """Reads a table, an array, a tuple or dict of arrays, rows, a stream of batches or a Ray Dataset.

    `vertices=` is left to the caller.
    """
    rows, roles = _edge_rows(data, options)
    return RowSource(
        name="the table",
        directed=options.directed is not False,
        bipartite=bool(options.bipartite),
        renamed=roles.renamed if roles else {},
        edge_rows=rows,
    )


def _edge_rows(data: object, options: EdgeOptions) -> tuple[RowSet, Roles | None]:
    """Converts the edges on the driver, unless they lie in a Ray Dataset. Columns that have names also get roles."""
    if isinstance(data, DatasetBlocks) and data.names:
        rows = _dataset_rows(data, options)
        return rows, rows.roles
    owner = None
    if isinstance(data, DatasetBlocks | Iterator | list):
        table, layout = _batches([] if isinstance(data, DatasetBlocks) else data, options)
    else:
        if isinstance(data, pd.DataFrame):
            owner = data.copy(deep=False)
            data = owner.reset_index() if _has_ends_in_index(owner, options) else owner
        _check_orientation(data, options)
        table, layout = _edges(data, options, "The table")
    return TableRows(table, owner), layout.roles if layout else None


def _dataset_rows(data: DatasetBlocks, options: EdgeOptions) -> DatasetRows:
    """Chooses the roles of a Ray Dataset's columns. Its blocks are fetched only if the names don't suffice."""
    names = default_names(len(data.names), options.columns, DATASET_ORIGIN, data.names)
    sample = Sample(names, lambda: sample_tables(fetch().select(data.names) for fetch in data.fetchers))
    return DatasetRows(data, _advised(lambda tried: edge_roles(names, tried, DATASET_ORIGIN, sample), options))


def _has_ends_in_index(dataframe: pd.DataFrame, options: EdgeOptions) -> bool:
    """Tells whether the index has two named levels, as `groupby` leaves, or one that is named as an end."""
    index = dataframe.index
    if not all(index.names) or set(index.names) & set(dataframe.columns):
        return False
    return index.nlevels == 2 or index.name in {options.source, options.target, "source", "target"}


def _advised(attempt: Callable[[EdgeOptions], T], options: EdgeOptions) -> T:
    """Returns `attempt(options)`, and turns a `Doubt` into an error that offers calls of `vf.from_edges`."""
    return with_advice(attempt, options, "from_edges", "edges")


def _check_orientation(data: object, options: EdgeOptions) -> None:
    """Refuses two rows of three integers, which may as well be a row of sources above a row of targets."""
    is_ambiguous = isinstance(data, np.ndarray) and data.shape == (2, 3) and data.dtype.kind in "iu"
    if is_ambiguous and (options.columns, options.source, options.target, options.weight) == (None,) * 4:
        raise InputError(
            "An array of shape (2, 3) can be two edges with weights, or three sources above three targets.\n"
            f"If each row is an edge:\n    {spell_call('from_edges', 'edges', replace(options, weight=2))}\n"
            f"If each column is an edge:\n    {spell_call('from_edges', 'edges.T', options)}"
        )


def _edges(
    data: object, options: EdgeOptions, origin: str, earlier: _Layout | None = None, is_whole: bool = True
) -> tuple[pa.Table, _Layout | None]:
    """Returns the loader's table, and its layout if its columns have names. It keeps to an `earlier` layout."""
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] > 3 and options.columns is None:
        raise InputError(
            f"An array of edges has the shape (m, 2) or (m, 3), not {data.shape}. "
            "Transpose it, or name its columns with columns="
        )
    table, named = to_table(data)
    if named and earlier and earlier.names:
        table = _in_order(table, earlier.names, options, origin)
    given_names = table.column_names if named else []
    if not table.num_columns:
        table, named = _no_edges(options), True
    if not named:
        table = table.rename_columns(edge_names(table.num_columns, options, origin))
    elif options.columns is not None:
        table = table.rename_columns(default_names(table.num_columns, options.columns, origin, ()))
    has_names = named or options.columns is not None
    sample = Sample(table.column_names, lambda: sample_tables([table], is_whole)) if has_names else None

    def attempt(tried: EdgeOptions) -> tuple[pa.Table, _Layout | None]:
        if has_names and earlier is not None and earlier.renamed == table.column_names:
            roles = earlier.roles
        else:
            roles = edge_roles(table.column_names, tried, origin, sample)
        layout = _Layout(given_names, table.column_names, roles) if has_names else None
        return roles.apply(table, lambda row: f"{origin}, row {row}"), layout

    return _advised(attempt, options)


def _in_order(table: pa.Table, order: Sequence[str], options: EdgeOptions, origin: str) -> pa.Table:
    """Puts a batch's columns in the order of an earlier one's. Other names are refused, unless `columns=` is given."""
    if list(order) == table.column_names:
        return table
    if sorted(order) == sorted(table.column_names):
        return table.select(order)
    if len(table) and options.columns is None:
        raise InputError(
            f"The batches differ in their columns: {origin.lower()} has {table.column_names}, and an earlier one "
            f"{list(order)}. Give them the same names, or stack them by position with columns="
        )
    return table


def _no_edges(options: EdgeOptions) -> pa.Table:
    """Returns a table without rows that has the columns which the options ask for."""
    names = options.columns or [n for n in (options.source, options.target, options.weight) if isinstance(n, str)]
    if len(names) < 2:
        names = ["source", "target", *names]
    return empty_table(names)


def _is_batch(item: object) -> bool:
    """Tells whether an item of a list or a stream holds many edges, and not just one."""
    if is_dataframe(item) or getattr(item, "ndim", 0) == 2:
        return True
    if isinstance(item, Mapping):
        return all(map(is_array, item.values()))
    if isinstance(item, list):
        return all(isinstance(row, tuple | list | Mapping) for row in item)
    return isinstance(item, tuple) and all(map(is_array, item))


def _batches(data: Iterator[object] | list[object], options: EdgeOptions) -> tuple[pa.Table, _Layout | None]:
    """Stacks a list or a stream of batches, or of single edges.

    A stream is kept whole, since it could not be read again after a worker is lost.
    """
    items = iter(data)
    first = next(items, None)
    if first is None or not _is_batch(first):
        if not isinstance(data, list):
            data = [] if first is None else [first, *items]
        return _edges(data, options, "The table")
    tables: list[pa.Table] = []
    layout = None
    for number, batch in enumerate(chain([first], items)):
        table, found = _edges(batch, options, f"Batch {number}", layout, is_whole=False)
        tables.append(copy_table(table))  # because a producer may fill the same buffer again
        if layout is None and len(table):
            layout = found
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(names := {frozenset(table.column_names) for table in tables}) > 1:
        raise InputError(f"The batches differ in their columns: {sorted(map(sorted, names))}")
    try:
        return stacked(tables), layout
    except pa.ArrowException as error:
        raise InputError(f"The batches differ in their types: {error}") from None
