"""A link carries values from one worker to another, on one topic, superstep after superstep."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Array, Mask, Slots, VertexNumbers
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.plan_cache import SlotList


class SlotValues(NamedTuple):
    """This part of a payload names some vertices, and has one or more values for each."""

    numbers: VertexNumbers | None  # None where they are the same as the last time on this link
    values: tuple[pa.Array, ...]


class Links:
    """The links of a run count its traffic, and translate between the slots at either end and the numbers between.

    They leave out numbers that repeat, so a dense exchange has only values.
    """

    def __init__(self, partition: Partition) -> None:
        self._records = self._bytes = 0
        self.reset(partition)

    def reset(self, partition: Partition) -> None:
        """Forgets what was sent, and takes the slots of this partition. All workers must do so at the same point."""
        self._layout = partition.layout
        self._sent: dict[Hashable, Slots] = {}
        self._received: dict[Hashable, Slots] = {}
        self._slot_lists = partition.plans.slot_lists  # which outlive the run

    def slots_in(self, peer: int, topic: Hashable, mask: Mask, first: int) -> Slots:
        """Returns the slots that are true in a mask that begins at slot `first`. The mask must not change afterwards.

        The same mask as last time gives the same array, which `pack` then knows at a glance.
        """
        known = self._slot_lists.get((peer, topic))
        if known is None or not np.array_equal(mask, known.mask):
            known = self._slot_lists[peer, topic] = SlotList(mask, (np.flatnonzero(mask) + first).astype(np.int32))
        return known.slots

    def pack(self, peer: int, topic: Hashable, slots: Slots, *values: pa.Array) -> SlotValues:
        """Returns slots and their values as they go into the payload for a peer."""
        before = self._sent.get((peer, topic), ())
        self._sent[peer, topic] = slots
        if len(slots) and (slots is before or np.array_equal(slots, before)):
            self.count(len(slots), *values)
            return SlotValues(None, values)
        numbers = self._layout.numbers(slots)
        self.count(len(slots), numbers, *values)
        return SlotValues(numbers, values)

    def unpack(self, peer: int, topic: Hashable, packed: SlotValues) -> Slots:
        """Returns the slots that the values from a peer belong to."""
        if packed.numbers is not None:
            self._received[peer, topic] = self._layout.slots(packed.numbers)
        return self._received[peer, topic]

    def count(self, records: int, *arrays: Array | pa.Array) -> None:
        """Adds what is sent to another worker to the run's traffic."""
        self._records += records
        self._bytes += sum(array.nbytes for array in arrays)

    def take_traffic(self) -> tuple[int, int]:
        """Returns the records and the bytes that have been counted since the last call."""
        traffic = self._records, self._bytes
        self._records = self._bytes = 0
        return traffic
