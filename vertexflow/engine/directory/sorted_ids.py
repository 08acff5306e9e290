"""Holds the sorted ids of one side of a graph, a range on each worker. An id's position is its index in them."""

import bisect
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.arrays import Indices, Offsets
from vertexflow.engine.directory.searching import IntegerIndex, count_below
from vertexflow.engine.directory.sharded import Shard, Sharded, holders_of, piece_of, resharded, share, split
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather

Item = TypeVar("Item", bound=np.generic)

_HASHED_SHARE = 4  # a table of a shard's ids pays for looking up more than one id for every so many of them
_PAGE = 1024  # ids that are fetched with a single one, which takes hardly longer than fetching it alone


class Keep(Protocol):
    """This returns an array, or a copy on disk, to keep for as long as a graph lives."""

    def __call__(self, array: NDArray[Item], /) -> NDArray[Item]: ...


def in_memory(array: NDArray[Item], /) -> NDArray[Item]:
    """Keeps an array as it is."""
    return array


def comparable(ids: pa.Array) -> pa.Array:
    """Returns UUIDs as their bytes, which Arrow can sort and look up, and other ids as they are."""
    return ids.cast(pa.large_binary()) if ids.type == pa.uuid() else ids


def text_bytes(ids: pa.Array) -> int:
    """Returns the size of some ids, or 0 if they are integers."""
    return 0 if pa.types.is_integer(ids.type) else int(ids.nbytes)


