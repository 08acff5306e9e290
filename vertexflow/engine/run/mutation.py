"""The vertices and edges that a program removes or adds. At the barrier the graph is built anew.

Each worker keeps its own vertices in their slots, also the removed ones, but its mirrors follow the edges.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Mask, Slots
from vertexflow.engine.budget.limited import within_budget
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.column import Codec
from vertexflow.engine.columns.log import Log
from vertexflow.engine.directory.sharded import Shard, share
from vertexflow.engine.hidden_columns import (
    PARALLEL_ORDER,
    SNAPSHOT_SOURCE,
    SNAPSHOT_TARGET,
    hidden,
    is_hidden,
    without_hidden,
)
from vertexflow.engine.partition.census import build_partition
from vertexflow.engine.partition.edges import EdgeList, join
from vertexflow.engine.partition.partition import LISTING_BYTES, Partition
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.edge_fields import EdgeFields
from vertexflow.engine.run.loops import Loops
from vertexflow.engine.run.snapshots import Snapshot, ranked, to_owners
from vertexflow.engine.worker import Job, all_gather
from vertexflow.model.kinds import BOOL, FLOAT, INT, Nullable, Record
from vertexflow.model.schema import Field

_ADDED_ORDER_SHIFT = 48  # an added edge has bits set from here up, so it comes after all its older parallel edges
_LARGEST_EXACT_INTEGER = 2**53  # in a float


class _News(NamedTuple):
    """A worker tells the others this about its mutations."""

    removed: int  # how many of its vertices are gone, in all
    gives_weights: bool  # to any of its new edges
    weights_are_whole: bool


class Mutations:
    """Each thread logs what its vertices ask for. Removing an edge is a write to one of `EdgeFields`."""

    def __init__(self, edge_fields: Sequence[Field], threads: int, codec: Codec) -> None:
        """Makes logs for so many threads, which is 0 for a program that can't mutate."""
        self._field_names = [field.name for field in edge_fields]
        fields = Record((*(field.kind for field in edge_fields), BOOL))  # a record needs at least one member
        new_edge = Record((INT, INT, Nullable(FLOAT), fields))  # the tail's slot, the head's id, weight and fields
        self._removed = [Log(make_column(INT, 0, codec, "")) for _ in range(threads)]
        self._added = [Log(make_column(new_edge, 0, codec, "a new edge")) for _ in range(threads)]
        self.gone: Mask | None = None  # whether each own vertex has been removed, once the graph has been mutated
        self.removed_count = 0  # on all workers

    def lane_members(self, lane: int) -> dict[str, Log | None]:
        """Returns the logs as a lane holds them."""
        if not self._removed:
            return {"removed": None, "added": None}
        return {"removed": self._removed[lane], "added": self._added[lane]}

    def are_pending(self) -> bool:
        """Tells whether a vertex of this worker has been removed or has added an edge since the last `apply`."""
        return any(log.size for log in (*self._removed, *self._added))

    def apply(self, partition: Partition, edge_fields: EdgeFields, loops: Loops) -> Job[tuple[Partition, Slots]]:
        """Returns the graph after the removals and then the additions, and the own vertices that were removed.

        The new graph is in memory, and carries the edge fields as hidden columns.
        """
        removed, added = _drain(self._removed).to_numpy(), _drain(self._added)
        weights = added.field(2).drop_null().to_numpy()
        are_whole = bool((weights % 1 == 0).all() and (abs(weights) < _LARGEST_EXACT_INTEGER).all())
        if self.gone is None:
            self.gone = np.zeros(partition.rows, bool)
        self.gone[removed] = True
        news = yield from all_gather(partition.worker, _News(int(self.gone.sum()), len(weights) > 0, are_whole))
        self.removed_count = sum(item.removed for item in news)
        old, positions = _edges_with_fields(partition, edge_fields)
        old.recode(partition.layout.numbers)
        edges = join([old, self._new_edges(added, old, news, partition, loops)])
        is_marked = edge_fields.removal_marks.take(positions).to_numpy(zero_copy_only=False)
        is_removed = np.append(is_marked, np.zeros(len(added), bool))
        if self.removed_count:
            gone = yield from share(partition.worker, Shard(self.gone))  # the rounds of the build let all finish asking
            is_removed |= gone.take(edges.tails) | gone.take(edges.heads)
        edges = edges.take(np.flatnonzero(~is_removed))  # which frees the longer list before the build
        return (yield from _rebuilt(partition, edges)), removed

    def _new_edges(
        self, added: pa.Array, old: EdgeList, news: Sequence[_News], partition: Partition, loops: Loops
    ) -> EdgeList:
        """Returns the added edges, between numbers, with the columns of `old`.

        It first gives `old` weights if any new edge has one.
        """
        slots, ids, weights, fields = added.flatten()
        tails = slots.to_numpy().astype(np.int32)
        head_ranks = loops.require_vertices(ids.to_numpy(), tails, "add_edge")
        carried = {name: old.columns.pop(name) for name in list(old.columns) if is_hidden(name)}
        if any(item.gives_weights for item in news):
            if not old.columns:  # in a graph without any column, every edge weighs 1
                old.columns["weight"], weights = pa.array(np.ones(len(old.tails), np.int64)), weights.fill_null(1)
            old.columns.setdefault("weight", pa.nulls(len(old.tails), pa.int64()))
            if not all(item.weights_are_whole for item in news):
                old.columns["weight"] = old.columns["weight"].cast(pa.float64(), safe=False)
        new = EdgeList(partition.layout.numbers(tails), partition.numbering.numbers.take(head_ranks), {})
        for name, column in old.columns.items():
            is_given = name == "weight" and weights.null_count < len(weights)
            new.columns[name] = weights.cast(column.type) if is_given else pa.nulls(len(added), column.type)
        old.columns |= carried
        # Of two vertices that add edges to each other, the one with the lower id comes first. One vertex's additions
        # are next to each other in the log, whichever thread it ran on.
        turn = np.where(partition.layout.ranks[tails] > head_ranks, 2, 1)
        new.columns[PARALLEL_ORDER] = pa.array((turn << _ADDED_ORDER_SHIFT) + np.arange(len(added)))
        for name, values in zip(self._field_names, fields.flatten(), strict=False):
            new.columns[hidden(name)] = values
        return new

    def snapshot(self, partition: Partition, edge_fields: EdgeFields) -> Snapshot:
        """Returns the removed vertices, and the edges if they are no longer just those that were loaded."""
        layout, snapshot = partition.layout, {}
        if self.gone is not None:
            snapshot["removed"] = ranked(layout, np.flatnonzero(self.gone))
        if self.gone is not None or self._field_names:
            edges, _ = _edges_with_fields(partition, edge_fields)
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


