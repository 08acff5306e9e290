"""A router takes a run's messages from the outboxes of one superstep to the inbox of the next.

`collect` and `begin_exchange` run before the barrier, and `fold` after it. combining.py has the router for programs
with a combiner, and sorting.py the one for those without.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.compiler.frames import Frame
from vertexflow.engine.arrays import Slots
from vertexflow.engine.messages.broadcasts import Broadcasts, MirrorValues, Senders
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.links import SlotValues
from vertexflow.engine.messages.logged import LoggedMessages, MessageList
from vertexflow.engine.messages.mailbox import Mailbox, is_plain
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job
from vertexflow.model.kinds import FLOAT


class Payload(NamedTuple):
    """One worker sends another this at the barrier."""

    mirrors: MirrorValues
    combined: SlotValues | None = None  # a message for each of some of the other's vertices
    uncombined: MessageList | None = None


Payloads = Sequence[Payload | None]
"""There is one for each worker, and None for the worker itself."""


class Router(ABC):
    """A router owns the outboxes, the inbox and the frontier, which the vertex pass works on."""

    def __init__(self, context: MessageContext, partition: Partition) -> None:
        self.context, self.partition = context, partition
        self.broadcasts = Broadcasts(context, partition)
        self.inbox = Mailbox(
            context.column(partition.size if context.combiner else 0), partition.size, context.combiner
        )
        self.frontier = Frontier(partition, self.inbox)
        weighs = _can_weigh_in_folds(context, partition)
        self.outboxes = [
            Outbox(context, self.broadcasts.values, self.broadcasts.channels, len(partition.rows), weighs)
            for _ in range(partition.worker.threads)
        ]
        self.has_addressed = False  # whether this superstep has other messages than stored broadcasts

    def prepare(self, partition: Partition) -> Job[None]:
        """Builds, together with the other workers, whatever `bind` needs of a partition. Most routers need nothing."""
        yield from ()

    def bind(self, partition: Partition, program_lanes: Sequence[Frame]) -> None:
        """Gets ready for a partition and the lanes of the vertex pass: before a run, and again after each mutation.

        Raises `Uncompilable` if the user's combiner or relay is.
        """
        self.partition = partition
        self.logged = LoggedMessages(self.context, partition, self.outboxes, program_lanes[0])

    def collect(self) -> tuple[int, int]:
        """Takes over the outboxes' lists after a vertex pass, and begins the next frontier with those who stay.

        Returns how many vertices did not vote to halt, and how many messages were sent.
        """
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

    @abstractmethod
    def begin_exchange(self) -> Job[Payloads | None]:
        """Does all that can be done before the barrier, and returns the payloads for it. A lone worker has none."""

    @abstractmethod
    def fold(self, payloads: Payloads) -> None:
        """Fills the inbox from the peers' payloads and the worker's own messages, and advances the frontier."""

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
    is_plain_float = context.kind == FLOAT and is_plain(context.kind, context.combiner) and not context.relay
    return is_plain_float and context.reads_fixed_weights and partition.topology.finite_weights
