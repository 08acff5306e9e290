"""Finds the subgraphs that match a pattern.

The method is exploration, after Sun et al., "Efficient Subgraph Matching on Billion Node Graphs" (2012).
All workers hold the same batch of partial matches. The owner of a bound vertex proposes its neighbours, and the
owner of each neighbour tests it. Batches are bounded and go depth first, in order of id, so memory stays small,
a limit ends the search early, and the matches found do not depend on the layout.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Integers, Mask, Offsets, Ranks, Slots
from vertexflow.engine.directory.searching import distinct
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.queries.conditions import Conditions
from vertexflow.engine.queries.lookups import RANK_BITS, RANK_MASK, Owned, arcs_along, find_ranks, neighbor_keys
from vertexflow.engine.queries.patterns import PatternEdge, Step
from vertexflow.engine.worker import Job, Worker, all_gather, exchange

# A batch has about this many candidates. It starts small, so that a low limit is reached soon, and doubles up to the
# largest size, which bounds the memory of each step.
FIRST_BATCH = 2**12
LARGEST_BATCH = 2**19


@Kernel
@engine_code
def _find_arcs(offsets: Offsets, neighbors: Slots, ranks: Ranks, tails: Slots, heads: Ranks, found: Mask) -> None:
    """Sets `found[i]` if there is an arc from `tails[i]` to `heads[i]`. It bisects the row, which is sorted by rank."""
    for i in range(len(tails)):
        first, stop, rank = offsets[tails[i]], offsets[tails[i] + 1], heads[i]
        while stop - first > 1:
            middle = (first + stop) >> 1
            if ranks[neighbors[middle]] <= rank:
                first = middle
            else:
                stop = middle
        if first < stop and ranks[neighbors[first]] == rank:
            found[i] = True


def _edges_to_test(steps: Sequence[Step], number: int) -> list[PatternEdge]:
    """Returns the edges that a step's candidates may lack. After the first step, they came by their first edge."""
    edges = steps[number].edges
    return edges[1:] if number else edges


class _Explorer:
    """Collects up to `limit` matches in `matches`. A partial match is a row of ranks, one for each step so far."""

    def __init__(self, partition: Partition, steps: Sequence[Step], limit: int) -> None:
        self._partition = partition
        self._steps = steps
        self._wanted = limit  # how many more matches to find
        self._batch = FIRST_BATCH
        self._conditions = [Conditions(partition, step.where) for step in steps]
        self._pinned = [None if step.ids is None else find_ranks(partition, step.ids) for step in steps]
        self.matches: list[Ranks] = [np.zeros((0, len(steps)), np.int32)]

    def explore(self) -> Job[None]:
        """Tries each vertex for the first step, in order of id, until there are enough matches."""
        pinned = None if self._pinned[0] is None else distinct(self._pinned[0])
        first, count = 0, self._partition.ids.count if pinned is None else len(pinned)
        while first < count and self._wanted:
            stop = min(count, first + self._batch)
            seeds = np.arange(first, stop) if pinned is None else pinned[first:stop]
            keys = seeds[self._owned(seeds).indices]
            yield from self._extend((yield from self._admit(np.zeros((1, 0), np.int32), keys)))
            first, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)

    def _owned(self, ranks: Ranks) -> Owned:
        """Returns the worker's own among many vertices, without asking its peers."""
        slots = self._partition.directory.slots_of(ranks)
        indices = np.flatnonzero((slots >= 0) & (slots < self._partition.rows))
        return Owned(indices, slots[indices])

    def _extend(self, rows: Ranks) -> Job[None]:
        """Completes these partial matches in every way, depth first."""
        if rows.shape[1] == len(self._steps):
            self.matches.append(rows[: self._wanted])
            self._wanted -= len(self.matches[-1])
            return
        partition = self._partition
        anchor, along = self._steps[rows.shape[1]].edges[0]
        own, degrees = self._owned(rows[:, anchor]), np.zeros(len(rows), np.int32)
        own_degrees = partition.topology.degrees_along(OPPOSITE[along])[own.slots]
        for indices, theirs in (yield from all_gather(partition.worker, (own.indices, own_degrees))):
            degrees[indices] = theirs
        for batch in self._batches(rows, degrees):
            keys = neighbor_keys(partition, OPPOSITE[along], self._owned(batch[:, anchor]))
            shares = partition.layout.split(partition.directory.slots_of(keys & RANK_MASK))
            keys = np.concatenate((yield from exchange([keys[share] for share in shares])))
            yield from self._extend((yield from self._admit(batch, keys)))

    def _batches(self, rows: Ranks, degrees: Degrees) -> Iterator[Ranks]:
        """Yields the partial matches in batches whose `degrees` add up to about the size of a batch."""
        before, start = np.cumsum(degrees, dtype=np.int64) - degrees, 0
        while start < len(rows) and self._wanted:
            stop = int(np.searchsorted(before, before[start] + self._batch))
            yield rows[start:stop]
            start, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)

    def _admit(self, rows: Ranks, keys: Integers) -> Job[Ranks]:
        """Tests the candidates for the next step, and returns the longer partial matches that all workers found.

        A key is `row << RANK_BITS | rank`, for a candidate that this worker owns.
        """
        partition, number = self._partition, rows.shape[1]
        slots = partition.directory.slots_of(keys & RANK_MASK)
        for other, along in _edges_to_test(self._steps, number):
            found = np.zeros(len(keys), np.bool_)
            heads = _ranks_in(keys) if other == number else rows[keys >> RANK_BITS, other]
            for arcs in arcs_along(partition, along):
                _find_arcs(arcs.offsets, arcs.neighbors, partition.layout.ranks, slots, heads, found)
            keys, slots = keys[found], slots[found]
        ranks = _ranks_in(keys)
        kept = self._conditions[number].hold_for(slots) & (rows[keys >> RANK_BITS] != ranks[:, None]).all(axis=1)
        if (pinned := self._pinned[number]) is not None:
            kept &= np.isin(ranks, pinned)
        keys = np.sort(np.concatenate((yield from all_gather(partition.worker, keys[kept]))))
        return np.column_stack([rows[keys >> RANK_BITS], _ranks_in(keys)])


def _ranks_in(keys: Integers) -> Ranks:
    return np.asarray(keys & RANK_MASK, np.int32)


def match(worker: Worker, key: int, steps: Sequence[Step], variables: Sequence[str], limit: int) -> Job[Columns]:
    """Returns up to `limit` matches as a column of ids for each variable. Only the first worker returns any."""
    partition: Partition = worker.held[key]
    explorer = _Explorer(partition, steps, limit)
    followed = [OPPOSITE[step.edges[0].along] for step in steps[1:]]
    tested = [edge.along for number in range(len(steps)) for edge in _edges_to_test(steps, number)]
    if {*followed, *tested} - {"out"}:
        yield from partition.build_in_arcs()
    yield from explorer.explore()
    if worker.index:
        return {}
    bound = [step.variable for step in steps]
    ranks = np.concatenate(explorer.matches).T[[bound.index(name) for name in variables]]
    order = np.lexsort(ranks[::-1])
    return {name: partition.ids.decode(column[order]) for name, column in zip(variables, ranks, strict=True)}
