"""Sends each edge to the worker that the partitioner has chosen for it, and makes plans of the edges that came."""

import numpy as np

from vertexflow.engine.arrays import Array, Integers, Mask, Ranks, Slots
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.messages.plan import Plan
from vertexflow.engine.partition import partitioning
from vertexflow.engine.partition.adjacency import NO_ADJACENCY, Adjacency
from vertexflow.engine.partition.edges import EdgeList, join
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job, all_gather, exchange
from vertexflow.model.partitioner import Outline

_KEY = "cut"  # in the partition's cache


class Cut:
    """These are the edges that this worker folds.

    `as_tail` and `as_head` say, by peer and own row, whether that peer has an edge with the vertex at that end.
    """

    def __init__(self, partition: Partition, edges: EdgeList, as_tail: Mask, as_head: Mask) -> None:
        self._edges, self._as_tail, self._as_head = edges, as_tail, as_head
        self.mirrors = _foreign(partition, edges.tails, edges.heads)
        self._plans: dict[tuple[str, bool], Plan] = {}

    def plan(self, partition: Partition, direction: str, weighed: bool = False) -> Plan:
        """Returns the plan for broadcasts along a direction. All its arcs are early ones, between any two slots."""
        direction = direction if partition.topology.directed else "all"
        if (direction, weighed) not in self._plans:
            arcs, mirrored = self._along(direction, partition.topology.directed)
            early = ArcSet(partition, pull=_rows_by_head(arcs, partition.size, weighed))
            late = ArcSet(partition, push=NO_ADJACENCY, pull=NO_ADJACENCY)
            self._plans[direction, weighed] = Plan(early, late, mirrored, _foreign(partition, arcs.tails))
        return self._plans[direction, weighed]

    def _along(self, direction: str, directed: bool) -> tuple[EdgeList, Mask]:
        """Returns the arcs from sender to receiver, and the own vertices that each peer has as senders."""
        edges = self._edges
        turned = EdgeList(edges.heads, edges.tails, edges.columns)
        if direction == "out":
            return edges, self._as_tail
        if direction == "in":
            return turned, self._as_head
        if not directed:  # where a loop is one arc
            turned = turned.take(np.flatnonzero(edges.tails != edges.heads))
        return join([edges, turned]), self._as_tail | self._as_head

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built."""
        edges = self._edges
        columns = [column.to_numpy() for column in edges.columns.values()]
        planned = [array for plan in self._plans.values() for array in plan.arrays()]
        return [edges.tails, edges.heads, *columns, self.mirrors, *planned]


def cut_of(partition: Partition) -> Cut:
    """Returns the cut that `build_cut` has left in the partition's cache."""
    cut = partition.plans.find(_KEY, Cut)
    assert cut is not None
    return cut


def build_cut(partition: Partition) -> Job[None]:
    """Puts the partition's cut in its cache, unless it is there."""
    worker, layout = partition.worker, partition.layout
    # An interrupted run may have left only some of the workers with theirs.
    if all((yield from all_gather(worker, partition.plans.find(_KEY, Cut) is not None))):
        return
    edges, _ = partition.own_edges()
    edges.columns = {"weight": edges.columns["weight"]} if partition.topology.finite_weights else {}
    parts = yield from _ask_partitioner(partition, layout.ranks[edges.tails], layout.ranks[edges.heads])
    edges = join((yield from exchange([edges.take(np.flatnonzero(parts == peer)) for peer in range(worker.count)])))
    is_end = np.zeros((2, partition.size), bool)  # of an edge here, as its tail and as its head
    is_end[0, edges.tails] = is_end[1, edges.heads] = True
    by_peer = np.stack((yield from exchange(np.split(is_end, layout.starts[1:-1], axis=1))), axis=1)
    by_peer[:, worker.index] = False
    partition.plans.add(_KEY, Cut(partition, edges, as_tail=by_peer[0], as_head=by_peer[1]))


def _ask_partitioner(partition: Partition, sources: Ranks, targets: Ranks) -> Job[Integers]:
    """Returns the worker for each of these edges. A partitioner that needs all edges at once is asked on worker 0."""
    worker, layout, partitioner = partition.worker, partition.layout, partition.placement.partitioner
    degrees, owners = partition.topology.degrees[layout.slots], layout.owners()[layout.slots].astype(np.int32)
    shares = yield from partitioning.starting_shares(worker, partition.placement, 2 * partition.topology.num_edges)
    if not partitioner.needs_edges:
        return partitioning.place_edges(partitioner, Outline(degrees, shares), owners, sources, targets)
    counts = yield from all_gather(worker, len(sources))
    ends = yield from partitioning.gather_edges(worker, sources, targets)
    parts = partitioning.place_edges(partitioner, Outline(degrees, shares, edges=ends), owners, *ends)
    return (yield from exchange(np.split(parts, np.cumsum(counts)[:-1])))[0]


def _foreign(partition: Partition, *ends: Slots) -> Slots:
    """Returns those of the slots that other workers own, once each."""
    is_end = np.zeros(partition.size, bool)
    for slots in ends:
        is_end[slots] = True
    is_end[partition.own] = False
    return np.flatnonzero(is_end)


def _rows_by_head(arcs: EdgeList, size: int, weighed: bool) -> Adjacency:
    """Sorts arcs into a row for each head. Transposing one row of all the heads is a counting sort by them."""
    offsets = np.full(size + 1, len(arcs.heads), np.int64)
    offsets[0] = 0
    order = Adjacency(offsets, arcs.heads, range(min(1, size))).transposed(with_arcs=True)
    weights = arcs.columns["weight"].to_numpy()[order.arcs] if weighed else None
    return Adjacency(order.offsets, arcs.tails[order.arcs], range(size), weights=weights)
