"""Routes the messages of programs with a combiner, whose vertices each get one message or none."""

from collections.abc import Sequence

import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame, SequenceView
from vertexflow.engine.arrays import Slots
from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.channels import DIRECTIONS, WEIGHED
from vertexflow.engine.messages.distant import drain_distant
from vertexflow.engine.messages.fold_runner import FoldRunner, prefers_pull
from vertexflow.engine.messages.links import SlotValues
from vertexflow.engine.messages.mailbox import ASLEEP, MAIL
from vertexflow.engine.messages.plan import Plan, arcs_along, fold_at_for_combiners, plan_for
from vertexflow.engine.messages.router import Payload, Payloads, Router
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job

_COMBINED = "combined"  # the topic of the links that carry combined messages
_PULL_ABOVE_ON_DISK = 1 / 20  # of the arcs. It is low, as a push from disk reads whole blocks for a few rows of each.


@engine_code
class CombinedMessages(SequenceView):
    """`compute` gets this as its messages: the combined one, or none."""

    __slots__ = __match_args__ = ("_values", "_slot", "_count")

    def __init__(self, values: Column, slot: int, count: int) -> None:
        self._values, self._slot, self._count = values, slot, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> object:
        return self._values[self._slot]


@engine_code
class HeldMessage(SequenceView):
    """`compute` gets this instead where the pass itself has just combined the messages."""

    __slots__ = __match_args__ = ("_message", "_count")

    def __init__(self, message: object, count: int) -> None:
        self._message, self._count = message, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> object:
        return self._message


