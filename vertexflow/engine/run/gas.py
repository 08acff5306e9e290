"""The Gather-Apply-Scatter superstep. Wake-ups travel as messages, and neighbours' fields are mirrored."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace
from vertexflow.engine.columns.by_kind import make_column, single_value
from vertexflow.engine.messages.combining import CombiningPost
from vertexflow.engine.messages.courier import Courier, is_plain
from vertexflow.engine.messages.folds import mark
from vertexflow.engine.messages.mailbox import AWAKE, RETIRED
from vertexflow.engine.messages.plan import DIRECTIONS, plan_for
from vertexflow.engine.messages.post import Post
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.run import views
from vertexflow.engine.run.bytecode import ignores, names_in
from vertexflow.engine.run.snapshots import Snapshot
from vertexflow.engine.run.vertex_run import VertexRun
from vertexflow.engine.worker import Job, exchange
from vertexflow.errors import ProgramError
from vertexflow.model.combiners import AnyOne
from vertexflow.model.kinds import BOOL


@engine_code
def _gathered(lane: Any, slot: int, position: int) -> Any:
    arcs = lane.gather_arcs
    other = arcs.neighbors[position]
    edge = lane.Gathered(lane, other, arcs.arc(position))
    return lane.sums.check(lane.Program(lane).gather(lane.Seen(lane, slot), edge, lane.Neighbor(lane, other)))


@engine_code
def gather_vertex(lane: Any, slot: int, state: int) -> None:
    sums, first, stop = lane.sums, lane.gather_arcs.offsets[slot], lane.gather_arcs.offsets[slot + 1]
    total = lane.identity[0]
    for position in range(first, stop):
        value = _gathered(lane, slot, position)
        total = value if position == first else sums.check(lane.combine(total, value))
        if lane.any_one:
            break
    sums[slot] = total


@engine_code
def _offer(lane: Any, slots: Any, part: int, parts: int) -> None:
    """For a gather that reads only the neighbour: its value, once for each neighbour."""
    for index in range(len(slots) * part // parts, len(slots) * (part + 1) // parts):
        lane.slot = slot = slots[index]
        lane.courier.values[slot] = lane.sums.check(lane.Program(lane).gather(None, None, lane.Neighbor(lane, slot)))


@engine_code
def _gather_offers(lane: Any, slot: int, state: int) -> None:
    arcs = lane.gather_arcs
    if arcs.offsets[slot] < arcs.offsets[slot + 1]:
        lane.sums[slot] = lane.courier.fold(arcs, arcs.offsets[slot], arcs.offsets[slot + 1])
    else:
        lane.sums[slot] = lane.identity[0]


@engine_code
def apply_vertex(lane: Any, slot: int, state: int) -> None:
    lane.stays = 0
    if lane.gathers:
        lane.Program(lane).apply(lane.Vertex(lane, slot), lane.sums[slot])
    else:
        lane.Program(lane).apply(lane.Vertex(lane, slot), lane.identity[0] if lane.has_identity else None)
    if lane.stays:
        lane.outbox.stay(slot)


@engine_code
def wakes(lane: Any, slot: int, position: int) -> bool:
    arcs = lane.scatter_arcs
    other = arcs.neighbors[position]
    edge = lane.Scattered(lane, other, arcs.arc(position))
    return bool(lane.Program(lane).scatter(lane.Scatterer(lane, slot), edge, lane.Woken(lane, other)))


@engine_code
def _scatter(lane: Any, slot: int, state: int) -> None:
    arcs, outbox = lane.scatter_arcs, lane.outbox
    first, stop = arcs.offsets[slot], arcs.offsets[slot + 1]
    if lane.scatters_once:
        if first < stop and wakes(lane, slot, first):
            outbox.broadcast(slot, True, lane.scatter_channel, stop - first)
    else:
        for position in range(first, stop):
            if wakes(lane, slot, position):
                outbox.send(slot, arcs.neighbors[position], True)


class GasRun(VertexRun):
    post: CombiningPost

    def needs_in_arcs(self) -> bool:
        return True

    def _is_pure(self, name: str, *ignored: int) -> bool:
        method = self.schema.method(name)
        return (
            self.compiled
            and ignores(method, *ignored)
            and not {"add", "random", "print"} & names_in(self.schema, method)
        )

    def make_views(self) -> dict[str, Any]:
        schema = self.schema
        still = {where: views.edge_view(schema, views.EdgeView, where) for where in ("gather", "apply")}
        scattered = views.edge_view(schema, views.ChangingEdgeView, "scatter")
        return {
            "Seen": views.vertex_view(schema, views.VertexView, "gather", still["gather"]),
            "Gathered": still["gather"],
            "Neighbor": views.vertex_view(schema, views.NeighborView, "gather"),
            "Vertex": views.vertex_view(schema, views.ApplyVertexView, "apply", still["apply"], self.edge_defaults),
            "Applied": still["apply"],
            "Scatterer": views.vertex_view(schema, views.VertexView, "scatter", still["apply"]),
            "Scattered": scattered,
            "Woken": views.vertex_view(schema, views.NeighborView, "scatter"),
        }

    def make_post(self) -> Post:
        schema, size = self.schema, self.topology.size
        self._sums, self._offers = (make_column(schema.message, size, self.codec, "a gathered value") for _ in range(2))
        self._identity = single_value(schema.message, self.codec, "the combiner's identity")
        if schema.combiner:
            try:
                self._identity[0] = self._identity.check(schema.combiner.identity_for(schema.message))
            except (TypeError, OverflowError) as error:
                raise ProgramError(str(error)) from None
        return CombiningPost(self, BOOL, AnyOne)

    def lane_members(self) -> dict[str, Any]:
        schema, topology = self.schema, self.topology
        gather, scatter = schema.gather_edges, schema.scatter_edges
        return {
            "frozen": Namespace(**{views.member(name): column.read_only() for name, column in self.fields.items()}),
            "sums": self._sums,
            "courier": Courier(self._offers, None, schema.combiner),
            "identity": self._identity,
            "has_identity": schema.combiner is not None,
            "combine": schema.combiner and schema.combiner.function,
            "any_one": schema.combiner is AnyOne and self._is_pure("gather"),
            "gathers": gather is not None,
            "gather_arcs": gather and topology.adjacency(gather),
            "scatters": scatter is not None,
            "scatter_arcs": scatter and topology.adjacency(scatter),
            "scatter_channel": DIRECTIONS.index(scatter or "out") if topology.directed else 1,
            "scatters_once": scatter is not None and self._is_pure("scatter", 2, 3),
        }

    def make_loops(self) -> None:
        schema, lane, slots = self.schema, self.lanes[0], np.zeros(0, np.int32)
        self.find_mirrors()
        self.post.bind(self.lanes, broadcasts=lane.scatters_once)
        self._gather: Any = self.vertex_loop(gather_vertex) if lane.gathers else None
        self._apply = self.vertex_loop(apply_vertex)
        self._scatter = self.vertex_loop(_scatter) if lane.scatters else None
        self._offer = None
        if schema.gather_edges and is_plain(schema.message, schema.combiner) and self._is_pure("gather", 1, 2):
            self._offer, self._gather_offers = (self.loop(_offer, lane, slots, 0, 0), self.vertex_loop(_gather_offers))
            heard = self.topology.degrees_along(OPPOSITE[schema.gather_edges])[self.own]
            plan = plan_for(self.topology, OPPOSITE[schema.gather_edges], "receiver")
            mirrors, self._block = plan.mirrors, plan.late
            self._offering = np.concatenate([np.flatnonzero(heard) + self.own.start, mirrors]).astype(np.int32)

    def find_mirrors(self) -> None:
        """Which fields the neighbours read, and which of them each peer needs."""
        schema = self.schema
        readers = [(schema.method(step), direction) for step, direction in
                   (("gather", schema.gather_edges), ("scatter", schema.scatter_edges))
                   if direction and not ignores(schema.method(step), 3)]  # fmt: skip
        read = set().union(*(names_in(self.schema, method) for method, _ in readers))
        self._shared = [
            column for name, column in self.fields.items() if readers and (name in read or not self.compiled)
        ]
        plans = [plan_for(self.topology, OPPOSITE[direction], "receiver") for _, direction in readers]
        self._mirrored = np.logical_or.reduce([plan.mirrored for plan in plans]) if self._shared else None

    def update_mirrors(self, changed: Callable[[], NDArray[Any]]) -> Job[None]:
        worker = self.worker
        if worker.count == 1 or self._mirrored is None:
            return
        slots, batches = changed(), []
        for peer in range(worker.count):
            wanted = slots[self._mirrored[peer].take(slots - self.own.start)]
            batches.append(
                self.links.pack(peer, "fields", wanted, *(c.take(wanted) for c in self._shared))
                if len(wanted)
                else None
            )
        for peer, batch in enumerate((yield from exchange(batches))):
            if batch:
                slots = self.links.unpack(peer, "fields", batch)
                for column, values in zip(self._shared, batch.values, strict=True):
                    column.put(slots, values)

    def _everyone(self) -> NDArray[Any]:
        return np.arange(self.own.start, self.own.stop)

    def start(self) -> Job[None]:
        yield from super().start()
        yield from self.update_mirrors(self._everyone)

    def restore(self, snapshot: Snapshot) -> Job[None]:
        yield from super().restore(snapshot)
        yield from self.update_mirrors(self._everyone)

    def mutate(self) -> Job[None]:
        yield from super().mutate()
        yield from self.update_mirrors(self._everyone)

    def compute(self) -> Job[int]:
        frontier, status = self.post.frontier, self.post.inbox.status
        if self._gather:
            self._gather_all()
        active = self.each_vertex(self._apply, 2)
        yield from self.update_mirrors(frontier.active)
        if self._scatter:
            self.each_vertex(self._scatter, 3)
        if frontier.dense:
            status[self.own] &= RETIRED
        else:
            status.put(frontier.slots[: frontier.size], 0)
        for outbox in self.post.outboxes:
            mark(status, outbox.stayers[: outbox.staying], AWAKE)
        return active

    def _gather_all(self) -> None:
        if not self._make_offers():
            self.each_vertex(self._gather, 1)
        elif not self._gather_tiles():
            self.each_vertex(self._gather_offers, 1)

    def _gather_tiles(self) -> bool:
        if 2 * self.post.frontier.count_active() <= len(self.topology.rows) or not (tiles := self._block.tiles):
            return False
        self._sums.fill(self.own, self._identity[0])
        couriers = [lane.courier for lane in self.lanes]
        if fits := couriers[0].can_tile(self._sums, self.topology.most_arcs):
            self.post.pull_tiles(self._block, couriers, Namespace(values=self._sums), tiles.live(None))
        return fits  # type: ignore[no-any-return]

    def _make_offers(self) -> bool:
        frontier, offer = self.post.frontier, self._offer
        if not offer or not frontier.dense or 8 * frontier.count_active() < len(self.topology.rows):
            return False
        try:
            self.worker.parallel(lambda i: offer(self.lanes[i], self._offering, i, frontier.lanes), frontier.lanes)
        except ProgramError:  # perhaps of a neighbour that nobody gathers from: going edge by edge will tell
            return False
        return self.lanes[0].courier.can_fold()  # type: ignore[no-any-return]

    def incoming(self, slot: int) -> Callable[[], dict[str, Any]]:
        return lambda: {"total": self._sums.outside(slot) if self.schema.gather_edges else None}
