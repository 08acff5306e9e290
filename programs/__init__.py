"""The algorithm library. Each function takes the graph first, passes `Graph.run`'s options on, and returns a `Result`."""

from vertexflow.programs.bfs import bfs
from vertexflow.programs.connected_components import connected_components
from vertexflow.programs.label_propagation import label_propagation
from vertexflow.programs.pagerank import pagerank
from vertexflow.programs.shortest_paths import shortest_paths

__all__ = ["bfs", "connected_components", "label_propagation", "pagerank", "shortest_paths"]
