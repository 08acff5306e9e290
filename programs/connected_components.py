"""Connected components: each vertex gets the smallest id of its `component`, which spreads along the edges."""

from typing import Any

import vertexflow as vf


class Member(vf.Vertex):
    component: vf.Id


class Components(vf.Pregel[Member, vf.Id]):
    combine = vf.Min

    def compute(self, vertex: Member, messages: vf.Messages[vf.Id]) -> None:
        smallest = min(messages, default=vertex.id)
        if self.superstep == 0 or smallest < vertex.component:
            vertex.component = smallest
            vertex.broadcast(smallest, along="all")
        vertex.vote_to_halt()


def connected_components(graph: vf.Graph, **options: Any) -> vf.Result:
    """The `component` of each vertex, named by its smallest id. Direction, weights, loops and repeats play no part.

    >>> graph = vf.from_edges([("elm", "ash"), ("oak", "yew")], workers=0)
    >>> connected_components(graph).to_pandas()["component"].tolist()
    ['ash', 'ash', 'oak', 'oak']
    """
    return graph.run(Components(), **options)
