"""Carries Python objects in Arrow columns, as pickles, and reads any column back as Python's values."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from vertexflow.engine import classes


class Pickled(pa.ExtensionType):  # type: ignore[misc]
    """This is the Arrow type of a column of pickles.

    It is never registered with Arrow, so no file can bring in a column of this type to be unpickled.
    """

    def __init__(self) -> None:
        super().__init__(pa.large_binary(), "vertexflow.pickled")

    def __hash__(self) -> int:
        return hash(self.extension_name)

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> "Pickled":
        return cls()


def wrap(pickles: Iterable[bytes | None]) -> pa.Array:
    """Returns a column of objects that are already pickled."""
    return pa.ExtensionArray.from_storage(Pickled(), pa.array(pickles, pa.large_binary()))


def pickled(values: Iterable[object]) -> pa.Array:
    """Returns a column of these objects. None is pickled like any other."""
    return wrap(classes.dumps_each(values))


def object_column(values: Iterable[object]) -> pa.Array:
    """Pickles an input's values, among which None is a missing one."""
    return wrap([None if value is None else classes.dumps(value) for value in values])


def classes_in(column: pa.Array) -> set[type]:
    """Returns the user's classes that a process needs in order to unpickle a column of objects."""
    return classes.named_in(column.storage.buffers()[2].to_pybytes())


def python_values(array: pa.Array) -> list[Any]:
    """Returns a column's values as `to_pylist` does, but with objects unpickled and structs as tuples."""
    array = whole(array)
    if isinstance(array.type, Pickled):
        return [None if data is None else classes.loads(data) for data in array.storage.to_pylist()]
    if pa.types.is_struct(array.type):
        rows = zip(*map(python_values, array.flatten()), strict=True)
        return [row if valid else None for row, valid in zip(rows, array.is_valid().to_pylist(), strict=True)]
    if pa.types.is_large_list(array.type):
        items, bounds = python_values(array.values), array.offsets.to_pylist()
        valid = array.is_valid().to_pylist()
        return [items[a:b] if ok else None for a, b, ok in zip(bounds, bounds[1:], valid, strict=False)]
    return list(array.to_pylist())


def holds_pickles(typ: pa.DataType) -> bool:
    """Tells whether a type is `Pickled`, or has that nested in it."""
    return isinstance(typ, Pickled) or any(holds_pickles(typ.field(i).type) for i in range(typ.num_fields))


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns a column as one array. It copies only if there are several chunks."""
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array
