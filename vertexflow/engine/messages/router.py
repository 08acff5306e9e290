"""A router takes a run's messages from the outboxes of one superstep to the inbox of the next.

`collect` and `begin_exchange` run before the barrier, and `fold` after it. combining.py has the router for programs
with a combiner, and sorting.py the one for those without.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.compiler.frames import Frame
from vertexflow.engine.arrays import Slots
from vertexflow.engine.directory.sharded import split
from vertexflow.engine.messages.broadcasts import Broadcasts, MirrorValues, Senders
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.interpreted import InterpretedOutbox
from vertexflow.engine.messages.lane_mailboxes import LaneMailboxes
from vertexflow.engine.messages.links import SlotValues
from vertexflow.engine.messages.logged import LoggedMessages
from vertexflow.engine.messages.mailbox import AWAKE, RETIRED, Mailbox
from vertexflow.engine.messages.message_list import MessageList
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job
from vertexflow.model.combiners import Max, Min, Sum
from vertexflow.model.kinds import FLOAT, Vector


class Payload(NamedTuple):
    """One worker sends another this at the barrier."""

    mirrors: MirrorValues
    combined: SlotValues | None = None  # a message for each of some of the other's vertices
    listed: MessageList | None = None  # with numbers for receivers: all without a combiner, and else the distant ones


Payloads = Sequence[Payload | None]
"""A worker has a payload for each worker, or None for itself and for any peer to which it sends nothing."""


class Router(ABC):
    """A router owns the outboxes, the inbox and the frontier, which the vertex pass works on."""

    def __init__(self, context: MessageContext, partition: Partition) -> None:
        self.context = context
        self.has_addressed = False  # whether this superstep has other messages than stored broadcasts
        self.passes = 0  # how many vertex passes it has collected messages from
        self._weighs = _can_weigh_in_folds(context, partition)  # once, as not all workers allocate again
        self._allocate(partition)

    def _allocate(self, partition: Partition) -> None:
        """Makes all the arrays that have an item for each slot."""
        context, self.partition = self.context, partition
        self.broadcasts = Broadcasts(context, partition)
        self.inbox = Mailbox(
            context.column(partition.size if context.combiner else 0), partition.size, context.combiner
        )
        self.frontier = Frontier(partition, self.inbox)
        self.mailboxes = LaneMailboxes(context, partition, self.inbox, self.frontier)
        # The first lane may visit every vertex. The others get room for their shares before each pass.
        rooms = [partition.rows, *[0] * (partition.worker.threads - 1)]
        make_outbox = Outbox if context.loops.compiled else InterpretedOutbox
        self.outboxes = [
            make_outbox(context, room, self.broadcasts.values, self.broadcasts.channels, mailbox, self._weighs)
            for room, mailbox in itertools.zip_longest(rooms, self.mailboxes.lanes)
        ]

    def fit(self, partition: Partition) -> None:
        """Makes room, between supersteps, for a partition that has the same vertices of its own and other mirrors."""
        if partition.size == self.partition.size:
            return
        statuses, (receivers, messages) = self.inbox.status[partition.own], self.waiting()
        self._allocate(partition)
        self.inbox.status[partition.own] = statuses & (AWAKE | RETIRED)
        self.put_back(receivers, messages)
        self.frontier.rescan()

    def bind(self, partition: Partition, program_lanes: Sequence[Frame]) -> None:
        """Gets ready for a partition and the lanes of the vertex pass: before a run, and again after each mutation.

        Raises `Uncompilable` if the user's combiner or relay does not compile.
        """
        self.partition = partition
        self.logged = LoggedMessages(self.context, partition, self.outboxes, program_lanes[0])

    def collect(self) -> tuple[int, int]:
        """Takes over the outboxes' lists after a vertex pass, and begins the next frontier with those who stay.

        Returns how many vertices did not vote to halt, and how many messages were sent.
        """
        self.passes += 1
        senders, stayers = Senders(), []
        channels_used = reach = sent = staying = 0
        for outbox in self.outboxes:
            own_senders, own_channels, own_reach, own_sent, own_stayers, _ = outbox.take_counts()
            if own_senders:
                senders.append(outbox.senders[:own_senders])
                channels_used |= own_channels
                reach += own_reach
            if own_stayers:
                stayers.append(outbox.stayers[:own_stayers])
                staying += own_stayers
            sent += own_sent
        self.broadcasts.collect(senders, channels_used, reach, self.partition)
        self.has_addressed = sent > 0
        self.frontier.next_is_listed = is_listed = staying <= self.frontier.longest_list
        self.inbox.woken_count = staying if is_listed else 0
        if stayers and is_listed:
            np.concatenate(stayers, out=self.inbox.woken[:staying])
        return staying, reach + sent

    def list_mirrors(self, slots: Slots) -> None:
        """Adds to the inbox's list, after `collect`, mirrors that have had mail since before the vertex pass."""
        inbox = self.inbox
        if self.frontier.next_is_listed:
            inbox.woken[inbox.woken_count : inbox.woken_count + len(slots)] = slots
            inbox.woken_count += len(slots)

    def _by_owner(self, listed: MessageList | None) -> dict[int, MessageList]:
        """Splits messages with numbers for receivers between the workers that get any, and counts those that leave."""
        if listed is None:
            return {}
        shares = enumerate(split(self.partition.layout.starts, listed.receivers))
        lists = {owner: listed.take(rows) for owner, rows in shares if len(rows)}
        for owner, theirs in lists.items():
            if owner != self.partition.worker.index:
                self.context.links.count(len(theirs.receivers), *theirs)
        return lists

    @abstractmethod
    def begin_exchange(self) -> Job[Payloads | None]:
        """Does all that can be done before the barrier, and returns the payloads for it. A lone worker has none."""

    @abstractmethod
    def fold(self, payloads: Payloads) -> None:
        """Fills the inbox from the peers' payloads and the worker's own messages, and advances the frontier."""

    def finish_fold(self) -> None:  # noqa: B027 (only some routers postpone any)
        """Does whatever `fold` has left to the next vertex pass, for code that reads the inbox before that."""

    @abstractmethod
    def messages_for(self, slot: int) -> list[object]:
        """Returns the messages in the inbox for a vertex that has mail, as the user's values."""

    @abstractmethod
    def waiting(self) -> tuple[Slots, pa.Array]:
        """Returns the receivers and the messages in the inbox, each receiver's in order, for a snapshot."""

    @abstractmethod
    def put_back(self, receivers: Slots, messages: pa.Array) -> None:
        """Fills the empty inbox with what `waiting` returned."""


def _can_weigh_in_folds(context: MessageContext, partition: Partition) -> bool:
    """Tells whether a loop that sends `x + edge.weight` or `x * edge.weight` along each edge may be a broadcast."""
    are_floats = context.kind in (FLOAT, Vector(FLOAT)) and context.combiner in (Sum, Min, Max) and not context.relay
    return are_floats and context.reads_fixed_weights and partition.topology.finite_weights
