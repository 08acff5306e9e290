"""Collects the ids that one worker reads, sorts them, and gives each value that was read its index among them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.allocators import release_after
from vertexflow.engine.arrays import Indices, Integers, Mask
from vertexflow.engine.directory.searching import IntegerIndex, distinct
from vertexflow.engine.directory.sharded import joined
from vertexflow.engine.directory.sorted_ids import comparable
from vertexflow.engine.loading.texts import TextTable, factorized_texts
from vertexflow.engine.worker import Worker

_LEAST_TO_COMPACT = 2**16  # new values, so that a few known ones are not sorted again for every piece
_LEAST_SORTED = 2**21  # new values that are sorted together with the known ones, while the memory is not bounded
_INDEXED_PER_SEARCH = 8  # a bisection takes about as long as putting so many integers in an index
_MASK_SPAN_PER_VALUE = 8  # a mask over the range of the integers is then no larger than they are in 64 bits


class Form(Enum):
    """This says what the numbers of a piece are."""

    SIGNED = auto()  # the ids themselves
    UNSIGNED = auto()  # the bits of ids, of which some are too large for a signed integer
    CODED = auto()  # codes of text or bytes


class Piece(NamedTuple):
    """This stands for one batch of a column of ids, in as few bytes as it can."""

    form: Form
    numbers: Integers


class _SortedIntegers:
    """Finds the indices of integers that are known to be among some distinct, sorted ones."""

    def __init__(self, numbers: NDArray[np.int64]) -> None:
        self._numbers = numbers
        self._index: IntegerIndex | None = None
        self._searched = 0  # values that were bisected for, as there was no index yet

    def indices(self, values: Integers) -> Indices:
        """Returns the index of each value.

        A batch that lies where the integers have no gaps needs no search. Other values are found by bisection, until
        so many have come that an index pays.
        """
        if not len(values):
            return np.zeros(0, np.int32)
        low, high = int(values.min()), int(values.max())
        first, last = self._numbers.searchsorted([low, high]).tolist()
        if last - first == high - low:
            indices: Indices = (values - values.dtype.type(low)).astype(np.int32, copy=False)
            indices += first
            return indices
        self._searched += len(values)
        if self._index is None and _INDEXED_PER_SEARCH * self._searched < len(self._numbers):
            return self._numbers.searchsorted(values).astype(np.int32)
        self._index = self._index or IntegerIndex(self._numbers)
        return self._index.find_all(values)


class IdCollector:
    """Collects one side's ids. `add` each batch, then `sort` them, and then ask for the `indices` of each batch."""

    def __init__(self) -> None:
        self.low, self.high = 2**64, -(2**64)  # of the integers. While there are none, low > high.
        self.hashed_types: set[pa.DataType] = set()  # of the batches that are not integers
        self._texts = TextTable()
        self._integers: dict[Form, list[Integers]] = {}
        self._compacted = 0  # how many integers the last `compact` left
        self._sorted: dict[Form, _SortedIntegers] = {}
        self._indices: dict[Form, Indices] = {}  # among all ids, by code or by index in `_sorted`, where they differ

    def add(self, values: pa.ChunkedArray) -> Piece:
        """Notes a batch of ids, and returns what to keep in its place."""
        chunks = [chunk for chunk in values.chunks if len(chunk)]
        if chunks and pa.types.is_integer(values.type):
            return self._add_integers([chunk.to_numpy() for chunk in chunks])
        codes, first = np.empty(len(values), np.int32), 0
        for chunk in chunks:
            self.hashed_types.add(chunk.type)
            self._texts.encode(comparable(chunk).cast(pa.large_binary()), codes[first : first + len(chunk)])
            first += len(chunk)
        return Piece(Form.CODED, codes)

    def _add_integers(self, chunks: Sequence[Integers]) -> Piece:
        low, high = min(int(chunk.min()) for chunk in chunks), max(int(chunk.max()) for chunk in chunks)
        self.low, self.high = min(self.low, low), max(self.high, high)
        dtype = np.int32 if -(2**31) <= low <= high < 2**31 else np.int64
        numbers: Integers = chunks[0]
        if len(chunks) > 1 or numbers.dtype != dtype:
            numbers = np.concatenate(chunks, out=np.empty(sum(map(len, chunks)), dtype), casting="unsafe")
        piece = Piece(Form.SIGNED if high < 2**63 else Form.UNSIGNED, numbers)
        self._integers.setdefault(piece.form, []).append(numbers)
        return piece

    def compact(self) -> None:
        """Drops the repeats among the integers once they have grown by half. Only pieces that are on disk need this."""
        count = sum(len(numbers) for pieces in self._integers.values() for numbers in pieces)
        if count > self._compacted + max(self._compacted // 2, _LEAST_TO_COMPACT):
            self._integers = {form: [distinct_integers(pieces)] for form, pieces in self._integers.items()}
            self._compacted = sum(len(pieces[0]) for pieces in self._integers.values())

    def __len__(self) -> int:
        """Returns about how many distinct ids it holds, as of the last `compact`."""
        return self._compacted + len(self._texts)

    @property
    def text_bytes(self) -> int:
        """The size of the distinct ids that are not integers."""
        return self._texts.nbytes

    def sort(self, worker: Worker, typ: pa.DataType) -> pa.Array:
        """Returns each id once, in order and in the type `typ`. That is one of 64 bits, large text or large bytes."""
        groups = {}
        for form in list(self._integers):
            numbers = _distinct_on_threads(worker, self._integers.pop(form))
            self._sorted[form] = _SortedIntegers(numbers)
            groups[form] = pa.array(numbers if form is Form.SIGNED else numbers.view(np.uint64)).cast(typ)
        if len(self._texts):
            groups[Form.CODED] = self._texts.take_values().view(typ)
        if typ == pa.int64() or not groups:
            return groups.get(Form.SIGNED, pa.array([], typ))
        ids, indices = union(list(groups.values()))
        self._indices = dict(zip(groups, indices, strict=True))
        return ids

    def indices(self, piece: Piece) -> Indices:
        """Returns the index of each id of a batch, among those that `sort` has returned."""
        form, found = piece
        if form is not Form.CODED:
            found = self._sorted[form].indices(found)
        return self._indices[form].take(found) if form in self._indices else found


def union(parts: list[pa.Array]) -> tuple[pa.Array, list[Indices]]:
    """Returns each id of one or more arrays once and in order, and the index there of each id of each array.

    It may empty the list, to free the arrays sooner.
    """
    typ = parts[0].type
    if not pa.types.is_integer(typ):
        texts, stops = joined(parts), np.cumsum(list(map(len, parts)))
        parts.clear()
        release_after(len(texts))
        ids, indices = factorized_texts(texts)
        return ids, list(np.split(indices, stops[:-1]))
    # With its top bit flipped, an unsigned integer has its place in the order of the signed ones.
    flip = np.int64(-(2**63))
    signed = [part.to_numpy() if typ == pa.int64() else part.to_numpy().view(np.int64) ^ flip for part in parts]
    numbers = distinct_integers(signed)
    ids = pa.array(numbers if typ == pa.int64() else (numbers ^ flip).view(np.uint64))
    return ids, list(map(IntegerIndex(numbers).find_all, signed))


def distinct_integers(pieces: Sequence[Integers]) -> NDArray[np.int64]:
    """Returns each integer of some arrays once, in order."""
    pieces = [piece for piece in pieces if len(piece)]
    if not pieces:
        return np.zeros(0, np.int64)
    low, high = min(int(piece.min()) for piece in pieces), max(int(piece.max()) for piece in pieces)
    if high - low <= _MASK_SPAN_PER_VALUE * sum(map(len, pieces)):
        seen = np.zeros(high - low + 1, bool)
        for piece in pieces:
            _mark(piece, low, seen)
        numbers = np.flatnonzero(seen)
        numbers += low
        return numbers
    known: NDArray[np.int64] = np.zeros(0, np.int64)
    waiting: list[Integers] = []
    for piece in pieces:  # in turns, so that the memory follows the distinct values
        if sum(map(len, waiting)) > max(len(known), _LEAST_SORTED):
            known, waiting = _union_by_sorting(known, waiting), []
        waiting.append(piece)
    return _union_by_sorting(known, waiting)


def _union_by_sorting(known: NDArray[np.int64], others: Sequence[Integers]) -> NDArray[np.int64]:
    return distinct(np.concatenate([known, *others]), overwrite=True).astype(np.int64, copy=False)


def _distinct_on_threads(worker: Worker, pieces: Sequence[Integers]) -> NDArray[np.int64]:
    """Does what `distinct_integers` does, with a run of the pieces for each thread."""
    lanes = min(worker.threads, sum(map(len, pieces)) // _LEAST_SORTED)
    if lanes < 2:
        return distinct_integers(pieces)
    runs = [pieces[len(pieces) * lane // lanes : len(pieces) * (lane + 1) // lanes] for lane in range(lanes)]
    return distinct_integers(worker.map(distinct_integers, runs))


@Kernel
@engine_code
def _mark(values: Integers, low: int, seen: Mask) -> None:
    for value in values:
        seen[value - low] = True
