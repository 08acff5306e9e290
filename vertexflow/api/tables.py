"""Converts tables on their way between the user and the workers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.engine.arrays import Array
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.hidden_columns import ORDER
from vertexflow.engine.pickled import holds_pickles, whole
from vertexflow.io.categories import is_ordered
from vertexflow.io.conversion import is_a
from vertexflow.model.kinds import Kind, Nullable, with_declared_types

# What pandas makes of text: a `StringDtype` since pandas 3, and objects before.
_TEXT_DTYPE = pd.Series([""]).dtype


def make_readable(data: object) -> object:
    """Returns a Ray Dataset as blocks that the workers can fetch, and anything else as it is."""
    if not is_a(data, "ray.data", "Dataset"):
        return data
    from vertexflow.runtime.ray.data import from_dataset

    return from_dataset(data)


def merge_parts(parts: Sequence[Mapping[str, pa.Array]]) -> pa.Table:
    """Joins the workers' rows into one table, sorted by the hidden column `ORDER`, which is dropped."""
    table = pa.concat_tables(map(pa.table, parts))
    order = table[ORDER].to_numpy()
    table = table.drop_columns(ORDER)
    is_sorted = (order[1:] >= order[:-1]).all()
    return table if is_sorted else table.take(np.argsort(order, kind="stable"))


def to_frame(table: pa.Table, index: Sequence[str] = (), kinds: Mapping[str, Kind] = {}) -> pd.DataFrame:
    """Converts a table to pandas without changing a value. `kinds` has the columns that a program declared."""
    columns = {name: _to_column(whole(table[name]), kinds.get(name)) for name in table.column_names}
    has_series = any(isinstance(column, pd.Series) for column in columns.values())
    if not has_series and len(index) == 1 and isinstance(columns[index[0]], np.ndarray):
        # This is the usual case, and takes a third of the time without `set_index`.
        rows = pd.Index(columns.pop(index[0]), name=index[0], copy=False)
        return pd.DataFrame(columns, index=rows, copy=False)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    return frame.set_index(list(index)) if index else frame


def _to_column(values: pa.Array, kind: Kind | None) -> "pd.Series | pd.api.extensions.ExtensionArray | Array":
    """Converts one column to what a DataFrame can hold, and its user may write to."""
    typ = values.type
    if is_ordered(typ):
        categories = pd.Index(_to_column(values.dictionary, None), tupleize_cols=False)
        return pd.Series(pd.Categorical.from_codes(values.indices.fill_null(-1).to_numpy(), categories, ordered=True))
    if _needs_objects(values, kind):
        objects = np.empty(len(values), object)
        for row, value in enumerate(user_values(values)):
            objects[row] = with_declared_types(kind, value) if kind else value
        return pd.Series(objects, dtype=object)
    if (values.null_count or isinstance(kind, Nullable)) and (pa.types.is_integer(typ) or pa.types.is_boolean(typ)):
        # Arrow's own conversion would give floats, which change large ids. So uint8 becomes pandas' UInt8, and so on.
        name = "boolean" if pa.types.is_boolean(typ) else str(typ).replace("u", "U").replace("int", "Int")
        return pd.Series(pd.api.types.pandas_dtype(name).__from_arrow__(values))
    if (pa.types.is_integer(typ) or pa.types.is_floating(typ)) and not values.null_count:
        return values.to_numpy().copy()
    if typ in (pa.string(), pa.large_string()) and isinstance(_TEXT_DTYPE, pd.StringDtype):
        return _TEXT_DTYPE.__from_arrow__(values)
    return values.to_pandas().copy()


def _needs_objects(values: pa.Array, kind: Kind | None) -> bool:
    """Tells whether a column must become Python objects one value at a time."""
    typ = values.type
    if holds_pickles(typ) or isinstance(typ, pa.JsonType | pa.UuidType):
        return True
    return bool(pa.types.is_nested(typ) and (kind or not _is_vectors(values)))


def _is_vectors(values: pa.Array) -> bool:
    """Tells whether a nested column holds lists of scalars, none missing, which pandas keeps exactly as arrays."""
    if pa.types.is_struct(values.type) or pa.types.is_map(values.type) or pa.types.is_union(values.type):
        return False
    items = values.flatten()
    return not (items.null_count or pa.types.is_nested(items.type) or isinstance(items.type, pa.JsonType))
