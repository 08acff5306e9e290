"""Values of one kind in arrays that compiled and interpreted code both use, and their Arrow form."""

import numbers
import pickle
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.failures import Rank, TextHash
from vertexflow.compiler.fingerprint import hash_text
from vertexflow.compiler.frames import Cells, SequenceView, no_array
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.ids import Ids
from vertexflow.engine.pickled import Pickled, pickled, python_values, whole, wrap
from vertexflow.model.identity import HIGHEST, LOWEST, Id
from vertexflow.model.kinds import Ident, Kind, Nullable, Record, Scalar, Text, Vector

Rows = NDArray[Any] | slice


class Codec:
    """What a run's ids and texts stand for."""

    def __init__(self, ids: Ids) -> None:
        self.ids = ids
        self.texts: dict[tuple[int, int], str] = {(0, 0): ""}

    def intern(self, text: str) -> tuple[int, int]:
        words = hash_text(text)
        self.texts[words] = text
        return words

    def readable(self, value: Any) -> Any:
        """An argument of an exception from compiled code, as the interpreter would have it."""
        return (
            self.id_at(value)
            if isinstance(value, Rank)
            else self.texts[value]
            if isinstance(value, TextHash)
            else value
        )

    def id_at(self, rank: int) -> Id:
        return Id(rank, self.ids.original(rank) if 0 <= rank < self.ids.count else None)


class Column(Cells):
    """`take` and `put` move rows between workers. With `outside`, ids are the user's own and not ranks.

    Reads and writes by index are not checked: users' values go through `check` first.
    """

    def __init__(self, kind: Kind, codec: Codec, label: str, writable: bool, **storage: Any) -> None:
        opaque = codec.ids.opaque and Ident() in (kind, getattr(kind, "item", None))
        super().__init__(kind=kind, opaque=opaque, writable=writable, label=label, **storage)
        self.codec = codec

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        raise NotImplementedError

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        raise NotImplementedError

    def fill(self, rows: slice, value: Any) -> None:
        """For a checked value."""
        if rows.start < rows.stop:
            self[rows.start] = value
            self.put(rows, self.take(np.full(rows.stop - rows.start, rows.start)))

    def outside(self, row: int) -> Any:
        """A value for the driver."""
        return pickle.loads(cloudpickle.dumps(self[row]))

    def grow(self, size: int) -> None:
        self.replace_arrays(lambda old: np.concatenate([old, np.zeros((size - len(old), *old.shape[1:]), old.dtype)]))

    def replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        for name, member in self.members():
            if isinstance(member, Column):
                member.replace_arrays(change)
            elif isinstance(member, np.ndarray):
                setattr(self, name, change(member))

    def let_move(self) -> None:
        self.moves = True
        for _, member in self.members():
            if isinstance(member, Column):
                member.let_move()

    def read_only(self) -> "Column":
        """The same rows, whose arrays cannot be written through."""
        alias = object.__new__(type(self))
        members = {name: m.read_only() if isinstance(m, Column) else m for name, m in self.members()}
        Cells.__init__(alias, **{**members, "writable": False})
        vars(alias).update({**vars(self), **vars(alias), "owner": self})
        return alias

    def _refuse(self, value: Any) -> TypeError:
        name = "id" if isinstance(value, Id) else "None" if value is None else type(value).__name__
        return TypeError(f"{self.label} takes {self.kind}, not {'array' if name == 'ndarray' else name}")


def make_column(kind: Kind, size: int, codec: Codec, label: str, writable: bool = False) -> Column:
    """`writable` is for state. Other columns hold values, which no reader can change for the others."""
    classes = {
        Scalar: Numbers,
        Ident: Idents,
        Text: Texts,
        Nullable: Nullables,
        Record: Records,
        Vector: Vectors,
    }
    return classes.get(type(kind), Objects)(kind, size, codec, label, writable)


