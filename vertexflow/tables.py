"""Tables on their way between the user and the workers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.pickled import holds_pickles, whole
from vertexflow.engine.results import ORDER
from vertexflow.io.categories import is_ordered
from vertexflow.io.frames import is_a
from vertexflow.model.kinds import Kind, Nullable, from_python

_TEXT = dtype if isinstance(dtype := pd.Series([""]).dtype, pd.StringDtype) else None  # objects before pandas 3


def readable(data: Any) -> Any:
    """A Ray Dataset as blocks that the workers can fetch, and anything else as it is."""
    if not is_a(data, "ray.data", "Dataset"):
        return data
    from vertexflow.runtime.ray.data import from_dataset

    return from_dataset(data)


def merged(parts: Sequence[Mapping[str, pa.Array]]) -> pa.Table:
    table = pa.concat_tables(map(pa.table, parts))
    order = table[ORDER].to_numpy()
    table = table.drop_columns(ORDER)
    return table if (order[1:] >= order[:-1]).all() else table.take(np.argsort(order, kind="stable"))


def to_frame(table: pa.Table, index: Sequence[str] = (), kinds: Mapping[str, Kind] = {}) -> pd.DataFrame:
    columns = {name: _series(whole(table[name]), kinds.get(name)) for name in table.column_names}
    plain = not any(isinstance(column, pd.Series) for column in columns.values())
    if plain and len(index) == 1 and isinstance(columns[index[0]], np.ndarray):  # as is usual, at a third of the cost
        rows = pd.Index(columns.pop(index[0]), name=index[0], copy=False)
        return pd.DataFrame(columns, index=rows, copy=False)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    return frame.set_index(list(index)) if index else frame


def _is_vectors(values: pa.Array) -> bool:
    """Tells whether a nested column holds lists of scalars, none missing, which pandas keeps exactly as arrays."""
    if pa.types.is_struct(values.type) or pa.types.is_map(values.type) or pa.types.is_union(values.type):
        return False
    items = values.flatten()
    return not (items.null_count or pa.types.is_nested(items.type) or isinstance(items.type, pa.JsonType))


def _series(values: pa.Array, kind: Kind | None) -> Any:
    typ = values.type
    if is_ordered(typ):
        categories = pd.Index(_series(values.dictionary, None), tupleize_cols=False)
        return pd.Series(pd.Categorical.from_codes(values.indices.fill_null(-1).to_numpy(), categories, ordered=True))
    if (
        holds_pickles(typ)
        or isinstance(typ, pa.JsonType | pa.UuidType)
        or (pa.types.is_nested(typ) and (kind or not _is_vectors(values)))
    ):
        objects = np.empty(len(values), object)
        for position, value in enumerate(user_values(values)):
            objects[position] = from_python(kind, value) if kind else value
        return pd.Series(objects, dtype=object)
    if (values.null_count or isinstance(kind, Nullable)) and (pa.types.is_integer(typ) or pa.types.is_boolean(typ)):
        # Not as floats, which would change large ids.
        name = "boolean" if pa.types.is_boolean(typ) else str(typ).replace("u", "U").replace("int", "Int")
        return pd.Series(pd.api.types.pandas_dtype(name).__from_arrow__(values))
    if (pa.types.is_integer(typ) or pa.types.is_floating(typ)) and not values.null_count:
        return values.to_numpy().copy()
    if typ in (pa.string(), pa.large_string()) and _TEXT is not None:
        return _TEXT.__from_arrow__(values)
    return values.to_pandas().copy()
