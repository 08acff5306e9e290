"""Holds a field or a message of the kind `vf.Array`, which has an array of any length in each row."""

import weakref
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import NativeColumn, SequenceView
from vertexflow.compiler.intrinsics import no_array
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.arrays import Array, Indices, Offsets
from vertexflow.engine.columns.byte_rows import ByteRows
from vertexflow.engine.columns.column import Codec, Column, Selection, indices
from vertexflow.model.kinds import Ident, Scalar, Vector

_WORDS_PER_ROW = 3  # the array's owner, its address and its length
_LENGTH_WORD = 2


class _Items(Protocol):
    """A column of the arrays' items, laid end to end, checks and converts them as it would single numbers."""

    label: str

    @property
    def data(self) -> Array: ...

    def check(self, value: object) -> object: ...

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None: ...


class _VectorColumn(Column):
    """Holds an array in each row. A subclass says where the items of a row lie."""

    kind: Vector

    def _describe(self, make_items: Callable[[int], _Items]) -> None:
        """Keeps `make_items`, which returns a column for a given number of items, and notes their dtype."""
        self._item, self._make_items = make_items(1), make_items
        self._dtype = self._item.data.dtype

    def _flat(self, rows: Selection) -> tuple[Offsets, Array]:
        """Returns where the items of each of these rows start and end, and all of them laid end to end."""
        raise NotImplementedError

    def _set_flat(self, rows: Selection, offsets: Offsets, flat: Array) -> None:
        raise NotImplementedError

    def _array(self, row: int) -> Array:
        return self._flat(slice(row, row + 1))[1]

    def __getitem__(self, row: int) -> Array:
        array = self._array(row)
        if self.opaque:
            array = np.array([self.codec.opaque_ids[rank] for rank in array.tolist()], object)
        array.flags.writeable = self.writable
        return array

    def __setitem__(self, row: int, value: Any) -> None:
        flat = np.asarray([item.rank for item in value] if self.opaque else value, self._dtype)
        self._set_flat(slice(row, row + 1), np.array([0, len(flat)]), flat)

    def check(self, value: object) -> Array:
        if not isinstance(value, list | tuple | range | np.ndarray | SequenceView):
            raise self.refusal(value)
        if isinstance(value, np.ndarray) and value.dtype == self._dtype and value.ndim == 1 and not self.opaque:
            array = value.copy()
        else:
            array = np.array([self._item.check(item) for item in value], object if self.opaque else self._dtype)
        array.flags.writeable = self.writable
        return array

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        offsets, flat = self._flat(rows)
        items = self.codec.ids.decode(flat.view(np.int64)) if outside and self.opaque else flat
        return pa.LargeListArray.from_arrays(offsets, items)

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if not hasattr(values.type, "value_field"):
            raise TypeError(f"{self.label} takes {self.kind}, not {values.type}")
        flat = values.flatten()
        if flat.null_count:
            raise TypeError(f"{self._item.label} is null")
        items = self._make_items(len(flat))
        items.put(slice(0, len(flat)), flat, outside)
        self._set_flat(rows, np.append(0, np.cumsum(pc.list_value_length(values))), items.data)


class LentVectors(_VectorColumn, ByteRows):
    """Each row holds the items themselves, which compiled code reads, overwrites and combines in place."""

    in_place: bool

    def __init__(
        self, kind: Vector, size: int, codec: Codec, label: str, writable: bool, make_items: Callable[[int], _Items]
    ) -> None:
        super().__init__(kind, size, codec, label, writable, lends=True, in_place=True)
        self._describe(make_items)

    def _flat(self, rows: Selection) -> tuple[Offsets, Array]:
        offsets, flat = self.gather(rows)
        return offsets // self._dtype.itemsize, flat.view(self._dtype)

    def _set_flat(self, rows: Selection, offsets: Offsets, flat: Array) -> None:
        self.scatter(rows, offsets, flat)


class Vectors(_VectorColumn):
    """Each row holds a reference to an array of Numba's, so an array lives for as long as anything uses it."""

    data: NDArray[np.int64]
    lends: bool

    def __init__(
        self, kind: Vector, size: int, codec: Codec, label: str, writable: bool, make_items: Callable[[int], _Items]
    ) -> None:
        writable = writable and kind.item != Ident()  # an array of ids can be replaced, but not changed
        super().__init__(kind, codec, label, writable, data=np.zeros((size, _WORDS_PER_ROW), np.int64), lends=False)
        self._describe(make_items)
        self._raw = _RawVectors(self._dtype.name, self.data)
        weakref.finalize(self, self._raw.release).atexit = False

    def _array(self, row: int) -> Array:
        return self._raw.get(row)

    def _flat(self, rows: Selection) -> tuple[Offsets, Array]:
        offsets = np.append(0, np.cumsum(self.data[rows, _LENGTH_WORD]))
        return offsets, self._raw.gather(indices(rows), offsets)

    def _set_flat(self, rows: Selection, offsets: Offsets, flat: Array) -> None:
        self._raw.scatter(indices(rows), offsets, flat)

    def lend(self) -> None:
        self.lends = True

    def replace_arrays(self, change: Callable[[Array], Array]) -> None:
        super().replace_arrays(change)
        self._raw.data = self.data


class _RawVectors(NativeColumn):
    """Reads and writes the rows of `Vectors`, with ids as plain numbers.

    Only compiled code can count references to Numba's arrays, so each method runs a compiled loop.
    """

    data: NDArray[np.int64]

    def __init__(self, dtype: str, data: NDArray[np.int64]) -> None:
        super().__init__(kind=Vector(Scalar(dtype)), opaque=False, writable=True, label="", data=data)
        self.dtype = np.dtype(dtype)
        self._loops: dict[Callable[..., object], Loop] = {}
        self._run(_release, 0)  # compiled now, as a finalizer must not wait for the compiler

    def _run(self, function: Callable[..., object], *arguments: object) -> Any:
        """Calls `function(self, *arguments)` as a compiled loop."""
        if function not in self._loops:
            self._loops[function] = Loop(function, self, *arguments, compiled=True)
        return self._loops[function](self, *arguments)

    def get(self, row: int) -> Array:
        return self._run(_get, int(row)) if self.data[row, _LENGTH_WORD] else np.zeros(0, self.dtype)

    def gather(self, rows: Indices, offsets: Offsets) -> NDArray[Any]:
        """Returns the arrays of these rows, laid end to end at `offsets`."""
        flat = np.empty(offsets[-1], self.dtype)
        self._run(_gather, rows, offsets, flat)
        return flat

    def scatter(self, rows: Indices, offsets: Offsets, flat: ArrayLike) -> None:
        """Gives each of these rows a copy of its range of `flat`."""
        self._run(_scatter, rows, offsets.astype(np.int64), np.ascontiguousarray(flat, self.dtype))

    def release(self) -> None:
        """Drops the reference that each row holds."""
        self._run(_release, len(self.data))


@engine_code
def _get(column: _RawVectors, row: int) -> object:
    return column[row]


@engine_code
def _release(column: _RawVectors, size: int) -> None:
    for row in range(size):
        column[row] = no_array(column)


@engine_code
def _gather(column: _RawVectors, rows: Indices, offsets: Offsets, flat: Array) -> None:
    for i in range(len(rows)):
        array = column[rows[i]]
        for j in range(len(array)):
            flat[offsets[i] + j] = array[j]


@engine_code
def _scatter(column: _RawVectors, rows: Indices, offsets: Offsets, flat: Array) -> None:
    for i in range(len(rows)):
        column[rows[i]] = column.check(flat[offsets[i] : offsets[i + 1]])
