"""Logs the vertices and edges that a program removes or adds, and patches the graph at the barrier.

Each worker keeps its own vertices in their slots, also the removed ones, but its mirrors follow the edges.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Mask, Slots
from vertexflow.engine.budget.limited import within_budget
from vertexflow.engine.columns.by_kind import Records, make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.directory.insertion import NOWHERE
from vertexflow.engine.directory.searching import distinct, union
from vertexflow.engine.directory.sharded import Shard, share
from vertexflow.engine.hidden_columns import PARALLEL_ORDER, SNAPSHOT_SOURCE, SNAPSHOT_TARGET, hidden, without_hidden
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.census import build_partition
from vertexflow.engine.partition.edges import EdgeList, take
from vertexflow.engine.partition.partition import LISTING_BYTES, Partition
from vertexflow.engine.partition.patching import Drops, draft_of, with_changed_edges
from vertexflow.engine.partition.weights import weigh_one, widened
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.edge_fields import EdgeFields
from vertexflow.engine.run.fields import is_own_id, without_columns
from vertexflow.engine.run.loops import Loops
from vertexflow.engine.run.snapshots import Snapshot, ranked, to_owners
from vertexflow.engine.run.usage import Usage
from vertexflow.engine.worker import Job, all_gather
from vertexflow.model.kinds import BOOL, FLOAT, INT, Anything, Kind, Nullable, Record
from vertexflow.model.schema import Schema

_ADDED_ORDER_SHIFT = 48  # an added edge has bits set from here up, so it comes after all its older parallel edges
_LARGEST_EXACT_INTEGER = 2**53  # in a float


class _Summary(NamedTuple):
    """A worker tells the others this about its mutations."""

    removed: int  # how many of its vertices have just gone
    has_drops: bool  # whether it has removed any edge
    adds_vertices: bool
    gives_weights: bool  # to any of its new edges
    weights_are_whole: bool


class Changes(NamedTuple):
    """These are one worker's mutations of a superstep."""

    removed: Slots
    dropped: Drops
    edges: pa.Array  # as they were logged
    vertices: pa.Array | None  # likewise, if any worker adds any
    summaries: Sequence[_Summary]


