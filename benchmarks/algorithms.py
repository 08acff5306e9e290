"""Times the library's algorithms, each against the fastest of the other libraries that have it."""

import functools
import os
import subprocess
import sys

import numpy as np
import pandas as pd

import vertexflow as vf
from benchmarks.measure import CORES, public_graph, race, report, rmat, scratch, slowdown, speedup
from benchmarks.pregel import answer, distances
from vertexflow import programs

ITERATIONS = 3  # of label propagation, on both sides


def contest(what, ours, rivals, rounds, target, judge=speedup):
    """Times ours and each rival, and reports ours against the fastest. Returns our answer and a list of theirs."""
    ours()
    (seconds, result), *others = race(ours, *rivals.values(), rounds=rounds)
    if rounds == 1:  # only the rivals are too slow to repeat
        ((seconds, result),) = race(ours, rounds=3)
    best, name = min((theirs, name) for name, (theirs, _) in zip(rivals, others, strict=True))
    judge(f"{what} against {name}, the fastest of {len(rivals)}", seconds, best, target)
    return result, [found for _, found in others]


def assert_same_groups(result, labels):
    """Checks that the result groups the vertices as `labels` does, and names each group by its smallest id."""
    _, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(answer(result), first[groups])


class GraphCopies:
    """Holds one graph in each library's own form. The other libraries build theirs from sorted edges."""

    def __init__(self, edges, directed=False):
        import igraph
        from scipy.sparse import csr_array

        from benchmarks import peers

        if directed:
            ordered = edges.sort_values(["source", "target"])
            tails, heads = (ordered[end].to_numpy(np.uint64) for end in ("source", "target"))
            weights = np.ones(len(tails))
        else:
            tails, heads, weights = peers.sorted_arrays(edges)
        size = int(max(tails.max(), heads.max())) + 1
        self.ours = vf.from_edges(edges, directed=directed, workers=0, threads=CORES)
        self.arrays = tails, heads, weights
        self.networkit = peers.nk.GraphFromCoo((tails, heads), n=size, directed=directed)
        self.igraph = igraph.Graph(size, np.stack([tails, heads], axis=1).astype(np.int64), directed)
        matrix = csr_array((weights, (tails.astype(np.int32), heads.astype(np.int32))), (size, size))
        self.scipy = matrix if directed else matrix + matrix.T


def paths(what, copies, source, rounds, target):
    """Times shortest paths against three versions of Dijkstra's algorithm, each of which uses one core."""
    from scipy.sparse import csgraph

    from benchmarks import peers

    dijkstra = peers.nk.distance.Dijkstra(peers.networkit_graph(*copies.arrays), source, storePaths=False)
    copies.igraph.es["weight"] = copies.arrays[2]
    rivals = {
        "NetworKit": dijkstra.run,
        "SciPy": lambda: csgraph.dijkstra(copies.scipy, indices=source),
        "igraph": lambda: copies.igraph.distances(source, weights="weight"),
    }
    result, (by_networkit, by_scipy, _) = contest(
        what, lambda: programs.shortest_paths(copies.ours, source), rivals, rounds, target
    )
    np.testing.assert_array_equal(answer(result), distances(by_networkit, np.inf))
    np.testing.assert_array_equal(answer(result), by_scipy)


def components(what, function, copies, networkit, target):
    """Times our `function` against the class `networkit`, SciPy and igraph, each of which uses one core."""
    from scipy.sparse import csgraph

    # On a symmetric matrix the strong components are the weak ones, and SciPy finds them without a transpose.
    rivals = {
        "NetworKit": lambda: networkit(copies.networkit).run(),
        "SciPy": lambda: csgraph.connected_components(copies.scipy, connection="strong"),
        "igraph": copies.igraph.connected_components,
    }
    result, (_, (_, labels), _) = contest(what, lambda: function(copies.ours), rivals, 3, target)
    assert_same_groups(result, labels)