def _drain(logs: Sequence[Log]) -> pa.Array:
    return whole(pa.chunked_array([log.drain() for log in logs]))


def _edges_with_fields(partition: Partition, edge_fields: EdgeFields) -> tuple[EdgeList, Indices]:
    """Returns what `Partition.own_edges` does, with a hidden column for each field."""
    edges, positions = partition.own_edges()
    order = positions - partition.topology.out.find_all(partition.layout.ranks, edges.tails, edges.heads)
    edges.columns = without_hidden(widened(edges.columns))
    edges.columns[PARALLEL_ORDER] = pa.array(order)
    edges.columns |= {hidden(name): column.take(positions) for name, column in edge_fields.by_out_arc().items()}
    return edges, positions


def _rebuilt(old: Partition, edges: EdgeList) -> Job[Partition]:
    """Builds a partition from edges between numbers, which keeps the vertices, numbers and vertex columns of `old`."""
    order_by = [*without_hidden(edges.columns), PARALLEL_ORDER]
    directed = old.topology.directed
    old.memory.require(LISTING_BYTES * len(edges.tails) * (1 if directed else 2), "building the mutated graph")
    new = yield from build_partition(
        old.worker, old.ids, old.numbering, edges, directed, old.placement, order_by=order_by
    )
    return within_budget(replace(new, columns=old.columns))
