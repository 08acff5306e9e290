"""Collects the messages for distant vertices, which have no slot on the sender's worker.

Only `send` to an id can make them, and they are logged with that id. After the pass, the directory is asked for all
their receivers at once.
"""

from collections.abc import Sequence

import numpy as np

from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.message_list import MessageList, join_lists
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition


def drain_distant(context: MessageContext, partition: Partition, outboxes: Sequence[Outbox]) -> MessageList | None:
    """Empties the outboxes' logs of such messages, and returns them with numbers for receivers, if there are any."""
    lists = [listed for outbox in outboxes for listed in outbox.drain_distant()]
    if not lists:
        return None
    senders, ids, messages = join_lists(lists)
    ranks = context.loops.require_vertices(ids.astype(np.int64, copy=False), senders, "send")
    receivers = partition.numbering.numbers.take(ranks.astype(np.int32, copy=False))
    return MessageList(partition.layout.ranks[senders], receivers, messages)
