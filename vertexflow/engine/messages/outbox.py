"""An outbox takes what one thread's vertices send during a vertex pass."""

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import prefetch_to_write
from vertexflow.engine.arrays import Flags, Slots
from vertexflow.engine.columns.by_kind import Numbers, make_column, reuses_arrays
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages.bins import LaneMailbox
from vertexflow.engine.messages.context import LABEL, MessageContext
from vertexflow.engine.messages.mailbox import MAIL
from vertexflow.engine.messages.message_list import MessageList
from vertexflow.engine.partition.array_pool import ArrayPool
from vertexflow.model.combiners import Sum
from vertexflow.model.kinds import INT, Record

_SLOTS_AHEAD = 2048  # far enough that the line has come from another core's cache by the time it is written
_NO_SENDER = -1


class Outbox(Frame):
    """A message goes one of four ways.

    - A vertex's first broadcast is stored once, in `values` at the sender's slot.
    - A message to one vertex goes to the lane's own `mailbox`, if there is a combiner.
    - One to a vertex that has no slot here is added to `distant` as (sender, id, message).
    - Anything else is added to `log` as (sender, receiver, message). For a broadcast the receiver is minus its channel.
    """

    has_private_counters = True

    broadcasts = Counter()  # the length of `senders`
    channels_used = Counter()  # a bit for the channel of each of those
    reach = Counter()  # the edges that those broadcasts cross
    sent = Counter()  # all other messages
    staying = Counter()  # the length of `stayers`
    last_logged = Counter(_NO_SENDER)  # the sender of the log's last entry

    values: Column  # by slot. This and `channels` are shared by all threads, each of which writes its own slots.
    channels: Flags
    fetches_values: bool  # whether it prefetches `values`, which other cores have cached since the last pull
    senders: Slots  # this and `stayers` have room for all the vertices that the lane visits
    stayers: Slots  # the vertices that did not vote to halt
    mailbox: LaneMailbox  # if the program may send, and has a combiner
    log: Log
    distant: Log  # if the program may send to an id

    lists: bool  # whether it fills `senders`. If not, the pass must also count those who stay itself.
    combines: bool
    relays: bool
    # Broadcasts are logged if there is a relay and no combiner. So they are if the relay adds to anything: it must
    # then be called for every edge before the barrier, whereas the time of a fold depends on the layout.
    logs_broadcasts: bool
    adds_weights: bool  # whether a broadcast may go on the channel WEIGHED, and what the weights do there
    multiplies_weights: bool

    def __init__(
        self,
        context: MessageContext,
        room: int,
        values: Column,
        channels: Flags,
        mailbox: LaneMailbox | None,
        weighs: bool,
    ) -> None:
        combines, relays, pool = context.combiner is not None, context.relay is not None, context.codec.pool
        super().__init__(
            values=values,
            channels=channels,
            fetches_values=isinstance(values, Numbers),
            senders=pool.empty(room, np.int32),
            stayers=pool.empty(room, np.int32),
            mailbox=mailbox,
            log=_message_log(context),
            distant=_message_log(context) if context.sends_by_id else None,
            lists=True,
            combines=combines,
            relays=relays,
            logs_broadcasts=relays and (context.relay_adds or not combines),
            adds_weights=weighs and context.combiner is not Sum,
            multiplies_weights=weighs and context.combiner is Sum,
        )
        self._watch_counts()

    def without_lists(self) -> "Outbox":
        """Returns an outbox with its own counters that shares all else with this, and lists no senders."""
        alias = object.__new__(Outbox)
        members = {name: member for name, member in self.members() if name not in self._counters}
        Frame.__init__(alias, **{**members, "lists": False, "fetches_values": False})
        alias._watch_counts()
        return alias

    def add_counts(self, other: "Outbox") -> None:
        """Takes over the counts of an outbox `without_lists`."""
        broadcasts, channels_used, reach, sent, staying, _ = other.take_counts()
        self.broadcasts += broadcasts
        self.channels_used |= channels_used
        self.reach += reach
        self.sent += sent
        self.staying += staying

    def _watch_counts(self) -> None:
        self._counts = self.counter_view("broadcasts", "channels_used", "reach", "sent", "staying", "last_logged")
        self._initial_counts = memoryview(self._counts.tobytes()).cast("q")

    def make_room(self, vertices: int, pool: ArrayPool) -> None:
        """Lengthens the lists, if need be, so that the lane can visit so many more vertices."""
        listed = max(self.broadcasts, self.staying)
        if listed + vertices > len(self.senders):
            senders, stayers = (pool.empty(2 * listed + vertices, np.int32) for _ in range(2))
            senders[:listed], stayers[:listed] = self.senders[:listed], self.stayers[:listed]
            self.senders, self.stayers = senders, stayers

    @engine_code
    def broadcast(self, slot: int, message: object, channel: int, degree: int) -> None:
        """Sends a message from a slot along a channel on which it has so many edges."""
        if not degree:
            return
        # A receiver gets a sender's stored broadcast before its logged messages, so after those it must log too.
        if self.logs_broadcasts or self.channels[slot] or self.last_logged == slot:
            self.last_logged = slot
            self.log.append((slot, -channel, message))
            self.sent += degree
        else:
            if self.fetches_values:
                prefetch_to_write(self.values.data, slot + _SLOTS_AHEAD)
            self.values[slot] = message
            self.channels[slot] = channel
            if self.lists:
                self.senders[self.broadcasts] = slot
            self.broadcasts += 1
            self.channels_used |= 1 << channel
            self.reach += degree

    @engine_code
    def send(self, sender: int, receiver: int, message: object) -> None:
        self.sent += 1
        if self.combines:
            self.mailbox.put(receiver, message)
        else:
            self.last_logged = sender
            self.log.append((sender, receiver, message))

    @engine_code
    def send_distant(self, sender: int, id: int, message: object) -> None:
        self.sent += 1
        self.distant.append((sender, id, message))

    @engine_code
    def stay(self, slot: int) -> None:
        """Lists a vertex as running in the next superstep."""
        self.stayers[self.staying] = slot
        self.staying += 1

    @engine_code
    def reset(self) -> None:
        """Resets the counters from compiled code, as `take_counts` does from Python."""
        self.broadcasts = self.channels_used = self.reach = self.sent = self.staying = 0
        self.last_logged = _NO_SENDER

    def stay_all(self, slots: Slots) -> None:
        """Lists these vertices as running in the next superstep."""
        np.asarray(self.stayers)[self.staying : self.staying + len(slots)] = slots
        self.staying += len(slots)

    def send_wake_ups(self, receivers: Slots) -> None:
        """Sends each of these vertices a message whose value is never read.

        It must be the run's only lane, and nothing else may have been sent.
        """
        mailbox = self.mailbox.direct
        mailbox.woken[: len(receivers)] = receivers
        mailbox.woken_count = self.sent = len(receivers)
        mailbox.status[receivers] = MAIL

    def take_counts(self) -> list[int]:
        """Returns all six counters, in the order in which they are declared, and resets them."""
        counts: list[int] = self._counts.tolist()
        self._counts[:] = self._initial_counts
        return counts

    def count_logged(self) -> tuple[int, int]:
        """Returns the number of entries in `log`, and in `distant`."""
        return self.log.size, self.distant.size if self.distant else 0

    def drain_logged(self) -> list[MessageList]:
        """Empties `log`, and returns its entries in lists that each have some."""
        return _drained(self.log)

    def drain_distant(self) -> list[MessageList]:
        """Empties `distant`, and returns its entries in lists that each have some."""
        return _drained(self.distant) if self.distant else []


def _drained(log: Log) -> list[MessageList]:
    if not log.size:
        return []
    senders, receivers, messages = log.drain().flatten()
    return [MessageList(senders.to_numpy(), receivers.to_numpy(), messages)]


def _message_log(context: MessageContext) -> Log:
    in_place = reuses_arrays(context.kind, context.combiner)
    return Log(make_column(Record((INT, INT, context.kind)), 0, context.codec, LABEL, in_place=in_place))
