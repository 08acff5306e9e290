"""Finds the distinct values among ids that are text or bytes, and puts them in order.

A `TextTable` hashes each value once as it is read, and keeps only a code for it. The distinct values are then sorted
by their leading bytes, most significant first, without being compared with each other.
"""

from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.allocators import release_after
from vertexflow.engine.arrays import Flags, Indices, Mask
from vertexflow.engine.directory.searching import Strings, strings_of
from vertexflow.errors import InputError
from vertexflow.io.source import MOST_VERTICES

Item = TypeVar("Item", bound=np.generic)
_Words = NDArray[np.int64]

_BATCH = 2**15  # values that are hashed at a time, whose hashes stay in the cache
_MOST_LOAD = 0.7  # the share of a table's cells that may be full. Beyond it, the runs of full cells grow long.
_HASH_BITS = 31  # so that a hash times the number of cells fits a word
_CODE_MASK = 0xFFFFFFFF
_MIXER = 0x2545F4914F6CDD1D  # odd, with its bits spread evenly
# A text is prefetched this many values ahead, its offset twice as far ahead, and its cell three times as far.
_AHEAD = 6

# A sort key has this many bytes of text. Its lowest bits hold the length that is left, which is 8 if the text goes on.
_KEY_BYTES = 7
_LENGTH_BITS = 4
_FEW_TO_INSERT = 32  # keys, which an insertion sort orders sooner than a counting sort clears its counts
_NARROW_DIGIT, _WIDE_DIGIT = 8, 12  # bits. The wide one is for runs that have a key for each of its values.


class TextTable:
    """Gives each distinct value a code, from 0 up in order of first appearance."""

    def __init__(self) -> None:
        self._count = 0
        self._cells = np.zeros(0, np.int64)  # each is 0, or a value's hash above its code plus 1
        self._offsets: _Words = np.zeros(1, np.int64)
        self._content: Flags = np.zeros(0, np.uint8)

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """The size of the distinct values as an array."""
        return int(self._offsets[self._count]) + self._offsets.itemsize * self._count

    def encode(self, values: pa.Array, codes: Indices) -> None:
        """Writes the code of each value, which must be large text or large bytes."""
        for first in range(0, len(values), _BATCH):
            batch, own = strings_of(values[first : first + _BATCH]), codes[first : first + _BATCH]
            self._make_room(len(own), int(batch[0][-1] - batch[0][0]))
            _hash_each(batch, own)
            self._count = _look_up(batch, own, self._cells, (self._offsets, self._content), self._count)
            if self._count > MOST_VERTICES - _BATCH:
                raise InputError(f"the graph has more vertices than the limit of {MOST_VERTICES:,}")

    def _make_room(self, values: int, size: int) -> None:
        """Grows the table so that it can take so many more values, which have `size` bytes in all."""
        count, used = self._count + values, int(self._offsets[self._count])
        if count > _MOST_LOAD * len(self._cells):
            cells = np.zeros(min(2 * max(count, len(self._cells)), 2**32), np.int64)
            _move_cells(self._cells, cells)
            self._cells = cells
        self._offsets = _with_room(self._offsets, self._count + 1, values)
        self._content = _with_room(self._content, used, size)

    def take_values(self) -> pa.Array:
        """Returns the value of each code as bytes. The table can't be used afterwards."""
        offsets = self._offsets[: self._count + 1]
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._content[: offsets[-1]])]
        del self._cells, self._offsets, self._content
        return pa.Array.from_buffers(pa.large_binary(), self._count, buffers)


def _with_room(array: NDArray[Item], used: int, more: int) -> NDArray[Item]:
    """Returns the array, or a copy of its used part with room to spare. Room takes no memory until it is written."""
    if used + more <= len(array):
        return array
    longer = np.empty(2 * (used + more), array.dtype)
    longer[:used] = array[:used]
    return longer


