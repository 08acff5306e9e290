"""Runs every user's program and library function at two sizes of each graph, and flags any that outgrows its job.

A library function's job is the graph, as each is asked for a fixed amount of work. A user's program says itself how
much it does, so its job is its own count of vertices run and messages sent.
"""

import functools
import warnings

import numpy as np

import vertexflow as vf
from benchmarks import textbook
from benchmarks.measure import CORES, race, report
from benchmarks.sparse import BAND_VERTICES, SIDE
from benchmarks.sparse_graphs import SparseGraph
from vertexflow import programs

# A graph that no longer fits the cache takes up to this much longer for each edge. Time that grew with the power 1.5
# of the job would take 3.2 times longer at ten times the size.
MOST_GROWTH = 3
LONGEST_SECONDS = 4  # at a tenth of the size. What takes longer is compared with a hundredth instead.
SHORT_SECONDS = 0.5  # What takes less is timed three times.
STEPS = 10  # for the functions that iterate

SHAPES = {  # with a function from a number of tenfold reductions to the edges, and whether those are directed
    "R-MAT": (lambda tenths: vf.datasets.rmat_edges((20, 17, 14)[tenths]), False),
    "the grid": (lambda tenths: vf.datasets.grid_edges(round(SIDE / 10 ** (tenths / 2))), False),
    "the band": (lambda tenths: SparseGraph.band(BAND_VERTICES // 10**tenths).edges().to_pandas(), True),
}
USERS = {
    cls.__name__: cls
    for cls in vars(textbook).values()
    if isinstance(cls, type) and issubclass(cls, vf.Program) and cls.__module__ == textbook.__name__
}
ARGUMENTS = {
    "als": {"rank": 2, "iterations": 1},
    "betweenness_centrality": {"samples": 4},
    "distance_oracle": {"landmarks": 4},
    "closeness_centrality": {"samples": 4},
    "eigenvector_centrality": {"max_supersteps": STEPS},
    "harmonic_centrality": {"samples": 4},
    "hits": {"max_supersteps": STEPS},
    "katz_centrality": {"alpha": 1e-6, "max_supersteps": STEPS},
    "label_propagation": {"iterations": 3},
    "node2vec_walks": {"length": 3, "walks": 1},
    "pagerank": {"iterations": STEPS},
    "random_walks": {"length": 3, "walks": 1},
    "similar_vertices": {"k": 1},
    "simple_cycles": {"max_length": 2},
}
FORMS = {  # of the graph, for the functions that need a special one
    "als": "bipartite",
    "bipartite_matching": "bipartite",
    "strongly_connected_components": "directed",
    "topological_layers": "acyclic",
}


@functools.lru_cache(maxsize=3)
def graph_of(shape, form, tenths):
    """Returns a graph, and the source of its first edge."""
    make, directed = SHAPES[shape]
    edges = make(tenths)
    if form == "acyclic":
        ends = np.sort(edges[["source", "target"]].to_numpy(), axis=1)
        edges = edges.assign(source=ends[:, 0], target=ends[:, 1])
    options = {"bipartite": True} if form == "bipartite" else {"directed": directed or form != "plain"}
    return vf.from_edges(edges, workers=0, threads=CORES, **options), int(edges.source[0])


def measure(name, shape, tenths):
    """Returns the seconds and the job of one program or function. The first run compiles and plans."""
    graph, source = graph_of(shape, FORMS.get(name, "plain"), tenths)

    def run():
        if name in USERS:
            return graph.run(USERS[name](**{"source": source} if "source" in USERS[name].__dataclass_fields__ else {}))
        given = {"source": source} if name in ("bfs", "shortest_paths") else ARGUMENTS.get(name, {})
        return getattr(programs, name)(graph, **given)

    [(seconds, result)] = race(run, rounds=1)
    if seconds < 5 * LONGEST_SECONDS:  # in which compiling would count
        [(seconds, result)] = race(run, rounds=1)
    if seconds < SHORT_SECONDS:
        [(seconds, result)] = race(run, rounds=3)
    if name in USERS:
        return seconds, result.stats.active.sum() + result.stats.messages.sum()
    return seconds, graph.num_vertices + graph.num_edges


def growth(shapes=tuple(SHAPES), names=(*USERS, *programs.__all__)):
    """Reports how much longer each takes for a unit of its job, on the larger graph of each pair."""
    for shape in shapes:
        for name in sorted(names, key=lambda name: FORMS.get(name, "")):
            with warnings.catch_warnings(action="ignore", category=vf.ConvergenceWarning):
                tenth = measure(name, shape, 1)
                is_slow = tenth[0] > LONGEST_SECONDS
                small, large = (measure(name, shape, 2), tenth) if is_slow else (tenth, measure(name, shape, 0))
            ratio, jobs = large[0] / small[0], large[1] / small[1]
            detail = f"{large[0]:.3g} s against {small[0]:.3g} s, for {jobs:.1f} times the job"
            report(f"{name} on {'a tenth of ' * is_slow}{shape}", ratio / jobs, detail, most=MOST_GROWTH)
    graph_of.cache_clear()


SUITES = {"growth": growth}
