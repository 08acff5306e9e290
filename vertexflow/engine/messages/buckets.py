"""Buckets hold the vertices that wait for their turn in an ordered run, by ranges of their keys.

The vertices of a bucket are a chain of entries, and a heap has the first entry of each chain. A small table finds the
chain of a bucket that was used lately. A miss there only starts a second chain for that bucket. So filing a vertex
mostly takes a few steps, and never more than a heap would, however the keys are spread and in whatever order they come.

A vertex whose key changes gets a new entry. The old one is stale, and is passed over when its chain is reached.
"""

import math

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import digest
from vertexflow.engine.arrays import Floats, Slots
from vertexflow.engine.partition.array_pool import ArrayPool

END = -1  # follows the last entry of a chain
_RECENT = 256  # buckets that the table remembers, which is a power of 2


class Buckets(Frame):
    """Bucket b has the keys from b up to b + 1 times the width. Buckets are floats, as keys may be of any size."""

    waiting = Counter()  # how many vertices have a key
    used = Counter()  # entries, of which there is room for `capacity`
    chains = Counter()  # the length of the heap
    capacity: int
    keys: Floats  # by slot, and NaN for a vertex that is not waiting
    width: Floats  # of one item

    slots: Slots  # by entry, as is `following`
    following: Slots
    heap_buckets: Floats  # the least first
    heap_entries: Slots
    recent_buckets: Floats
    recent_entries: Slots

    def __init__(self, vertices: int, width: float, pool: ArrayPool) -> None:
        keys = pool.empty(vertices, np.float64)
        keys.fill(math.nan)
        super().__init__(
            capacity=0,
            keys=keys,
            width=np.array([width], np.float64),
            slots=np.empty(0, np.int32),
            following=np.empty(0, np.int32),
            heap_buckets=np.empty(0, np.float64),
            heap_entries=np.empty(0, np.int32),
            recent_buckets=np.full(_RECENT, math.nan),
            recent_entries=np.zeros(_RECENT, np.int32),
        )

    def clear_entries(self, capacity: int) -> None:
        """Drops all entries, and makes room for so many. The keys stay, and `link` must be called for each."""
        if capacity != self.capacity:
            self.slots, self.following, self.heap_entries = (np.empty(capacity, np.int32) for _ in range(3))
            self.heap_buckets, self.capacity = np.empty(capacity, np.float64), capacity
        self.used = self.chains = 0
        self.recent_buckets.fill(math.nan)

    @engine_code
    def bucket_of(self, key: float) -> float:
        """Returns the bucket of a key. That of NaN is NaN, which equals none."""
        return float(np.floor(key / self.width[0]))

    @engine_code
    def holds(self, slot: int) -> bool:
        """Tells whether a vertex is waiting."""
        return not math.isnan(self.keys[slot])

    @engine_code
    def file(self, slot: int, key: float) -> None:
        """Has a vertex wait with this key, in place of any that it had. There must be room for an entry."""
        before, bucket = self.keys[slot], self.bucket_of(key)
        self.keys[slot] = key
        self.waiting += math.isnan(before)
        if self.bucket_of(before) != bucket:
            self.link(slot, bucket)

    @engine_code
    def withdraw(self, slot: int) -> None:
        """Ends the wait of a vertex that is waiting."""
        self.keys[slot] = math.nan
        self.waiting -= 1

    @engine_code
    def link(self, slot: int, bucket: float) -> None:
        """Adds an entry for a vertex to a chain of its bucket."""
        entry, recent = self.used, digest(bucket) & _RECENT - 1
        self.used += 1
        self.slots[entry] = slot
        if self.recent_buckets[recent] == bucket:
            first = self.recent_entries[recent]
            self.following[entry] = self.following[first]
            self.following[first] = entry
        else:
            self.following[entry] = END
            self.recent_buckets[recent], self.recent_entries[recent] = bucket, entry
            self._push(bucket, entry)

    @engine_code
    def is_current(self, entry: int, bucket: float) -> bool:
        """Tells whether the vertex of an entry still waits in the entry's bucket."""
        return self.bucket_of(self.keys[self.slots[entry]]) == bucket

    @engine_code
    def lowest(self) -> float:
        """Returns the least bucket in which a vertex waits, or infinity if none does. It drops stale entries."""
        while self.chains:
            bucket: float = self.heap_buckets[0]
            first = entry = self.heap_entries[0]
            while entry != END and not self.is_current(entry, bucket):
                entry = self.following[entry]
            if entry != END:
                self.slots[first], self.following[first] = self.slots[entry], self.following[entry]
                return bucket
            self.pop()
        return math.inf

    @engine_code
    def pop(self) -> int:
        """Takes a chain of the least bucket off the heap, and returns its first entry."""
        buckets, entries = self.heap_buckets, self.heap_entries
        first: int = entries[0]
        recent = digest(buckets[0]) & _RECENT - 1
        if self.recent_entries[recent] == first:
            self.recent_buckets[recent] = math.nan
        self.chains -= 1
        last, position, child = self.chains, 0, 1
        while child < last:
            child += child + 1 < last and buckets[child + 1] < buckets[child]
            if buckets[last] <= buckets[child]:
                break
            buckets[position], entries[position] = buckets[child], entries[child]
            position, child = child, 2 * child + 1
        buckets[position], entries[position] = buckets[last], entries[last]
        return first

    @engine_code
    def _push(self, bucket: float, entry: int) -> None:
        buckets, entries, position = self.heap_buckets, self.heap_entries, self.chains
        self.chains += 1
        while position > 0 and bucket < buckets[(position - 1) >> 1]:
            parent = (position - 1) >> 1
            buckets[position], entries[position] = buckets[parent], entries[parent]
            position = parent
        buckets[position], entries[position] = bucket, entry


@engine_code
def list_waiting(buckets: Buckets, slots: Slots) -> int:
    """Lists the vertex of each current entry, which names a few of them twice. Returns how many it has listed."""
    count = 0
    for chain in range(buckets.chains):
        entry = buckets.heap_entries[chain]
        while entry != END:
            slots[count] = buckets.slots[entry]
            count += buckets.is_current(entry, buckets.heap_buckets[chain])
            entry = buckets.following[entry]
    return count


@engine_code
def link_all(buckets: Buckets, slots: Slots) -> None:
    """Gives each of these waiting vertices an entry."""
    for index in range(len(slots)):
        buckets.link(slots[index], buckets.bucket_of(buckets.keys[slots[index]]))


@engine_code
def lowest_bucket(buckets: Buckets) -> float:
    return buckets.lowest()
