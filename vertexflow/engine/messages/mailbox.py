"""Where combined messages wait, and which vertices run next."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Namespace
from vertexflow.compiler.intrinsics import check_interrupts, prefetch
from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.columns.column import Column
from vertexflow.engine.partition.partition import Topology
from vertexflow.engine.partition.windows import Windows, pieces

# The bits of a vertex's status. A halted vertex with no mail has none, and a retired one no other.
AWAKE, MAIL, RETIRED = 1, 2, 4
STRETCH = 512  # slots that a dense loop sifts at a time
_EACH_BYTE = 0x0101010101010101


class Mailbox(Namespace[Any]):
    """One combined message per slot. `woken` lists the slots whose status `put` changed from nothing."""

    count = Counter()
    values: Any
    status: NDArray[Any]
    woken: NDArray[Any]
    combine: Callable[[Any, Any], Any]

    def __init__(self, values: Column, size: int, combine: Callable[[Any, Any], Any] | None, **more: Any) -> None:
        words, woken = values.codec.pool.zeros(size // 8 + 1, np.int64), values.codec.pool.empty(size, np.int32)
        status = words.view(np.uint8)[:size]
        super().__init__(
            values=values,
            status=status,
            words=words,
            woken=woken,
            count=0,
            combine=combine,
            has_numbers=isinstance(values, Numbers),
            **more,
        )

    @engine_code
    def sift(self, first: int, stop: int, flipped: int, bits: int, found: Any) -> int:
        """Lists the slots whose status has any of the bits, once some are flipped. Returns how many there are.

        A branch on each status would often be mispredicted.
        """
        count, slot = 0, first
        while slot < stop:
            if slot & 7 or slot + 8 > stop:
                found[count] = slot
                count += (self.status[slot] ^ flipped) & bits != 0
                slot += 1
                continue
            if (self.words[slot >> 3] ^ flipped * _EACH_BYTE) & bits * _EACH_BYTE:
                for step in range(8):
                    found[count] = slot + step
                    count += (self.status[slot + step] ^ flipped) & bits != 0
            slot += 8
        return count

    @engine_code
    def merge(self, slot: int, message: Any) -> bool:
        """Safe beside other threads that have other slots. Returns whether the vertex was asleep."""
        state = self.status[slot]
        if state & MAIL:
            self.values[slot] = self.values.check(self.combine(self.values[slot], message))
        elif state != RETIRED:
            self.values[slot] = message
            self.status[slot] = state | MAIL
        return state == 0  # type: ignore[no-any-return]

    @engine_code
    def put(self, slot: int, message: Any) -> None:
        if self.merge(slot, message):
            self.woken[self.count] = slot
            self.count += 1

    @engine_code
    def clear(self, slot: int) -> None:
        self.status[slot] = 0

    @engine_code
    def expect(self, slot: int) -> None:
        """Says that a message for this slot may come soon."""
        prefetch(self.status, slot)
        if self.has_numbers:
            prefetch(self.values.data, slot)


class PlainMailbox(Mailbox):
    """One thread's, for numbers. Empty slots hold the identity, so most messages never look at a status."""

    @engine_code
    def put(self, slot: int, message: Any) -> None:
        before = self.values[slot]
        self.values[slot] = self.combine(before, message)
        if before == self.identity[0] and not self.status[slot]:
            self.status[slot] = MAIL
            self.woken[self.count] = slot
            self.count += 1

    @engine_code
    def clear(self, slot: int) -> None:
        self.status[slot] = 0
        self.values[slot] = self.identity[0]

    @engine_code
    def expect(self, slot: int) -> None:
        prefetch(self.values.data, slot)


class Frontier(Namespace[Any]):
    """The vertices that run in this superstep: a list when they are few, else every own slot's status says."""

    size = Counter()
    dense = Counter()
    pieces = Counter()
    cuts: NDArray[Any]
    slots: NDArray[Any]

    def __init__(self, topology: Topology, inbox: Mailbox) -> None:
        super().__init__(slots=inbox.woken, cuts=topology.cuts, size=0, dense=0, pieces=0)
        self._topology, self._status = topology, inbox.status
        self.few = max(4096, len(topology.rows) // 64)  # the most that are worth a list

    @engine_code
    def bound(self, piece: int) -> int:
        return self.cuts[piece] if self.dense else piece * self.size // self.pieces

    @engine_code
    def take(self, inbox: Any, first: int, stop: int, found: Any) -> Any:
        """Lists the active slots between two positions, and returns how many there are."""
        if self.dense:
            return inbox.sift(first, stop, 0, AWAKE | MAIL, found)
        count = 0
        for position in range(first, stop):
            found[count] = self.slots[position]
            count += inbox.status[found[count]] & (AWAKE | MAIL) != 0
        return count

    def reset(self, listed: int | None) -> None:
        """To the first `listed` of the inbox's woken slots, or with None to whatever the statuses say."""
        topology = self._topology
        dense = listed is None or listed > self.few
        size = len(topology.rows) if listed is None else listed
        # Waking a thread takes as long as some thousands of arcs do.
        small = size < 4096 and (size * topology.most_arcs < 50_000 or self._arcs(listed) < 50_000)
        lanes = 1 if small else topology.worker.threads
        self._words[1], self._words[2] = size, dense  # as `size` and `dense`, without their cost
        self._words[3] = len(self.cuts) - 1 if dense else 1 if small else 32 * lanes
        vars(self)["lanes"] = lanes

    def _arcs(self, listed: int | None) -> int:
        rows, degrees = self._topology.rows, self._topology.degrees
        return int(degrees[slice(rows.start, rows.stop) if listed is None else self.slots[:listed]].sum())

    def narrowed(self, windows: Windows) -> Iterator[tuple[int, int]]:
        cuts, slots, size = self.cuts, self.slots, self.size
        pieces_before = self.pieces
        if self.dense:
            for first, stop in windows:
                if (self._status[first:stop] & (AWAKE | MAIL)).any():
                    self.cuts = pieces(first, stop, self.lanes)
                    self.pieces = len(self.cuts) - 1
                    yield first, stop
        else:
            for first, stop, own in windows.holding(slots[:size]):
                self.slots, self.size = own, len(own)
                yield first, stop
        self.cuts, self.slots, self.size, self.pieces = cuts, slots, size, pieces_before

    def count_active(self) -> int:
        rows = self._topology.rows
        return int(np.count_nonzero(self._status[rows.start : rows.stop] & (AWAKE | MAIL))) if self.dense else self.size

    def active(self) -> NDArray[Any]:
        rows = self._topology.rows
        if self.dense:
            return np.flatnonzero(self._status[rows.start : rows.stop] & (AWAKE | MAIL)) + rows.start
        return self.slots[: self.size].astype(np.int64)


def vertex_pass(visit: Callable[[Any, int, int], None]) -> Callable[[Any, int, int], int]:
    """A loop that calls `visit(lane, slot, status)` for this lane's part of the frontier, and counts."""

    @engine_code
    def loop(lane: Any, part: int, parts: int) -> int:
        frontier, found, visited = lane.frontier, lane.found, 0
        for piece in range(part, frontier.pieces, parts):
            first, stop = frontier.bound(piece), frontier.bound(piece + 1)
            while first < stop:
                count = frontier.take(lane.inbox, first, min(first + STRETCH, stop), found)
                for index in range(count):
                    lane.slot = slot = found[index]
                    visit(lane, slot, lane.inbox.status[slot])
                first, visited = first + STRETCH, visited + count
                check_interrupts()
        return visited

    return loop
