"""Messages that are neither stored as broadcasts nor combined travel in lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Integers
from vertexflow.engine.columns.held import concatenated


class MessageList(NamedTuple):
    """Message i goes from `senders[i]` to `receivers[i]`.

    The senders are slots in an outbox, and ranks after it. The receivers are slots, or numbers on their way to
    another worker. The messages are as `Column.take` gives them.
    """

    senders: Integers  # empty once the messages have been combined
    receivers: Integers
    messages: pa.Array

    def take(self, rows: Indices) -> "MessageList":
        senders = self.senders[rows] if len(self.senders) else self.senders
        return MessageList(senders, self.receivers[rows], self.messages.take(rows))


def join_lists(lists: Sequence[MessageList]) -> MessageList:
    """Returns one list of the messages of several."""
    if len(lists) == 1:
        return lists[0]
    senders, receivers, messages = zip(*lists, strict=True)
    return MessageList(np.concatenate(senders), np.concatenate(receivers), concatenated(messages))