def triangles(copies):
    """Times triangle counts and clustering coefficients against NetworKit, GraphBLAS and igraph."""
    from benchmarks.peers import gb, nk

    degrees = np.diff(copies.scipy.indptr)
    order = np.argsort(-degrees, kind="stable")
    positions = np.argsort(order)
    tails, heads = (positions[ends.astype(np.int64)] for ends in copies.arrays[:2])
    size = len(order)
    lower = gb.Matrix.from_coo(np.maximum(tails, heads), np.minimum(tails, heads), 1, nrows=size, ncols=size).wait()
    upper = lower.T.new().wait()

    def algebra():
        bottom = gb.semiring.plus_pair(lower @ lower.T).new(mask=lower.S)
        top = gb.semiring.plus_pair(upper @ lower.T).new(mask=upper.S)
        sums = bottom.reduce_rowwise(), bottom.reduce_columnwise(), top.reduce_rowwise()
        return sum(part.new().to_dense(0) for part in sums)[positions]

    # A clustering coefficient is a count of triangles over a product of degrees, so each rival's time serves for both.
    (networkit, scores), (graphblas, counts), (igraph, _) = race(
        lambda: nk.centrality.LocalClusteringCoefficient(copies.networkit, turbo=True).run().scores(),
        algebra,
        copies.igraph.transitivity_local_undirected,
        rounds=1,
    )
    best, name = min((networkit, "NetworKit"), (graphblas, "GraphBLAS"), (igraph, "igraph"))
    for function, expected in ((programs.triangles, counts), (programs.clustering, scores)):
        ((seconds, result),) = race(lambda: function(copies.ours), rounds=3)  # noqa: B023
        np.testing.assert_allclose(answer(result), expected, rtol=1e-12)
        speedup(f"{function.__name__} against {name}, the fastest of 3", seconds, best, 3)


def communities(copies):
    """Times label propagation and Louvain against NetworKit.

    igraph is left out: it cannot stop after a number of iterations, and its Louvain is several times slower.
    """
    from benchmarks.peers import nk

    graph, theirs = copies.ours, copies.networkit
    rivals = {"NetworKit": lambda: nk.community.PLP(theirs, updateThreshold=0, maxIterations=ITERATIONS).run()}
    what = f"label propagation, {ITERATIONS} iterations,"
    result, (found,) = contest(what, lambda: programs.label_propagation(graph, ITERATIONS), rivals, 1, 1)
    assert result.supersteps == found.numberOfIterations() == ITERATIONS

    rivals = {"NetworKit": lambda: nk.community.PLM(theirs).run().getPartition()}
    result, (found,) = contest("Louvain's time", lambda: programs.louvain(graph), rivals, 3, 1.5, slowdown)
    quality = nk.community.Modularity().getQuality
    ours = nk.Partition(graph.num_vertices, answer(result).tolist())
    np.testing.assert_allclose(result.aggregates["modularity"], quality(ours, theirs), atol=1e-9)
    assert result.aggregates["modularity"] > quality(found, theirs) - 0.01


def leiden(scale=20):
    """Times Leiden against NetworKit's parallel one, and checks its modularity with NetworKit."""
    from benchmarks import peers

    graph = vf.from_edges(rmat(scale)[["source", "target"]], directed=False, workers=0, threads=CORES)
    theirs, community = peers.networkit_graph(*peers.sorted_arrays(rmat(scale))[:2]), peers.nk.community
    rivals = {"NetworKit": lambda: community.ParallelLeiden(theirs).run().getPartition()}
    result, (found,) = contest("Leiden's time", lambda: programs.leiden(graph), rivals, 3, 1.5, slowdown)
    ours, quality = peers.nk.Partition(graph.num_vertices, answer(result).tolist()), community.Modularity().getQuality
    np.testing.assert_allclose(result.aggregates["modularity"], quality(ours, theirs), atol=1e-9)
    report("its modularity over NetworKit's", quality(ours, theirs) / quality(found, theirs))


