"""Holds what the centralities that iterate to a fixed point share."""

import vertexflow as vf

from .run_options import RunOptions

MOST_SUPERSTEPS = 10_000  # This ends a run that never settles, unless the caller gives `max_supersteps`.
# All the changes still to come may add up to this many tolerances. It holds back only an iteration whose changes
# shrink by under 1% a step, where a small change says little about how far there is to go.
TOLERANCES_TO_COME = 100
ROUNDING = 1e-14  # A change of this share of the scores is noise, which need not shrink.


def spread(vertex: vf.Vertex, value: float, weighted: bool) -> None:
    """Sends the value along each out-edge, times its weight if `weighted`."""
    if weighted:
        for edge in vertex.out_edges:
            edge.send(value * edge.weight)
    else:
        vertex.broadcast(value)


def has_settled(change: float, last_change: float, tolerance: float, total: float) -> bool:
    """Tells whether scores that add up to at most `total` are near their limit, by their last two changes."""
    if change <= min(tolerance, ROUNDING * total):
        return True
    # Changes that go on shrinking at this rate add up to change² / (last_change - change).
    return last_change <= tolerance and change * change <= TOLERANCES_TO_COME * tolerance * (last_change - change)


def iterate(graph: vf.Graph, program: vf.Program, tolerance: float, options: RunOptions) -> vf.Result:
    """Checks the tolerance that a program was given, and runs it until it settles or reaches its limit."""
    if not tolerance > 0:
        raise vf.InputError(f"tolerance must be above 0, not {tolerance}")
    limited: RunOptions = {"max_supersteps": MOST_SUPERSTEPS, **options}
    return graph.run(program, **limited)
