"""The algorithm library. Each function takes the graph first, passes `Graph.run`'s options on, and returns a `Result`."""

from .bfs import bfs
from .connected_components import connected_components
from .label_propagation import label_propagation
from .pagerank import pagerank
from .shortest_paths import shortest_paths

__all__ = ["bfs", "connected_components", "label_propagation", "pagerank", "shortest_paths"]
