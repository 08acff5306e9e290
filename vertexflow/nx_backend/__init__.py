"""Holds the functions of the NetworkX backend, which `vertexflow_networkx` looks up here by name and also lists.

Each function has the name and the signature of the NetworkX function that it stands for, whose documentation holds for
it. It gets the graph as a `Converted`, and calls `decline` for whatever it can't answer as NetworkX would.
"""

from . import centrality, paths, structure
from .conversion import convert_from_nx, convert_to_nx, on_current_graph  # noqa: F401

globals().update(
    (name, on_current_graph(getattr(part, name))) for part in (centrality, paths, structure) for name in part.__all__
)
