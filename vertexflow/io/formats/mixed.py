"""Holds the graphs of formats in which each edge says whether it is directed."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from vertexflow.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

Attributes = dict[str, object]


class MixedEdge(NamedTuple):
    """An edge as a file gives it."""

    source: Hashable
    target: Hashable
    attributes: Attributes
    directed: bool | None  # None if the file leaves it open


class MixedGraph(NamedTuple):
    """A graph as a file gives it, before its edges are made to agree on their direction."""

    vertices: Mapping[Hashable, Attributes]
    edges: Sequence[MixedEdge]
    directed_if_empty: bool

    def to_networkx(self, directed: bool | None, origin: str) -> "nx.Graph":
        """Builds a graph that is by default directed if any edge is. In that, an undirected edge goes both ways."""
        import networkx as nx

        if directed is None:
            kinds = {edge.directed for edge in self.edges} or {self.directed_if_empty}
            if None in kinds:
                raise InputError(f"{origin} does not say of each edge whether it is directed. Pass directed=")
            directed = True in kinds
        graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
        graph.add_nodes_from(self.vertices.items())
        for source, target, attributes, one_way in self.edges:
            graph.add_edges_from([(source, target, attributes)])
            if directed and one_way is False and source != target:
                graph.add_edges_from([(target, source, attributes)])
        return graph

    def with_default_weights(self) -> "MixedGraph":
        """Gives the weight 1 to the edges without any, if others have one."""
        if not any("weight" in edge.attributes for edge in self.edges):
            return self
        return self._replace(edges=[edge._replace(attributes={"weight": 1.0} | edge.attributes) for edge in self.edges])
