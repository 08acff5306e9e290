"""Each edge goes to a part chosen by a hash of its ends: even on any graph, and the most copies of vertices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .hash import Hash


class RandomCut(Hash):
    def place_edges(
        self, graph: vf.Outline, homes: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any]
    ) -> NDArray[Any]:
        return graph.part_at(edge_hashes(sources, targets))


def edge_hashes(sources: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """A number from 0 to 1 for each pair."""
    bits = sources.astype(np.uint64) << np.uint64(32) | targets.astype(np.uint64)
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return np.asarray(bits / 2.0**64)
