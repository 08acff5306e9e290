"""Dense pulls on a graph that is large enough for tiles, against SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import vertexflow as vf
from benchmarks.textbook import ShortestPaths

SIZE, HUB = 140_000, 77


@pytest.fixture(scope="module")
def edges():
    """Directed, with hubs at both ends, repeats, loops, and vertices that nothing points to."""
    random = np.random.default_rng(0)
    ends = [(SIZE * random.random(12 * SIZE) ** power).astype(int) for power in (3, 4)]
    sources, targets = (np.append(ends[0], np.arange(SIZE)), np.append(ends[1] // 2 * 2 + 1, np.full(SIZE, HUB)))
    return pd.DataFrame({"source": sources, "target": targets, "weight": random.integers(1, 9, len(sources))})


@pytest.fixture(params=["here", "chunk", pytest.param("grid", marks=pytest.mark.slow)])
def graph(request, edges):
    if request.param == "here":
        return vf.from_edges(edges, workers=0, threads=2)
    request.getfixturevalue("warm")
    return vf.from_edges(edges, workers=2, threads=2, labels={"zone": "a"}, partitioner=request.param)


class Heard(vf.Vertex):
    total: int = 0
    mail: int = 0


class Cancelling(vf.Pregel[Heard, int]):
    """Sums that often come to zero, from everyone and then from two vertices in three, some of them retired."""

    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total += sum(messages)
        vertex.mail += len(messages)
        if self.superstep == 0 or (self.superstep == 1 and vertex.id % 3):
            vertex.broadcast(vertex.id % 5 - 2)
        if self.superstep == 1 and vertex.id % 7 == 0:
            vertex.retire()
        elif self.superstep > 0:
            vertex.vote_to_halt()


def test_a_sum_of_zero_is_still_a_message(graph, edges):
    links = scipy.sparse.csr_array((np.ones(len(edges), int), (edges.target, edges.source)), (SIZE, SIZE))
    ids = np.arange(SIZE)
    values, sends, listens = ids % 5 - 2, ids % 3 > 0, ids % 7 > 0
    found = graph.run(Cancelling(), compile=True).to_pandas()
    np.testing.assert_array_equal(found.total, links @ values + listens * (links @ (values * sends)))
    np.testing.assert_array_equal(found.mail, (links.sum(axis=1) > 0).astype(int) + (listens & (links @ sends > 0)))


def test_weights_go_with_their_arcs(graph, edges):
    lightest = edges.groupby(["source", "target"], as_index=False).weight.min()
    weights = scipy.sparse.csr_array((lightest.weight, (lightest.source, lightest.target)), (SIZE, SIZE))
    found = graph.run(ShortestPaths(source=1), fold="pull").to_pandas()
    np.testing.assert_array_equal(found.distance, scipy.sparse.csgraph.dijkstra(weights, indices=1))


class Swelling(vf.Pregel[Heard, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.broadcast(2**61 if vertex.id > SIZE - 9 else 0)


def test_an_overflow_names_the_receiver(edges):
    kept = edges[(edges.source <= SIZE - 9) | (edges.target == HUB)]
    with pytest.raises(vf.ProgramError, match=f"at vertex {HUB} in superstep 0: OverflowError"):
        vf.from_edges(kept, workers=0).run(Swelling(), max_supersteps=2)


class Deaf(vf.Pregel[Heard, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.mail += len(messages)
        if self.superstep == 0:
            vertex.broadcast(2**61 if vertex.id > SIZE - 9 else 0)
        vertex.retire() if vertex.id == HUB else vertex.vote_to_halt()


def test_messages_to_a_retired_vertex_cannot_overflow(edges):
    kept = edges[(edges.source <= SIZE - 9) | (edges.target == HUB)]
    assert vf.from_edges(kept, workers=0).run(Deaf()).to_pandas().mail.sum() == kept.target.nunique() - 1
