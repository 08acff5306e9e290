"""The algorithm library. Each function takes the graph first, and passes the options of `Graph.run` on."""

from .bfs import bfs
from .bipartite_matching import bipartite_matching
from .connected_components import connected_components
from .independent_set import independent_set
from .label_propagation import label_propagation
from .pagerank import pagerank
from .random_walks import node2vec_walks, random_walks
from .shortest_paths import shortest_paths
from .spanning_forest import spanning_forest

__all__ = [
    "bfs",
    "bipartite_matching",
    "connected_components",
    "independent_set",
    "label_propagation",
    "node2vec_walks",
    "pagerank",
    "random_walks",
    "shortest_paths",
    "spanning_forest",
]
