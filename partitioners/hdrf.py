"""Each edge goes where its ends already are, and where they are apart, the end of higher degree is copied.

After Petroni et al., "HDRF: Stream-Based Partitioning for Power-Law Graphs" (2015), with whole degrees for partial.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .streaming import Stream, Streaming


class Hdrf(Streaming):
    def __init__(self, balance: float = 1.1) -> None:
        """`balance` is what even loads count for against copies. Above 1 the parts stay even."""
        if not 0 <= balance < np.inf:
            raise vf.InputError(f"balance must be 0 or more, not {balance!r}")
        self.balance = float(balance)

    def choose(self, graph: vf.Outline, stream: Stream) -> None:
        _choose(stream, graph.degrees.astype(float), self.balance)


@vf.kernel
def _choose(stream: Stream, degrees: NDArray[Any], balance: float) -> None:
    sources, targets, present, fullness, steps, parts = stream
    most = least = 0.0
    for edge in range(len(parts)):
        source, target = sources[edge], targets[edge]
        share = degrees[source] / (degrees[source] + degrees[target])
        pressure = balance / (0.02 + most - least)  # a lead of under 2% is not worth a copy
        best, best_score, least = 0, -np.inf, most
        for part in range(len(steps)):
            score = int(present[source, part]) * (2 - share) + int(present[target, part]) * (1 + share)
            score += pressure * (most - fullness[part])
            least = min(least, fullness[part])
            if score > best_score:
                best, best_score = part, score
        parts[edge] = best
        present[source, best] = present[target, best] = 1
        fullness[best] += steps[best]
        most = max(most, fullness[best])
