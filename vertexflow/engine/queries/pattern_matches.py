"""Finds the subgraphs that match a pattern.

The method is exploration, after Sun et al., "Efficient Subgraph Matching on Billion Node Graphs" (2012).
All workers hold the same batch of partial matches. The owner of a bound vertex proposes its neighbours, and the
owner of each neighbour tests it. Batches are bounded and go depth first, in order of id, so memory stays small,
a limit ends the search early, and the matches found do not depend on the layout.

A hub is in many partial matches, so its row must not be read for each. Where a step has several edges, each partial
match follows that with the fewest candidates. And the neighbours of a hub that suit a step are found only once.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Indices, Integers, Mask, Offsets, Ranks, Slots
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


def _edges_to_follow(steps: Sequence[Step], number: int) -> list[PatternEdge]:
    """Returns the edges by which a step's candidates may come: those to earlier steps."""
    return [edge for edge in steps[number].edges if edge.other < number]


def _edges_to_test(steps: Sequence[Step], number: int) -> list[PatternEdge]:
    """Returns the edges that a step's candidates may lack. They have one if they can have come by no other."""
    followed = _edges_to_follow(steps, number)
    return steps[number].edges[1:] if len(followed) == 1 else steps[number].edges


def _least_degree(steps: Sequence[Step], number: int) -> int:
    """Returns how many other variables a step's own is joined to. A vertex with fewer edges is in no match."""
    later = sum(any(edge.other == number for edge in step.edges) for step in steps[number + 1 :])
    return later + len({edge.other for edge in _edges_to_follow(steps, number)})


