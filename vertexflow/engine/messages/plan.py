"""A plan says which worker carries a broadcast across each edge.

An arc between two workers is folded either early, by the sender's worker before the barrier, or late, by the
receiver's after it. An early fold sends one combined message for each receiver. For a late one, the sender's value goes
once to its mirror on the other worker. Folding each arc at its end of lower degree gives hubs both savings: a hub gets
one message from each worker, and sends one value to each.

Without hubs that sends more than folding every arc late, which also needs only one fold and no copy of the arcs. Two
workers both know all the arcs between them. So each counts the records of either way, and they come to the same choice.
"""

import enum
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Flags, Indices, Integers, Mask, Offsets, Slots
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.messages.mirrored import Mirrored, within
from vertexflow.engine.partition.adjacency import NO_ARCS, OPPOSITE, Adjacency, MarkedArcs
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import degree_order_keys
from vertexflow.engine.partition.workload import buffering_pays

# A position in an own row stands for the arc that leaves the row's vertex, or the one that enters it, or both.
# Its mark says which of those this worker would fold.
_LEAVING = 1
_ENTERING = 2
_BY_DEGREE = 4  # stands for both where the row's vertex has the lower degree, and else for neither

_ARCS_AHEAD = 16  # whose other ends are fetched early, about as many misses as a core can have under way


class FoldAt(enum.Enum):
    """An arc between two workers is folded by the owner of this end."""

    SENDER = enum.auto()
    RECEIVER = enum.auto()
    LOWER_DEGREE = enum.auto()  # between those workers for which that pays, and else the receiver


class Plan(NamedTuple):
    """This is one worker's plan for the broadcasts along one direction."""

    early: ArcSet | None  # the arcs that it folds before the barrier, for other workers' receivers
    late: ArcSet  # the arcs that it folds after the barrier, for its own
    mirrored: Mirrored  # the own vertices whose values each peer needs
    mirrors: Slots  # the other workers' vertices whose values it needs

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built."""
        return [
            *self.mirrored.arrays(),
            self.mirrors,
            *self.late.arrays(),
            *(self.early.arrays() if self.early else ()),
        ]


def fold_at_for_combiners(partition: Partition) -> FoldAt:
    """Returns where combined broadcasts are best folded. Only the receivers' rows serve without a copy in memory."""
    if partition.memory.on_disk:
        return FoldAt.RECEIVER
    return FoldAt.LOWER_DEGREE if partition.placement.buffer_hubs else FoldAt.SENDER


def plan_for(partition: Partition, direction: str, at: FoldAt, with_arcs: bool = False, weighed: bool = False) -> Plan:
    """Returns a plan from the partition's cache, or makes it. All workers apply one rule, so they need no round.

    `with_arcs` keeps the arc numbers, by which a relay finds its edge, and `weighed` the weights.
    """
    is_alone = partition.worker.count == 1
    key = direction if partition.topology.directed else "out", weighed, None if is_alone else (at, with_arcs)
    plan = partition.plans.find(key, Plan)
    if plan is None:
        plan = partition.plans.add(key, _make_plan(partition, direction, at, with_arcs, weighed))
        partition.plans.buffers_hubs |= at is FoldAt.LOWER_DEGREE and plan.early is not None
    return plan


def arcs_along(partition: Partition, direction: str, weighed: bool) -> Adjacency:
    """Returns all the arcs of the worker's own vertices along a direction. Only "out" and "in" can be `weighed`."""
    arcs, topology = partition.adjacency(direction), partition.topology
    if not weighed:
        return arcs
    columns = topology.in_columns if direction == "in" and topology.directed else topology.out_columns
    return arcs.with_weights(columns["weight"].to_numpy())


def _make_plan(partition: Partition, direction: str, at: FoldAt, with_arcs: bool, weighed: bool) -> Plan:
    forward = arcs_along(partition, direction, weighed)  # a row for each own sender
    is_symmetric = direction == "all" or not partition.topology.directed
    backward = forward if is_symmetric else arcs_along(partition, OPPOSITE[direction], weighed)  # and each own receiver
    if partition.worker.count == 1:
        late = ArcSet(partition, with_arcs, push=forward, pull=backward)
        return Plan(None, late, Mirrored(partition.rows, {}), NO_SLOTS)

    outward = _choose_marking(partition, forward, at, _LEAVING | _ENTERING if is_symmetric else _LEAVING)
    inward = outward if is_symmetric else _choose_marking(partition, backward, at, _ENTERING)
    early = None
    if len(outward.marks):
        early = ArcSet(partition, with_arcs, push=MarkedArcs(forward, outward.marks, _LEAVING).copied(with_arcs))
    late = ArcSet(
        partition, with_arcs, pull=MarkedArcs(backward, inward.marks, _ENTERING) if len(inward.marks) else backward
    )
    return Plan(early, late, outward.folded_there, inward.folded_here)


class _Marking(NamedTuple):
    """This says where the arcs of a worker's rows are folded."""

    marks: Flags  # by position. It is empty if all are folded at their receivers.
    folded_there: Mirrored  # the rows of which each peer would fold a leaving arc
    folded_here: Slots  # the mirrors from which this worker would fold an entering arc


