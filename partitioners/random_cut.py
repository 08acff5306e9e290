"""A vertex cut that is even on any graph, and makes the most copies of vertices."""

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers, Parts
from .hash import Hash

GOLDEN_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, as in Fibonacci hashing


class RandomCut(Hash):
    """Gives each edge a part by a hash of its ends."""

    def place_edges(self, graph: vf.Outline, homes: Integers, sources: Integers, targets: Integers) -> Parts:
        return graph.part_at(edge_hashes(sources, targets))


def edge_hashes(sources: Integers, targets: Integers) -> Floats:
    """Returns a number from 0 to 1 for each edge, which depends only on the ranks of its ends."""
    bits = sources.astype(np.uint64) << np.uint64(32) | targets.astype(np.uint64)
    for _ in range(2):
        bits *= np.uint64(GOLDEN_MULTIPLIER)
        bits ^= bits >> np.uint64(32)
    return np.asarray(bits / 2.0**64)
