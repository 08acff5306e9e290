"""A hash table over columns, for keyed aggregators and for dicts that are parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import digest
from vertexflow.engine.columns.column import Column


class HashTable(Frame):
    """Keys and values lie in rows 1 to `count`. `table` holds those rows, and 0 where it is empty."""

    count = Counter()
    slot = Counter()  # no vertex is at work, should `combine` fail
    keys: Column
    values: Column
    table: NDArray[np.int32]
    mask: int
    combine: Callable[[Any, Any], Any]

    def __init__(self, keys: Column, values: Column, room: int, combine: Callable[[Any, Any], Any]) -> None:
        table = np.zeros(2 << room.bit_length(), np.int32)
        super().__init__(count=0, slot=-1, keys=keys, values=values, table=table, mask=len(table) - 1, combine=combine)

    @engine_code
    def place(self, key: Any) -> int:
        place = digest(key) & self.mask
        while self.table[place] and self.keys[self.table[place]] != key:
            place = (place + 1) & self.mask
        return place

    @engine_code
    def row(self, key: Any) -> int:
        """0 if the key is not there."""
        return self.table[self.place(self.keys.check(key))]  # type: ignore[no-any-return]


@engine_code
def insert(lookup: Any, keys: Any, values: Any, count: int) -> None:
    for index in range(count):
        key, value = keys[index], values[index]
        place = lookup.place(key)
        row = lookup.table[place]
        if row:
            lookup.values[row] = lookup.values.check(lookup.combine(lookup.values[row], value))
        else:
            lookup.count += 1
            lookup.table[place] = row = lookup.count
            lookup.keys[row] = key
            lookup.values[row] = value
