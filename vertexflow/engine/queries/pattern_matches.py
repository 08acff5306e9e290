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

from vertexflow.engine.arrays import Degrees, Indices, Integers, Mask, Ranks
from vertexflow.engine.directory.searching import distinct, factorized
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.partition.edges import Columns, concatenate, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.queries.arcs import no_values
from vertexflow.engine.queries.candidates import Matches, StepTests, ranks_in
from vertexflow.engine.queries.lookups import RANK_BITS, RANK_MASK, Owned, neighbor_keys, own_among, send_to_owners
from vertexflow.engine.queries.patterns import Pattern, PatternEdge, Reference, Step
from vertexflow.engine.queries.reach import Reach
from vertexflow.engine.worker import Job, Worker, all_gather

# A batch has about this many candidates. It starts small, so that a low limit is reached soon, and doubles up to the
# largest size, which bounds the memory of each step.
FIRST_BATCH = 2**12
LARGEST_BATCH = 2**19
HUB_DEGREE = 2**12  # above which testing a vertex's neighbours once is worth its own rounds


class _Explorer:
    """Collects up to `limit` matches in `found`."""

    def __init__(self, partition: Partition, steps: Sequence[Step], limit: int) -> None:
        self._partition = partition
        self._wanted = limit  # how many more matches to find
        self._batch = FIRST_BATCH
        self._tests = [StepTests(partition, steps, number) for number in range(len(steps))]
        self._paths = [[edge for edge in step.edges if edge.lengths] for step in steps]
        self._of_hubs: list[dict[str, dict[int, Ranks]]] = [{} for _ in steps]  # by step, direction and hub
        self.found: list[Matches] = []

    def explore(self) -> Job[None]:
        """Tries each vertex for the first step, in order of id, until there are enough matches."""
        followed = [
            edge for tests, paths in zip(self._tests, self._paths, strict=True) for edge in tests.followed + paths
        ]
        if {OPPOSITE[edge.along] for edge in followed}.union(*(tests.directions for tests in self._tests)) - {"out"}:
            yield from self._partition.build_in_arcs()
        pinned = None if self._tests[0].pinned is None else distinct(self._tests[0].pinned)
        first, count = 0, self._partition.ids.count if pinned is None else len(pinned)
        while first < count and self._wanted:
            stop = min(count, first + self._batch)
            seeds = np.arange(first, stop) if pinned is None else pinned[first:stop].astype(np.int64)
            keys = seeds[own_among(self._partition, seeds).indices]
            yield from self._extend((yield from self._admit(Matches(np.zeros((1, 0), np.int32), {}), keys)))
            first, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)
        for tests in self._tests:
            yield from tests.check_clauses()

    def _extend(self, matches: Matches) -> Job[None]:
        """Completes these partial matches in every way, depth first."""
        number = matches.ranks.shape[1]
        if number == len(self._tests):
            self.found.append(matches.at(slice(self._wanted)))
            self._wanted -= len(self.found[-1].ranks)
        elif edges := self._tests[number].followed:
            degrees = yield from self._degrees(matches.ranks, edges)
            while len(matches.ranks) and self._wanted:
                done = yield from self._extend_some(matches, edges, self._narrowed(matches.ranks, edges, degrees))
                matches, degrees = matches.at(slice(done, None)), degrees[:, done:]
        else:
            yield from self._extend_by_paths(matches)

    def _extend_by_paths(self, matches: Matches) -> Job[None]:
        """Completes partial matches whose next vertex is joined to them only by paths."""
        number = matches.ranks.shape[1]
        edge = next(edge for edge in self._paths[number] if edge.other < number and not edge.is_absent)
        while len(matches.ranks) and self._wanted:
            done, keys = yield from self._reach(edge, number).from_anchors(matches.ranks[: self._batch, edge.other])
            yield from self._extend((yield from self._admit(matches.at(slice(done)), keys, came_by=edge)))
            matches = matches.at(slice(done, None))

    def _extend_some(self, matches: Matches, edges: Sequence[PatternEdge], degrees: Degrees) -> Job[int]:
        """Completes partial matches in turn, until a hub has been narrowed. Returns how many it has completed."""
        rows, chosen, least = matches.ranks, degrees.argmin(axis=0), degrees.min(axis=0)
        for batch in self._batches(least):
            has_narrowed = False
            for index in batch.start + np.flatnonzero(least[batch] > HUB_DEGREE):
                anchor, along = edges[chosen[index]][:2]
                has_narrowed |= yield from self._narrow(rows.shape[1], int(rows[index, anchor]), along, least[index])
            keys = yield from self._candidates(rows[batch], edges, chosen[batch])
            yield from self._extend((yield from self._admit(matches.at(batch), keys)))
            if has_narrowed:
                return int(batch.stop)
        return len(rows)

    def _degrees(self, rows: Ranks, edges: Sequence[PatternEdge]) -> Job[Degrees]:
        """Returns, for each of the edges and each partial match, at most how many candidates would come by it."""
        partition, degrees, own = self._partition, np.zeros((len(edges), len(rows)), np.int32), []
        for edge in edges:
            indices, slots = own_among(partition, rows[:, edge.other])
            own.append((indices, partition.topology.degrees_along(OPPOSITE[edge.along])[slots]))
        for theirs in (yield from all_gather(partition.worker, own)):
            for number, (indices, counts) in enumerate(theirs):
                degrees[number, indices] = counts
        return degrees

    def _narrow(self, number: int, hub: int, along: str, degree: int) -> Job[bool]:
        """Narrows a hub: finds those of its neighbours that suit a step, unless that has been done.

        Returns whether this call has ruled out most of them.
        """
        partition, known = self._partition, self._of_hubs[number].setdefault(along, {})
        if hub in known:
            return False
        proposed = neighbor_keys(partition, OPPOSITE[along], own_among(partition, np.array([hub])))
        keys = yield from send_to_owners(partition, proposed)
        kept = self._tests[number].suit(keys, partition.directory.slots_of(keys & RANK_MASK))
        known[hub] = ranks_in(np.concatenate((yield from all_gather(partition.worker, keys[kept]))))
        return bool(2 * len(known[hub]) < degree)

    def _narrowed(self, rows: Ranks, edges: Sequence[PatternEdge], degrees: Degrees) -> Degrees:
        """Lowers the degrees of the hubs that have been narrowed, in place, and returns all."""
        for number, edge in enumerate(edges):
            if known := self._of_hubs[rows.shape[1]].get(edge.along):
                hubs, sizes = np.array(sorted((hub, len(ranks)) for hub, ranks in known.items())).T
                indices = np.flatnonzero(np.isin(rows[:, edge.other], hubs))
                degrees[number, indices] = sizes[np.searchsorted(hubs, rows[indices, edge.other])]
        return degrees

    def _candidates(self, rows: Ranks, edges: Sequence[PatternEdge], chosen: Indices) -> Job[Integers]:
        """Returns the keys of the candidates that this worker owns. Those of each row come by its `chosen` edge."""
        partition, proposed, remembered = self._partition, [], []
        for number, (anchor, along, *_) in enumerate(edges):
            known, indices = self._of_hubs[rows.shape[1]].get(along, {}), np.flatnonzero(chosen == number)
            is_known = np.isin(rows[indices, anchor], list(known))
            for hub in distinct(rows[indices[is_known], anchor]).tolist():
                ranks, at_hub = known[hub], indices[rows[indices, anchor] == hub]
                remembered.append((at_hub[:, None] << RANK_BITS | ranks[own_among(partition, ranks).indices]).ravel())
            indices = indices[~is_known]
            own = own_among(partition, rows[indices, anchor])
            proposed.append(neighbor_keys(partition, OPPOSITE[along], Owned(indices[own.indices], own.slots)))
        return np.concatenate([(yield from send_to_owners(partition, np.concatenate(proposed))), *remembered])

    def _batches(self, degrees: Degrees) -> Iterator[slice]:
        """Yields ranges of the partial matches whose `degrees` add up to about the size of a batch."""
        before, start = np.cumsum(degrees, dtype=np.int64) - degrees, 0
        while start < len(degrees) and self._wanted:
            stop = int(np.searchsorted(before, before[start] + self._batch))
            yield slice(start, stop)
            start, self._batch = stop, min(2 * self._batch, LARGEST_BATCH)

    def _admit(self, matches: Matches, keys: Integers, came_by: PatternEdge | None = None) -> Job[Matches]:
        """Tests the worker's candidates for the next step, and returns the longer matches that all workers found."""
        number = matches.ranks.shape[1]
        parts = yield from all_gather(self._partition.worker, self._tests[number].admit(matches, keys))
        keys, values = np.concatenate([own for own, _ in parts]), concatenate([own for _, own in parts])
        order = np.argsort(keys, kind="stable") if values else None
        keys = np.sort(keys) if order is None else keys[order]
        earlier = matches.at(keys >> RANK_BITS)
        values = earlier.values if order is None else earlier.values | take(values, order)
        longer = Matches(np.column_stack([earlier.ranks, ranks_in(keys)]), values)
        for edge in self._paths[number]:
            if edge is not came_by:
                longer = longer.at(np.flatnonzero((yield from self._have_path(longer.ranks, edge)) != edge.is_absent))
        return longer

    def _reach(self, edge: PatternEdge, number: int) -> Reach:
        assert edge.lengths
        return Reach(self._partition, OPPOSITE[edge.along], edge.type, edge.lengths, cycles=edge.other == number)

    def _have_path(self, rows: Ranks, edge: PatternEdge) -> Job[Mask]:
        """Tells which partial matches have such a path between their last vertex and the edge's other."""
        anchors, indices = factorized(rows[:, edge.other])
        reach, first, found = self._reach(edge, rows.shape[1] - 1), 0, [np.zeros(0, np.int64)]
        while first < len(anchors):
            done, keys = yield from reach.from_anchors(anchors[first:])
            due = np.flatnonzero((indices >= first) & (indices < first + done))
            found.append(due[np.isin((indices[due] - first).astype(np.int64) << RANK_BITS | rows[due, -1], keys)])
            first += done
        have = np.zeros(len(rows), np.bool_)
        have[np.concatenate((yield from all_gather(self._partition.worker, np.concatenate(found))))] = True
        return have


def match(worker: Worker, key: int, pattern: Pattern, steps: Sequence[Step], limit: int) -> Job[Columns]:
    """Returns up to `limit` matches: each variable's ids, and each named edge's columns. Only worker 0 returns any."""
    partition: Partition = worker.held[key]
    explorer = _Explorer(partition, steps, limit)
    yield from explorer.explore()
    if worker.index:
        return {}
    bound, found = [step.variable for step in steps], explorer.found
    ranks = np.concatenate([np.zeros((0, len(steps)), np.int32), *(matches.ranks for matches in found)]).T
    by_variable = {name: ranks[bound.index(name)] for name in pattern.types}
    order = np.lexsort(list(by_variable.values())[::-1])
    columns = {name: partition.ids.decode(by_variable[name][order]) for name in pattern.shown}
    for edge in pattern.edge_names:
        for name, nothing in no_values(partition).items():
            label = str(Reference(edge, name))
            columns |= take(concatenate([{label: nothing}, *(matches.values for matches in found)]), order)
    return columns
