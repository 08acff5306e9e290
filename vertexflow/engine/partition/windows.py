"""How a run keeps to a memory budget: what it must hold, and the windows that its loops go through."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.budget import Budget, window_cuts
from vertexflow.model.kinds import Kind, Nullable, Record, Scalar, Text, Vector

WINDOWS_AT_ONCE = 4
_BYTES_PER_ARC = 12  # of a vertex's degree: the neighbour, a weight, and a place for a message


def width(kind: Kind) -> int:
    """Bytes for one value. For an array or an object, a guess."""
    match kind:
        case Scalar(dtype):
            return np.dtype(dtype).itemsize
        case Record(members):
            return sum(map(width, members))
        case Nullable(inner):
            return 1 + width(inner)
    return 16 if isinstance(kind, Text) else 128 if isinstance(kind, Vector) else 8


class Windows:
    """A worker's rows, in runs whose arcs fit the budget's room several at a time."""

    def __init__(self, budget: Budget, rows: range, degrees: NDArray[Any]) -> None:
        self.budget = budget
        self.arcs = max(256, budget.room // (WINDOWS_AT_ONCE * _BYTES_PER_ARC))
        self.cuts = window_cuts(rows.start, degrees[rows.start : rows.stop], self.arcs)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return itertools.pairwise(self.cuts.tolist())

    def admit(
        self, first: int, stop: int, adjacencies: Sequence[Adjacency], weight_bytes: int = 0, row_bytes: int = 0
    ) -> None:
        if row_bytes:
            self.budget.admit((first, stop), row_bytes * (stop - first))
        for arcs in adjacencies:
            each = 4 + 8 * arcs.listed + (weight_bytes if arcs.weights is None else arcs.weights.itemsize)
            size = each * int(arcs.offsets[stop] - arcs.offsets[first]) + 8 * (stop - first)
            self.budget.admit((arcs.neighbors.ctypes.data, each, first, stop), size)

    def over(self, *adjacencies: Adjacency) -> Iterator[tuple[int, int]]:
        for first, stop in self:
            self.admit(first, stop, adjacencies)
            yield first, stop

    def holding(self, slots: NDArray[Any]) -> Iterator[tuple[int, int, NDArray[Any]]]:
        """Only the windows that have any of these slots, which are sorted in place."""
        slots.sort()
        bounds = np.searchsorted(slots, self.cuts.astype(slots.dtype))
        for window in np.flatnonzero(np.diff(bounds)).tolist():
            yield int(self.cuts[window]), int(self.cuts[window + 1]), slots[bounds[window] : bounds[window + 1]]


def pieces(first: int, stop: int, lanes: int) -> NDArray[Any]:
    """Cuts that share a window out between threads."""
    return first + np.arange(16 * lanes + 1) * (stop - first) // (16 * lanes)
