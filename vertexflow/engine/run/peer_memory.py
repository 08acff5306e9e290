"""Keeps what a BSP program holds within the worker's budget. model/peer.py documents the methods that lead here."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.footprint import reserve_memory

_BLOCK_ARC_BYTES = 12  # for each of `Memory.block_arcs`
_LEAST_BLOCK_BYTES = 2**19  # A budget's slack covers so many, and smaller blocks would spend their time in Python.
_CHECKPOINT_COPIES = 3  # of a peer's state and messages: the arrays, their pickle, and the table that has that
_ROW_BYTES = 16  # an offset, and another that the program may work out from it


class PeerMemory:
    """All the peers of one worker share this. It keeps to the budget of the partition that the run began with."""

    def __init__(self, context: RunContext, partition: Partition) -> None:
        self._schema, self._usage, self._partition = context.schema, context.usage, partition
        self.memory, self.budget = partition.memory, partition.placement.memory
        self._reserved: dict[object, int] = {}  # bytes, by a peer's index or another holder

    def reserve(self, holder: object, size: int) -> None:
        """Sets so many bytes aside in place of what the holder had, or raises `InputError`."""
        if self.memory.has_budget and size != self._reserved.get(holder):
            reserved = {**self._reserved, holder: size}
            reserve_memory(self._partition, self._schema, self._usage, besides=sum(reserved.values()))
            self._reserved = reserved

    def count_checkpoint(self, size: int) -> None:
        """Counts a checkpoint of so many bytes, which is held whole, against the budget.

        The budget is checked only once a peer has called `reserve`, which a resumed peer has not done yet.
        """
        needed = max(_CHECKPOINT_COPIES * size, self._reserved.get("checkpoint", 0))
        if any(isinstance(holder, int) for holder in self._reserved):
            self.reserve("checkpoint", needed)
        else:
            self._reserved["checkpoint"] = needed

    def blocks(self, offsets: NDArray[np.integer], arc_bytes: int) -> Iterator[tuple[int, int]]:
        """Yields the bounds of runs of compressed rows, and makes room for each before it is read."""
        first, rows = 0, len(offsets) - 1
        if not self.memory.has_budget:
            yield first, rows
            return
        while True:
            room = max(self.memory.block_arcs * _BLOCK_ARC_BYTES, _LEAST_BLOCK_BYTES)
            ends = offsets[first + 1 : first + 1 + room // _ROW_BYTES]
            fitting = int(np.searchsorted(ends, int(offsets[first]) + room // arc_bytes, side="right"))
            stop = min(first + max(fitting, 1), rows)
            size = arc_bytes * int(offsets[stop] - offsets[first]) + _ROW_BYTES * (stop - first)
            if not fitting:  # One row is longer than a block.
                self.reserve(self, size)
                self.reserve(self, 0)
            self.memory.admit(object(), size)
            yield first, stop
            if stop == rows:
                return
            first = stop
