"""What Pregel and GAS share: lanes, passes over the frontier, messages, edge fields and mutation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages.mailbox import AWAKE, RETIRED, STRETCH, vertex_pass
from vertexflow.engine.messages.post import Post
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import EdgeList
from vertexflow.engine.partition.windows import Windows, width
from vertexflow.engine.pickled import whole
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run import interpreter, mutation, views
from vertexflow.engine.run.run import Run
from vertexflow.engine.run.snapshots import Snapshot, ranked, to_owners
from vertexflow.engine.run.state import REMOVED, GraphFrame, default_of, start_edge_field
from vertexflow.engine.worker import Job, all_gather
from vertexflow.model.kinds import BOOL, FLOAT, INT, Nullable, Record
from vertexflow.model.schema import Field


@engine_code
def _init(lane: Any, slot: int, state: int) -> None:
    lane.Program(lane).init(lane.Newborn(lane, slot))


class VertexRun(Run):
    post: Post

    def needs_in_arcs(self) -> bool:
        return self.may_use("broadcast", "in_edges", "edges") or (self.may_use("send") and self.may_use("out_edges"))

    def prepare(self) -> Job[None]:
        schema = self.schema
        mutates = self.may_use("remove", "add_edge")
        self._edge_fields = [*schema.edge_fields, *[Field(REMOVED, BOOL, False)] * mutates]
        kinds, writers = Record((*(field.kind for field in schema.edge_fields), BOOL)), self.worker.threads * mutates
        self._removed = [Log(make_column(INT, 0, self.codec, "")) for _ in range(writers)]
        added = Record((INT, INT, Nullable(FLOAT), kinds))
        self._added = [Log(make_column(added, 0, self.codec, "a new edge")) for _ in range(writers)]
        self._gone: Any = None  # by slot, once the graph has been mutated
        self._edge_removed = False
        self.edge_defaults = [
            None if field.default is ... else field.default if not hasattr(field.default, "missing") else None
            for field in schema.edge_fields
        ]
        for position, field in enumerate(schema.edge_fields):
            if field.name != "weight" and self.edge_defaults[position] is None and field.default is not None:
                self.edge_defaults[position] = default_of(field, make_column(field.kind, 0, self.codec, field.name))
        self.classes = self.make_views()
        still = views.edge_view(schema, views.EdgeView, "init")
        self.classes["Newborn"] = views.vertex_view(schema, views.ChangingVertexView, "init", still, self.edge_defaults)
        self.views += [*self.classes.values(), still]
        self._draws = self.may_use("random")
        ranks = [self.topology.ids.require(id, "an id to watch") for id in self.spec.watch]
        self._watching = [slot for slot in self.topology.layout.slots[ranks].tolist() if slot in self.topology.rows]
        self.post = self.make_post()
        yield from self._bind(carried=False)

    def _bind(self, carried: bool) -> Job[None]:
        """Points the lanes and loops at the graph, at the start and again after each mutation."""
        topology = self.topology
        if self.needs_in_arcs():
            yield from topology.build_in_arcs()
        graph = GraphFrame(topology, self.codec, all_edges=self.may_use("edges"))
        self._edge_lanes = {
            field.name: start_edge_field(field, topology, self.codec, carried) for field in self._edge_fields
        }
        fields: Any = Namespace(**{views.member(name): column for name, column in self.fields.items()})
        self.lanes = [
            self.make_lane(
                index,
                graph=graph,
                fields=fields,
                edge_fields=Namespace(
                    **{
                        "removed" if name == REMOVED else views.member(name): lanes[index]
                        for name, lanes in self._edge_lanes.items()
                    }
                ),
                frontier=self.post.frontier,
                found=np.empty(STRETCH, np.int32),
                inbox=self.post.inbox,
                outbox=self.post.outboxes[index],
                removed=self._removed[index] if self._removed else None,
                added=self._added[index] if self._added else None,
                **self.classes,
                **self.lane_members(),
            )
            for index in range(self.worker.threads)
        ]
        if not self.compiled:
            for view in self.classes.values():
                if issubclass(view, views.NeighborView):
                    interpreter.bind_arrays(view, topology, self.fields)
        if not carried:
            self._init = self.vertex_loop(_init) if self.schema.method("init") else None
        self.make_loops()

    def vertex_loop(self, visit: Callable[[Any, int, int], None]) -> Callable[..., Any]:
        return self.loop(vertex_pass(visit), self.lanes[0], 0, 0)

    def each_vertex(self, loop: Callable[..., Any], phase: int) -> int:
        """Runs a pass over the frontier, and returns how many vertices it visited."""
        lanes, count = self.lanes, self.post.frontier.lanes if self.compiled else 1
        if self._draws:
            self.clock.phase = phase
            for lane in lanes:
                lane.drawer = -1
        if self.windows:
            return sum(
                sum(self.worker.parallel(lambda i: loop(lanes[i], i, count), count))
                for _ in self._each_window(self.windows)
            )
        if count == 1:
            return loop(lanes[0], 0, 1)  # type: ignore[no-any-return]
        return sum(self.worker.parallel(lambda index: loop(lanes[index], index, count), count))

    def arcs_read(self) -> list[Adjacency]:
        """By the passes over the vertices."""
        named = {"out": ("out_edges", "has_edge"), "in": ("in_edges",), "all": ("edges",)}
        along = {*(d for d in named if self.may_use(*named[d])), self.schema.gather_edges, self.schema.scatter_edges}
        if self.schema.model == "pregel" and not self.schema.combiner and self.may_use("broadcast"):
            along.add("all" if self.topology.directed and self.lanes[0].graph.both else "in")  # the messages lie so
        return [self.topology.adjacency(direction) for direction in along if direction]

    def _each_window(self, windows: Windows) -> Iterator[None]:
        """Narrows the frontier to each window that it reaches into, in turn."""
        arcs, weights = self.arcs_read(), self.lanes[0].graph.out_weights
        weight_bytes = weights.itemsize if weights is not None and self.may_use("weight") else 0
        for first, stop in self.post.frontier.narrowed(windows):
            windows.admit(first, stop, arcs, weight_bytes, self.mapped_bytes + 8 * self.may_use("id"))
            yield
            letters = sum(outbox.letters.size for outbox in self.post.outboxes)
            self.topology.require(
                letters * (64 + 4 * width(self.schema.message)), "a superstep's messages, without a combiner,"
            )

    def start(self) -> Job[None]:
        self.post.wake_all()
        if self._init:
            self.clock.phase = -1
            self.each_vertex(self._init, -1)
            self.clock.phase = 0
            for table in self.tables.values():
                table.settle(-1)
        yield from ()

    def step(self) -> Job[tuple[tuple[int, int, int], Sequence[Any] | None]]:
        post = self.post
        before = [(slot, self.incoming(slot)) for slot in self._watching if post.inbox.status[slot] & 3]
        active = yield from self.compute()
        if self._edge_lanes:
            marks = self._edge_lanes.get(REMOVED, ())
            self._edge_removed = any(lane.written.size for lane in marks)
            yield from mutation.share_writes(self.topology, list(self._edge_lanes.values()), self.links)
        for slot, incoming in before:
            fields = {name: column.outside(slot) for name, column in self.fields.items()}
            self.watched.append(
                {"superstep": self.superstep, "id": self.topology.name_of(slot), **fields, **incoming()}
            )
        staying, messages = post.collect()
        return (active, staying, messages), post.send_off()

    def deliver(self, payloads: Sequence[Any]) -> None:
        self.post.deliver(payloads)

    def wake_all(self) -> None:
        self.post.wake_all()

    def unfinished(self) -> bool:
        return self.post.frontier.count_active() > 0

    def mutated(self) -> bool:
        return REMOVED in self._edge_lanes and (
            self._edge_removed or any(log.size for log in self._removed + self._added)
        )

    def mutate(self) -> Job[None]:
        if self._gone is None:
            self._gone = np.zeros(self.topology.size, bool)
        removed, added = (
            whole(pa.chunked_array([log.drain() for log in logs])) for logs in (self._removed, self._added)
        )
        fields = {name: lanes[0] for name, lanes in self._edge_lanes.items()}
        self.topology = yield from mutation.mutate(self.topology, fields, removed.to_numpy(), self._gone, added)
        self.post.inbox.status[removed.to_numpy()] = RETIRED
        yield from self._move_in()

    def _move_in(self) -> Job[None]:
        """To a new topology, which carries the edge fields as columns, and is in memory."""
        self.windows = None
        self.post.frontier.reset(None)
        self.clock.num_vertices = self.topology.size - (0 if self._gone is None else int(self._gone.sum()))
        self.clock.num_edges = self.topology.num_edges
        yield from self._bind(carried=True)

    def snapshot(self) -> Snapshot:
        layout, snapshot = self.topology.layout, super().snapshot()
        snapshot["status"] = ranked(layout, self.own, status=self.post.inbox.status[self.own] & (AWAKE | RETIRED))
        receivers, messages = self.post.waiting()
        snapshot["messages"] = ranked(layout, receivers, message=messages)
        if self._gone is not None:
            snapshot["removed"] = ranked(layout, np.flatnonzero(self._gone[self.own]) + self.own.start)
        if self._gone is not None or self.schema.edge_fields:
            fields = {name: lanes[0] for name, lanes in self._edge_lanes.items() if name != REMOVED}
            edges, _ = mutation.edges_with_fields(self.topology, fields)
            ends = {"\0 source": layout.ranks[edges.tails], "\0 target": layout.ranks[edges.heads]}
            snapshot["edges"] = {**{name: pa.array(ranks) for name, ranks in ends.items()}, **edges.columns}
        return snapshot

    def restore(self, snapshot: Snapshot) -> Job[None]:
        layout = self.topology.layout
        yield from super().restore(snapshot)
        slots, rows = yield from to_owners(layout, snapshot["status"])
        self.post.inbox.status[slots] = rows["status"]
        slots, rows = yield from to_owners(layout, snapshot["messages"])
        self.post.put_back(slots, rows["message"])
        self.post.frontier.reset(None)
        if "removed" in snapshot:
            self._gone = np.zeros(self.topology.size, bool)
            removed = yield from all_gather(self.worker, snapshot["removed"]["rank"].to_numpy())
            self._gone[layout.slots[np.concatenate(removed)]] = True
        if columns := dict(snapshot.get("edges", {})):
            tails, heads = (layout.slots[columns.pop(end).to_numpy()] for end in ("\0 source", "\0 target"))
            self.topology = yield from mutation.topology_of(self.topology, EdgeList(tails, heads, columns))
            yield from self._move_in()

    def outcome(self) -> ResultPart:
        shown = {name: lanes[0].out for name, lanes in self._edge_lanes.items() if name[0] not in "_\0"}
        outcome = super().outcome()
        return replace(
            outcome, partition=replace(self.partition, topology=self.topology), edge_fields=shown, gone=self._gone
        )

    def make_views(self) -> dict[str, Any]:
        """The classes that the model's passes make, by their names in a lane."""
        raise NotImplementedError

    def make_post(self) -> Post:
        raise NotImplementedError

    def lane_members(self) -> dict[str, Any]:
        raise NotImplementedError

    def make_loops(self) -> None:
        raise NotImplementedError

    def compute(self) -> Job[int]:
        """Runs the frontier, and returns its size."""
        raise NotImplementedError

    def incoming(self, slot: int) -> Callable[[], dict[str, Any]]:
        """For `watch`. Called before a vertex runs; what it returns is called after, for what the vertex was given."""
        raise NotImplementedError
