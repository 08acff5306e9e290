"""These loops carry messages across arcs and combine them in mailboxes.

A loop that threads share takes `part` and `parts`: it is the part-th of so many lanes.
"""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.intrinsics import compare_and_swap, prefetch, prefetch_row
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Flags, Indices, Offsets, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.bins import BINS, Bins, LaneMailbox
from vertexflow.engine.messages.channels import SILENT
from vertexflow.engine.messages.context import LoopMaker
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.mailbox import MAIL, RETIRED, SCAN_SLOTS, Mailbox
from vertexflow.engine.partition.adjacency import NO_ARCS, Adjacency
from vertexflow.engine.partition.memory import NO_SLOTS

FoldLoop = Callable[..., None]

BY_LIST = 0  # given as its `parts`, this has `drain` follow a mailbox's list instead of scanning

_ROWS_AHEAD = 16  # whose first neighbours are fetched early, about as many misses as a core can have under way
_ARRAYS_AHEAD = 6  # fewer, as each may take many lines
_PUSH_BATCH = 128  # arcs whose receivers are fetched together before any is written
_DRAIN_SLOTS = 16 * SCAN_SLOTS  # that a lane takes at a time, so that lanes rarely share a cache line
_SLOT_BITS = 0x7FFFFFFF  # of an item of `ArcSet.top_neighbors`


@engine_code
def pull(
    lane: FoldLane,
    inbox: Mailbox,
    arcs: Adjacency,
    cuts: Offsets,
    taken: NDArray[np.int64],
    top_neighbors: Slots,
    channel: int,
    filled: bool,
    part: int,
    parts: int,
) -> None:
    """Has each receiver look for senders among its neighbours. If `filled`, all the others hold the identity.

    A lane does its own pieces first, and then from the back those that no lane has `taken`.
    """
    found, last = lane.found, len(cuts) - 2
    for helping in range(2):
        for piece in range(last, -1, -1) if helping else range(part, last + 1, parts):
            if not compare_and_swap(taken, piece, 0, 1):
                continue
            for first in range(cuts[piece], cuts[piece + 1], SCAN_SLOTS):
                count = inbox.scan(first, min(first + SCAN_SLOTS, cuts[piece + 1]), RETIRED, RETIRED, found)
                if lane.guesses:
                    count = _ask_top_neighbors(lane, inbox, top_neighbors, channel, count)
                for index in range(min(count, _ROWS_AHEAD)):
                    prefetch(arcs.neighbors, arcs.offsets[found[index]])
                for index in range(count):
                    prefetch(arcs.neighbors, arcs.offsets[found[min(index + _ROWS_AHEAD, count - 1)]])
                    _pull_row(lane, inbox, arcs, found[index], channel, filled)


@engine_code
def _ask_top_neighbors(lane: FoldLane, inbox: Mailbox, top_neighbors: Slots, channel: int, count: int) -> int:
    """Gives each found receiver the message of its top neighbour, if that has sent, without reading its row.

    Returns how many stay in `lane.found`, because they got nothing and have other neighbours to ask.
    """
    left, status = 0, inbox.status
    for index in range(count):
        receiver = lane.found[index]
        sender = top_neighbors[receiver] & _SLOT_BITS
        sent = lane.channels[sender] == channel
        if inbox.has_numbers:  # without a branch: a value is always written, and only MAIL makes it count
            before, held, message = status[receiver], inbox.values[receiver], lane.values[sender * sent]
            inbox.values[receiver] = held if before & MAIL else message
            status[receiver] = before | MAIL * sent
        elif sent:
            inbox.merge(receiver, lane.values[sender])
        lane.found[left] = receiver
        left += (not sent) & (top_neighbors[receiver] >= 0)
    return left


