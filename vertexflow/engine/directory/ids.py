"""Translates between the user's ids and ranks, which are their positions in sorted order.

The ids are sharded, so a method may ask other workers. Those that take arrays ask each worker once.
"""

import bisect
import itertools
import numbers
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.arrays import Indices, Offsets, Ranks
from vertexflow.engine.directory.insertion import NOWHERE, Lineage
from vertexflow.engine.directory.searching import distinct, factorized
from vertexflow.engine.directory.sharded import even_starts, fetch, joined
from vertexflow.engine.directory.sorted_ids import IdShard, Keep, SortedIds, in_memory, share_ids
from vertexflow.engine.pickled import pickled, python_values, whole
from vertexflow.engine.worker import Job, Worker
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.source import BINARY_IDS, MOST_VERTICES
from vertexflow.model.facts import SIDES, VertexTypes

_NO_RANKS: Ranks = np.zeros(0, np.int32)


def id_class(typ: pa.DataType) -> type:
    """Returns the class of the ids in a column of this type."""
    return str if typ == pa.large_string() else BINARY_IDS.get(typ, int)


class Ids:
    """Stands for all of a graph's ids, in order.

    `sides` has one sorted array, or one for each of the `types`. The ranks of each side follow those of the one before.
    If the ids are Python objects, `labels` lists them on every worker, and the arrays hold indices into that list.

    Unless the ids are 64-bit integers without types they are `opaque`, and programs hold ranks for them. The user's own
    form of an id is called its original.
    """

    def __init__(
        self,
        sides: Sequence[SortedIds],
        labels: Sequence[Hashable] | None = None,
        types: VertexTypes | None = None,
        lineage: Lineage | None = None,
    ) -> None:
        self.sides = tuple(sides)
        self.labels = labels
        self.types = types
        self.lineage = lineage or Lineage()
        self.firsts = list(itertools.accumulate(map(len, sides), initial=0))  # each side's first rank, and then `count`
        self.count = self.firsts[-1]
        self.opaque = types is not None or labels is not None or sides[0].type != pa.int64()
        self.are_text = types is None and labels is None and sides[0].type == pa.large_string()
        if self.count > MOST_VERTICES:
            raise InputError(f"the graph has {self.count:,} vertices, and the limit is {MOST_VERTICES:,}")

    @property
    def have_named_types(self) -> bool:
        """Whether there are types other than the two sides of a bipartite graph. The edges then have types too."""
        return self.types not in (None, SIDES)

    @property
    def starts(self) -> Offsets:
        """The ranks at which to shard an array by rank, so that it lies with the ids as far as it can."""
        starts = self.sides[0].array.starts
        return even_starts(self.count, len(starts) - 1) if self.types else starts

    def sides_of(self, ranks: Ranks) -> Indices:
        """Returns the side that each of these ranks is on."""
        return np.searchsorted(self.firsts[1:-1], ranks, side="right")

    def rows_by_side(self, types: pa.Array) -> list[Indices]:
        """Returns, for each side, the rows of a column of types that name it."""
        assert self.types
        codes = decoded(whole(types)).dictionary_encode(null_encoding="encode")
        names, rows = codes.dictionary.to_pylist(), codes.indices.to_numpy()
        return [np.flatnonzero(rows == names.index(name)) if name in names else NOWHERE for name in self.types.names]

    def split_by_side(self, originals: Iterable[object]) -> dict[int, list[object]]:
        """Returns the bare ids for each side among some new ones, each of which must name its type if there are any."""
        if not self.types:
            return {0: list(originals)}
        by_side: dict[int, list[object]] = {}
        for id in originals:
            if not (isinstance(id, tuple) and len(id) == 2 and id[0] in self.types.names):
                choices = " or ".join(map(repr, self.types.names))
                raise InputError(f"a new vertex is named ({self.types.column}, id), with {choices} first, not {id!r}")
            by_side.setdefault(self.types.names.index(id[0]), []).append(id[1])
        return by_side

    def find(self, values: pa.Array, side: int = 0) -> NDArray[np.int32]:
        """Returns the ranks of values that have the type of that side's array, and -1 for those that are not in it."""
        ranks = self.sides[side].find(values)
        return np.where(ranks < 0, ranks, ranks + np.int32(self.firsts[side])) if side else ranks

    def caching(self, ranks: Ranks = _NO_RANKS) -> "Ids":
        """Returns a copy for one thread that will ask about many single ids, and above all those of these ranks."""
        sides = [side.caching(own) for side, own in zip(self.sides, self._by_side(ranks), strict=True)]
        return self if sides == list(self.sides) else Ids(sides, self.labels, self.types, self.lineage)

    def _by_side(self, ranks: Ranks) -> list[Ranks]:
        """Returns the positions of those of the ranks that are on each side."""
        return [ranks[(ranks >= first) & (ranks < stop)] - first for first, stop in itertools.pairwise(self.firsts)]

    def encode(self, originals: pa.Array) -> NDArray[np.int32]:
        """Returns the ranks of the user's ids, and -1 for nulls and unknown ids. It is the inverse of `decode`."""
        originals = whole(originals)
        if not self.types:
            return self.encode_on(0, originals)
        typ = pa.null() if originals.null_count else originals.type
        if pa.types.is_struct(typ) and typ.names == [self.types.column, "id"]:
            ranks = np.full(len(originals), -1, np.int32)
            for side, rows in enumerate(self.rows_by_side(originals.field(0))):
                ranks[rows] = self.encode_on(side, originals.field(1).take(rows))
            return ranks
        if pa.types.is_integer(typ) or typ == pa.large_string():
            by_side = np.array([self.encode_on(side, originals) for side in range(len(self.sides))])
            if ((by_side >= 0).sum(axis=0) <= 1).all():
                return np.asarray(by_side.max(axis=0))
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

        Where there are types, an id is `(type, id)`, or the bare id if only one type has it.
        """
        if not self.types:
            return self._rank_on(0, original)
        names = self.types.names
        if isinstance(original, tuple) and len(original) == 2 and original[0] in names:
            return self._rank_on(names.index(original[0]), original[1])
        found = {name: rank for side, name in enumerate(names) if (rank := self._rank_on(side, original)) >= 0}
        if len(found) > 1:
            holders = "both sides of the graph have" if self.types == SIDES else "several types of vertex have"
            choices = " or ".join(f"({name!r}, id)" for name in found)
            raise InputError(f"{holders} the id {original!r}: write {choices}")
        return max(found.values(), default=-1)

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
        return position + self.firsts[side] if position >= 0 else -1

    @cached_property
    def _label_indices(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels or ())}

    def original(self, rank: int) -> object:
        """Returns the user's id of a rank."""
        side = bisect.bisect_right(self.firsts, rank) - 1
        value = self.sides[side].at(rank - self.firsts[side])
        value = value if self.labels is None else self.labels[value]
        return (self.types.names[side], value) if self.types else value

    def _originals(self, ascending: Ranks) -> pa.Array:
        """Returns the user's ids of some ranks, without their types."""
        pairs = zip(self.sides, self._by_side(ascending), strict=True)
        parts = [side.take(own) for side, own in pairs if len(side)] or [self.sides[0].shard.items]
        if self.labels is not None:
            return pickled(self.labels[position] for part in parts for position in part.to_pylist())
        if len({part.type for part in parts}) > 1:
            return pickled(value for part in parts for value in part.to_pylist())
        return joined(parts)

    def decode(self, ranks: Ranks) -> pa.Array:
        """Returns the user's ids, with a null for a rank out of range. Those that have types are structs."""
        absent = (ranks < 0) | (ranks >= self.count)
        if not (self.types or self.labels is not None or absent.any()):
            return self.sides[0].take(ranks)
        rows = np.zeros(len(ranks), np.int32)
        wanted, rows[~absent] = factorized(ranks[~absent])
        ids = self._originals(wanted).take(pa.array(rows, mask=absent if absent.any() else None))
        if not self.types:
            return ids
        names = pa.array(self.types.names, pa.large_string() if self.have_named_types else pa.int64())
        members = [names.take(self.sides_of(ranks)), ids]
        return pa.StructArray.from_arrays(members, [self.types.column, "id"], mask=pa.array(absent))

    def columns(self, ranks: Ranks) -> dict[str, pa.Array]:
        """Returns the ids as the leading columns of a table: "id", after that of their types if they have any."""
        ids = self.decode(ranks)
        return {self.types.column: ids.field(0), "id": ids.field(1)} if self.types else {"id": ids}

    def as_held(self, ranks: Ranks) -> NDArray[np.int64]:
        """Returns what a program holds for the ids of these ranks: the ranks if ids are opaque, and else the ids."""
        return ranks.astype(np.int64) if self.opaque else self.sides[0].take(ranks).to_numpy()

    def find_held(self, held: NDArray[np.int64]) -> Ranks:
        """Returns the ranks of ids as a program holds them, and -1 for those that are no vertex's."""
        return np.where((held >= 0) & (held < self.count), held, -1) if self.opaque else self.find(pa.array(held))

    def resharded(self, starts: Offsets, keep: Keep = in_memory) -> Job["Ids"]:
        """Returns the same ids, with each worker holding those of the ranks from its item of `starts` on."""
        sides = []
        for side, first in zip(self.sides, self.firsts, strict=False):
            sides.append((yield from side.resharded(np.clip(starts - first, 0, len(side)), keep)))
        return Ids(sides, self.labels, self.types, self.lineage)

    def subset(self, worker: Worker, ranks: Ranks) -> Job[tuple["Ids", Ranks]]:
        """Returns the ids of only those ranks that any worker gives, and the new rank of each of this worker's."""
        wanted, indices = factorized(ranks)
        sides: list[SortedIds] = []
        new_ranks = [_NO_RANKS]
        for side, positions in zip(self.sides, self._by_side(wanted), strict=True):
            kept, new_positions = yield from _subset_of_side(worker, side, positions)
            new_ranks.append(new_positions + sum(map(len, sides)))
            sides.append(kept)
        return Ids(sides, self.labels, self.types), np.concatenate(new_ranks).astype(np.int32)[indices]


def _subset_of_side(worker: Worker, side: SortedIds, ascending: Ranks) -> Job[tuple[SortedIds, Ranks]]:
    """Returns the ids at the positions that any worker gives, and the new position of each of this worker's."""
    asked = [_NO_RANKS]
    yield from fetch(side.array.starts, ascending, asked.append)
    rows = distinct(np.concatenate(asked))
    kept = yield from share_ids(worker, IdShard(side.shard.take(rows)))
    answers = yield from fetch(side.array.starts, ascending, lambda own: kept.array.first + np.searchsorted(rows, own))
    return kept, np.concatenate([_NO_RANKS, *answers])
