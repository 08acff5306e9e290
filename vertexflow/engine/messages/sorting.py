"""Routes the messages of programs without a combiner, whose vertices get all their messages, in order of sender."""

import functools

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame, SequenceView
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Flags, Indices, Integers, Offsets, Ranks, Slots
from vertexflow.engine.budget.shortage import USE_A_COMBINER, explaining_shortage
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.arc_set import MIXED_MESSAGES, ArcSet
from vertexflow.engine.messages.channels import DIRECTIONS, SILENT
from vertexflow.engine.messages.distant import drain_distant
from vertexflow.engine.messages.fold_runner import prefers_pull
from vertexflow.engine.messages.mailbox import ASLEEP, MAIL, RETIRED
from vertexflow.engine.messages.message_list import MessageList, join_lists
from vertexflow.engine.messages.plan import FoldAt, Plan, plan_for
from vertexflow.engine.messages.router import Payload, Payloads, Router
from vertexflow.engine.partition.adjacency import expand_ranges
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job
from vertexflow.errors import ProgramError

SORTING_BYTES = 64  # for each message, beside its value
_PULL_ABOVE = 1 / 16  # of the arcs. Below that, listing and sorting the senders' arcs is quicker.
_SORTED_SHARE_OF_BLOCK = 4  # a sort lies in memory, so it may have only one in so many of a block's arcs
_MOST_VALUES = 2**31 - 1  # as references have 32 bits


class MessageStore(Frame):
    """The messages of a slot are `values[references[i]]`, for i from `bounds[2 * slot]` up to `bounds[2 * slot + 1]`.

    A broadcast lies in `values` once, at its sender's slot. The other messages follow the last slot.
    """

    values: Column
    references: Indices
    bounds: Indices  # valid where the inbox's status has MAIL


@engine_code
class StoredMessages(SequenceView):
    """`compute` gets this as its messages."""

    __slots__ = __match_args__ = ("_store", "_start", "_count")

    def __init__(self, store: MessageStore, start: int, count: int) -> None:
        self._store, self._start, self._count = store, start, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> object:
        return self._store.values[self._store.references[self._start + position]]


class SortingRouter(Router):
    """Every arc is crossed on its receiver's worker, so a broadcast goes to each other worker at most once."""

    def _allocate(self, partition: Partition) -> None:
        super()._allocate(partition)
        self._capacity = partition.size
        bounds = np.zeros(2 * partition.rows, np.int64)
        self.store = MessageStore(values=self.context.column(partition.size), references=NO_SLOTS, bounds=bounds)
        self._own_messages: MessageList | None = None  # the logged ones for this worker's vertices, by number

    def _plan(self, channel: int) -> Plan:
        return plan_for(self.partition, DIRECTIONS[channel], FoldAt.RECEIVER)

    def begin_exchange(self) -> Job[Payloads | None]:
        yield from ()
        worker = self.partition.worker
        self._own_messages = logged = self.logged.drain() if self.has_addressed else None
        if not worker.peers:
            return None
        if logged:
            logged = logged._replace(receivers=self.partition.layout.numbers(logged.receivers))
        lists = list(filter(None, [logged, drain_distant(self.context, self.partition, self.outboxes)]))
        listed = self._by_owner(join_lists(lists) if lists else None)
        self._own_messages = listed.pop(worker.index, None)
        mirrors = self.broadcasts.pack(self._plan, self.frontier.longest_list)
        payloads: list[Payload | None] = [None] * worker.count
        for peer in {*mirrors, *listed}:
            payloads[peer] = Payload(mirrors.get(peer, {}), listed=listed.get(peer))
        return payloads

    def fold(self, payloads: Payloads) -> None:
        with explaining_shortage(f"on worker {self.partition.worker.index}, as it delivered messages", USE_A_COMBINER):
            self._deliver(payloads)

    def _deliver(self, payloads: Payloads) -> None:
        """Stores the values that were sent, and lists for each receiver those that are its own."""
        broadcasts = self.broadcasts
        received = [(peer, payload) for peer, payload in enumerate(payloads) if payload]
        lists = list(filter(None, [self._own_messages, *(payload.listed for _, payload in received)]))
        lists = [part._replace(receivers=self.partition.layout.slots(part.receivers)) for part in lists]
        self._make_room(sum(len(part.senders) for part in lists))
        for senders in broadcasts.senders.values():
            self.store.values.put(senders.slots(), broadcasts.values.take(senders.slots()))
        mirrors = [(peer, payload.mirrors) for peer, payload in received]
        broadcasts.unpack(mirrors, self.store.values, self._plan, self.partition)
        arc_sets = [self._plan(channel).late for channel in broadcasts.senders]
        if not lists and len(arc_sets) == 1 and self._pulls(arc_sets[0]):
            self._pull(arc_sets[0])
        elif lists or arc_sets:
            self._sort(join_lists(lists) if lists else None)
        broadcasts.clear()
        self.frontier.advance()

    def _make_room(self, messages: int) -> None:
        needed = self.partition.size + messages
        if needed > _MOST_VALUES:
            raise ProgramError(f"one worker got {messages:,} messages in a superstep: use a combiner, or more workers")
        if needed > self._capacity:
            self._capacity = needed
            self.store.values = self.context.column(needed)

    def _pulls(self, arcs: ArcSet) -> bool:
        partition, reach = self.partition, self.broadcasts.reach
        if arcs.must_pull or _SORTED_SHARE_OF_BLOCK * reach > partition.memory.block_arcs:
            return True
        return prefers_pull(self.context, reach, _PULL_ABOVE * (partition.topology.out.count + partition.rows))

    def _pull(self, arcs: ArcSet) -> None:
        """Has each receiver list its neighbours that have sent, which its row already has in order."""
        store, rows, worker = self.store, arcs.pull, self.partition.worker
        if len(store.references) < rows.count:
            store.references = self.partition.memory.empty(rows.count, np.int32)
        channels, status = self.broadcasts.channels, self.inbox.status

        def pull_part(cuts: Offsets, part: int) -> None:
            lane = part, worker.threads
            _list_senders(rows.offsets, rows.neighbors, cuts, lane, channels, status, store.bounds, store.references)

        for cuts in arcs.pull_cuts():
            worker.parallel(functools.partial(pull_part, cuts))
        self.frontier.next_is_listed = False

    def _sort(self, listed: MessageList | None) -> None:
        """Lists a reference for each arc of each broadcast and for each other message, and sorts them."""
        store, inbox, size = self.store, self.inbox, self.partition.size
        self.partition.memory.require(SORTING_BYTES * self.broadcasts.reach, MIXED_MESSAGES)
        parts: list[tuple[Ranks, Slots, Indices]] = []  # of senders, receivers and references
        for channel, broadcasters in self.broadcasts.senders.items():
            arcs = self._plan(channel).late.push
            which, positions = arcs.expand(broadcasters.slots())
            slots = broadcasters.slots()[which]
            parts.append((self.partition.layout.ranks[slots], arcs.neighbors[positions], slots))
        if listed:
            stop = size + len(listed.senders)
            store.values.put(slice(size, stop), listed.messages)
            parts.append((listed.senders, listed.receivers, np.arange(size, stop, dtype=np.int32)))
        senders, receivers, references = map(np.concatenate, zip(*parts, strict=True))
        order = senders.astype(np.int64) << 32 | np.arange(len(senders))
        order.sort()
        store.references = np.empty_like(references)
        woken = inbox.woken[inbox.woken_count :]
        inbox.woken_count += _sort_by_receiver(
            order, receivers, references, inbox.status, woken, store.bounds, store.references
        )

    def messages_for(self, slot: int) -> list[object]:
        first, stop = self.store.bounds[2 * slot : 2 * slot + 2]
        return [self.store.values.outside(row) for row in self.store.references[first:stop]]

    def waiting(self) -> tuple[Slots, pa.Array]:
        slots = self.frontier.with_mail()
        starts, stops = self.store.bounds.reshape(-1, 2)[slots].T
        which, indices = expand_ranges(starts, stops - starts)
        return slots[which], self.store.values.in_arrow(self.store.references[indices])

    def put_back(self, receivers: Slots, messages: pa.Array) -> None:
        self._make_room(len(receivers))
        self._sort(MessageList(np.zeros(len(receivers), np.int32), receivers, messages))  # one sender keeps the order


