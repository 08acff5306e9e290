"""What the driver knows about a graph."""

from typing import NamedTuple


class Facts(NamedTuple):
    num_vertices: int
    num_edges: int
    directed: bool
    bipartite: bool
    vertex_columns: tuple[str, ...]
    edge_columns: tuple[str, ...]
