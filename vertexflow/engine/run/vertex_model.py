"""Runs programs that think like a vertex, with all that Pregel and GAS share."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.arrays import Mask
from vertexflow.engine.messages.mailbox import ACTIVE, ASLEEP, AWAKE, MAIL, RETIRED, SCAN_SLOTS
from vertexflow.engine.messages.router import Payloads, Router
from vertexflow.engine.partition.edges import Columns, concatenate
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.patching import Drops
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run import new_vertices
from vertexflow.engine.run.alarms import Alarms
from vertexflow.engine.run.clock import COMPUTE_PHASE, INIT_PHASE, NEVER
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.edge_fields import EdgeFields
from vertexflow.engine.run.fields import without_columns
from vertexflow.engine.run.graph_frame import GraphFrame
from vertexflow.engine.run.id_texts import IdTextSource
from vertexflow.engine.run.interpreted import short_cuts
from vertexflow.engine.run.lanes import LaneMembers, VertexClass, VertexLane
from vertexflow.engine.run.model import Activity
from vertexflow.engine.run.mutation import Changes, Mutations
from vertexflow.engine.run.ordering import Ordering
from vertexflow.engine.run.passes import PassRunner
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.run.snapshots import Growth, Snapshot, ranked, to_owners
from vertexflow.engine.run.spans import Spans, Steps
from vertexflow.engine.run.views import ChangingVertexView, EdgeView
from vertexflow.engine.run.warm_start import WarmStart
from vertexflow.engine.run.watch import Row
from vertexflow.engine.worker import Job

_INIT_SUPERSTEP = -1  # by which the rows that `init` adds to a table come first


class Computation(Protocol):
    """Pregel, GAS and async GAS differ only in this: how they call the program for the frontier."""

    @property
    def router(self) -> Router: ...

    def bind(self, partition: Partition, members: LaneMembers) -> None:
        """Makes its lanes and loops, and binds the router: before a run, and again after each mutation."""

    def refresh_mirrors(self) -> Job[None]:
        """Brings all mirrors' fields up to date, after something other than `compute` may have changed them."""

    def compute(self) -> Job[int]:
        """Runs the frontier, and returns how many vertices ran."""

    def steps(self) -> Steps | None:
        """Returns the passes that `compute` makes for a lone worker's small frontier, if a span can make them."""

    def given_to(self, slot: int, had_mail: bool) -> Row:
        """Returns, for `watch`, the messages or the total that a vertex was given in the last `compute`."""


class InitLane(VertexLane):
    Vertex: VertexClass


@engine_code
def _init(lane: InitLane, slot: int) -> None:
    lane.Program(lane).init(lane.Vertex(lane, slot))
    lane.leave(slot)