def _kept(ids: pa.Array, keep: Keep) -> pa.Array:
    """Returns the same ids in arrays that `keep` has stored."""
    if isinstance(ids, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(ids.type, _kept(ids.storage, keep))
    buffers = [None if part is None else pa.py_buffer(keep(np.frombuffer(part, np.uint8))) for part in ids.buffers()]
    return pa.Array.from_buffers(ids.type, len(ids), buffers, null_count=0, offset=ids.offset)


def _bisect(ids: pa.Array, value: Any) -> int:
    """Returns how many of some sorted ids are less than a Python value."""
    return bisect.bisect_left(range(len(ids)), value, key=lambda index: ids[index].as_py())


def _index_of(ids: pa.Array, value: object) -> int:
    """Returns the index of a Python value among some sorted ids, or -1."""
    index = _bisect(ids, value)
    return index if index < len(ids) and ids[index].as_py() == value else -1


class IdShard(Shard[pa.Array]):
    """Finds ids among the distinct, sorted ones that it holds."""

    @cached_property
    def index(self) -> IntegerIndex:
        """The index of its ids, which must be signed integers."""
        return IntegerIndex(self.items.to_numpy())

    @cached_property
    def _keys(self) -> pa.Array:
        return comparable(self.items)

    def find(self, values: pa.Array) -> NDArray[np.int32]:
        """Returns the index of each of these values of its type, and -1 for those that it lacks."""
        if self.items.type == pa.int64():
            return self.index.find_all(whole(values).to_numpy())
        keys, values = self._keys, comparable(whole(values)).cast(self._keys.type)
        if _HASHED_SHARE * len(values) >= len(keys):
            return np.asarray(pc.index_in(values, value_set=keys).fill_null(-1).to_numpy(), np.int32)
        indices = count_below(keys, values).clip(max=len(keys) - 1)
        return np.where(pc.equal(keys.take(indices), values), indices, -1).astype(np.int32)

    def index_of(self, value: object) -> int:
        """Returns the index of one Python value, or -1."""
        return _index_of(self.items, value)

    def page_of(self, value: object) -> tuple[int, pa.Array]:
        """Returns the first index and the ids of the page on which a Python value is, or would be."""
        first = min(_bisect(self.items, value), len(self.items) - 1) // _PAGE * _PAGE
        return first, piece_of(self.items, first, first + _PAGE)


class _Excerpt(NamedTuple):
    """These are some of the ids, in order."""

    positions: Indices
    ids: pa.Array


@dataclass
class _Cache:
    """This holds other workers' ids: some that were fetched in one batch, and the page of each that was asked for."""

    batch: _Excerpt
    pages: dict[int, pa.Array] = field(default_factory=dict)  # by their first position
    firsts: list[tuple[Any, int]] = field(default_factory=list)  # each page's first id and position, in order

    def add(self, position: int, page: pa.Array) -> None:
        if position not in self.pages:
            self.pages[position] = page
            bisect.insort(self.firsts, (page[0].as_py(), position))

    def position_of(self, value: object) -> int:
        """Returns the position of a Python value, or -1 if that is not held."""
        if (index := _index_of(self.batch.ids, value)) >= 0:
            return int(self.batch.positions[index])
        if before := bisect.bisect_right(self.firsts, value, key=lambda first: first[0]):  # type: ignore[call-overload]
            position: int = self.firsts[before - 1][1]
            if (index := _index_of(self.pages[position], value)) >= 0:
                return position + index
        return -1


@dataclass(frozen=True, eq=False)
class SortedIds:
    """Every worker knows where each shard begins, so it can tell whom to ask about any id or position."""

    array: Sharded[pa.Array]
    shard: IdShard
    holders: list[int]  # the workers whose shards have any ids
    splitters: list[Any]  # the first id of each of those shards
    last: Any  # the greatest id, if there is any
    _cache: _Cache | None = None

    def __len__(self) -> int:
        return len(self.array)

    @property
    def type(self) -> pa.DataType:
        return self.shard.items.type

    @property
    def is_unbroken(self) -> bool:
        """Whether the ids are signed integers without a gap, so that each follows from its position."""
        return self.type == pa.int64() and len(self) > 0 and self.last - self.splitters[0] < len(self)

    def find(self, values: pa.Array) -> NDArray[np.int32]:
        """Returns the position of each of these values of its type, and -1 for those that it lacks."""
        if not (self.array.worker.peers and self.holders):
            return self.shard.find(values)
        values = whole(values)
        if self.is_unbroken:
            numbers = values.to_numpy()
            is_known = (numbers >= self.splitters[0]) & (numbers <= self.last)
            return np.asarray(np.where(is_known, numbers - self.splitters[0], -1), np.int32)
        coded = pc.dictionary_encode(comparable(values))
        return np.asarray(self._find_distinct(coded.dictionary)[coded.indices.to_numpy()])

    def rows_by_holder(self, values: pa.Array) -> dict[int, Indices]:
        """Returns which of some `comparable` values each worker's shard has, or would have, if any."""
        if len(self.holders) < 2:
            return {max(self.holders, default=0): np.arange(len(values))} if len(values) else {}
        splitters = pa.array([id.bytes if isinstance(id, UUID) else id for id in self.splitters], values.type)
        shards = count_below(splitters, values)
        is_first = pc.equal(splitters.take(shards.clip(max=len(splitters) - 1)), values).to_numpy(zero_copy_only=False)
        shards = np.maximum(shards - 1 + is_first, 0)
        by_holder = zip(self.holders, split(np.arange(len(splitters) + 1), shards), strict=True)
        return {holder: own for holder, own in by_holder if len(own)}

    def _find_distinct(self, values: pa.Array) -> NDArray[np.int32]:
        rows = self.rows_by_holder(values)
        positions = np.empty(len(values), np.int32)
        asked = {peer: values.take(own) for peer, own in rows.items()}
        for holder, found in self.array.ask(IdShard.find, asked).items():
            positions[rows[holder]] = np.where(found < 0, -1, found + self.array.starts[holder])
        return positions

    def take(self, positions: Indices) -> pa.Array:
        """Returns the ids at these positions."""
        if self.is_unbroken:
            return pa.array(np.add(positions, self.splitters[0], dtype=np.int64))
        return self.array.take(positions)

    def position_of(self, value: Any) -> int:
        """Returns the position of one Python value of the ids' class, or -1."""
        if not self.holders or not self.splitters[0] <= value <= self.last:
            return -1
        if self.is_unbroken:
            return int(value) - int(self.splitters[0])
        holder = self.holders[bisect.bisect_right(self.splitters, value) - 1]
        first = int(self.array.starts[holder])
        if self._cache is None or holder == self.array.worker.index:
            index = self.array.ask(IdShard.index_of, {holder: value})[holder]
            return first + index if index >= 0 else -1
        if (position := self._cache.position_of(value)) >= 0:
            return position
        index, page = self.array.ask(IdShard.page_of, {holder: value})[holder]
        self._cache.add(first + index, page)
        return self._cache.position_of(value)

    def at(self, position: int) -> Any:
        """Returns the id at one position, as a Python value."""
        array, cache = self.array, self._cache
        if 0 <= position - array.first < len(array.own):
            return array.own[position - array.first].as_py()
        if cache is None or self.is_unbroken:
            return self.take(np.array([position]))[0].as_py()
        index = int(cache.batch.positions.searchsorted(position))
        if index < len(cache.batch.positions) and cache.batch.positions[index] == position:
            return cache.batch.ids[index].as_py()
        holder = int(holders_of(array.starts, np.array(position)))
        page, index = divmod(position - int(array.starts[holder]), _PAGE)
        if position - index not in cache.pages:
            bounds = page * _PAGE, (page + 1) * _PAGE
            cache.add(position - index, array.ask(Shard.between, {holder: bounds})[holder])
        return cache.pages[position - index][index].as_py()

    def caching(self, positions: Indices) -> "SortedIds":
        """Returns a copy for one thread that will ask about many single ids, and above all those at these positions.

        It fetches those at once. Any other comes with its page, so the questions are few, however many ids it meets.
        """
        array = self.array
        if not array.worker.peers or self.is_unbroken:
            return self
        foreign = np.sort(positions[(positions < array.first) | (positions >= array.first + len(array.own))])
        return replace(self, _cache=_Cache(_Excerpt(foreign.astype(np.int64), self.take(foreign))))

    def resharded(self, starts: Offsets, keep: Keep = in_memory) -> Job["SortedIds"]:
        """Returns the same ids in other shards, which are stored by `keep`."""
        array, is_moved = self.array, not np.array_equal(starts, self.array.starts)
        if not is_moved and keep is in_memory:
            return self
        own = (yield from resharded(array.own, array.first, starts, array.worker.index)) if is_moved else array.own
        return (yield from share_ids(array.worker, IdShard(_kept(own, keep) if len(own) else own)))


def share_ids(worker: Worker, shard: IdShard) -> Job[SortedIds]:
    """Returns the ids that the workers' shards make. Each shard's must all be greater than those of the one before."""
    array, ids = (yield from share(worker, shard)), shard.items
    ends = yield from all_gather(worker, (ids[0].as_py(), ids[-1].as_py()) if len(ids) else None)
    held = {holder: own for holder, own in enumerate(ends) if own}
    firsts, lasts = zip(*held.values(), strict=True) if held else ((), (None,))
    return SortedIds(array, shard, holders=list(held), splitters=list(firsts), last=lasts[-1])