@Kernel
@engine_code
def _hash_each(values: Strings, hashes: Indices) -> None:
    offsets, content = values
    for index in range(len(hashes)):
        position, stop = offsets[index], offsets[index + 1]
        state = stop - position
        while position + 8 <= stop:
            word = np.int64(0)
            for byte in range(8):  # which the compiler makes one load
                word |= np.int64(content[np.uint64(position + byte)]) << 8 * byte
            state = (state ^ word) * _MIXER
            state ^= state >> 32 & _CODE_MASK
            position += 8
        word = np.int64(0)
        while position < stop:
            word = word << 8 | np.int64(content[np.uint64(position)])
            position += 1
        state = (state ^ word) * _MIXER
        hashes[index] = (state ^ state >> 32 & _CODE_MASK) * _MIXER >> 64 - _HASH_BITS & (1 << _HASH_BITS) - 1


@Kernel
@engine_code
def _look_up(values: Strings, hashes: Indices, cells: _Words, known: Strings, count: int) -> int:
    """Replaces each hash by its value's code, and adds new values to the `count` known ones. Returns their count."""
    (offsets, content), (known_offsets, known_content) = values, known
    last, size = len(hashes) - 1, len(cells)
    for index in range(len(hashes)):
        prefetch(cells, hashes[min(index + 3 * _AHEAD, last)] * size >> _HASH_BITS)
        prefetch(known_offsets, cells[hashes[min(index + 2 * _AHEAD, last)] * size >> _HASH_BITS] & _CODE_MASK)
        near = cells[hashes[min(index + _AHEAD, last)] * size >> _HASH_BITS] & _CODE_MASK
        prefetch(known_content, known_offsets[max(near - 1, 0)])
        hashed, first = hashes[index], offsets[index]
        length, position = offsets[index + 1] - first, hashed * size >> _HASH_BITS
        while True:
            cell = cells[np.uint64(position)]
            if cell == 0:
                code, start = count, known_offsets[count]
                for byte in range(length):
                    known_content[np.uint64(start + byte)] = content[np.uint64(first + byte)]
                count += 1
                known_offsets[count], cells[position] = start + length, hashed << 32 | count
                break
            code = (cell & _CODE_MASK) - 1
            if cell >> 32 == hashed and known_offsets[code + 1] - known_offsets[code] == length:
                start, byte = known_offsets[code], 0
                while byte < length and known_content[np.uint64(start + byte)] == content[np.uint64(first + byte)]:
                    byte += 1
                if byte == length:
                    break
            position = position + 1 if position + 1 < size else 0
        hashes[index] = code
    return count


@Kernel
@engine_code
def _move_cells(old: _Words, new: _Words) -> None:
    for cell in old:
        if cell:
            position = (cell >> 32) * len(new) >> _HASH_BITS
            while new[np.uint64(position)]:
                position = position + 1 if position + 1 < len(new) else 0
            new[np.uint64(position)] = cell


def factorized_texts(values: pa.Array) -> tuple[pa.Array, Indices]:
    """Returns each value once, in the order of their bytes, and for each of `values` its index among those."""
    count = len(values)
    order, repeats = np.arange(count, dtype=np.int32), np.zeros(count, bool)
    indices = np.empty(count, np.int32)  # which the sort uses as its spare
    if count:
        _sort(strings_of(values), (np.empty(count, np.int64), order), (np.empty(count, np.int64), indices), repeats)
    release_after(count)
    return values.take(order[: _number_in_order(order, repeats, indices)]), indices


@Kernel
@engine_code
def _number_in_order(order: Indices, repeats: Mask, indices: Indices) -> int:
    """Fills in `indices`, moves the values that are no repeats to the front of `order`, and returns their count."""
    count = 0
    for position in range(len(order)):
        value = order[position]
        if not repeats[position]:
            order[count] = value
            count += 1
        indices[value] = count - 1
    return count


_Items = tuple[_Words, Indices]  # each one's sort key, and the index of its value


