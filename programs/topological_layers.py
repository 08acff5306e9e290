"""Topological layers: a vertex's `layer` is the length of the longest path that ends there.

Kahn, "Topological sorting of large networks" (1962), a layer in each superstep.
"""

from typing import Unpack

import vertexflow as vf

from .run_options import RunOptions


class Task(vf.Vertex):
    layer: int | None = None
    _arrived: int = 0  # the in-edges whose sources have a layer


class Layers(vf.Pregel[Task, int]):
    """Gives a vertex its layer once all its in-neighbours have theirs. One on or after a cycle never gets any."""

    combine = vf.Sum
    placed = vf.Aggregator[int](vf.Sum, persistent=True)

    def compute(self, vertex: Task, messages: vf.Messages[int]) -> None:
        vertex._arrived += sum(messages)
        if vertex._arrived == vertex.in_degree:
            vertex.layer = self.superstep
            self.placed.add(1)
            vertex.broadcast(1)
        vertex.vote_to_halt()


def topological_layers(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `layer` of each vertex of a directed graph, from 0. Every edge leads to a higher layer.

    A cycle raises `vf.CycleError`, and a loop is one. Weights and repeats play no part.

    >>> topological_layers(vf.from_edges([(1, 2), (2, 3), (1, 3)], workers=0)).to_pandas()["layer"].tolist()
    [0, 1, 2]
    """
    if not graph.directed:
        raise vf.InputError("topological_layers needs a directed graph")
    result = graph.run(Layers(), **options)
    if result.converged and (stuck := graph.num_vertices - result.aggregates["placed"]):
        raise vf.CycleError(f"the graph has a cycle: {stuck:,} of its vertices lie on one or after one")
    return result
