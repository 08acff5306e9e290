"""Vertices with the same value in a column stay together. The heaviest groups are placed first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf


class Column(vf.Partitioner):
    def __init__(self, name: str) -> None:
        self.columns = (name,)

    def place_vertices(self, graph: vf.Outline) -> NDArray[Any]:
        groups = graph.columns[self.columns[0]].dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int64)
        alone = groups < 0  # a vertex without a value is a group of its own
        groups[alone] = groups.max(initial=0) + 1 + np.arange(alone.sum())
        weights = np.bincount(groups, graph.degrees + 1.0).astype(float)
        parts = np.zeros(len(weights), np.int32)
        _pack(np.argsort(-weights, kind="stable"), weights, graph.shares, np.zeros(graph.parts), parts)
        return np.asarray(parts[groups])


@vf.kernel
def _pack(
    order: NDArray[Any], weights: NDArray[Any], shares: NDArray[Any], loads: NDArray[Any], parts: NDArray[Any]
) -> None:
    for group in order:
        best, weight = 0, weights[group]
        for part in range(len(loads)):
            if (loads[part] + weight) / shares[part] < (loads[best] + weight) / shares[best]:
                best = part
        parts[group] = best
        loads[best] += weight
