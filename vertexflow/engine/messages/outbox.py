"""What one thread's vertices send during a pass."""

from array import array
from typing import Any

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Namespace
from vertexflow.compiler.intrinsics import prefetch_to_write
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages.mailbox import Mailbox
from vertexflow.engine.partition.array_pool import ArrayPool

_AHEAD = 2048  # slots


class Outbox(Namespace[Any]):
    """A vertex's first broadcast is one entry of `values`. Addressed messages are combined in `box`.

    What is left goes in `letters` as (sender, receiver, message), where a negative receiver is the channel
    of a broadcast: messages without a combiner, and broadcasts that must be expanded.
    """

    broadcasts = Counter()  # the length of `senders`
    used = Counter()  # a bit for each channel in `senders`
    reach = Counter()  # the edges that those broadcasts cross
    sent = Counter()  # all other messages
    staying = Counter()  # the length of `stayers`
    last = Counter()  # who last wrote a letter
    box: Mailbox
    letters: Log

    def __init__(self, own: int, pool: ArrayPool, **members: Any) -> None:
        counters = dict.fromkeys(("broadcasts", "used", "reach", "sent", "staying", "last"), 0)
        lists = {name: pool.empty(own, np.int32) for name in ("senders", "stayers")}
        super().__init__(**counters, **lists, **members)
        self._counts, self._blank = self._words[1:7], memoryview(array("q", [0, 0, 0, 0, 0, -1]))
        self.take_counts()

    def take_counts(self) -> list[int]:
        """Returns the counters, in the order above, and resets them."""
        counts: list[int] = self._counts.tolist()
        self._counts[:] = self._blank
        return counts

    @engine_code
    def broadcast(self, slot: int, message: Any, channel: int, degree: int) -> None:
        if not degree:
            return
        # Letters keep their order, and a broadcast in `values` is read before its sender's letters.
        if self.expands or self.channels[slot] or self.last == slot:
            self.last = slot
            self.letters.append((slot, -channel, message))
            self.sent += degree
        else:
            if self.box.has_numbers:  # which other cores have read, in a pull
                prefetch_to_write(self.values.data, slot + _AHEAD)
            self.values[slot] = message
            self.channels[slot] = channel
            self.senders[self.broadcasts] = slot
            self.broadcasts += 1
            self.used |= 1 << channel
            self.reach += degree

    @engine_code
    def send(self, sender: int, receiver: int, message: Any) -> None:
        self.sent += 1
        if self.combines:
            self.box.put(receiver, message)
        else:
            self.last = sender
            self.letters.append((sender, receiver, message))

    @engine_code
    def stay(self, slot: int) -> None:
        self.stayers[self.staying] = slot
        self.staying += 1
