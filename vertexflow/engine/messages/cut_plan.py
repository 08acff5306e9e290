"""A vertex cut: the partitioner says which worker folds each edge, and it may own neither end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.messages.plan import Block
from vertexflow.engine.partition import partitioning
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import EdgeList, join
from vertexflow.engine.partition.partition import Topology
from vertexflow.engine.worker import Job, all_gather, exchange
from vertexflow.model.partitioner import Outline

KEY = "cut"  # in `Topology.plans`


class CutPlan:
    """For broadcasts along one direction."""

    def __init__(self, block: Block, mirrored: NDArray[Any], mirrors: NDArray[Any]) -> None:
        self.block = block  # from any senders to any receivers
        self.mirrored = mirrored  # by peer and own row
        self.mirrors = mirrors  # the slots of other workers' senders that have arcs here


class Cut:
    """The edges that this worker folds. Their ends' owners keep them too, for the programs that walk them."""

    def __init__(self, topology: Topology, edges: EdgeList, as_tail: NDArray[Any], as_head: NDArray[Any]) -> None:
        self._edges, self._as_tail, self._as_head = edges, as_tail, as_head  # those two by peer and own row
        self.mirrors = _foreign(topology, edges.tails, edges.heads)
        self._plans: dict[tuple[str, bool], CutPlan] = {}

    def plan(self, topology: Topology, direction: str, weighed: bool = False) -> CutPlan:
        direction = direction if topology.directed else "all"
        if (direction, weighed) not in self._plans:
            edges = self._edges
            turned = EdgeList(edges.heads, edges.tails, edges.columns)
            if not topology.directed:  # where a loop is one arc
                turned = turned.take(np.flatnonzero(edges.tails != edges.heads))
            arcs = join([edges] * (direction != "in") + [turned] * (direction != "out"))
            mirrored = self._as_tail & (direction != "in") | self._as_head & (direction != "out")
            block = Block(topology, False, pull=_by_head(arcs, topology.size, weighed))
            self._plans[direction, weighed] = CutPlan(block, mirrored, _foreign(topology, arcs.tails))
        return self._plans[direction, weighed]

    def forms(self) -> list[Any]:
        edges = self._edges
        planned = [form for plan in self._plans.values() for form in (plan.mirrored, *plan.block.forms())]
        return [edges.tails, edges.heads, *(c.to_numpy() for c in edges.columns.values()), self.mirrors, *planned]


def _foreign(topology: Topology, *ends: NDArray[Any]) -> NDArray[Any]:
    """The slots that other workers own, once each."""
    held = np.zeros(topology.size, bool)
    for slots in ends:
        held[slots] = True
    held[topology.rows.start : topology.rows.stop] = False
    return np.flatnonzero(held)


def _by_head(arcs: EdgeList, size: int, weighed: bool) -> Adjacency:
    """The transpose of a row per arc is a counting sort."""
    one_row = np.full(size + 1, len(arcs.heads), np.int64)
    one_row[0] = 0
    order = Adjacency(one_row, arcs.heads, range(min(1, size))).transposed(with_arcs=True)
    weights = arcs.columns["weight"].to_numpy()[order.arcs] if weighed else None
    return Adjacency(order.offsets, arcs.tails[order.arcs], range(size), weights=weights)


def build_cut(topology: Topology) -> Job[None]:
    worker, layout = topology.worker, topology.layout
    # An interrupted run may have left only some of the workers with theirs.
    if all((yield from all_gather(worker, KEY in topology.plans))):
        return
    edges, _ = topology.own_edges()
    edges.columns = {"weight": edges.columns["weight"]} if topology.finite_weights else {}
    places = yield from _ask_partitioner(topology, layout.ranks[edges.tails], layout.ranks[edges.heads])
    edges = join((yield from exchange([edges.take(np.flatnonzero(places == peer)) for peer in range(worker.count)])))
    roles = np.zeros((2, topology.size), bool)
    roles[0, edges.tails] = roles[1, edges.heads] = True
    wanted = np.stack((yield from exchange(np.split(roles, layout.starts[1:-1], axis=1))), axis=1)
    wanted[:, worker.index] = False
    topology.plans[KEY] = Cut(topology, edges, *wanted)


def _ask_partitioner(topology: Topology, sources: NDArray[Any], targets: NDArray[Any]) -> Job[NDArray[Any]]:
    worker, layout, partitioner = topology.worker, topology.layout, topology.placement.partitioner
    degrees, homes = topology.degrees[layout.slots], layout.owners()[layout.slots].astype(np.int32)
    shares = yield from partitioning.starting_shares(worker, topology.placement, 2 * topology.num_edges)
    if not partitioner.needs_edges:
        return partitioning.place_edges(partitioner, Outline(degrees, shares), homes, sources, targets)
    counts = yield from all_gather(worker, len(sources))
    ends = yield from partitioning.gather_edges(worker, sources, targets)
    places = partitioning.place_edges(partitioner, Outline(degrees, shares, edges=ends), homes, *ends)
    return (yield from exchange(np.split(places, np.cumsum(counts)[:-1])))[0]
