"""Finds a pattern by exploration, after Sun et al., "Efficient Subgraph Matching on Billion Node Graphs" (2012).

All workers hold the same batch of partial matches. The owner of a bound vertex proposes its neighbours, and the
owner of each neighbour tests it. Batches are bounded and go depth first, in order of id, so memory stays small,
a limit ends the search early, and the matches found do not depend on the layout.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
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
from vertexflow.engine.queries.patterns import Step
from vertexflow.engine.worker import Job, Worker, all_gather, exchange

FIRST_BATCH = 2**12  # candidates; it doubles while the limit is not reached
LARGEST_BATCH = 2**19


@Kernel
@engine_code
def _find_arcs(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    ranks: NDArray[Any],
    tails: NDArray[Any],
    heads: NDArray[Any],
    found: NDArray[Any],
) -> None:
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


class _Explorer:
    """A partial match is a row of slots, one for each step so far."""

    def __init__(self, partition: Partition, steps: Sequence[Step], limit: int) -> None:
        self._topology = topology = partition.topology
        self._steps, self._wanted, self._batch = steps, limit, FIRST_BATCH
        self._conditions = [Conditions(partition, step.where) for step in steps]
        self._pinned = [None if step.ids is None else find_slots(topology, step.ids) for step in steps]
        self.matches = [np.zeros((0, len(steps)), np.int32)]

    def explore(self) -> Job[None]:
        layout, pinned = self._topology.layout, self._pinned[0]
        seeds = layout.slots if pinned is None else layout.slots[distinct(layout.ranks[pinned])]
        while len(seeds) and self._wanted:
            slots, seeds = np.split(seeds, [self._batch])
            keys = layout.ranks[slots[owned(self._topology, slots)]].astype(np.int64)
            yield from self._extend((yield from self._admit(np.zeros((1, 0), np.int32), keys)))
            self._batch = min(2 * self._batch, LARGEST_BATCH)

    def _extend(self, rows: NDArray[Any]) -> Job[None]:
        if rows.shape[1] == len(self._steps):
            self.matches.append(rows[: self._wanted])
            self._wanted -= len(self.matches[-1])
            return
        topology = self._topology
        anchor, along = self._steps[rows.shape[1]].links[0]
        for batch in self._batches(rows, topology.degrees_along(OPPOSITE[along])[rows[:, anchor]]):
            keys = neighbor_keys(topology, OPPOSITE[along], batch[:, anchor])
            shares = topology.layout.split(topology.layout.slots[keys & RANK_MASK])
            keys = np.concatenate((yield from exchange([keys[share] for share in shares])))
            yield from self._extend((yield from self._admit(batch, keys)))

    def _batches(self, rows: NDArray[Any], degrees: NDArray[Any]) -> Iterator[NDArray[Any]]:
        before, start = np.cumsum(degrees, dtype=np.int64) - degrees, 0
        while start < len(rows) and self._wanted:
            stop = int(np.searchsorted(before, before[start] + self._batch))
            yield rows[start:stop]
            start, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)

    def _admit(self, rows: NDArray[Any], keys: NDArray[Any]) -> Job[NDArray[Any]]:
        """The rows with one more vertex. A key is `row << RANK_BITS | rank`, for a candidate that is here."""
        topology, number = self._topology, rows.shape[1]
        layout = topology.layout
        slots = layout.slots[keys & RANK_MASK]
        for other, along in self._steps[number].links[1 if number else 0 :]:  # the first link proposed it
            found = np.zeros(len(keys), np.bool_)
            heads = slots if other == number else rows[keys >> RANK_BITS, other]
            for arcs in arcs_along(topology, along):
                _find_arcs(arcs.offsets, arcs.neighbors, layout.ranks, slots, heads, found)
            keys, slots = keys[found], slots[found]
        kept = self._conditions[number].hold_for(slots) & (rows[keys >> RANK_BITS] != slots[:, None]).all(axis=1)
        if (pinned := self._pinned[number]) is not None:
            kept &= np.isin(slots, pinned)
        keys = np.sort(np.concatenate((yield from all_gather(topology.worker, keys[kept]))))
        return np.column_stack([rows[keys >> RANK_BITS], layout.slots[keys & RANK_MASK]])


def match(worker: Worker, key: int, steps: Sequence[Step], variables: Sequence[str], limit: int) -> Job[Columns]:
    """A column of ids for each variable, from the first worker."""
    partition: Partition = worker.held[key]
    topology, explorer = partition.topology, _Explorer(partition, steps, limit)
    followed = [OPPOSITE[step.links[0].along] for step in steps[1:]]
    tested = [link.along for number, step in enumerate(steps) for link in step.links[1 if number else 0 :]]
    if {*followed, *tested} - {"out"}:
        yield from topology.build_in_arcs()
    yield from explorer.explore()
    if worker.index:
        return {}
    bound = [step.variable for step in steps]
    ranks = topology.layout.ranks[np.concatenate(explorer.matches)].T[[bound.index(name) for name in variables]]
    order = np.lexsort(ranks[::-1])
    return {name: topology.ids.decode(column[order]) for name, column in zip(variables, ranks, strict=True)}
