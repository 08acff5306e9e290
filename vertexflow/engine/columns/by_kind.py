"""Makes the column that holds each kind of value, and converts its rows to and from Arrow.

Each column has `check`, `__getitem__`, `__setitem__`, `take` and `put`, through which the interpreter, the exchange,
checkpoints and results all go.
"""

import functools
import itertools
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Indices, Mask, Slots
from vertexflow.engine.columns.byte_rows import Texts
from vertexflow.engine.columns.column import Codec, Column, Selection, indices
from vertexflow.engine.columns.interpreted import Objects, SealedObjects, ShapedState, Strings
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.columns.packed import packed_column
from vertexflow.engine.columns.vectors import LentVectors, Vectors
from vertexflow.engine.pickled import pickled, python_values, whole
from vertexflow.io.categories import decoded
from vertexflow.model.combiners import Combiner, Or, Sum
from vertexflow.model.identity import HIGHEST, LOWEST, Id, TextId
from vertexflow.model.kinds import Ident, Kind, Nullable, Packed, Record, Scalar, Text, Vector, nested_kinds

# NumPy widens 32-bit indices before it uses them. Above this many, a kernel that does not is worth calling.
_MANY_SLOTS = 50_000
_EXACT_CLASSES = {"float64": float, "int64": int, "bool": bool}


def make_column(
    kind: Kind, size: int, codec: Codec, label: str, writable: bool = False, in_place: bool = False
) -> Column:
    """Returns a column of `size` rows, which error messages call `label`.

    A `writable` column holds state, whose arrays and objects a program may change in place. Any other holds values,
    such as messages, which no reader can change for the others. With `in_place`, the rows themselves hold any arrays.
    """
    match kind:
        case Scalar():
            return Numbers(kind, size, codec, label, writable)
        case Ident():
            return Idents(kind, size, codec, label, writable)
        case Text() if codec.compiled:
            return Texts(kind, size, codec, label, writable, lends=False)
        case Text():
            return Strings(kind, size, codec, label, writable)
        case Nullable(inner):
            return Nullables(kind, size, make_column(inner, size, codec, label, writable, in_place))
        case Record(members):
            labels = [f"{label}'s {name}" for name in kind.names]
            pairs = zip(members, labels, strict=True)
            parts = [make_column(member, size, codec, name, writable, in_place) for member, name in pairs]
            return Records(kind, codec, label, writable, parts)
        case Vector():
            make_items = functools.partial(_make_items, kind, codec, f"an item of {label}")
            cls = LentVectors if in_place and codec.compiled else Vectors
            return cls(kind, size, codec, label, writable, make_items)
        case Packed() if codec.compiled:
            return packed_column(kind, size, codec, label, writable)
        case Packed() if writable:
            return ShapedState(kind, size, codec, label)
    return Objects(kind, size, codec, label, writable) if writable else SealedObjects(kind, size, codec, label)


def _make_items(kind: Vector, codec: Codec, label: str, size: int) -> "Numbers":
    cls = Idents if isinstance(kind.item, Ident) else Numbers
    return cls(kind.item, size, codec, label, writable=False)


def message_column(kind: Kind, size: int, codec: Codec, label: str, combiner: Combiner | None) -> Column:
    """Returns a column for messages or gathered values, which lends them where that is safe."""
    in_place = reuses_arrays(kind, combiner)
    column = make_column(kind, size, codec, label, in_place=in_place)
    if in_place or combiner is None:
        column.lend()
    return column


def _has_arrays(kind: Kind) -> bool:
    return any(isinstance(part, Vector) for part in nested_kinds(kind))


def reuses_arrays(kind: Kind, combiner: Combiner | None) -> bool:
    """Tells whether a column of such messages has arrays, and overwrites them in place.

    That is safe in a tuple only if no combiner can swap its members.
    """
    return _has_arrays(kind) if combiner in (Sum, Or, None) else isinstance(kind, Vector)


def single_value(kind: Kind, codec: Codec, label: str, writable: bool = False) -> Column:
    """Returns a column of one row that changes only between loops, so that they can hoist what they compute from it."""
    column = make_column(kind, 1, codec, label, writable)
    if isinstance(column, Numbers):
        column.single = True
    return column


def changeable(column: Column) -> Column:
    """Returns a column that shares the row of a `single_value`, and through which compiled code may change that."""
    if not isinstance(column, Numbers):
        return column
    alias = make_column(column.kind, 1, column.codec, column.label, column.writable)
    assert isinstance(alias, Numbers)
    alias.adopt(column.data)
    return alias