def _choose_marking(partition: Partition, arcs: Adjacency, at: FoldAt, ways: int) -> _Marking:
    """Marks rows whose positions stand for arcs that go these `ways`."""

    def for_all_peers(mark: int) -> Flags:
        return np.full(partition.worker.count, mark, np.uint8)

    if at is not FoldAt.LOWER_DEGREE:
        return _mark_arcs(partition, arcs, for_all_peers(_LEAVING if at is FoldAt.SENDER else _ENTERING))
    by_degree = _mark_arcs(partition, arcs, for_all_peers(_BY_DEGREE))
    at_receivers = _mark_arcs(partition, arcs, for_all_peers(_ENTERING))
    # By degree, a mirrored vertex gets a combined message for the arcs that go the other way.
    buffered = ways.bit_count() * sum(_count_mirrored(partition, by_degree))
    rows, mirrors = _count_mirrored(partition, at_receivers)
    unbuffered = rows * bool(ways & _LEAVING) + mirrors * bool(ways & _ENTERING)
    pays = buffering_pays(buffered, unbuffered)
    if not pays.any():
        return at_receivers
    if pays[unbuffered > 0].all():
        return by_degree
    del by_degree, at_receivers
    return _mark_arcs(partition, arcs, np.where(pays, _BY_DEGREE, _ENTERING).astype(np.uint8))


def _count_mirrored(partition: Partition, marking: _Marking) -> tuple[Integers, Integers]:
    """Returns, by peer, how many own vertices a marking mirrors there, and how many of the peer's it mirrors here."""
    there, here = np.zeros((2, partition.worker.count), np.int64)
    for peer, run in partition.layout.runs.items():
        there[peer] = len(marking.folded_there.by_peer.get(peer, NO_SLOTS))
        here[peer] = len(within(marking.folded_here, run))
    return there, here


def _mark_arcs(partition: Partition, arcs: Adjacency, marks_by_peer: Flags) -> _Marking:
    """Gives the positions that lead to each peer its mark. Those within the worker are folded as they enter."""
    worker, layout = partition.worker, partition.layout
    marks = np.full(0 if (marks_by_peer == _ENTERING).all() else arcs.count, _ENTERING, np.uint8)
    reads_keys = _BY_DEGREE in marks_by_peer
    keys = degree_order_keys(partition.topology.degrees, layout.ranks) if reads_keys else NO_ARCS
    rule = _Rule(layout.owners(), marks_by_peer, keys)
    folded_here = np.zeros(partition.size, bool)
    rows_by_peer: dict[int, list[Slots]] = {peer: [NO_SLOTS] for peer in layout.runs}

    def mark_piece(piece: tuple[int, int]) -> tuple[Integers, Slots]:
        cut = np.flatnonzero(arcs.between(*piece)[0] >= layout.own)
        cut += arcs.offsets[piece[0]]
        pairs = _Pairs(np.empty(len(cut), np.uint16), np.empty(len(cut), np.int32), np.full(worker.count, -1, np.int32))
        count = _mark_cut(arcs.offsets, arcs.neighbors, piece[0], cut, rule, marks, folded_here, pairs)
        order = np.argsort(pairs.peers[:count], kind="stable")
        return np.searchsorted(pairs.peers[order], np.arange(worker.count + 1, dtype=np.uint16)), pairs.rows[order]

    for cuts in partition.memory.cuts_by_block(arcs, worker.threads):
        for starts, rows in worker.map(mark_piece, list(itertools.pairwise(cuts.tolist()))):
            for peer in np.flatnonzero(np.diff(starts)).tolist():
                rows_by_peer[peer].append(rows[starts[peer] : starts[peer + 1]])
    folded_there = Mirrored(layout.own, {peer: np.concatenate(rows) for peer, rows in rows_by_peer.items()})
    mirrors = np.arange(layout.own, layout.size, dtype=np.int32)[folded_here[layout.own :]]
    return _Marking(marks, folded_there, mirrors)


class _Rule(NamedTuple):
    """This tells the mark of a position from its two ends."""

    owners: NDArray[np.uint16]  # by slot
    marks_by_peer: Flags
    keys: Integers  # by slot, if any of those marks is `_BY_DEGREE`


class _Pairs(NamedTuple):
    """This lists each row of a piece once with each peer that folds any of the arcs that leave it."""

    peers: NDArray[np.uint16]
    rows: Slots
    last_rows: Slots  # by peer: the last that was listed with it


@Kernel
@engine_code
def _mark_cut(
    offsets: Offsets,
    neighbors: Slots,
    row: int,
    cut: Indices,
    rule: _Rule,
    marks: Flags,
    folded_here: Mask,
    pairs: _Pairs,
) -> int:
    """Marks some positions that lead to mirrors, from a row on. Returns how many pairs it has listed.

    It chooses by arithmetic, as branches would be mispredicted half the time. So it makes every write for every arc.
    One that does not apply goes to the row's own item, or is not counted.
    """
    owners, marks_by_peer, keys = rule
    peers, rows, last_rows = pairs
    count = 0
    for index in range(len(cut)):
        position, coming = cut[index], neighbors[np.uint64(cut[min(index + _ARCS_AHEAD, len(cut) - 1)])]
        prefetch(owners, coming)
        prefetch(folded_here, coming)
        while offsets[np.uint64(row + 1)] <= position:
            row += 1
        other = np.uint32(neighbors[np.uint64(position)])
        peer = owners[other]
        mark = np.int64(marks_by_peer[peer])
        if mark == _BY_DEGREE:
            prefetch(keys, coming)
            mark = (_LEAVING | _ENTERING) * (keys[np.uint64(row)] < keys[other])
        if len(marks):
            marks[np.uint64(position)] = mark
        is_new = (mark & _LEAVING == 0) & (last_rows[peer] != row)
        peers[np.uint64(count)], rows[np.uint64(count)] = peer, row
        count += is_new
        last_rows[peer] += is_new * (row - last_rows[peer])
        folded_here[np.uint64(row + (mark & _ENTERING != 0) * (other - row))] = True
    return count
