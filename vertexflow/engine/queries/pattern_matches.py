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
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.queries.conditions import Conditions
from vertexflow.engine.queries.lookups import (
    RANK_BITS,
    RANK_MASK,
    arcs_along,
    distinct,
    find_slots,
    neighbor_keys,
    owned,
)
from vertexflow.engine.queries.patterns import PatternEdge, Step
from vertexflow.engine.worker import Job, Worker, all_gather, exchange

# A batch has about this many candidates. It starts small, so that a low limit is reached soon, and doubles up to the
# largest size, which bounds the memory of each step.
FIRST_BATCH = 2**12
LARGEST_BATCH = 2**19


@Kernel
@engine_code
def _find_arcs(offsets: Offsets, neighbors: Slots, ranks: Ranks, tails: Slots, heads: Slots, found: Mask) -> None:
    """Sets `found[i]` if there is an arc from `tails[i]` to `heads[i]`. It bisects the row, which is sorted by rank."""
    for i in range(len(tails)):
        first, stop, rank = offsets[tails[i]], offsets[tails[i] + 1], ranks[heads[i]]
        while stop - first > 1:
            middle = (first + stop) >> 1
            if ranks[neighbors[middle]] <= rank:
                first = middle
            else:
                stop = middle
        if first < stop and neighbors[first] == heads[i]:
            found[i] = True


def _edges_to_test(steps: Sequence[Step], number: int) -> list[PatternEdge]:
    """Returns the edges that a step's candidates may lack. After the first step, they came by their first edge."""
    edges = steps[number].edges
    return edges[1:] if number else edges


class _Explorer:
    """Collects up to `limit` matches in `matches`. A partial match is a row of slots, one for each step so far."""

    def __init__(self, partition: Partition, steps: Sequence[Step], limit: int) -> None:
        self._partition = partition
        self._steps = steps
        self._wanted = limit  # how many more matches to find
        self._batch = FIRST_BATCH
        self._conditions = [Conditions(partition, step.where) for step in steps]
        self._pinned = [None if step.ids is None else find_slots(partition, step.ids) for step in steps]
        self.matches: list[Slots] = [np.zeros((0, len(steps)), np.int32)]

    def explore(self) -> Job[None]:
        """Tries each vertex for the first step, in order of id, until there are enough matches."""
        layout, pinned = self._partition.layout, self._pinned[0]
        seeds = layout.slots if pinned is None else layout.slots[distinct(layout.ranks[pinned])]
        while len(seeds) and self._wanted:
            slots, seeds = np.split(seeds, [self._batch])
            keys = layout.ranks[slots[owned(self._partition, slots)]].astype(np.int64)
            yield from self._extend((yield from self._admit(np.zeros((1, 0), np.int32), keys)))
            self._batch = min(2 * self._batch, LARGEST_BATCH)

    def _extend(self, rows: Slots) -> Job[None]:
        """Completes these partial matches in every way, depth first."""
        if rows.shape[1] == len(self._steps):
            self.matches.append(rows[: self._wanted])
            self._wanted -= len(self.matches[-1])
            return
        partition = self._partition
        anchor, along = self._steps[rows.shape[1]].edges[0]
        for batch in self._batches(rows, partition.topology.degrees_along(OPPOSITE[along])[rows[:, anchor]]):
            keys = neighbor_keys(partition, OPPOSITE[along], batch[:, anchor])
            shares = partition.layout.split(partition.layout.slots[keys & RANK_MASK])
            keys = np.concatenate((yield from exchange([keys[share] for share in shares])))
            yield from self._extend((yield from self._admit(batch, keys)))

    def _batches(self, rows: Slots, degrees: Degrees) -> Iterator[Slots]:
        """Yields the partial matches in batches whose `degrees` add up to about the size of a batch."""
        before, start = np.cumsum(degrees, dtype=np.int64) - degrees, 0
        while start < len(rows) and self._wanted:
            stop = int(np.searchsorted(before, before[start] + self._batch))
            yield rows[start:stop]
            start, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)

    def _admit(self, rows: Slots, keys: Integers) -> Job[Slots]:
        """Tests the candidates for the next step, and returns the longer partial matches that all workers found.

        A key is `row << RANK_BITS | rank`, for a candidate that this worker owns.
        """
        partition, number = self._partition, rows.shape[1]
        layout = partition.layout
        slots = layout.slots[keys & RANK_MASK]
        for other, along in _edges_to_test(self._steps, number):
            found = np.zeros(len(keys), np.bool_)
            heads = slots if other == number else rows[keys >> RANK_BITS, other]
            for arcs in arcs_along(partition, along):
                _find_arcs(arcs.offsets, arcs.neighbors, layout.ranks, slots, heads, found)
            keys, slots = keys[found], slots[found]
        kept = self._conditions[number].hold_for(slots) & (rows[keys >> RANK_BITS] != slots[:, None]).all(axis=1)
        if (pinned := self._pinned[number]) is not None:
            kept &= np.isin(slots, pinned)
        keys = np.sort(np.concatenate((yield from all_gather(partition.worker, keys[kept]))))
        return np.column_stack([rows[keys >> RANK_BITS], layout.slots[keys & RANK_MASK]])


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
    ranks = partition.layout.ranks[np.concatenate(explorer.matches)].T[[bound.index(name) for name in variables]]
    order = np.lexsort(ranks[::-1])
    return {name: partition.ids.decode(column[order]) for name, column in zip(variables, ranks, strict=True)}
