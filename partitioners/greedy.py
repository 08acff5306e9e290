"""Each edge goes to the emptiest part that has both its ends, or else the end with more edges still to place.

After Gonzalez et al., "PowerGraph: Distributed Graph-Parallel Computation on Natural Graphs" (2012), with a limit
on a part's load.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .streaming import Stream, Streaming

FULL = 1.05


class Greedy(Streaming):
    def choose(self, graph: vf.Outline, stream: Stream) -> None:
        _choose(stream, graph.degrees.astype(np.int64))


@vf.kernel
def _choose(stream: Stream, left: NDArray[Any]) -> None:
    sources, targets, present, fullness, steps, parts = stream
    for edge in range(len(parts)):
        stays, copied = sources[edge], targets[edge]
        if left[stays] < left[copied]:
            stays, copied = copied, stays
        best, best_score = 0, -np.inf
        for part in range(len(steps)):
            score = -fullness[part]
            if fullness[part] < FULL:
                score += 4 * int(present[stays, part]) + 2 * int(present[copied, part])
            if score > best_score:
                best, best_score = part, score
        parts[edge] = best
        present[stays, best] = present[copied, best] = 1
        fullness[best] += steps[best]
        left[stays] -= 1
        left[copied] -= 1