@Kernel
@engine_code
def _sort(values: Strings, items: _Items, spare: _Items, repeats: Mask) -> None:
    """Sorts the items, and marks each that has the same value as the one before.

    A pending run's values have the same first `depth` bytes, and its keys hold the bytes that follow.
    """
    (keys, order), (spare_keys, spare_order) = items, spare
    stops = np.empty(1 << _WIDE_DIGIT, np.int64)
    _make_keys(values[0], values[1], 0, keys, order, 0, len(keys))
    pending = [(0, len(keys), 0)]
    while len(pending):
        first, stop, depth = pending.pop()
        differing = 0
        for position in range(first, stop):
            differing |= keys[np.uint64(position)] ^ keys[first]
        if differing == 0 and keys[first] & (1 << _LENGTH_BITS) - 1 <= _KEY_BYTES:
            for position in range(first + 1, stop):
                repeats[position] = True
        elif differing == 0:
            _make_keys(values[0], values[1], depth + _KEY_BYTES, keys, order, first, stop)
            pending.append((first, stop, depth + _KEY_BYTES))
        elif stop - first <= _FEW_TO_INSERT:
            _sort_by_insertion(keys, order, first, stop)
            for position in range(first + 1, stop + 1):
                if position == stop or keys[position] != keys[first]:
                    if position - first > 1:
                        pending.append((first, position, depth))
                    first = position
        else:
            digits, shift = 1 << (_WIDE_DIGIT if stop - first >= len(stops) else _NARROW_DIGIT), 0
            while differing >> shift >= digits:
                shift += 1
            _sort_by_digit(keys, order, spare_keys, spare_order, (first, stop), shift, stops[:digits])
            for digit in range(digits):
                if stops[digit] - first > 1:
                    pending.append((first, stops[digit], depth))
                first = stops[digit]


@Kernel
@engine_code
def _make_keys(
    offsets: _Words, content: Flags, depth: int, keys: _Words, order: Indices, first: int, stop: int
) -> None:
    for position in range(first, stop):
        start = offsets[np.uint64(order[position])] + depth
        length, key = offsets[np.uint64(order[position] + 1)] - start, np.int64(0)
        for byte in range(_KEY_BYTES):
            key = key << 8 | (np.int64(content[np.uint64(start + byte)]) if byte < length else 0)
        keys[position] = key << _LENGTH_BITS | min(length, _KEY_BYTES + 1)


@Kernel
@engine_code
def _sort_by_insertion(keys: _Words, order: Indices, first: int, stop: int) -> None:
    for position in range(first + 1, stop):
        key, value, gap = keys[position], order[position], position
        while gap > first and keys[gap - 1] > key:
            keys[gap], order[gap] = keys[gap - 1], order[gap - 1]
            gap -= 1
        keys[gap], order[gap] = key, value


@Kernel
@engine_code
def _sort_by_digit(
    keys: _Words,
    order: Indices,
    spare_keys: _Words,
    spare_order: Indices,
    run: tuple[int, int],
    shift: int,
    stops: _Words,
) -> None:
    """Sorts a run by the bits of its keys from `shift` up, and leaves in `stops` where each of their values ends."""
    first, stop = run
    mask, start = len(stops) - 1, first
    stops[:] = 0
    for position in range(first, stop):
        stops[np.uint64(keys[np.uint64(position)] >> shift & mask)] += 1
    for digit in range(len(stops)):
        stops[digit], start = start, start + stops[digit]
    for position in range(first, stop):
        key = keys[np.uint64(position)]
        target = stops[np.uint64(key >> shift & mask)]
        stops[np.uint64(key >> shift & mask)] = target + 1
        spare_keys[np.uint64(target)], spare_order[np.uint64(target)] = key, order[np.uint64(position)]
    for position in range(first, stop):
        at = np.uint64(position)
        keys[at], order[at] = spare_keys[at], spare_order[at]
