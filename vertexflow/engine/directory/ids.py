"""Translates between the user's ids and ranks, which are their positions in sorted order.

The ids are sharded, so a method may ask other workers. Those that take arrays ask each worker once.
"""

import numbers
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.arrays import Offsets, Ranks
from vertexflow.engine.directory.searching import distinct, factorized
from vertexflow.engine.directory.sharded import even_starts, fetch, joined
from vertexflow.engine.directory.sorted_ids import IdShard, Keep, SortedIds, in_memory, share_ids
from vertexflow.engine.pickled import pickled, python_values, whole
from vertexflow.engine.worker import Job, Worker
from vertexflow.errors import InputError
from vertexflow.io.source import BINARY_IDS, MOST_VERTICES

_NO_RANKS: Ranks = np.zeros(0, np.int32)


def id_class(typ: pa.DataType) -> type:
    """Returns the class of the ids in a column of this type."""
    return str if typ == pa.large_string() else BINARY_IDS.get(typ, int)


class Ids:
    """Stands for all of a graph's ids, in order.

    `sides` has one sorted array, or two if the graph is bipartite. The ranks of side 1 follow those of side 0. If the
    ids are Python objects, `labels` lists them on every worker, and the arrays hold indices into that list.

    Unless the ids are one side of 64-bit integers they are `opaque`, and programs hold ranks for them. The user's own
    form of an id is called its original.
    """

    def __init__(self, sides: Sequence[SortedIds], labels: Sequence[Hashable] | None = None) -> None:
        self.sides = tuple(sides)
        self.labels = labels
        self.count = sum(map(len, sides))
        self.split = len(sides[0])  # the first rank of side 1
        self.bipartite = len(sides) == 2
        self.opaque = self.bipartite or labels is not None or sides[0].type != pa.int64()
        self.are_text = not self.bipartite and labels is None and sides[0].type == pa.large_string()
        if self.count > MOST_VERTICES:
            raise InputError(f"the graph has {self.count:,} vertices, and the limit is {MOST_VERTICES:,}")

    @property
    def starts(self) -> Offsets:
        """The ranks at which to shard an array by rank, so that it lies with the ids as far as it can."""
        starts = self.sides[0].array.starts
        return even_starts(self.count, len(starts) - 1) if self.bipartite else starts

    def find(self, values: pa.Array, side: int = 0) -> NDArray[np.int32]:
        """Returns the ranks of values that have the type of that side's array, and -1 for those that are not in it."""
        ranks = self.sides[side].find(values)
        return np.where(ranks < 0, ranks, ranks + np.int32(self.split)) if side else ranks

    def caching(self, ranks: Ranks = _NO_RANKS) -> "Ids":
        """Returns a copy for one thread that will ask about many single ids, and above all those of these ranks."""
        sides = [side.caching(own) for side, own in zip(self.sides, self._by_side(ranks), strict=False)]
        return self if sides == list(self.sides) else Ids(sides, self.labels)

    def _by_side(self, ranks: Ranks) -> tuple[Ranks, Ranks]:
        """Returns the positions of those of the ranks that are on each side."""
        return ranks[ranks < self.split], ranks[ranks >= self.split] - self.split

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
        return np.array(list(map(self.caching().rank_of, python_values(originals))), np.int32)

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
        ids = self.caching()
        return np.array([ids._rank_on(side, value) for value in python_values(originals)], np.int32)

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
            ids = self.caching()
            ranks = {value: ids.require(value, role) for value in dict.fromkeys(originals)}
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
        position = ids.position_of(value)
        return position + side * self.split if position >= 0 else -1

    @cached_property
    def _label_indices(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def original(self, rank: int) -> object:
        """Returns the user's id of a rank."""
        side = int(rank >= self.split)
        value = self.sides[side].at(rank - side * self.split)
        value = value if self.labels is None else self.labels[value]
        return (side, value) if self.bipartite else value

    def _originals(self, ascending: Ranks) -> pa.Array:
        """Returns the user's ids of some ranks, without their sides."""
        parts = [side.take(own) for side, own in zip(self.sides, self._by_side(ascending), strict=False)]
        if self.labels is not None:
            return pickled(self.labels[position] for part in parts for position in part.to_pylist())
        if parts[0].type != parts[-1].type:
            return pickled(value for part in parts for value in part.to_pylist())
        return joined(parts)

    def decode(self, ranks: Ranks) -> pa.Array:
        """Returns the user's ids, with a null for a rank out of range. Those of a bipartite graph are structs."""
        absent = (ranks < 0) | (ranks >= self.count)
        if not (self.bipartite or self.labels is not None or absent.any()):
            return self.sides[0].take(ranks)
        rows = np.zeros(len(ranks), np.int32)
        wanted, rows[~absent] = factorized(ranks[~absent])
        ids = self._originals(wanted).take(pa.array(rows, mask=absent if absent.any() else None))
        if not self.bipartite:
            return ids
        sides = pa.array((ranks >= self.split).astype(np.int64))
        return pa.StructArray.from_arrays([sides, ids], ["side", "id"], mask=pa.array(absent))

    def columns(self, ranks: Ranks, name: str = "id") -> dict[str, pa.Array]:
        """Returns the ids as the leading columns of a table: `name`, after "side" if the graph is bipartite."""
        ids = self.decode(ranks)
        return {"side": ids.field(0), name: ids.field(1)} if self.bipartite else {name: ids}

    def as_held(self, ranks: Ranks) -> NDArray[np.int64]:
        """Returns what a program holds for the ids of these ranks: the ranks if ids are opaque, and else the ids."""
        return ranks.astype(np.int64) if self.opaque else self.sides[0].take(ranks).to_numpy()

    def find_held(self, held: NDArray[np.int64]) -> Ranks:
        """Returns the ranks of ids as a program holds them, and -1 for those that are no vertex's."""
        return np.where((held >= 0) & (held < self.count), held, -1) if self.opaque else self.find(pa.array(held))

    def resharded(self, starts: Offsets, keep: Keep = in_memory) -> Job["Ids"]:
        """Returns the same ids, with each worker holding those of the ranks from its item of `starts` on."""
        sides = []
        for side, first in zip(self.sides, (0, self.split), strict=False):
            sides.append((yield from side.resharded(np.clip(starts - first, 0, len(side)), keep)))
        return Ids(sides, self.labels)

    def subset(self, worker: Worker, ranks: Ranks) -> Job[tuple["Ids", Ranks]]:
        """Returns the ids of only those ranks that any worker gives, and the new rank of each of this worker's."""
        wanted, indices = factorized(ranks)
        sides: list[SortedIds] = []
        new_ranks = [_NO_RANKS]
        for side, positions in zip(self.sides, self._by_side(wanted), strict=False):
            kept, new_positions = yield from _subset_of_side(worker, side, positions)
            new_ranks.append(new_positions + sum(map(len, sides)))
            sides.append(kept)
        return Ids(sides, self.labels), np.concatenate(new_ranks).astype(np.int32)[indices]


def _subset_of_side(worker: Worker, side: SortedIds, ascending: Ranks) -> Job[tuple[SortedIds, Ranks]]:
    """Returns the ids at the positions that any worker gives, and the new position of each of this worker's."""
    asked = [_NO_RANKS]
    yield from fetch(side.array.starts, ascending, asked.append)
    rows = distinct(np.concatenate(asked))
    kept = yield from share_ids(worker, IdShard(side.shard.take(rows)))
    answers = yield from fetch(side.array.starts, ascending, lambda own: kept.array.first + np.searchsorted(rows, own))
    return kept, np.concatenate([_NO_RANKS, *answers])
