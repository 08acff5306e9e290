"""A maximal matching of a bipartite graph: each vertex's `partner`.

The randomised handshake in Malewicz and others, "Pregel: A System for Large-Scale Graph Processing" (2010): free
sources ask all their targets, a free target grants one request, and a source accepts one grant.
"""

from typing import Unpack

import vertexflow as vf

from .run_options import RunOptions

ASK, GRANT, ACCEPT = range(3)  # the phases of a round, which take a superstep each


class Single(vf.Vertex):
    partner: vf.Id | None = None


class Handshake(vf.Pregel[Single, vf.Id]):
    """Repeats the three phases until no request is granted. A message is its sender's id."""

    granted = vf.Aggregator[bool](vf.Max)

    def compute(self, vertex: Single, messages: vf.Messages[vf.Id]) -> None:
        phase = self.superstep % 3
        # The messages are requests in GRANT, grants in ACCEPT, and acceptances in the ASK that follows.
        if messages:
            other = messages[int(vertex.random() * len(messages))]
            if phase != ASK:
                vertex.send(other, vertex.id)
            if phase == GRANT:
                self.granted.add(True)
            else:
                vertex.partner = other
                vertex.retire()
        elif vertex.side == 1:
            vertex.vote_to_halt()
        elif phase == ASK:
            vertex.broadcast(vertex.id)

    def master(self) -> None:
        if self.superstep % 3 == GRANT and not self.granted.value:
            self.halt()


def bipartite_matching(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns each vertex's `partner` in a maximal matching of a graph loaded with `bipartite=True`.

    No edge can be added to it, so it is at least half as large as the largest. `seed` picks it. Direction and
    weights play no part, and a repeated edge is likelier to be picked. A bipartite graph has no loops.

    >>> graph = vf.from_edges([("ann", "tea"), ("bob", "tea")], bipartite=True, workers=0)
    >>> int(bipartite_matching(graph).to_pandas()["partner"].count())
    2
    """
    if not graph.bipartite:
        raise vf.InputError("bipartite_matching needs a graph loaded with bipartite=True")
    return graph.run(Handshake(), **options)
