"""Checks that the parts of an opened graph agree with each other, in one pass over their arcs.

A worker takes for granted that it has a slot for whatever a peer sends about, and that both find an edge at the same
place in their rows. So rows must be in order of rank, an undirected edge must be at both ends, and in-degrees must be
right. For the last two, each arc adds a hash to a balance, which its other end takes away again.
"""

import secrets

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Offsets, Ranks, Slots
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.worker import Job, all_gather

_MULTIPLIER = -0x61C8864680B583EB  # the golden ratio, as an odd and signed word
_DISORDERS, _LOOPS, _BALANCE = range(3)  # the items of a piece's sums


def rows_agree(partition: Partition) -> Job[bool]:
    """Tells whether all workers' rows are in order, agree with each other, and have as many edges as they should."""
    worker, topology, ranks = partition.worker, partition.topology, partition.layout.ranks
    salt = (yield from all_gather(worker, secrets.randbits(63)))[0]  # so that no file can be made to balance
    out, cuts = topology.out, partition.cuts.tolist()
    sums = np.zeros((len(cuts) - 1, 3), np.int64)

    def add_up(piece: int) -> None:
        rows = cuts[piece], cuts[piece + 1]
        if topology.directed:
            _sum_directed(out.offsets, out.neighbors, ranks, topology.in_degrees, rows, salt, sums[piece])
        else:
            _sum_undirected(out.offsets, out.neighbors, ranks, rows, salt, sums[piece])

    worker.map(add_up, range(len(sums)))
    found = yield from all_gather(worker, np.append(sums.sum(axis=0), out.count))
    disorders, loops, balance, arcs = np.sum(found, axis=0).tolist()
    edge_ends = 2 * arcs if topology.directed else arcs + loops
    return not disorders and not balance and edge_ends == 2 * topology.num_edges


@engine_code
def _hash(word: int, salt: int) -> int:
    word = (word ^ salt) * _MULTIPLIER
    return word * (word >> 32)


@Kernel
@engine_code
def _sum_directed(
    offsets: Offsets,
    neighbors: Slots,
    ranks: Ranks,
    in_degrees: Degrees,
    rows: tuple[int, int],
    salt: int,
    sums: Offsets,
) -> None:
    disorders = balance = 0
    for row in range(rows[0], rows[1]):
        balance -= in_degrees[row] * _hash(ranks[row], salt)
        before = 0
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            head = ranks[np.uint64(neighbor)]
            disorders += head < before
            balance += _hash(head, salt)
            before = head
    sums[_DISORDERS], sums[_BALANCE] = disorders, balance


@Kernel
@engine_code
def _sum_undirected(
    offsets: Offsets, neighbors: Slots, ranks: Ranks, rows: tuple[int, int], salt: int, sums: Offsets
) -> None:
    disorders = loops = balance = 0
    for row in range(rows[0], rows[1]):
        tail, before = ranks[row], 0
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            head = ranks[np.uint64(neighbor)]
            disorders += head < before
            loops += head == tail
            balance += _hash(tail << 32 | head, salt) - _hash(head << 32 | tail, salt)
            before = head
    sums[_DISORDERS], sums[_LOOPS], sums[_BALANCE] = disorders, loops, balance