@engine_code
def _pull_row(lane: FoldLane, inbox: Mailbox, arcs: Adjacency, receiver: int, channel: int, filled: bool) -> None:
    neighbors, channels = arcs.neighbors, lane.channels
    position, stop = arcs.offsets[receiver], arcs.offsets[receiver + 1]
    while position < stop and channels[neighbors[position]] != channel:
        position += 1
    if position == stop:
        return
    lane.slot = receiver
    if lane.plain:  # noqa: SIM102 (a constant, which must stand alone for its branch not to be compiled)
        if filled:
            inbox.merge(receiver, lane.fold(arcs, position, stop))
            return
    if lane.in_place:
        _pull_in_place(lane, inbox, arcs, receiver, range(position, stop), channel)
        return
    total = lane.carry(arcs, position, neighbors[position], receiver)
    if not lane.any_one:
        for later in range(position + 1, stop):
            if channels[neighbors[later]] == channel:
                message = lane.carry(arcs, later, neighbors[later], receiver)
                total = lane.values.check(inbox.combine(total, message))
    inbox.merge(receiver, total)


@engine_code
def _pull_in_place(lane: FoldLane, inbox: Mailbox, arcs: Adjacency, receiver: int, row: range, channel: int) -> None:
    """Merges one message after another. For later arcs it fetches where their arrays are, and then their items."""
    neighbors, last = arcs.neighbors, arcs.count - 1
    for position in row:
        if lane.are_arrays:
            prefetch_row(lane.values, neighbors[min(position + 2 * _ARRAYS_AHEAD, last)])
            coming = neighbors[min(position + _ARRAYS_AHEAD, last)]
            if lane.channels[coming]:
                lane.expect_items(coming)
        if lane.channels[neighbors[position]] == channel:
            inbox.merge(receiver, lane.carry(arcs, position, neighbors[position], receiver))


@engine_code
def push(
    lane: FoldLane, mailbox: Mailbox | LaneMailbox, arcs: Adjacency, senders: Slots, part: int, parts: int
) -> None:
    """Has each sender put its message in the mailbox, for each of its neighbours.

    It lists a batch of arcs and fetches their receivers' slots before it writes any, so that the cache misses overlap.
    Retired receivers are left out of that, without a branch.
    """
    count, last, stride = 0, len(senders) - 1, parts * _ROWS_AHEAD
    for first in range(part * _ROWS_AHEAD, len(senders), stride):
        for index in range(first, min(first + _ROWS_AHEAD, len(senders))):
            sender, coming = senders[index], arcs.offsets[senders[min(index + stride, last)]]
            prefetch(arcs.offsets, senders[min(index + 2 * stride, last)])
            prefetch(arcs.neighbors, coming)
            if lane.clears_channels:
                lane.channels[sender] = SILENT
            if lane.weighs:
                prefetch(arcs.weights, coming)
            for position in range(arcs.offsets[sender], arcs.offsets[sender + 1]):
                receiver = arcs.neighbors[position]
                listens = lane.statuses[receiver] != RETIRED if lane.skips_retired else True
                mailbox.expect(receiver * listens)
                lane.found[count], lane.positions[count] = sender, position
                count += listens
                if count == _PUSH_BATCH:
                    _push_batch(lane, mailbox, arcs, count)
                    count = 0
    _push_batch(lane, mailbox, arcs, count)


@engine_code
def _push_batch(lane: FoldLane, mailbox: Mailbox | LaneMailbox, arcs: Adjacency, count: int) -> None:
    for index in range(count):
        position = lane.positions[index]
        lane.slot = receiver = arcs.neighbors[position]
        mailbox.put(receiver, lane.carry(arcs, position, lane.found[index], receiver))


@engine_code
def drain(lane: FoldLane, inbox: Mailbox, mailbox: Mailbox, size: int, part: int, parts: int) -> None:
    """Empties a mailbox of `size` slots into the inbox.

    With `BY_LIST`, one lane goes through the mailbox's list, and keeps the inbox's. Else so many lanes share a scan.
    """
    if parts == BY_LIST:
        for index in range(mailbox.woken_count):
            lane.slot = slot = mailbox.woken[index]
            inbox.put(slot, mailbox.values[slot])
            mailbox.clear(slot)
        return
    for start in range(part * _DRAIN_SLOTS, size, parts * _DRAIN_SLOTS):
        for first in range(start, min(start + _DRAIN_SLOTS, size), SCAN_SLOTS):
            for index in range(mailbox.scan(first, min(first + SCAN_SLOTS, size), 0, MAIL, lane.found)):
                lane.slot = slot = lane.found[index]
                inbox.merge(slot, mailbox.values[slot])
                mailbox.clear(slot)