class VertexModel:
    """This implements `Model`, which says what each method is for.

    A computation that needs more mirrors than the graph has comes with a job to `widen` a partition by them.
    `EdgeFields` explains `carried`.
    """

    def __init__(
        self,
        context: RunContext,
        partition: Partition,
        computation: Computation,
        widen: Callable[[Partition], Job[Partition]] | None = None,
        carried: bool = False,
    ) -> None:
        self.partition = partition
        self._working = partition  # with the slots that the lanes use, once it is widened
        self._widen = widen
        self._context, self._computation, self._router = context, computation, computation.router
        self._ordering = Ordering(context, partition) if context.schema.is_ordered else None
        self._alarms = Alarms(context, partition.worker.threads) if context.usage.sets_alarms else None
        self._mutations = Mutations(context.schema, context.usage, partition.worker.threads, context.codec)
        self._added_ids: Columns | None = None  # of the vertices that the run has added, as a snapshot has them
        self._is_carried = carried

    def prepare(self) -> Job[None]:
        views = self._context.views
        has_init = self._context.schema.method("init") is not None
        init_vertex = views.vertex(ChangingVertexView, "init", views.edge(EdgeView, "init")) if has_init else None
        members = yield from self._lane_members(self._is_carried)
        self._init: Callable[[], int] | None = None
        if init_vertex:
            lanes = [InitLane(**own, Vertex=init_vertex) for own in members]
            runner = PassRunner(self._context, self._working, self._router.frontier, lanes)
            loop = runner.make(_init, writes=self._context.fields.columns.values())
            self._init = functools.partial(runner.run, loop, INIT_PHASE)
        self._bind(members)

    @property
    def is_renewable(self) -> bool:
        """Whether the run that has ended has left its buckets, if it has any, as they were made."""
        return not (self._ordering and self._ordering.has_begun)

    def renew(self, spec: RunSpec) -> None:
        """Takes the place of `prepare` for another run, after one that has ended. `reuse_key` says when it may."""
        self._context.renew(self.partition, spec)
        self._router.inbox.status.fill(ASLEEP)
        if self._spans:
            self._spans.renew()

    def _bind(self, members: LaneMembers) -> None:
        self._computation.bind(self._working, members)
        if self._ordering:
            self._ordering.bind(self._working, self._router.frontier, members[0])
        if self._alarms:
            self._alarms.bind(self._working, self._router.inbox, self._router.frontier)
        self._context.loops.raise_refusals()
        self._spans = Spans.of(
            self._context, self._working, self._router, self._computation.steps, self._ordering, self._alarms
        )

    def _lane_members(self, carried: bool) -> Job[LaneMembers]:
        """Gets the partition ready for the program, and starts the edge fields."""
        context, router = self._context, self._router
        is_gas = context.schema.model == "gas"
        if context.usage.mutates and self.partition.worker.peers:  # which a patch needs to drop mirrors
            yield from self.partition.build_in_arcs()
        self._working = partition = (yield from self._widen(self.partition)) if self._widen else self.partition
        context.follow(partition)
        router.fit(partition)
        if is_gas or context.usage.needs_in_arcs or (context.usage.mutates and partition.worker.peers):
            yield from partition.build_in_arcs()
        self._edge_fields = EdgeFields(
            context.schema.edge_fields, context.usage.mutates, partition, context.codec, carried
        )
        if not context.compiled:
            short_cuts.bind_fields(context, partition)
        fields, read_only_fields = context.fields.frames(with_read_only=is_gas or self._ordering is not None)
        texts = IdTextSource(partition, context.codec) if context.compiled and partition.ids.are_text else None
        context.loops.id_texts = texts
        shared = {
            "graph": GraphFrame(partition, context.codec, context.usage, reads_neighbors=is_gas),
            "fields": fields,
            "read_only_fields": read_only_fields,
            "settles": context.fields.can_change_in_place,
            "has_text_ids": texts is not None,
            "frontier": router.frontier.frame,
            "inbox": router.inbox,
        }
        return [
            {
                **shared,
                **context.lane_members(lane),
                **self._mutations.lane_members(lane),
                "edge_fields": self._edge_fields.frame(lane),
                "alarms": self._alarms.logs[lane] if self._alarms else None,
                "id_texts": texts.frame() if texts else None,
                "found": np.empty(SCAN_SLOTS, np.int32),
                "outbox": outbox,
            }
            for lane, outbox in enumerate(router.outboxes)
        ]

    def start(self) -> Job[None]:
        context, frontier = self._context, self._router.frontier
        warm = WarmStart(self.partition, context.fields.columns)
        frontier.wake_only(warm.to_init)
        if self._init:
            context.clock.phase = INIT_PHASE
            self._init()
            context.clock.phase = COMPUTE_PHASE
            context.outputs.collect_rows(_INIT_SUPERSTEP, self.partition.layout)
            self._file_alarms()
        if warm.is_given:
            warm.fill_fields()
            frontier.wake_only(warm.to_run)
        yield from self._computation.refresh_mirrors()

    def vertex_pass(self, span: int) -> Job[Activity]:
        context, status = self._context, self._router.inbox.status
        if not context.compiled:
            short_cuts.pin_constants(context)
        if self._alarms:
            self._alarms.ring()
        if self._ordering:
            yield from self._ordering.choose()
        watched = {slot: int(status[slot]) for slot in context.watch.slots} if context.watch.slots else None
        active, spanned = (yield from self._computation.compute()), None
        if self._spans and self._spans.are_due(span):
            active, spanned = yield from self._spans.run(active, span, self._computation.compute)
        mutated = context.usage.mutates and (self._mutations.are_pending() or self._edge_fields.has_new_removals())
        if self._edge_fields.can_be_written:
            yield from self._edge_fields.share_writes(context.links)
        if watched:
            self._record_watched(watched)
        staying, messages = self._router.collect()
        activity = Activity(
            active, staying + self._waiting + self._mutations.coming_vertices, messages, mutated, self._file_alarms()
        )
        return self._spans.complete(activity, spanned) if self._spans and spanned else activity

    def _file_alarms(self) -> int:
        """Files the alarms that have been set, and returns the time of the first."""
        return self._alarms.file() if self._alarms else NEVER

    @property
    def _waiting(self) -> int:
        """The number of vertices that have mail, and wait for their turn."""
        return self._ordering.buckets.waiting if self._ordering else 0

    def _record_watched(self, statuses_before: Mapping[int, int]) -> None:
        context = self._context
        for slot in context.watch.slots:
            if statuses_before[slot] & ACTIVE:
                given = self._computation.given_to(slot, had_mail=bool(statuses_before[slot] & MAIL))
                context.watch.record(context.clock.superstep, slot, given)

    def begin_exchange(self) -> Job[Payloads | None]:
        if self._context.outputs.tables:  # now, so that a vertex's own rows come before any that its relay adds
            self._context.outputs.collect_rows(self._context.clock.superstep, self.partition.layout)
        return self._router.begin_exchange()

    def fold(self, payloads: Payloads) -> None:
        self._router.fold(payloads)

    def wake_all(self) -> None:
        self._router.frontier.wake_all()

    def unfinished(self) -> bool:
        self._router.finish_fold()
        return self._router.frontier.count() + self._waiting > 0 or self._file_alarms() != NEVER

    def mutate(self) -> Job[Growth | None]:
        mutations = self._mutations
        changes = yield from mutations.take(self.partition, self._edge_fields)
        self._router.inbox.status[changes.removed] = RETIRED
        if self._ordering:
            self._ordering.drop(changes.removed)
        draft, dropped = yield from mutations.draft(self.partition, self._edge_fields, changes)
        assert mutations.gone is not None
        if changes.vertices is not None:
            return (yield from self._grow(draft, dropped, changes, mutations.gone))
        yield from self._switch_to(
            (yield from mutations.patched(draft, dropped, changes, mutations.gone, self._context.loops))
        )
        yield from self._computation.refresh_mirrors()
        return None

    def _grow(self, draft: Partition, dropped: Drops, changes: Changes, gone: Mask) -> Job[Growth]:
        """Adds the new vertices and then the new edges, and returns the graph with the run's state."""
        assert changes.vertices is not None
        schema, loops, old_rows = self._context.schema, self._context.loops, draft.rows
        self._router.frontier.rescan()
        grown = yield from new_vertices.grown_by(draft, changes.vertices.field(1))
        draft = grown.draft
        gone = np.pad(gone, (0, draft.rows - old_rows), constant_values=True)  # as new slots have no vertex yet
        slots, fields = yield from new_vertices.first_rows(
            grown, changes.vertices, gone, without_columns(schema.fields)
        )
        gone[slots] = False
        snapshot = new_vertices.shifted_snapshot(self._state(None), schema, grown.shift, draft.ids.opaque)
        snapshot = new_vertices.with_rows(snapshot, draft, slots, fields)
        added = {"id": new_vertices.added_ids(draft, np.arange(old_rows, draft.rows))}
        snapshot[new_vertices.ADDED] = concatenate([self._added_ids, added]) if self._added_ids else added
        changes = changes._replace(edges=new_vertices.shift_edge_fields(grown, changes.edges, schema.edge_fields))
        loops.follow(draft)
        return Growth((yield from self._mutations.patched(draft, dropped, changes, gone, loops)), snapshot)

    def _switch_to(self, partition: Partition) -> Job[None]:
        """Goes on with a graph that has the same vertices and other edges, which carry the edge fields as columns."""
        context = self._context
        self.partition, self._init = partition, None  # whose lanes would keep the old graph and its edge fields
        self._router.frontier.rescan()
        context.clock.num_vertices = partition.ids.count - self._mutations.removed_count
        context.clock.num_edges = partition.topology.num_edges
        members = yield from self._lane_members(carried=True)
        self._bind(members)

    def snapshot(self) -> Snapshot:
        return self._state(self._edge_fields)

    def _state(self, edge_fields: EdgeFields | None) -> Snapshot:
        """Returns a snapshot, which has the edges only if it is given their fields."""
        partition = self.partition
        self._router.finish_fold()
        status = self._router.inbox.status[partition.own] & (AWAKE | RETIRED)
        receivers, messages = self._router.waiting()
        return {
            **self._context.snapshot(partition),
            "status": ranked(partition.layout, partition.own, status=status),
            "messages": ranked(partition.layout, receivers, message=messages),
            **(self._ordering.snapshot() if self._ordering else {}),
            **(self._alarms.snapshot() if self._alarms else {}),
            **self._mutations.snapshot(partition, edge_fields),
            **({new_vertices.ADDED: self._added_ids} if self._added_ids else {}),
        }

    def restore(self, snapshot: Snapshot) -> Job[None]:
        numbering, router = self.partition.numbering, self._router
        yield from self._context.restore(snapshot, self.partition)
        slots, rows = yield from to_owners(numbering, snapshot["status"])
        router.inbox.status[slots] = rows["status"]
        slots, rows = yield from to_owners(numbering, snapshot["messages"])
        router.put_back(slots, rows["message"])
        router.frontier.rescan()
        if self._ordering:
            yield from self._ordering.restore(snapshot)
        if self._alarms:
            yield from self._alarms.restore(snapshot)
        if partition := (yield from self._mutations.restore(snapshot, self.partition)):
            yield from self._switch_to(partition)
        self._added_ids = snapshot.get(new_vertices.ADDED)
        self._context.clock.num_vertices = self.partition.ids.count - self._mutations.removed_count
        yield from self._computation.refresh_mirrors()

    def result_part(self) -> ResultPart:
        shown = {name: column for name, column in self._edge_fields.by_out_arc().items() if not name.startswith("_")}
        return replace(self._context.result_part(self.partition), edge_fields=shown, gone=self._mutations.gone)
