"""Finds the vertices that a worker must mirror: the other workers' neighbours of its own, in either direction.

A directed graph gets its in-arcs only when a run needs them. Their ends have slots from the start, so that the slots
never change.
"""

import numpy as np

from vertexflow.engine.arrays import VertexNumbers
from vertexflow.engine.directory.layout import Layout, lay_out_slots
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.searching import distinct
from vertexflow.engine.directory.sharded import Admit, count_incoming, split
from vertexflow.engine.worker import Job, exchange

_NO_NUMBERS = np.zeros(0, np.int32)
_BATCH = 2**17  # edges that are looked at together, which bounds the memory that this takes
_LEAST_TO_COMPACT = 2**12  # new numbers, so that a small set is not sorted again for every few


class _NumberSet:
    """Collects numbers, and drops the repeats whenever they may have doubled its size."""

    def __init__(self) -> None:
        self._parts: list[VertexNumbers] = [_NO_NUMBERS]
        self._added = 0  # since the repeats were last dropped

    def add(self, numbers: VertexNumbers) -> None:
        self._parts.append(numbers)
        self._added += len(numbers)
        if self._added > max(len(self), _LEAST_TO_COMPACT):
            self.ascending()

    def __len__(self) -> int:
        """Returns how many numbers there were when the repeats were last dropped."""
        return len(self._parts[0])

    def ascending(self) -> VertexNumbers:
        """Drops the repeats, and returns the numbers in order."""
        if self._added:
            self._parts, self._added = [np.concatenate(self._parts)], 0  # which frees them before the sort
            self._parts = [distinct(self._parts[0], overwrite=True)]
        return self._parts[0]


class MirrorSurvey:
    """Finds a worker's mirrors. Let it `see` all the edges that have come there, and then ask for the `layout`."""

    def __init__(self, numbering: Numbering, directed: bool) -> None:
        self._numbering, self._directed, self._worker = numbering, directed, numbering.ranks.worker
        self._first, self._stop = numbering.ranks.first, numbering.ranks.first + len(numbering.ranks.own)
        self._mirrors = _NumberSet()
        # For each peer, these are the worker's own vertices that have an edge to one of the peer's.
        self._tails = [_NumberSet() for _ in range(self._worker.count)]

    @property
    def count(self) -> int:
        """A lower bound on the worker's mirrors, or on those that its peers have of its vertices if that is more."""
        return max(len(self._mirrors), sum(map(len, self._tails)))

    def see(self, tails: VertexNumbers, heads: VertexNumbers) -> None:
        """Notes the ends of some edges. In a directed graph all their tails are the worker's own."""
        if not self._worker.peers:
            return
        for first in range(0, len(tails), _BATCH):
            self._see_batch(tails[first : first + _BATCH], heads[first : first + _BATCH])

    def _see_batch(self, tails: VertexNumbers, heads: VertexNumbers) -> None:
        leaves = (heads < self._first) | (heads >= self._stop)
        foreign = heads[leaves]
        self._mirrors.add(foreign)
        if not self._directed:
            self._mirrors.add(tails[(tails < self._first) | (tails >= self._stop)])
            return
        if not len(foreign):
            return
        tails = tails[leaves]
        for known, rows in zip(self._tails, split(self._numbering.starts, foreign), strict=True):
            if len(rows):
                known.add(tails[rows])

    def layout(self, admit: Admit | None = None) -> Job[Layout]:
        """Tells each peer which vertices have edges to its own, and returns the worker's layout.

        Before any mirrors come, `admit` is asked about the `count` that they will make.
        """
        if self._directed:
            yield from self._exchange_tails(admit)
        mirrors = self._mirrors.ascending()
        if admit:
            by_owner = np.diff(np.searchsorted(mirrors, self._numbering.starts.astype(np.int32)))
            yield from admit(max(len(mirrors), (yield from count_incoming(by_owner.tolist()))))
        return (yield from lay_out_slots(self._numbering, mirrors))

    def _exchange_tails(self, admit: Admit | None) -> Job[None]:
        tails = [known.ascending() for known in self._tails]
        if admit:
            yield from admit(max(self.count, (yield from count_incoming(list(map(len, tails))))))
        self._tails = []
        received = yield from exchange([own if len(own) else None for own in tails])
        self._mirrors.add(np.concatenate([_NO_NUMBERS, *(theirs for theirs in received if theirs is not None)]))
