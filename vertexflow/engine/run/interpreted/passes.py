"""An interpreted pass visits the frontier in batches, on one lane."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from vertexflow.engine.arrays import Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import Sealed
from vertexflow.engine.messages.interpreted import InterpretedOutbox
from vertexflow.engine.messages.lane_mailboxes import LaneMailboxes
from vertexflow.engine.messages.mailbox import ACTIVE, AWAKE, MAIL
from vertexflow.engine.messages.sorting import MessageStore
from vertexflow.engine.partition.adjacency import expand_ranges
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.interpreted.effects import Effects
from vertexflow.engine.run.interpreted.forks import Forks
from vertexflow.engine.run.interpreted.garbage import rare_full_collections
from vertexflow.engine.run.lanes import VertexLane
from vertexflow.engine.run.loops import NO_VERTEX
from vertexflow.model.kinds import can_change, is_native

L = TypeVar("L", bound=VertexLane)
VisitBatch = Callable[[L, Slots], None]

# A batch's work is counted in arcs. It must be worth the calls of NumPy, and leave enough batches to share out.
_ARCS_FOR_A_VERTEX = 8
_BATCHES_WANTED = 32
_LEAST_WORK, _MOST_WORK = 2**10, 2**15

_MOST_WAITING_SENDS = 2**18  # for a combiner. Each takes about 100 bytes until it is folded.
_MOST_WAITING_UNDER_BUDGET = 2**12


def batched_pass(
    context: RunContext,
    partition: Partition,
    mailboxes: LaneMailboxes | None,
    visit: VisitBatch[L],
    written: Sequence[Column],
) -> Callable[[L, int, int], int]:
    """Returns a pass that visits each batch. `written` are the columns in which a vertex may change its own row."""
    forks = Forks(context, partition)
    most_waiting = _MOST_WAITING_UNDER_BUDGET if partition.memory.has_budget else _MOST_WAITING_SENDS

    def loop(lane: L, part: int, parts: int) -> int:
        outbox = outbox_of(lane)

        def fold_sends() -> None:
            if mailboxes and outbox.combines and outbox.sends.size > most_waiting:
                outbox.sent += outbox.sends.size
                _, receivers, messages = outbox.sends.drain()
                mailboxes.receive(receivers.astype(np.int32), messages)

        lane.last_drawer = NO_VERTEX
        batches = _batches(lane)
        with rare_full_collections():
            forks.run(batches, partial(visit, lane), partial(Effects, context, lane, outbox, written), fold_sends)
        return sum(map(len, batches))

    return loop


def outbox_of(lane: VertexLane) -> InterpretedOutbox:
    """Returns the outbox of an interpreted run's lane."""
    assert isinstance(lane.outbox, InterpretedOutbox)
    return lane.outbox


def _batches(lane: VertexLane) -> list[Slots]:
    """Splits the active vertices of the frontier into batches of about equal work."""
    frontier, status = lane.frontier, np.asarray(lane.inbox.status)
    first, stop = frontier.bound(0), frontier.bound(frontier.pieces)
    slots = np.arange(first, stop, dtype=np.int32) if frontier.dense else np.asarray(frontier.slots)[first:stop]
    slots = slots[status[slots] & ACTIVE > 0]
    if len(slots) <= _LEAST_WORK // _ARCS_FOR_A_VERTEX:
        return [slots] if len(slots) else []
    work = np.cumsum(np.asarray(lane.graph.degrees)[slots] + _ARCS_FOR_A_VERTEX, dtype=np.int64)
    each = min(max(work[-1] // _BATCHES_WANTED, _LEAST_WORK), _MOST_WORK)
    return np.split(slots, np.flatnonzero(np.diff(work // each)) + 1)


def one_by_one(visit: Callable[[L, int], None]) -> VisitBatch[L]:
    """Returns a function that calls `visit(lane, slot)` for each vertex of a batch."""

    def visit_batch(lane: L, slots: Slots) -> None:
        at_work = lane.counter_view("slot")
        for slot in slots.tolist():
            at_work[0] = slot
            visit(lane, slot)

    return visit_batch


def computing(context: RunContext, vertex_class: type, store: MessageStore | None) -> VisitBatch[VertexLane]:
    """Returns a function that calls `compute` for a batch. There is a `store` unless the messages are combined."""
    settlers = [column.settle for column in context.fields.columns.values() if can_change(column.kind)]
    may_be_sealed, tallies = not is_native(context.schema.message), context.schema.tallies

    def compute_batch(lane: VertexLane, slots: Slots) -> None:
        compute, vertex, at_work = lane.Program(lane).compute, vertex_class(lane, 0), lane.counter_view("slot")
        status, outbox = np.asarray(lane.inbox.status), outbox_of(lane)
        mail, stops = _mail(lane, store, slots)
        status[slots], start = AWAKE, 0
        for slot, stop in zip(slots.tolist(), stops, strict=True):
            vertex._slot = at_work[0] = slot
            messages, start = mail[start:stop], stop
            if may_be_sealed and messages:
                messages = [each.copy(each.value) if type(each) is Sealed else each for each in messages]
            compute(vertex, [_commonest(messages)] if tallies and messages else messages)
            for settle in settlers:
                settle(slot)
        outbox.count_broadcasts(slots, lane.graph.degrees_by_channel())
        outbox.stay_all(slots[status[slots] == AWAKE])

    return compute_batch


def _mail(lane: VertexLane, store: MessageStore | None, slots: Slots) -> tuple[list[Any], list[int]]:
    """Returns all the messages of these vertices, and where those of each end."""
    has_mail = np.asarray(lane.inbox.status)[slots] & MAIL > 0
    if store is None:
        return lane.inbox.values.read(slots[has_mail]), np.cumsum(has_mail).tolist()
    starts, stops = store.bounds.reshape(-1, 2)[slots].T
    counts = (stops - starts) * has_mail
    return store.values.read(store.references[expand_ranges(starts, counts)[1]]), np.cumsum(counts).tolist()


def _commonest(messages: list[Any]) -> object:
    """Returns what `tally.commonest` does."""
    votes = Counter(messages)
    most = max(votes.values())
    return min(message for message, count in votes.items() if count == most)
