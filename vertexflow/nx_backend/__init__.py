"""The NetworkX backend. NetworkX loads it on the first call that names it, and looks functions up here by name.

Each function has the name and the signature of the NetworkX function that it stands for, whose documentation holds for
it. It gets the graph as a `Converted`, and calls `decline` for whatever it can't answer as NetworkX would.
"""

from . import centrality, paths, structure
from .conversion import can_run, convert_from_nx, convert_to_nx, on_current_graph  # noqa: F401

globals().update(
    (name, on_current_graph(getattr(part, name))) for part in (centrality, paths, structure) for name in part.__all__
)
