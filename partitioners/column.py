"""An edge cut that follows a vertex column."""

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers, Parts


class Column(vf.Partitioner):
    """Keeps together the vertices that have the same value in the column `name`. The heaviest groups go first."""

    def __init__(self, name: str) -> None:
        self.columns = (name,)

    def place_vertices(self, graph: vf.Outline) -> Parts:
        groups = graph.columns[self.columns[0]].dictionary_encode().indices.fill_null(-1).to_numpy().astype(np.int64)
        alone = groups < 0  # a vertex without a value is a group of its own
        groups[alone] = groups.max(initial=0) + 1 + np.arange(alone.sum())
        weights = np.bincount(groups, graph.degrees + 1.0).astype(float)
        parts = np.zeros(len(weights), np.int32)
        _pack(np.argsort(-weights, kind="stable"), weights, graph.shares, np.zeros(graph.parts), parts)
        return np.asarray(parts[groups])


@vf.kernel
def _pack(order: Integers, weights: Floats, shares: Floats, loads: Floats, parts: Parts) -> None:
    """Fills in `parts`. Each group in turn joins the part that is then least full for its share."""
    for group in order:
        best, weight = 0, weights[group]
        for part in range(len(loads)):
            if (loads[part] + weight) / shares[part] < (loads[best] + weight) / shares[best]:
                best = part
        parts[group] = best
        loads[best] += weight
