"""Gives the memory of large messages back to the system once they have been dropped.

ZeroMQ's thread reads them into a heap of its own. glibc rarely shrinks that, and lends it to no other thread.
"""

from vertexflow.runtime.transport.packing import Packed
from vertexflow.system import trim_heap

_KEPT_BETWEEN_ROUNDS = 2**24  # bytes that a later round may well need again, as fresh pages are slow to get
_KEPT_BETWEEN_JOBS = 2**20  # bytes that are not worth a search of the heaps


class Heap:
    """Estimates the size of that heap from what is received in each round, and trims it when far less is needed."""

    def __init__(self) -> None:
        self._this_round = self._last_round = 0  # the bytes that were received
        self._most = 0  # the most bytes of any round since the last trim

    def count(self, received: Packed) -> None:
        """Adds a message to those of this round. If two threads do so at once, the estimate is merely too low."""
        self._this_round += sum(map(len, received))

    def end_round(self) -> None:
        """Trims if neither this round nor the last, whose payloads a job often still holds, came near the largest."""
        needed = max(self._this_round, self._last_round)
        self._last_round, self._this_round = self._this_round, 0
        self._most = max(self._most, needed)
        if self._most > 2 * needed + _KEPT_BETWEEN_ROUNDS:
            self._most = needed
            trim_heap()

    def end_job(self) -> None:
        """Trims, unless little was received."""
        if max(self._most, self._this_round) > _KEPT_BETWEEN_JOBS:
            self._this_round = self._last_round = self._most = 0
            trim_heap()
