"""The frontier is the set of vertices that run in a superstep.

While it is sparse, it is a list: the inbox's `woken` slots. Once it is dense, passes scan the statuses instead.

Between two passes that list is made anew. It starts with the vertices that stay awake, and `Mailbox.put` adds each
sleeping one that gets mail. Other workers' slots among those are taken out when their messages are packed. A step that
wakes vertices without listing them, such as a pull, clears `next_is_listed`, and the next frontier is then dense.
"""

from collections.abc import Iterator

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Flags, Mask, Offsets, Slots
from vertexflow.engine.messages.mailbox import ACTIVE, ASLEEP, AWAKE, MAIL, RETIRED, Mailbox
from vertexflow.engine.partition.memory import Block, Memory, Reads
from vertexflow.engine.partition.partition import Partition

SHORT_LIST = 4096  # vertices. So few are always listed, and run on one thread unless they have many arcs.
_LISTED_SHARE = 64  # above one vertex in so many, a scan in order of slot beats jumping about by a list
ARCS_FOR_THREADS = 50_000  # fewer are visited sooner than a thread wakes
_PIECES_PER_LANE = 32  # of a list, interleaved so that the lanes get about equal work


class FrontierFrame(Frame):
    """A vertex pass sees the frontier as pieces. Their bounds are slots if it is dense, and else indices in `slots`."""

    size = Counter()  # the length of the list
    dense = Counter()  # 0 or 1
    pieces = Counter()
    cuts: Offsets  # the bounds of the pieces, if it is dense
    slots: Slots

    @engine_code
    def bound(self, piece: int) -> int:
        """Returns where a piece starts."""
        return self.cuts[piece] if self.dense else piece * self.size // self.pieces

    @engine_code
    def become_list(self, size: int) -> None:
        """Makes the frontier the first `size` items of `slots`, in one piece."""
        self.size, self.dense, self.pieces = size, 0, 1

    @engine_code
    def list_active(self, inbox: Mailbox, first: int, stop: int, found: Slots) -> int:
        """Lists in `found` the active slots between two bounds, and returns how many there are."""
        if self.dense:
            return inbox.scan(first, stop, 0, ACTIVE, found)
        count = 0
        for index in range(first, stop):
            found[count] = self.slots[index]
            count += inbox.status[found[count]] & ACTIVE != 0
        return count


class Frontier:
    """This decides, between passes, whether the frontier is a list and how many lanes it is worth."""

    def __init__(self, partition: Partition, inbox: Mailbox) -> None:
        self._topology, self._own, self._threads = partition.topology, partition.own, partition.worker.threads
        self._inbox, self._rows, self._cuts = inbox, partition.rows, partition.cuts
        self.frame = FrontierFrame(cuts=self._cuts, slots=inbox.woken)
        self._size, self._dense, self._pieces = map(self.frame.counter_view, ("size", "dense", "pieces"))
        self.longest_list = max(SHORT_LIST, self._rows // _LISTED_SHARE)
        self.dense, self.lanes = False, 1
        self.next_is_listed = True  # whether the inbox's `woken` has every vertex that will run next

    def advance(self) -> None:
        """Makes the vertices that the inbox has woken the frontier."""
        if self.next_is_listed:
            self.take_list()
        else:
            self.rescan()

    def take_list(self) -> None:
        """Makes the inbox's list the frontier, where that has every vertex that is to run."""
        self._set(self._inbox.woken_count, listed=True)

    def rescan(self) -> None:
        """Makes the frontier whatever the statuses say."""
        self._set(self._rows, listed=False)

    def wake_all(self) -> None:
        """Makes the frontier every vertex that has not retired."""
        _wake(self._inbox.status[self._own])
        self.rescan()

    def wake_only(self, awake: Mask | None) -> None:
        """Makes the frontier these of the worker's own vertices, or with None all, before the first superstep."""
        if awake is None:
            self.wake_all()
        else:
            self._inbox.status[self._own] = awake * np.uint8(AWAKE)
            self.rescan()

    def _set(self, size: int, listed: bool) -> None:
        self.dense = dense = not listed or size > self.longest_list
        is_small = size < SHORT_LIST and (
            size * self._topology.highest_degree < ARCS_FOR_THREADS or self._arcs(size, listed) < ARCS_FOR_THREADS
        )
        self.lanes = 1 if is_small else self._threads
        pieces_of_list = 1 if is_small else _PIECES_PER_LANE * self.lanes
        self._size[0], self._dense[0] = size, dense
        self._pieces[0] = len(self._cuts) - 1 if dense else pieces_of_list

    def _arcs(self, size: int, listed: bool) -> int:
        return int(self._topology.degrees[self._inbox.woken[:size] if listed else self._own].sum())

    def shares(self) -> list[int]:
        """Returns for each lane a number of vertices that it can't exceed in a pass over the frame as it is now."""
        frame = self.frame
        if self.dense:
            lengths: list[int] = np.diff(frame.cuts).reshape(-1, self.lanes).sum(axis=0).tolist()
            return lengths
        return [(frame.size + frame.pieces) // self.lanes] * self.lanes

    def has_active(self, block: Block) -> bool:
        """Tells whether any vertex of a block is to run."""
        return bool((self._inbox.status[block.first : block.stop] & ACTIVE).any())

    def in_blocks(self, memory: Memory, reads: Reads) -> Iterator[None]:
        """Narrows the frame to each block that the frontier reaches into, in turn, and then restores it."""
        frame, size, pieces = self.frame, self.frame.size, self.frame.pieces
        if self.dense:
            for block in memory.blocks(reads, wanted=self.has_active):
                frame.cuts = block.cuts(self.lanes)
                frame.pieces = len(frame.cuts) - 1
                yield
        else:
            for block in memory.blocks(reads, among=self._inbox.woken[:size]):
                frame.slots, frame.size = block.slots, len(block.slots)
                yield
        frame.cuts, frame.slots, frame.size, frame.pieces = self._cuts, self._inbox.woken, size, pieces

    def count(self) -> int:
        """Returns how many vertices the frontier has."""
        return int(np.count_nonzero(self._inbox.status[self._own] & ACTIVE)) if self.dense else self.frame.size

    def slots(self) -> Slots:
        """Returns the slots of the frontier's vertices."""
        if self.dense:
            return self._with_status(ACTIVE)
        return self._inbox.woken[: self.frame.size].astype(np.int64)

    def with_mail(self) -> Slots:
        """Returns the slots of the own vertices that have a message."""
        return self._with_status(MAIL)

    def _with_status(self, bits: int) -> Slots:
        return np.flatnonzero(self._inbox.status[self._own] & bits)

    def put_to_sleep(self) -> None:
        """Halts the frontier's vertices, and drops their mail."""
        if self.dense:
            self._inbox.status[self._own] &= RETIRED
        else:
            self._inbox.status.put(self._inbox.woken[: self.frame.size], ASLEEP)


@Kernel
@engine_code
def _wake(status: Flags) -> None:
    for slot in range(len(status)):
        status[slot] |= AWAKE if status[slot] != RETIRED else ASLEEP
