"""A plan says which worker carries a broadcast across each edge.

An arc between two workers is folded either early, by the sender's worker before the barrier, or late, by the
receiver's after it. An early fold sends one combined message for each receiver. For a late one, the sender's value goes
once to its mirror on the other worker. Folding each arc at its end of lower degree gives hubs both savings: a hub gets
one message from each worker, and sends one value to each.
"""

import enum
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Flags, Integers, Mask, Offsets, Slots
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.messages.mirrored import Mirrored
from vertexflow.engine.partition.adjacency import NO_ARCS, OPPOSITE, Adjacency, MarkedArcs
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import degree_order_keys

# An arc's mark says where it is folded.
_INSIDE = 1  # both of its ends are this worker's
_HERE = 2
_THERE = 4
_BY_DEGREE = 0  # stands for `_HERE` or `_THERE`, whichever has the end of lower degree


class FoldAt(enum.Enum):
    """An arc between two workers is folded by the owner of this end."""

    SENDER = enum.auto()
    RECEIVER = enum.auto()
    LOWER_DEGREE = enum.auto()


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
        partition.plans.buffers_hubs |= at is FoldAt.LOWER_DEGREE and not is_alone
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

    marks = {FoldAt.SENDER: (_HERE, _THERE), FoldAt.RECEIVER: (_THERE, _HERE)}
    forward_mark, backward_mark = marks.get(at, (_BY_DEGREE, _BY_DEGREE))
    keys = NO_ARCS if at in marks else degree_order_keys(partition.topology.degrees, partition.layout.ranks)
    inward = outward = _mark_arcs(partition, forward, forward_mark, keys, keep_marks=at is not FoldAt.RECEIVER)
    if not (is_symmetric and at is FoldAt.LOWER_DEGREE):
        inward = _mark_arcs(partition, backward, backward_mark, keys, keep_marks=at is not FoldAt.RECEIVER)
    del keys
    mirrors = (partition.rows + np.flatnonzero(inward.folded_here[partition.rows :])).astype(np.int32)
    if at is FoldAt.RECEIVER:
        return Plan(None, ArcSet(partition, with_arcs, pull=backward), outward.folded_there, mirrors)
    early = ArcSet(partition, with_arcs, push=MarkedArcs(forward, outward.marks, _HERE).copied(with_arcs))
    late = ArcSet(partition, with_arcs, pull=MarkedArcs(backward, inward.marks, _INSIDE | _HERE))
    return Plan(early, late, outward.folded_there, mirrors)


class _Marking(NamedTuple):
    """This says where the arcs of a worker's rows are folded."""

    marks: Flags  # by position, if they are kept
    folded_there: Mirrored  # the rows of which each peer folds an arc
    folded_here: Mask  # by slot, for the mirrors: whether the vertex has an arc that is folded here


def _mark_arcs(partition: Partition, arcs: Adjacency, mark: int, keys: Integers, keep_marks: bool) -> _Marking:
    """Gives every arc that leaves the worker this mark. Only `_BY_DEGREE` reads the `keys`."""
    worker, owners = partition.worker, partition.layout.owners()
    marks, folded_here = np.empty(arcs.count if keep_marks else 0, np.uint8), np.zeros(partition.size, bool)
    rows_by_peer: dict[int, list[Slots]] = {peer: [NO_SLOTS] for peer in partition.layout.runs}

    def mark_piece(piece: tuple[int, int]) -> tuple[Integers, Slots]:
        room = int(arcs.offsets[piece[1]] - arcs.offsets[piece[0]]) + 1
        pairs = _Pairs(np.empty(room, np.uint16), np.empty(room, np.int32), np.full(worker.count, -1, np.int32))
        count = _mark_rows(
            arcs.offsets, arcs.neighbors, piece, worker.index, keys, mark, owners, marks, folded_here, pairs
        )
        order = np.argsort(pairs.peers[:count], kind="stable")
        return np.searchsorted(pairs.peers[order], np.arange(worker.count + 1)), pairs.rows[order]

    for cuts in partition.memory.cuts_by_block(arcs, worker.threads):
        for starts, rows in worker.map(mark_piece, list(itertools.pairwise(cuts.tolist()))):
            for peer in np.flatnonzero(np.diff(starts)).tolist():
                rows_by_peer[peer].append(rows[starts[peer] : starts[peer + 1]])
    folded_there = Mirrored(partition.rows, {peer: np.concatenate(rows) for peer, rows in rows_by_peer.items()})
    return _Marking(marks, folded_there, folded_here)


class _Pairs(NamedTuple):
    """This lists each row of a piece once with each peer that folds any of its arcs."""

    peers: NDArray[np.uint16]
    rows: Slots
    last_rows: Slots  # by peer: the last that was listed with it


@Kernel
@engine_code
def _mark_rows(
    offsets: Offsets,
    neighbors: Slots,
    rows: tuple[int, int],
    own: int,
    keys: Integers,
    mark: int,
    owners: NDArray[np.uint16],
    marks: Flags,
    folded_here: Mask,
    pairs: _Pairs,
) -> int:
    """Returns how many pairs it has listed. It chooses by arithmetic, as branches would be mispredicted half the time.

    So it makes every write for every arc. One that does not apply goes to the worker's own item, or is not counted.
    """
    count = 0
    for row in range(rows[0], rows[1]):
        key = 0 if mark else keys[row]
        pairs.last_rows[own] = row
        for position in range(offsets[row], offsets[row + 1]):
            other = np.uint32(neighbors[np.uint64(position)])
            owner, here = owners[other], mark == _HERE if mark else key < keys[other]
            if len(marks):  # a shift by 0 gives `_INSIDE`, by 1 `_HERE`, and by 2 `_THERE`
                marks[np.uint64(position)] = _INSIDE << (owner != own) * (2 - here)
            folder = np.uint64(owner + here * (own - owner))
            pairs.peers[np.uint64(count)], pairs.rows[np.uint64(count)] = folder, row
            count += pairs.last_rows[folder] != row
            pairs.last_rows[folder] = row
            folded_here[np.uint64(row + here * (other - row))] = True
    return count
