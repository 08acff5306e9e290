"""Rows on their way between workers."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Lists = dict[Any, tuple[NDArray[Any], NDArray[Any]]]  # by link: the last dense mask, and its slots


class Batch(NamedTuple):
    slots: NDArray[Any] | None  # None where they are those of the last batch on this link
    values: tuple[pa.Array, ...]


class Links:
    """Counts what a run sends, and leaves out slots that repeat, so a dense exchange carries only values."""

    def __init__(self, lists: Lists) -> None:
        self.records = self.bytes = 0
        self._sent: dict[Any, NDArray[Any]] = {}
        self._received: dict[Any, NDArray[Any]] = {}
        self._lists = lists

    def listed(self, peer: int, topic: Any, mask: NDArray[Any], first: int) -> NDArray[Any]:
        """The slots from `first` that are true in the mask, which it keeps. The same mask gives the same array."""
        if (peer, topic) not in self._lists or not np.array_equal(mask, self._lists[peer, topic][0]):
            self._lists[peer, topic] = mask, (np.flatnonzero(mask) + first).astype(np.int32)
        return self._lists[peer, topic][1]

    def pack(self, peer: int, topic: Any, slots: NDArray[Any], *values: pa.Array) -> Batch:
        before = self._sent.get((peer, topic), ())
        repeated = slots is before or np.array_equal(slots, before)
        self._sent[peer, topic] = slots
        batch = Batch(None if repeated and len(slots) else slots.astype(np.int32, copy=False), values)
        self.count(len(slots), *values, *[batch.slots] * (batch.slots is not None))
        return batch

    def unpack(self, peer: int, topic: Any, batch: Batch) -> NDArray[Any]:
        """The batch's slots."""
        if batch.slots is not None:
            self._received[peer, topic] = batch.slots.copy()  # so as not to pin the whole payload
        return self._received[peer, topic]

    def count(self, records: int, *arrays: Any) -> None:
        self.records += records
        self.bytes += sum(array.nbytes for array in arrays)
