"""Keeps a hash table in columns, for keyed aggregators and for parameters that are dicts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import digest
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import opened
from vertexflow.engine.columns.exact import quick_check


class HashTable(Frame):
    """This table has open addressing, and never grows.

    Keys and values lie in the rows 1 to `count` of two columns. Each bucket of `table` holds such a row, or 0 if it is
    empty. `combine` merges two values of one key.
    """

    count = Counter()
    slot = Counter()  # always -1, so that a failure in `combine` is blamed on no vertex
    keys: Column
    values: Column
    table: NDArray[np.int32]
    mask: int
    combine: Callable[..., object]

    def __init__(self, keys: Column, values: Column, room: int, combine: Callable[..., object]) -> None:
        table = np.zeros(2 << room.bit_length(), np.int32)  # over twice `room`, and a power of two
        super().__init__(count=0, slot=-1, keys=keys, values=values, table=table, mask=len(table) - 1, combine=combine)

    @engine_code
    def find_bucket(self, key: object) -> int:
        """Returns the bucket that holds the key, or else the empty one where it belongs."""
        bucket = digest(key) & self.mask
        while self.table[bucket] and self.keys[self.table[bucket]] != key:
            bucket = (bucket + 1) & self.mask
        return bucket

    @engine_code
    def row(self, key: object) -> int:
        """Returns the row of a key, or 0 if it is not there."""
        row: int = self.table[self.find_bucket(self.keys.check(key))]
        return row


@engine_code
def insert(lookup: HashTable, keys: Column, values: Column, count: int) -> None:
    """Adds the first `count` keys and values, and combines the values of equal keys. The table must have room."""
    for index in range(count):
        key, value = keys[index], values[index]
        bucket = lookup.find_bucket(key)
        row = lookup.table[bucket]
        if row:
            lookup.values[row] = lookup.values.check(lookup.combine(lookup.values[row], value))
        else:
            lookup.count += 1
            lookup.table[bucket] = row = lookup.count
            lookup.keys[row] = key
            lookup.values[row] = value


class InterpretedTable(HashTable):
    """An interpreted run finds its rows through a dict."""

    def __init__(self, keys: Column, values: Column, combine: Callable[..., object]) -> None:
        super().__init__(keys, values, 0, combine)
        self.rows: dict[object, int] = {}

    def row(self, key: object) -> int:
        return self.rows.get(self.keys.check(key), 0)


def insert_by_dict(lookup: InterpretedTable, keys: Column, values: Column, count: int) -> None:
    """Fills an empty table with the first `count` keys and values, and combines the values of equal keys."""
    totals: dict[object, object] = {}
    rows, combine, check = np.arange(count), lookup.combine, quick_check(values)
    for key, value in zip(map(opened, keys.read(rows)), map(opened, values.read(rows)), strict=True):
        totals[key] = check(combine(totals[key], value)) if key in totals else value
    lookup.count, filled = len(totals), slice(1, len(totals) + 1)
    lookup.rows.update(zip(totals, range(filled.start, filled.stop), strict=True))
    lookup.keys.hold(filled, list(totals))
    lookup.values.hold(filled, list(totals.values()))