class Numbers(Column):
    data: NDArray[Any]

    def __init__(self, kind: Any, size: int, codec: Codec, label: str, writable: bool) -> None:
        data = np.zeros(size, getattr(kind, "dtype", "int64"))
        super().__init__(kind, codec, label, writable, data=data)
        self.adopt(data)
        self._family = data.dtype.kind
        self._range = range(np.iinfo(data.dtype).min, np.iinfo(data.dtype).max + 1) if self._family in "iu" else None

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

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        return pa.array(self.data[rows].copy() if isinstance(rows, slice) else self.data.take(rows))

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        if outside and len(values) > values.null_count:
            whole_number = pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)
            if not (whole_number or pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)):
                raise TypeError(f"{self.label} takes {self.kind}, not {values.type}")
            values = values.cast(pa.from_numpy_dtype(self.data.dtype), safe=self._family != "f")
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
        self._view = data.data if data.dtype != np.uint64 else data  # as only NumPy's scalar wraps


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

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        return self.codec.ids.decode(self.data[rows]) if outside and self.opaque else super().take(rows)

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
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

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        return pa.array([self.codec.texts[low, high] for low, high in self.data[rows].tolist()], pa.large_string())

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        coded = pc.dictionary_encode(values)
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

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        values = self.inner.take(rows, outside)
        return values.take(pa.array(np.arange(len(values)), mask=~self.valid[rows]))

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        self.valid[rows] = valid = values.is_valid().to_numpy(zero_copy_only=False)
        if valid.any():
            self.inner.put(indices(rows)[valid], values.drop_null(), outside)

    def fill(self, rows: slice, value: Any) -> None:
        self.valid[rows] = value is not None
        if value is not None:
            self.inner.fill(rows, value)


class Records(Column):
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

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        return pa.StructArray.from_arrays([part.take(rows, outside) for part in self.parts], self.kind.names)

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        if not pa.types.is_struct(values.type) or values.type.num_fields != len(self.parts):
            raise TypeError(f"{self.label} takes {self.kind}, not {values.type}")
        for part, member in zip(self.parts, values.flatten(), strict=True):
            part.put(rows, member, outside)

    def fill(self, rows: slice, value: Any) -> None:
        for part, item in zip(self.parts, value, strict=True):
            part.fill(rows, item)


class Vectors(Column):
    """Each row holds a reference to an array of Numba's, so an array lives for as long as anything uses it."""

    data: NDArray[Any]

    def __init__(self, kind: Any, size: int, codec: Codec, label: str, writable: bool) -> None:
        dtype = getattr(kind.item, "dtype", "int64")
        super().__init__(kind, codec, label, writable and kind.item != Ident(), data=np.zeros((size, 3), np.int64))
        self._item = make_column(kind.item, 1, codec, f"an item of {label}")
        self._raw = _RawVectors(dtype, self.data)
        weakref.finalize(self, self._raw.release).atexit = False

    def __getitem__(self, row: int) -> Any:
        array = self._raw.get(row)
        if self.opaque:
            array = np.array([self.codec.id_at(rank) for rank in array.tolist()], object)
        array.flags.writeable = self.writable
        return array

    def __setitem__(self, row: int, value: Any) -> None:
        flat = [item.rank for item in value] if self.opaque else value
        self._raw.scatter(np.array([row], np.int64), np.array([0, len(value)]), flat)

    def check(self, value: Any) -> Any:
        if not isinstance(value, list | tuple | range | np.ndarray | SequenceView):
            raise self._refuse(value)
        if isinstance(value, np.ndarray) and value.dtype == self._raw.dtype and value.ndim == 1 and not self.opaque:
            array = value.copy()
        else:
            array = np.array([self._item.check(item) for item in value], object if self.opaque else self._raw.dtype)
        array.flags.writeable = self.writable
        return array

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        offsets = np.append(0, np.cumsum(self.data[rows, 2]))
        flat = self._raw.gather(indices(rows), offsets)
        return pa.LargeListArray.from_arrays(offsets, self.codec.ids.decode(flat) if outside and self.opaque else flat)

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        if not hasattr(values.type, "value_field"):
            raise TypeError(f"{self.label} takes {self.kind}, not {values.type}")
        flat = values.flatten()
        if flat.null_count:
            raise TypeError(f"{self._item.label} is null")
        items: Any = make_column(self._item.kind, len(flat), self.codec, self._item.label)
        items.put(slice(0, len(flat)), flat, outside)
        self._raw.scatter(indices(rows), np.append(0, np.cumsum(pc.list_value_length(values))), items.data)

    def replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        super().replace_arrays(change)
        self._raw.data = self.data


