"""Keeps to a budget with a graph that was derived or mutated, whose arcs lie in memory."""

from dataclasses import replace

from vertexflow.engine.budget.budget import RESIDENT_BYTES, Budget
from vertexflow.engine.partition.memory import Memory
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import BYTES_PER_ARC
from vertexflow.engine.partition.topology import Topology


class LimitedMemory(Memory):
    """This memory can move nothing to disk, so it refuses the work for which the arcs leave no room."""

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
        self._budget.require(size + movable_size + arcs, f"{what}, on a graph that was derived or mutated,")
        return False

    def tidy(self) -> None:
        self._budget.tidy()


def within_budget(partition: Partition) -> Partition:
    """Returns a partition that was built in memory with the budget of its placement, if that has one."""
    limit = partition.placement.memory
    return partition if limit is None else replace(partition, memory=LimitedMemory(partition.topology, Budget(limit)))
