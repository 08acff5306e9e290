"""A lane's mailbox has a bounded size, however large the graph is. The messages that it has no slot for go to bins.

A bin has the messages for some ranges of slots. So lanes that merge different bins never write the same slot.
"""

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import call_back
from vertexflow.engine.arrays import Offsets, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.mailbox import Mailbox, PlainMailbox, is_plain

BINS = 256  # enough for a share on each of a large machine's threads, and few enough to sort into within the cache
_RANGE_BITS = 9  # a range has 2**9 slots, so that two lanes rarely share a cache line
_SCRAMBLER = 0x9E3779B1  # which deals the ranges out, so that even the messages of one neighbourhood fill many bins
_STARTS_PER_LANE = BINS + 2
_MESSAGES_AHEAD = 16  # whose receivers are fetched early, about as many misses as a core can have under way


class LaneMailbox(Frame):
    """One lane combines its messages for the first slots in `direct`. Those for the others wait in a buffer."""

    buffered = Counter()
    direct: Mailbox
    direct_slots: int
    capacity: int  # of the buffer
    receivers: Slots
    messages: Column
    when_full: int  # the address of a callback that empties the buffer, unless it fails

    def __init__(self, context: MessageContext, direct_slots: int, capacity: int, when_full: int) -> None:
        has_identity = is_plain(context.kind, context.combiner) and not context.relay
        assert context.combiner is not None
        super().__init__(
            direct=(PlainMailbox if has_identity else Mailbox)(
                context.column(direct_slots), direct_slots, context.combiner
            ),
            direct_slots=direct_slots,
            capacity=capacity,
            receivers=np.empty(capacity, np.int32),
            messages=context.column(capacity),
            when_full=when_full,
        )

    @engine_code
    def put(self, slot: int, message: object) -> None:
        """Takes a message for any slot."""
        if slot < self.direct_slots:
            self.direct.put(slot, message)
            return
        if self.buffered == self.capacity:
            call_back(self.when_full)
            if self.buffered == self.capacity:
                raise MemoryError("no room for more messages")
        self.receivers[self.buffered] = slot
        self.messages[self.buffered] = message
        self.buffered += 1

    @engine_code
    def expect(self, slot: int) -> None:
        """Fetches into the cache what a message for this slot will touch."""
        self.direct.expect(min(slot, self.direct_slots))


class Bins(Frame):
    """The bins hold a copy of each lane's buffer, sorted by bin."""

    receivers: Slots
    messages: Column
    starts: Offsets  # of each lane's bins

    def __init__(self, context: MessageContext, lanes: int, capacity: int) -> None:
        super().__init__(
            receivers=np.zeros(lanes * capacity + _MESSAGES_AHEAD, np.int32),
            messages=context.column(lanes * capacity),
            starts=np.zeros(lanes * _STARTS_PER_LANE, np.int64),
        )

    @engine_code
    def fill(self, mailbox: LaneMailbox, lane: int) -> None:
        """Copies a lane's buffer into its bins, by a counting sort.

        Bin b is counted in item b + 2 of the lane's starts. Item b + 1 is then its cursor, and item b its start.
        """
        starts, first, count = self.starts, lane * _STARTS_PER_LANE, mailbox.buffered
        for index in range(_STARTS_PER_LANE):
            starts[first + index] = lane * mailbox.capacity if index < 2 else 0
        for index in range(count):
            starts[first + _bin_of(mailbox.receivers[index]) + 2] += 1
        for index in range(2, _STARTS_PER_LANE):
            starts[first + index] += starts[first + index - 1]
        for index in range(count):
            cursor = first + _bin_of(mailbox.receivers[index]) + 1
            position = starts[cursor]
            self.receivers[position] = mailbox.receivers[index]
            self.messages[position] = mailbox.messages[index]
            starts[cursor] = position + 1

    @engine_code
    def positions(self, lane: int, number: int) -> range:
        """Returns the positions of a lane's messages in one bin."""
        start = lane * _STARTS_PER_LANE + number
        return range(self.starts[start], self.starts[start + 1])

    @engine_code
    def coming(self, position: int) -> int:
        """Returns a slot that is likely to get a message soon after the one at a position."""
        slot: int = self.receivers[position + _MESSAGES_AHEAD]
        return slot


@engine_code
def _bin_of(slot: int) -> int:
    """Returns a slot's bin, which is the top byte of a 32-bit hash of its range."""
    return (slot >> _RANGE_BITS) * _SCRAMBLER >> 24 & BINS - 1
