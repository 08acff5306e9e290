"""Finds the vertices that simple paths of some lengths lead to, for a pattern's edge such as `-[*2..4]->`.

Only the first part of a path is listed: as many vertices as the least length. A breadth-first search that avoids those
finds the rest, so with a least length of 1 no path is listed at all. A key is `index << RANK_BITS | rank`.
"""

import numpy as np

from vertexflow.engine.arrays import Integers, Ranks
from vertexflow.engine.directory.searching import distinct
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.queries.arcs import have_type
from vertexflow.engine.queries.lookups import RANK_BITS, RANK_MASK, arcs_along, own_among, send_to_owners
from vertexflow.engine.worker import Job, all_gather

MOST_KEYS = 2**20  # that a step may make, or that may be found, before later anchors are left for another call
_MOST_PATHS = 2**14  # that are searched from at once
_NO_KEYS = np.zeros(0, np.int64)


class Reach:
    """Follows the arcs of one direction and type. If it is for `cycles`, it finds only the way back to each anchor."""

    def __init__(self, partition: Partition, along: str, typ: str | None, lengths: range, cycles: bool = False) -> None:
        self._partition, self._along, self._type, self._cycles = partition, along, typ, cycles
        self._ranges = [lengths]
        if cycles and (along == "all" or not partition.topology.directed):  # There and back is no cycle.
            self._ranges = [range(lengths.start, 2), range(max(lengths.start, 3), lengths.stop)]
        self._found: Integers = _NO_KEYS
        self._covered = 0  # how many of the first anchors this call answers for

    def from_anchors(self, anchors: Ranks) -> Job[tuple[int, Integers]]:
        """Returns how many of the first anchors it has searched from, and the keys of the own vertices reached."""
        self._found, self._covered = _NO_KEYS, min(len(anchors), _MOST_PATHS)
        for lengths in filter(None, self._ranges):
            yield from self._follow(np.column_stack([np.arange(self._covered), anchors[: self._covered]]), lengths)
        return self._covered, self._found[self._found >> RANK_BITS < self._covered]

    def _follow(self, paths: Integers, lengths: range) -> Job[None]:
        """Goes on from some paths, depth first. Each is a row: its anchor's index, and then its vertices."""
        worker = self._partition.worker
        while len(paths) and paths[0, 0] < self._covered:
            some = paths[:_MOST_PATHS]
            if paths.shape[1] - 1 < lengths.start:
                count, keys = yield from self._step(self._own_keys(some[:, -1]), len(some))
                keys = np.sort(np.concatenate((yield from all_gather(worker, keys))))
                longer = np.column_stack([some[keys >> RANK_BITS], keys & RANK_MASK])
                yield from self._follow(longer[(longer[:, 1:-1] != longer[:, -1:]).all(axis=1)], lengths)
            else:
                count, keys = yield from self._search(some, len(lengths))
                keys = some[keys >> RANK_BITS, 0] << RANK_BITS | keys & RANK_MASK
                self._found = distinct(np.concatenate([self._found, keys]))
                if sum((yield from all_gather(worker, len(self._found)))) > MOST_KEYS:
                    self._covered = min(self._covered, int(some[count - 1, 0]) + 1)
            paths = paths[count:]

    def _search(self, paths: Integers, hops: int) -> Job[tuple[int, Integers]]:
        """Searches from the ends of as many of the first paths as fit. Returns that count, and the keys found."""
        count, frontier = len(paths), self._own_keys(paths[:, -1])
        found: list[Integers] = []
        seen = np.concatenate([self._own_keys(vertices) for vertices in paths.T[1:]])
        for _ in range(hops):
            count, arrived = yield from self._step(frontier, count)
            frontier = arrived[np.isin(arrived, seen, assume_unique=True, invert=True, kind="sort")]
            seen = np.concatenate([seen[seen >> RANK_BITS < count], frontier])
            found.append(arrived[arrived & RANK_MASK == paths[arrived >> RANK_BITS, 1]] if self._cycles else frontier)
            sizes = yield from all_gather(self._partition.worker, (len(frontier), len(seen)))
            if not any(size for size, _ in sizes):
                break
            if sum(size for _, size in sizes) > MOST_KEYS:
                count = max(1, count // 2)
        keys = np.concatenate(found)
        return count, keys[keys >> RANK_BITS < count]

    def _own_keys(self, ranks: Ranks) -> Integers:
        indices = own_among(self._partition, ranks).indices
        return indices << RANK_BITS | ranks[indices]

    def _step(self, keys: Integers, count: int) -> Job[tuple[int, Integers]]:
        """Crosses the arcs of some own vertices, for as many of the first `count` indices as fit.

        Returns how many those are, and the distinct keys that have arrived here.
        """
        partition, keys = self._partition, keys[keys >> RANK_BITS < count]
        indices, slots = keys >> RANK_BITS, partition.directory.slots_of(keys & RANK_MASK)
        degrees = np.bincount(indices, partition.topology.degrees_along(self._along)[slots], count)
        arcs_so_far = np.cumsum(sum((yield from all_gather(partition.worker, degrees))))
        count = max(1, int(np.searchsorted(arcs_so_far, MOST_KEYS, side="right")))
        indices, slots, reached = indices[indices < count], slots[indices < count], []
        for arcs in arcs_along(partition, self._along):
            which, positions = arcs.expand(slots)
            kept = slice(None) if self._type is None else have_type(partition, arcs, positions, self._type)
            reached.append(indices[which[kept]] << RANK_BITS | partition.layout.ranks[arcs.neighbors[positions[kept]]])
        arrived = yield from send_to_owners(partition, distinct(np.concatenate(reached)))
        return count, distinct(arrived) if partition.worker.peers else arrived
