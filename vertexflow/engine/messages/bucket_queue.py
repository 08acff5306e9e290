"""A bucket queue holds slots in numbered buckets, and gives up the lowest bucket first.

A bucket is a few blocks of entries, and a heap has all the blocks. A small table finds the last block of a bucket that
was used lately, and a miss there only starts another. So adding an entry mostly takes a few steps, and never more than
a heap of entries would, however the buckets are spread and in whatever order they come.
"""

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import digest
from vertexflow.engine.arrays import Indices, Slots

_RECENT = 256  # buckets that the table remembers, which is a power of 2
_NO_BLOCK = -1
# A bucket's blocks double from the least size to the most, so that a small bucket wastes little and a large one seldom
# touches the heap.
_LEAST_BLOCK, _MOST_BLOCK = 2, 64
_WORDS_PER_ENTRY = 4  # at most, with those sizes
_RESERVED_WORDS = _RECENT * (_MOST_BLOCK + 1)  # so that each bucket in the table can begin one more block
# When the words run out, the entries are made anew. That is often at first, and later rare.
_FIRST_CAPACITY, _USUAL_CAPACITY = 2**10, 2**18

BucketNumbers = NDArray[np.int64 | np.float64]


class BucketQueue(Frame):
    """The words of a block that has been taken are not used again until `clear_entries`."""

    used = Counter()  # words of `blocks`
    heap_size = Counter()
    capacity: int  # words of `blocks`, beside the reserve

    blocks: Slots  # each is the number of its entries, and then their slots
    heap_buckets: BucketNumbers  # the least first
    heap_blocks: Indices
    recent_buckets: BucketNumbers
    recent_blocks: Indices
    recent_sizes: Indices

    def __init__(self, numbers: type[np.int64 | np.float64], **more: object) -> None:
        """Makes an empty queue, whose buckets are numbered with the type `numbers`."""
        super().__init__(
            capacity=0,
            blocks=np.empty(0, np.int32),
            heap_buckets=np.empty(0, numbers),
            heap_blocks=np.empty(0, np.int64),
            recent_buckets=np.zeros(_RECENT, numbers),
            recent_blocks=np.full(_RECENT, _NO_BLOCK, np.int64),
            recent_sizes=np.zeros(_RECENT, np.int64),
            **more,
        )

    def clear_entries(self, returning: int, coming: int) -> None:
        """Drops all entries, and makes room for `returning` that are put back at once and `coming` new ones."""
        usual = min(max(2 * self.capacity, _FIRST_CAPACITY), _USUAL_CAPACITY)
        capacity = max(usual, _WORDS_PER_ENTRY * (2 * returning + coming))
        if capacity != self.capacity:
            words = capacity + _RESERVED_WORDS
            self.blocks, self.capacity = np.empty(words, np.int32), capacity
            self.heap_buckets = np.empty(words // _LEAST_BLOCK, self.heap_buckets.dtype)
            self.heap_blocks = np.empty(words // _LEAST_BLOCK, np.int64)
        self.used = self.heap_size = 0
        self.recent_blocks.fill(_NO_BLOCK)

    @engine_code
    def has_room(self, entries: int) -> bool:
        """Tells whether so many more entries may be added."""
        return self.used + _WORDS_PER_ENTRY * entries <= self.capacity

    @engine_code
    def add_entry(self, slot: int, bucket: float) -> None:
        """Puts a slot in a bucket. There must be room."""
        recent = digest(bucket) & _RECENT - 1
        block = self.recent_blocks[recent]
        if self.recent_buckets[recent] != bucket or block == _NO_BLOCK:
            block = self._begin_block(bucket, recent, _LEAST_BLOCK)
        elif self.blocks[block] == self.recent_sizes[recent]:
            block = self._begin_block(bucket, recent, min(2 * self.recent_sizes[recent], _MOST_BLOCK))
        self.blocks[block] += 1
        self.blocks[block + self.blocks[block]] = slot

    @engine_code
    def entries(self, block: int) -> range:
        """Returns the positions of a block's entries in `blocks`."""
        return range(block + 1, block + 1 + self.blocks[block])

    @engine_code
    def pop(self) -> int:
        """Takes a block of the least bucket off the heap, and returns it."""
        buckets, blocks = self.heap_buckets, self.heap_blocks
        block: int = blocks[0]
        recent = digest(buckets[0]) & _RECENT - 1
        if self.recent_blocks[recent] == block:
            self.recent_blocks[recent] = _NO_BLOCK
        self.heap_size -= 1
        last, position, child = self.heap_size, 0, 1
        while child < last:
            child += child + 1 < last and buckets[child + 1] < buckets[child]
            if buckets[last] <= buckets[child]:
                break
            buckets[position], blocks[position] = buckets[child], blocks[child]
            position, child = child, 2 * child + 1
        buckets[position], blocks[position] = buckets[last], blocks[last]
        return block

    @engine_code
    def _begin_block(self, bucket: float, recent: int, size: int) -> int:
        """Returns a new and empty block, which it has put on the heap and in the table."""
        buckets, blocks, block, position = self.heap_buckets, self.heap_blocks, self.used, self.heap_size
        self.recent_buckets[recent], self.recent_blocks[recent], self.recent_sizes[recent] = bucket, block, size
        self.blocks[block] = 0
        self.used += 1 + size
        self.heap_size += 1
        while position > 0 and bucket < buckets[(position - 1) >> 1]:
            parent = (position - 1) >> 1
            buckets[position], blocks[position] = buckets[parent], blocks[parent]
            position = parent
        buckets[position], blocks[position] = bucket, block
        return block
