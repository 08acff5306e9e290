"""Inserts items into long arrays by copying the runs between them, and tracks how that shifts the ranks of ids."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Indices, Integers, Offsets, Ranks
from vertexflow.engine.directory.searching import strings_of

Item = TypeVar("Item", bound=np.generic)

NOWHERE = np.zeros(0, np.int64)
_BUCKETS_PER_INSERTION = 8  # so that most buckets of ranks have none, and the branch on that is predictable


def spliced(old: NDArray[Item], at: Indices, new: NDArray[Item], dropped: Indices = NOWHERE) -> NDArray[Item]:
    """Returns `old` with each `new[i]` before position `at[i]`, and without the positions `dropped`. Both ascend."""
    result = np.empty(len(old) + len(new) - len(dropped), old.dtype)
    at, dropped = (np.append(positions, len(old) + 1).astype(np.int64) for positions in (at, dropped))
    _splice(np.ascontiguousarray(old), at, np.ascontiguousarray(new, old.dtype), dropped, result)
    return result


@Kernel
@engine_code
def _splice(old: Array, at: Indices, new: Array, dropped: Indices, result: Array) -> None:
    """Fills `result`. Both lists of positions end in one that is never reached."""
    position = inserted = skipped = 0
    while position < len(old) or inserted < len(new):
        stop, offset = min(at[inserted], dropped[skipped], len(old)), inserted - skipped
        for index in range(position, stop):
            result[np.uint64(index + offset)] = old[np.uint64(index)]
        position = stop
        if at[inserted] == position:
            result[position + offset] = new[inserted]
            inserted += 1
        elif dropped[skipped] == position:
            position, skipped = position + 1, skipped + 1


def spliced_column(old: pa.Array, at: Indices, new: pa.Array, dropped: Indices = NOWHERE) -> pa.Array:
    """Does what `spliced` does for two Arrow arrays of one type."""
    if not (len(new) or len(dropped)):
        return old
    is_whole = not (old.null_count or new.null_count)
    if is_whole and (pa.types.is_integer(old.type) or old.type in (pa.float32(), pa.float64())):
        return pa.array(spliced(old.to_numpy(), at, new.to_numpy(), dropped))
    if is_whole and old.type in (pa.large_string(), pa.large_binary()) and len(old) and not len(dropped):
        return _spliced_strings(old, at, new)
    rows = spliced(np.arange(len(old)), at, np.arange(len(old), len(old) + len(new)), dropped)
    return pa.concat_arrays([old, new]).take(rows)


def _spliced_strings(old: pa.Array, at: Indices, new: pa.Array) -> pa.Array:
    (bounds, content), (new_bounds, new_content) = strings_of(old), strings_of(new)
    lengths, starts = np.diff(new_bounds), bounds[at]
    content = spliced(content, np.repeat(starts, lengths), new_content[new_bounds[0] : new_bounds[-1]])
    bounds = spliced(bounds, at, starts)
    add_from(bounds, at + np.arange(1, len(at) + 1), lengths)
    return pa.Array.from_buffers(old.type, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(content)])


def add_from(offsets: Offsets, firsts: Indices, amounts: Integers) -> None:
    """Adds each amount to all the offsets from its position in `firsts` on. Those ascend."""
    _add_to_runs(offsets, np.append(firsts, len(offsets)).astype(np.int64), np.cumsum(amounts, dtype=np.int64))


@Kernel
@engine_code
def _add_to_runs(offsets: Offsets, cuts: Indices, amounts: Indices) -> None:
    for run in range(len(amounts)):
        amount = amounts[run]
        for index in range(cuts[run], cuts[run + 1]):
            offsets[np.uint64(index)] += amount


@dataclass(frozen=True, eq=False)
class Shift:
    """New ids have come among `count` old ones, each just before the old rank that `before` has for it."""

    count: int
    before: Indices  # ascending

    @property
    def new_ranks(self) -> Ranks:
        """The ranks of the new ids."""
        return (self.before + np.arange(len(self.before))).astype(np.int32)

    def __call__(self, ranks: Integers) -> Integers:
        """Returns what some old ranks have become. A number that was no rank stays as it is."""
        if not len(self.before):
            return ranks
        bits = (self.count // (_BUCKETS_PER_INSERTION * len(self.before))).bit_length()
        buckets = np.searchsorted(self.before, np.arange((self.count >> bits) + 1) << bits).astype(np.int32)
        shifted = np.array(ranks)
        _shift(shifted, self.count, np.append(self.before, self.count).astype(np.int32), bits, buckets)
        return shifted

    def of_column(self, ranks: pa.Array) -> pa.Array:
        """Returns what the old ranks in a column have become. Nulls stay null."""
        if not ranks.null_count:
            return pa.array(self(ranks.to_numpy()))
        return pa.array(self(ranks.fill_null(0).to_numpy()), mask=ranks.is_null().to_numpy(zero_copy_only=False))

    def then(self, later: "Shift") -> "Shift":
        """Returns the one shift that does what this and a later one do."""
        new_ranks = np.sort(np.concatenate([later(self.new_ranks), later.new_ranks]))
        return Shift(self.count, new_ranks - np.arange(len(new_ranks)))


@Kernel
@engine_code
def _shift(ranks: Integers, count: int, before: Ranks, bits: int, buckets: Ranks) -> None:
    for index in range(len(ranks)):
        rank = ranks[index]
        if 0 <= rank < count:
            passed = np.int64(buckets[np.uint64(rank >> bits)])
            while before[np.uint64(passed)] <= rank:
                passed += 1
            ranks[index] = rank + passed


@dataclass(frozen=True, eq=False, repr=False)
class Lineage:
    """Identifies a set of ids without holding them, and links to the `earlier` set that insertions made it from."""

    earlier: "Lineage | None" = None
    shift: Shift | None = None

    def shift_since(self, ancestor: "Lineage", count: int) -> Shift | None:
        """Returns what has become of the `count` ranks of an ancestor, or None if it is no ancestor."""
        shifts, lineage = [], self
        while lineage is not ancestor:
            if lineage.earlier is None or lineage.shift is None:
                return None
            shifts.append(lineage.shift)
            lineage = lineage.earlier
        total = Shift(count, NOWHERE)
        while shifts:
            total = total.then(shifts.pop())
        return total
