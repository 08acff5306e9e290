"""Translates between the user's ids and ranks, which are their positions in sorted order.

The rest of the engine knows a vertex only by its rank or its slot.
"""

import bisect
import numbers
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.kernels import Kernel, Loop
from vertexflow.engine.arrays import Integers, Ranks
from vertexflow.engine.pickled import pickled, python_values, whole
from vertexflow.errors import InputError
from vertexflow.io.source import BINARY_IDS, MOST_VERTICES


def id_class(typ: pa.DataType) -> type:
    """Returns the class of the ids in a column of this type."""
    return str if typ == pa.large_string() else BINARY_IDS.get(typ, int)


def comparable(ids: pa.Array) -> pa.Array:
    """Returns UUIDs as their bytes, which Arrow can sort and look up, and other ids as they are."""
    return ids.cast(pa.large_binary()) if ids.type == pa.uuid() else ids


@Kernel
@engine_code
def _bucket_starts(ids: NDArray[np.int64], shift: int, starts: NDArray[np.int32]) -> None:
    """Fills `starts`, which is all zeros, with the first rank of each bucket."""
    for rank in range(len(ids)):
        starts[(ids[rank] >> shift) - (ids[0] >> shift) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]


class NumberIndex(Frame):
    """Finds ranks among sorted integers: their high bits pick a bucket, which holds about one of them."""

    ids: NDArray[np.int64]
    starts: NDArray[np.int32]  # by bucket, its first rank
    low: int  # the least id
    high: int  # the greatest id
    shift: int  # how many low bits of an id play no part in its bucket
    unbroken: int  # 1 if the ids have no gaps, and so need no buckets. A bool would be compiled in.

    def __init__(self, ids: NDArray[np.int64]) -> None:
        low, high = (int(ids[0]), int(ids[-1])) if len(ids) else (0, -1)
        shift = min(63, ((high - low) // (2 * len(ids) + 1)).bit_length())
        unbroken = high - low < len(ids)
        starts = np.zeros(0 if unbroken else (high >> shift) - (low >> shift) + 2, np.int32)
        if not unbroken:
            _bucket_starts(ids, shift, starts)
        super().__init__(ids=ids, starts=starts, low=low, high=high, shift=shift, unbroken=int(unbroken))

    @engine_code
    def find(self, id: int) -> int:
        """Returns the rank of an id, or -1 if there is no such id."""
        if id < self.low or id > self.high:
            return -1
        if self.unbroken:
            return id - self.low
        bucket = (id >> self.shift) - (self.low >> self.shift)
        first, stop = self.starts[bucket], self.starts[bucket + 1]
        while stop - first > 1:
            middle = (first + stop) >> 1
            if self.ids[middle] <= id:
                first = middle
            else:
                stop = middle
        return first if first < stop and (self.shift == 0 or self.ids[first] == id) else -1

    @cached_property
    def _find_all(self) -> Loop:
        return Loop(_find_all, self, self.ids, self.starts, compiled=True)

    def find_all(self, ids: Integers) -> NDArray[np.int32]:
        """Returns what `find` does for each of these ids."""
        ranks = np.empty(len(ids), np.int32)
        self._find_all(self, np.ascontiguousarray(ids, np.int64), ranks)
        return ranks


@engine_code
def _find_all(index: NumberIndex, ids: NDArray[np.int64], ranks: Ranks) -> None:
    for i in range(len(ids)):
        ranks[i] = index.find(ids[i])


class Ids:
    """Holds all of a graph's ids, in order.

    `sides` has one sorted array, or two if the graph is bipartite. The ranks of side 1 follow those of side 0. If the
    ids are Python objects, `labels` lists them, and the arrays hold indices into that list.

    Unless the ids are one side of 64-bit integers they are `opaque`, and programs hold ranks for them. The user's own
    form of an id is called its original.
    """

    def __init__(self, sides: Sequence[pa.Array], labels: Sequence[Hashable] | None = None) -> None:
        self.sides = tuple(sides)
        self.labels = labels
        self.count = sum(map(len, sides))
        self.split = len(sides[0])  # the first rank of side 1
        self.bipartite = len(sides) == 2
        self.opaque = self.bipartite or labels is not None or sides[0].type != pa.int64()
        if self.count > MOST_VERTICES:
            raise InputError(f"the graph has {self.count:,} vertices, and the limit is {MOST_VERTICES:,}")

    @cached_property
    def indexes(self) -> list[NumberIndex | None]:
        """For each side, the index of its ids if they are 64-bit integers."""
        return [NumberIndex(side.to_numpy()) if side.type == pa.int64() else None for side in self.sides]

    def find(self, values: pa.Array, side: int = 0) -> NDArray[np.int32]:
        """Returns the ranks of values that have the type of that side's array, and -1 for those that are not in it."""
        if index := self.indexes[side]:
            ranks = index.find_all(whole(values).to_numpy())
        else:
            positions = pc.index_in(comparable(values), value_set=comparable(self.sides[side]))
            ranks = positions.fill_null(-1).to_numpy().astype(np.int32)
        return np.where(ranks < 0, ranks, ranks + np.int32(self.split)) if side else ranks

    def encode(self, originals: pa.Array) -> NDArray[np.int32]:
        """Returns the ranks of the user's ids, and -1 for nulls and unknown ids. It is the inverse of `decode`."""
        originals = whole(originals)
        if not self.bipartite:
            return self.encode_on(0, originals)
        if not originals.null_count and (pa.types.is_integer(originals.type) or originals.type == pa.large_string()):
            first, second = self.encode_on(0, originals), self.encode_on(1, originals)
            if not ((first >= 0) & (second >= 0)).any():
                ranks: NDArray[np.int32] = np.maximum(first, second)
                return ranks
        return np.array([self.rank_of(value) for value in python_values(originals)], np.int32)

    def encode_on(self, side: int, originals: pa.Array) -> NDArray[np.int32]:
        """Returns the ranks of the user's ids on one side, and -1 for those that it lacks."""
        known, typ = self.sides[side].type, originals.type
        if known == pa.large_string():
            alike = pa.types.is_string(typ) or pa.types.is_large_string(typ)
        elif known in BINARY_IDS:
            alike = typ == known
        else:
            alike = pa.types.is_integer(typ) and (typ == pa.uint64()) == (known == pa.uint64())
        if alike and self.labels is None and not originals.null_count:
            return self.find(originals.cast(known), side)
        return np.array([self._rank_on(side, value) for value in python_values(originals)], np.int32)

    def rank_of(self, original: object) -> int:
        """Returns the rank of one id, or -1 if there is no such id.

        A bipartite graph's id is `(side, id)`, or the bare id if only one side has it.
        """
        if self.bipartite and isinstance(original, tuple) and len(original) == 2 and original[0] in (0, 1):
            return self._rank_on(int(original[0]), original[1])
        found = [rank for side in range(len(self.sides)) if (rank := self._rank_on(side, original)) >= 0]
        if len(found) > 1:
            raise InputError(f"both sides of the graph have the id {original!r}: write (0, id) or (1, id)")
        return found[0] if found else -1

    def require(self, original: object, role: str) -> int:
        """Returns the rank of one id, or raises an `InputError` that calls it `role`, such as "the source"."""
        rank = self.rank_of(original)
        if rank < 0:
            example = f" (its ids are like {self.original(0)!r})" if self.count else ""
            raise InputError(f"{role} is {original!r}, but the graph has no such vertex{example}")
        return rank

    def require_all(self, originals: Sequence[object] | pa.Array, role: str) -> NDArray[np.int32]:
        """Returns what `require` does for each of these ids."""
        if not isinstance(originals, pa.Array):
            ranks = {value: self.require(value, role) for value in dict.fromkeys(originals)}
            return np.array([ranks[value] for value in originals], np.int32)
        found = self.encode(originals)
        unknown = np.flatnonzero(found < 0)
        if len(unknown):
            self.require(python_values(originals.slice(unknown[0], 1))[0], role)  # raises
        return found

    def _rank_on(self, side: int, value: Any) -> int:
        ids = self.sides[side]
        if self.labels is not None:
            value = self._label_indices.get(value) if isinstance(value, Hashable) else None
        wanted = numbers.Integral if pa.types.is_integer(ids.type) else id_class(ids.type)
        if type(value) is bool or not issubclass(type(value), wanted):
            return -1
        position = bisect.bisect_left(range(len(ids)), value, key=lambda i: ids[i].as_py())
        return position + side * self.split if position < len(ids) and ids[position].as_py() == value else -1

    @cached_property
    def _label_indices(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def original(self, rank: int) -> object:
        """Returns the user's id of a rank."""
        side = int(rank >= self.split)
        value = self.sides[side][rank - side * self.split].as_py()
        value = value if self.labels is None else self.labels[value]
        return (side, value) if self.bipartite else value

    @cached_property
    def _originals(self) -> pa.Array:
        if self.labels is not None:
            return pickled(self.labels[position] for side in self.sides for position in side.to_pylist())
        if self.sides[0].type != self.sides[-1].type:
            return pickled(value for side in self.sides for value in side.to_pylist())
        return pa.concat_arrays(self.sides) if self.bipartite else self.sides[0]

    def decode(self, ranks: Ranks) -> pa.Array:
        """Returns the user's ids, with a null for a rank out of range. Those of a bipartite graph are structs."""
        absent = (ranks < 0) | (ranks >= self.count)
        ids = self._originals.take(pa.array(ranks, mask=absent if absent.any() else None))
        if not self.bipartite:
            return ids
        sides = pa.array((ranks >= self.split).astype(np.int64))
        return pa.StructArray.from_arrays([sides, ids], ["side", "id"], mask=pa.array(absent))

    def columns(self, ranks: Ranks, name: str = "id") -> dict[str, pa.Array]:
        """Returns the ids as the leading columns of a table: `name`, after "side" if the graph is bipartite."""
        ids = self.decode(ranks)
        return {"side": ids.field(0), name: ids.field(1)} if self.bipartite else {name: ids}

    def subset(self, ranks: Ranks) -> "Ids":
        """Returns the ids of a graph that keeps only these ranks, which must ascend."""
        cut = np.searchsorted(ranks, self.split)
        kept = ranks[:cut], ranks[cut:] - self.split
        return Ids([side.take(rows) for side, rows in zip(self.sides, kept, strict=False)], self.labels)
