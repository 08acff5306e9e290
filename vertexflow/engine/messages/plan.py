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
from vertexflow.engine.directory.layout import degree_order_keys
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.partition.adjacency import OPPOSITE, Adjacency, MarkedArcs
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition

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
    mirrored: Mask  # by peer and own row: whether that peer needs the vertex's value
    mirrors: Slots  # the other workers' vertices whose values it needs

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built."""
        return [self.mirrored, self.mirrors, *self.late.arrays(), *(self.early.arrays() if self.early else ())]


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
        return Plan(None, late, np.zeros((1, 0), bool), NO_SLOTS)

    marks = {FoldAt.SENDER: (_HERE, _THERE), FoldAt.RECEIVER: (_THERE, _HERE)}
    forward_mark, backward_mark = marks.get(at, (_BY_DEGREE, _BY_DEGREE))
    outward = _mark_arcs(partition, forward, forward_mark, keep_marks=at is not FoldAt.RECEIVER)
    if is_symmetric and at is FoldAt.LOWER_DEGREE:
        inward = outward
    else:
        inward = _mark_arcs(partition, backward, backward_mark, keep_marks=at is not FoldAt.RECEIVER)
    mirrors = np.flatnonzero(inward.folded_here)
    if at is FoldAt.RECEIVER:
        return Plan(None, ArcSet(partition, with_arcs, pull=backward), outward.folded_there, mirrors)
    early = ArcSet(partition, with_arcs, push=MarkedArcs(forward, outward.marks, _HERE).copied(with_arcs))
    late = ArcSet(partition, with_arcs, pull=MarkedArcs(backward, inward.marks, _INSIDE | _HERE))
    return Plan(early, late, outward.folded_there, mirrors)


class _Marking(NamedTuple):
    """This says where the arcs of a worker's rows are folded."""

    marks: Flags  # by position, if they are kept
    folded_there: Mask  # by peer and own row: whether that peer folds an arc of the row
    folded_here: Mask  # by slot: whether another worker's vertex has an arc that is folded here


def _mark_arcs(partition: Partition, arcs: Adjacency, mark: int, keep_marks: bool) -> _Marking:
    """Gives every arc that leaves the worker this mark."""
    worker, rows = partition.worker, partition.rows
    degrees, owners = partition.topology.degrees, partition.layout.owners()
    keys = degree_order_keys(degrees if mark == _BY_DEGREE else degrees[:0])  # which only that mark reads
    marking = _Marking(
        marks=np.empty(arcs.count if keep_marks else 0, np.uint8),
        folded_there=np.zeros((worker.count, len(rows)), bool),
        folded_here=np.zeros(partition.size, bool),
    )

    def mark_piece(piece: tuple[int, int]) -> None:
        _mark_rows(arcs.offsets, arcs.neighbors, piece, rows.start, worker.index, keys, mark, owners, marking)

    for cuts in partition.memory.cuts_by_block(arcs, worker.threads):
        worker.map(mark_piece, list(itertools.pairwise(cuts.tolist())))
    marking.folded_there[worker.index] = False
    marking.folded_here[partition.own] = False
    return marking


@Kernel
@engine_code
def _mark_rows(
    offsets: Offsets,
    neighbors: Slots,
    rows: tuple[int, int],
    first_own: int,
    own: int,
    keys: Integers,
    mark: int,
    owners: NDArray[np.uint16],
    marking: _Marking,
) -> None:
    """Chooses by arithmetic, as branches would be mispredicted half the time.

    So both masks are written for every arc. The write that does not apply goes to the worker's own part of its mask,
    which the caller clears.
    """
    for row in range(rows[0], rows[1]):
        key, folded_there = 0 if mark else keys[row], marking.folded_there[:, row - first_own]
        for position in range(offsets[row], offsets[row + 1]):
            other = np.uint32(neighbors[np.uint64(position)])
            owner, here = owners[other], mark == _HERE if mark else key < keys[other]
            if len(marking.marks):  # a shift by 0 gives `_INSIDE`, by 1 `_HERE`, and by 2 `_THERE`
                marking.marks[np.uint64(position)] = _INSIDE << (owner != own) * (2 - here)
            folded_there[np.uint64(owner + here * (own - owner))] = True
            marking.folded_here[np.uint64(row + here * (other - row))] = True