def searches_by_copy():
    """Times weighted betweenness and bounded cycles against igraph, which uses one core."""
    for name, edges in (("R-MAT 12", rmat(12)), ("a grid of 70 by 70", vf.datasets.grid_edges(70))):
        copies = GraphCopies(edges)
        rivals = {"igraph": functools.partial(copies.igraph.betweenness, weights=copies.arrays[2])}
        ours = functools.partial(programs.betweenness_centrality, copies.ours, normalized=False, weight="weight")
        result, (expected,) = contest(f"weighted betweenness on {name}", ours, rivals, 3, 1)
        np.testing.assert_allclose(answer(result), expected, rtol=1e-9)
    ends = np.random.default_rng(0).integers(5_000, size=(2, 50_000))
    for name, edges, length in (
        ("R-MAT 10", rmat(10), 3),
        ("a random graph", pd.DataFrame({"source": ends[0], "target": ends[1]}).drop_duplicates(), 5),
    ):
        copies = GraphCopies(edges, directed=name != "R-MAT 10")
        rivals = {"igraph": functools.partial(copies.igraph.simple_cycles, max=length)}
        ours = functools.partial(programs.simple_cycles, copies.ours, length)
        result, (expected,) = contest(f"cycles of up to {length} edges on {name}", ours, rivals, 3, 1)
        counts = np.bincount(np.concatenate(expected), minlength=copies.ours.num_vertices)
        np.testing.assert_array_equal(answer(result), counts)


def against_peers(scale=20):
    """Times each algorithm on R-MAT."""
    from benchmarks.peers import nk

    edges = rmat(scale)
    copies = GraphCopies(edges)
    components("connected components", programs.connected_components, copies, nk.components.ConnectedComponents, 10)
    paths("shortest paths", copies, int(edges.source[0]), 5, 6)
    rivals = {
        "NetworKit": lambda: nk.centrality.CoreDecomposition(copies.networkit).run(),
        "igraph": copies.igraph.coreness,
    }
    result, (_, cores) = contest("core numbers", lambda: programs.core_number(copies.ours), rivals, 3, 1)
    np.testing.assert_array_equal(answer(result), cores)
    triangles(copies)
    communities(copies)

    copies = GraphCopies(edges, directed=True)
    strong = programs.strongly_connected_components
    components("strongly connected components", strong, copies, nk.components.StronglyConnectedComponents, 1)


def betweenness(copies, sources=4):
    """Times betweenness from a few sources. NetworKit draws its own, and igraph checks the answer for given ones."""
    from benchmarks.peers import nk

    graph = copies.ours
    rivals = {"NetworKit": lambda: nk.centrality.EstimateBetweenness(copies.networkit, sources, False, True).run()}
    what = f"betweenness from {sources} sources"
    contest(what, lambda: programs.betweenness_centrality(graph, samples=sources), rivals, 3, 2)
    middle = graph.num_vertices // 2 + round(graph.num_vertices**0.5) // 2  # as igraph's counts overflow further out
    result = programs.betweenness_centrality(graph, [middle], normalized=False)
    np.testing.assert_allclose(answer(result), copies.igraph.betweenness(sources=[middle]), rtol=1e-6)


def on_the_grid(side=1000):
    """Times the algorithms for which a graph of long paths and few edges is the hard case."""
    from benchmarks.peers import nk

    copies = GraphCopies(vf.datasets.grid_edges(side))
    graph, theirs = copies.ours, copies.networkit
    paths("shortest paths", copies, 0, 5, 1)
    betweenness(copies)
    rivals = {"NetworKit": lambda: nk.centrality.CoreDecomposition(theirs).run()}
    result, (found,) = contest("core numbers", lambda: programs.core_number(graph), rivals, 9, 1)
    np.testing.assert_array_equal(answer(result), found.scores())
    rivals = {"NetworKit": lambda: nk.centrality.LocalClusteringCoefficient(theirs, turbo=True).run()}
    result, (found,) = contest("triangles", lambda: programs.triangles(graph), rivals, 9, 1)
    np.testing.assert_array_equal(answer(result) > 0, np.array(found.scores()) > 0)


def start_up():
    """Times a command whose code is already cached, against merely importing the libraries that it needs."""
    if not (path := public_graph("wiki-Vote.txt.gz")):
        return

    # Both sides run from bytecode, as installed packages do, even where a clone may not write any.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch())}

    def python(*arguments):
        return lambda: subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    command = python("-m", "vertexflow", "run", "pagerank", str(path), "--top", "1")
    command()
    (ours, printed), (imports, _) = race(command, python("-c", "import numba, pandas, pyarrow"))
    assert printed.splitlines()[1].startswith("4037,")
    slowdown("a second `vertexflow run pagerank`, over its imports", ours, imports, 2)


SUITES = {
    "algorithms": against_peers,
    "algorithms-grid": on_the_grid,
    "leiden": leiden,
    "by-copy": searches_by_copy,
    "start-up": start_up,
}