def column_of(kind: Kind, values: pa.Array, codec: Codec, label: str) -> Column:
    """Returns a column that holds these values, which are as `Column.take` gives them."""
    column = make_column(kind, len(values), codec, label)
    column.put(slice(0, len(values)), whole(values))
    return column


def _are_many_slots(rows: Selection) -> TypeGuard[NDArray[np.int32]]:
    """Tells whether `_gather` and `_scatter` would be faster for these rows than NumPy's indexing."""
    return isinstance(rows, np.ndarray) and len(rows) > _MANY_SLOTS and rows.dtype == np.int32


@Kernel
@engine_code
def _gather(data: Array, slots: Slots, taken: Array) -> None:
    for index in range(len(slots)):
        taken[index] = data[np.uint32(slots[index])]


@Kernel
@engine_code
def _scatter(data: Array, slots: Slots, values: Array) -> None:
    for index in range(len(slots)):
        data[np.uint32(slots[index])] = values[index]


class Numbers(Column):
    """Holds ints, floats or bools in one array."""

    data: NDArray[Any]
    single: bool  # see `single_value`
    _view: Any  # `data`, for the interpreter to index
    _family: str  # NumPy's letter for the kind of dtype
    _range: range | None  # the values that fit, if they are integers

    def __init__(self, kind: Scalar | Ident, size: int, codec: Codec, label: str, writable: bool) -> None:
        dtype = kind.dtype if isinstance(kind, Scalar) else "int64"
        if size not in codec.pool.column_lengths:
            data = np.zeros(size, dtype)
        elif writable:  # state is filled before it is read
            data = codec.pool.empty(size, dtype)
        else:
            data = codec.pool.zeros(size, dtype)
        super().__init__(kind, codec, label, writable, data=data, single=False)
        # These are not members, so they can skip the frame's slower `__setattr__`.
        vars(self).update(_view=_view_of(data), _family=data.dtype.kind, _range=_range_of(data.dtype))

    @property
    def exact_class(self) -> type | None:
        """The class of the values that the column takes as they are, unless they overflow, if there is one."""
        return None if self.opaque else _EXACT_CLASSES.get(self.data.dtype.name)

    def by_row(self) -> Any:
        return self if self.opaque else self._view

    def __getitem__(self, row: int) -> Any:
        return self._view[row]

    def __setitem__(self, row: int, value: object) -> None:
        self._view[row] = value

    def check(self, value: object) -> object:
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
        raise self.refusal(value)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        if _are_many_slots(rows):
            taken = np.empty(len(rows), self.data.dtype)
            _gather(self.data, rows, taken)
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

    def fill(self, rows: slice, value: object) -> None:
        self.data[rows] = value

    def read(self, rows: Indices) -> list[Any]:
        taken = self.data[rows]
        return list(taken) if taken.dtype == np.uint64 else taken.tolist()

    def hold(self, rows: slice, values: Sequence[Any]) -> None:
        self.data[rows] = np.fromiter(values, self.data.dtype, len(values))

    def outside(self, row: int) -> object:
        return self[row]

    def replace_arrays(self, change: Callable[[Array], Array]) -> None:
        super().replace_arrays(change)
        self.adopt(self.data)

    def adopt(self, data: Array) -> None:
        """Makes the column hold this array, without a copy."""
        self.data = data
        self._view = _view_of(data)

    def swap_rows(self, other: "Numbers") -> None:
        """Exchanges all rows with a column of the same kind and length, without a copy."""
        own = self.data
        self.adopt(other.data)
        other.adopt(own)


def _view_of(data: Array) -> memoryview | Array:
    """Returns a view whose items are Python's numbers. Those of uint64 stay NumPy's, since they must wrap around."""
    return data.data if data.dtype != np.uint64 else data


@functools.cache
def _range_of(dtype: np.dtype[np.integer]) -> range | None:
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.kind in "iu" else None


