"""Routes combined messages on a vertex cut."""

from vertexflow.engine.messages.channels import DIRECTIONS, WEIGHED
from vertexflow.engine.messages.combining import CombiningRouter
from vertexflow.engine.messages.plan import Plan
from vertexflow.engine.messages.router import Payloads
from vertexflow.engine.run.vertex_cut.plan import cut_of
from vertexflow.engine.worker import Job, exchange


class CutRouter(CombiningRouter):
    """This sends the mirrors their values in a round of its own, and then folds every arc before the barrier."""

    def plan(self, channel: int) -> Plan:
        return cut_of(self.partition).plan(self.partition, DIRECTIONS[channel], weighed=channel == WEIGHED)

    def begin_exchange(self) -> Job[Payloads | None]:
        broadcasts, workers = self.broadcasts, range(self.partition.worker.count)
        if self.context.broadcasts or self.context.sends_may_become_broadcasts:
            packed = broadcasts.pack(self.plan, self.frontier.longest_list)
            received = yield from exchange([packed.get(peer) for peer in workers])
            broadcasts.unpack(
                [(peer, values) for peer, values in enumerate(received) if values],
                broadcasts.values,
                self.plan,
                self.partition,
            )
        if self.has_addressed:
            self.mailboxes.drain()  # first, as a push uses the same mailboxes
        for channel in broadcasts.senders:
            arcs = self.plan(channel).early
            assert arcs is not None
            self.folds.fold(arcs, channel)
        for channel in list(broadcasts.senders):
            broadcasts.withdraw(channel)
        return (yield from super().begin_exchange())
