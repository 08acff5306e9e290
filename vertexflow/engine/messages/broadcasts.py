"""Holds a superstep's broadcasts, from the end of the vertex pass until they have been folded."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Flags, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.channels import DIRECTIONS, SILENT
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.links import SlotValues
from vertexflow.engine.messages.mirrored import within
from vertexflow.engine.messages.plan import Plan
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition

_SAMPLED_SENDERS = 4096  # whose degrees are enough to estimate the reach of more
_FILL_SHARE = 32  # if more than one slot in so many has sent, clearing all is quicker than clearing those

MirrorValues = dict[int, SlotValues | pa.Array]
"""One worker sends another these broadcasts, by channel. Bare values are for all that the plan mirrors there."""


class Senders(list[Slots]):
    """These are slots in several arrays, which are joined only for a fold that goes through them."""

    def size(self) -> int:
        return sum(map(len, self))

    def slots(self) -> Slots:
        if len(self) != 1:
            self[:] = [np.concatenate([NO_SLOTS, *self])]
        return self[0]


class Broadcasts:
    """The vertex in a slot has broadcast `values[slot]` along `channels[slot]`. `unpack` fills in the mirrors."""

    def __init__(self, context: MessageContext, partition: Partition) -> None:
        self._links, self._own = context.links, partition.own
        self.values = context.column(partition.size)
        # The extra slot never sends. `ArcSet.top_neighbors` gives it to a vertex without neighbours.
        self.channels = partition.pool.zeros(partition.size + 1, np.uint8)
        self.senders: dict[int, Senders] = {}  # by channel
        self.reach = 0  # about how many of this worker's arcs they cross
        self.complete = False  # whether one channel is in use, and all who have an arc along it have sent

    def collect(self, senders: Senders, channels_used: int, reach: int, partition: Partition) -> None:
        """Takes over the senders from the outboxes. `channels_used` has a bit for each of their channels."""
        self.senders, self.reach, self.complete = {}, reach, False
        if channels_used.bit_count() == 1:
            channel = channels_used.bit_length() - 1
            self.senders[channel] = senders
            self.complete = reach == partition.adjacency(DIRECTIONS[channel]).count
        elif channels_used:
            slots = senders.slots()
            for channel in DIRECTIONS:
                if channels_used >> channel & 1:
                    self.senders[channel] = Senders([slots[self.channels[slots] == channel]])

    def pack(self, plan_of: Callable[[int], Plan], longest_list: int) -> dict[int, MirrorValues]:
        """Returns the broadcasts of the vertices that each peer mirrors, for the peers that get any."""
        packed: dict[int, MirrorValues] = {}
        for channel, senders in self.senders.items():
            mirrored = plan_of(channel).mirrored
            if self.complete:
                by_peer = mirrored.by_peer
            elif senders.size() > longest_list:
                by_peer = mirrored.where(self.channels[self._own] == channel)
            else:
                by_peer = mirrored.among(senders.slots())
            for peer, slots in by_peer.items():
                values = self.values.take(slots)
                if slots is mirrored.by_peer[peer]:
                    self._links.count(len(slots), values)
                else:
                    values = self._links.pack(peer, channel, slots, values)
                packed.setdefault(peer, {})[channel] = values
        return packed

    def unpack(
        self,
        received: Iterable[tuple[int, MirrorValues]],
        values: Column,
        plan_of: Callable[[int], Plan],
        partition: Partition,
    ) -> None:
        """Makes senders of the mirrors that each peer has sent a value for, and puts those in `values`."""
        arrived = 0
        for peer, by_channel in received:
            for channel, packed in by_channel.items():
                if isinstance(packed, SlotValues):
                    slots = self._links.unpack(peer, channel, packed)
                    values.put(slots, packed.values[0])
                    set_flags(self.channels, slots, channel)
                else:
                    slots = within(plan_of(channel).mirrors, partition.layout.runs[peer])
                    self._put_ascending(values, slots, packed, channel)
                self.senders.setdefault(channel, Senders()).append(slots)
                step = len(slots) // _SAMPLED_SENDERS + 1
                degrees = partition.topology.degrees_along(DIRECTIONS[channel])
                self.reach += int(degrees.take(slots[::step]).sum()) * step // 2  # about half of their arcs are here
                arrived += len(slots)
        if self.complete:
            channel, *others = self.senders
            self.complete = not others and arrived == len(plan_of(channel).mirrors)

    def _put_ascending(self, values: Column, slots: Slots, sent: pa.Array, channel: int) -> None:
        span = slice(int(slots[0]), int(slots[-1]) + 1)
        if span.stop - span.start == len(slots):  # as in an undirected graph without hubs
            values.put(span, sent)
            self.channels[span] = channel
        else:
            values.put(slots, sent)
            set_flags(self.channels, slots, channel)

    def withdraw(self, channel: int) -> None:
        """Forgets the broadcasts along a channel, which have been carried all the way before the barrier."""
        self.channels.put(self.senders.pop(channel).slots(), SILENT)
        self.complete = False

    def clear(self) -> None:
        """Silences all senders, ready for the next pass."""
        for senders in filter(None, self.senders.values()):
            if senders.size() > len(self.channels) // _FILL_SHARE:
                self.channels.fill(SILENT)
            else:
                self.channels.put(senders.slots(), SILENT)


@Kernel
@engine_code
def set_flags(flags: Flags, slots: Slots, value: int) -> None:
    """Does `flags[slots] = value`, without first widening the slots to 64 bits as NumPy would."""
    for index in range(len(slots)):
        flags[np.uint64(slots[index])] = value
