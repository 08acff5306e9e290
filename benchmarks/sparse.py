"""Times users' programs where each vertex has few edges, or paths are long: on the grid, the band and a chain."""

import numpy as np
from scipy.sparse import csgraph, csr_array

import vertexflow as vf
from benchmarks.measure import CORES, race, report, rmat, slowdown, speedup
from benchmarks.pregel import answer, distances, load_in_process
from benchmarks.sparse_graphs import SparseGraph
from benchmarks.textbook import OrderedPaths, PageRank, Search, ShortestPaths
from vertexflow import programs

ITERATIONS, DAMPING = 20, 0.85
SIDE, BAND_VERTICES, CHAIN_VERTICES = 1000, 16_000_000, 200_000


def matrix_of(tails, heads, values, size):
    """Returns a matrix with a row for each tail, and with 32-bit indices, on which SciPy is fastest."""
    return csr_array(
        (np.asarray(values, float), (np.asarray(tails, np.int32), np.asarray(heads, np.int32))), (size, size)
    )


def pagerank(name, graph, tails, heads):
    """Times PageRank against only the products that SciPy would need, on a graph where every vertex has an edge out."""
    size = graph.num_vertices
    inward = matrix_of(heads, tails, DAMPING / np.bincount(tails)[tails], size)

    def products(restart=0.0):
        scores = np.full(size, 1 / size)
        for _ in range(ITERATIONS):
            scores = inward @ scores + restart if restart else inward @ scores
        return scores

    runs = [lambda: graph.run(PageRank()), lambda: programs.pagerank(graph, iterations=ITERATIONS)]
    race(*runs, rounds=1)
    (users, result), (librarys, ranking), (scipys, _) = race(*runs, products, rounds=7)
    for found in (result, ranking):
        np.testing.assert_allclose(answer(found), products(restart=(1 - DAMPING) / size), rtol=1e-9)
    speedup(f"a user's PageRank on {name}, against SciPy's 20 products", users, scipys, 2)
    slowdown("the library's over the user's", librarys, users, 1.2)


def searches(graph, edges):
    """Times BFS and shortest paths on the grid. The peers use one core."""
    from benchmarks import peers

    matrix = matrix_of(edges.source, edges.target, edges.weight, graph.num_vertices)
    matrix = matrix + matrix.T
    bfs = peers.nk.distance.BFS(peers.networkit_graph(*peers.sorted_arrays(edges)[:2]), 0, storePaths=False)
    graph.run(Search(source=0))
    (ours, result), (scipys, _), (networkits, found) = race(
        lambda: graph.run(Search(source=0)), lambda: csgraph.breadth_first_order(matrix, 0), bfs.run, rounds=15
    )
    np.testing.assert_array_equal(answer(result), distances(found, -1))
    speedup("a user's BFS on the grid, against SciPy", ours, scipys, 1)
    speedup("the same against NetworKit", ours, networkits, 1)

    graph.run(OrderedPaths(source=0))
    (ours, result), (scipys, expected) = race(
        lambda: graph.run(OrderedPaths(source=0)), lambda: csgraph.dijkstra(matrix, indices=0), rounds=7
    )
    np.testing.assert_array_equal(answer(result), expected)
    speedup("the README's shortest paths on the grid, against SciPy", ours, scipys, 2)
    for workers in (2, 8):
        with vf.from_edges(edges, directed=False, workers=workers, threads=1) as spread:
            spread.run(OrderedPaths(source=0))
            (seconds, result), (alone, _) = race(
                *(lambda on=on: on.run(OrderedPaths(source=0)) for on in (spread, graph))
            )
            np.testing.assert_array_equal(answer(result), expected)
        slowdown(f"the same on {workers} actors, over in process", seconds, alone)


def order_on_hubs():
    """Checks that `order` costs nothing where paths are short."""
    edges = rmat(20)
    graph, source = load_in_process(edges), int(edges.source[0])
    runs = [lambda cls=cls: graph.run(cls(source=source)) for cls in (OrderedPaths, ShortestPaths)]
    race(*runs, rounds=1)
    (ordered, result), (unordered, expected) = race(*runs, rounds=9)
    np.testing.assert_array_equal(answer(result), answer(expected))
    slowdown("shortest paths on R-MAT with order, over without", ordered, unordered, 1)


class HelpedPaths(ShortestPaths):
    def length(self, start, edge):
        return start + edge.weight

    def relax(self, edge, start):
        edge.send(self.length(start, edge))

    def compute(self, vertex, messages):
        best = min(messages, default=0.0 if vertex.id == self.source else np.inf)
        if best < vertex.distance:
            vertex.distance = best
            for edge in vertex.out_edges:
                self.relax(edge, best)
        vertex.vote_to_halt()


class FilteredPaths(HelpedPaths):
    heaviest: int

    def relax(self, edge, start):
        if edge.weight <= self.heaviest:
            edge.send(start + edge.weight)


def loops_over_edges():
    """Times what a helper or an `if` in the loop over out-edges costs."""
    edges = rmat(20)
    graph, source = load_in_process(edges), int(edges.source[0])
    variants = {
        "two helpers": HelpedPaths(source=source),
        "an `if` that all edges pass": FilteredPaths(source=source, heaviest=255),
        "an `if` that 2% of the edges fail": FilteredPaths(source=source, heaviest=250),
    }
    runs = [
        lambda program=program: graph.run(program) for program in (ShortestPaths(source=source), *variants.values())
    ]
    race(*runs, rounds=1)
    (plain, _), *others = race(*runs)
    for (what, program), (seconds, result) in zip(variants.items(), others, strict=True):
        kept = edges[edges.weight <= getattr(program, "heaviest", 255)]
        matrix = matrix_of(kept.source, kept.target, kept.weight, graph.num_vertices)
        np.testing.assert_array_equal(answer(result), csgraph.dijkstra(matrix, directed=False, indices=source))
        slowdown(f"shortest paths on R-MAT with {what}, over without", seconds, plain, 2)


def chain():
    """Times supersteps of one vertex each, with the driver at every barrier and without."""
    ids = np.arange(CHAIN_VERTICES)
    graph = vf.from_edges({"source": ids[:-1], "target": ids[1:]}, workers=0, threads=CORES)
    graph.run(Search(source=0))
    (spanned, result), (stepwise, _) = race(
        lambda: graph.run(Search(source=0)), lambda: graph.run(Search(source=0), on_superstep=id), rounds=1
    )
    np.testing.assert_array_equal(answer(result), ids)
    report("microseconds for a superstep on a chain", 1e6 * spanned / len(ids))
    speedup("that against a run with a callback", spanned, stepwise)


def sparse():
    """Times PageRank on the grid and the band, searches on the grid, and the smallest supersteps."""
    edges = vf.datasets.grid_edges(SIDE)
    graph, ends = load_in_process(edges), (edges.source.to_numpy(), edges.target.to_numpy())
    pagerank("the grid", graph, np.concatenate(ends), np.concatenate(ends[::-1]))
    searches(graph, edges)
    order_on_hubs()
    chain()
    band = SparseGraph.band(BAND_VERTICES).edges()
    pagerank("the band", vf.from_edges(band, workers=0, threads=CORES), *(end.to_numpy() for end in band.columns))


SUITES = {"sparse": sparse, "loops": loops_over_edges}
