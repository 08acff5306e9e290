"""Gives each vertex a number, which is the same on all workers. A worker owns one range of the numbers."""

from dataclasses import dataclass

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Offsets, Ranks, VertexNumbers
from vertexflow.engine.directory.sharded import Shard, Sharded, parts_for_holders, share
from vertexflow.engine.directory.sorted_ids import Keep, in_memory
from vertexflow.engine.worker import Job, Worker, all_gather

_HUB_FACTOR = 8  # a hub has more than this many times the mean degree
_SKEWED_SHARE = 1 / 4  # of all arcs. A graph whose hubs have more is skewed.
_TOP_DEGREE = 0xFFFF  # greater ones count as this, so that they can be sorted by counting


@dataclass(frozen=True)
class Numbering:
    """Both arrays have the same shards. A worker's shard of `ranks` has its own vertices."""

    ranks: Sharded[Ranks]  # by number
    numbers: Sharded[VertexNumbers]  # by rank

    @property
    def starts(self) -> Offsets:
        """The first number of each worker, and then the count of all vertices."""
        return self.ranks.starts


def number_vertices(worker: Worker, own: Ranks, keep: Keep = in_memory) -> Job[Numbering]:
    """Numbers the vertices worker by worker, given the ranks of each one's own in their order.

    A rank that no worker gives has the number -1.
    """
    ranks = yield from share(worker, Shard(keep(own)))
    first = ranks.first
    numbers: VertexNumbers = np.full(len(own), -1, np.int32)
    parts = yield from parts_for_holders(ranks.starts, own, np.arange(first, first + len(own), dtype=np.int32))
    while parts:
        _put(*parts.pop(), first, numbers)
    return Numbering(ranks, (yield from share(worker, Shard(keep(numbers)))))


def hubs_first(worker: Worker, ranks: Ranks, degrees: Degrees, mean_degree: float) -> Job[Ranks]:
    """Puts the worker's own vertices, whose ranks ascend, in the order in which they are to be numbered.

    Hubs are read most, so they share the cache best side by side. In a skewed graph all vertices go by degree, which
    also makes loops over edges predictable. In any other, the rest stay in order of id, which keeps their locality.
    """
    is_hub = degrees > _HUB_FACTOR * mean_degree
    sums = yield from all_gather(worker, (int(degrees[is_hub].sum(dtype=np.int64)), int(degrees.sum(dtype=np.int64))))
    of_hubs, of_all = map(sum, zip(*sums, strict=True))
    if not of_hubs:
        return ranks
    counted = degrees if of_hubs > _SKEWED_SHARE * of_all else np.where(is_hub, degrees, 0)
    ordered = np.empty_like(ranks)
    _sort_by_degree(ranks, counted, np.zeros(_TOP_DEGREE + 1, np.int64), ordered)
    return ordered


@Kernel
@engine_code
def _sort_by_degree(ranks: Ranks, degrees: Degrees, cursors: Offsets, ordered: Ranks) -> None:
    """Does a stable counting sort, with the greatest degree first. `cursors` has a zero for each degree."""
    for degree in degrees:
        cursors[min(degree, _TOP_DEGREE)] += 1
    start = 0
    for degree in range(_TOP_DEGREE, -1, -1):
        cursors[degree], start = start, start + cursors[degree]
    for index in range(len(ranks)):
        degree = min(degrees[index], _TOP_DEGREE)
        ordered[cursors[degree]] = ranks[index]
        cursors[degree] += 1


@Kernel
@engine_code
def _put(ranks: Ranks, numbers: VertexNumbers, first: int, by_rank: VertexNumbers) -> None:
    for index in range(len(ranks)):
        by_rank[ranks[index] - first] = numbers[index]
