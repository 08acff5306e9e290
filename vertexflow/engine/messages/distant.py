"""Messages for distant vertices, which have no slot on the sender's worker. Only `send` to an id can make them.

They are logged with the id. After the pass, the directory is asked for all their receivers at once.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.logged import MessageList
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole


def drain_distant(context: MessageContext, partition: Partition, outboxes: Sequence[Outbox]) -> MessageList | None:
    """Empties the outboxes' logs of such messages, and returns them with numbers for receivers, if there are any."""
    logs = [outbox.distant.drain() for outbox in outboxes if context.sends_by_id and outbox.distant.size]
    if not logs:
        return None
    senders, ids, messages = whole(pa.chunked_array(logs)).flatten()
    ranks = context.loops.require_vertices(ids.to_numpy(), senders.to_numpy(), "send")
    receivers = partition.numbering.numbers.take(ranks.astype(np.int32, copy=False))
    return MessageList(partition.layout.ranks[senders.to_numpy()], receivers, messages)
