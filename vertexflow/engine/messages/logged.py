"""Reads the outboxes' logs, which hold the messages that could be neither stored as a broadcast nor combined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.compiler.frames import Frame
from vertexflow.engine.arrays import Indices, Integers
from vertexflow.engine.columns.by_kind import column_of
from vertexflow.engine.messages.channels import DIRECTIONS
from vertexflow.engine.messages.context import LABEL, MessageContext
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.fold_loops import FoldLoops, relay_all
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole


class MessageList(NamedTuple):
    """Message i goes from `senders[i]` to `receivers[i]`.

    Outside this file the senders are ranks. The receivers are slots, or numbers on their way to another worker.
    """

    senders: Integers  # empty once the messages have been combined
    receivers: Integers
    messages: pa.Array

    def take(self, rows: Indices) -> "MessageList":
        senders = self.senders[rows] if len(self.senders) else self.senders
        return MessageList(senders, self.receivers[rows], self.messages.take(rows))


def join_lists(lists: Sequence[MessageList]) -> MessageList:
    """Returns one list of the messages of several."""
    senders, receivers, messages = zip(*lists, strict=True)
    return MessageList(np.concatenate(senders), np.concatenate(receivers), whole(pa.chunked_array(messages)))


class LoggedMessages:
    """This turns the logs into one list, in which each logged broadcast has become a message for every edge."""

    def __init__(
        self, context: MessageContext, partition: Partition, outboxes: Sequence[Outbox], program_lane: Frame
    ) -> None:
        self._context, self._partition, self._outboxes = context, partition, outboxes
        if context.relay:
            values = outboxes[0].values
            self._lane = FoldLane(values, None, relay=context.relay, program_lane=program_lane)
            self._relay_all = FoldLoops(context.loops, always_compiled=False).get(relay_all, self._lane, values)

    def drain(self) -> MessageList | None:
        """Empties the logs, and returns their messages in the order that each vertex sent them, if there are any."""
        logs = [outbox.log.drain() for outbox in self._outboxes if outbox.log.size]
        if not logs:
            return None
        senders, receivers, messages = whole(pa.chunked_array(logs)).flatten()
        entries = MessageList(senders.to_numpy().astype(np.int32), receivers.to_numpy().astype(np.int32), messages)
        if entries.receivers.min() < 0:
            entries = self._with_broadcasts_expanded(entries)
        return entries._replace(senders=self._partition.layout.ranks[entries.senders])

    def _with_broadcasts_expanded(self, entries: MessageList) -> MessageList:
        addressed = np.flatnonzero(entries.receivers >= 0)
        lists = [entries.take(addressed)]
        origins: list[Indices] = [addressed]
        for channel in np.unique(-entries.receivers[entries.receivers < 0]).tolist():
            expanded, rows = self._expand(entries, channel)
            lists.append(expanded)
            origins.append(rows)
        return join_lists(lists).take(np.argsort(np.concatenate(origins), kind="stable"))

    def _expand(self, entries: MessageList, channel: int) -> tuple[MessageList, Indices]:
        """Returns the messages that the broadcasts on a channel make, and the entry that each comes from."""
        broadcasts = np.flatnonzero(entries.receivers == -channel)
        arcs = self._partition.adjacency(DIRECTIONS[channel])
        which, positions = arcs.expand(entries.senders[broadcasts])
        rows, receivers = broadcasts[which], arcs.neighbors[positions]
        messages = entries.messages.take(rows)
        if self._context.relay:
            column = column_of(self._context.kind, messages, self._context.codec, LABEL)
            self._relay_all(self._lane, column, entries.senders[rows], receivers, arcs.arcs_at(positions))
            messages = column.take(slice(0, len(rows)))
        return MessageList(entries.senders[rows], receivers, messages), rows
