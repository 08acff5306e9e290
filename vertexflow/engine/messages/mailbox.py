"""A mailbox holds one combined message and a status for each slot. The inbox is the one that vertices read."""

from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import prefetch, prefetch_row
from vertexflow.engine.arrays import Flags, Slots
from vertexflow.engine.columns.by_kind import Numbers, single_value
from vertexflow.engine.columns.column import Column
from vertexflow.model.combiners import Combiner, Max, Min, Or, Sum
from vertexflow.model.kinds import FLOAT, INT, Ident, Kind, Scalar

T = TypeVar("T")

# The bits of a vertex's status.
ASLEEP = 0  # it has voted to halt, and has no mail
AWAKE = 1  # it runs in the next superstep even without mail
MAIL = 2
RETIRED = 4  # it never runs again, and has no other bit
ACTIVE = AWAKE | MAIL

SCAN_SLOTS = 512  # that a loop lists at a time before it visits them, few enough to stay in the first-level cache
_EACH_BYTE = 0x0101010101010101  # multiplying a status by this repeats it in all eight bytes of a word


class Combine(Protocol):
    """A combiner's function merges two values into one."""

    def __call__(self, a: T, b: T, /) -> T: ...


def is_plain(kind: Kind, combiner: Combiner | None) -> bool:
    """Tells whether messages are bare numbers, for which the combiner's identity can stand in where there is none.

    The quick paths for plain messages assume that only `Sum` can overflow (`cannot_overflow`), and that only `Sum` can
    combine other values into its identity (`MailBy`).
    """
    if combiner is Sum:
        return kind in (INT, FLOAT)
    return isinstance(kind, Scalar | Ident) and combiner in (Min, Max, Or)


def identity_column(like: Column, combiner: Combiner) -> Column:
    """Returns a column of one row with the identity of plain messages."""
    column = single_value(like.kind, like.codec, like.label)
    identity = column.check(combiner.identity_for(column.kind))
    column[0] = -0.0 if column.kind == FLOAT and combiner is Sum else identity  # adding 0.0 would change -0.0
    return column


class Mailbox(Frame):
    """Without a combiner, a mailbox holds only the statuses."""

    woken_count = Counter()
    woken: Slots  # the slots that are not asleep, as far as they are listed: frontier.py explains the inbox's
    values: Column  # by slot, valid where the status has MAIL
    has_numbers: bool  # whether those lie in one plain array
    status: Flags  # by slot
    status_words: NDArray[np.int64]  # the same memory, eight statuses at a time
    combine: Combine

    def __init__(self, values: Column, size: int, combiner: Combiner | None, **more: object) -> None:
        pool = values.codec.pool
        words = pool.zeros(size // 8 + 1, np.int64)
        super().__init__(
            woken=pool.empty(size, np.int32),
            values=values,
            has_numbers=isinstance(values, Numbers),
            status=words.view(np.uint8)[:size],
            status_words=words,
            combine=combiner.function if combiner else None,
            **more,
        )

    @engine_code
    def scan(self, first: int, stop: int, flipped: int, bits: int, found: Slots) -> int:
        """Lists in `found` the slots whose status has any of `bits` once `flipped` are inverted. Returns how many.

        It writes every slot and counts only the right ones, as a branch on each status would often be mispredicted.
        Eight slots that all fail are passed over at once.
        """
        count, slot = 0, first
        while slot < stop:
            if slot & 7 or slot + 8 > stop:
                found[count] = slot
                count += (self.status[slot] ^ flipped) & bits != 0
                slot += 1
                continue
            if (self.status_words[slot >> 3] ^ flipped * _EACH_BYTE) & bits * _EACH_BYTE:
                for step in range(8):
                    found[count] = slot + step
                    count += (self.status[slot + step] ^ flipped) & bits != 0
            slot += 8
        return count

    @engine_code
    def merge(self, slot: int, message: object) -> bool:
        """Combines a message into a slot, and returns whether the vertex was asleep.

        It doesn't list the slot in `woken`, so threads that have different slots may call it at once.
        """
        status: int = self.status[slot]
        if status & MAIL:
            self.values.combine_into(slot, message, self.combine)
        elif status != RETIRED:
            self.values[slot] = message
            self.status[slot] = status | MAIL
        return status == ASLEEP

    @engine_code
    def put(self, slot: int, message: object) -> None:
        """Combines a message into a slot, and lists the slot if that wakes it."""
        if self.merge(slot, message):
            self.list_woken(slot)

    @engine_code
    def list_woken(self, slot: int) -> None:
        self.woken[self.woken_count] = slot
        self.woken_count += 1

    @engine_code
    def clear(self, slot: int) -> None:
        self.status[slot] = ASLEEP

    @engine_code
    def expect(self, slot: int) -> None:
        """Fetches into the cache what a message for this slot will touch."""
        prefetch(self.status, slot)
        prefetch_row(self.values, slot)


class PlainMailbox(Mailbox):
    """A thread collects plain messages in this. Empty slots hold the identity, so most puts never read a status."""

    identity: Column

    def __init__(self, values: Column, size: int, combiner: Combiner) -> None:
        super().__init__(values, size, combiner, identity=identity_column(values, combiner))
        values.fill(slice(0, size), self.identity[0])

    @engine_code
    def put(self, slot: int, message: object) -> None:
        before = self.values[slot]
        self.values[slot] = self.combine(before, message)
        if before == self.identity[0] and not self.status[slot]:
            self.status[slot] = MAIL
            self.list_woken(slot)

    @engine_code
    def clear(self, slot: int) -> None:
        self.status[slot] = ASLEEP
        self.values[slot] = self.identity[0]

    @engine_code
    def expect(self, slot: int) -> None:
        prefetch(self.values.data, slot)
