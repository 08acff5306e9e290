"""A maximal independent set: no two `chosen` vertices are neighbours, and every other vertex has a chosen one.

Luby, "A Simple Parallel Algorithm for the Maximal Independent Set Problem" (1986): the undecided draw lots, and
whoever beats all its neighbours is chosen and puts them out.
"""

from typing import NamedTuple, Unpack

import vertexflow as vf

from .run_options import RunOptions


class Candidate(vf.Vertex):
    chosen: bool = False
    _draw: float = 0.0


class Lot(NamedTuple):
    draw: float
    holder: vf.Id


class Luby(vf.Pregel[Candidate, Lot]):
    """Draws lots in even supersteps, and compares them in odd ones. The lowest lot wins."""

    combine = vf.Min

    def compute(self, vertex: Candidate, messages: vf.Messages[Lot]) -> None:
        if self.superstep % 2 == 1:
            lot = Lot(vertex._draw, vertex.id)
            if not messages or lot <= messages[0]:
                vertex.chosen = True
                vertex.broadcast(lot, along="all")
                vertex.retire()
        elif messages:  # A neighbour has just been chosen.
            vertex.retire()
        else:
            vertex._draw = vertex.random()
            vertex.broadcast(Lot(vertex._draw, vertex.id), along="all")


def independent_set(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Marks each vertex as `chosen` or not for a maximal independent set, which `seed` picks.

    Direction, weights, loops and repeats play no part.

    >>> triangle = vf.from_edges([(1, 2), (2, 3), (3, 1)], workers=0)
    >>> int(independent_set(triangle).to_pandas()["chosen"].sum())
    1
    """
    return graph.run(Luby(), **options)
