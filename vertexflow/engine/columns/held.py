"""Holds and carries an interpreted run's messages that have objects in them, with no pickle for each."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.columns.by_kind import column_of, make_column
from vertexflow.engine.columns.column import Codec, Selection
from vertexflow.engine.columns.copies import opened, sealer
from vertexflow.engine.columns.exact import quick_check
from vertexflow.engine.columns.interpreted import ObjectColumn, object_array
from vertexflow.engine.columns.travel import dumps_within_run, loads_within_run
from vertexflow.engine.pickled import whole
from vertexflow.model.kinds import Kind


class ObjectList:
    """This stands in for an Arrow array between a sender and a receiver. Only another worker gets a pickle of it."""

    def __init__(self, items: NDArray[np.object_]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Selection) -> "ObjectList":
        return ObjectList(self.items[rows].copy() if isinstance(rows, slice) else self.items[rows])

    @functools.cached_property
    def _pickle(self) -> bytes:
        return dumps_within_run(self.items.tolist())

    @property
    def nbytes(self) -> int:
        """The size that it has on its way to another worker."""
        return len(self._pickle)

    def __reduce__(self) -> tuple[Callable[[bytes], "ObjectList"], tuple[bytes]]:
        return _unpickled_list, (self._pickle,)


def _unpickled_list(data: bytes) -> ObjectList:
    return ObjectList(object_array(loads_within_run(data)))


def concatenated(parts: Sequence[pa.Array | ObjectList]) -> pa.Array | ObjectList:
    """Returns one list of the messages that `take` has given from several columns of one kind."""
    if isinstance(parts[0], ObjectList):
        return ObjectList(np.concatenate([part.items for part in parts]))
    return whole(pa.chunked_array(parts))


class HeldMessages(ObjectColumn):
    """Each row is a whole message, which is `Sealed` if it has several readers and one of them could change it."""

    def __init__(self, kind: Kind, size: int, codec: Codec, label: str) -> None:
        super().__init__(kind, size, codec, label, writable=False)
        self._check, self._seal = quick_check(make_column(kind, 0, codec, label)), sealer(kind)

    def check(self, value: object) -> object:
        return self._check(value)

    def by_row(self) -> Any:
        return self

    def __getitem__(self, row: int) -> object:
        return opened(self._items[row])

    def __setitem__(self, row: int, value: object) -> None:
        self._items[row] = self._seal(value)

    def hold(self, rows: slice, values: Sequence[Any]) -> None:
        """Writes values that have already been sealed to these rows."""
        self._items[rows] = object_array(values)

    def take(self, rows: Selection, outside: bool = False) -> ObjectList:
        return ObjectList(self._items).take(rows)

    def put(self, rows: Selection, values: pa.Array | ObjectList, outside: bool = False) -> None:
        if isinstance(values, ObjectList):
            self._items[rows] = values.items
        else:
            stored = column_of(self.kind, values, self.codec, self.label)
            self._items[rows] = object_array([self._seal(stored[row]) for row in range(len(values))])

    def in_arrow(self, rows: Selection) -> pa.Array:
        messages = list(map(opened, self._items[rows]))
        stored = make_column(self.kind, len(messages), self.codec, self.label)
        stored.hold(slice(0, len(messages)), messages)
        return stored.take(slice(0, len(messages)))
