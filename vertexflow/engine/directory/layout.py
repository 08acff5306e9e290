"""A layout gives each vertex a slot, which is its index in every worker's arrays, and each slot an owner."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.arrays import Degrees, Indices, Integers, Offsets, Ranks, Slots

_FEW_WORKERS = 4  # up to so many, a pass over the slots for each is quicker than one sort
_HUB_FACTOR = 8  # a hub has more than this many times the mean degree
_SKEWED_SHARE = 1 / 4  # of all arcs. A graph whose hubs have more is skewed.
_SCRAMBLER = 0x9E3779B1  # odd, so that multiplying by it permutes the numbers of 32 bits

# The keys that `arrange` sorts hold a part, then a degree of 16 bits, then a rank of 31.
_PART_SHIFT, _DEGREE_SHIFT = 47, 31
_TOP_DEGREE = 0xFFFF
_RANK_MASK = 2**31 - 1


@dataclass(frozen=True)
class Layout:
    """Each worker owns one range of slots: its hubs first, by degree, and then the others by id."""

    starts: Offsets  # the first slot of each worker, and then the number of vertices
    ranks: Ranks  # by slot
    slots: Slots  # by rank

    def rows(self, worker: int) -> range:
        """Returns the slots that a worker owns."""
        return range(int(self.starts[worker]), int(self.starts[worker + 1]))

    def owners(self) -> NDArray[np.uint16]:
        """Returns the worker that owns each slot."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.uint16), np.diff(self.starts))

    def split(self, slots: NDArray[np.integer]) -> list[Indices]:
        """Returns, for each worker, the ascending indices of those of `slots` that it owns."""
        workers = len(self.starts) - 1
        if workers <= _FEW_WORKERS:
            bounds = itertools.pairwise(self.starts.tolist())
            return [np.flatnonzero((slots >= first) & (slots < stop)) for first, stop in bounds]
        owners = (np.searchsorted(self.starts, slots, side="right") - 1).astype(np.uint16)
        counts = np.bincount(owners, minlength=workers)
        return list(np.split(np.argsort(owners, kind="stable"), np.cumsum(counts)[:-1]))


def degree_order_keys(degrees: Degrees) -> NDArray[np.int64]:
    """Returns a key for each slot. Where hubs are buffered, an arc is folded at its end with the lower key.

    The keys are in order of degree. Ties are broken by a scrambled slot, so that no worker wins them all.
    """
    return degrees.astype(np.int64) << 32 | np.arange(len(degrees)) * _SCRAMBLER % 2**32


def arrange(parts: Integers, degrees: Degrees, workers: int) -> Layout:
    """Builds the layout in which worker `parts[rank]` owns each vertex. `degrees` is by rank too.

    Hubs are read most, so they share the cache best side by side. In a skewed graph all vertices go by degree, which
    also makes loops over edges predictable. In any other, the rest stay in order of id, which keeps their locality.
    """
    count = len(parts)
    degrees = degrees.astype(np.int64)
    is_hub = degrees > _HUB_FACTOR * (degrees.sum() / max(count, 1))
    is_skewed = degrees[is_hub].sum() > _SKEWED_SHARE * degrees.sum()
    order = _TOP_DEGREE - np.minimum(degrees if is_skewed else np.where(is_hub, degrees, 0), _TOP_DEGREE)
    keys = parts.astype(np.int64) << _PART_SHIFT | order << _DEGREE_SHIFT | np.arange(count)
    keys.sort()
    ranks = (keys & _RANK_MASK).astype(np.int32)
    slots = np.empty(count, np.int32)
    slots[ranks] = np.arange(count, dtype=np.int32)
    return Layout(np.searchsorted(keys, np.arange(workers + 1) << _PART_SHIFT), ranks, slots)