@Kernel
@engine_code
def _list_senders(
    offsets: Offsets,
    neighbors: Slots,
    cuts: Offsets,
    lane: tuple[int, int],
    channels: Flags,
    status: Flags,
    bounds: Indices,
    references: Indices,
) -> None:
    """Writes each receiver's senders into `references`, from the position at which its row starts."""
    part, parts = lane
    for piece in range(part, len(cuts) - 1, parts):
        for receiver in range(cuts[piece], cuts[piece + 1]):
            if status[receiver] != RETIRED:
                stop = offsets[receiver]
                for position in range(offsets[receiver], offsets[receiver + 1]):
                    references[stop] = neighbors[position]
                    stop += channels[neighbors[position]] != SILENT  # which keeps it without a branch
                bounds[2 * receiver], bounds[2 * receiver + 1] = offsets[receiver], stop
                if stop > offsets[receiver]:
                    status[receiver] |= MAIL


@Kernel
@engine_code
def _sort_by_receiver(
    order: Integers,
    receivers: Slots,
    unsorted: Indices,
    status: Flags,
    woken: Slots,
    bounds: Indices,
    references: Indices,
) -> int:
    """Does a counting sort that touches only the receivers, and returns how many it has listed in `woken`.

    The lower halves of `order` are the indices of the messages, in the order to keep within each receiver.
    """
    count = filled = 0
    for receiver in receivers:  # its bounds become -1 and the number of its messages
        if status[receiver] != RETIRED and not status[receiver] & MAIL:
            if status[receiver] == ASLEEP:
                woken[count] = receiver
                count += 1
            status[receiver] |= MAIL
            bounds[2 * receiver], bounds[2 * receiver + 1] = -1, 0
        bounds[2 * receiver + 1] += 1
    for key in order:
        index = key & 0xFFFFFFFF
        receiver = receivers[index]
        if status[receiver] != RETIRED:
            if bounds[2 * receiver] < 0:  # its first message sets room aside for all
                size = bounds[2 * receiver + 1]
                bounds[2 * receiver] = bounds[2 * receiver + 1] = filled
                filled += size
            references[bounds[2 * receiver + 1]] = unsorted[index]
            bounds[2 * receiver + 1] += 1
    return count
