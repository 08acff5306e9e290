"""Converts DataFrames, arrays and Python rows to Arrow tables."""

import datetime as dt
import math
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NoReturn, TypeGuard
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.notation import Members
from vertexflow.io.values import JSON, TEXT, Shape, encode, simplified


def is_a(value: object, module: str, name: str) -> TypeGuard[Any]:
    """Does `isinstance` for the class `module.name`, without importing a library just to ask."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_dataframe(value: object) -> bool:
    """Tells whether a value is a table with named columns, of Arrow, pandas, Polars or the like."""
    return isinstance(value, pa.Table | pa.RecordBatch) or hasattr(value, "columns")


def is_array(value: object) -> bool:
    """Tells whether a value can be a column. A tuple is not counted, since it is more often a row."""
    return isinstance(value, list | range | pa.Array | pa.ChunkedArray) or bool(getattr(value, "shape", ()))


def to_array(values: object, name: str) -> pa.Array | pa.ChunkedArray:
    """Converts a column, and raises `InputError` unless one Arrow type holds all its values."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "polars", "Series"):
        return values.to_arrow()
    try:
        if isinstance(values, Iterable) and _misleads_arrow(values):
            return _from_objects(values)
        try:
            return pa.array(values, from_pandas=True)
        except OverflowError:
            return pa.array(values, pa.uint64(), from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"The column {name!r} must hold values of one type, such as strings or 64-bit integers: {error}"
        ) from None


def _misleads_arrow(values: Iterable[object]) -> bool:
    """Tells whether a column holds Python objects that Arrow's own inference would change, by its first value."""
    if not isinstance(values, list | tuple) and getattr(values, "dtype", None) != np.dtype(object):
        return False
    first = next((value for value in values if not _is_missing(value)), None)
    if isinstance(first, list | tuple):
        first = next((item for row in values if isinstance(row, list | tuple) for item in row), None)
    return isinstance(first, Mapping | Set | UUID | dt.date | dt.time | dt.timedelta)


def _is_missing(value: object) -> bool:
    """Tells whether a value is None, NaN, or one of pandas' missing values."""
    return value is None or (isinstance(value, float) and math.isnan(value)) or value is pd.NA or value is pd.NaT


def _from_objects(values: Iterable[object]) -> pa.Array:
    """Converts times and containers. Dicts become a struct if all have the same names for keys, and else a map."""

    def refuse(value: object) -> NoReturn:
        raise TypeError(f"Arrow has no type for {value!r:.80}")

    rows: list[object] = [None if _is_missing(value) else value for value in values]
    keys = {frozenset(row if isinstance(row, Mapping) else ()) for row in rows if row is not None}
    if len(keys) == 1 and {type(key) for key in next(iter(keys))} == {str}:
        names = next(list(row) for row in rows if isinstance(row, Mapping))
        rows = [Members({name: row[name] for name in names}) if isinstance(row, Mapping) else None for row in rows]
    rows = [simplified(row, refuse) for row in rows]
    typ = Shape(rows).column_type()
    if typ in (TEXT, JSON):
        raise TypeError("its values differ in type, in having a time zone, or too widely in size")
    return encode(rows, typ)


def to_table(data: object) -> tuple[pa.Table, bool]:
    """Converts the user's data to a table, and tells whether its columns came with names."""
    if is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if isinstance(data, pd.DataFrame):
        named = list(data.columns) != list(range(data.shape[1]))
        return _columns([column for _, column in data.items()], list(data.columns)), named
    if isinstance(data, pa.Table | pa.RecordBatch) or hasattr(data, "__arrow_c_stream__"):
        try:
            return pa.table(data), True
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"Can't read a {type(data).__name__} as a table: {error}") from None
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return _columns([data[name] for name in data.dtype.names], data.dtype.names), True
        if data.ndim != 2:
            raise InputError(f"An array must have a row for each edge, but its shape is {data.shape}")
        return _columns(list((data if np.ma.isMaskedArray(data) else np.asarray(data)).T), range(data.shape[1])), False
    if isinstance(data, Mapping) and all(is_array(v) or isinstance(v, tuple) for v in data.values()):
        return _columns(list(data.values()), list(data)), True
    if isinstance(data, tuple) and data and all(map(is_array, data)):
        return _columns(data, range(len(data))), False
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise InputError(f"Expected a table, an array or a list of rows, not {data!r:.80}. For a file use read")
    return _rows(list(data))


def _columns(columns: Sequence[object], names: Iterable[object]) -> pa.Table:
    """Builds a table from columns of any kind that `to_array` takes."""
    labels = [str(name) for name in names]
    arrays = [to_array(column, name) for column, name in zip(columns, labels, strict=True)]
    if len(lengths := {len(array) for array in arrays}) > 1:
        raise InputError(f"The columns {labels} differ in length: {sorted(lengths)}")
    return pa.table(arrays, labels)


def _rows(rows: list[Any]) -> tuple[pa.Table, bool]:
    """Builds a table from dicts or tuples, and tells whether they named its columns."""
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return _columns([[row.get(name) for row in rows] for name in names], names), bool(rows)
    for i, row in enumerate(rows):
        if not isinstance(row, tuple | list | np.ndarray) or len(row) != len(rows[0]):
            raise InputError(f"Rows must be tuples of one length, but row {i} is {row!r:.80}")
    columns = [list(column) for column in zip(*rows, strict=True)]
    if len(columns) == 3 and all(isinstance(value, Mapping) for value in columns[2]):  # G.edges(data=True)
        extra, _ = _rows(columns[2])
        return _columns([*columns[:2], *extra.columns], ["source", "target", *extra.column_names]), True
    fields = getattr(rows[0], "_fields", None)
    return _columns(columns, fields or range(len(columns))), fields is not None
