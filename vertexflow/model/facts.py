"""The few facts about a graph that the driver keeps."""

from typing import NamedTuple


class Facts(NamedTuple):
    """What the workers report of a graph once they hold it, so that the driver need not ask again."""

    num_vertices: int
    num_edges: int
    directed: bool
    bipartite: bool
    vertex_columns: tuple[str, ...]  # their names
    edge_columns: tuple[str, ...]