class CombiningRouter(Router):
    """Before the barrier, the inbox also collects the messages for other workers' slots, which are then sent on."""

    may_postpone = False  # whether the next vertex pass can do a dense pull itself
    postponed: int | None = None  # the channel whose fold has been left to it

    def bind(self, partition: Partition, program_lanes: Sequence[Frame]) -> None:
        super().bind(partition, program_lanes)
        self.folds = FoldRunner(
            self.context,
            partition,
            self.broadcasts,
            self.inbox,
            self.frontier,
            self.outboxes[0],
            self.mailboxes,
            program_lanes,
        )
        self._plans: dict[int, Plan] = {}

    def plan(self, channel: int) -> Plan:
        """Returns the plan for the broadcasts on a channel."""
        if channel not in self._plans:
            self._plans[channel] = plan_for(
                self.partition,
                DIRECTIONS[channel],
                fold_at_for_combiners(self.partition),
                with_arcs=self.context.relay is not None,
                weighed=channel == WEIGHED,
            )
        return self._plans[channel]

    def begin_exchange(self) -> Job[Payloads | None]:
        yield from ()
        if self.has_addressed:
            self.mailboxes.drain()
            if logged := self.logged.drain():
                self.folds.receive(logged.receivers, logged.messages)
        if not self.partition.worker.peers:
            return None
        for channel in list(self.broadcasts.senders):
            self._fold_early(channel)
        return self._pack()

    def _fold_early(self, channel: int) -> None:
        """Folds the arcs that the plan gives to the senders' worker."""
        broadcasts, partition = self.broadcasts, self.partition
        work = partition.topology.out.count + partition.rows
        early = self.plan(channel).early
        if early:
            self.folds.fold(early, channel)
        elif partition.memory.on_disk and not prefers_pull(self.context, broadcasts.reach, _PULL_ABOVE_ON_DISK * work):
            # On disk the plan leaves every arc to a late pull. Only the senders' own worker has rows to push along,
            # so for few senders it pushes across all their arcs now.
            arcs = arcs_along(partition, DIRECTIONS[channel], weighed=channel == WEIGHED)
            self.folds.push(arcs, channel, broadcasts.senders[channel].slots())
            broadcasts.withdraw(channel)

    def _pack(self) -> Payloads:
        """Moves the messages for other workers' slots out of the inbox, and adds the values for their mirrors."""
        combined, mirrors = self._take_combined(), self.broadcasts.pack(self.plan, self.frontier.longest_list)
        distant = drain_distant(self.context, self.partition, self.outboxes) if self.has_addressed else None
        listed = self._by_owner(self.folds.combined(distant)) if distant else {}
        payloads: list[Payload | None] = [None] * self.partition.worker.count
        for peer in {*combined, *mirrors, *listed}:
            payloads[peer] = Payload(mirrors.get(peer, {}), combined.get(peer), listed.get(peer))
        return payloads

    def _take_combined(self) -> dict[int, SlotValues]:
        """Takes the mirrors' messages out of the inbox, and packs them for their owners."""
        inbox, links = self.inbox, self.context.links
        by_owner = self._listed_mirrors() if self.frontier.next_is_listed else self._marked_mirrors()
        return {
            peer: links.pack(peer, _COMBINED, slots, inbox.values.take(slots)) for peer, slots in by_owner if len(slots)
        }

    def _listed_mirrors(self) -> list[tuple[int, Slots]]:
        """Returns each peer's slots in the inbox's list, and puts them to sleep. Only the own ones stay in the list."""
        inbox, layout = self.inbox, self.partition.layout
        woken = inbox.woken[: inbox.woken_count]
        is_mirror = woken >= layout.own
        mirrors = woken[is_mirror]
        if not len(mirrors):
            return []
        inbox.woken_count = len(woken) - len(mirrors)
        woken[: inbox.woken_count] = woken[~is_mirror]
        inbox.status[mirrors] = ASLEEP
        return [(peer, mirrors[rows]) for peer, rows in enumerate(layout.split(mirrors))]

    def _marked_mirrors(self) -> list[tuple[int, Slots]]:
        """Returns each peer's slots whose status says that they have mail, and puts them to sleep."""
        links, status, layout = self.context.links, self.inbox.status, self.partition.layout
        self.inbox.woken_count = 0
        if status[layout.own :].max(initial=ASLEEP) == ASLEEP:
            return []
        by_owner = [
            (peer, links.slots_in(peer, _COMBINED, status[run.start : run.stop] != ASLEEP, run.start))
            for peer, run in layout.runs.items()
        ]
        status[layout.own :] = ASLEEP
        return by_owner

    def fold(self, payloads: Payloads) -> None:
        broadcasts, has_other_mail = self.broadcasts, self.has_addressed
        if payloads:
            received = [(peer, payload) for peer, payload in enumerate(payloads) if payload]
            mirrors = [(peer, payload.mirrors) for peer, payload in received]
            broadcasts.unpack(mirrors, broadcasts.values, self.plan, self.partition)
            for peer, payload in received:
                has_other_mail |= bool(payload.combined or payload.listed)
                if payload.combined:
                    receivers = self.context.links.unpack(peer, _COMBINED, payload.combined)
                    self.folds.receive(receivers, payload.combined.values[0])
                if payload.listed:
                    self.folds.receive(self.partition.layout.slots(payload.listed.receivers), payload.listed.messages)
        if self.may_postpone and broadcasts.complete and not has_other_mail:
            [channel] = broadcasts.senders
            if self.folds.suits_fusing(self.plan(channel).late):
                self.postponed, self.frontier.next_is_listed = channel, False  # as `wake_all` may come before the fold
                return
        self._fold_late()

    def _fold_late(self) -> None:
        for channel in self.broadcasts.senders:
            self.folds.fold(self.plan(channel).late, channel)
        self.broadcasts.clear()
        self.frontier.advance()

    def finish_fold(self) -> None:
        if self.postponed is not None:
            self.postponed = None
            self._fold_late()

    def take_postponed(self) -> int:
        """Returns the postponed channel. Its values move to the inbox, by sender, to make way for new ones."""
        channel, self.postponed = self.postponed, None
        sent, spare = self.broadcasts.values, self.inbox.values
        assert channel is not None and isinstance(sent, Numbers) and isinstance(spare, Numbers)
        sent.swap_rows(spare)
        self.broadcasts.clear()
        self.frontier.rescan()
        return channel

    def messages_for(self, slot: int) -> list[object]:
        return [self.inbox.values.outside(slot)]

    def waiting(self) -> tuple[Slots, pa.Array]:
        receivers = self.frontier.with_mail()
        return receivers, self.inbox.values.in_arrow(receivers)

    def put_back(self, receivers: Slots, messages: pa.Array) -> None:
        self.inbox.values.put(receivers, messages)
        self.inbox.status[receivers] |= MAIL
