"""An interpreted run sends through its first lane's outbox, whose logs are Python's lists."""

from collections.abc import Mapping

import numpy as np

from vertexflow.engine.arrays import Degrees, Flags, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import sealer
from vertexflow.engine.messages.bins import LaneMailbox
from vertexflow.engine.messages.channels import OUT, SILENT
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.message_list import MessageList
from vertexflow.engine.messages.outbox import Outbox


class ListedMessages:
    """This takes the place of a `Log` of messages. Its three lists are never replaced, as short cuts append to them."""

    def __init__(self, context: MessageContext) -> None:
        self._context, self._seal = context, sealer(context.kind)
        self.senders: list[int] = []
        self.receivers: list[int] = []
        self.messages: list[object] = []  # which have been checked and sealed

    @property
    def size(self) -> int:
        return len(self.senders)

    def append(self, row: tuple[int, int, object]) -> None:
        """Adds a sender, a receiver and a message that has been checked."""
        sender, receiver, message = row
        self.messages.append(self._seal(message))
        self.senders.append(sender)
        self.receivers.append(receiver)

    def drain(self) -> MessageList:
        """Returns the messages so far, and empties the lists."""
        rows, column = slice(0, self.size), self._context.column(self.size)
        column.hold(rows, self.messages)
        senders, receivers = (np.fromiter(each, np.int64, self.size) for each in (self.senders, self.receivers))
        self.clear()
        return MessageList(senders, receivers, column.take(rows))

    def extend(self, senders: list[int], receivers: list[int], messages: list[object]) -> None:
        """Adds the lists of another such log."""
        self.senders += senders
        self.receivers += receivers
        self.messages += messages

    def clear(self) -> None:
        for each in (self.senders, self.receivers, self.messages):
            each.clear()


class InterpretedOutbox(Outbox):
    """This outbox counts messages by the lengths of its lists, and stored broadcasts after each batch of vertices.

    With a combiner, messages to single vertices wait in `sends`, until there are enough to be worth a fold.
    """

    def __init__(
        self,
        context: MessageContext,
        room: int,
        values: Column,
        channels: Flags,
        mailbox: LaneMailbox | None,
        weighs: bool,
    ) -> None:
        super().__init__(context, room, values, channels, mailbox, weighs)
        self.logged, self.far = ListedMessages(context), ListedMessages(context)
        self.sends = ListedMessages(context) if self.combines else self.logged

    @property
    def listed(self) -> list[ListedMessages]:
        """The outbox's logs, each once: without a combiner, `sends` is `logged`."""
        return list(dict.fromkeys([self.sends, self.logged, self.far]))

    def broadcast(self, slot: int, message: object, channel: int, degree: int) -> None:
        if not degree:
            return
        if self.logs_broadcasts or self.channels[slot] or self.logged.senders[-1:] == [slot]:
            self.logged.append((slot, -channel, message))
            self.sent += degree - 1
        else:
            self.values[slot], self.channels[slot] = message, channel

    def send(self, sender: int, receiver: int, message: object) -> None:
        self.sends.append((sender, receiver, message))

    def send_distant(self, sender: int, id: int, message: object) -> None:
        self.far.append((sender, id, message))

    def count_broadcasts(self, slots: Slots, degrees: Mapping[int, Degrees]) -> None:
        """Lists as senders those of `slots` that have stored a broadcast, and silences any with no arc to carry it."""
        channels = np.asarray(self.channels)
        for channel in range(OUT, int(channels[slots].max(initial=SILENT)) + 1):
            stored = slots[channels[slots] == channel]
            reach = np.asarray(degrees[channel])[stored]
            channels[stored[reach == 0]] = SILENT
            if len(senders := stored[reach > 0]):
                np.asarray(self.senders)[self.broadcasts : self.broadcasts + len(senders)] = senders
                self.broadcasts += len(senders)
                self.channels_used |= 1 << channel
                self.reach += int(reach.sum())

    def take_counts(self) -> list[int]:
        self.sent += sum(listed.size for listed in self.listed)
        return super().take_counts()

    def count_logged(self) -> tuple[int, int]:
        return self.logged.size, self.far.size

    def drain_logged(self) -> list[MessageList]:
        return [listed.drain() for listed in self.listed if listed.size and listed is not self.far]

    def drain_distant(self) -> list[MessageList]:
        return [self.far.drain()] if self.far.size else []