@engine_code
def empty_lane_mailbox(lane: FoldLane, inbox: Mailbox, mailbox: LaneMailbox) -> None:
    """Empties one lane's mailbox and its buffer into the inbox, and keeps the inbox's list."""
    drain(lane, inbox, mailbox.direct, 0, 0, BY_LIST)
    for index in range(mailbox.buffered):
        lane.slot = mailbox.receivers[index]
        inbox.put(lane.slot, mailbox.messages[index])
    mailbox.direct.woken_count = mailbox.buffered = 0


@engine_code
def fill_bins(lane: FoldLane, bins: Bins, mailbox: LaneMailbox, part: int) -> None:
    """Sorts the buffer of the part-th lane's mailbox into its bins."""
    bins.fill(mailbox, part)


@engine_code
def merge_bins(lane: FoldLane, mailbox: Mailbox, bins: Bins, senders: Slots, part: int, parts: int) -> None:
    """Combines into a mailbox the messages that the lanes `senders` have in their bins."""
    for number in range(part, BINS, parts):
        for index in range(len(senders)):
            for position in bins.positions(senders[index], number):
                mailbox.expect(bins.coming(position))
                lane.slot = slot = bins.receivers[position]
                mailbox.merge(slot, bins.messages[position])


@engine_code
def receive(lane: FoldLane, inbox: Mailbox, messages: Column, receivers: Slots) -> None:
    """Combines a list of messages into the inbox."""
    for index in range(len(receivers)):
        lane.slot = receivers[index]
        inbox.put(receivers[index], messages[index])


@engine_code
def combine_groups(lane: FoldLane, groups: Mailbox, messages: Column, indices: Slots) -> None:
    """Combines message i into item `indices[i]` of `groups`. Those are not slots, so a failure names no vertex."""
    lane.slot = -1
    for index in range(len(indices)):
        groups.merge(indices[index], messages[index])


@engine_code
def relay_all(lane: FoldLane, messages: Column, senders: Slots, receivers: Slots, arcs: Indices) -> None:
    """Replaces each of a list of messages by what the program's `relay` makes of it."""
    for index in range(len(receivers)):
        lane.slot = receivers[index]
        lane.program_lane.slot = senders[index]  # whose rank puts any rows of a table in order
        messages[index] = lane.relayed(messages[index], receivers[index], arcs[index])


@Kernel
@engine_code
def fill_with_identity(values: Array, channels: Flags, identity: Array) -> bool:
    """Gives the identity to every slot that has not sent. Returns whether one that has sent holds it too."""
    neutral, found = identity[0], 0
    for slot in range(len(values)):
        found += (values[slot] == neutral) & (channels[slot] != SILENT)
        values[slot] = values[slot] if channels[slot] else neutral
    return found > 0


_EXAMPLES: dict[FoldLoop, tuple[object, ...]] = {  # of the arguments that follow each loop's frames
    pull: (NO_ARCS, NO_ARCS, NO_SLOTS, 0, True, 0, 0),
    push: (NO_SLOTS, 0, 0),
    drain: (0, 0, 0),
    fill_bins: (0,),
    merge_bins: (NO_SLOTS, 0, 0),
    receive: (NO_SLOTS,),
    combine_groups: (NO_SLOTS,),
    relay_all: (NO_SLOTS, NO_SLOTS, NO_ARCS),
}


class FoldLoops:
    """This makes the loops above for one run, each on first use. `substitutes` replace those that do not weigh."""

    def __init__(
        self, maker: LoopMaker, always_compiled: bool, substitutes: Mapping[FoldLoop, FoldLoop] | None = None
    ) -> None:
        self._maker, self._always_compiled, self._substitutes = maker, always_compiled, substitutes or {}
        self._loops: dict[tuple[object, ...], Callable[..., int]] = {}
        self.compiled = always_compiled or maker.compiled

    def get(self, function: FoldLoop, lane: FoldLane, *frames: Frame) -> Callable[..., int]:
        """Returns the function as a loop for frames like these."""
        key = function, lane.weighs, type(frames[0]), type(frames[-1])
        if key not in self._loops:
            examples = lane, *frames, *_EXAMPLES[function]
            chosen = function if lane.weighs else self._substitutes.get(function, function)
            self._loops[key] = self._maker.make(chosen, *examples, compiled=self._always_compiled)
        return self._loops[key]
