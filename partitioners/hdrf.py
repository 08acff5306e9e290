"""A vertex cut that copies vertices of high degree first.

After Petroni et al., "HDRF: Stream-Based Partitioning for Power-Law Graphs" (2015), but with each vertex's whole
degree where the paper counts its edges so far.
"""

import numpy as np

import vertexflow as vf

from .arrays import Floats
from .streaming import Stream, Streaming

NEGLIGIBLE_LEAD = 0.02  # A part that is fuller than another by less than this is not worth a copy.


class Hdrf(Streaming):
    """Puts each edge where its ends already are. Where they are apart, the end of higher degree is copied.

    `balance` is what even loads count for against copies. Above 1 the parts stay even.
    """

    def __init__(self, balance: float = 1.1) -> None:
        if not 0 <= balance < np.inf:
            raise vf.InputError(f"balance must be 0 or more, not {balance!r}")
        self.balance = float(balance)

    def choose(self, graph: vf.Outline, stream: Stream) -> None:
        _choose(stream, graph.degrees.astype(float), self.balance)


@vf.kernel
def _choose(stream: Stream, degrees: Floats, balance: float) -> None:
    """Fills in `stream.parts`."""
    sources, targets, has_copy, fullness, steps, parts = stream
    most = least = 0.0  # the fullness of the fullest part, and of the emptiest
    for edge in range(len(parts)):
        source, target = sources[edge], targets[edge]
        share = degrees[source] / (degrees[source] + degrees[target])
        pressure = balance / (NEGLIGIBLE_LEAD + most - least)
        best, best_score, least = 0, -np.inf, most
        for part in range(len(steps)):
            score = int(has_copy[source, part]) * (2 - share) + int(has_copy[target, part]) * (1 + share)
            score += pressure * (most - fullness[part])
            least = min(least, fullness[part])
            if score > best_score:
                best, best_score = part, score
        parts[edge] = best
        has_copy[source, best] = has_copy[target, best] = 1
        fullness[best] += steps[best]
        most = max(most, fullness[best])