class Mutations:
    """Each thread logs what its vertices ask for. Removing an edge is a write to one of `EdgeFields`."""

    def __init__(self, schema: Schema, usage: Usage, threads: int, codec: Codec) -> None:
        self._field_names = [field.name for field in schema.edge_fields]
        self._logs_originals = codec.ids.opaque and usage.adds_vertices
        id = Anything() if self._logs_originals else INT
        edge_fields = {field.name: field.kind for field in schema.edge_fields}
        vertex_fields = {
            field.name: Nullable(field.kind) if is_own_id(field) else field.kind
            for field in without_columns(schema.fields)
        }
        lanes = range(threads if usage.mutates else 0)
        self._removed = [Log(make_column(INT, 0, codec, "")) for _ in lanes]
        self._added = [_log_of("a new edge", {"id": id, "weight": Nullable(FLOAT)}, edge_fields, codec) for _ in lanes]
        self._new_vertices = [
            _log_of("a new vertex", {"id": id}, vertex_fields, codec) for _ in lanes if usage.adds_vertices
        ]
        self.gone: Mask | None = None  # whether each own vertex has been removed, once the graph has been mutated
        self.removed_count = 0  # on all workers

    def lane_members(self, lane: int) -> dict[str, Log | bool | None]:
        """Returns the logs as a lane holds them."""
        logs = {"removed": self._removed, "added": self._added, "new_vertices": self._new_vertices}
        members = {name: by_lane[lane] if by_lane else None for name, by_lane in logs.items()}
        return {"logs_originals": self._logs_originals} | members

    @property
    def coming_vertices(self) -> int:
        """How many vertices this worker has asked to add since the last `take`."""
        return sum(log.size for log in self._new_vertices)

    def are_pending(self) -> bool:
        """Tells whether a vertex of this worker has been removed or has added anything since the last `take`."""
        return any(log.size for log in (*self._removed, *self._added, *self._new_vertices))

    def take(self, partition: Partition, edge_fields: EdgeFields) -> Job[Changes]:
        """Empties the logs, and notes the vertices that have been removed."""
        removed, edges, dropped = distinct(_drain(self._removed).to_numpy()), _drain(self._added), edge_fields.removed()
        weights = edges.field(2).drop_null().to_numpy()
        own = _Summary(
            removed=len(removed),
            has_drops=len(dropped.out) > 0,
            adds_vertices=self.coming_vertices > 0,
            gives_weights=len(weights) > 0,
            weights_are_whole=bool((weights % 1 == 0).all() and (abs(weights) < _LARGEST_EXACT_INTEGER).all()),
        )
        summaries = yield from all_gather(partition.worker, own)
        if self.gone is None:
            self.gone = np.zeros(partition.rows, bool)
        self.gone[removed] = True
        self.removed_count += sum(item.removed for item in summaries)
        vertices = _drain(self._new_vertices) if any(item.adds_vertices for item in summaries) else None
        return Changes(removed, dropped, edges, vertices, summaries)

    def draft(self, partition: Partition, edge_fields: EdgeFields, changes: Changes) -> Job[tuple[Partition, Drops]]:
        """Returns a draft of the graph that carries the edge fields, and the arcs to drop from it."""
        removes = any(item.removed for item in changes.summaries)
        draft = yield from draft_of(partition, will_drop=removes or any(item.has_drops for item in changes.summaries))
        topology, (out, into) = draft.topology, changes.dropped
        topology.into = topology.into if edge_fields.have_in_arcs else None  # unless a query has built them meanwhile
        topology.out_columns = without_hidden(topology.out_columns) | edge_fields.carried(by_in_arc=False)
        if topology.into:
            topology.in_columns = without_hidden(topology.in_columns) | edge_fields.carried(by_in_arc=True)
        if removes:
            assert self.gone is not None
            gone = yield from draft.layout.by_slot(self.gone)
            out = union(out, _arcs_at(topology.out, gone))
            into = union(into, _arcs_at(topology.into, gone)) if topology.into else NOWHERE
        return draft, Drops(out, into if topology.into else NOWHERE)

    def patched(self, draft: Partition, dropped: Drops, changes: Changes, gone: Mask, loops: Loops) -> Job[Partition]:
        """Returns the graph after the removals, and with those new edges of which neither end is `gone`."""
        edges = self._new_edges(changes, draft, loops)
        if self.removed_count:
            shared = yield from share(draft.worker, Shard(gone))  # the rounds of the patch let all finish asking
            edges = edges.take(np.flatnonzero(~(shared.take(edges.tails) | shared.take(edges.heads))))
        return within_budget((yield from with_changed_edges(draft, dropped, edges, "keep")))

    def _new_edges(self, changes: Changes, draft: Partition, loops: Loops) -> EdgeList:
        """Returns the added edges, between numbers, with the draft's columns. It first makes room for their weights."""
        slots, ids, weights, fields = changes.edges.flatten()
        tails = slots.to_numpy().astype(np.int32)
        head_ranks = loops.require_vertices(ids if self._logs_originals else ids.to_numpy(), tails, "add_edge")
        if any(item.gives_weights for item in changes.summaries):
            are_whole = all(item.weights_are_whole for item in changes.summaries)
            weights = _make_room_for(weights, draft, are_whole)
        columns = take(without_hidden(draft.topology.out_columns), pa.nulls(len(tails), pa.int32()))
        if weights.null_count < len(weights):
            columns["weight"] = weights.cast(columns["weight"].type)
        # Of two vertices that add edges to each other, the one with the lower id comes first. One vertex's additions
        # are next to each other in the log, whichever thread it ran on.
        turn = np.where(draft.layout.ranks[tails] > head_ranks, 2, 1)
        columns[PARALLEL_ORDER] = pa.array((turn << _ADDED_ORDER_SHIFT) + np.arange(len(tails)))
        columns |= {hidden(name): values for name, values in zip(self._field_names, fields.flatten(), strict=False)}
        return EdgeList(draft.layout.numbers(tails), draft.numbering.numbers.take(head_ranks), columns)

    def snapshot(self, partition: Partition, edge_fields: EdgeFields | None) -> Snapshot:
        """Returns the removed vertices. With `edge_fields` it adds the edges, unless they are as they were loaded."""
        layout, snapshot = partition.layout, {}
        if self.gone is not None:
            snapshot["removed"] = ranked(layout, np.flatnonzero(self.gone))
        if edge_fields and (self.gone is not None or self._field_names):
            edges = _edges_with_fields(partition, edge_fields)
            ends = {
                SNAPSHOT_SOURCE: pa.array(layout.ranks[edges.tails]),
                SNAPSHOT_TARGET: pa.array(layout.ranks[edges.heads]),
            }
            snapshot["edges"] = ends | edges.columns
        return snapshot

    def restore(self, snapshot: Snapshot, partition: Partition) -> Job[Partition | None]:
        """Takes up what `snapshot` returned. Returns the graph of its edges, if it has any."""
        if "removed" in snapshot:
            removed, _ = yield from to_owners(partition.numbering, snapshot["removed"])
            self.gone = np.zeros(partition.rows, bool)
            self.gone[removed] = True
            self.removed_count = sum((yield from all_gather(partition.worker, len(removed))))
        if "edges" not in snapshot:
            return None
        columns = dict(snapshot["edges"])
        tails, heads = (
            partition.numbering.numbers.take(columns.pop(end).to_numpy()) for end in (SNAPSHOT_SOURCE, SNAPSHOT_TARGET)
        )
        return (yield from _rebuilt(partition, EdgeList(tails, heads, columns)))


