"""A maximal independent set: no two `chosen` vertices are neighbours, and every other vertex has a chosen one.

Luby, "A Simple Parallel Algorithm for the Maximal Independent Set Problem" (1986): the undecided draw lots, and
whoever beats all its neighbours is chosen and puts them out.
"""

from typing import Any, NamedTuple

import vertexflow as vf


class Candidate(vf.Vertex):
    chosen: bool = False
    _draw: float = 0.0


class Lot(NamedTuple):
    draw: float
    holder: vf.Id


class Luby(vf.Pregel[Candidate, Lot]):
    combine = vf.Min

    def compute(self, vertex: Candidate, messages: vf.Messages[Lot]) -> None:
        if self.superstep % 2 == 1:
            lot = Lot(vertex._draw, vertex.id)
            if not messages or lot <= messages[0]:
                vertex.chosen = True
                vertex.broadcast(lot, along="all")
                vertex.retire()
        elif messages:
            vertex.retire()
        else:
            vertex._draw = vertex.random()
            vertex.broadcast(Lot(vertex._draw, vertex.id), along="all")


def independent_set(graph: vf.Graph, **options: Any) -> vf.Result:
    """Whether each vertex is `chosen` for a maximal independent set, which `seed` picks.

    Direction, weights, loops and repeats play no part.

    >>> triangle = vf.from_edges([(1, 2), (2, 3), (3, 1)], workers=0)
    >>> int(independent_set(triangle).to_pandas()["chosen"].sum())
    1
    """
    return graph.run(Luby(), **options)