class Idents(Numbers):
    """Holds vertex ids: as themselves if they are 64-bit integers, and otherwise, when they are `opaque`, as ranks."""

    def __getitem__(self, row: int) -> object:
        return self.codec.opaque_ids[self._view[row]] if self.opaque else self._view[row]

    def __setitem__(self, row: int, value: Any) -> None:
        self._view[row] = value.rank if self.opaque else value

    def check(self, value: object) -> object:
        if type(value) is TextId:
            return value
        if type(value) is Id:
            return value if self.opaque else value.rank
        if not self.opaque:
            return super().check(value)
        rank = self.codec.ids.rank_of(value)
        if rank < 0:
            raise TypeError(f"{self.label} takes vf.Id, and {value!r} is none of this graph's")
        return self.codec.opaque_ids[rank]

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return self.codec.ids.decode(self.data[rows]) if outside and self.opaque else super().take(rows)

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if outside:
            if isinstance(values.type, pa.JsonType) or hasattr(values.type, "value_field"):  # of mixed or tuple ids
                values = pickled(map(_as_id, user_values(values)))
            ranks = self.codec.ids.encode(values)
            unknown = np.flatnonzero(ranks < 0)
            if len(unknown):
                [value] = python_values(values.slice(unknown[0], 1))
                raise TypeError(f"{self.label} takes vf.Id, and {value!r} is none of this graph's")
            values = pa.array(self.codec.ids.as_held(ranks))
        super().put(rows, values)

    def fill(self, rows: slice, value: Any) -> None:
        super().fill(rows, value.rank if self.opaque else value)

    def read(self, rows: Indices) -> list[Any]:
        words = super().read(rows)
        return list(map(self.codec.opaque_ids.__getitem__, words)) if self.opaque else words

    def hold(self, rows: slice, values: Sequence[Any]) -> None:
        super().hold(rows, [id.rank for id in values] if self.opaque else values)

    def outside(self, row: int) -> object:
        value = self[row]
        if not isinstance(value, Id):
            return str(value) if isinstance(value, TextId) else value
        return None if value.rank in (LOWEST, HIGHEST) else value.original  # the identities of Max and Min


def _as_id(value: object) -> object:
    """Returns a value with tuples for its lists, which is how a column holds an id that is a tuple."""
    return tuple(map(_as_id, value)) if isinstance(value, list) else value


class Nullables(Column):
    """Holds values that may be None, as a mask and a column of the others."""

    valid: Mask
    inner: Column

    def __init__(self, kind: Nullable, size: int, inner: Column) -> None:
        super().__init__(kind, inner.codec, inner.label, inner.writable, valid=np.zeros(size, bool), inner=inner)

    def __getitem__(self, row: int) -> object:
        return self.inner[row] if self.valid[row] else None

    def __setitem__(self, row: int, value: object) -> None:
        self.valid[row] = value is not None
        if value is not None:
            self.inner[row] = value

    def check(self, value: object) -> object:
        return None if value is None else self.inner.check(value)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        values = self.inner.take(rows, outside)
        return values.take(pa.array(np.arange(len(values)), mask=~self.valid[rows]))

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        self.valid[rows] = valid = values.is_valid().to_numpy(zero_copy_only=False)
        if valid.any():
            self.inner.put(indices(rows)[valid], values.drop_null(), outside)

    def fill(self, rows: slice, value: object) -> None:
        self.valid[rows] = value is not None
        if value is not None:
            self.inner.fill(rows, value)

    def read(self, rows: Indices) -> list[Any]:
        valid = self.valid[rows]
        present = iter(self.inner.read(rows[valid]))
        return [next(present) if is_valid else None for is_valid in valid.tolist()]


class Records(Column):
    """Holds tuples or named tuples, as a column for each of their members. Those are called m0, m1 and so on."""

    takes_other_members = True
    kind: Record

    def __init__(self, kind: Record, codec: Codec, label: str, writable: bool, parts: list[Column]) -> None:
        super().__init__(kind, codec, label, writable, **{f"m{i}": part for i, part in enumerate(parts)})
        self.parts = parts  # the same columns, in order

    def read_only(self) -> Column:
        alias = super().read_only()
        vars(alias)["parts"] = alias._inner()
        return alias

    def __getitem__(self, row: int) -> object:
        return self.kind.make([part[row] for part in self.parts])

    def __setitem__(self, row: int, value: Iterable[object]) -> None:
        for part, item in zip(self.parts, value, strict=True):
            part[row] = item

    def check(self, value: object) -> object:
        if not isinstance(value, tuple) or len(value) != len(self.kind.members):
            raise self.refusal(value)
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

    def read(self, rows: Indices) -> list[Any]:
        tuples = zip(*(part.read(rows) for part in self.parts), strict=True)
        return list(tuples if self.kind.cls is tuple else map(tuple.__new__, itertools.repeat(self.kind.cls), tuples))

    def hold(self, rows: slice, values: Sequence[Any]) -> None:
        for position, part in enumerate(self.parts):
            part.hold(rows, list(map(operator.itemgetter(position), values)))

    def copy_rows(self, rows: Indices) -> Any:
        return [part.copy_rows(rows) for part in self.parts]

    def paste_rows(self, rows: Indices, copied: Any) -> None:
        for part, values in zip(self.parts, copied, strict=True):
            part.paste_rows(rows, values)