def _log_of(label: str, arguments: Mapping[str, Kind], fields: Mapping[str, Kind], codec: Codec) -> Log:
    """Returns a log of additions, each of which is the slot of its adder, the arguments, and a record of the fields.

    A record needs at least one member, so that of the fields ends with a spare one. Errors call a value by its name.
    """

    def columns(kinds: Mapping[str, Kind]) -> list[Column]:
        return [make_column(kind, 0, codec, f"{label}'s {name}") for name, kind in kinds.items()]

    def record(*parts: Column) -> Records:
        return Records(Record(tuple(part.kind for part in parts)), codec, label, writable=False, parts=list(parts))

    adder, spare = columns({"adder": INT, "spare": BOOL})
    return Log(record(adder, *columns(arguments), record(*columns(fields), spare)))


def _drain(logs: Sequence[Log]) -> pa.Array:
    return whole(pa.chunked_array([log.drain() for log in logs]))


def _arcs_at(arcs: Adjacency, gone: Mask) -> Indices:
    """Returns the positions of the arcs that have a removed vertex at either end."""
    return union(np.flatnonzero(gone[arcs.neighbors]), arcs.expand(np.flatnonzero(gone[: len(arcs.rows)]))[1])


def _make_room_for(weights: pa.Array, draft: Partition, are_whole: bool) -> pa.Array:
    """Gives the draft weights of a type that holds new ones, and returns those. Edges without any column weigh 1."""
    topology = draft.topology
    filler = 1 if weigh_one(topology.out_columns, draft.ids.have_named_types) else None
    for arcs, columns in ((topology.out, topology.out_columns), (topology.into, topology.in_columns)):
        if arcs:
            old = (
                widened(columns)["weight"]
                if "weight" in columns
                else pa.repeat(pa.scalar(filler, pa.int64()), arcs.count)
            )
            columns["weight"] = old if are_whole else old.cast(pa.float64(), safe=False)
    return weights.fill_null(1) if filler else weights


def _edges_with_fields(partition: Partition, edge_fields: EdgeFields) -> EdgeList:
    """Returns the edges that the worker answers for, with a hidden column for each field."""
    edges, positions = partition.own_edges()
    order = positions - partition.topology.out.find_all(partition.layout.ranks, edges.tails, edges.heads)
    edges.columns = without_hidden(widened(edges.columns))
    edges.columns[PARALLEL_ORDER] = pa.array(order)
    edges.columns |= {hidden(name): column.take(positions) for name, column in edge_fields.by_out_arc().items()}
    return edges


def _rebuilt(old: Partition, edges: EdgeList) -> Job[Partition]:
    """Builds a partition from edges between numbers, which keeps the vertices, numbers and vertex columns of `old`."""
    order_by = [*without_hidden(edges.columns), PARALLEL_ORDER]
    directed = old.topology.directed
    old.memory.require(LISTING_BYTES * len(edges.tails) * (1 if directed else 2), "building the mutated graph")
    new = yield from build_partition(
        old.worker, old.ids, old.numbering, edges, directed, old.placement, order_by=order_by
    )
    return within_budget(replace(new, columns=old.columns))
