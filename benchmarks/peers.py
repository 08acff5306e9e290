"""Runs NetworKit and GraphBLAS, each with its input in the form that it is fastest on."""

import graphblas as gb
import networkit as nk
import numpy as np

from benchmarks.measure import CORES

nk.setNumberOfThreads(CORES)
gb.ss.config["nthreads"] = CORES


def sorted_arrays(edges):
    """Returns the lower ends, the higher ends and the weights of undirected edges, sorted by their ends."""
    low, high = (np.minimum(edges.source, edges.target).to_numpy(), np.maximum(edges.source, edges.target).to_numpy())
    order = np.lexsort((high, low))
    return low[order].astype(np.uint64), high[order].astype(np.uint64), edges.weight.to_numpy(float)[order]


def networkit_graph(low, high, weights=None):
    given = (low, high) if weights is None else (weights, (low, high))
    return nk.GraphFromCoo(given, n=int(high.max()) + 1, weighted=weights is not None, directed=False)


def networkit_pagerank(graph, iterations=20):
    ranking = nk.centrality.PageRank(graph, 0.85, 0)
    ranking.maxIterations = iterations
    return ranking.run()


def graphblas_matrix(low, high):
    size = int(high.max()) + 1
    return gb.Matrix.from_coo(np.r_[low, high], np.r_[high, low], 1.0, nrows=size, ncols=size)


def graphblas_pagerank(matrix, iterations=20):
    """Returns the scores after so many iterations. Every vertex must have an edge."""
    size = matrix.nrows
    shares = (0.85 / matrix.reduce_rowwise().new()).new()
    scores = gb.Vector.from_scalar(1 / size, size)
    for _ in range(iterations):
        sent = scores.ewise_mult(shares).new()
        scores = gb.Vector.from_scalar(0.15 / size, size)
        scores(gb.binary.plus) << matrix.mxv(sent, gb.semiring.plus_second)
    return scores.wait()


def on_one_thread(algebra):
    """Calls `algebra` with GraphBLAS limited to one thread, and returns its result."""
    gb.ss.config["nthreads"] = 1
    try:
        return algebra()
    finally:
        gb.ss.config["nthreads"] = CORES
