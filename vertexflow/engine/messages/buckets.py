"""Buckets hold the vertices that wait for their turn in an ordered run, by ranges of their keys.

A bucket is a few blocks of entries, and a heap has all the blocks. A small table finds the last block of a bucket that
was used lately, and a miss there only starts another. So filing a vertex mostly takes a few steps, and never more than
a heap of vertices would, however the keys are spread and in whatever order they come.

A vertex whose key changes gets a new entry. The old one is stale, and is passed over when its block is reached.
"""

import math

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import digest, prefetch
from vertexflow.engine.arrays import Floats, Indices, Slots
from vertexflow.engine.partition.array_pool import ArrayPool

_RECENT = 256  # buckets that the table remembers, which is a power of 2
# A bucket's blocks double from the least size to the most, so that a small bucket wastes little and a large one seldom
# touches the heap. An entry then takes at most so many words, and the blocks that are about to be begun take the rest.
_LEAST_BLOCK, _MOST_BLOCK = 2, 64
WORDS_PER_ENTRY = 4
_RESERVED_WORDS = _RECENT * (_MOST_BLOCK + 1)


class Buckets(Frame):
    """Bucket b has the keys from b up to b + 1 times the width. Buckets are floats, as keys may be of any size."""

    waiting = Counter()  # how many vertices have a key
    used = Counter()  # words of `blocks`
    heap_size = Counter()
    capacity: int  # words of `blocks`, beside the reserve
    keys: Floats  # two for each slot: that with which it waits, and that with which it last ran. Either may be NaN.
    width: Floats  # of one item

    blocks: Slots  # each is the number of its entries, and then their slots
    heap_buckets: Floats  # the least first
    heap_blocks: Indices
    recent_buckets: Floats
    recent_blocks: Indices
    recent_sizes: Indices

    def __init__(self, vertices: int, width: float, pool: ArrayPool) -> None:
        keys = pool.empty(2 * vertices, np.float64)
        keys.fill(math.nan)
        super().__init__(
            capacity=0,
            keys=keys,
            width=np.array([width], np.float64),
            blocks=np.empty(0, np.int32),
            heap_buckets=np.empty(0, np.float64),
            heap_blocks=np.empty(0, np.int64),
            recent_buckets=np.full(_RECENT, math.nan),
            recent_blocks=np.zeros(_RECENT, np.int64),
            recent_sizes=np.zeros(_RECENT, np.int64),
        )

    @property
    def waiting_keys(self) -> Floats:
        """A view of the key with which each slot waits."""
        return self.keys[::2]

    def clear_entries(self, capacity: int) -> None:
        """Drops all entries, and makes room for so many words. The keys stay, and each needs a new entry."""
        if capacity != self.capacity:
            words = capacity + _RESERVED_WORDS
            self.blocks, self.capacity = np.empty(words, np.int32), capacity
            self.heap_buckets = np.empty(words // _LEAST_BLOCK, np.float64)
            self.heap_blocks = np.empty(words // _LEAST_BLOCK, np.int64)
        self.used = self.heap_size = 0
        self.recent_buckets.fill(math.nan)

    @engine_code
    def has_room(self, entries: int) -> bool:
        """Tells whether so many more vertices may be filed."""
        return self.used + WORDS_PER_ENTRY * entries <= self.capacity

    @engine_code
    def bucket_of(self, key: float) -> float:
        """Returns the bucket of a key. That of NaN is NaN, which equals none."""
        return float(np.floor(key / self.width[0]))

    @engine_code
    def expect(self, slot: int) -> None:
        """Fetches a vertex's keys into the cache."""
        prefetch(self.keys, 2 * slot)

    @engine_code
    def holds(self, slot: int) -> bool:
        """Tells whether a vertex is waiting."""
        return not math.isnan(self.keys[2 * slot])

    @engine_code
    def holds_in(self, slot: int, bucket: float) -> bool:
        """Tells whether a vertex is waiting in this bucket."""
        return self.bucket_of(self.keys[2 * slot]) == bucket

    @engine_code
    def last_key(self, slot: int) -> float:
        """Returns the key with which a vertex was last withdrawn, or NaN."""
        key: float = self.keys[2 * slot + 1]
        return key

    @engine_code
    def file(self, slot: int, key: float) -> None:
        """Has a vertex wait with this key, in place of any that it had."""
        bucket = self.bucket_of(key)
        if not self.holds_in(slot, bucket):
            self.waiting += not self.holds(slot)
            self.add_entry(slot, bucket)
        self.keys[2 * slot] = key

    @engine_code
    def withdraw(self, slot: int) -> None:
        """Ends the wait of a vertex that is waiting."""
        self.keys[2 * slot + 1], self.keys[2 * slot] = self.keys[2 * slot], math.nan
        self.waiting -= 1

    @engine_code
    def add_entry(self, slot: int, bucket: float) -> None:
        recent = digest(bucket) & _RECENT - 1
        block = self.recent_blocks[recent]
        if self.recent_buckets[recent] != bucket:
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
            self.recent_buckets[recent] = math.nan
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


@engine_code
def list_waiting(buckets: Buckets, slots: Slots) -> int:
    """Lists the vertex of each entry that is not stale, which names a few twice. Returns how many it has listed."""
    count = 0
    for index in range(buckets.heap_size):
        for position in buckets.entries(buckets.heap_blocks[index]):
            slots[count] = buckets.blocks[position]
            count += buckets.holds_in(buckets.blocks[position], buckets.heap_buckets[index])
    return count


@engine_code
def add_entries(buckets: Buckets, slots: Slots) -> None:
    """Gives each of these waiting vertices an entry."""
    for index in range(len(slots)):
        buckets.add_entry(slots[index], buckets.bucket_of(buckets.keys[2 * slots[index]]))


@engine_code
def lowest_bucket(buckets: Buckets) -> float:
    """Returns the least bucket in which a vertex waits, or infinity if none does. It drops blocks that are stale."""
    while buckets.heap_size:
        bucket: float = buckets.heap_buckets[0]
        for position in buckets.entries(buckets.heap_blocks[0]):
            if buckets.holds_in(buckets.blocks[position], bucket):
                return bucket
        buckets.pop()
    return math.inf
