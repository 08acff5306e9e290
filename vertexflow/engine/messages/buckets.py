"""Buckets hold the vertices that wait for their turn in an ordered run, by ranges of their keys.

A vertex whose key changes gets a new entry. The old one is stale, and is passed over when its block is reached.
"""

import math

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.engine.arrays import Floats, Slots
from vertexflow.engine.messages.bucket_queue import BucketQueue
from vertexflow.engine.partition.array_pool import ArrayPool


class Buckets(BucketQueue):
    """Bucket b has the keys from b up to b + 1 times the width. Buckets are floats, as keys may be of any size."""

    waiting = Counter()  # how many vertices have a key
    keys: Floats  # two for each slot: that with which it waits, and that with which it last ran. Either may be NaN.
    width: Floats  # an array whose only item is the width of a bucket

    def __init__(self, vertices: int, width: float, pool: ArrayPool) -> None:
        keys = pool.empty(2 * vertices, np.float64)
        keys.fill(math.nan)
        super().__init__(np.float64, keys=keys, width=np.array([width], np.float64))

    @property
    def waiting_keys(self) -> Floats:
        """A view of the key with which each slot waits."""
        return self.keys[::2]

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
