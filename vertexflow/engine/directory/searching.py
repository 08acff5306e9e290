"""Finds values in sorted arrays, and numbers the distinct values of unsorted ones."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.compiler.kernels import Kernel, Loop
from vertexflow.engine.arrays import Flags, Indices, Integers, Offsets

_SEARCHES_IN_STEP = 32  # bisections that advance together, so that their cache misses overlap
_TABLE_SPAN_PER_VALUE = 4  # a table over the range of the values is then no larger than what sorting them takes


@Kernel
@engine_code
def _bucket_starts(values: NDArray[np.int64], shift: int, starts: NDArray[np.int32]) -> None:
    """Fills `starts`, which is all zeros, with the first index of each bucket."""
    for index in range(len(values)):
        starts[(values[index] >> shift) - (values[0] >> shift) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]


class IntegerIndex(Frame):
    """Finds a value among distinct, sorted integers: its high bits pick a bucket, which holds about one of them."""

    values: NDArray[np.int64]
    starts: NDArray[np.int32]  # by bucket, its first index
    low: int  # the least value
    high: int  # the greatest
    shift: int  # how many low bits of a value play no part in its bucket
    unbroken: int  # 1 if the values have no gaps, and so need no arrays. A bool would be compiled in.

    def __init__(self, values: NDArray[np.int64]) -> None:
        low, high = (int(values[0]), int(values[-1])) if len(values) else (0, -1)
        shift = min(63, ((high - low) // (2 * len(values) + 1)).bit_length())
        unbroken = high - low < len(values)
        starts = np.zeros(0 if unbroken else (high >> shift) - (low >> shift) + 2, np.int32)
        if unbroken:
            values = values[:0].copy()
        else:
            _bucket_starts(values, shift, starts)
        super().__init__(values=values, starts=starts, low=low, high=high, shift=shift, unbroken=int(unbroken))

    @engine_code
    def find(self, value: int) -> int:
        """Returns the index of a value, or -1 if it is not there."""
        if value < self.low or value > self.high:
            return -1
        if self.unbroken:
            return value - self.low
        bucket = (value >> self.shift) - (self.low >> self.shift)
        first, stop = self.starts[bucket], self.starts[bucket + 1]
        while stop - first > 1:
            middle = (first + stop) >> 1
            if self.values[middle] <= value:
                first = middle
            else:
                stop = middle
        return first if first < stop and (self.shift == 0 or self.values[first] == value) else -1

    @cached_property
    def _find_all(self) -> Loop:
        return Loop(_find_all, self, self.values, self.starts, compiled=True)

    def find_all(self, values: Integers) -> NDArray[np.int32]:
        """Returns what `find` does for each of these values."""
        indices = np.empty(len(values), np.int32)
        self._find_all(self, np.ascontiguousarray(values, np.int64), indices)
        return indices


@engine_code
def _find_all(index: IntegerIndex, values: NDArray[np.int64], indices: Indices) -> None:
    for i in range(len(values)):
        indices[i] = index.find(values[i])


def count_below(ordered: pa.Array, values: pa.Array) -> NDArray[np.int64]:
    """Returns, for each value, how many of the `ordered` ones are less. Both hold integers, text or bytes."""
    if pa.types.is_integer(ordered.type):
        return np.asarray(np.searchsorted(ordered.to_numpy(), values.to_numpy()))
    counts = np.zeros(len(values), np.int64)
    if len(ordered) and len(values):
        _count_bytes_below(strings_of(ordered), strings_of(values), counts)
    return counts


Strings = tuple[Offsets, Flags]  # where each string starts, and their bytes


def strings_of(array: pa.Array) -> Strings:
    """Returns the arrays of large text or large bytes, as kernels take them."""
    _, offsets, content = array.buffers()
    bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return bounds, np.frombuffer(content or b"", np.uint8)


@Kernel
@engine_code
def _is_less(left: Strings, i: int, right: Strings, j: int) -> bool:
    """Tells whether string i of `left` comes before string j of `right`, byte by byte as Arrow sorts them."""
    a, b = left[0][i], right[0][j]
    a_length, b_length = left[0][i + 1] - a, right[0][j + 1] - b
    for offset in range(min(a_length, b_length)):
        one, other = left[1][np.uint64(a + offset)], right[1][np.uint64(b + offset)]
        if one != other:
            return bool(one < other)
    return bool(a_length < b_length)


@Kernel
@engine_code
def _count_bytes_below(ordered: Strings, values: Strings, counts: Indices) -> None:
    """Bisects for several values in step, so that their reads from memory overlap. `counts` is all zeros at first."""
    bounds, content = ordered
    for first in range(0, len(counts), _SEARCHES_IN_STEP):
        stop, left = min(first + _SEARCHES_IN_STEP, len(counts)), len(bounds) - 1
        while left:
            half = (left + 1) >> 1
            for index in range(first, stop):
                prefetch(content, bounds[counts[index] + half - 1])
            for index in range(first, stop):
                counts[index] += half * _is_less(ordered, counts[index] + half - 1, values, index)
            left -= half


def distinct(values: Integers, overwrite: bool = False) -> Integers:
    """Returns each value once, in order. It is several times as fast as `np.unique`, which hashes."""
    values = values if overwrite else values.copy()
    values.sort()
    is_first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values[is_first]


def union(some: Integers, others: Integers) -> Integers:
    """Returns each value of two arrays once, in order."""
    return distinct(np.concatenate([some, others]), overwrite=True)


def factorized(values: Integers) -> tuple[Integers, Indices]:
    """Returns each value once, in order, and for each of `values` its index among those."""
    low = int(values.min()) if len(values) else 0
    span = int(values.max(initial=low)) - low + 1
    if span > _TABLE_SPAN_PER_VALUE * len(values):
        ordered, indices = np.unique(values, return_inverse=True)
        return ordered, indices.astype(np.int32)
    table, indices = np.zeros(span, np.int32), np.empty(len(values), np.int32)
    ordered = np.empty(_mark(np.ascontiguousarray(values), low, table), values.dtype)
    _number_marked(np.ascontiguousarray(values), low, table, ordered, indices)
    return ordered, indices


@Kernel
@engine_code
def _mark(values: Integers, low: int, table: Integers) -> int:
    """Puts a 1 in the table for each value, and returns how many are distinct."""
    for value in values:
        table[value - low] = 1
    return int(table.sum())


@Kernel
@engine_code
def _number_marked(values: Integers, low: int, table: Integers, ordered: Integers, indices: Indices) -> None:
    count = 0
    for offset in range(len(table)):
        if table[offset]:
            table[offset], ordered[count] = count, low + offset
            count += 1
    for i in range(len(values)):
        indices[i] = table[values[i] - low]
