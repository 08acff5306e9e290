"""Sends each edge to the worker that the partitioner has chosen for it, and makes plans of the edges that came."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vertexflow.engine.arrays import Array, Integers, Ranks, Slots
from vertexflow.engine.directory.directory import Directory
from vertexflow.engine.directory.layout import Layout, lay_out_slots
from vertexflow.engine.directory.searching import distinct
from vertexflow.engine.directory.sharded import holders_of, split
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.messages.mirrored import Mirrored
from vertexflow.engine.messages.plan import Plan
from vertexflow.engine.partition import partitioning
from vertexflow.engine.partition.adjacency import NO_ADJACENCY, Adjacency
from vertexflow.engine.partition.edges import EdgeList, join
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.plan_cache import PlanCache
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.worker import Job, all_gather, exchange
from vertexflow.model.partitioner import Outline

_KEY = "cut"  # in the partition's cache


class Cut:
    """These are the edges that this worker folds.

    `as_tail` and `as_head` say which own vertices each peer has at that end of an edge.
    """

    def __init__(self, edges: EdgeList, as_tail: Mirrored, as_head: Mirrored) -> None:
        self._edges, self._as_tail, self._as_head = edges, as_tail, as_head
        self._plans: dict[tuple[str, bool], Plan] = {}

    def plan(self, partition: Partition, direction: str, weighed: bool = False) -> Plan:
        """Returns the plan for broadcasts along a direction. All its arcs are early ones, between any two slots."""
        direction = direction if partition.topology.directed else "all"
        if (direction, weighed) not in self._plans:
            arcs, mirrored = self._along(direction, partition)
            early = ArcSet(partition, pull=_rows_by_head(arcs, partition.size, weighed))
            late = ArcSet(partition, push=NO_ADJACENCY, pull=NO_ADJACENCY)
            self._plans[direction, weighed] = Plan(early, late, mirrored, _foreign(partition.layout, arcs.tails))
        return self._plans[direction, weighed]

    def _along(self, direction: str, partition: Partition) -> tuple[EdgeList, Mirrored]:
        """Returns the arcs from sender to receiver, and the own vertices that each peer has as senders."""
        edges = self._edges
        turned = EdgeList(edges.heads, edges.tails, edges.columns)
        if direction == "out":
            return edges, self._as_tail
        if direction == "in":
            return turned, self._as_head
        if not partition.topology.directed:  # where a loop is one arc
            turned = turned.take(np.flatnonzero(edges.tails != edges.heads))
        return join([edges, turned]), Mirrored.union(partition.rows, [self._as_tail, self._as_head])

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built."""
        edges = self._edges
        columns = [column.to_numpy() for column in edges.columns.values()]
        planned = [array for plan in self._plans.values() for array in plan.arrays()]
        return [edges.tails, edges.heads, *columns, *planned]


