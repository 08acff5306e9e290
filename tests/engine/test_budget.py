"""Programs under a budget so tight that the arcs go through in many blocks."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse.csgraph

import vertexflow as vf
from benchmarks.textbook import Components, GasPageRank, GasShortestPaths, PageRank, Search, ShortestPaths
from tests.engine.test_pregel import Look, Total
from tests.graphs import column
from tests.storage.programs import Gossip, Spread, everything, stored_graph
from vertexflow import programs
from vertexflow.engine.budget import sizes


class Heard(vf.Pregel[Total, int]):
    def compute(self, vertex, messages):
        vertex.total = sum(position * sender for position, sender in enumerate(messages))
        if self.superstep == 0:
            vertex.broadcast(vertex.id, along="all")
        vertex.vote_to_halt()


def needed(attempt):
    with pytest.raises(vf.InputError, match="too small") as caught:
        attempt()
    return re.search(r"at least (\d+MB)", str(caught.value))[1]


@pytest.mark.parametrize("directed", [True, False])
def test_programs_run_unchanged(here_and_on_actors, directed):
    edges = vf.datasets.rmat_edges(12)
    edges = pd.concat([edges, edges[:500].rename(columns={"source": "target", "target": "source"})])
    whole = vf.from_edges(edges, directed=directed, workers=0)
    tight = vf.from_edges(edges, directed=directed, memory="48.6MB", **here_and_on_actors)
    assert tight.num_edges == whole.num_edges == tight.layout["edges"].sum()
    for program in (PageRank(), GasPageRank()):
        result = tight.run(program)
        assert column(result) == pytest.approx(column(whole.run(program)), rel=1e-12)
        assert result.stats["bytes_read"].sum() > tight.num_edges
    for program in (Search(source=1), ShortestPaths(source=1), Components(), Spread()):
        assert column(tight.run(program)) == column(whole.run(program))
    swept = tight.run(GasShortestPaths(source=1), mode="async")
    assert column(swept) == column(whole.run(ShortestPaths(source=1)))
    assert column(tight.run(Heard())) == column(whole.run(Heard()))
    for function in (programs.connected_components, programs.label_propagation):
        assert column(function(tight)) == column(function(whole))


def test_text_ids_other_columns_mutation_and_saving(tmp_path):
    edges = stored_graph(workers=0).edges().assign(note=lambda frame: frame["source"], size=[None, *range(68)])
    whole, tight = (vf.from_edges(edges, workers=0, memory=memory) for memory in (None, "50MB"))
    assert everything(tight.run(Gossip())) == everything(whole.run(Gossip()))
    tight.save(tmp_path)
    pd.testing.assert_frame_equal(vf.load(tmp_path, workers=0, memory="50MB").edges(), whole.edges())


@pytest.mark.parametrize("memory", [None, "72MB"])
def test_a_graph_large_enough_for_tiles(memory):
    edges = vf.datasets.rmat_edges(19, edge_factor=4)
    graph = vf.from_edges(edges, directed=False, workers=0, memory=memory)
    size = graph.num_vertices
    weights = scipy.sparse.coo_array((edges["weight"], (edges["source"], edges["target"])), (size, size)).tocsr()
    links, scores = (weights + weights.T).sign(), np.full(size, 1 / size)
    for _ in range(4):
        scores = 0.15 / size + 0.85 * links @ (scores / links.sum(axis=0))
    for program in (GasPageRank(iterations=4), PageRank(iterations=4)):
        result = graph.run(program)
        np.testing.assert_allclose(result.to_pandas()["score"], scores, rtol=1e-12)
    assert result.stats["bytes_read"][3] < 4 * 2 * len(edges)  # less than the neighbours take uncompressed
    distances = scipy.sparse.csgraph.dijkstra(weights, directed=False, indices=1)
    np.testing.assert_array_equal(graph.run(ShortestPaths(source=1)).to_pandas()["distance"], distances)


def test_a_search_reads_only_the_windows_of_its_frontier():
    graph = vf.datasets.grid(3000, 4, workers=0, memory="49MB")
    result = graph.run(Search(source=0))
    assert max(column(result).values()) == 3002
    assert 0 < result.stats["bytes_read"].sum() < 0.01 * result.supersteps * 8 * graph.num_edges


def test_fields_go_to_disk_when_they_do_not_fit():
    edges = vf.datasets.rmat_edges(12)
    whole, tight = (vf.from_edges(edges, workers=0, threads=1, memory=memory) for memory in (None, "48.9MB"))
    assert tight.run(Look()).to_pandas().to_csv() == whole.run(Look()).to_pandas().to_csv()


def test_a_budget_that_is_too_small_says_what_would_do():
    edges = vf.datasets.grid_edges(200)
    assert needed(lambda: vf.from_edges(edges, workers=0, memory="1 MiB")) == "49MB"
    memory = needed(lambda: vf.from_edges(edges, workers=0, memory="49MB"))
    graph = vf.from_edges(edges, workers=0, threads=2, memory=memory)
    assert graph.num_vertices == 40_000 and int(needed(graph.edges)[:-2]) > int(memory[:-2])
    with pytest.raises(vf.InputError, match="256MB"):
        vf.from_edges(edges, workers=0, memory="plenty")


def test_a_graph_that_will_not_fit_says_so_early(monkeypatch):
    monkeypatch.setattr(sizes, "available_memory", lambda: 2**28)
    batch, given = vf.datasets.grid_edges(700), 12
    with pytest.raises(vf.InputError, match=r'does not fit in memory.*memory="135MB"'):
        vf.from_edges(iter([batch] * given), directed=False, workers=0)
