"""Holds the text and the objects of an interpreted run, as the Python objects that they are."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.packing import Misfit
from vertexflow.engine.arrays import Array, Indices
from vertexflow.engine.columns.byte_rows import as_text, checked_text
from vertexflow.engine.columns.column import Codec, Column, Selection
from vertexflow.engine.columns.copies import Sealed, conformer, copier_of, opened, sealer
from vertexflow.engine.columns.objects import declared_values
from vertexflow.engine.columns.packed import unpacked
from vertexflow.engine.pickled import pickled
from vertexflow.model.kinds import Anything, Kind, Packed
from vertexflow.model.shapes import Atom, is_mutable, nested_shapes, parts_of


class ObjectColumn(Column):
    """Holds an object in each row."""

    _items: NDArray[Any]

    def __init__(self, kind: Kind, size: int, codec: Codec, label: str, writable: bool) -> None:
        super().__init__(kind, codec, label, writable)
        self._items = np.full(size, None, object)

    def __getitem__(self, row: int) -> Any:
        return self._items[row]

    def __setitem__(self, row: int, value: object) -> None:
        self._items[row] = value

    def replace_arrays(self, change: Callable[[Array], Array]) -> None:
        self._items = change(self._items)

    def by_row(self) -> Any:
        return self._items

    def read(self, rows: Indices) -> list[Any]:
        values: list[Any] = self._items[rows].tolist()
        return values

    def copy_rows(self, rows: Indices) -> Any:
        return self.read(rows)

    def paste_rows(self, rows: Indices, copied: Any) -> None:
        self._items[rows] = object_array(copied)


def object_array(values: Sequence[object]) -> NDArray[np.object_]:
    """Returns an array of these objects, even if they are sequences themselves."""
    return np.fromiter(values, object, len(values))


class Strings(ObjectColumn):
    """Holds text."""

    def check(self, value: object) -> str:
        return value if type(value) is str else checked_text(self, value)

    def hold(self, rows: slice, values: Sequence[Any]) -> None:
        self._items[rows] = object_array(values)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return pa.array([text or "" for text in self._items[rows]], pa.large_string())

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        self._items[rows] = as_text(self, values).to_numpy(zero_copy_only=False)


class Objects(ObjectColumn):
    """Holds any objects. They travel as pickles, and may come from a compiled run's checkpoint as packed words."""

    kind: Anything

    def check(self, value: object) -> object:
        return value

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        return pickled(map(opened, self._items[rows]))

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if not outside and isinstance(self.kind, Packed) and pa.types.is_large_list(values.type):
            objects = unpacked(self.kind.shape, values, self.codec.id_of)
        else:
            objects = declared_values(self.kind.annotation, values, outside)
        self._items[rows] = object_array(list(map(self._kept, objects)))

    def fill(self, rows: slice, value: object) -> None:
        """Gives each row its own copy, if the value can be changed."""
        kept = self._kept(copy.deepcopy(value))
        if self.writable and (copy_of := copier_of(kept)):
            self._items[rows] = object_array([copy_of(kept) for _ in range(rows.start, rows.stop)])
        else:
            self._items[rows] = object_array([kept])

    def _kept(self, value: object) -> object:
        """Returns what a row holds for a new value."""
        return value


class SealedObjects(Objects):
    """Holds values, such as messages, of which each reader gets a copy, whether or not it is on the sender's worker."""

    def __init__(self, kind: Anything, size: int, codec: Codec, label: str) -> None:
        super().__init__(kind, size, codec, label, writable=False)
        self._seal = sealer(kind)

    def _kept(self, value: object) -> object:
        return self._seal(value)

    def by_row(self) -> Any:
        return self

    def __getitem__(self, row: int) -> object:
        item = self._items[row]
        return item.copy(item.value) if type(item) is Sealed else item

    def __setitem__(self, row: int, value: object) -> None:
        self._items[row] = self._seal(value)


class ShapedState(Objects):
    """Holds a field with a shape. As in a compiled run, a vertex leaves behind a copy with the declared numbers."""

    def __init__(self, kind: Packed, size: int, codec: Codec, label: str) -> None:
        super().__init__(kind, size, codec, label, writable=True)
        self._conform, self._is_mutable = conformer(kind.shape), is_mutable(kind.shape)
        # A change in place matters only if it can bring in an int for a float, or a part that is shared.
        self._settles_after_reads = self._is_mutable and (
            Atom(float) in nested_shapes(kind.shape) or any(map(is_mutable, parts_of(kind.shape)))
        )
        self._changes_when_read = any(getattr(part, "factory", None) for part in nested_shapes(kind.shape))
        self._unsettled: set[int] = set()

    def by_row(self) -> Any:
        must_see_reads = self._settles_after_reads if self.writable else self._changes_when_read
        return self if must_see_reads else self._items

    def __getitem__(self, row: int) -> object:
        if self._settles_after_reads and self.writable:
            self._unsettled.add(row)
        return self._kept(self._items[row]) if self._changes_when_read and not self.writable else self._items[row]

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        if self._is_mutable and not self._settles_after_reads:  # so a bool may have been put among its ints
            return pickled(map(self._kept, self._items[rows]))
        return super().take(rows, outside)

    def __setitem__(self, row: int, value: object) -> None:
        if value is not self._items[row]:
            is_own = self._is_mutable and id(value) not in self.codec.constants
            self._items[row] = value if is_own else self._kept(value)
            if self._is_mutable:
                self._unsettled.add(row)

    def settle(self, row: int) -> None:
        if row in self._unsettled:
            self._unsettled.remove(row)
            self._items[row] = self._kept(self._items[row])

    def _kept(self, value: object) -> object:
        try:
            return self._conform(value)
        except Misfit:
            return value
