"""Where each vertex lives. Its slot is its place in every worker's arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Layout:
    """Each worker owns a run of slots: its hubs first, by degree, and then the others by id."""

    starts: NDArray[Any]  # the first slot of each worker, and the number of vertices
    ranks: NDArray[Any]  # int32, by slot
    slots: NDArray[Any]  # int32, by rank

    def rows(self, worker: int) -> range:
        return range(int(self.starts[worker]), int(self.starts[worker + 1]))

    def owners(self) -> NDArray[Any]:
        """By slot."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.uint16), np.diff(self.starts))

    def split(self, slots: NDArray[Any]) -> list[NDArray[Any]]:
        """For each worker, the positions of those slots that it owns, in order."""
        if len(self.starts) <= 5:
            bounds = zip(self.starts.tolist(), self.starts[1:].tolist(), strict=False)
            return [np.flatnonzero((slots >= first) & (slots < stop)) for first, stop in bounds]
        owners = (np.searchsorted(self.starts, slots, side="right") - 1).astype(np.uint16)
        counts = np.bincount(owners, minlength=len(self.starts) - 1)
        return np.split(np.argsort(owners, kind="stable"), np.cumsum(counts)[:-1])


def holding_keys(degrees: NDArray[Any]) -> NDArray[Any]:
    """By slot. Where hubs are buffered, the end with the lower key holds an arc. No two keys are equal."""
    return degrees.astype(np.int64) << 32 | np.arange(len(degrees)) * 0x9E3779B1 % 2**32


def arrange(parts: NDArray[Any], degrees: NDArray[Any], workers: int) -> Layout:
    """From the part and the degree of each rank."""
    count, degrees = len(parts), degrees.astype(np.int64)
    # Hubs are read most, so they share the cache best side by side. Where they hold much of the graph, all
    # vertices go by degree, which also makes loops over edges predictable. Elsewhere ids keep their locality.
    mean = degrees.sum() / max(count, 1)
    skewed = 4 * degrees[degrees > 8 * mean].sum() > degrees.sum()
    order = 0xFFFF - np.minimum(degrees if skewed else degrees * (degrees > 8 * mean), 0xFFFF)
    keys = parts.astype(np.int64) << 47 | order << 31 | np.arange(count)
    keys.sort()
    ranks = (keys & (2**31 - 1)).astype(np.int32)
    slots = np.empty(count, np.int32)
    slots[ranks] = np.arange(count, dtype=np.int32)
    return Layout(np.searchsorted(keys, np.arange(workers + 1) << 47), ranks, slots)
