"""An alarm wakes a vertex at a virtual time, which a program sets with `vertex.wake_at`.

Virtual time counts supersteps, but skips to the earliest alarm when nothing else is left to do. Lanes log their alarms
in a pass. After it they are filed in a calendar, which has a bucket for each time.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.arrays import Slots
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages.bucket_queue import BucketQueue
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.mailbox import ASLEEP, AWAKE, RETIRED, Mailbox
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.clock import NEVER
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.snapshots import Snapshot, ranked, to_owners
from vertexflow.engine.worker import Job, all_gather
from vertexflow.model.kinds import INT

Times = NDArray[np.int64]


@engine_code
def file_log(calendar: BucketQueue, log: Log) -> None:
    """Empties a lane's log, in which each slot is followed by its time, into a calendar that has room."""
    for index in range(0, log.size, 2):
        calendar.add_entry(log.rows[index], log.rows[index + 1])
    log.size = 0


@engine_code
def earliest(calendar: BucketQueue, inbox: Mailbox) -> int:
    """Returns the time of the first alarm, or `NEVER`. It drops blocks whose vertices have all retired."""
    while calendar.heap_size:
        for position in calendar.entries(calendar.heap_blocks[0]):
            if inbox.status[calendar.blocks[position]] != RETIRED:
                time: int = calendar.heap_buckets[0]
                return time
        calendar.pop()
    return NEVER


@engine_code
def ring(calendar: BucketQueue, inbox: Mailbox, now: int, lists: bool) -> None:
    """Wakes the vertices whose time has come. If it `lists` them, those that slept are added to the inbox's list."""
    while calendar.heap_size and calendar.heap_buckets[0] <= now:
        for position in calendar.entries(calendar.pop()):
            slot = calendar.blocks[position]
            if lists and inbox.status[slot] == ASLEEP:
                inbox.list_woken(slot)
            if inbox.status[slot] != RETIRED:
                inbox.status[slot] |= AWAKE


@engine_code
def _list_alarms(calendar: BucketQueue, inbox: Mailbox, slots: Slots, times: Times) -> int:
    """Lists the alarms of the vertices that have not retired, and returns how many they are."""
    count = 0
    for index in range(calendar.heap_size):
        for position in calendar.entries(calendar.heap_blocks[index]):
            slots[count], times[count] = calendar.blocks[position], calendar.heap_buckets[index]
            count += inbox.status[slots[count]] != RETIRED
    return count


@engine_code
def _add_alarms(calendar: BucketQueue, slots: Slots, times: Times) -> None:
    for index in range(len(slots)):
        calendar.add_entry(slots[index], times[index])


class Alarms:
    """These are the alarms of one worker's vertices."""

    def __init__(self, context: RunContext, threads: int) -> None:
        self._clock, self._compiled = context.clock, context.compiled
        self.calendar = BucketQueue(np.int64)
        self.logs = [Log(make_column(INT, 0, context.codec, "the time to wake at")) for _ in range(threads)]
        self._loops: dict[object, Loop] = {}

    def bind(self, partition: Partition, inbox: Mailbox, frontier: Frontier) -> None:
        """Goes on with a partition and its router's parts: before a run, and again after each mutation."""
        self._partition, self._inbox, self._frontier = partition, inbox, frontier

    def ring(self) -> None:
        """Adds the vertices whose time has come to the frontier, before a vertex pass."""
        calendar, frontier, now = self.calendar, self._frontier, self._clock.superstep + self._clock.skipped
        if calendar.heap_size and calendar.heap_buckets[0] <= now:
            is_list = frontier.next_is_listed and not frontier.dense
            self._call(ring, self._inbox, now, is_list)
            if is_list:
                frontier.take_list()
            else:
                frontier.rescan()

    def file(self) -> int:
        """Takes over the alarms that the lanes have logged, and returns the time of the first of all, or `NEVER`."""
        coming = sum(log.size for log in self.logs) // 2
        if not self.calendar.has_room(coming):
            self._refile(*self._listed(), coming)
        for log in self.logs:
            if log.size:
                self._call(file_log, log)
        return self._call(earliest, self._inbox) if self.calendar.heap_size else NEVER

    def _listed(self) -> tuple[Slots, Times]:
        """Returns the slots and the times of the calendar's alarms, without those of retired vertices."""
        slots, times = np.empty(self.calendar.used + 1, np.int32), np.empty(self.calendar.used + 1, np.int64)
        count = self._call(_list_alarms, self._inbox, slots, times) if self.calendar.heap_size else 0
        return slots[:count], times[:count]

    def _refile(self, slots: Slots, times: Times, coming: int) -> None:
        """Makes these the calendar's only alarms, with room for so many more."""
        self.calendar.clear_entries(len(slots), coming)
        if len(slots):
            self._call(_add_alarms, slots, times)

    def _call(self, function: Callable[..., object], *arguments: object) -> int:
        """Calls one of the functions above for the calendar. Each is made into a loop when it is first needed."""
        if function not in self._loops:
            self._loops[function] = Loop(function, self.calendar, *arguments, compiled=self._compiled)
        result: int = self._loops[function](self.calendar, *arguments)
        return result

    def snapshot(self) -> Snapshot:
        slots, times = self._listed()
        skipped = pa.array([self._clock.skipped], pa.int64())
        return {"alarms": ranked(self._partition.layout, slots, time=times), "clock": {"skipped": skipped}}

    def restore(self, snapshot: Snapshot) -> Job[None]:
        """Takes up a snapshot. One from a run that could set no alarm has none of these tables."""
        if "alarms" in snapshot:
            slots, rows = yield from to_owners(self._partition.numbering, snapshot["alarms"])
            self._refile(np.array(slots, np.int32), np.array(rows["time"], np.int64), coming=0)
            known = max(snapshot["clock"]["skipped"].to_pylist(), default=0)  # as a worker may have read no part
            self._clock.skipped = max((yield from all_gather(self._partition.worker, known)))