class _Widened(NamedTuple):
    """This is a partition with slots for the ends of its cut's edges too, which may be any vertices.

    It has its own cache of plans, and the cut is in that.
    """

    partition: Partition

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built."""
        partition = self.partition
        return [*partition.directory.arrays(), *partition.topology.arrays(), *partition.plans.arrays()]


def cut_of(partition: Partition) -> Cut:
    """Returns the cut of a partition that `with_cut` has returned."""
    cut = partition.plans.find(_KEY, Cut)
    assert cut is not None
    return cut


def with_cut(partition: Partition) -> Job[Partition]:
    """Returns the same partition in the slots of its cut, which it builds first unless that is in the cache."""
    widened = partition.plans.find(_KEY, _Widened)
    # An interrupted run may have left only some of the workers with theirs.
    if not all((yield from all_gather(partition.worker, widened is not None))) or widened is None:
        widened = partition.plans.add(_KEY, _Widened((yield from _widened_by_cut(partition))))
        partition.plans.cut_mirrors = len(widened.partition.layout.mirrors)
    return replace(widened.partition, columns=partition.columns)


def _widened_by_cut(partition: Partition) -> Job[Partition]:
    worker, narrow, numbering = partition.worker, partition.layout, partition.numbering
    edges, _ = partition.own_edges()
    edges.columns = {"weight": edges.columns["weight"]} if partition.topology.finite_weights else {}
    parts = yield from _ask_partitioner(partition, narrow.ranks[edges.tails], narrow.ranks[edges.heads])
    edges.recode(narrow.numbers)
    edges = join((yield from exchange([edges.take(rows) for rows in split(np.arange(worker.count + 1), parts)])))
    ends = distinct(np.concatenate([edges.tails, edges.heads, narrow.mirrors]))
    layout = yield from lay_out_slots(numbering, ends[holders_of(numbering.starts, ends) != worker.index])
    edges.recode(layout.slots)
    directory = Directory(partition.ids, numbering, layout, partition.memory.keep)
    topology = yield from _in_slots_of(layout, partition)
    as_tail, as_head = (yield from _mirrored(layout, edges.tails)), (yield from _mirrored(layout, edges.heads))
    plans = PlanCache()
    plans.add(_KEY, Cut(edges, as_tail, as_head))
    return replace(partition, directory=directory, topology=topology, plans=plans, columns={})


def _in_slots_of(layout: Layout, partition: Partition) -> Job[Topology]:
    """Returns a partition's out-arcs and degrees for a layout that has more mirrors."""
    old, own = partition.topology, partition.own
    neighbors = partition.memory.keep(layout.slots(partition.layout.numbers(old.out.neighbors)))
    topology = replace(
        old,
        out=Adjacency(old.out.offsets, neighbors, old.out.rows),
        out_degrees=old.out_degrees[own],
        in_degrees=old.in_degrees[own],
        into=None,
        in_columns={},
        both=None,
    )
    yield from topology.add_mirrors(layout)
    return topology


def _mirrored(layout: Layout, ends: Slots) -> Job[Mirrored]:
    """Tells each peer which of its vertices are among these ends, and returns what the peers have told this worker."""
    foreign = _foreign(layout, ends)
    received = yield from exchange([layout.numbers(foreign[rows]) for rows in layout.split(foreign)])
    return Mirrored(layout.own, {peer: numbers - layout.first for peer, numbers in enumerate(received)})


def _ask_partitioner(partition: Partition, sources: Ranks, targets: Ranks) -> Job[Integers]:
    """Returns the worker for each of these edges. A partitioner that needs all edges at once is asked on worker 0.

    It is shown the degree and the owner of every vertex of the graph.
    """
    worker, partitioner = partition.worker, partition.placement.partitioner
    numbers = partition.numbering.numbers.whole()
    degrees = np.concatenate((yield from all_gather(worker, partition.topology.degrees[partition.own])))[numbers]
    owners = holders_of(partition.numbering.starts, numbers).astype(np.int32)
    shares = yield from partitioning.starting_shares(worker, partition.placement, 2 * partition.topology.num_edges)
    if not partitioner.needs_edges:
        return partitioning.place_edges(partitioner, Outline(degrees, shares), owners, sources, targets)
    counts = yield from all_gather(worker, len(sources))
    ends = yield from partitioning.gather_edges(worker, sources, targets)
    parts = partitioning.place_edges(partitioner, Outline(degrees, shares, edges=ends), owners, *ends)
    return (yield from exchange(np.split(parts, np.cumsum(counts)[:-1])))[0]


def _foreign(layout: Layout, *ends: Slots) -> Slots:
    """Returns those of the slots that are mirrors, once each and in order."""
    is_end = np.zeros(layout.size, bool)
    for slots in (NO_SLOTS, *ends):
        is_end[slots] = True
    return (layout.own + np.flatnonzero(is_end[layout.own :])).astype(np.int32)


def _rows_by_head(arcs: EdgeList, size: int, weighed: bool) -> Adjacency:
    """Sorts arcs into a row for each head. Transposing one row of all the heads is a counting sort by them."""
    order = Adjacency(np.array([0, len(arcs.heads)]), arcs.heads, range(1)).transposed(size, with_arcs=True)
    weights = arcs.columns["weight"].to_numpy()[order.arcs] if weighed else None
    return Adjacency(order.offsets, arcs.tails[order.arcs], range(size), weights=weights)
