"""Reads the outboxes' logs, which hold the messages that could be neither stored as a broadcast nor combined."""

from collections.abc import Sequence

import numpy as np

from vertexflow.compiler.frames import Frame
from vertexflow.engine.arrays import Indices
from vertexflow.engine.messages.channels import DIRECTIONS
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.fold_loops import FoldLoops, relay_all
from vertexflow.engine.messages.message_list import MessageList, join_lists
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition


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
        lists = [listed for outbox in self._outboxes for listed in outbox.drain_logged()]
        if not lists:
            return None
        senders, receivers, messages = join_lists(lists)
        entries = MessageList(senders.astype(np.int32), receivers.astype(np.int32), messages)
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
            column = self._context.column_of(messages)
            self._relay_all(self._lane, column, entries.senders[rows], receivers, arcs.arcs_at(positions))
            messages = column.take(slice(0, len(rows)))
        return MessageList(entries.senders[rows], receivers, messages), rows
