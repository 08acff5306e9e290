"""Takes vertex ids as users give them: one alone, several in any collection, or the rows of a table."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.engine.pickled import python_values
from vertexflow.errors import InputError


def is_batch(value: object) -> TypeGuard[Iterable[object]]:
    """Tells whether this is several ids or values. Text, a tuple and a frozenset can each be one."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | tuple | frozenset)


def to_list(value: object) -> list[object]:
    """Returns the items of a batch as Python values, or else a list of just this value."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return python_values(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuU":  # bools, integers or text
        return list(np.atleast_1d(value).tolist())
    return list(value) if is_batch(value) else [value]


def packed_ids(vertices: Iterable[object], index: Sequence[str]) -> "pa.Array | list[object]":
    """Returns ids for the workers. If all are text or 64-bit integers they go in Arrow, and are found at once."""
    ids = _listed_ids(vertices, index)
    types = set(map(type, ids))
    if types == {str}:
        return pa.array(ids, pa.large_string())
    if types in ({int}, {np.int64}, {np.int32}):
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(ids, pa.int64())
    return ids


def _listed_ids(vertices: Iterable[object], index: Sequence[str]) -> list[object]:
    """Returns the ids of a DataFrame's rows, those at which a Series is true, or else the items themselves."""
    if isinstance(vertices, pd.DataFrame):
        frame = vertices
        if "id" in frame.columns:
            frame = frame.set_index([name for name in index if name in frame.columns])
        if frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index):
            raise InputError("a table of vertices needs its ids in a column or an index named id")
        return list(frame.index)
    if isinstance(vertices, pd.Series) and pd.api.types.is_bool_dtype(vertices):
        return list(vertices.index[vertices.fillna(False)])
    return to_list(vertices) if is_batch(vertices) else list(vertices)
