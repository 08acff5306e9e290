"""In asynchronous GAS a worker runs each vertex whole, again and again, before it hears from the other workers.

It sweeps up and down its slots, on one thread, as each update is to be visible at once.
"""

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.arrays import Flags, Floats, Mask, Slots
from vertexflow.engine.messages.combining import CombiningRouter
from vertexflow.engine.messages.mailbox import ACTIVE, ASLEEP, AWAKE, MAIL, RETIRED
from vertexflow.engine.partition.memory import Reads
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.field_mirrors import FieldMirrors
from vertexflow.engine.run.gas_lanes import GasLane, GasState, apply, gather, scatter_edge
from vertexflow.engine.run.lanes import LaneMembers
from vertexflow.engine.run.loops import NO_VERTEX
from vertexflow.engine.run.passes import PassRunner
from vertexflow.engine.run.watch import Row
from vertexflow.engine.worker import Job

UPDATES_PER_VERTEX = 32  # on average, after which a worker stops to exchange
_CHUNK_BITS = 8  # a sweep skips a chunk of 2**8 slots at once if none of them waits
_CHUNKS_PER_UPDATE = 16  # skipping so many counts as one update, so that nearly empty sweeps also come to an end
_WINDOW = 8192  # slots, whose fields and arcs fit the cache
_WINDOW_SCANS = 16  # at most, before a sweep moves on
_WEIGHT_BYTES = 8  # that a budget allows for each arc, whatever the weights' type

# A vertex's history in this superstep has these bits: it has been updated, and it has asked to stay active.
_RAN, _STAYS = 1, 2


class AsyncLane(GasLane):
    history: Flags  # by slot
    waiting: Mask  # by chunk: whether it may have an active vertex


@engine_code
def _update(lane: AsyncLane, slot: int) -> None:
    """Gathers, applies and scatters for one vertex. It wakes neighbours directly, other workers' too."""
    status = lane.inbox.status
    lane.slot = slot
    status[slot] = ASLEEP
    if lane.gathers:
        gather(lane, slot)
    stays = apply(lane, slot)
    lane.history[slot] |= _RAN | _STAYS * stays
    if lane.scatters:
        arcs = lane.scatter_arcs
        for position in range(arcs.offsets[slot], arcs.offsets[slot + 1]):
            other = arcs.neighbors[position]
            if scatter_edge(lane, slot, position) and status[other] != RETIRED:
                status[other] = MAIL
                lane.waiting[other >> _CHUNK_BITS] = True


