"""Does the first step of a load: the workers agree on the sorted ids, and each keeps a range of them.

A worker sorts only the ids that it has read. It learns their ranks from the workers whose ranges they fall in.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Integers, Mask
from vertexflow.engine.directory.searching import count_below
from vertexflow.engine.directory.sharded import piece_of
from vertexflow.engine.directory.sorted_ids import IdShard, SortedIds, comparable, share_ids
from vertexflow.engine.worker import Job, Worker, all_gather, exchange, gather
from vertexflow.errors import InputError
from vertexflow.io.source import BINARY_IDS

_LEAST_TO_COMPACT = 2**16  # new values, so that a short column is not sorted again for every piece
_MASK_SPAN_PER_VALUE = 8  # a mask over the range of the integers is then no larger than they are in 64 bits
_SAMPLES = 256  # of each worker's ids, from which the splitters are drawn


class IdColumn:
    """Collects one worker's values of one column of ids, in pieces that are each kept as small as they can be.

    Call `append` for each batch, then `agree_on_ids` with all such columns, and then `indices`.
    """

    def __init__(self) -> None:
        self.pieces: list[pa.Array] = []
        self.low, self.high = 2**64, -(2**64)  # of the integers. While there are none, low > high.
        self.hashed_types: set[pa.DataType] = set()  # of the pieces that are not integers
        self._distinct = 0  # the length after the last `compact`
        self._codes: pa.ChunkedArray | None = None  # replaces the pieces once `distinct` has hashed them

    def append(self, values: pa.ChunkedArray) -> None:
        """Adds a batch of ids. Integers are narrowed to 32 bits if they fit."""
        for piece in values.chunks:
            if len(piece) and pa.types.is_integer(piece.type):
                numbers = piece.to_numpy()
                low, high = int(numbers.min()), int(numbers.max())
                self.low, self.high = min(self.low, low), max(self.high, high)
                self.pieces.append(pa.array(numbers.astype(np.int32)) if -(2**31) <= low <= high < 2**31 else piece)
            elif len(piece):
                self.hashed_types.add(piece.type)
                self.pieces.append(comparable(piece))

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def compact(self) -> int:
        """Drops the repeats once the column has grown by half, and returns a lower bound on its distinct ids.

        The order of the values is lost, so this is for a load that does not ask for their `indices`.
        """
        if len(self) > self._distinct + max(self._distinct // 2, _LEAST_TO_COMPACT):
            types = {piece.type for piece in self.pieces}
            self.pieces = [_sorted_union([piece for piece in self.pieces if piece.type == typ]) for typ in types]
            self._distinct = len(self)
        return self._distinct // (1 + len(self.hashed_types))

    def distinct(self, typ: pa.DataType) -> pa.Array:
        """Returns each id once, in the type `typ` and in any order."""
        if typ == pa.int64() and 0 <= self.high - self.low <= _MASK_SPAN_PER_VALUE * len(self):
            seen = np.zeros(self.high - self.low + 1, bool)
            for piece in self.pieces:
                _mark(piece.to_numpy(), self.low, seen)
            return pa.array(np.flatnonzero(seen) + self.low)
        self._codes = pc.dictionary_encode(pa.chunked_array([piece.cast(typ) for piece in self.pieces], typ))
        self.pieces = []
        return self._codes.chunk(0).dictionary if self._codes.num_chunks else pa.array([], typ)

    def indices(self, seen: IdShard) -> NDArray[np.int32]:
        """Returns the index in `seen` of each value that was appended, and frees the pieces as it goes."""
        known = None
        if self._codes is not None and self._codes.num_chunks:
            known = seen.find(self._codes.chunk(0).dictionary)
            self.pieces, self._codes = [chunk.indices for chunk in self._codes.chunks], None
        indices, stop = np.empty(len(self), np.int32), len(self)
        while self.pieces:
            piece = self.pieces.pop()
            indices[stop - len(piece) : stop] = seen.find(piece) if known is None else known.take(piece)
            stop -= len(piece)
        return indices


@Kernel
@engine_code
def _mark(values: Integers, low: int, seen: Mask) -> None:
    for value in values:
        seen[value - low] = True


def _sorted_union(arrays: Sequence[pa.Array]) -> pa.Array:
    merged = pa.concat_arrays(arrays)
    if not pa.types.is_integer(merged.type):
        return pc.unique(merged).sort()
    values = np.sort(merged.to_numpy())
    return pa.array(values[np.append(True, values[1:] != values[:-1])[: len(values)]])


class Agreement(NamedTuple):
    """This is what a worker knows once all have agreed on the ids of one side."""

    ids: SortedIds  # that any worker has read
    seen: IdShard  # those that this one has read
    positions: NDArray[np.int32]  # of each of those among all


def agree_on_ids(worker: Worker, columns: Sequence[IdColumn], name: str, untyped: bool = False) -> Job[Agreement]:
    """Sorts the distinct values of these columns on all workers."""
    hashed_types = set[pa.DataType]().union(*(column.hashed_types for column in columns))
    summary = list(hashed_types), min(column.low for column in columns), max(column.high for column in columns)
    types, lows, highs = zip(*(yield from all_gather(worker, summary)), strict=True)
    typ = _id_type(set().union(*types), min(lows), max(highs), name, untyped)
    sorted_as = pa.large_binary() if typ in BINARY_IDS else typ
    own = _sorted_union(worker.map(lambda column: column.distinct(sorted_as), columns))
    seen = IdShard(own.cast(typ))
    if worker.count == 1:
        return Agreement((yield from share_ids(worker, seen)), seen, np.arange(len(own), dtype=np.int32))
    bounds = itertools.pairwise((yield from _cuts(worker, own)))
    received = yield from exchange([_slice_for(worker, peer, own, *cuts) for peer, cuts in enumerate(bounds)])
    merged = _merged([own[:0], *(part for part in received if part is not None)])
    ids = yield from share_ids(worker, IdShard(merged.cast(typ)))
    answers = [
        None if part is None else (ids.array.first + count_below(merged, part)).astype(np.int32) for part in received
    ]
    positions = [part for part in (yield from exchange(answers)) if part is not None]
    return Agreement(ids, seen, np.concatenate([np.zeros(0, np.int32), *positions]))


def _slice_for(worker: Worker, peer: int, ids: pa.Array, first: int, stop: int) -> pa.Array | None:
    """Returns a range of the ids as the payload for a peer. That which stays here is not copied."""
    if first == stop:
        return None
    return ids[first:stop] if peer == worker.index else piece_of(ids, first, stop)


def _id_type(hashed_types: set[pa.DataType], low: int, high: int, name: str, untyped: bool) -> pa.DataType:
    """Returns the type that holds ids of these types, and the integers from `low` to `high`."""
    if hashed_types & BINARY_IDS.keys():
        if len(types := hashed_types | ({pa.int64()} if low <= high else set())) > 1:
            raise InputError(
                f"{name} mixes ids of the types {' and '.join(sorted(map(str, types)))}. "
                "Give them one type, or pass bipartite=True if sources and targets are different things"
            )
        return types.pop()
    too_wide = low < 0 and high >= 2**63
    if too_wide and not (untyped or hashed_types):
        raise InputError(f"{name} has the ids {low} and {high}, which no 64-bit type holds: make them text")
    if hashed_types or too_wide:
        return pa.large_string()
    return pa.int64() if high < 2**63 else pa.uint64()


def _cuts(worker: Worker, own: pa.Array) -> Job[list[int]]:
    """Returns where to cut the worker's sorted ids into a range for each worker, by splitters drawn from a sample."""
    step = len(own) // _SAMPLES + 1
    splitters = None
    if samples := (yield from gather(worker, (own.take(np.arange(0, len(own), step)), step))):
        sample = pa.concat_arrays([ids for ids, _ in samples])
        order = pc.sort_indices(sample).to_numpy()
        weights = np.concatenate([np.full(len(ids), stands_for) for ids, stands_for in samples])[order]
        below = np.cumsum(weights) - weights
        chosen = np.searchsorted(below, weights.sum() * np.arange(1, worker.count) / worker.count, side="right") - 1
        splitters = sample.take(order[chosen]) if len(sample) else None
    splitters = (yield from all_gather(worker, splitters))[0]
    inner = [0] * (worker.count - 1) if splitters is None else count_below(own, splitters).tolist()
    return [0, *inner, len(own)]


def _merged(parts: Sequence[pa.Array]) -> pa.Array:
    """Returns the union of some sorted arrays. Where a graph has locality one has most ids, and is not sorted again."""
    *others, longest = sorted(parts, key=len)
    if not sum(map(len, others)):
        return pa.concat_arrays([longest])
    rest = _sorted_union(others)
    places = count_below(longest, rest)
    is_new = pc.not_equal(longest.take(places.clip(max=len(longest) - 1)), rest).to_numpy(zero_copy_only=False)
    order = np.insert(np.arange(len(longest)), places[is_new], len(longest) + np.flatnonzero(is_new))
    return pa.concat_arrays([longest, rest]).take(order)
