"""A synchronous Gather-Apply-Scatter superstep is three passes. Its wake-ups travel as messages."""

from collections.abc import Callable
from typing import Protocol

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.arrays import Slots
from vertexflow.engine.messages.broadcasts import set_flags
from vertexflow.engine.messages.combining import CombiningRouter
from vertexflow.engine.messages.mailbox import AWAKE
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.clock import APPLY_PHASE, GATHER_PHASE, SCATTER_PHASE
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.gas_lanes import GasLane, GasState, apply, scatter_edge
from vertexflow.engine.run.gather import Gather
from vertexflow.engine.run.lanes import LaneMembers
from vertexflow.engine.run.passes import PassRunner
from vertexflow.engine.run.spans import Steps
from vertexflow.engine.run.watch import Row
from vertexflow.engine.worker import Job


class Gathering(Protocol):
    """`Gather` implements and explains these methods, and `CutGather` implements them for a vertex cut."""

    def fields_changed(self, changed: Callable[[], Slots]) -> Job[None]: ...

    def run(self) -> Job[None]: ...


@engine_code
def _apply(lane: GasLane, slot: int) -> None:
    if apply(lane, slot):
        lane.outbox.stay(slot)


@engine_code
def _scatter(lane: GasLane, slot: int) -> None:
    arcs, outbox = lane.scatter_arcs, lane.outbox
    first, stop = arcs.offsets[slot], arcs.offsets[slot + 1]
    if lane.scatters_once:
        if first < stop and scatter_edge(lane, slot, first):
            outbox.broadcast(slot, True, lane.scatter_channel, stop - first)
    else:
        for position in range(first, stop):
            if scatter_edge(lane, slot, position):
                outbox.send(slot, arcs.neighbors[position], True)


class Gas:
    """Implements `Computation` for a GAS program in synchronous mode."""

    def __init__(
        self,
        context: RunContext,
        partition: Partition,
        router_class: type[CombiningRouter] = CombiningRouter,
        make_gather: Callable[[RunContext, Partition, PassRunner[GasLane]], Gathering] = Gather,
    ) -> None:
        self._context, self._make_gather = context, make_gather
        self._state = GasState(context)
        self.router = router_class(self._state.wake_ups(), partition)

    def bind(self, partition: Partition, members: LaneMembers) -> None:
        self._state.fit(partition)
        lanes = [GasLane(**own, **self._state.lane_members(partition)) for own in members]
        self.router.bind(partition, lanes)
        self._partition = partition
        self._runner = runner = PassRunner(self._context, partition, self.router.frontier, lanes, self.router.mailboxes)
        self._gather = self._make_gather(self._context, partition, runner)
        self._apply = runner.make(_apply, writes=self._context.fields.columns.values())
        self._scatter = runner.make(_scatter) if lanes[0].scatters else None

    def refresh_mirrors(self) -> Job[None]:
        return self._gather.fields_changed(self._partition.own_slots)

    def compute(self) -> Job[int]:
        frontier = self.router.frontier
        yield from self._gather.run()
        active = self._runner.run(self._apply, APPLY_PHASE)
        yield from self._gather.fields_changed(frontier.slots)
        if self._scatter:
            self._runner.run(self._scatter, SCATTER_PHASE)
        frontier.put_to_sleep()  # only now, as the statuses told all three passes who is active
        for outbox in self.router.outboxes:
            set_flags(self.router.inbox.status, outbox.stayers[: outbox.staying], AWAKE)
        return active

    def steps(self) -> Steps | None:
        if not isinstance(self._gather, Gather):
            return None
        passes = {GATHER_PHASE: self._gather.by_edges, APPLY_PHASE: self._apply, SCATTER_PHASE: self._scatter}
        present = {phase: loop for phase, loop in passes.items() if loop}
        return Steps(self._runner.lanes[0], present, sleeps_afterwards=True)

    def given_to(self, slot: int, had_mail: bool) -> Row:
        return self._state.given_to(slot)
