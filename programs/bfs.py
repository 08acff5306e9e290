"""Breadth-first search: the `depth` of each vertex below a source.

The engine turns from pushing to pulling where the frontier is large, as in Beamer, Asanović and Patterson,
"Direction-Optimizing Breadth-First Search" (2012).
"""

from collections.abc import Sequence
from typing import Unpack

import vertexflow as vf

from .run_options import RunOptions
from .sources import listed


class Visit(vf.Vertex):
    depth: int | None = None


class Branch(Visit):
    parent: vf.Id | None = None


class Search(vf.Pregel[Visit, bool]):
    """Finds the depths. A vertex's depth is the superstep in which it is first reached."""

    sources: dict[vf.Id, bool]
    max_depth: int | None
    combine = vf.AnyOne

    def compute(self, vertex: Visit, messages: vf.Messages[bool]) -> None:
        if messages or vertex.id in self.sources:
            vertex.depth = self.superstep
            if self.superstep != self.max_depth:
                vertex.broadcast(True)
            vertex.retire()
        else:
            vertex.vote_to_halt()


class SearchTree(vf.Pregel[Branch, vf.Id]):
    """Finds the depths as `Search` does, and the parents. A message is its sender's id."""

    sources: dict[vf.Id, bool]
    max_depth: int | None
    combine = vf.Min

    def compute(self, vertex: Branch, messages: vf.Messages[vf.Id]) -> None:
        if messages or vertex.id in self.sources:
            vertex.depth = self.superstep
            vertex.parent = messages[0] if messages else None
            if self.superstep != self.max_depth:
                vertex.broadcast(vertex.id)
            vertex.retire()
        else:
            vertex.vote_to_halt()


def bfs(
    graph: vf.Graph,
    source: vf.Id | int | str | Sequence[vf.Id | int | str],
    max_depth: int | None = None,
    parents: bool = False,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the `depth` of each vertex along out-edges from a source, or from the nearest in a list of them.

    It is missing where there is no path of at most `max_depth` edges. With `parents`, each vertex also gets a
    `parent`: the smallest id one step nearer. Weights, loops and repeats play no part.

    >>> bfs(vf.from_edges([(1, 2), (2, 3), (4, 3)], workers=0), 1).to_pandas()["depth"].tolist()
    [0, 1, 2, <NA>]
    """
    if max_depth is not None and max_depth < 0:
        raise vf.InputError(f"max_depth must be 0 or more, not {max_depth}")
    search = SearchTree if parents else Search
    return graph.run(search(sources=dict.fromkeys(listed(source), True), max_depth=max_depth), **options)
