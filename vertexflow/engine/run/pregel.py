"""A Pregel superstep is one pass, in which each vertex of the frontier computes on its messages."""

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import SequenceView
from vertexflow.compiler.intrinsics import as_objects
from vertexflow.engine.messages.combining import CombinedMessages, CombiningRouter, HeldMessage
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.mailbox import AWAKE, MAIL
from vertexflow.engine.messages.router import Router
from vertexflow.engine.messages.sorting import MessageStore, SortingRouter, StoredMessages
from vertexflow.engine.messages.tally import commonest
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.bytecode import names_in
from vertexflow.engine.run.clock import COMPUTE_PHASE
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.fused import FusedPass
from vertexflow.engine.run.interpreted import short_cuts
from vertexflow.engine.run.interpreted.passes import computing, outbox_of
from vertexflow.engine.run.lanes import EdgeClass, LaneMembers, VertexClass, VertexLane
from vertexflow.engine.run.passes import PassRunner
from vertexflow.engine.run.spans import Steps
from vertexflow.engine.run.views import EdgeView, PregelEdgeView, PregelVertexView
from vertexflow.engine.run.watch import Row
from vertexflow.engine.worker import Job


class PregelLane(VertexLane):
    Vertex: VertexClass
    RelayEdge: EdgeClass
    store: MessageStore  # if messages are not combined on their way
    tallies: bool


@engine_code
def _compute(lane: PregelLane, slot: int) -> None:
    messages = _messages(lane, slot, lane.inbox.status[slot] & MAIL)
    lane.inbox.status[slot] = AWAKE
    lane.Program(lane).compute(lane.Vertex(lane, slot), as_objects(messages))
    lane.leave(slot)
    if lane.inbox.status[slot] == AWAKE:
        lane.outbox.stay(slot)


@engine_code
def _messages(lane: PregelLane, slot: int, has_mail: int) -> SequenceView:
    if lane.outbox.combines:
        return CombinedMessages(lane.inbox.values, slot, 1 if has_mail else 0)
    start = lane.store.bounds[2 * slot]
    stored = StoredMessages(lane.store, start, lane.store.bounds[2 * slot + 1] - start if has_mail else 0)
    if lane.tallies:
        return HeldMessage(commonest(stored) if has_mail else lane.store.values[slot], 1 if has_mail else 0)
    return stored


@engine_code
def _relay(lane: PregelLane, message: object, receiver: int, arc: int) -> object:
    return lane.Program(lane).relay(message, lane.RelayEdge(lane, receiver, arc))


class Pregel:
    """This implements `Computation`. A program with a combiner gets a router of the class `combining`."""

    def __init__(
        self, context: RunContext, partition: Partition, combining: type[CombiningRouter] = CombiningRouter
    ) -> None:
        schema, usage, views = context.schema, context.usage, context.views
        self._context = context
        self._vertex = views.vertex(PregelVertexView, "compute", views.edge(PregelEdgeView, "compute"))
        self._relay_edge = views.edge(EdgeView, "relay") if schema.method("relay") else None
        messages = MessageContext(
            kind=schema.message,
            combiner=schema.pairwise_combiner,
            relay=_relay if schema.method("relay") else None,
            relay_adds=schema.method("relay") is not None and "add" in names_in(schema, schema.method("relay")),
            sends=usage.sends or usage.skips_repeats,
            sends_by_id=usage.sends,
            broadcasts=usage.broadcasts,
            sends_may_become_broadcasts=usage.sends,
            reads_fixed_weights=usage.reads_weights and not usage.adds_edges and not schema.edge_fields,
            retires=usage.retires,
            fold=context.spec.fold,
            codec=context.codec,
            links=context.links,
            loops=context.loops,
        )
        self.router: Router = (combining if messages.combiner else SortingRouter)(messages, partition)

    def bind(self, partition: Partition, members: LaneMembers) -> None:
        context, router = self._context, self.router
        store = router.store if isinstance(router, SortingRouter) else None
        shared = {"Vertex": self._vertex, "RelayEdge": self._relay_edge, "store": store}
        lanes = [PregelLane(**own, **shared, tallies=context.schema.tallies) for own in members]
        self._runner = PassRunner(context, partition, router.frontier, lanes, router.mailboxes)
        if context.compiled:
            self._compute = self._runner.make(_compute)
        else:
            lane = lanes[0].twin()
            short_cuts.bind_edges(self._vertex, context, partition, lane)
            short_cuts.bind_random(self._vertex, lane)
            short_cuts.bind_sending(self._vertex, context, lane, outbox_of(lane))
            batch = computing(context, self._vertex, store)
            self._compute = self._runner.make(_compute, context.fields.columns.values(), batch)
        router.bind(partition, lanes)
        self._fused: FusedPass | None = None
        sees_inbox = context.spec.watch or context.schema.is_ordered or context.usage.mutates  # between fold and pass
        if context.compiled and isinstance(router, CombiningRouter) and not sees_inbox:
            self._fused = FusedPass(context, partition, router, members, self._vertex)
            router.may_postpone = True

    def refresh_mirrors(self) -> Job[None]:
        yield from ()  # as no vertex reads another's fields

    def compute(self) -> Job[int]:
        yield from ()
        if self._fused and self._fused.is_due:
            return self._fused.run()
        return self._runner.run(self._compute, COMPUTE_PHASE)

    def steps(self) -> Steps | None:
        return Steps(self._runner.lanes[0], {COMPUTE_PHASE: self._compute}, sleeps_afterwards=False)

    def given_to(self, slot: int, had_mail: bool) -> Row:
        return {"messages": self.router.messages_for(slot) if had_mail else []}
