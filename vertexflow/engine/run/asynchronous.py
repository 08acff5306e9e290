"""Asynchronous GAS: a partition runs each vertex whole, again and again, before it hears from the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.messages.mailbox import AWAKE, MAIL, RETIRED
from vertexflow.engine.run.gas import GasRun, apply_vertex, gather_vertex, wakes
from vertexflow.engine.worker import Job

UPDATES_PER_VERTEX = 32  # on average, after which a partition stops to exchange
_WINDOW, _REPEATS = 8192, 16
_CHUNK = 8  # bits: a flag for each 256 slots says whether any of them waits


@engine_code
def _update(lane: Any, slot: int) -> None:
    status, marks = lane.inbox.status, lane.marks
    lane.slot = slot
    status[slot] = 0
    if lane.gathers:
        gather_vertex(lane, slot, 0)
    apply_vertex(lane, slot, 0)
    marks[slot] |= 1 + 2 * lane.stays
    lane.outbox.staying = 0
    if lane.scatters:
        arcs = lane.scatter_arcs
        for position in range(arcs.offsets[slot], arcs.offsets[slot + 1]):
            other = arcs.neighbors[position]
            if wakes(lane, slot, position) and status[other] != RETIRED:
                status[other] = MAIL
                lane.waiting[other >> _CHUNK] = True


@engine_code
def _sweep(lane: Any, first: int, stop: int, step: int) -> int:
    """Windows that fit the cache settle a little before their values spread, and overlap by half."""
    updates, windows = 0, (stop - first) // _WINDOW + 1
    for turn in range(windows):
        start = first + _WINDOW * (turn if step > 0 else windows - 1 - turn)
        for again in range(_REPEATS):
            ran = _scan(
                lane,
                max(first, start - _WINDOW // 2),
                min(stop, start + 3 * _WINDOW // 2),
                -step if again & 1 else step,
            )
            if not ran:
                break
            updates += ran
    return updates


@engine_code
def _scan(lane: Any, first: int, stop: int, step: int) -> int:
    """Up or down the slots, so a vertex that is woken ahead of the sweep runs in this one."""
    updates, chunks = 0, (stop - 1 >> _CHUNK) - (first >> _CHUNK) + 1
    for turn in range(chunks):
        chunk = (first >> _CHUNK) + (turn if step > 0 else chunks - 1 - turn)
        if lane.waiting[chunk]:
            low, high = max(first, chunk << _CHUNK), min(stop, chunk + 1 << _CHUNK)
            lane.waiting[chunk] = high - low < 1 << _CHUNK  # the rest of the chunk is another scan's
            for slot in range(low, high) if step > 0 else range(high - 1, low - 1, -1):
                if lane.inbox.status[slot] & (AWAKE | MAIL):
                    _update(lane, slot)
                    updates += 1
    return updates


@engine_code
def _update_in_order(lane: Any, slots: Any) -> None:
    for slot in slots:
        _update(lane, slot)


@engine_code
def _prioritise(lane: Any, slots: Any, keys: Any) -> None:
    for index in range(len(slots)):
        lane.slot = slots[index]
        keys[index] = -float(lane.Program(lane).priority(lane.Seen(lane, slots[index])))


class AsyncRun(GasRun):
    """A partition runs on one thread, as each update is visible at once."""

    def lane_members(self) -> dict[str, Any]:
        size = self.topology.size
        # In `marks`, 1 is for a vertex that ran in this superstep and 2 for one that stays active.
        return {
            **super().lane_members(),
            "marks": np.zeros(size, np.uint8),
            "waiting": np.zeros((size >> _CHUNK) + 1, bool),
        }

    def make_loops(self) -> None:
        lane, slots = self.lanes[0], np.zeros(0, np.int64)
        self.find_mirrors()
        self.post.bind(self.lanes, broadcasts=False)
        if self.schema.method("priority"):
            self._prioritise = self.loop(_prioritise, lane, slots, np.zeros(0))
            self._update_in_order = self.loop(_update_in_order, lane, slots)
        else:
            self._sweep = self.loop(_sweep, lane, 0, 0, 0)

    def compute(self) -> Job[int]:
        lane, own, status = self.lanes[0], self.own, self.post.inbox.status
        lane.waiting[:] = True
        updates, sweeps, budget = 0, 0, UPDATES_PER_VERTEX * len(self.topology.rows)
        while updates + sweeps * (len(lane.waiting) >> 4) < budget:
            lane.drawer, self.clock.phase = -1, sweeps
            if self.schema.method("priority"):
                ran = self._by_priority()
            else:
                step = -1 if sweeps % 2 else 1
                ran = sum(self._sweep(lane, *span, step) for span in self._spans(step))
            if not ran:
                break
            updates, sweeps = updates + ran, sweeps + 1

        # What is left for the next superstep goes the usual way: as stayers, and as messages.
        waiting, staying = (np.flatnonzero(status & (AWAKE | MAIL)), np.flatnonzero(lane.marks[own] & 2) + own.start)
        status[waiting], status[staying] = 0, AWAKE
        outbox = lane.outbox
        outbox.stayers[: len(staying)], outbox.staying, outbox.sent = staying, len(staying), len(waiting)
        outbox.box.woken[: len(waiting)], outbox.box.count = waiting, len(waiting)
        outbox.box.status[waiting] = MAIL
        yield from self.update_mirrors(lambda: np.flatnonzero(lane.marks[own]) + own.start)
        lane.marks[own] = 0
        return updates

    def _spans(self, step: int) -> Iterator[tuple[int, int]]:
        if not self.windows:
            yield self.own.start, self.own.stop
            return
        for first, stop in list(self.windows)[::step]:
            if (self.post.inbox.status[first:stop] & (AWAKE | MAIL)).any():
                self.windows.admit(first, stop, self.arcs_read(), 8)
                yield first, stop

    def _by_priority(self) -> int:
        """One sweep over the vertices that wait now. Those that it wakes get their turn in the next."""
        lane, own, status = self.lanes[0], self.own, self.post.inbox.status
        chunks = np.flatnonzero(lane.waiting)
        lane.waiting[chunks] = False
        slots: NDArray[Any] = ((chunks << _CHUNK)[:, None] + np.arange(1 << _CHUNK)).ravel()
        slots = slots[(slots >= own.start) & (slots < own.stop)]
        slots = slots[status[slots] & (AWAKE | MAIL) > 0]
        keys = np.empty(len(slots))
        self._prioritise(lane, slots, keys)
        self._update_in_order(lane, slots[np.argsort(keys, kind="stable")])
        return len(slots)