@engine_code
def _sweep(lane: AsyncLane, first: int, stop: int, step: int) -> int:
    """Goes over some slots, up if `step` is 1 and down if it is -1, and returns how many updates it made.

    It scans each window to and fro, so that its values settle a little before they spread. A scan takes in half of the
    windows on either side.
    """
    updates, windows = 0, (stop - first) // _WINDOW + 1
    for turn in range(windows):
        start = first + _WINDOW * (turn if step > 0 else windows - 1 - turn)
        low, high = max(first, start - _WINDOW // 2), min(stop, start + 3 * _WINDOW // 2)
        for scan in range(_WINDOW_SCANS):
            ran = _scan(lane, low, high, -step if scan & 1 else step)
            if not ran:
                break
            updates += ran
    return updates


@engine_code
def _scan(lane: AsyncLane, first: int, stop: int, step: int) -> int:
    """Updates the active vertices among some slots, also those that are woken ahead of it. Returns how many."""
    updates, chunks = 0, (stop - 1 >> _CHUNK_BITS) - (first >> _CHUNK_BITS) + 1
    for turn in range(chunks):
        chunk = (first >> _CHUNK_BITS) + (turn if step > 0 else chunks - 1 - turn)
        if lane.waiting[chunk]:
            low, high = max(first, chunk << _CHUNK_BITS), min(stop, chunk + 1 << _CHUNK_BITS)
            lane.waiting[chunk] = high - low < 1 << _CHUNK_BITS  # as the rest of the chunk is another scan's
            for slot in range(low, high) if step > 0 else range(high - 1, low - 1, -1):
                if lane.inbox.status[slot] & ACTIVE:
                    _update(lane, slot)
                    updates += 1
    return updates


@engine_code
def _update_in_order(lane: AsyncLane, slots: Slots) -> None:
    for slot in slots:
        _update(lane, slot)


@engine_code
def _sort_keys(lane: AsyncLane, slots: Slots, keys: Floats) -> None:
    """Fills in keys that put the vertices of highest `priority` first."""
    for index in range(len(slots)):
        lane.slot = slots[index]
        keys[index] = -float(lane.Program(lane).priority(lane.GatherVertex(lane, slots[index])))


class AsyncGas:
    """Implements `Computation` for a GAS program in asynchronous mode."""

    def __init__(self, context: RunContext, partition: Partition) -> None:
        self._context, self._state = context, GasState(context)
        self._has_priority = context.schema.method("priority") is not None
        self.router = CombiningRouter(self._state.wake_ups(is_async=True), partition)

    def bind(self, partition: Partition, members: LaneMembers) -> None:
        context, slots = self._context, np.zeros(0, np.int64)
        self._partition = partition
        self._state.fit(partition)
        self._lane = lane = AsyncLane(
            **members[0],
            **self._state.lane_members(partition),
            history=np.zeros(partition.rows, np.uint8),
            waiting=np.zeros((partition.size >> _CHUNK_BITS) + 1, bool),
        )
        self._mirrors = FieldMirrors(context, partition)
        self._reads = Reads(
            PassRunner(context, partition, self.router.frontier, [lane]).reads.adjacencies, _WEIGHT_BYTES
        )
        self.router.bind(partition, [lane] * len(members))
        if self._has_priority:
            self._sort_keys = context.loops.make(_sort_keys, lane, slots, np.zeros(0))
            self._update_in_order = context.loops.make(_update_in_order, lane, slots)
        else:
            self._sweep = context.loops.make(_sweep, lane, 0, 0, 0)

    def refresh_mirrors(self) -> Job[None]:
        return self._mirrors.update(self._partition.own_slots)

    def compute(self) -> Job[int]:
        lane, own = self._lane, self._partition.own
        lane.waiting[:] = True
        updates = sweeps = 0
        most_work = UPDATES_PER_VERTEX * self._partition.rows
        work_per_sweep = len(lane.waiting) // _CHUNKS_PER_UPDATE
        while updates + sweeps * work_per_sweep < most_work:
            lane.last_drawer, self._context.clock.phase = NO_VERTEX, sweeps
            ran = self._sweep_by_priority() if self._has_priority else self._sweep_by_slot(backward=sweeps % 2 == 1)
            if not ran:
                break
            updates, sweeps = updates + ran, sweeps + 1
        self._queue_next_frontier()
        yield from self._mirrors.update(lambda: np.flatnonzero(lane.history[own]))
        lane.history[own] = 0
        return updates

    def _sweep_by_slot(self, backward: bool) -> int:
        blocks = self._partition.memory.blocks(self._reads, wanted=self.router.frontier.has_active, backward=backward)
        return sum(self._sweep(self._lane, block.first, block.stop, -1 if backward else 1) for block in blocks)

    def _sweep_by_priority(self) -> int:
        """Updates the vertices that wait now. Those that they wake get their turn in the next sweep."""
        lane = self._lane
        chunks = np.flatnonzero(lane.waiting)
        lane.waiting[chunks] = False
        slots = ((chunks << _CHUNK_BITS)[:, None] + np.arange(1 << _CHUNK_BITS)).ravel()
        slots = slots[slots < self._partition.rows]
        slots = slots[lane.inbox.status[slots] & ACTIVE > 0]
        keys = np.empty(len(slots))
        self._sort_keys(lane, slots, keys)
        self._update_in_order(lane, slots[np.argsort(keys, kind="stable")])
        return len(slots)

    def _queue_next_frontier(self) -> None:
        """Hands the next superstep's vertices to the router, as a synchronous pass would have: through the outbox."""
        lane, own, status = self._lane, self._partition.own, self._lane.inbox.status
        woken = np.flatnonzero(status & ACTIVE)
        staying = np.flatnonzero(lane.history[own] & _STAYS)
        status[woken] = ASLEEP
        status[staying] = AWAKE
        lane.outbox.stay_all(staying)
        lane.outbox.send_wake_ups(woken)

    def steps(self) -> None:
        return None  # as one superstep already does the work of many

    def given_to(self, slot: int, had_mail: bool) -> Row:
        return self._state.given_to(slot)
