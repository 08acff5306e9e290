"""Does the first step of a load: the workers agree on the sorted ids, and turn each edge's ends into ranks."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Integers, Mask
from vertexflow.engine.directory.ids import Ids, comparable
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather, exchange
from vertexflow.errors import InputError
from vertexflow.io.source import BINARY_IDS

_LEAST_TO_COMPACT = 2**16  # new values, so that a short column is not sorted again for every piece
_MASK_SPAN_PER_VALUE = 8  # a mask over the range of the integers is then no larger than they are in 64 bits
_SAMPLES = 256  # of each worker's ids, from which the splitters are drawn


class IdColumn:
    """Collects one worker's values of one column of ids, in pieces that are each kept as small as they can be.

    Call `append` for each batch, then `agree_on_ids` with all such columns, and then `ranks`.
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

        The order of the values is lost, so this is for a load that does not ask for their `ranks`.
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

    def ranks(self, ids: Ids, side: int) -> NDArray[np.int32]:
        """Returns the rank of each value that was appended, and frees the pieces as it goes."""
        known = None
        if self._codes is not None and self._codes.num_chunks:
            known = ids.find(self._codes.chunk(0).dictionary, side)
            self.pieces, self._codes = [chunk.indices for chunk in self._codes.chunks], None
        ranks, stop = np.empty(len(self), np.int32), len(self)
        while self.pieces:
            piece = self.pieces.pop()
            ranks[stop - len(piece) : stop] = ids.find(piece, side) if known is None else known.take(piece)
            stop -= len(piece)
        return ranks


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


def agree_on_ids(worker: Worker, columns: Sequence[IdColumn], name: str, untyped: bool = False) -> Job[pa.Array]:
    """Returns the distinct values of these columns on all workers, in order."""
    seen = yield from all_gather(worker, [(column.hashed_types, column.low, column.high) for column in columns])
    types, lows, highs = zip(*(summary for summaries in seen for summary in summaries), strict=True)
    typ = _id_type(set().union(*types), min(lows), max(highs), name, untyped)
    sorted_as = pa.large_binary() if typ in BINARY_IDS else typ
    own = _sorted_union(worker.map(lambda column: column.distinct(sorted_as), columns))
    return (own if worker.count == 1 else (yield from _union_of_all(worker, own))).cast(typ)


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


def _union_of_all(worker: Worker, own: pa.Array) -> Job[pa.Array]:
    """Returns the sorted ids of all workers. Each merges one range of them, between splitters drawn from a sample."""
    samples = yield from all_gather(worker, own.take(np.arange(0, len(own), len(own) // _SAMPLES + 1)))
    sample = _sorted_union(samples)
    splitters = [sample[len(sample) * i // worker.count] for i in range(1, worker.count) if len(sample)]
    cuts = [0, *(pc.sum(pc.less(own, splitter), min_count=0).as_py() for splitter in splitters)]
    cuts += [len(own)] * (worker.count - len(splitters))  # there are no splitters if there are no ids
    received = yield from exchange([own.take(np.arange(start, stop)) for start, stop in itertools.pairwise(cuts)])
    ranges = yield from all_gather(worker, _sorted_union(received))
    return whole(pa.chunked_array(ranges))