class _Explorer:
    """Collects up to `limit` matches in `matches`. A partial match is a row of ranks, one for each step so far."""

    def __init__(self, partition: Partition, steps: Sequence[Step], limit: int) -> None:
        self._partition = partition
        self._steps = steps
        self._wanted = limit  # how many more matches to find
        self._batch = FIRST_BATCH
        self._conditions = [Conditions(partition, step.where) for step in steps]
        self._pinned = [None if step.ids is None else find_ranks(partition, step.ids) for step in steps]
        self._of_hubs: list[dict[str, dict[int, Ranks]]] = [{} for _ in steps]  # by step, direction and hub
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
        edges = _edges_to_follow(self._steps, rows.shape[1])
        degrees = yield from self._degrees(rows, edges)
        while len(rows) and self._wanted:
            done = yield from self._extend_some(rows, edges, self._narrowed(rows, edges, degrees))
            rows, degrees = rows[done:], degrees[:, done:]

    def _extend_some(self, rows: Ranks, edges: Sequence[PatternEdge], degrees: Degrees) -> Job[int]:
        """Completes partial matches in turn, until it has narrowed the neighbours of a hub. Returns how many."""
        chosen, least = degrees.argmin(axis=0), degrees.min(axis=0)
        for batch in self._batches(least):
            has_narrowed = False
            for index in batch.start + np.flatnonzero(least[batch] > FIRST_BATCH):
                anchor, along = edges[chosen[index]]
                has_narrowed |= yield from self._narrow(rows.shape[1], int(rows[index, anchor]), along, least[index])
            keys = yield from self._candidates(rows[batch], edges, chosen[batch])
            yield from self._extend((yield from self._admit(rows[batch], keys)))
            if has_narrowed:
                return int(batch.stop)
        return len(rows)

    def _degrees(self, rows: Ranks, edges: Sequence[PatternEdge]) -> Job[Degrees]:
        """Returns, for each of the edges and each partial match, at most how many candidates would come by it."""
        partition, degrees, own = self._partition, np.zeros((len(edges), len(rows)), np.int32), []
        for anchor, along in edges:
            indices, slots = self._owned(rows[:, anchor])
            own.append((indices, partition.topology.degrees_along(OPPOSITE[along])[slots]))
        for theirs in (yield from all_gather(partition.worker, own)):
            for number, (indices, counts) in enumerate(theirs):
                degrees[number, indices] = counts
        return degrees

    def _narrow(self, number: int, hub: int, along: str, degree: int) -> Job[bool]:
        """Finds, once, those neighbours of a hub that suit a step. Tells whether it has just found most not to."""
        partition, known = self._partition, self._of_hubs[number].setdefault(along, {})
        if hub in known:
            return False
        keys = yield from self._to_owners(neighbor_keys(partition, OPPOSITE[along], self._owned(np.array([hub]))))
        kept = self._suit(number, keys, partition.directory.slots_of(keys & RANK_MASK))
        known[hub] = _ranks_in(np.concatenate((yield from all_gather(partition.worker, keys[kept]))))
        return bool(2 * len(known[hub]) < degree)

    def _narrowed(self, rows: Ranks, edges: Sequence[PatternEdge], degrees: Degrees) -> Degrees:
        """Lowers the degrees of the hubs that have been narrowed, in place, and returns all."""
        for number, (anchor, along) in enumerate(edges):
            if known := self._of_hubs[rows.shape[1]].get(along):
                hubs, sizes = np.array(sorted((hub, len(ranks)) for hub, ranks in known.items())).T
                indices = np.flatnonzero(np.isin(rows[:, anchor], hubs))
                degrees[number, indices] = sizes[np.searchsorted(hubs, rows[indices, anchor])]
        return degrees

    def _candidates(self, rows: Ranks, edges: Sequence[PatternEdge], chosen: Indices) -> Job[Integers]:
        """Returns the keys of the candidates that this worker owns. Those of each row come by its `chosen` edge."""
        proposed, remembered = [], []
        for number, (anchor, along) in enumerate(edges):
            known, indices = self._of_hubs[rows.shape[1]].get(along, {}), np.flatnonzero(chosen == number)
            is_known = np.isin(rows[indices, anchor], list(known))
            for hub in distinct(rows[indices[is_known], anchor]).tolist():
                ranks, at_hub = known[hub], indices[rows[indices, anchor] == hub]
                remembered.append((at_hub[:, None] << RANK_BITS | ranks[self._owned(ranks).indices]).ravel())
            indices = indices[~is_known]
            own = self._owned(rows[indices, anchor])
            proposed.append(neighbor_keys(self._partition, OPPOSITE[along], Owned(indices[own.indices], own.slots)))
        return np.concatenate([(yield from self._to_owners(np.concatenate(proposed))), *remembered])

    def _to_owners(self, keys: Integers) -> Job[Integers]:
        """Sends each key to the owner of its vertex, and returns those that have come."""
        shares = self._partition.layout.split(self._partition.directory.slots_of(keys & RANK_MASK))
        return np.concatenate((yield from exchange([keys[share] for share in shares])))

    def _batches(self, degrees: Degrees) -> Iterator[slice]:
        """Yields ranges of the partial matches whose `degrees` add up to about the size of a batch."""
        before, start = np.cumsum(degrees, dtype=np.int64) - degrees, 0
        while start < len(degrees) and self._wanted:
            stop = int(np.searchsorted(before, before[start] + self._batch))
            yield slice(start, stop)
            start, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)

    def _suit(self, number: int, keys: Integers, slots: Slots) -> Mask:
        """Tells which candidates meet all that a step asks of its vertex alone."""
        kept = self._conditions[number].hold_for(slots)
        kept = kept & (self._partition.topology.degrees[slots] >= _least_degree(self._steps, number))
        if (pinned := self._pinned[number]) is not None:
            kept &= np.isin(_ranks_in(keys), pinned)
        return kept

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
        kept = self._suit(number, keys, slots) & (rows[keys >> RANK_BITS] != _ranks_in(keys)[:, None]).all(axis=1)
        keys = np.sort(np.concatenate((yield from all_gather(partition.worker, keys[kept]))))
        return np.column_stack([rows[keys >> RANK_BITS], _ranks_in(keys)])


def _ranks_in(keys: Integers) -> Ranks:
    return np.asarray(keys & RANK_MASK, np.int32)


def match(worker: Worker, key: int, steps: Sequence[Step], variables: Sequence[str], limit: int) -> Job[Columns]:
    """Returns up to `limit` matches as a column of ids for each variable. Only the first worker returns any."""
    partition: Partition = worker.held[key]
    explorer = _Explorer(partition, steps, limit)
    followed = [OPPOSITE[edge.along] for number in range(len(steps)) for edge in _edges_to_follow(steps, number)]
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
