"""A column for each kind of value, and its Arrow form."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine import classes
from vertexflow.engine.columns.column import Codec, Column, Selection, indices
from vertexflow.engine.columns.objects import as_declared, user_values
from vertexflow.engine.columns.vectors import Vectors
from vertexflow.engine.pickled import Pickled, holds_pickles, pickled, python_values, whole, wrap
from vertexflow.io.categories import decoded
from vertexflow.model.identity import HIGHEST, LOWEST, Id
from vertexflow.model.kinds import Anything, Ident, Kind, Nullable, Record, Scalar, Text, Vector


def make_column(kind: Kind, size: int, codec: Codec, label: str, writable: bool = False) -> Column:
    """`writable` is for state. Other columns hold values, which no reader can change for the others."""
    if isinstance(kind, Vector):
        return Vectors(
            kind, size, codec, label, writable, lambda n: make_column(kind.item, n, codec, f"an item of {label}")
        )
    classes = {Scalar: Numbers, Ident: Idents, Text: Texts, Nullable: Nullables, Record: Records}
    return classes.get(type(kind), Objects)(kind, size, codec, label, writable)


def single_value(kind: Kind, codec: Codec, label: str, writable: bool = False) -> Column:
    """A column of one row that changes only between loops, so that they can lift out what they compute from it."""
    column = make_column(kind, 1, codec, label, writable)
    if isinstance(column, Numbers):
        column.single = True
    return column


def column_of(kind: Kind, values: pa.Array, codec: Codec, label: str) -> Column:
    column = make_column(kind, len(values), codec, label)
    column.put(slice(0, len(values)), whole(values))
    return column


def _are_many_slots(rows: Selection) -> TypeGuard[NDArray[Any]]:
    """NumPy would first widen them to 64 bits."""
    return isinstance(rows, np.ndarray) and len(rows) > 50_000 and rows.dtype == np.int32


@Kernel
@engine_code
def _gather(data: NDArray[Any], slots: NDArray[Any], taken: NDArray[Any]) -> None:
    for index in range(len(slots)):
        taken[index] = data[np.uint32(slots[index])]


@Kernel
@engine_code
def _scatter(data: NDArray[Any], slots: NDArray[Any], values: NDArray[Any]) -> None:
    for index in range(len(slots)):
        data[np.uint32(slots[index])] = values[index]


class Numbers(Column):
    data: NDArray[Any]
    single: bool
    _view: Any
    _family: str
    _range: range | None

    def __init__(self, kind: Any, size: int, codec: Codec, label: str, writable: bool) -> None:
        dtype = getattr(kind, "dtype", "int64")
        blank: Any = codec.pool.empty if writable else codec.pool.zeros  # state is filled before it is read
        data = (blank if size == codec.ids.count else np.zeros)(size, dtype)
        super().__init__(kind, codec, label, writable, data=data, single=False)
        vars(self).update(_view=_view_of(data), _family=data.dtype.kind, _range=_range_of(data.dtype))

    def __getitem__(self, row: int) -> Any:
        return self._view[row]

    def __setitem__(self, row: int, value: Any) -> None:
        self._view[row] = value

    def check(self, value: Any) -> Any:
        if self._family == "f":
            if type(value) is float or isinstance(value, numbers.Real | np.bool):
                return float(value) if self.data.itemsize == 8 else float(np.float32(value))
        elif self._range is None:
            if isinstance(value, bool | np.bool):
                return bool(value)
        elif type(value) is int or isinstance(value, numbers.Integral | np.bool):
            if int(value) not in self._range:
                raise OverflowError(f"too large for {self.label}")
            return np.uint64(value) if self._range.stop == 2**64 else int(value)
        raise self._refuse(value)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        if _are_many_slots(rows):
            _gather(self.data, rows, taken := np.empty(len(rows), self.data.dtype))
            return pa.array(taken)
        return pa.array(self.data[rows].copy() if isinstance(rows, slice) else self.data.take(rows))

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if outside and len(values) > values.null_count:
            values = decoded(values)
            whole_number = pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)
            if not (whole_number or pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)):
                raise TypeError(f"{self.label} takes {self.kind}, not {values.type}")
            values = values.cast(pa.from_numpy_dtype(self.data.dtype), safe=self._family != "f")
        if _are_many_slots(rows) and len(rows) == len(values):
            _scatter(self.data, rows, values.to_numpy(zero_copy_only=False))
        else:
            self.data[rows] = values.to_numpy(zero_copy_only=False)

    def fill(self, rows: slice, value: Any) -> None:
        self.data[rows] = value

    def outside(self, row: int) -> Any:
        return self[row]

    def replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        super().replace_arrays(change)
        self.adopt(self.data)

    def adopt(self, data: NDArray[Any]) -> None:
        self.data = data
        self._view = _view_of(data)


def _view_of(data: NDArray[Any]) -> Any:
    return data.data if data.dtype != np.uint64 else data  # as only NumPy's scalar wraps


@functools.cache
def _range_of(dtype: Any) -> range | None:
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.kind in "iu" else None


class Idents(Numbers):
    def __getitem__(self, row: int) -> Any:
        return self.codec.id_at(self._view[row]) if self.opaque else self._view[row]

    def __setitem__(self, row: int, value: Any) -> None:
        self._view[row] = value.rank if self.opaque else value

    def check(self, value: Any) -> Any:
        if type(value) is Id:
            return value if self.opaque else value.rank
        if not self.opaque:
            return super().check(value)
        rank = self.codec.ids.rank_of(value)
        if rank < 0:
            raise TypeError(f"{self.label} takes vf.Id, and {value!r} is none of this graph's")
        return self.codec.id_at(rank)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return self.codec.ids.decode(self.data[rows]) if outside and self.opaque else super().take(rows)

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if outside:
            ranks = self.codec.ids.encode(values)
            for row in np.flatnonzero(ranks < 0)[:1]:
                raise TypeError(
                    f"{self.label} takes vf.Id, and {python_values(values[row:][:1])[0]!r} is none of this graph's"
                )
            values = pa.array(ranks if self.opaque else self.codec.ids.sides[0].to_numpy()[ranks])
        super().put(rows, values)

    def fill(self, rows: slice, value: Any) -> None:
        super().fill(rows, value.rank if self.opaque else value)

    def outside(self, row: int) -> Any:
        value = self[row]
        return value if not self.opaque else None if value.rank in (LOWEST, HIGHEST) else value.original


class Texts(Column):
    data: NDArray[Any]

    def __init__(self, kind: Kind, size: int, codec: Codec, label: str, writable: bool) -> None:
        super().__init__(kind, codec, label, writable, data=np.zeros((size, 2), np.int64))

    def __getitem__(self, row: int) -> Any:
        return self.codec.texts[tuple(self.data[row].tolist())]

    def __setitem__(self, row: int, value: Any) -> None:
        self.data[row] = self.codec.intern(value)

    def check(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise self._refuse(value)
        return str(value)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return pa.array([self.codec.texts[low, high] for low, high in self.data[rows].tolist()], pa.large_string())

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        coded = pc.dictionary_encode(decoded(values))
        words = [self.codec.intern(self.check(text)) for text in coded.dictionary.to_pylist()]
        self.data[rows] = np.array(words, np.int64).reshape(-1, 2)[coded.indices.to_numpy()]


class Nullables(Column):
    valid: NDArray[Any]
    inner: Column

    def __init__(self, kind: Any, size: int, codec: Codec, label: str, writable: bool) -> None:
        inner = make_column(kind.inner, size, codec, label, writable)
        super().__init__(kind, codec, label, writable, valid=np.zeros(size, bool), inner=inner)

    def __getitem__(self, row: int) -> Any:
        return self.inner[row] if self.valid[row] else None

    def __setitem__(self, row: int, value: Any) -> None:
        self.valid[row] = value is not None
        if value is not None:
            self.inner[row] = value

    def check(self, value: Any) -> Any:
        return None if value is None else self.inner.check(value)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        values = self.inner.take(rows, outside)
        return values.take(pa.array(np.arange(len(values)), mask=~self.valid[rows]))

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        self.valid[rows] = valid = values.is_valid().to_numpy(zero_copy_only=False)
        if valid.any():
            self.inner.put(indices(rows)[valid], values.drop_null(), outside)

    def fill(self, rows: slice, value: Any) -> None:
        self.valid[rows] = value is not None
        if value is not None:
            self.inner.fill(rows, value)


class Records(Column):
    takes_other_members = True
    kind: Record

    def __init__(self, kind: Any, size: int, codec: Codec, label: str, writable: bool) -> None:
        named = zip(kind.members, kind.names, strict=True)
        members = [make_column(member, size, codec, f"{label}'s {name}", writable) for member, name in named]
        super().__init__(kind, codec, label, writable, **{f"m{i}": member for i, member in enumerate(members)})

    @property
    def parts(self) -> list[Column]:
        return [member for _, member in self.members() if isinstance(member, Column)]

    def __getitem__(self, row: int) -> Any:
        return self.kind.make([part[row] for part in self.parts])

    def __setitem__(self, row: int, value: Any) -> None:
        for part, item in zip(self.parts, value, strict=True):
            part[row] = item

    def check(self, value: Any) -> Any:
        if not isinstance(value, tuple) or len(value) != len(self.kind.members):
            raise self._refuse(value)
        return self.kind.make([part.check(item) for part, item in zip(self.parts, value, strict=True)])

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return pa.StructArray.from_arrays([part.take(rows, outside) for part in self.parts], self.kind.names)

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if not pa.types.is_struct(values.type) or values.type.num_fields != len(self.parts):
            raise TypeError(f"{self.label} takes {self.kind}, not {values.type}")
        members = values.flatten()
        if sorted(values.type.names) == sorted(self.kind.names):  # an input may list them in another order
            members = [members[values.type.get_field_index(name)] for name in self.kind.names]
        for part, member in zip(self.parts, members, strict=True):
            part.put(rows, member, outside)

    def fill(self, rows: slice, value: Any) -> None:
        for part, item in zip(self.parts, value, strict=True):
            part.fill(rows, item)


class Objects(Column):
    """State is held as it is. A value is held pickled, so that each reader gets its own on any layout."""

    def __init__(self, kind: Kind, size: int, codec: Codec, label: str, writable: bool) -> None:
        super().__init__(kind, codec, label, writable)
        self._live = writable
        self._items = np.full(size, None, object)

    def __getitem__(self, row: int) -> Any:
        item = self._items[row]
        return item if self._live or item is None else classes.loads(item)

    def __setitem__(self, row: int, value: Any) -> None:
        self._items[row] = value if self._live else classes.dumps(value)

    def check(self, value: Any) -> Any:
        return value

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return pickled(self._items[rows]) if self._live else wrap(self._items[rows])

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if not outside and values.type == pa.large_binary():  # from a checkpoint
            values = pa.ExtensionArray.from_storage(Pickled(), values)
        if isinstance(values.type, Pickled) and not self._live:
            self._items[rows] = values.storage.to_numpy(zero_copy_only=False)
        else:
            objects = user_values(values)
            if isinstance(self.kind, Anything) and not holds_pickles(values.type):
                objects = [as_declared(self.kind.annotation, value) for value in objects]
            for row, value in zip(indices(rows).tolist(), objects, strict=True):
                self[row] = value

    def replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        self._items = change(self._items)