class _RawVectors(Cells):
    """The rows of a column of vectors, with ids as plain numbers."""

    def __init__(self, dtype: str, data: NDArray[Any]) -> None:
        super().__init__(kind=Vector(Scalar(dtype)), opaque=False, writable=True, label="", data=data)
        self.dtype = np.dtype(dtype)
        self._loops: dict[Any, Loop] = {}
        self._run(_release, 0)  # compiled now, as a finalizer must not wait for the compiler

    def _run(self, function: Any, *arguments: Any) -> Any:
        if function not in self._loops:
            self._loops[function] = Loop(function, self, *arguments, compiled=True)
        return self._loops[function](self, *arguments)

    def get(self, row: int) -> NDArray[Any]:
        return self._run(_get, int(row)) if self.data[row, 2] else np.zeros(0, self.dtype)

    def gather(self, rows: NDArray[Any], offsets: NDArray[Any]) -> NDArray[Any]:
        flat = np.empty(offsets[-1], self.dtype)
        self._run(_gather, rows, offsets, flat)
        return flat

    def scatter(self, rows: NDArray[Any], offsets: NDArray[Any], flat: Any) -> None:
        self._run(_scatter, rows, offsets.astype(np.int64), np.ascontiguousarray(flat, self.dtype))

    def release(self) -> None:
        self._run(_release, len(self.data))


def _get(column: Any, row: int) -> Any:
    return column[row]


def _release(column: Any, size: int) -> None:
    for row in range(size):
        column[row] = no_array(column)


def _gather(column: Any, rows: NDArray[Any], offsets: NDArray[Any], flat: NDArray[Any]) -> None:
    for i in range(len(rows)):
        array = column[rows[i]]
        for j in range(len(array)):
            flat[offsets[i] + j] = array[j]


def _scatter(column: Any, rows: NDArray[Any], offsets: NDArray[Any], flat: NDArray[Any]) -> None:
    for i in range(len(rows)):
        column[rows[i]] = column.check(flat[offsets[i] : offsets[i + 1]])


class Objects(Column):
    """State is held as it is. A value is held pickled, so that each reader gets its own on any layout."""

    def __init__(self, kind: Kind, size: int, codec: Codec, label: str, writable: bool) -> None:
        super().__init__(kind, codec, label, writable)
        self._live = writable
        self._items = np.full(size, None, object)

    def __getitem__(self, row: int) -> Any:
        item = self._items[row]
        return item if self._live or item is None else pickle.loads(item)

    def __setitem__(self, row: int, value: Any) -> None:
        self._items[row] = value if self._live else cloudpickle.dumps(value)

    def check(self, value: Any) -> Any:
        return value

    def take(self, rows: Rows, outside: bool = False) -> pa.Array:
        return pickled(self._items[rows]) if self._live else wrap(self._items[rows])

    def put(self, rows: Rows, values: pa.Array, outside: bool = False) -> None:
        if not outside and values.type == pa.large_binary():  # from a checkpoint
            values = pa.ExtensionArray.from_storage(Pickled(), values)
        if isinstance(values.type, Pickled) and not self._live:
            self._items[rows] = values.storage.to_numpy(zero_copy_only=False)
        else:
            for row, value in zip(indices(rows).tolist(), python_values(values), strict=True):
                self[row] = value

    def replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        self._items = change(self._items)


def indices(rows: Rows) -> NDArray[Any]:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else np.ascontiguousarray(rows, np.int64)


def column_of(kind: Kind, values: pa.Array, codec: Codec, label: str) -> Column:
    column = make_column(kind, len(values), codec, label)
    column.put(slice(0, len(values)), whole(values))
    return column
