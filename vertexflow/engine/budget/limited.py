"""Keeps to a budget with a graph that was derived or mutated, whose arcs lie in memory."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.budget.budget import RESIDENT_BYTES, Budget
from vertexflow.engine.partition.memory import Item, Memory
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import BYTES_PER_ARC
from vertexflow.engine.partition.topology import Topology

_BLOCKS_AT_ONCE = 4  # that fit the budget's room, as a loop may read several adjacencies
_BYTES_PER_ARC = 12  # a neighbour, a weight and a reference to a message
_LEAST_BLOCK_ARCS = 256  # so that the Python between blocks stays bearable under the tightest budget


class LimitedMemory(Memory):
    """This memory refuses the work for which the arcs leave no room. Only a program's own `zeros` go to disk."""

    has_budget = True

    def __init__(self, topology: Topology, budget: Budget) -> None:
        super().__init__(topology)
        self._budget = budget
        self._column_bytes = sum(column.nbytes for column in topology.out_columns.values())

    def require(self, size: int, what: str) -> None:
        arcs = filter(None, (self._topology.out, self._topology.into, self._topology.both))
        held = sum(form.neighbors.nbytes + form.arcs.nbytes for form in arcs) + self._column_bytes
        self._budget.require(size + held + RESIDENT_BYTES * len(self._topology.out_degrees), what)

    def reserve(self, size: int, movable_size: int, what: str) -> bool:
        arcs = BYTES_PER_ARC * self._topology.out.count + self._column_bytes
        spare = self._budget.require(size + movable_size + arcs, f"{what}, on a graph that was derived or mutated,")
        self._budget.room = spare // 2  # The allocator's slack takes the other half.
        return False

    @property
    def block_arcs(self) -> int:
        return max(_LEAST_BLOCK_ARCS, self._budget.room // (_BLOCKS_AT_ONCE * _BYTES_PER_ARC))

    def admit(self, key: Hashable, size: int) -> None:
        self._budget.admit(key, size)

    def zeros(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        return self._budget.zeros(length, dtype)

    def release(self) -> None:
        self._budget.release()

    def tidy(self) -> None:
        self._budget.tidy()


def within_budget(partition: Partition) -> Partition:
    """Returns a partition that was built in memory with the budget of its placement, if that has one."""
    limit = partition.placement.memory
    return partition if limit is None else replace(partition, memory=LimitedMemory(partition.topology, Budget(limit)))
