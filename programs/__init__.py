"""The algorithm library. Each function takes the graph first, and passes the options of `Graph.run` on."""

# A stored checkpoint resumes only if its program's digest is the same (see `runtime/identity.py`). The digest covers
# each program's class and all the functions, kernels and constants that it reaches: their code, their names, the names
# of their variables, and the docstrings of functions and methods. So a change to any of those makes users' checkpoints
# useless. Comments, the docstrings of classes and modules, and the annotations of signatures are free to change, except
# those of a function inside another. That is why some functions here are explained by a comment above them.

from vertexflow import short_tracebacks

from .als import als
from .arguments import with_checked_arguments
from .betweenness_centrality import betweenness_centrality
from .bfs import bfs
from .bipartite_matching import bipartite_matching
from .closeness_centrality import closeness_centrality
from .connected_components import connected_components
from .core_number import core_number
from .distance_oracle import distance_oracle
from .eigenvector_centrality import eigenvector_centrality
from .greedy_color import greedy_color
from .harmonic_centrality import harmonic_centrality
from .hits import hits
from .independent_set import independent_set
from .katz_centrality import katz_centrality
from .label_propagation import label_propagation
from .leiden import leiden
from .louvain import louvain
from .pagerank import pagerank
from .random_walks import node2vec_walks, random_walks
from .shortest_paths import shortest_paths
from .similar_vertices import similar_vertices
from .simple_cycles import simple_cycles
from .spanning_forest import spanning_forest
from .strongly_connected_components import strongly_connected_components
from .summaries import with_summary
from .topological_layers import topological_layers
from .triangles import clustering, triangles

__all__ = [
    "als",
    "betweenness_centrality",
    "bfs",
    "bipartite_matching",
    "closeness_centrality",
    "clustering",
    "connected_components",
    "core_number",
    "distance_oracle",
    "eigenvector_centrality",
    "greedy_color",
    "harmonic_centrality",
    "hits",
    "independent_set",
    "katz_centrality",
    "label_propagation",
    "leiden",
    "louvain",
    "node2vec_walks",
    "pagerank",
    "random_walks",
    "shortest_paths",
    "similar_vertices",
    "simple_cycles",
    "spanning_forest",
    "strongly_connected_components",
    "topological_layers",
    "triangles",
]

globals().update({name: short_tracebacks(with_checked_arguments(with_summary(globals()[name]))) for name in __all__})
